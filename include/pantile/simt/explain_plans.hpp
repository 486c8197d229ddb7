// Puts a GPU planner's ranking into words, for the trace. Each plan becomes a schedule that a user can ask for.
#pragma once

#include <pantile/simt/kernel_context.hpp>

#include <deque>

namespace pantile::detail {

class plan_explainer {
 public:
  plan_explainer(kernel_op kernel, const simt_machine& machine)
      : kernel_(kernel), unit_name_(machine.unit_name), has_clusters_(machine.largest_cluster > 1) {}

  void add_rejected(const kernel_plan& plan, const std::string& reason) {
    reasons_.rejected.push_back({schedule_of(plan), plan.cost, reason});
  }

  /// `plans` are best first.
  void write(const std::deque<kernel_plan>& plans) {
    for (const kernel_plan& plan : plans) {
      if (reasons_.plans.size() == plan_reasons::most_plans) break;
      reasons_.plans.push_back({schedule_of(plan), plan.cost, plan.overflow_bytes > 0 ? "it may spill" : ""});
    }
    write_record(kernel_, reasons_attribute, reasons_);
  }

 private:
  std::string schedule_of(const kernel_plan& plan) {
    extents tile = plan.tile;
    for (const named_size& entry : plan.stack) tile.set(entry.name(), entry.size);
    std::string text = "tile=" + format_extents(tile, ':');
    if (plan.split.count > 0) text += fmt::format(" {}={}", unit_name_, format_extents(plan.split, ':'));
    if (const extents cluster = cluster_of(plan); cluster.count > 0) text += " cluster=" + format_extents(cluster, ':');
    if (plan.contiguous > 0 && plan.split.count == 0)
      text += fmt::format(" warps={}", plan.subgroups / plan.workgroups);
    // What else the user fixed, such as tf32=1, holds for every plan.
    for (const std::string_view field : split_fields(schedule_for(kernel_), ';')) {
      const std::string_view name = trimmed(field.substr(0, field.find('=')));
      if (name != "tile" && name != unit_name_ && name != "cluster" && name != "warps")
        text += fmt::format(" {}", field);
    }
    return text;
  }

  extents cluster_of(const kernel_plan& plan) {
    extents cluster;
    // A schedule must name even a cluster of one, or the choice stays open.
    if (!plan.rows.empty() && has_clusters_) cluster.set(plan.rows, plan.cluster.rows);
    if (plan.cluster.columns > 1) cluster.set(plan.columns, plan.cluster.columns);
    if (plan.cluster.depth > 1) cluster.set(plan.depth, plan.cluster.depth);
    const auto* folded = llvm::find_if(plan.tile, [&](const named_size& each) {
      return !llvm::is_contained(kernel_.parallel(), llvm::StringRef(each.name()));
    });
    if (plan.workgroups > 1 && folded != plan.tile.end()) cluster.set(folded->name(), plan.workgroups);
    return cluster;
  }

  kernel_op kernel_;
  std::string_view unit_name_;
  bool has_clusters_;
  plan_reasons reasons_;
};

}  // namespace pantile::detail
