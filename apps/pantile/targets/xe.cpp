#include <pantile/pantile.hpp>
#include <pantile/targets/xe/hardware.hpp>

#include "../targets.hpp"

namespace apps {
namespace {

using namespace pantile;

/// Drivers start threads, so none is touched until the compiler's child process has come and gone.
package_runner open(const command_options& options) {
  return [device = options.device](const package& compiled, const inputs& sources, const outputs& results) {
    return detail::run_on_xe(compiled, sources, results,
                             device == "opencl" || (device.empty() && detail::opencl::has_gpu()));
  };
}

detail::matrix_instruction instruction(element type) {
  const detail::matrix_instruction found = detail::xe::instruction(type, type);
  if (is_multiply_add(found))
    detail::refuse("Xe has no matrix instruction for {}; it has one for f16, bf16, i8 and u8", name_of(type));
  return found;
}

known_target describe(const target& machine, std::string_view hardware) {
  return {.machine = machine,
          .hardware = hardware,
          .devices = {"model", "opencl"},
          .stages = {"tile", "xegpu", "llvm", "spirv", "package"},
          .lane_pass = "xe-verify",
          .open = open,
          .instruction = instruction,
          .verify = [](const command_options& options) { detail::xe::verify_file(options.kernel, options.schedule); }};
}

std::vector<found_device> find_devices() {
  std::vector<found_device> found{{"model", "the Xe lane emulator"}};
  for (const std::string& description : opencl::devices()) found.push_back({"opencl", description});
  if (found.size() == 1) found.push_back({"opencl", "none found"});
  return found;
}

const family_registration registration([] {
  return target_family{{describe(xe::pvc, "Intel Data Center GPU Max"), describe(xe::bmg, "Intel Arc B-series")},
                       find_devices};
});

}  // namespace
}  // namespace apps
