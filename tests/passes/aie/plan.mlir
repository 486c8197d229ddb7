// plan chooses what the schedule leaves open: here the cores, of which four take 4096 elements in one round.
// RUN: pantile compile %s --target aie-npu1 --schedule 'tile=N:1024' --stop-after plan | FileCheck %s

// CHECK: pantile.kernel @copy_0
// CHECK-SAME: cores = #pantile.sizes<N = 4>
// CHECK-SAME: tile = #pantile.sizes<N = 1024>

#N = #pantile.axes<N>
pantile.program "copy" {
  pantile.dimension N = 4096
  %x = pantile.buffer input "x" f32 : memref<4096xf32, #N>
  %y = pantile.buffer output "y" f32 : memref<4096xf32, #N>
  pantile.kernel @copy_0(%from: memref<4096xf32, #N>, %to: memref<4096xf32, #N>) parallel(%n in N) {
    %v = pantile.load %from[%n] : memref<4096xf32, #N> -> tensor<?xf32, #N>
    pantile.store %v, %to[%n] : tensor<?xf32, #N>, memref<4096xf32, #N>
  }
  pantile.launch @copy_0(%x, %y) : memref<4096xf32, #N>, memref<4096xf32, #N>
}
