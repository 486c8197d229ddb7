// Keeps plain structs in the IR, as dictionaries. A struct lists its fields once, for both directions:
//
//   void visit_fields(cluster_shape& shape, auto& field) { field("rows", shape.rows), field("depth", shape.depth); }
//
//   write_record(op, "cluster", cluster_shape{.rows = 2});    // cluster = {rows = 2 : i64}
//   const auto shape = read_record<cluster_shape>(op, "cluster");
//
// A field is an integer, a bool, a string, `extents`, another such struct, or a vector of any of these. Fields that
// have their default value are left out.
#pragma once

#include <pantile/dialect/attributes.hpp>

#include <mlir/IR/Operation.h>

#include <utility>

namespace pantile::detail {

/// The position in the user's source that a location names, or in the file that the IR was read from.
inline place place_in(mlir::Location location) {
  const auto source = location->findInstanceOf<mlir::FileLineColLoc>();
  return source ? place{source.getFilename().data(), source.getLine(), source.getColumn()} : place{"the IR"};
}

template <class T>
inline constexpr bool is_list = false;
template <class T>
inline constexpr bool is_list<std::vector<T>> = true;

template <class T>
mlir::Attribute encode_record(mlir::MLIRContext* context, const T& value) {
  mlir::Builder make(context);
  if constexpr (std::is_same_v<T, bool>) {
    return make.getBoolAttr(value);
  } else if constexpr (std::is_integral_v<T>) {
    return make.getI64IntegerAttr(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return make.getStringAttr(value);
  } else if constexpr (std::is_same_v<T, extents>) {
    return sizes_attribute::of(context, value);
  } else if constexpr (is_list<T>) {
    return make.getArrayAttr(
        llvm::map_to_vector(value, [&](const auto& each) { return encode_record(context, each); }));
  } else {
    const auto all_fields = [&](T record) {
      llvm::SmallVector<mlir::NamedAttribute> fields;
      const auto add = [&](llvm::StringRef key, const auto& field) {
        fields.emplace_back(key, encode_record(context, field));
      };
      visit_fields(record, add);
      return fields;
    };
    llvm::SmallVector<mlir::NamedAttribute> fields = all_fields(value);
    llvm::erase_if(fields,
                   [defaults = all_fields(T{})](const auto& each) { return llvm::is_contained(defaults, each); });
    return make.getDictionaryAttr(fields);
  }
}

/// Returns false if the attribute is of another form, or has a field that `T` lacks.
template <class T>
[[nodiscard]] bool decode_record(mlir::Attribute given, T& value) {
  if constexpr (std::is_integral_v<T>) {
    const auto number = mlir::dyn_cast<mlir::IntegerAttr>(given);
    const std::optional<std::int64_t> whole = number ? number.getValue().trySExtValue() : std::nullopt;
    value = static_cast<T>(whole.value_or(0));
    return whole && (std::is_same_v<T, bool> || static_cast<std::int64_t>(value) == *whole);
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto text = mlir::dyn_cast<mlir::StringAttr>(given);
    if (text) value = text.str();
    return static_cast<bool>(text);
  } else if constexpr (std::is_same_v<T, extents>) {
    const auto sizes = mlir::dyn_cast<sizes_attribute>(given);
    if (sizes) value = sizes.value();
    return static_cast<bool>(sizes);
  } else if constexpr (is_list<T>) {
    const auto items = mlir::dyn_cast<mlir::ArrayAttr>(given);
    value.clear();
    return items &&
           llvm::all_of(items, [&](mlir::Attribute each) { return decode_record(each, value.emplace_back()); });
  } else {
    const auto fields = mlir::dyn_cast<mlir::DictionaryAttr>(given);
    if (!fields) return false;
    std::size_t taken = 0;
    const auto take = [&](llvm::StringRef key, auto& field) {
      if (const mlir::Attribute found = fields.get(key)) taken += decode_record(found, field) ? 1 : 0;
    };
    visit_fields(value, take);
    return taken == fields.size();
  }
}

template <class T>
void write_record(mlir::Operation* op, llvm::StringRef key, const T& value) {
  op->setAttr(key, encode_record(op->getContext(), value));
}

/// The default value if the attribute is absent. Refuses a damaged one.
template <class T>
T read_record(mlir::Operation* op, llvm::StringRef key) {
  T value{};
  if (const mlir::Attribute given = op->getAttr(key); given && !decode_record(given, value))
    refuse_at(place_in(op->getLoc()), "its attribute '{}' has an unknown field, or one of the wrong kind", key.str());
  return value;
}

}  // namespace pantile::detail
