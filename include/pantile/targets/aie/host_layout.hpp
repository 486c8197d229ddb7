// How tensors lie in the buffers that the host hands to a design. DMAs can neither guard an edge nor address less than
// a word, so the host pads what a kernel loads with zeros and crops what it stores.
#pragma once

#include <pantile/core/json.hpp>

namespace pantile::detail::aie {

struct view_axis {
  std::int64_t size = 1;
  std::int64_t used = 1;            ///< The rest is padding.
  std::vector<std::int64_t> steps;  ///< What one step along it adds to each index of the tensor.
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
  bool operator==(const host_view&) const = default;
};

/// For one launch of a kernel. Outputs are cropped in the order of `views`.
struct host_layout {
  std::vector<std::int64_t> buffer_bytes;
  std::vector<host_view> views;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(view_axis, size, used, steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(host_view, tensor, is_output, origin, axes, buffer, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(host_layout, buffer_bytes, views)

inline std::string encode_layouts(const std::vector<host_layout>& layouts) { return nlohmann::json(layouts).dump(); }

inline std::vector<host_layout> decode_layouts(std::string_view text) {
  try {
    const auto layouts = nlohmann::json::parse(text);
    refuse_outsize(layouts);
    return layouts.get<std::vector<host_layout>>();
  } catch (const nlohmann::json::exception& problem) {
    refuse("the package's host layout is damaged: {}", problem.what());
  }
}

}  // namespace pantile::detail::aie
