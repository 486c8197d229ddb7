// The rules that a program read from a file must keep.
#pragma once

#include <pantile/runtime/shapes.hpp>

#include <map>

namespace pantile::detail {

namespace validation {

inline void require(bool holds, std::string_view what) {
  if (!holds) refuse("it is damaged: {}", what);
}

inline bool within(std::int64_t index, const auto& table) { return index >= 0 && index < std::ssize(table); }
inline bool is_alignment(int bytes) { return bytes <= 256 && std::has_single_bit(static_cast<unsigned>(bytes)); }

inline void check_extents(const program& contents) {
  for (const extent_info& extent : contents.extents) {
    require(is_identifier(extent.name) && extent.limit <= largest_extent, "bad extent");
    require(extent.size == dynamic || (extent.size >= 1 && extent.size <= largest_extent), "bad extent");
    const auto is_small = [](std::int64_t value) { return value >= -largest_extent && value <= largest_extent; };
    require(extent.base < &extent - contents.extents.data() && is_small(extent.scale) && is_small(extent.offset) &&
                extent.divisor >= 1,
            "bad derived extent");
    for (const auto& [other, factor] : extent.others)
      require(other >= 0 && other < &extent - contents.extents.data() && is_small(factor), "bad derived extent");
  }
}

inline void check_buffers(const program& contents) {
  require(std::ranges::is_partitioned(contents.buffers, &buffer_info::is_argument), "buffers out of order");
  for (const buffer_info& buffer : contents.buffers) {
    require(is_alignment(buffer.base_alignment) && is_alignment(buffer.row_alignment), "bad alignment");
    require(buffer.least_pitch == 0 || (is_alignment(buffer.least_pitch) && buffer.row_alignment > 1 &&
                                        buffer.least_pitch >= buffer.row_alignment),
            "bad least pitch");
    require(buffer.assertions.empty() || (buffer.role == buffer_role::temporary && buffer.type == element::i32),
            "bad assertions");
    require(buffer.is_scalar ? buffer.role == buffer_role::input && buffer.dimensions.empty() : !buffer.is_by_value,
            "bad scalar");
    require(buffer.strides.empty() || (buffer.is_argument() && buffer.strides.size() == buffer.dimensions.size() &&
                                       buffer.row_alignment == 1),
            "bad strides");
    for (const auto& [extent, size] : buffer.strides)
      require((extent < 0 || within(extent, contents.extents)) && size >= 0 && size <= largest_extent, "bad strides");
    std::vector<std::int64_t> shape;
    for (const int dimension : buffer.dimensions) {
      require(within(dimension, contents.extents), "a buffer names no extent");
      shape.push_back(contents.extents[dimension].size);
    }
    require(buffer.role != buffer_role::constant || std::ssize(buffer.contents) == checked_bytes(buffer.type, shape),
            "a constant has the wrong size");
  }
}

inline void check_kernels(const program& contents) {
  const auto code_of = [](const kernel_info& kernel) {
    return std::tuple(kernel.buffers.size(), kernel.tensor_maps.size(), kernel.cluster, kernel.persistent,
                      kernel.threads, kernel.shared_bytes, kernel.registers);
  };
  std::map<std::string_view, const kernel_info*> symbols;
  for (const kernel_info& kernel : contents.kernels) {
    require(code_of(kernel) == code_of(*symbols.try_emplace(kernel.name, &kernel).first->second),
            "two launches of one kernel disagree");
    require(kernel.cluster >= 1 && kernel.cluster <= 16 && kernel.threads >= 1 && kernel.threads <= 1024 &&
                kernel.shared_bytes >= 0 && kernel.shared_bytes <= 1 << 30,
            "bad launch sizes");
    const bool is_last = &kernel == &contents.kernels.back() || !std::next(&kernel)->is_alternative;
    require((!kernel.is_alternative || &kernel != contents.kernels.data()) &&
                (!is_last || (kernel.up_to.empty() && kernel.strided_alignment == 0)) &&
                (kernel.strided_alignment == 0 || is_alignment(kernel.strided_alignment)),
            "bad variants");
    for (const extent_term& limit : kernel.up_to) require(within(limit.extent, contents.extents), "bad variants");
    for (const int buffer : kernel.buffers) require(within(buffer, contents.buffers), "a kernel names no buffer");
    for (const grid_axis& axis : kernel.grid)
      require(within(axis.extent, contents.extents) && axis.tile >= 1 && axis.grain >= 1 && axis.overhead >= 0,
              "bad grid");
    for (const tensor_map_info& map : kernel.tensor_maps) {
      require(within(map.buffer, contents.buffers) && map.box.size() >= 2 && map.box.size() <= 5 &&
                  map.box.size() == contents.buffers[map.buffer].dimensions.size(),
              "bad tensor map");
    }
  }
}

}  // namespace validation

/// Checks all that the runtime relies on to stay within its own tables.
inline void validate(const program& contents) {
  validation::check_extents(contents);
  validation::check_buffers(contents);
  validation::check_kernels(contents);
}

}  // namespace pantile::detail
