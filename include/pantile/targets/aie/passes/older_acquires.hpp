// aie-older-acquires: for releases of mlir-aie in which an acquire returns a subview.
//
//   %x = aie.objectfifo.acquire @in(Consume, 1) : memref<64xf32>
//
// becomes
//
//   %held = aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<memref<64xf32>>
//   %x = aie.objectfifo.subview.access %held[0] : !aie.objectfifosubview<memref<64xf32>> -> memref<64xf32>
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/targets/aie.hpp>
#include <pantile/targets/aie/core_plan.hpp>
#include <pantile/targets/aie/dialects.hpp>

namespace pantile::detail::aie {

/// It changes nothing if the module has a program whose schedule does not ask for it.
inline void use_older_acquires(mlir::ModuleOp module) {
  if (program_op program = find_program(module); program && !shared_schedule(program).older_acquire) return;
  for (acquire_op acquire : ops_in<acquire_op>(module)) {
    if (acquire.is_older()) continue;
    op_builder ops = builder_before(acquire);
    const auto object = mlir::cast<mlir::MemRefType>(acquire.object());
    const acquire_op older =
        acquire_op::create(ops, subview_type::get(ops.getContext(), object), {}, acquire->getAttrs());
    const auto objects = llvm::map_to_vector(llvm::seq<int>(acquire.getNumResults()), [&](int index) -> mlir::Value {
      return access_op::create(ops, object, older->getResults(), {{"index", ops.getI32IntegerAttr(index)}})
          ->getResult(0);
    });
    replace(acquire, objects);
  }
}

}  // namespace pantile::detail::aie
