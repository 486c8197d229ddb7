// plan records the instruction set, and gives each kernel its cache blocks and its grid. The schedule fixes M and K
// here. N fits one block whatever the host's cache, and a launch may cut it into multiples of the register tile's width.
//
// RUN: pantile opt %s --target cpu --passes 'plan{tile=M:48,K:32 isa=avx2}' | FileCheck %s

// CHECK: pantile.program "matmul" attributes {{.*}}instruction_set = "avx2"
// CHECK: pantile.kernel @matmul_0
// CHECK-SAME: grid = [{grain = 24 : i64, overhead = 24 : i64, tile = 48 : i64}, {grain = 16 : i64, overhead = 4 : i64, tile = 40 : i64}]
// CHECK-SAME: tile = #pantile.sizes<M = 48, N = 40, K = 32>

!matrix = tensor<?x?xf32, #pantile.axes<M, N>>
!a = memref<96x128xf32, #pantile.axes<M, K>>
!b = memref<128x40xf32, #pantile.axes<K, N>>
!y = memref<96x40xf32, #pantile.axes<M, N>>
!left = tensor<?x?xf32, #pantile.axes<M, K>>
!right = tensor<?x?xf32, #pantile.axes<K, N>>
pantile.program "matmul" {
  pantile.dimension M = 96
  pantile.dimension N = 40
  pantile.dimension K = 128
  %A = pantile.buffer input "a" f32 : !a
  %B = pantile.buffer input "b" f32 : !b
  %Y = pantile.buffer output "y" f32 : !y
  pantile.kernel @matmul_0(%a: !a, %b: !b, %y: !y) parallel(%m in M, %n in N) {
    %zero = arith.constant 0.0 : f32
    %zeros = pantile.broadcast %zero : f32 -> !matrix
    %sum = pantile.for %k in K carrying(%acc = %zeros) -> (!matrix) {
      %left = pantile.load %a[%m, %k] : !a -> !left
      %right = pantile.load %b[%k, %n] : !b -> !right
      %next = pantile.mma %left, %right, %acc as f32, f32 : !left, !right, !matrix
      pantile.yield %next : !matrix
    }
    pantile.store %sum, %y[%m, %n] : !matrix, !y
  }
  pantile.launch @matmul_0(%A, %B, %Y) : !a, !b, !y
}
