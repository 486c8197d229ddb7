// Seeded inputs for checks and benchmarks.
#pragma once

#include <pantile/runtime/array.hpp>

#include <random>

namespace pantile::detail {

/// Floats are normal with deviation 1; integers cover their range, up to that of 16 bits.
inline array random_array(element type, std::vector<std::int64_t> shape, std::mt19937& random) {
  array values(type, std::move(shape));
  const integer_range range = range_of(bytes_of(type) == 1 ? type : element::i16);
  std::uniform_int_distribution<std::int64_t> whole(range.least, range.most);
  std::normal_distribution<float> real;
  // Drawing gigabytes takes minutes. The period is prime, so that no row or tile repeats another.
  constexpr std::int64_t period = 1'000'003;
  for (std::int64_t position = 0; position < std::min(values.size(), period); ++position) {
    values.set(position, is_floating(type) ? real(random) : static_cast<double>(whole(random)));
  }
  const std::span<std::byte> bytes = values.bytes();
  const std::size_t step = period * bytes_of(type);
  for (std::size_t start = step; start < bytes.size(); start += step)
    std::memcpy(&bytes[start], bytes.data(), std::min(step, bytes.size() - start));
  return values;
}

}  // namespace pantile::detail
