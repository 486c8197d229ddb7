// Reading and writing the small notations of the command line: "M=512,N=?" and "tile=M:64,N:64 prefetch=2".
#pragma once

#include <pantile/core/extents.hpp>

#include <algorithm>
#include <charconv>
#include <string>
#include <vector>

namespace pantile::detail {

inline constexpr std::string_view white_space = " \t\n\v\f\r";

/// Some editors start a UTF-8 file with a byte-order mark, which is no part of its text.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

constexpr std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
  return text.substr(0, text.find_last_not_of(white_space) + 1);
}

/// The non-empty parts of `text` between any of `separators`.
inline std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find_first_of(separators), text.size());
    if (length > 0) parts.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return parts;
}

/// The fields of `text`, which `separator` or white space divides. White space beside = or :, or within a list of
/// sizes, divides nothing: "tile = M:8, N:8 isa=avx2" has two fields.
inline std::vector<std::string_view> split_fields(std::string_view text, char separator) {
  const auto continues = [](std::string_view field, std::string_view rest) {
    const std::size_t sign = rest.find_first_of("=:");
    const bool is_size = sign != std::string_view::npos && rest[sign] == ':';
    return field.ends_with('=') || field.ends_with(':') || sign == 0 || rest.starts_with(',') ||
           (field.ends_with(',') && is_size);
  };
  std::vector<std::string_view> fields;
  for (const std::string_view part : split(text, {&separator, 1})) {
    const std::size_t earlier = fields.size();
    for (const std::string_view word : split(part, white_space)) {
      if (fields.size() > earlier && continues(fields.back(), part.substr(word.begin() - part.begin()))) {
        fields.back() = {fields.back().begin(), word.end()};
      } else {
        fields.push_back(word);
      }
    }
  }
  return fields;
}

inline std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [rest, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (status != std::errc() || rest != text.data() + text.size()) return std::nullopt;
  return value;
}

/// A size of "?" or "dynamic" is given at launch.
inline extents parse_extents(std::string_view text, std::int64_t least = 1) {
  extents sizes;
  for (const std::string_view entry : split_fields(text, ',')) {
    auto parts = split(entry, "=:");
    std::ranges::transform(parts, parts.begin(), trimmed);
    if (parts.size() != 2) refuse("cannot read '{}' as a size: write it as M=512", entry);
    if (sizes.find(parts[0])) refuse("the size of {} is given twice", parts[0]);
    const bool is_dynamic = parts[1] == "?" || parts[1] == "dynamic";
    const std::int64_t size = parse_integer(parts[1]).value_or(-1);
    if (!is_dynamic && (size < least || size > largest_extent)) {
      refuse("the size of {} is '{}'; it must be a whole number from {} to {}", parts[0], parts[1], least,
             largest_extent);
    }
    sizes.set(parts[0], is_dynamic ? dynamic : size);
  }
  return sizes;
}

inline std::string format_extents(const extents& sizes, char between = '=') {
  std::string text;
  for (const auto& entry : sizes) {
    text += fmt::format("{}{}{}{}", text.empty() ? "" : ",", entry.name(), between,
                        entry.size == dynamic ? "?" : std::to_string(entry.size));
  }
  return text;
}

template <class Items>
std::string join(const Items& items, std::string_view separator) {
  std::string text;
  for (const auto& item : items) text += fmt::format("{}{}", text.empty() ? "" : separator, item);
  return text;
}

template <class Sizes>
std::string format_shape(const Sizes& shape) {
  return shape.empty() ? "a scalar" : join(shape, "x");
}

}  // namespace pantile::detail
