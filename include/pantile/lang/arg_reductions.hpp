// The position of the largest or the smallest value along a whole dimension:
//
//   const auto [peak, token] = argmax<N>([&](auto n) { return load(logits, m, n); });
#pragma once

#include <pantile/lang/loops.hpp>
#include <pantile/lang/operations.hpp>

#include <limits>

namespace pantile {
namespace detail {

template <operation How, class Dimension, class Body>
auto arg_reduce(const Body& body, std::source_location caller) {
  using terms = std::invoke_result_t<const Body&, range<Dimension>>;
  static_assert(dimensions_of<terms>::template has<Dimension>,
                "pantile: the body of argmax or argmin must return a tile that has the dimension to be reduced");
  using type = accumulator_type<value_type_of<terms>>;
  using kept = except<dimensions_of<terms>, list<Dimension>>;
  using limits = std::numeric_limits<type>;
  constexpr bool is_maximum = How == operation::maximum;
  constexpr type most = limits::has_infinity ? limits::infinity() : limits::max();
  constexpr type least = limits::has_infinity ? -most : limits::lowest();
  const place where = here(caller);
  const std::tuple start{access::wrap<tile_of<type, kept>>(conform<type, kept>(is_maximum ? least : most, where)),
                         access::wrap<tile_of<i32, kept>>(conform<i32, kept>(0, where))};
  const auto step = [&](const range<Dimension>& index, const auto& best, const auto& best_position) {
    const auto values = cast<type>(body(index), caller);
    const auto own = reduce<How, Dimension>(values, where);
    // A NaN equals nothing, and it wins.
    const auto wins = [&](const auto& value, const auto& over) {
      const auto is_same = binary<operation::equal>(value, over, where);
      return binary<operation::either>(is_same, binary<operation::not_equal>(value, value, where), where);
    };
    const auto is_winner = wins(values, own);
    const auto positions = select(is_winner, coordinate(index, caller), std::numeric_limits<i32>::max(), caller);
    const auto first = min<Dimension>(positions, caller);
    const auto next = binary<How>(best, own, where);
    return std::tuple{next, select(wins(best, next), best_position, first, caller)};
  };
  return fold<Dimension>(start, step, caller);
}

}  // namespace detail

/// Loops over `Dimension`, where `body(range<Dimension>)` gives the values. Returns a tuple of the largest, as f32 or
/// i32, and of its first position, as i32. A NaN counts as the largest.
template <dimension Dimension, class Body>
auto argmax(const Body& body, std::source_location caller = std::source_location::current()) {
  return detail::arg_reduce<detail::operation::maximum, Dimension>(body, caller);
}

/// The same for the smallest. A NaN counts as the smallest.
template <dimension Dimension, class Body>
auto argmin(const Body& body, std::source_location caller = std::source_location::current()) {
  return detail::arg_reduce<detail::operation::minimum, Dimension>(body, caller);
}

}  // namespace pantile
