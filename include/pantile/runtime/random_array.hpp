// Seeded inputs for checks and benchmarks: ordinary ones, and those on which kernels go wrong.
#pragma once

#include <pantile/runtime/array.hpp>

#include <algorithm>
#include <random>

namespace pantile::detail {

enum class input_kind : std::uint8_t {
  normal,   ///< Floats are normal with deviation 1. Integers cover their range, up to that of 16 bits.
  small,    ///< Normal floats over the root of a matrix's longest side, which matmuls keep in scale. Integers to 16.
  ties,     ///< Eight values, none zero. Sums of them are exact in any order, so no error hides in their rounding.
  extreme,  ///< Ties, with rows of masks, infinities, one constant, large means, zeros and subnormals among them.
};

constexpr std::string_view describe(input_kind kind) {
  constexpr std::array<std::string_view, 4> texts{
      "normal inputs", "inputs that are scaled down", "inputs with many ties",
      "extreme inputs (masks, infinities, constant rows, large means, subnormals)"};
  return texts.at(static_cast<std::size_t>(kind));
}

/// Draws the elements of an array of ties or of extreme values, in order.
class hostile_values {
 public:
  hostile_values(element type, std::int64_t row_length, bool is_extreme, std::mt19937& random)
      : type_(type), row_length_(row_length), is_extreme_(is_extreme), random_(random) {}

  double next() {
    if (column_ == 0 && is_extreme_) start_row();
    const bool is_chosen = column_ == chosen_;
    const bool is_after = column_ > chosen_;
    column_ = (column_ + 1) % row_length_;
    switch (row_) {
      case row::ties: return tie();
      case row::constant: return level_;
      case row::masked_end: return is_after ? mask_ : tie();
      case row::masked_some: return below(2) == 0 ? mask_ : tie();
      case row::masked_all: return mask_;
      case row::one_infinity: return is_chosen ? std::copysign(infinity, level_) : tie();
      case row::large_mean: return (type_ == element::f32 ? 1e4 : 50) + normal_(random_);
      case row::zeros: return std::copysign(0.0, tie());
      default: return tie() * (type_ == element::f16 ? 0x1p-15 : 0x1p-127);
    }
  }

 private:
  enum class row : std::uint8_t {
    ties,
    constant,
    masked_end,
    masked_some,
    masked_all,
    one_infinity,
    large_mean,
    zeros,
    subnormals,
  };
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(random_() % bound); }

  double tie() {
    const auto size = static_cast<double>(1 + below(4)) / (is_floating(type_) ? 4 : 1);
    return below(2) == 0 || is_unsigned(type_) ? size : -size;
  }

  /// Every twelve rows hold each kind. An integer array saturates what it cannot hold.
  void start_row() {
    if (waiting_.empty()) {
      for (int kind = 1; kind <= static_cast<int>(row::subnormals); ++kind) waiting_.push_back(static_cast<row>(kind));
      waiting_.insert(waiting_.end(), 4, row::ties);
    }
    const auto taken = waiting_.begin() + below(std::ssize(waiting_));
    row_ = *taken;
    waiting_.erase(taken);
    const double lowest = type_ == element::f16 ? -65504 : type_ == element::bf16 ? -0x1.fep127 : -0x1.fffffep127;
    mask_ = std::array{type_ == element::f16 ? -1e4 : -1e9, lowest, -infinity}.at(below(3));
    level_ = 10 * normal_(random_);
    chosen_ = below(row_length_);
  }

  element type_;
  std::int64_t row_length_;
  bool is_extreme_;
  std::mt19937& random_;
  std::normal_distribution<double> normal_;
  std::vector<row> waiting_;
  row row_ = row::ties;
  std::int64_t column_ = 0;
  std::int64_t chosen_ = 0;
  double mask_ = 0;
  double level_ = 0;
};

inline array random_array(element type, std::vector<std::int64_t> shape, std::mt19937& random,
                          input_kind kind = input_kind::normal) {
  const bool is_scaled = kind == input_kind::small && shape.size() > 1;
  const double scale = is_scaled ? 1 / std::sqrt(static_cast<double>(std::ranges::max(shape))) : 1;
  hostile_values hostile(type, shape.empty() ? 1 : shape.back(), kind == input_kind::extreme, random);
  array values(type, std::move(shape));
  integer_range range = range_of(bytes_of(type) == 1 ? type : element::i16);
  if (kind == input_kind::small) range = {std::max<std::int64_t>(range.least, -16), 16};
  std::uniform_int_distribution<std::int64_t> whole(range.least, range.most);
  std::normal_distribution<float> real;
  // Drawing gigabytes takes minutes. The period is prime, so that no row or tile repeats another.
  constexpr std::int64_t period = 1'000'003;
  for (std::int64_t position = 0; position < std::min(values.size(), period); ++position) {
    values.set(position, kind >= input_kind::ties ? hostile.next()
                         : is_floating(type)      ? scale * real(random)
                                                  : static_cast<double>(whole(random)));
  }
  const std::span<std::byte> bytes = values.bytes();
  const std::size_t step = period * bytes_of(type);
  for (std::size_t start = step; start < bytes.size(); start += step)
    std::memcpy(&bytes[start], bytes.data(), std::min(step, bytes.size() - start));
  return values;
}

/// Draws a program's inputs again. Infinities in both operands of a matmul would leave nothing but NaN, so only one
/// input gets extreme values, and the seed says which. The others get ties.
inline void redraw(std::span<array> sources, input_kind kind, unsigned seed) {
  std::mt19937 random(seed);
  for (std::size_t index = 0; index < sources.size(); ++index) {
    const bool is_spared = kind == input_kind::extreme && index != seed % sources.size();
    sources[index] =
        random_array(sources[index].type(), sources[index].shape(), random, is_spared ? input_kind::ties : kind);
  }
}

}  // namespace pantile::detail
