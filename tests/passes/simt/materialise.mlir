// Several subgroups share each row, so materialise sends their partial maxima through shared memory. Each such
// trip has a place of its own there, so one barrier serves it.
//
// RUN: pantile compile softmax --type f32 --target xe-pvc --shape M=2,N=256 --schedule 'tile=M:2,N:256 subgroups=N:4' --stop-after materialise | FileCheck %s

// CHECK: %[[OWN:.*]] = pantile.partial_reduce {{.*}}<maximumf>
// CHECK-NOT: gpu.barrier
// CHECK: pantile.write_shared %[[OWN]]
// CHECK: gpu.barrier
// CHECK: %[[ALL:.*]] = pantile.read_shared
// CHECK: pantile.reduce maximumf %[[ALL]] along N
