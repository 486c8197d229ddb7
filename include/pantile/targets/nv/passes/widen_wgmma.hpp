// nv-widen-wgmma: makes one wider instruction of two that share `a`, as in a gated layer, so that `a` is read once.
//
//   %s = pantile_nv.wgmma %a, %b, %s0     =>    %s, %t = pantile_nv.wgmma %a, %b, %c, %s0, %t0
//   %t = pantile_nv.wgmma %a, %c, %t0
#pragma once

#include <pantile/targets/nv/loops.hpp>

namespace pantile::detail::nv {

/// Whether two matrices of one stage are, together, one matrix of twice the rows.
inline bool are_stacked(mlir::Value upper, mlir::Value lower) {
  const shared_type type = shared_type_of(upper);
  auto stage = upper.getDefiningOp<acquire_op>();
  return stage && lower.getDefiningOp() == stage && lower.getType() == type &&
         mlir::cast<mlir::OpResult>(lower).getResultNumber() ==
             mlir::cast<mlir::OpResult>(upper).getResultNumber() + 1 &&
         type.bytes() == type.rows() * type.swizzle() && type.columns() * type.element_bytes() == type.swizzle();
}

/// Each must go straight from one step of its loop to the next, so that the first can wait for the second.
inline bool can_widen(wgmma_op first, wgmma_op second, int widest) {
  if (first.getNumResults() != 1 || second.getNumResults() != 1) return false;
  const layout part = layout_of(first.getResult(0)).without(axis::subgroup);
  const auto agree = [&](const field& flag) { return first.has(flag.name) == second.has(flag.name); };
  return first.getOperand(0) == second.getOperand(0) && first.is_transposed(1) &&
         are_stacked(first.getOperand(1), second.getOperand(1)) && llvm::all_of(wgmma_op::fields, agree) &&
         first.getResult(0).getType() == second.getResult(0).getType() && part.extent(0) == warp_rows &&
         part.extent(1) == first.type_of(1).rows() && 2 * part.extent(1) <= widest &&
         mlir::isa<mlir::BlockArgument>(first.accumulators()[0]) &&
         mlir::isa<mlir::BlockArgument>(second.accumulators()[0]) && first->hasOneUse() &&
         mlir::isa<mlir::scf::YieldOp>(*first->user_begin());
}

inline void widen_wgmma(const kernel_context& kernel) {
  const int widest = std::min<int>(widest_wgmma, widest_product(kernel.plan.subgroups / warps_per_group));
  for (const wgmma_group& group : wgmma_groups(kernel.function)) {
    for (std::size_t next = 0; next + 1 < group.size(); ++next) {
      wgmma_op first = group[next];
      wgmma_op second = group[next + 1];
      if (!can_widen(first, second, widest)) continue;
      op_builder ops = builder_before(second);
      const wgmma_op both = wgmma_op::create(ops, {first.getResult(0).getType(), second.getResult(0).getType()},
                                             {first.getOperand(0), first.getOperand(1), second.getOperand(1),
                                              first.accumulators()[0], second.accumulators()[0]},
                                             first->getAttrs());
      replace(first, both->getResult(0));
      replace(second, both->getResult(1));
      ++next;
    }
  }
}

}  // namespace pantile::detail::nv
