// What several passes ask about a kernel's loops of matmuls.
#pragma once

#include <pantile/simt/mma.hpp>
#include <pantile/targets/nv/dialect.hpp>
#include <pantile/targets/nv/hardware.hpp>

namespace pantile::detail::nv {

/// The 32-bit registers that each lane needs for a tile.
inline int registers_of(mlir::Value tile) {
  return static_cast<int>(
      divide_up(std::int64_t{layout_of(tile).size(axis::slot)} * std::max(element_bytes(tile), 2), 4));
}

/// The loop around the last matmul, if it runs once for each of the block's tiles; otherwise null.
inline mlir::scf::ForOp main_loop(const kernel_context& kernel) {
  std::vector<mlir::Operation*> matmuls = ops_in(kernel.function);
  std::erase_if(matmuls, [](mlir::Operation* op) { return !uses_matrix_unit(op) && !mlir::isa<wgmma_op>(op); });
  if (matmuls.empty()) return nullptr;
  auto loop = mlir::dyn_cast<mlir::scf::ForOp>(matmuls.back()->getParentOp());
  mlir::Operation* around = loop ? loop->getParentOp() : nullptr;
  if (around != nullptr && kernel.info.persistent) around = around->getParentOp();
  return around == kernel.function && !loop->hasAttr(condition_mark) ? loop : nullptr;
}

/// Registers that stay free throughout `loop`.
inline int spare_registers(const kernel_context& kernel, mlir::scf::ForOp loop) {
  int spare = register_room(kernel.plan.subgroups / warps_per_group) / 4;
  const auto outlives = [&](mlir::Operation* user) {
    mlir::Operation* ancestor = loop->getBlock()->findAncestorOpInBlock(*user);
    return loop->isProperAncestor(user) || loop->isBeforeInBlock(ancestor);
  };
  for (mlir::Operation& op : llvm::make_range(loop->getBlock()->begin(), std::next(loop->getIterator()))) {
    for (const mlir::Value result : op.getResults()) {
      if (is_tile(result) && !mlir::isa<mlir::arith::ConstantOp>(op) && llvm::any_of(result.getUsers(), outlives))
        spare -= registers_of(result);
    }
  }
  return spare;
}

/// If `op` follows `place` in its block, moves it ahead, with the scalars that it needs. They never depend on a tile.
inline void hoist_above(mlir::Operation* op, mlir::Operation* place) {
  if (op == nullptr || op->getBlock() != place->getBlock() || !place->isBeforeInBlock(op)) return;
  for (const mlir::Value operand : op->getOperands()) hoist_above(operand.getDefiningOp(), place);
  op->moveBefore(place);
}

/// Whether one thread can compute a value by itself, from scalars and from loads of single elements.
inline bool needs_no_other_thread(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  if (!is_tile(value)) return op == nullptr || llvm::all_of(op->getOperands(), needs_no_other_thread);
  const bool is_local =
      op != nullptr && !is_eager(op) &&
      (op->hasTrait<mlir::OpTrait::Elementwise>() || mlir::isa<mlir::arith::ConstantOp, broadcast_op, gather_op>(op));
  return is_local && tile_type_of(value).getNumElements() == 1 &&
         llvm::all_of(op->getOperands(), needs_no_other_thread);
}

/// Whether a producer thread can tell how often `op` runs.
inline bool has_known_trips(mlir::Operation* op) {
  auto loop = op->getParentOfType<mlir::scf::ForOp>();
  return !loop || (needs_no_other_thread(loop.getUpperBound()) && has_known_trips(loop));
}

inline int fetched_bytes(mlir::Operation* root) {
  int bytes = 0;
  for (fetch_op fetch : ops_in<fetch_op>(root)) bytes += fetch.type().bytes();
  return bytes;
}

/// Whether an op does more with the result of a matmul than to add to it or to pass it on.
inline bool uses_sums(mlir::Operation* op) {
  const auto is_sum = [&](mlir::Value each) {
    return each.getParentBlock() == op->getBlock() && mlir::isa_and_present<await_op, mma_op>(each.getDefiningOp());
  };
  if (mlir::isa<wgmma_op, mma_op>(op)) return is_sum(op->getOperand(0)) || is_sum(op->getOperand(1));
  return !op->hasTrait<mlir::OpTrait::IsTerminator>() && llvm::any_of(op->getOperands(), is_sum);
}

/// The wgmma ops of one block that have no loop between them, and no use of their sums.
using wgmma_group = llvm::SmallVector<wgmma_op>;

/// The groups under `root`, in program order.
inline std::vector<wgmma_group> wgmma_groups(mlir::Operation* root) {
  std::vector<wgmma_group> groups;
  mlir::Block* open = nullptr;
  for (mlir::Operation* op : ops_in(root)) {
    if (mlir::isa<mlir::scf::ForOp>(op) || uses_sums(op)) open = nullptr;
    if (!mlir::isa<wgmma_op>(op)) continue;
    if (std::exchange(open, op->getBlock()) != op->getBlock()) groups.emplace_back();
    groups.back().push_back(mlir::cast<wgmma_op>(op));
  }
  return groups;
}

/// The positions of the carried values that nothing touches in a loop but its wgmma ops and their awaits. It is empty
/// unless those ops are one group, all add to such values, and find in shared memory only what TMA brings.
inline llvm::SmallVector<unsigned> pure_accumulators(mlir::scf::ForOp loop) {
  std::vector<wgmma_group> groups = wgmma_groups(loop);
  const auto is_fetched = [](mlir::Value matrix) {
    return mlir::isa_and_present<fetch_op, acquire_op>(matrix.getDefiningOp());
  };
  const auto suits = [&](wgmma_op op) {
    return op->getParentOp() == loop && op.getNumResults() == 1 && llvm::all_of(op.matrices(), is_fetched);
  };
  if (loop->hasAttr(condition_mark) || groups.size() != 1 || !llvm::all_of(groups.front(), suits)) return {};
  llvm::SmallVector<unsigned> carried;
  std::size_t covered = 0;
  for (const auto& [number, start] : llvm::enumerate(loop.getRegionIterArgs())) {
    mlir::Value value = start;
    std::size_t length = 0;
    while (value.hasOneUse() && mlir::isa<wgmma_op, await_op>(*value.user_begin())) {
      length += mlir::isa<wgmma_op>(*value.user_begin()) ? 1 : 0;
      value = value.user_begin()->getResult(0);
    }
    if (length == 0 || !value.hasOneUse() || loop.getYieldedValues()[number] != value) continue;
    carried.push_back(number);
    covered += length;
  }
  if (covered != groups.front().size()) carried.clear();
  return carried;
}

}  // namespace pantile::detail::nv
