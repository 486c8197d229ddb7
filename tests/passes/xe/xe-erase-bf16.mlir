// xe-erase-bf16 holds bf16 as i16, so that the SPIR-V needs no extension for it.
//
// RUN: pantile compile matmul --type bf16 --target xe-pvc --shape M=16,N=16,K=32 --schedule 'tile=M:16,N:16,K:32 subgroups=M:2,N:1 prefetch=0' --stop-after xe-erase-bf16 | FileCheck %s

// CHECK:     gpu.module @kernels
// CHECK-NOT: xbf16>
// CHECK:     llvm.call {{.*}}bf16_bf16_matrix_mad_k16{{.*}} : (vector<8xi16>, vector<8xi32>, vector<8xf32>)
// CHECK-NOT: xbf16>
