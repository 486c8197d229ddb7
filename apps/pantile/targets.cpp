#include "targets.hpp"

#include <pantile/sim/devices.hpp>

namespace apps {
namespace {

std::vector<target_family (*)()>& families() {
  static std::vector<target_family (*)()> registered;
  return registered;
}

}  // namespace

family_registration::family_registration(target_family (*describe)()) noexcept { families().push_back(describe); }

package_runner open_device(const command_options& options) {
  if (!options.device.empty()) find_device(pantile::detail::all_devices, options.target, options.device);
  pantile::detail::load_options settings{.trace = options.trace,
                                         .report = [](const std::string& line) { fmt::print("{}\n", line); }};
  return [settings, name = options.device](const pantile::package& compiled, const pantile::inputs& sources,
                                           const pantile::outputs& results) mutable {
    // Estimates and timelines do not depend on the inputs, so only the first run gives them.
    return run_on_device(compiled, sources, results, name, std::exchange(settings, {}));
  };
}

const std::vector<known_target>& known_targets() {
  static const std::vector<known_target> all = [] {
    std::vector<known_target> targets;
    for (const auto describe : families()) std::ranges::copy(describe().targets, std::back_inserter(targets));
    std::ranges::sort(targets, {}, [](const known_target& each) { return each.machine.name; });
    return targets;
  }();
  return all;
}

std::vector<found_device> found_devices() {
  std::vector<found_device> devices;
  for (const auto describe : families()) std::ranges::copy(describe().find_devices(), std::back_inserter(devices));
  std::ranges::sort(devices, {}, [](const found_device& each) { return each.kind + each.description; });
  return devices;
}

}  // namespace apps
