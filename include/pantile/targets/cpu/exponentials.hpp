// AVX-512 multiplies by a power of two in one instruction, where expand-math's exponential takes six. The bits are the
// same.
//
//   %e = math.exp %x      =>      %p = ... the polynomial ...
//                                 %e = llvm.call_intrinsic "llvm.x86.avx512.mask.scalef.ps.512"(%p, %n, ...)
#pragma once

#include <pantile/runtime/host/processor.hpp>
#include <pantile/transforms/contraction.hpp>
#include <pantile/transforms/math_exponentials.hpp>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace pantile::detail::cpu {

/// Does nothing unless the module's program has been planned for AVX-512.
inline void scale_exponentials(mlir::ModuleOp module) {
  program_op program = find_program(module);
  const llvm::StringRef name = program ? program.text("instruction_set") : "";
  if (name.empty() || !instruction_set_named(name).is_avx512()) return;
  for (mlir::math::ExpOp op : ops_in<mlir::math::ExpOp>(module)) {
    soft_math::context owner{builder_before(op), {}};
    op_builder& ops = owner.ops;
    if (op.getType() != mlir::VectorType::get(16, ops.getF32Type())) continue;
    const soft_math::value x(owner, op.getOperand());
    const soft_math::reduced_argument reduced(soft_math::at_most(x, soft_math::exp_limit));
    const mlir::Value power = soft_math::exp_of_reduced(reduced.r()).get();
    constexpr int current_rounding = 4;
    const mlir::Value every_lane = integer_constant(ops, ops.getI16Type(), -1);
    const mlir::Value rounding = integer_constant(ops, ops.getI32Type(), current_rounding);
    const soft_math::value scaled = x.make<mlir::LLVM::CallIntrinsicOp>(
        op.getType(), ops.getStringAttr("llvm.x86.avx512.mask.scalef.ps.512"),
        mlir::ValueRange{power, reduced.n.whole().get(), power, every_lane, rounding});
    // Below this the result is 0, or may be. Masking those lanes also spares the processor a slow underflow.
    const double least = has_fast_math(op, mlir::arith::FastMathFlags::afn) ? -87.33654 : -104;
    replace(op, (x < least).choose(0, scaled).get());
  }
}

}  // namespace pantile::detail::cpu
