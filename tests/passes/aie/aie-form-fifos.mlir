// aie-form-fifos makes a FIFO for each core of a joined stream, and links them in the memory tile to one that leads to
// the shim. Each core's code then names its own FIFO.
// RUN: pantile opt %s --target aie-npu1 --passes aie-form-fifos | FileCheck %s

// CHECK: aie.objectfifo @out0_dram(%tile_0_1, {%tile_0_0}, 2 : i32) : !aie.objectfifo<memref<32xf32>>
// CHECK: aie.objectfifo @out0_0(%tile_0_2, {%tile_0_1}, 2 : i32) : !aie.objectfifo<memref<16xf32>>
// CHECK: aie.objectfifo @out0_1(%tile_0_3, {%tile_0_1}, 2 : i32) : !aie.objectfifo<memref<16xf32>>
// CHECK: aie.objectfifo.link [@out0_0, @out0_1] -> [@out0_dram]([0, 16] [])
// CHECK: aie.objectfifo.acquire @out0_0(Produce, 1)
// CHECK: aie.objectfifo.acquire @out0_1(Produce, 1)

aie.device(npu1) @k {
  %lower = aie.tile(0, 2)
  %upper = aie.tile(0, 3)
  aie.core(%lower) {
    %object = aie.objectfifo.acquire @out(Produce, 1) : memref<16xf32>
    aie.end
  }
  aie.core(%upper) {
    %object = aie.objectfifo.acquire @out(Produce, 1) : memref<16xf32>
    aie.end
  }
  pantile_aie.routing columns 1 rows 2 {
    pantile_aie.stream @out join depth 2 : memref<16xf32>
  }
}
