// Rewrites the transcendental functions in terms of what every GPU has: multiply-add, division and a power of two.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include <numbers>

namespace pantile::detail {

inline mlir::Value float_like(op_builder& ops, mlir::Value model, double value) {
  mlir::TypedAttr constant = ops.getF32FloatAttr(static_cast<float>(value));
  if (is_tile(model)) constant = mlir::DenseElementsAttr::get(vector_type_of(model), mlir::Attribute(constant));
  return mlir::arith::ConstantOp::create(ops, constant);
}

inline void expand_math(mlir::Operation* module) {
  for (auto exponential : ops_in<mlir::math::ExpOp>(module)) {
    op_builder ops = builder_before(exponential);
    const mlir::Value power =
        mlir::arith::MulFOp::create(ops, exponential.getOperand(), float_like(ops, exponential, std::numbers::log2e));
    replace(exponential, mlir::math::Exp2Op::create(ops, power).getResult());
  }
  std::vector<mlir::Operation*> approximated = ops_in(module);
  std::erase_if(approximated, [](mlir::Operation* op) {
    return !mlir::isa<mlir::math::TanhOp, mlir::math::ErfOp, mlir::math::LogOp>(op);
  });
  if (approximated.empty()) return;
  // Upstream's polynomials clamp their argument, which can turn a NaN into a number.
  for (mlir::Operation* op : approximated) {
    op_builder ops = builder_after(op->getResult(0));
    const mlir::Value argument = op->getOperand(0);
    const mlir::Value is_nan = mlir::arith::CmpFOp::create(ops, mlir::arith::CmpFPredicate::UNE, argument, argument);
    auto guarded = mlir::arith::SelectOp::create(ops, is_nan, argument, op->getResult(0));
    op->getResult(0).replaceAllUsesExcept(guarded, guarded);
  }
  mlir::RewritePatternSet patterns(module->getContext());
  mlir::populateMathPolynomialApproximationPatterns(patterns, [](llvm::StringRef /*name*/) { return true; });
  const auto only_those = mlir::GreedyRewriteConfig().setStrictness(mlir::GreedyRewriteStrictness::ExistingOps);
  if (mlir::failed(mlir::applyOpPatternsGreedily(approximated, std::move(patterns), only_those)))
    fail("it did not converge");
}

}  // namespace pantile::detail
