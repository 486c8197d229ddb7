// Why the planner chose a kernel's schedule, and its runners-up. A click on one compiles it and compares the two.
#pragma once

#include <model/plan_report.hpp>

#include "kernel_choice.hpp"

namespace inspector {

class plan_pane {
 public:
  plan_pane(session& open, toolkit& kit, kernel_choice& kernel) : open_(open), kit_(kit), kernel_(kernel) {}

  void draw() {
    follow_session();
    const theme& colours = kit_.colours();
    if (!own_) return kit_.wrapped(problem_, colours.failure);
    if (own_->kernels.empty()) {
      return kit_.wrapped(own_->is_recorded
                              ? "This target's planner weighs no candidates. It works out its blocks from the sizes of "
                                "the cache and of the registers."
                              : "This trace does not hold the planner's reasons. Compile it again from the start.",
                          colours.faint);
    }
    std::vector<std::string> names;
    for (const auto& [name, reasons] : own_->kernels) names.push_back(name);
    const std::string name = names[kernel_.choose(names)];
    toolkit::region("plans", [&] {
      const plan_reasons& reasons = own_->kernels.at(name);
      kit_.wrapped(reasons.plans.front().schedule, colours.accent);
      kit_.wrapped(explain_choice(reasons), colours.text);
      draw_terms(reasons.plans.front().cost);
      for (const weighed_plan& each : reasons.rejected) {
        ImGui::Separator();
        kit_.wrapped("Ranked higher, and then rejected: " + each.schedule, colours.text);
        kit_.wrapped(each.objection, colours.faint);
      }
      // A runner-up that was compiled has a fixed schedule, and so no runners-up of its own. The baseline still has.
      const bool has_own = reasons.plans.size() > 1 || !other_;
      const plan_report& report = has_own ? *own_ : *other_;
      const auto ranked = report.kernels.find(report.kernels.contains(name) ? name : name.substr(0, name.rfind("_v")));
      if (ranked != report.kernels.end())
        draw_runners_up(report, ranked->first, has_own ? "Runners-up" : "The baseline's runners-up");
    });
  }

 private:
  void follow_session() {
    const shared_step& view = open_.view();
    const shared_document baseline = view->against ? view->against->baseline : nullptr;
    if (whole_ == view->whole && baseline_ == baseline) return;
    std::tie(whole_, baseline_) = std::pair(view->whole, baseline);
    own_ = other_ = std::nullopt;
    try {
      own_.emplace(*whole_);
      if (baseline) other_.emplace(*baseline);
    } catch (const pantile::error& problem) {
      problem_ = problem.what();
    }
  }

  /// Each bar is a share of the whole estimate. They overlap in time, so they do not add up to it.
  void draw_terms(const pantile::detail::cost_estimate& cost) {
    const float width = ImGui::GetContentRegionAvail().x;
    for (const cost_term& each : cost.terms) {
      const ImVec2 corner = ImGui::GetCursorScreenPos();
      const float share =
          std::clamp(static_cast<float>(each.cycles) / std::max(static_cast<float>(cost.cycles), 1.0F), 0.0F, 1.0F);
      toolkit::tint({corner.x, corner.y, corner.x + (share * width), corner.y + ImGui::GetFontSize()},
                    kit_.colours().accent, 50);
      kit_.text(fmt::format("{:>13}  {}", cycles_text(each.cycles), each.name));
    }
  }

  void draw_runners_up(const plan_report& report, const std::string& kernel, std::string_view title) {
    const std::vector<weighed_plan>& plans = report.kernels.at(kernel).plans;
    if (plans.size() < 2) return;
    const bool can_try = open_.can_compile() && report.schedule_with(kernel, plans.back());
    ImGui::Separator();
    kit_.wrapped(fmt::format("{}{}", title, can_try ? "; click one to compare:" : ":"), kit_.colours().accent);
    for (const weighed_plan& each : std::span(plans).subspan(1)) {
      const std::string schedule = report.schedule_with(kernel, each).value_or("");
      ImGui::BeginGroup();
      kit_.wrapped(each.schedule,
                   can_try && schedule == open_.request.schedule ? kit_.colours().accent : kit_.colours().text);
      kit_.wrapped("  " + explain_loss(each, plans.front()), kit_.colours().faint);
      ImGui::EndGroup();
      if (!can_try || !ImGui::IsItemHovered()) continue;
      toolkit::tint(toolkit::last_item(), kit_.colours().accent, 30);
      if (!ImGui::IsMouseClicked(ImGuiMouseButton_Left)) continue;
      if (open_.baseline_title().empty()) open_.switch_baseline();
      open_.request.schedule = schedule;
      open_.compile();
    }
  }

  session& open_;
  toolkit& kit_;
  kernel_choice& kernel_;
  shared_document whole_;
  shared_document baseline_;
  std::optional<plan_report> own_;
  std::optional<plan_report> other_;
  std::string problem_;
};

}  // namespace inspector
