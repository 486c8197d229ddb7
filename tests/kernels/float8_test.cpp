// The 8-bit floats, against their definition in the OCP's specification.
#include <catch2/catch.hpp>
#include <pantile/kernels/quantised.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

namespace {

template <class T>
double value_of_pattern(int bits) {
  constexpr bool is_e4m3 = std::same_as<T, f8e4m3>;
  constexpr int steps = is_e4m3 ? 8 : 4;
  const int size = bits % 128;
  const int exponent = size / steps;
  double value = std::ldexp((exponent == 0 ? 0 : 1) + (static_cast<double>(size % steps) / steps),
                            std::max(exponent, 1) - (is_e4m3 ? 7 : 15));
  if (size >= (is_e4m3 ? 127 : 124)) value = size == 124 ? bounds::infinity : bounds::not_a_number;
  return bits < 128 ? value : -value;
}

template <class T>
array every_pattern(std::vector<std::int64_t> shape) {
  array patterns(element_of<T>, std::move(shape));
  for (int bits = 0; bits < 256; ++bits) patterns.bytes()[bits] = static_cast<std::byte>(bits);
  return patterns;
}

}  // namespace

TEMPLATE_TEST_CASE("every 8-bit float widens exactly", "", f8e4m3, f8e5m2) {
  const auto kernel = [](in<TestType, M, N> x, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) { store(y, cast<f32>(load(x, m, n)), m, n); });
  };
  const array x = every_pattern<TestType>({16, 16});
  const auto y = tabulate(
      16, 16, [](int row, int column) { return bounds::exactly(value_of_pattern<TestType>((row * 16) + column)); });
  CHECK(fault_in(array_of(element::f32, {16, 16}, values_of(x)), y).empty());
  check_kernel(kernel, {M{16}, N{16}}, {x}, {y});
}

TEMPLATE_TEST_CASE("a float narrows to the nearest 8-bit float, with ties to even", "", f8e4m3, f8e5m2) {
  constexpr bool is_e4m3 = std::same_as<TestType, f8e4m3>;
  constexpr int largest = is_e4m3 ? 126 : 123;
  // Past its range e4m3 saturates, since it has no infinity.
  const double beyond = is_e4m3 ? 448 : bounds::infinity;
  values given{1e6, -bounds::infinity, bounds::not_a_number, 0x1p-149};
  values wanted{beyond, -beyond, bounds::not_a_number, 0};
  for (int bits = 0; bits < largest; ++bits) {
    const int sign = bits % 3 == 0 ? 128 : 0;
    const double inner = value_of_pattern<TestType>(sign + bits);
    const double outer = value_of_pattern<TestType>(sign + bits + 1);
    const auto tie = static_cast<float>((inner + outer) / 2);
    given.insert(given.end(), {inner, std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 2 * tie)});
    wanted.insert(wanted.end(), {inner, inner, bits % 2 == 0 ? inner : outer, outer});
  }
  const auto kernel = [](in<f32, M, N> x, out<f32, M, N> y) {
    const auto narrow = temporary<TestType, M, N>();
    parallel<M, N>([&](auto m, auto n) { store(narrow, cast<TestType>(load(x, m, n)), m, n); });
    parallel<M, N>([&](auto m, auto n) { store(y, cast<f32>(load(narrow, m, n)), m, n); });
  };
  const std::int64_t count = std::ssize(given);
  const auto y = tabulate(1, count, [&](auto /*row*/, auto column) { return bounds::exactly(wanted[column]); });
  const array on_host = array_of(element_of<TestType>, {1, count}, given);
  CHECK(fault_in(array_of(element::f32, {1, count}, values_of(on_host)), y).empty());
  check_kernel(kernel, {M{1}, N{count}}, {array_of(element::f32, {1, count}, given)}, {y});
}

TEMPLATE_TEST_CASE("every 8-bit float takes part in a product", "", f8e4m3, f8e5m2) {
  const std::vector sources{every_pattern<TestType>({256, 1}), every_pattern<TestType>({256, 1}),
                            array_of(element::f32, {256}, values(256, 2))};
  // Eight bits hold each of these products exactly.
  const auto y = tabulate(256, 256, [](int row, int column) {
    return 2 * value_of_pattern<TestType>(row) * value_of_pattern<TestType>(column);
  });
  check_kernel(kernels::linear_fp8<TestType>, {M{256}, N{256}, K{1}}, sources, {y});
}
