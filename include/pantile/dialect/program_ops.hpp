// The ops that say what a program is made of. They stay beside the code through every pass, and the package is read
// off them at the end.
//
//   pantile.program "scale" {
//     pantile.dimension M = ?
//     %x = pantile.buffer input "x" f32 : memref<?xf32, #M>
//     %y = pantile.buffer output "y" f32 : memref<?xf32, #M>
//     pantile.kernel @scale_0(%x: memref<?xf32, #M>, %y: memref<?xf32, #M>) parallel(%m in M) { ... }
//     pantile.launch @scale_0(%x, %y) : memref<?xf32, #M>, memref<?xf32, #M>
//   }
#pragma once

#include <pantile/dialect/records.hpp>
#include <pantile/dialect/syntax.hpp>

#include <llvm/ADT/StringMap.h>
#include <mlir/IR/SymbolTable.h>

namespace pantile::detail {

/// Ends the body of a kernel, and that of a loop with the next value of each tile that the loop carries.
struct yield_op
    : basic_op<yield_op, mlir::OpTrait::ZeroRegions, mlir::OpTrait::ZeroResults, mlir::OpTrait::VariadicOperands,
               mlir::OpTrait::IsTerminator, mlir::MemoryEffectOpInterface::Trait> {
  using basic_op::basic_op;
  static llvm::StringRef getOperationName() { return "pantile.yield"; }
  void getEffects(effect_list& /*effects*/) {}
};

/// The block need not be inside an op yet.
inline void end_with_yield(mlir::Block& block, mlir::Location location) {
  block.push_back(mlir::Operation::create(mlir::OperationState(location, yield_op::getOperationName())));
}

/// Parses a body, and ends it with an empty yield if it has no terminator.
inline mlir::ParseResult parse_body(mlir::OpAsmParser& parser, mlir::OperationState& state,
                                    llvm::ArrayRef<mlir::OpAsmParser::Argument> arguments) {
  mlir::Region& body = *state.addRegion();
  if (parser.parseRegion(body, arguments)) return mlir::failure();
  if (body.empty()) body.emplaceBlock();
  if (!body.front().mightHaveTerminator()) end_with_yield(body.front(), state.location);
  return mlir::success();
}

/// `%m in M`
inline mlir::ParseResult parse_loop_index(mlir::OpAsmParser& parser, mlir::OpAsmParser::Argument& index,
                                          llvm::StringRef& dimension) {
  index.type = parser.getBuilder().getIndexType();
  return mlir::failure(parser.parseArgument(index) || parser.parseKeyword("in") || parse_axis(parser, dimension));
}

/// `pantile.dimension M = 512`, or `= ?` if the launch gives its size. A dynamic one may have a `limit`, and may be
/// `derived` from an earlier one.
struct dimension_op
    : basic_op<dimension_op, mlir::OpTrait::ZeroRegions, mlir::OpTrait::ZeroResults, mlir::OpTrait::ZeroOperands> {
  using basic_op::basic_op;
  static llvm::StringRef getOperationName() { return "pantile.dimension"; }

  llvm::StringRef name() { return text("name"); }
  std::int64_t size() {
    const auto given = attribute<mlir::IntegerAttr>("size");
    return given ? given.getInt() : dynamic;
  }

  std::string flaw() {
    if (!is_identifier(dimension_name(std::string_view(name())).view()))
      return "needs a name that is an identifier of at most 23 characters";
    const bool is_in_range = !(*this)->hasAttr("size") || (size() >= 1 && size() <= largest_extent);
    return is_in_range ? "" : fmt::format("needs a size from 1 to {}, or ?", largest_extent);
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    return mlir::failure(parse_word(parser, state, "name") || parser.parseEqual() ||
                         (parser.parseOptionalQuestion() && parse_number(parser, state, "size")) ||
                         parser.parseOptionalAttrDict(state.attributes));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ' << name() << " = " << (size() == dynamic ? "?" : std::to_string(size()));
    printer.printOptionalAttrDict((*this)->getAttrs(), {"name", "size"});
  }
};

inline constexpr std::array<llvm::StringLiteral, 4> role_keywords{"input", "output", "temporary", "constant"};

/// A tensor of the program. The inputs and outputs come first, in the order of the arguments. A constant has its
/// `values`, and any buffer may have the `placement` that the code counts on. An output may be `updated`, which is to
/// say read too, and an input of one element may be a `scalar`, which the launch takes from the host.
struct buffer_op : basic_op<buffer_op, mlir::OpTrait::ZeroRegions, mlir::OpTrait::OneResult,
                            mlir::OpTrait::OneTypedResult<mlir::MemRefType>::Impl, mlir::OpTrait::ZeroOperands,
                            mlir::OpAsmOpInterface::Trait> {
  using basic_op::basic_op;
  static llvm::StringRef getOperationName() { return "pantile.buffer"; }

  llvm::StringRef name() { return text("name"); }
  buffer_role role() {
    return static_cast<buffer_role>(llvm::find(role_keywords, text("role")) - role_keywords.begin());
  }
  element element_type() { return *element_named(text("element")); }
  bool is_updated() { return (*this)->hasAttr("updated"); }
  bool is_scalar() { return (*this)->hasAttr("scalar"); }
  mlir::DenseResourceElementsAttr values() { return attribute<mlir::DenseResourceElementsAttr>("values"); }

  std::string flaw() {
    if (!llvm::is_contained(role_keywords, text("role"))) return "must be an input, output, temporary or constant";
    if (!is_identifier(name())) return "needs a name that is an identifier";
    if (!is_named_tensor((*this)->getResult(0)) || !getType().getLayout().isIdentity())
      return "must be a row-major memref that names its axes";
    if (!element_named(text("element")) ||
        scalar_type_for(getContext(), in_memory(element_type())) != getType().getElementType())
      return "must name an element type that its memref holds";
    if (!strides_of((*this)->getResult(0)).empty() &&
        (is_scalar() || (role() != buffer_role::input && role() != buffer_role::output)))
      return "has strides only if it is a tensor that the caller gives";
    if ((*this)->hasAttr("assertions") && (role() != buffer_role::temporary || element_type() != element::i32))
      return "has assertions only if it is a temporary of i32";
    if (is_updated() && role() != buffer_role::output) return "is updated only if it is an output";
    if (is_scalar() && (role() != buffer_role::input || axes_of(getType()) != names{unit_axis}))
      return "is a scalar only if it is an input with no dimension";
    return (role() == buffer_role::constant) == static_cast<bool>(values()) ? "" : "has values if it is a constant";
  }

  void getAsmResultNames(mlir::OpAsmSetValueNameFn set_name) { set_name((*this)->getResult(0), name()); }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    mlir::StringAttr label;
    return mlir::failure(parse_word(parser, state, "role") || parser.parseAttribute(label, "name", state.attributes) ||
                         parse_word(parser, state, "element") || parser.parseOptionalAttrDict(state.attributes) ||
                         parser.parseColonTypeList(state.types));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ' << text("role") << " \"" << name() << "\" " << text("element");
    printer.printOptionalAttrDict((*this)->getAttrs(), {"role", "name", "element"});
    printer << " : " << getType();
  }
};

/// Runs a kernel on some buffers. Launches run in order, and several may name one kernel.
struct launch_op
    : basic_op<launch_op, mlir::OpTrait::ZeroRegions, mlir::OpTrait::ZeroResults, mlir::OpTrait::VariadicOperands> {
  using basic_op::basic_op;
  static llvm::StringRef getOperationName() { return "pantile.launch"; }

  llvm::StringRef kernel() { return attribute<mlir::FlatSymbolRefAttr>("kernel").getValue(); }

  std::string flaw() {
    if (!attribute<mlir::FlatSymbolRefAttr>("kernel")) return "must name a kernel";
    const auto is_once = [&](mlir::Value each) {
      return each.getDefiningOp<buffer_op>() && llvm::count(getOperands(), each) == 1;
    };
    return llvm::all_of(getOperands(), is_once) ? "" : "takes buffers, and each at most once";
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    mlir::FlatSymbolRefAttr callee;
    llvm::SmallVector<unresolved_operand> buffers;
    return mlir::failure(parser.parseAttribute(callee, "kernel", state.attributes) ||
                         parser.parseOperandList(buffers, mlir::AsmParser::Delimiter::Paren) ||
                         parse_store_types(parser, state, buffers));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ' << (*this)->getAttr("kernel") << '(' << getOperands() << ')';
    printer.printOptionalAttrDict((*this)->getAttrs(), {"kernel"});
    printer << " : " << getOperandTypes();
  }
};

/// The work of one tile of the parallel dimensions. Its block takes the start of that tile along each of them, and then
/// its tensors.
///
/// Passes write what they decide as its attributes: `plan` writes `tile` and `plan`, and the later ones `launch`. When
/// a target moves the code into a function of its own kind, the kernel stays behind with an empty body.
struct kernel_op
    : basic_op<kernel_op, mlir::OpTrait::OneRegion, mlir::OpTrait::ZeroResults, mlir::OpTrait::ZeroOperands,
               mlir::OpTrait::SingleBlock, mlir::OpTrait::IsIsolatedFromAbove, mlir::OpAsmOpInterface::Trait> {
  using basic_op::basic_op;
  static llvm::StringRef getOperationName() { return "pantile.kernel"; }

  /// With no parameters yet, and a body of just the terminator.
  static kernel_op create(op_builder& ops, llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> parallel) {
    mlir::OperationState state(ops.getLoc(), getOperationName());
    state.addAttribute("sym_name", ops.getStringAttr(name));
    state.addAttribute("parallel", axes_attribute::of(ops.getContext(), parallel));
    mlir::Block& block = state.addRegion()->emplaceBlock();
    for (std::size_t axis = 0; axis < parallel.size(); ++axis) block.addArgument(ops.getIndexType(), ops.getLoc());
    end_with_yield(block, ops.getLoc());
    return mlir::cast<kernel_op>(ops.mlir::OpBuilder::create(state));
  }

  llvm::StringRef name() { return text("sym_name"); }
  names parallel() { return attribute<axes_attribute>("parallel").axes(); }
  mlir::Block::BlockArgListType origins() { return getBody()->getArguments().take_front(parallel().size()); }
  mlir::Block::BlockArgListType parameters() { return getBody()->getArguments().drop_front(parallel().size()); }
  /// The position of a parameter among them.
  int position_of(mlir::Value parameter) {
    return static_cast<int>(mlir::cast<mlir::BlockArgument>(parameter).getArgNumber() - parallel().size());
  }

  /// Empty until the kernel is planned. A dimension that is left out has a tile of 1.
  extents tile() { return read_record<extents>(*this, "tile"); }

  /// Parallel dimensions that share one axis of its tiles, under the name of the last. That axis runs through their
  /// tiles in row-major order, so a convolution's rows can be 2 images by 8 rows by 8 columns.
  names stacked() {
    return attribute<axes_attribute>("stacked") ? attribute<axes_attribute>("stacked").axes() : names();
  }

  /// Whether its tiles have their sizes.
  bool is_tiled() { return (*this)->hasAttr("tiled"); }
  bool has_code() { return !getBody()->without_terminator().empty(); }
  place where() { return place_in(getLoc()); }

  std::string flaw() {
    if (!is_identifier(name())) return "needs a name that is an identifier";
    if (!attribute<axes_attribute>("parallel") || getRegion().empty() ||
        getBody()->getNumArguments() < parallel().size() || !are_indices(origins()))
      return "needs an index for each parallel dimension";
    const names axes = parallel();
    if (llvm::any_of(axes, [&](llvm::StringRef axis) { return llvm::count(axes, axis) > 1; }))
      return "names a parallel dimension twice";
    if (!llvm::all_of(parameters(), is_named_tensor)) return "takes only memrefs that name their axes";
    const bool has_end = !getBody()->empty() && mlir::isa<yield_op>(getBody()->back());
    return has_end && getBody()->back().getNumOperands() == 0 ? "" : "must end in an empty pantile.yield";
  }

  /// The parameters are named after the buffers of the launch that follows the kernel.
  void getAsmBlockArgumentNames(mlir::Region& /*body*/, mlir::OpAsmSetValueNameFn set_name) {
    for (const auto& [origin, axis] : llvm::zip(origins(), parallel())) set_name(origin, axis.lower());
    auto first = mlir::dyn_cast_if_present<launch_op>((*this)->getNextNode());
    if (!first || first.kernel() != name()) return;
    for (const auto& [parameter, given] : llvm::zip(parameters(), first.getOperands()))
      set_name(parameter, given.getDefiningOp<buffer_op>().name());
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    mlir::StringAttr symbol;
    llvm::SmallVector<mlir::OpAsmParser::Argument> arguments;
    llvm::SmallVector<mlir::OpAsmParser::Argument> tensors;
    names axes;
    const auto parse_origin = [&] { return parse_loop_index(parser, arguments.emplace_back(), axes.emplace_back()); };
    if (parser.parseSymbolName(symbol, "sym_name", state.attributes) ||
        parser.parseArgumentList(tensors, mlir::AsmParser::Delimiter::Paren, true) || parser.parseKeyword("parallel") ||
        parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Paren, parse_origin) ||
        parser.parseOptionalAttrDictWithKeyword(state.attributes))
      return mlir::failure();
    state.addAttribute("parallel", axes_attribute::of(parser.getContext(), axes));
    arguments.append(tensors);
    return parse_body(parser, state, arguments);
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << " @" << name() << '(';
    llvm::interleaveComma(parameters(), printer, [&](mlir::BlockArgument each) { printer.printRegionArgument(each); });
    printer << ") parallel(";
    llvm::interleaveComma(llvm::zip(origins(), parallel()), printer,
                          [&](const auto& each) { printer << std::get<0>(each) << " in " << std::get<1>(each); });
    printer << ')';
    printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), {"sym_name", "parallel"});
    printer << ' ';
    printer.printRegion(getRegion(), false, false);
  }
};

/// Holds dimensions, buffers, kernels and launches. On its way through a pipeline it also has its `target`, the user's
/// `schedule`, and in `after` the last pass that has run.
struct program_op : basic_op<program_op, mlir::OpTrait::OneRegion, mlir::OpTrait::ZeroResults,
                             mlir::OpTrait::ZeroOperands, mlir::OpTrait::NoTerminator, mlir::OpTrait::SingleBlock,
                             mlir::OpTrait::IsIsolatedFromAbove, mlir::OpTrait::SymbolTable> {
  using basic_op::basic_op;
  static llvm::StringRef getOperationName() { return "pantile.program"; }

  static program_op create(op_builder& ops, llvm::StringRef name) {
    mlir::OperationState state(ops.getLoc(), getOperationName());
    state.addAttribute("name", ops.getStringAttr(name));
    state.addRegion()->emplaceBlock();
    return mlir::cast<program_op>(ops.mlir::OpBuilder::create(state));
  }

  llvm::StringRef name() { return text("name"); }
  llvm::StringRef target() { return text("target"); }
  llvm::StringRef schedule() { return text("schedule"); }

  template <class Op>
  llvm::SmallVector<Op> all() {
    return llvm::to_vector(getBody()->getOps<Op>());
  }
  llvm::SmallVector<kernel_op> kernels() { return all<kernel_op>(); }

  /// Null if there is none. Dimensions come first, so this does not walk the whole program.
  dimension_op find_dimension(llvm::StringRef dimension) {
    for (mlir::Operation& op : *getBody()) {
      auto each = mlir::dyn_cast<dimension_op>(op);
      if (!each || each.name() == dimension) return each;
    }
    return nullptr;
  }

  std::string flaw() { return is_identifier(name()) && !getRegion().empty() ? "" : "needs a name and a body"; }
  /// Defined in verify_program.hpp.
  inline mlir::LogicalResult verifyRegions();

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    mlir::StringAttr label;
    return mlir::failure(parser.parseAttribute(label, "name", state.attributes) ||
                         parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                         parser.parseRegion(*state.addRegion()));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << " \"" << name() << '"';
    printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), {"name"});
    printer << ' ';
    printer.printRegion(getRegion());
  }
};

/// The program of a module; null if it has none.
inline program_op find_program(mlir::Operation* module) {
  auto found = module->getRegion(0).front().getOps<program_op>();
  return found.empty() ? nullptr : *found.begin();
}

/// The program that an op of a kernel belongs to, also once its code has left the kernel.
inline program_op program_of(mlir::Operation* op) {
  while (op->getParentOp() != nullptr) op = op->getParentOp();
  return find_program(op);
}

/// What the user asked of a kernel's plan, as text. It is the program's, unless `plan` gave the kernel its own.
inline llvm::StringRef schedule_for(kernel_op kernel) {
  return kernel->hasAttr("schedule") ? kernel.text("schedule") : program_of(kernel).schedule();
}

/// The size of a dimension of the program around `op`, or `dynamic`.
inline std::int64_t extent_of(mlir::Operation* op, llvm::StringRef dimension) {
  return dimension == unit_axis ? 1 : program_of(op).find_dimension(dimension).size();
}

}  // namespace pantile::detail
