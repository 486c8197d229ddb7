// defer-reductions takes a reduction out of a loop that only accumulates it. The loop then needs no shuffle and no
// barrier, and each lane's loads can run ahead.
//
//   %sum = scf.for ... iter_args(%acc = %start) {         %all = scf.for ... iter_args(%acc = %zeros) {
//     %part = pantile.reduce add %x along N         =>      scf.yield %acc + %x
//     scf.yield %acc + %part                              }
//   }                                                     %sum = %start + pantile.reduce add %all along N
#pragma once

#include <pantile/simt/mma.hpp>
#include <pantile/simt/passes/outline_kernels.hpp>
#include <pantile/transforms/summarise_work.hpp>

namespace pantile::detail {

inline void defer_reduction(reduce_op reduction) {
  auto loop = mlir::dyn_cast<mlir::scf::ForOp>(reduction->getParentOp());
  mlir::Operation* step = loop ? accumulation_of(reduction) : nullptr;
  if (step == nullptr || loop->hasAttr(condition_mark)) return;
  const unsigned number = step->use_begin()->getOperandNumber();
  mlir::Value terms = reduction.source();
  mlir::Value result = loop.getResult(number);
  const auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  const mlir::Value start = loop.getInitArgs()[number];
  const auto splat = [&](op_builder& ops, mlir::ShapedType type) -> mlir::Value {
    const mlir::Attribute identity = number_attribute(type.getElementType(), identity_of(reduction.kind(), terms));
    return mlir::arith::ConstantOp::create(ops, mlir::DenseElementsAttr::get(type, identity));
  };
  op_builder ops = builder_before(loop);
  loop.getInitArgsMutable()[number].set(splat(ops, tile_type_of(terms)));
  ops.setLoc(reduction.getLoc());
  ops.setInsertionPointAfter(loop);
  mlir::Operation* total = ops.clone(*reduction);
  mlir::Operation* joined = ops.clone(*step);
  ops.setInsertionPoint(total);
  total->setOperands({result, splat(ops, reduction.getType())});
  joined->setOperands({start, total->getResult(0)});
  for (mlir::OpOperand* use : uses) use->set(joined->getResult(0));
  step->replaceUsesOfWith(reduction, terms);
  for (mlir::Value each : {result, mlir::Value(loop.getRegionIterArg(number)), mlir::Value(step->getResult(0))})
    each.setType(terms.getType());
  reduction.erase();
}

/// Beside a product there are no registers for it.
inline void defer_reductions(const kernel_context& kernel) {
  if (!ops_in<mma_op>(kernel.function).empty()) return;
  const auto reductions = ops_in<reduce_op>(kernel.function);
  for (const reduce_op reduction : llvm::reverse(reductions)) defer_reduction(reduction);
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail
