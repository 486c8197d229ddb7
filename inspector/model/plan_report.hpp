// Puts the planner's reasons into sentences, and turns one of its runners-up into a schedule for the whole program.
#pragma once

#include <pantile/trace/kernel_profile.hpp>
#include <pantile/trace/planning.hpp>

#include "document.hpp"

namespace inspector {

using pantile::detail::cost_term;
using pantile::detail::plan_reasons;
using pantile::detail::weighed_plan;

inline std::string cycles_text(std::int64_t cycles) {
  std::string count = pantile::detail::with_prefix(static_cast<double>(cycles));
  std::erase(count, ' ');
  return count + " cycles";
}

/// Why the first plan was chosen.
inline std::string explain_choice(const plan_reasons& reasons) {
  const weighed_plan& chosen = reasons.plans.front();
  if (chosen.cost.cycles <= 0)
    return "A rule of thumb gave it: a few full-width accesses for each lane. No other was weighed.";
  const auto limit = std::ranges::max_element(chosen.cost.terms, {}, &cost_term::cycles);
  const bool is_fastest =
      std::ranges::all_of(reasons.plans, [&](const auto& each) { return each.cost.cycles >= chosen.cost.cycles; });
  return fmt::format("{}, at an estimated {}.{}{}",
                     reasons.plans.size() == 1 ? "It is the only plan that the schedule and the hardware leave"
                     : is_fastest              ? "It is the fastest plan that fits"
                                               : "It is the fastest plan with the least against it",
                     cycles_text(chosen.cost.cycles),
                     limit == chosen.cost.terms.end() ? "" : fmt::format(" Most go to {}.", limit->name),
                     chosen.objection.empty() ? "" : fmt::format(" Even so, {}.", chosen.objection));
}

/// What `other` loses to `chosen`, as "+12%: 40% more for operand reads".
inline std::string explain_loss(const weighed_plan& other, const weighed_plan& chosen) {
  const auto percent = [](std::int64_t part, std::int64_t whole) {
    return 100 * ((static_cast<double>(part) / static_cast<double>(std::max<std::int64_t>(whole, 1))) - 1);
  };
  const auto before = [&](const cost_term& term) {
    const auto same = std::ranges::find(chosen.cost.terms, term.name, &cost_term::name);
    return same == chosen.cost.terms.end() ? 0 : same->cycles;
  };
  const auto growth = [&](const cost_term& term) {
    return static_cast<double>(term.cycles) - static_cast<double>(before(term));
  };
  const auto worst = std::ranges::max_element(other.cost.terms, {}, growth);
  const double loss = percent(other.cost.cycles, chosen.cost.cycles);
  const bool has_grown = worst != other.cost.terms.end() && percent(worst->cycles, before(*worst)) >= 1;
  return fmt::format("{:+.1f}%: {}", loss,
                     !other.objection.empty() ? other.objection
                     : std::abs(loss) < 0.05  ? "a tie"
                     : !has_grown             ? "more for set-up, waiting or idle cores"
                     : before(*worst) == 0
                         ? fmt::format("{} for {}", cycles_text(worst->cycles), worst->name)
                         : fmt::format("{:.0f}% more for {}", percent(worst->cycles, before(*worst)), worst->name));
}

class plan_report {
 public:
  std::map<std::string, plan_reasons> kernels;
  bool is_recorded = false;  ///< Otherwise the trace is older, or starts after the pass plan.

  /// Refuses a damaged record.
  explicit plan_report(const document& whole) : given_(whole.trace().schedule) {
    const auto& passes = whole.trace().passes;
    for (std::size_t number = 1; number < passes.size() && !is_recorded; ++number) {
      auto record = pantile::detail::picture_in<pantile::detail::planning_record>(passes[number]);
      if (!record) continue;
      std::tie(kernels, is_recorded) = std::pair(std::move(record->kernels), true);
      for (const std::string_view line : pantile::detail::split(passes[number - 1].text, "\n")) {
        if (trimmed(line).starts_with("pantile.launch @")) launches_.emplace_back(between(line, "@", "("));
      }
    }
  }

  /// The program's schedule in which every launch of `kernel` has `plan`. There is none for a variant.
  [[nodiscard]] std::optional<std::string> schedule_with(std::string_view kernel, const weighed_plan& plan) const {
    if (std::ranges::count(launches_, kernel) == 0) return std::nullopt;
    if (launches_.size() == 1) return plan.schedule;
    // The first section that suits a launch serves it, so these go before any that the user gave.
    const std::size_t bar = std::min(given_.find('|'), given_.size());
    std::string text = given_.substr(0, bar);
    for (std::size_t position = 0; position < launches_.size(); ++position) {
      if (launches_[position] == kernel) text += fmt::format(" | kernel={} {} ", position, plan.schedule);
    }
    return std::string(trimmed(text + given_.substr(bar)));
  }

 private:
  std::string given_;
  std::vector<std::string> launches_;  ///< The kernel of each, before the pass plan.
};

}  // namespace inspector
