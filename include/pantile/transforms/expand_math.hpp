// Rewrites the math functions of f32 in terms of operations that IEEE 754 specifies exactly, and carries out what the
// fast-math flags allow. It runs late, on scalars and 1-D vectors.
//
//   %p = arith.mulf %a, %b fastmath<contract>            %s = math.fma %a, %b, %c
//   %s = arith.addf %c, %p fastmath<contract>     =>     %n = math.fma %s, %log2e, %offset
//   %e = math.exp %s                                     ...  a polynomial, times 2^n
//
// Afterwards no op has a flag, so LLVM and the drivers may fuse nothing. The exceptions are on a target that has
// approximate instructions: there `math.exp2`, and a division of 1 with the flag `afn`, stand for those.
#pragma once

#include <pantile/transforms/contraction.hpp>
#include <pantile/transforms/math_logarithms.hpp>
#include <pantile/transforms/math_rounded.hpp>
#include <pantile/transforms/math_trigonometry.hpp>

#include <llvm/ADT/StringMap.h>

namespace pantile::detail {

namespace soft_math {

/// `allow_contraction` chose the pairs before any pass could copy them. Each is fused whatever else uses the product by
/// now, so that every copy gives the same bits.
inline std::optional<value> fused(context& owner, mlir::Operation* sum) {
  constexpr auto contract = arith::FastMathFlags::contract;
  if (!mlir::isa<arith::AddFOp, arith::SubFOp>(sum) || !has_fast_math(sum, contract)) return std::nullopt;
  for (const unsigned side : {1U, 0U}) {
    auto product = sum->getOperand(side).getDefiningOp<arith::MulFOp>();
    if (!has_fast_math(product, contract)) continue;
    value factor(owner, product.getLhs());
    value addend(owner, sum->getOperand(1 - side));
    if (mlir::isa<arith::SubFOp>(sum) && side == 1) factor = -factor;
    if (mlir::isa<arith::SubFOp>(sum) && side == 0) addend = -addend;
    return multiply_add(factor, {owner, product.getRhs()}, addend);
  }
  return std::nullopt;
}

inline std::optional<value> approximated(context& owner, mlir::Operation* op) {
  if (!has_fast_math(op, arith::FastMathFlags::afn)) return std::nullopt;
  const value x(owner, op->getOperand(0));
  if (!owner.features.has_approximations)
    return mlir::isa<mlir::math::ExpOp>(op) ? std::optional(exp_without_subnormals(x)) : std::nullopt;
  if (mlir::isa<mlir::math::ExpOp>(op)) return approximate_exp2(x * std::numbers::log2e);
  if (mlir::isa<mlir::math::Exp2Op>(op)) return approximate_exp2(x);
  if (!mlir::isa<arith::DivFOp>(op)) return std::nullopt;
  constexpr auto flags = arith::FastMathFlags::afn | arith::FastMathFlags::arcp;
  const value divisor(owner, op->getOperand(1));
  const value rough = x.make<arith::DivFOp>(value(1).like(x).get(), divisor.get(), flags);
  if (owner.features.has_accurate_reciprocal) return x * rough;
  // One Newton step. For a zero or an infinity the error is NaN, and the estimate is right.
  const value error = multiply_add(-divisor, rough, 1);
  return x * error.differs(0).choose(multiply_add(rough, error, rough), rough);
}

inline std::optional<value> expanded(context& owner, mlir::Operation* op) {
  static const llvm::StringMap<value (*)(const value&)> functions{
      {"math.exp", exp},   {"math.exp2", exp2},   {"math.expm1", expm1}, {"math.log", log},
      {"math.log2", log2}, {"math.log10", log10}, {"math.log1p", log1p}, {"math.tanh", tanh},
      {"math.erf", erf},   {"math.erfc", erfc},   {"math.sin", sin},     {"math.cos", cos}};
  const auto operand = [&](unsigned number) { return value(owner, op->getOperand(number)); };
  if (const auto function = functions.lookup(op->getName().getStringRef())) return function(operand(0));
  if (mlir::isa<mlir::math::PowFOp>(op)) return pow(operand(0), operand(1));
  if (mlir::isa<mlir::math::RoundEvenOp>(op) && !owner.features.has_rounding) return round_to_even(operand(0));
  if (mlir::isa<mlir::math::FloorOp>(op) && !owner.features.has_rounding) return floor(operand(0));
  if (mlir::isa<mlir::math::CeilOp>(op) && !owner.features.has_rounding) return -floor(-operand(0));
  if (mlir::isa<mlir::math::SqrtOp>(op) && !owner.features.has_sqrt) return sqrt(operand(0));
  if (mlir::isa<mlir::math::FmaOp>(op) && !owner.features.has_fma) return fma(operand(0), operand(1), operand(2));
  if (!mlir::isa<mlir::math::CopySignOp>(op)) return std::nullopt;
  const value size = abs(operand(0));
  return with_sign(size, sign_bit(operand(1)));
}

}  // namespace soft_math

/// For a target whose floats are library calls. Only `math.absf` is left of the math dialect.
inline constexpr math_features software_math{.has_fma = false, .has_sqrt = false, .has_rounding = false};

/// Expands every op under `root`. docs/language.md gives each function's error.
inline void expand_math(mlir::Operation* root, const math_features& features = {}) {
  std::vector<mlir::arith::ArithFastMathInterface> kept;
  for (auto op : ops_in<mlir::arith::ArithFastMathInterface>(root)) {
    soft_math::context owner{builder_before(op), features};
    std::optional<soft_math::value> result;
    if (op->getNumResults() == 1 && mlir::getElementTypeOrSelf(op->getResult(0)).isF32()) {
      if (features.has_fma) result = soft_math::fused(owner, op);
      if (!result) result = soft_math::approximated(owner, op);
      if (!result) result = soft_math::expanded(owner, op);
    }
    if (result) replace(op, result->get());
    if (!result) kept.push_back(op);
  }
  const auto none = mlir::arith::FastMathFlagsAttr::get(root->getContext(), mlir::arith::FastMathFlags::none);
  for (auto op : llvm::reverse(kept)) {
    if (mlir::isOpTriviallyDead(op)) {
      op->erase();
    } else if (op.getFastMathFlagsAttr()) {
      op->setAttr(op.getFastMathAttrName(), none);
    }
  }
}

}  // namespace pantile::detail
