// Linear layers whose weights have 8 or 4 bits. They are widened in registers.
#pragma once

#include <pantile/kernels/stock.hpp>

namespace pantile::kernels {

using Groups = dim<"Groups">;

inline constexpr int group_size = 128;

/// y = x * transpose(w) * scales
template <floating_element T>
void linear_w8(in<T, M, K> x, in<i8, N, K> w, in<T, N> scales, out<T, M, N> y) {
  parallel<M, N>([&](auto m, auto n) {
    const auto total =
        fold<K>(zeros<f32>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), cast<T>(load(w, n, k)), acc); });
    store(y, cast<T>(total * load(scales, n)), m, n);
  });
}

/// y = x * transpose((w - 8) * scales), where each 128 weights along K share a scale.
template <floating_element T>
void linear_w4(in<T, M, K> x, in<u4, N, K> w, in<T, N, Groups> scales, out<T, M, N> y) {
  derive<Groups>((K{} + group_size - 1) / group_size);
  parallel<M, N>([&](auto m, auto n) {
    const auto total = fold<K>(zeros<f32>(m, n), [&](auto k, auto acc) {
      return mma(load(x, m, k), (cast<T>(load(w, n, k)) - 8) * load(scales, n, k / group_size), acc);
    });
    store(y, cast<T>(total), m, n);
  });
}

/// y = x * transpose(w) * scales, where T is f8e4m3 or f8e5m2.
template <floating_element T>
void linear_fp8(in<T, M, K> x, in<T, N, K> w, in<f32, N> scales, out<bf16, M, N> y) {
  parallel<M, N>([&](auto m, auto n) {
    const auto total =
        fold<K>(zeros<f32>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); });
    store(y, cast<bf16>(total * load(scales, n)), m, n);
  });
}

}  // namespace pantile::kernels
