// Reading an mma: its element types, its instruction, its layouts, and where its operands come from.
#pragma once

#include <pantile/simt/kernel_context.hpp>

namespace pantile::detail {

inline std::array<element, 2> operand_types(mlir::Operation* product) {
  const auto names = product->getAttrOfType<mlir::ArrayAttr>(operands_attribute);
  if (!names) return {element::i32, element::i32};  // No target has an instruction for these.
  const auto type = [&](unsigned which) {
    return element_named(mlir::cast<mlir::StringAttr>(names[which]).getValue()).value_or(element::f32);
  };
  return {type(0), type(1)};
}

inline matrix_instruction instruction_of(mlir::Operation* product, const simt_machine& machine) {
  const auto [left, right] = operand_types(product);
  return machine.instruction(left, right);
}

inline bool uses_matrix_unit(mlir::Operation* op) { return op->hasAttr(operands_attribute); }

inline std::vector<mma_op> matrix_products(mlir::Operation* root) {
  auto products = ops_in<mma_op>(root);
  std::erase_if(products, [](mlir::Operation* product) { return !uses_matrix_unit(product); });
  return products;
}

inline matrix_instruction layouts_for(mma_op product, const kernel_context& kernel) {
  const mma_roles roles = product.roles();
  return tile_instruction(instruction_of(product, kernel.machine), kernel.plan, roles.rows, roles.columns, roles.depth);
}

/// An operand that is a matrix read straight from a tensor.
struct loaded_operand {
  read_op read;  ///< Null if it is anything else.
  bool is_transposed = false;
};

inline loaded_operand trace_to_load(mlir::Value operand) {
  bool is_transposed = false;
  while (auto transpose = operand.getDefiningOp<transpose_op>()) {
    is_transposed ^= source_dimensions(transpose)[0] == 1;
    operand = transpose.source();
  }
  auto read = operand.getDefiningOp<read_op>();
  return {read && read.transfer().moves_rows() && read.transfer().repeat() == 1 && !is_eager(read) ? read : nullptr,
          is_transposed};
}

}  // namespace pantile::detail
