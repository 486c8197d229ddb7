// A warpgroup waits for its turn, starts both matmuls, and lets the next one go before it waits for their results.
//
// RUN: pantile compile attention --shape B=1,M=128,N=512,D=64 --schedule 'tile=M:128,N:64 warpgroups=M:2' --target nv-sm90 --stop-after nv-take-turns | FileCheck %s

// CHECK:      nvvm.barrier.arrive
// CHECK:      nvvm.barrier id
// CHECK-NEXT: pantile_nv.wgmma
// CHECK:      pantile_nv.wgmma
// CHECK:      nvvm.barrier.arrive
// CHECK-NEXT: pantile_nv.await {{.*}} pending=1
