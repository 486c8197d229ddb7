#include "stand_in_level_zero.hpp"

#include <level_zero/ze_api.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

namespace stand_in_level_zero {
namespace {

std::map<const std::byte*, std::vector<std::byte>>& memory() {
  static std::map<const std::byte*, std::vector<std::byte>> by_start;
  return by_start;
}

/// To the end of the allocation that a pointer lies in.
std::ptrdiff_t room_at(const void* pointer) {
  const auto* place = static_cast<const std::byte*>(pointer);
  const auto after = memory().upper_bound(place);
  return after == memory().begin() ? 0 : std::to_address(std::prev(after)->second.end()) - place;
}

ze_result_t verdict(bool is_valid) { return is_valid ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_INVALID_ARGUMENT; }

ze_result_t append(const char* command, bool is_valid = true) {
  state().commands += std::string(command) + ' ';
  return verdict(is_valid);
}

/// One type serves for every kind of handle.
template <class Handle>
ze_result_t make(Handle* handle, kernel_launch contents = {}) {
  ++state().live_objects;
  *handle = reinterpret_cast<Handle>(new kernel_launch(std::move(contents)));
  return ZE_RESULT_SUCCESS;
}

kernel_launch& object_of(void* handle) { return *static_cast<kernel_launch*>(handle); }

ze_result_t destroy(void* handle) {
  --state().live_objects;
  delete &object_of(handle);
  return ZE_RESULT_SUCCESS;
}

}  // namespace

driver& state() {
  static driver only;
  return only;
}

void* allocate(std::size_t bytes) {
  constexpr std::size_t alignment = 256;
  std::vector<std::byte> block(bytes + alignment, std::byte{0xff});
  const std::size_t skipped = alignment - (reinterpret_cast<std::uintptr_t>(block.data()) % alignment);
  block.resize(skipped + bytes);
  std::byte* start = block.data() + skipped;
  memory()[start] = std::move(block);
  return start;
}

}  // namespace stand_in_level_zero

using namespace stand_in_level_zero;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter): the header names them.
ze_result_t zeModuleCreate(ze_context_handle_t context, ze_device_handle_t device, const ze_module_desc_t* source,
                           ze_module_handle_t* made, ze_module_build_log_handle_t* log) {
  make(log);
  if (!state().build_error.empty()) return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  const bool is_spirv = source->stype == ZE_STRUCTURE_TYPE_MODULE_DESC && source->format == ZE_MODULE_FORMAT_IL_SPIRV &&
                        source->inputSize % 4 == 0 && std::memcmp(source->pInputModule, "\x03\x02\x23\x07", 4) == 0;
  return is_spirv ? make(made, {.build_options = source->pBuildFlags, .context = context, .device = device})
                  : verdict(false);
}

ze_result_t zeModuleBuildLogGetString(ze_module_build_log_handle_t, size_t* size, char* text) {
  *size = state().build_error.size() + 1;
  if (text != nullptr) std::copy_n(state().build_error.c_str(), *size, text);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeKernelCreate(ze_module_handle_t module, const ze_kernel_desc_t* wanted, ze_kernel_handle_t* made) {
  if (wanted->stype != ZE_STRUCTURE_TYPE_KERNEL_DESC || wanted->flags != ZE_KERNEL_FLAG_FORCE_RESIDENCY)
    return verdict(false);
  kernel_launch kernel = object_of(module);
  kernel.name = wanted->pKernelName;
  return make(made, kernel);
}

ze_result_t zeKernelSetGroupSize(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z) {
  object_of(kernel).group_size = x;
  return verdict(y == 1 && z == 1);
}

ze_result_t zeKernelSetArgumentValue(ze_kernel_handle_t kernel, uint32_t number, size_t bytes, const void* value) {
  auto& arguments = object_of(kernel).arguments;
  arguments.resize(std::max<std::size_t>(arguments.size(), number + 1));
  arguments[number].assign(static_cast<const std::byte*>(value), static_cast<const std::byte*>(value) + bytes);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandListCreateImmediate(ze_context_handle_t, ze_device_handle_t, const ze_command_queue_desc_t* kind,
                                         ze_command_list_handle_t* made) {
  const bool waits =
      kind->stype == ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC && kind->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS;
  return waits ? make(made) : verdict(false);
}

ze_result_t zeMemAllocDevice(ze_context_handle_t, const ze_device_mem_alloc_desc_t* kind, size_t bytes, size_t,
                             ze_device_handle_t, void** start) {
  ++state().allocations;
  ++state().live_objects;
  *start = allocate(bytes);
  return verdict(kind->stype == ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC && bytes > 0);
}

ze_result_t zeMemFree(ze_context_handle_t, void* start) {
  --state().live_objects;
  return verdict(memory().erase(static_cast<std::byte*>(start)) == 1);
}

ze_result_t zeMemGetAddressRange(ze_context_handle_t, const void* pointer, void** start, size_t* bytes) {
  if (room_at(pointer) <= 0) return verdict(false);
  *start = const_cast<std::byte*>(std::prev(memory().upper_bound(static_cast<const std::byte*>(pointer)))->first);
  *bytes = room_at(*start);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandListAppendLaunchKernel(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                                            const ze_group_count_t* groups, ze_event_handle_t, uint32_t,
                                            ze_event_handle_t*) {
  object_of(kernel).list = list;
  object_of(kernel).groups = groups->groupCountX;
  state().play(object_of(kernel));
  return append("launch", groups->groupCountY == 1 && groups->groupCountZ == 1);
}

ze_result_t zeCommandListAppendBarrier(ze_command_list_handle_t, ze_event_handle_t, uint32_t, ze_event_handle_t*) {
  return append("|");
}

ze_result_t zeCommandListAppendMemoryFill(ze_command_list_handle_t, void* to, const void* pattern, size_t pattern_bytes,
                                          size_t bytes, ze_event_handle_t, uint32_t, ze_event_handle_t*) {
  if (pattern_bytes != 1 || std::cmp_less(room_at(to), bytes)) return verdict(false);
  std::memset(to, *static_cast<const unsigned char*>(pattern), bytes);
  return append("fill");
}

ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t, void* to, const void* from, size_t bytes,
                                          ze_event_handle_t, uint32_t, ze_event_handle_t*) {
  if (std::cmp_less(room_at(to), bytes)) return verdict(false);
  std::memcpy(to, from, bytes);
  return append("copy");
}

ze_result_t zeCommandListAppendMemoryCopyRegion(ze_command_list_handle_t, void* to, const ze_copy_region_t* target,
                                                uint32_t to_pitch, uint32_t, const void* from,
                                                const ze_copy_region_t* source, uint32_t from_pitch, uint32_t,
                                                ze_event_handle_t, uint32_t, ze_event_handle_t*) {
  for (std::size_t row = 0; row < target->height; ++row) {
    std::byte* start = static_cast<std::byte*>(to) + ((target->originY + row) * to_pitch) + target->originX;
    if (std::cmp_less(room_at(start), target->width)) return verdict(false);
    std::memcpy(start, static_cast<const std::byte*>(from) + ((source->originY + row) * from_pitch) + source->originX,
                target->width);
  }
  return append("copy", target->depth == 0 && source->width == target->width && source->height == target->height);
}

ze_result_t zeModuleBuildLogDestroy(ze_module_build_log_handle_t log) { return destroy(log); }
ze_result_t zeModuleDestroy(ze_module_handle_t module) { return destroy(module); }
ze_result_t zeKernelDestroy(ze_kernel_handle_t kernel) { return destroy(kernel); }
ze_result_t zeCommandListDestroy(ze_command_list_handle_t list) { return destroy(list); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
