// A tile is a block of values with named dimensions. Operands are matched by name, so broadcasts and transposes are
// implied: tile<f32, M, N> + tile<f16, N> is a tile<f32, M, N>.
#pragma once

#include <pantile/lang/builder.hpp>
#include <pantile/lang/dimension_list.hpp>

#include <array>
#include <type_traits>
#include <utility>

namespace pantile {

template <class T, dimension... Dimensions>
class tile;

namespace detail {

template <class T>
inline constexpr bool is_tile_type = false;
template <class T, class... Dimensions>
inline constexpr bool is_tile_type<tile<T, Dimensions...>> = true;

template <class T>
concept any_tile = is_tile_type<T>;
template <class T>
concept number = std::is_arithmetic_v<T>;
template <class T>
concept operand = any_tile<T> || number<T>;

/// The one door to the handles inside tiles and tensors.
struct access {
  template <class Value>
  static auto handle_of(const Value& value) {
    return value.handle_;
  }
  template <class Value, class Handle>
  static Value wrap(Handle handle) {
    return Value(handle);
  }
};

template <class T, class... Dimensions>
tile<T, Dimensions...> tile_for(list<Dimensions...>);
template <class T, class List>
using tile_of = decltype(tile_for<T>(List{}));

template <class Operand>
struct operand_traits {
  using value_type = void;
  using dimensions = list<>;
};
template <class T, class... Dimensions>
struct operand_traits<tile<T, Dimensions...>> {
  using value_type = T;
  using dimensions = list<Dimensions...>;
};
template <class Operand>
using value_type_of = operand_traits<Operand>::value_type;
template <class Operand>
using dimensions_of = operand_traits<Operand>::dimensions;

template <class T>
concept float8_element = floating_element<T> && sizeof(T) == 1;

template <class Narrow, class Wide>
inline constexpr bool widens_to =
    std::is_void_v<Narrow> || std::is_same_v<Narrow, Wide> || (floating_element<Narrow> && std::is_same_v<Wide, f32>) ||
    (float8_element<Narrow> && (std::is_same_v<Wide, f16> || std::is_same_v<Wide, bf16>)) ||
    (integer_element<Narrow> &&
     (std::is_same_v<Wide, i64> || (std::is_same_v<Wide, i32> && !std::is_same_v<Narrow, i64>)));

/// The element type in which two operands meet. Only widening that loses nothing is implied.
template <class Left, class Right>
struct meeting {
  using left = value_type_of<Left>;
  using right = value_type_of<Right>;
  static_assert(widens_to<left, right> || widens_to<right, left>,
                "pantile: the operands have different element types; convert one with cast<T>()");
  using type = std::conditional_t<widens_to<left, right>, right, left>;
};

template <class T, class List, operand Operand>
tile_handle conform(const Operand& value, place where) {
  builder& build = building(where);
  if constexpr (number<Operand>) {
    static_assert(floating_element<T> || !std::is_floating_point_v<Operand>,
                  "pantile: a floating-point number meets an integer tile; convert the tile with cast<f32>()");
    if constexpr (std::is_same_v<T, i64> && sizeof(Operand) == sizeof(i64) && std::is_integral_v<Operand>) {
      // The builder takes doubles, so a number that none holds is made of its halves.
      const auto part = [&](i64 number) {
        return build.constant(element::i64, static_cast<double>(number), List::names, where);
      };
      const auto low = static_cast<i64>(value & 0xffffffff);
      if (!std::in_range<i32>(value >> 21))
        return build.apply(operation::add, std::array{part(static_cast<i64>(value) - low), part(low)}, where);
    }
    return build.constant(element_of<T>, static_cast<double>(value), List::names, where);
  } else {
    return build.arrange(build.cast(access::handle_of(value), element_of<T>, where), List::names, where);
  }
}

template <operation What, operand Left, operand Right>
auto binary(const Left& left, const Right& right, place where) {
  using type = meeting<Left, Right>::type;
  using dimensions = joined<dimensions_of<Left>, dimensions_of<Right>>;
  constexpr bool is_logic = What == operation::both || What == operation::either;
  constexpr bool is_comparison = What >= operation::less && What <= operation::not_equal;
  static_assert(!is_logic || std::is_same_v<type, bool>, "pantile: && and || combine the results of comparisons");
  static_assert(is_logic || !std::is_same_v<type, bool>,
                "pantile: a comparison's result is not a number; use select() or cast<T>()");
  const std::array operands{conform<type, dimensions>(left, where), conform<type, dimensions>(right, where)};
  return access::wrap<tile_of<std::conditional_t<is_comparison, bool, type>, dimensions>>(
      building(where).apply(What, operands, where));
}

template <operation What, operand Left, operand Right>
auto on_bits(const Left& left, const Right& right, place where) {
  using type = meeting<Left, Right>::type;
  static_assert(integer_element<type>,
                "pantile: %, &, |, ^, ~, << and >> need integer tiles; convert with cast<T>() or bit_cast<T>()");
  using dimensions = joined<dimensions_of<Left>, dimensions_of<Right>>;
  const std::array operands{conform<type, dimensions>(left, where), conform<type, dimensions>(right, where)};
  return access::wrap<tile_of<type, dimensions>>(building(where).apply(What, operands, where));
}

/// For `+=` and its kin.
template <operation What, any_tile Tile, operand Right>
Tile& update(Tile& left, const Right& right) {
  const place where = building(here()).latest_place();
  const auto result = binary<What>(left, right, where);
  using result_type = std::remove_const_t<decltype(result)>;
  static_assert(std::is_same_v<value_type_of<result_type>, value_type_of<Tile>> &&
                    dimensions_of<result_type>::template is_within<dimensions_of<Tile>>,
                "pantile: += and its kin cannot change a tile's element type or add a dimension; use a new variable");
  return left = access::wrap<Tile>(conform<value_type_of<Tile>, dimensions_of<Tile>>(result, where));
}

template <any_tile Tile>
Tile unary(operation what, const Tile& value, place where) {
  static_assert(!std::is_same_v<value_type_of<Tile>, bool>,
                "pantile: a comparison's result is not a number; use select() or cast<T>()");
  return access::wrap<Tile>(building(where).apply(what, std::array{access::handle_of(value)}, where));
}

/// An operator can have no default argument, but the conversion of its operand can.
template <class Tile>
struct located {
  located(const Tile& operand, std::source_location caller = std::source_location::current())
      : value(operand), where(here(caller)) {}
  Tile value;
  place where;
};

}  // namespace detail

#define PANTILE_BINARY_OPERATOR(symbol, how, what)                               \
  template <detail::operand Right>                                               \
  friend auto operator symbol(detail::located<tile> left, const Right& right) {  \
    return detail::how<detail::operation::what>(left.value, right, left.where);  \
  }                                                                              \
  template <detail::number Left>                                                 \
  friend auto operator symbol(Left left, detail::located<tile> right) {          \
    return detail::how<detail::operation::what>(left, right.value, right.where); \
  }

template <class T, dimension... Dimensions>
class tile {
  static_assert(storable_element<T> || std::is_same_v<T, bool>,
                "pantile: a tile holds f8e4m3, f8e5m2, f16, bf16, f32, i8, u8, i16, i32, i64 or bool");
  static_assert(sizeof...(Dimensions) <= detail::largest_rank, "pantile: a tile has at most 6 dimensions");

 public:
  using value_type = T;

  PANTILE_BINARY_OPERATOR(+, binary, add)
  PANTILE_BINARY_OPERATOR(-, binary, subtract)
  PANTILE_BINARY_OPERATOR(*, binary, multiply)
  PANTILE_BINARY_OPERATOR(/, binary, divide)
  PANTILE_BINARY_OPERATOR(<, binary, less)
  PANTILE_BINARY_OPERATOR(<=, binary, less_equal)
  PANTILE_BINARY_OPERATOR(>, binary, greater)
  PANTILE_BINARY_OPERATOR(>=, binary, greater_equal)
  PANTILE_BINARY_OPERATOR(&&, binary, both)
  PANTILE_BINARY_OPERATOR(||, binary, either)
  PANTILE_BINARY_OPERATOR(%, on_bits, remainder)
  PANTILE_BINARY_OPERATOR(&, on_bits, both)
  PANTILE_BINARY_OPERATOR(|, on_bits, either)
  PANTILE_BINARY_OPERATOR(^, on_bits, exclusive_or)
  PANTILE_BINARY_OPERATOR(<<, on_bits, shift_left)
  PANTILE_BINARY_OPERATOR(>>, on_bits, shift_right)

  tile& operator+=(const detail::operand auto& right) { return detail::update<detail::operation::add>(*this, right); }
  tile& operator-=(const detail::operand auto& right) {
    return detail::update<detail::operation::subtract>(*this, right);
  }
  tile& operator*=(const detail::operand auto& right) {
    return detail::update<detail::operation::multiply>(*this, right);
  }
  tile& operator/=(const detail::operand auto& right) {
    return detail::update<detail::operation::divide>(*this, right);
  }

  friend tile operator~(detail::located<tile> operand) {
    constexpr int all_ones = std::is_same_v<T, u8> ? 0xff : -1;
    return detail::on_bits<detail::operation::exclusive_or>(operand.value, all_ones, operand.where);
  }

  friend tile operator-(detail::located<tile> operand) {
    return detail::unary(detail::operation::negate, operand.value, operand.where);
  }

  friend tile operator!(detail::located<tile> operand) {
    static_assert(std::is_same_v<T, bool>, "pantile: ! applies to the result of a comparison");
    const std::array operands{operand.value.handle_,
                              detail::conform<T, detail::list<Dimensions...>>(false, operand.where)};
    return tile(detail::building(operand.where).apply(detail::operation::equal, operands, operand.where));
  }

 private:
  friend detail::access;
  explicit tile(detail::tile_handle handle) : handle_(handle) {}
  detail::tile_handle handle_;
};

#undef PANTILE_BINARY_OPERATOR

// C++20 also tries these with their operands swapped, which a converting operand would make ambiguous. So they
// cannot learn their own position, and take that of the operation before them.
template <detail::operand Left, detail::operand Right>
  requires detail::any_tile<Left> || detail::any_tile<Right>
auto operator==(const Left& left, const Right& right) {
  return detail::binary<detail::operation::equal>(left, right, detail::building(detail::here()).latest_place());
}

template <detail::operand Left, detail::operand Right>
  requires detail::any_tile<Left> || detail::any_tile<Right>
auto operator!=(const Left& left, const Right& right) {
  return detail::binary<detail::operation::not_equal>(left, right, detail::building(detail::here()).latest_place());
}

}  // namespace pantile
