// Of 227 KiB, eight warps' two store buffers take 32. Four stages of 48 KiB fit after them, with 16 bytes of mbarriers
// each.
//
// RUN: pantile compile matmul --shape M=4096,N=4096,K=4096 --schedule tile=M:128,N:256,K:64 --target nv-sm90 --stop-after nv-allocate-shared | FileCheck %s

// CHECK: shared_bytes = 229440
// CHECK: pantile_nv.ring consumers=8 stage_bytes=49152 stages=4 offset=32768
// CHECK: pantile_nv.store {{.*}} buffers=2 offset=0
