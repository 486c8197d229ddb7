// Reductions along a row: loops with a bound, tiles that hold a whole dimension, positions of extremes, and attention.
#include <catch2/catch.hpp>
#include <pantile/kernels/attention.hpp>
#include <pantile/kernels/norms.hpp>

#include <numeric>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

TEST_CASE("a fold stops at a length that is loaded") {
  const auto kernel = [](in<f32, M, N> x, in<i32, M> lengths, out<f32, M> total, out<f32, M> peak) {
    parallel<M>([&](auto m) {
      const std::tuple start{zeros<f32>(m), full<f32>(-9, m)};
      const auto [sums, most] = fold_below<N>(load(lengths, m), start, [&](auto n, auto acc, auto so_far) {
        return std::tuple{acc + sum<N>(load(x, m, n) + 1), max(so_far, max<N>(load(x, m, n)))};
      });
      store(total, sums, m);
      store(peak, most, m);
    });
  };
  const values lengths{0, 1, 64, 299, 300, 5000, -4};
  values x;
  expected_output total{{7}, values(7, 0)};
  expected_output peak{{7}, values(7, -9)};
  for (int index = 0; index < 7 * 300; ++index) {
    const int row = index / 300;
    // What lies beyond a row's length must not count, whatever it is.
    x.push_back(index % 300 < lengths[row] ? (index * 7 % 23) - 11 : bounds::not_a_number);
    if (std::isnan(x.back())) continue;
    total.elements[row] += x.back() + 1;
    peak.elements[row] = std::max(peak.elements[row], x.back());
  }
  check_kernel(kernel, {M{7}, N{dynamic}}, {array_of(element::f32, {7, 300}, x), array_of(element::i32, {7}, lengths)},
               {total, peak});
}

TEST_CASE("a product stops at a bound that rises or falls with its row") {
  const auto [slope, offset] = GENERATE(table<int, int>({{1, 1}, {-2, 250}, {0, 33}}));
  const auto kernel = [&](in<i8, M, K> x, in<i8, N, K> w, out<i32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto step = [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); };
      store(y, fold_below<K>((slope * m) + offset, zeros<i32>(m, n), step), m, n);
    });
  };
  const std::vector sources{random_array(element::i8, {150, 208}), random_array(element::i8, {40, 208})};
  const auto y = tabulate(150, 40, [&](auto row, auto column) {
    double total = 0;
    for (int k = 0; k < 208 && k < (slope * row) + offset; ++k)
      total += sources[0].get((row * 208) + k) * sources[1].get((column * 208) + k);
    return total;
  });
  check_kernel(kernel, {M{150}, N{40}, K{208}}, sources, {y});
}

TEST_CASE("a tile that holds a whole row reduces it with no loop") {
  const auto kernel = [](in<i32, M, N> x, out<i32, M, N> y) {
    parallel<M>([&](auto m) { whole<N>([&](auto n) { store(y, load(x, m, n) - sum<N>(load(x, m, n) + 1), m, n); }); });
  };
  const int width = GENERATE(1, 10, 200, 1000);
  const values x = values_of(random_array(element::i8, {13, width}));
  const auto y = tabulate(13, width, [&](auto row, auto column) {
    return x[(row * width) + column] - std::accumulate(&x[row * width], &x[row * width] + width, 0.0) - width;
  });
  check_kernel(kernel, {M{dynamic}, N{width}}, {array_of(element::i32, {13, width}, x)}, {y});
}

TEST_CASE("argmax and argmin give the first of equals, and the first NaN") {
  const auto kernel = [](in<f32, M, N> x, out<i32, M> highest, out<i32, M> lowest) {
    parallel<M>([&](auto m) {
      const auto row = [&](auto n) { return load(x, m, n); };
      store(highest, std::get<1>(argmax<N>(row)), m);
      store(lowest, std::get<1>(argmin<N>(row)), m);
    });
  };
  constexpr int width = 2100;
  array x = array_of(element::f32, {4, width}, values(4 * width, -1));
  for (const int column : {70, 71, 2099}) x.set(column, -0.5), x.set(column - 5, -3);
  for (int column = 0; column < width; ++column) x.set(width + column, -bounds::infinity);
  x.set((2 * width) + 3, bounds::infinity);
  for (const int column : {900, 2050}) x.set((2 * width) + column, bounds::not_a_number);
  x.set((3 * width) + 2099, 0);
  check_kernel(kernel, {M{4}, N{dynamic}}, {x}, {{{4}, {70, 0, 900, 2099}}, {{4}, {65, 0, 900, 0}}});
}

TEST_CASE("a layer norm whose mean is 1,000 times its deviation") {
  constexpr int width = 300;
  const auto sign = [](std::int64_t row, std::int64_t column) { return (row + column) % 2 == 0 ? 1.0 : -1.0; };
  // The squares of these do not fit in f32, so a variance from a sum of squares would be off by several percent.
  const auto x = tabulate(5, width, [&](auto row, auto column) { return 1000.125 + sign(row, column); });
  const std::vector sources{array_of(element::f32, x.shape, x.elements),
                            array_of(element::f32, {width}, values(width, 2)),
                            array_of(element::f32, {width}, values(width, 5))};
  const auto y =
      tabulate(5, width, [&](auto row, auto column) { return (2 * sign(row, column) / std::sqrt(1 + 1e-5)) + 5; });
  check_kernel(kernels::layer_norm<f32>, {M{5}, N{width}}, sources, {y});
}

TEST_CASE("attention averages the values that it may see, and a fully masked row gives zeros") {
  constexpr int length = 140;
  constexpr int head = 24;
  constexpr int masked = 77;
  const bool is_causal = GENERATE(false, true);
  // Every score of a row is the same, so each weight is exactly 1.
  array q = array_of(element::bf16, {1, length, head}, values(length * head, 0.25));
  q.set(masked * head, -bounds::infinity);
  const array k = array_of(element::bf16, q.shape(), values(length * head, 2));
  const array v = array_of(element::bf16, q.shape(), values_of(random_array(element::i8, q.shape())));
  auto o = tabulate(length, head, [&](auto row, auto column) {
    const std::int64_t seen = is_causal ? row + 1 : length;
    double total = 0;
    for (int key = 0; key < seen; ++key) total += v.get((key * head) + column);
    return row == masked ? 0 : total / seen;
  });
  o.shape = q.shape();
  check_kernel(is_causal ? kernels::causal_attention<bf16> : kernels::attention<bf16>,
               {B{1}, M{dynamic}, N{dynamic}, kernels::D{head}}, {q, k, v}, {o});
}
