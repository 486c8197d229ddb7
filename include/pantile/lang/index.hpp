// Indices. A loop hands its body a `range` or a `position`; sums and multiples of those are affine indices:
//
//   load(image, 2 * row + tap - 1, channel)
//
// A tile of integers is an index too, and so is a quotient or a remainder by a number. These are computed indices:
//
//   load(table, load(ids, m), n)        load(scales, n, k / 128)
#pragma once

#include <pantile/lang/tile.hpp>

#include <bit>
#include <concepts>
#include <utility>

namespace pantile {
namespace detail {

/// `Axis` is the only tensor dimension that the index may address, or void for any. `Spanned` lists the tile
/// dimensions along which it varies.
template <class Axis, class Spanned>
struct basic_index {
  using axis_type = Axis;
  using spanned = Spanned;
  affine_form form;
};

/// Stands for an argument that was left out. A parameter pack could not be followed by the caller's position.
struct absent {
  using axis_type = void;
  using spanned = list<>;
};

template <class T>
concept loop_index = std::same_as<T, basic_index<typename T::axis_type, typename T::spanned>>;
template <class T>
concept whole_number = std::integral<T> && !std::same_as<T, bool>;
template <class T>
concept index_like = loop_index<T> || whole_number<T> || any_tile<T>;
template <class T>
concept optional_index = index_like<T> || std::same_as<T, absent>;

template <class Index>
using index_traits =
    std::conditional_t<whole_number<Index>, absent,
                       std::conditional_t<any_tile<Index>, basic_index<void, dimensions_of<Index>>, Index>>;
template <class... Indices>
using spanned_by = united<typename index_traits<Indices>::spanned...>;

template <class... Indices>
spanned_by<Indices...> spanned_list(const Indices&...);

/// Saturates far above what the builder accepts, so that it reports an overflow instead of seeing a wrapped value.
constexpr std::int64_t saturated(long double value) {
  constexpr long double bound = 0x1p62L;
  return static_cast<std::int64_t>(value > bound ? bound : value < -bound ? -bound : value);
}

template <index_like Index>
affine_form form_of(const Index& index) {
  if constexpr (whole_number<Index>) {
    return {.terms = {}, .constant = saturated(index)};
  } else if constexpr (any_tile<Index>) {
    static_assert(integer_element<value_type_of<Index>>,
                  "pantile: a tile that serves as an index must hold integers; convert it with cast<i32>()");
    const place where = building(here()).latest_place();
    if constexpr (std::is_same_v<value_type_of<Index>, i64>) {
      // Wrapping could bring it back into range.
      const auto low = binary<operation::maximum>(index, range_of(element::i32).least, where);
      const auto near = binary<operation::minimum>(low, range_of(element::i32).most, where);
      return {.terms = {}, .computed = {{conform<i32, dimensions_of<Index>>(near, where)}}};
    } else {
      return {.terms = {}, .computed = {{conform<i32, dimensions_of<Index>>(index, where)}}};
    }
  } else {
    return index.form;
  }
}

inline affine_form plus_multiple(affine_form sum, const affine_form& addend, long double factor) {
  sum.constant = saturated(sum.constant + (factor * addend.constant));
  for (const auto& term : addend.terms) {
    sum.terms.push_back({.loop = term.loop, .factor = saturated(factor * term.factor)});
  }
  for (const auto& term : addend.computed) sum.computed.push_back({term.tile, saturated(factor * term.factor)});
  return sum;
}

template <optional_index... Indices>
std::vector<affine_form> forms_of(const Indices&... indices) {
  std::vector<affine_form> forms;
  const auto add = [&]<class Index>(const Index& index) {
    if constexpr (index_like<Index>) forms.push_back(form_of(index));
  };
  (add(indices), ...);
  return forms;
}

template <index_like Left, index_like Right>
  requires loop_index<Left> || loop_index<Right>
basic_index<void, spanned_by<Left, Right>> operator+(const Left& left, const Right& right) {
  return {plus_multiple(form_of(left), form_of(right), 1)};
}

template <index_like Left, index_like Right>
  requires loop_index<Left> || loop_index<Right>
basic_index<void, spanned_by<Left, Right>> operator-(const Left& left, const Right& right) {
  return {plus_multiple(form_of(left), form_of(right), -1)};
}

template <whole_number Factor, loop_index Index>
basic_index<void, spanned_by<Index>> operator*(Factor factor, const Index& index) {
  return {plus_multiple({}, index.form, factor)};
}

template <loop_index Index, whole_number Factor>
auto operator*(const Index& index, Factor factor) {
  return factor * index;
}

/// A number, a tile or an index as an operand of the tiles' operators.
template <index_like Index>
auto as_operand(const Index& index, place where) {
  if constexpr (loop_index<Index>) {
    return access::wrap<tile_of<i32, spanned_by<Index>>>(
        building(where).coordinate(index.form, spanned_by<Index>::names, where));
  } else {
    return index;
  }
}

/// The remainder is from 0 to `divisor` - 1, for a negative index too.
template <loop_index Index, whole_number Divisor>
basic_index<void, spanned_by<Index>> operator%(const Index& index, Divisor divisor) {
  const place where = building(here()).latest_place();
  if (divisor < 1) refuse_at(where, "an index is divided by {}; the divisor must be positive", divisor);
  const auto value = as_operand(index, where);
  if (std::has_single_bit(static_cast<std::uint64_t>(divisor)))
    return {form_of(on_bits<operation::both>(value, divisor - 1, where))};
  const auto signed_rest = on_bits<operation::remainder>(value, divisor, where);
  const auto if_negative =
      on_bits<operation::both>(on_bits<operation::shift_right>(signed_rest, 31, where), divisor, where);
  return {form_of(binary<operation::add>(signed_rest, if_negative, where))};
}

/// It rounds down.
template <loop_index Index, whole_number Divisor>
basic_index<void, spanned_by<Index>> operator/(const Index& index, Divisor divisor) {
  const place where = building(here()).latest_place();
  if (const auto size = static_cast<std::uint64_t>(divisor); divisor > 0 && std::has_single_bit(size))
    return {form_of(on_bits<operation::shift_right>(as_operand(index, where), std::countr_zero(size), where))};
  return {form_of(binary<operation::divide>(as_operand(index - (index % divisor), where), divisor, where))};
}

#define PANTILE_INDEX_COMPARISON(symbol, what)                              \
  template <index_like Left, index_like Right>                              \
    requires loop_index<Left> || loop_index<Right>                          \
  auto operator symbol(const Left& left, const Right& right) {              \
    const place where = building(here()).latest_place();                    \
    const auto first = as_operand(left, where);                             \
    return binary<operation::what>(first, as_operand(right, where), where); \
  }

PANTILE_INDEX_COMPARISON(<, less)
PANTILE_INDEX_COMPARISON(<=, less_equal)
PANTILE_INDEX_COMPARISON(>, greater)
PANTILE_INDEX_COMPARISON(>=, greater_equal)
PANTILE_INDEX_COMPARISON(==, equal)
PANTILE_INDEX_COMPARISON(!=, not_equal)

#undef PANTILE_INDEX_COMPARISON

}  // namespace detail

/// One tile's worth of consecutive positions along a dimension. The schedule decides how many.
template <dimension Dimension>
using range = detail::basic_index<Dimension, detail::list<Dimension>>;

/// A single position along a dimension. It adds no dimension to what it loads.
template <dimension Dimension>
using position = detail::basic_index<Dimension, detail::list<>>;

}  // namespace pantile
