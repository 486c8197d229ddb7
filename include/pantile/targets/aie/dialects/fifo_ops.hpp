// The objectFIFO ops. Both spellings of a layout's keyword, and of an acquire, are read.
#pragma once

#include <pantile/targets/aie/dialects/array_ops.hpp>

namespace pantile::detail::aie {

/// aie.objectfifo @name(%producer LAYOUT, {%consumer LAYOUT, ...}, depth) : !aie.objectfifo<memref<...>>
/// `layouts` has a pattern for each operand. The depth is one number, or one for each operand.
struct fifo_op : custom_op<fifo_op, trait::AtLeastNOperands<2>::Impl, trait::ZeroResults, trait::ZeroRegions> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.objectfifo"; }
  mlir::MemRefType object() { return mlir::cast<fifo_type>(attribute<mlir::TypeAttr>("elemType").getValue()).object(); }
  pattern layout(unsigned end) { return pattern_in(attribute<mlir::ArrayAttr>("layouts")[end]); }
  bool has_depth_per_end() { return has<mlir::ArrayAttr>("elemNumber"); }

  std::int64_t repeat_count() { return integer("repeat_count", 1); }

  /// 0 if it is malformed.
  std::int64_t depth(unsigned end) {
    if (!has_depth_per_end()) return integer("elemNumber");
    const auto all = attribute<mlir::ArrayAttr>("elemNumber");
    const auto one = all.size() == getNumOperands() ? mlir::dyn_cast<mlir::IntegerAttr>(all[end]) : nullptr;
    return one ? one.getValue().trySExtValue().value_or(0) : 0;
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    llvm::SmallVector<mlir::Attribute> layouts;
    const auto end = [&](llvm::StringRef keyword, llvm::StringRef older) {
      const bool has_layout = in.index_operand().takes(keyword) || in.takes(older);
      layouts.push_back(pattern_attribute(parser.getContext(), has_layout ? in.loops() : pattern()));
    };
    in.optional_symbol().expect("(");
    end("dimensionsToStream", "toStream");
    in.expect(",").list("{", "}", [&] { end("dimensionsFromStream", "fromStream"); }).expect(",");
    in.then([&] {
      mlir::Attribute depth;
      return parser.parseAttribute(depth, "elemNumber", state.attributes);
    });
    in.expect(")").attributes().expect(":").set("layouts", in.make().getArrayAttr(layouts));
    return in.set("elemType", mlir::TypeAttr::get(in.type())).done();
  }

  void print(mlir::OpAsmPrinter& out) {
    const auto end = [&](unsigned number) {
      out << getOperand(number);
      if (layout(number).empty()) return;
      out << (number == 0 ? " dimensionsToStream [" : " dimensionsFromStream [");
      llvm::interleaveComma(layout(number), out, [&](const pattern_loop& loop) {
        out << "<size = " << loop.size << ", stride = " << loop.stride << '>';
      });
      out << ']';
    };
    out << ' ';
    out.printSymbolName(text("sym_name"));
    out << '(';
    end(0);
    out << ", {";
    llvm::interleaveComma(llvm::seq(1U, getNumOperands()), out, end);
    out << "}, " << attribute<mlir::Attribute>("elemNumber") << ')';
    print_attributes(out, {"sym_name", "elemNumber", "elemType", "layouts"});
    out << " : " << attribute<mlir::TypeAttr>("elemType").getValue();
  }

  mlir::LogicalResult verify() {
    constexpr std::int64_t deepest = 1 << 16;
    const auto type = attribute<mlir::TypeAttr>("elemType");
    const auto layouts = attribute<mlir::ArrayAttr>("layouts");
    if (!type || !mlir::isa<fifo_type>(type.getValue()) || !is_plain_memref(object()))
      return require(false, "the type !aie.objectfifo of a dense static memref");
    if (!llvm::all_of(llvm::seq(getNumOperands()),
                      [&](unsigned end) { return depth(end) > 0 && depth(end) < deepest; }))
      return require(false, "a positive depth, or one for each end");
    if (repeat_count() < 1 || repeat_count() >= deepest) return require(false, "a positive repeat_count");
    return require(has<mlir::StringAttr>("sym_name") && layouts && layouts.size() == getNumOperands() &&
                       llvm::all_of(layouts, llvm::IsaPred<mlir::DenseI64ArrayAttr>),
                   "a name, and its custom syntax");
  }
};

/// aie.objectfifo.link [@in, ...] -> [@out, ...]([join offsets] [distribute offsets])
struct link_op : custom_op<link_op, trait::ZeroOperands, trait::ZeroResults, trait::ZeroRegions> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.objectfifo.link"; }
  llvm::ArrayRef<std::int64_t> offsets(llvm::StringRef side) { return attribute<mlir::DenseI64ArrayAttr>(side); }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    in.attribute<mlir::ArrayAttr>("fifoIns").expect("->").attribute<mlir::ArrayAttr>("fifoOuts").expect("(");
    const bool is_bare = in.takes(")");
    for (const char* side : {"src_offsets", "dst_offsets"}) {
      llvm::SmallVector<std::int64_t> numbers;
      if (!is_bare) in.list("[", "]", [&] { numbers.push_back(in.number()); });
      in.set(side, in.make().getDenseI64ArrayAttr(numbers));
    }
    if (!is_bare) in.expect(")");
    return in.attributes();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << ' ' << attribute<mlir::ArrayAttr>("fifoIns") << " -> " << attribute<mlir::ArrayAttr>("fifoOuts") << "([";
    llvm::interleaveComma(offsets("src_offsets"), out);
    out << "] [";
    llvm::interleaveComma(offsets("dst_offsets"), out);
    out << "])";
  }
  mlir::LogicalResult verify() {
    const auto lists_fifos = [&](llvm::StringRef side) {
      const auto names = attribute<mlir::ArrayAttr>(side);
      return names && !names.empty() && llvm::all_of(names, llvm::IsaPred<mlir::FlatSymbolRefAttr>);
    };
    return require(lists_fifos("fifoIns") && lists_fifos("fifoOuts") && has<mlir::DenseI64ArrayAttr>("src_offsets") &&
                       has<mlir::DenseI64ArrayAttr>("dst_offsets"),
                   "FIFOs on both sides");
  }
};

/// @name(Consume, 1)
template <class Concrete>
struct port_op : custom_op<Concrete, trait::ZeroOperands, trait::VariadicResults, trait::ZeroRegions> {
  using custom_op<Concrete, trait::ZeroOperands, trait::VariadicResults, trait::ZeroRegions>::custom_op;
  std::string fifo() { return this->text("objFifo_name"); }
  bool produces() { return this->text("port") == "Produce"; }
  std::int64_t count() { return this->integer("size"); }

  static Concrete of(mlir::ImplicitLocOpBuilder& ops, llvm::StringRef name, bool produces,
                     mlir::TypeRange results = {}) {
    return Concrete::create(ops, results, {},
                            {{"objFifo_name", mlir::FlatSymbolRefAttr::get(ops.getContext(), name)},
                             {"port", ops.getStringAttr(produces ? "Produce" : "Consume")},
                             {"size", ops.getI64IntegerAttr(1)}});
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    in.attribute<mlir::FlatSymbolRefAttr>("objFifo_name").expect("(").keyword("port").expect(",").integer("size");
    for (bool more = in.expect(")").attributes().takes(":"); more; more = in.takes(",")) in.result(in.type());
    return in;
  }
  void print(mlir::OpAsmPrinter& out) {
    out << ' ';
    out.printSymbolName(fifo());
    out << '(' << this->text("port") << ", " << count() << ')';
    if (this->getNumResults() > 0) out << " : " << this->getResultTypes();
  }

 protected:
  mlir::LogicalResult verify_port() {
    constexpr std::int64_t most = 1 << 16;
    return this->require(this->template has<mlir::FlatSymbolRefAttr>("objFifo_name") &&
                             (produces() || this->text("port") == "Consume") && count() > 0 && count() < most,
                         "a FIFO, Produce or Consume, and a positive count");
  }
};

struct acquire_op : port_op<acquire_op> {
  using port_op::port_op;
  static llvm::StringRef getOperationName() { return "aie.objectfifo.acquire"; }
  bool is_older() { return getNumResults() == 1 && mlir::isa<subview_type>(getResult(0).getType()); }
  mlir::Type object() {
    return is_older() ? mlir::cast<subview_type>(getResult(0).getType()).object() : getResult(0).getType();
  }
  mlir::LogicalResult verify() {
    if (mlir::failed(verify_port())) return mlir::failure();
    return require((is_older() || getNumResults() == count()) && llvm::all_equal(getResultTypes()) &&
                       mlir::isa<mlir::MemRefType>(object()),
                   "one memref for each object, or one subview");
  }
};

struct release_op : port_op<release_op> {
  using port_op::port_op;
  static llvm::StringRef getOperationName() { return "aie.objectfifo.release"; }
  mlir::LogicalResult verify() { return getNumResults() == 0 ? verify_port() : require(false, "no result"); }
};

/// aie.objectfifo.subview.access %subview[0] : !aie.objectfifosubview<T> -> T
struct access_op : custom_op<access_op, trait::OneOperand, trait::OneResult, trait::ZeroRegions> {
  using custom_op::custom_op;
  static llvm::StringRef getOperationName() { return "aie.objectfifo.subview.access"; }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    in.operand().expect("[").integer("index").expect("]").attributes().expect(":").operand_type().expect("->");
    return in.result(in.type()).done();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << ' ' << getOperand() << '[' << integer("index") << "] : " << getOperand().getType() << " -> "
        << getOperation()->getResultTypes();
  }
  mlir::LogicalResult verify() {
    auto source = getOperand().getDefiningOp<acquire_op>();
    return require(source && source.is_older() && integer("index") >= 0 && integer("index") < source.count() &&
                       getOperation()->getResult(0).getType() == source.object(),
                   "one of the objects that an acquire returned");
  }
};

}  // namespace pantile::detail::aie
