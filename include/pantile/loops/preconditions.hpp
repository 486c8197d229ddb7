// What the code in this folder takes for granted of tile IR, beyond what the ops' verifiers say. build-tile-ir leaves
// nothing else, but a file that was edited, or a pass of the user's, may.
#pragma once

#include <pantile/loops/expression.hpp>

namespace pantile::detail::loops {

inline bool is_known_op(mlir::Operation* op) {
  if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op))
    return !is_tile(constant) || mlir::isa<mlir::SplatElementsAttr>(constant.getValue());
  return (op->hasTrait<mlir::OpTrait::Elementwise>() && op->getNumResults() == 1) ||
         mlir::isa<for_op, yield_op, extent_op, broadcast_op, transpose_op, iota_op, reduce_op, scan_op, mma_op,
                   read_op, write_op, gather_op, scatter_op>(op);
}

/// What is wrong with one result of an op, or nothing.
inline std::string_view result_flaw(mlir::OpResult result, const extents& tile) {
  if (!is_tile(result)) return "";
  const auto has_its_size = [&](llvm::StringRef axis) {
    const std::int64_t size = size_along(result, axis);
    return size == tile.find(axis).value_or(1) && (size > 1 || axis == unit_axis);
  };
  if (!is_named_tile(result) || !llvm::all_of(axes_of(result), has_its_size))
    return "gives a tile whose sizes are not those of the kernel's attribute 'tile'";
  const bool is_coordinate =
      mlir::isa<iota_op>(result.getOwner()) && llvm::all_of(result.getUsers(), llvm::IsaPred<mlir::arith::IndexCastOp>);
  if (mlir::getElementTypeOrSelf(result).isIndex() && !is_coordinate)
    return "gives a tile of indices, which only pantile.iota may, for arith.index_cast to convert";
  return "";
}

/// What is wrong with an op, as the rest of a sentence that starts with its name, or nothing.
inline std::string_view op_flaw(mlir::Operation* op, const extents& tile) {
  if (!is_known_op(op)) return "is not part of tile IR";
  for (const mlir::OpResult result : op->getResults()) {
    if (const std::string_view flaw = result_flaw(result, tile); !flaw.empty()) return flaw;
  }
  if (auto loop = mlir::dyn_cast<for_op>(op); loop && loop.is_bounded() && !axes_in(loop.bound()).empty())
    return "must have a bound of one element";
  if (auto loop = mlir::dyn_cast<for_op>(op); loop && loop.is_range())
    return loop.step() == tile.find(loop.axis()).value_or(1) ? "" : "must step by the kernel's tile";
  if (auto reduction = mlir::dyn_cast<reduce_op>(op)) {
    const bool is_sum = reduction.kind() == reduce_op::kind_type::ADD;
    const bool has_start =
        op->getNumOperands() == 2 && (!is_sum || mlir::matchPattern(reduction.start(), mlir::m_Zero()) ||
                                      mlir::matchPattern(reduction.start(), mlir::m_AnyZeroFloat()));
    return has_start ? "" : "must start from the identity of its kind";
  }
  auto matmul = mlir::dyn_cast<mma_op>(op);
  if (!matmul) return "";
  const mma_roles roles = matmul.roles();
  const auto is_operand = [](mlir::Value operand, const names& axes) {
    const mlir::Type type = mlir::getElementTypeOrSelf(operand);
    return axes_in(operand) == axes && axes_of(operand) == axes && (type.isFloat() || type.isInteger(32));
  };
  const bool is_plain = is_operand(matmul.getLhs(), {roles.rows, roles.depth}) &&
                        is_operand(matmul.getRhs(), {roles.depth, roles.columns}) &&
                        is_operand(matmul.getAcc(), {roles.rows, roles.columns});
  return is_plain ? "" : "must take [rows, K], [K, columns] and [rows, columns], with integers widened to i32";
}

/// Refuses a kernel that is not tile IR, at the first op that shows it.
inline void require_tile_ir(kernel_op kernel) {
  if (!kernel.is_tiled()) refuse_at(kernel.where(), "this kernel's tiles have no sizes yet; run build-tile-ir first");
  const extents tile = kernel.tile();
  for (mlir::Operation* op : ops_in(kernel)) {
    if (const std::string_view flaw = op_flaw(op, tile); !flaw.empty())
      refuse_at(place_in(op->getLoc()), "this {} {}", op->getName().getStringRef().str(), flaw);
  }
}

}  // namespace pantile::detail::loops
