// The 8x8 tile of row maxima is spread over a warp's lanes just as a matrix instruction's sums are, but has half their
// registers.
func.func @main(%x: tensor<8x2x8xbf16>) -> tensor<8x2x8xbf16> {
  %empty = tensor.empty() : tensor<8x2x8xbf16>
  %y = linalg.softmax dimension(1) ins(%x : tensor<8x2x8xbf16>) outs(%empty : tensor<8x2x8xbf16>) -> tensor<8x2x8xbf16>
  return %y : tensor<8x2x8xbf16>
}
