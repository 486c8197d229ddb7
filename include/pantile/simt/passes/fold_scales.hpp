// fold-scales takes a constant scale off the long way from a matmul to its softmax. No bit of a result changes.
//
//   %y = arith.mulf %scores, 0.125                %m = arith.mulf (pantile.reduce maximumf %scores), 0.125
//   %m = pantile.reduce maximumf %y         =>    %e = math.exp (math.fma %scores, 0.125, -%m)
//   %e = math.exp (arith.subf %y, %m)
//
// Rounding keeps order, so a positive scale may follow a maximum. A product with a power of two is exact, but for
// subnormals, whose exponential is 1 either way.
#pragma once

#include <pantile/simt/kernel_context.hpp>

#include <mlir/Dialect/Math/IR/Math.h>

namespace pantile::detail {

/// What a value folds to, if it comes from constants alone.
inline mlir::Attribute folded_constant(mlir::Value value, int depth = 0) {
  constexpr int deepest = 8;
  mlir::Operation* op = value.getDefiningOp();
  if (op == nullptr || depth > deepest || op->getNumResults() != 1 || !mlir::isMemoryEffectFree(op) ||
      op->getNumRegions() > 0)
    return nullptr;
  llvm::SmallVector<mlir::Attribute> operands;
  for (const mlir::Value each : op->getOperands()) {
    if (!operands.emplace_back(folded_constant(each, depth + 1))) return nullptr;
  }
  if (const auto splat = mlir::dyn_cast_if_present<mlir::SplatElementsAttr>(is_view(op) ? operands.front() : nullptr))
    return mlir::DenseElementsAttr::get(tile_type_of(value), splat.getSplatValue<mlir::Attribute>());
  llvm::SmallVector<mlir::OpFoldResult> results;
  if (mlir::failed(op->fold(operands, results)) || results.empty()) return nullptr;
  if (const auto same = mlir::dyn_cast<mlir::Value>(results.front())) return folded_constant(same, depth + 1);
  return mlir::cast<mlir::Attribute>(results.front());
}

/// For a product with a finite, positive constant: the other factor, and that constant. Otherwise the first is null.
inline std::pair<mlir::Value, float> as_scaled(mlir::Value tile) {
  auto product = tile.getDefiningOp<mlir::arith::MulFOp>();
  for (unsigned side = 0; product && mlir::getElementTypeOrSelf(tile).isF32() && side < 2; ++side) {
    const auto known = mlir::dyn_cast_if_present<mlir::SplatElementsAttr>(folded_constant(product->getOperand(side)));
    const float scale = known ? known.getSplatValue<float>() : 0;
    if (scale > 0 && std::isfinite(scale)) return {product->getOperand(1 - side), scale};
  }
  return {};
}

inline mlir::Value splat_of(op_builder& ops, mlir::Value like, float number) {
  return mlir::arith::ConstantOp::create(ops, mlir::DenseElementsAttr::get(tile_type_of(like), number));
}

inline void fold_scales(const kernel_context& kernel) {
  namespace arith = mlir::arith;
  for (reduce_op reduction : ops_in<reduce_op>(kernel.function)) {
    const auto [source, scale] = as_scaled(reduction.source());
    if (!source || reduction.kind() != reduce_op::kind_type::MAXIMUMF ||
        !mlir::matchPattern(reduction.start(), mlir::m_NegInfFloat()))
      continue;
    reduction->setOperand(0, source);
    op_builder ops = builder_after(reduction);
    auto scaled = arith::MulFOp::create(ops, reduction, splat_of(ops, reduction, scale));
    reduction.value().replaceAllUsesExcept(scaled, scaled);
  }
  for (auto difference : ops_in<arith::SubFOp>(kernel.function)) {
    const auto [source, scale] = is_tile(difference) ? as_scaled(difference.getLhs()) : std::pair<mlir::Value, float>();
    if (!source || scale > 1 || std::exp2(std::logb(scale)) != scale ||
        !llvm::all_of(difference->getUsers(), llvm::IsaPred<mlir::math::ExpOp>))
      continue;
    op_builder ops = builder_before(difference);
    const mlir::Value negated = arith::NegFOp::create(ops, difference.getRhs());
    replace(difference, mlir::math::FmaOp::create(ops, source, splat_of(ops, source, scale), negated).getResult());
  }
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail
