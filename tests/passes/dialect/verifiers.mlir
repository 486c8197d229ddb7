// The program below is valid, and prints as it parses. Each edit breaks one rule, which a verifier names.
//
// RUN: diff <(pantile opt %s --passes cse) <(pantile opt %s --passes cse | pantile opt /dev/stdin --passes cse)
// RUN: sed 's/dimension N = 100/dimension N = 99/' %s | not pantile opt /dev/stdin --passes cse 2>&1 | FileCheck %s --check-prefix=SIZE
// RUN: sed 's/parallel(%m in M)/parallel(%m in Q)/' %s | not pantile opt /dev/stdin --passes cse 2>&1 | FileCheck %s --check-prefix=AXIS
// RUN: sed 's/%x\[%m, %n\]/%x[%m]/' %s | not pantile opt /dev/stdin --passes cse 2>&1 | FileCheck %s --check-prefix=RANK
// RUN: sed 's/%x\[%m, %n\]/%x[%m, %n floordiv 2]/' %s | not pantile opt /dev/stdin --passes cse 2>&1 | FileCheck %s --check-prefix=INDEX
// RUN: sed 's/reduce maximumf/reduce mul/' %s | not pantile opt /dev/stdin --passes cse 2>&1 | FileCheck %s --check-prefix=KIND
// RUN: sed 's/along N/along M/' %s | not pantile opt /dev/stdin --passes cse 2>&1 | FileCheck %s --check-prefix=ALONG
// RUN: sed 's/buffer output/buffer input/' %s | not pantile opt /dev/stdin --passes cse 2>&1 | FileCheck %s --check-prefix=ROLE
// RUN: sed 's/launch @peaks_0/launch @other/' %s | not pantile opt /dev/stdin --passes cse 2>&1 | FileCheck %s --check-prefix=LAUNCH

// SIZE: has a tensor whose size along N is not that of a dimension of the program
// AXIS: has an index that runs along Q, which its tile lacks
// RANK: 'pantile.load' op needs 2 indices
// INDEX: each a constant plus multiples of loop indices
// KIND: is add, minimumf or maximumf of f32
// ALONG: must give its operand without the axis that it reduces
// ROLE: gives an input or a constant to a kernel that stores to it
// LAUNCH: names no earlier kernel

!tile = tensor<?x?xf32, #pantile.axes<M, N>>
!column = tensor<?xf32, #pantile.axes<M>>
!x = memref<8x100xf32, #pantile.axes<M, N>>
!y = memref<8xf32, #pantile.axes<M>>
pantile.program "peaks" {
  pantile.dimension M = 8
  pantile.dimension N = 100
  %X = pantile.buffer input "x" f32 : !x
  %Y = pantile.buffer output "y" f32 : !y
  pantile.kernel @peaks_0(%x: !x, %y: !y) parallel(%m in M) {
    %zero = arith.constant 0.0 : f32
    %start = pantile.broadcast %zero : f32 -> !column
    %peak = pantile.for %n in N carrying(%acc = %start) -> (!column) {
      %v = pantile.load %x[%m, %n] : !x -> !tile
      %most = pantile.reduce maximumf %v along N : !tile -> !column
      %next = arith.maximumf %acc, %most : !column
      pantile.yield %next : !column
    }
    pantile.store %peak, %y[%m] : !column, !y
  }
  pantile.launch @peaks_0(%X, %Y) : !x, !y
}
