// Kernels whose work lies in where they read.
#pragma once

#include <pantile/kernels/stock.hpp>

namespace pantile::kernels {

using V = dim<"V">;

template <class T>
void transpose_matrix(in<T, M, N> x, out<T, N, M> y) {
  parallel<M, N>([&](auto m, auto n) { store(y, load(x, m, n), n, m); });
}

/// Row m of y is row ids[m] of the table, or zeros if it has no such row.
template <class T>
void embedding(in<T, V, N> table, in<i32, M> ids, out<T, M, N> y) {
  parallel<M, N>([&](auto m, auto n) { store(y, load(table, load(ids, m), n), m, n); });
}

/// N filters over all C channels, with no padding.
template <class T>
void conv2d(in<T, B, H, W, C> x, in<T, KH, KW, C, N> filter, out<product<T>, B, OH, OW, N> y) {
  derive<OH>(H{} - KH{} + 1);
  derive<OW>(W{} - KW{} + 1);
  parallel<B, OH, OW, N>([&](auto batch, auto row, auto column, auto n) {
    const auto total = fold_each<KH>(zeros<wide<T>>(batch, row, column, n), [&](auto down, auto above) {
      return fold_each<KW>(above, [&](auto across, auto before) {
        return fold<C>(before, [&](auto c, auto acc) {
          return mma(load(x, batch, row + down, column + across, c), load(filter, down, across, c, n), acc);
        });
      });
    });
    store(y, cast<product<T>>(total), batch, row, column, n);
  });
}

}  // namespace pantile::kernels
