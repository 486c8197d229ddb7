// From the shapes of a caller's tensors to the value of every extent, and from those to the sizes of buffers and grids.
#pragma once

#include <pantile/runtime/array.hpp>
#include <pantile/runtime/package.hpp>

#include <limits>
#include <pantile/runtime/strides.hpp>

namespace pantile::detail {

/// Adds what `shape` says of `dimensions` to `known`, refusing any disagreement. Leading sizes of 1 beyond the rank
/// are ignored, so that a bias may be 1xN.
inline void learn_extents(extents& known, const std::vector<std::string>& dimensions,
                          std::span<const std::int64_t> shape) {
  // Every call from Python comes through here, so the text is made only for a refusal.
  const auto mismatch = [&, given = shape] {
    return fmt::format("its shape is {}, but it must be {}", format_shape(given),
                       dimensions.empty() ? "a scalar" : join(dimensions, " x "));
  };
  while (shape.size() > dimensions.size() && shape.front() == 1) shape = shape.subspan(1);
  if (shape.size() != dimensions.size()) refuse("{}", mismatch());
  for (std::size_t index = 0; index < shape.size(); ++index) {
    const std::int64_t size = known.find(dimensions[index]).value_or(dynamic);
    if (size != dynamic && size != shape[index]) refuse("{} with {} = {}", mismatch(), dimensions[index], size);
    known.set(dimensions[index], shape[index]);
  }
}

/// As `learn_extents`, for an argument of a linalg file. Its dimensions' names are the importer's own, so a refusal
/// speaks of its type as the file writes it.
inline void learn_imported_extents(extents& known, const package::argument& argument,
                                   std::span<const std::int64_t> shape) {
  const extents before = known;
  try {
    learn_extents(known, argument.dimensions, shape);
  } catch (const error& /*mismatch*/) {
    std::string type;
    std::string needed;
    for (std::size_t axis = 0; axis < argument.shape.size(); ++axis) {
      const auto spelled = [](std::int64_t size) { return size == dynamic ? "?x" : fmt::format("{}x", size); };
      type += spelled(argument.shape[axis]);
      needed += spelled(before.find(argument.dimensions[axis]).value_or(argument.shape[axis]));
    }
    refuse("its shape is {}, but it must be tensor<{}{}{}>{}", format_shape(shape), type,
           argument.type == element::u8 ? "u" : "", argument.type == element::u8 ? "i8" : name_of(argument.type),
           needed == type ? "" : ", and the other arguments make that " + needed.substr(0, needed.size() - 1));
  }
}

inline extents extents_of(const program& contents) {
  extents sizes;
  for (const extent_info& extent : contents.extents) sizes.set(extent.name, extent.size);
  return sizes;
}

/// Adds the dynamic sizes that follow from those that are known.
inline void derive_extents(const program& contents, extents& known) {
  for (const extent_info& extent : contents.extents) {
    if (extent.base < 0) continue;
    const extent_info& base = contents.extents[extent.base];
    const std::int64_t from = known.find(base.name).value_or(base.size);
    bool is_known = from >= 1 && from <= largest_extent;
    long double sum = (static_cast<long double>(from) * extent.scale) + extent.offset;
    for (const auto& [other, factor] : extent.others) {
      const std::int64_t term = known.find(contents.extents[other].name).value_or(dynamic);
      is_known &= term >= 1 && term <= largest_extent;
      sum += static_cast<long double>(term) * factor;
    }
    if (!is_known) continue;
    const auto size = static_cast<std::int64_t>(std::clamp(sum, -0x1p62L, 0x1p62L)) / extent.divisor;
    if (size < 1) refuse("{} is {}, which leaves a tensor of {} with no elements", base.name, from, contents.name);
    if (const std::int64_t given = known.find(extent.name).value_or(dynamic); given != dynamic && given != size)
      refuse("{} is {}, but with {} = {} it must be {}", extent.name, given, base.name, from, size);
    known.set(extent.name, size);
  }
}

/// For a run on arrays: gives each stride that is not known the least value with which no two elements meet.
inline void choose_strides(const program& contents, extents& known) {
  derive_extents(contents, known);
  const extents given = known;
  const auto value_of = [&](int extent) {
    return std::max<std::int64_t>(known.find(contents.extents[extent].name).value_or(contents.extents[extent].size), 0);
  };
  const auto is_open = [&](int extent) {
    return extent >= 0 && contents.extents[extent].is_stride &&
           given.find(contents.extents[extent].name).value_or(dynamic) == dynamic;
  };
  // Tensors may share a stride, so it is settled for all of them before any that lies further out.
  for (std::size_t from_end = 1; from_end <= largest_rank; ++from_end) {
    for (const buffer_info& buffer : contents.buffers) {
      if (buffer.strides.size() < from_end) continue;
      const std::size_t own = buffer.strides.size() - from_end;
      if (!is_open(buffer.strides[own].extent)) continue;
      std::int64_t span = 1;
      for (std::size_t axis = 0; axis < buffer.strides.size(); ++axis) {
        const auto [extent, size] = buffer.strides[axis];
        if (axis > own || !is_open(extent))
          span = std::min(span + ((value_of(buffer.dimensions[axis]) - 1) * (extent < 0 ? size : value_of(extent))),
                          largest_extent + 1);
      }
      known.set(contents.extents[buffer.strides[own].extent].name,
                std::max(span, value_of(buffer.strides[own].extent)));
    }
  }
}

/// Whether a dynamic extent is given as zero, so that a launch has nothing to do. Its pointers may then be null.
inline bool is_empty_launch(const program& contents, const extents& given) {
  return std::ranges::any_of(contents.extents, [&](const extent_info& extent) {
    return extent.size == dynamic && !extent.is_stride && given.find(extent.name) == 0;
  });
}

/// A buffer seen as rows of bytes.
struct buffer_geometry {
  std::vector<std::int64_t> shape;
  std::size_t rows = 1;
  std::size_t row_bytes = 0;
  std::size_t pitch_bytes = 0;
  std::vector<std::int64_t> strides;  ///< In elements. Empty unless the buffer is strided.
  std::size_t span_bytes = 0;         ///< Of the caller's tensor, from its first byte to its last.
  [[nodiscard]] bool is_padded() const { return pitch_bytes != row_bytes; }
  [[nodiscard]] std::size_t dense_bytes() const { return rows * row_bytes; }
  [[nodiscard]] std::size_t padded_bytes() const { return strides.empty() ? rows * pitch_bytes : span_bytes; }
};

/// A program with every extent known.
struct sized_program {
  std::vector<std::int64_t> values;  ///< Of every extent.
  std::vector<std::int32_t> dynamic_sizes;
  std::vector<buffer_geometry> buffers;
  std::vector<std::int64_t> tiles;  ///< Per kernel.

  sized_program(const program& contents, const extents& known) {
    extents given = known;
    derive_extents(contents, given);
    for (const extent_info& extent : contents.extents) {
      const std::int64_t size = given.find(extent.name).value_or(extent.size);
      if (size == dynamic) refuse("{} is dynamic in {}, so its size must be given", extent.name, contents.name);
      if (extent.size != dynamic && size != extent.size) {
        refuse("{} was compiled for {} = {}, not {}; make it dynamic to choose at launch", contents.name, extent.name,
               extent.size, size);
      }
      const int least = extent.is_stride ? 0 : 1;
      if (size < least || size > extent.limit)
        refuse("{} is {}; it must be from {} to {}", extent.name, size, least, extent.limit);
      if (extent.size == dynamic) dynamic_sizes.push_back(static_cast<std::int32_t>(size));
      values.push_back(size);
    }
    for (const buffer_info& buffer : contents.buffers) {
      buffer_geometry& geometry = buffers.emplace_back();
      for (const int dimension : buffer.dimensions) geometry.shape.push_back(values[dimension]);
      const std::int64_t row_length = geometry.shape.empty() ? 1 : geometry.shape.back();
      geometry.row_bytes = row_length * bytes_of(buffer.type);
      geometry.pitch_bytes = pitch_of(buffer, row_length) * bytes_of(buffer.type);
      geometry.rows = checked_bytes(buffer.type, geometry.shape) / geometry.row_bytes;
      for (const auto& [extent, size] : buffer.strides) geometry.strides.push_back(extent < 0 ? size : values[extent]);
      geometry.span_bytes = geometry.strides.empty() ? geometry.dense_bytes() : concerning(buffer.name, [&] {
        return span_of(buffer.type, geometry.shape, geometry.strides);
      });
    }
    for (const kernel_info& kernel : contents.kernels) {
      std::int64_t count = 1;
      for (const grid_axis& axis : kernel.grid) {
        count *= divide_up(values[axis.extent], axis.tile);
        if (count * kernel.cluster > largest_extent) {
          refuse("{} would need over {} workgroups; give it larger tiles", kernel.name, largest_extent);
        }
      }
      tiles.push_back(count);
    }
  }
};

}  // namespace pantile::detail
