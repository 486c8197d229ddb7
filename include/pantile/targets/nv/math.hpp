// Hopper's division and exponential. It runs after `expand_math`, which says where they may be approximate.
//
//   %e = math.exp2 %x                             %e = llvm.call_intrinsic "llvm.nvvm.ex2.approx.ftz"(%x)
//   %r = arith.divf %one, %e fastmath<afn>   =>   %r = llvm.call_intrinsic "llvm.nvvm.rcp.approx.ftz.f"(%e)
//   %q = arith.divf %a, %b                        ...  a reciprocal, refined by fmas
#pragma once

#include <pantile/transforms/expand_math.hpp>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace pantile::detail::nv {

inline constexpr math_features hopper_math{
    .has_approximations = true, .has_accurate_exp2 = true, .has_accurate_reciprocal = true, .has_nan_min_max = true};

/// Of a 1-D vector or a scalar.
inline llvm::SmallVector<mlir::Value> elements_of(op_builder& ops, mlir::Value whole) {
  const auto vector = mlir::dyn_cast<mlir::VectorType>(whole.getType());
  if (!vector) return {whole};
  llvm::SmallVector<mlir::Value> elements;
  for (std::int64_t index = 0; index < vector.getNumElements(); ++index)
    elements.push_back(mlir::vector::ExtractOp::create(ops, whole, index));
  return elements;
}

/// Applies an intrinsic on floats to each element.
inline mlir::Value intrinsic(op_builder& ops, llvm::StringRef name, mlir::Value operand) {
  llvm::SmallVector<mlir::Value> results = elements_of(ops, operand);
  for (mlir::Value& each : results)
    each = mlir::LLVM::CallIntrinsicOp::create(ops, each.getType(), ops.getStringAttr(name), each).getResult(0);
  if (!mlir::isa<mlir::VectorType>(operand.getType())) return results.front();
  return mlir::vector::FromElementsOp::create(ops, operand.getType(), results);
}

/// The correctly rounded quotient of two f32. `div.rn` calls a subroutine for extreme operands, and a call keeps wgmma
/// from overlapping. In f64 no f32 is extreme, and a quotient within 2^-52 rounds to the right f32. Half of the steps
/// depend on the divisor alone, so a row that shares one takes them once.
inline mlir::Value divide_in_f64(soft_math::context& owner, mlir::Value dividend, mlir::Value divisor) {
  using soft_math::value;
  const value a = value(owner, dividend).widened();
  const value b = value(owner, divisor).widened();
  const value minus_b = -b;
  const value rough(owner, intrinsic(owner.ops, "llvm.nvvm.rcp.approx.ftz.d", b.get()));
  const value error = multiply_add(minus_b, rough, 1);
  const value reciprocal = multiply_add(rough, multiply_add(error, error, error), rough);
  const value estimate = a * rough;
  const value residual = multiply_add(minus_b, estimate, a);
  const value refined = multiply_add(residual, reciprocal, estimate);
  // With a zero or an infinity among the operands, the residual is 0 or NaN and the estimate is right, sign and all.
  return residual.differs(0).choose(refined, estimate).narrowed().get();
}

/// The same in half the time, for twice the code. One Newton step rounds the reciprocal correctly, and one more the
/// quotient, as long as nothing overflows or underflows. Only the other cases branch to f64.
inline mlir::Value divide_in_f32(soft_math::context& owner, mlir::Value dividend, mlir::Value divisor) {
  using soft_math::value;
  op_builder& ops = owner.ops;
  const value a(owner, dividend);
  const value minus_b = -value(owner, divisor);
  const value rough(owner, intrinsic(ops, "llvm.nvvm.rcp.approx.ftz.f", divisor));
  const value reciprocal = multiply_add(rough, multiply_add(minus_b, rough, 1), rough);
  // An overflow leaves a NaN, and a divisor beyond 2^126 a zero, so these tests fail for both.
  constexpr double least = 0x1p-100;
  value quotient = reciprocal;
  value is_safe = abs(reciprocal) > least;
  if (!mlir::matchPattern(dividend, mlir::m_OneFloat())) {
    const value estimate = a * reciprocal;
    quotient = multiply_add(multiply_add(minus_b, estimate, a), reciprocal, estimate);
    const value is_large = abs(a) > least;
    is_safe = is_large & (abs(quotient) > least);
  }
  mlir::Value all_safe;
  for (const mlir::Value each : elements_of(ops, is_safe.get()))
    all_safe = all_safe ? mlir::arith::AndIOp::create(ops, all_safe, each) : each;
  // Rows past a tensor's edge may hold anything, and for those either branch will do.
  all_safe = mlir::LLVM::FreezeOp::create(ops, all_safe);
  auto choice = mlir::scf::IfOp::create(ops, dividend.getType(), all_safe, true);
  const mlir::OpBuilder::InsertionGuard guard(ops);
  ops.setInsertionPointToStart(choice.thenBlock());
  mlir::scf::YieldOp::create(ops, quotient.get());
  ops.setInsertionPointToStart(choice.elseBlock());
  mlir::scf::YieldOp::create(ops, divide_in_f64(owner, dividend, divisor));
  return choice.getResult(0);
}

inline mlir::Value divide(soft_math::context& owner, mlir::Value dividend, mlir::Value divisor) {
  llvm::APFloat constant(0.0F);
  llvm::APFloat inverse(0.0F);
  if (mlir::matchPattern(divisor, mlir::m_ConstantFloat(&constant)) && constant.getExactInverse(&inverse))
    return (soft_math::value(owner, dividend) * inverse.convertToDouble()).get();
  return divide_in_f32(owner, dividend, divisor);
}

inline void select_math_instructions(mlir::Operation* root) {
  for (mlir::Operation* op : ops_in(root)) {
    if (!mlir::isa<mlir::math::Exp2Op, mlir::arith::DivFOp>(op)) continue;
    soft_math::context owner{builder_before(op), hopper_math};
    if (mlir::isa<mlir::math::Exp2Op>(op)) {
      replace(op, intrinsic(owner.ops, "llvm.nvvm.ex2.approx.ftz", op->getOperand(0)));
    } else if (has_fast_math(op, mlir::arith::FastMathFlags::afn)) {
      replace(op, intrinsic(owner.ops, "llvm.nvvm.rcp.approx.ftz.f", op->getOperand(1)));
    } else {
      replace(op, divide(owner, op->getOperand(0), op->getOperand(1)));
    }
  }
}

}  // namespace pantile::detail::nv
