#include <pantile/targets/cpu.hpp>
#include <pantile/targets/cpu/hardware.hpp>

#include "../targets.hpp"

namespace apps {
namespace {

using namespace pantile;

detail::matrix_instruction instruction(element type) {
  using namespace detail::cpu;
  const instruction_set& isa = best_instruction_set();
  const multiplier unit = multiplier_for(isa, type, type);
  return detail::cpu::instruction(isa, unit, register_tile_for(isa, unit));
}

bool save(const detail::program& compiled, const command_options& options) {
  if (options.emit != "object") return false;
  detail::cpu::save_object(options.output, compiled);
  return true;
}

std::vector<found_device> find_devices() {
  std::vector<std::string_view> names;
  for (const detail::cpu::instruction_set& each : detail::cpu::instruction_sets) {
    if (host_has(each)) names.push_back(each.name);
  }
  if (names.empty()) return {{"host", "none found: this processor lacks AVX2"}};
  return {{"host", fmt::format("{} threads, with {}", cpu::threads(), detail::join(names, ", "))}};
}

const family_registration registration([] {
  const known_target host{.machine = cpu::host,
                          .hardware = "x86-64 processors with AVX2, AVX-512 or AMX",
                          .stages = {"tile", "llvm", "object", "package"},
                          .usual_type = element::f32,
                          .lane_pass = "cpu-lower-tiles",
                          .instruction = instruction,
                          .save = save};
  return target_family{{host}, find_devices};
});

}  // namespace
}  // namespace apps
