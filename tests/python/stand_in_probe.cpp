// Lets ctypes reach the stand-ins for NVIDIA's driver and for Level Zero. Loading this loads those too, under the real
// libraries' names.
#include <bit>
#include <cstring>

#include "../gpu/stand_in_level_zero.hpp"
#include "../runtime/stand_in_cuda.hpp"

using stand_in::state;

namespace {

/// Of Level Zero's last launch: its context, device and command list, and then its arguments.
std::vector<std::uint64_t>& level_zero_words() {
  static std::vector<std::uint64_t> words;
  return words;
}

}  // namespace

extern "C" {

void probe_reset(std::size_t pointer_count) {
  state().launches.clear();
  state().pointer_count = pointer_count;
}

const void* probe_allocate(int device, std::size_t bytes) { return stand_in::allocate(device, bytes); }
void* probe_stream_of(int device) { return stand_in::stream_of(device); }
std::size_t probe_launch_count() { return state().launches.size(); }

// These describe the last launch.
int probe_device() { return state().launches.back().device; }
int probe_extent() { return state().launches.back().extent; }
void* probe_stream() { return state().launches.back().stream; }
std::uint64_t probe_pointer(std::size_t position) { return state().launches.back().pointers.at(position); }

void probe_level_zero_reset() {
  level_zero_words().clear();
  stand_in_level_zero::state().play = [](const stand_in_level_zero::kernel_launch& launch) {
    for (void* handle : {launch.context, launch.device, launch.list})
      level_zero_words().push_back(std::bit_cast<std::uint64_t>(handle));
    for (const auto& bytes : launch.arguments)
      std::memcpy(&level_zero_words().emplace_back(), bytes.data(), bytes.size());
  };
}

void* probe_shared_memory(std::size_t bytes) { return stand_in_level_zero::allocate(bytes); }
std::uint64_t probe_level_zero_word(std::size_t position) { return level_zero_words().at(position); }
}
