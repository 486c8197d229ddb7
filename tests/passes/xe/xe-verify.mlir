// xe-verify passes a kernel as it is, and stops one that breaks a rule of the hardware: here a pitch of 35 halves.
//
// RUN: pantile compile matmul --target xe-pvc --shape M=16,N=16,K=32 --schedule 'tile=M:16,N:16,K:32 subgroups=M:2,N:1 prefetch=0' --stop-after xe-verify | FileCheck %s
// RUN: pantile compile matmul --target xe-pvc --shape M=16,N=16,K=32 --schedule 'tile=M:16,N:16,K:32 subgroups=M:2,N:1 prefetch=0' --stop-after xe-distribute-lanes | sed 's/strides : \[32, 1\]/strides : [35, 1]/' | not pantile opt /dev/stdin --target xe-pvc --passes xe-verify 2>&1 | FileCheck %s --check-prefix=BROKEN

// CHECK: after = "xe-verify"
// BROKEN: xegpu.create_nd_tdesc: the pitch is 70 bytes; it must be a multiple of 16
