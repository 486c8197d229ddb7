// xe-distribute-lanes writes an op for each message and instruction. A dpas takes 16 of K, so 32 need two.
//
// RUN: pantile compile matmul --target xe-pvc --shape M=16,N=16,K=32 --schedule 'tile=M:16,N:16,K:32 subgroups=M:2,N:1 prefetch=0' --stop-after xe-distribute-lanes | FileCheck %s

// CHECK: xegpu.load_nd {{.*}}array_length = 2{{.*}} -> vector<16xf16>
// CHECK: xegpu.load_nd {{.*}}<{packed}> {{.*}} -> vector<32xf16>
// CHECK: %[[HALF:.*]] = xegpu.dpas {{.*}} : vector<8xf16>, vector<16xf16>, vector<8xf32> -> vector<8xf32>
// CHECK: xegpu.dpas %{{.*}}, %{{.*}}, %[[HALF]]
