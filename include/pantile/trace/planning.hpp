// The planner's reasons for each kernel, as an attachment of the pass plan.
#pragma once

#include <pantile/core/plan_reasons.hpp>
#include <pantile/trace/attachments.hpp>

namespace pantile::detail {

struct planning_record {
  static constexpr std::string_view kind = "plan.reasons";
  std::map<std::string, plan_reasons> kernels;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(cost_term, name, cycles)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(cost_estimate, cycles, terms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(weighed_plan, schedule, cost, objection)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(plan_reasons, plans, rejected)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(planning_record, kernels)

inline void check_picture(const planning_record& record) {
  for (const auto& [name, reasons] : record.kernels) {
    if (reasons.plans.empty()) refuse("{} has no plan", name);
  }
}

}  // namespace pantile::detail
