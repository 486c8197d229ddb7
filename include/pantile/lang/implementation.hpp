// Defines the builder. Include it in one translation unit, or link pantile::compiled.
#pragma once

#include <pantile/lang/detail/ir_builder.hpp>
#include <pantile/lang/kernel_ir.hpp>

#include <llvm/Support/SaveAndRestore.h>

namespace pantile::detail {

mlir::OwningOpRef<mlir::ModuleOp> build_kernel_ir(mlir::MLIRContext& context, const program_source& source) {
  ir_builder build(context, source);
  const llvm::SaveAndRestore<builder*> activation(active_builder, &build);
  source.emit();
  return build.finish();
}

}  // namespace pantile::detail
