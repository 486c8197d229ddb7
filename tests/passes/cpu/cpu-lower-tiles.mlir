// cpu-lower-tiles moves a kernel into a function on pointers. The load, the addition and the store become one loop over
// whole registers, and a masked register for what is left over.
//
// RUN: pantile compile %s --schedule isa=avx2 --stop-after cpu-lower-tiles | FileCheck %s

// CHECK:      pantile.kernel @double_0{{.*}} {{[{]$}}
// CHECK-NEXT: }
// CHECK:      llvm.func @pantile_kernel_double_0(
// CHECK:        scf.for
// CHECK:          %[[V:.*]] = llvm.load {{.*}} -> vector<8xf32>
// CHECK-NEXT:     %[[TWICE:.*]] = arith.addf %[[V]], %[[V]] : vector<8xf32>
// CHECK:          llvm.store %[[TWICE]]
// CHECK:        scf.if
// CHECK:          llvm.intr.masked.load
// CHECK:          llvm.intr.masked.store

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
