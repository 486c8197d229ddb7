// Two subgroups share 16 rows. xe-distribute-subgroups leaves the code of one, which starts at its own row.
//
// RUN: pantile compile matmul --target xe-pvc --shape M=16,N=16,K=32 --schedule 'tile=M:16,N:16,K:32 subgroups=M:2,N:1 prefetch=0' --stop-after xe-distribute-subgroups | FileCheck %s

// CHECK: %[[ID:.*]] = gpu.subgroup_id
// CHECK: arith.remui %[[ID]], %c2
// CHECK: xegpu.load_nd {{.*}} -> vector<8x32xf16>
// CHECK: xegpu.dpas {{.*}} : vector<8x32xf16>, vector<32x16xf16>, vector<8x16xf32>
