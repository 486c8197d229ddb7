// Unified shared memory, by the extension cl_intel_unified_shared_memory 1.1.0.
#pragma once

#include <pantile/runtime/opencl/loader.hpp>

namespace pantile::detail::opencl {

class usm {
 public:
  /// Refuses if the device lacks the extension.
  explicit usm(const device& host) : platform_(platform_of(host)) {}

  /// An extension's functions come from the platform, not from the loader.
  [[nodiscard]] shared_library::symbol operator[](const char* function) const {
    void* address = api().find_extension(platform_, function);
    if (address == nullptr) refuse("the OpenCL platform lacks {}", function);
    return {address};
  }

  void set_argument(opaque kernel, unsigned number, const void* pointer) const {
    check(set_pointer_(kernel, number, pointer), "pass a pointer");
  }

  /// From a pointer to the end of its allocation. It is 0 unless that is unified shared memory of the context.
  [[nodiscard]] std::size_t bytes_from(opaque context, const void* pointer) const {
    constexpr unsigned allocation_start = 0x419b;
    constexpr unsigned allocation_size = 0x419c;
    std::uintptr_t start = 0;
    std::size_t size = 0;
    check(describe_(context, pointer, allocation_start, sizeof start, &start, nullptr), "describe a pointer");
    check(describe_(context, pointer, allocation_size, sizeof size, &size, nullptr), "describe a pointer");
    return start == 0 ? 0 : start + size - reinterpret_cast<std::uintptr_t>(pointer);
  }

 private:
  static opaque platform_of(const device& host) {
    if (!host.has("cl_intel_unified_shared_memory"))
      refuse("{} takes no pointers: it lacks cl_intel_unified_shared_memory", host.name);
    return value_of<opaque>(api().of_device, host.handle, device_platform);
  }

  opaque platform_;
  status (*set_pointer_)(opaque, unsigned, const void*) = (*this)["clSetKernelArgMemPointerINTEL"];
  status (*describe_)(opaque, const void*, unsigned, std::size_t, void*,
                      std::size_t*) = (*this)["clGetMemAllocInfoINTEL"];
};

/// The extension copies only runs of bytes, so a kernel pads and crops rows.
inline constexpr std::string_view row_copy_source = R"(
kernel void copy_rows(global uchar* to, global const uchar* from, ulong to_pitch, ulong from_pitch) {
  to[get_global_id(1) * to_pitch + get_global_id(0)] = from[get_global_id(1) * from_pitch + get_global_id(0)];
})";

}  // namespace pantile::detail::opencl
