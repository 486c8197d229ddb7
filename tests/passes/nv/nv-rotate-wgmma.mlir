// The first step's scores are made ahead of the loop. Each step then starts two matmuls, and waits for only the first
// before its softmax. The last step's second matmul follows the loop.
//
// RUN: pantile compile attention --shape B=1,M=128,N=512,D=64 --schedule tile=M:64,N:64 --target nv-sm90 --stop-after nv-rotate-wgmma | FileCheck %s

// CHECK:      pantile_nv.wgmma
// CHECK:      math.exp
// CHECK:      scf.for
// CHECK:        %[[SCORES:.*]] = pantile_nv.wgmma
// CHECK:        %[[MIXED:.*]] = pantile_nv.wgmma
// CHECK:        pantile_nv.await %[[SCORES]] pending=1
// CHECK:        math.exp
// CHECK:        pantile_nv.await %[[MIXED]] :
// CHECK:        scf.yield
// CHECK:      pantile_nv.wgmma
