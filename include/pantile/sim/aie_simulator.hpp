// Runs an AIE package on the CPU, from the text of its design. It models FIFOs, links, DMA patterns, the shims'
// descriptors and each core's code, and stops at a deadlock or a breach of bounds. Its cycle counts are estimates.
#pragma once

#include <pantile/runtime/launch.hpp>

namespace pantile::aie {

void simulate(const package& compiled, const inputs& sources, const outputs& results);

}  // namespace pantile::aie

namespace pantile::detail::aie_model {

/// Of one `aie.device`. Bytes and multiply-adds are counted, padding included; cycles are estimated.
struct run_report {
  std::string name;
  int cores = 0;
  std::int64_t dram_bytes = 0;
  std::int64_t multiply_adds = 0;
  std::int64_t least_core_work = 0;  ///< In cycles.
  std::int64_t most_core_work = 0;
  std::int64_t cycles = 0;
  double share_of_peak = 0;  ///< Of the whole array's fastest matrix instruction for the type.
  bool uses_bfp16 = false;
};

std::string to_string(const run_report& report);

/// `trace` is a trace to add each run's timeline to, or empty.
std::vector<run_report> simulate(const package& compiled, const inputs& sources, const outputs& results,
                                 const std::string& trace);

/// Runs a design without its data, which is fast, and still finds deadlocks and descriptors that are reused early.
/// A device is left out if it has no runtime sequence, or if data or arguments steer it.
std::vector<run_report> dry_run(std::string_view text, const std::string& name);

}  // namespace pantile::detail::aie_model
