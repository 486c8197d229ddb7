#include <pantile/runtime/opencl.hpp>
#include <pantile/targets/xe.hpp>
#include <pantile/targets/xe/hardware.hpp>

#include "../targets.hpp"

namespace apps {
namespace {

using namespace pantile;

known_target describe(const target& machine, std::string_view hardware) {
  return {.machine = machine,
          .hardware = hardware,
          .stages = {"tile", "xegpu", "llvm", "spirv", "package"},
          .lane_pass = "xe-verify",
          .instruction = [](element type) { return detail::xe::instruction(type, type); },
          .tf32_instruction = detail::xe::instruction_with_tf32(element::f32, element::f32),
          .keeps_candidates = true,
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
