// nv-fold-scales: takes a constant scale off the way from a matmul to its softmax, and into the exponential's own.
//
//   %y = %scores * 0.088                      %m = (pantile.reduce maximumf %scores) * 0.088
//   %m = pantile.reduce maximumf %y     =>    %x = scf.if any |%m| > 32 { %y - %m in those rows } else { %scores }
//   %e = math.exp %y - %m                     %e = math.exp2 fma(%x, 0.088 * log2e, -%m * log2e)
//
// Rounding keeps order, so a positive scale may follow a maximum. One fma for three operations errs by an amount that
// grows with the maximum, so a row whose maximum is large takes the long way. Only an exponential with the flag
// `reassoc` allows this.
#pragma once

#include <pantile/targets/nv/loops.hpp>
#include <pantile/transforms/summarise_work.hpp>

#include <numbers>

namespace pantile::detail::nv {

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

/// Spreads a tile as the views that lead to `spread` spread their source.
inline mlir::Value spread_like(op_builder& ops, mlir::Value spread, mlir::Value tile) {
  if (!is_view(spread.getDefiningOp())) return tile;
  const mlir::Value source = spread_like(ops, spread.getDefiningOp()->getOperand(0), tile);
  mlir::Operation* view = ops.clone(*spread.getDefiningOp());
  view->setOperand(0, source);
  view->getResult(0).setType(tile_type_of(spread).clone(mlir::getElementTypeOrSelf(tile)));
  return view->getResult(0);
}

inline void fold_into_exponential(mlir::math::ExpOp power) {
  namespace arith = mlir::arith;
  constexpr float largest_folded = 32;
  auto difference = power.getOperand().getDefiningOp<arith::SubFOp>();
  if (!difference || !is_tile(power) || !has_fast_math(power, arith::FastMathFlags::reassoc) ||
      !is_view(difference.getRhs().getDefiningOp()))
    return;
  const auto [scores, scale] = as_scaled(difference.getLhs());
  const mlir::Value peak = without_views(difference.getRhs());
  if (!scores || scale > largest_folded || !std::isnormal(scale)) return;
  op_builder ops = builder_before(power);
  const auto spread = [&](mlir::Value row) { return spread_like(ops, difference.getRhs(), row); };
  const auto each_row = [&](double number) { return splat_of(ops, peak, static_cast<float>(number)); };
  const mlir::Value is_large = arith::CmpFOp::create(ops, arith::CmpFPredicate::UGT,
                                                     mlir::math::AbsFOp::create(ops, peak), each_row(largest_folded));
  const mlir::Value factor =
      arith::SelectOp::create(ops, is_large, each_row(std::numbers::log2e), each_row(scale * std::numbers::log2e));
  const mlir::Value shift = arith::SelectOp::create(ops, is_large, each_row(0),
                                                    arith::MulFOp::create(ops, peak, each_row(-std::numbers::log2e)));
  auto branch =
      mlir::scf::IfOp::create(ops, scores.getType(), any_op::create(ops, ops.getI1Type(), is_large).getResult(0), true);
  ops.setInsertionPointToStart(branch.thenBlock());
  const mlir::Value scaled = arith::MulFOp::create(ops, scores, splat_of(ops, scores, scale));
  const mlir::Value exact = arith::SubFOp::create(ops, scaled, spread(peak));
  mlir::scf::YieldOp::create(ops, arith::SelectOp::create(ops, spread(is_large), exact, scores).getResult());
  ops.setInsertionPointToStart(branch.elseBlock());
  mlir::scf::YieldOp::create(ops, scores);
  ops.setInsertionPoint(power);
  const mlir::Value exponent = mlir::math::FmaOp::create(ops, branch.getResult(0), spread(factor), spread(shift));
  replace(power, mlir::math::Exp2Op::create(ops, exponent, arith::FastMathFlags::afn).getResult());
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
  for (const auto power : ops_in<mlir::math::ExpOp>(kernel.function)) fold_into_exponential(power);
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail::nv
