// aie-older-acquires writes each acquire as older releases of mlir-aie want it: a subview, and an access to it.
// RUN: pantile opt %s --target aie-npu1 --passes aie-older-acquires | FileCheck %s

// CHECK: %[[HELD:.*]] = aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<memref<16xf32>>
// CHECK: %[[OBJECT:.*]] = aie.objectfifo.subview.access %[[HELD]][0]
// CHECK: return %[[OBJECT]]

func.func @k() -> memref<16xf32> {
  %object = aie.objectfifo.acquire @in(Consume, 1) : memref<16xf32>
  return %object : memref<16xf32>
}
