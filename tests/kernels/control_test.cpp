// Conditions, loops whose end is loaded, running sums and atomic additions.
#include <catch2/catch.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

TEST_CASE("when stores only where its condition holds") {
  const auto kernel = [](in<f32, M, N> x, in<bool, M> is_active, tile<i32> mode, inout<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      when(mode > 0, [&] { when(load(is_active, m), [&] { store(y, load(y, m, n) + load(x, m, n), m, n); }); });
    });
  };
  const double mode = GENERATE(0, 5);
  const values flags{1, 0, 0, 1, 1, 0, 1};
  const array x = random_array(element::f32, {7, 300});
  const array before = random_array(element::f32, {7, 300});
  auto y = tabulate(7, 300, [&](auto row, auto column) {
    return before.get((row * 300) + column) + (mode > 0 && flags[row] != 0 ? x.get((row * 300) + column) : 0);
  });
  y.start = before;
  check_beyond_aie("has no when", kernel, {M{dynamic}, N{300}},
                   {x, array_of(element::boolean, {7}, flags), array_of(element::i32, {}, {mode})}, {y});
}

TEST_CASE("a block-sparse product skips the blocks that are off") {
  const auto kernel = [](in<i8, B, M, K> x, in<i8, B, N, K> w, in<i32, B> counts, out<i32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto total = fold_each<B>(zeros<i32>(m, n), [&](auto b, auto before) {
        return when(load(counts, b) != 0, before, [&](auto start) {
          return fold<K>(start, [&](auto k, auto acc) { return mma(load(x, b, m, k), load(w, b, n, k), acc); });
        });
      });
      store(y, total, m, n);
    });
  };
  const values counts = GENERATE(support::values{0, 3, 0, 0, 1}, support::values{0, 0, 0, 0, 0});
  const std::vector sources{random_array(element::i8, {5, 70, 160}), random_array(element::i8, {5, 45, 160}),
                            array_of(element::i32, {5}, counts)};
  const auto y = tabulate(70, 45, [&](auto row, auto column) {
    double total = 0;
    for (int each = 0; each < 5 * 160; ++each) {
      const int block = each / 160;
      if (counts[block] != 0)
        total += sources[0].get((((block * 70) + row) * 160) + (each % 160)) *
                 sources[1].get((((block * 45) + column) * 160) + (each % 160));
    }
    return total;
  });
  check_beyond_aie("has no when", kernel, {B{5}, M{70}, N{45}, K{160}}, sources, {y});
}

TEST_CASE("each batch's product stops at a length that is loaded or computed") {
  const bool is_computed = GENERATE(false, true);
  const auto kernel = [&](in<i8, B, M, K> x, in<i8, N, K> w, in<i32, B, dim<"Two">> parts, out<i32, B, M, N> y) {
    parallel<B, M, N>([&](auto b, auto m, auto n) {
      const auto length =
          is_computed
              ? fold<dim<"Two">>(zeros<i32>(b),
                                 [&](auto each, auto acc) { return acc + sum<dim<"Two">>(load(parts, b, each)); })
              : load(parts, b, 0) + load(parts, b, 1);
      const auto step = [&](auto k, auto acc) { return mma(load(x, b, m, k), load(w, n, k), acc); };
      store(y, fold_below<K>(length, zeros<i32>(b, m, n), step), b, m, n);
    });
  };
  const values parts{0, 0, 100, 31, -7, 2, 300, 100, 2e9, 0};
  const std::vector sources{random_array(element::i8, {5, 19, 400}), random_array(element::i8, {33, 400}),
                            array_of(element::i32, {5, 2}, parts)};
  auto y = tabulate(5 * 19, 33, [&](auto row, auto column) {
    double total = 0;
    for (int k = 0; k < std::min(400.0, parts[row / 19 * 2] + parts[(row / 19 * 2) + 1]); ++k)
      total += sources[0].get((row * 400) + k) * sources[1].get((column * 400) + k);
    return total;
  });
  y.shape = {5, 19, 33};
  check_kernel(kernel, {B{5}, M{19}, N{33}, K{400}, dim<"Two">{2}}, sources, {y});
}

TEST_CASE("running sums along either axis") {
  const auto kernel = [](in<i16, M, N> x, out<i32, M, N> across, out<f32, M, N> down) {
    parallel<M>([&](auto m) {
      fold<N>(zeros<i32>(m), [&](auto n, auto before) {
        store(across, before + cumsum<N>(load(x, m, n)), m, n);
        return before + sum<N>(load(x, m, n));
      });
    });
    parallel<N>([&](auto n) {
      fold<M>(zeros<f32>(n), [&](auto m, auto before) {
        const auto terms = cast<f32>(load(x, m, n) >> 8);
        store(down, before + cumsum<M>(terms), m, n);
        return before + sum<M>(terms);
      });
    });
  };
  const auto [m, n] = GENERATE(table<int, int>({{1, 5000}, {70, 133}, {300, 3}}));
  const array x = random_array(element::i16, {m, n});
  expected_output across{{m, n}, values_of(x)};
  expected_output down = across;
  for (int index = 0; index < m * n; ++index) {
    across.elements[index] += index % n > 0 ? across.elements[index - 1] : 0;
    down.elements[index] = std::floor(x.get(index) / 256) + (index >= n ? down.elements[index - n] : 0);
  }
  check_beyond_aie("has no cumsum", kernel, {M{m}, N{n}}, {x}, {across, down});
}

TEST_CASE("atomic additions make a histogram, column totals and the gradient of an embedding") {
  const auto kernel = [](in<i8, M, N> x, in<i32, M> ids, inout<i32, B> counts, inout<i32, N> totals,
                         inout<f32, B, N> rows) {
    parallel<M, N>([&](auto m, auto n) {
      atomic_add(counts, full<i32>(1, m, n), load(x, m, n));
      atomic_add(totals, load(x, m, n) + cast<i32>(full<i8>(1)), n);
      atomic_add(rows, cast<f32>(load(x, m, n)) / 4, load(ids, m), n);
    });
  };
  const auto [m, n] = GENERATE(table<int, int>({{3, 1}, {333, 141}}));
  const array x = random_array(element::i8, {m, n});
  array ids(element::i32, {m});
  const auto starting = [](element type, const std::vector<std::int64_t>& shape) {
    const array start = array_of(type, shape, values_of(random_array(element::i8, shape)));
    return expected_output{shape, values_of(start), {}, start};
  };
  std::vector expected{starting(element::i32, {20}), starting(element::i32, {n}), starting(element::f32, {20, n})};
  for (int index = 0; index < m * n; ++index) {
    const int id = (index / n * 7 % 23) - 1;
    ids.set(index / n, id);
    if (x.get(index) >= 0 && x.get(index) < 20) expected[0].elements[std::llrint(x.get(index))] += 1;
    expected[1].elements[index % n] += x.get(index) + 1;
    if (id >= 0 && id < 20) expected[2].elements[(id * n) + (index % n)] += x.get(index) / 4;
  }
  check_beyond_aie("has no atomic addition", kernel, {M{dynamic}, N{n}, B{20}}, {x, ids}, expected);
}

TEST_CASE("an atomic addition counts once where a tile is smaller than its workgroup") {
  const auto kernel = [](in<i32, M, N> x, inout<i32, B, N> totals) {
    parallel<M, N>(
        [&](auto m, auto n) { when(coordinate(m) >= 0, [&] { atomic_add(totals, load(x, m, n), m % 3, n); }); });
  };
  const array x = array_of(element::i32, {20, 9}, values_of(random_array(element::i8, {20, 9})));
  expected_output totals{{3, 9}, values(27), {}, array(element::i32, {3, 9})};
  for (int index = 0; index < 20 * 9; ++index) totals.elements[index % 27] += x.get(index);
  check_beyond_aie("has no", kernel, {M{20}, N{9}, B{3}}, {x}, {totals});
}

TEST_CASE("the parts of a product are added atomically") {
  const auto kernel = [](in<i8, B, M, K> x, in<i8, B, N, K> w, out<i32, M, N> y) {
    const auto total = temporary<i32, M, N>();
    parallel<B, M, N>([&](auto b, auto m, auto n) {
      const auto step = [&](auto k, auto acc) { return mma(load(x, b, m, k), load(w, b, n, k), acc); };
      atomic_add(total, fold<K>(zeros<i32>(b, m, n), step), m, n);
    });
    parallel<M, N>([&](auto m, auto n) { store(y, load(total, m, n), m, n); });
  };
  const std::vector sources{random_array(element::i8, {3, 37, 64}), random_array(element::i8, {3, 75, 64})};
  const auto y = tabulate(37, 75, [&](auto row, auto column) {
    double total = 0;
    for (int each = 0; each < 3 * 64; ++each)
      total += sources[0].get((((each / 64 * 37) + row) * 64) + (each % 64)) *
               sources[1].get((((each / 64 * 75) + column) * 64) + (each % 64));
    return total;
  });
  check_beyond_aie("has no atomic addition", kernel, {B{3}, M{37}, N{75}, K{64}}, sources, {y});
}
