// nv-pipeline: passes fetched operands through a ring of stages, so that they can be fetched ahead of their use. The
// operands of the wgmma ops that have no loop between them make one stage.
//
//   %a = pantile_nv.fetch %x[%m, %k]           %a = pantile_nv.fetch %x[%m, %k]
//   %b = pantile_nv.fetch %w[%n, %k]           %b = pantile_nv.fetch %w[%n, %k]
//                                        =>    pantile_nv.fill %ring, %a, %b
//                                              %0:2 = pantile_nv.acquire %ring
//   %1 = pantile_nv.wgmma %a, %b, %acc         %1 = pantile_nv.wgmma %0#0, %0#1, %acc
//   %2 = pantile_nv.await %1                   %2 = pantile_nv.await %1
//                                              pantile_nv.advance %ring
//                                              pantile_nv.release %ring
#pragma once

#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/primitives.hpp>

#include <llvm/ADT/SetVector.h>

namespace pantile::detail::nv {

/// In the order of their first use.
inline llvm::SmallVector<mlir::Value> fetched_operands(const wgmma_group& group) {
  llvm::SetVector<mlir::Value> fetched;
  for (wgmma_op op : group) {
    for (const mlir::Value matrix : op.matrices()) {
      if (matrix.getDefiningOp<fetch_op>()) fetched.insert(matrix);
    }
  }
  return llvm::to_vector(fetched);
}

inline void pass_through_ring(const wgmma_group& group, mlir::Value ring) {
  llvm::SmallVector<mlir::Value> fetched = fetched_operands(group);
  if (fetched.empty()) return;
  for (const mlir::Value matrix : fetched) hoist_above(matrix.getDefiningOp(), group.front());
  op_builder ops = builder_before(group.front());
  fill_op::create(ops, {}, ring)->insertOperands(1, fetched);
  const acquire_op stage = acquire_op::create(ops, mlir::ValueRange(fetched).getTypes(), ring);
  for (auto [matrix, staged] : llvm::zip(fetched, stage->getResults())) {
    for (const wgmma_op op : group) op->replaceUsesOfWith(matrix, staged);
  }
  const auto last_wait = next_op<await_op>(group.back());
  if (!last_wait) fail("a wgmma is not awaited in its own block");
  ops.setLoc(group.back()->getLoc());
  ops.setInsertionPointAfter(last_wait);
  advance_op::create(ops, {}, ring);
  release_op::create(ops, {}, ring);
}

inline void pipeline_fetches(const kernel_context& kernel) {
  const std::vector<wgmma_group> groups = wgmma_groups(kernel.function);
  int stage_bytes = 0;
  for (const wgmma_group& group : groups) {
    int bytes = 0;
    for (const mlir::Value matrix : fetched_operands(group)) bytes += shared_type_of(matrix).bytes();
    stage_bytes = std::max(stage_bytes, bytes);
  }
  if (stage_bytes == 0) return;
  op_builder ops = prologue_of(kernel);
  const ring_op ring = ring_op::create(ops, ring_type::get(ops.getContext()), {})
                           .set("consumers", kernel.plan.subgroups)
                           .set("stage_bytes", stage_bytes);
  for (const wgmma_group& group : groups) pass_through_ring(group, ring->getResult(0));
}

}  // namespace pantile::detail::nv
