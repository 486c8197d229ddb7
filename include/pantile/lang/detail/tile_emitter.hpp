// Emits the operations that take tiles to tiles. It knows tile sizes, and nothing of tensors or loops.
#pragma once

#include <pantile/core/extents.hpp>
#include <pantile/lang/detail/arithmetic_emitter.hpp>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/TypeUtilities.h>

#include <cmath>
#include <limits>

namespace pantile::detail {

using names = llvm::SmallVector<llvm::StringRef, largest_rank>;

struct tile_value {
  mlir::Value value;
  element type = element::f32;
  names dimensions;
  names zero_padded;  ///< Dimensions past whose extent the tile is known to hold zeros.
  bool is_plain_load = false;
};

inline names without_name(names all, llvm::StringRef unwanted) {
  llvm::erase(all, unwanted);
  return all;
}

class tile_emitter : public arithmetic_emitter {
 public:
  using arithmetic_emitter::arithmetic_emitter;

  extents tile_sizes;

  [[nodiscard]] std::int64_t tile_size(llvm::StringRef dimension) const {
    return tile_sizes.find(dimension).value_or(1);
  }

  /// The dimensions that are axes of the vector.
  [[nodiscard]] names axes_of(names dimensions) const {
    llvm::erase_if(dimensions, [&](llvm::StringRef dimension) { return tile_size(dimension) == 1; });
    return dimensions;
  }

  /// A tile with no axis is a vector of one element, so that every tile is a vector.
  [[nodiscard]] mlir::VectorType vector_type(const names& dimensions, mlir::Type scalar) const {
    llvm::SmallVector<std::int64_t> shape;
    for (const llvm::StringRef dimension : axes_of(dimensions)) shape.push_back(tile_size(dimension));
    if (shape.empty()) shape.push_back(1);
    return mlir::VectorType::get(shape, scalar);
  }

  mlir::Value splat(mlir::ShapedType type, double value) override {
    const mlir::Type scalar = type.getElementType();
    const mlir::Attribute one =
        scalar.isFloat()
            ? mlir::Attribute(ops.getFloatAttr(scalar, value))
            : ops.getIntegerAttr(scalar,
                                 llvm::APInt(64, std::llround(value), true).trunc(scalar.getIntOrFloatBitWidth()));
    return make<mlir::arith::ConstantOp>(mlir::DenseElementsAttr::get(type, one));
  }

  tile_value constant(element type, double value, const names& dimensions) {
    return {splat(vector_type(dimensions, scalar_type(type)), value), type, dimensions,
            value == 0 ? dimensions : names{}};
  }

  tile_value arrange(tile_value tile, const names& dimensions) {
    const names from = axes_of(tile.dimensions);
    const names to = axes_of(dimensions);
    const mlir::Type scalar = mlir::getElementTypeOrSelf(tile.value);
    tile.dimensions = dimensions;
    // Broadcasting adds leading axes only; a transpose then puts them in place.
    names order = to;
    llvm::erase_if(order, [&](llvm::StringRef name) { return llvm::is_contained(from, name); });
    order.append(from);
    if (order != from)
      tile.value = ops.createOrFold<mlir::vector::BroadcastOp>(location, vector_type(order, scalar), tile.value);
    if (order == to) return tile;
    llvm::SmallVector<std::int64_t> permutation;
    for (const llvm::StringRef name : to) permutation.push_back(llvm::find(order, name) - order.begin());
    tile.value = make<mlir::vector::TransposeOp>(tile.value, permutation);
    return tile;
  }

  tile_value cast(tile_value tile, element type) {
    // The IR's integers are signless, so i8 and u8 are one value there.
    if (scalar_type(tile.type) == scalar_type(type)) {
      tile.type = type;
      return tile;
    }
    tile.value = convert(tile.value, tile.type, type);
    tile.type = type;
    tile.is_plain_load = false;
    return tile;
  }

  tile_value apply(operation what, llvm::ArrayRef<tile_value> operands) {
    const tile_value& last = operands.back();
    const auto values = llvm::map_to_vector(operands, [](const tile_value& each) { return each.value; });
    return {compute(what, last.type, values), is_comparison(what) ? element::boolean : last.type, last.dimensions};
  }

  static double identity_of(operation how, element type) {
    if (how == operation::add) return 0;
    if (is_floating(type)) return std::numeric_limits<double>::infinity() * (how == operation::minimum ? 1 : -1);
    return static_cast<double>(how == operation::minimum ? range_of(type).most : range_of(type).least);
  }

  tile_value reduce(operation how, const tile_value& tile, llvm::StringRef dimension) {
    using mlir::vector::CombiningKind;
    const names kept = without_name(tile.dimensions, dimension);
    if (tile_size(dimension) == 1) return {tile.value, tile.type, kept};
    const element wide = accumulator_of(tile.type);
    mlir::Value source = convert(tile.value, tile.type, wide);
    const names axes = axes_of(tile.dimensions);
    std::int64_t reduced = llvm::find(axes, dimension) - axes.begin();
    if (axes.size() == 1) {  // Keep an axis, or the result would be a scalar.
      source =
          make<mlir::vector::BroadcastOp>(mlir::VectorType::get({1, tile_size(dimension)}, scalar_type(wide)), source);
      reduced = 1;
    }
    const CombiningKind least = is_floating(wide) ? CombiningKind::MINIMUMF : CombiningKind::MINSI;
    const CombiningKind most = is_floating(wide) ? CombiningKind::MAXIMUMF : CombiningKind::MAXSI;
    const CombiningKind kind = how == operation::add ? CombiningKind::ADD : how == operation::minimum ? least : most;
    const mlir::Value start = constant(wide, identity_of(how, wide), kept).value;
    const mlir::Value result = make<mlir::vector::MultiDimReductionOp>(kind, source, start, llvm::ArrayRef(reduced));
    return {convert(result, wide, tile.type), tile.type, kept};
  }
};

}  // namespace pantile::detail
