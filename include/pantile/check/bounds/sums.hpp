// Enclosures of sums that may be made in any order, and of the dot products of a matmul.
//
// Whatever the order, no partial sum is larger than the sum of the positive terms or that of the negative ones, and
// each addition errs by at most the roundoff times its result. If all terms are multiples of one power of two, and
// small enough, every partial sum is exact, and so is the enclosure.
//
// A tensor core does not normalise its factors, so for the rounding of a sum a subnormal f16 counts as 2^-14.
#pragma once

#include <pantile/check/bounds/functions.hpp>
#include <pantile/core/text.hpp>

#include <span>
#include <vector>

namespace pantile::detail::bounds {

/// What the user let the arithmetic lose.
struct precision {
  bool tf32 = false;   ///< A matmul's operand keeps 10 bits of its fraction.
  bool bfp16 = false;  ///< Neighbours along K share an exponent, and keep 8 bits each.
  bool fast_math = false;
  /// A matmul's sums of 128 products drop all below the 13th bit of the largest so far. That is within 2^-7 of the sum
  /// of their sizes, and so as if each factor were 2^-8 off.
  bool fp8 = false;

  static precision of_schedule(std::string_view schedule, bool fast_math = false) {
    const auto words = split(schedule, " ;|\t\r\n");
    return {std::ranges::count(words, "tf32=1") > 0, std::ranges::count(words, "bfp16=1") > 0, fast_math,
            std::ranges::count(words, "fp8=1") > 0};
  }

  [[nodiscard]] double roundoff() const { return bfp16 || fp8 ? 0x1p-7 : tf32 ? 0x1p-10 : 0; }
};

/// The value of the lowest bit that is set; infinity for zero.
inline double lowest_bit(double x) {
  if (x == 0) return infinity;
  const auto bits = std::bit_cast<std::uint64_t>(std::fabs(x));
  const bool is_power_of_two = (bits << 12U) == 0;
  return std::fabs(x) - (is_power_of_two ? 0 : std::bit_cast<double>(bits & (bits - 1)));
}

/// One row or column of a matmul's operand, along K, made ready for many dot products.
class factor_line {
 public:
  factor_line(std::span<const enclosure> elements, const precision& asked) : centers_(elements.size()) {
    // Where the blocks of bfp16 start is the compiler's choice, so any element may meet the largest.
    double largest = 0;
    for (const enclosure& each : elements) {
      if (asked.bfp16) largest = std::max(largest, each.most_magnitude());
    }
    const double block_step = largest == 0 ? 0 : std::exp2(std::logb(largest) - 6);
    for (std::size_t index = 0; index < elements.size(); ++index) {
      // Matrix units may take a subnormal as zero.
      enclosure each = flushed(elements[index], f32_format);
      // The AIE multiplies an f32 in parts of bf16, of which the last may be such a subnormal.
      if (const double size = each.most_magnitude(); size > 0 && size < 0x1p-102)
        each = {each.value, each.low - f32_format.least_normal, each.high + f32_format.least_normal, each.may_be_nan};
      const double step = std::max(block_step, asked.tf32 ? std::exp2(std::logb(each.most_magnitude()) - 10) : 0);
      if (step > 0 && each.has_numbers() && (each.low != each.high || lowest_bit(each.low) < step)) {
        const bool is_finite = std::isfinite(step);
        if (is_finite) each = {each.value, each.low - step, each.high + step, each.may_be_nan};
        if (!is_finite && asked.bfp16) each = anything(each.value);
      }
      if (const double slack = each.most_magnitude() * 0x1p-8; asked.fp8 && slack > 0 && std::isfinite(slack))
        each = {each.value, each.low - slack, each.high + slack, each.may_be_nan};
      keep(index, each);
    }
  }

  [[nodiscard]] enclosure operator[](std::size_t index) const {
    const auto found = std::ranges::lower_bound(special_, index, {}, &special::index);
    if (found != special_.end() && found->index == index) return found->element;
    if (radii_.empty()) return exactly(centers_[index]);
    return {values_[index], centers_[index] - radii_[index], centers_[index] + radii_[index]};
  }

  [[nodiscard]] std::size_t size() const { return centers_.size(); }

 private:
  friend class bounded_sum;

  /// An element that may be infinite or NaN. Its center and radius are zero.
  struct special {
    std::size_t index = 0;
    enclosure element;
  };

  void keep(std::size_t index, const enclosure& each) {
    const bool is_special = each.may_be_nan || each.reaches_infinity();
    if ((is_special || each.low != each.high) && radii_.empty()) radii_.resize(size()), values_ = centers_;
    if (!radii_.empty()) values_[index] = each.value;
    if (is_special) return special_.push_back({index, each});
    centers_[index] = (each.low + each.high) / 2;
    if (!radii_.empty()) radii_[index] = (each.high - each.low) / 2;
    nonzeros_ += each.low != 0 || each.high != 0 ? 1 : 0;
    quantum_ = std::min(quantum_, lowest_bit(centers_[index]));
    may_be_f16_ &= is_f16(each.low) && is_f16(each.high);
    has_small_ |= each.most_magnitude() > 0 && each.low < least_normal_f16 && each.high > -least_normal_f16;
  }

  static bool is_f16(double x) { return lowest_bit(x) >= std::max(0x1p-24, std::fabs(x) * 0x1p-11); }

  /// At least the power of two that an element of f16 is stored with.
  [[nodiscard]] double stored_size(std::size_t index) const {
    const double size = std::fabs(centers_[index]) + (radii_.empty() ? 0 : radii_[index]);
    return size == 0 ? 0 : std::max(size, least_normal_f16);
  }

  static constexpr double least_normal_f16 = 0x1p-14;

  std::vector<double> centers_;
  std::vector<double> radii_;  ///< These two are empty while every element is exact and finite.
  std::vector<double> values_;
  std::vector<special> special_;
  double nonzeros_ = 0;
  double quantum_ = infinity;
  bool may_be_f16_ = true;
  bool has_small_ = false;
};

class bounded_sum {
 public:
  void add(const enclosure& term) {
    value_ += term.value;
    if (!term.has_numbers() || term.reaches_infinity()) {
      infinite_terms_ = sum_of(infinite_terms_, term);
      for (const double end : {term.low, term.high}) {
        if (std::isfinite(end)) magnitude_ += 2 * std::fabs(end), quantum_ = 0;
      }
      ++count_;
      return;
    }
    infinite_terms_.may_be_nan |= term.may_be_nan;
    if (term.low == 0 && term.high == 0) return;
    const double center = (term.low + term.high) / 2;
    center_ += center;
    magnitude_ += std::fabs(center);
    radius_ += (term.high - term.low) / 2;
    quantum_ = std::min(quantum_, lowest_bit(center));
    ++count_;
  }

  void add(const bounded_sum& other) {
    value_ += other.value_;
    center_ += other.center_;
    magnitude_ += other.magnitude_;
    radius_ += other.radius_;
    count_ += other.count_;
    unnormalised_ = std::max(unnormalised_, other.unnormalised_);
    quantum_ = std::min(quantum_, other.quantum_);
    infinite_terms_ = sum_of(infinite_terms_, other.infinite_terms_);
  }

  /// Adds the products of two lines of one length.
  void add_products(const factor_line& a, const factor_line& b) {
    double center = 0;
    double magnitude = 0;
    const double* const x = a.centers_.data();
    const double* const y = b.centers_.data();
    const std::size_t length = a.size();
    for (std::size_t k = 0; k < length; ++k) {
      center += x[k] * y[k];
      magnitude += std::fabs(x[k] * y[k]);
    }
    center_ += center;
    magnitude_ += magnitude;
    const double value = value_ + (a.radii_.empty() && b.radii_.empty() ? center : add_radii(a, b));
    for (std::size_t k = 0; a.may_be_f16_ && b.may_be_f16_ && (a.has_small_ || b.has_small_) && k < length; ++k)
      unnormalised_ = std::max(unnormalised_, a.stored_size(k) * b.stored_size(k));
    count_ += std::min(a.nonzeros_, b.nonzeros_);
    quantum_ = std::min(quantum_, a.quantum_ * b.quantum_);
    for (const auto& [index, element] : a.special_) {
      if (is_settled()) break;
      add(product_of(element, b[index]));
    }
    for (const auto& [index, element] : b.special_) {
      if (is_settled()) break;
      if (!std::ranges::binary_search(a.special_, index, {}, &factor_line::special::index))
        add(product_of(a[index], element));
    }
    value_ = value;
  }

  /// The sum, if it is accumulated in `format`. Its terms may have been rounded to that too.
  [[nodiscard]] enclosure total(const float_format& format = f32_format) const {
    const double positive = ((magnitude_ + center_) / 2) + radius_;
    const double negative = ((magnitude_ - center_) / 2) + radius_;
    // A tensor core keeps one bit more of each term than f32 would.
    const double largest = std::max({positive, negative, unnormalised_ / 2});
    const bool is_exact = radius_ == 0 && quantum_ >= format.least_normal &&
                          std::max(magnitude_ * 2, unnormalised_ / 2) * format.roundoff <= quantum_;
    // The four more roundings are for the terms' own, and for tensor cores, which truncate a few terms at a time.
    const double error = is_exact || magnitude_ + radius_ == 0
                             ? 0
                             : (std::expm1((count_ + 4) * format.roundoff) * largest) + (count_ * format.least_normal);
    enclosure finite{0, center_ - radius_ - error, center_ + radius_ + error};
    if (finite.contains(0)) finite.include(0.0), finite.include(-0.0);
    if (positive + error > format.largest) finite.include(infinity);
    if (negative + error > format.largest) finite.include(-infinity);
    finite.may_be_nan = finite.low == -infinity && finite.high == infinity;
    const bool has_only_finite_terms = infinite_terms_.low == 0 && infinite_terms_.high == 0;
    enclosure result = has_only_finite_terms ? finite : sum_of(finite, infinite_terms_);
    return rounded({value_, result.low, result.high, result.may_be_nan || infinite_terms_.may_be_nan}, format);
  }

  /// The sum of integers, before it wraps. Nothing if a double cannot hold it.
  [[nodiscard]] std::optional<enclosure> integer_total() const {
    if (magnitude_ + radius_ > 0x1p51) return std::nullopt;
    return enclosure{value_, std::ceil(center_ - radius_), std::floor(center_ + radius_)};
  }

 private:
  /// Whether it is surely NaN, or may be anything.
  [[nodiscard]] bool is_settled() const {
    return infinite_terms_.may_be_nan &&
           (!infinite_terms_.has_numbers() || (infinite_terms_.low == -infinity && infinite_terms_.high == infinity));
  }

  /// Returns the nominal dot product.
  double add_radii(const factor_line& a, const factor_line& b) {
    const bool is_a_exact = a.radii_.empty();
    const bool is_b_exact = b.radii_.empty();
    const double* const x = (is_a_exact ? a.centers_ : a.values_).data();
    const double* const y = (is_b_exact ? b.centers_ : b.values_).data();
    double value = 0;
    double radius = 0;
    for (std::size_t k = 0; k < a.size(); ++k) {
      const double x_radius = is_a_exact ? 0 : a.radii_[k];
      const double y_radius = is_b_exact ? 0 : b.radii_[k];
      value += x[k] * y[k];
      radius += (std::fabs(a.centers_[k]) * y_radius) + (x_radius * (std::fabs(b.centers_[k]) + y_radius));
    }
    radius_ += radius;
    return value;
  }

  double value_ = 0;
  // The finite terms add up to center_ +- radius_. Their centers are multiples of quantum_.
  double center_ = 0;
  double radius_ = 0;
  double magnitude_ = 0;
  double quantum_ = infinity;
  double count_ = 0;
  double unnormalised_ = 0;  ///< The largest product of f16 factors, with their subnormals taken as normal.
  enclosure infinite_terms_ = exactly(0);
};

/// start + a . b for integers, wrapped to `bits`.
inline enclosure integer_dot(const factor_line& a, const factor_line& b, const enclosure& start, int bits) {
  bounded_sum sum;
  sum.add(start);
  sum.add_products(a, b);
  if (const auto total = sum.integer_total()) return wrapped(*total, bits);
  const auto low_bits = [](const enclosure& x) {
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(x.value));
  };
  std::uint64_t total = low_bits(start);
  bool is_exact = start.low == start.high && bits <= 53;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const enclosure x = a[k];
    const enclosure y = b[k];
    total += low_bits(x) * low_bits(y);
    is_exact &= x.low == x.high && y.low == y.high;
  }
  const auto value = static_cast<double>(static_cast<std::int64_t>(total << (64 - bits)) >> (64 - bits));
  return is_exact ? exactly(value) : any_integer(bits, value);
}

/// Replaces a row by its softmax. Each step's result is rounded to `format`.
inline void softmax(std::span<enclosure> row, const float_format& format = f32_format) {
  enclosure peak = exactly(-infinity);
  for (const enclosure& each : row) peak = maximum(peak, each);
  bounded_sum sum;
  for (enclosure& each : row) sum.add(each = rounded(functions::exp(rounded(each - peak, format)), format));
  const enclosure total = rounded(sum.total(), format);
  for (enclosure& each : row) each = functions::fast_quotient(each, total, format);
}

}  // namespace pantile::detail::bounds
