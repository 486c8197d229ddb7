#include <pantile/core/overwrites.hpp>
#include <pantile/runtime/xrt/module.hpp>
#include <pantile/sim/aie_simulator.hpp>
#include <pantile/targets/aie.hpp>
#include <pantile/targets/aie/hardware.hpp>

#include "../targets.hpp"

namespace apps {
namespace {

using namespace pantile;
using detail::refuse;
namespace model = detail::aie_model;
namespace files = std::filesystem;

void verify(const command_options& options) {
  const std::string text = detail::read_file(options.kernel);
  detail::aie::verify_design(text, options.kernel, options.target);
  try {
    const std::vector<model::run_report> reports = model::dry_run(text, options.kernel);
    for (const model::run_report& report : reports) fmt::print("{}\n", to_string(report));
    if (reports.empty())
      fmt::print("not checked for deadlock: that needs a runtime sequence, and a fixed order of FIFO operations\n");
  } catch (const error& problem) {
    refuse("{}", problem.what());
  }
}

/// aiecc works in a folder of its own, so that a failure leaves earlier results as they were.
void build_with_aiecc(const detail::program& compiled, const command_options& options) {
  const files::path folder = options.output;
  if (folder.empty() || folder == "-") refuse("--emit xclbin writes several files; give a folder with -o");
  detail::refuse_overwrites({{"the model", options.kernel}, {"the trace", options.trace}},
                            {{"the design", folder / (compiled.name + ".mlir")}});
  const files::path work = folder / (compiled.name + ".aiecc");
  std::error_code problem;
  for (const std::string& name : detail::xrt::build_design(compiled, work)) {
    if (files::rename(work / name, folder / name, problem); problem)
      refuse("{}: cannot write it: {}", (folder / name).string(), problem.message());
    fmt::print("wrote {}\n", (folder / name).string());
  }
}

bool save(const detail::program& compiled, const command_options& options) {
  if (options.emit == "xclbin") build_with_aiecc(compiled, options);
  if (options.emit != "estimate") return options.emit == "xclbin";
  std::string text;
  const std::vector<model::run_report> reports = model::dry_run(compiled.code, compiled.name + ".mlir");
  const std::vector<detail::aie::host_layout> layouts = detail::aie::layouts_of(compiled);
  for (std::size_t number = 0; number < layouts.size(); ++number) {
    const detail::kernel_info& launch = compiled.kernels[number];
    const auto report = std::ranges::find(reports, launch.name, &model::run_report::name);
    if (report == reports.end()) continue;
    std::int64_t starts = 1;
    std::string for_each;
    for (const detail::aie::host_loop& loop : layouts[number].loops) {
      const std::int64_t extent = detail::extents_of(compiled).find(loop.dimension).value_or(dynamic);
      if (extent == dynamic) for_each += fmt::format(", for each {} of {}", loop.step, loop.dimension);
      if (extent != dynamic) starts *= detail::divide_up(extent, loop.step);
    }
    text += fmt::format("{}\n  under {}{}\n", to_string(report->times(starts)), launch.schedule, for_each);
  }
  if (options.output.empty() || options.output == "-") {
    fmt::print("{}", text);
  } else {
    detail::write_file(options.output, text);
  }
  return true;
}

known_target describe(const target& machine, std::string_view hardware) {
  const detail::aie::machine device{machine.name == aie::npu2.name};
  const auto instruction = [device](element type) {
    const auto found = device.instruction_for(type);
    if (type == element::i32)
      return detail::aie::layouts_of({1, 1, detail::aie::vector_lanes}, "a multiply-add of 16 lanes");
    if (!found) refuse("the AIE has no matrix instruction for {}; it has one for bf16, i8, u8 and i16", name_of(type));
    return layouts_of(*found, device.is_npu2 ? "aievec.matmul_aie2p" : "aievec.matmul");
  };
  return {.machine = machine,
          .hardware = hardware,
          .stages = {"tile", "aie", "estimate", "xclbin", "package"},
          .usual_type = element::bf16,
          .lane_pass = "aie-write-sequence",
          .instruction = instruction,
          .verify = verify,
          .save = save};
}

std::vector<found_device> find_devices() {
  std::string npu;
  try {
    npu = detail::xrt::device().name + (detail::xrt::find_aiecc().empty() ? ", but aiecc is not on the PATH" : "");
  } catch (const error&) {
    npu = "none found";
  }
  return {{"model", "the AIE array simulator"}, {"npu", npu}};
}

const family_registration registration([] {
  return target_family{
      {describe(aie::npu1, "AMD Ryzen AI NPU, Phoenix and Hawk Point"), describe(aie::npu2, "AMD Ryzen AI NPU, Strix")},
      find_devices};
});

}  // namespace
}  // namespace apps
