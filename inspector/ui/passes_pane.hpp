// The list of passes, and the tab that counts a pass's ops.
#pragma once

#include <model/session.hpp>

#include "toolkit.hpp"

namespace inspector {

class passes_pane {
 public:
  passes_pane(session& open, toolkit& kit) : open_(open), kit_(kit) {}

  void focus_filter() { wants_filter_ = true; }

  void draw() {
    const shared_document whole = open_.view()->whole;
    std::vector<int> listed;
    for (int number = 0; number < whole->size(); ++number) {
      if (open_.is_listed(number)) listed.push_back(number);
    }
    kit_.caption(std::ssize(listed) == whole->size() ? fmt::format("{} passes", whole->size())
                                                     : fmt::format("{} of {} passes", listed.size(), whole->size()));
    if (kit_.button("Hide unchanged", open_.hides_unchanged)) open_.hides_unchanged = !open_.hides_unchanged;
    if (std::exchange(wants_filter_, false)) kit_.focus_next();
    kit_.field("filter passes", open_.filter.name);
    const bool is_searching = open_.filter.matches_in(0).has_value();
    digits_ = std::to_string(whole->size() - 1).size();
    has_verdicts_ = !whole->verdicts.by_step.empty();
    has_times_ = !whole->totals().empty() && ImGui::GetContentRegionAvail().x > toolkit::letters(36);
    has_ops_ = ImGui::GetContentRegionAvail().x > toolkit::letters(has_times_ ? 46 : 36);
    const bool scrolls = static_cast<float>(listed.size() + 1) * kit_.row_height() > ImGui::GetContentRegionAvail().y;
    right_ = ImGui::GetCursorScreenPos().x + ImGui::GetContentRegionAvail().x -
             (scrolls ? ImGui::GetStyle().ScrollbarSize : 0);
    put_figures(ImGui::GetCursorScreenPos().y, "ms", "ops", kit_.colours().faint);
    put_right(ImGui::GetCursorScreenPos().y, 0,
              is_searching            ? "matches"
              : open_.view()->against ? "baseline"
                                      : "lines",
              kit_.colours().faint);
    ImGui::Dummy({1, ImGui::GetFontSize()});
    toolkit::region("passes", [&] {
      const float top =
          static_cast<float>(std::ranges::find(listed, open_.wanted_step()) - listed.begin()) * kit_.row_height();
      if (std::exchange(followed_, open_.wanted_step()) != open_.wanted_step()) frames_to_follow_ = 2;
      if (frames_to_follow_-- > 0) {
        const float lowest = top + (2 * kit_.row_height()) - ImGui::GetWindowHeight();
        ImGui::SetScrollY(std::max({std::min(ImGui::GetScrollY(), top - kit_.row_height()), lowest, 0.0F}));
      }
      frames_to_follow_ = std::max(frames_to_follow_, 0);
      kit_.rows(listed.size(), [&](int position) { draw_step(whole->steps()[listed[position]], listed[position]); });
    });
  }

 private:
  static constexpr int change_columns = 11;
  static constexpr int ops_columns = 5;
  static constexpr int time_columns = 5;

  static std::string brief(int count) {
    return count < 1000   ? std::to_string(count)
           : count < 9950 ? fmt::format("{:.1f}k", count / 1000.0)
                          : fmt::format("{}k", (count + 500) / 1000);
  }

  void put_right(float y, std::size_t columns, std::string_view words, colour paint) {
    kit_.put({right_ - toolkit::letters(columns) - toolkit::width_of(words), y}, words, paint);
  }

  void put_figures(float y, std::string_view time, std::string_view ops, colour paint) {
    if (has_times_) put_right(y, change_columns + (has_ops_ ? ops_columns : 0), time, paint);
    if (has_ops_) put_right(y, change_columns, ops, paint);
  }

  void put_verdict(ImVec2 corner, const verdict_record& record) {
    const theme& colours = kit_.colours();
    const auto kind =
        std::ranges::find(pantile::detail::verdict_names, record.verdict) - pantile::detail::verdict_names.begin();
    kit_.put(corner, std::array{"✓", "✗", "?", "●"}.at(kind),
             std::array{colours.type, colours.failure, colours.faint, colours.type}.at(kind));
  }

  void describe(const std::string& name, const step& each, int number, change_size change) {
    const auto figures = [](const step& of) {
      return fmt::format("{:.1f} ms{}{}", 1000 * of.time.seconds,
                         of.time.runs > 1 ? fmt::format(" over {} runs", of.time.runs) : "",
                         of.record != nullptr ? fmt::format(", {} ops", of.record->operations) : "");
    };
    std::vector lines{
        name, fmt::format("{} lines added, {} removed, {} changed", change.added, change.removed, change.changed)};
    if (each.time.runs > 0) lines.push_back(figures(each));
    if (const auto& against = open_.view()->against; against && against->partner_of(number) != none) {
      if (const step& other = against->baseline->steps()[against->partner_of(number)]; other.time.runs > 0)
        lines.push_back(figures(other) + " in the baseline");
    }
    if (each.verdict != nullptr) lines.push_back(each.verdict->verdict);
    kit_.tooltip(lines);
  }

  /// A compiler's passes start alike, as with "iree-codegen-", so a name that does not fit keeps its end. What follows
  /// the first `name_size` letters is the function that it ran on, which gives way first.
  static std::string fitted(std::string_view words, std::size_t name_size, std::size_t room) {
    if (name_size <= room)
      return words.size() > room && name_size == room ? std::string(words.substr(0, room))
                                                      : toolkit::shortened(words, room);
    return fmt::format("…{}", words.substr(name_size - room + 1, room - 1));
  }

  void draw_step(const step& each, int number) {
    const theme& colours = kit_.colours();
    ImVec2 corner;
    if (kit_.row(number, number == open_.wanted_step(), corner)) open_.go_to(number);
    const step_summary* summary = open_.changes().summary(number);
    const bool is_idle = summary != nullptr && summary->changes_nothing();
    const std::string name =
        each.symbol.empty() ? std::string(each.name) : fmt::format("{} @{}", each.name, each.symbol);
    const change_size change = summary != nullptr ? summary->change.value_or(change_size{}) : change_size{};
    if (ImGui::IsItemHovered()) describe(name, each, number, change);
    const std::size_t indent = digits_ + (has_verdicts_ ? 3 : 1);
    if (each.verdict != nullptr) put_verdict({corner.x + toolkit::letters(digits_ + 1), corner.y}, *each.verdict);
    const float room =
        ((right_ - corner.x) / toolkit::letter()) -
        static_cast<float>(indent + change_columns + (has_ops_ ? ops_columns : 0) + (has_times_ ? time_columns : 0));
    kit_.put(corner, fmt::format("{:>{}}", number, digits_), colours.faint);
    kit_.put({corner.x + toolkit::letters(indent), corner.y},
             fitted(name, each.name.size(), static_cast<std::size_t>(std::max(room, 4.0F))),
             !each.failure.empty() ? colours.failure
             : is_idle             ? colours.faint
                                   : colours.text);
    const double time = 1000 * each.time.seconds;
    const bool is_counted = each.record != nullptr && each.record->language == "mlir" && each.record->operations > 0;
    put_figures(corner.y, each.time.runs == 0 ? "" : fmt::format("{:.{}f}", time, time < 99.5 ? 1 : 0),
                is_counted                                      ? brief(each.record->operations)
                : summary != nullptr && summary->operations > 0 ? brief(summary->operations)
                                                                : "",
                colours.faint);
    put_outcome(corner, each, number, summary);
  }

  void put_outcome(ImVec2 corner, const step& each, int number, const step_summary* summary) {
    const theme& colours = kit_.colours();
    const change_size change = summary != nullptr ? summary->change.value_or(change_size{}) : change_size{};
    if (const auto matches = open_.filter.matches_in(number))
      return put_right(corner.y, 0, brief(*matches), colours.found);
    if (const auto& against = open_.view()->against; against && against->partner_of(number) == none)
      return put_right(corner.y, 0, "only here", colours.added);
    if (!each.failure.empty()) {
      put_right(corner.y, 0, each.verdict != nullptr && each.verdict->is_wrong() ? "wrong" : "failed", colours.failure);
      return;
    }
    if (change == change_size{}) {
      put_right(corner.y, 0, summary == nullptr ? "…" : summary->changes_nothing() ? "=" : "", colours.faint);
      return;
    }
    if (const int more = change.added + change.changed; more > 0)
      put_right(corner.y, change_columns / 2, "+" + brief(more), colours.added);
    if (const int fewer = change.removed + change.changed; fewer > 0)
      put_right(corner.y, 0, "-" + brief(fewer), colours.removed);
  }

  session& open_;
  toolkit& kit_;
  std::size_t digits_ = 1;
  bool wants_filter_ = false;
  bool has_times_ = false;  ///< A narrow pane leaves these figures to the tooltip.
  bool has_ops_ = true;
  bool has_verdicts_ = false;
  float right_ = 0;
  int followed_ = none;
  int frames_to_follow_ = 0;  ///< A pane's scroll range is known only once it has been drawn.
};

/// Returns the op that was clicked, after going to the pass where it first appears.
inline std::string draw_op_census(session& open, toolkit& kit) {
  const shared_step view = open.view();
  std::map<std::string_view, std::array<int, 2>> counts;
  for (const auto& [op, count] : view->ops_before) counts[op][0] = count;
  for (const auto& [op, count] : view->ops) counts[op][1] = count;
  const std::vector<std::pair<std::string_view, std::array<int, 2>>> all(counts.begin(), counts.end());
  const auto width =
      static_cast<std::size_t>(std::clamp((ImGui::GetContentRegionAvail().x / toolkit::letter()) - 38, 12.0F, 40.0F));
  kit.faint(fmt::format("{:<{}}{:>6}{:>7}  first appears in", "op", width, "count", "change"));
  std::string clicked;
  toolkit::region("ops", [&] {
    kit.rows(all.size(), [&](int number) {
      const auto& [op, count] = all[number];
      const theme& colours = kit.colours();
      const std::optional<int> first = open.overview().first_step_with(op);
      ImVec2 corner;
      if (kit.row(number, false, corner) && first) {
        open.go_to(*first);
        clicked = op;
      }
      const auto at = [&](std::size_t column) { return ImVec2{corner.x + toolkit::letters(column), corner.y}; };
      kit.put(corner, toolkit::shortened(op, width), count[1] == 0 ? colours.faint : colours.op);
      kit.put(at(width), fmt::format("{:>6}", count[1]), colours.text);
      if (count[0] != count[1])
        kit.put(at(width + 6), fmt::format("{:>+7}", count[1] - count[0]),
                count[1] > count[0] ? colours.added : colours.removed);
      if (first)
        kit.put(at(width + 15), fmt::format("{} {}", *first, view->whole->steps()[*first].name),
                *first == view->number ? colours.accent : colours.faint);
    });
  });
  return clicked;
}

}  // namespace inspector
