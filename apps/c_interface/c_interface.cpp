#include <pantile/c_interface.h>

#include <pantile/runtime/devices.hpp>
#include <pantile/runtime/level_zero.hpp>
#include <pantile/runtime/package_file.hpp>

struct pantile_module {
  std::function<void(const std::vector<const void*>&, const pantile::extents&, void* stream)> launch;
};

namespace {

using pantile::detail::refuse;

thread_local std::string last_error;

/// No exception may reach C.
int guarded(const auto& action) {
  constexpr int refused = 2;
  constexpr int fault = 3;
  last_error.clear();
  try {
    action();
    return 0;
  } catch (const pantile::error& problem) {
    last_error = problem.what();
    return problem.why() == pantile::error::cause::refused ? refused : fault;
  } catch (const std::exception& problem) {
    last_error = problem.what();
    return fault;
  }
}

/// `open` takes the package, and returns what launches it.
int load(const char* path, pantile_module** module, const auto& open) {
  return guarded([&] {
    if (path == nullptr || module == nullptr) refuse("pantile_load needs a path, and a place for the module");
    *module = nullptr;
    *module = new pantile_module{open(pantile::load_package(path))};
  });
}

}  // namespace

int pantile_load(const char* path, pantile_module** module) {
  return load(path, module, [](const pantile::package& compiled) {
    if (compiled.target().starts_with("xe-")) {
      refuse(
          "{} was compiled for {}, not for CUDA, the CPU or an NPU; use pantile_load_opencl or pantile_load_level_zero",
          compiled.name(), compiled.target());
    }
    return std::bind_front(&pantile::detail::loaded_module::launch,
                           std::shared_ptr(load_on(pantile::detail::hardware_devices, compiled)));
  });
}

int pantile_load_opencl(const char* path, void* queue, pantile_module** module) {
  return load(path, module, [&](const pantile::package& compiled) {
    if (queue == nullptr) refuse("pantile_load_opencl needs a queue");
    return [loaded = pantile::opencl::module(compiled, queue)](
               const auto& tensors, const auto& sizes, void* /*stream*/) { loaded.launch_pointers(tensors, sizes); };
  });
}

int pantile_load_level_zero(const char* path, void* context, void* device, pantile_module** module) {
  return load(path, module, [&](const pantile::package& compiled) {
    return std::bind_front(&pantile::level_zero::module::launch,
                           pantile::level_zero::module(compiled, context, device));
  });
}

int pantile_launch(const pantile_module* module, const void* const* tensors, int count, const char* extents,
                   void* stream) {
  return guarded([&] {
    if (module == nullptr || tensors == nullptr || count < 1) refuse("pantile_launch needs a module and its tensors");
    module->launch(std::vector<const void*>(tensors, tensors + count),
                   pantile::detail::parse_extents(extents == nullptr ? "" : extents, 0), stream);
  });
}

void pantile_release(pantile_module* module) { delete module; }

const char* pantile_last_error() { return last_error.c_str(); }
