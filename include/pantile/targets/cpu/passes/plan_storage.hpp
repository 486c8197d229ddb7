// cpu-plan-storage chooses which tiles are kept in scratch memory, where they lie, and how each matmul runs. It only
// adds attributes, which plan_attribute.hpp explains.
//
//   %sum = pantile.for %k in K step 64 carrying(%acc = %zero) {
//     %next = pantile.mma %a, %b, %acc as f32, f32
//     pantile.yield %next
//   }
//   %biased = arith.addf %sum, %bias
//   pantile.write %biased, %y[%m + M, %n + N]
//
// becomes the following. The sums accumulate in place, and the addition and the write run on each register tile as the
// matmul completes it.
//
//   %sum = pantile.for %k in K step 64 carrying(%acc = %zero)
//       attributes {cpu.plan = {buffers = [{offset = 0, strides = [32, 1]}]}} {
//     %next = pantile.mma %a, %b, %acc as f32, f32
//         {cpu.plan = {buffers = [{offset = 0, strides = [32, 1]}], method = "packed", instruction = "vfmadd231ps",
//                      register_tile = [6, 16], fuses_start, fuses_epilogue}}
//     pantile.yield %next
//   }
//   %biased = arith.addf %sum, %bias
//   pantile.write %biased, %y[%m + M, %n + N] {cpu.plan = {epilogue}}
#pragma once

#include <pantile/loops/preconditions.hpp>
#include <pantile/targets/cpu/plan_attribute.hpp>

namespace pantile::detail::cpu {

/// Puts last, in each buffer, the axis along which its first tile is best computed.
inline void order_buffers(storage_plan& plan) {
  for (mlir::Operation* nest : plan.fusion.nests()) {
    for (const mlir::Value result : nest->getResults()) {
      tile_buffer& buffer = plan.buffer_of(result);
      if (!buffer.is_ordered && !buffer.axes.empty()) {
        auto* fastest = llvm::find(buffer.axes, plan.fastest_axis(buffer.axes, loops::tile_operands(nest)));
        std::rotate(fastest, fastest + 1, buffer.axes.end());
      }
      buffer.is_ordered = true;
    }
  }
}

/// If dot products beat packing: 0 where the rows are the short side, and 1 where the columns are.
inline std::optional<int> thin_side(const storage_plan& plan, mma_op matmul, bool has_few_rows) {
  const axis_id k = axes_of(matmul.getLhs())[1];
  const multiplier packed = plan.unit_of(matmul);
  const std::int64_t rows = has_few_rows ? thin_limit(packed) : tile_type_of(matmul).getDimSize(0);
  const std::int64_t columns = tile_type_of(matmul).getDimSize(1);
  const bool run_along_k = plan.fastest_axis(matmul.getLhs()) == k && plan.fastest_axis(matmul.getRhs()) == k;
  if (!run_along_k || !is_thin(packed, rows, columns, plan.size_of(k))) return std::nullopt;
  return rows <= columns ? 0 : 1;
}

inline void place_buffers(storage_plan& plan) {
  for (const auto& [yielded, staging] : plan.assignment.staging())
    plan.buffers[staging] = plan.buffer_of(yielded->getOwner()->getParentOp()->getResult(yielded->getOperandNumber()));
  std::int64_t end = 0;
  for (tile_buffer& buffer : plan.buffers) {
    plan.lay_out(buffer);
    buffer.offset = std::exchange(end, end + buffer.bytes);
  }
}

inline void choose_plan(storage_plan& plan, mlir::Operation* kernel, bool has_few_rows) {
  order_buffers(plan);
  for (auto matmul : ops_in<mma_op>(kernel)) {
    if (plan.fits_window(plan.add_matmul(matmul, thin_side(plan, matmul, has_few_rows))))
      plan.buffer_of(matmul).is_window = true;
  }
  place_buffers(plan);
}

/// Whether a kernel's only matmul has a dynamic number of rows, and dot products would serve a few of them. With a
/// second plan, one package then serves both a batch and a single vector.
inline bool may_have_few_rows(const storage_plan& plan) {
  if (plan.matmuls.size() != 1) return false;
  const auto& [op, matmul] = plan.matmuls.front();
  const bool is_dynamic = loop_along(op, matmul.rows).is_parallel && extent_of(op, matmul.rows) == dynamic;
  return matmul.thin == no_axis && is_dynamic && thin_side(plan, mlir::cast<mma_op>(op), true) == 0;
}

/// Replaces any earlier plan. Refuses a kernel that is not tile IR, or whose buffers are too large.
inline void plan_storage(kernel_op kernel, const instruction_set& isa) {
  loops::require_tile_ir(kernel);
  for (mlir::Operation* op : ops_in(kernel)) {
    for (const llvm::StringRef name : {plan_attribute, few_rows_attribute}) op->removeDiscardableAttr(name);
  }
  storage_plan plan(kernel, isa);
  choose_plan(plan, kernel, false);
  require_room(kernel, plan.bytes());
  write_plan(kernel, plan, plan_attribute);
  if (!may_have_few_rows(plan)) return;
  storage_plan second(kernel, isa);
  choose_plan(second, kernel, true);
  require_room(kernel, second.bytes());
  write_plan(kernel, second, few_rows_attribute);
}

}  // namespace pantile::detail::cpu
