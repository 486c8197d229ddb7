// emit-aie: checks the finished design against the hardware, and prints it.
//
//   aie.device(npu1) @k {
//     ...
//     pantile_aie.host_buffer : memref<64xf32> { pantile_aie.view in tensor 0 ... }
//   }
//
// becomes the text
//
//   // @k: tile=N:64 cores=N:1
//   //   buffer 0 (256 bytes), from byte 0: in f32[64]; [i0] is x[i0]
//   aie.device(npu1) @k { ... }
//
// and a host layout for each launch in the package's `model`.
#pragma once

#include <pantile/driver/pass.hpp>
#include <pantile/targets/aie.hpp>
#include <pantile/targets/aie/pictures.hpp>
#include <pantile/targets/aie/queries.hpp>
#include <pantile/targets/aie/verifier.hpp>

namespace pantile::detail::aie {

/// For each launch, with the program's numbers for its tensors. Refuses a kernel whose design is not finished.
inline std::vector<host_layout> launch_layouts(mlir::ModuleOp module, const program& contents) {
  std::vector<host_layout> layouts;
  for (const kernel_info& launch : contents.kernels) {
    device_op device = device_named(module, launch.name);
    if (!device) refuse_op(module, "there is no aie.device @{}, which aie-distribute makes", launch.name);
    auto sequences = device.body().getOps<sequence_op>();
    const auto types = llvm::map_to_vector(device.body().getOps<host_buffer_op>(), std::mem_fn(&host_buffer_op::type));
    if (!llvm::hasSingleElement(sequences) || !llvm::equal((*sequences.begin()).getRegion().getArgumentTypes(), types))
      refuse_op(device, "this needs one runtime sequence that takes its host buffers, as aie-write-sequence leaves");
    layouts.push_back(host_layout_in(device.body(), contents, launch));
    for (host_view& view : layouts.back().views) view.tensor = launch.buffers[view.tensor];
  }
  return layouts;
}

/// Refuses an op that neither mlir-aie nor upstream has.
inline void check_only_modelled_ops(mlir::ModuleOp module) {
  for_each_op<mlir::Operation*>(module, [](mlir::Operation* op) {
    if (!op->isRegistered() || op->getName().getDialectNamespace().starts_with("pantile"))
      refuse_op(op, "{} is not modelled, so the design cannot be checked", op->getName().getStringRef().str());
  });
}

/// Sets the unit's code and model. The devices lose their host buffers, which mlir-aie would not read.
inline void emit_design(compilation_unit& unit) {
  mlir::ModuleOp module = *unit.module;
  const program contents = detail::describe(unit.program());
  const std::vector<host_layout> layouts = launch_layouts(module, contents);
  unit.model = encode_layouts(layouts);
  for (device_op device : module.getOps<device_op>()) {
    for (mlir::Operation& op : llvm::make_early_inc_range(device.body())) {
      if (mlir::isa<host_loop_op, host_buffer_op>(op)) op.erase();
    }
  }
  without_program(unit, [&] {
    check_only_modelled_ops(module);
    verify_module(module, contents.target == pantile::aie::npu2.name);
    unit.code = describe(layouts, contents);
    llvm::raw_string_ostream out(unit.code);
    module.print(out, mlir::OpPrintingFlags().assumeVerified());
  });
  if (!unit.is_traced) return;
  const design last(device_named(module, contents.kernels.back().name));
  unit.attachments[std::string(array_picture::kind)] = encode_picture(draw_array(last));
  unit.attachments[std::string(dma_picture::kind)] = encode_picture(draw_transfers(last, layouts.back()));
}

}  // namespace pantile::detail::aie
