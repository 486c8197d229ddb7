// aie-distribute: gives each core its own copy of a kernel.
//
//   func.func @k() {
//     %sum = memref.alloca() : memref<64xf32>
//     pantile_aie.cores (%column, %row) columns 2 rows 1 { use(%sum, %column) }
//   }
//
// becomes
//
//   aie.device(npu1) @k {
//     %local0_0_2 = aie.buffer(%tile_0_2) : memref<64xf32>
//     aie.core(%tile_0_2) { scf.for ever { use(%local0_0_2, 0) } }
//     %local0_1_2 = aie.buffer(%tile_1_2) : memref<64xf32>
//     aie.core(%tile_1_2) { scf.for ever { use(%local0_1_2, 1) } }
//   }
//
// Ops are copied with all their operands mapped, so it does not matter whether one takes whole buffers, views of them,
// or both. The routing moves into the device, which also gets a copy of each routine that the kernel calls.
#pragma once

#include <pantile/targets/aie/local_memory.hpp>
#include <pantile/targets/aie/resources.hpp>

#include <mlir/IR/IRMapping.h>

namespace pantile::detail::aie {

/// Finds a tile, or adds it at the top of the device.
inline mlir::Value tile_at(device_op device, int column, int row) {
  op_builder ops = op_builder::atBlockBegin(device.getLoc(), &device.body());
  for (mlir::Operation& op : device.body()) {
    auto known = mlir::dyn_cast<tile_op>(op);
    if (!known ||
        std::pair(known.integer("row"), known.integer("col")) > std::pair<std::int64_t, std::int64_t>(row, column))
      break;
    if (known.integer("col") == column && known.integer("row") == row) return op.getResult(0);
    ops.setInsertionPointAfter(known);
  }
  return tile_op::create(ops, ops.getIndexType(), {},
                         {{"col", ops.getI32IntegerAttr(column)}, {"row", ops.getI32IntegerAttr(row)}})
      ->getResult(0);
}

inline void add_core(device_op device, mlir::func::FuncOp function, int column, int row, std::int32_t stack_bytes) {
  // A core is started once and serves every run of the sequence.
  constexpr std::int64_t forever = 0xffffffff;
  const mlir::Value place = tile_at(device, column, first_core_row + row);
  op_builder ops = op_builder::atBlockEnd(function.getLoc(), &device.body());
  core_op core = core_op::create(ops, ops.getIndexType(), place, {{"stack_size", ops.getI32IntegerAttr(stack_bytes)}});
  ops.setInsertionPointToStart(&core.getRegion().front());
  count_to(ops, forever, 1, [&](scalar /*run*/) {
    mlir::IRMapping copies;
    for (mlir::Operation& op : function.front().without_terminator()) {
      if (!mlir::isa<routing_op>(op)) ops.clone(op, copies);
    }
  });
  end_op::create(ops, {}, {});
  cores_op cores = ops_in<cores_op>(core).front();
  ops.setInsertionPoint(cores);
  cores.column().replaceAllUsesWith(index_constant(ops, column));
  cores.row().replaceAllUsesWith(index_constant(ops, row));
  cores->getBlock()->getOperations().splice(cores->getIterator(), cores.body().getOperations());
  cores.erase();
  ops.setInsertionPoint(core);
  int count = 0;
  for (auto allocation : ops_in<mlir::memref::AllocaOp>(core)) {
    const std::string name = fmt::format("local{}_{}_{}", count++, column, first_core_row + row);
    replace(allocation,
            buffer_op::create(ops, allocation.getType(), place, {{"sym_name", ops.getStringAttr(name)}}).memory());
  }
}

/// Refuses a function that cannot run as one copy on each core.
inline cores_op cores_of(mlir::func::FuncOp function, const machine& target) {
  const auto all = ops_in<cores_op>(function);
  if (all.size() != 1 || !function.getBody().hasOneBlock() || function.getNumArguments() > 0)
    refuse_op(function,
              "aie-distribute needs one block, with no arguments and one pantile_aie.cores, as aie-pack leaves");
  cores_op cores = all.front();
  if (cores.number("columns") > target.columns() || cores.number("rows") > core_rows)
    refuse_op(cores, "{} has {} columns and {} rows of cores", target.name(), target.columns(), core_rows);
  for (mlir::Operation* callee : functions_called_by(function)) {
    if (functions_called_by(callee).contains(callee)) refuse_op(callee, "a recursive function's stack cannot be sized");
  }
  for (mlir::Operation* op : ops_in(function)) {
    auto allocation = mlir::dyn_cast<mlir::memref::AllocaOp>(op);
    if (allocation && !is_plain_memref(allocation.getType())) refuse_op(op, "a core's buffer must be dense and static");
    if (mlir::isa<local_read_op, local_write_op>(op)) refuse_op(op, "aie-vectorise must come before aie-distribute");
    const bool is_work = !allocation && !op->isAncestor(cores) && !mlir::isMemoryEffectFree(op);
    if (is_work && !cores->isAncestor(op) && !mlir::isa<routing_op>(op) && !op->getParentOfType<routing_op>())
      refuse_op(op, "no core would run this, since it stands outside pantile_aie.cores");
  }
  return cores;
}

/// Puts a device in the function's place.
inline device_op distribute(mlir::func::FuncOp function, const machine& target) {
  cores_op cores = cores_of(function, target);
  op_builder ops = builder_before(function);
  device_op device = device_op::create(
      ops, {}, {}, {{"device", ops.getStringAttr(target.name())}, {"sym_name", function.getSymNameAttr()}});
  ops.setInsertionPointToEnd(&device.body());
  for (mlir::Operation* routine : functions_called_by(function)) ops.clone(*routine);
  const auto stack_bytes = static_cast<std::int32_t>(stack_size_for(function));
  for (int column = 0; column < cores.number("columns"); ++column) {
    for (int row = 0; row < cores.number("rows"); ++row) add_core(device, function, column, row, stack_bytes);
  }
  for (const routing_op routes : llvm::make_early_inc_range(function.getOps<routing_op>()))
    routes->moveBefore(&device.body(), device.body().end());
  function.erase();
  return device;
}

}  // namespace pantile::detail::aie
