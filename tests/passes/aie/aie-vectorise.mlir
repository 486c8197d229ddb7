// aie-vectorise turns each write into loops: over 16 lanes, or over single elements where its rows do not divide
// into vectors.
// RUN: pantile opt %s --target aie-npu1 --passes aie-vectorise | FileCheck %s

// CHECK: scf.for %[[I:.*]] = %{{.*}} to %c64{{.*}} step %c16
// CHECK: %[[X:.*]] = vector.transfer_read %{{.*}}[%[[I]]]{{.*}} vector<16xf32>
// CHECK: %[[SUM:.*]] = arith.addf %[[X]], %[[X]] : vector<16xf32>
// CHECK: vector.transfer_write %[[SUM]]
// CHECK: scf.for %{{.*}} to %c7{{.*}} step %c1
// CHECK: %[[ONE:.*]] = memref.load
// CHECK: %[[SQUARE:.*]] = arith.mulf %[[ONE]], %[[ONE]] : f32
// CHECK: memref.store %[[SQUARE]]

!tile = tensor<64xf32, #pantile.axes<N>>
!short = tensor<7xf32, #pantile.axes<M>>
func.func @k(%in: memref<64xf32>, %sums: memref<64xf32>, %squares: memref<64xf32>)
    attributes {pantile_aie.device = "npu1"} {
  %0 = arith.constant 0 : index
  %x = pantile_aie.read %in[%0] strides [1] : memref<64xf32>, !tile
  %sum = arith.addf %x, %x : !tile
  pantile_aie.write %sum[%0], %sums strides [1] : !tile, memref<64xf32>
  %few = pantile_aie.read %in[%0] strides [1] : memref<64xf32>, !short
  %square = arith.mulf %few, %few : !short
  pantile_aie.write %square[%0], %squares strides [1] : !short, memref<64xf32>
  return
}
