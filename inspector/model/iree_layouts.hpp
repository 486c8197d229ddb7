// IREE's `#iree_vector_ext.nested_layout`.
//
// Along each dimension an index is cut into five digits. From the least significant they are the element, the thread,
// the outer tile, the batch and the subgroup. A thread's registers hold its batches, then outer tiles, then elements,
// each row-major. Strides say how far apart in number two threads, or two subgroups, are that differ by one in a digit.
#pragma once

#include "attribute_text.hpp"

namespace inspector {

/// For a line of `iree_vector_ext.to_layout`. Nothing if the layout does not fit the type.
inline std::optional<fragment> iree_layout_on(std::string_view line) {
  using pantile::detail::digit;
  const std::size_t start = line.find("#iree_vector_ext.nested_layout<");
  auto types = types_in(line);
  if (types.empty()) types = types_in(line, "tensor<");
  if (start == std::string_view::npos || types.empty()) return std::nullopt;
  const attribute_text nested(line.substr(start));
  const sizes& shape = types.back().shape;

  std::vector<std::int64_t> covered(shape.size(), 1);
  bool is_sound = true;
  const auto next_digits = [&](std::string_view field, axis along) {
    const sizes tile = nested.numbers(field);
    std::vector<digit> digits;
    is_sound = is_sound && tile.size() == shape.size();
    for (auto dimension = static_cast<int>(shape.size()); is_sound && dimension-- > 0;) {
      digits.push_back({along, tile[dimension], dimension, static_cast<int>(covered[dimension])});
      covered[dimension] *= tile[dimension];
      is_sound = tile[dimension] > 0 && covered[dimension] <= shape[dimension];
    }
    std::erase_if(digits, [](const digit& each) { return each.size == 1; });
    return digits;
  };
  // Numbers that no digit tells apart hold copies.
  const auto by_strides = [&](std::string_view field, std::vector<digit> digits) {
    const sizes strides = nested.numbers(field);
    std::vector<digit> ordered;
    is_sound = is_sound && strides.size() == shape.size();
    if (!is_sound) return ordered;
    std::ranges::sort(digits, {}, [&](const digit& each) { return strides[each.dimension]; });
    for (std::int64_t reached = 1; const digit& each : digits) {
      const int stride = strides[each.dimension];
      is_sound = is_sound && stride >= reached && stride % reached == 0;
      if (!is_sound) break;
      if (stride > reached) ordered.push_back({each.along, static_cast<int>(stride / reached)});
      ordered.push_back(each);
      reached = std::int64_t{stride} * each.size;
    }
    return ordered;
  };

  std::vector<digit> digits;
  for (const auto& part :
       {next_digits("element_tile", axis::slot), by_strides("thread_strides", next_digits("thread_tile", axis::lane)),
        next_digits("outer_tile", axis::slot), next_digits("batch_tile", axis::slot),
        by_strides("subgroup_strides", next_digits("subgroup_tile", axis::subgroup))}) {
    digits.insert(digits.end(), part.begin(), part.end());
  }
  if (!is_sound || shape.empty() || !std::ranges::equal(covered, shape)) return std::nullopt;
  const auto whole = pantile::detail::checked_layout(static_cast<int>(shape.size()), digits);
  if (!whole) return std::nullopt;
  return fragment{
      "", *whole, 0, whole->size(axis::slot), std::string(types.back().element), "from #iree_vector_ext.nested_layout"};
}

}  // namespace inspector
