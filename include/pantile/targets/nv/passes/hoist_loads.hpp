// nv-hoist-loads: moves an epilogue's small loads, such as a bias, ahead of the main loop, which hides their latency.
//
//   %sum = scf.for ... { pantile.mma }          %bias = pantile.read %b[%n]
//   %bias = pantile.read %b[%n]           =>    %sum = scf.for ... { pantile.mma }
//
// In a kernel with no matmul, loads move ahead of the barriers in their block, for the same reason.
#pragma once

#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

inline void hoist_above_barriers(const kernel_context& kernel) {
  // All of a block's threads must fit, and what is loaded shares their registers with what is computed from it.
  const int threads = kernel.plan.subgroups / kernel.plan.workgroups * lanes;
  llvm::DenseMap<mlir::Block*, int> taken;
  for (auto read : ops_in<read_op>(kernel.function)) {
    const int registers = taken[read->getBlock()] += registers_of(read);
    const auto barrier = next_op<mlir::gpu::BarrierOp>(&read->getBlock()->front());
    if (barrier && !is_eager(read) && registers <= std::min(machine.core.registers / threads / 2, 64))
      hoist_above(read, barrier);
  }
}

inline void hoist_loads(const kernel_context& kernel) {
  constexpr int small_registers = 32;
  if (ops_in<mma_op>(kernel.function).empty()) return hoist_above_barriers(kernel);
  const mlir::scf::ForOp loop = main_loop(kernel);
  if (!loop) return;
  for (auto read : ops_in<read_op>(kernel.function)) {
    if (registers_of(read) <= std::min(small_registers, spare_registers(kernel, loop))) hoist_above(read, loop);
  }
}

}  // namespace pantile::detail::nv
