// Moves an epilogue's small loads, such as a bias, ahead of the product's loop, which then hides their latency.
#pragma once

#include <pantile/simt/mma.hpp>
#include <pantile/targets/nv/hardware.hpp>

namespace pantile::detail::nv {

inline int registers_of(mlir::Value tile) {
  return static_cast<int>(
      divide_up(std::int64_t{layout_of(tile).size(axis::slot)} * std::max(element_bytes(tile), 2), 4));
}

/// The last loop of products that runs once for each tile; null if there is none.
inline mlir::scf::ForOp main_loop(const kernel_context& kernel) {
  const auto products = matrix_products(kernel.function);
  if (products.empty()) return nullptr;
  auto loop = mlir::dyn_cast<mlir::scf::ForOp>(products.back()->getParentOp());
  mlir::Operation* around = loop ? loop->getParentOp() : nullptr;
  if (around != nullptr && kernel.info.persistent) around = around->getParentOp();
  return around == kernel.function ? loop : nullptr;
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

/// With the scalars that it needs, which never depend on a tile.
inline void move_before(mlir::Operation* op, mlir::Operation* loop) {
  for (const mlir::Value operand : op->getOperands()) {
    mlir::Operation* source = operand.getDefiningOp();
    if (source != nullptr && source->getBlock() == loop->getBlock() && loop->isBeforeInBlock(source))
      move_before(source, loop);
  }
  op->moveBefore(loop);
}

inline void hoist_loads(const kernel_context& kernel) {
  constexpr int small_registers = 32;
  const mlir::scf::ForOp loop = main_loop(kernel);
  if (!loop) return;
  for (auto read : ops_in<mlir::vector::TransferReadOp>(kernel.function)) {
    if (read->getBlock() != loop->getBlock() || read->isBeforeInBlock(loop)) continue;
    if (registers_of(read) <= std::min(small_registers, spare_registers(kernel, loop))) move_before(read, loop);
  }
}

}  // namespace pantile::detail::nv
