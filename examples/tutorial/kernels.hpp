// The kernels of docs/tutorial.md.
#pragma once

#include <pantile/lang.hpp>

namespace tutorial {

using namespace pantile;
using namespace pantile::dims;
using D = dim<"D">;

inline void add_bias(in<f32, M, N> x, in<f32, N> bias, out<f32, M, N> y) {
  parallel<M, N>([&](auto m, auto n) { store(y, load(x, m, n) + load(bias, n), m, n); });
}

template <class T>
void linear_relu(in<T, M, K> x, in<T, N, K> w, in<T, N> bias, out<T, M, N> y) {
  parallel<M, N>([&](auto m, auto n) {
    auto total = fold<K>(zeros<f32>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); });
    store(y, cast<T>(relu(total + load(bias, n))), m, n);
  });
}

inline void softmax(in<f32, M, N> x, out<f32, M, N> y) {
  parallel<M>([&](auto m) {
    const auto lowest = full<f32>(std::numeric_limits<f32>::lowest(), m);
    const auto peak = fold<N>(lowest, [&](auto n, auto acc) { return max(acc, max<N>(load(x, m, n))); });
    const auto weights = [&](auto n) { return exp(load(x, m, n) - peak); };
    const auto total = fold<N>(zeros<f32>(m), [&](auto n, auto acc) { return acc + sum<N>(weights(n)); });
    sequential<N>([&](auto n) { store(y, weights(n) / total, m, n); });
  });
}

template <class T>
void attention(in<T, B, M, D> q, in<T, B, N, D> k, in<T, B, N, D> v, out<T, B, M, D> o) {
  parallel<B, M>([&](auto b, auto m) {
    whole<D>([&](auto d) {
      const auto scale = rsqrt(cast<f32>(extent<D>()));
      const auto lowest = full<f32>(std::numeric_limits<f32>::lowest(), b, m);
      const std::tuple start{lowest, zeros<f32>(b, m), zeros<f32>(b, m, d)};
      const auto row = fold<N>(start, [&](auto n, auto peak, auto total, auto acc) {
        const auto scores = mma(load(q, b, m, d), load(k, b, n, d), zeros<f32>(b, m, n)) * scale;
        const auto higher = max(peak, max<N>(scores));
        const auto weights = exp(scores - higher);
        const auto decay = exp(peak - higher);
        return std::tuple{higher, (total * decay) + sum<N>(weights),
                          mma(cast<T>(weights), load(v, b, n, d), acc * decay)};
      });
      store(o, cast<T>(std::get<2>(row) / std::get<1>(row)), b, m, d);
    });
  });
}

}  // namespace tutorial
