// A stand-in for libcuda.so.1, written from the descriptions and numbers in cuda.h.
#include "stand_in_cuda.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>

namespace {

using stand_in::state;
using pointer = std::uint64_t;

constexpr int invalid_value = 1;
constexpr int invalid_context = 201;

/// The start of a CUlaunchConfig.
struct launch_configuration {
  std::array<unsigned, 7> grid_block_and_shared_bytes;
  void* stream;
};

/// A context, a stream and a pool are each the address of their GPU's number.
std::array<int, 2> contexts{0, 1};
std::array<int, 2> streams{0, 1};
std::vector<int*> context_stack;
std::deque<std::string> functions;

int current_device() { return *context_stack.at(context_stack.size() - 1); }

template <class T, class Value>
int give(T* place, Value value) {
  *place = static_cast<T>(value);
  return 0;
}

void trim(std::size_t kept) {
  state().pool_reserved = std::max(state().pool_in_use, std::min(state().pool_reserved, kept));
}

}  // namespace

stand_in::records& stand_in::state() {
  static records all;
  return all;
}

const void* stand_in::allocate(int device, std::size_t bytes, memory_kind kind) {
  static pointer next = 0;
  next += pointer{1} << 36U;
  state().memory[next] = {device, bytes, kind};
  return reinterpret_cast<const void*>(next);
}

void* stand_in::stream_of(int device) { return &streams.at(device); }
void stand_in::synchronise() { trim(state().release_threshold); }

extern "C" {

int cuDeviceGetCount(int* count) { return give(count, contexts.size()); }
int cuGetErrorString(int /*error*/, const char** text) { return give(text, "an error of the stand-in"); }

int cuDeviceGetName(char* name, int length, int device) {
  const std::string text = "stand-in " + std::to_string(device);
  name[text.copy(name, length - 1)] = '\0';
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const std::map<int, int> known{{16, 132}, {75, 9}, {76, 0}};  // Multiprocessors, and the compute capability.
  return known.contains(attribute) ? give(value, known.at(attribute)) : invalid_value;
}

int cuDevicePrimaryCtxRetain(int** context, int device) { return give(context, &contexts.at(device)); }
int cuCtxGetCurrent(int** context) { return give(context, context_stack.empty() ? nullptr : context_stack.back()); }
int cuCtxGetDevice(int* device) { return context_stack.empty() ? invalid_context : give(device, current_device()); }

int cuCtxPushCurrent_v2(int* context) {
  context_stack.push_back(context);
  return give(&state().context_depth, context_stack.size());
}

int cuCtxPopCurrent_v2(int** context) {
  if (context_stack.empty()) return invalid_context;
  *context = context_stack.back();
  context_stack.pop_back();
  return give(&state().context_depth, context_stack.size());
}

int cuStreamGetCtx(const int* stream, int** context) {
  return stream == nullptr ? cuCtxGetCurrent(context) : give(context, &contexts.at(*stream));
}

int cuPointerGetAttribute(int* value, int attribute, pointer address) {
  auto found = state().memory.upper_bound(address);
  if (found == state().memory.begin()) return invalid_value;
  const auto& [start, held] = *--found;
  if (address - start >= held.bytes) return invalid_value;
  switch (attribute) {
    case 2: return give(value, held.kind == stand_in::memory_kind::pinned ? 1 : 2);  // Host or device memory.
    case 8: return give(value, held.kind == stand_in::memory_kind::managed);
    case 9: return give(value, held.device);
    default: return invalid_value;
  }
}

int cuModuleLoadDataEx(int** module) { return cuCtxGetCurrent(module); }

int cuModuleGetFunction(std::string** function, int* /*module*/, const char* name) {
  state().symbols_found.emplace_back(name);
  return give(function, &functions.emplace_back(name));
}

int cuOccupancyMaxActiveClusters(int* count) { return give(count, 16); }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* count) { return give(count, 1); }

int cuLaunchKernelEx(const launch_configuration* configuration, const std::string* function, void* const* parameters) {
  stand_in::launch& next =
      state().launches.emplace_back(stand_in::launch{current_device(), *function, {}, 0, configuration->stream});
  for (std::size_t index = 0; index < state().pointer_count; ++index)
    next.pointers.push_back(*static_cast<const pointer*>(parameters[index]));
  return give(&next.extent, *static_cast<const std::int32_t*>(parameters[state().pointer_count]));
}

int cuMemAlloc_v2(pointer* address, std::size_t bytes) {
  return give(address, reinterpret_cast<pointer>(stand_in::allocate(current_device(), bytes)));
}

int cuMemFree_v2(pointer address) { return state().memory.erase(address) == 1 ? 0 : invalid_value; }
int cuMemPoolCreate(int** pool) { return cuCtxGetCurrent(pool); }
int cuMemPoolDestroy() { return give(&state().pool_reserved, state().pool_in_use); }

int cuMemPoolSetAttribute(int* /*pool*/, int attribute, const std::uint64_t* value) {
  return attribute == 4 ? give(&state().release_threshold, *value) : invalid_value;
}

int cuMemPoolTrimTo(int* /*pool*/, std::size_t kept) {
  trim(kept);
  return 0;
}

int cuMemAllocFromPoolAsync(pointer* address, std::size_t bytes) {
  state().pool_in_use += bytes;
  state().pool_reserved = std::max(state().pool_reserved, state().pool_in_use);
  return cuMemAlloc_v2(address, bytes);
}

int cuMemFreeAsync(pointer address) {
  state().pool_in_use -= state().memory.at(address).bytes;
  return cuMemFree_v2(address);
}

// These have no effect that the tests look at. Under x86-64's convention, a function may leave out trailing parameters.
int cuInit() { return 0; }
int cuModuleUnload() { return 0; }
int cuFuncSetAttribute() { return 0; }
int cuMemsetD8Async() { return 0; }
int cuMemcpyHtoDAsync_v2() { return 0; }
int cuMemcpyDtoHAsync_v2() { return 0; }
int cuMemcpyDtoDAsync_v2() { return 0; }
int cuMemcpy2DAsync_v2() { return 0; }
int cuStreamQuery() { return 0; }
int cuTensorMapEncodeTiled() { return 0; }
}
