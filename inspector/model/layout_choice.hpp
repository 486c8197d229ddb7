// Which of a line's subjects is drawn, and how.
#pragma once

#include "board.hpp"
#include "selection.hpp"
#include "svg.hpp"

namespace inspector {

class layout_choice {
 public:
  board_settings settings;
  bool follows = false;  ///< Light up the followed element, where the selected line moves it.

  /// Returns whether the selection is another than last time.
  bool follow(const shared_step& view, const selection& chosen) {
    if (view == view_ && chosen == chosen_) return false;
    board_.reset();
    view_ = view;
    chosen_ = chosen;
    subjects_.clear();
    number_ = 0;
    // Intel's optimisation guide gives local memory 16 banks; NVIDIA's has 32.
    settings.banks = view->whole->trace().target.starts_with("xe") ? 16 : 32;
    if (chosen.line != none) find_subjects(*view);
    rebuild();
    return true;
  }

  void choose(int number) {
    number_ = subjects_.empty() ? 0 : number % static_cast<int>(subjects_.size());
    rebuild();
  }

  /// After a change of settings.
  void rebuild() {
    problem_.clear();
    try {
      board_.reset();
      if (subjects_.empty()) return;
      std::vector<const values_record::value*> values;
      for (const fragment& part : subjects_[number_].parts) values.push_back(values_of(part.name));
      board_.emplace(subjects_[number_].parts, settings, values);
      if (const auto* hop = follows ? view_->hop_on(chosen_.line) : nullptr)
        board_->follow(hop->value, hop->subgroup, hop->lane, hop->slot);
    } catch (const pantile::error& refusal) {
      problem_ = refusal.what();
    }
  }

  [[nodiscard]] const std::vector<subject>& subjects() const { return subjects_; }
  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] const std::string& problem() const { return problem_; }
  /// Null if there is nothing to draw.
  [[nodiscard]] board* shown() { return board_ ? &*board_ : nullptr; }

  [[nodiscard]] std::string svg() const {
    if (!board_) refuse("{}", problem_.empty() ? "the selected line has no layout to draw" : problem_);
    const std::string remarks = board_->remarks(board_->is_product() ? 1 : 0);
    return as_svg(board_->sheets(), fmt::format("coloured by {}{}{}", board_->name_of(board_->colours()),
                                                remarks.empty()        ? ""
                                                : board_->is_product() ? "; in B, "
                                                                       : "; ",
                                                remarks));
  }

 private:
  [[nodiscard]] const values_record::value* values_of(std::string_view name) const {
    return view_->values ? value_named(*view_->values, name, chosen_.line) : nullptr;
  }

  /// Values that have numbers and no layout.
  void add_plain_subjects(const listing& code) {
    constexpr std::size_t most = 12;
    const auto mentions = code.mentions_on(chosen_.line);
    for (const mention& each : mentions.first(std::min(mentions.size(), most))) {
      const values_record::value* held = values_of(code.name(each));
      if (held == nullptr || std::ranges::count(subjects_, code.name(each), &subject::name) +
                                     std::ranges::count(subjects_, held->name, &subject::name) >
                                 0)
        continue;
      if (auto part = plain_fragment(*held)) subjects_.push_back({held->name, {std::move(*part)}});
    }
  }

  void prefer_wrong_values() {
    const auto found = std::ranges::find_if(subjects_, [&](const subject& each) {
      return std::ranges::any_of(each.parts, [&](const fragment& part) {
        const auto held = held_values::of(values_of(part.name), part);
        return held && held->wrong_count() > 0;
      });
    });
    if (found != subjects_.end()) number_ = static_cast<int>(found - subjects_.begin());
  }

  void find_subjects(const step_view& view) {
    subject_finder finder(view);
    subjects_ = finder.on(chosen_.line);
    add_plain_subjects(*view.code);
    if (chosen_.value == none) return prefer_wrong_values();
    const mention& value = view.code->at(chosen_.value);
    if (view.code->defines(value) && is_product(*view.code, chosen_.line)) return;
    const auto found = std::ranges::find(subjects_, view.code->name(value), &subject::name);
    if (found != subjects_.end()) {
      number_ = static_cast<int>(found - subjects_.begin());
    } else if (auto part = finder.of_value(chosen_.value)) {
      subjects_.insert(subjects_.begin(), {part->name, {*part}});
    }
  }

  shared_step view_;  ///< The board points at its values.
  selection chosen_;
  std::vector<subject> subjects_;
  int number_ = 0;
  std::optional<board> board_;
  std::string problem_;
};

}  // namespace inspector
