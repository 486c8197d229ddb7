// The code of a ring. Each stage has a "full" mbarrier, which counts bytes, and an "empty" one, which counts the
// consumer warps of all the blocks that share their fetches. Each thread has a cursor: a stage, and the parity of its
// lap.
#pragma once

#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

class ring_writer {
 public:
  static constexpr int barrier_bytes_per_stage = 2 * barrier_bytes;

  /// Emits the set-up, which the whole cluster must have passed before the ring is used. The barriers follow the
  /// stages.
  ring_writer(op_builder& ops, const kernel_context& kernel, ring_op ring)
      : kernel_(kernel),
        offset_(ring.integer("offset")),
        stages_(ring.stages()),
        stage_bytes_(ring.stage_bytes()),
        stage_(ops, number(ops, 0)),
        lap_(ops, number(ops, 0)) {
    only_if(ops, warp_id(ops).equals(0) & lane_id(ops).below(stages_), [&] {
      initialise_barrier(ops, full(ops, lane_id(ops)), 1);
      initialise_barrier(ops, empty(ops, lane_id(ops)), ring.consumers() * kernel.plan.cluster.sharing());
      nvvm::FenceMbarrierInitOp::create(ops);
    });
  }

  /// For the producer. On the first lap the wait returns at once, as it asks for the phase before the first.
  void await_empty(op_builder& ops) const { await_phase(ops, empty(ops, stage(ops)), lap_.read(ops) ^ 1); }
  void await_full(op_builder& ops) const { await_phase(ops, full(ops, stage(ops)), lap_.read(ops)); }

  /// Returns the barrier for the copies to report to.
  mlir::Value expect(op_builder& ops, int bytes) const {
    const scalar barrier = full(ops, stage(ops));
    expect_bytes(ops, barrier, bytes);
    return as_pointer(ops, barrier);
  }

  [[nodiscard]] scalar address(op_builder& ops, int within) const {
    return shared_address(ops, kernel_, offset_ + within) + (stage(ops) * stage_bytes_);
  }

  void advance(op_builder& ops) const {
    const scalar next = stage(ops) + 1;
    const scalar wraps = next.equals(stages_);
    stage_.write(ops, wraps.choose(number(ops, 0), next));
    lap_.write(ops, lap_.read(ops) ^ wraps.as_i32());
  }

  void drain(op_builder& ops) const {
    for (int stage = 0; stage < stages_; ++stage) {
      await_empty(ops);
      advance(ops);
    }
  }

  /// Hands back the stage before the current one. Each lane tells one of the blocks that share loads.
  void release_previous(op_builder& ops) const {
    const scalar barrier = empty(ops, stage(ops).equals(0).choose(number(ops, stages_), stage(ops)) - 1);
    const scalar lane = lane_id(ops);
    const int sharing = kernel_.plan.cluster.sharing();
    only_if(ops, lane.below(sharing), [&] {
      if (sharing == 1) return arrive(ops, as_pointer(ops, barrier));
      arrive(ops, in_block(ops, barrier, (block_rank(ops, kernel_) / sharing * sharing) + lane));
    });
  }

 private:
  [[nodiscard]] scalar stage(op_builder& ops) const { return stage_.read(ops); }

  [[nodiscard]] scalar full(op_builder& ops, scalar stage) const {
    return shared_address(ops, kernel_, offset_ + (stages_ * stage_bytes_)) + (stage * barrier_bytes_per_stage);
  }
  [[nodiscard]] scalar empty(op_builder& ops, scalar stage) const { return full(ops, stage) + barrier_bytes; }

  const kernel_context& kernel_;
  int offset_;
  int stages_;
  int stage_bytes_;
  thread_variable stage_;
  thread_variable lap_;
};

}  // namespace pantile::detail::nv
