// Emits the loops, loads and stores of a core's code.
#pragma once

#include <pantile/targets/aie/dialects.hpp>
#include <pantile/targets/aie/loop_nest.hpp>

namespace pantile::detail::aie {

inline scalar index_constant(op_builder& ops, std::int64_t value) { return {ops, ops.getIndexType(), value}; }

/// A loop from 0, or just its body if that runs once.
template <class Body>
void count_to(op_builder& ops, std::int64_t end, std::int64_t step, const Body& body) {
  const scalar zero = index_constant(ops, 0);
  if (end <= step) return body(zero);
  auto loop = mlir::scf::ForOp::create(ops, zero, index_constant(ops, end), index_constant(ops, step));
  const mlir::OpBuilder::InsertionGuard guard(ops);
  ops.setInsertionPoint(loop.getBody()->getTerminator());
  body(scalar(ops, loop.getInductionVar()));
}

/// `count` neighbours: a vector, or a scalar if it is one.
inline mlir::Value load_run(op_builder& ops, mlir::Value buffer, mlir::Value address, std::int64_t count) {
  if (count == 1) return mlir::memref::LoadOp::create(ops, buffer, address);
  const mlir::Type element = mlir::getElementTypeOrSelf(buffer);
  const mlir::Value padding = mlir::arith::ConstantOp::create(ops, ops.getZeroAttr(element));
  return mlir::vector::TransferReadOp::create(ops, mlir::VectorType::get({count}, element), buffer, address, padding,
                                              llvm::ArrayRef<bool>(true));
}

inline void store_run(op_builder& ops, mlir::Value run, mlir::Value buffer, mlir::Value address) {
  if (is_tile(run)) mlir::vector::TransferWriteOp::create(ops, run, buffer, address, llvm::ArrayRef<bool>(true));
  if (!is_tile(run)) mlir::memref::StoreOp::create(ops, run, buffer, address);
}

inline mlir::Value reshaped(op_builder& ops, mlir::Value vector, llvm::ArrayRef<std::int64_t> shape) {
  return ops.createOrFold<mlir::vector::ShapeCastOp>(mlir::VectorType::get(shape, mlir::getElementTypeOrSelf(vector)),
                                                     vector);
}

inline mlir::Value flattened(op_builder& ops, mlir::Value vector) {
  return reshaped(ops, vector, vector_type_of(vector).getNumElements());
}

/// Reads a flat vector as a matrix of so many rows, and transposes that.
inline mlir::Value transposed(op_builder& ops, mlir::Value flat, std::int64_t rows) {
  const mlir::Value matrix = reshaped(ops, flat, {rows, vector_type_of(flat).getNumElements() / rows});
  return mlir::vector::TransposeOp::create(ops, matrix, llvm::ArrayRef<std::int64_t>{1, 0});
}

}  // namespace pantile::detail::aie
