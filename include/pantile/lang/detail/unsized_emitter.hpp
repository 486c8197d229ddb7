// Emits the kernel IR's constants, views and masks, on tiles that have no sizes yet.
#pragma once

#include <pantile/dialect/access_ops.hpp>
#include <pantile/lang/detail/arithmetic_emitter.hpp>

namespace pantile::detail {

class unsized_emitter final : public arithmetic_emitter {
 public:
  using arithmetic_emitter::arithmetic_emitter;

  op_builder located() { return {location, ops}; }

  mlir::ShapedType type_for(const names& axes, element type) { return type_for(axes, scalar_type(type)); }

  mlir::Value broadcast(mlir::Value source, mlir::Type type) {
    op_builder at = located();
    return broadcast_op::create(at, type, source);
  }

  /// A constant tile is a scalar constant that is broadcast.
  mlir::Value splat(mlir::ShapedType type, double value) override {
    return broadcast(make<mlir::arith::ConstantOp>(number_attribute(type.getElementType(), value)), type);
  }

  /// `axes` include all of the tile's own.
  mlir::Value arrange(mlir::Value tile, const names& axes) {
    const mlir::ShapedType wanted = type_for(axes, mlir::getElementTypeOrSelf(tile));
    if (wanted == tile.getType()) return tile;
    if (axes.size() > axes_of(tile).size()) return broadcast(tile, wanted);
    op_builder at = located();
    return transpose_op::create(at, wanted, tile);
  }

  mlir::Value reinterpret(mlir::Value tile, element type) {
    const mlir::ShapedType wanted = type_for(axes_of(tile), type);
    return wanted == tile.getType() ? tile : make<mlir::arith::BitcastOp>(wanted, tile);
  }

  /// The value of an index, along the axes on which it varies.
  mlir::Value coordinate(affine_index index) {
    const mlir::Value computed = std::exchange(index.computed, nullptr);
    if (computed && index.terms.empty() && index.constant == 0) return computed;
    names axes;
    for (const auto& term : index.terms) {
      if (term.loop.is_range) axes.push_back(term.loop.axis);
    }
    op_builder at = located();
    return plus_multiple(computed, coordinate_op::create(at, type_for(axes, element::i32), index), 1);
  }

  /// sum + factor * tile, of i32. `sum` may be null.
  mlir::Value plus_multiple(mlir::Value sum, mlir::Value tile, std::int64_t factor) {
    if (factor != 1) tile = make<mlir::arith::MulIOp>(tile, splat_like(tile, static_cast<double>(factor)));
    return sum ? on_union(operation::add, sum, tile) : tile;
  }

  mlir::Value is_below(mlir::Value position, mlir::Value end) { return on_union(operation::greater, end, position); }

  /// The tile where `inside` holds, and `filler` elsewhere.
  mlir::Value masked(mlir::Value tile, mlir::Value inside, double filler) {
    const mlir::Value condition = arrange(inside, axes_of(tile));
    return make<mlir::arith::SelectOp>(condition, tile, splat_like(tile, filler));
  }

 private:
  static mlir::ShapedType type_for(const names& axes, mlir::Type each) {
    return tile_type(llvm::SmallVector<std::int64_t>(axes.size(), mlir::ShapedType::kDynamic), each, axes);
  }

  /// Of two tiles of i32, over the axes of both.
  mlir::Value on_union(operation what, mlir::Value left, mlir::Value right) {
    names axes = axes_of(left);
    for (const llvm::StringRef axis : axes_of(right)) {
      if (!llvm::is_contained(axes, axis)) axes.push_back(axis);
    }
    return compute(what, element::i32, {arrange(left, axes), arrange(right, axes)});
  }
};

}  // namespace pantile::detail
