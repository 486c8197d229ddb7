// One kernel's code serves all its launches, so the buffers that they give to one parameter must be laid out alike.
#pragma once

#include <pantile/dialect/program_ops.hpp>

#include <llvm/ADT/EquivalenceClasses.h>

namespace pantile::detail {

/// Each class holds buffers, and the parameters that they are given to.
inline llvm::EquivalenceClasses<mlir::Value> alike_tensors(program_op program) {
  llvm::EquivalenceClasses<mlir::Value> alike;
  const mlir::SymbolTable kernels(program);
  for (launch_op launch : program.all<launch_op>()) {
    for (const auto& [parameter, buffer] :
         llvm::zip(kernels.lookup<kernel_op>(launch.kernel()).parameters(), launch.getOperands()))
      alike.unionSets(buffer, parameter);
  }
  return alike;
}

}  // namespace pantile::detail
