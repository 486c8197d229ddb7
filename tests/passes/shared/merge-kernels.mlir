// merge-kernels drops the second kernel's repeated load. That makes the two kernels equal, so one serves both launches.
//
// RUN: pantile opt %s --passes merge-kernels | FileCheck %s

// CHECK:      pantile.kernel @first
// CHECK:      pantile.launch @first(%x, %t)
// CHECK-NEXT: pantile.launch @first(%t, %y)

!tile = tensor<?xf32, #pantile.axes<N>>
!vector = memref<100xf32, #pantile.axes<N>>
pantile.program "quadruple" {
  pantile.dimension N = 100
  %X = pantile.buffer input "x" f32 : !vector
  %Y = pantile.buffer output "y" f32 : !vector
  %T = pantile.buffer temporary "t" f32 : !vector
  pantile.kernel @first(%from: !vector, %to: !vector) parallel(%n in N) {
    %v = pantile.load %from[%n] : !vector -> !tile
    %twice = arith.addf %v, %v : !tile
    pantile.store %twice, %to[%n] : !tile, !vector
  }
  pantile.launch @first(%X, %T) : !vector, !vector
  pantile.kernel @second(%from: !vector, %to: !vector) parallel(%n in N) {
    %v = pantile.load %from[%n] : !vector -> !tile
    %again = pantile.load %from[%n] : !vector -> !tile
    %twice = arith.addf %v, %again : !tile
    pantile.store %twice, %to[%n] : !tile, !vector
  }
  pantile.launch @second(%T, %Y) : !vector, !vector
}
