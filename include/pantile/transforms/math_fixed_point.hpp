// The exponential in 32-bit integers, for a target whose floats are library calls. It takes about 90 integer
// operations, where the usual expansion takes 24 such calls.
//
// A name's comment gives its format: Q18 is an unsigned number with 18 bits after the point.
#pragma once

#include <pantile/transforms/math_builder.hpp>

namespace pantile::detail::soft_math {

/// The upper half of an unsigned product, too small by at most 2.
inline value upper_product(const value& a, const value& b) {
  const value a_high = a >> 16;
  const value b_high = b >> 16;
  const value cross = (a_high * (b & 0xffff)) >> 16;
  const value other_cross = ((a & 0xffff) * b_high) >> 16;
  return (a_high * b_high) + cross + other_cross;
}

inline value smaller(const value& a, const value& b) { return value::binary<arith::MinSIOp>(a, b); }
inline value larger(const value& a, const value& b) { return value::binary<arith::MaxSIOp>(a, b); }

/// The f32 nearest to y * 2^(exponent - 126), for y in Q30 from 1 to just over 2. It may be subnormal or infinite.
inline value round_to_f32(const value& y, const value& exponent) {
  const value carry = y >> 31;
  const value below_field = exponent + carry;
  const value lost = larger(0 - below_field, 0);
  const value rounded = ((y >> smaller(carry + lost + 6, 31)) + 1) >> 1;
  // The leading bit of a normal number adds the missing one to its exponent's field.
  return smaller((larger(below_field, 0) << 23) + rounded, 0x7f800000);
}

/// e^x = 2^(k / 4) * e^r, with a whole k and r from 0 to 0.177.
inline value exp_in_fixed_point(const value& x) {
  const value bits = x.bits();
  const value is_negative = bits < 0;
  const value magnitude = bits & 0x7fffffff;
  // Beyond -105 and 89 the result is 0 and infinity.
  const value size = smaller(magnitude, is_negative.choose(value(0x42d20000).like(bits), 0x42b20000));
  const value field = size >> 23;
  const value significand = (size & 0x7fffff) | 0x800000;

  // |k| from |x| in Q9 and 4 / ln 2 in Q13. Both are too small, so a negative x rounds up by a little over one.
  const value rough = (significand >> smaller(141 - field, 31)) * 47274;
  const value steps = is_negative.choose(rough + 4260000, rough) >> 22;
  // Q34, where |x| and k * ln(2) / 4 both wrap and their small difference does not.
  const value wrapped = (significand << larger(field - 116, 0)) >> smaller(larger(116 - field, 0), 31);
  const value difference = wrapped - (steps * 2977044472.0);
  const value r = is_negative.choose(0 - difference, difference);
  const value k = is_negative.choose(0 - steps, steps) + 1024;

  // e^r - 1 = r + r^2 * (c2 + r * (c3 + r * (c4 + r * c5))), with c5 in Q22, c4 in Q20, c3 in Q18 and c2 in Q32.
  const value short_r = r >> 16;
  value series = ((short_r * 37895) >> 20) + 43562;
  series = ((short_r * series) >> 20) + 43693;
  series = ((short_r * series) >> 4) + 2147482689.0;
  const value excess = (upper_product(upper_product(series, r), r) >> 4) + (r >> 2);

  // The fourth roots of 1, 2, 4 and 8, in Q30.
  const value is_even = (k & 1).equals(0);
  const value lower = is_even.choose(value(1073741824).like(k), 1276901417);
  const value upper = is_even.choose(value(1518500250).like(k), 1805811301);
  const value root = (k & 2).equals(0).choose(lower, upper);
  const value y = upper_product(excess, root) + root;
  const value result = round_to_f32(y, (k >> 2) - 130);
  return (magnitude > 0x7f800000).choose(x, result.as_float());
}

}  // namespace pantile::detail::soft_math
