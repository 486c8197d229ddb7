// Reading and setting the layout of a value.
//
// A tile's layout is in its type. Upstream's ops on vectors, whose types have no room for one, carry it in an
// attribute. After distribution a fragment's layout rides in its location, where only the trace looks for it.
#pragma once

#include <pantile/dialect/layout_ops.hpp>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

namespace pantile::detail {

inline constexpr llvm::StringLiteral vector_layout_attribute = "pantile.layout";

/// Null if the value has none.
inline const layout* find_layout(mlir::Value value) {
  if (const axes_attribute axes = find_axes(value.getType()))
    return axes.arrangement() ? &axes.arrangement().value() : nullptr;
  mlir::Operation* op = value.getDefiningOp();
  if (op == nullptr || !mlir::isa<mlir::VectorType>(value.getType())) return nullptr;
  if (mlir::isa<cast_op>(op)) return find_layout(op->getOperand(0));
  const auto own = op->getAttrOfType<layout_attribute>(vector_layout_attribute);
  return own ? &own.value() : nullptr;
}

inline const layout& layout_of(mlir::Value tile) {
  const layout* found = find_layout(tile);
  if (found == nullptr) fail("a tile has no layout");
  return *found;
}

/// Those of an op's results; or for one such as a prefetch, that of the tile that it is about.
inline llvm::SmallVector<layout, 1> layouts_of(mlir::Operation* op) {
  if (const auto own = op->getAttrOfType<layout_attribute>(vector_layout_attribute)) return {own.value()};
  llvm::SmallVector<layout, 1> layouts;
  for (const mlir::Value result : op->getResults()) {
    if (const layout* found = find_layout(result)) layouts.push_back(*found);
  }
  return layouts;
}

/// The type of a value with the elements and axes of `model`, and the shape and layout of `arrangement`.
inline mlir::ShapedType shaped_as(const layout& arrangement, mlir::Value model) {
  mlir::MLIRContext* context = model.getContext();
  const mlir::Type element_type = mlir::getElementTypeOrSelf(model);
  if (mlir::isa<mlir::VectorType>(model.getType())) return mlir::VectorType::get(shape_of(arrangement), element_type);
  return mlir::RankedTensorType::get(
      shape_of(arrangement), element_type,
      axes_attribute::of(context, axes_of(model), layout_attribute::get(context, arrangement)));
}

/// Gives each result of `op` the shape and layout at its position. Its users must be made to agree.
inline void set_layouts(mlir::Operation* op, llvm::ArrayRef<layout> layouts) {
  if (op->getNumResults() == 0 || (mlir::isa<mlir::VectorType>(op->getResult(0).getType()) && !mlir::isa<cast_op>(op)))
    op->setDiscardableAttr(vector_layout_attribute, layout_attribute::get(op->getContext(), layouts.front()));
  for (auto [result, arrangement] : llvm::zip(op->getResults(), layouts)) {
    const mlir::ShapedType type = shaped_as(arrangement, result);
    result.setType(type);
    if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op)) loop.getRegionIterArg(result.getResultNumber()).setType(type);
    if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op))
      constant.setValueAttr(mlir::cast<mlir::DenseElementsAttr>(constant.getValue()).resizeSplat(type));
  }
}

template <class Op>
mlir::Value with_layout(Op op, const layout& arrangement) {
  set_layouts(op, arrangement);
  return op->getResult(0);
}

/// Some consecutive registers of a layout.
struct layout_part {
  layout arrangement;
  int first = 0;
  int count = 0;
};

inline int element_count(mlir::Type type) {
  return mlir::isa<mlir::VectorType, mlir::RankedTensorType>(type)
             ? static_cast<int>(mlir::cast<mlir::ShapedType>(type).getNumElements())
             : 1;
}

/// Notes in its location that a lane-level value holds the registers of `arrangement` from `first` on. A CPU's
/// vector holds them for all its `lanes` at once.
inline mlir::Value as_fragment(mlir::Value value, const layout& arrangement, int first, int lanes = 1) {
  if (mlir::isa<mlir::FusedLoc>(value.getLoc())) return value;
  mlir::Builder make(value.getContext());
  const mlir::ArrayAttr note = make.getArrayAttr({layout_attribute::get(value.getContext(), arrangement),
                                                  make.getI32IntegerAttr(first), mlir::TypeAttr::get(value.getType()),
                                                  make.getI32IntegerAttr(element_count(value.getType()) / lanes)});
  value.setLoc(mlir::FusedLoc::get(value.getContext(), {value.getLoc()}, note));
  return value;
}

/// What `as_fragment` noted in a location, and the type that the value had then.
inline std::optional<std::pair<layout_part, mlir::Type>> fragment_noted_in(mlir::Location where) {
  const auto fused = mlir::dyn_cast<mlir::FusedLoc>(where);
  const auto note = fused ? mlir::dyn_cast_or_null<mlir::ArrayAttr>(fused.getMetadata()) : nullptr;
  if (!note || note.size() != 4 || !mlir::isa<layout_attribute>(note[0]) || !mlir::isa<mlir::TypeAttr>(note[2]))
    return std::nullopt;
  return std::pair(layout_part{mlir::cast<layout_attribute>(note[0]).value(),
                               static_cast<int>(mlir::cast<mlir::IntegerAttr>(note[1]).getInt()),
                               static_cast<int>(mlir::cast<mlir::IntegerAttr>(note[3]).getInt())},
                   mlir::cast<mlir::TypeAttr>(note[2]).getValue());
}

/// Upstream passes hand a location on to all that they make from an op, so the note holds only if the type still does.
inline std::optional<layout_part> layout_part_of(mlir::Value value) {
  if (const layout* whole = find_layout(value)) return layout_part{*whole, 0, whole->size(axis::slot)};
  // The results of a loop share one location, so they are read from its carried values.
  if (const auto result = mlir::dyn_cast<mlir::OpResult>(value);
      result && result.getOwner()->getNumRegions() == 1 && !result.getOwner()->getRegion(0).empty()) {
    mlir::Block& body = result.getOwner()->getRegion(0).front();
    if (body.getNumArguments() == result.getOwner()->getNumResults() + 1)
      value = body.getArgument(result.getResultNumber() + 1);
  }
  const auto noted = fragment_noted_in(value.getLoc());
  return noted && noted->second == value.getType() ? std::optional(noted->first) : std::nullopt;
}

}  // namespace pantile::detail
