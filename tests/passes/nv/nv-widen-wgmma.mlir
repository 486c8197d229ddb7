// Two matmuls of one left operand become one wgmma, as their right operands lie side by side in the stage.
//
// RUN: pantile compile %s --schedule 'tile=M:64,N:64,K:64 warpgroups=M:1,N:1' --target nv-sm90 --stop-after nv-widen-wgmma | FileCheck %s

// CHECK:      %[[STAGE:.*]]:3 = pantile_nv.acquire
// CHECK-NEXT: %[[SUMS:.*]]:2 = pantile_nv.wgmma %[[STAGE]]#0, %[[STAGE]]#1, %[[STAGE]]#2,
// CHECK-NOT:  pantile_nv.wgmma
// CHECK:      scf.yield %[[SUMS]]#0, %[[SUMS]]#1

#M_K = #pantile.axes<M, K>
#N_K = #pantile.axes<N, K>
#M_N = #pantile.axes<M, N>
!x = memref<64x192xf16, #M_K>
!w = memref<64x192xf16, #N_K>
!y = memref<64x64xf32, #M_N>
!left = tensor<?x?xf16, #M_K>
!right = tensor<?x?xf16, #N_K>
!sums = tensor<?x?xf32, #M_N>

pantile.program "gated" {
  pantile.dimension M = 64
  pantile.dimension N = 64
  pantile.dimension K = 192
  %0 = pantile.buffer input "x" f16 : !x
  %1 = pantile.buffer input "gate" f16 : !w
  %2 = pantile.buffer input "up" f16 : !w
  %3 = pantile.buffer output "y" f32 : !y
  pantile.kernel @gated_0(%x: !x, %gate: !w, %up: !w, %y: !y) parallel(%m in M, %n in N) {
    %zero = arith.constant 0.0 : f32
    %start = pantile.broadcast %zero : f32 -> !sums
    %sums:2 = pantile.for %k in K carrying(%first = %start, %second = %start) -> (!sums, !sums) {
      %a = pantile.load %x[%m, %k] : !x -> !left
      %b = pantile.load %gate[%n, %k] : !w -> !right
      %c = pantile.load %up[%n, %k] : !w -> !right
      %ab = pantile.mma %a, %b, %first as f16, f16 : !left, !right, !sums
      %ac = pantile.mma %a, %c, %second as f16, f16 : !left, !right, !sums
      pantile.yield %ab, %ac : !sums, !sums
    }
    %both = arith.mulf %sums#0, %sums#1 : !sums
    pantile.store %both, %y[%m, %n] : !sums, !y
  }
  pantile.launch @gated_0(%0, %1, %2, %3) : !x, !w, !w, !y
}
