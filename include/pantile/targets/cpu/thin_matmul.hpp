// A matmul with few rows or few columns, whose operands both run along K. Nothing is packed: each register
// sums one pair of rows, with its lanes along K, and the long operand streams through once.
//
// If the short side takes several passes, they take turns on short stretches of the streamed rows. Those then stay in
// the L1 cache, and memory is kept busy throughout instead of only during the first pass.
#pragma once

#include <pantile/targets/cpu/words.hpp>

namespace pantile::detail::cpu {

class thin_matmul {
 public:
  thin_matmul(kernel_frame& frame, mma_op matmul)
      : frame_(frame),
        plan_(frame.storage.plan_of(matmul)),
        sums_(frame.storage.buffer_of(matmul)),
        words_(frame, plan_),
        held_{matmul.getLhs(), plan_.rows},
        streamed_{matmul.getRhs(), plan_.columns},
        lanes_(frame.isa.lanes) {
    if (plan_.thin == plan_.columns) std::swap(held_, streamed_);
    const std::int64_t size = std::min<std::int64_t>(frame.storage.size_of(held_.along), most_thin_rows);
    passes_ = static_cast<int>(divide_up(size, frame.isa.is_avx512() ? 4 : 3));
    held_.count = static_cast<int>(divide_up(size, passes_));
    streamed_.count = frame.isa.is_avx512() ? 6 : 4;
    stretch_ = passes_ > 1 ? stretch_words * plan_.unit.group : frame.storage.size_of(plan_.k);
    waiting_ = frame.workspace(4 * passes_ * slots() * lanes_);
  }

  void emit() {
    const scalar zero = frame_.number(0);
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
    const mlir::Value own = frame_.advance(waiting_, words_.type(), held * (streamed_.count * lanes_));
    const auto waiting = [&](int slot) {
      return access{frame_.advance(own, words_.type(), frame_.number(slot * lanes_)), words_.type(), frame_.number(1)};
    };
    const auto started = [&] { return registers(slots(), frame_.zeros(words_.type(), lanes_)); };
    const auto resumed = [&]() -> registers {
      return llvm::map_to_vector(llvm::seq(slots()), [&](int slot) { return frame_.load(waiting(slot), lanes_); });
    };
    const registers sums =
        frame_.sweep(position().across(plan_.k, words_.reach()), k, end, frame_.branch(k.equals(0), started, resumed),
                     [&](const position& where, const registers& carried) {
                       return multiply(where, held_rows, streamed_rows, carried);
                     });
    frame_.either(
        passes_ > 1 ? end.equals(frame_.live(plan_.k)).value() : nullptr,
        [&] { add_up(held_rows, streamed_rows, sums); },
        [&] {
          for (int slot = 0; slot < slots(); ++slot) frame_.store(waiting(slot), sums[slot]);
        });
  }

  registers multiply(const position& where, const registers& held_rows, const registers& streamed_rows,
                     registers sums) {
    const bool holds_left = plan_.thin == plan_.rows;
    // The lanes of a register hold parts of one sum.
    const layout arrangement = layout(2)
                                   .repeated(axis::lane, lanes_, replicated)
                                   .repeated(axis::slot, held_.count, holds_left ? 0 : 1)
                                   .repeated(axis::slot, streamed_.count, holds_left ? 1 : 0);
    registers near;
    for (const mlir::Value row : held_rows) near.push_back(words_.along_k(held_.operand, where.at(held_.along, row)));
    int slot = 0;
    for (const mlir::Value row : streamed_rows) {
      const mlir::Value far = words_.along_k(streamed_.operand, where.at(streamed_.along, row));
      for (const mlir::Value each : near) {
        const mlir::Value sum = words_.multiply_add(sums[slot], holds_left ? each : far, holds_left ? far : each);
        sums[slot] = as_fragment(sum, arrangement, slot, lanes_);
        ++slot;
      }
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
  int lanes_;
  int passes_ = 1;
  std::int64_t stretch_ = 0;
  mlir::Value waiting_;  ///< Each pass's registers, between its turns.
};

}  // namespace pantile::detail::cpu
