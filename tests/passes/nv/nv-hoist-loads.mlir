// The epilogue's bias is read before the main loop, which hides the read's latency.
//
// RUN: pantile compile linear --target nv-sm90 --stop-after nv-hoist-loads | FileCheck %s

// CHECK:     %[[BIAS:.*]] = pantile.read %{{.*}}[%{{.*}} + N]
// CHECK:     scf.for {{.*}} iter_args
// CHECK:       pantile.mma
// CHECK-NOT: pantile.read
// CHECK:     arith.extf %[[BIAS]]
