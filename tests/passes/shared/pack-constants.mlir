// pack-constants turns weights that are stored as N by K, and pads their rows to the 64 bytes that block IO needs.
//
// RUN: pantile compile %s --target xe-bmg --stop-after pack-constants | FileCheck %s
// RUN: pantile check %s --target xe-bmg
// The second run finds the code in the cache, and packs the values for it.
// RUN: for run in 1 2; do PANTILE_CACHE=cache pantile run %s --target xe-bmg --device model || exit; done

// CHECK: pantile.dimension [[N:.*]]_pad = 32
// CHECK: pantile.buffer constant {{.*}} : memref<3x32xf16
// CHECK: "0x{{.*}}003C0044{{(0000){30}00400045(0000){30}00420046(0000){30}"}}

func.func @layer(%x: tensor<4x3xf16>, %start: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %w = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf16>
  %y = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
    ins(%x, %w : tensor<4x3xf16>, tensor<2x3xf16>) outs(%start : tensor<4x2xf32>) -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
}
