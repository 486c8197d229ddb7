// Dimensions are named types, and a value of one is a size along it:
//
//   using M = dim<"M">;
//   extents{M{dynamic}, N{512}}
#pragma once

#include <pantile/core/error.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace pantile {

/// The size of a dimension that is given at launch.
inline constexpr std::int64_t dynamic = -1;

namespace detail {

/// Coordinates are 32-bit on the device; this leaves room for a tile to hang over the edge.
inline constexpr std::int64_t largest_extent = std::int64_t{1} << 30;
inline constexpr std::int64_t largest_tensor_bytes = std::int64_t{1} << 40;
inline constexpr int largest_rank = 6;

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) { return divide_up(value, step) * step; }

/// Names end up in IR, PTX and schedules, so they are held to C's rule.
constexpr bool is_identifier(std::string_view text) {
  constexpr std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
  return !text.empty() && text.find_first_not_of(allowed) == std::string_view::npos && text.front() > '9';
}

/// A short string that can be a template argument.
struct dimension_name {
  static constexpr std::size_t longest = 23;
  std::array<char, longest + 1> letters{};

  constexpr dimension_name() = default;
  constexpr dimension_name(const char* text) : dimension_name(std::string_view(text)) {}
  constexpr dimension_name(std::string_view text) {
    for (std::size_t index = 0; index < text.size() && text.size() <= longest; ++index) letters[index] = text[index];
  }
  [[nodiscard]] constexpr std::string_view view() const { return letters.data(); }
};

struct named_size {
  dimension_name dimension;
  std::int64_t size = 0;
  [[nodiscard]] constexpr std::string_view name() const { return dimension.view(); }
};

/// A string literal as a template argument. With no padding after it, compilers print it as a string.
template <std::size_t Size>
struct name_literal {
  char letters[Size]{};  // NOLINT(*-avoid-c-arrays): a std::array would be printed as numbers.

  constexpr name_literal(const char (&text)[Size]) {  // NOLINT(*-avoid-c-arrays)
    for (std::size_t index = 0; index < Size; ++index) letters[index] = text[index];
  }
  [[nodiscard]] constexpr std::string_view view() const { return letters; }
};

}  // namespace detail

template <detail::name_literal Name>
struct dim {
  static_assert(detail::is_identifier(detail::dimension_name(Name.view()).view()),
                "pantile: a dimension's name is an identifier of at most 23 characters");
  static constexpr detail::dimension_name spelling = Name.view();
  static constexpr std::string_view name = spelling.view();
  std::int64_t size = 0;
};

namespace detail {

template <class T>
inline constexpr bool is_dimension = false;
template <name_literal Name>
inline constexpr bool is_dimension<dim<Name>> = true;

}  // namespace detail

template <class T>
concept dimension = detail::is_dimension<T>;

/// The usual names, for `using namespace pantile::dims`.
namespace dims {
using B = dim<"B">;
using M = dim<"M">;
using N = dim<"N">;
using K = dim<"K">;
}  // namespace dims

/// Sizes by dimension name. Its members are public only so that a schedule can be a template argument.
struct extents {
  std::array<detail::named_size, 128> entries{};
  std::size_t count = 0;

  constexpr extents() = default;
  template <dimension... Dimensions>
  constexpr extents(Dimensions... sizes) {
    (add(Dimensions::name, sizes.size), ...);
  }

  constexpr void set(std::string_view name, std::int64_t size) {
    for (std::size_t index = 0; index < count; ++index) {
      if (entries[index].name() != name) continue;
      entries[index].size = size;
      return;
    }
    add(name, size);
  }

  [[nodiscard]] constexpr std::optional<std::int64_t> find(std::string_view name) const {
    for (const auto& entry : *this) {
      if (entry.name() == name) return entry.size;
    }
    return std::nullopt;
  }

  [[nodiscard]] constexpr const detail::named_size* begin() const { return entries.data(); }
  [[nodiscard]] constexpr const detail::named_size* end() const { return entries.data() + count; }

 private:
  constexpr void add(std::string_view name, std::int64_t size) {
    if (!detail::is_identifier(detail::dimension_name(name).view())) {
      detail::refuse("'{}' cannot name a dimension: use an identifier of at most 23 characters", name);
    }
    if (find(name)) detail::refuse("the size of {} is given twice", name);
    if (count == entries.size()) detail::refuse("a program has at most {} dimensions", entries.size());
    entries[count++] = {.dimension = name, .size = size};
  }
};

namespace detail {

constexpr std::int64_t product_of(const extents& sizes) {
  std::int64_t product = 1;
  for (const auto& entry : sizes) product = product > largest_extent ? product : product * entry.size;
  return product;
}

}  // namespace detail
}  // namespace pantile
