// The result leaves through TMA. The kernel gains a tensor map for it, and waits for the stores before it ends.
//
// RUN: pantile compile matmul --schedule tile=M:64,N:64,K:64 --target nv-sm90 --stop-after nv-stage-stores | FileCheck %s

// CHECK:      tensor_maps = [{box = [16, 64], parameter = 2 : i64, swizzle_bytes = 128 : i64}]
// CHECK:      gpu.func @matmul_0({{.*}}, %[[MAP:[a-z0-9]*]]: !llvm.ptr) kernel
// CHECK:      pantile_nv.store %{{.*}}, %[[MAP]][%{{.*}}, %{{.*}}] along=0 swizzle=128 :
// CHECK:      nvvm.cp.async.bulk.wait_group 0 {read}
// CHECK-NEXT: gpu.return
