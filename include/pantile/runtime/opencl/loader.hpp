// The part of OpenCL (2.1 and later) that the runtime calls, through the ICD loader, and the devices that it finds.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/runtime/shared_library.hpp>

#include <algorithm>
#include <array>
#include <memory>
#include <span>

namespace pantile::detail::opencl {

using status = std::int32_t;
using opaque = void*;
using owned = std::unique_ptr<void, status (*)(opaque)>;
using query = status (*)(opaque, unsigned, std::size_t, void*, std::size_t*);

// Values from cl.h.
inline constexpr std::uint64_t type_cpu = 2;
inline constexpr std::uint64_t type_gpu = 4;
inline constexpr std::uint64_t type_any = 0xffffffff;
inline constexpr unsigned device_type = 0x1000;
inline constexpr unsigned device_name = 0x102b;
inline constexpr unsigned device_extensions = 0x1030;
inline constexpr unsigned device_platform = 0x1031;
inline constexpr unsigned device_languages = 0x105b;
inline constexpr unsigned queue_context = 0x1090;
inline constexpr unsigned queue_device = 0x1091;
inline constexpr unsigned queue_properties = 0x1093;
inline constexpr std::uint64_t queue_out_of_order = 1;
inline constexpr std::uint64_t queue_profiling = 2;
inline constexpr std::uint64_t memory_read_write = 1;
inline constexpr unsigned memory_size = 0x1102;
inline constexpr unsigned memory_host_pointer = 0x1103;
inline constexpr unsigned memory_parent = 0x1107;
inline constexpr unsigned memory_offset = 0x1108;
inline constexpr unsigned build_log = 0x1183;
inline constexpr unsigned event_status = 0x11d3;
inline constexpr unsigned command_start = 0x1282;
inline constexpr unsigned command_end = 0x1283;

/// The first release of intel/compute-runtime that lists SPIR-V 1.4.
inline constexpr std::string_view least_driver = "25.27";

struct loader {
  using size = std::size_t;
  /// Every command ends with the events to wait for, and the place for its own.
  template <class... Leading>
  using command = status (*)(opaque, Leading..., unsigned, const opaque*, opaque*);

  shared_library library{"OpenCL's loader", {"libOpenCL.so.1"}};
  status (*platforms)(unsigned, opaque*, unsigned*) = library["clGetPlatformIDs"];
  status (*devices)(opaque, std::uint64_t, unsigned, opaque*, unsigned*) = library["clGetDeviceIDs"];
  query of_device = library["clGetDeviceInfo"];
  query of_queue = library["clGetCommandQueueInfo"];
  query of_memory = library["clGetMemObjectInfo"];
  query of_event = library["clGetEventInfo"];
  query of_timing = library["clGetEventProfilingInfo"];
  status (*of_build)(opaque, opaque, unsigned, size, void*, size*) = library["clGetProgramBuildInfo"];
  opaque (*create_context)(const void*, unsigned, const opaque*, void*, void*, status*) = library["clCreateContext"];
  opaque (*create_queue)(opaque, opaque, const std::uint64_t*, status*) = library["clCreateCommandQueueWithProperties"];
  opaque (*create_buffer)(opaque, std::uint64_t, size, void*, status*) = library["clCreateBuffer"];
  opaque (*program_from_spirv)(opaque, const void*, size, status*) = library["clCreateProgramWithIL"];
  opaque (*program_from_source)(opaque, unsigned, const char**, const size*,
                                status*) = library["clCreateProgramWithSource"];
  status (*build)(opaque, unsigned, const opaque*, const char*, void*, void*) = library["clBuildProgram"];
  status (*compile)(opaque, unsigned, const opaque*, const char*, unsigned, const opaque*, const char**, void*,
                    void*) = library["clCompileProgram"];
  opaque (*link)(opaque, unsigned, const opaque*, const char*, unsigned, const opaque*, void*, void*,
                 status*) = library["clLinkProgram"];
  opaque (*create_kernel)(opaque, const char*, status*) = library["clCreateKernel"];
  status (*set_argument)(opaque, unsigned, size, const void*) = library["clSetKernelArg"];
  command<opaque, unsigned, const size*, const size*, const size*> launch = library["clEnqueueNDRangeKernel"];
  command<opaque, const void*, size, size, size> fill = library["clEnqueueFillBuffer"];
  command<opaque, unsigned, size, size, const void*> write = library["clEnqueueWriteBuffer"];
  command<opaque, unsigned, size, size, void*> read = library["clEnqueueReadBuffer"];
  command<opaque, opaque, const size*, const size*, const size*, size, size, size, size> copy_rows =
      library["clEnqueueCopyBufferRect"];
  void* (*find_extension)(opaque, const char*) = library["clGetExtensionFunctionAddressForPlatform"];
  command<> mark = library["clEnqueueMarkerWithWaitList"];
  status (*flush)(opaque) = library["clFlush"];
  status (*retain_context)(opaque) = library["clRetainContext"];
  status (*retain_queue)(opaque) = library["clRetainCommandQueue"];
  status (*release_context)(opaque) = library["clReleaseContext"];
  status (*release_queue)(opaque) = library["clReleaseCommandQueue"];
  status (*release_buffer)(opaque) = library["clReleaseMemObject"];
  status (*release_program)(opaque) = library["clReleaseProgram"];
  status (*release_kernel)(opaque) = library["clReleaseKernel"];
  status (*release_event)(opaque) = library["clReleaseEvent"];
};

inline const loader& api() {
  static const loader instance;
  return instance;
}

inline void check(status result, std::string_view action) {
  if (result != 0) refuse("OpenCL could not {} (error {})", action, result);
}

/// Calls a function that makes an object and takes a place for its status last.
template <class... Arguments>
owned create(std::string_view action, status (*release)(opaque), auto* function, Arguments... arguments) {
  status result = 0;
  owned made(function(arguments..., &result), release);
  check(result, action);
  return made;
}

template <class T>
T value_of(query ask, opaque object, unsigned what) {
  T value{};
  check(ask(object, what, sizeof(T), static_cast<void*>(&value), nullptr), "describe an object");
  return value;
}

/// `ask` takes the last three arguments of a query. Empty if it has no answer.
std::string text_of(const auto& ask) {
  std::size_t length = 0;
  if (ask(0, nullptr, &length) != 0) return "";
  std::string text(length, '\0');
  ask(length, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

struct device {
  opaque handle = nullptr;
  std::string name;
  bool is_gpu = false;
  std::string lack;  ///< Why it cannot run Xe packages. Empty if it can.

  explicit device(opaque found) : handle(found), name(describe(device_name)) {
    const auto type = value_of<std::uint64_t>(api().of_device, handle, device_type);
    is_gpu = (type & type_gpu) != 0;
    const auto require = [&](std::string_view extension) {
      if (lack.empty() && !has(extension)) lack = fmt::format("lacks {}", extension);
    };
    if (describe(device_languages).find("SPIR-V") == std::string::npos) lack = "takes no SPIR-V";
    if (lack.empty() && (type & (type_gpu | type_cpu)) == 0) lack = "is neither a GPU nor a CPU";
    require("cl_intel_required_subgroup_size");
    require(is_gpu ? "cl_intel_subgroup_matrix_multiply_accumulate" : "cl_intel_subgroups");
    if (!is_gpu) return;
    if (lack.empty() && describe(device_languages).find("SPIR-V_1.4") == std::string::npos)
      lack = fmt::format("takes no SPIR-V 1.4; that needs Intel's compute runtime {} or later", least_driver);
    require("cl_intel_subgroup_2d_block_io");
    require("cl_intel_split_work_group_barrier");
  }

  [[nodiscard]] bool has(std::string_view extension) const {
    return (' ' + describe(device_extensions) + ' ').find(fmt::format(" {} ", extension)) != std::string::npos;
  }

  [[nodiscard]] std::string description() const {
    return fmt::format("{} ({})", name,
                       !lack.empty() ? lack
                       : is_gpu      ? "hardware"
                                     : "a CPU, with a model of Xe's builtins");
  }

 private:
  [[nodiscard]] std::string describe(unsigned what) const {
    return text_of([&](auto... rest) { return api().of_device(handle, what, rest...); });
  }
};

/// Empty if there is no loader.
inline std::vector<device> all_devices() {
  try {
    api();
  } catch (const error&) {
    return {};
  }
  constexpr unsigned most = 64;
  std::vector<device> found;
  std::array<opaque, most> platforms{};
  unsigned count = 0;
  if (api().platforms(most, platforms.data(), &count) != 0) return {};
  for (opaque platform : std::span(platforms).first(std::min(count, most))) {
    std::array<opaque, most> handles{};
    if (api().devices(platform, type_any, most, handles.data(), &count) != 0) continue;
    for (opaque handle : std::span(handles).first(std::min(count, most))) found.emplace_back(handle);
  }
  return found;
}

inline bool has_gpu() {
  return std::ranges::any_of(all_devices(), [](const device& each) { return each.is_gpu && each.lack.empty(); });
}

[[noreturn]] inline void refuse_devices(const std::vector<device>& found) {
  std::vector<std::string> descriptions;
  descriptions.reserve(found.size());
  for (const device& each : found) descriptions.push_back(each.description());
  refuse(
      "no OpenCL device can run Xe code; found {}. It needs an Intel Arc B-series or Max GPU with Intel's compute "
      "runtime {} or later, or Intel's CPU runtime for OpenCL",
      found.empty() ? "none" : join(descriptions, ", "), least_driver);
}

/// A GPU if there is one.
inline device best_device() {
  const std::vector<device> found = all_devices();
  const auto best =
      std::ranges::max_element(found, {}, [](const device& each) { return std::pair{each.lack.empty(), each.is_gpu}; });
  if (best == found.end() || !best->lack.empty()) refuse_devices(found);
  return *best;
}

}  // namespace pantile::detail::opencl
