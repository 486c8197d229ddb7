// aie-select-instructions turns a 512-bit transpose into a shuffle, and a contraction into the device's matmul.
// RUN: pantile opt %s --target aie-npu2 --passes aie-select-instructions | FileCheck %s

// CHECK: %[[FLAT:.*]] = aievec.shuffle %{{.*}} [t16_4x8] : vector<32xbf16>
// CHECK: %[[B:.*]] = vector.shape_cast %[[FLAT]] : vector<32xbf16> to vector<8x4xbf16>
// CHECK: aievec.matmul_aie2p %arg0, %[[B]], %arg2 : vector<4x8xbf16>, vector<8x4xbf16> into vector<4x4xf32>

func.func @k(%a: vector<4x8xbf16>, %w: vector<4x8xbf16>, %c: vector<4x4xf32>) -> vector<4x4xf32>
    attributes {pantile_aie.device = "npu2"} {
  %b = vector.transpose %w, [1, 0] : vector<4x8xbf16> to vector<8x4xbf16>
  %sum = vector.contract {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      %a, %b, %c : vector<4x8xbf16>, vector<8x4xbf16> into vector<4x4xf32>
  return %sum : vector<4x4xf32>
}
