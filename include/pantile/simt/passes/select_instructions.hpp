// select-instructions marks each mma that the GPU has a matrix instruction for, and hands it its operands in their
// narrow type. Any other becomes plain multiply-adds later.
//
//   %a = arith.extsi %x : tensor<64x32xi8, #M_K> to tensor<64x32xi32, #M_K>
//   %c = pantile.mma %a, %b, %acc as i8, u8 : tensor<64x32xi32, #M_K>, ...
//   =>
//   %c = pantile.mma %x, %w, %acc as i8, u8 {pantile.operands = ["i8", "u8"]} : tensor<64x32xi8, #M_K>, ...
#pragma once

#include <pantile/dialect/patterns.hpp>
#include <pantile/simt/mma.hpp>

namespace pantile::detail {

/// The bytes of an operand that is a box of 8-bit floats, in the operand's order, and their type.
inline std::pair<mlir::Value, element> as_float8(op_builder& ops, mlir::Value operand) {
  auto transpose = operand.getDefiningOp<transpose_op>();
  auto [bytes, type] = transpose ? as_float8(ops, transpose.source()) : float8_source(operand);
  if (bytes && transpose) bytes = transpose_op::create(ops, tile_type_of(operand).clone(ops.getI8Type()), bytes);
  return {bytes, type};
}

/// Returns whether both operands were 8-bit floats, and the plan's tile suits the instruction for those.
inline bool select_float8(const kernel_context& kernel, mma_op product) {
  op_builder ops = builder_before(product);
  const std::array sides{as_float8(ops, product.getLhs()), as_float8(ops, product.getRhs())};
  const std::int64_t depth = tile_type_of(product.getLhs()).getDimSize(1);
  if (!sides[0].first || !sides[1].first || depth > deepest_float8_sum ||
      depth % kernel.machine.instruction(sides[0].second, sides[1].second).depth() != 0)
    return false;
  product->setOperands({sides[0].first, sides[1].first, product.getAcc()});
  for (const char* side : {"left", "right"}) product->setAttr(side, ops.getStringAttr(name_of(sides[0].second)));
  product->setDiscardableAttr(operands_attribute,
                              ops.getStrArrayAttr({name_of(sides[0].second), name_of(sides[1].second)}));
  return true;
}

inline void select_instructions(const kernel_context& kernel) {
  for (auto product : ops_in<mma_op>(kernel.function)) {
    if (kernel.machine.multiplies_float8 && select_float8(kernel, product)) continue;
    const auto [left, right] = product.operand_types();
    if (is_multiply_add(kernel.machine.instruction(left, right))) continue;
    op_builder ops = builder_before(product);
    for (unsigned which = 0; which < 2 && !is_floating(left); ++which) {
      const mlir::Value operand = product->getOperand(which);
      // Truncation folds with the widening, or with the constant that it became.
      product->setOperand(
          which, ops.createOrFold<mlir::arith::TruncIOp>(tile_type_of(operand).clone(ops.getI8Type()), operand));
    }
    product->setDiscardableAttr(operands_attribute, ops.getStrArrayAttr({name_of(left), name_of(right)}));
  }
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail
