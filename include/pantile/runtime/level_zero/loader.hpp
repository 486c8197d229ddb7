// The part of Level Zero 1.0 that the runtime calls, from ze_api.h. The caller has initialised it.
#pragma once

#include <pantile/runtime/shared_library.hpp>

#include <cstdint>
#include <functional>
#include <memory>

namespace pantile::detail::level_zero {

using status = std::uint32_t;
using opaque = void*;
using owned = std::unique_ptr<void, std::function<void(opaque)>>;

struct module_description {
  std::uint32_t kind = 0x1b;
  const void* next = nullptr;
  std::uint32_t format = 0;  ///< SPIR-V.
  std::size_t bytes = 0;
  const void* code = nullptr;
  const char* options = nullptr;
  const void* constants = nullptr;
};

struct kernel_description {
  std::uint32_t kind = 0x1d;
  const void* next = nullptr;
  std::uint32_t flags = 1;  ///< Keep all device memory resident while it runs.
  const char* name = nullptr;
};

struct queue_description {
  std::uint32_t kind = 0xe;
  const void* next = nullptr;
  std::uint32_t ordinal = 0;
  std::uint32_t index = 0;
  std::uint32_t flags = 0;
  std::uint32_t mode = 1;  ///< Synchronous.
  std::uint32_t priority = 0;
};

struct memory_description {
  std::uint32_t kind = 0x15;
  const void* next = nullptr;
  std::uint32_t flags = 0;
  std::uint32_t ordinal = 0;
};

struct loader {
  using size = std::size_t;
  using count = std::uint32_t;
  /// Every command ends with the event that it signals, and those that it waits for.
  template <class... Leading>
  using command = status (*)(opaque, Leading..., opaque, count, opaque*);

  shared_library library{"Level Zero's loader", {"libze_loader.so.1"}};
  status (*create_module)(opaque, opaque, const module_description*, opaque*, opaque*) = library["zeModuleCreate"];
  status (*read_log)(opaque, size*, char*) = library["zeModuleBuildLogGetString"];
  status (*create_kernel)(opaque, const kernel_description*, opaque*) = library["zeKernelCreate"];
  status (*set_group_size)(opaque, count, count, count) = library["zeKernelSetGroupSize"];
  status (*set_argument)(opaque, count, size, const void*) = library["zeKernelSetArgumentValue"];
  status (*create_list)(opaque, opaque, const queue_description*, opaque*) = library["zeCommandListCreateImmediate"];
  status (*allocate)(opaque, const memory_description*, size, size, opaque, void**) = library["zeMemAllocDevice"];
  status (*range_of)(opaque, const void*, void**, size*) = library["zeMemGetAddressRange"];
  command<opaque, const count*> launch = library["zeCommandListAppendLaunchKernel"];
  command<> barrier = library["zeCommandListAppendBarrier"];
  command<void*, const void*, size, size> fill = library["zeCommandListAppendMemoryFill"];
  command<void*, const void*, size> copy = library["zeCommandListAppendMemoryCopy"];
  command<void*, const count*, count, count, const void*, const count*, count, count> copy_region =
      library["zeCommandListAppendMemoryCopyRegion"];
  status (*free)(opaque, void*) = library["zeMemFree"];
  status (*destroy_log)(opaque) = library["zeModuleBuildLogDestroy"];
  status (*destroy_module)(opaque) = library["zeModuleDestroy"];
  status (*destroy_kernel)(opaque) = library["zeKernelDestroy"];
  status (*destroy_list)(opaque) = library["zeCommandListDestroy"];
};

inline const loader& api() {
  static const loader instance;
  return instance;
}

inline void check(status result, std::string_view action) {
  if (result != 0) refuse("Level Zero could not {} (error {:#x})", action, result);
}

/// Calls a function that takes a place for the new object last.
template <class... Arguments>
owned create(std::string_view action, owned::deleter_type destroy, auto* function, Arguments... arguments) {
  opaque made = nullptr;
  check(function(arguments..., &made), action);
  return {made, std::move(destroy)};
}

}  // namespace pantile::detail::level_zero
