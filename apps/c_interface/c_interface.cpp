#include <pantile/c_interface.h>

#include <pantile/runtime/devices.hpp>
#include <pantile/runtime/package_file.hpp>

struct pantile_module {
  std::unique_ptr<pantile::detail::loaded_module> loaded;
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

}  // namespace

int pantile_load(const char* path, pantile_module** module) {
  return guarded([&] {
    if (path == nullptr || module == nullptr) refuse("pantile_load needs a path, and a place for the module");
    *module = nullptr;
    const pantile::package compiled = pantile::load_package(path);
    // OpenCL has no pointers for the caller to pass.
    if (compiled.target() != "nv-sm90" && compiled.target() != "cpu")
      refuse("{} was compiled for {}, not for CUDA or the CPU", compiled.name(), compiled.target());
    *module = new pantile_module{load_on(pantile::detail::hardware_devices, compiled)};
  });
}

int pantile_launch(const pantile_module* module, const void* const* tensors, int count, const char* extents,
                   void* stream) {
  return guarded([&] {
    if (module == nullptr || tensors == nullptr || count < 1) refuse("pantile_launch needs a module and its tensors");
    module->loaded->launch(std::vector<const void*>(tensors, tensors + count),
                           pantile::detail::parse_extents(extents == nullptr ? "" : extents, 0), stream);
  });
}

void pantile_release(pantile_module* module) { delete module; }

const char* pantile_last_error() { return last_error.c_str(); }
