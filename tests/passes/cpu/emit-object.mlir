// emit-object compiles the LLVM IR to an ELF object, for the instruction set that plan chose.
//
// RUN: pantile compile %s --schedule isa=avx512 --stop-after optimize-llvm | pantile opt /dev/stdin --passes emit-object | llvm-objdump -d - | FileCheck %s

// CHECK: file format elf64-x86-64
// CHECK: <pantile_kernel_double_0>:
// CHECK:   vaddps %zmm
// CHECK:   retq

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
