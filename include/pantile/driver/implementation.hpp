// Defines the driver: the kernel dialect, the passes on it, and the running of a target's pipeline. Include it in one
// translation unit, or link pantile::compiled.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/core/settings.hpp>
#include <pantile/driver/pipeline.hpp>
#include <pantile/runtime/host/pool.hpp>
#include <pantile/runtime/package_transfer.hpp>

#include <llvm/Support/FileSystem.h>

namespace pantile::detail {

inline constexpr std::string_view reading_ir_stage = "MLIR's parser or verifier";
inline constexpr std::string_view replay_advice = "to replay it:";

/// Fills in what the environment decides, so that nothing below the driver reads it.
inline void resolve_settings(request& job, const target& machine) {
  if (machine.detail_backend == nullptr) refuse("compile() needs a target, such as xe::pvc or nv::sm90");
  constexpr int most_candidates = 64;
  if (job.candidates < 1 || job.candidates > most_candidates)
    refuse("a package holds from 1 to {} candidates, not {}", most_candidates, job.candidates);
  job.target = machine.name;
  if (job.trace.empty()) job.trace = environment("PANTILE_TRACE");
  job.cache_folder = cache_folder();
  job.threads = cpu::default_threads();
}

program compile_request(request job, const target& machine, bool isolated) {
  resolve_settings(job, machine);
  const std::scoped_lock turn(llvm_in_use);
  const auto lower = [&](const request& given) {
    program contents = pipeline(given, machine.detail_backend()).run();
    if (given.observer != nullptr) given.observer->on_package(contents);
    return contents;
  };
  // Upstream's passes assert on IR that they were not written for. The user's own functions stay in the user's process.
  const auto is_named = [](const inserted_pass& each) { return !each.run; };
  const bool is_at_risk = !job.passes.empty() && std::ranges::all_of(job.passes, is_named);
  return with_reproducer(job, [&](request given) {
    if (!isolated && !is_at_risk) return lower(given);
    try {
      return compile_in_child(
          [&](const stage_reporter& report) {
            given.on_pass = report;
            if (!given.ir_file.empty()) report(reading_ir_stage);
            return lower(given);
          },
          job.on_progress);
    } catch (const child_crash& crash) {
      if (std::string_view(crash.what()).find(reading_ir_stage) != std::string_view::npos)
        refuse("{}: it is damaged or nested too deeply: {}", job.ir_file, crash.what());
      if (job.passes.empty()) throw;
      refuse(
          "{}, with inserted passes; they may not suit the IR that they get, or leave what the next pass does not take",
          crash.what());
    }
  });
}

program with_reproducer(const request& job, const std::function<program(const request&)>& compile) {
  try {
    return compile(job);
  } catch (const error& problem) {
    llvm::SmallString<128> path;
    if (problem.why() == error::cause::refused || !job.reproducer.empty() ||
        std::string_view(problem.what()).find(replay_advice) != std::string_view::npos ||
        llvm::sys::fs::createTemporaryFile("pantile-reproducer", "mlir", path))
      throw;
    // Printing before every pass is too slow to do every time, so the fault is met once more, with that turned on.
    request again = job;
    again.reproducer = path.str();
    again.trace = "/dev/null";
    again.observer = nullptr;
    try {
      compile(again);
    } catch (const error&) {
      if (std::error_code unknown; std::filesystem::file_size(again.reproducer, unknown) > 0 && !unknown)
        fail("{}\n{} pantile compile '{}'", problem.what(), replay_advice, again.reproducer);
    }
    std::ignore = llvm::sys::fs::remove(path);
    throw;
  }
}

std::vector<pass_description> list_passes(const target& machine) {
  const pass_list passes(machine.detail_backend());
  std::vector<pass_description> all;
  all.reserve(passes.size());
  for (std::size_t position = 0; position < passes.size(); ++position)
    all.push_back({passes.label(position), passes[position].summary});
  return all;
}

}  // namespace pantile::detail
