// The condition is the same for the whole workgroup, so form-branches runs the loop only if its result is chosen.
//
// RUN: pantile compile %s --target xe-pvc --stop-after form-branches | FileCheck %s

// CHECK: %[[FLAG:.*]] = pantile.extract
// CHECK: scf.if %[[FLAG]]
// CHECK:   pantile.for
// CHECK: } else {
// CHECK-NOT: arith.select

!tile = tensor<?x?xf32, #pantile.axes<M, N>>
!column = tensor<?xf32, #pantile.axes<M>>
!x = memref<8x128xf32, #pantile.axes<M, N>>
!y = memref<8xf32, #pantile.axes<M>>
pantile.program "sums" {
  pantile.dimension M = 8
  pantile.dimension N = 128
  %X = pantile.buffer input "x" f32 : !x
  %Y = pantile.buffer output "y" f32 : !y
  pantile.kernel @sums_0(%x: !x, %y: !y) parallel(%m in M) {
    %zero = arith.constant 0.0 : f32
    %zeros = pantile.broadcast %zero : f32 -> !column
    %sum = pantile.for %n in N carrying(%acc = %zeros) -> (!column) {
      %v = pantile.load %x[%m, %n] : !x -> !tile
      %part = pantile.reduce add %v along N : !tile -> !column
      %next = arith.addf %acc, %part : !column
      pantile.yield %next : !column
    }
    %first = pantile.load %x[0, 0] : !x -> tensor<f32, #pantile.axes<>>
    %is_nan = arith.cmpf une, %first, %first : tensor<f32, #pantile.axes<>>
    %everywhere = pantile.broadcast %is_nan : tensor<i1, #pantile.axes<>> -> tensor<?xi1, #pantile.axes<M>>
    %chosen = arith.select %everywhere, %sum, %zeros : tensor<?xi1, #pantile.axes<M>>, !column
    pantile.store %chosen, %y[%m] : !column, !y
  }
  pantile.launch @sums_0(%X, %Y) : !x, !y
}
