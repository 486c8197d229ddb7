// plan chooses each kernel's tile sizes, and how its subgroups share a tile.
//
//   pantile.kernel @linear_0(...) parallel(%m in M, %n in N) {
//   =>
//   pantile.kernel @linear_0(...) parallel(%m in M, %n in N) attributes {
//       tile = #pantile.sizes<M = 256, N = 256, K = 32>,
//       plan = {split = #pantile.sizes<M = 8, N = 4>, subgroups = 32 : i64, rows = "M", columns = "N", ...}} {
#pragma once

#include <pantile/simt/explain_plans.hpp>
#include <pantile/simt/planner.hpp>
#include <pantile/transforms/check_tiling.hpp>
#include <pantile/transforms/summarise.hpp>
#include <pantile/transforms/swap_sides.hpp>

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

/// Where only the left operand can come from registers, weights that need widening should be on the left. Empty if they
/// are already, or if the schedule was written for the other way round.
inline std::deque<kernel_plan> plans_with_sides_swapped(const simt_machine& machine, kernel_summary summary,
                                                        const tiling_choice& choice) {
  const auto gains = [&](const product_summary& each) {
    return each.operands[0].source == operand_source::box && each.operands[1].source == operand_source::widened &&
           !is_multiply_add(machine.instruction(each.left, each.right));
  };
  if (machine.operands_in_registers || summary.products.empty() || !llvm::all_of(summary.products, gains)) return {};
  for (product_summary& each : summary.products) swap_sides(each);
  try {
    return planner(machine, std::move(summary), choice).plans();
  } catch (const error&) {
    return {};
  }
}

inline std::deque<kernel_plan> plans_for(kernel_op kernel, const simt_machine& machine, const tiling_choice& choice) {
  constexpr std::int64_t short_row = 4096;
  kernel_summary summary = summarise(kernel);
  std::deque<kernel_plan> plans = plans_with_sides_swapped(machine, summary, choice);
  if (!plans.empty()) {
    for (const mma_op product : ops_in<mma_op>(kernel)) swap_sides(product);
    return plans;
  }
  plans = planner(machine, summary, choice).plans();
  if (plans.size() == 1 || !summary.products.empty()) return plans;
  // A loop that is right only in one piece is not cut for speed.
  const std::size_t known = summary.whole.count;
  for (const loop_summary& loop : summary.loops) {
    if (!loop.is_parallel && loop.extent <= short_row && loop.extent > plans.front().tile.find(loop.dimension) &&
        !choice.tile.find(loop.dimension) && depends_on_tiles(kernel, loop.dimension))
      summary.whole.set(loop.dimension, loop.extent);
  }
  return summary.whole.count == known ? plans : planner(machine, summary, choice).plans();
}

/// `choice_in` reads a schedule's text.
inline void plan_kernels(program_op program, machine_finder machine_for, tiling_choice (*choice_in)(std::string_view)) {
  for (const llvm::StringRef text : distinct_schedules(program)) {
    const tiling_choice choice = choice_in(text);
    for (const extents& sizes : {choice.tile, choice.split, choice.cluster}) require_tiled(program, sizes);
  }
  const auto candidate = read_record<std::size_t>(program, "candidate");
  for (kernel_op kernel : program.kernels()) {
    std::deque<kernel_plan> plans = plans_for(kernel, machine_for(kernel), choice_in(schedule_for(kernel)));
    plan_explainer reasons(kernel, machine_for(kernel));
    for (const rejection& earlier : read_record<std::vector<rejection>>(kernel, "rejected")) {
      const auto is_ruled_out = [&](const kernel_plan& other) { return earlier.rules_out(other); };
      if (earlier.kind() == shortage::spill && std::ranges::all_of(plans, is_ruled_out)) {
        kernel->setAttr(may_spill_attribute, mlir::UnitAttr::get(kernel.getContext()));
        continue;
      }
      reasons.add_rejected(plans.front(), earlier.reason);
      std::erase_if(plans, is_ruled_out);
      if (plans.empty()) refuse_at(kernel.where(), "{}", earlier.reason);
    }
    reasons.write(plans);
    write_plan(kernel, plans[std::min(candidate, plans.size() - 1)]);
  }
  drop_equal_variants(program);
}

}  // namespace pantile::detail
