// The ops of the kernel IR that take indices. An index is a constant plus multiples of loop indices, and the index of a
// loop over tiles stands for the tile's whole range.
//
//   %pixels = pantile.load %image[%row * 2 + %tap - 1, %c] : memref<64x32xf16, #H_C> -> tensor<?x?xf16, #OH_C>
//   pantile.store %pixels, %y[%row, %c] : tensor<?x?xf16, #OH_C>, memref<32x32xf16, #OH_C>
//   %rows = pantile.coordinate [%row + 1] : tensor<?xi32, #OH>
//
// A load or a store may also add a tile of i32 to any of its indices. This looks up rows of a table:
//
//   %rows = pantile.load %table[0, %n] plus(0 = %ids : tensor<?xi32, #M>) : memref<...> -> tensor<?x?xf16, #M_N>
#pragma once

#include <pantile/dialect/kernel_ops.hpp>

#include <llvm/Support/CheckedArithmetic.h>

namespace pantile::detail {

struct affine_index {
  struct term {
    loop_index_info loop;
    std::int64_t factor = 0;
  };
  llvm::SmallVector<term, 2> terms;  ///< Outermost loop first, and each loop once.
  std::int64_t constant = 0;
  mlir::Value computed{};  ///< A tile that is added, or null.

  /// The loop, if the index is nothing else.
  [[nodiscard]] const loop_index_info* plain() const {
    return terms.size() == 1 && terms[0].factor == 1 && constant == 0 && !computed ? &terms[0].loop : nullptr;
  }
};
using index_list = llvm::SmallVector<affine_index, 4>;

inline bool has_computed(llvm::ArrayRef<affine_index> indices) {
  return llvm::any_of(indices, [](const affine_index& index) { return static_cast<bool>(index.computed); });
}

/// The positions of the indices to which an op adds its last operands, in order.
inline llvm::ArrayRef<int> computed_positions(mlir::Operation* op) {
  const auto positions = op->getAttrOfType<mlir::DenseI32ArrayAttr>("computed");
  return positions ? positions.asArrayRef() : llvm::ArrayRef<int>();
}

/// Adds `scale` times an expression to `sums`, which has a factor for each of its dimensions and then the constant.
/// Returns false if it is not linear, or has a number that is too large.
inline bool add_linear(mlir::AffineExpr expression, std::int64_t scale, llvm::MutableArrayRef<std::int64_t> sums) {
  const auto add = [&](std::int64_t& sum, std::int64_t times) {
    sum = llvm::checkedMulAdd(scale, times, sum).value_or(std::numeric_limits<std::int64_t>::max());
    return sum >= -largest_extent && sum <= largest_extent;
  };
  if (const auto index = mlir::dyn_cast<mlir::AffineDimExpr>(expression)) return add(sums[index.getPosition()], 1);
  if (const auto number = mlir::dyn_cast<mlir::AffineConstantExpr>(expression))
    return add(sums.back(), number.getValue());
  const auto both = mlir::dyn_cast<mlir::AffineBinaryOpExpr>(expression);
  if (expression.getKind() == mlir::AffineExprKind::Add)
    return add_linear(both.getLHS(), scale, sums) && add_linear(both.getRHS(), scale, sums);
  const auto factor = expression.getKind() == mlir::AffineExprKind::Mul
                          ? mlir::dyn_cast<mlir::AffineConstantExpr>(both.getRHS())
                          : nullptr;
  std::int64_t product = 0;
  return factor && add(product, factor.getValue()) && add_linear(both.getLHS(), product, sums);
}

/// The indices of an op whose attribute `indices` is a map from the loop indices in `inputs`, which the computed tiles
/// follow. Empty if it is malformed.
inline std::optional<index_list> read_indices(mlir::Operation* op, mlir::ValueRange inputs) {
  const llvm::ArrayRef<int> positions = computed_positions(op);
  if (positions.size() > inputs.size()) return std::nullopt;
  const mlir::ValueRange tiles = inputs.take_back(positions.size());
  inputs = inputs.drop_back(positions.size());
  const auto map = op->getAttrOfType<mlir::AffineMapAttr>("indices");
  const auto loops = loops_around(op);
  const auto is_loop = [&](mlir::Value each) { return std::ranges::count(loops, each, &loop_index_info::index) > 0; };
  if (!map || map.getValue().getNumDims() != inputs.size() || !llvm::all_of(inputs, is_loop)) return std::nullopt;
  index_list indices;
  for (const mlir::AffineExpr expression : map.getValue().getResults()) {
    llvm::SmallVector<std::int64_t> sums(inputs.size() + 1);
    if (!add_linear(expression, 1, sums)) return std::nullopt;
    affine_index& index = indices.emplace_back(affine_index{.constant = sums.back()});
    for (const loop_index_info& loop : loops) {
      std::int64_t factor = 0;
      for (const auto& [input, part] : llvm::zip(inputs, sums)) factor += input == loop.index ? part : 0;
      if (factor != 0) index.terms.push_back({loop, factor});
    }
  }
  for (const auto& [position, tile] : llvm::zip(positions, tiles)) {
    if (position < 0 || position >= std::ssize(indices) || indices[position].computed) return std::nullopt;
    indices[position].computed = tile;
  }
  return indices;
}

/// The inverse of `read_indices`. It adds the loop indices and the computed tiles to `operands`.
inline llvm::SmallVector<mlir::NamedAttribute> write_indices(mlir::MLIRContext* context,
                                                             llvm::ArrayRef<affine_index> indices,
                                                             llvm::SmallVectorImpl<mlir::Value>& operands) {
  llvm::SmallVector<mlir::Value> inputs;
  llvm::SmallVector<mlir::AffineExpr> sums;
  for (const affine_index& index : indices) {
    mlir::AffineExpr sum = mlir::getAffineConstantExpr(0, context);
    for (const auto& [loop, factor] : index.terms) {
      if (!llvm::is_contained(inputs, loop.index)) inputs.push_back(loop.index);
      sum = sum + mlir::getAffineDimExpr(llvm::find(inputs, loop.index) - inputs.begin(), context) * factor;
    }
    sums.push_back(sum + index.constant);
  }
  operands.append(inputs);
  llvm::SmallVector<mlir::NamedAttribute> attributes{
      {"indices", mlir::AffineMapAttr::get(mlir::AffineMap::get(inputs.size(), 0, sums, context))}};
  llvm::SmallVector<int> positions;
  for (const auto& [position, index] : llvm::enumerate(indices)) {
    if (!index.computed) continue;
    positions.push_back(static_cast<int>(position));
    operands.push_back(index.computed);
  }
  if (!positions.empty()) attributes.emplace_back("computed", mlir::DenseI32ArrayAttr::get(context, positions));
  return attributes;
}

/// For an op that keeps affine indices with no operands for them: its attribute `loops` names the loops instead.
inline llvm::SmallVector<mlir::NamedAttribute> write_named_indices(mlir::MLIRContext* context,
                                                                   llvm::ArrayRef<affine_index> indices) {
  names loops;
  for (const affine_index& index : indices) {
    for (const auto& term : index.terms) {
      if (!llvm::is_contained(loops, term.loop.axis)) loops.push_back(term.loop.axis);
    }
  }
  llvm::SmallVector<mlir::Value> unused;
  llvm::SmallVector<mlir::NamedAttribute> attributes = write_indices(context, indices, unused);
  attributes.emplace_back("loops", axes_attribute::of(context, loops));
  return attributes;
}

/// Empty if the op has none, or is no longer inside those loops.
inline std::optional<index_list> read_named_indices(mlir::Operation* op) {
  const auto axes = op->getAttrOfType<axes_attribute>("loops");
  if (!axes) return std::nullopt;
  const auto index_along = [&](llvm::StringRef axis) { return loop_along(op, axis).index; };
  return read_indices(op, llvm::map_to_vector(axes.axes(), index_along));
}

/// A loop with named indices may stop once it reaches that one index, for every position of the tiles around it. Its
/// body masks what lies beyond, so a target is free to run on.
inline std::optional<affine_index> early_end_of(for_op loop) {
  const std::optional<index_list> indices = read_named_indices(loop);
  return indices && indices->size() == 1 ? std::optional(indices->front()) : std::nullopt;
}

/// What is wrong with the indices of an op that makes or stores `tile`.
inline std::string indices_flaw(mlir::Operation* op, mlir::ValueRange inputs, std::size_t count, mlir::Value tile) {
  const std::optional<index_list> indices = read_indices(op, inputs);
  if (!indices || indices->size() != count)
    return fmt::format("needs {} indices, each a constant plus multiples of loop indices, with numbers up to {}", count,
                       largest_extent);
  for (const affine_index& index : *indices) {
    for (const auto& [loop, factor] : index.terms) {
      if (loop.is_range && !llvm::is_contained(axes_of(tile), loop.axis))
        return fmt::format("has an index that runs along {}, which its tile lacks", loop.axis.str());
    }
    if (index.computed &&
        (!is_named_tile(index.computed) || !mlir::getElementTypeOrSelf(index.computed).isInteger(32) ||
         !has_axes_of(tile, index.computed)))
      return "may add to an index only a tile of i32, with no axis that its own tile lacks";
  }
  return "";
}

/// A tensor's dimensions, without the `unit_axis` of one that has none.
inline names dimensions_of_tensor(mlir::Type tensor) { return without_name(axes_of(tensor), unit_axis); }

inline bool is_access(mlir::Value tile, mlir::Value tensor) {
  return is_named_tile(tile) && is_named_tensor(tensor) && same_elements(tile, tensor);
}

/// The operands of `[%row, %c] plus(0 = %ids : tensor<?xi32, #M>)`, until the op's earlier ones are resolved.
struct parsed_indices {
  llvm::SmallVector<unresolved_operand> loops;
  llvm::SmallVector<unresolved_operand> tiles;
  llvm::SmallVector<mlir::Type> types;

  mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    mlir::Attribute map;
    if (parser.parseAffineMapOfSSAIds(loops, map, "indices", state.attributes)) return mlir::failure();
    if (parser.parseOptionalKeyword("plus")) return mlir::success();
    llvm::SmallVector<int> positions;
    const auto parse_one = [&] {
      return mlir::failure(parser.parseInteger(positions.emplace_back()) || parser.parseEqual() ||
                           parser.parseOperand(tiles.emplace_back()) || parser.parseColonType(types.emplace_back()));
    };
    if (parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Paren, parse_one)) return mlir::failure();
    state.addAttribute("computed", parser.getBuilder().getDenseI32ArrayAttr(positions));
    return mlir::success();
  }

  mlir::ParseResult resolve(mlir::OpAsmParser& parser, mlir::OperationState& state) const {
    return mlir::failure(parser.resolveOperands(loops, parser.getBuilder().getIndexType(), state.operands) ||
                         parser.resolveOperands(tiles, types, parser.getNameLoc(), state.operands));
  }
};

inline void print_indices(mlir::OpAsmPrinter& printer, mlir::Operation* op, mlir::ValueRange inputs) {
  const llvm::ArrayRef<int> positions = computed_positions(op);
  printer << '[';
  printer.printAffineMapOfSSAIds(op->getAttrOfType<mlir::AffineMapAttr>("indices"), inputs.drop_back(positions.size()));
  printer << ']';
  if (positions.empty()) return;
  printer << " plus(";
  llvm::interleaveComma(llvm::zip(positions, inputs.take_back(positions.size())), printer, [&](const auto& each) {
    printer << std::get<0>(each) << " = " << std::get<1>(each) << " : " << std::get<1>(each).getType();
  });
  printer << ')';
}

/// A load past either edge of the tensor gives zero.
struct load_op : tile_op_base<load_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.load"; }

  static load_op create(op_builder& ops, mlir::Type tile, mlir::Value tensor, llvm::ArrayRef<affine_index> indices) {
    llvm::SmallVector<mlir::Value> operands{tensor};
    const auto map = write_indices(ops.getContext(), indices, operands);
    return tile_op_base::create(ops, tile, operands, map);
  }

  mlir::Value tensor() { return getOperand(0); }
  index_list indices() { return *read_indices(*this, getOperands().drop_front()); }
  void getEffects(effect_list& effects) {
    effects.emplace_back(mlir::MemoryEffects::Read::get(), &(*this)->getOpOperand(0));
  }

  std::string flaw() {
    if (getNumOperands() == 0 || !is_access(value(), tensor()))
      return "takes a tensor, and gives a tile of its elements";
    return indices_flaw(*this, getOperands().drop_front(), dimensions_of_tensor(tensor().getType()).size(), value());
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    unresolved_operand source;
    parsed_indices inputs;
    return mlir::failure(parser.parseOperand(source) || inputs.parse(parser, state) ||
                         parse_conversion(parser, state, source) || inputs.resolve(parser, state));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ' << tensor();
    print_indices(printer, *this, getOperands().drop_front());
    print_conversion(printer, *this, {"indices", "computed"});
  }
};

/// On the last op that widens an operand of an mma from 8-bit floats: the name of their type.
inline constexpr llvm::StringLiteral float8_attribute = "pantile.float8";

/// On a store or a scatter that adds to what is there, atomically. Such a store's tile may have axes that its indices
/// lack, and every position along them adds.
inline constexpr llvm::StringLiteral atomic_add_attribute = "atomic_add";
inline bool is_atomic_add(mlir::Operation* op) { return op->hasAttr(atomic_add_attribute); }

inline std::string atomic_flaw(mlir::Operation* op, mlir::Value tile) {
  const mlir::Type type = mlir::getElementTypeOrSelf(tile);
  return !is_atomic_add(op) || type.isF32() || type.isInteger(32) ? "" : "adds atomically only f32 or i32";
}

/// A store past either edge of the tensor is dropped, and so is one past the extent of a loop.
struct store_op : plain_op<store_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.store"; }

  static store_op create(op_builder& ops, mlir::Value tile, mlir::Value tensor, llvm::ArrayRef<affine_index> indices) {
    llvm::SmallVector<mlir::Value> operands{tile, tensor};
    const auto map = write_indices(ops.getContext(), indices, operands);
    return plain_op::create(ops, {}, operands, map);
  }

  mlir::Value tile() { return getOperand(0); }
  mlir::Value tensor() { return getOperand(1); }
  index_list indices() { return *read_indices(*this, getOperands().drop_front(2)); }
  void getEffects(effect_list& effects) {
    effects.emplace_back(mlir::MemoryEffects::Write::get(), &(*this)->getOpOperand(1));
  }

  std::string flaw() {
    if (getNumOperands() < 2 || getNumResults() > 0 || !is_access(tile(), tensor()))
      return "takes a tile, and a tensor of its elements";
    if (std::string flaw = atomic_flaw(*this, tile()); !flaw.empty()) return flaw;
    return indices_flaw(*this, getOperands().drop_front(2), dimensions_of_tensor(tensor().getType()).size(), tile());
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    llvm::SmallVector<unresolved_operand> first;
    parsed_indices inputs;
    return mlir::failure(parser.parseOperandList(first, 2) || inputs.parse(parser, state) ||
                         parse_store_types(parser, state, first) || inputs.resolve(parser, state));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ' << tile() << ", " << tensor();
    print_indices(printer, *this, getOperands().drop_front(2));
    print_store_types(printer, *this, {"indices", "computed"});
  }
};

/// What is wrong with a load and a store of one tensor in one kernel, or nothing. Each tile must read what it alone
/// stores, and before that.
inline std::string update_flaw(load_op load, store_op store) {
  mlir::Operation* outer = store;
  while (outer->getBlock()->findAncestorOpInBlock(*load) == nullptr) outer = outer->getParentOp();
  if (!outer->getBlock()->findAncestorOpInBlock(*load)->isBeforeInBlock(outer))
    return "this kernel loads a tensor after it has stored to it; keep the stored tile, or start another parallel";
  const index_list loaded = load.indices();
  const index_list stored = store.indices();
  for (const loop_index_info& loop : loops_around(store)) {
    const auto is_at_loop = [&](const affine_index& index) {
      return index.plain() != nullptr && index.plain()->index == loop.index;
    };
    const auto are_at_loop = [&](const auto& both) {
      return is_at_loop(std::get<0>(both)) && is_at_loop(std::get<1>(both));
    };
    if (extent_of(store, loop.axis) != 1 && loop_along(load, loop.axis).index == loop.index &&
        llvm::none_of(llvm::zip(loaded, stored), are_at_loop))
      return fmt::format(
          "this kernel loads and stores one tensor, so its tiles along {0} would race; index both with "
          "the position along {0} itself, or store to a second tensor",
          loop.axis.str());
  }
  return "";
}

/// The same for every such pair of a kernel's parameter.
inline std::string update_flaw(mlir::Value tensor) {
  if (llvm::any_of(tensor.getUsers(), is_atomic_add) && !llvm::all_of(tensor.getUsers(), is_atomic_add))
    return "this kernel adds to a tensor atomically, so it can neither load it nor store to it; start another parallel";
  for (mlir::Operation* first : llvm::make_filter_range(tensor.getUsers(), llvm::IsaPred<load_op>)) {
    for (mlir::Operation* second : llvm::make_filter_range(tensor.getUsers(), llvm::IsaPred<store_op>)) {
      if (std::string flaw = update_flaw(mlir::cast<load_op>(first), mlir::cast<store_op>(second)); !flaw.empty())
        return flaw;
    }
  }
  return "";
}

/// The value of an index at each element of a tile.
struct coordinate_op : tile_op_base<coordinate_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.coordinate"; }

  static coordinate_op create(op_builder& ops, mlir::Type tile, const affine_index& index) {
    llvm::SmallVector<mlir::Value> operands;
    const auto map = write_indices(ops.getContext(), index, operands);
    return tile_op_base::create(ops, tile, operands, map);
  }

  affine_index index() { return read_indices(*this, getOperands())->front(); }

  std::string flaw() {
    if (!is_named_tile(value()) || !getType().getElementType().isInteger(32) || !computed_positions(*this).empty())
      return "gives a tile of i32, for an affine index";
    return indices_flaw(*this, getOperands(), 1, value());
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    parsed_indices inputs;
    return mlir::failure(inputs.parse(parser, state) || inputs.resolve(parser, state) ||
                         parser.parseColonTypeList(state.types));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ';
    print_indices(printer, *this, getOperands());
    printer << " : " << getType();
  }
};

}  // namespace pantile::detail
