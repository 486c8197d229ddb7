// The kernel becomes an entry point with its launch bounds, and takes its tensor maps by value.
//
// RUN: pantile compile matmul --schedule tile=M:64,N:64,K:64 --target nv-sm90 --stop-after nv-convert-to-nvvm | FileCheck %s

// CHECK:      llvm.func @matmul_0(
// CHECK-SAME:   llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant
// CHECK-SAME:   nvvm.kernel, nvvm.maxntid = array<i32: 160, 1, 1>
// CHECK:      nvvm.read.ptx.sreg.tid.x
// CHECK:      nvvm.read.ptx.sreg.ctaid.x
// CHECK-NOT:  gpu.
