// Parses the operations that respell.hpp set apart. They come out as loose operations, as their generic forms do, and
// modernise.hpp then replaces them, but for those that extension_ops.hpp reads.
#pragma once

#include <pantile/import/respell.hpp>

#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/ViewLikeInterface.h>

namespace pantile::detail::importer {

class older_dialect : public mlir::Dialect {
 public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(older_dialect)

  explicit older_dialect(mlir::MLIRContext* context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<older_dialect>()) {
    allowUnknownOperations();
  }

  static constexpr llvm::StringLiteral getDialectNamespace() { return "older"; }

  [[nodiscard]] std::optional<ParseOpHook> getParseOperationHook(llvm::StringRef name) const override {
    if (name.ends_with(".yield")) return ParseOpHook(parse_yield);
    if (name.contains(".tm_tensor.") || name.contains(".iree_linalg_ext.")) return ParseOpHook(parse_extension);
    if (name.contains(".linalg.")) return ParseOpHook(parse_structured);
    if (name.contains(".bufferization.")) return ParseOpHook(parse_conversion);
    if (name.ends_with(".barrier")) return ParseOpHook(parse_barrier);
    if (name.contains(".fence.") || name.contains(".devices.") || name.ends_with(".null"))
      return ParseOpHook(parse_synchronisation);
    if (name.contains(".hal.")) return ParseOpHook(parse_transfer);
    if (name.ends_with(".expand_shape")) return ParseOpHook(parse_expansion);
    if (name.ends_with(".global.load")) return ParseOpHook(parse_load);
    if (name.ends_with(".global")) return ParseOpHook(parse_global);
    return std::nullopt;
  }

 private:
  using parser = mlir::OpAsmParser;
  using state = mlir::OperationState;
  using operand = parser::UnresolvedOperand;

  static bool takes(parser& in, llvm::StringRef keyword) { return mlir::succeeded(in.parseOptionalKeyword(keyword)); }

  /// (%values : types)
  static mlir::ParseResult parse_list(parser& in, state& op) {
    llvm::SmallVector<operand> operands;
    llvm::SmallVector<mlir::Type> types;
    const llvm::SMLoc start = in.getCurrentLocation();
    return mlir::failure(in.parseLParen() || in.parseOperandList(operands) || in.parseColonTypeList(types) ||
                         in.parseRParen() || in.resolveOperands(operands, types, start, op.operands));
  }

  static mlir::ParseResult parse_operands(parser& in, state& op, llvm::StringRef keyword) {
    return mlir::failure(in.parseKeyword(keyword) || parse_list(in, op));
  }

  /// {attributes} ins(...) outs(...) {attributes} -> type
  static mlir::ParseResult parse_structured(parser& in, state& op) {
    return mlir::failure(in.parseOptionalAttrDict(op.attributes) || parse_operands(in, op, "ins") ||
                         parse_operands(in, op, "outs") || in.parseOptionalAttrDict(op.attributes) ||
                         in.parseOptionalArrowTypeList(op.types));
  }

  /// {attributes} name(value) name = value ins(...) outs(...) {region} -> types.
  static mlir::ParseResult parse_extension(parser& in, state& op) {
    if (in.parseOptionalAttrDict(op.attributes)) return mlir::failure();
    for (llvm::StringRef name; mlir::succeeded(
             in.parseOptionalKeyword(&name, {"dimension", "inclusive", "dimension_map", "unique_indices"}));) {
      mlir::Attribute value;
      const bool is_enclosed = mlir::succeeded(in.parseOptionalLParen());
      if ((!is_enclosed && in.parseEqual()) || in.parseAttribute(value) || (is_enclosed && in.parseRParen()))
        return mlir::failure();
      op.attributes.set(name, value);
    }
    if ((takes(in, "ins") && parse_list(in, op)) || parse_operands(in, op, "outs")) return mlir::failure();
    const mlir::OptionalParseResult body = in.parseOptionalRegion(*op.addRegion());
    return mlir::failure((body.has_value() && mlir::failed(*body)) || in.parseArrow() || in.parseTypeList(op.types));
  }

  static mlir::ParseResult parse_yield(parser& in, state& op) {
    llvm::SmallVector<operand> operands;
    llvm::SmallVector<mlir::Type> types;
    return mlir::failure(in.parseOperandList(operands) || in.parseColonTypeList(types) ||
                         in.resolveOperands(operands, types, in.getNameLoc(), op.operands));
  }

  /// %value restrict writable : type to type. Once only the memref's type was written.
  static mlir::ParseResult parse_conversion(parser& in, state& op) {
    operand source;
    mlir::Type from;
    mlir::Type to;
    if (in.parseOperand(source)) return mlir::failure();
    for (const char* flag : {"restrict", "writable", "read_only"}) {
      if (takes(in, flag)) op.addAttribute(flag, in.getBuilder().getUnitAttr());
    }
    if (in.parseOptionalAttrDict(op.attributes) || in.parseColonType(from) || (takes(in, "to") && in.parseType(to)))
      return mlir::failure();
    if (!to) {
      const auto memory = mlir::dyn_cast<mlir::MemRefType>(from);
      if (!memory) return in.emitError(in.getNameLoc(), "expected a ranked memref type");
      to = mlir::RankedTensorType::get(memory.getShape(), memory.getElementType());
      if (!op.name.getStringRef().ends_with("to_tensor")) std::swap(from, to);
    }
    op.addTypes(to);
    return in.resolveOperand(source, from, op.operands);
  }

  /// %value [[0, 1]] output_shape [...] : type into type. Once there was no output_shape.
  static mlir::ParseResult parse_expansion(parser& in, state& op) {
    operand source;
    llvm::SmallVector<operand> sizes;
    mlir::ArrayAttr groups;
    mlir::DenseI64ArrayAttr shape;
    mlir::Type from;
    if (in.parseOperand(source) || in.parseAttribute(groups, "reassociation", op.attributes) ||
        (takes(in, "output_shape") && mlir::parseDynamicIndexList(in, sizes, shape)))
      return mlir::failure();
    if (shape) op.addAttribute("static_output_shape", shape);
    op.name = mlir::OperationName(op.name.getStringRef().drop_front(older_prefix.size()), op.getContext());
    return mlir::failure(in.parseOptionalAttrDict(op.attributes) || in.parseColonType(from) ||
                         in.parseKeywordType("into", op.types.emplace_back()) ||
                         in.resolveOperand(source, from, op.operands) ||
                         in.resolveOperands(sizes, in.getBuilder().getIndexType(), op.operands));
  }

  /// private mutable @name {attributes} = value : type
  static mlir::ParseResult parse_global(parser& in, state& op) {
    mlir::StringAttr name;
    mlir::Attribute value;
    mlir::Type type;
    for (const char* flag : {"public", "private", "mutable"}) takes(in, flag);
    if (in.parseSymbolName(name, "sym_name", op.attributes) || in.parseOptionalAttrDict(op.attributes) ||
        (mlir::succeeded(in.parseOptionalColon()) && in.parseType(type)))
      return mlir::failure();
    return mlir::failure(mlir::succeeded(in.parseOptionalEqual()) &&
                         in.parseAttribute(value, "initial_value", op.attributes));
  }

  /// immutable @name : type
  static mlir::ParseResult parse_load(parser& in, state& op) {
    mlir::FlatSymbolRefAttr name;
    takes(in, "immutable");
    return mlir::failure(in.parseAttribute(name, in.getBuilder().getNoneType(), "global", op.attributes) ||
                         in.parseOptionalAttrDict(op.attributes) || in.parseColonType(op.types.emplace_back()));
  }

  /// => %fence, which nothing here needs.
  static mlir::ParseResult parse_fence(parser& in) {
    operand fence;
    return mlir::failure(in.parseEqual() || in.parseGreater() || in.parseOperand(fence));
  }

  /// join(%values : types) => %fence : type
  static mlir::ParseResult parse_barrier(parser& in, state& op) {
    mlir::Type fence;
    if (parse_operands(in, op, "join") || parse_fence(in) || in.parseColonType(fence)) return mlir::failure();
    op.addTypes(llvm::to_vector(mlir::ValueRange(op.operands).getTypes()));
    return mlir::success();
  }

  /// %value name(%value : type) name([%value]) name("text") : type, of which only the last type is kept.
  static mlir::ParseResult parse_synchronisation(parser& in, state& op) {
    llvm::SmallVector<operand> ignored;
    if (in.parseOperandList(ignored)) return mlir::failure();
    for (llvm::StringRef name; mlir::succeeded(in.parseOptionalKeyword(&name));) {
      std::string text;
      llvm::SmallVector<mlir::Type> types;
      if (in.parseLParen()) return mlir::failure();
      (void)in.parseOptionalString(&text);
      if (in.parseOperandList(ignored, parser::Delimiter::OptionalSquare) || in.parseOperandList(ignored) ||
          in.parseOptionalColonTypeList(types) || in.parseRParen())
        return mlir::failure();
    }
    return in.parseColonType(op.types.emplace_back());
  }

  /// wait(%fence) => %value "name" : type -> type
  static mlir::ParseResult parse_transfer(parser& in, state& op) {
    operand source;
    std::string name;
    mlir::Type from;
    if (takes(in, "wait") &&
        (in.parseLParen() || in.parseOperand(source) || in.parseRParen() || in.parseEqual() || in.parseGreater()))
      return mlir::failure();
    if (in.parseOperand(source)) return mlir::failure();
    (void)in.parseOptionalString(&name);
    return mlir::failure(in.parseColonType(from) || in.parseArrow() || in.parseType(op.types.emplace_back()) ||
                         in.resolveOperand(source, from, op.operands));
  }
};

}  // namespace pantile::detail::importer
