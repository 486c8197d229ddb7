// The launch signature: how a kernel gets its arguments, on every device and model and in a generated C header.
//
//   kernel(pointer, pointer, ...,   one for each of the launch's `buffers`, in that order; on a GPU a scalar's bits
//                                   stand in for its pointer, as an i64
//          i32, i32, ...,           each dynamic extent, in the order of the program's extents
//          map, map, ...)           on Hopper, a descriptor for each of the launch's `tensor_maps`
//
// A GPU kernel takes these as its parameters. A CPU kernel takes the pointers as one table and the extents as another.
#pragma once

#include <pantile/runtime/shapes.hpp>

#include <map>

namespace pantile::detail {

using device_address = std::uint64_t;

/// The pointers and extents of one launch. A `Value` is a 64-bit word, or the text of an expression for generated code.
template <class Value = std::uint64_t>
class packed_arguments {
 public:
  /// `pointer_at` takes a position in `kernel.buffers`. Packing again reuses the memory.
  template <class Extents, class PointerAt>
  void pack_positions(const kernel_info& kernel, const Extents& dynamic_sizes, const PointerAt& pointer_at) {
    pointer_count_ = kernel.buffers.size();
    values_.clear();
    values_.reserve(pointer_count_ + dynamic_sizes.size());
    for (std::size_t position = 0; position < pointer_count_; ++position) values_.push_back(pointer_at(position));
    values_.insert(values_.end(), dynamic_sizes.begin(), dynamic_sizes.end());
  }

  /// `buffers` has a pointer for each of the program's buffers.
  template <class Extents>
  void pack(const kernel_info& kernel, const Extents& dynamic_sizes, std::span<const Value> buffers) {
    pack_positions(kernel, dynamic_sizes, [&](std::size_t position) { return buffers[kernel.buffers[position]]; });
  }

  [[nodiscard]] const std::vector<Value>& values() const { return values_; }
  [[nodiscard]] std::span<const Value> pointers() const { return std::span(values_).first(pointer_count_); }

  /// A parameter is this many bytes from the start of its word, since the host is little-endian.
  [[nodiscard]] std::size_t bytes_at(std::size_t parameter) const {
    return parameter < pointer_count_ ? sizeof(device_address) : sizeof(std::int32_t);
  }

  /// Where each parameter's value is, with `maps` last.
  template <class Map>
  [[nodiscard]] std::vector<void*> addresses_with(std::vector<Map>& maps) {
    std::vector<void*> addresses;
    addresses.reserve(values_.size() + maps.size());
    for (Value& value : values_) addresses.push_back(&value);
    for (Map& map : maps) addresses.push_back(&map);
    return addresses;
  }

 private:
  std::vector<Value> values_;
  std::size_t pointer_count_ = 0;
};

/// Calls `load` once for each symbol, with its first launch, and returns the result for every launch.
template <class Load>
auto load_each_symbol(const program& contents, const Load& load) {
  std::vector<std::invoke_result_t<Load, const kernel_info&>> loaded;
  loaded.reserve(contents.kernels.size());
  std::map<std::string_view, std::size_t> first_launches;
  for (const kernel_info& kernel : contents.kernels) {
    const auto [first, is_new] = first_launches.try_emplace(kernel.name, loaded.size());
    loaded.push_back(is_new ? load(kernel) : loaded[first->second]);
  }
  return loaded;
}

}  // namespace pantile::detail
