// aie-pack: spreads a kernel's tiles over the cores, and moves them into each core's memory.
//
//   pantile.kernel @k(%x, %y) parallel(%m in M) attributes {tile = <M = 32>, cores = <M = 4>} {
//     %a = pantile.read %x[%m + M] : memref<256xf32, #M> -> tensor<32xf32, #M>
//     %b = math.exp %a
//     pantile.write %b, %y[%m + M]
//   }
//
// leaves its code to
//
//   func.func @k() attributes {pantile_aie.device = "npu1"} {
//     pantile_aie.routing columns 4 rows 1 { ... }
//     scf.for %round = 0 to 256 step 128 {
//       pantile_aie.cores (%column, %row) columns 4 rows 1 {
//         %in = aie.objectfifo.acquire @first(Consume, 1)
//         %out = aie.objectfifo.acquire @out(Produce, 1)
//         %a = pantile_aie.read %in[0] strides [1]
//         %b = math.exp %a
//         pantile_aie.write %b[0], %out strides [1]
//         aie.objectfifo.release @out(Produce, 1)
//         aie.objectfifo.release @first(Consume, 1)
//
// Loads and stores become objects of a core's three streams, which the DMAs have already put in instruction order.
// Every other leaf gets a buffer, and each consumer becomes a write of an expression over reads. The host pads the
// tensors, so cores past an extent work like the rest.
#pragma once

#include <pantile/driver/pass.hpp>
#include <pantile/loops/preconditions.hpp>
#include <pantile/targets/aie/packer.hpp>

namespace pantile::detail::aie {

inline void check_matmul_tiles(kernel_op kernel) {
  for (mma_op matmul : ops_in<mma_op>(kernel)) {
    const auto is_whole = [](std::int64_t size) { return size % matmul_granule == 0; };
    if (!llvm::all_of(matmul.getType().getShape(), is_whole) || !is_whole(tile_type_of(matmul.getLhs()).getDimSize(1)))
      refuse_op(matmul, "a matmul's tile must be a multiple of {} on each side and along K", matmul_granule);
  }
}

/// Every start of a design is the same to its cores, so they cannot know where along a host loop they are.
inline void check_host_loops(const loop_nest& nest, const storage_plan& storage, const routing& routes,
                             program_op program) {
  for (const int loop : routes.host_loops()) {
    if (mlir::Operation* user = storage.user_of_position(loop))
      refuse_op(user,
                "this computes with the position along {0}, which an AIE core does not know if {0} is dynamic; give "
                "{0} a size",
                nest.loops[loop].axis.str());
  }
  if (mlir::Operation* user = storage.user_of_dynamic_extent(program))
    refuse_op(user, "this computes with a dynamic extent, which an AIE core does not know; pass it as a scalar");
}

/// An empty function for a kernel's code, at the end of the module.
inline mlir::func::FuncOp add_function(kernel_op kernel, const machine& device) {
  auto module = kernel->getParentOfType<mlir::ModuleOp>();
  op_builder ops = op_builder::atBlockEnd(kernel.getLoc(), module.getBody());
  auto function = mlir::func::FuncOp::create(ops, kernel.name(), ops.getFunctionType({}, {}));
  function->setAttr(device_attribute, ops.getStringAttr(device.name()));
  if (device.uses_bfp16) function->setAttr(bfp16_attribute, ops.getUnitAttr());
  ops.setInsertionPointToStart(function.addEntryBlock());
  mlir::func::ReturnOp::create(ops);
  return function;
}

/// Host buffers go in the order of the program's buffers that `launch` passes. Throws `rejected_plan` if a core's
/// memory overflows.
inline void pack_kernel(kernel_op kernel, const kernel_info& launch, const machine& device) {
  erase_dead_ops(kernel);
  loops::require_tile_ir(kernel);
  check_matmul_tiles(kernel);
  const loop_nest nest(kernel, program_of(kernel));
  const storage_plan storage(nest, device);
  const routing routes = routing::best(nest, storage, device, read_plan(kernel, nest, device));
  if (routes.oversized != nullptr) refuse_oversized(*routes.oversized);
  check_host_loops(nest, storage, routes, program_of(kernel));
  if (const std::int64_t excess = routes.excess(core_limits.memory_bytes); excess > 0) {
    constexpr std::int64_t least_step = 2048;
    throw rejected_plan(kernel, "with this tile " + routes.describe_overflow(core_limits.memory_bytes),
                        encode_record(kernel.getContext(), room_for(kernel) - std::max(excess, least_step)));
  }
  mlir::func::FuncOp function = add_function(kernel, device);
  op_builder ops = builder_before(function.front().getTerminator());
  routing_emitter(ops, nest, storage, routes).run(launch.buffers);
  packer(nest, storage, routes, function).run();
  erase_dead_ops(function);
  erase_code(kernel);
}

inline void pack(program_op op) {
  check_supported(op);
  const machine device = machine_for(op);
  const program contents = detail::describe(op);
  for_each_kernel(op, [&](kernel_op kernel) {
    pack_kernel(kernel, *std::ranges::find(contents.kernels, kernel.name().str(), &kernel_info::name), device);
  });
}

}  // namespace pantile::detail::aie
