// The types on a line of Triton's IR that carry a layout, and the fragments that they stand for.
#pragma once

#include "triton_layouts.hpp"

namespace inspector {

/// `tensor<64x32xf16, #blocked>`, or `!ttg.memdesc<64x16xf16, #shared, #smem, mutable, 64x32>`.
struct typed_text {
  std::size_t column = 0;
  std::string_view shaped;
  std::string_view encoding;
  std::string_view allocation;  ///< The shape of the buffer that it is a slice of, if it is one.
};

/// The first `most` of them. Some ops leave out a type's name, so one is known by its shape and its attribute.
inline std::vector<typed_text> triton_types_on(const listing& code, int line, std::size_t most) {
  const std::string_view text = code.line(line).substr(0, longest_line);
  std::vector<typed_text> found;
  if (code.rules() != syntax::mlir || !contains(text, ", #")) return found;
  for (std::size_t at = 0; found.size() < most && (at = text.find('<', at)) < text.size() - 1;) {
    if (!is_digit(text[++at])) continue;
    const auto items = items_from(text.substr(at));
    if (items.size() < 2 || !(items[1].starts_with("#ttg.") || code.alias(items[1]).starts_with("#ttg."))) continue;
    found.push_back({at, items[0], items[1], items.size() > 2 && is_digit(items.back()[0]) ? items.back() : ""});
  }
  return found;
}

/// It is named as its attribute.
inline std::optional<fragment> triton_fragment(const listing& code, const typed_text& type) {
  const shaped_type shaped = shaped_type::read(type.shaped);
  const sizes shape = type.allocation.empty() ? shaped.shape : shaped_type::read(type.allocation).shape;
  const triton_layouts layouts(code);
  const auto whole = layouts.over(type.encoding, shape);
  if (!whole) return std::nullopt;
  const bool is_slice = !std::ranges::equal(shape_of(*whole), shaped.shape);
  return fragment{std::string(between(type.encoding, "", "<")),
                  *whole,
                  0,
                  whole->size(axis::slot),
                  std::string(shaped.element.starts_with("!tt.ptr") ? "ptr64" : shaped.element),
                  fmt::format("from {}{}", layouts.resolved(type.encoding).name(),
                              is_slice ? ", for one stage of the whole buffer" : "")};
}

/// Of an op with one result. Its type follows the arrow or the `to`; without one, it has the layout of its operands.
inline std::optional<fragment> triton_result_on(const listing& code, int line) {
  constexpr std::size_t most_types = 8;
  const std::string_view text = trimmed(code.line(line));
  const std::string_view op = code.op(line);
  const auto types = triton_types_on(code, line, most_types);
  if (types.empty() || !text.starts_with('%') || text.ends_with('{') ||
      between(text, "", " = ").find_first_of(":,") != std::string_view::npos)
    return std::nullopt;
  const std::string_view whole = code.line(line);
  const std::size_t arrow = std::min(whole.find(" -> "), whole.find("> to "));
  if (arrow != std::string_view::npos && types.back().column < arrow) return std::nullopt;
  const typed_text& type = arrow != std::string_view::npos || op == "arith.select" ? types.back() : types.front();
  auto part = triton_fragment(code, type);
  if (part && op == "tt.load") part->element = between(type.shaped, "!tt.ptr<", ">");
  if (part && op.starts_with("arith.cmp")) part->element = "i1";
  return part;
}

}  // namespace inspector
