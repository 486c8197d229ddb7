// Compiles the linalg files that frameworks export:
//
//   compile(linalg_file{"model.mlir"}, xe::bmg);
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/driver/compile.hpp>
#include <pantile/driver/ir_file.hpp>
#include <pantile/import/linalg.hpp>
#include <pantile/runtime/package_file.hpp>

namespace pantile {
namespace detail {

/// `job` has all but its source. If `isolated`, the file is also read in the child process, since MLIR's parsers can
/// crash on a damaged one.
inline program compile_linalg(const linalg_file& file, const shape_list& input_shapes, request job,
                              const target& machine, bool isolated) {
  if (holds_pantile_ir(file.path)) {
    if (!file.entry.empty()) refuse("{} holds one program, so there is no entry to choose", file.path);
    job.ir_file = file.path;
    return compile_request(std::move(job), machine, isolated);
  }
  const std::scoped_lock turn(llvm_in_use);
  if (!isolated) {
    job.source = import_linalg(file, input_shapes);
    return compile_request(std::move(job), machine, false);
  }
  constexpr std::string_view reading = "MLIR's reader";
  constexpr std::string_view reported = "MLIR's reader, after ";
  try {
    return decode_package(run_isolated([&](const stage_reporter& report) {
      try {
        report(reading);
        job.source = import_linalg(
            file, input_shapes,
            {[&](const std::string& text) { report(std::string(reported) + text); }, [&] { report("the importer"); }});
        job.on_pass = report;
        return encode_package(compile_request(job, machine, false));
      } catch (const std::bad_alloc& /*problem*/) {
        refuse("{}: there is not enough memory to compile it; pass the weights as arguments", file.path);
      }
    }));
  } catch (const error& problem) {
    const std::string_view text = problem.what();
    if (problem.why() == error::cause::refused || text.find(reading) == std::string_view::npos) throw;
    if (const std::size_t start = text.find(reported); start != std::string_view::npos)
      refuse("{}", text.substr(0, text.rfind(" (")).substr(start + reported.size()));
    refuse("{}: it is damaged, nested too deeply or too large for memory: {}", file.path, problem.what());
  }
}

}  // namespace detail

/// The package is named after the function. Its arguments are the function's inputs, then its outputs.
inline package compile(const linalg_file& file, const target& machine, const options& settings = {}) {
  return package(detail::compile_linalg(file, {}, detail::make_request({}, {}, settings), machine, settings.isolated));
}

}  // namespace pantile
