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
  std::int64_t dram_runs = 0;     ///< Of consecutive addresses.
  std::int64_t shortest_run = 0;  ///< In bytes.
  std::int64_t starts = 1;        ///< By the host. The other counts are of them all.

  /// For a design that the host starts so many times.
  [[nodiscard]] run_report times(std::int64_t count) const {
    run_report all = *this;
    for (std::int64_t* each : {&all.dram_bytes, &all.multiply_adds, &all.least_core_work, &all.most_core_work,
                               &all.cycles, &all.dram_runs, &all.starts})
      *each *= count;
    return all;
  }
};

std::string to_string(const run_report& report);

/// `trace` is a trace to add each run's timeline to, or empty.
std::vector<run_report> simulate(const package& compiled, const inputs& sources, const outputs& results,
                                 const std::string& trace);

/// One start of the device `name` of a design, on the host buffers that its runtime sequence takes.
run_report start(std::string_view text, const std::string& name, const std::vector<std::span<std::byte>>& buffers);

/// Runs a design without its data, which is fast, and still finds deadlocks and descriptors that are reused early.
/// A device is left out if it has no runtime sequence, or if data or arguments steer it.
std::vector<run_report> dry_run(std::string_view text, const std::string& name);

}  // namespace pantile::detail::aie_model
