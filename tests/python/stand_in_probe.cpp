// Lets ctypes reach the stand-in for NVIDIA's driver. Loading this loads that too, under the driver's own name.
#include "../runtime/stand_in_cuda.hpp"

using stand_in::state;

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
}
