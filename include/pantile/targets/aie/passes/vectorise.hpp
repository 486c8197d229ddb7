// aie-vectorise: turns each write of a tile into loops over vectors.
//
//   %x = pantile_aie.read %in[0] strides [1] : memref<64xf32>, tensor<64xf32, #N>
//   %y = arith.addf %x, %x : tensor<64xf32, #N>
//   pantile_aie.write %y[0], %out strides [1] : tensor<64xf32, #N>, memref<64xf32>
//
// becomes
//
//   scf.for %i = 0 to 64 step 16 {
//     %x = vector.transfer_read %in[%i] : memref<64xf32>, vector<16xf32>
//     %y = arith.addf %x, %x : vector<16xf32>
//     vector.transfer_write %y, %out[%i]
//   }
//
// A matmul becomes loops over contractions of the size of one instruction.
#pragma once

#include <pantile/targets/aie/expression_rules.hpp>
#include <pantile/targets/aie/passes/vector_loops.hpp>

namespace pantile::detail::aie {

/// left[m][k] * right[k][n] + sum[m][n]
inline mlir::Value contract(op_builder& ops, mlir::Value left, mlir::Value right, mlir::Value sum) {
  using enum mlir::vector::IteratorType;
  const mlir::AffineExpr m = ops.getAffineDimExpr(0);
  const mlir::AffineExpr n = ops.getAffineDimExpr(1);
  const mlir::AffineExpr k = ops.getAffineDimExpr(2);
  return mlir::vector::ContractionOp::create(ops, left, right, sum, {{m, k}, {k, n}, {m, n}},
                                             {parallel, parallel, reduction});
}

/// Loops over blocks of sums that stay in the accumulators for the tile's whole K. A block is 16 rows by two
/// instructions, which fills most of the accumulators and leaves each load at least two uses.
class matmul_writer {
 public:
  matmul_writer(local_write_op write, const instruction& unit)
      : write_(write), matmul_(write.getOperand(0).getDefiningOp()), unit_(unit), ops_(builder_before(write)) {}

  void run() {
    const auto shape = tile_type_of(matmul_->getResult(0)).getShape();
    count_to(ops_, shape[1], 2 * unit_.columns, [&](scalar column) {
      count_to(ops_, shape[0], matmul_side, [&](scalar row) { emit_block(row, column); });
    });
    write_->erase();
  }

 private:
  /// `column` starts a strip.
  static scalar address_in(local_read_op matrix, scalar row, scalar column) {
    const tile_layout where = matrix.where();
    return (row * where.strip) + (column * (where.strip_stride / where.strip));
  }

  local_read_op source_of(unsigned operand) {
    return narrow_source(matmul_->getOperand(operand)).getDefiningOp<local_read_op>();
  }

  mlir::Value load(unsigned operand, scalar row, scalar column, std::int64_t rows, std::int64_t columns) {
    local_read_op source = source_of(operand);
    const mlir::Value flat = load_run(ops_, source.getOperand(0), address_in(source, row, column), rows * columns);
    const mlir::Value block = source.number(local_read_op::flipped) > 0 ? transposed(ops_, flat, columns)
                                                                        : reshaped(ops_, flat, {rows, columns});
    mlir::Operation* widening = matmul_->getOperand(operand).getDefiningOp();
    if (widening == source) return block;
    mlir::Operation* copy = ops_.clone(*widening);
    copy->setOperand(0, block);
    copy->getResult(0).setType(vector_type_of(block).clone(mlir::getElementTypeOrSelf(widening->getResult(0))));
    return copy->getResult(0);
  }

  void emit_block(scalar first_row, scalar first_column) {
    llvm::SmallVector<scalar> rows;
    for (int row = 0; row < matmul_side; row += unit_.rows) rows.push_back(first_row + row);
    const std::array columns{first_column, first_column + unit_.columns};
    llvm::SmallVector<mlir::Value> sums;
    for (const scalar& row : rows) {
      for (const scalar& column : columns) sums.push_back(load(2, row, column, unit_.rows, unit_.columns));
    }
    auto loop = mlir::scf::ForOp::create(ops_, index_constant(ops_, 0),
                                         index_constant(ops_, tile_type_of(matmul_->getOperand(0)).getDimSize(1)),
                                         index_constant(ops_, unit_.k), sums);
    ops_.setInsertionPointToStart(loop.getBody());
    const scalar k(ops_, loop.getInductionVar());
    const auto rights =
        llvm::map_to_vector(columns, [&](scalar column) { return load(1, k, column, unit_.k, unit_.columns); });
    sums.clear();
    for (const scalar& row : rows) {
      const mlir::Value left = load(0, row, k, unit_.rows, unit_.k);
      for (const mlir::Value right : rights) {
        sums.push_back(contract(ops_, left, right, loop.getRegionIterArg(sums.size())));
      }
    }
    mlir::scf::YieldOp::create(ops_, sums);
    ops_.setInsertionPointAfter(loop);
    for (const auto& [number, sum] : llvm::enumerate(loop.getResults()))
      store_run(ops_, flattened(ops_, sum), write_.getOperand(1),
                address_in(source_of(2), rows[number / 2], columns.at(number % 2)));
  }

  local_write_op write_;
  mlir::Operation* matmul_;
  instruction unit_;
  op_builder ops_;
};

inline void vectorise(mlir::func::FuncOp function, const machine& device) {
  const auto instruction_for = [&](local_write_op write) {
    const auto matmul = write.tile().getDefiningOp<mma_op>();
    return matmul ? instruction_of(matmul, device) : std::nullopt;
  };
  const std::vector<local_write_op> writes = ops_in<local_write_op>(function);
  for (const local_write_op write : writes) {
    const auto unit = instruction_for(write);
    unit ? check_matmul_operands(write, *unit) : check_expression(write);
  }
  for (const local_write_op write : writes) {
    const auto unit = instruction_for(write);
    unit ? matmul_writer(write, *unit).run() : loop_writer(write).run();
  }
  erase_dead_ops(function);
  for (mlir::Operation* op : ops_in(function)) {
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<mlir::TensorType>))
      refuse_op(op, "a core computes a tile only for a pantile_aie.write, and this one has another use");
  }
}

}  // namespace pantile::detail::aie
