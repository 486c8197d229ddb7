// form-branches turns a `select` into a branch where its condition is the same throughout the workgroup and an arm has
// a loop of its own, so that only the chosen arm runs.
//
//   %sum = pantile.for %k in K ... { ... }            %r = scf.if %uniform {
//   %r = arith.select %condition, %sum, %other   =>     %sum = pantile.for %k in K ... { ... }
//                                                       scf.yield %sum
//                                                     } else { scf.yield %other }
#pragma once

#include <pantile/simt/kernel_context.hpp>

namespace pantile::detail {

/// A tile of one element that holds the same as every element of `condition`; null if there is none.
inline mlir::Value uniform_source(mlir::Value condition) {
  while (is_view(condition.getDefiningOp())) condition = condition.getDefiningOp()->getOperand(0);
  return axes_of(condition) == names{unit_axis} ? condition : nullptr;
}

/// The ops, last first, that nothing needs but operand `number` of `choice`.
inline llvm::SmallVector<mlir::Operation*> exclusive_work(mlir::Operation* choice, unsigned number) {
  llvm::SetVector<mlir::Operation*> work;
  const auto is_within = [&](mlir::OpOperand& use) {
    if (use.getOwner() == choice) return use.getOperandNumber() == number;
    return work.contains(choice->getBlock()->findAncestorOpInBlock(*use.getOwner()));
  };
  for (mlir::Operation* op = choice->getPrevNode(); op != nullptr; op = op->getPrevNode()) {
    if (!op->use_empty() && llvm::all_of(op->getUses(), is_within) && mlir::wouldOpBeTriviallyDead(op)) work.insert(op);
  }
  return work.takeVector();
}

inline void form_branches(const kernel_context& kernel) {
  const auto choices = ops_in<mlir::arith::SelectOp>(kernel.function);
  for (mlir::arith::SelectOp choice : llvm::reverse(choices)) {
    const mlir::Value uniform = uniform_source(choice.getCondition());
    if (!uniform) continue;
    const std::array arms{exclusive_work(choice, 1), exclusive_work(choice, 2)};
    const auto has_loop = [](const auto& work) { return llvm::any_of(work, llvm::IsaPred<for_op>); };
    if (llvm::none_of(arms, has_loop)) continue;
    op_builder ops = builder_before(choice);
    auto branch = mlir::scf::IfOp::create(ops, choice.getType(),
                                          extract_op::create(ops, ops.getI1Type(), uniform).getResult(0), true);
    for (const unsigned arm : {0U, 1U}) {
      mlir::Block& block = branch->getRegion(arm).front();
      ops.setInsertionPointToEnd(&block);
      mlir::scf::YieldOp::create(ops, choice->getOperand(1 + arm));
      for (mlir::Operation* op : arms.at(arm)) op->moveBefore(&block.front());
    }
    replace(choice, branch.getResults());
  }
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail
