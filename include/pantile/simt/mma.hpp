// Reading a `vector.contract`: its element types, its instruction, its layouts, and where its operands come from.
#pragma once

#include <pantile/simt/pipeline.hpp>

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

inline std::vector<mlir::vector::ContractionOp> matrix_products(mlir::Operation* root) {
  auto products = ops_in<mlir::vector::ContractionOp>(root);
  std::erase_if(products, [](mlir::Operation* product) { return !uses_matrix_unit(product); });
  return products;
}

inline matrix_instruction layouts_for(mlir::vector::ContractionOp product, const kernel_context& kernel) {
  const auto names = llvm::to_vector(
      product->getAttrOfType<mlir::ArrayAttr>(dimensions_attribute).getAsValueRange<mlir::StringAttr>());
  return tile_instruction(instruction_of(product, kernel.machine), kernel.plan, names[0], names[1], names[2]);
}

/// An operand that is a matrix read straight from a tensor.
struct loaded_operand {
  mlir::vector::TransferReadOp read;  ///< Null if it is anything else.
  bool is_transposed = false;
};

inline loaded_operand trace_to_load(mlir::Value operand) {
  bool is_transposed = false;
  while (auto transpose = operand.getDefiningOp<mlir::vector::TransposeOp>()) {
    is_transposed ^= transpose.getPermutation()[0] == 1;
    operand = transpose.getVector();
  }
  auto read = operand.getDefiningOp<mlir::vector::TransferReadOp>();
  return {read && moves_rows(read) ? read : nullptr, is_transposed};
}

/// Marks the products that have a matrix instruction, and hands them their operands in the narrow type. It pairs them
/// with the builder's summary by order, so it runs before any pass that could merge or drop one.
inline void select_instructions(const kernel_context& kernel) {
  for (auto [product, summary] :
       llvm::zip(ops_in<mlir::vector::ContractionOp>(kernel.function), kernel.summary.products)) {
    if (is_multiply_add(kernel.machine.instruction(summary.left, summary.right))) continue;
    op_builder ops = builder_before(product);
    for (const unsigned which : {0U, 1U}) {
      const mlir::Value operand = product->getOperand(which);
      if (is_floating(summary.left)) continue;
      // Truncation folds with the builder's widening, or with the constant that it became.
      product->setOperand(
          which, ops.createOrFold<mlir::arith::TruncIOp>(vector_type_of(operand).clone(ops.getI8Type()), operand));
    }
    product->setDiscardableAttr(operands_attribute,
                                ops.getStrArrayAttr({name_of(summary.left), name_of(summary.right)}));
  }
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail
