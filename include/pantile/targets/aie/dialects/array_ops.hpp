// The `aie` ops that lay a design out: the device, its tiles, and their cores and buffers.
#pragma once

#include <pantile/targets/aie/dialects/syntax.hpp>

namespace pantile::detail::aie {

namespace trait = mlir::OpTrait;

/// aie.device(npu1) @name { ... }
struct device_op : custom_op<device_op, trait::ZeroOperands, trait::ZeroResults, trait::OneRegion, trait::NoTerminator,
                             trait::IsIsolatedFromAbove, trait::SymbolTable> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.device"; }
  mlir::Block& body() { return getRegion().front(); }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    return syntax_reader(parser, state)
        .expect("(")
        .keyword("device")
        .expect(")")
        .optional_symbol()
        .region()
        .attributes();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << '(' << text("device") << ") ";
    if (has<mlir::StringAttr>("sym_name")) out.printSymbolName(text("sym_name")), out << ' ';
    out.printRegion(getRegion());
    print_attributes(out, {"device", "sym_name"});
  }
  mlir::LogicalResult verify() {
    return require(has<mlir::StringAttr>("device") && getRegion().hasOneBlock(), "a device's name and one block");
  }
};

/// aie.tile(column, row)
struct tile_op
    : custom_op<tile_op, trait::ZeroOperands, trait::OneResult, trait::ZeroRegions, mlir::OpAsmOpInterface::Trait> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.tile"; }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    return in.expect("(").integer("col").expect(",").integer("row").expect(")").attributes().index_result();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << '(' << integer("col") << ", " << integer("row") << ')';
    print_attributes(out, {"col", "row"});
  }
  mlir::LogicalResult verify() { return require(integer("col", -1) >= 0 && integer("row", -1) >= 0, "a position"); }
  void getAsmResultNames(mlir::OpAsmSetValueNameFn name) {
    name(getOperation()->getResult(0), "tile_" + std::to_string(integer("col")) + "_" + std::to_string(integer("row")));
  }
};

/// aie.logical_tile<CoreTile>(?, 2): a tile of some kind that is still to be placed.
struct logical_tile_op : custom_op<logical_tile_op, trait::ZeroOperands, trait::OneResult, trait::ZeroRegions> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.logical_tile"; }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    if (!in.expect("<").keyword("kind").expect(">").expect("(").takes("?")) in.integer("col");
    if (!in.expect(",").takes("?")) in.integer("row");
    return in.expect(")").attributes().index_result();
  }
  void print(mlir::OpAsmPrinter& out) {
    const auto place = [&](llvm::StringRef name) {
      return integer(name, -1) < 0 ? "?" : std::to_string(integer(name));
    };
    out << '<' << text("kind") << ">(" << place("col") << ", " << place("row") << ')';
    print_attributes(out, {"kind", "col", "row"});
  }
  mlir::LogicalResult verify() {
    return require(llvm::is_contained({"CoreTile", "MemTile", "ShimNOCTile"}, text("kind")), "a kind of tile");
  }
};

/// aie.buffer(%tile) {sym_name = "name"} : memref<...>
struct buffer_op
    : custom_op<buffer_op, trait::OneOperand, trait::OneResult, trait::ZeroRegions, mlir::OpAsmOpInterface::Trait> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.buffer"; }
  mlir::Value memory() { return getOperation()->getResult(0); }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    in.expect("(").index_operand().expect(")").attributes().expect(":");
    const mlir::Type type = in.type();
    const auto memref = mlir::dyn_cast<mlir::MemRefType>(type);
    mlir::Attribute values;
    if (memref && in.takes("=")) {
      const auto tensor = mlir::RankedTensorType::get(memref.getShape(), memref.getElementType());
      in.then([&] { return parser.parseAttribute(values, tensor); }).set("initial_value", values);
    }
    return in.result(type).done();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << '(' << getOperand() << ')';
    print_attributes(out, {"initial_value"});
    out << " : " << memory().getType();
    if (const auto values = attribute<mlir::Attribute>("initial_value"))
      out << " = ", out.printAttributeWithoutType(values);
  }
  mlir::LogicalResult verify() { return require(is_plain_memref(memory().getType()), "a dense static memref"); }
  void getAsmResultNames(mlir::OpAsmSetValueNameFn name) { name(memory(), text("sym_name")); }
};

/// aie.core(%tile) { ... aie.end } {stack_size = 2048 : i32}
struct core_op : custom_op<core_op, trait::OneOperand, trait::OneResult, trait::OneRegion,
                           trait::AutomaticAllocationScope, mlir::OpAsmOpInterface::Trait> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.core"; }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    return syntax_reader(parser, state)
        .expect("(")
        .index_operand()
        .expect(")")
        .region()
        .attributes()
        .index_result()
        .done();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << '(' << getOperand() << ") ";
    out.printRegion(getRegion());
    print_attributes(out);
  }
  mlir::LogicalResult verify() {
    return require(!getRegion().empty() && integer("stack_size") >= 0 && integer("stack_size") < 1 << 30,
                   "a body and a possible stack size");
  }
  void getAsmResultNames(mlir::OpAsmSetValueNameFn name) { name(getOperation()->getResult(0), "core"); }
};

struct end_op : custom_op<end_op, trait::ZeroOperands, trait::ZeroResults, trait::ZeroRegions, trait::IsTerminator> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.end"; }
  static mlir::ParseResult parse(mlir::OpAsmParser& /*parser*/, mlir::OperationState& /*state*/) {
    return mlir::success();
  }
  void print(mlir::OpAsmPrinter& /*out*/) {}
};

/// aie.flow(%from, DMA : 0, %to, DMA : 0): a route. Some tools list those of their FIFOs.
struct flow_op : custom_op<flow_op, trait::NOperands<2>::Impl, trait::ZeroResults, trait::ZeroRegions> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.flow"; }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    in.expect("(").index_operand().expect(",").keyword("from").expect(":").integer("from_channel").expect(",");
    return in.index_operand()
        .expect(",")
        .keyword("to")
        .expect(":")
        .integer("to_channel")
        .expect(")")
        .attributes()
        .done();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << '(' << getOperand(0) << ", " << text("from") << " : " << integer("from_channel") << ", " << getOperand(1)
        << ", " << text("to") << " : " << integer("to_channel") << ')';
    print_attributes(out, {"from", "from_channel", "to", "to_channel"});
  }
};

}  // namespace pantile::detail::aie
