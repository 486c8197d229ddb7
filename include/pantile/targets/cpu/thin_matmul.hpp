// A matmul with few rows or few columns, whose operands both run along K. Only the short side is packed. Each register
// sums one pair of rows, with its lanes along K, and the long operand streams through once.
//
// If the short side takes several passes, they take turns on short stretches of the streamed rows. Those then stay in
// the L1 cache, and memory is kept busy throughout instead of only during the first pass.
#pragma once

#include <pantile/targets/cpu/nibbles.hpp>

namespace pantile::detail::cpu {

class thin_matmul {
 public:
  /// At most `most_rows` of the short side are live.
  thin_matmul(kernel_frame& frame, mma_op matmul, std::int64_t most_rows)
      : frame_(frame),
        plan_(frame.storage.plan_of(matmul)),
        sums_(frame.storage.buffer_of(matmul)),
        words_(frame, plan_),
        held_(side_of(matmul, plan_.thin == plan_.rows)),
        streamed_(side_of(matmul, plan_.thin != plan_.rows)),
        table_(nibble_table::find(frame, plan_, streamed_.operand)),
        lanes_(frame.isa.lanes),
        pitch_(round_up(divide_up(frame.storage.size_of(plan_.k), plan_.unit.group), lanes_) + lanes_) {
    const std::int64_t size = std::min(frame.storage.size_of(held_.along), most_rows);
    passes_ = static_cast<int>(divide_up(size, frame.isa.is_avx512() ? 4 : 3));
    held_.count = static_cast<int>(divide_up(size, passes_));
    streamed_.count = frame.isa.is_avx512() && !table_ ? 6 : 4;
    stretch_ = passes_ > 1 ? stretch_words * plan_.unit.group : frame.storage.size_of(plan_.k);
    const std::int64_t waiting_words = passes_ * slots() * lanes_;
    waiting_ = frame.workspace(4 * (waiting_words + (size * pitch_)));
    packed_ = frame.advance(waiting_, words_.type(), frame.number(waiting_words));
  }

  void emit() {
    const scalar zero = frame_.number(0);
    if (table_) table_->prepare(waiting_);
    frame_.repeat(zero, frame_.live(held_.along), 1, [&](scalar row) { pack_held(row); });
    frame_.repeat(zero, frame_.live(streamed_.along), streamed_.count, [&](scalar streamed) {
      frame_.repeat(zero, frame_.live(plan_.k), stretch_, [&](scalar k) {
        frame_.repeat(zero, frame_.live(held_.along), held_.count, [&](scalar held) { run_pass(held, streamed, k); });
      });
    });
  }

 private:
  static constexpr std::int64_t stretch_words = 256;

  struct side {
    mlir::Value operand;
    axis_id along = no_axis;
    int count = 1;  ///< Of its rows, in one register tile.
  };

  [[nodiscard]] side side_of(mma_op matmul, bool is_left) const {
    return is_left ? side{matmul.getLhs(), plan_.rows} : side{matmul.getRhs(), plan_.columns};
  }

  /// The register of a packed row that is `number` registers on from `k`.
  access held_at(mlir::Value row, scalar k, int number = 0) {
    const scalar word = frame_.number(row) * pitch_ + k / plan_.unit.group + (number * lanes_);
    return {frame_.advance(packed_, words_.type(), word), words_.type(), frame_.number(1)};
  }

  void pack_held(scalar row) {
    const position start = position().at(held_.along, row).across(plan_.k, words_.reach());
    if (!table_) {
      for_each_vector(frame_, start, frame_.number(0), frame_.live(plan_.k), [&](const position& where) {
        frame_.store(held_at(row, frame_.number(where.coordinates.at(plan_.k))), words_.along_k(held_.operand, where));
      });
      return;
    }
    const int parts = table_->parts();
    frame_.repeat(frame_.number(0), frame_.live(plan_.k), parts * lanes_, [&](scalar k) {
      registers values;
      for (int part = 0; part < parts; ++part)
        values.push_back(words_.along_k(held_.operand, start.at(plan_.k, k + (part * lanes_))));
      // Each round moves the lowest bit of an element's position to the top.
      for (int round = 1; round < parts; round *= 2) {
        const registers old = values;
        for (int part = 0; part < parts; ++part) {
          values[part] = frame_.shuffle(old[2 * part % parts], old[(2 * part % parts) + 1], lanes_,
                                        [&](int lane) { return (2 * lane) + (2 * part / parts); });
        }
      }
      for (int part = 0; part < parts; ++part) frame_.store(held_at(row, k, part), values[part]);
    });
  }

  [[nodiscard]] int slots() const { return held_.count * streamed_.count; }

  registers rows_from(const side& which, scalar first) {
    registers rows;
    for (int row = 0; row < which.count; ++row) rows.push_back(frame_.clamped(which.along, first + row));
    return rows;
  }

  void run_pass(scalar held, scalar streamed, scalar k) {
    const registers held_rows = rows_from(held_, held);
    const registers streamed_rows = rows_from(streamed_, streamed);
    const scalar end = (k + stretch_).at_most(frame_.live(plan_.k));
    const mlir::Value own = frame_.advance(waiting_, words_.sum_type(), held * (streamed_.count * lanes_));
    const auto waiting = [&](int slot) {
      return access{frame_.advance(own, words_.sum_type(), frame_.number(slot * lanes_)), words_.sum_type(),
                    frame_.number(1)};
    };
    const auto started = [&] { return registers(slots(), frame_.zeros(words_.sum_type(), lanes_)); };
    const auto resumed = [&]() -> registers {
      return llvm::map_to_vector(llvm::seq(slots()), [&](int slot) { return frame_.load(waiting(slot), lanes_); });
    };
    const position start = position().across(plan_.k, table_ ? table_->run() : words_.reach());
    // A single row has so little to do that it matters to ask for each line only once.
    const int together = held_.count == 1 && !table_ && frame_.storage.size_of(plan_.k) >= stretch_words ? 4 : 1;
    const scalar whole = together > 1 ? k + (end - k) / (together * start.lanes) * (together * start.lanes) : k;
    registers sums = frame_.branch(k.equals(0), started, resumed);
    if (together > 1) {
      sums = frame_.fold(k, whole, together * start.lanes, sums, [&](scalar first, registers carried) {
        for (int part = 0; part < together; ++part) {
          if (part * start.lanes * narrowest_bytes() % cache_line_bytes == 0)
            prefetch(streamed, first + (part * start.lanes));
          carried = multiply(start.at(plan_.k, first + (part * start.lanes)), held_rows, streamed_rows, carried);
        }
        return carried;
      });
    }
    sums = frame_.sweep(start, whole, end, sums, [&](const position& where, const registers& carried) {
      if (together == 1 && !where.mask) prefetch(streamed, frame_.number(where.coordinates.at(plan_.k)));
      return multiply(where, held_rows, streamed_rows, carried);
    });
    frame_.either(
        passes_ > 1 ? end.equals(frame_.live(plan_.k)).value() : nullptr,
        [&] { add_up(held_rows, streamed_rows, sums); },
        [&] {
          for (int slot = 0; slot < slots(); ++slot) frame_.store(waiting(slot), sums[slot]);
        });
  }

  /// Of the elements that the streamed operand is made from.
  [[nodiscard]] int narrowest_bytes() const {
    int least = 4;
    for (const mlir::Value tile : frame_.storage.fusion.expression(streamed_.operand))
      least = loops::is_load(tile.getDefiningOp()) ? std::min(least, element_bytes(tile)) : least;
    return least;
  }

  /// Asks for the rows that follow the present ones.
  void prefetch(scalar streamed, scalar k) {
    for (int row = 0; row < streamed_.count; ++row) {
      const position next = position().at(streamed_.along, streamed + (streamed_.count + row)).at(plan_.k, k);
      prefetch_tile(frame_, streamed_.operand, plan_.k, next);
    }
  }

  registers multiply(const position& where, const registers& held_rows, const registers& streamed_rows,
                     registers sums) {
    const bool holds_left = plan_.thin == plan_.rows;
    // The lanes of a register hold parts of one sum.
    const layout arrangement = layout(2)
                                   .repeated(axis::lane, lanes_, replicated)
                                   .repeated(axis::slot, held_.count, holds_left ? 0 : 1)
                                   .repeated(axis::slot, streamed_.count, holds_left ? 1 : 0);
    const scalar k = frame_.number(where.coordinates.at(plan_.k));
    for (int far_row = 0; far_row < streamed_.count; ++far_row) {
      const auto add = [&](int number, mlir::Value far) {
        for (int near_row = 0; near_row < held_.count; ++near_row) {
          const int slot = (far_row * held_.count) + near_row;
          const mlir::Value near = frame_.load(held_at(held_rows[near_row], k, number), lanes_);
          const mlir::Value sum = words_.multiply_add(sums[slot], holds_left ? near : far, holds_left ? far : near);
          sums[slot] = as_fragment(sum, arrangement, slot, lanes_);
        }
      };
      const position there = where.at(streamed_.along, streamed_rows[far_row]);
      table_ ? table_->for_each_register(there, add) : add(0, words_.along_k(streamed_.operand, there));
    }
    return sums;
  }

  void add_up(const registers& held_rows, const registers& streamed_rows, registers sums) {
    const auto place_of = [&](int slot) {
      return evaluator(frame_, position()
                                   .at(held_.along, held_rows[slot % held_.count])
                                   .at(streamed_.along, streamed_rows[slot / held_.count]));
    };
    // Clamped rows repeat a place, so all are read before any is written.
    constexpr auto add = mlir::vector::CombiningKind::ADD;
    for (int slot = 0; slot < slots(); ++slot)
      sums[slot] = frame_.combine(add, frame_.combine_lanes(add, sums[slot]), place_of(slot).read(sums_));
    for (int slot = 0; slot < slots(); ++slot) place_of(slot).write(sums_, sums[slot]);
  }

  kernel_frame& frame_;
  const matmul_plan& plan_;
  const tile_buffer& sums_;
  word_code words_;
  side held_;
  side streamed_;
  std::optional<nibble_table> table_;
  int lanes_;
  std::int64_t pitch_;  ///< Of the packed rows, in words.
  int passes_ = 1;
  std::int64_t stretch_ = 0;
  mlir::Value packed_;
  mlir::Value waiting_;  ///< Each pass's registers, between its turns.
};

}  // namespace pantile::detail::cpu
