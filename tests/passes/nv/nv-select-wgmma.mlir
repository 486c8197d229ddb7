// Two chained matmuls. TMA fetches the operands that are rectangles of tensors. The first matmul's result stays in
// registers for the second, and its left operand is fetched once, ahead of the loop.
//
// RUN: pantile compile %s --schedule 'tile=M:64,N:64,K:64,D:64' --target nv-sm90 --stop-after nv-select-wgmma | FileCheck %s

// CHECK:      %[[Q:.*]] = pantile_nv.fetch {{.*}} -> !pantile_nv.shared<64x64xf16, swizzle=128>
// CHECK:      scf.for
// CHECK:      %[[KEYS:.*]] = pantile_nv.fetch
// CHECK-NEXT: %[[STARTED:.*]] = pantile_nv.wgmma %[[Q]], %[[KEYS]], %{{.*}} transpose_b
// CHECK-NEXT: nvvm.wgmma.commit.group
// CHECK-NEXT: pantile_nv.await %[[STARTED]]
// CHECK:      %[[SCORES:.*]] = arith.truncf
// CHECK-NOT:  gpu.barrier
// CHECK:      %[[V:.*]] = pantile_nv.fetch
// CHECK-NEXT: pantile_nv.wgmma %[[SCORES]], %[[V]], %{{[a-z0-9]*}} :

#M_K = #pantile.axes<M, K>
#N_K = #pantile.axes<N, K>
#M_N = #pantile.axes<M, N>
#N_D = #pantile.axes<N, D>
#M_D = #pantile.axes<M, D>
!q = memref<64x64xf16, #M_K>
!keys = memref<192x64xf16, #N_K>
!v = memref<192x64xf16, #N_D>
!y = memref<64x64xf32, #M_D>
!scores = tensor<?x?xf32, #M_N>
!sums = tensor<?x?xf32, #M_D>

pantile.program "chain" {
  pantile.dimension M = 64
  pantile.dimension N = 192
  pantile.dimension K = 64
  pantile.dimension D = 64
  %0 = pantile.buffer input "q" f16 : !q
  %1 = pantile.buffer input "keys" f16 : !keys
  %2 = pantile.buffer input "v" f16 : !v
  %3 = pantile.buffer output "y" f32 : !y
  pantile.kernel @chain_0(%q: !q, %keys: !keys, %v: !v, %y: !y) parallel(%m in M, %d in D) {
    %zero = arith.constant 0.0 : f32
    %no_sums = pantile.broadcast %zero : f32 -> !sums
    %sums = pantile.for %n in N carrying(%outer = %no_sums) -> (!sums) {
      %no_scores = pantile.broadcast %zero : f32 -> !scores
      %scores = pantile.for %k in K carrying(%inner = %no_scores) -> (!scores) {
        %a = pantile.load %q[%m, %k] : !q -> tensor<?x?xf16, #M_K>
        %b = pantile.load %keys[%n, %k] : !keys -> tensor<?x?xf16, #N_K>
        %next = pantile.mma %a, %b, %inner as f16, f16 : tensor<?x?xf16, #M_K>, tensor<?x?xf16, #N_K>, !scores
        pantile.yield %next : !scores
      }
      %p = arith.truncf %scores : !scores to tensor<?x?xf16, #M_N>
      %values = pantile.load %v[%n, %d] : !v -> tensor<?x?xf16, #N_D>
      %next = pantile.mma %p, %values, %outer as f16, f16 : tensor<?x?xf16, #M_N>, tensor<?x?xf16, #N_D>, !sums
      pantile.yield %next : !sums
    }
    pantile.store %sums, %y[%m, %d] : !sums, !y
  }
  pantile.launch @chain_0(%0, %1, %2, %3) : !q, !keys, !v, !y
}
