// The correctly rounded fma and square root of f32, for a target that has no instruction for them.
#pragma once

#include <pantile/transforms/math_builder.hpp>

namespace pantile::detail::soft_math {

/// In f64 the product is exact. The sum is rounded to odd there: an inexact one gets a last bit of 1, so that rounding
/// it again to f32 cannot take it for a tie. The tests are on integers, as the AIE cannot compare f64.
inline value fma(const value& a, const value& b, const value& c) {
  const value first = a.widened();
  const value product = first * b.widened();
  const double_word sum = two_sum(product, c.widened());
  const value bits = sum.high.bits();
  const value error = sum.low.bits();
  const value is_finite = ((bits >> 52) & 0x7ff).differs(0x7ff);
  const value towards_zero = bits - ((bits ^ error) >> 63);
  const value odd = towards_zero | 1;
  return (is_finite & (error << 1).differs(0)).choose(odd, bits).as_float().narrowed();
}

/// Heron's iteration comes within an ulp, and the exact remainder, which fits in 32 bits, decides the last bit.
inline value sqrt(const value& x) {
  const value is_subnormal = x < 0x1p-126;
  const value bits = is_subnormal.choose(x * 0x1p24, x).bits();
  const value twice_exponent = (bits >> 23) + 127;
  const value is_odd = twice_exponent & 1;
  const value fraction = bits & 0x7fffff;
  const value from_1_to_4 = (fraction | ((is_odd + 127) << 23)).as_float();
  value estimate = multiply_add(from_1_to_4, 0.343, 0.686);
  for (int step = 0; step < 3; ++step) estimate = (estimate + (from_1_to_4 / estimate)) * 0.5;

  // As integers with the point after the first of 24 bits, root + 1/2 squares to root^2 + root + 1/4.
  value root = estimate.bits() - 0x3f000000;
  const value significand = fraction | 0x800000;
  const value radicand = significand << (is_odd + 23);
  const value remainder = radicand - (root * root);
  const value is_too_small = remainder > root;
  const value is_too_large = remainder + root < 1;
  root = root + is_too_small.choose(1, is_too_large.choose(value(-1).like(root), 0));
  const value scaled = (root + (((twice_exponent >> 1) - 1) << 23)).as_float();
  const value result = is_subnormal.choose(scaled * 0x1p-12, scaled);
  const value of_others = (x < 0).choose(not_a_number, x);
  const value is_positive = x > 0;
  return (is_positive & (x < infinity)).choose(result, of_others);
}

/// The nearest whole number, with ties to even. From 2^23 on a float has no fraction, so the sum drops it.
inline value round_to_even(const value& x) {
  const value size = abs(x);
  const value whole = (size + 0x1p23) - 0x1p23;
  const value rounded = (size < 0x1p23).choose(whole, size);
  return with_sign(rounded, sign_bit(x));
}

inline value floor(const value& x) {
  const value nearest = round_to_even(x);
  const value below = nearest - 1;
  return (nearest > x).choose(below, nearest);
}

}  // namespace pantile::detail::soft_math
