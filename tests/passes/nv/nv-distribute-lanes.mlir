// A tile of 64 along K takes four instructions, on a thread's 32 sums. Its store goes through stmatrix and TMA.
//
// RUN: pantile compile matmul --schedule tile=M:64,N:64,K:64 --target nv-sm90 --stop-after nv-distribute-lanes | FileCheck %s

// CHECK:         nvvm.wgmma.fence.aligned
// CHECK-COUNT-4: nvvm.wgmma.mma_async {{.*}}<m = 64, n = 64, k = 16>
// CHECK-NOT:     nvvm.wgmma.mma_async
// CHECK:         nvvm.wgmma.wait.group.sync.aligned 0
// CHECK-COUNT-4: nvvm.stmatrix
// CHECK:         nvvm.cp.async.bulk.tensor.global.shared.cta
// CHECK-NOT:     pantile_nv.
