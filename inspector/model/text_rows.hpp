// The rows that a step's text takes on the screen: alone or as a diff, and with long lines wrapped or not.
#pragma once

#include "step_view.hpp"

namespace inspector {

enum class diff_style : std::uint8_t { off, side_by_side, unified };

struct text_row {
  int row = none;  ///< Of the diff; `none` for the diagnostic, which stands under the offending line.
  int side = 1;    ///< Whose line it shows, unless they are side by side.
  int piece = 0;   ///< Of a wrapped line.
};

class text_rows {
 public:
  static constexpr std::size_t widest = 20000;  ///< Columns past this can be copied but not seen.

  /// Lines wrap after `columns`, unless that is 0.
  text_rows(const step_view& view, diff_style style, int columns) : first_rows_(view.code->size()) {
    const std::vector<diff_row>& changes = view.changes.rows();
    rows_.reserve(changes.size() + 1);
    const auto add = [&](int row, int side) {
      const line_pair lines = changes[row].lines;
      if (lines[side] == none && style != diff_style::side_by_side) return;
      std::size_t length = 0;
      for (const int each : {0, 1}) {
        if (columns > 0 && lines[each] != none && (each == side || style == diff_style::side_by_side))
          length = std::max(length, (each == 0 ? view.before : view.code)->line(lines[each]).size());
      }
      const bool is_after = side == 1 && lines[1] != none;
      if (is_after) first_rows_[lines[1]] = size();
      for (int piece = 0; piece == 0 || std::cmp_less(piece * columns, std::min(length, widest)); ++piece)
        rows_.push_back({row, side, piece});
      if (is_after && lines[1] == view.offending_line) rows_.emplace_back();
    };
    const auto differs = [&](int row) { return row < std::ssize(changes) && changes[row].kind != row_kind::same; };
    for (int row = 0; row < std::ssize(changes); ++row) {
      // A unified diff gives all the old lines of a run of changes before the new ones.
      if (style == diff_style::unified && (row == 0 || !differs(row - 1))) {
        for (int old = row; differs(old); ++old) add(old, 0);
      }
      add(row, 1);
    }
  }

  [[nodiscard]] int size() const { return static_cast<int>(rows_.size()); }
  [[nodiscard]] const text_row& operator[](int number) const { return rows_[number]; }
  /// Where a line of the step's own text starts.
  [[nodiscard]] int first_row_of(int line) const { return first_rows_[line]; }

 private:
  std::vector<text_row> rows_;
  std::vector<int> first_rows_;
};

}  // namespace inspector
