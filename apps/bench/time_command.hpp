// Checks packages and then times them, each against the vendor's library where that has an equal.
#pragma once

#include <nlohmann/json.hpp>

#include "checked_runs.hpp"

namespace apps {

class benchmark {
 public:
  benchmark(std::string shape, int rounds) : shape_(std::move(shape)), rounds_(rounds) {}

  /// Neighbouring packages for one problem are timed together. Returns false if any gave wrong numbers.
  bool run(const std::vector<std::string>& paths) {
    const auto key = [](const entry& each) { return each.compiled.target() + problem_name(each.compiled); };
    speeds_.clear();
    std::vector<entry> same;
    for (const std::string& path : paths) {
      entry next{path, pantile::load_package(path)};
      if (!same.empty() && key(same.front()) != key(next)) measure(std::exchange(same, {}));
      same.push_back(std::move(next));
    }
    measure(same);
    if (speeds_.size() > 1) {
      double logarithms = 0;
      for (const double speed : speeds_) logarithms += std::log(speed);
      fmt::print("Each problem's first package, against its fastest peer: geometric mean {:.3f}x, least {:.3f}x\n",
                 std::exp(logarithms / static_cast<double>(speeds_.size())), std::ranges::min(speeds_));
    }
    return all_right_;
  }

  [[nodiscard]] nlohmann::ordered_json report() const {
    return {{"device", device_}, {"rounds", rounds_}, {"rows", rows_}};
  }

 private:
  struct entry {
    std::string path;
    pantile::package compiled;
  };

  struct variant {
    std::string name;
    std::string detail;
    std::string fault{};
  };

  void measure(const std::vector<entry>& entries) {
    const pantile::package& first = entries.front().compiled;
    const std::unique_ptr<device_problem> problem = open_problem(first, {.shape = shape_});
    if (std::exchange(device_, problem->device()) != problem->device()) {
      fmt::print("{}: medians of {} interleaved rounds, on random inputs\n", device_, rounds_);
    }
    fmt::print("{}\n", problem_name(first));
    result_checker checker(first, *problem);
    std::vector<variant> variants;
    if (!has_reference(first)) fmt::print("  no reference: the packages are checked only against each other\n");
    for (const auto& add_peer : problem->peers(first)) {
      try {
        if (!has_reference(first)) break;
        const device_problem::peer_info peer = add_peer();
        variants.push_back({peer.name, peer.version, peer.unchecked.empty() ? checker.fault_of(variants.size()) : ""});
      } catch (const pantile::error& missing) {
        if (missing.why() != pantile::error::cause::refused) throw;
        fmt::print("  no peer: {}\n", missing.what());
      }
    }
    const std::size_t peers = variants.size();
    for (const entry& each : entries) {
      problem->add(each.compiled);
      const std::string schedule = schedule_of(each.compiled.detail_contents());
      variants.push_back({each.path, schedule, checker.fault_of(variants.size(), schedule)});
      all_right_ &= variants.back().fault.empty();
    }
    const std::vector<timing> times = problem->time(rounds_, {});
    const double best = peers > 0 ? std::ranges::min(std::span(times).first(peers), {}, &timing::median).median : 0;
    if (peers > 0) speeds_.push_back(best / times[peers].median);
    for (std::size_t index = 0; index < variants.size(); ++index) {
      add_row(first, variants[index], times[index], best / times[index].median);
    }
  }

  void add_row(const pantile::package& compiled, const variant& who, const timing& time, double speed) {
    const double spread = 100 * (time.upper_quartile - time.lower_quartile) / time.median;
    fmt::print("  {:>10.2f} us  spread {:>4.1f}%  {:>6}  {} ({}){}\n", time.median, spread,
               speed > 0 ? fmt::format("{:.3f}x", speed) : "", who.name, who.detail,
               who.fault.empty() ? "" : "  OUTSIDE TOLERANCE: " + who.fault);
    rows_.push_back({{"problem", problem_name(compiled)},
                     {"device", device_},
                     {"contender", who.name},
                     {"detail", who.detail},
                     {"median_us", time.median},
                     {"lower_quartile_us", time.lower_quartile},
                     {"upper_quartile_us", time.upper_quartile},
                     {"speed_against_peer", speed > 0 ? nlohmann::ordered_json(speed) : nullptr},
                     {"fault", who.fault}});
  }

  std::string shape_;
  int rounds_;
  std::string device_;
  bool all_right_ = true;
  std::vector<double> speeds_;
  nlohmann::ordered_json rows_ = nlohmann::ordered_json::array();
};

}  // namespace apps
