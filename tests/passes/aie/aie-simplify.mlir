// aie-simplify merges equal work in tile IR. Each read would otherwise be a transfer from DRAM of its own.
// RUN: pantile opt %s --passes aie-simplify | FileCheck %s

// CHECK: %[[A:.*]] = pantile.read
// CHECK-NEXT: arith.addf %[[A]], %[[A]]

#N = #pantile.axes<N>
pantile.program "twice" attributes {after = "build-tile-ir", target = "aie-npu1"} {
  pantile.dimension N = 64
  %x = pantile.buffer input "x" f32 : memref<64xf32, #N>
  %y = pantile.buffer output "y" f32 : memref<64xf32, #N>
  pantile.kernel @twice_0(%from: memref<64xf32, #N>, %to: memref<64xf32, #N>) parallel(%n in N)
      attributes {tile = #pantile.sizes<N = 64>, tiled} {
    %a = pantile.read %from[%n + N] : memref<64xf32, #N> -> tensor<64xf32, #N>
    %b = pantile.read %from[%n + N] : memref<64xf32, #N> -> tensor<64xf32, #N>
    %sum = arith.addf %a, %b : tensor<64xf32, #N>
    pantile.write %sum, %to[%n + N] : tensor<64xf32, #N>, memref<64xf32, #N>
  }
  pantile.launch @twice_0(%x, %y) : memref<64xf32, #N>, memref<64xf32, #N>
}
