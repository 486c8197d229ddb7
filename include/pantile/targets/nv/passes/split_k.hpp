// nv-split-k: the blocks of a cluster each sum a part of K, and send their sums to the leading block's shared memory.
// That block adds them in a fixed order, so results repeat exactly, and runs the epilogue alone.
//
//   %sum = scf.for %k = 0 to 4096         %own = scf.for %k = %part * 2048 to %part * 2048 + 2048
//   write %sum                      =>    scf.if %part == 0 {
//                                           %other = pantile_nv.receive %slot     after its mbarrier
//                                           write %own + %other
//                                         } else { pantile_nv.send %own, %slot, %mbarrier }
#pragma once

#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

class k_splitter {
 public:
  explicit k_splitter(const kernel_context& kernel)
      : kernel_(kernel), parts_(kernel.plan.cluster.depth), loop_(main_loop(kernel)) {}

  void run() {
    if (!can_split()) {
      reject_plan(kernel_, shortage::split_k,
                  fmt::format("a cluster along {} needs one loop that only adds products of loads to zero",
                              kernel_.plan.depth));
    }
    for (const mlir::Value sum : loop_.getResults()) {
      warps_ = std::max(warps_, warps_in_use(layout_of(sum)));
      warp_bytes_ += bytes_per_warp(sum);
    }
    offset_ = reserve_shared(kernel_, warps_ * (((parts_ - 1) * warp_bytes_) + barrier_bytes));
    narrow_loop();
    initialise_barriers();
    op_builder ops(loop_.getLoc(), loop_->getNextNode());
    const mlir::Block::iterator epilogue = ops.getInsertionPoint();
    const scalar own = part(ops);
    const scalar is_in_use = warp_id(ops).below(warps_);
    auto branch = mlir::scf::IfOp::create(ops, own.equals(0), true);
    branch.thenBlock()->getOperations().splice(branch.thenBlock()->begin(), ops.getBlock()->getOperations(), epilogue,
                                               std::prev(ops.getBlock()->end()));
    ops.setInsertionPointToStart(branch.thenBlock());
    add_other_parts(ops, is_in_use);
    ops.setInsertionPointToStart(branch.elseBlock());
    only_if(ops, is_in_use, [&] { send_part(ops, own); });
  }

 private:
  static int bytes_per_warp(mlir::Value sum) { return registers_of(sum) * 4 * lanes; }

  bool can_split() {
    const kernel_plan& plan = kernel_.plan;
    const std::vector<wgmma_group> groups = wgmma_groups(kernel_.function);
    const auto has_planned_rows = [&](wgmma_op op) { return axes_of(op.getResult(0)).front() == plan.rows; };
    return loop_ && groups.size() == 1 && pure_accumulators(loop_).size() == loop_.getNumResults() &&
           llvm::all_of(loop_.getInitArgs(), is_zero) && llvm::all_of(groups.front(), has_planned_rows) &&
           mlir::getConstantIntValue(loop_.getStep()) == plan.tile.find(plan.depth) &&
           mlir::getConstantIntValue(loop_.getUpperBound()) == kernel_.extent(plan.depth);
  }

  void narrow_loop() {
    op_builder ops = builder_before(loop_);
    const std::int64_t step = kernel_.plan.tile.find(kernel_.plan.depth).value_or(1);
    const std::int64_t length = divide_up(divide_up(kernel_.extent(kernel_.plan.depth), step), parts_) * step;
    const scalar start = part(ops).as_index() * length;
    loop_.setUpperBound((start + length).at_most(loop_.getUpperBound()));
    loop_.setLowerBound(start);
  }

  /// Each warp has an mbarrier of its own, which counts the bytes that it is sent.
  void initialise_barriers() const {
    op_builder ops = prologue_of(kernel_);
    only_if(ops, warp_id(ops).below(warps_) & lane_id(ops).equals(0), [&] {
      initialise_barrier(ops, barrier(ops), 1);
      nvvm::FenceMbarrierInitOp::create(ops);
    });
  }

  void add_other_parts(op_builder& ops, scalar is_in_use) {
    only_if(ops, is_in_use & lane_id(ops).equals(0),
            [&] { expect_bytes(ops, barrier(ops), (parts_ - 1) * warp_bytes_); });
    await_phase(ops, barrier(ops), number(ops, 0));
    int within = 0;
    for (const mlir::Value sum : loop_.getResults()) {
      const llvm::SmallVector<mlir::OpOperand*> uses = llvm::to_vector(llvm::make_pointer_range(sum.getUses()));
      mlir::Value total = sum;
      for (int sender = 0; sender + 1 < parts_; ++sender)
        total = add_received(ops, total, slot_of(ops, number(ops, sender)) + within);
      for (mlir::OpOperand* use : uses) use->set(total);
      within += bytes_per_warp(sum);
    }
  }

  void send_part(op_builder& ops, scalar own) {
    const scalar leader = block_rank(ops, kernel_) % kernel_.plan.cluster.sharing();
    const auto remote = [&](scalar address) -> mlir::Value { return in_block(ops, address, leader); };
    scalar address = slot_of(ops, own - 1);
    for (const mlir::Value sum : loop_.getResults()) {
      send_op::create(ops, {}, {sum, remote(address), remote(barrier(ops))});
      address = address + bytes_per_warp(sum);
    }
  }

  /// With few rows, the later warps hold nothing that is stored.
  [[nodiscard]] int warps_in_use(const layout& held) const {
    const std::int64_t rows = kernel_.bound(kernel_.plan.rows);
    int warps = kernel_.plan.subgroups;
    while (rows != dynamic && held.offset(axis::subgroup, warps - 1)[0] >= rows) --warps;
    return warps;
  }

  [[nodiscard]] scalar part(op_builder& ops) const { return block_rank(ops, kernel_) / kernel_.plan.cluster.sharing(); }

  /// The warps that are not in use add what the last one receives, so that all run the same epilogue.
  [[nodiscard]] scalar place(op_builder& ops) const { return warp_id(ops).at_most(warps_ - 1); }

  /// Where this warp's sums from one of the other blocks go.
  [[nodiscard]] scalar slot_of(op_builder& ops, scalar sender) const {
    return shared_address(ops, kernel_, offset_) + (((sender * warps_) + place(ops)) * warp_bytes_);
  }

  [[nodiscard]] scalar barrier(op_builder& ops) const {
    return shared_address(ops, kernel_, offset_ + (warps_ * (parts_ - 1) * warp_bytes_)) + (place(ops) * barrier_bytes);
  }

  static mlir::Value add_received(op_builder& ops, mlir::Value sum, mlir::Value address) {
    const mlir::Value other = receive_op::create(ops, sum.getType(), address).getResult(0);
    if (mlir::getElementTypeOrSelf(sum).isFloat()) return mlir::arith::AddFOp::create(ops, sum, other);
    return mlir::arith::AddIOp::create(ops, sum, other);
  }

  const kernel_context& kernel_;
  int parts_;
  mlir::scf::ForOp loop_;
  int warps_ = 1;
  int warp_bytes_ = 0;
  int offset_ = 0;
};

/// Throws `rejected_plan` if the plan has a cluster along K and the kernel's sum cannot be split.
inline void split_k(const kernel_context& kernel) {
  if (kernel.plan.cluster.depth > 1) k_splitter(kernel).run();
}

}  // namespace pantile::detail::nv
