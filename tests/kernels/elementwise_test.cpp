// Arithmetic, conversions, indices and reductions on the test target, with the values at which they go wrong.
#include <catch2/catch.hpp>
#include <pantile/kernels/stock.hpp>

#include <numbers>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Applies `formula` to two vectors.
template <class From, class To, class Formula>
void check_formula(const Formula& formula, const values& left, const values& right, const values& expected) {
  const std::int64_t count = std::ssize(left);
  const auto kernel = [&](in<From, N> x, in<From, N> y, out<To, N> z) {
    parallel<N>([&](auto n) { store(z, formula(load(x, n), load(y, n)), n); });
  };
  check_kernel(kernel, N{count},
               {array_of(element_of<From>, {count}, left), array_of(element_of<From>, {count}, right)},
               {{{count}, expected}});
}

template <class From, class To>
void check_cast(const values& given, const values& expected) {
  check_formula<From, To>([](auto x, auto /*y*/) { return cast<To>(x); }, given, given, expected);
}

template <class Formula>
void check_function(const Formula& formula, double (*exact)(double), values points) {
  for (const double value : values_of(random_array(element::f32, {200})))
    points.push_back(static_cast<float>(3 * value));
  values expected;
  for (const double point : points) expected.push_back(exact(point));
  check_formula<f32, f32>([&](auto x, auto /*y*/) { return formula(x); }, points, points, expected);
}

}  // namespace

TEMPLATE_TEST_CASE("a broadcast add", "", f16, bf16, f32, i32) {
  const auto [m, n] = GENERATE(table<int, int>({{64, 1024}, {33, 77}, {1, 1}}));
  const std::vector sources{random_array(element_of<TestType>, {m, n}), random_array(element_of<TestType>, {n})};
  const auto y = tabulate(
      m, n, [&, n = n](auto row, auto column) { return sources[0].get((row * n) + column) + sources[1].get(column); });
  check_kernel(kernels::broadcast_add<TestType>, {M{m}, N{GENERATE_COPY(std::int64_t{n}, dynamic)}}, sources, {y});
}

TEST_CASE("integers have remainders, bit operations and shifts") {
  const values left{7, -7, 7, -2147483648.0, 1234567, -1, 5};
  const values right{3, 3, -3, -1, 0, 31, 32};
  const auto check = [&](const auto& formula, const values& expected) {
    check_formula<i32, i32>(formula, left, right, expected);
  };
  check([](auto x, auto y) { return x % y; }, {1, -1, 1, 0, 1234567, -1, 5});
  check([](auto x, auto y) { return (x & y) + (2 * (x | 8)) - (~x ^ y); }, {38, -18, 30, 16, 3703718, -2, 64});
  check([](auto x, auto y) { return x << y; }, {56, -56, -536870912, 0, 1234567, -2147483648.0, 5});
  check([](auto x, auto y) { return x >> y; }, {0, -1, 0, -1, 1234567, -1, 5});
  check_formula<u8, u8>([](auto x, auto y) { return ~x >> y; }, {0, 15, 255}, {1, 4, 0}, {127, 15, 0});
}

TEST_CASE("a bit cast keeps the bits") {
  check_formula<f32, i32>([](auto x, auto /*y*/) { return bit_cast<i32>(x); }, {1, -0.0, 0x1p-149}, {0, 0, 0},
                          {0x3f800000, -2147483648.0, 1});
  check_formula<i16, f32>([](auto x, auto /*y*/) { return cast<f32>(bit_cast<bf16>(x)); }, {0x4040, -0x80}, {0, 0},
                          {3, -infinity});
}

TEST_CASE("floats round to whole numbers, clamp and accumulate") {
  const values given{0.5, 1.5, 2.5, -0.5, -2.25, 8388607.5, 0x1p40, -infinity, not_a_number};
  const auto check = [&](const auto& formula, const values& expected) {
    check_formula<f32, f32>([&](auto x, auto /*y*/) { return formula(x); }, given, given, expected);
  };
  check([](auto x) { return floor(x); }, {0, 1, 2, -1, -3, 8388607, 0x1p40, -infinity, not_a_number});
  check([](auto x) { return ceil(x); }, {1, 2, 3, 0, -2, 8388608, 0x1p40, -infinity, not_a_number});
  check([](auto x) { return round(x); }, {0, 2, 2, 0, -2, 8388608, 0x1p40, -infinity, not_a_number});
  check([](auto x) { return (clamp(x, -1, 2) += 1) *= 4; }, {6, 10, 12, 2, 0, 12, 12, 0, not_a_number});
}

TEST_CASE("powers, logarithms and waves") {
  check_function([](auto x) { return exp2(x); }, std::exp2, {0, 10, -infinity});
  check_function([](auto x) { return log2(abs(x)); }, [](double x) { return std::log2(std::fabs(x)); }, {0, 8});
  check_function([](auto x) { return rsqrt(abs(x)); }, [](double x) { return 1 / std::sqrt(std::fabs(x)); }, {0, 4});
  check_function([](auto x) { return pow(1.5, x); }, [](double x) { return std::pow(1.5, x); }, {0, -infinity});
  check_function([](auto x) { return sin(x); }, std::sin, {0, 0x1p60});
  check_function([](auto x) { return cos(x); }, std::cos, {0, 0x1p60});
}

TEST_CASE("floats become integers by truncating and saturating") {
  const values given{2.9, -2.9, 127.5, 300, -300, 3e9, -3e9, infinity, -infinity, not_a_number};
  check_cast<f32, i8>(given, {2, -2, 127, 127, -128, 127, -128, 127, -128, 0});
  check_cast<f32, u8>(given, {2, 0, 127, 255, 0, 255, 0, 255, 0, 0});
  check_cast<f32, i32>(given, {2, -2, 127, 300, -300, 2147483647, -2147483648.0, 2147483647, -2147483648.0, 0});
}

TEST_CASE("integers keep their sign when widened and wrap when narrowed") {
  check_cast<u8, i32>({0, 127, 128, 255}, {0, 127, 128, 255});
  check_cast<i8, i16>({-128, -1, 127}, {-128, -1, 127});
  check_cast<u8, f16>({200, 255}, {200, 255});
  check_cast<i32, i8>({128, -129, 300}, {-128, 127, 44});
  check_formula<u8, u8>([](auto x, auto y) { return select(x > y, x + y, x / y); }, {200, 100, 9}, {100, 200, 9},
                        {44, 0, 1});
}

TEST_CASE("narrow floats round to nearest even") {
  const auto units_lost = [](auto rounded, auto x) { return cast<i32>((cast<f32>(rounded) - x) * 4096); };
  const values near_half{1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x3p-12};
  check_formula<f32, i32>([&](auto x, auto /*y*/) { return units_lost(cast<f16>(x), x); }, near_half, near_half,
                          {-2, 2, 1});
  const values near_brain{1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x3p-9};
  check_formula<f32, i32>([&](auto x, auto /*y*/) { return units_lost(cast<bf16>(x), x); }, near_brain, near_brain,
                          {-16, 16, 8});
  check_cast<f32, bf16>({not_a_number, -infinity}, {not_a_number, -infinity});
  check_cast<f32, f16>({70000, not_a_number}, {infinity, not_a_number});
}

TEST_CASE("integer division truncates, and is defined for every divisor") {
  check_formula<i32, i32>([](auto x, auto y) { return x / y; }, {7, -7, 7, 5, -2147483648.0}, {2, 2, -1, 0, -1},
                          {3, -3, -7, 0, -2147483648.0});
}

TEST_CASE("NaN passes through min, max and relu, and fails every comparison but one") {
  const values left{not_a_number, 1, -2};
  const values right{1, not_a_number, -2};
  check_formula<f32, f32>([](auto x, auto y) { return max(x, y); }, left, right, {not_a_number, not_a_number, -2});
  check_formula<f16, f16>([](auto x, auto y) { return min(x, y); }, left, right, {not_a_number, not_a_number, -2});
  check_formula<bf16, bf16>([](auto x, auto /*y*/) { return relu(x); }, left, right, {not_a_number, 1, 0});
  const auto as_bits = [](auto x, auto y) {
    return cast<i32>(x != y) + 2 * cast<i32>(x <= y || x > y) + 4 * cast<i32>(!(x == y) && y >= 1);
  };
  check_formula<f32, i32>(as_bits, left, right, {5, 1, 2});
}

TEST_CASE("the operators round a product, and fma does not") {
  const values factors{1 + 0x1p-12, 3, 1 - 0x1p-20};
  check_formula<f32, f32>([](auto x, auto y) { return x * x - y * y; }, factors, factors, {0, 0, 0});
  check_formula<f32, f32>([](auto x, auto y) { return fma(x, x, -(y * y)) * 0x1p40; }, factors, factors,
                          {0x1p16, 0, 1});
}

TEST_CASE("the functions agree with the C library") {
  const values special{0, not_a_number, -infinity, infinity};
  check_function([](auto x) { return exp(x); }, [](double x) { return std::exp(x); }, special);
  check_function([](auto x) { return log(x); }, [](double x) { return std::log(x); }, special);
  check_function([](auto x) { return sqrt(x); }, [](double x) { return std::sqrt(x); }, special);
  check_function([](auto x) { return tanh(x); }, [](double x) { return std::tanh(x); }, special);
  check_function([](auto x) { return erf(x); }, [](double x) { return std::erf(x); }, special);
  check_function([](auto x) { return sigmoid(x); }, [](double x) { return 1 / (1 + std::exp(-x)); }, special);
  check_function([](auto x) { return silu(x); }, [](double x) { return x / (1 + std::exp(-x)); },
                 {0, -100, not_a_number});
  check_function([](auto x) { return gelu(x); }, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; },
                 {0, -100});
}

TEST_CASE("a padded, strided and dilated depthwise convolution") {
  using namespace pantile::kernels;
  const auto kernel = [](in<i8, H, W, C> x, in<i8, KH, KW, C> filter, out<i32, OH, OW, C> y) {
    parallel<OH, OW, C>([&](auto row, auto column, auto c) {
      const auto total = fold_each<KH>(zeros<i32>(row, column, c), [&](auto down, auto above) {
        return fold<KW>(above, [&](auto across, auto acc) {
          return acc + sum<KW>(cast<i32>(load(x, 2 * row + down - 1, column + 2 * across - 2, c)) *
                               load(filter, down, across, c));
        });
      });
      store(y, total, row, column, c);
    });
  };
  const std::vector sources{random_array(element::i8, {13, 9, 20}), random_array(element::i8, {3, 3, 20})};
  expected_output y = tabulate(7L * 9, 20, [&](auto pixel, auto c) {
    double total = 0;
    for (int tap = 0; tap < 9; ++tap) {
      const std::int64_t h = (2 * (pixel / 9)) + (tap / 3) - 1;
      const std::int64_t w = (pixel % 9) + (2L * (tap % 3)) - 2;
      if (h >= 0 && h < 13 && w >= 0 && w < 9)
        total += sources[0].get((((h * 9) + w) * 20) + c) * sources[1].get((tap * 20L) + c);
    }
    return total;
  });
  y.shape = {7, 9, 20};
  check_kernel(kernel, {H{GENERATE(std::int64_t{13}, dynamic)}, W{9}, C{20}, KH{3}, KW{3}, OH{7}, OW{9}}, sources, {y});
}

TEST_CASE("stores past an edge are dropped, and a temporary starts as zeros") {
  const auto kernel = [](in<i16, M> x, out<i16, N> y) {
    const auto spread = temporary<i16, N>();
    parallel<M>([&](auto m) { store(spread, load(x, m) + 1, 3 * m - 2); });
    parallel<N>([&](auto n) { store(y, load(spread, 19 - n), n); });
  };
  check_kernel(kernel, {M{5}, N{20}}, {array_of(element::i16, {5}, {10, 20, -30, 40, 50})},
               {{{20}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 51, 0, 0, 41, 0, 0, -29, 0, 0, 21, 0}}});
}

TEST_CASE("softmax over ragged rows that are all far below zero") {
  const auto [m, n] = GENERATE(table<int, int>({{19, 1000}, {1, 5000}, {300, 3}}));
  values x = values_of(random_array(element::f32, {m, n}));
  for (double& value : x) value = static_cast<float>(value - 200);
  values totals(m);
  for (std::size_t index = 0; index < x.size(); ++index) totals[index / n] += std::exp(x[index]);
  const auto y =
      tabulate(m, n, [&, n = n](auto row, auto column) { return std::exp(x[(row * n) + column]) / totals[row]; });
  check_kernel(kernels::softmax<f32>, {M{m}, N{n}}, {array_of(element::f32, {m, n}, x)}, {y});
}

TEST_CASE("a whole matrix reduced to scalars, with a dynamic count") {
  const auto kernel = [](in<u8, M, N> x, in<f32> scale, out<f32> mean, out<u8> least) {
    parallel<>([&] {
      const auto [total, low] =
          fold<M>(std::tuple{zeros<i32>(), full<u8>(255)}, [&](auto m, auto outer_total, auto outer_low) {
            return fold<N>(std::tuple{outer_total, outer_low}, [&](auto n, auto inner_total, auto inner_low) {
              const auto part = load(x, m, n);
              return std::tuple{inner_total + sum<M>(sum<N>(part)), min(inner_low, min<N>(min<M>(part)))};
            });
          });
      store(mean, load(scale) * cast<f32>(total) / cast<f32>(extent<M>() * extent<N>()));
      store(least, low);
    });
  };
  values x = values_of(random_array(element::u8, {45, 70}));
  for (double& value : x) value = std::max(value, 3.0);
  check_kernel(kernel, {M{dynamic}, N{70}}, {array_of(element::u8, {45, 70}, x), array_of(element::f32, {}, {-2})},
               {{{}, {-2 * std::reduce(x.begin(), x.end()) / (45 * 70)}}, {{}, {3}}});
}
