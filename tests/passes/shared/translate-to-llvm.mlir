// translate-to-llvm turns the code into LLVM IR. The program stays beside it, in comments, so that one can go on.
//
// RUN: pantile compile %s --schedule isa=avx2 --stop-after translate-to-llvm | FileCheck %s

// CHECK: ;| pantile.program "double" attributes {after = "translate-to-llvm"
// CHECK: define void @pantile_kernel_double_0(
// CHECK:   fadd <8 x float>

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
