// A matmul as register tiles over packed panels. Each step along K loads a few vectors of the right operand,
// broadcasts a word from each row of the left, and multiplies all of the one by all of the other.
#pragma once

#include <pantile/targets/cpu/panels.hpp>

namespace pantile::detail::cpu {

class packed_matmul {
 public:
  packed_matmul(kernel_frame& frame, mma_op matmul)
      : frame_(frame),
        plan_(frame.storage.plan_of(matmul)),
        sums_(frame.storage.buffer_of(matmul)),
        left_(matmul.getLhs()),
        words_(frame, plan_),
        panels_(frame, matmul, plan_),
        lanes_(frame.isa.lanes),
        width_(plan_.shape.vectors * lanes_) {}

  void emit() {
    if (for_op loop = plan_.loop) {
      const scalar index = frame_.number(frame_.scalar_of(loop.getInductionVar()));
      is_first_ = index.equals(0);
      is_last_ = frame_.end_of(loop).below(index + (loop.step() + 1));
    }
    panels_.pack_right();
    frame_.repeat(frame_.number(0), frame_.live(plan_.rows), plan_.shape.rows, [&](scalar row) {
      panels_.pack_left(row);
      frame_.repeat(frame_.number(0), frame_.live(plan_.columns), width_,
                    [&](scalar column) { emit_tile(row, column); });
    });
  }

 private:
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
    const scalar rows = (frame_.live(plan_.rows) - row).at_most(plan_.shape.rows);
    const scalar columns = (frame_.live(plan_.columns) - column).at_most(width_);
    frame_.window = position().at(plan_.rows, row).at(plan_.columns, column);
    // A short epilogue is copied for each register of a whole tile. Any other is a loop over the sums, in the cache.
    const bool is_short = plan_.epilogue != nullptr &&
                          frame_.storage.fusion.cost(loops::tile_operands(plan_.epilogue)) < loops::fusion_plan::costly;
    const scalar never(frame_.ops, frame_.ops.getI1Type(), 0);
    const scalar ends_in_registers =
        is_short ? rows.equals(plan_.shape.rows) & columns.equals(width_) & is_last_ : never;
    const auto narrower = llvm::to_vector(llvm::reverse(llvm::seq(1, plan_.shape.vectors)));
    choose(sizes_along(plan_.rows, plan_.shape.rows, 1, 2), rows, [&](int height) {
      choose(sizes_along(plan_.columns, plan_.shape.vectors, lanes_, narrower), columns.divided_up(lanes_),
             [&](int vectors) {
               const register_tile shape{height, vectors};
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
        for_each_vector(frame_, start, column, column + columns,
                        [&](const position& where) { evaluator(frame_, where).perform(plan_.epilogue); });
      });
    });
  }

  /// Where each register of sums belongs.
  std::vector<position> places_of(scalar row, scalar column, register_tile shape) {
    const layout arrangement = instruction(frame_.isa, plan_.unit, shape).c;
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
    const auto started = [&] { return registers(places.size(), evaluator(frame_, places[0])(plan_.start)); };
    return plan_.start ? frame_.branch(is_first_, started, resumed) : resumed();
  }

  void finish(const std::vector<position>& places, const registers& sums) {
    for (const auto& [where, sum] : llvm::zip(places, sums)) {
      evaluator here(frame_, where);
      here.bind(plan_.result, sum);
      here.perform(plan_.epilogue);
    }
  }

  /// Each tile of a strip fetches its share of the next strip's rows, unless the left operand fits the cache anyway.
  void prefetch(scalar row, scalar column, scalar word) {
    const std::int64_t share = divide_up(plan_.shape.rows, divide_up(frame_.storage.size_of(plan_.columns), width_));
    if (share > plan_.shape.rows / 2) return;
    for (int each = 0; each < share; ++each) {
      const scalar next = row + plan_.shape.rows + (column / width_ * share + each).at_most(plan_.shape.rows - 1);
      words_.prefetch(left_, position().at(plan_.rows, next).at(plan_.k, word * plan_.unit.group));
    }
  }

  registers multiply(scalar row, scalar column, register_tile shape, registers sums) {
    const matrix_instruction layouts = instruction(frame_.isa, plan_.unit, shape);
    const int group = plan_.unit.group;
    registers left_rows;
    for (int down = 0; down < shape.rows; ++down) left_rows.push_back(panels_.left_row(row, down));
    const mlir::Value strip = panels_.right_strip(column);
    const auto step = [&](scalar word, registers carried) {
      registers right;
      for (int vector = 0; vector < shape.vectors; ++vector)
        right.push_back(
            as_fragment(panels_.right_words(strip, word, vector), layouts.b, vector * group, lanes_ / group));
      for (int down = 0; down < shape.rows; ++down) {
        const mlir::Value left =
            as_fragment(panels_.left_word(left_rows[down], word), layouts.a, down * group, lanes_ / group);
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
    const scalar count = words_.live_words();
    const bool is_even = unroll == 1 || frame_.leftover(plan_.k, unroll * group) == 0;
    const scalar whole = is_even ? count : count - count % unroll;
    sums = frame_.fold(frame_.number(0), whole, unroll, sums, [&](scalar word, registers carried) {
      if (unroll > 1) prefetch(row, column, word);
      for (int part = 0; part < unroll; ++part) carried = step(word + part, carried);
      return carried;
    });
    if (!is_even) sums = frame_.fold(whole, count, 1, sums, step);
    for (int slot = 0; plan_.unit.flips_left && slot < std::ssize(sums); ++slot)
      sums[slot] =
          mlir::arith::SubIOp::create(frame_.ops, sums[slot], panels_.offset_total(strip, slot % shape.vectors));
    return sums;
  }

  kernel_frame& frame_;
  const matmul_plan& plan_;
  const tile_buffer& sums_;
  mlir::Value left_;
  word_code words_;
  panels panels_;
  int lanes_;
  int width_;
  mlir::Value is_first_;
  mlir::Value is_last_;
};

}  // namespace pantile::detail::cpu
