// cpu-lower-tiles turns a kernel's tile IR into loops over registers, in program order, as its `cpu.plan` says. The
// loops stop at each extent and mask the last vector, so nothing outside a tensor is touched.
//
//   pantile.kernel @double_0(%x: memref<100xf32, #N>, %y: memref<100xf32, #N>) parallel(%n in N) {
//     %v = pantile.read %x[%n + N] : memref<100xf32, #N> -> tensor<100xf32, #N>
//     %twice = arith.addf %v, %v
//     pantile.write %twice, %y[%n + N]
//
// becomes a function in the form of `kernel_function`, and leaves the kernel's body empty:
//
//   llvm.func @pantile_kernel_double_0(%tensors: !llvm.ptr, %sizes: !llvm.ptr, %scratch: !llvm.ptr, %tile: !llvm.ptr) {
//     scf.for %i = %c0 to %whole step %c8 : i64 {
//       %v = llvm.load %x_at_i : !llvm.ptr -> vector<8xf32>
//       %twice = arith.addf %v, %v : vector<8xf32>
//       llvm.store %twice, %y_at_i
//     }
//     scf.if %has_rest { ...the same with llvm.intr.masked.load and llvm.intr.masked.store... }
#pragma once

#include <pantile/driver/pass.hpp>
#include <pantile/loops/preconditions.hpp>
#include <pantile/targets/cpu/packed_matmul.hpp>
#include <pantile/targets/cpu/plan_attribute.hpp>
#include <pantile/targets/cpu/thin_matmul.hpp>

namespace pantile::detail::cpu {

inline void lower_block(kernel_frame& frame, mlir::Block& block);

inline void lower_loop(kernel_frame& frame, for_op loop) {
  const storage_plan& storage = frame.storage;
  for (const auto& [start, carried] : llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs())) {
    if (!storage.is_started_by_matmul(carried)) emit_copy(frame, storage.buffer_of(carried), start);
  }
  const std::int64_t step = loop.step();
  const scalar extent = frame.extent(loop.axis());
  if (loop.is_bounded()) {
    const mlir::Value bound = loop.getRegionIterArgs().back();
    frame.bind(bound, frame.first_lane(evaluator(frame, position())(bound)));
  }
  frame.repeat(frame.number(0), frame.end_of(loop), step, [&](scalar start) {
    frame.bind(loop.getInductionVar(), start);
    if (loop.is_range()) frame.enter(loop.axis(), loop.getInductionVar(), step, start, (extent - start).at_most(step));
    lower_block(frame, *loop.getBody());
    for (const auto& [result, next] : llvm::zip(loop.getResults(), loop.getYieldedValues())) {
      const int staging = storage.staging_of(result);
      emit_copy(frame, staging != loops::no_buffer ? storage.buffers[staging] : storage.buffer_of(result), next);
    }
    for (const mlir::OpResult result : loop.getResults()) {
      const int staging = storage.staging_of(result);
      if (staging == loops::no_buffer) continue;
      emit_fill(frame, storage.buffer_of(result),
                [&](evaluator& value_of) { return value_of.read(storage.buffers[staging]); });
    }
  });
  frame.leave(loop.axis());
}

inline void lower_matmul(kernel_frame& frame, mma_op matmul) {
  emit_copy(frame, frame.storage.buffer_of(matmul), matmul.getAcc());
  if (frame.storage.plan_of(matmul).thin != no_axis) {
    thin_matmul(frame, matmul).emit();
  } else {
    packed_matmul(frame, matmul).emit();
  }
}

inline void lower_block(kernel_frame& frame, mlir::Block& block) {
  const loops::fusion_plan& fusion = frame.storage.fusion;
  for (mlir::Operation& op : block.without_terminator()) {
    if (!fusion.is_nest(&op) || frame.storage.is_epilogue(&op)) continue;
    frame.ops.setLoc(op.getLoc());
    if (auto matmul = mlir::dyn_cast<mma_op>(op)) {
      lower_matmul(frame, matmul);
    } else if (auto reduction = mlir::dyn_cast<reduce_op>(op)) {
      emit_reduction(frame, reduction);
    } else if (auto scan = mlir::dyn_cast<scan_op>(op)) {
      emit_scan(frame, scan);
    } else if (auto loop = mlir::dyn_cast<for_op>(op); loop && !fusion.is_register_loop(loop)) {
      lower_loop(frame, loop);
    } else {
      emit_elementwise(frame, &op);
    }
  }
}

/// Returns the bytes of scratch memory that the code needs.
inline std::int64_t emit_function(kernel_op kernel, const kernel_info& info, const instruction_set& isa) {
  mlir::Block& body = *kernel.getBody();
  const plan_reader usual(kernel, isa, plan_attribute);
  kernel_frame frame(kernel, info, usual.plan());
  const auto& matmuls = usual.plan().matmuls;
  if (matmuls.size() != 1 || !matmuls.front().first->hasAttr(few_rows_attribute)) {
    lower_block(frame, body);
    erase_dead_ops(frame.function);
    return frame.scratch_bytes();
  }
  const plan_reader few_rows(kernel, isa, few_rows_attribute);
  kernel_frame thin(kernel, info, few_rows.plan(), ".thin");
  thin.function.setLinkage(mlir::LLVM::Linkage::Internal);
  lower_block(thin, body);
  frame.either(
      frame.live(matmuls.front().second.rows).below(most_thin_rows + 1),
      [&] { mlir::LLVM::CallOp::create(frame.ops, thin.function, frame.function.getArguments()); },
      [&] { lower_block(frame, body); });
  for (const mlir::LLVM::LLVMFuncOp function : {frame.function, thin.function}) erase_dead_ops(function);
  return std::max(frame.scratch_bytes(), thin.scratch_bytes());
}

/// Moves a kernel's code into a function after the program, and notes its scratch memory in `launch`. Refuses a kernel
/// that is not tile IR, or a plan that does not suit it.
inline void lower_tiles(kernel_op kernel, const instruction_set& isa) {
  loops::require_tile_ir(kernel);
  kernel_info launch = read_launch(kernel, describe_extents(program_of(kernel)));
  for (const auto& [along, axis] : llvm::zip(launch.grid, kernel.parallel())) {
    if (along.tile != kernel.tile().find(axis).value_or(1) || along.grain > along.tile)
      refuse_at(kernel.where(), "the attributes 'launch' and 'tile' of this kernel disagree about {}", axis.str());
  }
  const std::int64_t bytes = emit_function(kernel, launch, isa);
  require_room(kernel, bytes);
  launch.shared_bytes = static_cast<int>(bytes);
  write_launch(kernel, launch);
  erase_code(kernel);
}

}  // namespace pantile::detail::cpu
