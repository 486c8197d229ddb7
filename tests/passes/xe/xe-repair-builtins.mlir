// xe-repair-builtins spells the builtin as drivers do, and moves private memory to the start, as aligned arrays.
//
// RUN: pantile compile matmul --type u8 --target xe-pvc --shape M=16,N=16,K=32 --schedule 'tile=M:16,N:16,K:32 subgroups=M:2,N:1 prefetch=0' --stop-after xe-repair-builtins | FileCheck %s

// CHECK:      llvm.func spir_funccc @_Z36intel_sub_group_u8_u8_matrix_mad_k32Dv8_tDv8_jDv8_i(
// CHECK:      llvm.func spir_kernelcc @matmul_0
// CHECK-NEXT:   arith.constant 1
// CHECK-NEXT:   llvm.alloca %{{.*}} x !llvm.array<8 x i32> {alignment = 64 : i64}
