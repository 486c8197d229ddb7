// What pantile's ops are built from. They are plain C++ classes, with no TableGen. An op derives from one of the bases
// here, gives its name, and says in `flaw()` what it requires:
//
//   struct convert_op : tile_op_base<convert_op> {
//     using tile_op_base::tile_op_base;
//     static llvm::StringRef getOperationName() { return "pantile.convert"; }
//     std::string flaw() { return getNumOperands() == 1 ? "" : "takes one tile"; }
//   };
//
// Unless it has `parse` and `print` of its own, it is written as `name %a, %b {attributes} : A, B -> R`.
#pragma once

#include <pantile/dialect/attributes.hpp>

#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace pantile::detail {

using op_builder = mlir::ImplicitLocOpBuilder;
using unresolved_operand = mlir::OpAsmParser::UnresolvedOperand;
using effect_list = llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>;

template <class Concrete, template <class> class... Traits>
class basic_op : public mlir::Op<Concrete, Traits...> {
 public:
  using mlir::Op<Concrete, Traits...>::Op;

  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }

  static Concrete create(op_builder& ops, mlir::TypeRange results, mlir::ValueRange operands,
                         llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    const mlir::OperationState state(ops.getLoc(), Concrete::getOperationName(), operands, results, attributes);
    return mlir::cast<Concrete>(ops.mlir::OpBuilder::create(state));
  }

  /// Null if it is absent or of another kind.
  template <class Attribute>
  Attribute attribute(llvm::StringRef name) {
    return this->getOperation()->template getAttrOfType<Attribute>(name);
  }
  int integer(llvm::StringRef name) { return static_cast<int>(attribute<mlir::IntegerAttr>(name).getInt()); }
  llvm::StringRef text(llvm::StringRef name) {
    const auto found = attribute<mlir::StringAttr>(name);
    return found ? found.getValue() : "";
  }
  const layout& memory() { return attribute<layout_attribute>("memory").value(); }

  /// What is wrong with the op, as the rest of a sentence that starts with its name; empty if nothing is. It may be
  /// given any operands and attributes.
  std::string flaw() { return ""; }

  mlir::LogicalResult verify() {
    const std::string found = static_cast<Concrete*>(this)->flaw();
    return found.empty() ? mlir::success() : this->emitOpError(found);
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    llvm::SmallVector<unresolved_operand> operands;
    llvm::SmallVector<mlir::Type> types;
    const llvm::SMLoc start = parser.getCurrentLocation();
    return mlir::failure(parser.parseOperandList(operands) || parser.parseOptionalAttrDict(state.attributes) ||
                         (!operands.empty() && parser.parseColonTypeList(types)) ||
                         parser.resolveOperands(operands, types, start, state.operands) ||
                         parser.parseOptionalArrowTypeList(state.types));
  }

  void print(mlir::OpAsmPrinter& printer) {
    mlir::Operation* op = this->getOperation();
    if (op->getNumOperands() > 0) printer << ' ' << op->getOperands();
    printer.printOptionalAttrDict(op->getAttrs());
    if (op->getNumOperands() > 0) printer << " : " << op->getOperandTypes();
    printer.printOptionalArrowTypeList(op->getResultTypes());
  }
};

/// An op with no region. One that is not pure may write anywhere, so it is never merged, moved or dropped.
template <class Concrete, bool IsPure>
class plain_op : public basic_op<Concrete, mlir::OpTrait::ZeroRegions, mlir::OpTrait::VariadicResults,
                                 mlir::OpTrait::VariadicOperands, mlir::MemoryEffectOpInterface::Trait> {
 public:
  using plain_op::basic_op::basic_op;

  void getEffects(effect_list& effects) {
    if (!IsPure) effects.emplace_back(mlir::MemoryEffects::Write::get());
  }
};

/// An op that makes one tile, and converts to it. It has no effects unless it has a `getEffects` of its own.
template <class Concrete>
class tile_op_base : public basic_op<Concrete, mlir::OpTrait::ZeroRegions, mlir::OpTrait::OneResult,
                                     mlir::OpTrait::OneTypedResult<mlir::ShapedType>::Impl,
                                     mlir::OpTrait::VariadicOperands, mlir::MemoryEffectOpInterface::Trait> {
 public:
  using tile_op_base::basic_op::basic_op;

  mlir::Value value() { return this->getOperation()->getResult(0); }
  void getEffects(effect_list& /*effects*/) {}
};

/// Whether `type` names each of its axes once.
template <class Shaped>
bool has_axes(mlir::Type type) {
  const auto shaped = mlir::dyn_cast<Shaped>(type);
  if (!shaped || !find_axes(type) || !shaped.getElementType().isIntOrIndexOrFloat()) return false;
  const names axes = axes_of(type);
  const auto is_once = [&](llvm::StringRef name) { return llvm::count(axes, name) == 1; };
  // A tensor may be square.
  return std::ssize(axes) == shaped.getRank() && (mlir::isa<mlir::MemRefType>(type) || llvm::all_of(axes, is_once));
}
inline bool is_named_tile(mlir::Value value) { return has_axes<mlir::RankedTensorType>(value.getType()); }
inline bool is_named_tensor(mlir::Value value) { return has_axes<mlir::MemRefType>(value.getType()); }

inline bool are_indices(mlir::ValueRange values) {
  return llvm::all_of(values.getTypes(), [](mlir::Type type) { return type.isIndex(); });
}

inline bool same_elements(mlir::Value one, mlir::Value other) {
  return mlir::getElementTypeOrSelf(one) == mlir::getElementTypeOrSelf(other);
}

/// The size of a tile along a named axis, which it must have.
inline std::int64_t size_along(mlir::Value tile, llvm::StringRef name) {
  const names axes = axes_of(tile);
  return mlir::cast<mlir::ShapedType>(tile.getType()).getDimSize(llvm::find(axes, name) - axes.begin());
}

/// Whether `whole` has every axis of `part`, and with the same size.
inline bool has_axes_of(mlir::Value whole, mlir::Value part) {
  return llvm::all_of(axes_of(part), [&](llvm::StringRef name) {
    if (name == unit_axis) return size_along(part, name) == 1;
    return llvm::is_contained(axes_of(whole), name) && size_along(whole, name) == size_along(part, name);
  });
}

/// A dimension's name, or the 1 of `unit_axis`.
inline mlir::ParseResult parse_axis(mlir::AsmParser& parser, llvm::StringRef& name) {
  const llvm::SMLoc start = parser.getCurrentLocation();
  int one = 0;
  if (const mlir::OptionalParseResult number = parser.parseOptionalInteger(one); number.has_value()) {
    name = unit_axis;
    return one == 1 ? *number : parser.emitError(start, "expected the name of a dimension");
  }
  if (parser.parseKeyword(&name)) return mlir::failure();
  if (is_identifier(dimension_name(std::string_view(name)).view())) return mlir::success();
  return parser.emitError(start, "a dimension's name is an identifier of at most 23 characters");
}

/// Reads a bare word into a string attribute.
inline mlir::ParseResult parse_word(mlir::OpAsmParser& parser, mlir::OperationState& state, llvm::StringRef key) {
  llvm::StringRef word;
  if (parser.parseKeyword(&word)) return mlir::failure();
  state.addAttribute(key, parser.getBuilder().getStringAttr(word));
  return mlir::success();
}

inline mlir::ParseResult parse_number(mlir::OpAsmParser& parser, mlir::OperationState& state, llvm::StringRef key) {
  std::int64_t number = 0;
  if (parser.parseInteger(number)) return mlir::failure();
  state.addAttribute(key, parser.getBuilder().getI64IntegerAttr(number));
  return mlir::success();
}

/// The end of an op that makes a tile from one operand: `{attributes} : A -> R`.
inline mlir::ParseResult parse_conversion(mlir::OpAsmParser& parser, mlir::OperationState& state,
                                          const unresolved_operand& source) {
  mlir::Type type;
  return mlir::failure(parser.parseOptionalAttrDict(state.attributes) || parser.parseColonType(type) ||
                       parser.resolveOperand(source, type, state.operands) || parser.parseArrowTypeList(state.types));
}

inline void print_conversion(mlir::OpAsmPrinter& printer, mlir::Operation* op, llvm::ArrayRef<llvm::StringRef> shown) {
  printer.printOptionalAttrDict(op->getAttrs(), shown);
  printer << " : " << op->getOperand(0).getType() << " -> " << op->getResult(0).getType();
}

/// The end of an op that stores a tile to a tensor, which are its first two operands: `{attributes} : A, B`.
inline mlir::ParseResult parse_store_types(mlir::OpAsmParser& parser, mlir::OperationState& state,
                                           llvm::ArrayRef<unresolved_operand> operands) {
  llvm::SmallVector<mlir::Type> types;
  return mlir::failure(parser.parseOptionalAttrDict(state.attributes) || parser.parseColonTypeList(types) ||
                       parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands));
}

inline void print_store_types(mlir::OpAsmPrinter& printer, mlir::Operation* op, llvm::ArrayRef<llvm::StringRef> shown) {
  printer.printOptionalAttrDict(op->getAttrs(), shown);
  printer << " : " << op->getOperand(0).getType() << ", " << op->getOperand(1).getType();
}

}  // namespace pantile::detail
