// nv-hoist-loads: moves an epilogue's small loads, such as a bias, ahead of the main loop, which hides their latency.
//
//   %sum = scf.for ... { pantile.mma }          %bias = pantile.read %b[%n]
//   %bias = pantile.read %b[%n]           =>    %sum = scf.for ... { pantile.mma }
#pragma once

#include <pantile/targets/nv/loops.hpp>

namespace pantile::detail::nv {

inline void hoist_loads(const kernel_context& kernel) {
  constexpr int small_registers = 32;
  const mlir::scf::ForOp loop = main_loop(kernel);
  if (!loop) return;
  for (auto read : ops_in<read_op>(kernel.function)) {
    if (registers_of(read) <= std::min(small_registers, spare_registers(kernel, loop))) hoist_above(read, loop);
  }
}

}  // namespace pantile::detail::nv
