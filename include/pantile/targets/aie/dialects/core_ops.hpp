// The `pantile_aie` ops of a core's code: the loop over the cores, and tiles in a core's memory.
#pragma once

#include <pantile/dialect/syntax.hpp>
#include <pantile/targets/aie/dialects/keyword_op.hpp>

#include <mlir/Dialect/Utils/StaticValueUtils.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace pantile::detail::aie {

/// pantile_aie.cores (%column, %row) columns 4 rows 2 { ... }: each core of a rectangle runs the body once.
struct cores_op : keyword_op<cores_op, trait::ZeroOperands, trait::ZeroResults, trait::OneRegion, trait::NoTerminator,
                             mlir::OpAsmOpInterface::Trait> {
  using keyword_op::keyword_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.cores"; }
  static constexpr std::array fields{field{"columns", field::number, 1}, field{"rows", field::number, 1}};
  mlir::Block& body() { return getRegion().front(); }
  mlir::Value column() { return body().getArgument(0); }
  mlir::Value row() { return body().getArgument(1); }

  static cores_op of(mlir::ImplicitLocOpBuilder& ops, int columns, int rows) {
    cores_op cores =
        create(ops, {}, {}, {{"columns", ops.getI64IntegerAttr(columns)}, {"rows", ops.getI64IntegerAttr(rows)}});
    cores.body().addArguments({ops.getIndexType(), ops.getIndexType()}, {ops.getLoc(), ops.getLoc()});
    return cores;
  }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    llvm::SmallVector<mlir::OpAsmParser::Argument> place;
    syntax_reader in(parser, state);
    read_fields(in.then([&] { return parser.parseArgumentList(place, mlir::AsmParser::Delimiter::Paren); }));
    for (mlir::OpAsmParser::Argument& each : place) each.type = in.make().getIndexType();
    return in.region(place);
  }
  void print(mlir::OpAsmPrinter& out) {
    out << " (" << column() << ", " << row() << ')';
    print_fields(out);
    out << ' ';
    out.printRegion(getRegion(), false);
  }
  mlir::LogicalResult verify_values() {
    return require(body().getNumArguments() == 2 && column().getType().isIndex() && row().getType().isIndex(),
                   "a column and a row as its arguments");
  }
  static void getAsmBlockArgumentNames(mlir::Region& region, mlir::OpAsmSetValueNameFn name) {
    for (const auto& [argument, word] : llvm::zip(region.getArguments(), std::array{"column", "row"}))
      name(argument, word);
  }
};

/// Where each element of a tile lies in a flat buffer.
struct tile_layout {
  llvm::SmallVector<std::int64_t, 8> strides;
  /// If not 0, the last axis is cut into strips of so many elements, which lie `strip_stride` apart. Any instruction's
  /// block of such a matrix is contiguous.
  std::int64_t strip = 0;
  std::int64_t strip_stride = 0;
  bool operator==(const tile_layout&) const = default;

  static tile_layout of(llvm::ArrayRef<std::int64_t> shape, std::int64_t strip) {
    if (strip > 0) return {{strip, 1}, strip, shape[0] * strip};
    tile_layout dense{llvm::SmallVector<std::int64_t, 8>(shape.size(), 1)};
    for (std::size_t axis = shape.size() - 1; axis > 0; --axis)
      dense.strides[axis - 1] = dense.strides[axis] * shape[axis];
    return dense;
  }

  /// What an index along one axis adds to the address. It is a number, or a `scalar` in the IR.
  template <class Index>
  [[nodiscard]] Index offset(std::size_t axis, Index index) const {
    if (strip == 0 || axis + 1 < strides.size()) return index * strides[axis];
    return (index / strip * strip_stride) + (index % strip);
  }
};

template <class Concrete, template <class> class... Traits>
struct local_op : keyword_op<Concrete, trait::ZeroRegions, mlir::MemoryEffectOpInterface::Trait, Traits...> {
  using keyword_op<Concrete, trait::ZeroRegions, mlir::MemoryEffectOpInterface::Trait, Traits...>::keyword_op;

  static Concrete of(mlir::ImplicitLocOpBuilder& ops, mlir::TypeRange result, mlir::ValueRange operands,
                     const tile_layout& where) {
    return Concrete::create(ops, result, operands,
                            {{"strides", ops.getDenseI64ArrayAttr(where.strides)},
                             {"strip", ops.getI64IntegerAttr(where.strip)},
                             {"strip_stride", ops.getI64IntegerAttr(where.strip_stride)}});
  }

  tile_layout where() {
    return {llvm::to_vector<8>(this->list("strides")), this->number("strip"), this->number("strip_stride")};
  }

 protected:
  /// `rows` replaces the tile's first size unless it is 0. The bounds are checked if `start` is known.
  mlir::LogicalResult verify_layout(mlir::Type tile, mlir::Type buffer, std::optional<std::int64_t> start,
                                    std::int64_t rows) {
    const auto shaped = mlir::dyn_cast<mlir::ShapedType>(tile);
    const auto memref = mlir::dyn_cast<mlir::MemRefType>(buffer);
    const tile_layout layout = where();
    if (!has_axes<mlir::RankedTensorType>(tile) || shaped.getRank() == 0 ||
        llvm::any_of(shaped.getShape(), [](std::int64_t size) { return size < 1; }))
      return this->require(false, "a tile with named axes and sizes");
    if (!is_plain_memref(buffer) || memref.getRank() != 1 || memref.getElementType() != shaped.getElementType() ||
        std::ssize(layout.strides) != shaped.getRank() || !this->getOperands().back().getType().isIndex())
      return this->require(false, "a flat static buffer of its tile's elements, an index, and a stride for each axis");
    if (layout.strip > 0 && (shaped.getRank() != 2 || shaped.getDimSize(1) % layout.strip != 0))
      return this->require(false, "a matrix that its strips divide");
    pattern loops;
    for (const auto& [size, stride] : llvm::zip(shaped.getShape(), layout.strides)) loops.push_back({size, stride});
    if (rows > 0) loops.front().size = rows;
    if (layout.strip > 0) loops = {loops[0], {loops[1].size / layout.strip, layout.strip_stride}, {layout.strip, 1}};
    return this->require(stays_within(start.value_or(0), loops, memref.getNumElements()),
                         "a tile that lies inside its buffer");
  }
};

/// %tile = pantile_aie.read %buffer[%offset] strides [16, 1] : memref<512xi8>, tensor<32x16xi8, #M_K>
/// With `flipped`, each block of so many rows of a strip lies transposed.
struct local_read_op : local_op<local_read_op, trait::NOperands<2>::Impl, trait::OneResult> {
  using local_op::local_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.read"; }
  static constexpr llvm::StringLiteral flipped = "flipped";
  static constexpr std::array fields{field{"strides", field::list}, field{"strip", field::number, 0, true},
                                     field{"strip_stride", field::number, 0, true},
                                     field{flipped, field::number, 0, true}};
  mlir::Value tile() { return getOperation()->getResult(0); }
  mlir::Value buffer() { return getOperand(0); }
  mlir::Value offset() { return getOperand(1); }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    read_fields(in.operand().expect("[").index_operand().expect("]"));
    return in.result(in.expect(":").operand_type().expect(",").type()).done();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << ' ' << buffer() << '[' << offset() << ']';
    print_fields(out);
    out << " : " << buffer().getType() << ", " << tile().getType();
  }
  mlir::LogicalResult verify_values() {
    if (mlir::failed(verify_layout(tile().getType(), buffer().getType(), mlir::getConstantIntValue(offset()), 0)))
      return mlir::failure();
    const std::int64_t rows = mlir::cast<mlir::ShapedType>(tile().getType()).getDimSize(0);
    return require(number(flipped) == 0 || (number("strip") > 0 && rows % number(flipped) == 0),
                   "strips that its flipped blocks divide");
  }
  static void getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
    effects.emplace_back(mlir::MemoryEffects::Read::get());
  }
};

/// pantile_aie.write %tile[%row], %buffer strides [16, 1] band 8 : tensor<32x16xf32, #M_N>, memref<128xf32>
/// With `band`, it writes only so many rows of the tile, from `%row` on. Without, `%row` is 0. With `start`,
/// the tile lies so many elements into the buffer.
struct local_write_op : local_op<local_write_op, trait::NOperands<3>::Impl, trait::ZeroResults> {
  using local_op::local_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.write"; }
  static constexpr llvm::StringLiteral band = "band";
  static constexpr llvm::StringLiteral start = "start";
  static constexpr std::array fields{field{"strides", field::list}, field{"strip", field::number, 0, true},
                                     field{"strip_stride", field::number, 0, true}, field{band, field::number, 0, true},
                                     field{start, field::number, 0, true}};
  mlir::Value tile() { return getOperand(0); }
  mlir::Value buffer() { return getOperand(1); }
  mlir::Value first_row() { return getOperand(2); }

  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    syntax_reader in(parser, state);
    read_fields(in.operand().expect("[").index_operand().expect("]").expect(",").operand());
    if (mlir::failed(in.expect(":").operand_type().expect(",").operand_type().done())) return mlir::failure();
    std::swap(state.operands[1], state.operands[2]);
    return mlir::success();
  }
  void print(mlir::OpAsmPrinter& out) {
    out << ' ' << tile() << '[' << first_row() << "], " << buffer();
    print_fields(out);
    out << " : " << tile().getType() << ", " << buffer().getType();
  }
  mlir::LogicalResult verify_values() {
    if (mlir::failed(verify_layout(tile().getType(), buffer().getType(), number(start), number(band))))
      return mlir::failure();
    const std::int64_t rows = mlir::cast<mlir::ShapedType>(tile().getType()).getDimSize(0);
    const std::int64_t first = mlir::getConstantIntValue(first_row()).value_or(has<mlir::Attribute>(band) ? 0 : -1);
    return require(
        has<mlir::Attribute>(band) ? number(band) > 0 && first >= 0 && first <= rows - number(band) : first == 0,
        "a band of rows inside its tile, or the whole tile from row 0");
  }
  static void getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
    effects.emplace_back(mlir::MemoryEffects::Write::get());
  }
};

}  // namespace pantile::detail::aie
