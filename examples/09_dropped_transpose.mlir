// y = x times the transpose of w, for 2x3 workgroups. The XeGPU pipeline of MLIR 22 accepts it and gives wrong numbers,
// since each subgroup's piece of w is square, and so passes the verifier untransposed. docs/check.md finds the pass.
#rows = #xegpu.layout<sg_layout = [2, 4], sg_data = [16, 16], inst_data = [8, 16]>
#weights = #xegpu.layout<sg_layout = [4, 2], sg_data = [16, 16], inst_data = [16, 16]>
gpu.module @layers {
  gpu.func @layer(%x: memref<64x96xf16>, %w: memref<192x96xf16>, %y: memref<64x192xf32>) kernel {
    %zero = arith.constant 0 : index
    %step = arith.constant 16 : index
    %height = arith.constant 32 : index
    %width = arith.constant 64 : index
    %depth = arith.constant 96 : index
    %down = gpu.block_id x
    %across = gpu.block_id y
    %row = arith.muli %down, %height : index
    %column = arith.muli %across, %width : index
    %xs = xegpu.create_nd_tdesc %x : memref<64x96xf16> -> !xegpu.tensor_desc<32x16xf16, #rows>
    %ws = xegpu.create_nd_tdesc %w : memref<192x96xf16> -> !xegpu.tensor_desc<64x16xf16, #weights>
    %ys = xegpu.create_nd_tdesc %y : memref<64x192xf32> -> !xegpu.tensor_desc<32x64xf32, #rows>
    %nothing = arith.constant {layout_result_0 = #rows} dense<0.0> : vector<32x64xf32>
    %total = scf.for %k = %zero to %depth step %step iter_args(%sum = %nothing) -> vector<32x64xf32> {
      %left = xegpu.load_nd %xs[%row, %k] {layout = #rows} : !xegpu.tensor_desc<32x16xf16, #rows> -> vector<32x16xf16>
      %right = xegpu.load_nd %ws [%column, %k] {layout = #weights, transpose = array<i64: 1, 0>} : !xegpu.tensor_desc<64x16xf16, #weights> -> vector<16x64xf16>
      %more = xegpu.dpas %left, %right, %sum {layout_a = #rows, layout_b = #weights, layout_cd = #rows}
        : vector<32x16xf16>, vector<16x64xf16>, vector<32x64xf32> -> vector<32x64xf32>
      scf.yield %more : vector<32x64xf32>
    }
    xegpu.store_nd %total, %ys[%row, %column] {layout = #rows} : vector<32x64xf32>, !xegpu.tensor_desc<32x64xf32, #rows>
    gpu.return
  }
}
