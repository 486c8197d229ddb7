// The loop adds whole tiles, and the row is reduced once, after it.
//
// RUN: pantile compile rms_norm --shape M=4,N=4096 --schedule tile=M:1,N:1024 --target nv-sm90 --stop-after defer-reductions | FileCheck %s

// CHECK:      %[[ALL:.*]] = scf.for {{.*}} -> (tensor<1x1024xf32
// CHECK-NOT:    pantile.reduce
// CHECK:        scf.yield
// CHECK:      pantile.reduce add %[[ALL]] along N
