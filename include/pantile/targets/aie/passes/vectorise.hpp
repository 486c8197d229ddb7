// Turns a core's tiles into loops over vectors, and then those into the AIE's own instructions.
#pragma once

#include <pantile/targets/aie/passes/vector_loops.hpp>
#include <pantile/targets/aie/storage.hpp>
#include <pantile/transforms/expand_math.hpp>

namespace pantile::detail::aie {

/// Loops over blocks of sums that stay in the accumulators for the tile's whole depth. A block is 16 rows by two
/// instructions, which fills most of the accumulators and leaves each load at least two uses.
class product_writer {
 public:
  product_writer(write_op write, const instruction& unit)
      : write_(write), product_(write.getOperand(0).getDefiningOp()), unit_(unit), ops_(builder_before(write)) {}

  void run() {
    const auto shape = vector_type_of(product_->getResult(0)).getShape();
    count_to(ops_, shape[1], 2 * unit_.columns, [&](scalar column) {
      count_to(ops_, shape[0], product_side, [&](scalar row) { emit_block(row, column); });
    });
    write_->erase();
  }

 private:
  /// `column` starts a strip.
  static scalar address_in(read_op matrix, scalar row, scalar column) {
    const tile_layout where = matrix.where();
    return (row * where.strip) + (column * (where.strip_stride / where.strip));
  }

  read_op source_of(unsigned operand) { return narrow_source(product_->getOperand(operand)).getDefiningOp<read_op>(); }

  mlir::Value load(unsigned operand, scalar row, scalar column, std::int64_t rows, std::int64_t columns) {
    read_op source = source_of(operand);
    const mlir::Value flat = load_run(ops_, source.getOperand(0), address_in(source, row, column), rows * columns);
    const mlir::Value block =
        source->hasAttr(read_op::flipped) ? transposed(ops_, flat, columns) : reshaped(ops_, flat, {rows, columns});
    mlir::Operation* widening = product_->getOperand(operand).getDefiningOp();
    if (widening == source) return block;
    mlir::Operation* copy = ops_.clone(*widening);
    copy->setOperand(0, block);
    copy->getResult(0).setType(vector_type_of(block).clone(mlir::getElementTypeOrSelf(widening->getResult(0))));
    return copy->getResult(0);
  }

  void emit_block(scalar first_row, scalar first_column) {
    llvm::SmallVector<scalar> rows;
    for (int row = 0; row < product_side; row += unit_.rows) rows.push_back(first_row + row);
    const std::array columns{first_column, first_column + unit_.columns};
    llvm::SmallVector<mlir::Value> sums;
    for (const scalar& row : rows) {
      for (const scalar& column : columns) sums.push_back(load(2, row, column, unit_.rows, unit_.columns));
    }
    auto loop = mlir::scf::ForOp::create(ops_, index_constant(ops_, 0),
                                         index_constant(ops_, vector_type_of(product_->getOperand(0)).getDimSize(1)),
                                         index_constant(ops_, unit_.depth), sums);
    ops_.setInsertionPointToStart(loop.getBody());
    const scalar depth(ops_, loop.getInductionVar());
    const auto rights =
        llvm::map_to_vector(columns, [&](scalar column) { return load(1, depth, column, unit_.depth, unit_.columns); });
    sums.clear();
    for (const scalar& row : rows) {
      const mlir::Value left = load(0, row, depth, unit_.rows, unit_.depth);
      for (const mlir::Value right : rights) {
        mlir::Operation* one = ops_.clone(*product_);
        one->setOperands({left, right, loop.getRegionIterArg(sums.size())});
        one->getResult(0).setType(one->getOperand(2).getType());
        one->removeDiscardableAttr(dimensions_attribute);
        sums.push_back(one->getResult(0));
      }
    }
    mlir::scf::YieldOp::create(ops_, sums);
    ops_.setInsertionPointAfter(loop);
    for (const auto& [number, sum] : llvm::enumerate(loop.getResults()))
      store_run(ops_, flattened(ops_, sum), write_.getOperand(1),
                address_in(source_of(2), rows[number / 2], columns.at(number % 2)));
  }

  write_op write_;
  mlir::Operation* product_;
  instruction unit_;
  op_builder ops_;
};

inline void vectorise(mlir::Operation* function, const machine& device) {
  for (write_op write : ops_in<write_op>(function)) {
    const auto product = write.getOperand(0).getDefiningOp<mlir::vector::ContractionOp>();
    const auto unit = product ? instruction_of(product, device) : std::nullopt;
    if (unit) product_writer(write, *unit).run();
    if (!unit) loop_writer(write).run();
  }
  erase_dead_ops(function);
}

/// A core has one rounding mode, and only one that multiplies bf16 matrices is sure to be set to nearest even.
inline void round_with_integers(mlir::arith::TruncFOp narrowing) {
  namespace arith = mlir::arith;
  op_builder ops = builder_before(narrowing);
  const mlir::Value wide = narrowing.getIn();
  const auto shaped = [&](mlir::Type element) {
    return is_tile(wide) ? mlir::Type(vector_type_of(wide).clone(element)) : element;
  };
  const auto number = [&](std::int32_t value) -> scalar {
    mlir::TypedAttr constant = ops.getI32IntegerAttr(value);
    if (is_tile(wide)) constant = mlir::DenseElementsAttr::get(vector_type_of(wide).clone(ops.getI32Type()), value);
    return {ops, arith::ConstantOp::create(ops, constant).getResult()};
  };
  const scalar bits(ops, arith::BitcastOp::create(ops, shaped(ops.getI32Type()), wide).getResult());
  const scalar half = number(16);
  const scalar rounded = (bits + number(0x7fff) + ((bits >> half) & number(1))) >> half;
  const scalar is_nan = number(0x7f800000).below(bits & number(0x7fffffff));
  const mlir::Value narrow =
      arith::TruncIOp::create(ops, shaped(ops.getI16Type()), is_nan.choose(number(0x7fc0), rounded).value());
  replace(narrowing, arith::BitcastOp::create(ops, narrowing.getType(), narrow).getResult());
}

inline void select_instructions(mlir::Operation* function, const machine& device) {
  bool rounds_to_even = false;
  for (auto product : ops_in<mlir::vector::ContractionOp>(function)) {
    // aievec's own op cannot say that an operand is unsigned, so such a product is left for mlir-aie to convert.
    if (llvm::any_of(product.getOperands(),
                     [](mlir::Value each) { return each.getDefiningOp<mlir::arith::ExtUIOp>(); }))
      continue;
    op_builder ops = builder_before(product);
    const std::array<mlir::Value, 3> operands{narrow_source(product.getLhs()), narrow_source(product.getRhs()),
                                              product.getAcc()};
    rounds_to_even |= mlir::getElementTypeOrSelf(operands[0]).isBF16();
    replace(product, device.is_npu2 ? matmul_aie2p_op::create(ops, product.getType(), operands).value()
                                    : matmul_op::create(ops, product.getType(), operands).value());
  }
  for (auto transpose : ops_in<mlir::vector::TransposeOp>(function)) {
    op_builder ops = builder_before(transpose);
    const mlir::Value flat = flattened(ops, transpose.getVector());
    auto shuffle = shuffle_op::create(ops, flat.getType(), flat,
                                      {{"mode", ops.getStringAttr(mode_for(transpose.getSourceVectorType()))}});
    replace(transpose, reshaped(ops, shuffle.value(), transpose.getType().getShape()));
  }
  for (auto narrowing : ops_in<mlir::arith::TruncFOp>(function)) {
    if (!rounds_to_even && mlir::getElementTypeOrSelf(narrowing.getType()).isBF16()) round_with_integers(narrowing);
  }
  expand_math(function);
  erase_dead_ops(function);
}

}  // namespace pantile::detail::aie
