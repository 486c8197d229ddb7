// Integers of 64 and of 4 bits, and booleans in memory.
#include <cstring>

#include <catch2/catch.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

namespace {

const std::string no_i64 = "has no arithmetic on i64";

array longs(std::vector<std::int64_t> shape, const std::vector<i64>& numbers) {
  array result(element::i64, std::move(shape));
  std::memcpy(result.bytes().data(), numbers.data(), result.bytes().size());
  return result;
}

/// No double holds an i64, so each is compared as its halves.
expected_output halves_of(const std::vector<i64>& numbers) {
  return tabulate(2, std::ssize(numbers), [&](auto half, auto index) {
    return static_cast<double>(static_cast<i32>(numbers[index] >> (32 * half)));
  });
}

template <class Along>
void store_halves(out<i32, B, Along> y, const tile<i64, Along>& value, const range<Along>& index) {
  store(y, cast<i32>(value), 0, index);
  store(y, cast<i32>(value >> 32), 1, index);
}

}  // namespace

TEST_CASE("arithmetic and reductions keep all 64 bits") {
  static constexpr i64 factor = 0x2545f4914f6cdd1d;
  const auto kernel = [](in<i64, M, N> x, tile<i64> seed, out<i32, B, M> sums, out<i32, B, M> peaks) {
    const auto mixed = temporary<i64, M, N>();
    parallel<M, N>([&](auto m, auto n) {
      const auto value = (load(x, m, n) ^ seed) * factor;
      store(mixed, (value >> 7) + (value / 1000003) - (value % 97) + (abs(value) << coordinate(n)), m, n);
    });
    parallel<M>([&](auto m) {
      const auto both = fold<N>(
          std::tuple{zeros<i64>(m), full<i64>(std::numeric_limits<i64>::min(), m)}, [&](auto n, auto total, auto peak) {
            return std::tuple{total + sum<N>(load(mixed, m, n)), max(peak, max<N>(load(mixed, m, n)))};
          });
      store_halves(sums, std::get<0>(both), m);
      store_halves(peaks, std::get<1>(both), m);
    });
  };
  const int width = GENERATE(1, 700);
  constexpr i64 seed = -0x123456789abcdef;
  std::mt19937_64 random(width);
  std::vector<i64> numbers;
  std::vector<i64> sums(9);
  std::vector<i64> peaks(9, std::numeric_limits<i64>::min());
  for (int index = 0; index < 9 * width; ++index) {
    const auto value = static_cast<i64>(static_cast<std::uint64_t>(numbers.emplace_back(random()) ^ seed) * factor);
    const std::uint64_t mixed = static_cast<std::uint64_t>(value >> 7) + (value / 1000003) - (value % 97) +
                                (static_cast<std::uint64_t>(std::abs(value)) << (index % width % 64));
    sums[index / width] = static_cast<i64>(sums[index / width] + mixed);
    peaks[index / width] = std::max(peaks[index / width], static_cast<i64>(mixed));
  }
  check_beyond_aie(no_i64, kernel, {B{2}, M{9}, N{width}}, {longs({9, width}, numbers), longs({}, {seed})},
                   {halves_of(sums), halves_of(peaks)});
}

TEST_CASE("conversions to and from i64 round once and saturate") {
  const auto kernel = [](in<i64, N> x, in<f32, N> reals, out<f32, N> single, out<bf16, N> brain, out<i32, B, N> whole) {
    parallel<N>([&](auto n) {
      store(single, cast<f32>(load(x, n)), n);
      store(brain, cast<bf16>(load(x, n)), n);
      store_halves(whole, cast<i64>(load(reals, n)), n);
    });
  };
  // Each lies just above a tie, which rounding twice would take downwards.
  constexpr i64 one = 1;
  const std::vector<i64> numbers{(one << 60) + (one << 36) + 1, (one << 60) + (one << 52) + 1,
                                 -(one << 45) - (one << 37) - 1, (one << 30) + (one << 22) + 1, -3};
  const auto exact = [](const values& elements) {
    return tabulate(1, 5, [&](auto /*row*/, auto index) { return bounds::exactly(elements[index]); });
  };
  std::vector expected{
      exact({0x1.000002p60, 0x1.01p60, -0x1.01p45, 0x1.01p30, -3}),
      exact({0x1p60, 0x1.02p60, -0x1.02p45, 0x1.02p30, -3}),
      halves_of({std::numeric_limits<i64>::max(), std::numeric_limits<i64>::min(), 0, -(one << 40), 7})};
  expected[0].shape = expected[1].shape = {5};
  check_beyond_aie(
      no_i64, kernel, {B{2}, N{5}},
      {longs({5}, numbers), array_of(element::f32, {5}, {1e19, -bounds::infinity, bounds::not_a_number, -0x1p40, 7.9})},
      expected);
}

TEST_CASE("an index of 64 bits does not wrap back into range") {
  const auto kernel = [](in<f32, K> table, in<i64, M> ids, out<f32, M> y) {
    parallel<M>([&](auto m) { store(y, load(table, load(ids, m)), m); });
  };
  check_beyond_aie(
      no_i64, kernel, {K{3}, M{4}},
      {array_of(element::f32, {3}, {5, 6, 7}), array_of(element::i64, {4}, {2, 0x1p32 + 1, 1 - 0x1p32, 0})},
      {{{4}, {7, 0, 0, 5}}});
}

TEST_CASE("any byte but zero is true, and true is stored as one") {
  const auto kernel = [](in<bool, M, N> mask, in<f32, M, N> x, out<bool, M, N> y) {
    parallel<M, N>([&](auto m, auto n) { store(y, load(mask, m, n) && cast<bool>(relu(load(x, m, n))), m, n); });
  };
  const array x = random_array(element::f32, {13, 70});
  array mask(element::boolean, {13, 70});
  for (int index = 0; std::byte& each : mask.bytes()) each = static_cast<std::byte>(index++ % 3 * 64);
  const auto y = tabulate(13, 70, [&](auto row, auto column) {
    return ((row * 70) + column) % 3 != 0 && x.get((row * 70) + column) > 0 ? 1.0 : 0.0;
  });
  check_kernel(kernel, {M{13}, N{70}}, {mask, x}, {y});
}

TEST_CASE("elements of 4 bits are unpacked, and the padding of an odd row is not one") {
  const auto kernel = [](in<i4, M, N> x, in<u4, M, N> z, out<i32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) { store(y, (cast<i32>(load(x, m, n + 1)) * 100) + load(z, m, n - 1), m, n); });
  };
  const int width = GENERATE(1, 64, 75);
  const int bytes = (width + 1) / 2;
  const std::vector sources{random_array(element::u8, {11, bytes}), random_array(element::u8, {11, bytes})};
  const auto nibble = [&](const array& packed, std::int64_t row, std::int64_t column) {
    return column < 0 || column >= width
               ? 0
               : static_cast<int>(packed.get((row * bytes) + (column / 2))) >> (column % 2 * 4) & 15;
  };
  const auto y = tabulate(11, width, [&](auto row, auto column) {
    const int high = nibble(sources[0], row, column + 1);
    return ((high < 8 ? high : high - 16) * 100.0) + nibble(sources[1], row, column - 1);
  });
  check_beyond_aie("a DMA cannot follow", kernel, {M{11}, N{GENERATE_COPY(std::int64_t{width}, dynamic)}}, sources,
                   {y});
}
