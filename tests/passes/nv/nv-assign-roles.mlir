// Eight warps consume. One thread of a third warpgroup, which gives them its registers, fills the ring from a copy of
// their loops.
//
// RUN: pantile compile matmul --shape M=4096,N=4096,K=4096 --schedule tile=M:128,N:256,K:64 --target nv-sm90 --stop-after nv-assign-roles | FileCheck %s

// CHECK:      threads = 384
// CHECK:      arith.cmpi ult, %{{.*}}, %c8_i32
// CHECK-NEXT: scf.if
// CHECK-NEXT:   nvvm.setmaxregister increase 232
// CHECK-NOT:    pantile_nv.fill
// CHECK:        pantile_nv.acquire
// CHECK:      } else {
// CHECK-NEXT:   nvvm.setmaxregister decrease 40
// CHECK:        scf.for
// CHECK:          scf.for
// CHECK-NOT:        pantile_nv.wgmma
// CHECK:            pantile_nv.fill
