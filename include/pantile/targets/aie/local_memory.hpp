// Tiles in a core's memory: their layouts, and the two ops that stand between packing and vectorising.
#pragma once

#include <pantile/targets/aie/loop_nest.hpp>

namespace pantile::detail::aie {

/// Where each element of a tile lies in a flat buffer.
struct tile_layout {
  numbers strides;
  /// If not 0, the last axis is cut into strips of so many elements, which lie `strip_stride` apart. Any instruction's
  /// block of such a matrix is contiguous.
  std::int64_t strip = 0;
  std::int64_t strip_stride = 0;

  static tile_layout of(llvm::ArrayRef<std::int64_t> shape, std::int64_t strip) {
    if (strip > 0) return {{strip, 1}, strip, shape[0] * strip};
    tile_layout dense{numbers(shape.size(), 1)};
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

template <class Concrete, bool IsPure>
struct local_op : plain_op<Concrete, IsPure> {
  using plain_op<Concrete, IsPure>::plain_op;

  static Concrete of(op_builder& ops, mlir::TypeRange result, mlir::ValueRange operands, const tile_layout& where) {
    return Concrete::create(ops, result, operands,
                            {{"strides", ops.getDenseI64ArrayAttr(where.strides)},
                             {"strip", ops.getI64IntegerAttr(where.strip)},
                             {"strip_stride", ops.getI64IntegerAttr(where.strip_stride)}});
  }

  tile_layout where() {
    return {numbers(this->getOperation()->template getAttrOfType<mlir::DenseI64ArrayAttr>("strides").asArrayRef()),
            this->integer("strip"), this->integer("strip_stride")};
  }
};

/// (buffer, offset) -> tile. With `flipped`, each block of so many rows of a strip lies transposed.
struct read_op : local_op<read_op, true> {
  using local_op::local_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.read"; }
  static constexpr llvm::StringLiteral flipped = "flipped";

  void getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
    effects.emplace_back(mlir::MemoryEffects::Read::get());
  }
};

/// (tile, buffer, first row): with `band`, only so many rows of the tile, from that one on.
struct write_op : local_op<write_op, false> {
  using local_op::local_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.write"; }
  static constexpr llvm::StringLiteral band = "band";
};

struct local_dialect : mlir::Dialect {
  explicit local_dialect(mlir::MLIRContext* context)
      : Dialect("pantile_aie", context, mlir::TypeID::get<local_dialect>()) {
    addOperations<read_op, write_op>();
  }
  static llvm::StringRef getDialectNamespace() { return "pantile_aie"; }
};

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
