// Tensors whose elements lie at given distances along each axis: how far they reach, whether two of them meet, and how
// a dense array is copied to and from one.
#pragma once

#include <pantile/runtime/array.hpp>

namespace pantile::detail {

using size_list = std::span<const std::int64_t>;

/// In bytes, from the first element's start to the last one's end.
inline std::int64_t span_of(element type, size_list shape, size_list strides) {
  std::int64_t elements = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) elements += (shape[axis] - 1) * strides[axis];
  if (elements > largest_tensor_bytes / bytes_of(type))
    refuse("a tensor of {} with the strides {} spans over 1 TiB", format_shape(shape), join(strides, ", "));
  return elements * bytes_of(type);
}

/// In elements, of the one at a row-major position.
inline std::int64_t offset_of(std::int64_t position, size_list shape, size_list strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    offset += position % shape[axis] * strides[axis];
  return offset;
}

/// Whether each axis steps over all that the finer ones span, so that no two elements meet.
inline bool has_distinct_elements(size_list shape, size_list strides) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::int64_t finer = 0;
    for (std::size_t other = 0; other < shape.size(); ++other)
      finer += other != axis && strides[other] <= strides[axis] ? (shape[other] - 1) * strides[other] : 0;
    if (shape[axis] > 1 && strides[axis] <= finer) return false;
  }
  return true;
}

/// A tensor at an address.
struct placed_tensor {
  std::uint64_t start = 0;
  std::uint64_t span_bytes = 0;
  int element_bytes = 1;
  size_list shape;
  size_list strides;  ///< Empty if it is dense.

  /// How many bytes from its start it covers, if addresses that are a multiple of `period` apart count as one.
  [[nodiscard]] std::uint64_t span_modulo(std::uint64_t period) const {
    std::uint64_t bytes = span_bytes;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (const std::uint64_t step = strides[axis] * element_bytes; step % period == 0)
        bytes -= (shape[axis] - 1) * step;
    }
    return bytes;
  }
};

/// False if they lie apart, or take different parts of each row of one buffer, as slices of it do.
inline bool may_overlap(const placed_tensor& one, const placed_tensor& other) {
  if (one.start >= other.start + other.span_bytes || other.start >= one.start + one.span_bytes) return false;
  return std::ranges::none_of(one.strides, [&](std::int64_t stride) {
    const std::uint64_t period = stride * one.element_bytes;
    if (period == 0) return false;
    const std::uint64_t gap = ((other.start % period) + period - (one.start % period)) % period;
    return gap >= one.span_modulo(period) && gap + other.span_modulo(period) <= period;
  });
}

/// Fills `values` from memory with these strides.
inline void pack_strided(array& values, std::span<const std::byte> memory, size_list shape, size_list strides) {
  const int size = bytes_of(values.type());
  for (std::int64_t position = 0; position < values.size(); ++position)
    std::memcpy(&values.bytes()[position * size], &memory[offset_of(position, shape, strides) * size], size);
}

/// The memory that holds `values` with these strides. What lies between them reads as NaN.
inline std::vector<std::byte> unpack_strided(const array& values, size_list shape, size_list strides) {
  const int size = bytes_of(values.type());
  std::vector<std::byte> memory(span_of(values.type(), shape, strides), std::byte{0xff});
  for (std::int64_t position = 0; position < values.size(); ++position)
    std::memcpy(&memory[offset_of(position, shape, strides) * size], &values.bytes()[position * size], size);
  if (has_distinct_elements(shape, strides)) return memory;
  array again = values;
  pack_strided(again, memory, shape, strides);
  if (!std::ranges::equal(again.bytes(), values.bytes()))
    refuse("with the strides {} some of its elements share memory, and the array has different values for them",
           join(strides, ", "));
  return memory;
}

}  // namespace pantile::detail
