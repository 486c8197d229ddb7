// Enclosures of the functions that a target approximates. The exact values come from the C library, in f64.
#pragma once

#include <pantile/check/bounds/enclosure.hpp>

#include <numbers>

namespace pantile::detail::bounds::functions {

/// No function on any target is stated to be further off than this.
inline constexpr double most_ulps = 8;

/// What a function may give whose exact result is `x`.
inline enclosure approximated(const enclosure& x, const float_format& format, double more_ulps = 0) {
  const float_format working = working_format(format);
  return rounded(flushed(rounded(widened(x, most_ulps + more_ulps, working), working), working), format);
}

/// For a monotonic function that gives NaN below `least`.
inline enclosure monotonic(double (*function)(double), const enclosure& x, double least = -infinity) {
  enclosure result = map_ends(x, function);
  if (x.low < least && x.high >= least) result.include(function(least));
  return result;
}

/// For sine and cosine, whose slope is at most 1.
inline enclosure wave(double (*function)(double), const enclosure& x) {
  enclosure result = map_ends(x, function);
  if (x.is_exact() || !x.has_numbers()) return result;
  // Between two ends, the curve lies within an eighth of the square of their distance from their chord.
  const double bulge = x.reaches_infinity() ? infinity : (x.high - x.low) * (x.high - x.low) / 8;
  if (bulge >= 2) return {result.value, -1, 1, result.may_be_nan};
  return {result.value, std::max(result.low - bulge, -1.0), std::min(result.high + bulge, 1.0), result.may_be_nan};
}

inline enclosure power(const enclosure& x, const enclosure& y) {
  const auto raise = [](double base, double exponent) { return std::pow(base, exponent); };
  const bool are_numbers = !x.may_be_nan && !y.may_be_nan;
  if ((x.is_exact() && y.is_exact()) || (are_numbers && !std::signbit(x.low))) return map_corners(x, y, raise);
  if (!are_numbers || !y.is_exact()) return anything(raise(x.value, y.value));
  enclosure result = map_corners(x, y, raise);
  if (x.contains(0)) result.include(raise(0.0, y.value)), result.include(raise(-0.0, y.value));
  result.may_be_nan |= std::trunc(y.value) != y.value;
  return result;
}

/// A fast exponential multiplies by log2(e) first, so its error grows with its argument.
inline double ulps_of_fast_exp(const enclosure& x) { return 1.5 * std::clamp(x.most_magnitude(), 0.0, 128.0); }

/// A fast division multiplies by a reciprocal, which may have been flushed to zero.
inline enclosure fast_quotient(const enclosure& x, const enclosure& y, const float_format& format = f32_format) {
  const float_format working = working_format(format);
  enclosure result = quotient_of(x, y);
  if (y.most_magnitude() >= 1 / working.least_normal) result.include(product_of(x, {0, -0.0, 0.0}));
  if (absolute(y).low < working.least_normal) result.include(quotient_of(x, flushed(y, working)));
  if (absolute(x).low < working.least_normal) result.include(quotient_of(flushed(x, working), y));
  return approximated(result, format);
}

// The rest are in f32, as the kernel language has them.

inline enclosure exp(const enclosure& x) {
  return approximated(monotonic(std::exp, x), f32_format, ulps_of_fast_exp(x));
}
inline enclosure tanh(const enclosure& x) { return approximated(monotonic(std::tanh, x), f32_format); }
inline enclosure sqrt(const enclosure& x) { return approximated(monotonic(std::sqrt, x, 0), f32_format); }
inline enclosure sigmoid(const enclosure& x) { return fast_quotient(exactly(1), exactly(1) + exp(-x)); }
inline enclosure silu(const enclosure& x) { return fast_quotient(x, exactly(1) + exp(-x)); }

/// x * (1 + s) / 2, where s is a function of an argument that took a few roundings to make.
inline enclosure gated(const enclosure& x, double (*s)(double), const enclosure& argument) {
  const enclosure share = sum_of(exactly(1), approximated(monotonic(s, widened(argument, 4, f32_format)), f32_format));
  return approximated(product_of(product_of(x, exactly(0.5)), share), f32_format);
}

inline enclosure gelu(const enclosure& x) { return gated(x, std::erf, quotient_of(x, exactly(std::numbers::sqrt2))); }

inline enclosure gelu_tanh(const enclosure& x) {
  return gated(x, std::tanh, map_ends(x, [](double each) {
                 return std::sqrt(2 / std::numbers::pi) * (each + (0.044715 * each * each * each));
               }));
}

}  // namespace pantile::detail::bounds::functions
