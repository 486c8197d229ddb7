// The scalar functions that files use and the builder lacks, in terms of those that it has.
#pragma once

#include <pantile/import/expressions.hpp>

#include <limits>

namespace pantile::detail::importer {

/// A formula with operators. A plain number beside one takes its type.
class scalar {
 public:
  scalar(expression_pool& pool, formula value) : pool_(&pool), value_(value) {}
  scalar(double number) : number_(number) {}

  [[nodiscard]] formula value() const { return value_; }
  [[nodiscard]] element type() const { return (*pool_)[value_].type; }
  [[nodiscard]] interval range() const { return pool_->range(value_); }
  [[nodiscard]] bool is_natural() const { return range().least >= 0; }
  [[nodiscard]] std::optional<double> constant() const { return pool_->constant_in(value_); }
  [[nodiscard]] scalar as(element type) const { return {*pool_, pool_->convert(value_, type)}; }
  [[nodiscard]] scalar same(double number) const { return {*pool_, pool_->constant((*pool_)[value_].type, number)}; }

  [[nodiscard]] scalar under(operation what) const { return {*pool_, pool_->apply(what, {value_})}; }
  [[nodiscard]] scalar with(operation what, scalar other) const {
    const scalar left = like(other);
    return {*left.pool_, left.pool_->apply(what, {left.value_, other.like(left).value_})};
  }

  /// All three are formulas.
  [[nodiscard]] scalar with(operation what, scalar second, scalar third) const {
    return {*pool_, pool_->apply(what, {value_, second.value_, third.value_})};
  }

  /// At least one of the two is a formula.
  [[nodiscard]] scalar choose(scalar chosen, scalar otherwise) const {
    return {*pool_,
            pool_->apply(operation::select, {value_, chosen.like(otherwise).value_, otherwise.like(chosen).value_})};
  }

  scalar operator-() const { return under(operation::negate); }
  friend scalar operator+(scalar a, scalar b) { return a.with(operation::add, b); }
  friend scalar operator-(scalar a, scalar b) { return a.with(operation::subtract, b); }
  friend scalar operator*(scalar a, scalar b) { return a.with(operation::multiply, b); }
  friend scalar operator/(scalar a, scalar b) { return a.with(operation::divide, b); }
  friend scalar operator&(scalar a, scalar b) { return a.with(operation::both, b); }
  friend scalar operator|(scalar a, scalar b) { return a.with(operation::either, b); }
  friend scalar operator^(scalar a, scalar b) { return a.with(operation::exclusive_or, b); }
  friend scalar operator<(scalar a, scalar b) { return a.with(operation::less, b); }
  friend scalar operator>(scalar a, scalar b) { return a.with(operation::greater, b); }
  friend scalar operator<=(scalar a, scalar b) { return a.with(operation::less_equal, b); }
  friend scalar operator>=(scalar a, scalar b) { return a.with(operation::greater_equal, b); }
  [[nodiscard]] scalar is(scalar other) const { return with(operation::equal, other); }
  [[nodiscard]] scalar is_not(scalar other) const { return with(operation::not_equal, other); }

 private:
  [[nodiscard]] scalar like(const scalar& model) const { return pool_ != nullptr ? *this : model.same(number_); }

  expression_pool* pool_ = nullptr;
  formula value_{};
  double number_ = 0;
};

namespace functions {

/// Of the wider of two integers.
inline scalar sign_bit(scalar a, scalar b) { return (a + b).same(values_of((a + b).type()).least); }

inline scalar abs(scalar x) { return x.under(operation::absolute); }
inline scalar exp(scalar x) { return x.under(operation::exponential); }
inline scalar sqrt(scalar x) { return x.under(operation::square_root); }
inline scalar is_nan(scalar x) { return x.is_not(x); }

/// Floats from 2^23 on are whole. Multiplying by zero keeps the sign of a zero.
inline scalar trunc(scalar x) {
  const scalar whole = x.as(element::i32).as(element::f32);
  return (abs(x) < 0x1p23).choose(whole.is(0).choose(x * 0, whole), x);
}
inline scalar floor(scalar x) { return (trunc(x) > x).choose(trunc(x) - 1, trunc(x)); }
inline scalar ceil(scalar x) { return (trunc(x) < x).choose(trunc(x) + 1, trunc(x)); }
inline scalar is_odd(scalar whole) { return abs(whole - (2 * trunc(whole * 0.5))).is(1); }

inline scalar round(scalar x, bool ties_to_even) {
  const scalar rest = abs(x - trunc(x));
  const scalar goes_up = ties_to_even ? (rest > 0.5) | (rest.is(0.5) & is_odd(trunc(x))) : rest >= 0.5;
  return goes_up.choose((x < 0).choose(trunc(x) - 1, trunc(x) + 1), trunc(x));
}

/// a * b + c of halves, as an f32 that rounds to the right half. Rounding an inexact sum to f32 may make it a tie
/// between two halves. Every tie has at most 16 bits, so such a sum is moved an ulp or two towards what it lost.
inline scalar fma_of_halves(scalar a, scalar b, scalar c) {
  const scalar sum = a.with(operation::fma, b, c);
  const scalar from_c = sum - (a * b);
  const scalar lost = ((a * b) - (sum - from_c)) + (c - from_c);
  // Veltkamp's split keeps the upper 16 bits. It would overflow near the largest bf16.
  const scalar scaled = (abs(sum) > 1).choose(sum * 0x1p-9, sum);
  const scalar spread = scaled * 257;
  const scalar may_be_tie = (spread - (spread - scaled)).is(scaled) & (abs(lost) > 0);
  return may_be_tie.choose(sum + (sum * 0x1p-23).with(operation::copysign, lost), sum);
}

/// Small whole powers are multiplied out, which is as accurate and far cheaper.
inline scalar power(scalar x, scalar y) {
  if (y.constant() == -1) return 1 / x;
  if (y.constant() == 0) return x.same(1);
  if (y.constant() == 1) return x;
  if (y.constant() == 2) return x * x;
  return y.constant() == 3 ? x * x * x : x.with(operation::pow, y);
}

/// An f32 loses the last bit of an exponent beyond 2^24, and the sign hangs on that.
inline scalar whole_power(scalar x, scalar exponent) {
  if (exponent.range().is_within({-0x1p24, 0x1p24})) return power(x, exponent.as(element::f32));
  const scalar size = power(abs(x), exponent.as(element::f32));
  return (exponent & 1).is(0).choose(size, size.with(operation::copysign, x));
}

/// The minimum or maximum that prefers a number to a NaN.
inline scalar of_numbers(operation what, scalar a, scalar b) {
  const auto replaced = [](scalar x, scalar other) {
    return x.constant() && !std::isnan(*x.constant()) ? x : is_nan(x).choose(other, x);
  };
  return replaced(a, b).with(what, replaced(b, a));
}

inline scalar remainder(scalar a, scalar b) { return a - (a / b * b); }

/// Rounds towards minus infinity, or with `up` towards plus infinity.
inline scalar rounded_quotient(scalar a, scalar b, bool up) {
  if (!up && a.is_natural() && b.is_natural()) return a / b;
  const scalar rest = remainder(a, b);
  return (rest.is_not(0) & (up ? (rest ^ b) >= 0 : (rest ^ b) < 0)).choose((a / b) + (up ? 1 : -1), a / b);
}

/// Of bits taken as unsigned.
inline scalar compare_unsigned(operation what, scalar a, scalar b) {
  return a.is_natural() && b.is_natural() ? a.with(what, b) : (a ^ sign_bit(a, b)).with(what, b ^ sign_bit(a, b));
}

inline scalar unsigned_extreme(operation what, scalar a, scalar b) {
  return a.is_natural() && b.is_natural() ? a.with(what, b) : compare_unsigned(what, a, b) ^ sign_bit(a, b);
}

/// Half the dividend is positive, and twice its quotient is at most one short.
inline scalar unsigned_quotient(scalar a, scalar b) {
  if (a.is_natural() && b.is_natural()) return a / b;
  const scalar estimate = (b < 0).choose(0, a.with(operation::shift_right_unsigned, 1) / b * 2);
  return compare_unsigned(operation::greater_equal, a - (estimate * b), b).choose(estimate + 1, estimate);
}

inline scalar unsigned_to_float(scalar x) {
  if (x.is_natural()) return x.as(element::f32);
  // Halving loses only a bit that cannot change the rounding, if it is kept in the next.
  if (x.type() == element::i64)
    return (x < 0).choose((x.with(operation::shift_right_unsigned, 1) | (x & 1)).as(element::f32) * 2,
                          x.as(element::f32));
  return (x.with(operation::shift_right_unsigned, 16).as(element::f32) * 0x1p16) + (x & 0xffff).as(element::f32);
}

/// The language's conversion stops at the largest e4m3, where MLIR's gives NaN.
inline scalar narrowed(scalar x, element type) {
  return (type == element::f8e4m3 ? (abs(x) > 464).choose(std::numeric_limits<double>::quiet_NaN(), x) : x).as(type);
}

inline scalar float_to_unsigned_long(scalar x) {
  return (x >= 0x1p63).choose((x - 0x1p63).as(element::i64) ^ -0x1p63, x.as(element::i64));
}

inline scalar float_to_unsigned(scalar x) {
  if (x.range().most < 0x1p31) return x.as(element::i32);
  return (x >= 0x1p31).choose((x - 0x1p31).as(element::i32) ^ -0x1p31, x.as(element::i32));
}

}  // namespace functions
}  // namespace pantile::detail::importer
