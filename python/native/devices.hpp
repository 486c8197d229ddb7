// A package, loaded on each device that has run it. That record changes only while the GIL is held, and neither a load
// nor a launch holds the GIL.
#pragma once

#include <pantile/runtime/devices.hpp>
#include <pantile/runtime/level_zero.hpp>

#include "tensors.hpp"

namespace bindings {

enum class target_family : std::uint8_t { cpu, nv, xe, aie };

inline target_family family_of(const pantile::package& compiled) {
  const std::string_view target = compiled.target();
  if (target.starts_with("nv-")) return target_family::nv;
  if (target.starts_with("xe-")) return target_family::xe;
  return target.starts_with("aie-") ? target_family::aie : target_family::cpu;
}

/// Where a call's work is queued.
struct queue_handles {
  void* queue = nullptr;    ///< A CUstream, a cl_command_queue or a ze_command_list_handle_t.
  void* context = nullptr;  ///< This and `device` are given for Level Zero alone.
  void* device = nullptr;
};

/// Where a call's tensors are, in DLPack's terms.
struct memory_place {
  int type = nb::device::cpu::value;
  int device = 0;
};

class loaded_package {
 public:
  explicit loaded_package(pantile::package compiled) : compiled_(std::move(compiled)), family_(family_of(compiled_)) {}

  [[nodiscard]] const pantile::package& compiled() const { return compiled_; }
  [[nodiscard]] const pantile::detail::program& contents() const { return compiled_.detail_contents(); }
  [[nodiscard]] target_family family() const { return family_; }

  /// On the tensors' own memory.
  void launch(const std::vector<const void*>& addresses, const pantile::extents& sizes, memory_place place,
              const queue_handles& where) {
    if (family_ == target_family::nv) {
      const auto& loaded = load_once(cuda_, place.device, place.device);
      const nb::gil_scoped_release unlocked;
      loaded.launch(addresses, sizes, where.queue);
    } else if (family_ != target_family::xe) {
      const auto& loaded = default_device();
      const nb::gil_scoped_release unlocked;
      loaded.launch(addresses, sizes, nullptr);
    } else if (where.context != nullptr) {
      const auto& loaded = load_once(level_zero_, std::pair(where.context, where.device), where.context, where.device);
      const nb::gil_scoped_release unlocked;
      loaded.launch(addresses, sizes, where.queue);
    } else {
      const auto& loaded = load_once(opencl_, where.queue, where.queue);
      const nb::gil_scoped_release unlocked;
      if (place.type != nb::device::opencl::value) return loaded.launch_pointers(addresses, sizes);
      std::vector<void*> buffers;
      buffers.reserve(addresses.size());
      for (const void* each : addresses) buffers.push_back(const_cast<void*>(each));
      loaded.launch(buffers, sizes);
    }
  }

  /// On arrays in the host's memory. It waits for the device.
  void run(const pantile::inputs& sources, const pantile::outputs& results) {
    const auto& loaded = default_device();
    const nb::gil_scoped_release unlocked;
    loaded.run(sources, results);
  }

 private:
  /// A driver compiles the code as it loads, which may take seconds.
  template <class Key, class Module>
  const Module& load_once(std::map<Key, Module>& known, const Key& key, auto... handles) {
    if (const auto found = known.find(key); found != known.end()) return found->second;
    const auto load = [&] {
      const nb::gil_scoped_release unlocked;
      return Module(compiled_, handles...);
    };
    return known.try_emplace(key, load()).first->second;
  }

  /// The CPU, the NPU, or the best OpenCL device with a queue of its own.
  const pantile::detail::loaded_module& default_device() {
    if (default_) return *default_;
    std::unique_ptr<pantile::detail::loaded_module> loaded;
    try {
      const nb::gil_scoped_release unlocked;
      loaded = load_on(pantile::detail::hardware_devices, compiled_);
    } catch (const pantile::error& problem) {
      if (family_ == target_family::cpu || problem.why() != pantile::error::cause::refused) throw;
      refuse("{}\nKernel.simulate runs it on a model, with no device", problem.what());
    }
    // Another thread may have loaded it meanwhile, and be running it now.
    if (!default_) default_ = std::move(loaded);
    return *default_;
  }

  pantile::package compiled_;
  target_family family_;
  std::unique_ptr<pantile::detail::loaded_module> default_;
  std::map<int, pantile::cuda::module> cuda_;
  /// A module retains its queue, so no later queue can have the same handle.
  std::map<void*, pantile::opencl::module> opencl_;
  std::map<std::pair<void*, void*>, pantile::level_zero::module> level_zero_;
};

}  // namespace bindings
