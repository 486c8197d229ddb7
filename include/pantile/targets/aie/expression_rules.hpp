// What aie-vectorise needs of the expression behind a `pantile_aie.write`. aie-pack leaves nothing else, but another
// pass or a person may.
#pragma once

#include <pantile/targets/aie/local_memory.hpp>
#include <pantile/targets/aie/storage.hpp>

namespace pantile::detail::aie {

/// Whether its tiles are [rows, K], [K, columns] and [rows, columns], and have their sizes.
inline bool is_plain_mma(mma_op op) {
  const mma_roles roles = op.roles();
  return axes_of(op.getLhs()) == names{roles.rows, roles.depth} &&
         axes_of(op.getRhs()) == names{roles.depth, roles.columns} &&
         axes_of(op.getAcc()) == names{roles.rows, roles.columns} && tile_type_of(op.getLhs()).hasStaticShape();
}

/// A read happens where its write stands, so nothing in between may change its buffer or give it away.
inline void check_unchanged(local_read_op read, local_write_op write) {
  for (mlir::Operation* op = read->getNextNode(); op != write; op = op->getNextNode()) {
    auto other = mlir::dyn_cast_or_null<local_write_op>(op);
    const bool is_harmless = other ? other.buffer() != read.buffer()
                                   : op != nullptr && (mlir::isa<local_read_op>(op) || mlir::isMemoryEffectFree(op));
    if (!is_harmless) refuse_op(read, "this tile must be written in the same block, before its buffer can change");
  }
}

/// For a matmul that a matrix instruction computes.
inline void check_matmul_operands(local_write_op write, const instruction& unit) {
  auto matmul = write.tile().getDefiningOp<mma_op>();
  const std::array sources{narrow_source(matmul.getLhs()), narrow_source(matmul.getRhs()), matmul.getAcc()};
  const std::array strips{unit.k, unit.columns, unit.columns};
  const std::array flipped_rows{unit.rows, unit.k, 0};
  bool fits = is_plain_mma(matmul) && !is_split(matmul) && !write->hasAttr(local_write_op::band) &&
              write.number(local_write_op::start) == 0;
  for (const auto& [source, strip, rows] : llvm::zip(sources, strips, flipped_rows)) {
    auto read = source.getDefiningOp<local_read_op>();
    fits = fits && read && read.where() == tile_layout::of(tile_type_of(source).getShape(), strip) &&
           (source == matmul.getAcc() ? mlir::isZeroInteger(read.offset())
                                      : is_multiple_of(read.offset(), buffer_alignment)) &&
           llvm::is_contained({0, rows}, read.number(local_read_op::flipped));
    if (fits) check_unchanged(read, write);
  }
  const auto sum = fits ? tile_type_of(write.tile()).getShape() : llvm::ArrayRef<std::int64_t>();
  if (!fits || write.where() != tile_layout::of(sum, unit.columns) || sum[0] % unit.rows != 0 ||
      sum[1] % unit.columns != 0 || tile_type_of(matmul.getLhs()).getDimSize(1) % unit.k != 0) {
    refuse_op(matmul, "this matmul must read and write whole buffers, in strips that hold {}x{}x{} instructions",
              unit.rows, unit.k, unit.columns);
  }
}

/// A matmul or a reduction has a loop of its own, so it must be the last op of its expression.
inline bool has_loop_form(mlir::Operation* op, bool is_last) {
  if (op->getNumResults() != 1 || !is_named_tile(op->getResult(0))) return false;
  const mlir::Value tile = op->getResult(0);
  if (auto read = mlir::dyn_cast<local_read_op>(op)) return read.number(local_read_op::flipped) == 0;
  if (mlir::isa<reduce_op>(op))
    return is_last && op->getNumOperands() == 2 && tile_type_of(op->getOperand(0)).hasStaticShape();
  if (auto matmul = mlir::dyn_cast<mma_op>(op)) {
    return is_last && is_plain_mma(matmul) && mlir::getElementTypeOrSelf(matmul.getLhs()).isInteger(32) &&
           same_elements(matmul.getLhs(), matmul.getRhs());
  }
  if (mlir::SplatElementsAttr splat; mlir::matchPattern(op, mlir::m_Constant(&splat))) return true;
  const auto is_alike = [&](mlir::Value each) { return !is_tile(each) || axes_of(each) == axes_of(tile); };
  return mlir::isa<iota_op, broadcast_op, transpose_op>(op) ||
         (op->hasTrait<mlir::OpTrait::Elementwise>() && llvm::all_of(op->getOperands(), is_alike));
}

/// For anything else, which loops compute.
inline void check_expression(local_write_op write) {
  llvm::SetVector<mlir::Value> tiles;
  tiles.insert(write.tile());
  for (std::size_t next = 0; next < tiles.size(); ++next) {
    mlir::Operation* op = tiles[next].getDefiningOp();
    if (op == nullptr) refuse_op(write, "a loop of a core carries a tile in a buffer, not as a value");
    if (!has_loop_form(op, next == 0))
      refuse_op(op, "aie-vectorise cannot compute this {} element by element", op->getName().getStringRef().str());
    if (const auto read = mlir::dyn_cast<local_read_op>(op)) check_unchanged(read, write);
    tiles.insert_range(llvm::make_filter_range(op->getOperands(), is_tile));
  }
}

}  // namespace pantile::detail::aie
