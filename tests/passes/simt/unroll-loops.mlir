// One tile holds a row, so a layer norm's three passes over it become one read and no loop.
//
// RUN: pantile compile layer_norm --shape M=4,N=1024 --schedule tile=M:1,N:1024 --target nv-sm90 --stop-after unroll-loops | FileCheck %s

// CHECK-NOT: scf.for
// CHECK:     pantile.read {{.*}} memref<4x1024xf16
// CHECK-NOT: scf.for
// CHECK-NOT: pantile.read {{.*}} memref<4x1024xf16
