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

/// Drops each variant that the compiler proposed if the next has the same plan, and so the same code.
inline void drop_equal_variants(program_op program) {
  const mlir::SymbolTable kernels(program);
  llvm::DenseSet<mlir::Operation*> dropped;
  const llvm::SmallVector<launch_op> launches = program.all<launch_op>();
  for (auto [one, other] : llvm::zip(launches, llvm::drop_begin(launches))) {
    auto kernel = kernels.lookup<kernel_op>(launch_op(one).kernel());
    auto next = kernels.lookup<kernel_op>(launch_op(other).kernel());
    if (!kernel->hasAttr("proposed") || kernel->getAttr("tile") != next->getAttr("tile") ||
        kernel->getAttr("plan") != next->getAttr("plan"))
      continue;
    // With fewer rows than a tile has, it fetches less.
    variant_guard guard = guard_of(kernel);
    if (guard.up_to.begin()->size < kernel.tile().find(guard.up_to.begin()->name()).value_or(1) / 2) continue;
    if (dropped.insert(kernel).second) {
      const bool is_alternative = guard.is_alternative;
      guard = guard_of(next);
      guard.is_alternative = is_alternative;
      write_record(next, "guard", guard);
    }
    one->erase();
  }
  for (mlir::Operation* kernel : dropped) kernel->erase();
}

/// `choice_in` reads a schedule's text.
inline void plan_kernels(program_op program, machine_finder machine_for, tiling_choice (*choice_in)(std::string_view)) {
  for (const llvm::StringRef text : distinct_schedules(program)) {
    const tiling_choice choice = choice_in(text);
    for (const extents& sizes : {choice.tile, choice.split, choice.cluster}) require_tiled(program, sizes);
  }
  const auto candidate = read_record<std::size_t>(program, "candidate");
  for (kernel_op kernel : program.kernels()) {
    std::deque<kernel_plan> plans =
        planner(machine_for(kernel), summarise(kernel), choice_in(schedule_for(kernel))).plans();
    for (const rejection& earlier : read_record<std::vector<rejection>>(kernel, "rejected")) {
      std::erase_if(plans, [&](const kernel_plan& other) { return earlier.rules_out(other); });
      if (plans.empty()) refuse_at(kernel.where(), "{}", earlier.reason);
    }
    write_plan(kernel, plans[std::min(candidate, plans.size() - 1)]);
  }
  drop_equal_variants(program);
}

}  // namespace pantile::detail
