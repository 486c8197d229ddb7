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
    const auto sum = matmul.getType().getShape();
    if (sum[0] % matmul_side != 0 || sum[1] % matmul_side != 0 ||
        tile_type_of(matmul.getLhs()).getDimSize(1) % matmul_k != 0)
      refuse_op(matmul, "a matmul's tile must be a multiple of {0} by {0}, and of {1} along K", matmul_side, matmul_k);
  }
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
  const routing routes(nest, storage, device, read_plan(kernel, nest, device));
  if (routes.oversized != nullptr) refuse_oversized(*routes.oversized);
  if (const std::int64_t excess = routes.memory_bytes - core_limits.memory_bytes; excess > 0) {
    throw rejected_plan(kernel,
                        fmt::format("with this tile each core needs {} bytes, and the limit is {}", routes.memory_bytes,
                                    core_limits.memory_bytes),
                        encode_record(kernel.getContext(), room_for(kernel) - std::max(excess, stack_bytes)));
  }
  mlir::func::FuncOp function = add_function(kernel, device);
  op_builder ops = builder_before(function.front().getTerminator());
  routing_emitter(ops, nest, routes).run(launch.buffers);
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
