// The compiled kernels' resources and the program's roofline, beside the baseline's.
#pragma once

#include <model/kernel_report.hpp>

#include "kernel_choice.hpp"

namespace inspector {

class kernel_pane {
 public:
  kernel_pane(session& open, toolkit& kit, kernel_choice& kernel) : open_(open), kit_(kit), kernel_(kernel) {}

  [[nodiscard]] bool is_busy() const { return reporting_.is_busy(); }

  /// Returns whether there is anything new to show.
  bool poll() {
    auto made = reporting_.take();
    if (made) reports_ = std::move(*made);
    return made.has_value();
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
      if (!own.remark.empty()) kit_.wrapped(own.remark, kit_.colours().faint);
      if (own.kernels.empty()) return;
      std::vector<std::string> names(own.kernels.size());
      std::ranges::transform(own.kernels, names.begin(), &kernel_report::kernel::name);
      const std::size_t number = kernel_.choose(names);
      const auto& kernel = own.kernels[number];
      draw_figures(kernel.name, kernel.figures, other != nullptr ? partner_of(kernel.name, number, *other) : nullptr);
      draw_figures("the program", own.totals, other != nullptr ? &other->totals : nullptr);
      if (own.roof) draw_roofline(*own.roof, other != nullptr ? other->roof : std::nullopt);
    });
  }

 private:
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

  /// The baseline's kernel of that name, or of which this is a variant, or else the one at the same position.
  static const std::vector<figure>* partner_of(const std::string& name, std::size_t number,
                                               const kernel_report& other) {
    for (const std::string& wanted : {name, name.substr(0, name.rfind("_v"))}) {
      const auto found = std::ranges::find(other.kernels, wanted, &kernel_report::kernel::name);
      if (found != other.kernels.end()) return &found->figures;
    }
    return number < other.kernels.size() ? &other.kernels[number].figures : nullptr;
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

  session& open_;
  toolkit& kit_;
  kernel_choice& kernel_;
  shared_document whole_;
  shared_document baseline_;
  std::vector<kernel_report> reports_;  ///< What is open, and then any baseline.
  background<std::vector<kernel_report>> reporting_;
};

}  // namespace inspector
