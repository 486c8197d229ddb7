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
#include <pantile/targets/cpu/reductions.hpp>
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
  const axis_id thin = frame.storage.plan_of(matmul).thin;
  if (thin != no_axis || !packed_matmul::starts_afresh(frame.storage, matmul))
    emit_copy(frame, frame.storage.buffer_of(matmul), matmul.getAcc());
  if (thin == no_axis) return packed_matmul(frame, matmul).emit();
  const std::int64_t extent = extent_of(matmul, thin);
  const std::int64_t size = frame.storage.size_of(thin);
  const std::int64_t most_rows = size > most_thin_rows ? thin_limit(frame.storage.unit_of(matmul)) : size;
  if (extent != dynamic) return thin_matmul(frame, matmul, std::min(extent, most_rows)).emit();
  // A batch of 1 is the commonest, and would otherwise repeat its row to fill a register tile.
  frame.either(
      frame.live(thin).equals(1), [&] { thin_matmul(frame, matmul, 1).emit(); },
      [&] { thin_matmul(frame, matmul, most_rows).emit(); });
}

inline void lower_block(kernel_frame& frame, mlir::Block& block) {
  const loops::fusion_plan& fusion = frame.storage.fusion;
  llvm::DenseSet<mlir::Operation*> done;
  for (mlir::Operation& op : block.without_terminator()) {
    if (!fusion.is_nest(&op) || done.contains(&op) || frame.storage.is_epilogue(&op)) continue;
    frame.ops.setLoc(op.getLoc());
    if (auto matmul = mlir::dyn_cast<mma_op>(op)) {
      lower_matmul(frame, matmul);
    } else if (auto reduction = mlir::dyn_cast<reduce_op>(op)) {
      emit_reduction(frame, reduction);
    } else if (auto scan = mlir::dyn_cast<scan_op>(op)) {
      emit_scan(frame, scan);
    } else if (auto loop = mlir::dyn_cast<for_op>(op); loop && !fusion.is_register_loop(loop)) {
      lower_loop(frame, loop);
    } else if (const reduce_op reader = reduction_of_kept(frame.storage, &op)) {
      emit_kept_and_reduced(frame, &op, reader);
      done.insert(reader);
    } else {
      emit_elementwise(frame, &op);
    }
  }
}

/// Emits the two functions of runtime/host/tiling.hpp that pack a kernel's constants, if it has any to pack.
inline void emit_packer(kernel_op kernel, const kernel_info& info, const storage_plan& plan) {
  if (llvm::none_of(plan.matmuls, [](const auto& entry) { return entry.second.is_prepacked; })) return;
  kernel_frame frame(kernel, info, plan, packer_symbol(info));
  const auto for_each_tile = [&](mlir::Operation* user, axis_id along, scalar part, scalar parts,
                                 llvm::function_ref<void()> body) {
    const std::int64_t step = plan.size_of(along);
    const scalar tiles = frame.extent(along).divided_up(step);
    frame.repeat(tiles * part / parts, tiles * (part + 1) / parts, 1, [&](scalar number) {
      const scalar start = number * step;
      frame.enter(along, loop_along(user, along).index, step, start, (frame.extent(along) - start).at_most(step));
      body();
    });
  };
  for (const auto& entry : plan.matmuls) {
    if (!entry.second.is_prepacked) continue;
    frame.ops.setLoc(entry.first->getLoc());
    for_each_tile(entry.first, entry.second.columns, frame.tile_entry(0), frame.tile_entry(1), [&] {
      for_each_tile(entry.first, entry.second.k, frame.number(0), frame.number(1),
                    [&] { right_panel(frame, mlir::cast<mma_op>(entry.first), entry.second).pack(); });
    });
  }
  erase_dead_ops(frame.function);
  op_builder& ops = frame.ops;
  ops.setInsertionPointAfter(frame.function);
  auto size = mlir::LLVM::LLVMFuncOp::create(ops, panel_bytes_symbol(info),
                                             mlir::LLVM::LLVMFunctionType::get(ops.getI64Type(), {}));
  size.setNoUnwind(true);
  ops.setInsertionPointToStart(size.addEntryBlock(ops));
  mlir::LLVM::ReturnOp::create(ops, frame.number(frame.prepacked_bytes()).value());
}

/// Returns the bytes of scratch memory that the code needs.
inline std::int64_t emit_function(kernel_op kernel, const kernel_info& info, const instruction_set& isa) {
  mlir::Block& body = *kernel.getBody();
  const plan_reader usual(kernel, isa, plan_attribute);
  kernel_frame frame(kernel, info, usual.plan(), symbol_of(info));
  const auto lower_usual = [&] { with_amx(frame, [&] { lower_block(frame, body); }); };
  emit_packer(kernel, info, usual.plan());
  const auto& matmuls = usual.plan().matmuls;
  if (matmuls.size() != 1 || !matmuls.front().first->hasAttr(few_rows_attribute)) {
    lower_usual();
    erase_dead_ops(frame.function);
    return frame.scratch_bytes();
  }
  const plan_reader few_rows(kernel, isa, few_rows_attribute);
  auto matmul = mlir::cast<mma_op>(matmuls.front().first);
  if (few_rows.plan().plan_of(matmul).thin != axes_of(matmul).front())
    refuse_at(place_in(matmul.getLoc()), "the {} of this matmul must have the method few_rows",
              few_rows_attribute.str());
  kernel_frame thin(kernel, info, few_rows.plan(), symbol_of(info) + ".thin");
  thin.function.setLinkage(mlir::LLVM::Linkage::Internal);
  lower_block(thin, body);
  frame.either(
      frame.live(matmuls.front().second.rows).below(thin_limit(usual.plan().unit_of(matmul)) + 1),
      [&] { mlir::LLVM::CallOp::create(frame.ops, thin.function, frame.function.getArguments()); }, lower_usual);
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
