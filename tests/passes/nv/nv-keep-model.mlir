// The program gains a copy of the code as bytecode, which starts with the bytes ML\xefR. The code itself stays.
//
// RUN: pantile compile broadcast_add --shape M=8,N=64 --target nv-sm90 --stop-after nv-keep-model | FileCheck %s

// CHECK:      pantile.program "broadcast_add"
// CHECK-SAME:   model = dense_resource<model> : tensor<{{[0-9]+}}xi8>
// CHECK:      llvm.func @broadcast_add_0(
// CHECK:      model: "0x010000004D4CEF52
