// Matrix products on the test target: every type, ragged sizes, schedules, and compositions that no stock kernel has.
#include <catch2/catch.hpp>
#include <common/reference.hpp>
#include <pantile/kernels/stock.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

namespace {

using P = dim<"P">;

/// left * transpose(right), for two matrices with rows of one length.
expected_output rows_times_rows(const array& left, const array& right) {
  const values a = values_of(left);
  const values b = values_of(right);
  const std::int64_t depth = left.shape().back();
  return tabulate(left.shape().front(), right.shape().front(), [&](auto m, auto n) {
    return std::inner_product(&a[m * depth], &a[m * depth] + depth, &b[n * depth], 0.0);
  });
}

array transposed(const array& source) {
  const std::int64_t columns = source.shape().back();
  const auto result = tabulate(columns, source.shape().front(),
                               [&](auto column, auto row) { return source.get((row * columns) + column); });
  return array_of(source.type(), result.shape, result.elements);
}

double wrapped(double value) { return static_cast<std::int32_t>(static_cast<std::int64_t>(value)); }

template <class T>
void check_linear(std::int64_t m, std::int64_t n, std::int64_t k, const extents& sizes,
                  const std::string& schedule = "") {
  INFO(m << "x" << n << "x" << k << " " << schedule);
  const array x = random_array(element_of<T>, {m, k});
  const array w = random_array(element_of<T>, {n, k});
  const array bias = random_array(element_of<kernels::product<T>>, {1, n});
  expected_output y = rows_times_rows(x, w);
  for (std::int64_t index = 0; index < m * n; ++index) {
    y.elements[index] += bias.get(index % n);
    if (!floating_element<T>) y.elements[index] = wrapped(y.elements[index]);
  }
  check_kernel(kernels::linear<T>, sizes, {x, w, bias}, {y}, schedule);
}

}  // namespace

TEST_CASE("linear in f16 at 512 cubed with a 1x512 bias") {
  check_linear<f16>(512, 512, 512, {M{512}, N{512}, K{512}});
}

TEMPLATE_TEST_CASE("linear at ragged sizes", "", f16, bf16, f32, i8, u8, i16, i32) {
  const auto [m, n, k] = GENERATE(table<int, int, int>({{100, 70, 50}, {1, 1, 1}, {3, 131, 257}, {136, 96, 160}}));
  check_linear<TestType>(m, n, k, {M{m}, N{n}, K{k}});
}

TEMPLATE_TEST_CASE("linear with every extent dynamic", "", f16, i8, f32) {
  const auto [m, n, k] = GENERATE(table<int, int, int>({{128, 256, 64}, {261, 37, 19}}));
  check_linear<TestType>(m, n, k, {M{dynamic}, N{dynamic}, K{dynamic}});
}

TEMPLATE_TEST_CASE("products with each operand transposed or not", "", f16, bf16, i8) {
  using T = TestType;
  using wide = kernels::wide<T>;
  const std::vector<std::string> on_xe{"", "tile=M:256,N:256,K:32 subgroups=M:8,N:4",
                                       "tile=M:48,N:96,K:96 subgroups=N:2,M:3 prefetch=0",
                                       "tile=M:64,N:128,K:32 subgroups=M:8,N:8"};
  const std::vector<std::string> on_hopper{
      "", "tile=M:128,N:256 warpgroups=M:2 cluster=M:1", "tile=M:192,N:48,K:96 warpgroups=M:3 stages=3",
      "tile=M:256,N:128,K:32 warpgroups=M:2 cluster=M:2", "tile=M:64,N:320 warpgroups=N:1 cluster=M:1"};
  const std::vector<std::string> on_cpu{"", "tile=M:50,N:70,K:30", "tile=M:8,N:48 isa=avx2", "isa=avx2"};
  const std::vector<std::string> on_aie{"", "tile=M:48,N:32,K:24 cores=N:3,M:2"};
  const std::string schedule = GENERATE_REF(from_range(is_aie()      ? on_aie
                                                       : is_cpu()    ? on_cpu
                                                       : is_hopper() ? on_hopper
                                                                     : on_xe));
  const bool flips_a = GENERATE(false, true);
  const bool flips_b = GENERATE(false, true);
  INFO(schedule << ", transposed: " << flips_a << " " << flips_b);
  const auto kernel = [=](in<T, M, K> a, in<T, K, M> at, in<T, K, N> b, in<T, N, K> bt, out<wide, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto step = [&](auto k, auto acc) {
        return mma(flips_a ? transpose<M, K>(load(at, k, m)) : load(a, m, k),
                   flips_b ? transpose<K, N>(load(bt, n, k)) : load(b, k, n), acc);
      };
      store(y, fold<K>(zeros<wide>(m, n), step), m, n);
    });
  };
  const array a = random_array(element_of<T>, {272, 208});
  const array bt = random_array(element_of<T>, {144, 208});
  check_kernel(kernel, {M{272}, N{144}, K{208}}, {a, transposed(a), transposed(bt), bt}, {rows_times_rows(a, bt)},
               schedule);
}

TEMPLATE_TEST_CASE("Hopper's clusters share loads and split sums", "[.hopper]", f16, i8) {
  const std::string cluster = GENERATE("M:2,N:2", "N:4", "K:3", "M:2,K:2", "N:2,K:4");
  check_linear<TestType>(100, 250, 1000, {M{100}, N{250}, K{1000}}, "tile=M:64,N:64 cluster=" + cluster);
  if (!cluster.starts_with('M'))
    check_linear<TestType>(19, 250, 1000, {M{19}, N{250}, K{1000}}, "tile=M:64,N:64 cluster=" + cluster);
}

TEST_CASE("Hopper finishes a tile's stores during the next", "[.hopper]") {
  const int depth = GENERATE(16, 400);
  check_linear<i8>(8950, 104, depth, {M{dynamic}, N{104}, K{depth}},
                   "tile=M:64,N:112,K:128 warpgroups=M:1 cluster=M:1 stages=9");
}

TEST_CASE("an accumulator's start outlives its product") {
  const auto kernel = [](in<f16, M, K> a, in<f16, N, K> b, in<f32, M> row, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto start = broadcast(load(row, m), m, n);
      const auto total = fold<K>(start, [&](auto k, auto acc) { return mma(load(a, m, k), load(b, n, k), acc); });
      store(y, total - start, m, n);
    });
  };
  const std::vector sources{random_array(element::f16, {16, 16}), random_array(element::f16, {2, 16}),
                            random_array(element::f32, {16})};
  check_kernel(kernel, {M{16}, N{2}, K{16}}, sources, {rows_times_rows(sources[0], sources[1])}, "tile=M:64,N:64");
}

TEST_CASE("two products that share an operand, combined by silu") {
  const auto gated = [](in<bf16, M, K> x, in<bf16, N, K> gate, in<bf16, N, K> up, out<bf16, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto [a, b] = fold<K>(std::tuple{zeros<f32>(m, n), zeros<f32>(m, n)}, [&](auto k, auto first, auto second) {
        const auto shared = load(x, m, k);
        return std::tuple{mma(shared, load(gate, n, k), first), mma(shared, load(up, n, k), second)};
      });
      store(y, cast<bf16>(silu(a) * b), m, n);
    });
  };
  const auto [m, n, k] = GENERATE(table<int, int, int>({{256, 384, 320}, {77, 45, 131}}));
  const std::vector sources{random_array(element::bf16, {m, k}), random_array(element::bf16, {n, k}),
                            random_array(element::bf16, {n, k})};
  const apps::reference formula("gated_feed_forward", sources, {M{m}, N{n}, K{k}});
  const auto enclosures = formula.expected(array(element::bf16, {m, n})).elements;
  const auto y = tabulate(m, n, [&, n = n](auto row, auto column) { return enclosures.at((row * n) + column); });
  check_kernel(gated, {M{GENERATE_COPY(std::int64_t{m}, dynamic)}, N{n}, K{k}}, sources, {y});
  if (is_hopper())
    check_kernel(gated, {M{m}, N{n}, K{k}}, sources, {y}, "tile=M:64,N:112,K:64 warpgroups=M:1 cluster=K:3");
}

TEST_CASE("a matrix times its own transpose, through a rename") {
  const auto gram = [](in<f16, M, K> x, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      store(y,
            fold<K>(zeros<f32>(m, n),
                    [&](auto k, auto acc) { return mma(load(x, m, k), load(rename<M, N>(x), n, k), acc); }),
            m, n);
    });
  };
  const array x = random_array(element::f16, {75, 40});
  check_kernel(gram, {M{75}, N{75}, K{40}}, {x}, {rows_times_rows(x, x)});
}

TEST_CASE("an accumulator whose dimensions are in the other order") {
  const auto kernel = [](in<f16, M, K> x, in<f16, N, K> w, out<f32, N, M> y) {
    parallel<M, N>([&](auto m, auto n) {
      store(y, fold<K>(zeros<f32>(n, m), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); }), n,
            m);
    });
  };
  const std::vector sources{random_array(element::f16, {40, 72}), random_array(element::f16, {90, 72})};
  check_kernel(kernel, {M{40}, N{90}, K{72}}, sources, {rows_times_rows(sources[1], sources[0])});
}

TEST_CASE("a product added to its own transpose's layout") {
  const auto kernel = [](in<f16, M, K> x, in<f16, N, K> w, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto step = [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); };
      const auto flipped = fold<K>(zeros<f32>(n, m), step);
      store(y, select(flipped > 0, fold<K>(zeros<f32>(m, n), step) + flipped, 0), m, n);
    });
  };
  const std::vector sources{random_array(element::f16, {150, 64}), random_array(element::f16, {70, 64})};
  expected_output y = rows_times_rows(sources[0], sources[1]);
  for (double& value : y.elements) value = std::max(2 * value, 0.0);
  // Large tiles are wanted for dynamic extents, and the planner must back off from those that overflow shared memory.
  check_kernel(kernel, {M{GENERATE(std::int64_t{150}, dynamic)}, N{dynamic}, K{64}}, sources, {y});
}

TEST_CASE("batches, with the batch outermost or in the middle") {
  const auto kernel = [](in<f16, M, B, K> a, in<f16, B, N, K> b, out<f32, B, M, N> y) {
    parallel<B, M, N>([&](auto batch, auto m, auto n) {
      const auto step = [&](auto k, auto acc) { return mma(load(a, m, batch, k), load(b, batch, n, k), acc); };
      store(y, fold<K>(zeros<f32>(batch, m, n), step), batch, m, n);
    });
  };
  const auto [m, n, k] = GENERATE(table<int, int, int>({{64, 32, 64}, {37, 41, 40}, {5, 7, 3}}));
  const std::vector sources{random_array(element::f16, {m, 3, k}), random_array(element::f16, {3, n, k})};
  expected_output y = tabulate(3L * m, n, [&, m = m, n = n, k = k](auto row, auto column) {
    double total = 0;
    for (int step = 0; step < k; ++step) {
      total += sources[0].get((((row % m * 3) + (row / m)) * k) + step) *
               sources[1].get((((row / m * n) + column) * k) + step);
    }
    return total;
  });
  y.shape = {3, m, n};
  check_kernel(kernel, {B{3}, M{m}, N{n}, K{k}}, sources, {y});
}

TEST_CASE("attention, with a running softmax between two products") {
  const auto attention = [](in<f16, M, K> q, in<f16, N, K> keys, in<f16, N, P> v, out<f32, M, P> y) {
    parallel<M, P>([&](auto m, auto p) {
      const std::tuple start{full<f32>(-1e30, m), zeros<f32>(m), zeros<f32>(m, p)};
      const auto [peak, total, sums] = fold<N>(start, [&](auto n, auto old_peak, auto old_total, auto acc) {
        const auto dots =
            fold<K>(zeros<f32>(m, n), [&](auto k, auto dot) { return mma(load(q, m, k), load(keys, n, k), dot); });
        const auto scores = select(coordinate(n) <= coordinate(m), dots / 8, -1e30);
        const auto new_peak = max(old_peak, max<N>(scores));
        const auto weights = exp(scores - new_peak);
        const auto decay = exp(old_peak - new_peak);
        // Two products keep the weights' low bits, so the result does not depend on how they round.
        const auto high = cast<f16>(weights);
        const auto both = mma(cast<f16>(weights - high), load(v, n, p), mma(high, load(v, n, p), acc * decay));
        return std::tuple{new_peak, old_total * decay + sum<N>(weights), both};
      });
      store(y, sums / total, m, p);
    });
  };
  constexpr std::int64_t length = 150;
  const std::vector sources{random_array(element::f16, {length, 64}), random_array(element::f16, {length, 64}),
                            random_array(element::f16, {length, 40})};
  const values dots = rows_times_rows(sources[0], sources[1]).elements;
  const expected_output y = tabulate(length, 40, [&](auto m, auto p) {
    double total = 0;
    double weighted = 0;
    for (std::int64_t n = 0; n <= m; ++n) {
      total += std::exp(dots[(m * length) + n] / 8);
      weighted += std::exp(dots[(m * length) + n] / 8) * sources[2].get((n * 40) + p);
    }
    return weighted / total;
  });
  check_kernel(attention, {M{GENERATE_COPY(length, dynamic)}, N{length}, K{64}, P{40}}, sources, {y});
}

TEST_CASE("two layers through a temporary, with constant weights") {
  const array second = random_array(element::i8, {24, 45});
  std::vector<i8> weights;
  for (const double value : values_of(second)) weights.push_back(static_cast<i8>(value));
  const auto layers = [&](in<u8, M, K> x, in<i8, N, K> w, out<i32, M, P> y) {
    const auto hidden = temporary<u8, M, N>();
    const auto fixed = constant<i8, P, N>(weights);
    parallel<M, N>([&](auto m, auto n) {
      const auto total =
          fold<K>(zeros<i32>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); });
      store(hidden, cast<u8>(min(relu(total) / 256 + 1, 255)), m, n);
    });
    parallel<M, P>([&](auto m, auto p) {
      store(
          y,
          fold<N>(zeros<i32>(m, p), [&](auto n, auto acc) { return mma(load(hidden, m, n), load(fixed, p, n), acc); }),
          m, p);
    });
  };
  const std::int64_t rows = GENERATE(1, 300);
  const std::vector sources{random_array(element::u8, {rows, 70}), random_array(element::i8, {45, 70})};
  expected_output hidden = rows_times_rows(sources[0], sources[1]);
  for (double& value : hidden.elements) value = std::min(std::floor(std::max(value, 0.0) / 256) + 1, 255.0);
  check_kernel(layers, {M{dynamic}, N{45}, K{70}, P{24}}, sources,
               {rows_times_rows(array_of(element::u8, hidden.shape, hidden.elements), second)});
}

TEST_CASE("constant weights whose columns are not their last axis, in a batch and in equal layers") {
  const std::int64_t width = GENERATE(7, 64, 75);
  const std::array weights{random_array(element::i8, {2 * width, width}),
                           random_array(element::i8, {2 * width, width})};
  const auto layers = [&](in<i8, B, M, K> x, out<i32, B, M, N> first, out<i32, B, M, N> second) {
    for (const auto& [layer, y] : {std::pair(0, first), std::pair(1, second)}) {
      const values numbers = values_of(weights.at(layer));
      const auto w = constant<i8, B, N, K>(std::vector<i8>(numbers.begin(), numbers.end()));
      parallel<B, M, N>([&](auto b, auto m, auto n) {
        store(y,
              fold<K>(zeros<i32>(b, m, n),
                      [&](auto k, auto acc) { return mma(load(x, b, m, k), load(w, b, n, k), acc); }),
              b, m, n);
      });
    }
  };
  constexpr std::int64_t rows = 9;
  const array x = random_array(element::i8, {2, rows, width});
  std::vector<expected_output> results;
  for (const array& w : weights) {
    results.push_back(tabulate(2 * rows, width, [&](auto row, auto column) {
      double total = 0;
      for (std::int64_t k = 0; k < width; ++k)
        total += x.get((row * width) + k) * w.get((((row / rows * width) + column) * width) + k);
      return total;
    }));
    results.back().shape = {2, rows, width};
  }
  check_kernel(layers, {B{2}, M{rows}, N{width}, K{width}}, {x}, results);
}

TEST_CASE("padding that holds infinity stays out of a product") {
  const auto kernel = [](in<f16, M, K> x, in<f16, N, K> w, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      store(y, fold<K>(zeros<f32>(m, n), [&](auto k, auto acc) { return mma(1 / load(x, m, k), load(w, n, k), acc); }),
            m, n);
    });
  };
  const array w = random_array(element::f16, {20, 37});
  const auto powers = tabulate(
      9, 37, [](auto m, auto k) { return std::ldexp(k % 2 == 0 ? 1 : -1, static_cast<int>((m + k) % 5) - 2); });
  values inverses = powers.elements;
  for (double& value : inverses) value = 1 / value;
  check_kernel(kernel, {M{9}, N{20}, K{37}}, {array_of(element::f16, {9, 37}, powers.elements), w},
               {rows_times_rows(array_of(element::f16, {9, 37}, inverses), w)});
}
