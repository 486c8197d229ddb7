// The kernel IR has no tile sizes, so the interpreter runs a copy that has some. They are odd ones that no planner
// chooses, and so every check also compares two different tilings of the kernel.
#pragma once

#include <pantile/check/bounds/scalar_ops.hpp>
#include <pantile/transforms/build_tile_ir.hpp>
#include <pantile/transforms/check_tiling.hpp>
#include <pantile/transforms/summarise.hpp>

#include <mlir/Analysis/SliceAnalysis.h>

namespace pantile::detail::checking {

inline extents odd_tile_sizes(const kernel_summary& kernel) {
  constexpr std::int64_t matrix_side = 43;
  constexpr std::int64_t contiguous_side = 37;
  constexpr std::int64_t other_side = 3;
  extents tile;
  const auto set = [&](const loop_summary& loop, std::int64_t size) {
    tile.set(loop.dimension, loop.extent == dynamic ? size : std::min(size, std::max<std::int64_t>(loop.extent, 2)));
  };
  const auto& fastest = std::ranges::max_element(kernel.loops, {}, &loop_summary::contiguous_accesses);
  for (const loop_summary& loop : kernel.loops) {
    set(loop, &loop == &*fastest ? contiguous_side : other_side);
    for (const product_summary& product : kernel.products) {
      if (llvm::is_contained({product.rows, product.columns, product.depth}, loop.dimension)) set(loop, matrix_side);
      if (llvm::is_contained(product.outer, loop.dimension)) set(loop, 1);
    }
  }
  return tile;
}

/// An online softmax narrows exp(x - the largest so far), and what is the largest so far depends on the tile size.
inline void mark_narrowings(for_op loop) {
  if (!loop.is_range() || loop.is_whole()) return;
  const mlir::ForwardSliceOptions inside([&](mlir::Operation* op) { return loop->isProperAncestor(op); });
  llvm::SetVector<mlir::Operation*> varying;
  for (const mlir::Value carried : loop.getRegionIterArgs()) mlir::getForwardSlice(carried, &varying, inside);
  for (const scan_op scan : ops_in<scan_op>(loop))
    mlir::getForwardSlice(static_cast<mlir::Operation*>(scan), &varying, inside);
  for (reduce_op reduction : ops_in<reduce_op>(loop)) {
    if (reduction.axis() == loop.axis()) mlir::getForwardSlice(reduction.getOperation(), &varying, inside);
  }
  for (mlir::Operation* op : varying) {
    if (mlir::isa<mlir::arith::TruncFOp>(op))
      op->setAttr(bounds::varies_with_tiles, mlir::UnitAttr::get(op->getContext()));
  }
}

inline mlir::OwningOpRef<mlir::Operation*> tiled_for_checking(mlir::Operation* module) {
  mlir::OwningOpRef<mlir::Operation*> copy = module->clone();
  program_op program = find_program(*copy);
  for (const kernel_op kernel : program.kernels()) {
    const kernel_summary summary = summarise(kernel);
    extents tile = odd_tile_sizes(summary);
    // Such a loop is accepted only if one tile holds its whole dimension.
    for (const loop_summary& loop : summary.loops) {
      if (!loop.is_parallel && loop.extent != dynamic && depends_on_tiles(kernel, loop.dimension))
        tile.set(loop.dimension, loop.extent);
    }
    for (const named_size& entry : summary.whole) tile.set(entry.name(), std::max<std::int64_t>(entry.size, 2));
    for (const std::string& dimension : summary.single) tile.set(dimension, 1);
    for (const for_op loop : ops_in<for_op>(kernel)) mark_narrowings(loop);
    write_record(kernel, "tile", tile);
    kernel->removeAttr("stacked");
    build_tile_ir(kernel, program);
  }
  return copy;
}

}  // namespace pantile::detail::checking
