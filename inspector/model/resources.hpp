// What a kernel uses of a GPU's core, and how many of its workgroups that lets the core hold.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <span>
#include <string>

namespace inspector {

/// As the vendor's compiler reports it. Spills and the stack are for each of the hardware's threads.
struct assembled_kernel {
  int registers = 0;
  int spill_bytes = 0;
  int stack_bytes = 0;
  int static_shared_bytes = 0;  ///< Beside what the launch asks for.
  std::string warning{};
  std::string main_loop{};  ///< Its size, in words; empty if the report does not tell.
};

using assembled_kernels = std::map<std::string, assembled_kernel>;

struct occupancy {
  int workgroups = 0;  ///< On one core at once.
  int subgroups = 0;
  int most_subgroups = 0;
  std::string limit;  ///< What there is too little of for one more.

  /// Each of `limits` is a resource, with the number of workgroups that it has room for.
  static occupancy within(std::span<const std::pair<std::string_view, std::int64_t>> limits, int subgroups_each,
                          int most_subgroups) {
    const auto least =
        static_cast<int>(std::ranges::min(limits, {}, [](const auto& each) { return each.second; }).second);
    occupancy result{least, least * subgroups_each, most_subgroups};
    for (const auto& [name, count] : limits) {
      if (count == least) result.limit += fmt::format("{}{}", result.limit.empty() ? "" : " and ", name);
    }
    return result;
  }
};

}  // namespace inspector
