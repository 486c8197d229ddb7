// How the Python package compiles a kernel that is written in C++. It builds the kernel function into a library, whose
// one entry point emits the kernel through the builder that it is given. The command is hidden, and may change.
#include <dlfcn.h>

#include "compilation.hpp"

namespace apps {
namespace {

using namespace pantile;
using detail::refuse;

/// It runs in the compiler's child process, as does all of the user's code.
void emit_from(const std::string& path) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : ::dlsym(library, "pantile_detail_emit");
  if (entry == nullptr) refuse("cannot load the kernel: {}", ::dlerror());
  try {
    reinterpret_cast<void (*)(detail::builder&)>(entry)(*detail::active_builder);
  } catch (const error&) {
    throw;
  } catch (const std::exception& problem) {
    refuse("the kernel function threw an exception: {}", problem.what());
  }
}

}  // namespace

void library_command(const command_options& options) {
  kernel_instance instance{.emit = [&] { emit_from(options.kernel); }};
  for (const std::string& name : options.argument_names) instance.arguments.push_back({.name = name});
  const compilation wanted = of_stock_kernel(options, instance, detail::parse_extents(options.shape));
  detail::write_package_file(options.output, wanted.run());
}

}  // namespace apps
