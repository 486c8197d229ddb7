// TMA brings the bytes of the weights. The lanes read and widen them, and they become the left operand in registers.
//
// RUN: pantile compile linear_w8 --type bf16 --shape M=16,N=64,K=256 --schedule tile=N:64,M:16,K:128 --target nv-sm90 --stop-after nv-stage-loads | FileCheck %s

// CHECK:      %[[BYTES:.*]] = pantile_nv.fetch {{.*}} -> !pantile_nv.shared<64x128xi8, swizzle=128>
// CHECK-NEXT: pantile_nv.read %[[BYTES]]
// CHECK:      %[[WEIGHTS:.*]] = arith.truncf
// CHECK:      pantile_nv.wgmma %[[WEIGHTS]]
