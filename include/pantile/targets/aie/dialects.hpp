// The parts of mlir-aie's `aie`, `aiex` and `aievec` dialects that designs built on objectFIFOs use; our own
// `pantile_aie`, which no finished design holds; and a reader for them all.
#pragma once

#include <pantile/core/error.hpp>
#include <pantile/targets/aie/dialects/core_ops.hpp>
#include <pantile/targets/aie/dialects/fifo_ops.hpp>
#include <pantile/targets/aie/dialects/routing_ops.hpp>
#include <pantile/targets/aie/dialects/sequence_ops.hpp>
#include <pantile/targets/aie/dialects/vector_ops.hpp>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Parser/Parser.h>

namespace pantile::detail::aie {

struct aie_dialect : mlir::Dialect {
  explicit aie_dialect(mlir::MLIRContext* context) : Dialect("aie", context, mlir::TypeID::get<aie_dialect>()) {
    addTypes<fifo_type, subview_type>();
    addOperations<device_op, tile_op, logical_tile_op, buffer_op, core_op, end_op, flow_op, fifo_op, link_op,
                  acquire_op, release_op, access_op, sequence_op, descriptor_op, next_descriptor_op>();
  }
  static llvm::StringRef getDialectNamespace() { return "aie"; }

  mlir::Type parseType(mlir::DialectAsmParser& parser) const override {
    const bool is_subview = mlir::succeeded(parser.parseOptionalKeyword("objectfifosubview"));
    mlir::MemRefType object;
    if ((!is_subview && parser.parseKeyword("objectfifo")) || parser.parseLess() || parser.parseType(object) ||
        parser.parseGreater()) {
      return {};
    }
    return is_subview ? mlir::Type(subview_type::get(getContext(), object)) : fifo_type::get(getContext(), object);
  }

  void printType(mlir::Type type, mlir::DialectAsmPrinter& out) const override {
    if (const auto fifo = mlir::dyn_cast<fifo_type>(type)) {
      out << "objectfifo<" << fifo.object() << '>';
    } else {
      out << "objectfifosubview<" << mlir::cast<subview_type>(type).object() << '>';
    }
  }
};

struct aiex_dialect : mlir::Dialect {
  explicit aiex_dialect(mlir::MLIRContext* context) : Dialect("aiex", context, mlir::TypeID::get<aiex_dialect>()) {
    addOperations<older_sequence_op, memcpy_op, wait_op, sync_op, task_op, start_task_op, await_task_op,
                  free_task_op>();
  }
  static llvm::StringRef getDialectNamespace() { return "aiex"; }
};

struct aievec_dialect : mlir::Dialect {
  explicit aievec_dialect(mlir::MLIRContext* context)
      : Dialect("aievec", context, mlir::TypeID::get<aievec_dialect>()) {
    addOperations<matmul_op, matmul_aie2p_op, shuffle_op, upshift_op, shift_round_op>();
  }
  static llvm::StringRef getDialectNamespace() { return "aievec"; }
};

struct local_dialect : mlir::Dialect {
  explicit local_dialect(mlir::MLIRContext* context)
      : Dialect("pantile_aie", context, mlir::TypeID::get<local_dialect>()) {
    addOperations<cores_op, local_read_op, local_write_op, routing_op, host_loop_op, host_buffer_op, view_op, stream_op,
                  repeat_op, box_transfer_op>();
  }
  static llvm::StringRef getDialectNamespace() { return "pantile_aie"; }
};

inline void load_dialects(mlir::MLIRContext& context) {
  context.loadDialect<aie_dialect, aiex_dialect, aievec_dialect, local_dialect, mlir::arith::ArithDialect,
                      mlir::func::FuncDialect, mlir::math::MathDialect, mlir::memref::MemRefDialect,
                      mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
}

/// "file:line: ", or nothing.
inline std::string place_of(mlir::Location location) {
  const auto source = location->findInstanceOf<mlir::FileLineColLoc>();
  return source ? fmt::format("{}:{}: ", source.getFilename().str(), source.getLine()) : "";
}

template <class... Arguments>
[[noreturn]] void refuse_op(mlir::Operation* op, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  refuse("{}{}", place_of(op->getLoc()), fmt::format(format, std::forward<Arguments>(arguments)...));
}

template <class Op, class Visit>
void for_each_op(mlir::Operation* root, const Visit& visit) {
  // Visitors throw, and no exception may cross MLIR's own frames.
  std::vector<Op> found;
  root->walk<mlir::WalkOrder::PreOrder>([&](Op op) { found.push_back(op); });
  for (const Op& op : found) visit(op);
}

/// A design's text, parsed.
class parsed_text {
 public:
  parsed_text(std::string_view text, const std::string& name) : context_(mlir::MLIRContext::Threading::DISABLED) {
    check_nesting(text, name);
    load_dialects(context_);
    context_.allowUnregisteredDialects();
    std::string complaint;
    const mlir::ScopedDiagnosticHandler handler(&context_, [&](mlir::Diagnostic& diagnostic) {
      if (complaint.empty() && diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
        complaint = place_of(diagnostic.getLocation()) + diagnostic.str();
    });
    // The lexer needs a terminating zero.
    module_ = mlir::parseSourceString<mlir::ModuleOp>(std::string(text), mlir::ParserConfig(&context_), name);
    if (!module_) refuse("{}", complaint.starts_with(name) ? complaint : name + ": " + complaint);
  }

  [[nodiscard]] mlir::ModuleOp module() const { return *module_; }

 private:
  /// MLIR's parser recurses, and would overflow the stack.
  static void check_nesting(std::string_view text, const std::string& name) {
    constexpr int deepest = 200;
    int depth = 0;
    for (std::size_t index = 0; index < text.size(); ++index) {
      if (text.substr(index, 2) == "//") index = std::min(text.find('\n', index), text.size() - 1);
      const bool is_arrow = index > 0 && text.substr(index - 1, 2) == "->";
      depth += std::string_view("([{<").find(text[index]) != std::string_view::npos ? 1 : 0;
      depth -= depth > 0 && !is_arrow && std::string_view(")]}>").find(text[index]) != std::string_view::npos ? 1 : 0;
      if (depth > deepest) refuse("{}: its brackets nest more than {} deep", name, deepest);
    }
  }

  mlir::MLIRContext context_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
};

}  // namespace pantile::detail::aie
