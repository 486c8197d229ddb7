// unroll-loops writes out the loops that take one step, and the short ones over a filter's taps. What they load and
// compute twice is then done once: a row that one tile holds is read once, however many passes the kernel makes.
//
//   %sum = scf.for %n = 0 to 4096 step 4096 { %a = read %x[%m, %n] ... }         %a = read %x[%m, 0]
//   scf.for %n = 0 to 4096 step 4096 { %b = read %x[%m, %n] ... }           =>   ...  %a serves both
//
// Nests around a matmul become one loop instead, whose steps can overlap.
#pragma once

#include <pantile/simt/mma.hpp>
#include <pantile/simt/passes/outline_kernels.hpp>

#include <mlir/IR/Dominance.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/Transforms/CSE.h>

namespace pantile::detail {

/// Empty if it is known only at run time.
inline std::optional<std::int64_t> steps_of(mlir::scf::ForOp loop) {
  const auto upper = mlir::getConstantIntValue(loop.getUpperBound());
  const auto step = mlir::getConstantIntValue(loop.getStep());
  if (!upper || !step || mlir::getConstantIntValue(loop.getLowerBound()) != 0 || loop->hasAttr(condition_mark))
    return std::nullopt;
  return divide_up(*upper, *step);
}

/// Copies a loop's body for one step. Returns what that yields.
inline llvm::SmallVector<mlir::Value> copy_step(op_builder& ops, mlir::scf::ForOp loop, mlir::Value index,
                                                mlir::ValueRange carried) {
  mlir::IRMapping copies;
  copies.map(loop.getInductionVar(), index);
  copies.map(loop.getRegionIterArgs(), carried);
  for (mlir::Operation& op : loop.getBody()->without_terminator()) {
    mlir::Operation* copy = ops.clone(op, copies);
    llvm::SmallVector<mlir::Value> folded;
    if (op.getNumResults() == 1 && !is_tile(op.getResult(0)) && mlir::succeeded(ops.tryFold(copy, folded)))
      copies.map(op.getResults(), folded);
  }
  return llvm::map_to_vector(loop.getYieldedValues(), [&](mlir::Value each) { return copies.lookupOrDefault(each); });
}

inline void unroll(mlir::scf::ForOp loop, std::int64_t steps) {
  op_builder ops = builder_before(loop);
  llvm::SmallVector<mlir::Value> carried = loop.getInitArgs();
  for (std::int64_t step = 0; step < steps; ++step)
    carried = copy_step(ops, loop, scalar(ops, loop.getStep()) * step, carried);
  replace(loop, carried);
}

/// Makes one loop of two, if the outer one holds nothing but the inner one and index arithmetic.
inline void coalesce(mlir::scf::ForOp inner) {
  auto outer = mlir::dyn_cast<mlir::scf::ForOp>(inner->getParentOp());
  const auto is_scalar = [&](mlir::Operation& op) {
    return &op == inner || (mlir::isPure(&op) && llvm::none_of(op.getResults(), is_tile));
  };
  const auto steps = std::pair(outer ? steps_of(outer) : std::nullopt, steps_of(inner));
  if (!steps.first || !steps.second || *steps.first * *steps.second > largest_extent ||
      !llvm::all_of(outer.getBody()->without_terminator(), is_scalar) ||
      !llvm::equal(inner.getInitArgs(), outer.getRegionIterArgs()) ||
      !llvm::equal(inner.getResults(), outer.getYieldedValues()) ||
      !llvm::all_of(outer.getRegionIterArgs(), [](mlir::Value each) { return each.hasOneUse(); }))
    return;
  op_builder ops = builder_before(outer);
  const scalar outer_step(ops, outer.getStep());
  outer.setUpperBound(integer_constant(ops, ops.getIndexType(), *steps.first * *steps.second));
  outer.setStep(integer_constant(ops, ops.getIndexType(), 1));
  const auto uses = llvm::to_vector(llvm::make_pointer_range(outer.getInductionVar().getUses()));
  ops.setInsertionPointToStart(outer.getBody());
  const scalar both(ops, outer.getInductionVar());
  const mlir::Value position = both / *steps.second * outer_step;
  for (mlir::OpOperand* use : uses) use->set(position);
  ops.setInsertionPoint(inner);
  replace(inner, copy_step(ops, inner, both % *steps.second * inner.getStep(), inner.getInitArgs()));
  coalesce(outer);
}

/// Upstream's CSE would not look past a store, but a read that is not eager sees none.
inline void merge_repeats(mlir::Operation* function) {
  for (bool has_merged = true; has_merged;) {
    mlir::IRRewriter rewriter(function->getContext());
    mlir::DominanceInfo dominance;
    mlir::eliminateCommonSubExpressions(rewriter, dominance, function);
    has_merged = false;
    llvm::DenseMap<std::pair<mlir::Block*, mlir::Value>, llvm::SmallVector<mlir::Operation*>> earlier;
    for (mlir::Operation* op : ops_in(function)) {
      if (!mlir::isa<read_op, gather_op>(op) || is_eager(op)) continue;
      llvm::SmallVector<mlir::Operation*>& others = earlier[{op->getBlock(), op->getOperand(0)}];
      const auto* same = llvm::find_if(others, [&](mlir::Operation* other) {
        return llvm::equal(op->getOperands(), other->getOperands()) &&
               op->getResultTypes() == other->getResultTypes() && op->getAttrDictionary() == other->getAttrDictionary();
      });
      has_merged |= same != others.end();
      same != others.end() ? replace(op, (*same)->getResults()) : others.push_back(op);
    }
  }
}

inline void unroll_loops(const kernel_context& kernel) {
  constexpr std::size_t most_ops = 400;
  const std::vector<mma_op> products = ops_in<mma_op>(kernel.function);
  // The last product keeps its loop, which later passes look for.
  mlir::Operation* main = products.empty() ? nullptr : products.back()->getParentOp();
  mlir::IRRewriter rewriter(kernel.function->getContext());
  llvm::DenseMap<mlir::Operation*, std::int64_t> steps_within;
  const auto loops = ops_in<mlir::scf::ForOp>(kernel.function);
  for (mlir::scf::ForOp loop : llvm::reverse(loops)) {
    const std::int64_t steps = steps_of(loop).value_or(largest_extent);
    const std::int64_t in_all = steps * std::max<std::int64_t>(steps_within.lookup(loop), 1);
    std::int64_t& around = steps_within[loop->getParentOp()];
    around = std::min(std::max(around, in_all), largest_extent);
    const bool is_short = products.empty() && mlir::getConstantIntValue(loop.getStep()) == 1 &&
                          in_all <= most_unrolled_steps && ops_in(loop).size() * steps <= most_ops;
    const bool has_products = main != nullptr && loop->isAncestor(main);
    if (loop == main || (steps != 1 && !is_short)) continue;
    // Copying the body would lose track of the main loop.
    if (has_products) (void)loop.promoteIfSingleIteration(rewriter);
    if (!has_products) unroll(loop, steps);
  }
  if (auto loop = mlir::dyn_cast_or_null<mlir::scf::ForOp>(main)) coalesce(loop);
  merge_repeats(kernel.function);
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail
