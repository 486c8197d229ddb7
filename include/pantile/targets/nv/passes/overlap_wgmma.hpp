// nv-overlap-wgmma: in a loop that only accumulates, keeps one step's wgmma ops in flight while the next step starts.
// A stage is then released a step late.
//
//   %sum = scf.for %k {                   %1 = scf.for %k {
//     %0 = pantile_nv.wgmma                 %0 = pantile_nv.wgmma
//     %1 = pantile_nv.await %0      =>      nvvm.wgmma.wait.group.sync.aligned 1
//     pantile_nv.advance                    scf.if %k > 0 { pantile_nv.release }
//     pantile_nv.release                    pantile_nv.advance
//   }                                     }
//                                         %sum = pantile_nv.await %1
//                                         pantile_nv.release
#pragma once

#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

inline void overlap_steps(mlir::scf::ForOp loop) {
  const llvm::SmallVector<unsigned> carried = pure_accumulators(loop);
  const auto release = next_op<release_op>(&loop.getBody()->front());
  const auto advance = next_op<advance_op>(&loop.getBody()->front());
  // The next step would overwrite an operand in registers.
  if (carried.empty() || !release || !advance ||
      llvm::any_of(ops_in<wgmma_op>(loop), std::mem_fn(&wgmma_op::has_a_in_registers)))
    return;
  for (auto wait : ops_in<await_op>(loop)) replace(wait, wait.getOperands());
  for (auto commit : ops_in<nvvm::WgmmaGroupSyncAlignedOp>(loop)) commit.erase();

  op_builder ops = builder_before(advance);
  nvvm::WgmmaGroupSyncAlignedOp::create(ops);
  nvvm::WgmmaWaitGroupSyncOp::create(ops, 1);
  only_if(ops, scalar(ops, loop.getLowerBound()).below(loop.getInductionVar()), [&] { ops.clone(*release); });

  ops.setInsertionPointAfter(loop);
  const auto sums =
      llvm::map_to_vector(carried, [&](unsigned number) -> mlir::Value { return loop.getResult(number); });
  release->moveAfter(await_sums(ops, sums));
}

inline void overlap_wgmma(const kernel_context& kernel) {
  for (const auto loop : ops_in<mlir::scf::ForOp>(kernel.function)) overlap_steps(loop);
}

}  // namespace pantile::detail::nv
