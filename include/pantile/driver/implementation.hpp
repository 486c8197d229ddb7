// Defines the compiler's entry point, its trace recording and its registry of passes. Include it in one translation
// unit, or link pantile::compiled.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/driver/compile.hpp>
#include <pantile/driver/insertions.hpp>
#include <pantile/driver/observer.hpp>
#include <pantile/driver/recording.hpp>
#include <pantile/runtime/package_file.hpp>

#include <cstdlib>

#include <mlir/InitAllDialects.h>
#include <mlir/InitAllExtensions.h>
#include <mlir/InitAllPasses.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/Plugins/PassPlugin.h>

namespace pantile::detail {

program compile_request(request job, const target& machine, bool isolated) {
  if (machine.detail_lower == nullptr) refuse("compile() needs a target, such as xe::pvc or nv::sm90");
  constexpr int most_candidates = 64;
  if (job.candidates < 1 || job.candidates > most_candidates)
    refuse("a package holds from 1 to {} candidates, not {}", most_candidates, job.candidates);
  job.target = machine.name;
  if (const char* path = std::getenv("PANTILE_TRACE"); job.trace.empty() && path != nullptr) job.trace = path;
  const std::scoped_lock turn(llvm_in_use);
  const auto lower = [&] {
    program contents = machine.detail_lower(job);
    if (job.observer != nullptr) job.observer->on_package(contents);
    return contents;
  };
  // Upstream's passes assert on IR that they were not written for. The user's own functions stay in the user's process.
  const auto is_named = [](const inserted_pass& each) { return !each.run; };
  const bool is_at_risk = !job.passes.empty() && std::ranges::all_of(job.passes, is_named);
  if (!isolated && !is_at_risk) return lower();
  try {
    return decode_package(run_isolated([&](const stage_reporter& report) {
      job.on_pass = report;
      return encode_package(lower());
    }));
  } catch (const child_crash& crash) {
    if (job.passes.empty()) throw;
    refuse(
        "{}, with inserted passes; they may not suit the IR that they get, or leave what the next pass does not take",
        crash.what());
  }
}

void register_passes(const request& job, mlir::MLIRContext& context) {
  static std::once_flag registered;
  std::call_once(registered, mlir::registerAllPasses);
  for (const std::string& path : job.plugins) {
    // Without a slash, the loader would search its own folders.
    auto plugin = mlir::PassPlugin::load(path.find('/') == std::string::npos ? "./" + path : path);
    if (!plugin) refuse("{}: it is no pass plugin: {}", path, llvm::toString(plugin.takeError()));
    plugin->registerPassRegistryCallbacks();
  }
  mlir::DialectRegistry dialects;
  mlir::registerAllDialects(dialects);
  mlir::registerAllExtensions(dialects);
  context.appendDialectRegistry(dialects);
}

std::unique_ptr<mlir::PassManager> parse_passes(std::string_view text, mlir::MLIRContext& context) {
  auto manager = std::make_unique<mlir::PassManager>(&context, "builtin.module", mlir::PassManager::Nesting::Implicit);
  manager->enableVerifier(false);
  std::string complaint;
  llvm::raw_string_ostream stream(complaint);
  if (mlir::succeeded(mlir::parsePassPipeline(text, *manager, stream)) && !manager->empty()) return manager;
  const auto lines = split(complaint, "\n");
  const std::string_view first = lines.empty() ? "it names no pass" : lines.front();
  const std::size_t label = first.find("error: ");
  refuse("cannot insert '{}': {}; 'mlir-opt --help' lists upstream's passes", text,
         label == std::string_view::npos ? first : first.substr(label + std::size("error:")));
}

std::unique_ptr<pass_recorder> open_recorder(const request& job) {
  if (job.trace.empty()) return nullptr;
  return std::make_unique<trace_recorder>(job);
}

}  // namespace pantile::detail
