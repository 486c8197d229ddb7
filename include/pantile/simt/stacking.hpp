// Chooses how a product's rows run through several dimensions. A tile of 128 rows wastes over half of them on an image
// that is 56 wide, and none as 2 images by 8 rows by 8 columns.
#pragma once

#include <pantile/transforms/kernel_summary.hpp>

#include <bit>
#include <span>

namespace pantile::detail {

/// Powers of two for the dimensions in `order` whose product is `rows`, with as few tiles as can be. Returns how many
/// that is. Of equals, the innermost sizes are the largest.
inline double fewest_tiles(const kernel_summary& kernel, std::span<const std::string> order, std::int64_t rows,
                           std::vector<std::int64_t>& sizes) {
  const std::int64_t extent = kernel.find_loop(order.back())->likely_extent;
  double fewest = 0;
  for (std::int64_t size = rows; size >= (order.size() == 1 ? rows : 1); size /= 2) {
    std::vector<std::int64_t> outer;
    const double tiles =
        static_cast<double>(divide_up(extent, size)) *
        (order.size() == 1 ? 1 : fewest_tiles(kernel, order.first(order.size() - 1), rows / size, outer));
    if (fewest > 0 && tiles >= fewest) continue;
    fewest = tiles;
    sizes = std::move(outer);
    sizes.push_back(size);
  }
  return fewest;
}

/// `order` ends with the product's own rows. Empty if stacking gains little, or if the schedule's tile rules it out.
inline extents choose_stack(const kernel_summary& kernel, std::span<const std::string> order, const extents& given,
                            std::int64_t rows) {
  constexpr std::int64_t longest_box = 256;
  constexpr double least_gain = 1.08;
  std::vector<std::int64_t> sizes;
  if (std::ranges::any_of(order, [&](const std::string& name) { return given.find(name).has_value(); })) {
    for (const std::string& name : order) sizes.push_back(given.find(name).value_or(1));
  } else {
    auto unstacked = static_cast<double>(divide_up(kernel.find_loop(order.back())->likely_extent, rows));
    for (const std::string& name : order.first(order.size() - 1))
      unstacked *= static_cast<double>(kernel.find_loop(name)->likely_extent);
    if (fewest_tiles(kernel, order, rows, sizes) * least_gain > unstacked) return {};
  }
  extents stack;
  for (std::size_t position = 0; position < order.size(); ++position) stack.set(order[position], sizes[position]);
  const std::int64_t all = product_of(stack);
  return all > sizes.back() && all <= longest_box && std::has_single_bit<std::uint64_t>(all) ? stack : extents{};
}

}  // namespace pantile::detail
