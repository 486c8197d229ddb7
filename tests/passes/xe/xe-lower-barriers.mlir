// A loop that prefetches gets a split barrier with no fence, and a barrier over local memory fences only that (1).
//
// RUN: pantile compile matmul --target xe-bmg --shape M=512,N=512,K=512 --stop-after xe-lower-barriers | FileCheck %s --check-prefix=SPLIT
// RUN: pantile compile rms_norm --target xe-bmg --shape M=4,N=16384 --stop-after xe-lower-barriers | FileCheck %s --check-prefix=LOCAL

// SPLIT: scf.for
// SPLIT:   llvm.call spir_funccc @_Z31intel_work_group_barrier_arrivej(%c0_i32
// SPLIT:   xegpu.prefetch_nd
// SPLIT:   xegpu.dpas
// SPLIT:   llvm.call spir_funccc @_Z29intel_work_group_barrier_waitj(%c0_i32

// LOCAL:     llvm.call spir_funccc @_Z7barrierj(%c1_i32
// LOCAL-NOT: gpu.barrier
