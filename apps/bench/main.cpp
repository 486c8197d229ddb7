// pantile-bench: times, tunes, profiles, runs and checks packages. It links no LLVM.
#include <common/outputs.hpp>
#include <common/program.hpp>

#include "profile_command.hpp"
#include "time_command.hpp"
#include "tune_command.hpp"

namespace {

using namespace apps;
namespace fs = std::filesystem;

struct bench_options {
  std::vector<std::string> paths;
  std::string shape;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string json;
  std::string tuned;
  std::string trace;
  int rounds = 41;
};

bool time_packages(const bench_options& options) {
  benchmark suite(options.shape, options.rounds);
  bool is_right = true;
  if (pantile::load_package(options.paths.front()).target() == "cpu" && pantile::cpu::threads() > 1) {
    pantile::cpu::set_threads(1);
    is_right = suite.run(options.paths);
    pantile::cpu::set_threads(0);
  }
  is_right &= suite.run(options.paths);
  if (!options.json.empty()) {
    pantile::detail::write_file(options.json,
                                suite.report().dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
  }
  return is_right;
}

bool tune_packages(const bench_options& options) {
  if (!options.tuned.empty() && options.paths.size() > 1)
    pantile::detail::refuse("-o takes one package; several are tuned in place");
  bool is_right = true;
  for (const std::string& path : options.paths)
    is_right &= tune_package(pantile::load_package(path), path, options.tuned.empty() ? path : options.tuned,
                             options.shape, options.rounds);
  return is_right;
}

void run_package(const bench_options& options) {
  const pantile::package compiled = pantile::load_package(options.paths.front());
  check_count(compiled.name(), only(compiled.arguments(), true), options.outputs.size(), "--out");
  refuse_updates(compiled);
  const std::unique_ptr<device_problem> problem = open_problem(compiled, {options.shape, options.inputs});
  problem->add(compiled);
  save_outputs(options.outputs, problem->results_of(0));
  fmt::print("{} ran on {}\n", compiled.name(), problem->device());
}

std::vector<std::string> numbered_files(const fs::path& folder, std::string_view stem) {
  std::vector<std::string> paths;
  while (fs::exists(folder / fmt::format("{}{}.npy", stem, paths.size())))
    paths.push_back(folder / fmt::format("{}{}.npy", stem, paths.size()));
  return paths;
}

/// From expectedN.npy, and from lowN.npy and highN.npy if the folder has them. Then the expected value itself is
/// always right, and a low end of NaN allows anything.
bounds::expected_values expected_in(const fs::path& folder, std::size_t number, pantile::element type) {
  const auto path_of = [&](std::string_view stem) { return folder / fmt::format("{}{}.npy", stem, number); };
  const auto read = [&](std::string_view stem) {
    const pantile::detail::npy_file file(path_of(stem));
    return values_of(file.as(file.natural_type(), {}));
  };
  const std::vector<double> values = read("expected");
  if (!fs::exists(path_of("low")) && !fs::exists(path_of("high"))) return bounds::around(values, type);
  const std::vector<double> low = read("low");
  const std::vector<double> high = read("high");
  if (low.size() != values.size() || high.size() != values.size())
    pantile::detail::refuse("low{0}.npy and high{0}.npy must have the size of expected{0}.npy", number);
  bounds::expected_values expected;
  for (std::size_t index = 0; index < values.size(); ++index) {
    bounds::enclosure& each = expected.elements.emplace_back(bounds::exactly(values[index]));
    each.include(std::isnan(low[index]) ? bounds::anything() : bounds::enclosure{0, low[index], high[index]});
  }
  return expected;
}

/// Runs on aligned pointers and then, on the CPU and Hopper, on misaligned ones. Returns what is wrong, or nothing.
std::string check_case(const fs::path& folder) {
  const pantile::package compiled = pantile::load_package(folder / "package");
  const argument_list outputs = only(compiled.arguments(), true);
  const std::vector<std::string> paths = numbered_files(folder, "expected");
  check_count(folder.string(), outputs, paths.size(), "expectedN.npy");
  const std::vector<pantile::detail::npy_file> expected(paths.begin(), paths.end());
  pantile::extents sizes;
  for (std::size_t index = 0; index < paths.size(); ++index)
    pantile::detail::learn_extents(sizes, outputs[index].dimensions, expected[index].header().shape);
  for (const bool misalign : {false, true}) {
    if (misalign && compiled.target() != "cpu" && !compiled.target().starts_with("nv-")) break;
    const std::unique_ptr<device_problem> problem =
        open_problem(compiled, {pantile::detail::format_extents(sizes), numbered_files(folder, "in"), misalign,
                                numbered_files(folder, "start")});
    problem->add(compiled);
    const std::vector<pantile::array>& results = problem->results_of(0);
    for (std::size_t index = 0; index < results.size(); ++index) {
      const std::string fault = compare(results[index], expected_in(folder, index, outputs[index].type)).fault();
      if (!fault.empty()) return fmt::format("{}{}: {}", outputs[index].name, misalign ? ", misaligned" : "", fault);
    }
  }
  return "";
}

bool check_cases(const bench_options& options) {
  std::size_t failed = 0;
  for (const std::string& folder : options.paths) {
    std::string fault;
    try {
      fault = check_case(folder);
    } catch (const pantile::error& problem) {
      // After a fault in a kernel the context is lost, and nothing more can run.
      if (problem.why() == pantile::error::cause::internal) pantile::detail::fail("{}: {}", folder, problem.what());
      fault = problem.what();
    }
    if (!fault.empty()) fmt::print("{}: {}\n", folder, fault);
    failed += fault.empty() ? 0 : 1;
  }
  fmt::print("{} passed, {} failed\n", options.paths.size() - failed, failed);
  return failed == 0;
}

/// Tuning rewrites its package, unless -o names another file.
output_report watch_outputs(const bench_options& options, bool tunes) {
  path_list inputs;
  path_list outputs;
  const bool is_in_place =
      tunes && (options.tuned.empty() || pantile::detail::is_same_file(options.tuned, options.paths.front()));
  add_paths(is_in_place ? outputs : inputs, "the package", options.paths);
  add_paths(inputs, "--in", options.inputs);
  add_paths(outputs, "--out", options.outputs);
  add_paths(outputs, "--json", {options.json});
  add_paths(outputs, "--trace", {options.trace});
  if (!is_in_place) add_paths(outputs, "-o", {options.tuned});
  return {inputs, outputs};
}

}  // namespace

int main(int count, char** words) {
  bench_options options;
  return run_program("pantile-bench", count, words, [&](CLI::App& app) {
    app.description("Times, tunes, profiles, runs and checks packages. It needs no LLVM.");
    app.add_option("PACKAGE", options.paths,
                   "Packages to check and time, against the vendor's library where that has an equal");
    app.add_option("--shape", options.shape, "The dynamic extents, as M=512");
    app.add_option("--rounds", options.rounds)->check(CLI::Range(1, 10000))->capture_default_str();
    app.add_option("--json", options.json, "Also write the timings to this file");
    app.require_subcommand(0, 1);

    CLI::App* tune = app.add_subcommand("tune", "Time a package's candidate schedules, and record the fastest");
    tune->add_option("PACKAGE", options.paths)->required();
    tune->add_option("--shape", options.shape, "The dynamic extents to tune for");
    tune->add_option("--rounds", options.rounds)->check(CLI::Range(1, 10000))->capture_default_str();
    tune->add_option("-o,--output", options.tuned, "Where to write the tuned package; in place by default");

    CLI::App* run = app.add_subcommand("run", "Run a package on .npy files");
    run->add_option("PACKAGE", options.paths)->required()->expected(1);
    run->add_option("--shape", options.shape, "Dynamic extents that no input tells");
    run->add_option("--in", options.inputs, "A .npy file for the next input, or a .npz of inputs by name")
        ->allow_extra_args(false);
    run->add_option("--out", options.outputs, "A .npy file for the next output")->allow_extra_args(false);

    CLI::App* profile = app.add_subcommand("profile", "List a package's kernels with their bytes and times");
    profile->add_option("PACKAGE", options.paths)->required()->expected(1);
    profile->add_option("--shape", options.shape, "Dynamic extents that no input tells");
    profile->add_option("--in", options.inputs, "A .npy file for the next input, or a .npz of inputs by name")
        ->allow_extra_args(false);
    profile->add_option("--rounds", options.rounds)->check(CLI::Range(1, 10000))->capture_default_str();
    profile->add_option("--trace", options.trace, "The package's trace, which gives the source ops and gets the times");
    profile->add_option("--json", options.json, "Also write the list to this file");

    CLI::App* check =
        app.add_subcommand("check", "Check folders that hold package, in0.npy, ... and expected0.npy, ...");
    check->add_option("FOLDER", options.paths)->required();

    return [=, &options] {
      if (options.paths.empty()) pantile::detail::refuse("name a package to time; see --help");
      const output_report written = watch_outputs(options, static_cast<bool>(*tune));
      // A bad file is reported as such, even on a host with no GPU.
      for (const std::string& path : options.paths)
        pantile::load_package(*check ? fs::path(path) / "package" : fs::path(path));
      if (*run) run_package(options);
      if (*profile)
        profile_package(pantile::load_package(options.paths.front()), {options.shape, options.inputs}, options.rounds,
                        options.trace, options.json);
      const bool is_right = *run || *profile ||
                            (*check  ? check_cases(options)
                             : *tune ? tune_packages(options)
                                     : time_packages(options));
      return is_right ? exit_done : exit_wrong_numbers;
    };
  });
}
