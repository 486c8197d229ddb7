// With its zero point, the right operand needs i16. So the left is cut to a byte and then widened to i16, for which
// LLVM's SPIR-V back end makes a mask of the wrong width.
func.func @main(%a0: tensor<7x4x4xi32>, %a1: tensor<7x7x4xi8>) -> (tensor<16x4xi32>, tensor<16x4xi32>) {
  %v0 = tensor.collapse_shape %a0 [[0], [1, 2]] : tensor<7x4x4xi32> into tensor<7x16xi32>
  %v1 = arith.constant dense<-4> : tensor<i32>
  %v2 = tensor.empty() : tensor<12xi32>
  %v3 = linalg.broadcast ins(%v1 : tensor<i32>) outs(%v2 : tensor<12xi32>) dimensions = [0]
  %v4 = tensor.empty() : tensor<7x12xi32>
  %v5 = linalg.broadcast ins(%v3 : tensor<12xi32>) outs(%v4 : tensor<7x12xi32>) dimensions = [0]
  %v6 = tensor.insert_slice %v5 into %v0[0, 4] [7, 12] [1, 1] : tensor<7x12xi32> into tensor<7x16xi32>
  %v7 = tensor.empty() : tensor<7x16x7xi32>
  %v8 = linalg.broadcast ins(%v6 : tensor<7x16xi32>) outs(%v7 : tensor<7x16x7xi32>) dimensions = [2]
  %v9 = arith.trunci %v8 : tensor<7x16x7xi32> to tensor<7x16x7xi8>
  %v10 = arith.constant 0 : i32
  %v11 = arith.constant -7 : i32
  %v12 = arith.constant dense<3> : tensor<i32>
  %v13 = tensor.empty() : tensor<16xi32>
  %v14 = linalg.broadcast ins(%v12 : tensor<i32>) outs(%v13 : tensor<16xi32>) dimensions = [0]
  %v15 = tensor.empty() : tensor<16x4xi32>
  %v16 = linalg.broadcast ins(%v14 : tensor<16xi32>) outs(%v15 : tensor<16x4xi32>) dimensions = [1]
  %v17 = linalg.generic {indexing_maps = [affine_map<(n, d0, d1, d2) -> (d0, d1, d2)>, affine_map<(n, d0, d1, d2) -> (d2, d0, n)>, affine_map<(n, d0, d1, d2) -> (d1, n)>], iterator_types = ["parallel", "reduction", "parallel", "reduction"]} ins(%v9, %a1 : tensor<7x16x7xi8>, tensor<7x7x4xi8>) outs(%v16 : tensor<16x4xi32>) {
  ^bb0(%x0: i8, %x1: i8, %out: i32):
    %w0 = arith.extui %x0 : i8 to i32
    %w1 = arith.extui %x1 : i8 to i32
    %c0 = arith.subi %w0, %v10 : i32
    %c1 = arith.subi %w1, %v11 : i32
    %p = arith.muli %c1, %c0 : i32
    %y = arith.addi %p, %out : i32
    linalg.yield %y : i32
  } -> tensor<16x4xi32>
  return %v17, %v17 : tensor<16x4xi32>, tensor<16x4xi32>
}
