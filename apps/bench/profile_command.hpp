// Times each kernel of a program where it stands, in whole runs, so that it finds the caches as the others leave them.
#pragma once

#include <pantile/trace/kernel_profile.hpp>

#include "checked_runs.hpp"

namespace apps {

using pantile::detail::kernel_profile;
using pantile::detail::profiled_kernel;

/// `times` has the microseconds of each launch that ran, by its position in the program, or is empty.
inline kernel_profile list_kernels(const pantile::detail::program& contents, const pantile::extents& sizes,
                                   const launch_times& times) {
  const pantile::detail::sized_program sized(contents, sizes);
  kernel_profile profile;
  for (const std::size_t launch : pantile::detail::chosen_launches(contents, sized)) {
    const pantile::detail::kernel_info& kernel = contents.kernels[launch];
    auto row = std::ranges::find(profile.kernels, kernel.name, &profiled_kernel::name);
    if (row == profile.kernels.end()) {
      row = profile.kernels.insert(row, {kernel.name});
      for (const int buffer : kernel.buffers)
        row->bytes += static_cast<std::int64_t>(sized.buffers[buffer].dense_bytes());
    }
    ++row->launches;
    if (times.contains(launch)) row->microseconds += times.at(launch);
  }
  return profile;
}

/// Each launch gets its median over the rounds. Some more come first, to load the code and to fill the caches.
inline kernel_profile measure_kernels(const pantile::package& compiled, const problem_source& source, int rounds) {
  constexpr int warming = 2;
  const std::unique_ptr<device_problem> problem = open_problem(compiled, source);
  problem->add(compiled);
  problem->results_of(0);
  std::map<std::size_t, std::vector<double>> samples;
  status_line status;
  for (int round = -warming; round < rounds; ++round) {
    status.show(fmt::format("timing run {} of {}", round + warming + 1, rounds + warming));
    for (const auto& [launch, microseconds] : problem->time_launches(0)) {
      if (round >= 0) samples[launch].push_back(microseconds);
    }
  }
  launch_times medians;
  for (auto& [launch, each] : samples) {
    std::ranges::sort(each);
    medians[launch] = each[each.size() / 2];
  }
  kernel_profile profile = list_kernels(compiled.detail_contents(), problem->sizes(), medians);
  if (!medians.empty()) profile.device = problem->device();
  return profile;
}

/// `planned` is what the compiler said of the same program.
inline void add_sources(kernel_profile& profile, const kernel_profile& planned) {
  for (profiled_kernel& each : profile.kernels) {
    const auto same = std::ranges::find(planned.kernels, each.name, &profiled_kernel::name);
    if (same == planned.kernels.end())
      pantile::detail::refuse("it has no kernel {}, so it is of another compilation", each.name);
    each.sources = same->sources;
  }
}

/// Prints the slowest first, or with no times in the order of their launches. `json` is a file, or empty.
inline void deliver_profile(kernel_profile profile, const std::string& json) {
  using pantile::detail::with_prefix;
  if (!json.empty()) pantile::detail::write_file(json, pantile::detail::encode_picture(profile) + '\n');
  const bool is_timed = !profile.device.empty();
  if (is_timed) std::ranges::sort(profile.kernels, std::greater(), &profiled_kernel::microseconds);
  std::size_t width = std::string_view("kernel").size();
  int launches = 0;
  for (const profiled_kernel& each : profile.kernels)
    width = std::max(width, each.name.size()), launches += each.launches;
  fmt::print("{:<{}} {:>8} {:>10}{}  source\n", "kernel", width, "launches", "bytes each",
             is_timed ? fmt::format(" {:>10} {:>6} {:>8}", "us each", "share", "GB/s") : "");
  for (const profiled_kernel& each : profile.kernels) {
    const auto bytes = static_cast<double>(each.bytes);
    const double one = each.microseconds / each.launches;
    const std::string time = !is_timed
                                 ? ""
                                 : fmt::format(" {:>10.1f} {:>5.1f}% {:>8.1f}", one,
                                               100 * each.microseconds / profile.microseconds(), bytes / one / 1000);
    const std::string line = fmt::format("{:<{}} {:>8} {:>10}{}  {} {}", each.name, width, each.launches,
                                         with_prefix(bytes) + "B", time, each.place(), each.ops());
    fmt::print("{}\n", pantile::detail::trimmed(line));
  }
  fmt::print("{} launch{} of {} kernel{}{}\n", launches, launches == 1 ? "" : "es", profile.kernels.size(),
             profile.kernels.size() == 1 ? "" : "s",
             is_timed ? fmt::format(" took {:.1f} us on {}", profile.microseconds(), profile.device) : "");
}

/// For the inspector. `recorded` is what the trace at `path` holds.
inline void attach_profile(const kernel_profile& profile, const std::string& path,
                           const pantile::detail::trace& recorded) {
  pantile::detail::trace_writer(path).attach(recorded.passes.size() - 1, {{kernel_profile::kind, profile}});
}

/// The trace, if one is named, gives the source ops and gets the times.
inline void profile_package(const pantile::package& compiled, const problem_source& source, int rounds,
                            const std::string& trace, const std::string& json) {
  using namespace pantile::detail;
  if (trace.empty()) return deliver_profile(measure_kernels(compiled, source, rounds), json);
  const auto recorded = read_trace(trace);
  const std::optional<kernel_profile> planned = concerning(trace, [&] { return profile_in(recorded); });
  if (!planned || recorded.truncated || recorded.program != compiled.name() || recorded.target != compiled.target())
    refuse("{}: it is no whole trace of the compilation of {} for {}", trace, compiled.name(), compiled.target());
  kernel_profile profile = measure_kernels(compiled, source, rounds);
  concerning(trace, [&] { add_sources(profile, *planned); });
  deliver_profile(profile, json);
  attach_profile(profile, trace, recorded);
}

}  // namespace apps
