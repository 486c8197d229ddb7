// The ring becomes mbarriers and TMA copies. Two blocks along M need the same right operand, so each fetches half of it
// for both, and a stage is empty once all eight of their warps have arrived.
//
// RUN: pantile compile matmul --schedule 'tile=M:64,N:64,K:64 cluster=M:2' --target nv-sm90 --stop-after nv-insert-barriers | FileCheck %s

// CHECK:      nvvm.mbarrier.init %{{.*}}, %c1_i32
// CHECK:      nvvm.mbarrier.init %{{.*}}, %c8_i32
// CHECK:      nvvm.cluster.wait
// CHECK-NEXT: nvvm.griddepcontrol wait
// CHECK:      nvvm.mbarrier.try_wait.parity
// CHECK:      pantile_nv.view
// CHECK:      pantile_nv.wgmma
// CHECK:      nvvm.mbarrier.arrive
// CHECK:      } else {
// CHECK:      nvvm.mbarrier.try_wait.parity
// CHECK:      nvvm.mbarrier.arrive.expect_tx %{{.*}}, %c16384_i32
// CHECK:      nvvm.cp.async.bulk.tensor.shared.cluster.global
// CHECK-NOT:  multicast_mask
// CHECK:      nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} multicast_mask
