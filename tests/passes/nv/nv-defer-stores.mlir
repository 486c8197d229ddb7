// A warp stores its part in four rounds and has two buffers. The last two rounds go out during the next tile's loop, or
// at the kernel's end.
//
// RUN: pantile compile matmul --shape M=4096,N=4096,K=4096 --schedule tile=M:128,N:256,K:64 --target nv-sm90 --stop-after nv-defer-stores | FileCheck %s

// CHECK:      pantile_nv.advance
// CHECK:      scf.if
// CHECK-NEXT:   pantile_nv.flush{{$}}
// CHECK:      pantile_nv.store {{.*}} buffers=2 offset=0 deferred=2
// CHECK:      pantile_nv.flush all
// CHECK-NEXT: nvvm.cp.async.bulk.wait_group 0
