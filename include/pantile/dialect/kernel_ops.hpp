// The ops of a kernel's body, as its author wrote them. Elementwise work is in `arith` and `math`.
//
//   %zero = pantile.broadcast %cst : f32 -> tensor<?x?xf32, #M_N>
//   %sum = pantile.for %k in K carrying(%acc = %zero) -> (tensor<?x?xf32, #M_N>) {
//     %a = pantile.load %x[%m, %k] : memref<512x512xf16, #M_K> -> tensor<?x?xf16, #M_K>
//     %b = pantile.load %w[%n, %k] : memref<512x512xf16, #N_K> -> tensor<?x?xf16, #N_K>
//     %next = pantile.mma %a, %b, %acc as f16, f16 : ...
//     pantile.yield %next : tensor<?x?xf32, #M_N>
//   }
//
// build-tile-ir keeps these ops and gives their tiles sizes, except that it replaces `load`, `store` and `coordinate`
// by the ops of tile_ops.hpp.
#pragma once

#include <pantile/dialect/program_ops.hpp>

#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace pantile::detail {

/// A loop over a whole dimension, which carries tiles. Its index is the start of a tile's range, or with `each` one
/// position. Once it is tiled it has a `step`. Unlike `scf.for`, it is not folded away when it runs once, so every axis
/// of a tile always has its loop.
struct for_op
    : basic_op<for_op, mlir::OpTrait::OneRegion, mlir::OpTrait::VariadicResults, mlir::OpTrait::VariadicOperands,
               mlir::OpTrait::SingleBlock, mlir::OpTrait::HasRecursiveMemoryEffects, mlir::OpAsmOpInterface::Trait> {
  using basic_op::basic_op;
  static llvm::StringRef getOperationName() { return "pantile.for"; }

  /// The body is left empty, for the caller to fill and end with a `yield_op`.
  static for_op create(op_builder& ops, llvm::StringRef axis, bool is_range, mlir::ValueRange start) {
    mlir::OperationState state(ops.getLoc(), getOperationName(), start, start.getTypes());
    state.addAttribute("axis", ops.getStringAttr(axis));
    if (!is_range) state.addAttribute("each", ops.getUnitAttr());
    mlir::Block& block = state.addRegion()->emplaceBlock();
    block.addArgument(ops.getIndexType(), ops.getLoc());
    for (const mlir::Type type : start.getTypes()) block.addArgument(type, ops.getLoc());
    return mlir::cast<for_op>(ops.mlir::OpBuilder::create(state));
  }

  llvm::StringRef axis() { return text("axis"); }
  bool is_range() { return !(*this)->hasAttr("each"); }
  /// Its tile must hold the whole dimension.
  bool is_whole() { return (*this)->hasAttr("whole"); }
  /// A `bounded` loop carries last, and unchanged, a tile of i32 that is the same throughout. A loop over tiles adds it
  /// to its early end. Any other runs no more often than it says, so one over a dimension of 1 is a condition.
  bool is_bounded() { return (*this)->hasAttr("bounded"); }
  bool is_condition() { return is_bounded() && !is_range(); }
  mlir::Value bound() { return getOperands().back(); }
  std::int64_t step() { return attribute<mlir::IntegerAttr>("step") ? integer("step") : 1; }
  /// Of its dimension, or `dynamic`.
  std::int64_t extent() { return extent_of(*this, axis()); }

  // These are named as in `scf.for`.
  mlir::Value getInductionVar() { return getBody()->getArgument(0); }
  mlir::OperandRange getInitArgs() { return getOperands(); }
  mlir::Block::BlockArgListType getRegionIterArgs() { return getBody()->getArguments().drop_front(); }
  mlir::BlockArgument getRegionIterArg(unsigned number) { return getBody()->getArgument(number + 1); }
  mlir::OperandRange getYieldedValues() { return getBody()->getTerminator()->getOperands(); }

  std::string flaw() {
    if (axis().empty() || step() < 1 || (step() > 1 && !is_range())) return "needs a dimension, and a positive step";
    if (getRegion().empty() || getBody()->empty() || !mlir::isa<yield_op>(getBody()->back()) ||
        getBody()->getNumArguments() == 0 || !getInductionVar().getType().isIndex())
      return "needs an index, and a body that ends in pantile.yield";
    const auto is_carried = [&](mlir::ValueRange values) { return llvm::equal(values.getTypes(), getResultTypes()); };
    if (!is_carried(getInitArgs()) || !is_carried(getRegionIterArgs()) || !is_carried(getYieldedValues()))
      return "must start from, yield and give tiles of the same types";
    if (is_bounded() && (getNumResults() == 0 || !mlir::getElementTypeOrSelf(bound()).isInteger(32) ||
                         getYieldedValues().back() != getRegionIterArgs().back() ||
                         !getRegionIterArgs().back().hasOneUse() || !getResults().back().use_empty()))
      return "is bounded, so it must carry last a tile of i32 that nothing else uses";
    const auto stays = [&](mlir::Value tile) {
      return is_named_tile(tile) && !llvm::is_contained(axes_of(tile), axis());
    };
    return llvm::all_of(getResults(), stays) ? "" : "carries only tiles, and none along its own dimension";
  }

  void getAsmBlockArgumentNames(mlir::Region& /*body*/, mlir::OpAsmSetValueNameFn set_name) {
    set_name(getInductionVar(), axis().lower());
    for (const mlir::Value carried : getRegionIterArgs()) set_name(carried, "carried");
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    llvm::SmallVector<mlir::OpAsmParser::Argument> arguments(1);
    llvm::SmallVector<unresolved_operand> start;
    llvm::StringRef dimension;
    if (!parser.parseOptionalKeyword("each")) state.addAttribute("each", parser.getBuilder().getUnitAttr());
    if (parse_loop_index(parser, arguments.front(), dimension) ||
        (!parser.parseOptionalKeyword("step") && parse_number(parser, state, "step")) ||
        (!parser.parseOptionalKeyword("carrying") &&
         (parser.parseAssignmentList(arguments, start) || parser.parseArrowTypeList(state.types))) ||
        parser.resolveOperands(start, state.types, parser.getNameLoc(), state.operands) ||
        parser.parseOptionalAttrDictWithKeyword(state.attributes))
      return mlir::failure();
    state.addAttribute("axis", parser.getBuilder().getStringAttr(dimension));
    for (auto [carried, type] : llvm::zip(llvm::drop_begin(arguments), state.types)) carried.type = type;
    return parse_body(parser, state, arguments);
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << (is_range() ? " " : " each ") << getInductionVar() << " in " << axis();
    if ((*this)->hasAttr("step")) printer << " step " << step();
    if (getNumResults() > 0) {
      printer << " carrying(";
      llvm::interleaveComma(llvm::zip(getRegionIterArgs(), getInitArgs()), printer,
                            [&](const auto& each) { printer << std::get<0>(each) << " = " << std::get<1>(each); });
      printer << ") -> (" << getResultTypes() << ')';
    }
    printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), {"axis", "each", "step"});
    printer << ' ';
    printer.printRegion(getRegion(), false, getNumResults() > 0);
  }
};

/// A loop of a kernel, parallel or not, as its index stands for it.
struct loop_index_info {
  llvm::StringRef axis;
  mlir::Value index;  ///< Null if there is no such loop.
  bool is_parallel = false;
  bool is_range = true;
};

/// The loops around an op, outermost first. The parallel dimensions count as nested in their order.
inline llvm::SmallVector<loop_index_info> loops_around(mlir::Operation* op) {
  llvm::SmallVector<loop_index_info> loops;
  for (mlir::Operation* parent = op->getParentOp(); parent != nullptr; parent = parent->getParentOp()) {
    if (auto loop = mlir::dyn_cast<for_op>(parent))
      loops.push_back({loop.axis(), loop.getInductionVar(), false, loop.is_range()});
    auto kernel = mlir::dyn_cast<kernel_op>(parent);
    if (!kernel) continue;
    const names axes = kernel.parallel();
    for (std::size_t axis = axes.size(); axis-- > 0;) loops.push_back({axes[axis], kernel.origins()[axis], true});
  }
  std::ranges::reverse(loops);
  return loops;
}

/// The loop over a dimension that `op` is inside.
inline loop_index_info loop_along(mlir::Operation* op, llvm::StringRef axis) {
  for (const loop_index_info& loop : loops_around(op)) {
    if (loop.axis == axis) return loop;
  }
  return {};
}

/// `pantile.extent N`: the size of a dimension, as an index.
struct extent_op
    : basic_op<extent_op, mlir::OpTrait::ZeroRegions, mlir::OpTrait::OneResult, mlir::OpTrait::ZeroOperands,
               mlir::OpTrait::OneTypedResult<mlir::Type>::Impl, mlir::MemoryEffectOpInterface::Trait> {
  using basic_op::basic_op;
  static llvm::StringRef getOperationName() { return "pantile.extent"; }

  static extent_op create(op_builder& ops, llvm::StringRef axis) {
    return basic_op::create(ops, ops.getIndexType(), {}, {{"axis", ops.getStringAttr(axis)}});
  }

  llvm::StringRef axis() { return text("axis"); }
  void getEffects(effect_list& /*effects*/) {}
  std::string flaw() { return getType().isIndex() ? "" : "gives an index"; }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    state.addTypes(parser.getBuilder().getIndexType());
    return parse_word(parser, state, "axis");
  }
  void print(mlir::OpAsmPrinter& printer) { printer << ' ' << axis(); }
};

/// Repeats a scalar or a tile along further axes, which are matched by name.
struct broadcast_op : tile_op_base<broadcast_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.broadcast"; }

  mlir::Value source() { return getOperand(0); }

  std::string flaw() {
    if (getNumOperands() != 1 || !is_named_tile(value()) || !same_elements(source(), value()))
      return "takes one operand, and gives a tile of its elements";
    if (source().getType().isIntOrIndexOrFloat()) return "";
    return is_named_tile(source()) && has_axes_of(value(), source()) ? "" : "must keep every axis of its operand";
  }

  mlir::OpFoldResult fold(llvm::ArrayRef<mlir::Attribute> constants) {
    if (source().getType() == getType()) return source();
    mlir::Attribute each = constants.front();
    if (const auto splat = mlir::dyn_cast_if_present<mlir::SplatElementsAttr>(each))
      each = splat.getSplatValue<mlir::Attribute>();
    if (!getType().hasStaticShape() || !mlir::isa_and_present<mlir::IntegerAttr, mlir::FloatAttr>(each)) return nullptr;
    return mlir::DenseElementsAttr::get(getType(), each);
  }
};

/// The same tile with its axes in another order.
struct transpose_op : tile_op_base<transpose_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.transpose"; }

  mlir::Value source() { return getOperand(0); }

  std::string flaw() {
    const bool is_valid = getNumOperands() == 1 && is_named_tile(source()) && is_named_tile(value()) &&
                          same_elements(source(), value()) && axes_of(source()).size() == axes_of(value()).size() &&
                          has_axes_of(value(), source()) && has_axes_of(source(), value());
    return is_valid ? "" : "takes a tile, and gives one with the same axes and elements";
  }
};

/// `pantile.reduce maximumf %tile along N`: combines the part of a dimension that a tile holds. The loop over that
/// dimension combines the parts. Once it is tiled, it starts `from` a tile of its kind's identity.
struct reduce_op : tile_op_base<reduce_op> {
  using tile_op_base::tile_op_base;
  using kind_type = mlir::vector::CombiningKind;
  static llvm::StringRef getOperationName() { return "pantile.reduce"; }

  /// `operands` are the tile, and perhaps the start.
  static reduce_op create(op_builder& ops, mlir::Type result, kind_type how, llvm::StringRef axis,
                          mlir::ValueRange operands) {
    return tile_op_base::create(
        ops, result, operands,
        {{"kind", mlir::vector::CombiningKindAttr::get(ops.getContext(), how)}, {"axis", ops.getStringAttr(axis)}});
  }

  mlir::Value source() { return getOperand(0); }
  mlir::Value start() { return getOperand(1); }
  kind_type kind() { return attribute<mlir::vector::CombiningKindAttr>("kind").getValue(); }
  llvm::StringRef axis() { return text("axis"); }
  /// The position of that axis in the source.
  int dimension() {
    const names axes = axes_of(source());
    return static_cast<int>(llvm::find(axes, axis()) - axes.begin());
  }

  std::string flaw() {
    if (getNumOperands() < 1 || getNumOperands() > 2 || !is_named_tile(source()) || !is_named_tile(value()) ||
        !attribute<mlir::vector::CombiningKindAttr>("kind") ||
        (getNumOperands() == 2 && start().getType() != getType()))
      return "takes a kind, a tile, and perhaps a start of the result's type";
    if (dimension() == std::ssize(axes_of(source())) || axes_of(value()) != without_name(axes_of(source()), axis()) ||
        !has_axes_of(source(), value()) || !same_elements(source(), value()))
      return "must give its operand without the axis that it reduces";
    const mlir::Type type = getType().getElementType();
    const bool is_real = type.isF32() && llvm::is_contained({kind_type::MINIMUMF, kind_type::MAXIMUMF}, kind());
    const bool is_integer = type.isInteger(32) || type.isInteger(64);
    const bool is_whole = is_integer && llvm::is_contained({kind_type::MINSI, kind_type::MAXSI}, kind());
    return is_real || is_whole || (kind() == kind_type::ADD && (type.isF32() || is_integer))
               ? ""
               : "is add, minimumf or maximumf of f32, or add, minsi or maxsi of i32 or i64";
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    llvm::StringRef word;
    unresolved_operand tile;
    unresolved_operand first;
    if (parser.parseKeyword(&word) || parser.parseOperand(tile) || parser.parseKeyword("along") ||
        parse_word(parser, state, "axis"))
      return mlir::failure();
    if (const auto how = mlir::vector::symbolizeCombiningKind(word))
      state.addAttribute("kind", mlir::vector::CombiningKindAttr::get(parser.getContext(), *how));
    const bool has_start = !parser.parseOptionalKeyword("from");
    return mlir::failure(
        (has_start && parser.parseOperand(first)) || parse_conversion(parser, state, tile) ||
        (has_start && parser.resolveOperands(llvm::ArrayRef(first), state.types, parser.getNameLoc(), state.operands)));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ' << mlir::vector::stringifyCombiningKind(kind()) << ' ' << source() << " along " << axis();
    if (getNumOperands() == 2) printer << " from " << start();
    print_conversion(printer, *this, {"kind", "axis"});
  }
};

inline double identity_of(reduce_op::kind_type kind, mlir::Value tile) {
  const integer_range range = range_of(mlir::getElementTypeOrSelf(tile).isInteger(64) ? element::i64 : element::i32);
  using enum reduce_op::kind_type;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (kind) {
    case MINIMUMF: return infinity;
    case MAXIMUMF: return -infinity;
    case MINSI: return static_cast<double>(range.most);
    case MAXSI: return static_cast<double>(range.least);
    default: return 0;
  }
}

/// `pantile.scan %tile {axis = "N"}`: each element is the sum of those up to it, in the part of a dimension that the
/// tile holds. The sums may be made in any order.
struct scan_op : tile_op_base<scan_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.scan"; }

  static scan_op create(op_builder& ops, mlir::Value tile, llvm::StringRef axis) {
    return tile_op_base::create(ops, tile.getType(), tile, {{"axis", ops.getStringAttr(axis)}});
  }

  mlir::Value source() { return getOperand(0); }
  llvm::StringRef axis() { return text("axis"); }
  int dimension() {
    const names axes = axes_of(source());
    return static_cast<int>(llvm::find(axes, axis()) - axes.begin());
  }

  std::string flaw() {
    const mlir::Type type = mlir::getElementTypeOrSelf(value());
    const bool is_valid = getNumOperands() == 1 && is_named_tile(source()) && source().getType() == value().getType() &&
                          llvm::is_contained(axes_of(source()), axis()) &&
                          (type.isF32() || type.isInteger(32) || type.isInteger(64));
    return is_valid ? "" : "takes and gives a tile of f32, i32 or i64, and names one of its axes";
  }
};

/// The part that each dimension plays in a matrix multiplication.
struct mma_roles {
  llvm::StringRef rows;
  llvm::StringRef columns;
  llvm::StringRef depth;    ///< K, which is summed over.
  names batch;              ///< The rest, which are taken one element at a time.
  bool is_swapped = false;  ///< The first operand has the columns.
};

/// `pantile.mma %a, %b, %c as f16, f16`: c + a * b, summed over the axis that both operands have and c lacks. It names
/// the operands' element types, as the IR's integers have no sign. Once it is tiled, the operands are [rows, K] and
/// [K, columns], and integers are widened to i32.
struct mma_op : tile_op_base<mma_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.mma"; }

  static mma_op create(op_builder& ops, mlir::Value left, mlir::Value right, mlir::Value sum,
                       std::array<element, 2> types) {
    return tile_op_base::create(
        ops, sum.getType(), {left, right, sum},
        {{"left", ops.getStringAttr(name_of(types[0]))}, {"right", ops.getStringAttr(name_of(types[1]))}});
  }

  // These are named as in `vector.contract`.
  mlir::Value getLhs() { return getOperand(0); }
  mlir::Value getRhs() { return getOperand(1); }
  mlir::Value getAcc() { return getOperand(2); }
  std::array<element, 2> operand_types() { return {*element_named(text("left")), *element_named(text("right"))}; }

  /// The accumulator's innermost axis becomes the instruction's columns, whichever operand has it.
  mma_roles roles() {
    names a = axes_of(getLhs());
    names b = axes_of(getRhs());
    const names c = axes_of(getAcc());
    const auto last_of = [](const names& axes, const auto& wanted) {
      const auto found = std::find_if(axes.rbegin(), axes.rend(), wanted);
      return found == axes.rend() ? llvm::StringRef() : *found;
    };
    mma_roles found;
    found.columns = last_of(c, [&](auto name) { return llvm::is_contained(a, name) != llvm::is_contained(b, name); });
    found.is_swapped = llvm::is_contained(a, found.columns);
    if (found.is_swapped) std::swap(a, b);
    found.rows = last_of(c, [&](auto name) { return !llvm::is_contained(b, name); });
    found.depth = last_of(a, [&](auto name) { return !llvm::is_contained(c, name); });
    found.batch = without_name(without_name(c, found.rows), found.columns);
    return found;
  }

  std::string flaw() {
    if (getNumOperands() != 3 || !llvm::all_of(getOperands(), is_named_tile) ||
        getAcc().getType() != value().getType() || !element_named(text("left")) || !element_named(text("right")))
      return "takes two tiles with their element types, and an accumulator of the result's type";
    const std::array types = operand_types();
    const mlir::Type wide = scalar_type_for(getContext(), accumulator_of(types[0]));
    const auto holds = [&](unsigned operand) {
      const mlir::Type type = mlir::getElementTypeOrSelf(getOperand(operand));
      return type == scalar_type_for(getContext(), types.at(operand)) || (wide.isInteger() && type == wide);
    };
    if (!holds(0) || !holds(1) || wide.isInteger(64) || llvm::is_contained(types, element::boolean) ||
        getType().getElementType() != wide ||
        (types[0] != types[1] && (is_floating(types[0]) || is_floating(types[1]))))
      return "multiplies floats of one type into f32, or integers into i32";
    const mma_roles found = roles();
    const auto fits = [&](mlir::Value tile) {
      const auto is_kept = [&](llvm::StringRef name) {
        return name == found.depth ||
               (llvm::is_contained(axes_of(getAcc()), name) && size_along(tile, name) == size_along(getAcc(), name));
      };
      return llvm::is_contained(axes_of(tile), found.depth) && llvm::all_of(axes_of(tile), is_kept);
    };
    const auto is_given = [&](llvm::StringRef name) {
      return llvm::is_contained(axes_of(getLhs()), name) || llvm::is_contained(axes_of(getRhs()), name);
    };
    const bool is_valid = !found.rows.empty() && !found.columns.empty() && fits(getLhs()) && fits(getRhs()) &&
                          llvm::all_of(axes_of(getAcc()), is_given) &&
                          size_along(getLhs(), found.depth) == size_along(getRhs(), found.depth);
    return is_valid ? ""
                    : "needs operands that each have an axis of their own, and share one that the accumulator lacks";
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    llvm::SmallVector<unresolved_operand> tiles;
    if (parser.parseOperandList(tiles, 3) || parser.parseKeyword("as") || parse_word(parser, state, "left") ||
        parser.parseComma() || parse_word(parser, state, "right") || parse_store_types(parser, state, tiles))
      return mlir::failure();
    state.addTypes(state.operands.back().getType());
    return mlir::success();
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ' << getOperands() << " as " << text("left") << ", " << text("right");
    printer.printOptionalAttrDict((*this)->getAttrs(), {"left", "right"});
    printer << " : " << getOperandTypes();
  }
};

}  // namespace pantile::detail
