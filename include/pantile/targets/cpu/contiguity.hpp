// Along which axis a load or a store touches neighbours in memory. Vectors that run along it need no gather.
#pragma once

#include <pantile/loops/expression.hpp>

namespace pantile::detail::cpu {

using loops::axes_in;
using loops::axis_id;
using loops::no_axis;

inline bool has_axis(mlir::Value tile, axis_id along) { return llvm::is_contained(axes_in(tile), along); }

/// By how much an integer tile grows with each step along an axis, if that is a known constant.
inline std::optional<std::int64_t> slope_of(mlir::Value tile, axis_id along) {
  namespace arith = mlir::arith;
  mlir::Operation* op = tile.getDefiningOp();
  if (!has_axis(tile, along) || mlir::matchPattern(tile, mlir::m_Constant())) return 0;
  if (mlir::isa_and_present<iota_op>(op)) return 1;
  if (mlir::isa_and_present<transpose_op, broadcast_op, arith::IndexCastOp>(op))
    return slope_of(op->getOperand(0), along);
  if (!mlir::isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op)) return std::nullopt;
  const auto left = slope_of(op->getOperand(0), along);
  const auto right = slope_of(op->getOperand(1), along);
  if (!left || !right) return std::nullopt;
  if (mlir::isa<arith::SubIOp>(op)) return llvm::checkedSub(*left, *right);
  if (mlir::isa<arith::AddIOp>(op) || (*left == 0 && *right == 0)) return llvm::checkedAdd(*left, *right);
  llvm::APInt factor;
  if (!mlir::matchPattern(op->getOperand(1), mlir::m_ConstantInt(&factor))) return std::nullopt;
  return llvm::checkedMul(*left, factor.getSExtValue());
}

/// `no_axis` if there is none, or if `access` is null or no access.
inline axis_id contiguous_axis(mlir::Operation* access) {
  if (const transfer_view transfer = access) {
    const bool ends_in_rows = transfer.dimensions().back() + 1 == transfer.tensor_type().getRank();
    return ends_in_rows ? axes_of(transfer.tile()).back() : no_axis;
  }
  if (!mlir::isa_and_present<gather_op, scatter_op>(access)) return no_axis;
  const mlir::Value offsets = loops::tile_operands(access).front();
  for (const axis_id along : axes_in(offsets)) {
    if (slope_of(offsets, along) == 1) return along;
  }
  return no_axis;
}

}  // namespace pantile::detail::cpu
