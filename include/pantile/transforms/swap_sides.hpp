// Makes a product's columns its rows, by turning its accumulator over. Its right operand becomes its left one.
//
//   %sum = pantile.for %k in K carrying(%acc = %zero : tensor<?x?xf32, #M_N>) { pantile.mma %x, %w, %acc }
//   =>
//   %0 = pantile.for %k in K carrying(%acc = %zero : tensor<?x?xf32, #N_M>) { pantile.mma %x, %w, %acc }
//   %sum = pantile.transpose %0
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/transforms/kernel_summary.hpp>

namespace pantile::detail {

inline void swap_sides(product_summary& product) {
  std::swap(product.rows, product.columns);
  std::swap(product.left, product.right);
  std::swap(product.operands[0], product.operands[1]);
  product.stackable.clear();
}

inline void swap_sides(mma_op product) {
  const mma_roles roles = product.roles();
  const mlir::ShapedType old = product.getType();
  names axes = roles.batch;
  axes.append({roles.columns, roles.rows});
  const mlir::Type turned = tile_type(old.getShape(), old.getElementType(), axes);
  // The loops that do nothing but carry the sum carry it turned.
  mlir::OpOperand* start = &product->getOpOperand(2);
  mlir::Value sum = product.value();
  while (auto carried = mlir::dyn_cast<mlir::BlockArgument>(start->get())) {
    auto loop = mlir::cast<for_op>(carried.getOwner()->getParentOp());
    const unsigned number = carried.getArgNumber() - 1;
    if (!carried.hasOneUse() || !sum.hasOneUse() || loop.getYieldedValues()[number] != sum) break;
    carried.setType(turned);
    sum.setType(turned);
    start = &loop->getOpOperand(number);
    sum = loop->getResult(number);
  }
  op_builder ops = builder_before(start->getOwner());
  auto uniform = start->get().getDefiningOp<broadcast_op>();
  start->set(uniform ? broadcast_op::create(ops, turned, uniform.source()).value()
                     : transpose_op::create(ops, turned, start->get()).value());
  sum.setType(turned);
  ops.setInsertionPointAfterValue(sum);
  const transpose_op back = transpose_op::create(ops, old, sum);
  sum.replaceAllUsesExcept(back->getResult(0), back);
}

}  // namespace pantile::detail
