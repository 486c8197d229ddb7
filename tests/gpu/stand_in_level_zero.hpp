// A Level Zero loader for tests, built against the real header. Its memory is the host's, and the test plays the
// kernels.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace stand_in_level_zero {

struct kernel_launch {
  std::string name;
  std::string build_options;
  void* context = nullptr;
  void* device = nullptr;
  void* list = nullptr;
  std::uint32_t group_size = 0;
  std::uint32_t groups = 0;
  std::vector<std::vector<std::byte>> arguments;
};

struct driver {
  std::string commands;  ///< A word for each, in order.
  int allocations = 0;
  int live_objects = 0;
  std::string build_error;  ///< If there is one, builds fail with it.
  std::function<void(const kernel_launch&)> play;
};

driver& state();
/// Unified shared memory, as the caller's own.
void* allocate(std::size_t bytes);

}  // namespace stand_in_level_zero
