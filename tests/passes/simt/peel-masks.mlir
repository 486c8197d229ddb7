// The steps below the diagonal run in a loop of their own, which has no mask.
//
// RUN: pantile compile causal_attention --shape B=1,M=512,N=512,D=64 --schedule tile=M:64,N:64 --target nv-sm90 --stop-after peel-masks | FileCheck %s

// CHECK:     %[[CLEAR:[0-9]+]]:{{[0-9]+}} = scf.for
// CHECK-NOT:   arith.select
// CHECK:     scf.for {{.*}} iter_args(%{{.*}} = %[[CLEAR]]#0
// CHECK:       arith.select
