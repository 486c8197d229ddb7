// Tile IR as expressions: the kinds of op that matter to fusion, and the walk from a tile back to what it is made of.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <llvm/ADT/SetVector.h>

namespace pantile::detail::loops {

/// The name of an axis. Within a kernel it means one loop.
using axis_id = llvm::StringRef;
inline constexpr axis_id no_axis;

/// The axes along which a tile has more than one element.
inline names axes_in(mlir::Value tile) { return without_name(axes_of(tile), unit_axis); }

inline bool is_load(mlir::Operation* op) { return mlir::isa_and_present<load_op, read_op, gather_op>(op); }

inline bool is_store(mlir::Operation* op) { return mlir::isa<store_op, write_op, scatter_op>(op); }

/// A matmul, a reduction or a scan.
inline bool is_reducing(mlir::Operation* op) { return mlir::isa<mma_op, reduce_op, scan_op>(op); }

inline mlir::Value through_transposes(mlir::Value tile) {
  while (auto transpose = tile.getDefiningOp<transpose_op>()) tile = transpose.source();
  return tile;
}

/// The tiles that an op reads; for a loop, what it starts from and what it yields.
inline llvm::SmallVector<mlir::Value> tile_operands(mlir::Operation* op) {
  auto tiles = llvm::filter_to_vector(op->getOperands(), is_tile);
  if (auto loop = mlir::dyn_cast<for_op>(op)) llvm::append_range(tiles, loop.getYieldedValues());
  return tiles;
}

inline mlir::Value stored_tile(mlir::Operation* store) { return tile_operands(store).back(); }

/// `roots` and every tile that they are computed from, each after those that it uses. The walk stops at the tiles for
/// which `is_leaf` holds, and at loop-carried ones.
inline llvm::SetVector<mlir::Value> expression_of(llvm::ArrayRef<mlir::Value> roots,
                                                  llvm::function_ref<bool(mlir::Value)> is_leaf) {
  llvm::SetVector<mlir::Value> ordered;
  llvm::SmallVector<mlir::Value> pending(roots);
  while (!pending.empty()) {
    const mlir::Value next = pending.back();
    const std::size_t waiting = pending.size();
    if (next.getDefiningOp() != nullptr && !ordered.contains(next) && !is_leaf(next)) {
      for (const mlir::Value operand : tile_operands(next.getDefiningOp())) {
        if (!ordered.contains(operand)) pending.push_back(operand);
      }
    }
    if (pending.size() == waiting) ordered.insert(pending.pop_back_val());
  }
  return ordered;
}

}  // namespace pantile::detail::loops
