// Takes a linalg function from tensors to strided buffers, through upstream's own passes.
#pragma once

#include <pantile/core/error.hpp>

#include <mlir/Dialect/Bufferization/IR/Bufferization.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Linalg/Transforms/Transforms.h>
#include <mlir/InitAllPasses.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>

namespace apps {

inline void run_passes(mlir::ModuleOp module, const char* passes) {
  mlir::PassManager manager(module->getName(), mlir::PassManager::Nesting::Implicit);
  if (mlir::failed(mlir::parsePassPipeline(passes, manager)) || mlir::failed(manager.run(module)))
    pantile::detail::refuse("upstream's passes do not take it");
}

/// No pass does these.
inline void expand_aggregates(mlir::ModuleOp module) {
  namespace linalg = mlir::linalg;
  mlir::IRRewriter rewriter(module.getContext());
  module.walk([&](mlir::Operation* op) {
    rewriter.setInsertionPoint(op);
    if (auto pack = mlir::dyn_cast<linalg::PackOp>(op)) {
      (void)linalg::lowerPack(rewriter, pack, false);
    } else if (auto unpack = mlir::dyn_cast<linalg::UnPackOp>(op)) {
      (void)linalg::lowerUnPack(rewriter, unpack, false);
    } else if (mlir::isa<mlir::memref::CopyOp>(op)) {
      rewriter.replaceOpWithNewOp<linalg::CopyOp>(op, op->getOperand(0), op->getOperand(1));
    }
  });
}

/// Leaves linalg ops on memrefs, scalar ops, and `memref.reinterpret_cast` as the only kind of view.
inline void bufferize(mlir::ModuleOp module) {
  mlir::registerAllPasses();
  run_passes(module, "symbol-dce,inline{default-pipeline=}");
  expand_aggregates(module);
  run_passes(module, "convert-elementwise-to-linalg,one-shot-bufferize{copy-before-write}");
  expand_aggregates(module);
  run_passes(module, "expand-strided-metadata,lower-affine");
}

/// The importer computes f64 in f32, so that is the precision to hold it to. The result is only read, and need not
/// verify.
inline void narrow_f64(mlir::ModuleOp module) {
  const auto narrow = [&](mlir::Value value) {
    if (value.getType().isF64() && !value.getDefiningOp<mlir::arith::ConstantOp>())
      value.setType(mlir::Float32Type::get(module.getContext()));
  };
  module.walk([&](mlir::Block* block) {
    llvm::for_each(block->getArguments(), narrow);
    for (mlir::Operation& op : *block) llvm::for_each(op.getResults(), narrow);
  });
  module.walk([&](mlir::arith::ConstantOp constant) {
    if (!constant.getType().isF64() || llvm::all_of(constant->getUsers(), llvm::IsaPred<mlir::arith::TruncFOp>)) return;
    const auto number = static_cast<float>(mlir::cast<mlir::FloatAttr>(constant.getValue()).getValueAsDouble());
    constant.setValueAttr(mlir::FloatAttr::get(constant.getType(), number));
  });
}

}  // namespace apps
