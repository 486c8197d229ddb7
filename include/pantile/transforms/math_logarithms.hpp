// The logarithms of an f32, and its powers. Each writes x as 2^e * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
#pragma once

#include <pantile/transforms/math_exponentials.hpp>

namespace pantile::detail::soft_math {

struct exponent_and_fraction {
  value e;
  value f;
};

/// For a positive, finite x. It may be subnormal.
inline exponent_and_fraction decompose(const value& x) {
  constexpr double one = 0x3f800000;
  constexpr double root_of_half = 0x3f3504f3;
  const value is_subnormal = x < 0x1p-126;
  const value shifted = is_subnormal.choose(x * 0x1p23, x).bits() + (one - root_of_half);
  const value biased = (shifted >> 23).to_f32();
  return {biased - is_subnormal.choose(value(127 + 23).like(x), 127),
          ((shifted & 0x7fffff) + root_of_half).as_float() - 1};
}

/// `logarithm` where x is positive and finite, and elsewhere what a logarithm of any base gives.
inline value with_log_limits(const value& x, const value& logarithm) {
  const value of_positive = (x < infinity).choose(logarithm, x);
  const value of_others = x.equals(0).choose(value(-infinity).like(x), not_a_number);
  return (x > 0).choose(of_positive, of_others);
}

/// log(1 + f) - f.
inline value log_beyond_linear(const value& f) {
  const value square = f * f;
  return square * polynomial(f, {-0.499999881, 0.333333254, -0.250016004, 0.20002, -0.166087627, 0.14181219,
                                 -0.132446885, 0.129084989, -0.0762286186});
}

inline value log_of_parts(const value& e, const value& f, const value& correction) {
  return multiply_add(e, ln2_high, f + multiply_add(e, ln2_low, correction));
}

inline value log(const value& x) {
  const auto [e, f] = decompose(x);
  return with_log_limits(x, log_of_parts(e, f, log_beyond_linear(f)));
}

/// It is exact for a power of two.
inline value log2(const value& x) {
  const auto [e, f] = decompose(x);
  const double_word log2e = split(std::numbers::log2e);
  const value small = multiply_add(f, log2e.low, log_beyond_linear(f) * log2e.high);
  return with_log_limits(x, e + multiply_add(f, log2e.high, small));
}

inline value log1p(const value& x) {
  // What rounding takes from 1 + x adds its share of that sum to the logarithm.
  const double_word sum = two_sum(x, 1);
  const auto [e, f] = decompose(sum.high);
  const value lost = sum.low / sum.high;
  const value result = with_log_limits(sum.high, log_of_parts(e, f, log_beyond_linear(f) + lost));
  return (abs(x) < 0x1p-30).choose(x, result);
}

/// To about 33 bits, for a positive, finite x. With s = f / (2 + f), log(1 + f) is 2s + 2s^3 / 3 + 2s^5 / 5 + ...
inline double_word extended_log(const value& x) {
  const auto [e, f] = decompose(x);
  const double_word divisor = fast_two_sum(2, f);
  const value quotient = f / divisor.high;
  const double_word product = two_product(quotient, divisor.high);
  const value residual = multiply_add(quotient, -divisor.low, (f - product.high) - product.low);
  // 1 / (2 + f) is (1 - s) / 2.
  const double_word s{quotient, residual * multiply_add(quotient, -0.5, 0.5)};
  const double_word square = s * s;
  const double_word two_thirds = split(2.0 / 3);
  const value series = polynomial(square.high, {0.400001526, 0.285470933, 0.234195113});
  const double_word factor = fast_two_sum(two_thirds.high, multiply_add(square.high, series, two_thirds.low));
  const double_word higher_terms = s * square * factor;
  const double_word of_fraction = double_word{s.high * 2, s.low * 2} + higher_terms;
  return double_word{e * ln2_high, e * ln2_low} + of_fraction;
}

/// It is exact for a power of ten.
inline value log10(const value& x) {
  const double_word result = extended_log(x) * split(std::numbers::log10e);
  return with_log_limits(x, result.high + result.low);
}

/// Whether x >= 0 is not whole. Floats from 2^23 on are whole, and adding 2^23 rounds any other.
inline value has_fraction(const value& x) {
  const value changes = ((x + 0x1p23) - 0x1p23).differs(x);
  return changes & (x < 0x1p23);
}

/// As C's powf. A result that a float can hold is exact.
inline value pow(const value& x, const value& y) {
  const value size = abs(x);
  const double_word logarithm = extended_log(size);
  // No logarithm but 0 is below 2^-25, so a larger exponent would change nothing.
  value result = exp(logarithm * double_word{clamp(y, -0x1p40, 0x1p40), 0});
  // Of 0, infinity and NaN, a power is the number itself or its reciprocal. The last factor only passes on a NaN in y.
  const value exponent_size = abs(y);
  const value inverted = size.equals(0).choose(infinity, size.equals(infinity).choose(0, size));
  const value of_limit = (y < 0).choose(inverted, size) * clamp(exponent_size, 1, 2);
  const value is_positive = size > 0;
  result = (is_positive & (size < infinity)).choose(result, of_limit);

  const value is_fractional = has_fraction(exponent_size);
  const value is_odd = has_fraction(is_fractional.choose(0, exponent_size * 0.5));
  result = with_sign(result, is_odd.choose(sign_bit(x), 0));
  const value is_negative = x < 0;
  result = (is_negative & is_fractional & (size < infinity)).choose(not_a_number, result);
  const value is_one = x.equals(1);
  return (is_one | y.equals(0)).choose(1, result);
}

}  // namespace pantile::detail::soft_math
