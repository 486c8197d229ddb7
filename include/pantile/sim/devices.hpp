// The whole device registry: the hardware of runtime/devices.hpp, and then the models that stand in for it.
#pragma once

#include <pantile/runtime/devices.hpp>
#include <pantile/sim/aie_simulator.hpp>
#include <pantile/sim/nv_interpreter.hpp>
#include <pantile/sim/xe_emulator.hpp>

namespace pantile::detail {

class emulated_xe final : public loaded_module {
 public:
  emulated_xe(package compiled, const load_options& /*options*/) : compiled_(std::move(compiled)) {}

  [[nodiscard]] std::string description() const override { return "the Xe lane emulator (a model)"; }
  void run(const inputs& sources, const outputs& results) const override {
    pantile::xe::emulate(compiled_, sources, results);
  }

 private:
  package compiled_;
};

class interpreted_hopper final : public loaded_module {
 public:
  interpreted_hopper(package compiled, const load_options& /*options*/) : compiled_(std::move(compiled)) {}

  [[nodiscard]] std::string description() const override { return "the interpreter, on its NVVM (a model)"; }
  void run(const inputs& sources, const outputs& results) const override {
    nv_model::interpret(compiled_, sources, results);
  }

 private:
  package compiled_;
};

class simulated_aie final : public loaded_module {
 public:
  simulated_aie(package compiled, load_options options)
      : compiled_(std::move(compiled)), options_(std::move(options)) {}

  [[nodiscard]] std::string description() const override { return "the AIE array simulator (a model)"; }
  void run(const inputs& sources, const outputs& results) const override {
    for (const aie_model::run_report& each : aie_model::simulate(compiled_, sources, results, options_.trace)) {
      if (options_.report) options_.report(to_string(each));
    }
  }

 private:
  package compiled_;
  load_options options_;
};

inline constexpr auto all_devices = std::apply(
    [](const auto&... hardware) {
      const auto always = [] { return true; };
      return std::array{hardware..., device_kind{"model", "xe-", always, load_as<emulated_xe>},
                        device_kind{"model", "nv-", always, load_as<interpreted_hopper>},
                        device_kind{"model", "aie-", always, load_as<simulated_aie>}};
    },
    hardware_devices);

/// Runs a package on the device that `name` gives, or on the default. Returns what it ran on.
inline std::string run_on_device(const package& compiled, const inputs& sources, const outputs& results,
                                 std::string_view name = {}, const load_options& options = {}) {
  const std::unique_ptr<loaded_module> loaded = load_on(all_devices, compiled, name, options);
  loaded->run(sources, results);
  return loaded->description();
}

}  // namespace pantile::detail
