// A program's kernels with their bytes and times, the slowest first, and the source ops of the chosen one.
#pragma once

#include <pantile/trace/kernel_profile.hpp>

#include "kernel_choice.hpp"

namespace inspector {

class profile_pane {
 public:
  profile_pane(session& open, toolkit& kit, kernel_choice& kernel) : open_(open), kit_(kit), kernel_(kernel) {}

  void draw() {
    follow_session();
    const theme& colours = kit_.colours();
    if (names_.empty()) return kit_.wrapped(problem_, colours.faint);
    const profiled_kernel& chosen = profile_.kernels[kernel_.choose(names_)];
    kit_.wrapped(profile_.device.empty() ? "Nothing is measured. 'pantile profile --trace' adds times."
                                         : fmt::format("{:.1f} us in all, measured on {}", total_, profile_.device),
                 colours.faint);
    kit_.faint(fmt::format("{:>10}{:>5}{:>9}  kernel", profile_.device.empty() ? "" : "us in all", "runs", "bytes"));
    const float height =
        std::min(ImGui::GetContentRegionAvail().y * 0.6F, kit_.row_height() * static_cast<float>(names_.size() + 1));
    toolkit::region("kernels", [&] { draw_rows(); }, 0, height);
    ImGui::Separator();
    kit_.wrapped(fmt::format("{} comes from {}", chosen.name, chosen.place()), colours.accent);
    toolkit::region("sources", [&] {
      kit_.rows(chosen.sources.size(), [&](int number) {
        const auto& [file, line, op] = chosen.sources[number];
        ImVec2 corner;
        kit_.row(number, false, corner);
        kit_.put(corner, fmt::format("{}:{}  {}", std::filesystem::path(file).filename().string(), line, op),
                 colours.text);
      });
    });
  }

 private:
  using profiled_kernel = pantile::detail::profiled_kernel;

  void follow_session() {
    if (std::exchange(whole_, open_.view()->whole) == open_.view()->whole) return;
    profile_ = {};
    problem_ = "This trace does not list its kernels. Compile it again from the start.";
    try {
      profile_ = pantile::detail::profile_in(whole_->trace()).value_or(profile_);
    } catch (const pantile::error& problem) {
      problem_ = problem.what();
    }
    total_ = profile_.microseconds();
    if (total_ > 0) std::ranges::sort(profile_.kernels, std::greater(), &profiled_kernel::microseconds);
    names_.clear();
    for (const profiled_kernel& each : profile_.kernels) names_.push_back(each.name);
  }

  void draw_rows() {
    const float width = ImGui::GetContentRegionAvail().x;
    kit_.rows(names_.size(), [&](int number) {
      const profiled_kernel& each = profile_.kernels[number];
      ImVec2 corner;
      if (kit_.row(number, each.name == kernel_.name, corner)) kernel_.name = each.name;
      const auto share = static_cast<float>(total_ > 0 ? each.microseconds / total_ : 0);
      toolkit::tint({corner.x, corner.y, corner.x + (share * width), corner.y + ImGui::GetFontSize()},
                    kit_.colours().accent, 50);
      const std::string figures = fmt::format(
          "{:>10}{:>5}{:>9}  {}  ", total_ > 0 ? fmt::format("{:.1f}", each.microseconds) : "", each.launches,
          each.bytes > 0 ? pantile::detail::with_prefix(static_cast<double>(each.bytes)) + "B" : "?", each.name);
      kit_.put(corner, figures, kit_.colours().text);
      kit_.put({corner.x + toolkit::width_of(figures), corner.y}, each.ops(), kit_.colours().faint);
    });
  }

  session& open_;
  toolkit& kit_;
  kernel_choice& kernel_;
  shared_document whole_;
  pantile::detail::kernel_profile profile_;
  std::vector<std::string> names_;
  double total_ = 0;
  std::string problem_;  ///< Why there are no kernels.
};

}  // namespace inspector
