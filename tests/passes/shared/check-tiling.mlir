// This loop adds up the maximum of each tile. check-tiling accepts that only while one tile holds the whole row.
//
// RUN: pantile opt %s --passes 'plan{tile=N:128},check-tiling' | FileCheck %s
// RUN: not pantile opt %s --passes 'plan{tile=N:64},check-tiling' 2>&1 | FileCheck %s --check-prefix=CUT

// CHECK: after = "check-tiling"
// CUT: check-tiling.mlir:21: the result would depend on the tile size along N, which is 64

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
      %next = arith.addf %acc, %most : !column
      pantile.yield %next : !column
    }
    pantile.store %peak, %y[%m] : !column, !y
  }
  pantile.launch @peaks_0(%X, %Y) : !x, !y
}
