// nv-pipeline: passes fetched operands through a ring of stages, so that they can be fetched ahead of their use. The
// operands of the matmuls that can run together make one stage.
//
//   %a = pantile_nv.fetch %x[%m, %k]           %a = pantile_nv.fetch %x[%m, %k]
//   %b = pantile_nv.fetch %w[%n, %k]           %b = pantile_nv.fetch %w[%n, %k]
//                                        =>    pantile_nv.fill %ring, %a, %b
//                                              %0:2 = pantile_nv.acquire %ring
//   %1 = pantile_nv.wgmma %a, %b, %acc         %1 = pantile_nv.wgmma %0#0, %0#1, %acc
//   %2 = pantile_nv.await %1                   %2 = pantile_nv.await %1
//                                              pantile_nv.advance %ring
//                                              pantile_nv.release %ring
//
// The stages of one loop body have a ring each, as attention's keys and values do. So has a matrix that a whole loop
// holds, as its queries.
#pragma once

#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/passes/stage_stores.hpp>

#include <llvm/ADT/SetVector.h>

namespace pantile::detail::nv {

/// Some fetches, and the ops of one block from the first that needs them to the last.
struct stage_use {
  llvm::SetVector<mlir::Value> fetched;
  mlir::Operation* first = nullptr;
  mlir::Operation* last = nullptr;
  std::size_t ring = 0;

  [[nodiscard]] int bytes() const {
    int sum = 0;
    for (const mlir::Value matrix : fetched) sum += shared_type_of(matrix).bytes();
    return sum;
  }
};

inline bool is_held(fetch_op fetch) {
  return llvm::any_of(fetch->getUsers(), [&](mlir::Operation* user) { return user->getBlock() != fetch->getBlock(); });
}

inline void find_stages(mlir::Block& block, std::vector<stage_use>& stages) {
  stage_use open;
  const auto close = [&] {
    const std::size_t next = open.ring + (open.fetched.empty() ? 0 : 1);
    if (!open.fetched.empty()) stages.push_back(open);
    open = {.ring = next};
  };
  for (mlir::Operation& op : block) {
    if (op.getNumRegions() > 0 || uses_sums(&op)) close();
    for (mlir::Region& region : op.getRegions()) {
      for (mlir::Block& inner : region) find_stages(inner, stages);
    }
    for (const mlir::Value operand : op.getOperands()) {
      if (auto fetch = operand.getDefiningOp<fetch_op>(); fetch && !is_held(fetch)) open.fetched.insert(operand);
    }
    if (open.first == nullptr && !open.fetched.empty()) open.first = &op;
    if (mlir::isa<await_op, mma_op, read_matrix_op>(op)) open.last = &op;
  }
  close();
}

inline stage_use held_stage(fetch_op fetch) {
  stage_use stage{.first = fetch->getBlock()->getTerminator(), .last = fetch};
  stage.fetched.insert(fetch->getResult(0));
  for (mlir::Operation* user : fetch->getUsers()) {
    mlir::Operation* start = fetch->getBlock()->findAncestorOpInBlock(*user);
    mlir::Operation* end = mlir::isa<wgmma_op>(start) ? next_op<await_op>(start) : start;
    if (start->isBeforeInBlock(stage.first)) stage.first = start;
    if (stage.last->isBeforeInBlock(end)) stage.last = end;
  }
  return stage;
}

inline void pass_through_ring(const stage_use& use, mlir::Value ring) {
  if (use.last == nullptr || use.last->isBeforeInBlock(use.first)) fail("a wgmma is not awaited in its own block");
  for (const mlir::Value matrix : use.fetched) hoist_above(matrix.getDefiningOp(), use.first);
  op_builder ops = builder_before(use.first);
  fill_op::create(ops, {}, ring)->insertOperands(1, use.fetched.getArrayRef());
  const acquire_op stage = acquire_op::create(ops, mlir::ValueRange(use.fetched.getArrayRef()).getTypes(), ring);
  for (auto [matrix, staged] : llvm::zip(use.fetched, stage->getResults())) {
    mlir::Value(matrix).replaceUsesWithIf(staged, [&](mlir::OpOperand& each) {
      mlir::Operation* user = ops.getBlock()->findAncestorOpInBlock(*each.getOwner());
      return stage->isBeforeInBlock(user) && !use.last->isBeforeInBlock(user);
    });
  }
  ops.setLoc(use.last->getLoc());
  ops.setInsertionPointAfter(use.last);
  // One lane gives the stage back for all of its warp.
  if (llvm::any_of(stage->getUsers(), llvm::IsaPred<read_matrix_op>)) nvvm::SyncWarpOp::create(ops, number(ops, -1));
  advance_op::create(ops, {}, ring);
  release_op::create(ops, {}, ring);
}

inline void pipeline_fetches(const kernel_context& kernel) {
  std::vector<stage_use> stages;
  find_stages(body_of(kernel), stages);
  std::vector<fetch_op> held = ops_in<fetch_op>(kernel.function);
  std::erase_if(held, [](fetch_op each) { return !is_held(each); });
  if (stages.empty() && held.empty()) return;
  std::vector<int> sizes;
  for (const stage_use& each : stages) {
    sizes.resize(std::max(sizes.size(), each.ring + 1));
    sizes[each.ring] = std::max(sizes[each.ring], each.bytes());
  }
  int needed = ring_op::fewest_stages * std::reduce(sizes.begin(), sizes.end());
  for (fetch_op each : held) needed += each.type().bytes();
  // One ring for all is slower, but smaller.
  if (needed > room_for_rings(kernel) && !sizes.empty()) sizes = {std::ranges::max(sizes)};
  op_builder ops = prologue_of(kernel);
  const auto make_ring = [&](int bytes) {
    return ring_op::create(ops, ring_type::get(ops.getContext()), {})
        .set("consumers", kernel.plan.subgroups)
        .set("stage_bytes", bytes);
  };
  const auto rings = llvm::map_to_vector(sizes, make_ring);
  for (const stage_use& each : stages) pass_through_ring(each, rings[each.ring % rings.size()]->getResult(0));
  for (fetch_op each : held)
    pass_through_ring(held_stage(each), make_ring(each.type().bytes()).set_flag("held")->getResult(0));
}

}  // namespace pantile::detail::nv
