// xe-workgroup turns reads, writes and the mma into XeGPU's ops, each on the whole workgroup's tile.
//
// RUN: pantile compile matmul --target xe-pvc --shape M=16,N=16,K=32 --schedule 'tile=M:16,N:16,K:32 subgroups=M:2,N:1 prefetch=0' --stop-after xe-workgroup | FileCheck %s

// CHECK: xegpu.load_nd {{.*}}sg_layout = [2, 1], sg_data = [8, 32]{{.*}} -> vector<16x32xf16>
// CHECK: xegpu.load_nd {{.*}} -> vector<32x16xf16>
// CHECK: xegpu.dpas {{.*}} -> vector<16x16xf32>
