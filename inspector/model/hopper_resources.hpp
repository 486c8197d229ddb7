// What `ptxas` says that a kernel uses, and how many of its workgroups an H100's core then holds.
#pragma once

#include <pantile/core/process.hpp>
#include <pantile/targets/nv/hardware.hpp>

#include "resources.hpp"
#include "scratch_file.hpp"
#include "tokens.hpp"

namespace inspector {

/// From what `ptxas -v` prints, by kernel.
inline assembled_kernels read_ptxas_report(std::string_view report) {
  assembled_kernels kernels;
  std::string name;
  for (const std::string_view line : pantile::detail::split(report, "\n")) {
    const auto read = [&](std::string_view unit, int& figure) {
      const std::string_view head = line.substr(0, line.find(unit));
      const auto number = pantile::detail::parse_integer(head.substr(head.rfind(' ') + 1));
      if (head != line && number) figure = static_cast<int>(std::clamp<std::int64_t>(*number, 0, 1 << 24));
    };
    if (contains(line, "Potential Performance Loss: "))
      kernels[std::string(between(line, "function '", "'"))].warning = between(line, "Loss: ", " in the function");
    if (contains(line, "Compiling entry function")) name = between(line, "'", "'");
    if (name.empty()) continue;
    assembled_kernel& kernel = kernels[name];
    if (contains(line, ": Used ")) read(" registers", kernel.registers);
    read(" bytes spill stores", kernel.spill_bytes);
    read(" bytes stack frame", kernel.stack_bytes);
    read(" bytes smem", kernel.static_shared_bytes);
  }
  return kernels;
}

/// Refuses if `ptxas` is not on the PATH, or turns the code down.
inline assembled_kernels assemble_ptx(std::string_view ptx, const std::stop_token& stop) {
  const scratch_file source;
  const scratch_file binary;
  pantile::detail::write_file(source.path, ptx);
  const auto outcome =
      pantile::detail::run_process({"ptxas", "-v", fmt::format("-arch={}", trimmed(between(ptx, "\n.target ", "\n"))),
                                    "-o", binary.path, source.path},
                                   {.stop = stop, .advice = "put it on the PATH to see registers and spills"});
  if (!outcome.succeeded) pantile::detail::refuse("ptxas failed: {}", outcome.output);
  return read_ptxas_report(outcome.output);
}

/// `registers` is for each thread, and 0 if it is not known.
inline occupancy hopper_occupancy(int threads, int registers, int shared_bytes) {
  using pantile::detail::round_up;
  constexpr auto core = pantile::detail::nv::machine.core;
  // Each quarter of a core has its own registers, and gives them to warps 256 at a time. Shared memory is given out 128
  // bytes at a time, and the driver keeps 1 KiB of it for each workgroup.
  constexpr int quarters = 4;
  constexpr int reserved_bytes = 1024;
  constexpr int lanes = pantile::detail::nv::lanes;
  const int warps = std::max((threads + lanes - 1) / lanes, 1);
  const std::array<std::pair<std::string_view, std::int64_t>, 4> limits{{
      {"registers",
       registers == 0 ? INT32_MAX
                      : core.registers / quarters / round_up(std::int64_t{registers} * lanes, 256) * quarters / warps},
      {"shared memory", (pantile::detail::nv::machine.shared_bytes + reserved_bytes) /
                            round_up(std::int64_t{shared_bytes} + reserved_bytes, 128)},
      {"warps", core.subgroups / warps},
      {"workgroups", core.workgroups},
  }};
  return occupancy::within(limits, warps, core.subgroups);
}

}  // namespace inspector
