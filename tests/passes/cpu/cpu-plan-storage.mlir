// cpu-plan-storage says which tiles are kept in scratch memory, and how each matmul runs.
//
// RUN: pantile compile %s --schedule 'tile=M:12,N:32,K:64 isa=avx2' --stop-after cpu-plan-storage | FileCheck %s

// The sums accumulate in place, so the loop and the matmul have one offset. The matmul starts them from zero, and runs
// the write on each register tile that it completes. The addition is not kept: it is computed inside the write.
// CHECK:      pantile.for %k in K step 64 {{.*}} {cpu.plan = {buffers = [{offset = 0 : i64, strides = [32, 1]}]}}
// CHECK:        pantile.mma {{.*}} {cpu.plan = {buffers = [{offset = 0 : i64, strides = [32, 1]}],
// CHECK-SAME:     fuses_epilogue, fuses_start, instruction = "vfmadd231ps", method = "packed", register_tile = [6, 16]}}
// CHECK:      arith.addf %{{[^{]*$}}
// CHECK-NEXT: pantile.write {{.*}} {cpu.plan = {epilogue}}

!matrix = tensor<?x?xf32, #pantile.axes<M, N>>
!a = memref<24x128xf32, #pantile.axes<M, K>>
!b = memref<128x64xf32, #pantile.axes<K, N>>
!y = memref<24x64xf32, #pantile.axes<M, N>>
!left = tensor<?x?xf32, #pantile.axes<M, K>>
!right = tensor<?x?xf32, #pantile.axes<K, N>>
pantile.program "twice" {
  pantile.dimension M = 24
  pantile.dimension N = 64
  pantile.dimension K = 128
  %A = pantile.buffer input "a" f32 : !a
  %B = pantile.buffer input "b" f32 : !b
  %Y = pantile.buffer output "y" f32 : !y
  pantile.kernel @twice_0(%a: !a, %b: !b, %y: !y) parallel(%m in M, %n in N) {
    %zero = arith.constant 0.0 : f32
    %zeros = pantile.broadcast %zero : f32 -> !matrix
    %sum = pantile.for %k in K carrying(%acc = %zeros) -> (!matrix) {
      %left = pantile.load %a[%m, %k] : !a -> !left
      %right = pantile.load %b[%k, %n] : !b -> !right
      %next = pantile.mma %left, %right, %acc as f32, f32 : !left, !right, !matrix
      pantile.yield %next : !matrix
    }
    %twice = arith.addf %sum, %sum : !matrix
    pantile.store %twice, %y[%m, %n] : !matrix, !y
  }
  pantile.launch @twice_0(%A, %B, %Y) : !a, !b, !y
}
