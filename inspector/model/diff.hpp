// What a pass changed, as the rows of a side-by-side view. A line is the same if only its names differ, and changed
// if it reads the same but an operand now comes from somewhere else.
#pragma once

#include "alignment.hpp"

#include <ranges>

namespace inspector {

enum class row_kind : std::uint8_t {
  same,
  changed,   ///< The same op, with something else about it.
  replaced,  ///< Unrelated lines, of which either may be missing.
};

struct diff_row {
  line_pair lines{none, none};  ///< Before and after.
  row_kind kind = row_kind::replaced;
};

/// In lines. Aliases do not count, since their uses show any change in them.
struct change_size {
  int added = 0;
  int removed = 0;
  int changed = 0;
  bool operator==(const change_size&) const = default;
};

class diff {
 public:
  diff(const listing& before, const listing& after) : sides_{&before, &after} {
    for (const int side : {0, 1}) {
      partners_[side].assign(sides_[side]->size(), none);
      rows_of_[side].resize(sides_[side]->size());
    }
    if (before.text() == after.text()) {
      for (int line = 0; line < after.size(); ++line) {
        link({line, line});
        add_row({{line, line}, row_kind::same});
      }
      return;
    }
    const aligner lines(before, after);
    for (const line_pair& pair : lines.pairs()) link(pair);
    link_moved(lines);
    line_pair next{0, 0};
    for (const line_pair& pair : lines.pairs()) {
      add_gap(next, pair);
      add_row({pair, lines.agree(pair, line_keys::text) && same_operands(pair) ? row_kind::same : row_kind::changed});
      next = {pair[0] + 1, pair[1] + 1};
    }
    add_gap(next, {before.size(), after.size()});
  }

  [[nodiscard]] const std::vector<diff_row>& rows() const { return rows_; }
  [[nodiscard]] change_size size() const { return size_; }
  /// Side 0 is before and side 1 is after. A line that moved has a partner too.
  [[nodiscard]] int partner_of(int side, int line) const { return partners_[side][line]; }
  [[nodiscard]] int row_of(int side, int line) const { return rows_of_[side][line]; }

  /// The columns, on one side of a changed row, from the first token that differs to the last.
  [[nodiscard]] std::array<int, 2> changed_columns(const diff_row& row, int side, std::size_t most_columns) const {
    std::array<std::vector<std::pair<token, int>>, 2> words;
    for (const int which : {0, 1}) {
      const listing& code = *sides_[which];
      auto mentions = code.mentions_on(row.lines[which]);
      tokenizer line(code.line(row.lines[which]).substr(0, most_columns), code.rules());
      for (token each; line.next(each);) {
        const bool is_name = !mentions.empty() && mentions.front().column == each.column;
        words[which].emplace_back(each, is_name ? code.number_of(mentions.front()) : none);
        if (is_name) mentions = mentions.subspan(1);
      }
    }
    const auto agree = [&](const auto& left, const auto& right) {
      return left.second != none && right.second != none ? same_value(left.second, right.second)
                                                         : left.first.text == right.first.text;
    };
    const auto front = std::ranges::mismatch(words[0], words[1], agree);
    const auto back = std::mismatch(words[0].rbegin(), std::reverse_iterator(front.in1), words[1].rbegin(),
                                    std::reverse_iterator(front.in2), agree);
    const auto first = side == 0 ? front.in1 : front.in2;
    const auto end = side == 0 ? back.first.base() : back.second.base();
    if (first == end) return {};
    return {first->first.column, end[-1].first.column + static_cast<int>(end[-1].first.text.size())};
  }

 private:
  void link(line_pair pair) {
    partners_[0][pair[0]] = pair[1];
    partners_[1][pair[1]] = pair[0];
  }

  void link_moved(const aligner& lines) {
    std::array<std::vector<int>, 2> loose;
    for (const int side : {0, 1}) {
      for (int line = 0; line < sides_[side]->size(); ++line) {
        if (partners_[side][line] == none) loose[side].push_back(line);
      }
    }
    for (const line_pair& pair : lines.pair_up(loose, line_keys::history, false)) link(pair);
  }

  /// If both definitions were rewritten past recognition, that is their change and not their user's.
  [[nodiscard]] bool same_value(int before, int after) const {
    const line_pair definitions{sides_[0]->at(before).definition, sides_[1]->at(after).definition};
    if (definitions[0] == none || definitions[1] == none) {
      return sides_[0]->name(sides_[0]->at(before)) == sides_[1]->name(sides_[1]->at(after));
    }
    const mention& old = sides_[0]->at(definitions[0]);
    const mention& fresh = sides_[1]->at(definitions[1]);
    if (partners_[0][old.line] == none && partners_[1][fresh.line] == none) return true;
    if (partners_[0][old.line] != fresh.line) return false;
    // An argument moves along when its neighbours come or go, and that too is a change of their line alone.
    return old.ordinal == fresh.ordinal ||
           (old.ordinal < 0 && fresh.ordinal < 0 && arguments_on(0, old.line) != arguments_on(1, fresh.line));
  }

  [[nodiscard]] int arguments_on(int side, int line) const {
    const auto backwards = sides_[side]->mentions_on(line) | std::views::reverse;
    return -std::ranges::find_if(backwards, [](const mention& each) { return each.ordinal < 0; })->ordinal;
  }

  [[nodiscard]] bool same_operands(line_pair pair) const {
    return std::ranges::equal(sides_[0]->mentions_on(pair[0]), sides_[1]->mentions_on(pair[1]),
                              [&](const mention& before, const mention& after) {
                                return same_value(sides_[0]->number_of(before), sides_[1]->number_of(after));
                              });
  }

  void add_gap(line_pair next, line_pair end) {
    while (next != end) add_row({{next[0] < end[0] ? next[0]++ : none, next[1] < end[1] ? next[1]++ : none}});
  }

  void add_row(diff_row row) {
    std::array<bool, 2> counts{};
    for (const int side : {0, 1}) {
      if (row.lines[side] == none) continue;
      rows_of_[side][row.lines[side]] = static_cast<int>(rows_.size());
      const std::string_view line = sides_[side]->line(row.lines[side]);
      counts[side] = row.kind != row_kind::same && !line.empty() && !pantile::detail::is_alias_line(line);
    }
    if (!counts[0] && !counts[1]) row.kind = row_kind::same;
    size_.changed += row.kind == row_kind::changed ? 1 : 0;
    size_.removed += row.kind == row_kind::replaced && counts[0] ? 1 : 0;
    size_.added += row.kind == row_kind::replaced && counts[1] ? 1 : 0;
    rows_.push_back(row);
  }

  std::array<const listing*, 2> sides_;
  std::array<std::vector<int>, 2> partners_;
  std::array<std::vector<int>, 2> rows_of_;
  std::vector<diff_row> rows_;
  change_size size_;
};

}  // namespace inspector
