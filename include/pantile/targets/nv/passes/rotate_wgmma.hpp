// nv-rotate-wgmma: in a loop whose second matmul takes what was computed from the first, as in attention, puts the
// second off until the next step. It then runs under that step's arithmetic.
//
//   scf.for %n {                               %p, %decay = softmax(await wgmma %q, %k)
//     %s = await wgmma %q, %k                  scf.for %n from its second step {
//     %p, %decay = softmax(%s)           =>      %0 = wgmma %q, %k
//     %o = await wgmma %p, %v, %o * %decay       %1 = wgmma %p, %earlier_v, %o * %decay
//   }                                            %p, %decay = softmax(await %0 pending=1)
//                                                %o = await %1
//                                              }
//                                              %o = await wgmma %p, %last_v, %o * %decay
#pragma once

#include <pantile/simt/passes/unroll_loops.hpp>
#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/primitives.hpp>

#include <mlir/Analysis/SliceAnalysis.h>
#include <mlir/IR/IRMapping.h>

namespace pantile::detail::nv {

class wgmma_rotator {
 public:
  explicit wgmma_rotator(mlir::scf::ForOp loop) : loop_(loop), ops_(builder_before(loop)) {}

  void run() {
    if (!match()) return;
    llvm::SmallVector<mlir::Value> carried = copy_step(loop_.getLowerBound(), loop_.getInitArgs());
    auto rotated = mlir::scf::ForOp::create(ops_, scalar(ops_, loop_.getLowerBound()) + loop_.getStep(),
                                            loop_.getUpperBound(), loop_.getStep(), carried);
    ops_.setInsertionPointToStart(rotated.getBody());
    mlir::scf::YieldOp::create(ops_, copy_step(rotated.getInductionVar(), rotated.getRegionIterArgs()));
    ops_.setInsertionPointAfter(rotated);
    carried.assign(rotated.result_begin(), rotated.result_end());
    mlir::IRMapping copies;
    start_second(copies, carried);
    carried[sum_] = finish_second(copies);
    replace(loop_, llvm::ArrayRef(carried).take_front(loop_.getNumResults()));
  }

 private:
  /// The second matmul must be alone in its stage and its ring, and its sum must only come round to it again. It may be
  /// a chain of wgmma ops, each of which adds to the one before.
  bool match() {
    const std::vector<wgmma_group> groups = wgmma_groups(loop_);
    const auto is_plain = [](mlir::Operation& op) {
      return op.getNumRegions() == 0 && !mlir::isa<mlir::gpu::BarrierOp>(op);
    };
    if (loop_->hasAttr(condition_mark) || groups.size() != 2 || groups[0].size() != 1 ||
        !llvm::all_of(*loop_.getBody(), is_plain) || steps_of(loop_) == 1)
      return false;
    first_wait_ = next_op<await_op>(groups[0].front());
    second_ = groups[1].front();
    const wgmma_group& chain = groups[1];
    auto stage = second_.getOperand(1).getDefiningOp<acquire_op>();
    auto wait = next_op<await_op>(second_);
    const auto is_link = [&](wgmma_op each) {
      return each.has_a_in_registers() && each.getOperand(1) == second_.getOperand(1) &&
             (each == second_ || each.accumulators().front().getDefiningOp<wgmma_op>());
    };
    if (!first_wait_ || !llvm::all_of(chain, is_link) || !stage || !llvm::hasNItems(stage->getUses(), chain.size()) ||
        stage->getParentOp() != loop_ || !wait || !wait->hasOneUse() ||
        !mlir::isa<mlir::scf::YieldOp>(*wait->user_begin()))
      return false;
    sum_ = wait->use_begin()->getOperandNumber();
    starting_ = {stage};
    llvm::append_range(starting_, chain);
    starting_.push_back(next_op<nvvm::WgmmaGroupSyncAlignedOp>(second_));
    finishing_ = {wait, next_op<advance_op>(wait), next_op<release_op>(wait)};
    const auto shares_ring = [&](acquire_op other) { return other != stage && other.ring() == stage.ring(); };
    const mlir::ForwardSliceOptions before_second([&](mlir::Operation* op) { return op != second_; });
    mlir::getForwardSlice(loop_.getRegionIterArg(sum_), &rescaling_, before_second);
    const auto only_rescales = [&](mlir::Operation* op) {
      return op->hasTrait<mlir::OpTrait::Elementwise>() &&
             llvm::none_of(chain, [&](wgmma_op each) { return op->getResult(0) == each.getOperand(0); });
    };
    if (llvm::is_contained(starting_, nullptr) || llvm::is_contained(finishing_, nullptr) ||
        llvm::any_of(ops_in<acquire_op>(loop_), shares_ring) || !llvm::all_of(rescaling_, only_rescales))
      return false;
    put_off(second_.accumulators().front());
    for (wgmma_op each : chain) put_off(each.getOperand(0));
    return llvm::all_of(passed_, is_tile) && passed_registers(chain.size()) <= most_passed;
  }

  /// Adds what the second matmul needs of a value to the ops that are put off, or else to what is passed on for them.
  void put_off(mlir::Value value) {
    mlir::Operation* op = value.getDefiningOp();
    if (loop_.isDefinedOutsideOfLoop(value) || value == loop_.getRegionIterArg(sum_)) return;
    // A broadcast takes no registers until it is carried.
    const bool is_free = is_view(op) || mlir::isa_and_present<mlir::arith::ConstantOp>(op);
    if (!rescaling_.contains(op) && !is_free) return (void)passed_.insert(value);
    for (const mlir::Value operand : op->getOperands()) put_off(operand);
    later_.insert(op);
  }

  /// Beside the left operands.
  int passed_registers(std::size_t operands) {
    int registers = -static_cast<int>(operands) * registers_of(second_.getOperand(0));
    for (const mlir::Value each : passed_) registers += registers_of(each);
    return registers;
  }

  /// The loop now carries `passed_` after its own values.
  void start_second(mlir::IRMapping& copies, mlir::ValueRange carried) {
    copies.map(passed_, carried.take_back(passed_.size()));
    copies.map(loop_.getRegionIterArg(sum_), carried[sum_]);
    for (mlir::Operation* op : later_) ops_.clone(*op, copies);
    for (mlir::Operation* op : starting_) ops_.clone(*op, copies);
  }

  mlir::Value finish_second(mlir::IRMapping& copies) {
    for (mlir::Operation* op : finishing_) ops_.clone(*op, copies);
    return copies.lookup(finishing_.front()->getResult(0));
  }

  /// The first step has no earlier one to finish. Returns what to carry on.
  llvm::SmallVector<mlir::Value> copy_step(mlir::Value index, mlir::ValueRange carried) {
    const bool is_first = carried.size() == loop_.getNumResults();
    mlir::IRMapping copies;
    mlir::IRMapping earlier;
    copies.map(loop_.getInductionVar(), index);
    copies.map(loop_.getRegionIterArgs(), carried.take_front(loop_.getNumResults()));
    for (mlir::Operation& op : loop_.getBody()->without_terminator()) {
      if (llvm::is_contained(starting_, &op) || llvm::is_contained(finishing_, &op) || rescaling_.contains(&op))
        continue;
      const bool is_overlapped = &op == first_wait_ && !is_first;
      if (is_overlapped) start_second(earlier, carried);
      mlir::Operation* copy = ops_.clone(op, copies);
      if (is_overlapped) mlir::cast<await_op>(copy).set("pending", 1);
    }
    auto next =
        llvm::map_to_vector(loop_.getYieldedValues(), [&](mlir::Value each) { return copies.lookupOrDefault(each); });
    next[sum_] = is_first ? carried[sum_] : finish_second(earlier);
    for (const mlir::Value each : passed_) next.push_back(copies.lookup(each));
    return next;
  }

  static constexpr int most_passed = 8;

  mlir::scf::ForOp loop_;
  op_builder ops_;
  await_op first_wait_;
  wgmma_op second_;
  unsigned sum_ = 0;  ///< Its position among the carried values.
  llvm::SmallVector<mlir::Operation*> starting_;
  std::array<mlir::Operation*, 3> finishing_{};
  llvm::SetVector<mlir::Operation*> rescaling_;  ///< What lies between the carried sum and the matmul.
  llvm::SetVector<mlir::Operation*> later_;      ///< That, and the views that it needs, in order.
  llvm::SetVector<mlir::Value> passed_;          ///< What those and the matmul take from their own step.
};

inline void rotate_wgmma(const kernel_context& kernel) {
  if (ops_in<wgmma_op>(kernel.function).empty()) return;
  // It keeps three tiles in registers where there were two.
  if (kernel.plan.register_bytes > 4 * (consumer_registers(kernel.plan.subgroups / warps_per_group) - 32)) return;
  const auto loops = ops_in<mlir::scf::ForOp>(kernel.function);
  for (const mlir::scf::ForOp loop : llvm::reverse(loops)) {
    if (!kernel.info.persistent || loop->getParentOp() != kernel.function) wgmma_rotator(loop).run();
  }
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail::nv
