// Indices that are computed from loaded values or by division, and what lies past an edge.
#include <catch2/catch.hpp>
#include <pantile/kernels/indexing.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

namespace {

const std::string no_dma = "a DMA cannot follow";

/// Zero outside the matrix.
double at_or_zero(const array& matrix, double row, double column) {
  const std::int64_t width = matrix.shape()[1];
  const bool is_inside = row >= 0 && row < matrix.shape()[0] && column >= 0 && column < width;
  return is_inside ? matrix.get(std::llrint((row * width) + column)) : 0;
}

}  // namespace

TEMPLATE_TEST_CASE("an embedding reads zeros for a row that its table lacks", "", bf16, i8) {
  using kernels::V;
  const int width = GENERATE(64, 37);
  // 2^26 rows of 64 elements would wrap an offset of 32 bits to row 0.
  const values ids{3, 0, 10, 11, -1, 3, 0x1p26, 2147483647, -2147483648.0, 7};
  const std::vector sources{random_array(element_of<TestType>, {11, width}), array_of(element::i32, {10}, ids)};
  const auto y = tabulate(10, width, [&](auto row, auto column) { return at_or_zero(sources[0], ids[row], column); });
  check_beyond_aie(no_dma, kernels::embedding<TestType>, {V{dynamic}, M{dynamic}, N{width}}, sources, {y});
}

TEST_CASE("each element has an index of its own") {
  const auto kernel = [](in<f32, M, K> x, in<i8, M, N> picks, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) { store(y, load(x, m, n + load(picks, m, n)), m, n); });
  };
  const std::vector sources{random_array(element::f32, {19, 90}), random_array(element::i8, {19, 45})};
  const auto y = tabulate(19, 45, [&](auto row, auto column) {
    return at_or_zero(sources[0], row, column + sources[1].get((row * 45) + column));
  });
  check_beyond_aie(no_dma, kernel, {M{19}, N{45}, K{90}}, sources, {y});
}

TEST_CASE("rows are scattered, and those out of range are dropped") {
  const auto kernel = [](in<f16, M, N> x, in<i32, M> slots, inout<f16, K, N> cache) {
    parallel<M, N>([&](auto m, auto n) { store(cache, load(x, m, n), load(slots, m), n); });
  };
  const int width = GENERATE(64, 21);
  const values slots{4, -1, 0, 9, 8, 0x1p26};
  const std::vector sources{random_array(element::f16, {6, width}), array_of(element::i32, {6}, slots)};
  const array before = random_array(element::f16, {9, width});
  auto after = tabulate(9, width, [&](auto row, auto column) {
    const auto found = std::ranges::find(slots, row);
    return found == slots.end() ? at_or_zero(before, row, column)
                                : at_or_zero(sources[0], found - slots.begin(), column);
  });
  after.start = before;
  check_beyond_aie(no_dma, kernel, {M{6}, N{width}, K{9}}, sources, {after});
}

TEST_CASE("a quotient of an index rounds down, and its remainder is never negative") {
  const int divisor = GENERATE(1, 4, 7);
  const auto kernel = [&](in<f32, M, K> x, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto index = n - (3 * m);
      store(y, select(n != m, load(x, (index / divisor) + 2, index % divisor), -1), m, n);
    });
  };
  const std::vector sources{random_array(element::f32, {9, 7})};
  const auto y = tabulate(9, 50, [&](auto row, auto column) {
    const double index = column - (3 * row);
    const double quotient = std::floor(index / divisor);
    return row == column ? -1 : at_or_zero(sources[0], quotient + 2, index - (quotient * divisor));
  });
  check_beyond_aie(no_dma, kernel, {M{9}, N{50}, K{7}}, sources, {y});
}

TEST_CASE("a load gives a chosen value past the edge") {
  const auto pool = [](in<f32, M, N> x, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto near = [&](int step) { return load_or(-bounds::infinity, x, m, n + step); };
      store(y, max(near(-1), near(1)), m, n);
    });
  };
  const std::vector sources{random_array(element::f32, {21, 35})};
  const auto y = tabulate(21, 35, [&](auto row, auto column) {
    return std::max(at_or_zero(sources[0], row, column == 0 ? 1 : column - 1),
                    at_or_zero(sources[0], row, column == 34 ? 33 : column + 1));
  });
  check_kernel(pool, {M{21}, N{dynamic}}, sources, {y});
}

TEST_CASE("each batch multiplies by the matrix of its expert") {
  using Experts = dim<"Experts">;
  const auto kernel = [](in<i8, B, M, K> x, in<i8, Experts, N, K> w, in<i32, B> experts, out<i32, B, M, N> y) {
    parallel<B, M, N>([&](auto b, auto m, auto n) {
      const auto step = [&](auto k, auto acc) { return mma(load(x, b, m, k), load(w, load(experts, b), n, k), acc); };
      store(y, fold<K>(zeros<i32>(b, m, n), step), b, m, n);
    });
  };
  const values experts{1, 0, 2, 1};
  const std::vector sources{random_array(element::i8, {4, 19, 70}), random_array(element::i8, {2, 33, 70}),
                            array_of(element::i32, {4}, experts)};
  auto y = tabulate(4 * 19, 33, [&](auto row, auto column) {
    const std::int64_t expert = std::llrint(experts[row / 19]);
    double total = 0;
    for (int k = 0; k < 70 && expert < 2; ++k)
      total += sources[0].get((row * 70) + k) * sources[1].get((((expert * 33) + column) * 70) + k);
    return total;
  });
  y.shape = {4, 19, 33};
  check_beyond_aie(no_dma, kernel, {B{4}, M{19}, N{33}, K{70}, Experts{2}}, sources, {y});
}
