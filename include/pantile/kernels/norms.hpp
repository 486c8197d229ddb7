// Kernels that reduce each row of a matrix.
#pragma once

#include <pantile/kernels/stock.hpp>

namespace pantile::kernels {

inline constexpr float norm_epsilon = 1e-5F;

/// The mean along N of what `terms(range<N>)` gives.
template <class Terms>
tile<f32, M> row_mean(const range<M>& m, const Terms& terms) {
  return fold<N>(zeros<f32>(m), [&](auto n, auto acc) { return acc + sum<N>(terms(n)); }) / cast<f32>(extent<N>());
}

/// y = x / sqrt(mean(x^2) + epsilon) * weight
template <floating_element T>
void rms_norm(in<T, M, N> x, in<T, N> weight, out<T, M, N> y) {
  parallel<M>([&](auto m) {
    const auto values = [&](auto n) { return cast<f32>(load(x, m, n)); };
    const auto share = rsqrt(row_mean(m, [&](auto n) { return values(n) * values(n); }) + norm_epsilon);
    sequential<N>([&](auto n) { store(y, cast<T>(values(n) * share * load(weight, n)), m, n); });
  });
}

/// y = (x - mean) / sqrt(variance + epsilon) * weight + bias. The mean is taken off before squaring, so it may be
/// large.
template <floating_element T>
void layer_norm(in<T, M, N> x, in<T, N> weight, in<T, N> bias, out<T, M, N> y) {
  parallel<M>([&](auto m) {
    const auto mean = row_mean(m, [&](auto n) { return load(x, m, n); });
    const auto centred = [&](auto n) { return load(x, m, n) - mean; };
    const auto share = rsqrt(row_mean(m, [&](auto n) { return centred(n) * centred(n); }) + norm_epsilon);
    sequential<N>([&](auto n) { store(y, cast<T>((centred(n) * share * load(weight, n)) + load(bias, n)), m, n); });
  });
}

/// Minus the logarithm of the softmax at each row's label. A label out of range, such as -100, gives 0.
template <floating_element T>
void cross_entropy(in<T, M, N> logits, in<i32, M> labels, out<f32, M> loss) {
  parallel<M>([&](auto m) {
    const std::tuple start{full<f32>(std::numeric_limits<f32>::lowest(), m), zeros<f32>(m)};
    const auto [peak, total] = fold<N>(start, [&](auto n, auto so_far, auto acc) {
      const auto values = cast<f32>(load(logits, m, n));
      const auto higher = max(so_far, max<N>(values));
      return std::tuple{higher, (acc * exp(so_far - higher)) + sum<N>(exp(values - higher))};
    });
    const auto label = load(labels, m);
    store(loss, select(label >= 0 && label < extent<N>(), (peak - load(logits, m, label)) + log(total), 0), m);
  });
}

}  // namespace pantile::kernels
