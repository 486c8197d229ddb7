// emit-aie prints what mlir-aie reads, under comments that give the host's buffers. A kernel that is launched twice has
// one design, and a layout for each launch.
// RUN: pantile compile %s --target aie-npu1 --emit aie | FileCheck %s --implicit-check-not=pantile --implicit-check-not=aie.device

// CHECK: // @relay_0: tile=
// CHECK-NEXT: buffer 0 (256 bytes), from byte 0: in f32[64]; [i0] is x[i0]
// CHECK-NEXT: buffer 1 (256 bytes), from byte 0: out f32[64]; [i0] is t[i0]
// CHECK-NEXT: // @relay_0: tile=
// CHECK-NEXT: buffer 0 (256 bytes), from byte 0: in f32[64]; [i0] is t[i0]
// CHECK-NEXT: buffer 1 (256 bytes), from byte 0: out f32[64]; [i0] is y[i0]
// CHECK: aie.device(npu1) @relay_0

!row = memref<64xf32, #pantile.axes<N>>
!tile = tensor<?xf32, #pantile.axes<N>>
pantile.program "relay" {
  pantile.dimension N = 64
  %x = pantile.buffer input "x" f32 : !row
  %y = pantile.buffer output "y" f32 : !row
  %t = pantile.buffer temporary "t" f32 : !row
  pantile.kernel @relay_0(%from: !row, %to: !row) parallel(%n in N) {
    %v = pantile.load %from[%n] : !row -> !tile
    pantile.store %v, %to[%n] : !tile, !row
  }
  pantile.launch @relay_0(%x, %t) : !row, !row
  pantile.launch @relay_0(%t, %y) : !row, !row
}
