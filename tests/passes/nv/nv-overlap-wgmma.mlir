// A step waits only for the wgmma of the step before, and releases that one's stage. The last is awaited after the loop.
//
// RUN: pantile compile matmul --target nv-sm90 --stop-after nv-overlap-wgmma | FileCheck %s

// CHECK:      %[[SUM:.*]] = scf.for {{.*}} iter_args
// CHECK:        %[[STARTED:.*]] = pantile_nv.wgmma
// CHECK-NEXT:   nvvm.wgmma.commit.group
// CHECK-NEXT:   nvvm.wgmma.wait.group.sync.aligned 1
// CHECK:        scf.if
// CHECK-NEXT:     pantile_nv.release
// CHECK:        pantile_nv.advance
// CHECK-NEXT:   scf.yield %[[STARTED]]
// CHECK:      pantile_nv.await %[[SUM]]
// CHECK-NEXT: pantile_nv.release
