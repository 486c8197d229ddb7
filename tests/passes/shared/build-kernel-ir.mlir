// build-kernel-ir gives each loop of a linalg op a named axis. Tiles have no sizes yet.
//
// RUN: pantile compile %s --emit kernel | FileCheck %s

// CHECK: pantile.dimension [[ROWS:[A-Za-z0-9]+]] = 8
// CHECK: pantile.kernel @row_sums_0({{.*}}) parallel(%[[ROW:.*]] in [[ROWS]])
// CHECK:   pantile.for %[[COLUMN:.*]] in [[COLUMNS:.*]] carrying
// CHECK:     pantile.load %{{.*}}[%[[ROW]], %[[COLUMN]]] {{.*}} -> tensor<?x?xf32,
// CHECK:     pantile.reduce add %{{.*}} along [[COLUMNS]]
// CHECK:   pantile.store
// CHECK: pantile.launch @row_sums_0

func.func @row_sums(%x: tensor<8x100xf32>) -> tensor<8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<8x100xf32>) outs(%zeros : tensor<8xf32>) dimensions = [1]
  return %sums : tensor<8xf32>
}
