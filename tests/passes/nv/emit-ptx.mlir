// emit-ptx generates PTX for sm_90a, with an entry for each kernel.
//
// RUN: pantile compile matmul --target nv-sm90 --schedule tile=M:64,N:64,K:64 --emit ptx | FileCheck %s

// CHECK: .target sm_90a
// CHECK: .visible .entry matmul_0(
// CHECK: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16
