// The device registry: from a package's target and a device's name to a loaded module.
//
//   load_on(hardware_devices, compiled, "opencl")->run(sources, results);
//
// The devices here need no LLVM. sim/devices.hpp adds the models.
#pragma once

#include <pantile/runtime/cuda.hpp>
#include <pantile/runtime/host.hpp>
#include <pantile/runtime/opencl.hpp>
#include <pantile/runtime/xrt/module.hpp>

namespace pantile::detail {

class loaded_module {
 public:
  loaded_module() = default;
  loaded_module(const loaded_module&) = delete;
  loaded_module& operator=(const loaded_module&) = delete;
  virtual ~loaded_module() = default;

  /// With whether it is hardware or a model, as "NVIDIA H100 (hardware)".
  [[nodiscard]] virtual std::string description() const = 0;
  virtual void run(const inputs& sources, const outputs& results) const = 0;

  /// Runs, and returns the seconds that it took. They leave out the copies if the device has a clock for that.
  [[nodiscard]] virtual double time_run(const inputs& sources, const outputs& results) const {
    const auto began = std::chrono::steady_clock::now();
    run(sources, results);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  }

  /// On the device's own memory: pointers, or for OpenCL cl_mem objects. Only CUDA takes a `stream`.
  virtual void launch(const std::vector<const void*>& /*tensors*/, const extents& /*sizes*/, void* /*stream*/) const {
    refuse("{} runs only on arrays", description());
  }

  /// Launches, waits, and returns the seconds that it took by the device's own clock.
  [[nodiscard]] virtual double time(const std::vector<const void*>& /*tensors*/, const extents& /*sizes*/) const {
    refuse("{} has no clock of its own", description());
  }
};

struct load_options {
  void* queue = nullptr;                             ///< For OpenCL, the caller's cl_command_queue.
  std::string trace{};                               ///< For the AIE simulator, a trace to add its timelines to.
  std::function<void(const std::string&)> report{};  ///< Hears a model's estimates, a line at a time.
};

struct device_kind {
  std::string_view name;     ///< As --device takes it.
  std::string_view targets;  ///< How the names of the targets that it runs begin.
  /// Whether it serves when no device is named. This may start a driver, and so threads.
  bool (*is_default)() = nullptr;
  std::unique_ptr<loaded_module> (*load)(const package&, const load_options&) = nullptr;
};

/// A module of the CPU or of CUDA.
template <class Module>
class hardware_module final : public loaded_module {
 public:
  hardware_module(const package& compiled, const load_options& /*options*/) : loaded_(compiled) {}

  [[nodiscard]] std::string description() const override { return loaded_.device_name() + " (hardware)"; }
  void run(const inputs& sources, const outputs& results) const override { loaded_.run(sources, results); }

  void launch(const std::vector<const void*>& tensors, const extents& sizes,
              [[maybe_unused]] void* stream) const override {
    if constexpr (std::same_as<Module, pantile::cuda::module>) {
      loaded_.launch(tensors, sizes, stream);
    } else {
      loaded_.launch(tensors, sizes);
    }
  }

 private:
  Module loaded_;
};

class opencl_module final : public loaded_module {
 public:
  opencl_module(const package& compiled, const load_options& options)
      : loaded_(options.queue == nullptr ? pantile::opencl::module(compiled)
                                         : pantile::opencl::module(compiled, options.queue)) {}

  [[nodiscard]] std::string description() const override { return loaded_.device_name(); }
  void run(const inputs& sources, const outputs& results) const override { loaded_.run(sources, results); }

  void launch(const std::vector<const void*>& tensors, const extents& sizes, void* /*stream*/) const override {
    loaded_.launch(handles_of(tensors), sizes);
  }

 private:
  static std::vector<void*> handles_of(const std::vector<const void*>& tensors) {
    std::vector<void*> handles;
    handles.reserve(tensors.size());
    for (const void* tensor : tensors) handles.push_back(const_cast<void*>(tensor));
    return handles;
  }

  pantile::opencl::module loaded_;
};

/// Its tensors are in the host's memory.
class npu_module final : public loaded_module {
 public:
  npu_module(const package& compiled, const load_options& /*options*/) : loaded_(compiled) {}

  [[nodiscard]] std::string description() const override { return loaded_.device_name() + " (hardware)"; }
  void run(const inputs& sources, const outputs& results) const override { loaded_.run(sources, results); }
  [[nodiscard]] double time_run(const inputs& sources, const outputs& results) const override {
    return loaded_.run(sources, results);
  }

  void launch(const std::vector<const void*>& tensors, const extents& sizes, void* /*stream*/) const override {
    loaded_.launch(tensors, sizes);
  }

  [[nodiscard]] double time(const std::vector<const void*>& tensors, const extents& sizes) const override {
    return loaded_.launch(tensors, sizes);
  }

 private:
  xrt::module loaded_;
};

template <class Module>
std::unique_ptr<loaded_module> load_as(const package& compiled, const load_options& options) {
  return std::make_unique<Module>(compiled, options);
}

inline constexpr std::array hardware_devices{
    device_kind{"host", cpu::target_name, [] { return true; }, load_as<hardware_module<pantile::cpu::module>>},
    device_kind{"cuda", "nv-", [] { return !pantile::cuda::devices().empty(); },
                load_as<hardware_module<pantile::cuda::module>>},
    device_kind{"opencl", "xe-", opencl::has_gpu, load_as<opencl_module>},
    device_kind{"npu", "aie-npu1", [] { return xrt::can_run("aie-npu1"); }, load_as<npu_module>},
    device_kind{"npu", "aie-npu2", [] { return xrt::can_run("aie-npu2"); }, load_as<npu_module>}};

inline std::vector<std::string_view> device_names(std::span<const device_kind> devices, std::string_view target) {
  std::vector<std::string_view> names;
  for (const device_kind& each : devices) {
    if (target.starts_with(each.targets)) names.push_back(each.name);
  }
  return names;
}

/// With no `name`, it is the first that is a default; or else the target's last, which says what is missing on loading.
/// With a name, no driver is started.
inline const device_kind& find_device(std::span<const device_kind> devices, std::string_view target,
                                      std::string_view name = {}) {
  const std::vector<std::string_view> names = device_names(devices, target);
  for (const device_kind& each : devices) {
    if (!target.starts_with(each.targets)) continue;
    if (name.empty() ? each.name == names.back() || each.is_default() : each.name == name) return each;
  }
  if (names.empty()) refuse("this program has no device that runs {}", target);
  refuse("'{}' is not a device that runs {}; choose from {}", name, target, join(names, ", "));
}

inline std::unique_ptr<loaded_module> load_on(std::span<const device_kind> devices, const package& compiled,
                                              std::string_view name = {}, const load_options& options = {}) {
  return find_device(devices, compiled.target(), name).load(compiled, options);
}

}  // namespace pantile::detail
