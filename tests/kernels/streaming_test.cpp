// Kernels with no product, at the sizes where their plans differ: long rows, few rows, and neighbours that move
// together.
#include <catch2/catch.hpp>
#include <pantile/kernels/indexing.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

TEST_CASE("a row that a block or a cluster holds, in one piece or in several", "[.hopper]") {
  const auto kernel = [](in<i16, M, N> x, out<i32, M, N> y, out<i32, M> peaks) {
    parallel<M>([&](auto m) {
      const auto row = [&](auto n) { return cast<i32>(load(x, m, n)); };
      const auto peak = fold<N>(full<i32>(-40000, m), [&](auto n, auto top) { return max(top, max<N>(row(n))); });
      store(peaks, peak, m);
      const auto total = fold<N>(full<i32>(5, m), [&](auto n, auto acc) { return acc + sum<N>((row(n) - peak) & 7); });
      sequential<N>([&](auto n) { store(y, row(n) + total, m, n); });
    });
  };
  const auto [width, schedule] = GENERATE(table<int, std::string>({{20011, ""},
                                                                   {4096, "tile=M:1,N:4096 warps=16"},
                                                                   {5000, "tile=M:2,N:8192 cluster=N:4 warps=4"},
                                                                   {5001, "tile=M:1,N:1024 cluster=N:8 warps=1"}}));
  INFO(width << " " << schedule);
  const array x = random_array(element::i16, {3, width});
  const values all = values_of(x);
  expected_output peaks{{3}, {}};
  values totals(3, 5);
  for (int row = 0; row < 3; ++row) {
    const auto own = std::span(all).subspan(std::size_t{1} * row * width, width);
    peaks.elements.push_back(std::ranges::max(own));
    for (const double each : own) totals[row] += static_cast<int>(each - peaks.elements[row]) & 7;
  }
  const auto y = tabulate(3, width, [&](auto row, auto column) { return all[(row * width) + column] + totals[row]; });
  check_kernel(kernel, {M{3}, N{width}}, {x}, {y, peaks}, schedule);
}

TEST_CASE("a running maximum across a cluster", "[.hopper]") {
  const auto kernel = [](in<i32, M, N> x, out<i32, M> y) {
    parallel<M>([&](auto m) {
      const auto [peak, ties] =
          fold<N>(std::tuple{full<i32>(-999, m), zeros<i32>(m)}, [&](auto n, auto top, auto count) {
            const auto higher = max(top, max<N>(load(x, m, n)));
            return std::tuple{higher, select(higher == top, count, 0) + sum<N>(cast<i32>(load(x, m, n) == higher))};
          });
      store(y, (peak * 1000) + ties, m);
    });
  };
  const values x = values_of(random_array(element::i8, {3000}));
  const double peak = std::ranges::max(x);
  check_kernel(kernel, {M{1}, N{3000}}, {array_of(element::i32, {1, 3000}, x)},
               {{{1}, {(peak * 1000) + static_cast<double>(std::ranges::count(x, peak))}}},
               "tile=N:512 cluster=N:4 warps=2");
}

TEST_CASE("a long sum with few results is split, and what follows it runs once", "[.hopper]") {
  const auto kernel = [](in<i32, N> x, in<i32, M> bias, out<i32, M> total, out<i32, M> least) {
    parallel<M>([&](auto m) {
      const auto [sums, lowest] =
          fold<N>(std::tuple{load(bias, m), full<i32>(900, m)}, [&](auto n, auto acc, auto low) {
            const auto terms = broadcast(load(x, n) + (coordinate(n) & 3) + 200, m, n);
            return std::tuple{acc + sum<N>(terms), min(low, min<N>(terms))};
          });
      store(total, sums + load(bias, m), m);
      store(least, lowest, m);
    });
  };
  constexpr int length = 2'100'003;
  const array x = array_of(element::i32, {length}, values_of(random_array(element::i8, {length})));
  double sum = 14;
  double lowest = 900;
  for (int index = 0; index < length; ++index) {
    sum += x.get(index) + (index % 4) + 200;
    lowest = std::min(lowest, x.get(index) + (index % 4) + 200);
  }
  const extents sizes{M{1}, N{length}};
  const package split = compile(kernel, sizes, nv::sm90);
  const auto again = compile(kernel, sizes, nv::sm90, {.schedules = split.schedules()}).schedules();
  REQUIRE(again.size() == 2);
  for (const std::size_t each : {0, 1}) CHECK(again[each].schedule.text == split.schedules().at(each).schedule.text);
  check_kernel(kernel, sizes, {x, array_of(element::i32, {1}, {7})}, {{{1}, {sum}}, {{1}, {lowest}}});
}

TEST_CASE("a deep product with few tiles is split", "[.simt]") {
  constexpr int depth = 270'016;
  const std::vector sources{random_array(element::i8, {17, depth}), random_array(element::i8, {16, depth})};
  const values a = values_of(sources[0]);
  const values b = values_of(sources[1]);
  const auto y = tabulate(17, 16, [&](auto row, auto column) {
    return std::inner_product(&a[row * depth], &a[row * depth] + depth, &b[column * depth], 0.0);
  });
  const extents sizes{M{17}, N{16}, K{depth}};
  CHECK(compile(kernels::matmul_transposed<i8>, sizes, test_target()).schedules().size() == 2);
  check_kernel(kernels::matmul_transposed<i8>, sizes, sources, {y});
}

TEST_CASE("interleaved loads and stores leave their gaps alone", "[.simt]") {
  const auto [step, stored, offset, width] = GENERATE(table<int, int, int, int>(
      {{2, 2, 0, 128}, {2, 1, 0, 128}, {2, 2, 1, 128}, {4, 4, 0, 72}, {3, 3, 0, 96}, {2, 2, 0, 61}}));
  const auto kernel = [&](in<i16, M, N> x, inout<i16, M, N> y) {
    parallel<M, K>([&](auto m, auto k) {
      for (int phase = 0; phase < stored; ++phase)
        store(y, load(x, m, (step * k) + (step - 1 - phase)), m, (step * k) + phase + offset);
    });
  };
  INFO("step " << step << ", " << stored << " stored from " << offset << ", width " << width);
  const int groups = (width + step - 1) / step;
  const array x = random_array(element::i16, {37, width});
  auto y = tabulate(37, width, [&](auto row, auto column) -> double {
    const std::int64_t phase = (column - offset) % step;
    const std::int64_t source = column - offset + step - 1 - (2 * phase);
    return column < offset || phase >= stored ? -5 : source < width ? x.get((row * width) + source) : 0;
  });
  y.start = array_of(element::i16, y.shape, values(y.elements.size(), -5));
  check_kernel(kernel, {M{37}, N{width}, K{groups}}, {x}, {y});
}

TEMPLATE_TEST_CASE("a transpose by squares of registers", "[.hopper]", i8, i16, i32) {
  const auto [rows, columns] = GENERATE(table<int, int>({{256, 192}, {136, 72}, {100, 36}}));
  const array x = random_array(element_of<TestType>, {rows, columns});
  const auto y = tabulate(columns, rows, [&](auto column, auto row) { return x.get((row * columns) + column); });
  check_kernel(kernels::transpose_matrix<TestType>, {M{rows}, N{columns}}, {x}, {y}, "tile=M:64,N:64 warps=2");
}
