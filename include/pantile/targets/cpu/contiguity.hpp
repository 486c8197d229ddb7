// Along which axis a load or a store touches neighbours in memory. Vectors that run along it need no gather.
#pragma once

#include <pantile/targets/cpu/live_ranges.hpp>

namespace pantile::detail::cpu {

using loops::axes_in;
using loops::axis_id;
using loops::no_axis;

inline bool has_axis(mlir::Value tile, axis_id along) { return llvm::is_contained(axes_in(tile), along); }

/// Whether a tile holds the position of a sequential loop whose tiles start at multiples of `run`.
inline bool is_aligned_position(mlir::Value tile, std::int64_t run) {
  loop_index_info found = position_in(tile);
  if (!found.index || found.is_parallel) return false;
  auto loop = mlir::cast<for_op>(found.index.getParentBlock()->getParentOp());
  return loop.step() % run == 0 || (loop.extent() != dynamic && loop.extent() <= loop.step());
}

/// Whether an op divides such a position by a multiple of `run`, so that no run crosses from one quotient to the next.
inline bool divides_into_runs(mlir::Operation* op, std::int64_t run) {
  namespace arith = mlir::arith;
  if (run < 2 || !mlir::isa<arith::DivUIOp, arith::RemUIOp, arith::ShRSIOp>(op)) return false;
  const auto right = live_ranges().of(op->getOperand(1));
  if (!right || right->least != right->most || right->least < 1) return false;
  const std::int64_t divisor = mlir::isa<arith::ShRSIOp>(op) ? std::int64_t{1} << (right->least % 32) : right->least;
  return divisor % run == 0 && is_aligned_position(op->getOperand(0), run);
}

/// By how much a tile grows with each step along an axis, if that is a known constant. It need only hold within each
/// `run` of elements that starts at a multiple of that length. A tile of any type may have the slope 0, and `flat` is
/// taken to have it.
inline std::optional<std::int64_t> slope_of(mlir::Value tile, axis_id along, std::int64_t run = 1,
                                            mlir::Value flat = nullptr) {
  namespace arith = mlir::arith;
  mlir::Operation* op = tile.getDefiningOp();
  if (tile == flat || !has_axis(tile, along) || mlir::matchPattern(tile, mlir::m_Constant())) return 0;
  if (op == nullptr) return std::nullopt;
  if (mlir::isa<iota_op>(op)) return 1;
  const auto slope = [&](mlir::Value part) { return slope_of(part, along, run, flat); };
  if (mlir::isa<transpose_op, broadcast_op, arith::IndexCastOp>(op)) return slope(op->getOperand(0));
  if (mlir::isa<arith::ExtSIOp>(op) && element_bytes(op->getOperand(0)) == 4) return slope(op->getOperand(0));
  if (divides_into_runs(op, run)) return mlir::isa<arith::RemUIOp>(op) ? 1 : 0;
  if (!mlir::isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op)) {
    const bool is_flat = (op->hasTrait<mlir::OpTrait::Elementwise>() || mlir::isa<gather_op>(op)) &&
                         llvm::all_of(loops::tile_operands(op), [&](mlir::Value part) { return slope(part) == 0; });
    return is_flat ? std::optional(0) : std::nullopt;
  }
  const auto left = slope(op->getOperand(0));
  const auto right = left ? slope(op->getOperand(1)) : std::nullopt;
  if (!right) return std::nullopt;
  if (mlir::isa<arith::SubIOp>(op)) return llvm::checkedSub(*left, *right);
  if (mlir::isa<arith::AddIOp>(op) || (*left == 0 && *right == 0)) return llvm::checkedAdd(*left, *right);
  llvm::APInt factor;
  if (!mlir::matchPattern(op->getOperand(1), mlir::m_ConstantInt(&factor))) return std::nullopt;
  return llvm::checkedMul(*left, factor.getSExtValue());
}

/// How many neighbours along an axis take one element of a row, as the two halves of a byte do; otherwise 1.
inline std::int64_t repeat_along(gather_op gather, axis_id along) {
  const auto repeat = gather->getAttrOfType<mlir::IntegerAttr>("repeat");
  const std::optional<index_list> indices = repeat ? read_named_indices(gather) : std::nullopt;
  if (!indices || indices->empty() || !has_contiguous_rows(gather.tensor())) return 1;
  const auto runs_along = [&](const affine_index& index) {
    return llvm::any_of(index.terms, [&](const affine_index::term& term) { return term.loop.axis == along; });
  };
  const loop_index_info* loop = indices->back().plain();
  const bool is_in_rows = loop != nullptr && loop->axis == along && llvm::count_if(*indices, runs_along) == 1;
  return is_in_rows && repeat.getInt() > 1 && llvm::isPowerOf2_64(repeat.getInt()) ? repeat.getInt() : 1;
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
    constexpr int fewest_lanes = 8;
    auto gather = mlir::dyn_cast<gather_op>(access);
    if (slope_of(offsets, along, fewest_lanes) == 1 || (gather && repeat_along(gather, along) > 1)) return along;
  }
  return no_axis;
}

}  // namespace pantile::detail::cpu
