// With p = a * b, `first` is p. Two steps of (u, v) -> (u + v, u) start from (2p + a * b, 1), and `second` is the sum of
// what they leave: 9p + 2.
// The second matmul takes over the buffer of the first, and the last loop stages a yield.
!matrix = tensor<?x?xf32, #pantile.axes<M, N>>
!left = tensor<?x?xf32, #pantile.axes<M, K>>
!right = tensor<?x?xf32, #pantile.axes<K, N>>
!a = memref<19x45xf32, #pantile.axes<M, K>>
!b = memref<45x37xf32, #pantile.axes<K, N>>
!y = memref<19x37xf32, #pantile.axes<M, N>>
pantile.program "in_place" {
  pantile.dimension M = 19
  pantile.dimension N = 37
  pantile.dimension K = 45
  pantile.dimension R = 2
  %A = pantile.buffer input "a" f32 : !a
  %B = pantile.buffer input "b" f32 : !b
  %First = pantile.buffer output "first" f32 : !y
  %Second = pantile.buffer output "second" f32 : !y
  pantile.kernel @in_place_0(%a: !a, %b: !b, %first: !y, %second: !y) parallel(%m in M, %n in N) {
    %zero = arith.constant 0.0 : f32
    %zeros = pantile.broadcast %zero : f32 -> !matrix
    %p = pantile.for %k in K carrying(%acc = %zeros) -> (!matrix) {
      %left = pantile.load %a[%m, %k] : !a -> !left
      %right = pantile.load %b[%k, %n] : !b -> !right
      %next = pantile.mma %left, %right, %acc as f32, f32 : !left, !right, !matrix
      pantile.yield %next : !matrix
    }
    pantile.store %p, %first[%m, %n] : !matrix, !y
    %doubled = arith.addf %p, %p : !matrix
    %tripled = pantile.for %k in K carrying(%acc = %doubled) -> (!matrix) {
      %left = pantile.load %a[%m, %k] : !a -> !left
      %right = pantile.load %b[%k, %n] : !b -> !right
      %next = pantile.mma %left, %right, %acc as f32, f32 : !left, !right, !matrix
      pantile.yield %next : !matrix
    }
    %one = arith.constant 1.0 : f32
    %ones = pantile.broadcast %one : f32 -> !matrix
    %last:2 = pantile.for each %r in R carrying(%u = %tripled, %v = %ones) -> (!matrix, !matrix) {
      %sum = arith.addf %u, %v : !matrix
      pantile.yield %sum, %u : !matrix, !matrix
    }
    %total = arith.addf %last#0, %last#1 : !matrix
    pantile.store %total, %second[%m, %n] : !matrix, !y
  }
  pantile.launch @in_place_0(%A, %B, %First, %Second) : !a, !b, !y, !y
}
