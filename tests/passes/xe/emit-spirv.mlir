// emit-spirv generates a kernel that imports the driver's builtins.
//
// RUN: pantile compile matmul --target xe-pvc --shape M=16,N=16,K=32 --schedule 'tile=M:16,N:16,K:32 subgroups=M:2,N:1 prefetch=0' --emit spirv -o - | spirv-dis - | FileCheck %s

// CHECK: OpEntryPoint Kernel %{{.*}} "matmul_0"
// CHECK: SubgroupSize 16
// CHECK: LinkageAttributes "_Z38intel_sub_group_f16_f16_matrix_mad_k16{{.*}}" Import
