// What `ocloc`, Intel's offline compiler, says that a kernel uses, and how many of its workgroups an Xe core then
// holds.
#pragma once

#include <pantile/targets/xe/hardware.hpp>
#include <pantile/targets/xe/ocloc.hpp>

#include "kernel_text.hpp"
#include "resources.hpp"
#include "scratch_file.hpp"

namespace inspector {

/// Builds the SPIR-V that a trace holds as text. Refuses if a tool is not on the PATH, or turns the code down.
inline pantile::detail::xe_resources build_spirv(std::string_view text, const std::string& target,
                                                 const std::vector<kernel_launch>& launches,
                                                 const std::stop_token& stop) {
  const scratch_file source;
  const scratch_file binary;
  pantile::detail::write_file(source.path, text);
  const auto outcome =
      pantile::detail::run_process({"spirv-as", "--target-env", "spv1.4", "-o", binary.path, source.path},
                                   {.stop = stop, .advice = "put it on the PATH to see spills"});
  if (!outcome.succeeded) refuse("spirv-as failed: {}", outcome.output);
  pantile::detail::program contents{.target = target, .code = pantile::detail::read_file(binary.path)};
  for (const kernel_launch& launch : launches)
    contents.kernels.push_back({.name = launch.name, .registers = launch.registers});
  return pantile::detail::xe::build_with_ocloc(contents);
}

/// From the report that `pantile compile` left in the trace's last pass, or failing that from a build of its code.
inline assembled_kernels assemble_spirv(const traced_pass& code, const std::string& target,
                                        const std::vector<kernel_launch>& launches, const std::stop_token& stop) {
  auto report = pantile::detail::picture_in<pantile::detail::xe_resources>(code);
  if (!report) report = build_spirv(code.text, target, launches, stop);
  assembled_kernels kernels;
  for (const auto& each : report->kernels) {
    assembled_kernel& kernel = kernels[each.name] = {.registers = each.registers, .spill_bytes = each.spill_bytes};
    std::int64_t instructions = 0;
    for (const auto& [opcode, count] : each.main_loop) instructions += count;
    if (instructions > 0) kernel.main_loop = fmt::format("{} instructions", instructions);
    if (each.main_loop.contains("dpas")) kernel.main_loop += fmt::format(", {} dpas", each.main_loop.at("dpas"));
  }
  return kernels;
}

/// The planner's rates, with two that it does without. They are the published peaks of one stack of a Max 1550, and of
/// an Arc B580. A core of either has 8 vector engines of 16 lanes.
inline pantile::detail::simt_machine::rates xe_rates(bool is_pvc) {
  auto rates = pantile::detail::xe::machine(is_pvc).speed;
  const double gigabytes_per_second = is_pvc ? 3276.8 / 2 : 456;
  const double gigahertz = is_pvc ? 1.6 : 2.67;
  rates.memory_bytes = gigabytes_per_second / gigahertz / rates.cores;
  rates.lane_operations = 8 * pantile::detail::xe::lanes;
  return rates;
}

/// `registers` is the register file's mode, 128 or 256. The larger leaves room for half as many subgroups.
inline occupancy xe_occupancy(int threads, int registers, int shared_bytes) {
  namespace xe = pantile::detail::xe;
  const int subgroups = std::max((threads + xe::lanes - 1) / xe::lanes, 1);
  const int most = xe::most_subgroups(128);
  const int room = xe::most_subgroups(registers);
  const std::array<std::pair<std::string_view, std::int64_t>, 2> limits{{
      {room < most ? "registers" : "subgroups", room / subgroups},
      {"shared memory", shared_bytes > 0 ? xe::local_memory_bytes / shared_bytes : INT32_MAX},
  }};
  return occupancy::within(limits, subgroups, most);
}

}  // namespace inspector
