// Names the pass that broke the numbers. check() compiles a kernel, runs its IR after every pass on the same inputs,
// and compares each result with that of the first:
//
//   const check_report report = check(linear<f16>, extents{M{128}, N{128}, K{128}}, xe::bmg, {.passes = mine});
//   if (report.first_wrong() != nullptr) fmt::print("{}", to_string(report));
#pragma once

#include <pantile/import.hpp>
#include <pantile/runtime/launch.hpp>

namespace pantile {

enum class verdict : std::uint8_t {
  right,
  wrong,
  not_checked,
  reference,  ///< It ran without a fault, and the others are compared with it.
};

struct pass_verdict {
  std::string pass;
  verdict result = verdict::not_checked;
  std::string detail{};                ///< What is wrong and where, or why it was not checked.
  std::vector<std::string> journey{};  ///< Each step of the followed element.
};

struct check_report {
  std::vector<pass_verdict> passes;

  [[nodiscard]] const pass_verdict* first_wrong() const {
    const auto found = std::ranges::find(passes, verdict::wrong, &pass_verdict::result);
    return found == passes.end() ? nullptr : &*found;
  }
};

/// A line for each pass, and then the finding.
std::string to_string(const check_report& report);

struct check_options {
  inputs sources{};  ///< With none, they are drawn at random: normal ones, and then extreme ones.
  unsigned seed = 0;
  extents sizes{};       ///< For the dynamic extents that no source tells.
  std::string follow{};  ///< An input element, as "x[3,5]".
  double seconds = 60;   ///< A pass whose IR runs for longer is not checked.
};

namespace detail {

struct check_job {
  /// Returns the inputs, and adds the dynamic extents to `sizes`.
  std::function<std::vector<array>(const package& unfinished, extents& sizes)> supply;
  /// Checks the first pass from its inputs and outputs, if there is something else to compare them with.
  std::function<pass_verdict(const package& unfinished, const extents& sizes, std::vector<array> sources,
                             std::vector<array> results)>
      check_reference;
  std::string follow;
  double seconds = 60;
  std::string only_pass;  ///< Run just this one, as the first.
  /// Set if `supply` draws at random. Then other kinds of input are tried too.
  std::optional<unsigned> seed;
  /// Outputs that were computed from `supply`'s inputs. If there are any, only the first pass runs, and its verdict is
  /// that of these.
  std::span<const array> results{};
  /// What the updated outputs hold at first, in order. With none, that is random.
  std::span<const array> starts{};
};

/// Random inputs, or those of the options, which must outlive the job.
check_job make_check_job(const check_options& options);

/// `compile` passes the request on to the compiler, in this process or in a child.
check_report check_compilation(const request& job, const check_job& checking,
                               const std::function<void(const request&)>& compile);

using launch_size = std::array<std::int64_t, 3>;

/// What an MLIR tool printed under --mlir-print-ir-after-all, of a pipeline for XeGPU.
struct log_job {
  std::string name;
  std::string text;
  std::string entry;  ///< The kernel; all of them if it is empty.
  std::optional<launch_size> grid;
  std::optional<launch_size> block;
  extents sizes;  ///< D0, D1, ... for the question marks of memrefs, and argN for integers.
  std::vector<std::string> input_files;
  unsigned seed = 0;
  std::string follow;
  double seconds = 60;
  std::string trace;
  std::string target;
};

check_report check_log(log_job job);

}  // namespace detail

/// Takes what `compile` takes. A kernel that is refused throws as it does there; wrong numbers are in the report.
template <class Kernel>
check_report check(Kernel kernel, const extents& sizes, const target& machine, const options& settings = {},
                   const check_options& checking = {}, std::source_location caller = std::source_location::current()) {
  using namespace detail;
  return check_compilation(make_request(emitter_of(kernel, here(caller)), sizes, settings), make_check_job(checking),
                           [&](const request& job) { compile_request(job, machine, settings.isolated); });
}

inline check_report check(const linalg_file& file, const target& machine, const options& settings = {},
                          const check_options& checking = {}) {
  using namespace detail;
  return check_compilation(make_request({}, {}, settings), make_check_job(checking),
                           [&](const request& job) { compile_linalg(file, {}, job, machine, settings.isolated); });
}

}  // namespace pantile
