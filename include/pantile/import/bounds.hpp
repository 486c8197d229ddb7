// The range of an operation's result, from the ranges of its operands. Ranges decide comparisons of indices, prove
// assertions, and show where an i64 fits in 32 bits. A float's range says nothing of whether it may be NaN.
#pragma once

#include <pantile/import/indices.hpp>
#include <pantile/lang/builder.hpp>

#include <cmath>
#include <limits>

namespace pantile::detail::importer {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline interval values_of(element type) {
  if (is_floating(type)) return {-infinity, infinity};
  return {static_cast<double>(range_of(type).least), static_cast<double>(range_of(type).most)};
}

inline double rounded(double number, element type) {
  if (type == element::f32) return static_cast<float>(number);
  if (is_float8(type))
    return type == element::f8e4m3 ? static_cast<float>(f8e4m3(number)) : static_cast<float>(f8e5m2(number));
  return type == element::f16 ? static_cast<float>(f16(number)) : static_cast<float>(bf16(number));
}

/// The least range that holds `ends`. One that is NaN, as 0 * infinity is, makes it everything.
inline interval hull(std::initializer_list<double> ends) {
  if (std::ranges::any_of(ends, [](double end) { return std::isnan(end); })) return {-infinity, infinity};
  return {std::min(ends), std::max(ends)};
}

/// After a conversion to `type` from a float, or to a float from anything. A NaN becomes the integer 0.
inline interval converted_bounds(interval range, element type) {
  const auto convert = [&](double end) {
    if (is_floating(type)) return rounded(end, type);
    return std::clamp(std::trunc(end), values_of(type).least, values_of(type).most);
  };
  return hull({convert(range.least), convert(range.most), is_floating(type) ? convert(range.least) : 0});
}

/// In unbounded arithmetic, for the operations that integers and floats share. Of a select, `a` and `b` are the arms.
inline std::optional<interval> exact_bounds(operation what, interval a, interval b) {
  switch (what) {
    case operation::add: return hull({a.least + b.least, a.most + b.most});
    case operation::subtract: return hull({a.least - b.most, a.most - b.least});
    case operation::multiply: return hull({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
    case operation::minimum: return interval{std::min(a.least, b.least), std::min(a.most, b.most)};
    case operation::maximum: return interval{std::max(a.least, b.least), std::max(a.most, b.most)};
    case operation::select: return hull({a.least, a.most, b.least, b.most});
    case operation::negate: return interval{-a.most, -a.least};
    case operation::absolute: return interval{0, std::max(-a.least, a.most)};
    default: return std::nullopt;
  }
}

/// It passes 32 bits where the operation may wrap.
inline interval integer_bounds(operation what, interval a, interval b) {
  const interval anything = values_of(element::i32);
  switch (what) {
    case operation::divide:
      return a.least >= 0 && b.least >= 0 ? interval{0, a.most} : hull({a.least, -a.least, a.most, -a.most});
    case operation::both: return b.least >= 0 ? interval{0, b.most} : anything;
    case operation::shift_right: return hull({a.least, a.most, 0});
    case operation::shift_left: {
      const double factor = std::exp2(b.is_within({0, 31}) ? b.most : 31);
      return hull({a.least, a.most, a.least * factor, a.most * factor});
    }
    case operation::shift_right_unsigned: return a.least >= 0 ? interval{0, a.most} : anything;
    default: return exact_bounds(what, a, b).value_or(anything);
  }
}

/// Rounding keeps the order of numbers, so the ends of a range round as its members do.
inline interval float_bounds(operation what, interval a, interval b) {
  std::optional<interval> exact = exact_bounds(what, a, b);
  if (what == operation::divide && (b.least > 0 || b.most < 0))
    exact = hull({a.least / b.least, a.least / b.most, a.most / b.least, a.most / b.most});
  if (!exact) return values_of(element::f32);
  // Fast math may leave a product unrounded, or a quotient off by a few ulp.
  const double slack = what == operation::multiply || what == operation::divide ? 0x1p-20 : 0;
  const double least = exact->least * (1 - std::copysign(slack, exact->least));
  return converted_bounds({least, exact->most * (1 + std::copysign(slack, exact->most))}, element::f32);
}

}  // namespace pantile::detail::importer
