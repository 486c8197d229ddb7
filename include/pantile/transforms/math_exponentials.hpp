// The exponential of an f32, and the functions that are made from it. Each writes e^x as 2^n * e^r, with a whole n and
// |r| <= ln(2) / 2, and takes e^r from a polynomial.
#pragma once

#include <pantile/transforms/math_fixed_point.hpp>

#include <numbers>

namespace pantile::detail::soft_math {

/// ln 2 in two parts. The first has 15 bits, so its product with any exponent is exact.
inline constexpr double ln2_high = static_cast<int>(std::numbers::ln2 * 0x1p15) / 0x1p15;
inline constexpr double ln2_low = std::numbers::ln2 - ln2_high;

/// Beyond this, e^x is 0 or infinite.
inline constexpr double exp_limit = 150;

/// A whole number n from -252 to 254. Adding 1.5 * 2^23 to a float rounds it to a whole number, and leaves that in the
/// low bits of the sum, from where it can be shifted into a float's exponent.
class binary_exponent {
 public:
  /// The whole number nearest to x * scale.
  binary_exponent(const value& x, double scale) : sum_(multiply_add(x, scale, offset)), whole_(sum_ - offset) {}

  [[nodiscard]] const value& whole() const { return whole_; }

  /// 2^(n + extra), which must be a normal float.
  [[nodiscard]] value power(int extra = 0) const { return ((sum_.bits() + (extra - 127)) << 23).as_float(); }

  /// x * 2^n. Each of two factors takes half of n, so the result may be subnormal or infinite, and is rounded once.
  [[nodiscard]] value scale(const value& x) const {
    const value bits = sum_.bits();
    const value half = (bits << 22) & 0x7f800000;
    const value partly = x * half.as_float();
    return partly * ((bits << 23) - half).as_float();
  }

 private:
  static constexpr double offset = 0x1.8p23 + (2 * 127);
  value sum_;
  value whole_;
};

struct reduced_argument {
  explicit reduced_argument(const value& x)
      : n(x, std::numbers::log2e), exact_part(multiply_add(n.whole(), -ln2_high, x)) {}

  [[nodiscard]] value r() const { return multiply_add(n.whole(), -ln2_low, exact_part); }

  binary_exponent n;
  value exact_part;
};

/// e^r for |r| <= ln(2) / 2.
inline value exp_of_reduced(const value& r) {
  return polynomial(r, {1, 1, 0.49999994, 0.166665211, 0.0416682735, 0.00836868025, 0.00138200994});
}

/// e^r - 1 - r for the same range.
inline value exp_beyond_linear(const value& r) {
  const value square = r * r;
  return square * polynomial(r, {0.5, 0.166666657, 0.0416664928, 0.00833354425, 0.00139323343, 0.000197633621});
}

/// e^x for |x| <= 87.
inline value exp_of_moderate(const value& x) {
  if (!x.features().has_fma) return exp_in_fixed_point(x);
  const reduced_argument reduced(x);
  const value power = exp_of_reduced(reduced.r());
  return power * reduced.n.power();
}

/// The hardware's 2^x, which may flush a subnormal result to zero.
inline value approximate_exp2(const value& x) { return x.make<mlir::math::Exp2Op>(x.get()); }

inline value exp(const value& x) {
  if (!x.features().has_fma) return exp_in_fixed_point(x);
  if (!x.features().has_accurate_exp2) {
    const reduced_argument reduced(clamp(x, -exp_limit, exp_limit));
    return reduced.n.scale(exp_of_reduced(reduced.r()));
  }
  // Rounding x * log2(e) would cost up to 60 ulp, so the hardware gets only what remains of it after n. Since n stops
  // at the ends of the normal range, that remainder also carries any overflow or underflow.
  constexpr double offset = 0x1.8p23 + 127;
  const double_word log2e = split(std::numbers::log2e);
  const value sum = multiply_add(clamp(x, -87, 88), log2e.high, offset);
  const value power = approximate_exp2(multiply_add(x, log2e.low, multiply_add(x, log2e.high, offset - sum)));
  return power * (sum.bits() << 23).as_float();
}

/// A processor takes many times as long over a subnormal product, and activations of large numbers are full of those.
inline value exp_without_subnormals(const value& x) {
  if (!x.features().has_fma) return exp(x);
  constexpr double least = -87.33654;
  const reduced_argument reduced(clamp(x, least, exp_limit));
  const value power = reduced.n.scale(exp_of_reduced(reduced.r()));
  return (x < least).choose(0, power);
}

/// The error before the last rounding is below half an ulp, so a result that a float can hold is exact.
inline value exp(const double_word& x) {
  const reduced_argument reduced(clamp(x.high, -exp_limit, exp_limit));
  const value low = (abs(x.high) < exp_limit).choose(x.low, 0);
  const double_word r = two_sum(reduced.exact_part, multiply_add(reduced.n.whole(), -ln2_low, low));
  const double_word linear = fast_two_sum(1, r.high);
  const value small = multiply_add(r.low, linear.high, linear.low);
  return reduced.n.scale(linear.high + (small + exp_beyond_linear(r.high)));
}

/// It is exact for a whole x.
inline value exp2(const value& x) {
  const value bounded = clamp(x, -200, 200);
  const binary_exponent n(bounded, 1);
  // 2^r for |r| <= 1/2.
  return n.scale(polynomial(bounded - n.whole(), {1, std::numbers::ln2, 0.240226477, 0.0555035956, 0.00961849932,
                                                  0.00133909704, 0.000153293106}));
}

inline value expm1(const value& x) {
  // 2^n * e^r - 1 is computed at half its size, since n may be 128.
  const reduced_argument reduced(clamp(x, -20, 89));
  const value r = reduced.r();
  const value half = reduced.n.power(-1);
  const value linear = multiply_add(half, r, half - 0.5);
  const value result = multiply_add(half, exp_beyond_linear(r), linear) * 2;
  return (abs(x) < 0x1p-30).choose(x, result);
}

inline value tanh(const value& x) {
  const value size = at_most(abs(x), 10);
  // (tanh(x) - x) / x^3 in x^2, up to x = 0.625.
  const value square = size * size;
  const value series = polynomial(square, {-0.333332807, 0.133314088, -0.0537369177, 0.0206298362, -0.00569446804});
  const value near_zero = multiply_add(size * square, series, size);
  // Beyond that it is 1 - 2t / (1 + t) with t = e^(-2x), and a polynomial for -2 / (1 + t) saves the division.
  const value t = exp_of_moderate(size * -2);
  const value near_one =
      multiply_add(t, polynomial(t, {-1.99999583, 1.99972177, -1.99368465, 1.93224001, -1.61493003, 0.80667603}), 1);
  const value magnitude = (size < 0.625).choose(near_zero, near_one);
  return with_sign(magnitude, sign_bit(x));
}

/// For |x| <= 0.92. The polynomial is erf(x) / x - 1 in x^2.
inline value erf_near_zero(const value& x) {
  return multiply_add(
      x, polynomial(x * x, {0.128379151, -0.376125008, 0.112818778, -0.0267686192, 0.00499591883, -0.000600414991}), x);
}

inline value erf(const value& x) {
  const value size = at_most(abs(x), 4);
  const value near_zero = erf_near_zero(size);
  // log(erfc(x)) / x + 1, from 0.92 to 4.
  const value slope =
      polynomial(size, {-0.128514364, -0.635718286, -0.105261907, 0.022890022, -0.00321497885, 0.000213988358});
  const value near_one = 1 - exp_of_moderate(multiply_add(size, slope, -size));
  const value magnitude = (size < 0.92).choose(near_zero, near_one);
  return with_sign(magnitude, sign_bit(x));
}

inline value erfc(const value& x) {
  const value size = at_most(abs(x), 10.1);
  // erfc(x) * e^(x^2) * (1 + 2x) - 1 is smooth in (x - 2) / (x + 2), from x = 0 to where erfc underflows.
  const value below = size - 2;
  const value excess =
      polynomial(below / (size + 2), {0.276978403, -0.0927638486, -0.166031435, 0.164053813, -0.054205209,
                                      -0.00805483386, 0.00863628741, 0.00130904617, -0.00123587204, -0.000401984958});
  const double_word square = two_product(size, size);
  const reduced_argument reduced(-square.high);
  const value power = exp_of_reduced(reduced.r() - square.low);
  const value numerator = multiply_add(power, excess, power);
  const value tail = reduced.n.scale(numerator / multiply_add(size, 2, 1));
  const value near_zero = 1 - erf_near_zero(size);
  const value of_size = (size < 0.5).choose(near_zero, tail);
  const value reflected = 2 - of_size;
  return (x < 0).choose(reflected, of_size);
}

}  // namespace pantile::detail::soft_math
