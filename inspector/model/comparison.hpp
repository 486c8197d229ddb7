// Two compilations, pass by pass. Each pass is set against the baseline's pass of the same name.
#pragma once

#include "diff.hpp"
#include "document.hpp"

namespace inspector {

class comparison {
 public:
  /// The lists of passes are aligned as lines are, so a pass that only one of them has puts no other out of step.
  comparison(shared_document own, shared_document other)
      : whole(std::move(own)), baseline(std::move(other)), partners_(whole->size(), none), missing_(baseline->size()) {
    const listing before(names_in(*baseline), syntax::plain);
    const listing after(names_in(*whole), syntax::plain);
    const diff changes(before, after);
    for (int step = 0; step < whole->size(); ++step) {
      partners_[step] = changes.partner_of(1, step);
      missing_ -= partners_[step] == none ? 0 : 1;
    }
  }

  /// The baseline's step, or `none`.
  [[nodiscard]] int partner_of(int step) const { return partners_[step]; }
  /// How many of the baseline's passes have no partner.
  [[nodiscard]] int missing() const { return missing_; }
  /// What the baseline had after the same pass, or null.
  [[nodiscard]] shared_listing baseline_after(int step) const {
    return partners_[step] == none ? nullptr : baseline->after(partners_[step]);
  }

  shared_document whole;
  shared_document baseline;

 private:
  /// A line for each pass. Names may hold anything, so each is reduced to a number.
  static std::string names_in(const document& passes) {
    const std::hash<std::string_view> hash;
    std::string text;
    for (const step& each : passes.steps()) text += fmt::format("{} {}\n", hash(each.name), hash(each.symbol));
    return text;
  }

  std::vector<int> partners_;
  int missing_;
};

using shared_comparison = std::shared_ptr<const comparison>;

}  // namespace inspector
