// aie-pack splits 250 elements into two rounds of four cores with 32 each. The host pads both tensors to 256, the
// routing says which words go to which core, and the cores' code sees only objects of its streams.
// RUN: pantile opt %s --passes aie-pack | FileCheck %s

// CHECK-LABEL: func.func @negate_0() attributes {pantile_aie.device = "npu1"}
// CHECK: pantile_aie.view in tensor 0 offset 0 sizes [256] used [256]
// CHECK: pantile_aie.view out tensor 1 offset 0 sizes [256] used [250]
// CHECK: pantile_aie.stream @first distribute depth 2 : memref<32xf32>
// CHECK: pantile_aie.stream @out join depth 2 : memref<32xf32>
// CHECK: pantile_aie.repeat trips 2 {
// CHECK-NEXT: pantile_aie.transfer @first buffer 0 start 0 sizes [32] strides [1] per_trip [128] per_row 0 per_column 32
// CHECK-NEXT: pantile_aie.transfer @out buffer 1 start 0 sizes [32] strides [1] per_trip [128] per_row 0 per_column 32
// CHECK: scf.for %{{.*}} to %c256 step %c128
// CHECK-NEXT: pantile_aie.cores (%column, %row) columns 4 rows 1
// CHECK: %[[IN:.*]] = aie.objectfifo.acquire @first(Consume, 1)
// CHECK: %[[OUT:.*]] = aie.objectfifo.acquire @out(Produce, 1)
// CHECK: %[[A:.*]] = pantile_aie.read %[[IN]]
// CHECK: %[[B:.*]] = arith.negf %[[A]]
// CHECK: pantile_aie.write %[[B]][%{{.*}}], %[[OUT]]
// CHECK: aie.objectfifo.release @out(Produce, 1)
// CHECK: aie.objectfifo.release @first(Consume, 1)

#N = #pantile.axes<N>
pantile.program "negate" attributes {after = "aie-simplify", target = "aie-npu1"} {
  pantile.dimension N = 250
  %x = pantile.buffer input "x" f32 : memref<250xf32, #N>
  %y = pantile.buffer output "y" f32 : memref<250xf32, #N>
  pantile.kernel @negate_0(%from: memref<250xf32, #N>, %to: memref<250xf32, #N>) parallel(%n in N)
      attributes {cores = #pantile.sizes<N = 4>, tile = #pantile.sizes<N = 32>, tiled} {
    %a = pantile.read %from[%n + N padded] : memref<250xf32, #N> -> tensor<32xf32, #N>
    %b = arith.negf %a : tensor<32xf32, #N>
    pantile.write %b, %to[%n + N padded] : tensor<32xf32, #N>, memref<250xf32, #N>
  }
  pantile.launch @negate_0(%x, %y) : memref<250xf32, #N>, memref<250xf32, #N>
}
