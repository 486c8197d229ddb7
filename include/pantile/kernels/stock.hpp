// The stock kernels. They are ordinary kernels: no back end knows them from a user's.
#pragma once

#include <pantile/lang.hpp>

#include <limits>

namespace pantile::kernels {

using dims::B;
using dims::K;
using dims::M;
using dims::N;

using H = dim<"H">;
using W = dim<"W">;
using C = dim<"C">;
using KH = dim<"KH">;
using KW = dim<"KW">;
using OH = dim<"OH">;
using OW = dim<"OW">;

/// What sums of T are kept in: f32 or i32.
template <class T>
using wide = detail::accumulator_type<T>;

/// What a product of T is stored as: floats keep their type, and integers widen to i32.
template <class T>
using product = std::conditional_t<floating_element<T>, T, i32>;

template <class T>
void broadcast_add(in<T, M, N> x, in<T, N> bias, out<T, M, N> y) {
  parallel<M, N>([&](auto m, auto n) { store(y, load(x, m, n) + load(bias, n), m, n); });
}

template <class T>
void matmul(in<T, M, K> a, in<T, K, N> b, out<product<T>, M, N> y) {
  parallel<M, N>([&](auto m, auto n) {
    auto total =
        fold<K>(zeros<wide<T>>(m, n), [&](auto k, auto acc) { return mma(load(a, m, k), load(b, k, n), acc); });
    store(y, cast<product<T>>(total), m, n);
  });
}

/// y = a * transpose(b), left in the accumulator's type.
template <class T>
void matmul_transposed(in<T, M, K> a, in<T, N, K> b, out<wide<T>, M, N> y) {
  parallel<M, N>([&](auto m, auto n) {
    store(y, fold<K>(zeros<wide<T>>(m, n), [&](auto k, auto acc) { return mma(load(a, m, k), load(b, n, k), acc); }), m,
          n);
  });
}

template <class T>
void batch_matmul(in<T, B, M, K> a, in<T, B, K, N> b, out<product<T>, B, M, N> y) {
  parallel<B, M, N>([&](auto batch, auto m, auto n) {
    auto total = fold<K>(zeros<wide<T>>(batch, m, n),
                         [&](auto k, auto acc) { return mma(load(a, batch, m, k), load(b, batch, k, n), acc); });
    store(y, cast<product<T>>(total), batch, m, n);
  });
}

enum class activation : std::uint8_t { none, relu, gelu, gelu_tanh };

/// y = activation(x * transpose(w) + bias)
template <class T, activation Activation = activation::none>
void linear(in<T, M, K> x, in<T, N, K> w, in<product<T>, N> bias, out<product<T>, M, N> y) {
  parallel<M, N>([&](auto m, auto n) {
    auto total =
        fold<K>(zeros<wide<T>>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); });
    total = total + load(bias, n);
    if constexpr (Activation == activation::relu) total = relu(total);
    if constexpr (Activation == activation::gelu) total = gelu(total);
    if constexpr (Activation == activation::gelu_tanh) total = gelu_tanh(total);
    store(y, cast<product<T>>(total), m, n);
  });
}

/// Softmax along each row, in two passes: the first carries the running maximum and the sum scaled to it.
template <floating_element T>
void softmax(in<T, M, N> x, out<T, M, N> y) {
  parallel<M>([&](auto m) {
    // A finite start keeps a tile of nothing but minus infinity from giving NaN.
    const std::tuple start{full<f32>(std::numeric_limits<f32>::lowest(), m), zeros<f32>(m)};
    const auto row = fold<N>(start, [&](auto n, auto peak, auto total) {
      auto values = cast<f32>(load(x, m, n));
      auto higher = max(peak, max<N>(values));
      return std::tuple{higher, total * exp(peak - higher) + sum<N>(exp(values - higher))};
    });
    // A division costs many multiplications, so each row has only one.
    const auto share = 1 / std::get<1>(row);
    sequential<N>([&](auto n) { store(y, cast<T>(exp(load(x, m, n) - std::get<0>(row)) * share), m, n); });
  });
}

/// One filter per channel, with no padding: OH = H - KH + 1.
template <class T>
void depthwise_conv(in<T, B, H, W, C> x, in<T, KH, KW, C> filter, out<product<T>, B, OH, OW, C> y) {
  parallel<B, OH, OW, C>([&](auto batch, auto row, auto column, auto channel) {
    auto total = fold_each<KH>(zeros<wide<T>>(batch, row, column, channel), [&](auto down, auto above) {
      return fold_each<KW>(above, [&](auto across, auto acc) {
        auto pixels = cast<wide<T>>(load(x, batch, row + down, column + across, channel));
        return acc + pixels * load(filter, down, across, channel);
      });
    });
    store(y, cast<product<T>>(total), batch, row, column, channel);
  });
}

}  // namespace pantile::kernels
