// Parameters other than plain inputs and outputs: run-time scalars, and tensors that are updated in place.
#include <catch2/catch.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

namespace {

const std::string one_way = "cannot update it in place";

}  // namespace

TEST_CASE("scalars are given at launch") {
  const auto kernel = [](tile<f32> scale, in<f32, M, N> x, tile<i32> offset, tile<bool> negates, out<f32, M, N> y) {
    const auto scaled = temporary<f32, M, N>();
    parallel<M, N>([&](auto m, auto n) { store(scaled, load(x, m, n) * scale, m, n); });
    parallel<M, N>([&](auto m, auto n) {
      const auto value = load(scaled, m, n) * scale;
      store(y, select(n < offset, select(negates, -value, value), 0), m, n);
    });
  };
  const auto [scale, offset, negates] = GENERATE(table<double, double, double>({{-0.5, 20, 0}, {4, 70000, 1}}));
  const array x = random_array(element::f32, {9, 33});
  const auto y = tabulate(9, 33, [&](auto row, auto column) {
    return column < offset ? x.get((row * 33) + column) * scale * scale * (1 - (2 * negates)) : 0;
  });
  check_kernel(kernel, {M{dynamic}, N{33}},
               {array_of(element::f32, {}, {scale}), x, array_of(element::i32, {}, {offset}),
                array_of(element::boolean, {}, {negates})},
               {y});
}

TEST_CASE("a product is scaled and added to its residual in place") {
  const auto kernel = [](in<i8, M, K> x, in<i8, N, K> w, tile<i32> scale, inout<i32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto total =
          fold<K>(zeros<i32>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); });
      store(y, load(y, m, n) + (total * scale), m, n);
    });
  };
  const auto [m, n, k] = GENERATE(table<int, int, int>({{128, 128, 64}, {37, 75, 50}}));
  const std::vector sources{random_array(element::i8, {m, k}), random_array(element::i8, {n, k}),
                            array_of(element::i32, {}, {-3})};
  const array before = array_of(element::i32, {m, n}, values_of(random_array(element::i16, {m, n})));
  auto y = tabulate(m, n, [&](auto row, auto column) {
    double total = 0;
    for (int each = 0; each < k; ++each)
      total += sources[0].get((row * k) + each) * sources[1].get((column * k) + each);
    return before.get((row * n) + column) - (3 * total);
  });
  y.start = before;
  check_beyond_aie(one_way, kernel, {M{m}, N{n}, K{k}}, sources, {y});
}

TEST_CASE("two tensors swap in place") {
  const auto kernel = [](inout<f32, M, N> x, inout<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto old = load(x, m, n);
      store(x, load(y, m, n), m, n);
      store(y, old, m, n);
    });
  };
  const array x = random_array(element::f32, {23, 130});
  const array y = random_array(element::f32, {23, 130});
  check_beyond_aie(one_way, kernel, {M{23}, N{dynamic}}, {},
                   {{x.shape(), values_of(y), {}, x}, {y.shape(), values_of(x), {}, y}});
}

TEST_CASE("each row loses its own maximum in place") {
  const auto kernel = [](inout<i32, M, N> x) {
    parallel<M>([&](auto m) {
      const auto peak =
          fold<N>(full<i32>(-99999, m), [&](auto n, auto acc) { return max(acc, max<N>(load(x, m, n))); });
      sequential<N>([&](auto n) { store(x, load(x, m, n) - peak, m, n); });
    });
  };
  const int width = GENERATE(5, 2500);
  const values before = values_of(random_array(element::i16, {7, width}));
  auto x = tabulate(7, width, [&](auto row, auto column) {
    return before[(row * width) + column] - std::ranges::max(std::span(before).subspan(row * width, width));
  });
  x.start = array_of(element::i32, {7, width}, before);
  check_beyond_aie(one_way, kernel, {M{7}, N{width}}, {}, {x});
}
