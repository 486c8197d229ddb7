#include <pantile/runtime/cuda.hpp>
#include <pantile/targets/nv.hpp>
#include <pantile/targets/nv/hardware.hpp>

#include "../targets.hpp"

namespace apps {
namespace {

using namespace pantile;

package_runner open(const command_options& options) {
  if (options.device == "model" || (options.device.empty() && !detail::cuda::has_driver())) return nullptr;
  return [](const package& compiled, const inputs& sources, const outputs& results) {
    const cuda::module loaded(compiled);
    loaded.run(sources, results);
    return loaded.device_name() + " (hardware)";
  };
}

detail::matrix_instruction instruction(element type) {
  const detail::matrix_instruction found = detail::nv::instruction(type, type);
  if (is_multiply_add(found))
    detail::refuse("Hopper has no matrix instruction for {}; it has one for f16, bf16, i8 and u8", name_of(type));
  return found;
}

std::vector<found_device> find_devices() {
  const std::vector<std::string> gpus = cuda::devices();
  return {{"cuda", gpus.empty() ? "none found" : detail::join(gpus, ", ")}, {"model", "the interpreter, for Hopper"}};
}

const family_registration registration([] {
  const known_target hopper{.machine = nv::sm90,
                            .hardware = "NVIDIA H100 and H200",
                            .devices = {"cuda", "model"},
                            .stages = {"tile", "llvm", "ptx", "package"},
                            .lane_pass = "nv-convert-to-nvvm",
                            .open = open,
                            .instruction = instruction};
  return target_family{{hopper}, find_devices};
});

}  // namespace
}  // namespace apps
