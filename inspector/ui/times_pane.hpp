// Where the compiler's time went, by pass.
#pragma once

#include <model/session.hpp>

#include "toolkit.hpp"

namespace inspector {

/// A click on a pass lists only its runs.
inline void draw_pass_times(session& open, toolkit& kit) {
  const std::vector<pass_total>& totals = open.view()->whole->totals();
  kit.faint(fmt::format("{:>9}{:>6}  pass", "ms", "runs"));
  toolkit::region("times", [&] {
    const float width = ImGui::GetContentRegionAvail().x;
    kit.rows(totals.size(), [&](int number) {
      const pass_total& each = totals[number];
      const bool is_chosen = open.filter.name == each.name;
      ImVec2 corner;
      if (kit.row(number, is_chosen, corner) && each.runs > 0) open.filter.name = is_chosen ? "" : each.name;
      const auto share = static_cast<float>(each.seconds / totals[0].seconds);
      toolkit::tint({corner.x, corner.y, corner.x + (share * width), corner.y + ImGui::GetFontSize()},
                    kit.colours().accent, 50);
      kit.put(corner,
              fmt::format("{:>9.1f}{:>6}  {}", 1000 * each.seconds, each.runs > 0 ? std::to_string(each.runs) : "",
                          each.name),
              kit.colours().text);
    });
  });
}

}  // namespace inspector
