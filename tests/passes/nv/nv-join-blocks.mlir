// Two blocks share a row. Each warp's partial sum goes to both, and the barrier is the cluster's.
//
// RUN: pantile compile rms_norm --shape M=4,N=4096 --schedule 'tile=M:1,N:4096 cluster=N:2 warps=4' --target nv-sm90 --stop-after nv-join-blocks | FileCheck %s

// CHECK:         cluster = 2 : i64, {{.*}}threads = 128
// CHECK:         nvvm.cluster.arrive.relaxed
// CHECK:         nvvm.cluster.wait
// CHECK-COUNT-2: nvvm.mapa
// CHECK:         nvvm.cluster.arrive {
// CHECK-NEXT:    nvvm.cluster.wait
// CHECK-NOT:     nvvm.barrier
