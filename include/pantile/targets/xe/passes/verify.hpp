// xe-verify holds a lane-level kernel to the hardware's rules, and changes nothing. A loop that carries more than the
// register file holds rejects the plan:
//
//   scf.for ... iter_args(300 registers of sums)   =>   the planner's next smaller tile is tried
//
// Any other broken rule is a fault in pantile.
#pragma once

#include <pantile/simt/kernel_context.hpp>
#include <pantile/targets/xe/verifier.hpp>

namespace pantile::detail::xe {

inline void verify_kernel(const kernel_context& kernel) {
  for (const auto loop : ops_in<mlir::scf::ForOp>(kernel.function)) {
    if (carried_registers(loop) <= kernel.info.registers) continue;
    reject_plan(
        kernel, shortage::registers,
        fmt::format(
            "a tile of {} makes a loop carry {} registers, and a thread has {}; use a smaller tile or more subgroups",
            format_extents(kernel.plan.tile), carried_registers(loop), kernel.info.registers));
  }
  const std::vector<std::string> faults =
      verifier(kernel.info.registers).faults_in(mlir::cast<mlir::FunctionOpInterface>(kernel.function));
  if (!faults.empty()) fail("{}", join(faults, "\n"));
}

}  // namespace pantile::detail::xe
