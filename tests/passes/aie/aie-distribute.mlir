// aie-distribute gives each core a copy of the code, with its own buffers and its own position as a constant.
// RUN: pantile opt %s --target aie-npu1 --passes aie-distribute | FileCheck %s

// CHECK-LABEL: aie.device(npu1) @k
// CHECK: %local0_0_2 = aie.buffer(%tile_0_2)
// CHECK: aie.core(%tile_0_2)
// CHECK: memref.store %{{.*}}, %local0_0_2[%c0{{.*}}]
// CHECK: %local0_1_2 = aie.buffer(%tile_1_2)
// CHECK: aie.core(%tile_1_2)
// CHECK: memref.store %{{.*}}, %local0_1_2[%c1{{.*}}]

func.func @k() attributes {pantile_aie.device = "npu1"} {
  %marks = memref.alloca() : memref<2xi32>
  pantile_aie.cores (%column, %row) columns 2 rows 1 {
    %mark = arith.constant 7 : i32
    memref.store %mark, %marks[%column] : memref<2xi32>
  }
  return
}
