// A matmul as register tiles over packed panels. Each step along K loads a few vectors of the right operand,
// broadcasts a word from each row of the left, and multiplies all of the one by all of the other. AMX does the same
// with tiles.
#pragma once

#include <pantile/targets/cpu/amx.hpp>

namespace pantile::detail::cpu {

class packed_matmul {
 public:
  packed_matmul(kernel_frame& frame, mma_op matmul)
      : frame_(frame),
        plan_(frame.storage.plan_of(matmul)),
        sums_(frame.storage.buffer_of(matmul)),
        left_(matmul.getLhs()),
        right_(matmul.getRhs()),
        start_(starts_afresh(frame.storage, matmul) ? matmul.getAcc() : plan_.start),
        words_(frame, plan_),
        right_panel_(frame, matmul, plan_),
        left_panel_(frame, matmul, plan_, right_panel_.workspace_words()),
        lanes_(frame.isa.lanes),
        width_(plan_.shape.vectors * lanes_) {}

  /// Whether its sums start from a constant every time, so that their buffer need not be filled first.
  static bool starts_afresh(const storage_plan& storage, mma_op matmul) {
    return !storage.fusion.is_leaf(matmul.getAcc()) && mlir::matchPattern(matmul.getAcc(), mlir::m_Constant());
  }

  void emit() {
    if (for_op loop = plan_.loop) {
      const scalar index = frame_.number(frame_.scalar_of(loop.getInductionVar()));
      if (plan_.start) is_first_ = index.equals(0);
      is_last_ = frame_.end_of(loop).below(index + (loop.step() + 1));
    }
    if (!plan_.is_prepacked) right_panel_.pack();
    left_panel_.clear_empty_run();
    frame_.repeat(frame_.number(0), frame_.live(plan_.rows), plan_.shape.rows, [&](scalar row) {
      left_panel_.pack(row);
      frame_.repeat(frame_.number(0), frame_.live(plan_.columns), width_,
                    [&](scalar column) { emit_tile(row, column); });
    });
  }

 private:
  /// For each operand, in a step of AMX. More would slow that down.
  static constexpr int most_prefetches = 8;

  /// The sizes of register tile that an axis needs, largest first. `fallback` serves if its edge is not known.
  llvm::SmallVector<int> sizes_along(axis_id along, int whole, int unit, llvm::ArrayRef<int> fallback) {
    llvm::SmallVector<int> sizes{whole};
    const std::optional<int> rest = frame_.leftover(along, whole * unit);
    if (!rest) llvm::append_range(sizes, fallback);
    const auto edge = static_cast<int>(divide_up(rest.value_or(0), unit));
    if (edge != 0 && edge != whole) sizes.push_back(edge);
    return sizes;
  }

  /// Emits `body` for each size, under the condition that it is the smallest to cover what `remains`.
  void choose(llvm::ArrayRef<int> sizes, scalar remains, llvm::function_ref<void(int)> body) {
    frame_.either(
        sizes.size() == 1 ? nullptr : frame_.number(sizes[1]).below(remains).value(), [&] { body(sizes[0]); },
        [&] { choose(sizes.drop_front(), remains, body); });
  }

  void emit_tile(scalar row, scalar column) {
    const auto live = [&](axis_id along, scalar first, int most) {
      return frame_.leftover(along, most) == 0 ? frame_.number(most) : (frame_.live(along) - first).at_most(most);
    };
    const scalar rows = live(plan_.rows, row, plan_.shape.rows);
    const scalar columns = live(plan_.columns, column, width_);
    frame_.window = position().at(plan_.rows, row).at(plan_.columns, column);
    // A short epilogue is copied for each register of a whole tile. Any other is a loop over the sums, in the cache.
    const bool is_short = plan_.epilogue != nullptr && !plan_.unit.is_amx &&
                          frame_.storage.fusion.cost(loops::tile_operands(plan_.epilogue)) < loops::fusion_plan::costly;
    const scalar never(frame_.ops, frame_.ops.getI1Type(), 0);
    const scalar ends_in_registers =
        is_short ? rows.equals(plan_.shape.rows) & columns.equals(width_) & is_last_ : never;
    const auto narrower = llvm::to_vector(llvm::reverse(llvm::seq(1, plan_.shape.vectors)));
    const int unit = plan_.unit.is_amx ? amx_rows : 1;
    const int lower = plan_.unit.is_amx ? 1 : 2;
    choose(sizes_along(plan_.rows, plan_.shape.rows / unit, unit, lower), rows.divided_up(unit), [&](int height) {
      choose(sizes_along(plan_.columns, plan_.shape.vectors, lanes_, narrower), columns.divided_up(lanes_),
             [&](int vectors) {
               const register_tile shape{height * unit, vectors};
               if (plan_.unit.is_amx) return multiply_tiles(row, column, shape);
               const std::vector<position> places = places_of(row, column, shape);
               const registers sums = multiply(row, column, shape, starting_sums(places));
               frame_.either(
                   shape == plan_.shape ? ends_in_registers : never, [&] { finish(places, sums); },
                   [&] {
                     for (const auto& [where, sum] : llvm::zip(places, sums))
                       evaluator(frame_, where).write(sums_, sum);
                   });
             });
    });
    if (plan_.epilogue == nullptr) return;
    only_if(frame_.ops, ends_in_registers.equals(0) & is_last_, [&] {
      frame_.repeat(frame_.number(0), rows, 1, [&](scalar down) {
        const position start = position().at(plan_.rows, row + down).across(plan_.columns, lanes_);
        with_hoisted(frame_, loops::tile_operands(plan_.epilogue), start, [&] {
          for_each_vector(frame_, start, column, column + columns,
                          [&](const position& where) { evaluator(frame_, where).perform(plan_.epilogue); });
        });
      });
    });
  }

  /// Where each register of sums belongs.
  std::vector<position> places_of(scalar row, scalar column, register_tile shape) {
    const layout arrangement = instruction(frame_.isa, f32_multiplier, shape).c;
    std::vector<position> places;
    for (int slot = 0; slot < arrangement.size(axis::slot); ++slot) {
      const coordinates offset = arrangement.offset(axis::slot, slot);
      places.push_back(position()
                           .at(plan_.rows, row + offset[0])
                           .at(plan_.columns, column + offset[1])
                           .across(plan_.columns, lanes_));
    }
    return places;
  }

  registers starting_sums(const std::vector<position>& places) {
    const auto resumed = [&]() -> registers {
      return llvm::map_to_vector(places, [&](const position& where) { return evaluator(frame_, where).read(sums_); });
    };
    const auto started = [&] { return registers(places.size(), evaluator(frame_, places[0])(start_)); };
    return start_ ? frame_.branch(is_first_, started, resumed) : resumed();
  }

  void finish(const std::vector<position>& places, const registers& sums) {
    for (const auto& [where, sum] : llvm::zip(places, sums)) {
      evaluator here(frame_, where);
      here.bind(plan_.result, sum);
      here.perform(plan_.epilogue);
    }
  }

  /// Each tile of a strip fetches its share of the next strip's rows, unless the left operand fits the cache anyway.
  void prefetch_left(scalar row, scalar column, scalar word) {
    const std::int64_t share = divide_up(plan_.shape.rows, divide_up(frame_.storage.size_of(plan_.columns), width_));
    if (share > (plan_.unit.is_amx ? most_prefetches : plan_.shape.rows / 2)) return;
    const scalar first = row + plan_.shape.rows + (column / width_ * share).at_most(plan_.shape.rows - share);
    for (int each = 0; each < share; ++each)
      prefetch_tile(frame_, left_, plan_.k,
                    position().at(plan_.rows, first + each).at(plan_.k, word * plan_.unit.group));
  }

  /// AMX is fast enough for the wait for the next panel's memory to matter, so each strip of rows fetches its share.
  void prefetch_right(scalar row, scalar column, scalar word) {
    const std::int64_t share = divide_up(width_, divide_up(frame_.storage.size_of(plan_.rows), plan_.shape.rows));
    for_op loop = plan_.loop;
    if (!loop || loop.axis() != plan_.k || share > most_prefetches) return;
    const scalar zero = frame_.number(0);
    const scalar is_last = frame_.number(is_last_);
    const scalar k = is_last.choose(zero - frame_.scalar_of(loop.getInductionVar()), frame_.number(loop.step())) +
                     word * plan_.unit.group;
    column = column + is_last.choose(frame_.live(plan_.columns), zero);
    const axis_id along = frame_.storage.fastest_axis(right_);
    for (int each = 0; each < share; ++each) {
      const scalar line = row / plan_.shape.rows * share + each;
      prefetch_tile(frame_, right_, along,
                    along == plan_.k
                        ? position().at(plan_.columns, column + line).at(plan_.k, k)
                        : position().at(plan_.columns, column).at(plan_.k, k + line * (words_.reach() / width_)));
    }
  }

  void multiply_tiles(scalar row, scalar column, register_tile shape) {
    amx_tile sums(frame_, plan_, sums_, row, column, shape);
    const auto start = [&] {
      if (mlir::matchPattern(start_, mlir::m_Zero()) || mlir::matchPattern(start_, mlir::m_PosZeroFloat()))
        return sums.clear();
      frame_.repeat(row, row + shape.rows, 1, [&](scalar down) {
        for (const position& where : places_of(down, column, {1, shape.vectors}))
          evaluator(frame_, where).write(sums_, evaluator(frame_, where)(start_));
      });
      sums.load();
    };
    start_ ? frame_.either(is_first_, start, [&] { sums.load(); }) : sums.load();
    const mlir::Value strip = right_panel_.strip_at(column);
    frame_.repeat(frame_.number(0), words_.live_words(), lanes_, [&](scalar word) {
      sums.multiply(left_panel_, right_panel_, strip, word);
      prefetch_left(row, column, word);
      plan_.is_prepacked ? right_panel_.prefetch_next_panel(strip, row, word, lanes_)
                         : prefetch_right(row, column, word);
    });
    sums.store();
  }

  registers multiply(scalar row, scalar column, register_tile shape, registers sums) {
    const mlir::Value strip = right_panel_.strip_at(column);
    const scalar zero = frame_.number(0);
    if (const std::int64_t run = left_panel_.run_in_place(); run > 0) {
      sums = frame_.fold(zero, words_.live_words(), run, sums, [&](scalar first, const registers& carried) {
        return multiply_words(row, column, shape, first, frame_.number(run), carried);
      });
    } else {
      sums = multiply_words(row, column, shape, zero, words_.live_words(), sums);
    }
    for (int slot = 0; plan_.unit.flips_left && slot < std::ssize(sums); ++slot)
      sums[slot] =
          mlir::arith::SubIOp::create(frame_.ops, sums[slot], right_panel_.offset_total(strip, slot % shape.vectors));
    return sums;
  }

  registers multiply_words(scalar row, scalar column, register_tile shape, scalar first, scalar count, registers sums) {
    const matrix_instruction layouts = instruction(frame_.isa, plan_.unit, shape);
    const int group = plan_.unit.group;
    registers left_rows;
    for (int down = 0; down < shape.rows; ++down) left_rows.push_back(left_panel_.row_at(row, down, first));
    const mlir::Value strip = right_panel_.strip_at(column);
    const auto step = [&](scalar word, registers carried) {
      registers right;
      for (int vector = 0; vector < shape.vectors; ++vector)
        right.push_back(
            as_fragment(right_panel_.words_at(strip, first + word, vector), layouts.b, vector * group, lanes_ / group));
      for (int down = 0; down < shape.rows; ++down) {
        const mlir::Value left =
            as_fragment(left_panel_.word_at(left_rows[down], word), layouts.a, down * group, lanes_ / group);
        for (int vector = 0; vector < shape.vectors; ++vector) {
          const int slot = (down * shape.vectors) + vector;
          carried[slot] = as_fragment(words_.multiply_add(carried[slot], left, right[vector]), layouts.c, slot, lanes_);
        }
      }
      return carried;
    };
    // Edges are rare, so only the whole tile is worth the time that unrolling takes to compile. Where the addition is
    // an instruction of its own, LLVM would regroup the unrolled sums until they spill.
    const bool is_fused = plan_.unit.is_floating || (group > 1 && frame_.isa.has_dot_products);
    const int unroll = shape == plan_.shape && is_fused ? 4 : 1;
    const bool is_even = unroll == 1 || frame_.leftover(plan_.k, unroll * group) == 0;
    const scalar whole = is_even ? count : count - count % unroll;
    sums = frame_.fold(frame_.number(0), whole, unroll, sums, [&](scalar word, registers carried) {
      if (unroll > 1) prefetch_left(row, column, first + word);
      if (unroll > 1 && plan_.is_prepacked) right_panel_.prefetch_next_panel(strip, row, first + word, unroll);
      for (int part = 0; part < unroll; ++part) carried = step(word + part, carried);
      return carried;
    });
    return is_even ? sums : frame_.fold(whole, count, 1, sums, step);
  }

  kernel_frame& frame_;
  const matmul_plan& plan_;
  const tile_buffer& sums_;
  mlir::Value left_;
  mlir::Value right_;
  mlir::Value start_;  ///< The constant that the sums start from while `is_first_` holds, if any.
  word_code words_;
  right_panel right_panel_;
  left_panel left_panel_;
  int lanes_;
  int width_;
  mlir::Value is_first_;  ///< Null stands for always.
  mlir::Value is_last_;
};

}  // namespace pantile::detail::cpu
