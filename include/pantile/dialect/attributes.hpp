// The attributes of the `pantile` dialect, and the types of tiles and tensors that are built from them.
//
//   #M_K = #pantile.axes<M, K>
//   memref<512x?xf16, #M_K>      a tensor in memory
//   memref<512x?xf16, #pantile.axes<M, K by Pitch, 1>>   one with strides, which are numbers or dynamic dimensions
//   tensor<?x?xf16, #M_K>        a tile whose sizes are not chosen yet
//   tensor<128x32xf16, #M_K>     a tile
//   tensor<128x32xf16, #pantile.axes<M, K in #layout>>   a tile that is spread over a GPU's lanes
//
// Axes and layouts are part of the type, so no upstream pass can drop them or confuse two tiles that differ in them.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/layout.hpp>

#include <llvm/ADT/Hashing.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/TypeUtilities.h>

#include <cmath>

namespace pantile::detail {

using names = llvm::SmallVector<llvm::StringRef, largest_rank>;

/// Once tiles have sizes, they lose their axes of size 1. A tile that would have none left has this one, and so has a
/// tensor with no dimension. It is no identifier, so no user's dimension has its name.
inline constexpr llvm::StringLiteral unit_axis = "1";

inline names without_name(names all, llvm::StringRef unwanted) {
  llvm::erase(all, unwanted);
  return all;
}

/// Keeps one value of `Key`, which must be trivially destructible.
template <class Key, auto Hash>
struct value_storage : mlir::AttributeStorage {
  using KeyTy = Key;
  explicit value_storage(Key key) : value(std::move(key)) {}
  bool operator==(const Key& key) const { return value == key; }
  static llvm::hash_code hashKey(const Key& key) { return Hash(key); }
  static value_storage* construct(mlir::AttributeStorageAllocator& allocator, const Key& key) {
    return new (allocator.allocate<value_storage>()) value_storage(key);
  }

  Key value;
};

inline llvm::hash_code hash_layout(const layout& key) {
  llvm::hash_code hash = llvm::hash_value(key.rank());
  for (const digit& each : key.digits())
    hash = llvm::hash_combine(hash, each.along, each.size, each.dimension, each.stride);
  return hash;
}

using attribute_pair = std::pair<mlir::Attribute, mlir::Attribute>;
inline llvm::hash_code hash_pair(const attribute_pair& key) { return llvm::hash_combine(key.first, key.second); }
using pair_storage = value_storage<attribute_pair, hash_pair>;

/// `#pantile.layout<rank = 2, lane = [16 d1*1], register = [8 d0*1]>`, which core/layout.hpp explains.
class layout_attribute
    : public mlir::Attribute::AttrBase<layout_attribute, mlir::Attribute, value_storage<layout, hash_layout>> {
 public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "pantile.layout";
  [[nodiscard]] const layout& value() const { return getImpl()->value; }
};

/// The name of each axis of a tile or a tensor. It adds the layout of a tile on a GPU, or the strides of a tensor that
/// is not dense.
class axes_attribute : public mlir::Attribute::AttrBase<axes_attribute, mlir::Attribute, pair_storage> {
 public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "pantile.axes";

  static axes_attribute of(mlir::MLIRContext* context, llvm::ArrayRef<llvm::StringRef> axes,
                           mlir::Attribute arrangement = {}) {
    return get(context, attribute_pair{mlir::Builder(context).getStrArrayAttr(axes), arrangement});
  }

  [[nodiscard]] names axes() const {
    return names(mlir::cast<mlir::ArrayAttr>(getImpl()->value.first).getAsValueRange<mlir::StringAttr>());
  }
  [[nodiscard]] layout_attribute arrangement() const {
    return mlir::dyn_cast_if_present<layout_attribute>(getImpl()->value.second);
  }
  /// Integers and names. Null for a dense tensor.
  [[nodiscard]] mlir::ArrayAttr strides() const {
    return mlir::dyn_cast_if_present<mlir::ArrayAttr>(getImpl()->value.second);
  }
};

/// `#pantile.sizes<M = 128, N = 64>`: sizes by dimension, in order.
class sizes_attribute : public mlir::Attribute::AttrBase<sizes_attribute, mlir::Attribute, pair_storage> {
 public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "pantile.sizes";

  static sizes_attribute of(mlir::MLIRContext* context, const extents& sizes) {
    names dimensions;
    llvm::SmallVector<std::int64_t> numbers;
    for (const named_size& entry : sizes) {
      dimensions.emplace_back(entry.name());
      numbers.push_back(entry.size);
    }
    return get(context,
               attribute_pair{axes_attribute::of(context, dimensions), mlir::DenseI64ArrayAttr::get(context, numbers)});
  }

  [[nodiscard]] extents value() const {
    extents sizes;
    const auto& [dimensions, numbers] = getImpl()->value;
    for (const auto& [dimension, size] : llvm::zip(mlir::cast<axes_attribute>(dimensions).axes(),
                                                   mlir::cast<mlir::DenseI64ArrayAttr>(numbers).asArrayRef()))
      sizes.set(dimension, size);
    return sizes;
  }
};

/// Null unless `type` is that of a tile or of a tensor.
inline axes_attribute find_axes(mlir::Type type) {
  if (const auto tile = mlir::dyn_cast<mlir::RankedTensorType>(type))
    return mlir::dyn_cast_if_present<axes_attribute>(tile.getEncoding());
  const auto tensor = mlir::dyn_cast<mlir::MemRefType>(type);
  return tensor ? mlir::dyn_cast_if_present<axes_attribute>(tensor.getMemorySpace()) : nullptr;
}

/// Empty for a scalar.
inline names axes_of(mlir::Type type) {
  const axes_attribute found = find_axes(type);
  return found ? found.axes() : names();
}
inline names axes_of(mlir::Value value) { return axes_of(value.getType()); }

/// The distance between neighbours along one axis of a tensor, in elements.
struct stride {
  std::int64_t size = dynamic;
  llvm::StringRef dimension{};  ///< That gives it, if it is dynamic.
};

/// Empty for a dense tensor.
inline llvm::SmallVector<stride> strides_of(mlir::Value tensor) {
  const mlir::ArrayAttr all = find_axes(tensor.getType()).strides();
  if (!all) return {};
  return llvm::map_to_vector(all, [](mlir::Attribute each) {
    const auto number = mlir::dyn_cast<mlir::IntegerAttr>(each);
    return number ? stride{number.getInt()} : stride{dynamic, mlir::cast<mlir::StringAttr>(each).getValue()};
  });
}

/// Whether neighbours along a tensor's last axis are certain to be neighbours in memory.
inline bool has_contiguous_rows(mlir::Value tensor) {
  const llvm::SmallVector<stride> strides = strides_of(tensor);
  return strides.empty() || strides.back().size == 1;
}

inline mlir::RankedTensorType tile_type(llvm::ArrayRef<std::int64_t> shape, mlir::Type element_type,
                                        llvm::ArrayRef<llvm::StringRef> axes) {
  return mlir::RankedTensorType::get(shape, element_type, axes_attribute::of(element_type.getContext(), axes));
}

/// The IR's integers are signless, so i8 and u8 are one type there.
inline mlir::Type scalar_type_for(mlir::MLIRContext* context, element type) {
  mlir::Builder make(context);
  switch (type) {
    case element::f16: return make.getF16Type();
    case element::bf16: return make.getBF16Type();
    case element::f32: return make.getF32Type();
    case element::boolean: return make.getI1Type();
    default: return make.getIntegerType(8 * bytes_of(type));
  }
}

/// A number as an integer or a float of `type`. An integer wraps, but 2^63 stands for the largest i64.
inline mlir::TypedAttr number_attribute(mlir::Type type, double value) {
  if (type.isFloat()) return mlir::FloatAttr::get(type, value);
  return mlir::IntegerAttr::get(
      type, llvm::APInt(64, saturated_in(range_of(element::i64), value), true).trunc(type.getIntOrFloatBitWidth()));
}

}  // namespace pantile::detail
