// Relations between extents:
//
//   derive<OH>((H{} - KH{}) / 2 + 1);
#pragma once

#include <pantile/lang/index.hpp>

namespace pantile {

/// A sum of multiples of extents, which may then be divided by a number. A dimension or a number converts to it.
class size_formula {
 public:
  template <dimension Dimension>
  size_formula(Dimension /*extent*/) : form_{.terms = {{Dimension::name, 1}}} {}
  size_formula(detail::whole_number auto number) : form_{.constant = detail::saturated(number)} {}

  /// For pantile's own use.
  [[nodiscard]] const detail::size_form& detail_form() const { return form_; }

  friend size_formula operator+(size_formula left, size_formula right);
  friend size_formula operator*(size_formula left, size_formula right);
  friend size_formula operator/(size_formula left, const size_formula& right);

 private:
  detail::size_form form_;
};

inline size_formula operator+(size_formula left, size_formula right) {
  if (right.form_.divisor > 1) std::swap(left, right);
  detail::size_form& sum = left.form_;
  if (right.form_.divisor > 1) detail::refuse("a formula for an extent may hold only one quotient");
  const auto scaled = [&](std::int64_t number) {
    return detail::saturated(static_cast<long double>(number) * sum.divisor);
  };
  for (const auto& [name, factor] : right.form_.terms) sum.terms.emplace_back(name, scaled(factor));
  sum.constant = detail::saturated(static_cast<long double>(sum.constant) + scaled(right.form_.constant));
  return left;
}

inline size_formula operator*(size_formula left, size_formula right) {
  if (!right.form_.terms.empty()) std::swap(left, right);
  if (!right.form_.terms.empty() || left.form_.divisor > 1 || right.form_.divisor > 1)
    detail::refuse("a formula for an extent may multiply only by a number, and must do so before it divides");
  const auto factor = static_cast<long double>(right.form_.constant);
  for (auto& term : left.form_.terms) term.second = detail::saturated(factor * term.second);
  left.form_.constant = detail::saturated(factor * left.form_.constant);
  return left;
}

inline size_formula operator-(const size_formula& left, const size_formula& right) { return left + (right * -1); }

/// It rounds down.
inline size_formula operator/(size_formula left, const size_formula& right) {
  if (!right.form_.terms.empty() || right.form_.divisor > 1 || right.form_.constant < 1)
    detail::refuse("a formula for an extent may divide only by a positive number");
  left.form_.divisor = detail::saturated(static_cast<long double>(left.form_.divisor) * right.form_.constant);
  return left;
}

/// Says that `Dimension` has this size. It may then be left out of the extents, at compile time and at launch; if it is
/// given, it is checked. Call it first in the kernel function.
template <dimension Dimension>
void derive(const size_formula& size, std::source_location caller = std::source_location::current()) {
  detail::building(detail::here(caller)).derive(Dimension::name, size.detail_form(), detail::here(caller));
}

}  // namespace pantile
