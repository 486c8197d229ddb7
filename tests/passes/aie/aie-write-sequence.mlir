// aie-write-sequence folds a transfer and the repeat around it into one descriptor: here the four blocks of 8 columns
// of a 2x32 matrix. Of the routing, only the host's buffers stay.
// RUN: pantile opt %s --target aie-npu1 --passes aie-write-sequence | FileCheck %s

// CHECK-NOT: pantile_aie.routing
// CHECK: pantile_aie.host_buffer : memref<64xf32>
// CHECK: aie.runtime_sequence @sequence(%[[Y:.*]]: memref<64xf32>)
// CHECK-NEXT: aiex.npu.dma_memcpy_nd(%[[Y]][0, 0, 0, 0][1, 4, 2, 8][0, 8, 32, 1]) {{.*}} metadata = @out0_dram
// CHECK-NEXT: aiex.npu.dma_wait {symbol = @out0_dram}

aie.device(npu1) @k {
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  aie.objectfifo @out0_dram(%core, {%shim}, 2 : i32) : !aie.objectfifo<memref<16xf32>>
  pantile_aie.routing columns 1 rows 1 {
    pantile_aie.host_buffer : memref<64xf32> {
      pantile_aie.view out tensor 0 offset 0 sizes [2, 32] used [2, 32] origin [0, 0] steps [[1, 0], [0, 1]]
    }
    pantile_aie.stream @out join depth 2 : memref<16xf32>
    pantile_aie.repeat trips 4 {
      pantile_aie.transfer @out buffer 0 start 0 sizes [2, 8] strides [32, 1] per_trip [8] per_row 0 per_column 0
    }
  }
}
