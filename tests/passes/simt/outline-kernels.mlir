// outline-kernels moves the code into a gpu.func on pointers. The workgroup's number gives the start of its tile.
//
// RUN: pantile compile %s --target xe-pvc --schedule tile=N:64 --stop-after outline-kernels | FileCheck %s

// CHECK:      pantile.kernel @double_0{{.*}}launch = {grid = [{tile = 64 : i64}]
// CHECK-NOT:    pantile.read
// CHECK:      gpu.func @double_0(%[[POINTER:arg[0-9]]]: !llvm.ptr<1>, %{{.*}}: !llvm.ptr<1>) kernel
// CHECK:        %[[X:.*]] = pantile.tensor %[[POINTER]]
// CHECK:        gpu.block_id
// CHECK:        %[[START:.*]] = arith.muli %{{.*}}, %c64
// CHECK:        pantile.read %[[X]][%[[START]] + N padded]

!tile = tensor<?xf32, #pantile.axes<N>>
!vector = memref<100xf32, #pantile.axes<N>>
pantile.program "double" {
  pantile.dimension N = 100
  %X = pantile.buffer input "x" f32 : !vector
  %Y = pantile.buffer output "y" f32 : !vector
  pantile.kernel @double_0(%x: !vector, %y: !vector) parallel(%n in N) {
    %v = pantile.load %x[%n] : !vector -> !tile
    %twice = arith.addf %v, %v : !tile
    pantile.store %twice, %y[%n] : !tile, !vector
  }
  pantile.launch @double_0(%X, %Y) : !vector, !vector
}
