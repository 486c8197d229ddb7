// The part of the CUDA driver API (12.0 and later) that the runtime calls, declared here so that no toolkit is needed.
#pragma once

#include <pantile/runtime/shared_library.hpp>

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

namespace pantile::detail::cuda {

using status = int;
using address = std::uint64_t;
using opaque = void*;

// Values from cuda.h.
inline constexpr status not_ready = 600;
inline constexpr int device_multiprocessors = 16;
inline constexpr int device_major = 75;
inline constexpr int device_minor = 76;
inline constexpr int function_dynamic_shared_bytes = 8;
inline constexpr int jit_error_log = 5;
inline constexpr int jit_error_log_bytes = 6;
inline constexpr int launch_cluster_size = 4;
inline constexpr int launch_overlaps_predecessor = 6;
inline constexpr int pointer_memory_type = 2;
inline constexpr int pointer_is_managed = 8;
inline constexpr int pointer_device = 9;
inline constexpr int memory_on_device = 2;
inline constexpr int pool_release_threshold = 4;
inline constexpr unsigned stream_non_blocking = 1;
inline constexpr int capture_thread_local = 1;
inline constexpr status graph_update_failed = 910;

struct launch_attribute {
  int id = 0;
  alignas(8) std::array<unsigned, 16> value{};
};

struct launch_configuration {
  std::array<unsigned, 3> grid{1, 1, 1};
  std::array<unsigned, 3> block{1, 1, 1};
  unsigned shared_bytes = 0;
  opaque stream = nullptr;
  const launch_attribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct kernel_node {
  opaque function = nullptr;
  std::array<unsigned, 3> grid{1, 1, 1};
  std::array<unsigned, 3> block{1, 1, 1};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  std::array<opaque, 3> unused{};
};

/// CUgraphExecUpdateResultInfo.
struct update_result {
  int cause = 0;
  std::array<opaque, 2> nodes{};
};

struct rows_copy {
  struct side {
    std::size_t x = 0;
    std::size_t y = 0;
    int memory_type = memory_on_device;
    const void* host = nullptr;
    address device = 0;
    opaque texture = nullptr;
    std::size_t pitch = 0;
  };
  side from;
  side to;
  std::size_t row_bytes = 0;
  std::size_t rows = 0;
};

struct pool_properties {
  int allocation_type = 1;  // Pinned.
  int handle_types = 0;
  int location_type = 1;  // A device.
  int device = 0;
  std::array<std::uint64_t, 9> reserved{};
};

struct alignas(64) tensor_map {
  std::array<std::uint64_t, 16> words{};
};

struct driver {
  shared_library library{"NVIDIA's driver", {"libcuda.so.1"}};
  status (*initialize)(unsigned) = library["cuInit"];
  status (*describe_error)(status, const char**) = library["cuGetErrorString"];
  status (*device_count)(int*) = library["cuDeviceGetCount"];
  status (*device_name)(char*, int, int) = library["cuDeviceGetName"];
  status (*device_attribute)(int*, int, int) = library["cuDeviceGetAttribute"];
  status (*retain_primary_context)(opaque*, int) = library["cuDevicePrimaryCtxRetain"];
  status (*current_context)(opaque*) = library["cuCtxGetCurrent"];
  status (*context_device)(int*) = library["cuCtxGetDevice"];
  status (*push_context)(opaque) = library["cuCtxPushCurrent_v2"];
  status (*pop_context)(opaque*) = library["cuCtxPopCurrent_v2"];
  status (*load_module)(opaque*, const void*, unsigned, const int*, void**) = library["cuModuleLoadDataEx"];
  status (*unload_module)(opaque) = library["cuModuleUnload"];
  status (*module_function)(opaque*, opaque, const char*) = library["cuModuleGetFunction"];
  status (*set_function_attribute)(opaque, int, int) = library["cuFuncSetAttribute"];
  status (*resident_clusters)(int*, opaque, const launch_configuration*) = library["cuOccupancyMaxActiveClusters"];
  status (*resident_blocks)(int*, opaque, int, std::size_t) = library["cuOccupancyMaxActiveBlocksPerMultiprocessor"];
  status (*launch)(const launch_configuration*, opaque, void**, void**) = library["cuLaunchKernelEx"];
  status (*allocate)(address*, std::size_t) = library["cuMemAlloc_v2"];
  status (*release)(address) = library["cuMemFree_v2"];
  status (*create_pool)(opaque*, const pool_properties*) = library["cuMemPoolCreate"];
  status (*destroy_pool)(opaque) = library["cuMemPoolDestroy"];
  status (*set_pool_attribute)(opaque, int, void*) = library["cuMemPoolSetAttribute"];
  status (*trim_pool)(opaque, std::size_t) = library["cuMemPoolTrimTo"];
  status (*pointer_attribute)(void*, int, address) = library["cuPointerGetAttribute"];
  status (*stream_context)(opaque, opaque*) = library["cuStreamGetCtx"];
  status (*allocate_in_order)(address*, std::size_t, opaque, opaque) = library["cuMemAllocFromPoolAsync"];
  status (*release_in_order)(address, opaque) = library["cuMemFreeAsync"];
  status (*fill)(address, unsigned char, std::size_t, opaque) = library["cuMemsetD8Async"];
  status (*upload)(address, const void*, std::size_t, opaque) = library["cuMemcpyHtoDAsync_v2"];
  status (*download)(void*, address, std::size_t, opaque) = library["cuMemcpyDtoHAsync_v2"];
  status (*copy)(address, address, std::size_t, opaque) = library["cuMemcpyDtoDAsync_v2"];
  status (*copy_rows)(const rows_copy*, opaque) = library["cuMemcpy2DAsync_v2"];
  status (*query_stream)(opaque) = library["cuStreamQuery"];
  status (*allocate_on_host)(void**, std::size_t) = library["cuMemAllocHost_v2"];
  status (*release_on_host)(void*) = library["cuMemFreeHost"];
  status (*create_stream)(opaque*, unsigned) = library["cuStreamCreate"];
  status (*destroy_stream)(opaque) = library["cuStreamDestroy_v2"];
  status (*begin_capture)(opaque, int) = library["cuStreamBeginCapture_v2"];
  status (*end_capture)(opaque, opaque*) = library["cuStreamEndCapture"];
  status (*capture_state)(opaque, int*, std::uint64_t*, opaque*, const opaque**,
                          std::size_t*) = library["cuStreamGetCaptureInfo_v2"];
  status (*destroy_graph)(opaque) = library["cuGraphDestroy"];
  status (*instantiate)(opaque*, opaque, unsigned long long) = library["cuGraphInstantiateWithFlags"];
  status (*update_instance)(opaque, opaque, update_result*) = library["cuGraphExecUpdate_v2"];
  status (*update_kernel)(opaque, opaque, const kernel_node*) = library["cuGraphExecKernelNodeSetParams_v2"];
  status (*launch_instance)(opaque, opaque) = library["cuGraphLaunch"];
  status (*destroy_instance)(opaque) = library["cuGraphExecDestroy"];
  status (*encode_tensor_map)(tensor_map*, int, unsigned, address, const std::uint64_t*, const std::uint64_t*,
                              const unsigned*, const unsigned*, int, int, int, int) = library["cuTensorMapEncodeTiled"];

  driver() { check(initialize(0), "start"); }

  void check(status result, std::string_view action) const {
    if (result == 0) return;
    const char* text = nullptr;
    describe_error(result, &text);
    // Codes from 700 to 799 report what a kernel did; the rest concern the machine or the caller's arguments.
    throw error(result / 100 == 7 ? error::cause::internal : error::cause::refused,
                fmt::format("CUDA could not {}: {} (error {})", action, text == nullptr ? "unknown" : text, result));
  }

  [[nodiscard]] int attribute(int which, int device) const {
    int value = 0;
    check(device_attribute(&value, which, device), "query the device");
    return value;
  }

  [[nodiscard]] int count_devices() const {
    int count = 0;
    check(device_count(&count), "count devices");
    return count;
  }

  /// That of the calling thread's context.
  [[nodiscard]] int current_device() const {
    int device = 0;
    check(context_device(&device), "find the device");
    return device;
  }

  [[nodiscard]] std::string name_of(int device) const {
    std::array<char, 256> name{};
    check(device_name(name.data(), name.size() - 1, device), "query the device");
    return name.data();
  }

  [[nodiscard]] bool is_capturing(opaque stream) const {
    int state = 0;
    check(capture_state(stream, &state, nullptr, nullptr, nullptr, nullptr), "query the stream");
    return state != 0;
  }

  /// Waits for the stream's work, or only until `is_far_enough`. It polls, since the driver's own wait has no time-out.
  void wait(opaque stream, const std::function<bool()>& is_far_enough = {}) const {
    constexpr std::chrono::seconds patience(60);
    const auto deadline = std::chrono::steady_clock::now() + patience;
    status result = query_stream(stream);
    for (; result == not_ready; result = query_stream(stream)) {
      if (is_far_enough && is_far_enough()) return;
      if (std::chrono::steady_clock::now() > deadline) fail("the GPU did not finish within {} s", patience.count());
      std::this_thread::yield();
    }
    check(result, "finish the work");
  }
};

inline const driver& api() {
  static const driver instance;
  return instance;
}

/// Makes a context current for a while, and then restores the caller's.
class context_scope {
 public:
  explicit context_scope(opaque context) { api().check(api().push_context(context), "enter its context"); }
  context_scope(const context_scope&) = delete;
  context_scope& operator=(const context_scope&) = delete;
  ~context_scope() {
    opaque left = nullptr;
    pop_(&left);
  }

 private:
  status (*pop_)(opaque*) = api().pop_context;
};

using owned = std::unique_ptr<void, std::function<void(opaque)>>;

/// Has `destroy` called on a handle of `context`, in that context.
template <class Handle>
owned own(opaque context, Handle handle, status (*destroy)(Handle)) {
  return {reinterpret_cast<opaque>(handle), [context, destroy](opaque held) {
            if (api().push_context(context) != 0) return;  // The driver has shut down and freed everything.
            destroy(reinterpret_cast<Handle>(held));
            opaque left = nullptr;
            api().pop_context(&left);
          }};
}

inline bool is_hopper(int device) {
  return api().attribute(device_major, device) == 9 && api().attribute(device_minor, device) == 0;
}

inline opaque primary_context(int device) {
  if (const int count = api().count_devices(); device < 0 || device >= count)
    refuse("there is no CUDA device {}; the driver numbers its {} from 0", device, count);
  opaque context = nullptr;
  api().check(api().retain_primary_context(&context, device), "create a context");
  return context;
}

/// The calling thread's context, or else the primary one of the first Hopper GPU.
inline opaque usable_context() {
  opaque context = nullptr;
  api().check(api().current_context(&context), "find the current context");
  if (context != nullptr) return context;
  const int count = api().count_devices();
  int device = 0;
  while (device < count && !is_hopper(device)) ++device;
  return primary_context(device < count ? device : 0);
}

/// The GPU whose own memory `pointer` is in. There is none for host and managed memory, which any GPU can reach.
inline std::optional<int> device_holding(address pointer) {
  const auto attribute = [&](int which) {
    int value = 0;
    return api().pointer_attribute(&value, which, pointer) == 0 ? std::optional(value) : std::nullopt;
  };
  if (attribute(pointer_memory_type) != memory_on_device || attribute(pointer_is_managed) != 0) return std::nullopt;
  return attribute(pointer_device);
}

/// The default streams belong to the calling thread's context.
inline std::optional<int> device_of_stream(opaque stream) {
  opaque context = nullptr;
  if (api().stream_context(stream, &context) != 0) return std::nullopt;
  const context_scope scope(context);
  return api().current_device();
}

}  // namespace pantile::detail::cuda
