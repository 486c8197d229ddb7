// Compiles the linalg files that frameworks export:
//
//   compile(linalg_file{"model.mlir"}, xe::bmg);
#pragma once

#include <pantile/core/overwrites.hpp>
#include <pantile/core/settings.hpp>
#include <pantile/driver/compile.hpp>
#include <pantile/driver/ir_file.hpp>
#include <pantile/import/linalg.hpp>
#include <pantile/runtime/package_transfer.hpp>

namespace pantile {
namespace detail {

/// `job` has all but its source, of which it may give the name. If `isolated`, the file is also read in the child
/// process, since MLIR's parsers can crash on a damaged one.
inline program compile_linalg(const linalg_file& file, const shape_list& input_shapes, request job,
                              const target& machine, bool isolated,
                              const std::function<void(const std::string&)>& on_note = {}) {
  std::vector<named_path> inputs{{"the model", file.path}};
  for (const std::string& path : file.weights) inputs.push_back({"the weights", path});
  refuse_overwrites(inputs, {{"the trace", job.trace.empty() ? environment("PANTILE_TRACE") : job.trace}});
  if (holds_pantile_ir(file.path)) {
    if (!file.entry.empty()) refuse("{} holds one program, so there is no entry to choose", file.path);
    if (!file.weights.empty()) refuse("{} holds its constants itself; weights are for a linalg file", file.path);
    if (!job.source.name.empty())
      refuse("{} names its program and its kernels itself; edit the names there", file.path);
    job.ir_file = file.path;
    return compile_request(std::move(job), machine, isolated);
  }
  const auto compile_as = [&](program_source source) {
    if (!job.source.name.empty()) source.name = job.source.name;
    job.source = std::move(source);
    job.source.is_imported = true;
    return compile_request(job, machine, false);
  };
  const auto limits = fusion_limits::of_target(machine.name, job.fast_math);
  const safetensors_files weights(file.weights);
  const std::scoped_lock turn(llvm_in_use);
  if (!isolated) return compile_as(import_linalg(file, input_shapes, {.on_note = on_note}, limits, weights));
  constexpr std::string_view reading = "MLIR's reader";
  constexpr std::string_view reported = "MLIR's reader, after ";
  try {
    return compile_in_child(
        [&](const stage_reporter& report) {
          try {
            report(reading);
            job.on_pass = report;
            return compile_as(import_linalg(file, input_shapes,
                                            {[&](const std::string& text) { report(std::string(reported) + text); },
                                             [&] { report("the importer"); }, on_note},
                                            limits, weights));
          } catch (const std::bad_alloc& /*problem*/) {
            refuse("{}: there is not enough memory to compile it; keep the weights in a safetensors file", file.path);
          }
        },
        job.on_progress, weights.files);
  } catch (const error& problem) {
    const std::string_view text = problem.what();
    if (problem.why() == error::cause::refused || text.find(reading) == std::string_view::npos) throw;
    if (const std::size_t start = text.find(reported); start != std::string_view::npos)
      refuse("{}", text.substr(0, text.rfind(" (")).substr(start + reported.size()));
    refuse("{}: it is damaged, nested too deeply or too large for memory: {}", file.path, problem.what());
  }
}

}  // namespace detail

/// Compiles a function of `file` for `machine`. The package has the function's name, unless `settings` gives another.
/// Its arguments are the function's inputs, then its outputs. Throws `error`, with the file's line, for what cannot be
/// read or compiled.
inline package compile(const linalg_file& file, const target& machine, const options& settings = {}) {
  detail::request job = detail::make_request({}, {}, settings);
  if (settings.name == options().name) job.source.name.clear();
  return package(detail::compile_linalg(file, {}, std::move(job), machine, settings.isolated));
}

}  // namespace pantile
