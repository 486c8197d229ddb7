// nv-keep-model: keeps the code as it stands, for the interpreter to run where there is no GPU. The next pass turns
// NVVM into inline assembly, which the interpreter does not read.
//
//   pantile.program "linear" {...}                   pantile.program "linear" attributes {
//   gpu.module @kernels {...}                  =>        model = dense_resource<model> : tensor<31024xi8>} {...}
//                                                    gpu.module @kernels {...}
//
// The resource is the gpu.module as MLIR bytecode, and becomes the package's `model`.
#pragma once

#include <pantile/driver/llvm_backend.hpp>

#include <mlir/Bytecode/BytecodeWriter.h>

namespace pantile::detail::nv {

inline constexpr llvm::StringLiteral model_attribute = "model";

inline void keep_model(program_op program) {
  mlir::MLIRContext* context = program.getContext();
  const mlir::OwningOpRef<mlir::Operation*> copy(device_module(program->getParentOfType<mlir::ModuleOp>())->clone());
  // Without locations, a package does not depend on where its source was.
  const mlir::Location nowhere = mlir::UnknownLoc::get(context);
  copy.get()->walk([&](mlir::Operation* op) { op->setLoc(nowhere); });
  copy.get()->walk([&](mlir::Block* block) {
    for (mlir::BlockArgument argument : block->getArguments()) argument.setLoc(nowhere);
  });
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  if (mlir::failed(mlir::writeBytecodeToFile(copy.get(), stream))) fail("the code cannot be written as bytecode");
  const auto type = mlir::MemRefType::get({std::ssize(bytes)}, mlir::IntegerType::get(context, 8));
  program->setAttr(model_attribute, constant_values(type, model_attribute, shared_bytes(std::move(bytes))));
}

/// Empty if the pass has not run, or if a file of IR has lost the resource.
inline std::string kept_model(program_op program) {
  const auto kept = program->getAttrOfType<mlir::DenseResourceElementsAttr>(model_attribute);
  const mlir::AsmResourceBlob* blob = kept ? kept.getRawHandle().getBlob() : nullptr;
  return blob == nullptr ? "" : std::string(blob->getData().begin(), blob->getData().end());
}

}  // namespace pantile::detail::nv
