#include <pantile/runtime/opencl.hpp>
#include <pantile/targets/xe.hpp>
#include <pantile/targets/xe/hardware.hpp>
#include <pantile/targets/xe/ocloc.hpp>

#include "../targets.hpp"

namespace apps {
namespace {

using namespace pantile;

std::string report_resources(const detail::program& compiled, const command_options& options) {
  const detail::xe_resources report = detail::xe::build_with_ocloc(compiled);
  if (std::error_code unknown; std::filesystem::is_regular_file(options.trace, unknown)) {
    const std::size_t passes = detail::read_trace(options.trace).passes.size();
    detail::trace_writer(options.trace).attach(passes - 1, {{detail::xe_resources::kind, report}});
  }
  std::string text = fmt::format("Compiled for {} by {}; nothing was run\n", compiled.target, report.compiler);
  for (const detail::xe_kernel_resources& kernel : report.kernels) {
    text += to_string(kernel);
    if (kernel.spill_bytes > 0) {
      fmt::print(stderr,
                 "pantile: warning: {} spills {} bytes in each subgroup; give it a smaller tile, more subgroups or "
                 "registers=256\n",
                 kernel.name, kernel.spill_bytes);
    }
  }
  return text;
}

known_target describe(const target& machine, std::string_view hardware) {
  return {.machine = machine,
          .hardware = hardware,
          .stages = {"tile", "xegpu", "llvm", "spirv", "resources", "package"},
          .lane_pass = "xe-verify",
          .instruction = [](element type) { return detail::xe::instruction(type, type); },
          .tf32_instruction = detail::xe::instruction_with_tf32(element::f32, element::f32),
          .keeps_candidates = true,
          .verify = [](const command_options& options) { detail::xe::verify_file(options.kernel, options.schedule); },
          .report_resources = report_resources};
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
