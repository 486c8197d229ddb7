// The times in a log, from MLIR's --mlir-timing or LLVM's -time-passes, and the runs of passes that they belong to.
//
// A report names passes by class, and has one row for all the functions that a pass ran on:
//
//   0.0015 (  7.8%)  'func.func' Pipeline
//   0.0008 (  4.1%)    CSE
#pragma once

#include "search.hpp"
#include "tokens.hpp"

#include <cmath>
#include <map>

namespace inspector {

struct timing_row {
  std::string class_name;
  std::string op;  ///< Of the pipeline that it is in; empty in LLVM's reports.
  double seconds = 0;
};

/// The rows of one report, which starts at `text`. Of several columns the last is the wall time.
inline void read_report(std::string_view text, bool is_llvm, std::vector<timing_row>& rows) {
  constexpr int most_heading_lines = 8;
  std::vector<std::pair<std::size_t, std::string_view>> pipelines;
  for (int skipped = 0; !text.empty() && skipped < most_heading_lines;) {
    const std::string_view line = take_line(text);
    const std::size_t share = line.rfind("%)");
    if (share == std::string_view::npos) {
      ++skipped;
      continue;
    }
    const std::string_view times = trimmed(line.substr(0, line.rfind('(', share)));
    const double seconds = std::strtod(std::string(times.substr(times.rfind(' ') + 1)).c_str(), nullptr);
    const std::size_t depth = indent_of(line.substr(share + 2));
    std::string_view name = trimmed(line.substr(share + 2));
    if (name == "Total") return;
    while (!pipelines.empty() && pipelines.back().first >= depth) pipelines.pop_back();
    if (name.ends_with("' Pipeline") && name != "'any' Pipeline")
      pipelines.emplace_back(depth, between(name, "'", "'"));
    if (name.ends_with("' Pipeline") || name.starts_with("Pipeline Collection") || name.starts_with("(A) ") ||
        name == "root" || name == "Rest" || !std::isfinite(seconds) || seconds < 0)
      continue;
    // LLVM numbers the second and later places of a pass in its pipeline.
    if (is_llvm) name = name.substr(0, name.rfind(" #"));
    const auto known = is_llvm ? std::ranges::find(rows, name, &timing_row::class_name) : rows.end();
    if (known != rows.end()) {
      known->seconds += seconds;
    } else {
      const std::string_view op = is_llvm ? "" : pipelines.empty() ? "builtin.module" : pipelines.back().second;
      rows.push_back({std::string(name), std::string(op), seconds});
    }
  }
}

inline std::vector<timing_row> timing_rows_in(std::string_view log) {
  std::vector<timing_row> rows;
  for (const std::string_view title : {"Execution time report", "Pass execution timing report"}) {
    for (std::size_t at = 0; (at = find_words(log, title, at)) != std::string_view::npos; ++at)
      read_report(log.substr(at), title.starts_with("Pass"), rows);
  }
  return rows;
}

struct pass_run {
  std::string_view class_name;
  std::string_view op;
  std::string_view symbol;
};

/// A row's time stands at the first of the `runs` that it covers, and the others have no `runs`.
struct run_time {
  double seconds = 0;
  int runs = 0;
};

/// A pass that is in a pipeline several times has as many rows. They go to its runs in order, and only if the counts
/// agree: a pipeline that is repeated until nothing changes leaves no way to tell.
inline std::vector<run_time> times_of(const std::vector<pass_run>& runs, const std::vector<timing_row>& rows) {
  std::vector<run_time> times(runs.size());
  if (rows.empty()) return times;
  using place = std::pair<std::string_view, std::string_view>;
  std::map<std::string_view, int> rows_of_class;
  for (const timing_row& row : rows) ++rows_of_class[row.class_name];
  const auto place_of = [&](std::string_view class_name, std::string_view op) {
    return place(class_name, rows_of_class[class_name] == 1 ? "" : op == "module" ? "builtin.module" : op);
  };
  std::map<place, std::vector<double>> seconds;
  for (const timing_row& row : rows) seconds[place_of(row.class_name, row.op)].push_back(row.seconds);
  std::map<place, std::map<std::string_view, std::vector<std::size_t>>> numbers;
  for (std::size_t number = 0; number < runs.size(); ++number)
    numbers[place_of(runs[number].class_name, runs[number].op)][runs[number].symbol].push_back(number);

  for (const auto& [where, by_symbol] : numbers) {
    const std::vector<double>& own = seconds[where];
    const auto has_all = [&](const auto& each) { return each.second.size() == own.size(); };
    if (own.size() != 1 && !std::ranges::all_of(by_symbol, has_all)) continue;
    for (std::size_t row = 0; row < own.size(); ++row) {
      std::size_t first = runs.size();
      int count = 0;
      for (const auto& [symbol, each] : by_symbol) {
        first = std::min(first, each[row]);
        count += own.size() == 1 ? static_cast<int>(each.size()) : 1;
      }
      times[first] = {own[row], count};
    }
  }
  return times;
}

}  // namespace inspector
