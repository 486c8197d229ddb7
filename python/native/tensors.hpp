// From Python's objects to what a launch takes: an address for each argument, and the extents.
#pragma once

#include <pantile/runtime/launch.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

namespace bindings {

namespace nb = nanobind;
using pantile::element;
using pantile::detail::refuse;
using argument = pantile::package::argument;

/// A view of a caller's memory. It copies the shape and the strides, which another thread may change during a launch.
class tensor {
 public:
  tensor() = default;

  explicit tensor(const nb::dlpack::dltensor& layout) : layout_(layout) {
    sizes_.reserve(2 * rank());
    sizes_.insert(sizes_.end(), layout.shape, layout.shape + rank());
    sizes_.insert(sizes_.end(), layout.strides, layout.strides + rank());
  }

  /// It keeps the memory alive.
  explicit tensor(const nb::ndarray<nb::ro>& owner)
      : tensor(nb::dlpack::dltensor{.data = owner.data_handle(),
                                    .device = {owner.device_type(), owner.device_id()},
                                    .ndim = static_cast<std::int32_t>(owner.ndim()),
                                    .dtype = owner.dtype(),
                                    .shape = const_cast<std::int64_t*>(owner.shape_ptr()),
                                    .strides = const_cast<std::int64_t*>(owner.stride_ptr()),
                                    .byte_offset = owner.byte_offset()}) {
    owner_ = owner;
  }

  [[nodiscard]] const void* data() const { return static_cast<const std::byte*>(layout_.data) + layout_.byte_offset; }
  [[nodiscard]] std::uint64_t byte_offset() const { return layout_.byte_offset; }
  [[nodiscard]] int device_type() const { return layout_.device.device_type; }
  [[nodiscard]] int device_id() const { return layout_.device.device_id; }
  [[nodiscard]] nb::dlpack::dtype dtype() const { return layout_.dtype; }
  [[nodiscard]] pantile::detail::size_list shape() const { return std::span(sizes_).first(rank()); }
  [[nodiscard]] pantile::detail::size_list strides() const { return std::span(sizes_).last(rank()); }
  [[nodiscard]] bool is_empty() const { return std::ranges::count(shape(), 0) != 0; }

 private:
  [[nodiscard]] std::size_t rank() const { return layout_.ndim; }

  nb::dlpack::dltensor layout_;
  std::vector<std::int64_t> sizes_;
  nb::ndarray<nb::ro> owner_;
};

inline std::string type_name_of(nb::handle object) { return nb::inst_name(object).c_str(); }

inline nb::dlpack::dtype dlpack_type(element type) {
  using enum nb::dlpack::dtype_code;
  using pantile::detail::number_kind;
  const number_kind kind = pantile::detail::info_of(type).kind;
  const auto code = type == element::bf16                   ? Bfloat
                    : type == element::f8e4m3               ? Float8_E4M3FN
                    : type == element::f8e5m2               ? Float8_E5M2
                    : kind == number_kind::floating         ? Float
                    : kind == number_kind::signed_integer   ? Int
                    : kind == number_kind::unsigned_integer ? UInt
                                                            : Bool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * bytes_of(type)), 1};
}

inline std::string name_of(nb::dlpack::dtype type) {
  for (const auto& row : pantile::detail::element_table) {
    if (dlpack_type(row.type) == type) return std::string(row.name);
  }
  switch (static_cast<nb::dlpack::dtype_code>(type.code)) {
    case nb::dlpack::dtype_code::UInt: return fmt::format("u{}", type.bits);
    case nb::dlpack::dtype_code::Float: return fmt::format("f{}", type.bits);
    case nb::dlpack::dtype_code::Complex: return "complex";
    default: return fmt::format("of DLPack's type {} with {} bits", type.code, type.bits);
  }
}

/// Shares the memory of a DLPack capsule, or of an object that exports one or a buffer.
inline tensor borrow_tensor(nb::handle object, const argument& wanted) {
  nb::ndarray<nb::ro> found;
  if (nb::ndarray<> writable; wanted.is_output && nb::try_cast(object, writable, false)) {
    found = nb::ndarray<nb::ro>(writable);
  } else if (nb::try_cast(object, found, false) && found.is_valid() && wanted.is_output) {
    refuse("it is read-only, and the kernel writes to it");
  }
  if (!found.is_valid()) {
    refuse(
        "its type is {}, and it exports no DLPack tensor; give an array of {} in this machine's byte order, with "
        "strides of whole elements",
        type_name_of(object), name_of(wanted.type));
  }
  return tensor(found);
}

/// A linalg file's integers are signless, so for one that `is_imported` they may be unsigned; and its i1 is a u8, which
/// may be a bool.
inline void check_type(const tensor& found, const argument& wanted, bool is_imported) {
  nb::dlpack::dtype type = found.dtype();
  if (is_imported && type.code == nb::dtype<unsigned>().code && dlpack_type(wanted.type).code == nb::dtype<int>().code)
    type.code = nb::dtype<int>().code;
  if (is_imported && type == nb::dtype<bool>() && wanted.type == element::u8) type = dlpack_type(element::u8);
  if (type != dlpack_type(wanted.type))
    refuse("it is {}, but it must be {}", name_of(found.dtype()), name_of(wanted.type));
}

/// A scalar's bits, in the low bytes of a word.
inline std::uint64_t scalar_bits(nb::handle object, element type) {
  if (type == element::f32) {
    double value = 0;
    if (!nb::try_cast(object, value)) refuse("its type is {}, but it must be a number", type_name_of(object));
    return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  }
  if (type == element::boolean) {
    if (!PyBool_Check(object.ptr())) refuse("its type is {}, but it must be a bool", type_name_of(object));
    return object.is(Py_True) ? 1 : 0;
  }
  if (PyIndex_Check(object.ptr()) == 0) refuse("its type is {}, but it must be an integer", type_name_of(object));
  std::int64_t value = 0;
  if (!nb::try_cast(object, value) || (type == element::i32 && !std::in_range<std::int32_t>(value)))
    refuse("it is {}, which {} cannot hold", nb::str(object).c_str(), name_of(type));
  return value;
}

/// The last axes of a tensor, which are those of its argument. Any before them have size 1.
struct view {
  pantile::detail::size_list shape;
  pantile::detail::size_list strides;

  view() = default;
  view(const tensor& given, std::size_t rank) : shape(given.shape().last(rank)), strides(given.strides().last(rank)) {}

  /// The stride of an axis of size 1 means nothing, and frameworks put anything there.
  [[nodiscard]] bool is_dense() const {
    std::int64_t dense = 1;
    for (std::size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
      if (shape[axis] > 1 && strides[axis] != dense) return false;
    }
    return true;
  }

  /// As `--strides` takes it. Only a stride of 1 is fixed, so that few variants serve all views.
  [[nodiscard]] std::string stride_pattern(std::size_t position) const {
    std::string text = fmt::format("{}=", position);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      text += shape[axis] > 1 && strides[axis] == 1 ? "1" : fmt::format("Stride{}_{}", position, axis);
      text += axis + 1 < shape.size() ? ',' : ' ';
    }
    return text;
  }
};

/// Adds the strides that a package leaves to the launch to `sizes`, and refuses any other that differs.
inline void learn_strides(const pantile::detail::program& contents, std::size_t position, const view& given,
                          pantile::extents& sizes) {
  const auto& compiled = contents.buffers[position].strides;
  if (compiled.empty() && !given.is_dense())
    refuse("its strides are {}, but the package was compiled for a dense tensor",
           pantile::detail::join(given.strides, ", "));
  for (std::size_t axis = 0; axis < compiled.size(); ++axis) {
    if (given.shape[axis] == 1) continue;
    const std::int64_t stride = given.strides[axis];
    const auto [extent, fixed] = compiled[axis];
    const std::int64_t known =
        extent < 0 ? fixed : sizes.find(contents.extents[extent].name).value_or(pantile::dynamic);
    if (known == pantile::dynamic) {
      sizes.set(contents.extents[extent].name, stride);
    } else if (known != stride) {
      refuse("its stride along axis {} is {}, but it must be {}", axis, stride, known);
    }
  }
}

}  // namespace bindings
