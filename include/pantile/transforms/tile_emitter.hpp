// Emits the ops of tile IR that take tiles to tiles. It knows each dimension's tile size, and nothing of tensors.
#pragma once

#include <pantile/dialect/ir.hpp>

namespace pantile::detail {

/// A tile, with every dimension that the kernel IR gave it. Its type has only those whose tile size is above 1.
struct tile_value {
  mlir::Value value;
  names dimensions;
  names zero_padded;  ///< Dimensions past whose extent the tile is known to hold zeros.
};

class tile_emitter {
 public:
  tile_emitter(op_builder& builder, kernel_op kernel)
      : ops(builder), stacked(kernel.stacked()), sizes_(kernel.tile()) {}

  op_builder& ops;
  const names stacked;

  [[nodiscard]] std::int64_t tile_size(llvm::StringRef dimension) const { return sizes_.find(dimension).value_or(1); }

  [[nodiscard]] bool is_stacked(llvm::StringRef dimension) const { return llvm::is_contained(stacked, dimension); }

  /// How many positions of its axis one position of a stacked dimension takes. With "" it is the size of that axis.
  [[nodiscard]] std::int64_t stacked_stride(llvm::StringRef dimension) const {
    std::int64_t stride = 1;
    for (const llvm::StringRef inner : llvm::reverse(stacked)) {
      if (inner == dimension) break;
      stride *= tile_size(inner);
    }
    return stride;
  }

  [[nodiscard]] names kept_axes(const names& dimensions) const {
    names axes;
    for (const llvm::StringRef dimension : dimensions) {
      if (is_stacked(dimension)) llvm::erase(axes, stacked.back());
      if (is_stacked(dimension) || tile_size(dimension) > 1)
        axes.push_back(is_stacked(dimension) ? stacked.back() : dimension);
    }
    return axes;
  }

  [[nodiscard]] mlir::ShapedType type_for(const names& dimensions, mlir::Type element_type) const {
    const names axes = kept_axes(dimensions);
    return with_axes(axes.empty() ? names{unit_axis} : axes, element_type);
  }

  mlir::Value splat(mlir::ShapedType type, mlir::Attribute each) {
    return mlir::arith::ConstantOp::create(ops, mlir::DenseElementsAttr::get(type, each));
  }
  mlir::Value splat(mlir::ShapedType type, double value) {
    return splat(type, number_attribute(type.getElementType(), value));
  }

  /// Of a scalar or a tile. A constant stays one.
  mlir::Value broadcast(mlir::Value source, mlir::ShapedType type) {
    return folded(broadcast_op::create(ops, type, source));
  }

  /// What an op that was just made folds to, or else its result.
  mlir::Value folded(mlir::Operation* op) {
    llvm::SmallVector<mlir::Value> results;
    if (mlir::failed(ops.tryFold(op, results)) || results.empty()) return op->getResult(0);
    op->erase();
    return results.front();
  }

  /// A broadcast adds leading axes only, and a transpose then puts them in place.
  tile_value arrange(tile_value tile, const names& dimensions) {
    const names from = kept_axes(tile.dimensions);
    const names to = kept_axes(dimensions);
    const mlir::Type element_type = mlir::getElementTypeOrSelf(tile.value);
    tile.dimensions = dimensions;
    names order = to;
    llvm::erase_if(order, [&](llvm::StringRef name) { return llvm::is_contained(from, name); });
    order.append(from);
    if (order != from) tile.value = broadcast(tile.value, type_for(order, element_type));
    if (order != to) tile.value = transpose_op::create(ops, type_for(to, element_type), tile.value);
    return tile;
  }

  tile_value reduce(reduce_op::kind_type kind, const tile_value& tile, llvm::StringRef dimension) {
    const names kept = without_name(tile.dimensions, dimension);
    if (tile_size(dimension) == 1) return {tile.value, kept};
    const mlir::Type element_type = mlir::getElementTypeOrSelf(tile.value);
    mlir::Value source = tile.value;
    // The result must have an axis.
    if (kept_axes(kept).empty())
      source = broadcast_op::create(ops, with_axes({unit_axis, dimension}, element_type), source);
    const mlir::Value start = splat(type_for(kept, element_type), identity_of(kind, source));
    return {reduce_op::create(ops, start.getType(), kind, dimension, {source, start}), kept};
  }

 private:
  [[nodiscard]] mlir::ShapedType with_axes(const names& axes, mlir::Type element_type) const {
    return tile_type(
        llvm::map_to_vector(
            axes, [&](llvm::StringRef axis) { return is_stacked(axis) ? stacked_stride("") : tile_size(axis); }),
        element_type, axes);
  }

  extents sizes_;
};

}  // namespace pantile::detail
