// The one syntax that all `pantile_nv` ops share. Each part is there only if the op has it:
//
//   pantile_nv.name %operand, %operand[%index, %index] field=3 flag {other attributes} : types -> types
#pragma once

#include <pantile/dialect/syntax.hpp>

namespace pantile::detail::nv {

/// An attribute that is an op's own. All but a flag hold an integer that is not negative.
struct field {
  enum class kind : std::uint8_t { required, optional, flag };
  llvm::StringLiteral name;
  kind form = kind::required;
};

/// The value of `leading_operands` for an op that takes no indices, and one or more other operands.
inline constexpr unsigned all_operands = ~0U;

inline void print_op(mlir::OpAsmPrinter& printer, mlir::Operation* op, unsigned leading, llvm::ArrayRef<field> fields) {
  const mlir::ValueRange operands = op->getOperands().take_front(leading);
  if (!operands.empty()) printer << ' ' << operands;
  if (op->getNumOperands() > leading) printer << '[' << op->getOperands().drop_front(leading) << ']';
  llvm::SmallVector<llvm::StringRef> names;
  for (const field& each : fields) {
    names.push_back(each.name);
    if (op->hasAttr(each.name)) printer << ' ' << each.name;
    if (const auto value = op->getAttrOfType<mlir::IntegerAttr>(each.name)) printer << '=' << value.getInt();
  }
  printer.printOptionalAttrDict(op->getAttrs(), names);
  if (!operands.empty()) printer << " : " << operands.getTypes();
  if (op->getNumResults() > 0) printer.printArrowTypeList(op->getResultTypes());
}

inline mlir::ParseResult parse_op(mlir::OpAsmParser& parser, mlir::OperationState& state, unsigned leading,
                                  llvm::ArrayRef<field> fields) {
  mlir::Builder& make = parser.getBuilder();
  const llvm::SMLoc start = parser.getCurrentLocation();
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands;
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> indices;
  if (leading > 0 && (parser.parseOperandList(operands) ||
                      parser.parseOperandList(indices, mlir::AsmParser::Delimiter::OptionalSquare)))
    return mlir::failure();
  const auto names = llvm::map_to_vector(fields, [](const field& each) -> llvm::StringRef { return each.name; });
  for (llvm::StringRef name; mlir::succeeded(parser.parseOptionalKeyword(&name, names));) {
    int value = 0;
    const bool is_flag = mlir::failed(parser.parseOptionalEqual());
    if (!is_flag && parser.parseInteger(value)) return mlir::failure();
    state.addAttribute(name, is_flag ? mlir::Attribute(make.getUnitAttr()) : make.getI32IntegerAttr(value));
  }
  llvm::SmallVector<mlir::Type> types;
  return mlir::failure(parser.parseOptionalAttrDict(state.attributes) || parser.parseOptionalColonTypeList(types) ||
                       parser.parseOptionalArrowTypeList(state.types) ||
                       parser.resolveOperands(operands, types, start, state.operands) ||
                       parser.resolveOperands(indices, make.getIndexType(), state.operands));
}

inline mlir::LogicalResult verify_syntax(mlir::Operation* op, unsigned leading, llvm::ArrayRef<field> fields) {
  if (leading != all_operands && (op->getNumOperands() < leading || (leading == 0 && op->getNumOperands() > 0)))
    return op->emitOpError("takes ") << leading << " operands";
  if (leading != all_operands &&
      !llvm::all_of(op->getOperands().drop_front(leading).getTypes(), [](mlir::Type type) { return type.isIndex(); }))
    return op->emitOpError("takes indices of type index");
  for (const field& each : fields) {
    const mlir::Attribute value = op->getAttr(each.name);
    if (!value && each.form != field::kind::required) continue;
    const auto number = mlir::dyn_cast_or_null<mlir::IntegerAttr>(value);
    if (each.form == field::kind::flag && !mlir::isa<mlir::UnitAttr>(value))
      return op->emitOpError("takes no value for ") << each.name;
    if (each.form != field::kind::flag && (!number || !number.getType().isSignlessInteger(32) || number.getInt() < 0))
      return op->emitOpError("needs ") << each.name << "=N, with N from 0 up";
  }
  return mlir::success();
}

/// `Concrete` may hide `leading_operands`, the number of operands before the indices, and `fields`. Its `flaw()` is
/// asked only once those are in order.
template <class Concrete, bool IsPure = false>
class hopper_op : public plain_op<Concrete, IsPure> {
 public:
  using plain_op<Concrete, IsPure>::plain_op;
  static constexpr unsigned leading_operands = all_operands;
  static constexpr std::array<field, 0> fields{};

  void print(mlir::OpAsmPrinter& printer) {
    print_op(printer, this->getOperation(), Concrete::leading_operands, Concrete::fields);
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    return parse_op(parser, state, Concrete::leading_operands, Concrete::fields);
  }

  mlir::LogicalResult verify() {
    if (mlir::failed(verify_syntax(this->getOperation(), Concrete::leading_operands, Concrete::fields)))
      return mlir::failure();
    return plain_op<Concrete, IsPure>::verify();
  }

  mlir::OperandRange indices() { return this->getOperands().drop_front(Concrete::leading_operands); }
  bool has(llvm::StringRef name) { return this->getOperation()->hasAttr(name); }

  /// Sets a field, and returns the op so that more can follow.
  Concrete set(llvm::StringRef name, int value) {
    this->getOperation()->setAttr(name, mlir::Builder(this->getContext()).getI32IntegerAttr(value));
    return *static_cast<Concrete*>(this);
  }

  Concrete set_flag(llvm::StringRef name, bool is_set = true) {
    if (is_set) this->getOperation()->setAttr(name, mlir::UnitAttr::get(this->getContext()));
    return *static_cast<Concrete*>(this);
  }

 protected:
  bool has_counts(unsigned operands, unsigned results) {
    return this->getNumOperands() == operands && this->getNumResults() == results;
  }
};

}  // namespace pantile::detail::nv
