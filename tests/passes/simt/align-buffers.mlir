// A row of 33 halves is no legal surface for block IO, so align-buffers asks the launch to pad the rows of a.
//
// RUN: pantile compile matmul --target xe-pvc --shape M=64,N=64,K=33 --stop-after align-buffers | FileCheck %s

// CHECK: pantile.buffer input "a" f16 {placement = {base_alignment = 64 : i64, least_pitch = 64 : i64, row_alignment = 16 : i64}}
// CHECK: pantile.buffer input "b" f16 {placement = {base_alignment = 64 : i64}}
