#include "commands.hpp"

#include <common/inputs.hpp>
#include <pantile/core/process.hpp>
#include <pantile/runtime/package_file.hpp>

#include "compilation.hpp"
#include "layout_printer.hpp"
#include "run_check.hpp"

namespace apps {
namespace {

using namespace pantile;
using detail::refuse;

void deliver(const std::string& path, std::string_view bytes) {
  if (!path.empty() && path != "-") {
    detail::write_file(path, bytes);
  } else if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size()) {
    refuse("cannot write to standard output");
  }
}

}  // namespace

compilation compilation_named(const command_options& options) {
  if (names_file(options.kernel)) return of_file(options, {});
  const stock_kernel& kernel = kernel_named(options.kernel);
  const kernel_instance& instance = instance_for(
      kernel, options.type.empty() ? name_of(kernel.type_or(target_named(options.target).usual_type)) : options.type);
  return of_stock_kernel(options, instance, completed(kernel, given_sizes(kernel, options.shape), false));
}

void list_command() {
  fmt::print("Kernels\n");
  for (const stock_kernel& kernel : stock_kernels()) {
    std::vector<std::string_view> types;
    types.reserve(kernel.instances.size());
    for (const auto& entry : kernel.instances) types.push_back(name_of(entry.first));
    fmt::print("  {:<18} {:<65} {}\n", kernel.name, kernel.formula, detail::join(types, " "));
  }
  fmt::print("Targets\n");
  for (const known_target& each : known_targets()) fmt::print("  {:<18} {}\n", each.machine.name, each.hardware);
  fmt::print("Devices\n");
  for (const found_device& each : found_devices()) fmt::print("  {:<18} {}\n", each.kind, each.description);
}

void compile_command(const command_options& options) {
  const known_target& chosen = target_named(options.target);
  std::vector<std::string_view> stages{"kernel"};
  stages.insert(stages.end(), chosen.stages.begin(), chosen.stages.end());
  named(stages, options.emit, fmt::format("something that {} can emit", options.target), std::identity());
  const bool is_binary = options.emit == "package" || options.emit == "spirv" || options.emit == "object";
  compilation wanted = compilation_named(options);
  wanted.job.listing = options.emit;
  wanted.job.stop_after = options.stop_after;
  const detail::program compiled = wanted.run();
  if (!options.stop_after.empty()) return deliver(options.output, compiled.code);
  if (options.emit == "resources") return deliver(options.output, chosen.report_resources(compiled, options));
  if (is_binary && chosen.report_resources != nullptr && !options.trace.empty() &&
      !detail::find_tool("ocloc").empty()) {
    try {
      chosen.report_resources(compiled, options);
    } catch (const error& problem) {
      print_note(fmt::format("the trace has no resource report: {}", problem.what()));
    }
  }
  if (!is_binary || !options.output.empty()) {
    if (options.emit == "package" && options.output != "-") {
      detail::write_package_file(options.output, compiled);
    } else if (options.emit == "package") {
      detail::write_package(compiled, [](std::string_view piece) { deliver("-", piece); });
    } else if (chosen.save == nullptr || !chosen.save(compiled, options)) {
      deliver(options.output, compiled.code);
    }
  }
  if (!is_binary || options.output == "-") return;
  for (const detail::kernel_info& each : compiled.kernels) fmt::print("{}: {}\n", each.name, each.schedule);
  if (!compiled.candidates.empty()) fmt::print("and {} other candidates\n", compiled.candidates.size());
  if (options.output.empty()) fmt::print("compiled for {}; add -o FILE to keep the {}\n", options.target, options.emit);
}

bool run_command(const command_options& options) {
  target_named(options.target);
  const package_runner run = open_device(options);
  const loaded_kernel kernel = load_kernel(options);
  const package compiled(kernel.how.run());
  refuse_updates(compiled);
  extents sizes;
  run_arrays arrays = kernel.make_arrays(compiled, sizes);
  const auto execute = [&](run_arrays& given) { return run(compiled, given.inputs(), given.outputs()); };
  const std::string device = execute(arrays);
  save_outputs(options.outputs, arrays.results);
  fmt::print("{}{} for {} ran on {}\n", names_file(options.kernel) ? compiled.name() + " of " : "", kernel.title,
             options.target, device);
  if (!options.outputs.empty() && (!options.inputs.empty() || arrays.sources.empty())) return true;
  const reference_verdict found = check_run(options, std::move(arrays), execute, [&](const run_arrays& given) {
    return kernel.compare_outputs(compiled, sizes, given);
  });
  const bool is_wrong = found.result == verdict::wrong;
  fmt::print(is_wrong ? stderr : stdout, "{}{}\n", is_wrong ? "pantile: " : "", found.text);
  return !is_wrong;
}

void resources_command(const command_options& options) {
  const package compiled = load_package(options.kernel);
  const known_target& chosen = target_named(compiled.target());
  if (chosen.report_resources == nullptr)
    refuse("{}: it is for {}, and only Xe has such a report", options.kernel, compiled.target());
  deliver("", chosen.report_resources(compiled.detail_contents(), options));
}

void passes_command(const command_options& options) {
  for (const auto& [name, summary] : detail::list_passes(target_named(options.target).machine))
    fmt::print("{:<28} {}\n", name, summary);
}

void opt_command(const command_options& options) {
  detail::request job{.ir_file = options.kernel,
                      .schedule = options.schedule,
                      .trace = options.trace,
                      .only_passes = options.passes,
                      .plugins = options.plugins};
  if (job.only_passes.empty()) refuse("--passes names no pass");
  deliver(options.output, detail::compile_request(std::move(job), target_named(options.target).machine, true).code);
}

void verify_command(const command_options& options) {
  const known_target& chosen = target_named(options.target);
  if (chosen.verify == nullptr) refuse("verify reads XeGPU and AIE IR; {} has no such form", options.target);
  chosen.verify(options);
  fmt::print("{}: keeps the rules of {}\n", options.kernel, options.target);
}

void layout_command(const command_options& options) {
  const known_target& chosen = target_named(options.target);
  const std::string_view type_name = options.type.empty() ? name_of(chosen.usual_type) : options.type;
  const bool is_tf32 = type_name == "tf32";
  if (is_tf32 && !chosen.tf32_instruction) refuse("{} has no matrix instruction for tf32", options.target);
  const element type = is_tf32 ? element::f32 : named(detail::storable_elements, type_name, "an element type", name_of);
  const detail::matrix_instruction instruction =
      is_tf32 ? *chosen.tf32_instruction : chosen.instruction(detail::is_float8(type) ? element::f16 : type);
  const detail::layout& operand = options.operand == "a"   ? instruction.a
                                  : options.operand == "b" ? instruction.b
                                                           : instruction.c;
  const layout_printer printer(
      fmt::format("{} {}, {} operand {}", options.target, instruction.name, type_name, options.operand), operand,
      bytes_of(type));
  deliver(options.output, options.format == "json"  ? printer.json()
                          : options.format == "svg" ? printer.svg()
                                                    : printer.text());
}

}  // namespace apps
