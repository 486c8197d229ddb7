// pantile report: what the owner of a device runs, to tell us whether every stock kernel works on it and how fast.
#include <pantile/core/isolation.hpp>
#include <pantile/sim/devices.hpp>

#include <sys/utsname.h>

#include "compilation.hpp"
#include "run_check.hpp"

namespace apps {
namespace {

using namespace pantile;
using nlohmann::ordered_json;

/// Fills in a row as it goes, so that a failure keeps what came before.
void try_kernel(const command_options& options, ordered_json& row, const detail::stage_reporter& reached) {
  constexpr int rounds = 9;
  row["result"] = "refused";
  const loaded_kernel kernel = load_kernel(options);
  const package compiled(kernel.how.run());
  row["extents"] = detail::format_extents(detail::extents_of(compiled.detail_contents()));
  row["schedule"] = compiled.detail_contents().kernels.back().schedule;
  row["result"] = "failed";
  reached("the device's driver");
  const std::unique_ptr<detail::loaded_module> loaded = load_on(detail::all_devices, compiled, options.device);
  row["device"] = loaded->description();
  extents sizes;
  run_arrays arrays = kernel.make_arrays(compiled, sizes);
  std::vector<double> seconds(options.device == "model" ? 1 : rounds);
  for (double& each : seconds) each = loaded->time_run(arrays.inputs(), arrays.outputs());
  std::ranges::sort(seconds);
  if (options.device != "model") row["median_us"] = 1e6 * seconds[seconds.size() / 2];
  const reference_verdict found = check_run(
      options, std::move(arrays), [&](run_arrays& given) { loaded->run(given.inputs(), given.outputs()); },
      [&](const run_arrays& given) { return kernel.compare_outputs(compiled, sizes, given); });
  row["result"] = found.result == verdict::right ? "right" : found.result == verdict::wrong ? "wrong" : "not checked";
  row["detail"] = found.text;
}

std::string text_of(const ordered_json& value, int indent = -1) {
  return value.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// In a process of its own, since a driver may crash, and is never the same after a fault.
ordered_json row_for(const command_options& options) {
  ordered_json row{{"kernel", options.kernel}, {"type", options.type}};
  try {
    return ordered_json::parse(detail::run_isolated([&](const detail::stage_reporter& reached) {
      try {
        try_kernel(options, row, reached);
      } catch (const error& problem) {
        if (problem.why() != error::cause::refused) row["result"] = "failed";
        row["detail"] = problem.what();
      }
      return text_of(row);
    }));
  } catch (const error& problem) {
    row.update({{"result", "failed"}, {"detail", problem.what()}});
    return row;
  }
}

}  // namespace

bool report_command(const command_options& options) {
  target_named(options.target);
  if (options.entry.empty() && !options.shape.empty())
    detail::refuse("--shape needs --only, since the kernels' dimensions differ");
  if (!options.entry.empty()) kernel_named(options.entry);
  command_options one{.target = options.target, .shape = options.shape, .device = options.device};
  if (one.device.empty()) one.device = device_names(detail::hardware_devices, one.target).front();
  find_device(detail::all_devices, one.target, one.device);
  utsname system{};
  ::uname(&system);
  ordered_json report{{"target", one.target},
                      {"device", one.device},
                      {"system", fmt::format("{} {} {}", std::data(system.sysname), std::data(system.release),
                                             std::data(system.machine))},
                      {"kernels", ordered_json::array()}};
  std::map<std::string, int> counts;
  for (const stock_kernel& kernel : stock_kernels()) {
    for (const auto& [type, instance] : kernel.instances) {
      std::tie(one.kernel, one.type) = std::pair(kernel.name, name_of(type));
      if ((!options.entry.empty() && options.entry != one.kernel) ||
          (!options.type.empty() && options.type != one.type))
        continue;
      const ordered_json row = row_for(one);
      const auto result = row.at("result").get<std::string>();
      const std::string time =
          row.contains("median_us") ? fmt::format(" in {:.1f} us", row.at("median_us").get<double>()) : "";
      fmt::print("{:<18} {:<9} {}{}\n", one.kernel, one.type, result,
                 result == "right" ? time : ": " + row.value("detail", ""));
      std::fflush(stdout);
      ++counts[result];
      report["kernels"].push_back(row);
      // A hung device may take the machine down, so the file is whole after each kernel.
      detail::write_file(options.output, text_of(report, 2) + '\n');
    }
  }
  if (counts.empty()) detail::refuse("no stock kernel that was asked for takes the type {}", options.type);
  fmt::print("{} right, {} wrong, {} failed, {} refused\n", counts["right"], counts["wrong"], counts["failed"],
             counts["refused"]);
  return counts["wrong"] + counts["failed"] == 0;
}

}  // namespace apps
