// The IR's bytes have no sign, so xe-lower-typed-dpas names the operands' types before upstream would guess them.
//
// RUN: pantile compile matmul --type u8 --target xe-pvc --shape M=16,N=16,K=32 --schedule 'tile=M:16,N:16,K:32 subgroups=M:2,N:1 prefetch=0' --stop-after xe-lower-typed-dpas | FileCheck %s

// CHECK-NOT: xegpu.dpas
// CHECK:     xevm.mma {{.*}} {shape = <m = 8, n = 16, k = 32>, types = <d = s32, a = u8, b = u8, c = s32>}
