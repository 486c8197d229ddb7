// A stand-in for libcuda.so.1, written from the descriptions and numbers in cuda.h.
#include "stand_in_cuda.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <list>

namespace {

using stand_in::state;
using pointer = std::uint64_t;

constexpr int invalid_value = 1;
constexpr int invalid_context = 201;
constexpr int capture_unsupported = 900;
constexpr int update_failure = 910;

/// The start of a CUlaunchConfig.
struct launch_configuration {
  std::array<unsigned, 7> grid_block_and_shared_bytes;
  void* stream;
};

/// The start of a CUDA_KERNEL_NODE_PARAMS_v2.
struct kernel_parameters {
  const std::string* function;
  std::array<unsigned, 7> grid_block_and_shared_bytes;
  void* const* parameters;
};

/// A launch, or with no symbol a copy of four bytes to the host.
struct node {
  stand_in::launch kernel;
  void* destination = nullptr;
};

/// A chain. Its nodes are named by their positions from 1, which an executable graph shares with its original.
struct graph {
  std::vector<node> nodes;
  std::uintptr_t last = 0;
};

/// A context, a stream and a pool are each the address of their GPU's number.
std::array<int, 2> contexts{0, 1};
std::array<int, 2> streams{0, 1};
std::vector<int*> context_stack;
std::deque<std::string> functions;
std::deque<int> created_streams;
std::list<graph> graphs;
std::map<const void*, graph*> capturing;
std::deque<std::vector<std::uint32_t>> pinned;

int current_device() { return *context_stack.at(context_stack.size() - 1); }

template <class T, class Value>
int give(T* place, const Value& value) {
  *place = static_cast<T>(value);
  return 0;
}

void trim(std::size_t kept) {
  state().pool_reserved = std::max(state().pool_in_use, std::min(state().pool_reserved, kept));
}

stand_in::launch read_launch(const std::string& function, void* const* parameters) {
  stand_in::launch next{current_device(), function};
  for (std::size_t index = 0; index < state().pointer_count; ++index)
    next.pointers.push_back(*static_cast<const pointer*>(parameters[index]));
  next.extent = *static_cast<const std::int32_t*>(parameters[state().pointer_count]);
  return next;
}

/// Does it at once, unless the stream is being captured.
int queue(node work, void* stream) {
  if (capturing.contains(stream)) {
    capturing[stream]->nodes.push_back(std::move(work));
    return give(&capturing[stream]->last, capturing[stream]->nodes.size());
  }
  work.kernel.stream = stream;
  if (work.destination == nullptr) state().launches.push_back(std::move(work.kernel));
  if (work.destination != nullptr) std::memcpy(work.destination, &state().word_on_device, sizeof(std::uint32_t));
  return 0;
}

}  // namespace

std::function<void()> stand_in::capture(void* stream, const std::function<void()>& work) {
  const graph* captured = capturing[stream] = &graphs.emplace_back();
  work();
  capturing.erase(stream);
  return [=] {
    for (const node& each : captured->nodes) queue(each, stream);
  };
}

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
  return queue({read_launch(*function, parameters)}, configuration->stream);
}

int cuMemcpyDtoHAsync_v2(void* to, pointer /*from*/, std::size_t bytes, void* stream) {
  return bytes == sizeof(std::uint32_t) ? queue({.destination = to}, stream) : 0;
}

int cuStreamCreate(int** stream) { return give(stream, &created_streams.emplace_back(current_device())); }
int cuStreamQuery(void* stream) { return capturing.contains(stream) ? capture_unsupported : 0; }

int cuStreamBeginCapture_v2(void* stream) {
  return stream != nullptr && capturing.emplace(stream, &graphs.emplace_back()).second ? 0 : capture_unsupported;
}

int cuStreamEndCapture(void* stream, graph** captured) { return give(captured, capturing.extract(stream).mapped()); }

int cuStreamGetCaptureInfo_v2(void* stream, int* status, void* /*id*/, void* /*graph*/, const std::uintptr_t** last,
                              std::size_t* count) {
  if (capturing.contains(stream) && last != nullptr) give(last, &capturing[stream]->last), give(count, 1);
  return give(status, capturing.contains(stream));
}

int cuGraphInstantiateWithFlags(graph** instance, const graph* original) {
  ++state().instantiations;
  return give(instance, &graphs.emplace_back(*original));
}

int cuGraphExecUpdate_v2(graph* instance, const graph* other) {
  if (state().refuses_graph_updates || instance->nodes.size() != other->nodes.size()) return update_failure;
  ++state().graph_updates;
  return give(instance, *other);
}

int cuGraphExecKernelNodeSetParams_v2(graph* instance, std::uintptr_t number, const kernel_parameters* given) {
  ++state().kernel_updates;
  return give(&instance->nodes.at(number - 1).kernel, read_launch(*given->function, given->parameters));
}

int cuGraphLaunch(const graph* instance, void* stream) {
  ++state().graph_launches;
  for (const node& each : instance->nodes) queue(each, stream);
  return 0;
}

int cuGraphDestroy(const graph* own) {
  return graphs.remove_if([&](const graph& each) { return &each == own; }) == 1 ? 0 : invalid_value;
}
int cuGraphExecDestroy(const graph* own) { return cuGraphDestroy(own); }
int cuMemAllocHost_v2(void** start, std::size_t bytes) {
  return give(start, pinned.emplace_back((bytes + 3) / 4, 0xa5a5a5a5).data());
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
  // As a real pool does, it gives out again what it has got back.
  const auto freed = state().pool_freed.find(bytes);
  if (freed == state().pool_freed.end()) return cuMemAlloc_v2(address, bytes);
  *address = state().pool_freed.extract(freed).mapped();
  state().memory[*address] = {current_device(), bytes};
  return 0;
}

int cuMemFreeAsync(pointer address) {
  state().pool_in_use -= state().memory.at(address).bytes;
  state().pool_freed.emplace(state().memory.at(address).bytes, address);
  return cuMemFree_v2(address);
}

// These have no effect that the tests look at. Under x86-64's convention, a function may leave out trailing parameters.
int cuInit() { return 0; }
int cuModuleUnload() { return 0; }
int cuFuncSetAttribute() { return 0; }
int cuMemsetD8Async() { return 0; }
int cuMemcpyHtoDAsync_v2() { return 0; }
int cuMemFreeHost() { return 0; }
int cuMemcpyDtoDAsync_v2() { return 0; }
int cuMemcpy2DAsync_v2() { return 0; }
int cuStreamDestroy_v2() { return 0; }
int cuTensorMapEncodeTiled() { return 0; }
}
