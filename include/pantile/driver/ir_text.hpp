// A compilation unit as a file of text. Once the code is LLVM IR, the file is LLVM IR too, and its first comments hold
// the MLIR that describes the program:
//
//   ;| pantile.program "linear" attributes {after = "optimize-llvm", target = "cpu"} {
//   ;| ...
//   define void @pantile_kernel_linear_0(...) {
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/driver/pass.hpp>

#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/Parser/Parser.h>

namespace pantile::detail {

inline constexpr llvm::StringLiteral embedded_mlir_prefix = ";| ";

/// Gathers MLIR's errors, each on a line of its own with its place.
class diagnostic_log {
 public:
  explicit diagnostic_log(mlir::MLIRContext& context)
      : handler_(&context, [this](mlir::Diagnostic& diagnostic) { add(diagnostic); }) {}

  /// Each line starts with its newline.
  std::string take() { return std::exchange(text_, ""); }

 private:
  void add(mlir::Diagnostic& diagnostic) {
    if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
    const place where = place_in(diagnostic.getLocation());
    text_ +=
        fmt::format("\n{}{}", where.line == 0 ? "" : fmt::format("{}:{}: ", where.file, where.line), diagnostic.str());
  }

  std::string text_;
  mlir::ScopedDiagnosticHandler handler_;
};

inline std::string text_of(mlir::Operation* module, mlir::OpPrintingFlags flags = {}) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, flags.assumeVerified());
  return text + '\n';
}

/// The order of each value's uses is kept only on request, since it takes lines of its own.
inline std::string text_of(const llvm::Module& module, bool keeps_use_order = false) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, nullptr, keeps_use_order);
  return text;
}

inline std::string write_unit(const compilation_unit& unit, const mlir::OpPrintingFlags& flags = {}) {
  std::string description = text_of(*unit.module, flags);
  if (!unit.llvm) return description;
  std::string text;
  for (const std::string_view line : split(description, "\n"))
    text += fmt::format("{}{}\n", embedded_mlir_prefix.str(), line);
  const std::string code = text_of(*unit.llvm, true);
  for (const llvm::StringRef line : llvm::split(llvm::StringRef(code).rtrim(), '\n')) {
    // LLVM writes the order of an inline asm's uses, and cannot read it. No pass walks them.
    if (!line.ltrim().starts_with("uselistorder ptr asm ")) text += line.str() + '\n';
  }
  return text;
}

/// Refuses text that cannot be parsed or does not verify. `name` starts each message.
inline compilation_unit read_unit(mlir::MLIRContext& context, const std::string& text, const std::string& name) {
  std::string embedded;
  for (llvm::StringRef line : llvm::split(text, '\n')) {
    if (!line.consume_front(embedded_mlir_prefix)) break;
    embedded += line.str() + '\n';
  }
  compilation_unit unit;
  diagnostic_log log(context);
  unit.module = mlir::parseSourceString<mlir::ModuleOp>(embedded.empty() ? text : embedded, &context, name);
  if (!unit.module) refuse("{}", llvm::StringRef(log.take()).ltrim().str());
  if (embedded.empty()) return unit;

  llvm::SMDiagnostic problem;
  unit.llvm_context = std::make_unique<llvm::LLVMContext>();
  unit.llvm = llvm::parseAssemblyString(text, problem, *unit.llvm_context);
  if (!unit.llvm) refuse("{}:{}: {}", name, problem.getLineNo(), problem.getMessage().str());
  unit.llvm->setModuleIdentifier(unit.program().name());
  std::string complaints;
  llvm::raw_string_ostream stream(complaints);
  if (llvm::verifyModule(*unit.llvm, &stream)) refuse("{}: {}", name, complaints);
  return unit;
}

/// Puts the uses of every value in the order that follows from the text alone. Passes that walk a value's uses then do
/// the same whether or not the IR has been through a file.
inline void normalise_use_order(mlir::Operation* module) {
  module->walk<mlir::WalkOrder::PreOrder>([](mlir::Operation* op) {
    for (mlir::OpOperand& operand : op->getOpOperands()) operand.set(operand.get());
    for (mlir::BlockOperand& successor : op->getBlockOperands()) successor.set(successor.get());
  });
}

}  // namespace pantile::detail
