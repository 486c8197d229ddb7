#include <pantile/runtime/cuda.hpp>
#include <pantile/targets/nv.hpp>
#include <pantile/targets/nv/hardware.hpp>

#include "../targets.hpp"

namespace apps {
namespace {

using namespace pantile;

std::vector<found_device> find_devices() {
  const std::vector<std::string> gpus = cuda::devices();
  return {{"cuda", gpus.empty() ? "none found" : detail::join(gpus, ", ")}, {"model", "the interpreter, for Hopper"}};
}

const family_registration registration([] {
  const known_target hopper{.machine = nv::sm90,
                            .hardware = "NVIDIA H100 and H200",
                            .stages = {"tile", "llvm", "ptx", "package"},
                            .lane_pass = "nv-convert-to-nvvm",
                            .instruction = [](element type) { return detail::nv::instruction(type, type); },
                            .tf32_instruction = detail::nv::instruction_with_tf32(element::f32, element::f32),
                            .keeps_candidates = true};
  return target_family{{hopper}, find_devices};
});

}  // namespace
}  // namespace apps
