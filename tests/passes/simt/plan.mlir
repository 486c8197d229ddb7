// plan keeps what the schedule fixes, and chooses the rest: here how subgroups share the tile.
//
// RUN: pantile compile matmul --target xe-pvc --shape M=4096,N=4096,K=4096 --schedule tile=M:256,N:256,K:32 --stop-after plan | FileCheck %s

// CHECK:      pantile.kernel @matmul_0
// CHECK-SAME:   plan = {columns = "N", depth = "K", {{.*}}rows = "M", split = #pantile.sizes<M = 8, N = 4>, subgroups = 32
// CHECK-SAME:   tile = #pantile.sizes<M = 256, N = 256, K = 32>
// CHECK:        pantile.load {{.*}} -> tensor<?x?xf16, #M_K>
