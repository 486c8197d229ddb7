#include "sweep.hpp"

#include <numbers>
#include <random>

namespace sweep {
namespace {

using namespace pantile;
using namespace pantile::dims;

enum class epilogue : std::uint8_t { none, row, column_relu, scalar, gelu, gelu_tanh, count };

struct choices {
  std::array<std::int64_t, 4> sizes;  ///< B, M, N, K.
  std::array<bool, 4> is_dynamic;
  bool flips_a;
  bool flips_b;
  epilogue ending;
  bool tf32;
};

choices choose(std::mt19937& random) {
  constexpr std::array lengths{1, 2, 7, 16, 31, 32, 50, 64, 67, 70, 96, 100, 128, 136};
  choices chosen{};
  for (auto& size : chosen.sizes) size = lengths.at(random() % lengths.size());
  chosen.sizes[0] = random() % 4 == 0 ? 3 : 1;
  for (bool& each : chosen.is_dynamic) each = random() % 5 == 0;
  chosen.flips_a = random() % 2 == 0;
  chosen.flips_b = random() % 2 == 0;
  chosen.ending = static_cast<epilogue>(random() % static_cast<unsigned>(epilogue::count));
  return chosen;
}

using result_tile = tile<f32, B, M, N>;

result_tile finish(epilogue ending, const result_tile& total, const tile<f32, M>& row, const tile<f32, N>& column,
                   const tile<f32>& scale) {
  switch (ending) {
    case epilogue::row: return total + row;
    case epilogue::column_relu: return relu(total + column);
    case epilogue::scalar: return total * scale;
    case epilogue::gelu: return gelu(total + column);
    case epilogue::gelu_tanh: return gelu_tanh(total + column);
    default: return total;
  }
}

double finish(epilogue ending, double total, double row, double column, double scale) {
  const double x = total + column;
  switch (ending) {
    case epilogue::row: return total + row;
    case epilogue::column_relu: return std::max(x, 0.0);
    case epilogue::scalar: return total * scale;
    case epilogue::gelu: return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case epilogue::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x)))) / 2;
    default: return total;
  }
}

template <class Left, class Right, class Result>
detail::request request_as(const choices& chosen) {
  const auto kernel = [chosen](in<Left, B, M, K> a, in<Left, B, K, M> at, in<Right, B, K, N> b, in<Right, B, N, K> bt,
                               in<f32, M> row, in<f32, N> column, out<Result, B, M, N> y) {
    parallel<B, M, N>([&](auto batch, auto m, auto n) {
      const auto total = fold<K>(zeros<detail::accumulator_type<Left>>(batch, m, n), [&](auto k, auto acc) {
        return mma(chosen.flips_a ? transpose<B, M, K>(load(at, batch, k, m)) : load(a, batch, m, k),
                   chosen.flips_b ? transpose<B, K, N>(load(bt, batch, n, k)) : load(b, batch, k, n), acc);
      });
      store(y, cast<Result>(finish(chosen.ending, cast<f32>(total), load(row, m), load(column, n), load(row, 0))),
            batch, m, n);
    });
  };
  const auto size = [&](std::size_t which) { return chosen.is_dynamic.at(which) ? dynamic : chosen.sizes.at(which); };
  return support::request_for(kernel, extents{B{size(0)}, M{size(1)}, N{size(2)}, K{size(3)}},
                              {.schedule = chosen.tf32 ? "tf32=1" : ""});
}

struct typing {
  element left;
  element right;
  detail::request (*request)(const choices&);
  bool tf32 = false;
};

const std::array<typing, 9> typings{{{element::f16, element::f16, request_as<f16, f16, f16>},
                                     {element::bf16, element::bf16, request_as<bf16, bf16, bf16>},
                                     {element::i8, element::i8, request_as<i8, i8, f32>},
                                     {element::u8, element::u8, request_as<u8, u8, f32>},
                                     {element::i8, element::u8, request_as<i8, u8, f32>},
                                     {element::u8, element::i8, request_as<u8, i8, f32>},
                                     {element::i32, element::i32, request_as<i32, i32, f32>},
                                     {element::f32, element::f32, request_as<f32, f32, f32>},
                                     {element::f32, element::f32, request_as<f32, f32, f32>, true}}};

/// tf32 holds every f16, and i8 keeps sums of i32 from wrapping.
array random_operand(element type, bool tf32, const std::vector<std::int64_t>& shape) {
  const element drawn = tf32 ? element::f16 : type == element::i32 ? element::i8 : type;
  return support::array_of(type, shape, support::values_of(support::random_array(drawn, shape)));
}

}  // namespace

problem make_problem(unsigned seed) {
  std::mt19937 random(seed);
  const typing& types = typings.at(seed % typings.size());
  choices chosen = choose(random);
  chosen.tf32 = types.tf32;
  const auto [batches, rows, columns, depth] = chosen.sizes;
  const std::vector sources{random_operand(types.left, types.tf32, {batches, rows, depth}),
                            random_operand(types.left, types.tf32, {batches, depth, rows}),
                            random_operand(types.right, types.tf32, {batches, depth, columns}),
                            random_operand(types.right, types.tf32, {batches, columns, depth}),
                            support::random_array(element::f32, {rows}),
                            support::random_array(element::f32, {columns})};
  const support::values left = support::values_of(sources[chosen.flips_a ? 1 : 0]);
  const support::values right = support::values_of(sources[chosen.flips_b ? 3 : 2]);
  support::expected_output expected{{batches, rows, columns}, {}};
  for (std::int64_t index = 0; index < batches * rows * columns; ++index) {
    const std::int64_t m = index / columns % rows;
    const std::int64_t n = index % columns;
    const double* a = &left[index / (rows * columns) * rows * depth];
    const double* b = &right[index / (rows * columns) * columns * depth];
    double total = 0;
    for (std::int64_t k = 0; k < depth; ++k)
      total += a[chosen.flips_a ? (k * rows) + m : (m * depth) + k] *
               b[chosen.flips_b ? (n * depth) + k : (k * columns) + n];
    expected.elements.push_back(finish(chosen.ending, total, sources[4].get(m), sources[5].get(n), sources[4].get(0)));
  }
  const std::string description = fmt::format(
      "seed {}: {} by {}{}, {} (dynamic {}), transposed {} {}, epilogue {}", seed, name_of(types.left),
      name_of(types.right), types.tf32 ? " as tf32" : "", detail::format_shape(chosen.sizes),
      detail::join(chosen.is_dynamic, " "), chosen.flips_a, chosen.flips_b, static_cast<int>(chosen.ending));
  return {description, types.request(chosen), sources, expected};
}

}  // namespace sweep
