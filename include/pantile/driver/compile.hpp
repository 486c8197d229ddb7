// compile() turns a kernel function into a package:
//
//   compile(linear<f16>, extents{M{512}, N{512}, K{512}}, xe::bmg);
//   compile<my_schedule>(linear<f16>, extents{M{512}, N{512}, K{512}}, xe::bmg);
#pragma once

#include <pantile/lang/source.hpp>
#include <pantile/lang/tensor.hpp>
#include <pantile/runtime/package.hpp>

#include <functional>
#include <pantile/transforms/schedule_sections.hpp>
#include <string>
#include <tuple>

namespace mlir {
class Operation;
}  // namespace mlir

namespace pantile {

/// A pass to run after one of pantile's own. It is verified, traced and checked like them.
struct inserted_pass {
  std::string after;  ///< As a trace names it. "cse#2" is the second of that name.
  /// Passes that MLIR has registered, as mlir-opt's --pass-pipeline takes them: "canonicalize,cse". With `run`, its
  /// name.
  std::string name;
  std::function<void(mlir::Operation* module)> run{};
};

struct options {
  std::string name = "kernel";
  std::vector<std::string> argument_names{};  ///< For messages. C++ cannot tell us the parameters' own.
  std::string schedule{};                     ///< As on the command line: "tile=M:128,N:128 prefetch=2".
  std::string trace{};                        ///< A file to record every pass in. PANTILE_TRACE is the default.
  /// Compile in a child process, so that a fatal error inside LLVM becomes an exception instead of an abort.
  bool isolated = false;
  /// On a GPU, compile up to this many of the likeliest schedules into the package, for `pantile-bench tune`.
  int candidates = 1;
  std::vector<inserted_pass> passes{};
  /// Fuse multiplications into additions, and let a GPU approximate divisions and exponentials. Two computations of one
  /// value may then differ in their last bits.
  bool fast_math = false;
  /// For single kernels of a program, or for launches up to some size. Each adds its fields to `schedule`, and a launch
  /// takes the first that suits it.
  std::vector<kernel_schedule> schedules{};
  /// For the arguments that are not dense, by name or position: "x=1536,1 2=Pitch,1". A stride is a number of elements,
  /// or an extent that the launch gives.
  std::string strides{};
};

namespace detail {

class pass_observer;
struct backend;

struct request {
  program_source source{};
  std::string ir_file{};  ///< A file of pantile's own IR, which stands in for `source`.
  std::string_view target{};
  std::string schedule{};
  std::string trace{};
  /// A stage such as "tile" or "llvm" to stop at. Its text then comes back as the program's `code`.
  std::string listing{};
  std::string stop_after{};   ///< A pass. The IR after it comes back in the same way.
  std::string only_passes{};  ///< A list of passes to run instead of the pipeline. Their IR comes back so too.
  int candidates = 1;
  /// Hears the name of each pass as it starts.
  std::function<void(std::string_view)> on_pass{};
  std::vector<inserted_pass> passes{};
  std::vector<std::string> plugins{};  ///< Libraries that register passes.
  pass_observer* observer = nullptr;
  bool fast_math = false;
  std::string reproducer{};  ///< A file to write the IR to before every pass.
  std::string cache_folder{};
  std::string strides{};
  int threads = 1;  ///< That may generate code at once. The code does not depend on it.
  /// For a compilation in a child process: hears in the parent what the child is doing, a few times a second.
  std::function<void(std::string_view)> on_progress{};
  /// Hears the JSON that passes have for a trace, by its kind, whether or not one is written.
  std::function<void(std::string_view kind, std::string_view json)> on_attachment{};
};

}  // namespace detail

/// One of the constants that the targets define, such as xe::pvc or nv::sm90.
struct target {
  std::string_view name;
  const detail::backend& (*detail_backend)() = nullptr;
};

namespace detail {

program compile_request(request job, const target& machine, bool isolated);

/// Returns what `compile` does. If that ends in an internal fault, it leaves the IR before the failing pass in a
/// temporary file, and adds the command that replays it to the error.
program with_reproducer(const request& job, const std::function<program(const request&)>& compile);

struct pass_description {
  std::string name;
  std::string summary;
};

std::vector<pass_description> list_passes(const target& machine);

template <class Parameter>
struct parameter_traits {
  static_assert(!std::is_same_v<Parameter, Parameter>,
                "pantile: each parameter of a kernel function is an in<...>, an out<...>, an inout<...>, or for a "
                "scalar a tile<T> with no dimension");
};

template <buffer_role Role, class T, class... Dimensions>
struct parameter_traits<basic_tensor<Role, T, Dimensions...>> {
  static package::argument describe() {
    std::vector<std::string> dimensions{std::string(Dimensions::name)...};
    if constexpr (packed_element<T>) dimensions.back() = packed_name(dimensions.back());
    return {.type = held_element<T>,
            .is_output = Role != buffer_role::input,
            .dimensions = dimensions,
            .is_updated = Role == buffer_role::updated};
  }

  static auto declare(place where) {
    return access::wrap<basic_tensor<Role, T, Dimensions...>>(declare_tensor<T, Dimensions...>(Role, {}, where));
  }
};

template <class T>
struct parameter_traits<tile<T>> {
  static package::argument describe() { return {.type = element_of<T>, .is_scalar = true}; }

  static auto declare(place where) {
    return access::wrap<tile<T>>(building(where).scalar_argument(element_of<T>, where));
  }
};

template <class Result, class... Parameters>
std::function<void()> emitter_of(std::function<Result(Parameters...)> kernel, place where) {
  return [kernel = std::move(kernel), where] {
    // Braces evaluate in order, which keeps the arguments in the order of the parameters.
    std::apply(kernel, std::tuple{parameter_traits<std::remove_cvref_t<Parameters>>::declare(where)...});
  };
}

template <class Kernel>
std::function<void()> emitter_of(const Kernel& kernel, place where) {
  return emitter_of(std::function(kernel), where);
}

inline request make_request(std::function<void()> emit, const extents& sizes, const options& settings) {
  request job;
  job.source = {settings.name, settings.argument_names, sizes, std::move(emit)};
  job.schedule = format_sections(settings.schedule, settings.schedules);
  job.strides = settings.strides;
  job.trace = settings.trace;
  job.candidates = settings.candidates;
  job.passes = settings.passes;
  job.fast_math = settings.fast_math;
  return job;
}

}  // namespace detail

/// Compiles `kernel`, a function or a lambda whose parameters are tensors and scalars, by calling it once. `sizes`
/// gives each dimension that it uses. Returns the package. Throws `error`: `refused` for a kernel, a size or a schedule
/// that cannot work, and `internal` for a fault in pantile.
template <class Kernel>
package compile(Kernel kernel, const extents& sizes, const target& machine, const options& settings = {},
                std::source_location caller = std::source_location::current()) {
  using namespace detail;
  return package(
      compile_request(make_request(emitter_of(kernel, here(caller)), sizes, settings), machine, settings.isolated));
}

/// The same with a constant schedule, which is checked as far as it can be while the C++ is compiled.
template <auto Schedule, class Kernel, class Target>
package compile(Kernel kernel, const extents& sizes, const Target& machine, options settings = {},
                std::source_location caller = std::source_location::current()) {
  using schedule_type = std::remove_cv_t<decltype(Schedule)>;
  static_assert(std::is_same_v<schedule_type, typename Target::schedule_type>,
                "pantile: the schedule is for another kind of target");
  static_assert(schedule_type::template detail_check<Schedule>());
  settings.schedule = to_string(Schedule);
  return compile(kernel, sizes, machine, settings, caller);
}

}  // namespace pantile
