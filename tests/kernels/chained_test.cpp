// Products whose operands are computed: attention as users spell it, and weights that are widened.
#include <catch2/catch.hpp>
#include <pantile/kernels/quantised.hpp>

#include "consumer/released/user_kernels.hpp"
#include "support/harness.hpp"

using namespace user;
using namespace support;

namespace {

/// Whole numbers from -3 to 3, times `scale`.
array small_numbers(element type, const std::vector<std::int64_t>& shape, double scale = 1) {
  values all = values_of(random_array(element::u8, shape));
  for (double& each : all) each = (std::fmod(each, 7) - 3) * scale;
  return array_of(type, shape, all);
}

}  // namespace

TEST_CASE("attention with its mask as a select, over several tiles of queries and keys", "[.simt]") {
  const auto [queries, keys, head, schedule] = GENERATE(table<int, int, int, std::string>({
      {150, 290, 64, ""},
      {300, 300, 128, "tile=Q:128,S:64 warpgroups=Q:2"},
      {410, 200, 32, "tile=Q:192,S:32 warpgroups=Q:3"},
      {256, 96, 80, "tile=Q:64,S:32 cluster=Q:2"},
      {64, 100, 64, "tile=Q:64,S:64,D:32,E:64 warpgroups=E:2"},
  }));
  const bool is_causal = GENERATE(false, true);
  INFO(queries << " queries, " << keys << " keys, " << schedule << (is_causal ? ", causal" : ""));
  const std::vector sources{small_numbers(element::f16, {1, queries, head}, 0.5),
                            small_numbers(element::f16, {1, keys, head}), random_array(element::f16, {1, keys, head})};
  const values q = values_of(sources[0]);
  const values k = values_of(sources[1]);
  const values v = values_of(sources[2]);
  expected_output o{{1, queries, head}, {}};
  for (int row = 0; row < queries; ++row) {
    values weights;
    for (int key = 0; key < keys && (!is_causal || key <= row); ++key)
      weights.push_back(
          std::exp(std::inner_product(&q[row * head], &q[row * head] + head, &k[key * head], 0.0) / std::sqrt(head)));
    const double total = std::reduce(weights.begin(), weights.end());
    for (int column = 0; column < head; ++column) {
      double mixed = 0;
      double size = 0;
      for (std::size_t key = 0; key < weights.size(); ++key) {
        mixed += weights[key] / total * v[(key * head) + column];
        size += weights[key] / total * std::abs(v[(key * head) + column]);
      }
      // Each weight is rounded to f16, and so is the result.
      o.elements.push_back(mixed);
      o.enclosures.push_back({mixed, mixed - (size * 0x1.1p-10), mixed + (size * 0x1.1p-10)});
    }
  }
  check_kernel(is_causal ? attention<f16, true> : attention<f16, false>, {B{1}, Q{queries}, S{keys}, D{head}, E{head}},
               sources, {o}, on_hopper(schedule));
}

TEST_CASE("a computed operand that lasts through a loop, beside one that is computed in each step", "[.simt]") {
  const auto kernel = [](in<bf16, Q, D> q, in<bf16, S, D> k, in<f16, S, E> v, out<f32, Q, E> o) {
    parallel<Q, E>([&](auto m, auto e) {
      whole<D>([&](auto d) {
        const auto step = [&](auto s, auto acc) {
          return mma(cast<f16>(mma(load(q, m, d) + 1, load(k, s, d), zeros<f32>(m, s))), load(v, s, e), acc);
        };
        store(o, fold<S>(zeros<f32>(m, e), step), m, e);
      });
    });
  };
  const std::vector sources{small_numbers(element::bf16, {70, 128}), small_numbers(element::bf16, {200, 128}),
                            small_numbers(element::f16, {200, 32})};
  const auto scores = tabulate(70, 200, [&](auto row, auto key) {
    double total = 0;
    for (int d = 0; d < 128; ++d) total += (sources[0].get((row * 128) + d) + 1) * sources[1].get((key * 128) + d);
    return total;
  });
  const auto o = tabulate(70, 32, [&](auto row, auto column) {
    double total = 0;
    for (int key = 0; key < 200; ++key)
      total += scores.elements[(row * 200) + key] * sources[2].get((key * 32) + column);
    return total;
  });
  const extents sizes{Q{70}, S{200}, D{128}, E{32}};
  const std::string schedule = on_hopper("tile=Q:128,S:32,E:32 warpgroups=Q:2");
  check_kernel(kernel, sizes, sources, {o}, schedule);
  if (!is_hopper()) return;
  // ptxas would overwrite the first one's registers, which only a GPU shows.
  const std::string ptx = compile(kernel, sizes, nv::sm90, {.schedule = schedule}).code();
  CHECK(ptx.substr(ptx.find('}', ptx.find(".bf16.bf16 {")), 6) == "}, %rd");
}

TEST_CASE("a mask ends a loop only if the steps under it do nothing") {
  const auto [filler, offset, is_below] =
      GENERATE(table<float, int, bool>({{0, 3, true}, {0, -70, true}, {1, 3, true}, {0, 3, false}}));
  const auto kernel = [&](in<i8, M, K> x, in<i8, N, K> w, out<i32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto step = [&](auto k, auto acc) {
        const auto is_kept =
            is_below ? coordinate(k) < coordinate(m + offset) : coordinate(k) >= coordinate(m + offset);
        return mma(select(is_kept, load(x, m, k), static_cast<int>(filler)), load(w, n, k), acc);
      };
      store(y, fold<K>(zeros<i32>(m, n), step), m, n);
    });
  };
  const std::vector sources{random_array(element::i8, {200, 400}), random_array(element::i8, {24, 400})};
  const auto y = tabulate(200, 24, [&](auto row, auto column) {
    double total = 0;
    for (int k = 0; k < 400; ++k)
      total += ((k < row + offset) == is_below ? sources[0].get((row * 400) + k) : filler) *
               sources[1].get((column * 400) + k);
    return total;
  });
  check_kernel(kernel, {M{200}, N{24}, K{400}}, sources, {y});
}

TEST_CASE("weights of 8 and 4 bits, on either side of the instruction and with a split sum", "[.simt]") {
  const auto [rows, depth, schedule] = GENERATE(table<int, int, std::string>({
      {5, 1024, "tile=N:64,M:16,K:128 cluster=K:2"},
      {70, 416, "tile=N:128,M:32,K:64 warpgroups=N:2"},
      {70, 416, "tile=M:64,N:32,K:64"},
      {3, 333, ""},
  }));
  constexpr int columns = 100;
  INFO(rows << "x" << depth << " " << schedule);
  const int bytes = (depth + 1) / 2;
  const int groups = (depth + 127) / 128;
  const array x = small_numbers(element::bf16, {rows, depth});
  const array w8 = random_array(element::i8, {columns, depth});
  const array w4 = random_array(element::u8, {columns, bytes});
  const array scales = small_numbers(element::bf16, {columns}, 0.25);
  const array group_scales = small_numbers(element::bf16, {columns, groups}, 0.25);
  const auto product_with = [&](const auto& weight) {
    return tabulate(rows, columns, [&](auto row, auto column) {
      double total = 0;
      for (int k = 0; k < depth; ++k) total += x.get((row * depth) + k) * weight(column, k);
      return total;
    });
  };
  const extents sizes{M{rows}, N{columns}, K{depth}};
  check_kernel(kernels::linear_w8<bf16>, sizes, {x, w8, scales},
               {product_with([&](auto column, int k) { return w8.get((column * depth) + k) * scales.get(column); })},
               on_hopper(schedule));
  const auto nibble = [&](auto column, int k) {
    const auto pair = static_cast<int>(w4.get((column * bytes) + (k / 2)));
    return ((k % 2 == 0 ? pair % 16 : pair / 16) - 8) * group_scales.get((column * groups) + (k / 128));
  };
  check_kernel(kernels::linear_w4<bf16>, sizes, {x, w4, group_scales}, {product_with(nibble)}, on_hopper(schedule));
}

TEMPLATE_TEST_CASE("8-bit floats on the tensor cores are exact while their sums fit 13 bits", "[.hopper]", f8e4m3,
                   f8e5m2) {
  const auto kernel = [](in<TestType, M, K> x, in<f8e4m3, N, K> w, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      store(y, fold<K>(zeros<f32>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); }), m,
            n);
    });
  };
  constexpr int depth = 1104;
  // The whole sums need more bits than that, so each step's must be made apart.
  array x = small_numbers(element_of<TestType>, {70, depth});
  array w = small_numbers(element::f8e4m3, {40, depth});
  for (int k = 0; k < 128; ++k) x.set(k, 256), w.set(k, 256);
  const auto y = tabulate(70, 40, [&](auto row, auto column) {
    double total = 0;
    for (int k = 0; k < depth; ++k) total += x.get((row * depth) + k) * w.get((column * depth) + k);
    return bounds::exactly(total);
  });
  check_kernel(kernel, {M{70}, N{40}, K{depth}}, {x, w}, {y}, "fp8=1");
}

TEST_CASE("the rows before a ragged last tile are added to once") {
  const auto kernel = [](in<i8, M, K> x, in<i8, N, K> w, inout<i32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      store(y, fold<K>(load(y, m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); }), m, n);
    });
  };
  const std::vector sources{random_array(element::i8, {200, 64}), random_array(element::i8, {32, 64})};
  auto y = tabulate(200, 32, [&](auto row, auto column) {
    double total = 7;
    for (int k = 0; k < 64; ++k) total += sources[0].get((row * 64) + k) * sources[1].get((column * 64) + k);
    return total;
  });
  y.start = array_of(element::i32, y.shape, values(y.elements.size(), 7));
  check_beyond_aie("in place", kernel, {M{200}, N{32}, K{64}}, sources, {y});
}
