// `pantile verify` for Xe: reads XeGPU IR from a file, and holds it to upstream's rules and then the hardware's.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/targets/xe/verifier.hpp>

#include <mlir/InitAllDialects.h>
#include <mlir/Parser/Parser.h>

namespace pantile::detail::xe {

inline void verify_text(const std::string& name, std::string text, int registers) {
  constexpr std::size_t most_listed = 40;
  text = without_byte_order_mark(text);
  mlir::DialectRegistry dialects;
  mlir::registerAllDialects(dialects);
  mlir::MLIRContext context(dialects, mlir::MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  std::vector<std::string> faults;
  const mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
    const auto source = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
    faults.push_back(fmt::format("{}: {}",
                                 source ? fmt::format("{}:{}", source.getFilename().str(), source.getLine()) : name,
                                 diagnostic.str()));
  });
  const auto module = mlir::parseSourceString<mlir::ModuleOp>(text, &context, name);
  if (module) {
    const auto is_xegpu = [](mlir::Operation* op) { return op->getName().getDialectNamespace() == "xegpu"; };
    const auto functions = ops_in<mlir::FunctionOpInterface>(*module);
    const auto is_kernel = [&](mlir::Operation* function) {
      return mlir::isa<mlir::gpu::GPUFuncOp>(function) || llvm::any_of(ops_in(function), is_xegpu);
    };
    if (llvm::none_of(functions, is_kernel)) refuse("{}: it holds no GPU kernel, so there is nothing to verify", name);
    for (const mlir::FunctionOpInterface function : functions) {
      if (is_kernel(function)) llvm::append_range(faults, verifier(registers).faults_in(function));
    }
  }
  if (faults.size() > most_listed) {
    faults[most_listed] = fmt::format("and {} more", faults.size() - most_listed);
    faults.resize(most_listed + 1);
  }
  if (!faults.empty() || !module) refuse("{}", faults.empty() ? name + ": it is not MLIR" : join(faults, "\n"));
}

/// In a child process, since MLIR's parser recurses without limit and its verifiers trust their input.
inline void verify_isolated(const std::string& path, int registers) {
  const std::string text = read_file(path);
  const std::scoped_lock turn(llvm_in_use);
  try {
    run_isolated([&](const stage_reporter& report) {
      report("MLIR's parser or verifier");
      verify_text(path, text, registers);
      return std::string();
    });
  } catch (const error& problem) {
    if (problem.why() == error::cause::refused) throw;
    refuse("{}: it cannot be read: {}", path, problem.what());
  }
}

}  // namespace pantile::detail::xe
