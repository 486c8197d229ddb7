// build-tile-ir gives tiles their sizes. 64 does not divide 100, so the read is padded, and the padding is kept out of
// the maximum.
//
// RUN: pantile opt %s --passes 'plan{tile=M:8,N:64},build-tile-ir' | FileCheck %s

// CHECK: pantile.for %n in N step 64
// CHECK:   %[[V:.*]] = pantile.read %{{.*}}[%m + M, %n + N padded] : {{.*}} -> tensor<8x64xf32, #M_N>
// CHECK:   pantile.iota
// CHECK:   %[[MASKED:.*]] = arith.select %{{.*}}, %[[V]], %
// CHECK:   pantile.reduce maximumf %[[MASKED]] along N from
// CHECK: pantile.write %{{.*}}[%m + M] : tensor<8xf32, #M>

!tile = tensor<?x?xf32, #pantile.axes<M, N>>
!column = tensor<?xf32, #pantile.axes<M>>
!x = memref<8x100xf32, #pantile.axes<M, N>>
!y = memref<8xf32, #pantile.axes<M>>
pantile.program "peaks" {
  pantile.dimension M = 8
  pantile.dimension N = 100
  %X = pantile.buffer input "x" f32 : !x
  %Y = pantile.buffer output "y" f32 : !y
  pantile.kernel @peaks_0(%x: !x, %y: !y) parallel(%m in M) {
    %zero = arith.constant 0.0 : f32
    %start = pantile.broadcast %zero : f32 -> !column
    %peak = pantile.for %n in N carrying(%acc = %start) -> (!column) {
      %v = pantile.load %x[%m, %n] : !x -> !tile
      %most = pantile.reduce maximumf %v along N : !tile -> !column
      %next = arith.maximumf %acc, %most : !column
      pantile.yield %next : !column
    }
    pantile.store %peak, %y[%m] : !column, !y
  }
  pantile.launch @peaks_0(%X, %Y) : !x, !y
}
