// Interval arithmetic on what a correct program may compute. An enclosure holds every result that is legal for one
// element, and beside them the nominal one:
//
//   enclosure x = exactly(0.1F) * exactly(3);  // One number, since IEEE 754 leaves no choice.
//   x = functions::exp(x);                     // A few ulp to each side of exp(0.3).
//
// Rounding is monotonic, so rounding both ends of an interval encloses the roundings of all between them. That also
// gives overflow and underflow their exact places. This folder shares no arithmetic with the compiler or the models.
#pragma once

#include <pantile/core/element.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

namespace pantile::detail::bounds {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct float_format {
  double roundoff = 0;  ///< The largest relative error of one rounding, which is half an ulp of 1.
  double least_normal = 0;
  double largest = 0;
  bool operator==(const float_format&) const = default;

  /// To nearest, with ties to even.
  [[nodiscard]] double round(double x) const {
    if (roundoff <= 0x1p-53 || x != x) return x;
    constexpr std::uint64_t exponent_bits = std::uint64_t{0x7ff} << 52U;
    const double size = std::min(std::fabs(x), 2 * largest);
    const auto power = std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) & exponent_bits);
    // Beside this number, a double has just the bits that the format keeps.
    const double shifter = std::max(power, least_normal) * roundoff * 0x1p53;
    const double result = (size + shifter) - shifter;
    return std::copysign(result > largest ? infinity : result, x);
  }
};

inline constexpr float_format e4m3_format{0x1p-4, 0x1p-6, 448};  ///< It has NaN in the place of an infinity.
inline constexpr float_format e5m2_format{0x1p-3, 0x1p-14, 57344};
inline constexpr float_format f16_format{0x1p-11, 0x1p-14, 0x1.ffcp15};
inline constexpr float_format bf16_format{0x1p-8, 0x1p-126, 0x1.fep127};
inline constexpr float_format f32_format{0x1p-24, 0x1p-126, 0x1.fffffep127};
inline constexpr float_format f64_format{0x1p-53, 0x1p-1022, std::numeric_limits<double>::max()};

constexpr float_format format_of(element type) {
  return type == element::f16 ? f16_format : type == element::bf16 ? bf16_format : f32_format;
}

/// Functions and sums of halves are computed in f32.
constexpr float_format working_format(const float_format& format) { return format == f64_format ? format : f32_format; }

struct enclosure {
  /// The program as it is written, computed in f64 and rounded to its types.
  double value = 0;
  /// The ends are included, and -0 lies below +0. With `low` above `high` there is no number at all.
  double low = infinity;
  double high = -infinity;
  bool may_be_nan = false;

  [[nodiscard]] bool has_numbers() const { return low <= high; }
  [[nodiscard]] bool is_one_number() const { return low == high && std::signbit(low) == std::signbit(high); }
  [[nodiscard]] bool is_exact() const { return may_be_nan ? !has_numbers() : is_one_number(); }
  [[nodiscard]] bool contains(double x) const { return x != x ? may_be_nan : low <= x && x <= high; }
  [[nodiscard]] bool reaches_infinity() const { return low == -infinity || high == infinity; }
  [[nodiscard]] bool has_both_signs() const { return std::signbit(low) && !std::signbit(high); }
  [[nodiscard]] double most_magnitude() const { return std::max(-low, high); }

  void include(double x) {
    may_be_nan |= x != x;
    if (x < low || (x == low && std::signbit(x))) low = x;
    if (x > high || (x == high && !std::signbit(x))) high = x;
  }

  void include(const enclosure& other) {
    may_be_nan |= other.may_be_nan;
    if (other.has_numbers()) include(other.low), include(other.high);
  }
};

inline enclosure exactly(double x) { return x != x ? enclosure{x, infinity, -infinity, true} : enclosure{x, x, x}; }

/// Says nothing.
inline enclosure anything(double value = not_a_number) { return {value, -infinity, infinity, true}; }

/// For a function that only rises or only falls.
template <class Function>
enclosure map_ends(const enclosure& x, const Function& function) {
  enclosure result{.value = function(x.value), .may_be_nan = x.may_be_nan};
  if (x.is_exact()) return exactly(result.value);
  if (x.has_numbers()) result.include(function(x.low)), result.include(function(x.high));
  return result;
}

/// For a function that is monotonic in each argument while the other is held.
template <class Function>
enclosure map_corners(const enclosure& x, const enclosure& y, const Function& function) {
  enclosure result{.value = function(x.value, y.value), .may_be_nan = x.may_be_nan || y.may_be_nan};
  if (x.is_exact() && y.is_exact()) return exactly(result.value);
  if (!x.has_numbers() || !y.has_numbers()) return result;
  for (const double left : {x.low, x.high}) {
    result.include(function(left, y.low));
    result.include(function(left, y.high));
  }
  return result;
}

inline enclosure rounded(const enclosure& x, const float_format& format) {
  return map_ends(x, [&](double each) { return format.round(each); });
}

/// Moves each end outwards by a share of itself, and by as many steps of the subnormals. No end changes its sign.
inline enclosure widened(enclosure x, double ulps, const float_format& format) {
  const auto moved = [&](double end, double direction) {
    if (!std::isfinite(end)) return end;
    const double next = end + (direction * 2 * ulps * format.roundoff * std::max(std::fabs(end), format.least_normal));
    return std::signbit(next) == std::signbit(end) ? next : std::copysign(0.0, end);
  };
  return {x.value, moved(x.low, -1), moved(x.high, 1), x.may_be_nan};
}

/// For an instruction that may take a subnormal as zero.
inline enclosure flushed(enclosure x, const float_format& format) {
  if (std::fabs(x.low) < format.least_normal) x.include(std::copysign(0.0, x.low));
  if (std::fabs(x.high) < format.least_normal) x.include(std::copysign(0.0, x.high));
  return x;
}

inline enclosure operator-(const enclosure& x) { return {-x.value, -x.high, -x.low, x.may_be_nan}; }

inline enclosure absolute(const enclosure& x) {
  enclosure result = map_ends(x, [](double each) { return std::fabs(each); });
  if (x.has_both_signs()) result.include(0.0);
  return result;
}

// The next four do not round.

inline enclosure sum_of(const enclosure& x, const enclosure& y) { return map_corners(x, y, std::plus()); }

inline enclosure product_of(const enclosure& x, const enclosure& y) {
  enclosure result = map_corners(x, y, std::multiplies());
  if ((x.contains(0) && y.reaches_infinity()) || (y.contains(0) && x.reaches_infinity())) {
    result.may_be_nan = true;
    if (!x.is_exact() || !y.is_exact()) result.include(0.0), result.include(-0.0);
  }
  return result;
}

inline enclosure square_of(const enclosure& x) {
  return map_ends(absolute(x), [](double each) { return each * each; });
}

inline enclosure quotient_of(const enclosure& x, const enclosure& y) {
  enclosure result = map_corners(x, y, std::divides());
  if (y.has_both_signs() && x.has_numbers()) result.include(-infinity), result.include(infinity);
  if (x.has_both_signs() && y.reaches_infinity()) result.include(0.0), result.include(-0.0);
  result.may_be_nan |= x.contains(0) && y.contains(0);
  return result;
}

/// Passes a NaN on. Of two zeros it may give either.
inline enclosure maximum(const enclosure& x, const enclosure& y) {
  enclosure result = map_corners(x, y, [](double a, double b) { return a != a || a > b ? a : b; });
  if (x.contains(0) && y.contains(0)) {
    for (const double end : {x.low, y.low}) result.include(end == 0 ? end : -0.0);
    for (const double end : {x.high, y.high}) result.include(end);
  }
  return result;
}

inline enclosure minimum(const enclosure& x, const enclosure& y) { return -maximum(-x, -y); }

/// The maximum that prefers a number to a NaN.
inline enclosure maximum_of_numbers(const enclosure& x, const enclosure& y) {
  enclosure result = maximum(x, y);
  if (x.may_be_nan) result.include(y);
  if (y.may_be_nan) result.include(x);
  return {std::fmax(x.value, y.value), result.low, result.high, x.may_be_nan && y.may_be_nan};
}

/// Which relations of two numbers make a comparison true.
struct relations {
  bool less = false;
  bool equal = false;
  bool greater = false;
  bool unordered = false;
};

/// Gives 0 for false and -1 for true, as a signed integer of one bit does, or both if it may fall either way.
inline enclosure compared(const enclosure& x, const enclosure& y, const relations& holds) {
  const auto truth = [](bool is_true) { return is_true ? -1.0 : 0.0; };
  enclosure result{truth(x.value < y.value    ? holds.less
                         : x.value == y.value ? holds.equal
                         : x.value > y.value  ? holds.greater
                                              : holds.unordered)};
  if (x.may_be_nan || y.may_be_nan) result.include(truth(holds.unordered));
  if (!x.has_numbers() || !y.has_numbers()) return result;
  if (x.low < y.high) result.include(truth(holds.less));
  if (x.low <= y.high && y.low <= x.high) result.include(truth(holds.equal));
  if (x.high > y.low) result.include(truth(holds.greater));
  return result;
}

inline enclosure selected(const enclosure& condition, const enclosure& chosen, const enclosure& otherwise) {
  enclosure result = condition.value != 0 ? chosen : otherwise;
  if (condition.low != condition.high) result.include(condition.value != 0 ? otherwise : chosen);
  return result;
}

// The operators are those of f32.
inline enclosure operator+(const enclosure& x, const enclosure& y) { return rounded(sum_of(x, y), f32_format); }
inline enclosure operator-(const enclosure& x, const enclosure& y) { return x + -y; }
inline enclosure operator*(const enclosure& x, const enclosure& y) { return rounded(product_of(x, y), f32_format); }

// Integers are held with their sign extended. Those of 64 bits are exact up to 2^53.

inline enclosure any_integer(int bits, double value = 0) {
  return {value, -std::ldexp(1, bits - 1), std::ldexp(1, bits - 1) - 1};
}

/// Keeps the low bits of an integer.
inline enclosure wrapped(const enclosure& x, int bits) {
  const enclosure all = any_integer(bits);
  if (x.low >= all.low && x.high <= all.high) return {x.value + 0, x.low + 0, x.high + 0};
  const auto excess = [&](double each) { return 2 * all.low * std::floor((each - all.low) / (-2 * all.low)); };
  const double value = x.value + excess(x.value);
  if (excess(x.low) != excess(x.high) || x.most_magnitude() > 0x1p53) return any_integer(bits, value);
  return {value, x.low + excess(x.low), x.high + excess(x.low)};
}

inline enclosure as_unsigned(const enclosure& x, int bits) {
  const double count = std::ldexp(1, bits);
  if (x.low < 0 && x.high >= 0) return {x.value < 0 ? x.value + count : x.value, 0, count - 1};
  return map_ends(x, [&](double each) { return each < 0 ? each + count : each; });
}

/// What is left of a result once it is stored as `type`.
inline enclosure stored_as(const enclosure& x, element type) {
  if (is_floating(type)) return rounded(x, format_of(type));
  const int bits = 8 * bytes_of(type);
  return is_unsigned(type) ? as_unsigned(wrapped(x, bits), bits) : wrapped(x, bits);
}

}  // namespace pantile::detail::bounds
