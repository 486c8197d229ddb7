// plan chooses each kernel's tile sizes, and how its subgroups share a tile.
//
//   pantile.kernel @linear_0(...) parallel(%m in M, %n in N) {
//   =>
//   pantile.kernel @linear_0(...) parallel(%m in M, %n in N) attributes {
//       tile = #pantile.sizes<M = 256, N = 256, K = 32>,
//       plan = {split = #pantile.sizes<M = 8, N = 4>, subgroups = 32 : i64, rows = "M", columns = "N", ...}} {
#pragma once

#include <pantile/simt/kernel_context.hpp>
#include <pantile/simt/planner.hpp>
#include <pantile/transforms/summarise.hpp>

namespace pantile::detail {

inline void plan_kernels(program_op program, const simt_machine& machine, const tiling_choice& choice) {
  for (const extents& sizes : {choice.tile, choice.split, choice.cluster}) require_tiled(program, sizes);
  const auto candidate = read_record<std::size_t>(program, "candidate");
  for (kernel_op kernel : program.kernels()) {
    std::deque<kernel_plan> plans = planner(machine, summarise(kernel), choice).plans();
    for (const rejection& earlier : read_record<std::vector<rejection>>(kernel, "rejected")) {
      std::erase_if(plans, [&](const kernel_plan& other) { return earlier.rules_out(other); });
      if (plans.empty()) refuse_at(kernel.where(), "{}", earlier.reason);
    }
    write_plan(kernel, plans[std::min(candidate, plans.size() - 1)]);
  }
}

}  // namespace pantile::detail
