// Everything needed to write, compile and run a kernel. It includes no MLIR header: link pantile::compiled, or
// include <pantile/implementation.hpp> in one translation unit. For package and .npy files add <pantile/runtime.hpp>.
#pragma once

#include <pantile/lang.hpp>
#include <pantile/runtime/cuda.hpp>
#include <pantile/runtime/opencl.hpp>
#include <pantile/sim/aie_simulator.hpp>
#include <pantile/sim/xe_emulator.hpp>
#include <pantile/targets/aie.hpp>
#include <pantile/targets/cpu.hpp>
#include <pantile/targets/nv.hpp>
#include <pantile/targets/xe.hpp>

namespace pantile {
namespace detail {

/// Returns what it ran on.
inline std::string run_on_xe(const package& compiled, const inputs& sources, const outputs& results, bool uses_opencl) {
  if (uses_opencl) {
    const pantile::opencl::module loaded(compiled);
    loaded.run(sources, results);
    return loaded.device_name();
  }
  pantile::xe::emulate(compiled, sources, results);
  return "the Xe lane emulator (a model)";
}

}  // namespace detail

/// Runs a package on host arrays, in the order of the kernel function's inputs and of its outputs. It uses hardware
/// where it can and otherwise a model, and returns which.
inline std::string run(const package& compiled, const inputs& sources, const outputs& results) {
  if (compiled.target() == cpu::host.name) {
    const cpu::module loaded(compiled);
    loaded.run(sources, results);
    return loaded.device_name() + " (hardware)";
  }
  if (compiled.target() == nv::sm90.name) {
    const cuda::module loaded(compiled);
    loaded.run(sources, results);
    return loaded.device_name() + " (hardware)";
  }
  if (compiled.target().starts_with("aie-")) {
    aie::simulate(compiled, sources, results);
    return "the AIE array simulator (a model)";
  }
  return detail::run_on_xe(compiled, sources, results, detail::opencl::has_gpu());
}

}  // namespace pantile
