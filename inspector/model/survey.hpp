// Goes through every step on a thread of its own, for what the list of passes shows and for where each op came in.
#pragma once

#include "step_view.hpp"

#include <thread>

namespace inspector {

struct step_summary {
  int operations = 0;
  std::optional<change_size> change;  ///< Nothing if the file lacks one side of the step.
  [[nodiscard]] bool changes_nothing() const { return change == change_size{}; }
};

class survey {
 public:
  /// With a comparison, the changes are those from the baseline, and no op has a birth.
  explicit survey(shared_document whole, shared_comparison against = nullptr)
      : whole_(std::move(whole)),
        against_(std::move(against)),
        summaries_(whole_->size()),
        births_(whole_->size()),
        worker_([this](const std::stop_token& stop) { run(stop); }) {}

  /// How many steps are done.
  [[nodiscard]] int progress() const { return progress_; }
  [[nodiscard]] bool is_running() const { return is_running_; }
  /// Null until it gets there.
  [[nodiscard]] const step_summary* summary(int step) const { return step < progress_ ? &summaries_[step] : nullptr; }

  /// The first step with a change, once it gets there.
  [[nodiscard]] std::optional<int> first_change() const {
    for (int step = 0; step < progress_; ++step) {
      if (summaries_[step].change && !summaries_[step].changes_nothing()) return step;
    }
    return std::nullopt;
  }

  /// The first step after which there is an op of this name.
  [[nodiscard]] std::optional<int> first_step_with(std::string_view op) const {
    const std::scoped_lock turn(mutex_);
    const auto found = first_steps_.find(op);
    return found == first_steps_.end() ? std::nullopt : std::optional(found->second);
  }

  /// The step that made the op on a line. Nothing if the steps since then worked on other scopes.
  [[nodiscard]] std::optional<int> birth_of(int step, int line) const {
    if (step >= progress_ || line >= std::ssize(births_[step]) || births_[step][line] == none) return std::nullopt;
    return births_[step][line];
  }

 private:
  void run(const std::stop_token& stop) {
    try {
      for (shared_listing last; progress_ < whole_->size() && !stop.stop_requested(); ++progress_)
        last = visit(progress_, last);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the steps that are left show no figures.
    }
    is_running_ = false;
  }

  shared_listing visit(int step, const shared_listing& last) {
    const shared_listing before = against_ ? against_->baseline_after(step) : whole_->before(step);
    shared_listing after = whole_->after(step);
    if (!after) return nullptr;
    for (const auto& [op, count] : census_of(*after)) {
      summaries_[step].operations += count;
      const std::scoped_lock turn(mutex_);
      if (!first_steps_.contains(op)) first_steps_.emplace(op, step);
    }
    if (!against_) births_[step].assign(after->size(), before || step == 0 ? step : none);
    if (!before) return after;
    const diff changes(*before, *after);
    summaries_[step].change = changes.size();
    for (int line = 0; line < std::ssize(births_[step]); ++line) {
      const int partner = changes.partner_of(1, line);
      if (partner != none && step > 0) births_[step][line] = before == last ? births_[step - 1][partner] : none;
    }
    return after;
  }

  shared_document whole_;
  shared_comparison against_;
  std::vector<step_summary> summaries_;
  std::vector<std::vector<int>> births_;
  std::atomic<int> progress_ = 0;
  std::atomic<bool> is_running_ = true;
  mutable std::mutex mutex_;
  std::map<std::string, int, std::less<>> first_steps_;
  std::jthread worker_;  ///< Last, so that it starts after the rest and stops before it.
};

}  // namespace inspector
