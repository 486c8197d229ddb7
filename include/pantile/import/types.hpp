// MLIR's types and constants, as the graph's.
#pragma once

#include <pantile/import/views.hpp>
#include <pantile/import/weights.hpp>

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/DialectResourceBlobManager.h>
#include <mlir/IR/TypeUtilities.h>

#include <cstring>

namespace pantile::detail::importer {

inline std::string text_of(const auto& printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

/// Exporters write indices as i64 and literals as f64. They are computed in 32 bits where that is provably the same.
inline bool is_wide(mlir::Type type) { return type.isIndex() || type.isInteger(64) || type.isF64(); }

[[noreturn]] inline void refuse_type(place where, mlir::Type type) {
  refuse_at(where, "the element type {} is not supported; use f32, f16, bf16, i32, i16, i8, ui8 or i1", text_of(type));
}

/// Also takes a tensor's or a memref's type.
inline element element_for(place where, mlir::Type type) {
  type = mlir::getElementTypeOrSelf(type);
  if (type.isF16()) return element::f16;
  if (type.isBF16()) return element::bf16;
  if (type.isF32() || type.isF64()) return element::f32;
  if (type.isInteger(1)) return element::boolean;
  if (type.isInteger(8)) return type.isUnsignedInteger() ? element::u8 : element::i8;
  if (type.isUnsignedInteger() || !(type.isInteger(16) || type.isInteger(32) || is_wide(type)))
    refuse_type(where, type);
  return type.isInteger(16) ? element::i16 : element::i32;
}

inline element wide_of(element type) { return type == element::boolean ? type : accumulator_of(type); }

inline llvm::ArrayRef<std::int64_t> dimensions_of(place where, mlir::Type type) {
  const auto shaped = mlir::dyn_cast<mlir::ShapedType>(type);
  if (!shaped) return {};
  constexpr int most_dimensions = 32;
  if (!mlir::isa<mlir::RankedTensorType, mlir::MemRefType>(type) || shaped.getRank() > most_dimensions)
    refuse_at(where, "only tensors and memrefs with a known rank of at most {} are supported", most_dimensions);
  return shaped.getShape();
}

/// Whether it is a tensor or a memref with a dimension of size 0.
inline bool is_empty(mlir::Value value) {
  const auto shaped = mlir::dyn_cast<mlir::ShapedType>(value.getType());
  return shaped && shaped.hasRank() && llvm::is_contained(shaped.getShape(), 0);
}

inline double number_in(mlir::Attribute value) {
  if (const auto real = mlir::dyn_cast<mlir::FloatAttr>(value)) return real.getValueAsDouble();
  const auto whole = mlir::cast<mlir::IntegerAttr>(value);
  const bool is_unsigned = whole.getType().isUnsignedInteger() || whole.getType().isInteger(1);
  return whole.getValue().roundToDouble(!is_unsigned);
}

/// Booleans are stored as bytes.
inline view stored_view(graph& all, buffer_role role, element type, const std::vector<size>& shape,
                        shared_bytes contents = {}) {
  if (type != element::boolean) return all.add_stored(role, type, shape, std::move(contents));
  const view bytes = all.add_stored(role, element::u8, shape, std::move(contents));
  return all.define(bytes.axes, all.apply(operation::not_equal, {bytes.value, all.constant(element::i32, 0)}));
}

/// The bytes of a list of elements in their own type, with a byte for each boolean.
inline shared_bytes bytes_in(place where, mlir::Attribute value, mlir::ShapedType type) {
  if (const auto dense = mlir::dyn_cast<mlir::DenseIntOrFPElementsAttr>(value)) {
    if (!type.getElementType().isInteger(1))
      return shared_bytes(std::string(dense.getRawData().begin(), dense.getRawData().end()));
    return shared_bytes(std::string(dense.value_begin<bool>(), dense.value_end<bool>()));
  }
  const auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(value);
  if (!resource) refuse_at(where, "only dense and dense_resource constants are supported");
  mlir::AsmResourceBlob* blob = resource.getRawHandle().getBlob();
  if (blob == nullptr) {
    refuse_at(where, "the file does not hold the values of the resource '{}'; export it without eliding constants",
              resource.getRawHandle().getKey().str());
  }
  return share(*blob);
}

inline shared_bytes narrowed_integers(place where, std::string_view bytes) {
  std::string narrow;
  for (std::size_t start = 0; start < bytes.size(); start += sizeof(std::int64_t)) {
    std::int64_t whole = 0;
    std::memcpy(&whole, &bytes[start], sizeof whole);
    if (!std::in_range<std::int32_t>(whole)) refuse_at(where, "the constant {} does not fit in 32 bits", whole);
    narrow.append(&bytes[start], sizeof(std::int32_t));
  }
  return shared_bytes(std::move(narrow));
}

inline view constant_view(graph& all, mlir::Attribute value, mlir::Type type) {
  const element held = element_for(all.where, type);
  const mlir::Type scalar = mlir::getElementTypeOrSelf(type);
  std::vector<size> shape;
  double count = 1;
  for (const std::int64_t length : dimensions_of(all.where, type)) {
    shape.push_back(all.checked_size(length));
    count *= static_cast<double>(length);
  }
  if (const auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(value)) value = splat.getSplatValue<mlir::Attribute>();
  if (mlir::isa<mlir::FloatAttr, mlir::IntegerAttr>(value))
    return filled(all, shape, all.constant(wide_of(held), number_in(value)));
  if (scalar.isF64()) refuse_type(all.where, scalar);
  shared_bytes bytes = bytes_in(all.where, value, mlir::cast<mlir::ShapedType>(type));
  const double wanted = count * (is_wide(scalar) ? 8 : bytes_of(held));
  if (static_cast<double>(bytes.size()) != wanted)
    refuse_at(all.where, "a constant of {} needs {} bytes, and its resource has {}", text_of(type), wanted,
              bytes.size());
  return stored_view(all, buffer_role::constant, held, shape,
                     is_wide(scalar) ? narrowed_integers(all.where, bytes.view()) : std::move(bytes));
}

}  // namespace pantile::detail::importer
