// convert-to-upstream, which `--emit tile` runs, leaves only what stock mlir-opt reads.
//
// RUN: pantile opt %s --passes 'plan{tile=N:64},build-tile-ir,convert-to-upstream' | mlir-opt | FileCheck %s

// CHECK: func.func private @double_0
// CHECK:   scf.forall (%[[N:.*]]) = (0) to (100) step (64)
// CHECK:     %[[V:.*]] = vector.transfer_read %{{.*}}[%[[N]]]
// CHECK:     arith.addf %[[V]], %[[V]] : vector<64xf32>
// CHECK:     vector.transfer_write
// CHECK: func.func @double
// CHECK:   call @double_0

!tile = tensor<?xf32, #pantile.axes<N>>
!vector = memref<100xf32, #pantile.axes<N>>
pantile.program "double" {
  pantile.dimension N = 100
  %X = pantile.buffer input "x" f32 : !vector
  %Y = pantile.buffer output "y" f32 : !vector
  pantile.kernel @double_0(%x: !vector, %y: !vector) parallel(%n in N) {
    %v = pantile.load %x[%n] : !vector -> !tile
    %twice = arith.addf %v, %v : !tile
    pantile.store %twice, %y[%n] : !tile, !vector
  }
  pantile.launch @double_0(%X, %Y) : !vector, !vector
}
