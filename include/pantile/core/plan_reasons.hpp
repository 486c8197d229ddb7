// Why a planner chose a kernel's schedule: what its cost model made of that one and of the runners-up.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pantile::detail {

/// The cycles for which one resource is busy, over the whole kernel. Resources overlap, so the largest is the limit.
struct cost_term {
  std::string name;
  std::int64_t cycles = 0;
};

struct cost_estimate {
  std::int64_t cycles = 0;  ///< 0 if no model was asked.
  std::vector<cost_term> terms{};

  void add(const char* name, double busy) {
    if (busy >= 1) terms.push_back({name, static_cast<std::int64_t>(busy)});
  }
};

struct weighed_plan {
  std::string schedule;  ///< As --schedule takes it.
  cost_estimate cost{};
  std::string objection{};  ///< What counts against it, besides its cycles.
};

struct plan_reasons {
  static constexpr std::size_t most_plans = 6;

  std::vector<weighed_plan> plans;       ///< The chosen one, and then the runners-up in order.
  std::vector<weighed_plan> rejected{};  ///< Those that came first, until a later pass found that they do not fit.
};

void visit_fields(cost_term& term, auto& field) { field("name", term.name), field("cycles", term.cycles); }
void visit_fields(cost_estimate& cost, auto& field) { field("cycles", cost.cycles), field("terms", cost.terms); }

void visit_fields(weighed_plan& plan, auto& field) {
  field("schedule", plan.schedule), field("cost", plan.cost), field("objection", plan.objection);
}

void visit_fields(plan_reasons& reasons, auto& field) {
  field("plans", reasons.plans), field("rejected", reasons.rejected);
}

/// A planner leaves its reasons on a kernel under this name. The driver moves them into the trace before the pass ends.
inline constexpr const char* reasons_attribute = "reasons";

}  // namespace pantile::detail
