// f32 and f16 arithmetic that a core lacks, in integer ops and f32 additions. Each gives what IEEE 754 specifies, so a
// value has the same bits whether a vector or a scalar computes it. None depends on the core's rounding mode, and none
// hands the adder a subnormal.
#pragma once

#include <pantile/loops/vector_loops.hpp>
#include <pantile/targets/aie/integer_expansions.hpp>

namespace pantile::detail::aie::expansion {

inline constexpr double infinity_bits = 0x7f800000;
inline constexpr double nan_bits = 0x7fc00000;
/// The lowest bit of the exponent's field, and the leading bit of a significand.
inline constexpr double leading_bit = 0x800000;
/// Of 2^23. Below this float's exponent, a whole number lies in the fraction as it is.
inline constexpr double whole_number_bits = 0x4b000000;

inline value magnitude_of(const value& x) { return x.bits() & magnitude_mask; }
inline value is_nan(const value& x) { return magnitude_of(x) > infinity_bits; }

/// Maps a float's bits to an integer that orders alike, with -0 below 0, and back.
inline value order_key(const value& bits) { return (bits < 0).choose(magnitude_mask - bits, bits); }

/// A NaN wins if `keeps_nan`, and loses otherwise.
inline value extreme(const value& a, const value& b, bool is_maximum, bool keeps_nan) {
  const value a_key = order_key(a.bits());
  const value b_key = order_key(b.bits());
  const value of_numbers = (is_maximum ? a_key > b_key : a_key < b_key).choose(a, b);
  const value unless_first = is_nan(b).choose(keeps_nan ? b : a, of_numbers);
  return is_nan(a).choose(keeps_nan ? a : b, unless_first);
}

/// Of a vector's lanes. A NaN gets the winning key, which maps back to a NaN.
inline value extreme_lane(const value& x, bool is_maximum) {
  using enum mlir::vector::CombiningKind;
  const value keys = is_nan(x).choose(is_maximum ? magnitude_mask : sign_mask, order_key(x.bits()));
  return order_key(x.make<mlir::vector::ReductionOp>(is_maximum ? MAXSI : MINSI, keys.get())).as_float();
}

inline value compare(arith::CmpFPredicate predicate, const value& a, const value& b) {
  // Here both zeros have the key 0.
  const auto key = [](const value& x) { return (x.bits() < 0).choose(sign_mask - x.bits(), x.bits()); };
  const auto holds_for = [&](float left, float right) {
    return value(arith::applyCmpPredicate(predicate, llvm::APFloat(left), llvm::APFloat(right)) ? 1 : 0).like(a.bits());
  };
  const value a_key = key(a);
  const value b_key = key(b);
  const value unless_less = (a_key > b_key).choose(holds_for(1, 0), holds_for(0, 0));
  const value of_numbers = (a_key < b_key).choose(holds_for(0, 1), unless_less);
  const value a_size = magnitude_of(a);
  const value is_unordered = larger(a_size, magnitude_of(b)) > infinity_bits;
  return is_unordered.choose(holds_for(NAN, 0), of_numbers).differs(0);
}

/// A finite number that is not zero, as significand * 2^(exponent - 150). A subnormal's exponent is 0 or less.
struct unpacked {
  explicit unpacked(const value& magnitude)
      : normal(
            (magnitude < leading_bit)
                .choose(((magnitude | whole_number_bits).as_float() - 0x1p23).bits() - (149 * leading_bit), magnitude)),
        significand((normal & (leading_bit - 1)) | leading_bit),
        exponent(shift_right_signed(normal, 23)) {}

  value normal;
  value significand;
  value exponent;
};

/// The bits of the f32 nearest to y * 2^(exponent - 153). The leading bit of y is bit 26, and its last bit is set if
/// anything was lost below.
inline value round_and_pack(const value& y, const value& exponent) {
  const value field = (smaller(larger(exponent, -30), 254) - 1) * leading_bit;
  const value truncated = y >> 3;
  const value normal = field + ((y + 3 + (truncated & 1)) >> 3);
  // A subnormal is a whole number of 2^-149, to which the adder rounds. It sees a tie where the lost bits break one.
  const value units = (field + (149 * leading_bit) + truncated).as_float();
  const value sum = units + 0x1p23;
  const value is_tie = (units - (sum - 0x1p23)).bits().equals(0x3f000000);
  const value subnormal = sum.bits() - whole_number_bits + is_tie.choose(smaller(y & 7, 1), 0);
  return (exponent > 254).choose(infinity_bits, (exponent > 0).choose(normal, subnormal));
}

inline value with_sign_of_product(const value& magnitude, const value& a, const value& b) {
  const value sign = (a.bits() + (b.bits() & sign_mask)) & sign_mask;
  return (magnitude | sign).as_float();
}

inline value multiply(const value& a, const value& b) {
  const value a_size = magnitude_of(a);
  const value b_size = magnitude_of(b);
  const unpacked x(a_size);
  const unpacked y(b_size);
  const std::array halves{x.significand >> 12, x.significand & 0xfff, y.significand >> 12, y.significand & 0xfff};
  const auto& [x_high, x_low, y_high, y_low] = halves;
  const value low = x_low * y_low;
  value middle = (low >> 12) + (x_high * y_low);
  middle = middle + (x_low * y_high);
  const value high = (middle >> 12) + (x_high * y_high);
  const value upper = (high << 3) + ((middle & 0xfff) >> 9);
  const value is_short = upper < 0x4000000;
  const value sticky = smaller((middle & 0x1ff) | (low & 0xfff), 1);
  const value exponent = x.exponent + y.exponent - is_short.choose(value(127).like(upper), 126);
  const value finite = round_and_pack(is_short.choose(upper + upper, upper) | sticky, exponent);
  const value has_zero = smaller(a_size, b_size).equals(0);
  const value largest = larger(a_size, b_size);
  const value of_special = has_zero.choose(nan_bits, (largest > infinity_bits).choose(nan_bits, largest));
  return with_sign_of_product((largest < infinity_bits).choose(has_zero.choose(0, finite), of_special), a, b);
}

/// By long division, one bit of the quotient in each trip of a loop.
inline value divide(soft_math::context& owner, const value& a, const value& b) {
  const value a_size = magnitude_of(a);
  const value b_size = magnitude_of(b);
  const unpacked x(a_size);
  const unpacked y(b_size);
  const value is_short = x.significand < y.significand;
  const value start = is_short.choose(x.significand + x.significand, x.significand);
  const auto step = [&](scalar /*bit*/, const loops::registers& carried) {
    const value remainder(owner, carried[0]);
    const value doubled = value(owner, carried[1]) << 1;
    const value falls_short = remainder < y.significand;
    return loops::registers{(falls_short.choose(remainder, remainder - y.significand) << 1).get(),
                            falls_short.choose(doubled, doubled + 1).get()};
  };
  const loops::registers last =
      loops::emit_loop(owner.ops, {owner.ops, owner.ops.getIndexType(), 0}, {owner.ops, owner.ops.getIndexType(), 27},
                       1, {start.get(), value(0).like(start).get()}, step);
  const value exponent = x.exponent - y.exponent + is_short.choose(value(126).like(start), 127);
  value result = round_and_pack(value(owner, last[1]) | smaller({owner, last[0]}, 1), exponent);
  result = smaller(a_size, infinity_bits - b_size).equals(0).choose(0, result);
  // What would be 0 and infinite at once is 0 / 0, or the quotient of two infinities.
  const value is_infinite = smaller(b_size, infinity_bits - a_size).equals(0);
  result = is_infinite.choose(a_size.equals(b_size).choose(value(nan_bits).like(result), infinity_bits), result);
  return with_sign_of_product((larger(a_size, b_size) > infinity_bits).choose(nan_bits, result), a, b);
}

/// Each half of an i32 converts exactly, and their sum rounds once.
inline value integer_to_f32(const value& x, bool is_signed) {
  constexpr std::int64_t short_limit = 1 << 22;
  if (value_range(x).is_within(is_signed ? -short_limit : 0, short_limit))
    return (x + 0x4b400000).as_float() - 0x1.8p23;
  const value upper = (is_signed ? x + sign_mask : x) >> 16;
  const value high = (upper | 0x53000000).as_float() - (is_signed ? 0x1p39 + 0x1p31 : 0x1p39);
  return high + (((x & 0xffff) | whole_number_bits).as_float() - 0x1p23);
}

/// The bits of the nearest bf16, in the upper half of an i32.
inline value round_to_bf16(const value& x) {
  const value bits = x.bits();
  const value rounded = bits + 0x7fff + smaller(bits & 0x10000, 1);
  return is_nan(x).choose(nan_bits, rounded) & -65536;
}

/// From the bits of an f16, in the lower half of an i32.
inline value f16_to_f32(const value& half) {
  const value moved = (half & 0x7fff) << 13;
  const value normal = moved + (112 * leading_bit);
  const value subnormal = ((normal + leading_bit).as_float() - 0x1p-14).bits();
  const value finite = (moved < leading_bit).choose(subnormal, normal);
  const value size = (moved < 31 * leading_bit).choose(finite, moved | infinity_bits);
  return (half & 0x8000).equals(0).choose(size, size | sign_mask).as_float();
}

/// To the bits of an f16, extended with their sign.
inline value f32_to_f16(const value& x) {
  const value size = magnitude_of(x);
  const value normal = (size + (0xfff - (112 * leading_bit)) + smaller(size & 0x2000, 1)) >> 13;
  // The last bit of 1/2 is worth 2^-24, as is that of a subnormal f16.
  const value subnormal = (larger(size, leading_bit).as_float() + 0.5).bits() - 0x3f000000;
  const value number = (size < 113 * leading_bit).choose(subnormal, smaller(normal, 0x7c00));
  const value result = (size > infinity_bits).choose(0x7e00, number) & 0x7fff;
  return (x.bits() < 0).choose(result - 0x8000, result);
}

}  // namespace pantile::detail::aie::expansion
