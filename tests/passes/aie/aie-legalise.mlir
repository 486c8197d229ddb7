// aie-legalise expands what the vector unit lacks. A long expansion becomes a routine that the kernel calls.
// RUN: pantile opt %s --target aie-npu1 --passes aie-legalise | FileCheck %s

// CHECK-LABEL: func.func private @mulf_16xf32
// CHECK-LABEL: func.func @k
// A signed shift rounds, so the bits that it would drop are cleared first.
// CHECK: %[[EXACT:.*]] = arith.andi %arg0
// CHECK: %[[SHIFTED:.*]] = arith.shrsi %[[EXACT]]
// CHECK: arith.andi %[[SHIFTED]]
// Two vectors of bf16 have an instruction, and two of f32 have none.
// CHECK: %[[SQUARE:.*]] = arith.mulf
// CHECK: call @mulf_16xf32(%[[SQUARE]], %[[SQUARE]])

func.func @k(%i: vector<16xi32>, %h: vector<16xbf16>) -> (vector<16xi32>, vector<16xf32>)
    attributes {pantile_aie.device = "npu1"} {
  %four = arith.constant dense<4> : vector<16xi32>
  %shifted = arith.shrui %i, %four : vector<16xi32>
  %x = arith.extf %h : vector<16xbf16> to vector<16xf32>
  %square = arith.mulf %x, %x : vector<16xf32>
  %fourth = arith.mulf %square, %square : vector<16xf32>
  return %shifted, %fourth : vector<16xi32>, vector<16xf32>
}
