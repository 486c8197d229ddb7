// Idioms that the front ends emit, and that a target may have a better way for.
#pragma once

#include <pantile/dialect/ir.hpp>

namespace pantile::detail {

/// The number that a tile of integers with no size yet holds throughout.
inline std::optional<std::int64_t> uniform_integer(mlir::Value tile) {
  if (auto both = tile.getDefiningOp<mlir::arith::AndIOp>()) {
    const auto left = uniform_integer(both.getLhs());
    const auto right = uniform_integer(both.getRhs());
    return left && right ? std::optional(*left & *right) : std::nullopt;
  }
  auto broadcast = tile.getDefiningOp<broadcast_op>();
  return broadcast ? uniform_integer(broadcast.source()) : mlir::getConstantIntValue(tile);
}

/// If the last index is `k / repeat` for a loop's `k` and a power of two, as for packed elements and for their groups'
/// scales: the indices with `k` in its place, and `repeat`. Otherwise the indices as they are, and 1.
inline std::pair<index_list, std::int64_t> without_repeat(index_list indices) {
  constexpr std::int64_t widest_shift = 16;
  const affine_index last = indices.empty() ? affine_index() : indices.back();
  auto shift = last.computed ? last.computed.getDefiningOp<mlir::arith::ShRSIOp>() : nullptr;
  auto position = shift ? shift.getLhs().getDefiningOp<coordinate_op>() : nullptr;
  const std::int64_t bits = position ? uniform_integer(shift.getRhs()).value_or(0) : 0;
  if (bits < 1 || bits > widest_shift || !last.terms.empty() || last.constant != 0 ||
      position.index().plain() == nullptr || !position.index().terms.front().loop.is_range)
    return {indices, 1};
  indices.back() = position.index();
  return {indices, std::int64_t{1} << bits};
}

/// For a tile that an mma widened from 8-bit floats: their bytes, and their type. Otherwise the bytes are null.
inline std::pair<mlir::Value, element> float8_source(mlir::Value tile) {
  mlir::Operation* op = tile.getDefiningOp();
  const auto name = op != nullptr ? op->getAttrOfType<mlir::StringAttr>(float8_attribute) : nullptr;
  const std::optional<element> type = name ? element_named(name.getValue()) : std::nullopt;
  // Each op of the widening has those bytes behind its first operand.
  while (type && op != nullptr && op->getNumOperands() > 0 && !mlir::isa<mlir::arith::ExtSIOp>(op))
    op = op->getOperand(0).getDefiningOp();
  if (!type || !mlir::isa_and_present<mlir::arith::ExtSIOp>(op)) return {};
  return {op->getOperand(0), *type};
}

}  // namespace pantile::detail
