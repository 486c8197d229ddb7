// select-instructions marks each mma that the GPU has a matrix instruction for, and hands it its operands in their
// narrow type. Any other becomes plain multiply-adds later.
//
//   %a = arith.extsi %x : tensor<64x32xi8, #M_K> to tensor<64x32xi32, #M_K>
//   %c = pantile.mma %a, %b, %acc as i8, u8 : tensor<64x32xi32, #M_K>, ...
//   =>
//   %c = pantile.mma %x, %w, %acc as i8, u8 {pantile.operands = ["i8", "u8"]} : tensor<64x32xi8, #M_K>, ...
#pragma once

#include <pantile/simt/mma.hpp>

namespace pantile::detail {

inline void select_instructions(const kernel_context& kernel) {
  for (auto product : ops_in<mma_op>(kernel.function)) {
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
