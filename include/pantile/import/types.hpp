// MLIR's types and constants, as the graph's.
#pragma once

#include <pantile/import/views.hpp>
#include <pantile/import/weights.hpp>

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/DialectResourceBlobManager.h>
#include <mlir/IR/TypeUtilities.h>

#include <cstring>
#include <pantile/import/arithmetic.hpp>

namespace pantile::detail::importer {

inline std::string text_of(const auto& printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

/// Exporters write indices as i64 and literals as f64. They are computed in 32 bits where that is provably the same,
/// and the integers otherwise in 64.
inline bool is_wide(mlir::Type type) { return type.isIndex() || type.isInteger(64) || type.isF64(); }

[[noreturn]] inline void refuse_type(place where, mlir::Type type) {
  refuse_at(where,
            "the element type {} is not supported; use f32, f16, bf16, f8E4M3FN, f8E5M2, i64, i32, i16, i8, ui8 or i1, "
            "or an i4 that is only widened",
            text_of(type));
}

/// Notes that an f64 loses bits here, or refuses that.
inline void narrow_f64(graph& all) {
  if (all.refuses_f64)
    refuse_at(all.where, "this computes in f64, which no target has; without --refuse-f64 it is done in f32");
  if (!all.first_f64) all.first_f64 = all.where;
}

inline float narrowed_constant(graph& all, double number) {
  const auto narrow = static_cast<float>(number);
  if (narrow == number || std::isnan(number)) return narrow;
  if (!std::isnormal(narrow)) refuse_at(all.where, "f64 is computed in f32 here, and {} is beyond its range", number);
  narrow_f64(all);
  return narrow;
}

/// Also takes a tensor's or a memref's type.
inline element element_for(place where, mlir::Type type) {
  type = mlir::getElementTypeOrSelf(type);
  if (type.isF16()) return element::f16;
  if (type.isBF16()) return element::bf16;
  if (mlir::isa<mlir::Float8E4M3FNType>(type)) return element::f8e4m3;
  if (mlir::isa<mlir::Float8E5M2Type>(type)) return element::f8e5m2;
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

/// A formula's number is a double, so an integer that none holds is the sum of its halves. 2^63 stands for the largest.
inline formula constant_for(graph& all, mlir::Attribute value, element type) {
  const auto whole = mlir::dyn_cast<mlir::IntegerAttr>(value);
  const double number = number_in(value);
  if (!whole || std::abs(number) < 0x1p53 ||
      saturated_in(range_of(element::i64), number) == whole.getValue().getSExtValue())
    return all.constant(wide_of(type), number);
  const std::int64_t low = whole.getValue().getSExtValue() & 0xffffffff;
  return all.apply(operation::add,
                   {all.constant(element::i64, static_cast<double>(whole.getValue().getSExtValue() - low)),
                    all.constant(element::i64, static_cast<double>(low))});
}

/// The elements of 4 bits, sign-extended, that `bytes` hold two by two along their last axis.
inline view nibbles_of(graph& all, const view& bytes, size row) {
  variables axes = bytes.axes;
  axes.back() = all.add_variable(row);
  formulas positions;
  for (const variable axis : axes) positions.push_back(all.position(all.at(axis)));
  const scalar along(all, positions.back());
  positions.back() = along.with(operation::shift_right, 1).value();
  const scalar bits = scalar(all, all.element_at(bytes, positions)).with(operation::shift_right, (along & 1) * 4) & 15;
  return {axes, ((bits ^ 8) - 8).as(element::i8).value()};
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
    refuse_at(where,
              "the file does not hold the values of the resource '{}'; export it without eliding constants, or give "
              "--weights",
              resource.getRawHandle().getKey().str());
  }
  return share(*blob);
}

/// Empty unless each i64 fits in 32 bits.
inline std::optional<shared_bytes> narrowed_integers(std::string_view bytes) {
  std::string narrow;
  for (std::size_t start = 0; start < bytes.size(); start += sizeof(std::int64_t)) {
    std::int64_t whole = 0;
    std::memcpy(&whole, &bytes[start], sizeof whole);
    if (!std::in_range<std::int32_t>(whole)) return std::nullopt;
    narrow.append(&bytes[start], sizeof(std::int32_t));
  }
  return shared_bytes(std::move(narrow));
}

inline shared_bytes narrowed_floats(graph& all, std::string_view bytes) {
  std::string narrow(bytes.size() / 2, '\0');
  for (std::size_t start = 0; start < bytes.size(); start += sizeof(double)) {
    double whole = 0;
    std::memcpy(&whole, &bytes[start], sizeof whole);
    const float number = narrowed_constant(all, whole);
    std::memcpy(&narrow[start / 2], &number, sizeof number);
  }
  return shared_bytes(std::move(narrow));
}

/// Of a dense constant of i4, whose rows each start a new byte.
inline shared_bytes packed_nibbles(mlir::DenseIntElementsAttr values) {
  const std::int64_t row = values.getType().getShape().back();
  std::string bytes;
  for (std::int64_t position = 0; const llvm::APInt& each : values) {
    if (position++ % row % 2 == 0) {
      bytes.push_back(static_cast<char>(each.getZExtValue()));
    } else {
      bytes.back() = static_cast<char>(bytes.back() | each.getZExtValue() << 4U);
    }
  }
  return shared_bytes(std::move(bytes));
}

inline view constant_view(graph& all, mlir::Attribute value, mlir::Type type) {
  const mlir::Type scalar = mlir::getElementTypeOrSelf(type);
  const element held = scalar.isSignlessInteger(4) ? element::i8 : element_for(all.where, type);
  std::vector<size> shape;
  double count = 1;
  for (const std::int64_t length : dimensions_of(all.where, type)) {
    shape.push_back(all.checked_size(length));
    count *= static_cast<double>(length);
  }
  if (const auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(value)) value = splat.getSplatValue<mlir::Attribute>();
  if (mlir::isa<mlir::FloatAttr, mlir::IntegerAttr>(value)) return filled(all, shape, constant_for(all, value, held));
  if (scalar.isInteger(4)) {
    const auto dense = mlir::dyn_cast<mlir::DenseIntElementsAttr>(value);
    if (!dense) refuse_at(all.where, "a constant of i4 must be dense, since tools pack a resource in different ways");
    const size row = std::exchange(shape.back(), {divide_up(shape.back().value, 2)});
    return nibbles_of(all, all.add_stored(buffer_role::constant, element::u8, shape, packed_nibbles(dense)), row);
  }
  shared_bytes bytes = bytes_in(all.where, value, mlir::cast<mlir::ShapedType>(type));
  const double wanted = count * (is_wide(scalar) ? 8 : bytes_of(held));
  if (static_cast<double>(bytes.size()) != wanted)
    refuse_at(all.where, "a constant of {} needs {} bytes, and its resource has {}", text_of(type), wanted,
              bytes.size());
  if (!is_wide(scalar)) return stored_view(all, buffer_role::constant, held, shape, std::move(bytes));
  if (scalar.isF64()) return stored_view(all, buffer_role::constant, held, shape, narrowed_floats(all, bytes.view()));
  const std::optional<shared_bytes> narrow = narrowed_integers(bytes.view());
  if (!narrow) return stored_view(all, buffer_role::constant, element::i64, shape, bytes);
  // Tables of positions are looked up in others, and their ranges prove those assertions.
  std::vector<std::int32_t> numbers(narrow->size() / sizeof(std::int32_t));
  std::memcpy(numbers.data(), narrow->data(), narrow->size());
  const auto [least, most] = std::ranges::minmax(numbers);
  return all.add_stored(buffer_role::constant, held, shape, *narrow, hull({1.0 * least, 1.0 * most, 0}));
}

}  // namespace pantile::detail::importer
