// The IR of the chosen pass, alone or as a diff. Only the rows in sight cost anything.
#pragma once

#include <model/preferences.hpp>
#include <model/reader.hpp>
#include <model/text_rows.hpp>

#include "toolkit.hpp"

namespace inspector {

class code_pane {
 public:
  code_pane(session& open, reader& place, toolkit& kit, preferences& kept)
      : open_(open), place_(place), kit_(kit), kept_(kept) {}

  bool shows_diff = false;
  std::function<void()> on_edit;
  void focus_search() { wants_search_ = true; }
  void scroll_by(float pages) { pending_pages_ += pages; }

  void draw() {
    view_ = open_.view().get();
    if (laid_out_.lock().get() != view_) is_editable_ = can_edit(*view_);
    draw_toolbar();
    place_.refresh();
    const std::string failure = view_->without_folders(toolkit::shortened(view_->info().failure, 20000));
    if (!view_->remark().empty()) kit_.wrapped(view_->remark(), kit_.colours().faint);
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
    toolkit::region("text", [&] { draw_rows(); }, kept_.wraps ? 0 : ImGuiWindowFlags_HorizontalScrollbar);
  }

 private:
  static constexpr std::size_t widest = text_rows::widest;

  [[nodiscard]] diff_style style() const {
    return !shows_diff ? diff_style::off : kept_.is_unified ? diff_style::unified : diff_style::side_by_side;
  }

  void draw_toolbar() {
    ImGui::AlignTextToFramePadding();
    kit_.text(toolkit::shortened(fmt::format("after {} {}", view_->number, view_->info().name), 44),
              kit_.colours().accent);
    if (kit_.button_beside("Diff", shows_diff, toolkit::letter())) shows_diff = !shows_diff;
    if (shows_diff && kit_.button_beside("Unified", kept_.is_unified)) kept_.is_unified = !kept_.is_unified;
    if (kit_.button_beside("Wrap", kept_.wraps)) kept_.wraps = !kept_.wraps;
    if (is_editable_ && kit_.button_beside("Edit")) on_edit();
    if (kit_.button_beside("Copy all")) ImGui::SetClipboardText(view_->code->text().c_str());
    toolkit::beside(toolkit::letters(place_.query.empty() ? 10 : 36));
    const auto& matches = place_.matches();
    const std::string count =
        place_.query.empty()
            ? ""
            : fmt::format("{} of {}", std::ranges::upper_bound(matches, open_.selected().line) - matches.begin(),
                          matches.size());
    if (std::exchange(wants_search_, false)) kit_.focus_next();
    kit_.field("search", place_.query,
               count.empty() ? -FLT_MIN : -toolkit::letters(count.size() + 2) - toolkit::button_width("All passes"));
    if (count.empty()) return;
    ImGui::SameLine();
    kit_.text(count, matches.empty() ? kit_.colours().failure : kit_.colours().faint);
    ImGui::SameLine();
    if (kit_.button("All passes", place_.searches_all)) place_.searches_all = !place_.searches_all;
  }

  /// `columns` is where lines wrap, or 0.
  void lay_out(int columns) {
    if (laid_out_.lock().get() == view_ && style() == style_ && columns == columns_) return;
    std::tie(laid_out_, style_, columns_) = std::tuple(open_.view(), style(), columns);
    rows_.emplace(*view_, style_, columns_);
    // The selected line stays where it was on the screen.
    stays_at_ = selected_offset_;
    frames_to_follow_ = 2;
  }

  void draw_rows() {
    const float height = kit_.row_height();
    const bool is_split = style() == diff_style::side_by_side;
    const ImVec2 corner = ImGui::GetWindowPos();
    const ImVec2 room{ImGui::GetWindowWidth() - ImGui::GetStyle().ScrollbarSize, ImGui::GetWindowHeight()};
    const float half = is_split ? std::floor(room.x / 2) : room.x;
    gutter_ = toolkit::letters(std::to_string(std::max(view_->code->size(), view_->before->size())).size() + 3);
    lay_out(kept_.wraps ? std::max(static_cast<int>((half - gutter_) / toolkit::letter()), 16) : 0);
    const std::size_t columns =
        std::min(std::max(view_->code->longest(), shows_diff ? view_->before->longest() : 0), widest);
    ImGui::Dummy({kept_.wraps ? 1 : gutter_ + toolkit::letters(columns + 2) + (room.x - half),
                  static_cast<float>(rows_->size() + 1) * height});
    follow_selection({half - gutter_, room.y});

    // Scrolling by whole rows keeps them steady where a float can no longer count pixels.
    const int first = static_cast<int>(std::lround(static_cast<double>(ImGui::GetScrollY()) / height));
    const int end = std::min(rows_->size(), first + static_cast<int>(room.y / height) + 1);
    subject_finder finder(*view_);
    for (int column = 0; column < (is_split ? 2 : 1); ++column) {
      const float left = corner.x + (column == 1 ? half : 0);
      for (int number = first; number < end; ++number) {
        const float top = corner.y + (static_cast<float>(number - first) * height);
        const box area{left, top, left + half, top + height};
        text_row row = (*rows_)[number];
        if (is_split) row.side = column;
        if (row.row != none) draw_line(row, area, finder);
        if (row.row == none && row.side == 1) draw_diagnostic(area);
      }
    }
    if (is_split)
      kit_.fill({corner.x + half - 1, corner.y, corner.x + half, corner.y + room.y}, kit_.colours().control);
  }

  /// `room` is what the text of one side has.
  void follow_selection(ImVec2 room) {
    const float height = kit_.row_height();
    if (pending_pages_ != 0)
      ImGui::SetScrollY(
          std::max(ImGui::GetScrollY() + (std::exchange(pending_pages_, 0) * (room.y - (2 * height))), 0.0F));
    const bool has_moved = std::exchange(followed_, place_.moves()) != place_.moves();
    if (open_.selected().line == none) frames_to_follow_ = 0;
    if (open_.selected().line == none || (!has_moved && frames_to_follow_ == 0)) return;
    const auto sought = place_.columns_to_show();
    const int piece = sought && columns_ > 0 ? std::min((*sought)[0], static_cast<int>(widest) - 1) / columns_ : 0;
    const float top = static_cast<float>(rows_->first_row_of(open_.selected().line) + piece) * height;
    if (has_moved && frames_to_follow_ < 2)
      std::tie(stays_at_, frames_to_follow_) = std::pair(top - ImGui::GetScrollY(), 2);
    --frames_to_follow_;
    if (stays_at_ < 0 || stays_at_ >= room.y - (2 * height)) stays_at_ = std::floor(room.y / 2 / height) * height;
    ImGui::SetScrollY(std::max(top - stays_at_, 0.0F));
    if (!sought || columns_ > 0) return;
    const float left = toolkit::letters((*sought)[0]);
    const float right = left + std::min(toolkit::letters((*sought)[1]), room.x / 2);
    if (left < ImGui::GetScrollX() || right > ImGui::GetScrollX() + room.x)
      ImGui::SetScrollX(right <= room.x ? 0 : toolkit::letters(std::floor((left - (room.x / 3)) / toolkit::letter())));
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

  void draw_line(const text_row& shown, const box& area, const subject_finder& finder) {
    const theme& colours = kit_.colours();
    const diff_row& row = view_->changes.rows()[shown.row];
    const int side = shown.side;
    const int line = row.lines[side];
    if (line == none) {
      toolkit::tint(area, colours.faint, 14);
      return;
    }
    const int own = side == 1 ? line : view_->changes.partner_of(0, line);
    const bool is_changed = row.kind == row_kind::changed && style_ != diff_style::unified;
    const colour mark = is_changed ? colours.changed : side == 0 ? colours.removed : colours.added;
    if (shows_diff && row.kind != row_kind::same) toolkit::tint(area, mark, is_changed ? 22 : 34);
    if (side == 1 && place_.is_sibling(line)) toolkit::tint(area, colours.selected, 130);
    if (own != none && place_.is_in_range(own)) toolkit::tint(area, colours.selected, 255);
    if (side == 1 && line == view_->offending_line) toolkit::tint(area, colours.failure, 40);
    const float text_left =
        area.left + gutter_ - (columns_ > 0 ? toolkit::letters(shown.piece * columns_) : ImGui::GetScrollX());
    draw_text(row, side, area, text_left);
    if (own != none) take_mouse(area, own, side == 1 ? text_left : FLT_MAX);
    if (shown.piece > 0) return;
    if (side == 1 && line == open_.selected().line) {
      selected_offset_ = area.top - ImGui::GetWindowPos().y;
      if (shows_diff)
        kit_.outline({area.left, area.top, area.left + gutter_ - kit_.scale, area.bottom}, colours.accent);
    }

    const auto put_in_gutter = [&](double columns, std::string_view words, colour paint) {
      kit_.put({area.left + gutter_ - toolkit::letters(columns), area.top + kit_.scale}, words, paint);
    };
    const std::string number = std::to_string(line + 1);
    put_in_gutter(static_cast<double>(number.size()) + 3, number, blended(colours.faint, colours.pane, 60));
    if (row.kind != row_kind::same) put_in_gutter(2.7, std::array{"-", "+", "~"}.at(is_changed ? 2 : side), mark);
    if (side == 1 && is_access(*view_, line)) {
      put_in_gutter(1.4, "↕", colours.type);
    } else if (side == 1 && finder.is_promising(line)) {
      put_in_gutter(1.4, "▦", colours.type);
    }
  }

  void draw_text(const diff_row& row, int side, const box& area, float text_left) {
    const theme& colours = kit_.colours();
    const listing& code = side == 0 ? *view_->before : *view_->code;
    const int line = row.lines[side];
    const ImVec2 start{text_left, area.top + kit_.scale};
    ImGui::PushClipRect({area.left + gutter_, area.top},
                        {columns_ > 0 ? area.left + gutter_ + toolkit::letters(columns_) : area.right, area.bottom},
                        true);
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
    place_.click(line, input.MousePos.x < std::max(text_left, area.left + gutter_)
                           ? none
                           : static_cast<int>((input.MousePos.x - text_left) / toolkit::letter()));
    place_.refresh();
  }

  session& open_;
  reader& place_;
  toolkit& kit_;
  preferences& kept_;
  const step_view* view_ = nullptr;
  std::weak_ptr<const step_view> laid_out_;
  diff_style style_ = diff_style::off;
  int columns_ = 0;
  std::optional<text_rows> rows_;
  float gutter_ = 0;
  bool is_editable_ = false;
  bool wants_search_ = false;
  bool is_dragging_ = false;
  float pending_pages_ = 0;
  int followed_ = 0;
  int frames_to_follow_ = 0;  ///< A pane's scroll range is known only once it has been drawn.
  float selected_offset_ = -1;
  float stays_at_ = -1;
};

}  // namespace inspector
