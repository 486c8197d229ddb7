// Defines parse_file: from bytes to a verified module, with every failure told by the file's own line.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/import/modernise.hpp>
#include <pantile/import/module.hpp>
#include <pantile/import/older_dialect.hpp>
#include <pantile/import/weights.hpp>

#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Verifier.h>
#include <mlir/InitAllDialects.h>
#include <mlir/InitAllExtensions.h>
#include <mlir/Parser/Parser.h>

namespace pantile::detail::importer {

/// The resources in bytecode point into the file's buffer, and keep it alive.
class shared_buffer final : public llvm::MemoryBuffer {
 public:
  shared_buffer(shared_bytes bytes, std::string name) : bytes_(std::move(bytes)), name_(std::move(name)) {
    init(bytes_.data(), bytes_.data() + bytes_.size(), false);
  }

  [[nodiscard]] llvm::StringRef getBufferIdentifier() const override { return name_; }
  [[nodiscard]] BufferKind getBufferKind() const override { return MemoryBuffer_Malloc; }

 private:
  shared_bytes bytes_;
  std::string name_;
};

/// Bytecode as it is, or text that MLIR 22 reads, with its weights moved to `weights`.
inline shared_bytes prepared_bytes(const std::string& path, text_weights& weights) {
  std::error_code unknown;
  const auto length = static_cast<std::int64_t>(std::filesystem::file_size(path, unknown));
  if (!unknown && length > largest_file) {
    refuse("{}: it has {} bytes, and the limit is {} GiB; keep the weights in a safetensors file", path, length,
           largest_file >> 30);
  }
  shared_bytes bytes = map_file(path);
  // The package will hold on to these bytes, and must not change if the file does.
  if (bytes.view().starts_with("ML\xefR")) return bytes.is_mapped() ? private_copy(bytes) : bytes;
  const llvm::ArrayRef<char> raw(bytes.data(), bytes.size());
  if (std::string text; llvm::hasUTF16ByteOrderMark(raw) && llvm::convertUTF16ToUTF8String(raw, text))
    bytes = shared_bytes(std::move(text));
  return shared_bytes(respeller(without_byte_order_mark(weights.extract(bytes)), path.c_str()).run());
}

inline std::string described(const mlir::Diagnostic& diagnostic, const std::string& path) {
  constexpr std::size_t longest = 400;
  std::string text = diagnostic.str();
  if (text.size() > longest) text = text.substr(0, longest) + "...";
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' '; }, ' ');
  const std::string prefixed = fmt::format("'{}", older_prefix);
  for (std::size_t at = text.find(prefixed); at != std::string::npos; at = text.find(prefixed))
    text.erase(at + 1, older_prefix.size());
  if (text.starts_with("Dialect `")) text += "; lower the file to linalg on tensors first";
  const auto source = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
  if (!source || source.getLine() == 0) return fmt::format("{}: {}", path, text);
  return fmt::format("{}:{}: {}", source.getFilename().str(), source.getLine(), text);
}

inline mlir::func::FuncOp entry_of(mlir::ModuleOp module, const std::string& path, llvm::StringRef wanted) {
  wanted.consume_front("@");
  std::vector<mlir::func::FuncOp> all;
  module.walk([&](mlir::func::FuncOp function) {
    if (!function.isExternal()) all.push_back(function);
  });
  if (all.empty())
    refuse("{}: it {}", path, module.getBody()->empty() ? "is empty: it has no function" : "has no function");
  std::vector<mlir::func::FuncOp> chosen = all;
  std::erase_if(chosen, [&](mlir::func::FuncOp function) {
    return wanted.empty() ? !function.isPublic() && all.size() > 1 : function.getName() != wanted;
  });
  if (chosen.size() == 1) return chosen.front();
  constexpr std::size_t most_listed = 20;
  std::vector<std::string> names;
  for (mlir::func::FuncOp function : chosen.empty() ? all : chosen) {
    if (names.size() <= most_listed) names.push_back(names.size() < most_listed ? function.getName().str() : "...");
  }
  refuse("{}: it has {} {}; choose with --entry from {}", path, chosen.size(),
         wanted.empty() ? "public functions" : fmt::format("functions named '{}'", wanted.str()), join(names, ", "));
}

parsed_file parse_file(const std::string& path, const std::string& entry, const safetensors_files& named_weights,
                       const std::function<void(const std::string&)>& on_error) {
  text_weights weights;
  const auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::make_unique<shared_buffer>(prepared_bytes(path, weights), path), {});
  // Functions other than the entry may hold anything.
  mlir::DialectRegistry dialects;
  mlir::registerAllDialects(dialects);
  mlir::registerAllExtensions(dialects);
  parsed_file file{std::make_unique<mlir::MLIRContext>(dialects, mlir::MLIRContext::Threading::DISABLED)};
  file.context->allowUnregisteredDialects();
  file.context->printOpOnDiagnostic(false);
  file.context->loadDialect<older_dialect, mlir::linalg::LinalgDialect>();
  file.context->getOrLoadDialect("bufferization");
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(file.context.get(), [&](mlir::Diagnostic& diagnostic) {
    if (!problem.empty() || diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
    problem = described(diagnostic, path);
    if (on_error) on_error(problem);
  });
  file.module = mlir::parseSourceFile<mlir::ModuleOp>(sources, mlir::ParserConfig(file.context.get(), false));
  weights.restore(*file.context);
  external_weights external(named_weights, path, *sources);
  if (file.module) external.fill(*file.module);
  if (!file.module || mlir::failed(moderniser(*file.context, external).run(*file.module)) ||
      mlir::failed(mlir::verify(*file.module)))
    refuse("{}", problem.empty() ? path + ": it is not valid MLIR" : problem);
  file.entry = entry_of(*file.module, path, entry);
  external.bind_arguments(file.entry);
  return file;
}

}  // namespace pantile::detail::importer
