// xe-lower-barriers makes each barrier fence only the memory that needs it. It also puts a split barrier, with no
// fence, round each step of a loop that prefetches. That keeps the subgroups within a step of each other, so that what
// one has fetched is still in the cache for the rest.
//
//   scf.for ... {                        scf.for ... {
//     xegpu.prefetch_nd ...       =>       llvm.call @intel_work_group_barrier_arrive(0)
//   }                                      xegpu.prefetch_nd ...
//                                          llvm.call @intel_work_group_barrier_wait(0)
//                                        }
//   gpu.barrier                          llvm.call @barrier(CLK_LOCAL_MEM_FENCE)
#pragma once

#include <pantile/simt/kernel_context.hpp>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/XeGPU/IR/XeGPU.h>

namespace pantile::detail::xe {

/// `fences` are OpenCL's cl_mem_fence_flags.
inline void call_barrier(op_builder& ops, mlir::Operation* kernel, llvm::StringRef name, int fences) {
  const std::string symbol = fmt::format("_Z{}{}j", name.size(), name.str());
  auto builtin = mlir::SymbolTable::lookupNearestSymbolFrom<mlir::LLVM::LLVMFuncOp>(kernel, ops.getStringAttr(symbol));
  if (!builtin) {
    op_builder outside = builder_before(kernel);
    builtin = mlir::LLVM::LLVMFuncOp::create(
        outside, symbol,
        mlir::LLVM::LLVMFunctionType::get(mlir::LLVM::LLVMVoidType::get(ops.getContext()), ops.getI32Type()));
    builtin.setCConv(mlir::LLVM::CConv::SPIR_FUNC);
    builtin.setConvergent(true);
  }
  auto call = mlir::LLVM::CallOp::create(ops, builtin, integer_constant(ops, ops.getI32Type(), fences));
  call.setCConv(mlir::LLVM::CConv::SPIR_FUNC);
  call.setConvergent(true);
}

/// No barrier may come between the halves of a split one.
inline bool needs_pacing(mlir::scf::ForOp loop) {
  const auto prefetches = [](mlir::scf::ForOp each) { return !each.getOps<mlir::xegpu::PrefetchNdOp>().empty(); };
  return prefetches(loop) && llvm::none_of(ops_in<mlir::scf::ForOp>(loop), prefetches) &&
         ops_in<mlir::gpu::BarrierOp>(loop).empty();
}

inline void lower_barriers(const kernel_context& kernel) {
  constexpr int local_fence = 1;
  constexpr int global_fence = 2;
  for (mlir::scf::ForOp loop : ops_in<mlir::scf::ForOp>(kernel.function)) {
    if (kernel.plan.subgroups == 1 || !needs_pacing(loop)) continue;
    op_builder ops = op_builder::atBlockBegin(loop.getLoc(), loop.getBody());
    call_barrier(ops, kernel.function, "intel_work_group_barrier_arrive", 0);
    ops.setInsertionPoint(loop.getBody()->getTerminator());
    call_barrier(ops, kernel.function, "intel_work_group_barrier_wait", 0);
  }
  for (auto barrier : ops_in<mlir::gpu::BarrierOp>(kernel.function)) {
    op_builder ops = builder_before(barrier);
    call_barrier(ops, kernel.function, "barrier", barrier->hasAttr(orders_tensors_mark) ? global_fence : local_fence);
    barrier.erase();
  }
}

}  // namespace pantile::detail::xe
