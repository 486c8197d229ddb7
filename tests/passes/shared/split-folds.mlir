// This product has one tile and a long sum. A first kernel makes parts of the sum, and a second adds them and the bias.
//
// RUN: pantile compile linear --shape M=64,N=64,K=65536 --target nv-sm90 --stop-after split-folds | FileCheck %s

// CHECK:      pantile.buffer temporary "parts{{.*}} f32
// CHECK:      pantile.kernel @linear_0({{.*}} parallel(%{{.*}} in _parts3, %m in M, %n in N)
// CHECK:        pantile.for %{{.*}} in _part3
// CHECK:          pantile.mma
// CHECK:      pantile.kernel @linear_0_v0({{.*}} parallel(%m in M, %n in N)
// CHECK:        pantile.reduce add %{{.*}} along _parts3
// CHECK:        pantile.load {{.*}} memref<64xf16
