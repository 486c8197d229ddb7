// expand-math makes an fma of a pair that may be fused, leaves any other pair alone, and spells out functions.
//
// RUN: pantile opt %s --target cpu --passes expand-math | FileCheck %s

// CHECK-LABEL: @fused
// CHECK-NEXT:    math.fma %arg0, %arg1, %arg2 : f32
func.func @fused(%a: f32, %b: f32, %c: f32) -> f32 {
  %product = arith.mulf %a, %b fastmath<contract> : f32
  %sum = arith.addf %c, %product fastmath<contract> : f32
  return %sum : f32
}

// CHECK-LABEL: @rounded_twice
// CHECK-NEXT:    arith.mulf
// CHECK-NEXT:    arith.addf
func.func @rounded_twice(%a: f32, %b: f32, %c: f32) -> f32 {
  %product = arith.mulf %a, %b : f32
  %sum = arith.addf %c, %product : f32
  return %sum : f32
}

// CHECK-LABEL: @exponential
// CHECK-NOT:     math.exp
// CHECK:         math.fma
// CHECK:         arith.shli
// CHECK-NOT:     math.exp
func.func @exponential(%x: f32) -> f32 {
  %power = math.exp %x : f32
  return %power : f32
}
