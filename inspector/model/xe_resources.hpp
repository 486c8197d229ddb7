// What `ocloc`, Intel's offline compiler, says that a kernel uses, and how many of its workgroups an Xe core then
// holds.
#pragma once

#include <pantile/runtime/spirv_build.hpp>
#include <pantile/targets/xe/hardware.hpp>

#include "process.hpp"
#include "resources.hpp"
#include "tokens.hpp"

namespace inspector {

/// From the `.ze_info` section of a binary that `ocloc` wrote. That is YAML, so it is found by its text.
inline assembled_kernels read_ze_info(std::string_view binary) {
  assembled_kernels kernels;
  assembled_kernel* kernel = nullptr;
  for (const std::string_view line : pantile::detail::split(between(binary, "\nkernels:\n", {"\0", 1}), "\n")) {
    if (indent_of(line) == 0) break;
    const auto words = pantile::detail::split(line, " ");
    if (line.starts_with("  - name: ")) kernel = &kernels[std::string(words.back())];
    const auto number = words.size() == 2 ? pantile::detail::parse_integer(words[1]) : std::nullopt;
    if (kernel == nullptr || !number) continue;
    const auto figure = static_cast<int>(std::clamp<std::int64_t>(*number, 0, 1 << 24));
    if (words[0] == "grf_count:") kernel->registers = figure;
    if (words[0] == "spill_size:") kernel->spill_bytes = figure;
    if (words[0] == "private_size:") kernel->stack_bytes = figure;
  }
  return kernels;
}

/// Builds a trace's SPIR-V text for `device`, as "pvc", with the options that the runtime gives a driver. Refuses if a
/// tool is not on the PATH, or turns the code down.
inline assembled_kernels assemble_spirv(std::string_view text, std::string_view device, int registers,
                                        const std::stop_token& stop) {
  const scratch_file source;
  const scratch_file module;
  const scratch_file binary(".bin");
  pantile::detail::write_file(source.path, text);
  const auto run = [&](const std::vector<std::string>& words) {
    const program_outcome outcome = run_process(words, "put it on the PATH to see spills", stop);
    if (!outcome.succeeded) pantile::detail::refuse("{} failed: {}", words[0], outcome.output);
  };
  run({"spirv-as", "--target-env", "spv1.4", "-o", module.path, source.path});
  const std::filesystem::path output(binary.path);
  run({"ocloc", "compile", "-spirv_input", "-file", module.path, "-device", std::string(device), "-options",
       pantile::detail::spirv_build_options(registers), "-exclude_ir", "-out_dir", output.parent_path(), "-output",
       output.stem(), "-output_no_suffix"});
  const std::string built = pantile::detail::read_file(binary.path);
  // It reports success all the same, and leaves calls whose cost is not that of the instructions.
  if (contains(built, "intel_sub_group_")) pantile::detail::refuse("this ocloc is too old for the kernel's builtins");
  return read_ze_info(built);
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
