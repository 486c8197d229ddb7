// Attention, and the rotary embedding that comes before it. B counts batches times heads, and D is a head's size.
#pragma once

#include <pantile/kernels/stock.hpp>

namespace pantile::kernels {

using D = dim<"D">;
using Half = dim<"Half">;

/// o = softmax(q * transpose(k) / sqrt(D)) * v, in one pass over the keys. `fold_keys(m, start, step)` is that loop.
template <floating_element T, class FoldKeys>
void attend(in<T, B, M, D> q, in<T, B, N, D> k, in<T, B, N, D> v, out<T, B, M, D> o, const FoldKeys& fold_keys) {
  parallel<B, M>([&](auto b, auto m) {
    whole<D>([&](auto d) {
      const auto scale = rsqrt(cast<f32>(extent<D>()));
      const std::tuple start{full<f32>(std::numeric_limits<f32>::lowest(), b, m), zeros<f32>(b, m),
                             zeros<f32>(b, m, d)};
      const auto row = fold_keys(m, start, [&](auto n, auto peak, auto total, auto acc) {
        const auto scores = mma(load(q, b, m, d), load(k, b, n, d), zeros<f32>(b, m, n)) * scale;
        const auto higher = max(peak, max<N>(scores));
        const auto weights = exp(scores - higher);
        const auto decay = exp(peak - higher);
        return std::tuple{higher, (total * decay) + sum<N>(weights),
                          mma(cast<T>(weights), load(v, b, n, d), acc * decay)};
      });
      // A row whose every score is minus infinity gives zeros.
      const auto share = select(std::get<1>(row) == 0, 0, 1 / std::get<1>(row));
      store(o, cast<T>(std::get<2>(row) * share), b, m, d);
    });
  });
}

template <floating_element T>
void attention(in<T, B, M, D> q, in<T, B, N, D> k, in<T, B, N, D> v, out<T, B, M, D> o) {
  attend(q, k, v, o, [](auto /*m*/, auto start, auto step) { return fold<N>(start, step); });
}

/// Query m sees the keys 0 to m.
template <floating_element T>
void causal_attention(in<T, B, M, D> q, in<T, B, N, D> k, in<T, B, N, D> v, out<T, B, M, D> o) {
  attend(q, k, v, o, [](auto m, auto start, auto step) { return fold_below<N>(m + 1, start, step); });
}

/// Turns element h of each head, together with element Half + h, by the angle of its position.
template <floating_element T>
void rope(in<T, B, M, D> x, in<T, M, Half> cosines, in<T, M, Half> sines, out<T, B, M, D> y) {
  derive<Half>(D{} / 2);
  parallel<B, M, Half>([&](auto b, auto m, auto h) {
    const auto lower = h + 0;
    const auto upper = h + extent<Half>();
    const auto first = cast<f32>(load(x, b, m, lower));
    const auto second = cast<f32>(load(x, b, m, upper));
    store(y, cast<T>((first * load(cosines, m, h)) - (second * load(sines, m, h))), b, m, lower);
    store(y, cast<T>((second * load(cosines, m, h)) + (first * load(sines, m, h))), b, m, upper);
  });
}

}  // namespace pantile::kernels
