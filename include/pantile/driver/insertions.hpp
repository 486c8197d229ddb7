// Passes from outside pantile: upstream's, a plugin's, and a user's own functions.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/driver/pass.hpp>

#include <mlir/InitAllDialects.h>
#include <mlir/InitAllExtensions.h>
#include <mlir/InitAllPasses.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/Plugins/PassPlugin.h>

#include <mutex>

namespace pantile::detail {

inline void register_upstream_dialects(mlir::MLIRContext& context) {
  mlir::DialectRegistry dialects;
  mlir::registerAllDialects(dialects);
  mlir::registerAllExtensions(dialects);
  context.appendDialectRegistry(dialects);
}

/// Makes upstream's passes known, and those of some plugins.
inline void register_upstream_passes(std::span<const std::string> plugins) {
  static std::once_flag registered;
  std::call_once(registered, mlir::registerAllPasses);
  for (const std::string& path : plugins) {
    // Without a slash, the loader would search its own folders.
    auto plugin = mlir::PassPlugin::load(path.find('/') == std::string::npos ? "./" + path : path);
    if (!plugin) refuse("{}: it is no pass plugin: {}", path, llvm::toString(plugin.takeError()));
    plugin->registerPassRegistryCallbacks();
  }
}

/// The passes of "a,b{x=1,2},gpu.module(c,d)", of which there are three.
inline std::vector<std::string> split_pipeline(std::string_view pipeline) {
  std::vector<std::string> elements(1);
  int depth = 0;
  for (const char letter : pipeline) {
    depth += letter == '(' || letter == '{' ? 1 : letter == ')' || letter == '}' ? -1 : 0;
    if (letter == ',' && depth == 0) {
      elements.emplace_back();
    } else if (letter != ' ' || depth > 0) {
      elements.back() += letter;
    }
  }
  return elements;
}

/// A pass that MLIR has registered, as mlir-opt's --pass-pipeline writes it. `verb` is for the refusal of other text.
inline pass registered_pass(const std::string& text, mlir::MLIRContext& context, std::string_view verb) {
  const auto manager =
      std::make_shared<mlir::PassManager>(&context, "builtin.module", mlir::PassManager::Nesting::Implicit);
  manager->enableVerifier(false);
  std::string complaint;
  llvm::raw_string_ostream stream(complaint);
  if (mlir::succeeded(mlir::parsePassPipeline(text, *manager, stream)) && !manager->empty()) {
    return module_pass(text, "", [manager](mlir::ModuleOp module) {
      if (mlir::failed(manager->run(module))) fail("it reported an error");
    });
  }
  const auto lines = split(complaint, "\n");
  const std::string_view first = lines.empty() ? "it names no pass" : lines.front();
  const std::size_t label = first.find("error: ");
  refuse("cannot {} '{}': {}; 'mlir-opt --help' lists upstream's passes", verb, text,
         label == std::string_view::npos ? first : first.substr(label + std::size("error:")));
}

/// Each pass of a list becomes one of its own, so that each gets a verdict.
inline std::vector<pass> passes_of(const inserted_pass& given, mlir::MLIRContext& context) {
  if (given.name.empty() || given.name.find('\n') != std::string::npos)
    refuse("the pass to insert after {} needs a name of one line", given.after);
  if (given.run) return {module_pass(given.name, "", given.run)};
  std::vector<pass> passes;
  for (const std::string& text : split_pipeline(given.name)) passes.push_back(registered_pass(text, context, "insert"));
  return passes;
}

}  // namespace pantile::detail
