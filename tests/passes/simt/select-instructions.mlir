// select-instructions marks an mma that the GPU has an instruction for, and gives it its operands unwidened.
//
// RUN: pantile compile matmul --type u8 --target xe-pvc --stop-after select-instructions | FileCheck %s
// RUN: pantile compile matmul --type f32 --target xe-pvc --stop-after select-instructions | FileCheck %s --check-prefix=F32

// CHECK-NOT: arith.extui
// CHECK:     pantile.mma {{.*}} {pantile.operands = ["u8", "u8"]} : tensor<{{[0-9x]+}}i8, #M_K>

// F32: pantile.mma {{.*}} as f32, f32 : tensor
