// What the passes, the pictures and the stage runner read from a kernel's `pantile_aie` ops.
#pragma once

#include <pantile/runtime/package.hpp>
#include <pantile/targets/aie/dialects.hpp>

namespace pantile::detail::aie {

/// On the function that aie-pack makes of a kernel: the name of its device, and whether that may use bfp16.
inline constexpr llvm::StringLiteral device_attribute = "pantile_aie.device";
inline constexpr llvm::StringLiteral bfp16_attribute = "pantile_aie.bfp16";

/// Refuses a function that names no device.
inline machine machine_of(mlir::func::FuncOp function) {
  const auto name = function->getAttrOfType<mlir::StringAttr>(device_attribute);
  const machine device{name && name == "npu2", function->hasAttr(bfp16_attribute)};
  if (!device.is_npu2 && (!name || name != "npu1" || device.uses_bfp16))
    refuse_op(function, "this function needs the attribute {}, which is npu2, or npu1 without bfp16",
              device_attribute.str());
  return device;
}

/// Null if the module has no device of that name.
inline device_op device_named(mlir::ModuleOp module, std::string_view name) {
  return mlir::dyn_cast_or_null<device_op>(module.lookupSymbol(name));
}

/// The routing of a kernel's function or device. Refuses a kernel that has none, or several.
inline routing_op routing_of(mlir::Operation* kernel) {
  auto all = kernel->getRegion(0).getOps<routing_op>();
  if (!llvm::hasSingleElement(all))
    refuse_op(kernel, "this needs one pantile_aie.routing, as it has from aie-pack until aie-write-sequence");
  return *all.begin();
}

/// The name of the FIFOs of one channel of a stream, less their endings.
inline std::string channel_name(stream_op stream, int channel) {
  const char* kind = stream.name() == output ? "out" : stream.is_per_core() ? "each" : "column";
  return fmt::format("{}{}", stream.serves_row() ? "row" : kind, channel);
}

inline std::string shim_fifo_name(stream_op stream, int channel) { return channel_name(stream, channel) + "_dram"; }

/// Reads the host buffers that stand in a routing or a device. Each view's tensor is a position among the parameters
/// of the kernel. Refuses a view that does not suit the tensor which `launch` passes there.
inline host_layout host_layout_in(mlir::Block& block, const program& contents, const kernel_info& launch) {
  host_layout layout;
  for (host_loop_op loop : block.getOps<host_loop_op>()) {
    layout.loops.push_back({loop.text("dimension"), loop.number("step")});
    if (!llvm::is_contained(llvm::map_range(contents.extents, std::mem_fn(&extent_info::name)), loop.text("dimension")))
      refuse_op(loop, "the program has no dimension {}", loop.text("dimension"));
  }
  for (host_buffer_op buffer : block.getOps<host_buffer_op>()) {
    layout.buffer_bytes.push_back(bytes_in(buffer.type()));
    for (view_op op : buffer.body().getOps<view_op>()) {
      if (op.number("tensor") >= std::ssize(launch.buffers))
        refuse_op(op, "@{} has {} tensors, and this views number {}", launch.name, launch.buffers.size(),
                  op.number("tensor"));
      const host_view view = op.in_buffer(static_cast<int>(layout.buffer_bytes.size()) - 1);
      const buffer_info& tensor = contents.buffers[launch.buffers[view.tensor]];
      if (!is_sound(view, layout, tensor))
        refuse_op(op, "this view needs an index for each dimension of {}, and must lie inside its buffer", tensor.name);
      if (view.is_output && tensor.is_read_only())
        refuse_op(op, "this view would write {}, which may only be read", tensor.name);
      layout.views.push_back(view);
    }
  }
  return layout;
}

}  // namespace pantile::detail::aie
