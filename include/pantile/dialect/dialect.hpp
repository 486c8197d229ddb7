// The `pantile` dialect: layouts, and the few ops between tile IR and lane-level code that upstream lacks.
//
// From assign-layouts to distribute, each op that makes tiles lists their layouts in an attribute, and no upstream
// pass runs, since those drop attributes. After distribute a fragment's layout rides in its location, which survives.
#pragma once

#include <pantile/core/layout.hpp>

#include <llvm/ADT/Hashing.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include <optional>

namespace pantile::detail {

struct layout_storage : mlir::AttributeStorage {
  using KeyTy = layout;
  explicit layout_storage(const layout& key) : value(key) {}
  bool operator==(const layout& key) const { return value == key; }

  static llvm::hash_code hashKey(const layout& key) {
    llvm::hash_code hash = llvm::hash_value(key.rank());
    for (const digit& each : key.digits())
      hash = llvm::hash_combine(hash, each.along, each.size, each.dimension, each.stride);
    return hash;
  }

  static layout_storage* construct(mlir::AttributeStorageAllocator& allocator, const layout& key) {
    return new (allocator.allocate<layout_storage>()) layout_storage(key);
  }

  layout value;
};

class layout_attribute : public mlir::Attribute::AttrBase<layout_attribute, mlir::Attribute, layout_storage> {
 public:
  using Base::Base;
  static constexpr llvm::StringLiteral name = "pantile.layout";
  [[nodiscard]] const layout& value() const { return getImpl()->value; }
};

/// Ops of ours are built from operands and named attributes, and print in the generic form.
template <class Concrete, bool IsPure>
class plain_op : public mlir::Op<Concrete, mlir::OpTrait::ZeroRegions, mlir::OpTrait::VariadicResults,
                                 mlir::OpTrait::VariadicOperands, mlir::MemoryEffectOpInterface::Trait> {
 public:
  using mlir::Op<Concrete, mlir::OpTrait::ZeroRegions, mlir::OpTrait::VariadicResults, mlir::OpTrait::VariadicOperands,
                 mlir::MemoryEffectOpInterface::Trait>::Op;

  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }

  void getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
    if (!IsPure) effects.emplace_back(mlir::MemoryEffects::Write::get());
  }

  static Concrete create(mlir::ImplicitLocOpBuilder& ops, mlir::TypeRange results, mlir::ValueRange operands,
                         llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    const mlir::OperationState state(ops.getLoc(), Concrete::getOperationName(), operands, results, attributes);
    return mlir::cast<Concrete>(ops.mlir::OpBuilder::create(state));
  }

  int integer(llvm::StringRef attribute) {
    return static_cast<int>(this->getOperation()->template getAttrOfType<mlir::IntegerAttr>(attribute).getInt());
  }

  const layout& memory() { return this->getOperation()->template getAttrOfType<layout_attribute>("memory").value(); }
};

/// (pointer, extents..., strides...) {buffer}: a tensor in device memory. Strides are i64 and count elements.
struct tensor_op : plain_op<tensor_op, true> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.tensor"; }
  unsigned rank() { return getNumOperands() / 2; }
  mlir::Value pointer() { return getOperand(0); }
  mlir::Value extent(unsigned dimension) { return getOperand(1 + dimension); }
  mlir::Value stride(unsigned dimension) { return getOperand(1 + rank() + dimension); }
};

/// (tile): the same tile in another layout.
struct convert_op : plain_op<convert_op, true> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.convert"; }
};

/// (tile) {kind, dimension}: each subgroup reduces its own part, which leaves one entry per subgroup along `dimension`.
struct partial_reduce_op : plain_op<partial_reduce_op, true> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.partial_reduce"; }
};

/// (tile, origin...) {memory, offset}: `memory` is the layout in shared memory, from `offset` bytes in.
struct write_shared_op : plain_op<write_shared_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.write_shared"; }
};

/// (origin...) {memory, offset}
struct read_shared_op : plain_op<read_shared_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.read_shared"; }
};

class pantile_dialect : public mlir::Dialect {
 public:
  explicit pantile_dialect(mlir::MLIRContext* context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<pantile_dialect>()) {
    addAttributes<layout_attribute>();
    addOperations<tensor_op, convert_op, partial_reduce_op, write_shared_op, read_shared_op>();
    addInterfaces<aliases>();
  }

  static llvm::StringRef getDialectNamespace() { return "pantile"; }

  void printAttribute(mlir::Attribute attribute, mlir::DialectAsmPrinter& printer) const override {
    printer << "layout<" << to_string(mlir::cast<layout_attribute>(attribute).value()) << ">";
  }

 private:
  struct aliases : mlir::OpAsmDialectInterface {
    using OpAsmDialectInterface::OpAsmDialectInterface;
    AliasResult getAlias(mlir::Attribute attribute, llvm::raw_ostream& name) const override {
      if (!mlir::isa<layout_attribute>(attribute)) return AliasResult::NoAlias;
      name << "layout";
      return AliasResult::FinalAlias;
    }
  };
};

/// On a product that a matrix instruction will compute: the element types of its operands, which for integers the
/// signless IR no longer tells.
inline constexpr llvm::StringLiteral operands_attribute = "pantile.operands";

inline constexpr llvm::StringLiteral layouts_attribute = "pantile.layouts";

inline void set_layouts(mlir::Operation* op, llvm::ArrayRef<layout> layouts) {
  llvm::SmallVector<mlir::Attribute> attributes;
  for (const layout& each : layouts) attributes.push_back(layout_attribute::get(op->getContext(), each));
  op->setDiscardableAttr(layouts_attribute, mlir::ArrayAttr::get(op->getContext(), attributes));
}

inline llvm::SmallVector<layout, 1> layouts_of(mlir::Operation* op) {
  llvm::SmallVector<layout, 1> layouts;
  if (const auto attributes = op->getAttrOfType<mlir::ArrayAttr>(layouts_attribute)) {
    for (const auto each : attributes.getAsRange<layout_attribute>()) layouts.push_back(each.value());
  }
  return layouts;
}

/// A loop's carried values follow its induction variable, and share the layouts of its results.
inline const layout* find_layout(mlir::Value tile) {
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(tile);
  mlir::Operation* owner = argument ? argument.getOwner()->getParentOp() : tile.getDefiningOp();
  const auto attributes = owner->getAttrOfType<mlir::ArrayAttr>(layouts_attribute);
  if (!attributes || !mlir::isa<mlir::VectorType>(tile.getType())) return nullptr;
  const unsigned number = argument ? argument.getArgNumber() - 1 : mlir::cast<mlir::OpResult>(tile).getResultNumber();
  return &mlir::cast<layout_attribute>(attributes[number]).value();
}

inline const layout& layout_of(mlir::Value tile) {
  const layout* found = find_layout(tile);
  if (found == nullptr) fail("a tile has no layout");
  return *found;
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
  const auto vector = mlir::dyn_cast<mlir::VectorType>(type);
  return vector ? static_cast<int>(vector.getNumElements()) : 1;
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

/// Upstream passes hand a location on to all that they make from an op, so the note holds only if the type still does.
inline std::optional<layout_part> layout_part_of(mlir::Value value) {
  if (const layout* whole = find_layout(value)) return layout_part{*whole, 0, whole->size(axis::slot)};
  // The results of a loop share one location, so they are read from its carried values.
  if (const auto result = mlir::dyn_cast<mlir::OpResult>(value); result && result.getOwner()->getNumRegions() == 1) {
    mlir::Block& body = result.getOwner()->getRegion(0).front();
    if (body.getNumArguments() == result.getOwner()->getNumResults() + 1)
      value = body.getArgument(result.getResultNumber() + 1);
  }
  const auto fused = mlir::dyn_cast<mlir::FusedLoc>(value.getLoc());
  const auto note = fused ? mlir::dyn_cast_or_null<mlir::ArrayAttr>(fused.getMetadata()) : nullptr;
  if (!note || note.size() != 4 || note[2] != mlir::TypeAttr::get(value.getType())) return std::nullopt;
  return layout_part{mlir::cast<layout_attribute>(note[0]).value(),
                     static_cast<int>(mlir::cast<mlir::IntegerAttr>(note[1]).getInt()),
                     static_cast<int>(mlir::cast<mlir::IntegerAttr>(note[3]).getInt())};
}

}  // namespace pantile::detail
