// The rows of this convolution run through 2 images, 4 rows and 8 columns. Its gather and its scatter become boxes.
//
// RUN: pantile compile conv2d --shape B=2,H=6,W=10,C=64,KH=3,KW=3,N=64 --schedule tile=B:2,OH:4,OW:8 --target nv-sm90 --stop-after form-boxes | FileCheck %s

// CHECK-NOT: pantile.gather
// CHECK:     pantile.read {{.*}} {guarded, stack = array<i32: 2, 4, 8>} {{.*}} -> tensor<64x64xf16
// CHECK:     pantile.write {{.*}} {guarded, stack = array<i32: 2, 4, 8>}
