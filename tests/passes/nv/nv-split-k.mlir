// Each of two blocks sums half of K. The second sends its sums to the first, which adds them and stores the result.
//
// RUN: pantile compile matmul --shape M=64,N=64,K=512 --schedule cluster=K:2 --target nv-sm90 --stop-after nv-split-k | FileCheck %s

// CHECK:      nvvm.mbarrier.init
// CHECK:      pantile_nv.cluster_sync
// CHECK:      %[[START:.*]] = arith.muli %{{.*}}, %c256
// CHECK:      %[[OWN:.*]] = scf.for %{{.*}} = %[[START]] to
// CHECK:      nvvm.mbarrier.try_wait.parity
// CHECK:      %[[OTHER:.*]] = pantile_nv.receive
// CHECK-NEXT: arith.addf %[[OWN]], %[[OTHER]]
// CHECK:      pantile.write
// CHECK-NEXT: } else {
// CHECK:      pantile_nv.send %[[OWN]]
