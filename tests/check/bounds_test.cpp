// The error bounds hold for any order of a sum, and are tight enough for `run` to catch a fault in one element.
// PANTILE_TEST_FAULTS sets how many faults are planted.
#include <catch2/catch.hpp>
#include <pantile/kernels/stock.hpp>
#include <pantile/run_check.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace pantile::detail::bounds;
using detail::input_kind;

namespace {

/// Adds in f32, by joining two partial sums at a time, chosen at random or in order.
float sum_in_some_order(std::vector<float> terms, bool is_serial, std::mt19937& random) {
  while (terms.size() > 1) {
    if (!is_serial) std::swap(terms.back(), terms[random() % terms.size()]);
    const float last = terms.back();
    terms.pop_back();
    terms[is_serial ? terms.size() - 1 : random() % terms.size()] += last;
  }
  return terms.front();
}

std::vector<enclosure> enclosures_of(const array& source) {
  std::vector<enclosure> elements;
  for (const double value : support::values_of(source)) elements.push_back(exactly(value));
  return elements;
}

enum class fault : std::uint8_t { none, swap, dropped_term, stale_value };

/// A linear layer on the CPU, whose odd columns a bias of -1e9 masks.
struct masked_layer {
  static constexpr std::int64_t m = 9;
  static constexpr std::int64_t n = 22;
  static constexpr std::int64_t k = 70;
  const extents sizes{M{m}, N{n}, K{k}};
  package compiled;

  template <class Kernel>
  explicit masked_layer(Kernel kernel) : compiled(compile(kernel, sizes, cpu::host)) {}

  /// What `pantile run` says if the device spoils one element that is not masked.
  [[nodiscard]] apps::reference_verdict verdict_with(fault planted, unsigned seed) const {
    std::mt19937 random(seed);
    const auto row = static_cast<std::int64_t>(random() % m);
    const auto column = static_cast<std::int64_t>(2 * (random() % ((n / 2) - 1)));
    const auto term = static_cast<std::int64_t>(random() % k);
    const std::int64_t position = (row * n) + column;
    double earlier = 0;
    const auto execute = [&](apps::run_arrays& arrays) {
      for (std::int64_t odd = 1; odd < n; odd += 2) arrays.sources[2].set(odd, -1e9);
      run(compiled, arrays.inputs(), arrays.outputs());
      array& y = arrays.results[0];
      const double right = y.get(position);
      const double product = arrays.sources[0].get((row * k) + term) * arrays.sources[1].get((column * k) + term);
      if (planted == fault::swap) y.set(position, y.get(position + 2)), y.set(position + 2, right);
      if (planted == fault::dropped_term) y.set(position, right - product);
      if (planted == fault::stale_value) y.set(position, std::exchange(earlier, right));
    };
    apps::run_arrays arrays;
    apps::complete(arrays, compiled.arguments(), sizes, seed);
    execute(arrays);
    REQUIRE(arrays.results[0].get(1) < -9e8);
    return apps::check_run({.seed = seed}, arrays, execute, [&](const apps::run_arrays& given) {
      const array& y = given.results[0];
      return apps::verdict_of(compare(y, apps::reference("linear", given.sources, sizes).expected(y)), y.size());
    });
  }
};

}  // namespace

TEST_CASE("a subnormal f16 costs a sum the bits that a tensor core drops, and a normal one none") {
  const auto total_of = [](double small, double large) {
    const std::vector one{exactly(small), exactly(0x1.004p-14)};
    const std::vector other{exactly(large), exactly(0x1.004p-5)};
    bounded_sum sum;
    sum.add_products({one, {}}, {other, {}});
    return sum.total();
  };
  // The first product is 2^-19 either way. Stored as 2^-14 * 2^5, it cuts the second off below 2^-34.
  const double cut = 0x1p-19 + 0x1.008p-19;
  CHECK(total_of(0x1p-24, 32).contains(cut));
  CHECK_FALSE(total_of(0x1p-14, 0x1p-5).contains(cut - 0x1p-36));
  CHECK(total_of(0x1p-24, 32).contains(cut - 0x1p-35));
}

TEST_CASE("run catches a fault in one element beside masks") {
  const std::array layers{masked_layer(kernels::linear<f32>), masked_layer(kernels::linear<bf16>)};
  const char* given = std::getenv("PANTILE_TEST_FAULTS");
  const std::int64_t count = detail::parse_integer(given == nullptr ? "" : given).value_or(100);
  for (unsigned seed = 0; std::cmp_less(seed, count); ++seed) {
    INFO("seed " << seed);
    const masked_layer& layer = layers.at(seed / 3 % 2);
    CHECK(layer.verdict_with(static_cast<fault>(1 + (seed % 3)), seed).result == verdict::wrong);
    CHECK(layer.verdict_with(fault::none, seed).result == verdict::right);
  }
}

TEST_CASE("the formats round as the processor does") {
  std::mt19937_64 random(1);
  int wrong = 0;
  for (int draw = 0; draw < 100'000; ++draw) {
    // Few bits make many ties.
    const int bits = 1 + static_cast<int>(random() % 30);
    const double x = std::ldexp(static_cast<double>(random() >> (64 - bits)), static_cast<int>(random() % 320) - 180);
    const auto single = static_cast<float>(x);
    wrong += f32_format.round(-x) != -single;
    wrong += f16_format.round(x) != static_cast<float>(f16(x));
    wrong += bf16_format.round(single) != static_cast<float>(bf16(single));
  }
  CHECK(wrong == 0);
}

TEST_CASE("a dot product in any order lies in its enclosure") {
  std::mt19937 random(2);
  for (int draw = 0; draw < 600; ++draw) {
    const auto kind = std::array{input_kind::normal, input_kind::ties, input_kind::extreme}.at(draw % 3);
    const auto length = static_cast<std::int64_t>(1 + (random() % 700));
    const array a = detail::random_array(element::f32, {length}, random, kind);
    const array b = detail::random_array(element::f32, {length}, random, kind);
    bounded_sum sum;
    sum.add_products({enclosures_of(a), {}}, {enclosures_of(b), {}});
    std::vector<float> terms(length);
    for (std::int64_t k = 0; k < length; ++k) terms[k] = static_cast<float>(a.get(k) * b.get(k));
    INFO("draw " << draw);
    for (const bool is_serial : {true, false}) CHECK(sum.total().contains(sum_in_some_order(terms, is_serial, random)));
    if (kind == input_kind::ties) CHECK(sum.total().low == sum.total().high);
  }
}

TEST_CASE("an operation on enclosures holds its result on any numbers inside them") {
  const std::array points{-infinity, -3e38, -2.0, -1e-40, -0.0, 0.0, 0.5, 3.0, 3e38, infinity};
  std::vector<enclosure> ranges{exactly(not_a_number)};
  for (std::size_t low = 0; low < points.size(); ++low) {
    for (std::size_t high = low; high < points.size(); ++high)
      ranges.push_back({points[low], points[low], points[high]});
  }
  const auto members = [&](const enclosure& range) {
    std::vector<double> inside;
    for (const double x : points) {
      if (range.contains(x) && (x != 0 || std::signbit(x) == std::signbit(range.low) || range.has_both_signs()))
        inside.push_back(x);
    }
    return range.may_be_nan ? std::vector{not_a_number} : inside;
  };
  int missed = 0;
  for (const enclosure& a : ranges) {
    for (const enclosure& b : ranges) {
      for (const double x : members(a)) {
        for (const double y : members(b)) {
          missed += !sum_of(a, b).contains(x + y) + !product_of(a, b).contains(x * y);
          missed += !quotient_of(a, b).contains(x / y) + !maximum_of_numbers(a, b).contains(std::fmax(x, y));
          missed += !functions::power(a, b).contains(std::pow(x, y));
          missed += !selected(compared(a, b, {.less = true}), a, -b).contains(x < y ? x : -y);
        }
      }
    }
  }
  CHECK(missed == 0);
}

TEST_CASE("an element inside a wide bound is not said to agree") {
  const array got = support::array_of(element::f32, {4}, {1, 2.5, infinity, not_a_number});
  const comparison found = compare(got, {{{1, 0, 9}, {2, 0, 9}, {3e38, 0, infinity}, anything(4)}});
  CHECK(found.wrong.count == 0);
  CHECK(found.undecided.count == 3);
  CHECK(compare(got, {{exactly(1), exactly(2.5), exactly(-infinity), {4, -infinity, infinity}}}).wrong.count == 2);
}

TEST_CASE("masks do not loosen the comparison with plain values") {
  support::values expected(100, -1e9);
  std::iota(expected.begin(), expected.begin() + 3, 1.0);
  array got = support::array_of(element::f32, {100}, expected);
  CHECK(apps::compare(got, expected).empty());
  got.set(1, 2.001);
  CHECK_THAT(apps::compare(got, expected), Catch::StartsWith("1 of 100 elements are wrong; element 1 is 2.00"));
}
