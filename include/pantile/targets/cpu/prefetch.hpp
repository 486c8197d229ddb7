// Asks for memory ahead of its use. A processor's own prefetcher follows only long runs, and stops at each page.
#pragma once

#include <pantile/targets/cpu/evaluator.hpp>

namespace pantile::detail::cpu {

/// Asks for the line at `where` of each matrix that a tile is made from, if that is contiguous `along` an axis. `where`
/// may lie outside every tensor, so a gather whose offsets come from memory is left out.
inline void prefetch_tile(kernel_frame& frame, mlir::Value tile, axis_id along, const position& where) {
  const loops::fusion_plan& fusion = frame.storage.fusion;
  const auto is_memory = [&](mlir::Value part) { return fusion.is_leaf(part) || loops::is_load(part.getDefiningOp()); };
  for (const mlir::Value part : fusion.expression(tile)) {
    mlir::Operation* op = part.getDefiningOp();
    if (fusion.is_leaf(part) || !loops::is_load(op) || axes_in(part).size() != 2 ||
        op->getBlock() != tile.getParentBlock() || contiguous_axis(op) != along)
      continue;
    auto gather = mlir::dyn_cast<gather_op>(op);
    const bool is_cheap = !gather || slope_of(gather.offsets(), along) == 1 || repeat_along(gather, along) == 2;
    if (is_cheap && (!gather || llvm::none_of(fusion.expression(gather.offsets()), is_memory)))
      frame.prefetch(evaluator(frame, where.across(along, 1)).address_of(op));
  }
}

/// In a kernel that reduces rows, asks for the next tile's. That is left to the store if it reads them again, since by
/// then the present ones are in the cache and memory would be idle.
inline void prefetch_next_rows(kernel_frame& frame, mlir::Value tile, const position& where, bool is_store) {
  if (where.mask) return;
  const storage_plan& storage = frame.storage;
  if (!storage.matmuls.empty() || llvm::none_of(storage.fusion.nests(), llvm::IsaPred<reduce_op>)) return;
  for (const mlir::Value part : storage.fusion.expression(tile)) {
    auto read = storage.fusion.is_leaf(part) ? nullptr : part.getDefiningOp<read_op>();
    if (!read || contiguous_axis(read) != where.along || read->getBlock() != tile.getParentBlock()) continue;
    if (!is_store && !read.transfer().tensor().hasOneUse()) continue;
    const names shape = axes_of(read.transfer().tensor());
    if (shape.size() < 2 || !strides_of(read.transfer().tensor()).empty()) continue;
    const access place = frame.locate(read.transfer(), where);
    const std::int64_t rows = element_count(part.getType()) / storage.size_of(where.along);
    frame.prefetch(frame.advance(place.pointer, place.type, frame.extent(shape.back()) * rows));
  }
}

}  // namespace pantile::detail::cpu
