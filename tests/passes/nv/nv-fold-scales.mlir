// The scale multiplies each row's maximum, and goes into the exponential's one fma. Rows with a large maximum branch.
//
// RUN: pantile compile attention --shape B=1,M=64,N=64,D=32 --schedule tile=M:64,N:64 --target nv-sm90 --stop-after nv-fold-scales | FileCheck %s

// CHECK:      %[[SCORES:.*]] = pantile_nv.await
// CHECK:      pantile.reduce maximumf %[[SCORES]]
// CHECK:      %[[IS_LARGE:.*]] = pantile_nv.any
// CHECK:      %[[X:.*]] = scf.if %[[IS_LARGE]]
// CHECK:      } else {
// CHECK-NEXT:   scf.yield %[[SCORES]]
// CHECK:      %[[POWER:.*]] = math.fma %[[X]]
// CHECK-NEXT: math.exp2 %[[POWER]]
