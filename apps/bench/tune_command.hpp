// Checks and times a package's candidates, and makes the fastest the one that launches.
#pragma once

#include <unistd.h>

#include "checked_runs.hpp"

namespace apps {

inline void show_progress(std::string_view text) {
  if (::isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\033[K{}", text);
}

/// Writes nothing, and returns false, if a candidate gives wrong numbers: that is a fault to report, not to tune round.
/// `path` names the package in messages.
inline bool tune_package(const pantile::package& compiled, const std::string& path, const std::string& output,
                         const std::string& shape, int rounds) {
  using pantile::detail::program;
  std::vector<program> programs{compiled.detail_contents()};
  std::ranges::move(std::exchange(programs.front().candidates, {}), std::back_inserter(programs));
  if (programs.size() == 1)
    pantile::detail::refuse("{}: it holds one schedule; for Hopper or Xe, compile it with --candidates 16", path);

  const std::unique_ptr<device_problem> problem = open_problem(compiled, {.shape = shape});
  result_checker checker(compiled, *problem);
  fmt::print("{}: {} on {}\n", path, problem_name(compiled), problem->device());
  for (std::size_t index = 0; index < programs.size(); ++index) {
    show_progress(fmt::format("checking {} of {}", index + 1, programs.size()));
    problem->add(pantile::package(programs[index]));
    if (const std::string fault = checker.fault_of(index, schedule_of(programs[index])); !fault.empty()) {
      show_progress("");
      fmt::print("  {}: {}\n", schedule_of(programs[index]), fault);
      return false;
    }
  }
  const std::vector<timing> times =
      problem->time(rounds, [](double share) { show_progress(fmt::format("timing {:.0f}%", 100 * share)); });
  show_progress("");
  for (std::size_t index = 0; index < programs.size(); ++index) {
    programs[index].tuning = {problem->device(), pantile::detail::format_extents(problem->sizes()),
                              times[index].median};
  }
  // A GPU at its power limit is this noisy, so a smaller gain does not displace the present schedule.
  constexpr double least_gain = 1.02;
  const auto time_of = [](const program& each) { return each.tuning.microseconds; };
  const bool is_beaten = least_gain * time_of(*std::ranges::min_element(programs, {}, time_of)) < times.front().median;
  std::ranges::sort(programs.begin() + (is_beaten ? 0 : 1), programs.end(), {}, time_of);
  for (const program& each : programs) {
    fmt::print("  {:>10.2f} us  {:.3f}x  {}\n", each.tuning.microseconds,
               times.front().median / each.tuning.microseconds, schedule_of(each));
  }
  program fastest = std::move(programs.front());
  programs.erase(programs.begin());
  fastest.candidates = std::move(programs);
  pantile::save_package(output, pantile::package(std::move(fastest)));
  return true;
}

}  // namespace apps
