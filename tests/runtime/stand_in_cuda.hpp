// What the tests see of the stand-in for NVIDIA's driver. It has two GPUs, runs no code, and records what it is asked.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace stand_in {

enum class memory_kind : std::uint8_t { device, managed, pinned };

struct allocation {
  int device = 0;
  std::size_t bytes = 0;
  memory_kind kind = memory_kind::device;
};

struct launch {
  int device = 0;
  std::string symbol;
  std::vector<std::uint64_t> pointers;
  std::int32_t extent = 0;
  void* stream = nullptr;
};

struct records {
  std::map<std::uint64_t, allocation> memory;
  std::vector<std::string> symbols_found;
  std::vector<launch> launches;  ///< Of kernels that take `pointer_count` pointers and then one extent.
  std::size_t pointer_count = 0;
  std::size_t pool_in_use = 0;  ///< Over all pools, as is the next.
  std::size_t pool_reserved = 0;
  std::multimap<std::size_t, std::uint64_t> pool_freed;  ///< By size.
  std::size_t release_threshold = 0;
  std::size_t context_depth = 0;
  std::uint32_t word_on_device = 0;  ///< What every copy of four bytes to the host brings.
  int instantiations = 0;
  int graph_updates = 0;
  int kernel_updates = 0;
  int graph_launches = 0;
  bool refuses_graph_updates = false;
};

records& state();
const void* allocate(int device, std::size_t bytes, memory_kind kind = memory_kind::device);
void* stream_of(int device);
/// Captures what `work` queues on `stream`, as an application would, and returns a function that replays it.
std::function<void()> capture(void* stream, const std::function<void()>& work);
/// As cuCtxSynchronize, at which a pool lets go of what exceeds its threshold.
void synchronise();

}  // namespace stand_in
