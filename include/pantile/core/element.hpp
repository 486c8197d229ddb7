// Element types, as C++ types for kernels and as an enumeration for everything decided at run time.
// All that is known of a type is in one table, so a new type is an enumerator and a row.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <tuple>

namespace pantile {

/// IEEE binary16. A storage type: compute in float.
class f16 {
 public:
  f16() = default;
  explicit f16(double value) : bits_(std::bit_cast<std::uint16_t>(static_cast<_Float16>(value))) {}
  explicit operator float() const { return std::bit_cast<_Float16>(bits_); }

 private:
  std::uint16_t bits_ = 0;
};

/// The upper half of a float, rounded to nearest even. A storage type: compute in float.
class bf16 {
 public:
  bf16() = default;
  explicit bf16(double value) {
    const auto wide = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    bits_ = static_cast<std::uint16_t>((is_nan ? wide | 0x400000U : wide + 0x7fffU + ((wide >> 16U) & 1U)) >> 16U);
  }
  explicit operator float() const { return std::bit_cast<float>(std::uint32_t{bits_} << 16U); }

 private:
  std::uint16_t bits_ = 0;
};

namespace detail {

/// An 8-bit float of the Open Compute Project's specification, with `Fraction` bits of fraction.
template <int Fraction>
class float8 {
 public:
  static constexpr int bias = (1 << (6 - Fraction)) - 1;
  /// The bits that too large a size becomes: the largest finite value of e4m3, and the infinity of e5m2.
  static constexpr int top = Fraction == 3 ? 0x7e : 0x7c;

  float8() = default;
  explicit float8(double value) : bits_(std::signbit(value) ? 0x80 : 0) {
    const double size = std::min(std::fabs(value), 0x1p20);
    const int exponent = size > 0 ? std::max(std::ilogb(size), 1 - bias) : 1 - bias;
    const double steps = std::isnan(value) ? 0 : std::nearbyint(std::ldexp(size, Fraction - exponent));
    bits_ |= std::isnan(value) ? 0x7f : std::min(((exponent + bias - 1) << Fraction) + static_cast<int>(steps), top);
  }

  explicit operator float() const {
    const int field = (bits_ & 0x7f) >> Fraction;
    const int significand = (bits_ & ((1 << Fraction) - 1)) + (field > 0 ? 1 << Fraction : 0);
    float size = std::ldexp(static_cast<float>(significand), std::max(field, 1) - bias - Fraction);
    if (Fraction == 2 && (bits_ & 0x7f) == top) size = std::numeric_limits<float>::infinity();
    if ((bits_ & 0x7f) > top) size = std::numeric_limits<float>::quiet_NaN();
    return bits_ >= 0x80 ? -size : size;
  }

 private:
  std::uint8_t bits_ = 0;
};

}  // namespace detail

/// Storage types of one byte. The first has no infinity, and a conversion to it stops at its largest value, 448.
using f8e4m3 = detail::float8<3>;
using f8e5m2 = detail::float8<2>;

using f32 = float;
using i8 = std::int8_t;
using u8 = std::uint8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;

/// `boolean` is the type of comparisons. In memory it is a byte, which is true unless it is zero.
enum class element : std::uint8_t { f16, bf16, f32, i8, u8, i16, i32, boolean, f8e4m3, f8e5m2, i64 };

namespace detail {

enum class number_kind : std::uint8_t { floating, signed_integer, unsigned_integer, boolean };

struct element_info {
  element type;
  std::string_view name;
  number_kind kind;
  int bits;
  double largest;           ///< The largest finite value.
  std::string_view npy;     ///< NumPy's code without its byte order. Empty if NumPy has no such type.
  std::string_view c_type;  ///< Narrow floats are passed as their bits.
  int tensor_map_type;      ///< A CUtensorMapDataType from cuda.h. Copies see only bits, so it is an unsigned one.
  int cuda_type;            ///< A cudaDataType from CUDA's library_types.h.
};

/// `T` is the C++ type that holds one element.
template <class T>
struct element_row {
  element_info info;
};

template <class T>
constexpr T value_in(const element_row<T>& /*row*/) {
  return {};
}

/// In the order of the enumeration.
inline constexpr std::tuple element_rows{
    element_row<f16>{{element::f16, "f16", number_kind::floating, 16, 65504, "f2", "uint16_t", 1, 2}},
    element_row<bf16>{{element::bf16, "bf16", number_kind::floating, 16, 0x1.fep127, "", "uint16_t", 1, 14}},
    element_row<f32>{{element::f32, "f32", number_kind::floating, 32, 0x1.fffffep127, "f4", "float", 2, 0}},
    element_row<i8>{{element::i8, "i8", number_kind::signed_integer, 8, 127, "i1", "int8_t", 0, 3}},
    element_row<u8>{{element::u8, "u8", number_kind::unsigned_integer, 8, 255, "u1", "uint8_t", 0, 8}},
    element_row<i16>{{element::i16, "i16", number_kind::signed_integer, 16, 32767, "i2", "int16_t", 1, 20}},
    element_row<i32>{{element::i32, "i32", number_kind::signed_integer, 32, 0x7fffffff, "i4", "int32_t", 2, 10}},
    element_row<bool>{{element::boolean, "bool", number_kind::boolean, 1, 1, "b1", "uint8_t", 0, 8}},
    element_row<f8e4m3>{{element::f8e4m3, "f8e4m3", number_kind::floating, 8, 448, "", "uint8_t", 0, 28}},
    element_row<f8e5m2>{{element::f8e5m2, "f8e5m2", number_kind::floating, 8, 57344, "", "uint8_t", 0, 29}},
    element_row<i64>{{element::i64, "i64", number_kind::signed_integer, 64, 0x1p63, "i8", "int64_t", 4, 24}}};

inline constexpr auto element_table =
    std::apply([](const auto&... rows) { return std::array{rows.info...}; }, element_rows);

constexpr const element_info& info_of(element type) { return element_table.at(static_cast<std::size_t>(type)); }

static_assert(std::apply([](const auto&... rows) { return ((info_of(rows.info.type).name == rows.info.name) && ...); },
                         element_rows),
              "pantile: the element table must follow the order of the enumeration");

/// Whether the table has a row of this kind for `T`.
template <class T>
constexpr bool is_element_of_kind(number_kind kind) {
  return std::apply(
      [kind]<class... Types>(const element_row<Types>&... rows) {
        return ((std::same_as<T, Types> && rows.info.kind == kind) || ...);
      },
      element_rows);
}

}  // namespace detail

template <class T>
concept floating_element = detail::is_element_of_kind<T>(detail::number_kind::floating);
template <class T>
concept integer_element = detail::is_element_of_kind<T>(detail::number_kind::signed_integer) ||
                          detail::is_element_of_kind<T>(detail::number_kind::unsigned_integer);
template <class T>
concept storable_element = floating_element<T> || integer_element<T>;

/// The enumerator for a C++ type.
template <class T>
  requires storable_element<T> || std::same_as<T, bool>
inline constexpr element element_of = std::get<detail::element_row<T>>(detail::element_rows).info.type;

/// The name that messages, packages and the command line use, such as "bf16".
constexpr std::string_view name_of(element type) { return detail::info_of(type).name; }

/// The whole bytes that one element takes.
constexpr int bytes_of(element type) { return (detail::info_of(type).bits + 7) / 8; }

namespace detail {

/// The last two are the language's, and become an output and an input with a flag.
enum class buffer_role : std::uint8_t { input, output, temporary, constant, updated, scalar };

/// Every type but `boolean`.
inline constexpr auto storable_elements = [] {
  std::array<element, element_table.size() - 1> types{};
  std::size_t count = 0;
  for (const element_info& row : element_table) {
    if (row.kind != number_kind::boolean) types.at(count++) = row.type;
  }
  return types;
}();

constexpr bool is_floating(element type) { return info_of(type).kind == number_kind::floating; }
constexpr bool is_unsigned(element type) {
  return info_of(type).kind == number_kind::unsigned_integer || info_of(type).kind == number_kind::boolean;
}
/// No target computes on these, so the IR holds them as bytes, and the builder spells out their conversions.
constexpr bool is_float8(element type) { return is_floating(type) && info_of(type).bits == 8; }
/// The type in which arithmetic on `type` is done.
constexpr element accumulator_of(element type) {
  return is_floating(type) ? element::f32 : type == element::i64 ? type : element::i32;
}

/// What the IR's tensors hold for it.
constexpr element in_memory(element type) { return type == element::boolean ? element::u8 : type; }

struct integer_range {
  std::int64_t least;
  std::int64_t most;
};

constexpr integer_range range_of(element type) {
  const auto most =
      static_cast<std::int64_t>(~std::uint64_t{0} >> (64 - info_of(type).bits + (is_unsigned(type) ? 0 : 1)));
  return {.least = is_unsigned(type) ? 0 : -most - 1, .most = most};
}

/// Truncates, and stops at the ends of the range. NaN gives 0.
constexpr std::int64_t saturated_in(integer_range range, double value) {
  if (value >= static_cast<double>(range.most)) return range.most;
  return value > static_cast<double>(range.least) ? static_cast<std::int64_t>(value) : value <= 0 ? range.least : 0;
}

constexpr std::optional<element> element_named(std::string_view name) {
  for (const element_info& row : element_table) {
    if (row.name == name) return row.type;
  }
  return std::nullopt;
}

/// Calls `visitor` with a value of the C++ type that stores `type`. A boolean is stored as a byte.
template <std::size_t Row = 0, class Visitor>
auto visit_element(element type, const Visitor& visitor) {
  if constexpr (Row == element_table.size()) {
    return visitor(u8{});
  } else {
    using stored = decltype(value_in(std::get<Row>(element_rows)));
    if constexpr (storable_element<stored>) {
      if (static_cast<std::size_t>(type) == Row) return visitor(stored{});
    }
    return visit_element<Row + 1>(type, visitor);
  }
}

}  // namespace detail
}  // namespace pantile
