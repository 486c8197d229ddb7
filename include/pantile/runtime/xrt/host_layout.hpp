// How tensors lie in the buffers that the host hands to a design. DMAs can neither guard an edge nor address less than
// a word, so the host pads what a kernel loads with zeros and crops what it stores.
#pragma once

#include <pantile/core/json.hpp>
#include <pantile/runtime/shapes.hpp>

namespace pantile::detail::aie {

struct view_axis {
  std::int64_t size = 1;
  std::int64_t used = 1;            ///< The rest is padding.
  std::vector<std::int64_t> steps;  ///< What one step along it adds to each index of the tensor.
  int host_loop = -1;  ///< Of an output: the one that it runs along. It is not used past that loop's extent.
  bool operator==(const view_axis&) const = default;
};

/// A dense row-major array in a host buffer. Its element at a position is the tensor's at `origin` plus the steps; it
/// is padding where that is outside the tensor.
struct host_view {
  int tensor = 0;  ///< A position among the kernel's parameters; in a package, one in `program::buffers`.
  bool is_output = false;
  std::vector<std::int64_t> origin;
  std::vector<view_axis> axes;
  int buffer = 0;
  std::int64_t offset = 0;  ///< In bytes.
  /// For each host loop and then each index of the tensor: what a step of 1 along that loop adds to `origin`.
  std::vector<std::int64_t> host_steps{};
  bool operator==(const host_view&) const = default;
};

/// A parallel dimension that the host walks, by starting the design once for each `step` of it. That is how one xclbin
/// serves a dynamic extent, and how a long kernel stays under the driver's watchdog.
struct host_loop {
  std::string dimension;
  std::int64_t step = 1;
};

/// For one launch of a kernel. Outputs are cropped in the order of `views`.
struct host_layout {
  std::vector<std::int64_t> buffer_bytes;
  std::vector<host_view> views;
  std::vector<host_loop> loops{};
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(view_axis, size, used, steps, host_loop)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(host_view, tensor, is_output, origin, axes, buffer, offset, host_steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(host_loop, dimension, step)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(host_layout, buffer_bytes, views, loops)

inline std::string encode_layouts(const std::vector<host_layout>& layouts) { return nlohmann::json(layouts).dump(); }

/// Whether a view has an entry for each index of its tensor, and lies inside its buffer.
inline bool is_sound(const host_view& view, const host_layout& layout, const buffer_info& tensor) {
  const std::size_t rank = std::max<std::size_t>(tensor.dimensions.size(), 1);
  const auto are_small = [](const std::vector<std::int64_t>& numbers) {
    return std::ranges::all_of(
        numbers, [](std::int64_t each) { return each >= -largest_extent * 2LL && each <= largest_extent * 2LL; });
  };
  auto bytes = static_cast<double>(bytes_of(tensor.type));
  for (const view_axis& axis : view.axes) {
    if (axis.steps.size() != rank || !are_small(axis.steps) || axis.used < 1 || axis.used > axis.size ||
        axis.host_loop >= std::ssize(layout.loops))
      return false;
    bytes *= static_cast<double>(axis.size);
  }
  return view.origin.size() == rank && view.host_steps.size() == rank * layout.loops.size() && are_small(view.origin) &&
         are_small(view.host_steps) && !view.axes.empty() && view.buffer >= 0 &&
         view.buffer < std::ssize(layout.buffer_bytes) && view.offset >= 0 &&
         bytes + static_cast<double>(view.offset) <= static_cast<double>(layout.buffer_bytes[view.buffer]);
}

/// One for each of a package's kernels. Refuses layouts that do not suit the program.
inline std::vector<host_layout> layouts_of(const program& contents) {
  std::vector<host_layout> layouts;
  try {
    const auto parsed = nlohmann::json::parse(contents.model);
    refuse_outsize(parsed);
    parsed.get_to(layouts);
  } catch (const nlohmann::json::exception& problem) {
    refuse("the package's host layout is damaged: {}", problem.what());
  }
  if (contents.kernels.size() != layouts.size())
    refuse("the package has {} kernels and {} host layouts", contents.kernels.size(), layouts.size());
  for (const host_layout& layout : layouts) {
    for (const host_view& view : layout.views) {
      const bool has_tensor = view.tensor >= 0 && view.tensor < std::ssize(contents.buffers);
      if (!has_tensor || !is_sound(view, layout, contents.buffers[view.tensor]) ||
          (view.is_output && contents.buffers[view.tensor].is_read_only()))
        refuse("the package's host layout is damaged: a view of buffer {} does not suit its tensor", view.buffer);
    }
  }
  return layouts;
}

/// The extent of each host loop in a launch.
inline std::vector<std::int64_t> host_extents(const host_layout& layout, const program& contents,
                                              const sized_program& sizes) {
  std::vector<std::int64_t> found;
  for (const host_loop& loop : layout.loops) {
    const auto known = std::ranges::find(contents.extents, loop.dimension, &extent_info::name);
    if (known == contents.extents.end() || loop.step < 1)
      refuse("the host cannot walk {} in steps of {}", loop.dimension, loop.step);
    found.push_back(sizes.values[known - contents.extents.begin()]);
  }
  return found;
}

}  // namespace pantile::detail::aie
