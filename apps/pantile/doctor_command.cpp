// pantile doctor: what this machine can compile and run, and how to get the rest. It finds out by trying.
#include <pantile/core/process.hpp>
#include <pantile/sim/devices.hpp>

#include "compilation.hpp"
#include "run_check.hpp"

namespace apps {
namespace {

using namespace pantile;
namespace files = std::filesystem;

/// The text of the error that `attempt` throws, or else what it returns.
std::string finding_of(const std::function<std::string()>& attempt) {
  try {
    return attempt();
  } catch (const error& problem) {
    return problem.what();
  }
}

/// What keeps a target from its hardware, and the remedy.
std::string hardware_advice(std::string_view target) {
  if (target.starts_with("xe-")) {
    return fmt::format(
        "It needs an Intel Arc B-series or Max GPU, with Intel's compute runtime {} or later. OpenCL has {}",
        detail::opencl::least_driver, opencl::devices().empty() ? "no device" : detail::join(opencl::devices(), ", "));
  }
  if (target.starts_with("nv-")) {
    return "It needs an H100 or H200, with a driver for CUDA 12 or later. " + finding_of([] {
             std::vector<std::string> names(detail::cuda::api().count_devices());
             for (int device = 0; std::string& name : names) name = detail::cuda::api().name_of(device++);
             return "CUDA has " + (names.empty() ? "no device" : detail::join(names, ", "));
           });
  }
  return fmt::format("It needs a Ryzen AI NPU, with XRT and mlir-aie {} or later. {}{}", detail::xrt::least_mlir_aie,
                     finding_of([] { return "XRT has " + detail::xrt::device().name; }),
                     detail::xrt::find_aiecc().empty() ? ", and aiecc is not on the PATH" : "");
}

/// Compiles, runs and checks a small kernel. The first letter is W if its numbers are wrong.
std::string try_target(std::string_view target, const detail::stage_reporter& reached) {
  const command_options options{.kernel = "broadcast_add", .target = std::string(target), .shape = "M=9,N=70"};
  const loaded_kernel kernel = load_kernel(options);
  const package compiled(kernel.how.run());
  reached("the device's driver");
  extents sizes;
  run_arrays arrays = kernel.make_arrays(compiled, sizes);
  std::string device;
  const auto execute = [&](run_arrays& given) {
    device = detail::run_on_device(compiled, given.inputs(), given.outputs());
  };
  const std::string obstacle = finding_of([&] { return execute(arrays), ""; });
  if (!obstacle.empty()) return " compiles, but does not run: " + obstacle;
  const reference_verdict found = check_run(options, std::move(arrays), execute, [&](const run_arrays& given) {
    return kernel.compare_outputs(compiled, sizes, given);
  });
  if (found.result != verdict::right) return fmt::format("Wcompiles, but goes wrong on {}: {}", device, found.text);
  const bool is_hardware = device.ends_with("(hardware)");
  return fmt::format(" compiles, and runs on {}{}", device,
                     is_hardware ? "" : fmt::format("\n{:14}No hardware. {}", "", hardware_advice(target)));
}

/// Found as the Python package finds it.
std::string cpp_compiler() {
  const std::string chosen = detail::environment("CXX");
  const auto words = detail::split(chosen, detail::white_space);
  const std::string name(words.empty() ? "c++" : words.front());
  // A name with a folder is not looked up on the PATH, and find_tool leaves an absolute one as it is.
  const std::string path =
      detail::find_tool(name.find('/') == std::string::npos ? name : files::absolute(name).string());
  return path.empty() ? name + " was not found. Kernels of your own need g++ 12 or later; CXX names another compiler"
                      : path;
}

/// A vendor's compiler that pantile can do without.
std::string optional_tool(std::string_view name, std::string_view advice) {
  const std::string path = detail::find_tool(name);
  return path.empty() ? fmt::format("not on the PATH. {}", advice) : path;
}

std::string inspector_state(const files::path& programs) {
  if (std::error_code unknown; !files::exists(programs / "pantile-inspector", unknown))
    return "not installed. Build with PANTILE_INSPECTOR=ON";
  if (::dlopen("libGL.so.1", RTLD_LAZY) == nullptr) return "installed, but it needs OpenGL (on Debian, libgl1)";
  if (!detail::environment("DISPLAY").empty() || !detail::environment("WAYLAND_DISPLAY").empty()) return "installed";
  return "installed, but there is no display. Its --svg needs none, and --screenshot runs under xvfb-run";
}

std::string cache_state() {
  std::string folder = detail::cache_folder();
  if (folder.empty()) return "off. PANTILE_CACHE names a folder for it";
  std::error_code unknown;
  files::path existing = files::absolute(folder, unknown);
  while (existing.has_relative_path() && !files::exists(existing, unknown)) existing = existing.parent_path();
  if (files::is_directory(existing, unknown) && ::access(existing.c_str(), W_OK) == 0) return folder;
  return folder + " cannot be written, so nothing is kept. PANTILE_CACHE names another folder";
}

}  // namespace

bool doctor_command() {
  bool is_right = true;
  fmt::print("Targets\n");
  for (const known_target& each : known_targets()) {
    std::string finding;
    // A driver may crash, and starts threads that the next compilation's fork must not meet.
    try {
      finding = detail::run_isolated([&](const auto& reached) { return try_target(each.machine.name, reached); });
    } catch (const error& problem) {
      finding = fmt::format("{}does not work: {}", problem.why() == error::cause::refused ? ' ' : 'W', problem.what());
    }
    is_right &= finding.front() != 'W';
    fmt::print("  {:<11} {}\n", each.machine.name, finding.substr(1));
    (void)std::fflush(stdout);
  }
  const files::path programs = files::read_symlink("/proc/self/exe").parent_path();
  fmt::print("Tools\n");
  fmt::print("  {:<11} {}\n", "C++", cpp_compiler());
  fmt::print("  {:<11} {}\n", "ocloc",
             optional_tool(
                 "ocloc",
                 fmt::format("It reports Xe's registers and spills, and comes with Intel's compute runtime {} or later",
                             detail::opencl::least_driver)));
  fmt::print(
      "  {:<11} {}\n", "ptxas",
      optional_tool("ptxas",
                    "It reports Hopper's registers and spills in the inspector, and comes with the CUDA toolkit"));
  fmt::print("  {:<11} {}\n", "inspector", inspector_state(programs));
  fmt::print("  {:<11} {}\n", "cache", cache_state());
  return is_right;
}

}  // namespace apps
