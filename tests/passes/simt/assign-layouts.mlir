// assign-layouts gives the accumulator the layout of the matrix instruction. The bias is read straight into the lanes
// that will add it, so nothing is converted.
//
// RUN: pantile compile linear --target xe-pvc --schedule 'tile=M:16,N:32,K:32 subgroups=M:2,N:1' --stop-after assign-layouts | FileCheck %s

// CHECK-DAG: #[[SUMS:.*]] = #pantile.layout<rank = 2, subgroup = [2 d0*8], lane = [16 d1*1], register = [8 d0*1, 2 d1*16]>
// CHECK-DAG: #[[BIAS:.*]] = #pantile.layout<rank = 1, subgroup = [2 copies], lane = [16 d0*1], register = [2 d0*16]>
// CHECK-DAG: #M_N_laid = #pantile.axes<M, N in #[[SUMS]]>
// CHECK-DAG: #N_laid = #pantile.axes<N in #[[BIAS]]>
// CHECK:     pantile.mma {{.*}}, tensor<16x32xf32, #M_N_laid>
// CHECK:     pantile.read {{.*}} -> tensor<32xf16, #N_laid>
// CHECK-NOT: pantile.convert
