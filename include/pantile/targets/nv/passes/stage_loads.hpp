// nv-stage-loads: has TMA bring what the lanes read in a loop of matmuls, such as weights that they widen or the
// operands of plain multiply-adds. It then arrives ahead of its use, in whole lines.
//
//   %w = read %weights[%n, %k]      =>    %0 = pantile_nv.fetch %weights[%n, %k]
//                                         %w = pantile_nv.read %0
#pragma once

#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/passes/stage_stores.hpp>

namespace pantile::detail::nv {

inline bool is_in_loop_of_matmuls(const kernel_context& kernel, mlir::Operation* op) {
  mlir::Operation* loop = op->getParentOp();
  return mlir::isa<mlir::scf::ForOp>(loop) && (!kernel.info.persistent || loop->getParentOp() != kernel.function) &&
         has_known_trips(op) && llvm::any_of(*op->getBlock(), llvm::IsaPred<wgmma_op, mma_op>);
}

/// It takes only as much shared memory as leaves room for `stages`.
inline void stage_loads(const kernel_context& kernel, int stages) {
  constexpr int narrowest_panel = 32;
  constexpr int swizzled_rows = 8;
  int room = (room_for_rings(kernel) / stages) - fetched_bytes(kernel.function);
  for (auto op : ops_in<read_op>(kernel.function)) {
    const transfer_view read = op.transfer();
    if (is_eager(op) || !is_in_loop_of_matmuls(kernel, op) || !suits_tma(read)) continue;
    const layout& held = layout_of(op);
    const int columns = held.extent(1) / read.repeat();
    const shared_tile tile{
        {held.extent(0), columns}, 1, element_bytes(op), std::gcd(widest_panel, columns * element_bytes(op))};
    if (columns == 0 || tile.panel_bytes < narrowest_panel || tile.lines() % swizzled_rows != 0 || tile.bytes() > room)
      continue;
    room -= tile.bytes();
    op_builder ops = builder_before(op);
    const mlir::Value matrix = fetch_for(ops, read, stored_type(tile, op.getType().getElementType()), tile.lines());
    replace(op, read_matrix_op::create(ops, op.getType(), matrix)->getResults());
  }
}

}  // namespace pantile::detail::nv
