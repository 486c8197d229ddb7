// Moving about in one step's text: searching, following values and changes, and choosing lines to copy.
#pragma once

#include "access.hpp"
#include "session.hpp"

namespace inspector {

class reader {
 public:
  explicit reader(session& open) : open_(open) {}

  std::string query;
  bool searches_all = false;  ///< List only the passes that have a match, and go to one in each.

  /// Brings the matches and the marks up to date with the session and the query.
  void refresh() {
    const shared_step& view = open_.view();
    const bool is_new = view_.lock() != view;
    const bool is_retyped = searched_ != query;
    view_ = view;
    searched_ = query;
    if (is_new) sought_.reset();
    if (is_new || is_retyped) matches_ = code().lines_with(query);
    open_.search_passes(searches_all ? query : "");
    const bool seeks_match = is_new && (std::exchange(seeks_match_, false) || searches_all);
    if (is_retyped || seeks_match) select_match(1, 0);
    if (is_new && std::exchange(seeks_change_, false)) first_change();
    if (is_new || open_.selected() != marked_for_) {
      marked_for_ = open_.selected();
      siblings_ = marked_for_.is_by_source ? view->sources.lines_from(view->sources.at(line())) : std::vector<int>();
      range_end_ = line();
      ++moves_;
    }
  }

  /// Searches in the step that is on its way, too.
  void seek(std::string words) {
    query = std::move(words);
    seeks_match_ = open_.is_busy();
  }

  /// Goes to the first change of the step that is on its way, or else of this one.
  void seek_change() {
    seeks_change_ = open_.is_busy();
    if (!seeks_change_) first_change();
  }

  /// The first column and the length of what should be in sight on the selected line: the match or the change that was
  /// gone to, or the selected value.
  [[nodiscard]] std::optional<std::array<int, 2>> columns_to_show() const {
    if (const int value = open_.selected().value; value != none)
      return std::array{code().at(value).column, code().at(value).length};
    return sought_ && sought_line_ == line() ? sought_ : std::nullopt;
  }

  [[nodiscard]] const std::vector<int>& matches() const { return matches_; }
  /// Rises whenever the selection should be brought into sight.
  [[nodiscard]] int moves() const { return moves_; }
  [[nodiscard]] bool is_sibling(int number) const { return std::ranges::binary_search(siblings_, number); }
  [[nodiscard]] bool is_in_range(int number) const {
    return number >= std::min(line(), range_end_) && number <= std::max(line(), range_end_);
  }
  void extend_to(int number) { range_end_ = line() == none ? none : number; }

  /// The selected value's, or else that of the line's first result.
  [[nodiscard]] int definition() const {
    if (open_.selected().value != none) return code().at(open_.selected().value).definition;
    if (line() == none || code().mentions_on(line()).empty()) return none;
    const mention& first = code().mentions_on(line()).front();
    return code().defines(first) ? first.definition : none;
  }

  [[nodiscard]] std::string selected_text() const {
    return line() == none ? "" : std::string(code().lines(std::min(line(), range_end_), std::max(line(), range_end_)));
  }

  void click(int number, int column) {
    const auto mentions = code().mentions_on(number);
    const auto found = std::ranges::find_if(
        mentions, [&](const mention& each) { return column >= each.column && column < each.column + each.length; });
    open_.select({number, found == mentions.end() ? none : code().number_of(*found)});
  }

  void select_mention(int number) {
    if (number != none) open_.select({code().at(number).line, number});
  }

  void move_by(int lines) {
    if (code().size() > 0) open_.select({std::clamp(line() + lines, 0, code().size() - 1)});
  }

  void next_match(int direction) { select_match(direction, direction); }

  /// After the last use comes the definition again.
  void next_use() {
    if (definition() == none) return;
    const int next = code().at(open_.selected().value == none ? definition() : open_.selected().value).next_use;
    select_mention(next == none ? definition() : next);
  }

  void next_product() {
    std::vector<int> products;
    for (const char* sign : {"dpas", "mma", "contract", "matmul", "_mad_"})
      std::ranges::copy(code().lines_with(sign), std::back_inserter(products));
    std::erase_if(products, [&](int number) { return !is_product(code(), number); });
    std::ranges::sort(products);
    select_among(products, 1, 1);
  }

  void next_access() {
    std::vector<int> accesses;
    for (const char* sign : {"ptr<1>", "ptr<3>", "ttg.local_", "ttg.async_copy"})
      std::ranges::copy(code().lines_with(sign), std::back_inserter(accesses));
    for (int number = 0; open_.view()->last_mlir && number < code().size(); ++number) accesses.push_back(number);
    std::erase_if(accesses, [&](int number) { return !is_access(*open_.view(), number); });
    std::ranges::sort(accesses);
    select_among(accesses, 1, 1);
  }

  /// To the first line of a run of changes, or the line after a removal.
  void next_change(int direction) {
    std::vector<int> starts;
    bool was_same = true;
    bool is_owed = false;
    for (const diff_row& row : open_.view()->changes.rows()) {
      is_owed = is_owed || (was_same && row.kind != row_kind::same);
      was_same = row.kind == row_kind::same;
      if (row.lines[1] != none && std::exchange(is_owed, false)) starts.push_back(row.lines[1]);
    }
    select_among(starts, direction, direction);
    if (starts.empty()) return;
    const diff& changes = open_.view()->changes;
    const diff_row& row = changes.rows()[changes.row_of(1, line())];
    const auto [first, end] =
        row.kind == row_kind::changed ? changes.changed_columns(row, 1, longest_line) : std::array{0, 0};
    show_columns(first, end - first);
  }

  /// Picking a source line again moves on to its next op.
  void pick_source(const source_place& place) {
    const bool is_again = open_.selected().is_by_source && open_.view()->sources.at(line()) == place;
    const std::vector<int> lines = open_.view()->sources.lines_from(place);
    if (lines.empty()) return;
    const auto telling = std::ranges::find_if(lines, [&](int each) { return open_.view()->recorded.contains(each); });
    const auto next = is_again ? std::ranges::upper_bound(lines, line()) : telling;
    open_.select({next == lines.end() ? lines.front() : *next, none, true});
  }

 private:
  [[nodiscard]] const listing& code() const { return *open_.view()->code; }
  [[nodiscard]] int line() const { return open_.selected().line; }

  void show_columns(int first, int length) {
    sought_ = {first, length};
    sought_line_ = line();
    ++moves_;
  }

  void select_match(int direction, int skip) {
    if (matches_.empty()) return;
    select_among(matches_, direction, skip);
    show_columns(static_cast<int>(code().line(line()).find(query)), static_cast<int>(query.size()));
  }

  void first_change() {
    open_.select({});
    next_change(1);
  }

  /// The nearest of `lines` in a direction, from the selected line plus `skip`. It wraps around.
  void select_among(const std::vector<int>& lines, int direction, int skip) {
    if (lines.empty()) return;
    const auto after =
        direction > 0 ? std::ranges::lower_bound(lines, line() + skip) : std::ranges::upper_bound(lines, line() + skip);
    open_.select({direction > 0 ? (after == lines.end() ? lines.front() : *after)
                                : (after == lines.begin() ? lines.back() : after[-1])});
  }

  session& open_;
  std::weak_ptr<const step_view> view_;
  std::string searched_;
  bool seeks_match_ = false;
  bool seeks_change_ = false;
  std::optional<std::array<int, 2>> sought_;  ///< The columns of the last match or change that was gone to.
  int sought_line_ = none;
  std::vector<int> matches_;
  selection marked_for_;
  std::vector<int> siblings_;  ///< The ops of the picked source line.
  int range_end_ = none;
  int moves_ = 0;
};

}  // namespace inspector
