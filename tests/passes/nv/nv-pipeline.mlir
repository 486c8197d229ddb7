// The two operands of a step make one stage of a ring. The wgmma reads them from there, and then gives the stage back.
//
// RUN: pantile compile matmul --schedule tile=M:64,N:64,K:64 --target nv-sm90 --stop-after nv-pipeline | FileCheck %s

// CHECK:      %[[RING:.*]] = pantile_nv.ring consumers=4 stage_bytes=16384 ->
// CHECK-NEXT: pantile_nv.cluster_sync
// CHECK:      %[[A:.*]] = pantile_nv.fetch
// CHECK-NEXT: %[[B:.*]] = pantile_nv.fetch
// CHECK-NEXT: pantile_nv.fill %[[RING]], %[[A]], %[[B]]
// CHECK-NEXT: %[[STAGE:.*]]:2 = pantile_nv.acquire %[[RING]]
// CHECK-NEXT: pantile_nv.wgmma %[[STAGE]]#0, %[[STAGE]]#1
// CHECK:      pantile_nv.await
// CHECK-NEXT: pantile_nv.advance %[[RING]]
// CHECK-NEXT: pantile_nv.release %[[RING]]
