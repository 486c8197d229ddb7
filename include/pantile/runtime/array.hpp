// A row-major array in host memory, whose element type is known at run time.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/text.hpp>

#include <cmath>
#include <cstring>
#include <span>
#include <vector>

namespace pantile {
namespace detail {

/// Refuses shapes that are empty or absurd, before anything is allocated for them.
inline std::int64_t checked_bytes(element type, std::span<const std::int64_t> shape) {
  std::int64_t bytes = bytes_of(type);
  for (const std::int64_t size : shape) {
    if (size < 1 || size > largest_extent) {
      refuse("the shape {} has a size outside 1 to {}", format_shape(shape), largest_extent);
    }
    if (bytes > largest_tensor_bytes / size)
      refuse("a tensor of {} {} exceeds 1 TiB", format_shape(shape), name_of(type));
    bytes *= size;
  }
  return bytes;
}

}  // namespace detail

class array {
 public:
  /// Starts as zeros.
  array(element type, std::vector<std::int64_t> shape)
      : type_(type), shape_(std::move(shape)), bytes_(detail::checked_bytes(type, shape_)) {}

  [[nodiscard]] element type() const { return type_; }
  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  [[nodiscard]] std::int64_t size() const { return std::ssize(bytes_) / bytes_of(type_); }
  [[nodiscard]] std::span<std::byte> bytes() { return bytes_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

  /// The element at a row-major position. A double holds every element exactly, but for an i64 beyond 2^53.
  [[nodiscard]] double get(std::int64_t position) const {
    return detail::visit_element(type_, [&]<class T>(T value) {
      std::memcpy(static_cast<void*>(&value), &bytes_[offset_of(position)], sizeof value);
      if constexpr (floating_element<T>) {
        return static_cast<double>(static_cast<float>(value));
      } else {
        return static_cast<double>(value);
      }
    });
  }

  /// Converts as `cast` does from a float: integers truncate and saturate.
  void set(std::int64_t position, double value) {
    detail::visit_element(type_, [&]<class T>(T stored) {
      if constexpr (floating_element<T>) {
        stored = static_cast<T>(value);
      } else {
        stored = static_cast<T>(detail::saturated_in(detail::range_of(type_), value));
      }
      std::memcpy(&bytes_[offset_of(position)], &stored, sizeof stored);
    });
  }

 private:
  [[nodiscard]] std::size_t offset_of(std::int64_t position) const {
    const std::size_t offset = static_cast<std::size_t>(position) * bytes_of(type_);
    if (static_cast<std::size_t>(position) >= bytes_.size() || offset >= bytes_.size()) {
      detail::refuse("position {} is outside an array of {} elements", position, size());
    }
    return offset;
  }

  element type_;
  std::vector<std::int64_t> shape_;
  std::vector<std::byte> bytes_;
};

}  // namespace pantile
