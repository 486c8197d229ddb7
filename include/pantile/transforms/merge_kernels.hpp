// merge-kernels drops repeated and unused work from each kernel, and then keeps one of each set of equal kernels, so
// that a model's layers are compiled once.
//
//   pantile.kernel @net_0(%a, %b) { ... }          pantile.kernel @net_0(%a, %b) { ... }
//   pantile.launch @net_0(%x, %t)            =>    pantile.launch @net_0(%x, %t)
//   pantile.kernel @net_1(%a, %b) { the same }
//   pantile.launch @net_1(%t, %y)                  pantile.launch @net_0(%t, %y)
#pragma once

#include <pantile/dialect/ir.hpp>

#include <mlir/IR/Dominance.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>

namespace pantile::detail {

inline void simplify(kernel_op kernel) {
  mlir::IRRewriter rewriter(kernel.getContext());
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, kernel);
  erase_dead_ops(kernel);
}

/// A text that two kernels share if the same code serves both. It leaves out the kernel's name and those of its
/// tensors' static dimensions.
inline std::string fingerprint_of(kernel_op kernel) {
  const mlir::OwningOpRef<kernel_op> copy(kernel.clone());
  (*copy)->removeAttr("sym_name");
  (*copy)->removeAttr("rejected");
  for (mlir::Value parameter : copy.get().parameters()) {
    const auto type = mlir::cast<mlir::MemRefType>(parameter.getType());
    names axes = axes_of(type);
    for (auto [axis, size] : llvm::zip(axes, type.getShape())) axis = mlir::ShapedType::isDynamic(size) ? axis : "";
    parameter.setType(mlir::MemRefType::Builder(type).setMemorySpace(
        axes_attribute::of(type.getContext(), axes, find_axes(type).strides())));
  }
  std::string text;
  llvm::raw_string_ostream stream(text);
  (*copy)->print(stream, mlir::OpPrintingFlags().printGenericOpForm().useLocalScope());
  return text;
}

inline void merge_kernels(program_op program) {
  const llvm::SmallVector<kernel_op> kernels = program.kernels();
  for (const kernel_op kernel : kernels) simplify(kernel);
  if (kernels.size() == 1) return;
  llvm::StringMap<llvm::StringRef> first_with_text;
  llvm::StringMap<llvm::StringRef> replacements;
  // A GPU takes a scalar and a tensor of one element differently.
  llvm::StringMap<std::string> kinds;
  for (launch_op launch : program.all<launch_op>()) {
    std::string& own = kinds[launch.kernel()] = "";
    for (const mlir::Value given : launch.getOperands())
      own += given.getDefiningOp<buffer_op>().is_scalar() ? 's' : 't';
  }
  for (kernel_op kernel : kernels) {
    const auto [first, is_new] =
        first_with_text.try_emplace(fingerprint_of(kernel) + kinds[kernel.name()], kernel.name());
    replacements[kernel.name()] = first->second;
    if (!is_new) kernel.erase();
  }
  for (launch_op launch : program.all<launch_op>())
    launch->setAttr("kernel", mlir::FlatSymbolRefAttr::get(launch.getContext(), replacements.at(launch.kernel())));
}

}  // namespace pantile::detail
