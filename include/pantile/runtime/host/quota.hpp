// How many processors' worth of time a container gives this process, by the kernel's documents on control groups.
#pragma once

#include <pantile/core/text.hpp>

#include <filesystem>
#include <fstream>

namespace pantile::detail::cpu {

/// The tightest limit on the process's group and on those around it, rounded up. Empty if there is none. Threads beyond
/// it would use up each period early, and then all wait for the next.
inline std::optional<std::int64_t> processor_quota(const std::filesystem::path& root = "/") {
  std::optional<std::int64_t> least;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is "NUMBER:CONTROLLERS:PATH". Version 2 lists no controllers.
  for (std::string number, controllers, path;
       std::getline(std::getline(std::getline(groups, number, ':'), controllers, ':'), path);) {
    if (!controllers.empty() && std::ranges::count(split(controllers, ","), "cpu") == 0) continue;
    for (std::filesystem::path group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      const std::filesystem::path folder = root / "sys/fs/cgroup" / controllers / group;
      std::int64_t quota = 0;
      std::int64_t period = 0;
      std::ifstream(folder / (controllers.empty() ? "cpu.max" : "cpu.cfs_quota_us")) >> quota >> period;
      if (!controllers.empty()) std::ifstream(folder / "cpu.cfs_period_us") >> period;
      if (quota > 0 && period > 0) least = std::min(divide_up(quota, period), least.value_or(quota));
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace pantile::detail::cpu
