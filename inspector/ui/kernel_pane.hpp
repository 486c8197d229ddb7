// The compiled kernels' resources and the program's roofline, beside the baseline's, and the planner's other schedules.
#pragma once

#include <model/kernel_report.hpp>
#include <model/session.hpp>

#include "toolkit.hpp"

namespace inspector {

class kernel_pane {
 public:
  kernel_pane(session& open, toolkit& kit) : open_(open), kit_(kit) {}

  [[nodiscard]] bool is_busy() const { return reporting_.is_busy() || ranking_.is_busy(); }

  /// Returns whether there is anything new to show.
  bool poll() {
    auto made = reporting_.take();
    if (made) reports_ = std::move(*made);
    auto ranked = ranking_.take();
    if (ranked) runners_up_ = std::move(*ranked);
    return made || ranked;
  }

  void draw() {
    follow_session();
    if (reports_.empty()) {
      kit_.faint("working it out…");
      return;
    }
    toolkit::region("figures", [&] {
      const kernel_report& own = reports_.front();
      const kernel_report* other = reports_.size() > 1 ? &reports_.back() : nullptr;
      if (own.kernels.size() > 1) choose_kernel(own);
      if (!own.remark.empty()) kit_.wrapped(own.remark, kit_.colours().faint);
      if (own.kernels.empty()) return;
      const auto& kernel = own.kernels[number_ = std::min(number_, own.kernels.size() - 1)];
      const bool has_partner = other != nullptr && number_ < other->kernels.size();
      draw_figures(kernel.name, kernel.figures, has_partner ? &other->kernels[number_].figures : nullptr);
      draw_figures("the program", own.totals, other != nullptr ? &other->totals : nullptr);
      if (own.roof) draw_roofline(*own.roof, other != nullptr ? other->roof : std::nullopt);
      if (open_.can_compile() && own.kernels.size() == 1) draw_runners_up();
    });
  }

 private:
  struct ranking {
    std::string request;  ///< What it was made for.
    std::vector<std::string> schedules{};
    std::string remark{};
  };

  void follow_session() {
    const shared_step& view = open_.view();
    const shared_document baseline = view->against ? view->against->baseline : nullptr;
    if (whole_ == view->whole && baseline_ == baseline) return;
    std::tie(whole_, baseline_) = std::pair(view->whole, baseline);
    reports_.clear();
    reporting_.start([whole = whole_, baseline](const std::stop_token& stop) {
      std::vector<kernel_report> reports{{*whole, stop}};
      if (baseline) reports.emplace_back(*baseline, stop);
      return reports;
    });
  }

  void choose_kernel(const kernel_report& own) {
    const auto name = [&](int number) { return own.kernels[number].name; };
    if (const auto chosen = kit_.choice("kernel", name(static_cast<int>(std::min(number_, own.kernels.size() - 1))),
                                        own.kernels.size(), name, ImGui::GetContentRegionAvail().x))
      number_ = *chosen;
  }

  void draw_figures(std::string_view title, const std::vector<figure>& own, const std::vector<figure>* other) {
    const theme& colours = kit_.colours();
    if (own.empty()) return;
    ImGui::PushStyleVar(ImGuiStyleVar_CellPadding, {toolkit::letter() / 2, kit_.scale});
    ImGui::PushID(&own);
    if (ImGui::BeginTable("figures", other != nullptr ? 4 : 3)) {
      ImGui::TableSetupColumn("name", ImGuiTableColumnFlags_WidthFixed, toolkit::letters(14));
      ImGui::TableSetupColumn("own");
      if (other != nullptr) ImGui::TableSetupColumn("baseline");
      ImGui::TableSetupColumn("basis", ImGuiTableColumnFlags_WidthFixed, toolkit::letters(9.5));
      const auto cell = [&](std::string_view words, colour paint) {
        ImGui::TableNextColumn();
        kit_.wrapped(words, paint);
      };
      cell(title, colours.accent);
      if (other != nullptr) cell("this", colours.faint), cell("baseline", colours.faint);
      for (const figure& each : own) {
        const auto partner = other != nullptr ? std::ranges::find(*other, each.name, &figure::name) : own.end();
        const std::string_view old =
            other != nullptr && partner != other->end() ? std::string_view(partner->value) : "";
        const bool differs = other != nullptr && old != each.value;
        ImGui::TableNextRow();
        cell(each.name, colours.faint);
        cell(each.value, each.is_alarming ? colours.failure : differs ? colours.added : colours.text);
        if (other != nullptr) cell(differs ? old : "=", differs ? colours.removed : colours.faint);
        cell(each.is_estimated ? "estimated" : "compiled", colours.faint);
      }
      ImGui::EndTable();
    }
    ImGui::PopID();
    ImGui::PopStyleVar();
  }

  /// Both axes are logarithmic. The dot is on the roof, since it is a bound and no measurement.
  void draw_roofline(const roofline& own, const std::optional<roofline>& other) {
    const theme& colours = kit_.colours();
    const double least = std::min({own.ridge() / 32, own.intensity / 2, other.value_or(own).intensity / 2});
    const double most = std::max({own.ridge() * 16, own.intensity * 2, other.value_or(own).intensity * 2});
    ImGui::Dummy({ImGui::GetContentRegionAvail().x, 7 * kit_.row_height()});
    const box area = toolkit::last_item();
    const float top = area.top + kit_.row_height() + (4 * kit_.scale);
    const float bottom = area.bottom - kit_.row_height();
    const auto point = [&](double intensity) {
      const double across = std::log(intensity / least) / std::log(most / least);
      const double up =
          std::log(own.roof_at(intensity) / own.roof_at(least)) / std::log(own.roof_at(most) / own.roof_at(least));
      return ImVec2{std::lerp(area.left, area.right, static_cast<float>(across)),
                    std::lerp(bottom, top, static_cast<float>(up))};
    };
    ImDrawList& list = *ImGui::GetWindowDrawList();
    const std::array<ImVec2, 4> corners{point(least), point(own.ridge()), point(most), {area.right, bottom}};
    list.AddConvexPolyFilled(corners.data(), 4, packed(colours.faint, 30));
    list.AddPolyline(corners.data(), 3, packed(colours.faint), 0, 1.5F * kit_.scale);
    const auto put_centred = [&](float x, float y, const std::string& words, colour paint) {
      const float width = toolkit::width_of(words);
      kit_.put({std::max(std::min(x - (width / 2), area.right - width), area.left), y}, words, paint);
    };
    put_centred(area.right, area.top, fmt::format("{:.0f} op/cycle", own.operations_per_cycle), colours.faint);
    put_centred(area.left, area.top, fmt::format("{:.0f} B/cycle", own.bytes_per_cycle), colours.faint);
    put_centred(corners[1].x, bottom, fmt::format("ridge at {:.0f} op/B", own.ridge()), colours.faint);
    list.AddLine(corners[1], {corners[1].x, bottom}, packed(colours.faint, 90));
    if (other) list.AddCircle(point(other->intensity), 6 * kit_.scale, packed(colours.removed), 0, 1.5F * kit_.scale);
    list.AddCircleFilled(point(own.intensity), 4 * kit_.scale, packed(colours.accent));
  }

  /// A click on one compiles it, and compares it with what is open.
  void draw_runners_up() {
    compile_request unscheduled = open_.request;
    unscheduled.schedule.clear();
    const std::string key =
        fmt::format("{} {} {} {}", unscheduled.kernel, unscheduled.target, unscheduled.shape, unscheduled.type);
    if (runners_up_.request != key) {
      if (kit_.button(ranking_.is_busy() ? "ranking…" : "Runners-up") && !ranking_.is_busy()) {
        ranking_.start([tool = open_.tool(), unscheduled, key](const std::stop_token& stop) {
          try {
            auto schedules = tool.runners_up(unscheduled, stop);
            const char* remark = schedules.empty() ? "The planner has no other schedule for it."
                                                   : "The planner's next choices; click one to compare:";
            return ranking{key, std::move(schedules), remark};
          } catch (const pantile::error& problem) {
            return ranking{key, {}, problem.what()};
          }
        });
      }
      return;
    }
    kit_.wrapped(runners_up_.remark, kit_.colours().accent);
    kit_.rows(runners_up_.schedules.size(), [&](int number) {
      const std::string& schedule = runners_up_.schedules[number];
      ImVec2 corner;
      if (kit_.row(number, schedule == open_.request.schedule, corner)) {
        if (open_.baseline_title().empty()) open_.switch_baseline();
        open_.request.schedule = schedule;
        open_.compile();
      }
      kit_.put(corner, schedule, kit_.colours().text);
    });
  }

  session& open_;
  toolkit& kit_;
  shared_document whole_;
  shared_document baseline_;
  std::vector<kernel_report> reports_;  ///< What is open, and then any baseline.
  std::size_t number_ = 0;
  ranking runners_up_;
  background<std::vector<kernel_report>> reporting_;
  background<ranking> ranking_;
};

}  // namespace inspector
