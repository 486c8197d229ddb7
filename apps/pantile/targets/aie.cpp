#include <pantile/core/isolation.hpp>
#include <pantile/core/overwrites.hpp>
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

files::path find_aiecc() {
  const char* folders = std::getenv("PATH");
  for (const std::string_view folder : detail::split(folders == nullptr ? "" : folders, ":")) {
    const files::path candidate = files::path(folder) / "aiecc";
    if (::access(candidate.c_str(), X_OK) == 0) return files::absolute(candidate);
  }
  refuse("aiecc is not on the PATH; install mlir-aie, or use --emit aie and take the design to a machine that has it");
}

void run_in(const files::path& folder, std::vector<std::string> words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& each) { return each.data(); });
  constexpr int not_started = 127;
  const pid_t child = detail::fork_dependent(SIGTERM);
  if (child < 0) refuse("cannot start {}: {}", words.front(), detail::last_system_error());
  if (child == 0) {
    if (::chdir(folder.c_str()) == 0) ::execv(pointers.front(), pointers.data());
    std::perror(pointers.front());
    ::_exit(not_started);
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) refuse("aiecc failed; the design and its work are in {}", folder.string());
}

/// aiecc works in a folder of its own, so that a failure leaves earlier results as they were.
void build_with_aiecc(const detail::program& compiled, const command_options& options) {
  const files::path folder = options.output;
  if (folder.empty() || folder == "-") refuse("--emit xclbin writes several files; give a folder with -o");
  detail::refuse_overwrites({{"the model", options.kernel}, {"the trace", options.trace}},
                            {{"the design", folder / (compiled.name + ".mlir")}});
  const files::path aiecc = find_aiecc();
  const files::path work = folder / (compiled.name + ".aiecc");
  std::error_code problem;
  if (files::create_directories(work, problem); problem)
    refuse("{}: cannot make it: {}", work.string(), problem.message());
  std::vector<std::string> results{compiled.name + ".mlir"};
  detail::write_file(work / results.front(), compiled.code);
  for (const detail::kernel_info& kernel : compiled.kernels) {
    const std::array names{kernel.name + ".xclbin", kernel.name + ".bin"};
    if (std::ranges::find(results, names[0]) != results.end()) continue;  // It is launched several times.
    run_in(work, {aiecc, "--get-npu-insts", "--get-xclbin", "--device-name=" + kernel.name, "--xclbin-name=" + names[0],
                  "--npu-insts-name=" + names[1], results.front()});
    for (const std::string& name : names) {
      if (!files::exists(work / name, problem))
        refuse("aiecc did not write {}; its work is in {}", name, work.string());
      results.push_back(name);
    }
  }
  for (const std::string& name : results) {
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
  for (const detail::kernel_info& launch : compiled.kernels) {
    const auto report = std::ranges::find(reports, launch.name, &model::run_report::name);
    if (report != reports.end()) text += fmt::format("{}\n  under {}\n", to_string(*report), launch.schedule);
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

std::vector<found_device> find_devices() { return {{"model", "the AIE array simulator"}}; }

const family_registration registration([] {
  return target_family{
      {describe(aie::npu1, "AMD Ryzen AI NPU, Phoenix and Hawk Point"), describe(aie::npu2, "AMD Ryzen AI NPU, Strix")},
      find_devices};
});

}  // namespace
}  // namespace apps
