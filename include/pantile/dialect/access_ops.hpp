// The ops of the kernel IR that take indices. An index is a constant plus multiples of loop indices, and the index of a
// loop over tiles stands for the tile's whole range.
//
//   %pixels = pantile.load %image[%row * 2 + %tap - 1, %c] : memref<64x32xf16, #H_C> -> tensor<?x?xf16, #OH_C>
//   pantile.store %pixels, %y[%row, %c] : tensor<?x?xf16, #OH_C>, memref<32x32xf16, #OH_C>
//   %rows = pantile.coordinate [%row + 1] : tensor<?xi32, #OH>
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

  /// The loop, if the index is nothing else.
  [[nodiscard]] const loop_index_info* plain() const {
    return terms.size() == 1 && terms[0].factor == 1 && constant == 0 ? &terms[0].loop : nullptr;
  }
};
using index_list = llvm::SmallVector<affine_index, 4>;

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

/// The indices of an op whose attribute `indices` is a map from the loop indices `inputs`. Empty if it is malformed.
inline std::optional<index_list> read_indices(mlir::Operation* op, mlir::ValueRange inputs) {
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
  return indices;
}

/// The inverse of `read_indices`. It adds the loop indices to `operands`.
inline mlir::NamedAttribute write_indices(mlir::MLIRContext* context, llvm::ArrayRef<affine_index> indices,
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
  return {"indices", mlir::AffineMapAttr::get(mlir::AffineMap::get(inputs.size(), 0, sums, context))};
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
  }
  return "";
}

/// A tensor's dimensions, without the `unit_axis` of one that has none.
inline names dimensions_of_tensor(mlir::Type tensor) { return without_name(axes_of(tensor), unit_axis); }

inline bool is_access(mlir::Value tile, mlir::Value tensor) {
  return is_named_tile(tile) && is_named_tensor(tensor) && same_elements(tile, tensor);
}

inline mlir::ParseResult parse_indices(mlir::OpAsmParser& parser, mlir::OperationState& state,
                                       llvm::SmallVectorImpl<unresolved_operand>& inputs) {
  mlir::Attribute map;
  return parser.parseAffineMapOfSSAIds(inputs, map, "indices", state.attributes);
}

inline mlir::ParseResult resolve_indices(mlir::OpAsmParser& parser, mlir::OperationState& state,
                                         llvm::ArrayRef<unresolved_operand> inputs) {
  return parser.resolveOperands(inputs, parser.getBuilder().getIndexType(), state.operands);
}

inline void print_indices(mlir::OpAsmPrinter& printer, mlir::Operation* op, mlir::ValueRange inputs) {
  printer << '[';
  printer.printAffineMapOfSSAIds(op->getAttrOfType<mlir::AffineMapAttr>("indices"), inputs);
  printer << ']';
}

/// A load past either edge of the tensor gives zero.
struct load_op : tile_op_base<load_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.load"; }

  static load_op create(op_builder& ops, mlir::Type tile, mlir::Value tensor, llvm::ArrayRef<affine_index> indices) {
    llvm::SmallVector<mlir::Value> operands{tensor};
    const mlir::NamedAttribute map = write_indices(ops.getContext(), indices, operands);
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
    llvm::SmallVector<unresolved_operand> inputs;
    return mlir::failure(parser.parseOperand(source) || parse_indices(parser, state, inputs) ||
                         parse_conversion(parser, state, source) || resolve_indices(parser, state, inputs));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ' << tensor();
    print_indices(printer, *this, getOperands().drop_front());
    print_conversion(printer, *this, {"indices"});
  }
};

/// A store past either edge of the tensor is dropped, and so is one past the extent of a loop.
struct store_op : plain_op<store_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.store"; }

  static store_op create(op_builder& ops, mlir::Value tile, mlir::Value tensor, llvm::ArrayRef<affine_index> indices) {
    llvm::SmallVector<mlir::Value> operands{tile, tensor};
    const mlir::NamedAttribute map = write_indices(ops.getContext(), indices, operands);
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
    return indices_flaw(*this, getOperands().drop_front(2), dimensions_of_tensor(tensor().getType()).size(), tile());
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    llvm::SmallVector<unresolved_operand> first;
    llvm::SmallVector<unresolved_operand> inputs;
    return mlir::failure(parser.parseOperandList(first, 2) || parse_indices(parser, state, inputs) ||
                         parse_store_types(parser, state, first) || resolve_indices(parser, state, inputs));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ' << tile() << ", " << tensor();
    print_indices(printer, *this, getOperands().drop_front(2));
    print_store_types(printer, *this, {"indices"});
  }
};

/// The value of an index at each element of a tile.
struct coordinate_op : tile_op_base<coordinate_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.coordinate"; }

  static coordinate_op create(op_builder& ops, mlir::Type tile, const affine_index& index) {
    llvm::SmallVector<mlir::Value> operands;
    const mlir::NamedAttribute map = write_indices(ops.getContext(), index, operands);
    return tile_op_base::create(ops, tile, operands, map);
  }

  affine_index index() { return read_indices(*this, getOperands())->front(); }

  std::string flaw() {
    if (!is_named_tile(value()) || !getType().getElementType().isInteger(32)) return "gives a tile of i32";
    return indices_flaw(*this, getOperands(), 1, value());
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    llvm::SmallVector<unresolved_operand> inputs;
    return mlir::failure(parse_indices(parser, state, inputs) || resolve_indices(parser, state, inputs) ||
                         parser.parseColonTypeList(state.types));
  }

  void print(mlir::OpAsmPrinter& printer) {
    printer << ' ';
    print_indices(printer, *this, getOperands());
    printer << " : " << getType();
  }
};

}  // namespace pantile::detail
