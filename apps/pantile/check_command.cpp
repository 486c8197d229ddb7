#include <pantile/trace/pass_dumps.hpp>

#include "compilation.hpp"

namespace apps {
namespace {

using namespace pantile;
using detail::refuse;

/// Large enough for several tiles along each dimension, and small enough to take seconds.
constexpr std::int64_t largest_default = 128;

std::optional<detail::launch_size> parse_launch_size(std::string_view flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  detail::launch_size size{1, 1, 1};
  const auto words = detail::split(text, ", ");
  for (std::size_t index = 0; index < std::max<std::size_t>(words.size(), 1); ++index) {
    const auto number =
        index < std::min(words.size(), size.size()) ? detail::parse_integer(words[index]) : std::nullopt;
    if (!number || *number < 1) refuse("cannot read {} '{}': write up to three positive numbers, as 4,4,1", flag, text);
    size.at(index) = *number;
  }
  return size;
}

/// Nothing if the file is for the importer. A pipe can be read only once, so it counts as a log.
std::optional<std::string> read_log(const std::string& path) {
  if (!names_file(path)) return std::nullopt;
  std::string text = detail::read_file(path);
  std::error_code unknown;
  const bool is_log =
      detail::mentions_dumps(text) || !std::filesystem::is_regular_file(path, unknown) || path.ends_with(".log");
  return is_log ? std::optional(std::move(text)) : std::nullopt;
}

check_report check_log_file(const command_options& options, std::string text) {
  if (!options.type.empty() || !options.schedule.empty() || !options.insertions.empty())
    refuse("--type, --schedule and --insert are for compiling, and {} is a log", options.kernel);
  const bool is_xe = target_named(options.target).machine.name.starts_with("xe-");
  if (!is_xe && options.target != command_options().target)
    refuse("a log is checked as XeGPU, so it cannot be for {}", options.target);
  const check_report report =
      detail::check_log({.name = options.kernel,
                         .text = std::move(text),
                         .entry = options.entry,
                         .grid = parse_launch_size("--grid", options.grid),
                         .block = parse_launch_size("--block", options.block),
                         .sizes = detail::concerning("--shape", [&] { return detail::parse_extents(options.shape); }),
                         .input_files = options.inputs,
                         .seed = options.seed,
                         .follow = options.follow,
                         .seconds = options.seconds,
                         .trace = options.trace,
                         .target = is_xe ? options.target : "xe-pvc"});
  fmt::print("{}, in the interpreter (a model)\n", options.kernel);
  return report;
}

check_report check_kernel(const command_options& options) {
  if (!options.grid.empty() || !options.block.empty())
    refuse("--grid and --block are for logs; the compiler chooses those of {}", options.kernel);
  const loaded_kernel kernel = load_kernel(options, largest_default);
  detail::check_job job{
      .supply = [&](const package& unfinished,
                    extents& sizes) { return kernel.make_arrays(unfinished, sizes).sources; },
      .check_reference =
          [&](const package& unfinished, const extents& sizes, std::vector<array> sources, std::vector<array> results) {
            const reference_verdict found =
                kernel.compare_outputs(unfinished, sizes, {std::move(sources), std::move(results)});
            return pass_verdict{"", found.result == verdict::not_checked ? verdict::reference : found.result,
                                found.text};
          },
      .follow = options.follow,
      .seconds = options.seconds,
      .seed = options.inputs.empty() ? std::optional(options.seed) : std::nullopt};
  if (detail::holds_pantile_ir(options.kernel)) job.check_reference = nullptr;
  const check_report report = detail::check_compilation(kernel.how.job, job, kernel.how.compile);
  fmt::print("{} for {}, in the interpreter (a model) unless a line says otherwise\n", kernel.title, options.target);
  return report;
}

/// Of the wrong pass, or else of the one that shows the hardware best, or else of the last before LLVM's dialect.
void print_journey(const command_options& options, const check_report& report) {
  const auto rank = [&](const pass_verdict& each) {
    return std::tuple(each.result == verdict::wrong, each.pass == target_named(options.target).lane_pass,
                      !each.journey.front().starts_with("llvm."));
  };
  const pass_verdict* shown = nullptr;
  for (const pass_verdict& each : report.passes) {
    if (!each.journey.empty() && (shown == nullptr || rank(each) >= rank(*shown))) shown = &each;
  }
  if (shown == nullptr) return fmt::print("{} is never read\n", options.follow);
  fmt::print("the way of {} after {}:\n", options.follow, shown->pass);
  for (const std::string& step : shown->journey) fmt::print("  {}\n", step);
}

}  // namespace

bool check_command(const command_options& options) {
  std::optional<std::string> log = read_log(options.kernel);
  const check_report report = log ? check_log_file(options, std::move(*log)) : check_kernel(options);
  fmt::print("{}", to_string(report));
  if (std::ranges::count(report.passes, verdict::not_checked, &pass_verdict::result) == std::ssize(report.passes))
    refuse("no pass could be checked: {}", report.passes.front().detail);
  if (!options.follow.empty()) print_journey(options, report);
  return report.first_wrong() == nullptr;
}

}  // namespace apps
