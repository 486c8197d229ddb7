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
/// instructions, which fills most of the accumulators and leaves each load at least two uses. What is left at the
/// tile's edges gets smaller blocks.
class matmul_writer {
 public:
  /// If `may_unroll`, the core's program has room for a short loop along K in full. If it `is_crowded`, it has room for
  /// only one instruction in a block.
  matmul_writer(local_write_op write, const instruction& unit, bool may_unroll, bool is_crowded)
      : write_(write),
        matmul_(write.getOperand(0).getDefiningOp()),
        unit_(unit),
        ops_(builder_before(write)),
        may_unroll_(may_unroll),
        is_crowded_(is_crowded) {}

  void run() {
    const std::int64_t block_rows = is_crowded_ ? unit_.rows : 16;
    const auto shape = tile_type_of(matmul_->getResult(0)).getShape();
    for_each_block(shape[1], (is_crowded_ ? 1 : 2) * std::int64_t{unit_.columns}, unit_.columns,
                   [&](llvm::ArrayRef<scalar> columns) {
                     for_each_block(shape[0], block_rows, unit_.rows,
                                    [&](llvm::ArrayRef<scalar> rows) { emit_block(rows, columns); });
                   });
    write_->erase();
  }

 private:
  /// Gives `visit` where each instruction of a block starts, for a loop over whole blocks and then for the rest.
  void for_each_block(std::int64_t size, std::int64_t block, std::int64_t step,
                      llvm::function_ref<void(llvm::ArrayRef<scalar>)> visit) {
    const auto visit_from = [&](scalar first, std::int64_t count) {
      llvm::SmallVector<scalar> starts;
      for (std::int64_t offset = 0; offset < count; offset += step) starts.push_back(first + offset);
      if (count > 0) visit(starts);
    };
    const std::int64_t whole = size - (size % block);
    if (whole > 0) count_to(ops_, whole, block, [&](scalar first) { visit_from(first, block); });
    visit_from(index_constant(ops_, whole), size - whole);
  }

  /// `column` starts a strip.
  static scalar address_in(local_read_op matrix, scalar row, scalar column) {
    const tile_layout where = matrix.where();
    return (row * where.strip) + (column * (where.strip_stride / where.strip)) + matrix.offset();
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

  void emit_block(llvm::ArrayRef<scalar> rows, llvm::ArrayRef<scalar> columns) {
    constexpr std::size_t least_worth_unrolling = 4;
    loops::registers sums;
    for (const scalar& row : rows) {
      for (const scalar& column : columns) sums.push_back(load(2, row, column, unit_.rows, unit_.columns));
    }
    const auto step = [&](scalar k, const loops::registers& before) {
      const auto rights =
          llvm::map_to_vector(columns, [&](scalar column) { return load(1, k, column, unit_.k, unit_.columns); });
      loops::registers after;
      for (const scalar& row : rows) {
        const mlir::Value left = load(0, row, k, unit_.rows, unit_.k);
        for (const mlir::Value right : rights) after.push_back(contract(ops_, left, right, before[after.size()]));
      }
      return after;
    };
    const std::int64_t depth = tile_type_of(matmul_->getOperand(0)).getDimSize(1);
    if (may_unroll_ && depth / unit_.k <= most_unrolled_steps && sums.size() >= least_worth_unrolling) {
      for (std::int64_t k = 0; k < depth; k += unit_.k) sums = step(index_constant(ops_, k), sums);
    } else {
      sums = loops::emit_loop(ops_, index_constant(ops_, 0), index_constant(ops_, depth), unit_.k, sums, step);
    }
    for (const auto& [number, sum] : llvm::enumerate(sums)) {
      store_run(ops_, flattened(ops_, sum), write_.getOperand(1),
                address_in(source_of(2), rows[number / columns.size()], columns[number % columns.size()]));
    }
  }

  local_write_op write_;
  mlir::Operation* matmul_;
  instruction unit_;
  op_builder ops_;
  bool may_unroll_;
  bool is_crowded_;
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
  const bool may_unroll = has_room_to_unroll(function);
  // Each operand that is cut into bf16 parts takes several loops, which write at a `start`.
  constexpr int planes_of_one_matmul = 8;
  const bool is_crowded = llvm::count_if(writes, [](local_write_op each) {
                            return each->hasAttr(local_write_op::start);
                          }) > planes_of_one_matmul;
  for (const local_write_op write : writes) {
    const auto unit = instruction_for(write);
    unit ? matmul_writer(write, *unit, may_unroll, is_crowded).run() : loop_writer(write).run();
  }
  erase_dead_ops(function);
  for (mlir::Operation* op : ops_in(function)) {
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<mlir::TensorType>))
      refuse_op(op, "a core computes a tile only for a pantile_aie.write, and this one has another use");
  }
}

}  // namespace pantile::detail::aie
