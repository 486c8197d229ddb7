// A matmul of f16 or f32, as several of bf16. Each operand is cut into *parts* of 8 bits whose sum it is, and every
// product of two parts is exact.
//
// An infinity must meet only the other operand's leading part, since times a lower part that is 0 it would give NaN. So
// an operand of P parts takes P + 1 *planes*: plane 0 is its leading part, and planes 1 to P are its parts with 0 in
// place of an infinity or a NaN.
#pragma once

#include <pantile/targets/aie/float_expansions.hpp>
#include <pantile/targets/aie/local_memory.hpp>

namespace pantile::detail::aie {

/// For a float operand.
inline int parts_of(mlir::Value operand) {
  const mlir::Type type = mlir::getElementTypeOrSelf(narrow_source(operand));
  return type.isF32() ? 3 : type.isF16() ? 2 : 1;
}

/// How many products of parts a matmul takes.
inline int terms_of(mlir::Operation* matmul) {
  return parts_of(matmul->getOperand(0)) * parts_of(matmul->getOperand(1));
}
inline bool is_split(mlir::Operation* matmul) { return terms_of(matmul) > 1; }

/// One plane of a tile of floats, as a tile of bf16.
inline mlir::Value emit_plane(op_builder& ops, mlir::Value tile, int plane) {
  using soft_math::value;
  soft_math::context owner{ops, {}};
  const auto with = [&](mlir::Type element) { return tile_type_of(tile).clone(element); };
  value x(owner, tile);
  if (!mlir::getElementTypeOrSelf(tile).isF32()) x = x.make<mlir::arith::ExtFOp>(with(ops.getF32Type()), tile);
  const auto leading_part = [](const value& number) { return (number.bits() & -65536).as_float(); };
  const value is_finite = expansion::magnitude_of(x) < expansion::infinity_bits;
  value rest = plane == 0 ? x : is_finite.choose(x, 0);
  for (int part = 1; part < plane; ++part) rest = rest - leading_part(rest);
  const value part = plane == 0 ? is_finite.choose(leading_part(x), x) : leading_part(rest);
  return part.make<mlir::arith::TruncFOp>(with(ops.getBF16Type()), part.get()).get();
}

/// The planes that the term-th product takes, from the least significant product on.
inline std::array<scalar, 2> planes_for(op_builder& ops, scalar term, int left_parts, int right_parts) {
  const scalar is_last = term.equals((left_parts * right_parts) - 1);
  const scalar left = index_constant(ops, left_parts) - (term / right_parts);
  const scalar right = index_constant(ops, right_parts) - (term % right_parts);
  return {is_last.choose(index_constant(ops, 0), left), is_last.choose(index_constant(ops, 0), right)};
}

}  // namespace pantile::detail::aie
