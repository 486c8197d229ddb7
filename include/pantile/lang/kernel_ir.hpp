// The seam behind which a program's source becomes kernel IR.
#pragma once

#include <pantile/lang/source.hpp>

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

namespace pantile::detail {

/// Runs `source.emit` once, and returns a module that holds one `pantile.program`. The context must have that dialect.
mlir::OwningOpRef<mlir::ModuleOp> build_kernel_ir(mlir::MLIRContext& context, const program_source& source);

}  // namespace pantile::detail
