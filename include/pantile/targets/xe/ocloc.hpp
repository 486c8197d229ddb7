// Builds an Xe package with ocloc, Intel's offline compiler, and reads the machine code. It needs no GPU.
#pragma once

#include <pantile/core/process.hpp>
#include <pantile/runtime/opencl/loader.hpp>
#include <pantile/runtime/spirv_build.hpp>
#include <pantile/trace/xe_resources.hpp>

#include <set>

namespace pantile::detail::xe {

/// Counts the opcodes of a listing, whose lines are labels such as `L96:`, or instructions such as
/// `(W&f0.0) jmpi L96`.
inline void read_listing(std::string_view listing, xe_kernel_resources& kernel) {
  std::vector<std::string> opcodes;
  std::map<std::string_view, std::size_t> labels;
  std::map<std::size_t, std::size_t> loops;  // The end of each, by its start.
  for (const std::string_view line : split(listing, "\n")) {
    const std::vector<std::string_view> words = split(line.substr(0, line.find("//")), white_space);
    if (words.size() == 1 && words[0].ends_with(':')) labels[words[0].substr(0, words[0].size() - 1)] = opcodes.size();
    const auto opcode =
        std::ranges::find_if(words, [](std::string_view word) { return word[0] >= 'a' && word[0] <= 'z'; });
    if (opcode == words.end() || *opcode == "illegal") continue;
    const std::string& name = opcodes.emplace_back(opcode->substr(0, opcode->find('.')));
    if (name != "jmpi" && name != "goto" && name != "while") continue;
    for (const std::string_view word : words) {
      if (labels.contains(word)) loops[labels[word]] = opcodes.size();
    }
  }
  kernel.instructions = static_cast<int>(opcodes.size());
  std::pair<std::ptrdiff_t, std::size_t> best;
  for (auto loop = loops.begin(); loop != loops.end(); ++loop) {
    if (const auto next = std::next(loop); next != loops.end() && next->second <= loop->second) continue;
    const auto body = std::span(opcodes).subspan(loop->first, loop->second - loop->first);
    const std::pair rank(std::ranges::count(body, "dpas"), body.size());
    if (rank <= best) continue;
    best = rank;
    kernel.main_loop.clear();
    for (const std::string& name : body) ++kernel.main_loop[name];
  }
}

/// `.ze_info` is YAML in which each kernel's figures follow its name.
inline void read_figures(std::string_view info, xe_kernel_resources& kernel) {
  bool is_own = false;
  for (const std::string_view line : split(info, "\n")) {
    const std::vector<std::string_view> words = split(line, " -:");
    if (words.size() != 2) continue;
    if (words[0] == "name") is_own = words[1] == kernel.name;
    const auto figure = static_cast<int>(parse_integer(words[1]).value_or(0));
    if (is_own && words[0] == "grf_count") kernel.registers = figure;
    if (is_own && words[0] == "spill_size") kernel.spill_bytes = figure;
    if (is_own && words[0] == "slm_size") kernel.local_bytes = figure;
  }
}

/// A build succeeds even if it knows no builtin of some name. That stays an undefined symbol, and fails at the launch.
/// `symbols` has a line for each, of its number, its name, its section and more.
inline void require_resolved(std::string_view symbols) {
  for (const std::string_view line : split(symbols, "\n")) {
    const std::vector<std::string_view> fields = split(line, ", ");
    if (fields.size() > 2 && fields[2] == "UNDEF" && fields[0] != "0" && !fields[1].starts_with("__INTEL_"))
      refuse("ocloc does not know the builtin {}; it must be of Intel's compute runtime {} or later", fields[1],
             opencl::least_driver);
  }
}

/// Refuses if ocloc is not on the PATH, or turns the code down.
inline xe_resources build_with_ocloc(const program& contents) {
  const std::string ocloc = find_tool("ocloc");
  if (ocloc.empty())
    refuse("ocloc is not on the PATH; install that of Intel's compute runtime {} or later", opencl::least_driver);
  const temporary_folder work;
  const auto run = [&](std::vector<std::string> words) {
    words.insert(words.begin(), ocloc);
    const auto [has_worked, output] = run_process(words, {.folder = work.path()});
    const std::string log(trimmed(output));
    if (!has_worked)
      refuse("ocloc failed; it must be of Intel's compute runtime {} or later\n{}", opencl::least_driver, log);
    return log;
  };
  const std::string device = contents.target.substr(contents.target.find('-') + 1);
  write_file(work.path() / "code.spv", contents.code);
  xe_resources report{.compiler = "ocloc " + run({"--version"})};
  std::set<int> built;
  for (const kernel_info& kernel : contents.kernels) {
    if (std::ranges::count(report.kernels, kernel.name, &xe_kernel_resources::name) > 0) continue;
    const std::string mode = std::to_string(kernel.registers);
    const auto section = [&](const std::string& name) { return read_file(work.path() / mode / name); };
    if (built.insert(kernel.registers).second) {
      run({"compile", "-file", "code.spv", "-spirv_input", "-device", device, "-output", "code", "-output_no_suffix",
           "-options", spirv_build_options(kernel.registers)});
      run({"disasm", "-file", "code.bin", "-device", device, "-dump", mode});
      require_resolved(section(".symtab"));
    }
    xe_kernel_resources& own = report.kernels.emplace_back(xe_kernel_resources{.name = kernel.name});
    read_figures(section(".ze_info"), own);
    read_listing(section(".text." + kernel.name + ".asm"), own);
  }
  return report;
}

}  // namespace pantile::detail::xe
