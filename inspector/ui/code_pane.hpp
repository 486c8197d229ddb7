// The IR of the chosen pass, alone or beside the IR before it. Only the rows in sight cost anything.
#pragma once

#include <model/reader.hpp>

#include "toolkit.hpp"

namespace inspector {

class code_pane {
 public:
  code_pane(session& open, reader& place, toolkit& kit) : open_(open), place_(place), kit_(kit) {}

  bool shows_diff = false;
  void focus_search() { wants_search_ = true; }
  void scroll_by(float pages) { pending_pages_ += pages; }

  void draw() {
    view_ = open_.view().get();
    draw_toolbar();
    place_.refresh();
    const std::string failure = view_->without_folders(toolkit::shortened(view_->info().failure, 20000));
    if (view_->shows_input)
      kit_.wrapped(failure.empty() ? "The log has only the IR before this pass."
                                   : "The pass left no IR; this is what it was given.",
                   kit_.colours().faint);
    if (const verdict_record* verdict = view_->info().verdict; verdict != nullptr && failure.empty()) {
      kit_.wrapped(toolkit::shortened(verdict->verdict + (verdict->text.empty() ? "" : ": " + verdict->text), 300),
                   kit_.colours().faint);
    }
    if (!failure.empty()) {
      const float needed = ImGui::CalcTextSize(toolkit::shortened(failure, 2000).c_str(), nullptr, false,
                                               ImGui::GetContentRegionAvail().x)
                               .y;
      toolkit::region(
          "failure", [&] { kit_.wrapped(failure, kit_.colours().failure); }, 0,
          std::min(needed + 1, 6 * kit_.row_height()));
    }
    toolkit::region("text", [&] { draw_rows(); }, ImGuiWindowFlags_HorizontalScrollbar);
  }

 private:
  static constexpr std::size_t widest = 20000;  ///< Columns past this can be copied but not seen.

  void draw_toolbar() {
    ImGui::AlignTextToFramePadding();
    kit_.text(toolkit::shortened(fmt::format("after {} {}", view_->number, view_->info().name), 44),
              kit_.colours().accent);
    if (kit_.button_beside("Diff", shows_diff, toolkit::letter())) shows_diff = !shows_diff;
    if (kit_.button_beside("Copy all")) ImGui::SetClipboardText(view_->code->text().c_str());
    toolkit::beside(toolkit::letters(22));
    const auto& matches = place_.matches();
    const std::string count =
        place_.query.empty()
            ? ""
            : fmt::format("{} of {}", std::ranges::upper_bound(matches, open_.selected().line) - matches.begin(),
                          matches.size());
    if (std::exchange(wants_search_, false)) ImGui::SetKeyboardFocusHere();
    kit_.field("search", place_.query, count.empty() ? -FLT_MIN : -toolkit::letters(count.size() + 1));
    if (count.empty()) return;
    ImGui::SameLine();
    kit_.text(count, matches.empty() ? kit_.colours().failure : kit_.colours().faint);
  }

  /// The diagnostic takes a row of its own, under the offending line.
  [[nodiscard]] int row_of(int line) const {
    const int below = view_->offending_line != none && line > view_->offending_line ? 1 : 0;
    return (shows_diff ? view_->changes.row_of(1, line) : line) + below;
  }

  void draw_rows() {
    const float height = kit_.row_height();
    const int note_row = view_->offending_line == none ? INT_MAX : row_of(view_->offending_line) + 1;
    const int count = (shows_diff ? static_cast<int>(view_->changes.rows().size()) : view_->code->size()) +
                      (note_row == INT_MAX ? 0 : 1);
    const ImVec2 corner = ImGui::GetWindowPos();
    const ImVec2 room{ImGui::GetWindowWidth() - ImGui::GetStyle().ScrollbarSize, ImGui::GetWindowHeight()};
    const float half = shows_diff ? std::floor(room.x / 2) : room.x;
    gutter_ = toolkit::letters(std::to_string(std::max(view_->code->size(), view_->before->size())).size() + 3);
    const std::size_t columns =
        std::min(std::max(view_->code->longest(), shows_diff ? view_->before->longest() : 0), widest);
    ImGui::Dummy({gutter_ + toolkit::letters(columns + 2) + (room.x - half), static_cast<float>(count + 1) * height});
    follow_selection(room.y);

    // Scrolling by whole rows keeps them steady where a float can no longer count pixels.
    const int first = static_cast<int>(std::lround(static_cast<double>(ImGui::GetScrollY()) / height));
    const int end = std::min(count, first + static_cast<int>(room.y / height) + 1);
    subject_finder finder(*view_);
    for (int side = shows_diff ? 0 : 1; side < 2; ++side) {
      const float left = corner.x + (shows_diff && side == 1 ? half : 0);
      for (int row = first; row < end; ++row) {
        const float top = corner.y + (static_cast<float>(row - first) * height);
        const box area{left, top, left + half, top + height};
        const int number = row > note_row ? row - 1 : row;
        if (row == note_row) {
          if (side == 1) draw_diagnostic(area);
        } else {
          draw_line(view_->changes.rows()[shows_diff ? number : view_->changes.row_of(1, number)], side, area, finder);
        }
      }
    }
    if (shows_diff)
      kit_.fill({corner.x + half - 1, corner.y, corner.x + half, corner.y + room.y}, kit_.colours().control);
  }

  void follow_selection(float height) {
    if (pending_pages_ != 0)
      ImGui::SetScrollY(std::max(
          ImGui::GetScrollY() + (std::exchange(pending_pages_, 0) * (height - (2 * kit_.row_height()))), 0.0F));
    const std::pair now{place_.moves(), shows_diff};
    const bool is_new_text = std::exchange(last_view_, view_) != view_ || now.second != followed_.second;
    if (std::exchange(followed_, now) != now) frames_to_follow_ = 2;
    if (frames_to_follow_ == 0 || open_.selected().line == none) return;
    --frames_to_follow_;
    const float top = static_cast<float>(row_of(open_.selected().line)) * kit_.row_height();
    // Stepping leaves the selected op where it was on the screen.
    if (is_new_text) stays_at_ = selected_offset_;
    const float offset = frames_to_follow_ == 1 && !is_new_text ? top - ImGui::GetScrollY() : stays_at_;
    stays_at_ = offset >= 0 && offset < height - (2 * kit_.row_height())
                    ? offset
                    : std::floor(height / 2 / kit_.row_height()) * kit_.row_height();
    ImGui::SetScrollY(std::max(top - stays_at_, 0.0F));
  }

  void draw_diagnostic(const box& area) {
    std::string_view message = view_->info().failure;
    for (std::string_view rest = message; !rest.empty();) {
      const std::string_view line = take_line(rest);
      if (!contains(line, "error: ") && !contains(line, "' op ")) continue;
      message = contains(line, "error: ") ? between(line, "error: ", "\n")
                                          : line.substr(std::min(line.find(": ") + 2, line.find('\'')));
      break;
    }
    toolkit::tint(area, kit_.colours().failure, 40);
    const auto room = static_cast<std::size_t>(std::max((area.right - area.left - gutter_) / toolkit::letter(), 4.0F));
    kit_.put({area.left + gutter_, area.top + kit_.scale}, "↑ " + toolkit::shortened(take_line(message), room - 2),
             kit_.colours().failure);
  }

  void draw_line(const diff_row& row, int side, const box& area, const subject_finder& finder) {
    const theme& colours = kit_.colours();
    const int line = row.lines[side];
    if (line == none) {
      toolkit::tint(area, colours.faint, 14);
      return;
    }
    const int own = side == 1 ? line : view_->changes.partner_of(0, line);
    const colour mark = row.kind == row_kind::changed ? colours.changed : side == 0 ? colours.removed : colours.added;
    if (shows_diff && row.kind != row_kind::same) toolkit::tint(area, mark, row.kind == row_kind::changed ? 22 : 34);
    if (side == 1 && place_.is_sibling(line)) toolkit::tint(area, colours.selected, 130);
    if (own != none && place_.is_in_range(own)) toolkit::tint(area, colours.selected, 255);
    if (side == 1 && line == view_->offending_line) toolkit::tint(area, colours.failure, 40);
    if (side == 1 && line == open_.selected().line) {
      selected_offset_ = area.top - ImGui::GetWindowPos().y;
      if (shows_diff) kit_.outline(area, colours.accent);
    }

    const auto put_in_gutter = [&](double columns, std::string_view words, colour paint) {
      kit_.put({area.left + gutter_ - toolkit::letters(columns), area.top + kit_.scale}, words, paint);
    };
    const std::string number = std::to_string(line + 1);
    put_in_gutter(static_cast<double>(number.size()) + 3, number, blended(colours.faint, colours.pane, 60));
    if (row.kind != row_kind::same)
      put_in_gutter(2.7, std::array{"-", "+", "~"}.at(row.kind == row_kind::changed ? 2 : side), mark);
    if (side == 1 && finder.is_promising(line)) put_in_gutter(1.4, "▦", colours.type);
    draw_text(row, side, area);
    if (own != none) take_mouse(area, own, side == 1 ? area.left + gutter_ - ImGui::GetScrollX() : FLT_MAX);
  }

  void draw_text(const diff_row& row, int side, const box& area) {
    const theme& colours = kit_.colours();
    const listing& code = side == 0 ? *view_->before : *view_->code;
    const int line = row.lines[side];
    const ImVec2 start{area.left + gutter_ - ImGui::GetScrollX(), area.top + kit_.scale};
    ImGui::PushClipRect({area.left + gutter_, area.top}, {area.right, area.bottom}, true);
    const auto columns = [&](auto first, auto length) {
      return box{start.x + toolkit::letters(first), area.top, start.x + toolkit::letters(first + length), area.bottom};
    };
    if (shows_diff && row.kind == row_kind::changed) {
      const auto [first, end] = view_->changes.changed_columns(row, side, 1000);
      toolkit::tint(columns(first, end - first), colours.changed, 70);
    }
    const std::string_view text = code.line(line).substr(0, widest);
    for (std::size_t at = 0; !place_.query.empty() && (at = text.find(place_.query, at)) != std::string_view::npos;
         at += place_.query.size()) {
      toolkit::tint(columns(at, place_.query.size()), colours.found, 90, 2);
    }
    const int chosen = side == 1 ? place_.definition() : none;
    for (const mention& each : chosen == none ? std::span<const mention>() : code.mentions_on(line)) {
      if (each.definition != chosen) continue;
      toolkit::tint(columns(each.column, each.length), colours.accent, 70, 2);
      if (code.defines(each)) kit_.outline(columns(each.column, each.length), colours.accent, 2);
    }
    kit_.put_code(start, text, code.rules());
    ImGui::PopClipRect();
  }

  /// A click selects, and a drag or a click with Shift takes in more lines.
  void take_mouse(const box& area, int line, float text_left) {
    const ImGuiIO& input = ImGui::GetIO();
    if (!ImGui::IsMouseDown(0)) is_dragging_ = false;
    if (!area.holds(input.MousePos.x, input.MousePos.y)) return;
    if (is_dragging_) place_.extend_to(line);
    const bool is_on_bar =
        input.MousePos.y >= ImGui::GetWindowPos().y + ImGui::GetWindowHeight() - ImGui::GetStyle().ScrollbarSize;
    if (!ImGui::IsMouseClicked(0) || !ImGui::IsWindowHovered(ImGuiHoveredFlags_AllowWhenBlockedByActiveItem) ||
        is_on_bar)
      return;
    is_dragging_ = true;
    if (input.KeyShift) {
      place_.extend_to(line);
      return;
    }
    place_.click(line, input.MousePos.x < text_left
                           ? none
                           : static_cast<int>((input.MousePos.x - text_left) / toolkit::letter()));
    place_.refresh();
  }

  session& open_;
  reader& place_;
  toolkit& kit_;
  const step_view* view_ = nullptr;
  const step_view* last_view_ = nullptr;
  float gutter_ = 0;
  bool wants_search_ = false;
  bool is_dragging_ = false;
  float pending_pages_ = 0;
  std::pair<int, bool> followed_;
  int frames_to_follow_ = 0;  ///< A pane's scroll range is known only once it has been drawn.
  float selected_offset_ = -1;
  float stays_at_ = -1;
};

}  // namespace inspector
