// Everything needed to write, compile and run a kernel. It includes no MLIR header: link pantile::compiled, or
// include <pantile/implementation.hpp> in one translation unit. For package and .npy files add <pantile/runtime.hpp>.
#pragma once

#include <pantile/lang.hpp>
#include <pantile/sim/devices.hpp>
#include <pantile/targets/aie.hpp>
#include <pantile/targets/cpu.hpp>
#include <pantile/targets/nv.hpp>
#include <pantile/targets/xe.hpp>

namespace pantile {

/// Runs a package on host arrays, in the order of the kernel function's inputs and of its outputs. It uses hardware
/// where it can and otherwise a model, and returns which. Throws `error` if the arrays do not fit the package.
inline std::string run(const package& compiled, const inputs& sources, const outputs& results) {
  return detail::run_on_device(compiled, sources, results);
}

}  // namespace pantile
