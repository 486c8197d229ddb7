// The ops that build-tile-ir puts in the place of loads, stores and coordinates. Here an index is a plain number, and
// whatever guards an edge is spelled out.
//
//   %a = pantile.read %x[%b, %m + M, %k + K padded] : memref<4x512x500xf16, #B_M_K> -> tensor<128x32xf16, #M_K>
//   pantile.write %c, %y[%m + M, %n + N] : tensor<128x128xf16, #M_N>, memref<512x512xf16, #M_N>
//   %p = pantile.gather %image, %offsets, %mask {...} : memref<...>, tensor<...xi32>, tensor<...xi1> -> tensor<...>
#pragma once

#include <pantile/dialect/access_ops.hpp>

namespace pantile::detail {

/// On a read or a gather of a tensor that its kernel later stores to. Any other may be put off, or made again.
inline constexpr llvm::StringLiteral eager_attribute = "eager";

inline bool is_eager(mlir::Operation* op) { return op != nullptr && op->hasAttr(eager_attribute); }

/// Whether a kernel both loads and stores one of its tensors, once it is tiled.
inline bool is_updated(mlir::Value tensor) { return llvm::any_of(tensor.getUsers(), is_eager); }

/// For an op that moves a matrix whose rows run through several dimensions, in row-major order: the box's size along
/// each dimension but the last. Otherwise it is empty.
inline llvm::ArrayRef<int> stack_of(mlir::Operation* op) {
  const auto sizes = op->getAttrOfType<mlir::DenseI32ArrayAttr>("stack");
  return sizes ? sizes.asArrayRef() : llvm::ArrayRef<int>();
}

/// A `read_op` or a `write_op`: it moves a box of a tensor, from an origin on. Each axis of the tile runs along one
/// dimension of the tensor. Along an axis that is `padded` the box may pass the upper edge, where it reads zeros and
/// writes nothing. One that is `guarded` may pass the lower edge there too, and either edge of the other dimensions.
class transfer_view {
 public:
  /// Null unless `op` is one of the two.
  transfer_view(mlir::Operation* op = nullptr)
      : op_(op != nullptr && llvm::is_contained({"pantile.read", "pantile.write"}, op->getName().getStringRef())
                ? op
                : nullptr) {}

  explicit operator bool() const { return op_ != nullptr; }
  mlir::Operation* operator->() const { return op_; }

  [[nodiscard]] mlir::Value tile() const { return is_read() ? op_->getResult(0) : op_->getOperand(0); }
  [[nodiscard]] mlir::Value tensor() const { return op_->getOperand(is_read() ? 0 : 1); }
  [[nodiscard]] mlir::MemRefType tensor_type() const { return mlir::cast<mlir::MemRefType>(tensor().getType()); }
  [[nodiscard]] mlir::OperandRange origin() const { return op_->getOperands().drop_front(is_read() ? 1 : 2); }
  /// For each axis of the tile, the tensor's dimension that it runs along.
  [[nodiscard]] llvm::ArrayRef<int> dimensions() const { return op_->getAttrOfType<mlir::DenseI32ArrayAttr>("along"); }
  [[nodiscard]] bool is_padded(std::size_t axis) const {
    return op_->getAttrOfType<mlir::DenseBoolArrayAttr>("padded")[axis];
  }

  [[nodiscard]] bool is_guarded() const { return op_->hasAttr("guarded"); }

  /// For a guarded read of a matrix: how many neighbours in a row hold the same element of the tensor.
  [[nodiscard]] int repeat() const {
    const auto given = op_->getAttrOfType<mlir::IntegerAttr>("repeat");
    return given ? static_cast<int>(given.getInt()) : 1;
  }

  [[nodiscard]] llvm::ArrayRef<int> stack() const { return stack_of(op_); }

  /// Whether it moves a matrix whose rows are contiguous in memory, as copy engines need.
  [[nodiscard]] bool moves_rows() const {
    return dimensions().size() == 2 && dimensions()[1] + 1 == tensor_type().getRank();
  }

  static std::array<mlir::NamedAttribute, 2> attributes(mlir::Builder& make, llvm::ArrayRef<int> dimensions,
                                                        llvm::ArrayRef<bool> padded) {
    return {{{"along", make.getDenseI32ArrayAttr(dimensions)}, {"padded", make.getDenseBoolArrayAttr(padded)}}};
  }

  [[nodiscard]] std::string flaw() const {
    const auto padded = op_->getAttrOfType<mlir::DenseBoolArrayAttr>("padded");
    if (op_->getNumOperands() < (is_read() ? 1 : 2) || !is_access(tile(), tensor()) || !are_indices(origin()) ||
        std::ssize(origin()) != tensor_type().getRank())
      return "needs a tile, a tensor of its elements, and an index for each dimension";
    const bool is_valid = padded && op_->getAttrOfType<mlir::DenseI32ArrayAttr>("along") && !dimensions().empty() &&
                          dimensions().size() == axes_of(tile()).size() && padded.size() == std::ssize(dimensions()) &&
                          llvm::is_sorted(dimensions(), std::less_equal()) && dimensions().front() >= 0 &&
                          dimensions().back() < tensor_type().getRank();
    if (!has_contiguous_rows(tensor())) return "needs a tensor whose last stride is 1";
    if (is_valid && (repeat() != 1 || !stack().empty()) &&
        (!is_guarded() || !moves_rows() || repeat() < 1 || (repeat() > 1 && !is_read()) ||
         (!stack().empty() && (stack().size() + 1 != origin().size() || std::ranges::min(stack()) < 1))))
      return "may repeat its columns or stack its rows only as a guarded matrix, with a size for each outer dimension";
    return is_valid ? "" : "must run each axis of its tile along one dimension of the tensor, in order";
  }

  /// Reads `[%b, %m + M, %k + K padded]`, and then with `parse_rest` the types.
  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state,
                                 llvm::function_ref<mlir::ParseResult()> parse_rest) {
    llvm::SmallVector<unresolved_operand> starts;
    llvm::SmallVector<int> along;
    llvm::SmallVector<bool> padded;
    names axes;
    const auto parse_start = [&]() -> mlir::ParseResult {
      if (parser.parseOperand(starts.emplace_back())) return mlir::failure();
      if (parser.parseOptionalPlus()) return mlir::success();
      if (parse_axis(parser, axes.emplace_back())) return mlir::failure();
      along.push_back(static_cast<int>(starts.size()) - 1);
      padded.push_back(!parser.parseOptionalKeyword("padded"));
      return mlir::success();
    };
    if (parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square, parse_start) || parse_rest() ||
        parser.resolveOperands(starts, parser.getBuilder().getIndexType(), state.operands))
      return mlir::failure();
    state.addAttributes(attributes(parser.getBuilder(), along, padded));
    if (axes == axes_of(state.types.empty() ? state.operands.front().getType() : state.types.front()))
      return mlir::success();
    return parser.emitError(parser.getNameLoc(), "its indices must name the axes of its tile, in order");
  }

  void print_origin(mlir::OpAsmPrinter& printer) const {
    printer << tensor() << '[';
    llvm::interleaveComma(llvm::seq<int>(static_cast<int>(origin().size())), printer, [&](int dimension) {
      printer << origin()[dimension];
      const std::size_t axis = llvm::find(dimensions(), dimension) - dimensions().begin();
      if (axis < dimensions().size()) printer << " + " << axes_of(tile())[axis] << (is_padded(axis) ? " padded" : "");
    });
    printer << ']';
  }

 private:
  [[nodiscard]] bool is_read() const { return op_->getNumResults() == 1; }

  mlir::Operation* op_;
};

struct read_op : tile_op_base<read_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.read"; }

  transfer_view transfer() { return getOperation(); }
  std::string flaw() { return transfer().flaw(); }
  void getEffects(effect_list& effects) {
    effects.emplace_back(mlir::MemoryEffects::Read::get(), &(*this)->getOpOperand(0));
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    unresolved_operand source;
    return mlir::failure(parser.parseOperand(source) ||
                         transfer_view::parse(parser, state, [&] { return parse_conversion(parser, state, source); }));
  }

  void print(mlir::OpAsmPrinter& printer) {
    transfer().print_origin(printer << ' ');
    print_conversion(printer, *this, {"along", "padded"});
  }
};

struct write_op : plain_op<write_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile.write"; }

  transfer_view transfer() { return getOperation(); }
  mlir::Value tile() { return getOperand(0); }
  std::string flaw() { return getNumResults() == 0 ? transfer().flaw() : "gives nothing"; }
  void getEffects(effect_list& effects) {
    effects.emplace_back(mlir::MemoryEffects::Write::get(), &(*this)->getOpOperand(1));
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    llvm::SmallVector<unresolved_operand> first;
    return mlir::failure(parser.parseOperandList(first, 2) ||
                         transfer_view::parse(parser, state, [&] { return parse_store_types(parser, state, first); }));
  }

  void print(mlir::OpAsmPrinter& printer) {
    transfer().print_origin(printer << ' ' << tile() << ", ");
    print_store_types(printer, *this, {"along", "padded"});
  }
};

/// What a gather and a scatter share. Their operands start with a tensor, a tile of offsets from its start in
/// elements, and a mask. For a target that moves tiles by DMA they also keep the affine form,
/// if there is one, as named indices.
template <class Concrete, class Base>
struct scattered_op : Base {
  using Base::Base;

  mlir::Value tensor() { return this->getOperand(0); }
  mlir::Value offsets() { return this->getOperand(1); }
  mlir::Value mask() { return this->getOperand(2); }

  /// With the attribute `repeat`, the last of the named indices is still to be divided by that.
  std::optional<index_list> indices() {
    return this->getOperation()->hasAttr("repeat") ? std::nullopt : read_named_indices(this->getOperation());
  }

  std::string flaw() {
    mlir::Operation* op = this->getOperation();
    if (op->getNumOperands() + op->getNumResults() != 4 || op->getNumOperands() < 3 ||
        !is_access(static_cast<Concrete*>(this)->tile(), tensor()))
      return "needs a tensor, offsets, a mask, and a tile of the tensor's elements";
    const auto type = mlir::cast<mlir::ShapedType>(static_cast<Concrete*>(this)->tile().getType());
    if (std::string flaw = atomic_flaw(op, tensor()); !flaw.empty()) return flaw;
    const auto holds = [&](mlir::Value tile, unsigned bits) {
      return tile.getType() == type.cloneWith(std::nullopt, mlir::IntegerType::get(op->getContext(), bits));
    };
    return (holds(offsets(), 32) || holds(offsets(), 64)) && holds(mask(), 1)
               ? ""
               : "needs offsets of i32 or i64 and a mask of i1, with the axes and layout of its tile";
  }
};

/// Gives zero where the mask is off.
struct gather_op : scattered_op<gather_op, tile_op_base<gather_op>> {
  using scattered_op::scattered_op;
  static llvm::StringRef getOperationName() { return "pantile.gather"; }
  mlir::Value tile() { return value(); }
  void getEffects(effect_list& effects) {
    effects.emplace_back(mlir::MemoryEffects::Read::get(), &(*this)->getOpOperand(0));
  }
};

/// Its last operand is the tile to store.
struct scatter_op : scattered_op<scatter_op, plain_op<scatter_op, false>> {
  using scattered_op::scattered_op;
  static llvm::StringRef getOperationName() { return "pantile.scatter"; }
  mlir::Value tile() { return getOperands().back(); }
  void getEffects(effect_list& effects) {
    effects.emplace_back(mlir::MemoryEffects::Write::get(), &(*this)->getOpOperand(0));
  }
};

/// The indices 0, 1, 2, ... along one axis.
struct iota_op : tile_op_base<iota_op> {
  using tile_op_base::tile_op_base;
  static llvm::StringRef getOperationName() { return "pantile.iota"; }

  std::string flaw() {
    const bool is_valid = getNumOperands() == 0 && is_named_tile(value()) && getType().getRank() == 1 &&
                          getType().getElementType().isIndex();
    return is_valid ? "" : "gives a tile of indices with one axis";
  }
};

}  // namespace pantile::detail
