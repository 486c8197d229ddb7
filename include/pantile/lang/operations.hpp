// What can be computed from tiles, beyond the operators: conversions, functions, reductions and the matrix product.
#pragma once

#include <pantile/lang/index.hpp>
#include <pantile/lang/tile.hpp>

#include <numbers>

#define PANTILE_CALLER std::source_location caller = std::source_location::current()

namespace pantile {

/// Floats round to nearest even. A float becomes an integer by truncating and saturating, with NaN as 0.
/// Integers wrap. Anything but zero is true.
template <class To, class From, class... Dimensions>
tile<To, Dimensions...> cast(const tile<From, Dimensions...>& value, PANTILE_CALLER) {
  using namespace detail;
  return access::wrap<tile<To, Dimensions...>>(conform<To, list<Dimensions...>>(value, here(caller)));
}

/// The same bits as another type of the same size.
template <storable_element To, class From, class... Dimensions>
tile<To, Dimensions...> bit_cast(const tile<From, Dimensions...>& value, PANTILE_CALLER) {
  using namespace detail;
  static_assert(info_of(element_of<To>).bits == info_of(element_of<From>).bits,
                "pantile: bit_cast needs two element types of the same size");
  const place where = here(caller);
  return access::wrap<tile<To, Dimensions...>>(
      building(where).bit_cast(access::handle_of(value), element_of<To>, where));
}

/// Reorders the dimensions. Operations match dimensions by name, so this changes the type and not the meaning.
template <dimension... Order, class T, class... Dimensions>
auto transpose(const tile<T, Dimensions...>& value, PANTILE_CALLER) {
  using namespace detail;
  static_assert(same_set<list<Order...>, list<Dimensions...>> && list<Order...>::is_distinct,
                "pantile: transpose must name each of the tile's dimensions once");
  return access::wrap<tile<T, Order...>>(conform<T, list<Order...>>(value, here(caller)));
}

/// The value of an index at each element, as a tile of i32.
template <detail::loop_index Index>
auto coordinate(const Index& index, PANTILE_CALLER) {
  return detail::as_operand(index, detail::here(caller));
}

/// The size of a dimension, static or dynamic.
template <dimension Dimension>
tile<i32> extent(PANTILE_CALLER) {
  using namespace detail;
  return access::wrap<tile<i32>>(building(here(caller)).extent(Dimension::name, here(caller)));
}

template <detail::any_tile Condition, detail::operand Chosen, detail::operand Otherwise>
auto select(const Condition& condition, const Chosen& chosen, const Otherwise& otherwise, PANTILE_CALLER) {
  using namespace detail;
  static_assert(std::is_same_v<value_type_of<Condition>, bool>, "pantile: select needs a comparison as its condition");
  using met = meeting<Chosen, Otherwise>::type;
  using of_numbers = std::conditional_t<std::is_integral_v<Chosen> && std::is_integral_v<Otherwise>, i32, f32>;
  using type = std::conditional_t<std::is_void_v<met>, of_numbers, met>;
  using dimensions = joined<joined<dimensions_of<Chosen>, dimensions_of<Otherwise>>, dimensions_of<Condition>>;
  const place where = here(caller);
  const std::array operands{conform<bool, dimensions>(condition, where), conform<type, dimensions>(chosen, where),
                            conform<type, dimensions>(otherwise, where)};
  return access::wrap<tile_of<type, dimensions>>(building(where).apply(operation::select, operands, where));
}

/// A NaN in either operand gives NaN.
template <detail::operand Left, detail::operand Right>
  requires detail::any_tile<Left> || detail::any_tile<Right>
auto max(const Left& left, const Right& right, PANTILE_CALLER) {
  return detail::binary<detail::operation::maximum>(left, right, detail::here(caller));
}

template <detail::operand Left, detail::operand Right>
  requires detail::any_tile<Left> || detail::any_tile<Right>
auto min(const Left& left, const Right& right, PANTILE_CALLER) {
  return detail::binary<detail::operation::minimum>(left, right, detail::here(caller));
}

/// min(max(value, least), most)
template <detail::any_tile Tile, detail::operand Least, detail::operand Most>
auto clamp(const Tile& value, const Least& least, const Most& most, PANTILE_CALLER) {
  return min(max(value, least, caller), most, caller);
}

template <detail::any_tile Tile>
Tile abs(const Tile& value, PANTILE_CALLER) {
  return detail::unary(detail::operation::absolute, value, detail::here(caller));
}

template <detail::any_tile Tile>
Tile relu(const Tile& value, PANTILE_CALLER) {
  return max(value, 0, caller);
}

namespace detail {

template <operand Left, operand Right, operand Addend>
auto ternary(operation what, const Left& left, const Right& right, const Addend& addend, place where) {
  using dimensions = joined<joined<dimensions_of<Left>, dimensions_of<Right>>, dimensions_of<Addend>>;
  const std::array operands{conform<f32, dimensions>(left, where), conform<f32, dimensions>(right, where),
                            conform<f32, dimensions>(addend, where)};
  return access::wrap<tile_of<f32, dimensions>>(building(where).apply(what, operands, where));
}

/// Evaluates `formula` in f32 and rounds once.
template <any_tile Tile, class Formula>
Tile in_f32(const Tile& value, std::source_location caller, const Formula& formula) {
  static_assert(floating_element<value_type_of<Tile>>,
                "pantile: this function needs a floating-point tile; convert it with cast<f32>()");
  return cast<value_type_of<Tile>>(formula(cast<f32>(value, caller), here(caller)), caller);
}

template <any_tile Tile>
Tile function_of(operation what, const Tile& value, std::source_location caller) {
  return in_f32(value, caller, [what](const auto& x, place where) { return unary(what, x, where); });
}

/// numerator / (1 + exp(exponent)), with a GPU's approximate instructions. Activations run in a matmul's epilogue,
/// where the exact forms would cost several times as much.
template <operand Numerator, any_tile Tile>
Tile over_one_plus_exp(const Numerator& numerator, const Tile& exponent, place where) {
  const Tile power = unary(operation::fast_exponential, exponent, where);
  return binary<operation::fast_divide>(numerator, binary<operation::add>(power, 1, where), where);
}

template <operation How, class Dimension, class T, class... Dimensions>
auto reduce(const tile<T, Dimensions...>& value, place where) {
  static_assert(list<Dimensions...>::template has<Dimension>, "pantile: the tile lacks the dimension to be reduced");
  static_assert(!std::is_same_v<T, bool>, "pantile: a comparison's result is not a number; use select() or cast<T>()");
  return access::wrap<tile_of<T, except<list<Dimensions...>, list<Dimension>>>>(
      building(where).reduce(How, access::handle_of(value), Dimension::name, where));
}

template <class T>
using accumulator_type =
    std::conditional_t<floating_element<T>, f32, std::conditional_t<std::is_same_v<T, i64>, i64, i32>>;

}  // namespace detail

/// left * right + addend as a tile of f32, rounded once. The operators round the product first.
template <detail::operand Left, detail::operand Right, detail::operand Addend>
  requires detail::any_tile<Left> || detail::any_tile<Right> || detail::any_tile<Addend>
auto fma(const Left& left, const Right& right, const Addend& addend, PANTILE_CALLER) {
  using namespace detail;
  static_assert(widens_to<value_type_of<Left>, f32> && widens_to<value_type_of<Right>, f32> &&
                    widens_to<value_type_of<Addend>, f32>,
                "pantile: fma needs floating-point tiles; convert them with cast<f32>()");
  return ternary(operation::fma, left, right, addend, here(caller));
}

template <detail::any_tile Tile>
Tile exp(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::exponential, value, caller);
}

template <detail::any_tile Tile>
Tile log(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::logarithm, value, caller);
}

template <detail::any_tile Tile>
Tile sqrt(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::square_root, value, caller);
}

/// 1 / sqrt(x)
template <detail::any_tile Tile>
Tile rsqrt(const Tile& value, PANTILE_CALLER) {
  using namespace detail;
  return in_f32(value, caller, [](const auto& x, place where) {
    return binary<operation::divide>(1, unary(operation::square_root, x, where), where);
  });
}

/// As C's pow, in f32.
template <detail::operand Base, detail::operand Exponent>
  requires detail::any_tile<Base> || detail::any_tile<Exponent>
auto pow(const Base& base, const Exponent& exponent, PANTILE_CALLER) {
  using namespace detail;
  static_assert(floating_element<typename meeting<Base, Exponent>::type>,
                "pantile: this function needs a floating-point tile; convert it with cast<f32>()");
  return binary<operation::pow>(base, exponent, here(caller));
}

template <detail::any_tile Tile>
Tile exp2(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::exp2, value, caller);
}

template <detail::any_tile Tile>
Tile log2(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::log2, value, caller);
}

template <detail::any_tile Tile>
Tile sin(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::sin, value, caller);
}

template <detail::any_tile Tile>
Tile cos(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::cos, value, caller);
}

template <detail::any_tile Tile>
Tile floor(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::floor, value, caller);
}

template <detail::any_tile Tile>
Tile ceil(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::ceiling, value, caller);
}

/// To the nearest whole number, with ties to even.
template <detail::any_tile Tile>
Tile round(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::round_to_even, value, caller);
}

template <detail::any_tile Tile>
Tile tanh(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::hyperbolic_tangent, value, caller);
}

template <detail::any_tile Tile>
Tile erf(const Tile& value, PANTILE_CALLER) {
  return detail::function_of(detail::operation::error_function, value, caller);
}

template <detail::any_tile Tile>
Tile sigmoid(const Tile& value, PANTILE_CALLER) {
  using namespace detail;
  return in_f32(value, caller, [](const auto& x, place where) {
    return over_one_plus_exp(1, unary(operation::negate, x, where), where);
  });
}

template <detail::any_tile Tile>
Tile silu(const Tile& value, PANTILE_CALLER) {
  using namespace detail;
  return in_f32(value, caller, [](const auto& x, place where) {
    return over_one_plus_exp(x, unary(operation::negate, x, where), where);
  });
}

/// x * (1 + erf(x / sqrt 2)) / 2
template <detail::any_tile Tile>
Tile gelu(const Tile& value, PANTILE_CALLER) {
  using namespace detail;
  return in_f32(value, caller, [](const auto& x, place where) {
    const auto scaled = binary<operation::multiply>(x, 1 / std::numbers::sqrt2, where);
    const auto share = binary<operation::add>(unary(operation::error_function, scaled, where), 1, where);
    return binary<operation::multiply>(binary<operation::multiply>(x, 0.5, where), share, where);
  });
}

/// The tanh approximation of gelu. (1 + tanh u) / 2 is 1 / (1 + exp(-2u)), which costs one exponential.
template <detail::any_tile Tile>
Tile gelu_tanh(const Tile& value, PANTILE_CALLER) {
  using namespace detail;
  return in_f32(value, caller, [](const auto& x, place where) {
    constexpr double scale = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const auto square = binary<operation::multiply>(x, x, where);
    const auto slope = ternary(operation::multiply_add, square, 0.044715 * scale, scale, where);
    return over_one_plus_exp(x, binary<operation::multiply>(x, slope, where), where);
  });
}

/// Reductions cover the part of `Dimension` that the tile holds; a `fold` combines the parts. Sums are f32, i32 or i64.
template <dimension Dimension, class T, class... Dimensions>
auto sum(const tile<T, Dimensions...>& value, PANTILE_CALLER) {
  using namespace detail;
  return reduce<operation::add, Dimension>(cast<accumulator_type<T>>(value, caller), here(caller));
}

template <dimension Dimension, class T, class... Dimensions>
auto max(const tile<T, Dimensions...>& value, PANTILE_CALLER) {
  return detail::reduce<detail::operation::maximum, Dimension>(value, detail::here(caller));
}

template <dimension Dimension, class T, class... Dimensions>
auto min(const tile<T, Dimensions...>& value, PANTILE_CALLER) {
  return detail::reduce<detail::operation::minimum, Dimension>(value, detail::here(caller));
}

/// Each element is the sum of those up to it, in the part of `Dimension` that the tile holds. A `fold` carries the sum
/// of the earlier parts.
template <dimension Dimension, class T, class... Dimensions>
auto cumsum(const tile<T, Dimensions...>& value, PANTILE_CALLER) {
  using namespace detail;
  static_assert(list<Dimensions...>::template has<Dimension>, "pantile: the tile lacks the dimension to be summed");
  const auto terms = cast<accumulator_type<T>>(value, caller);
  return access::wrap<tile<accumulator_type<T>, Dimensions...>>(
      building(here(caller)).scan(access::handle_of(terms), Dimension::name, here(caller)));
}

/// accumulator + left * right, summed over the dimension that both operands have and the accumulator lacks.
template <detail::any_tile Left, detail::any_tile Right, detail::any_tile Accumulator>
Accumulator mma(const Left& left, const Right& right, const Accumulator& accumulator, PANTILE_CALLER) {
  using namespace detail;
  using a = value_type_of<Left>;
  using b = value_type_of<Right>;
  static_assert((floating_element<a> && std::is_same_v<a, b>) || (float8_element<a> && float8_element<b>) ||
                    (integer_element<a> && integer_element<b>),
                "pantile: the operands of mma have different element types; convert one with cast<T>()");
  static_assert(!std::is_same_v<a, i64> && !std::is_same_v<b, i64>,
                "pantile: mma does not take i64; write sum<K>(a * b)");
  static_assert(std::is_same_v<value_type_of<Accumulator>, accumulator_type<a>>,
                "pantile: mma accumulates floats in f32 and integers in i32");
  using summed = except<common<dimensions_of<Left>, dimensions_of<Right>>, dimensions_of<Accumulator>>;
  static_assert(summed::size == 1,
                "pantile: the operands of mma must share exactly one dimension that the accumulator lacks");
  static_assert(same_set<except<united<dimensions_of<Left>, dimensions_of<Right>>, summed>, dimensions_of<Accumulator>>,
                "pantile: the accumulator of mma must have just the dimensions that the operands do not sum over");
  static_assert(except<dimensions_of<Left>, dimensions_of<Right>>::size > 0 &&
                    except<dimensions_of<Right>, dimensions_of<Left>>::size > 0,
                "pantile: each operand of mma needs a dimension of its own; for a vector write sum<K>(a * b)");
  const place where = here(caller);
  return access::wrap<Accumulator>(
      building(where).mma(access::handle_of(left), access::handle_of(right), access::handle_of(accumulator), where));
}

}  // namespace pantile

#undef PANTILE_CALLER
