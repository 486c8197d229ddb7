// nv-insert-barriers: writes all that threads wait for as Hopper's own barriers. A ring becomes a cursor, two mbarriers
// for each stage, and TMA copies that report to them.
//
//   pantile_nv.fill %ring, %a       =>    nvvm.mbarrier.try_wait.parity %empty
//                                         nvvm.mbarrier.arrive.expect_tx %full, 16384
//                                         nvvm.cp.async.bulk.tensor.shared.cluster.global %stage, %map, %full
//   %a = pantile_nv.acquire %ring   =>    nvvm.mbarrier.try_wait.parity %full
//                                         %a = pantile_nv.view %stage
//   pantile_nv.release %ring        =>    nvvm.mbarrier.arrive %empty
#pragma once

#include <pantile/targets/nv/ring.hpp>

namespace pantile::detail::nv {

/// The blocks of a cluster that need the same matrix. Each fetches a share of its rows for all of them.
struct multicast_group {
  int size;
  scalar place;      ///< Which of them this block is.
  mlir::Value mask;  ///< A bit for the rank of each. Null if the block is alone.
};

inline bool depends_on(mlir::ValueRange values, llvm::StringRef mark) {
  return llvm::any_of(values, [&](mlir::Value value) {
    mlir::Operation* op = value.getDefiningOp();
    return op != nullptr && (op->hasAttr(mark) || depends_on(op->getOperands(), mark));
  });
}

inline multicast_group multicast_group_of(op_builder& ops, const kernel_context& kernel, fetch_op fetch) {
  const cluster_shape& cluster = kernel.plan.cluster;
  const int down = depends_on(fetch.indices(), cluster_row_mark) ? 1 : cluster.rows;
  const int across = depends_on(fetch.indices(), cluster_column_mark) ? 1 : cluster.columns;
  // A share starts where the swizzle repeats.
  if (down * across == 1 || !fetch.stack().empty() || fetch.rows() % (8 * down * across) != 0)
    return {1, number(ops, 0), {}};
  int pattern = 0;
  for (int member = 0; member < down * across; ++member)
    pattern |= 1 << ((member % down) + (member / down * cluster.rows));
  const scalar rank = block_rank(ops, kernel);
  const scalar row = rank % down;
  const scalar column = rank / cluster.rows % across;
  const scalar mask = number(ops, pattern) << (rank - row - (column * cluster.rows));
  return {down * across, row + (column * down), mask.as(ops.getI16Type())};
}

/// Starts the copies of a matrix to `offset` in the stage at the cursor: one for each panel and each 256 rows.
inline void start_copies(op_builder& ops, const kernel_context& kernel, const ring_writer& ring, fetch_op fetch,
                         int offset, mlir::Value barrier) {
  const shared_tile tile = tile_of(fetch.type(), false);
  const multicast_group group = multicast_group_of(ops, kernel, fetch);
  const int share = fetch.rows() / group.size;
  const int box_rows = share <= longest_box ? share : std::gcd(share, longest_box);
  ops.setLoc(fetch.getLoc());
  const mlir::Value map = tensor_map(kernel, fetch.tensor(), fetch.along(), box_rows, tile.panel_bytes, fetch.stack());
  const scalar first_row = group.place * share;
  const auto indices =
      llvm::map_to_vector(fetch.indices(), [&](mlir::Value index) { return scalar(ops, index).as_i32(); });
  for (int column = 0; column < tile.shape[1]; column += tile.panel_elements()) {
    for (int row = 0; row < share; row += box_rows) {
      const scalar target =
          ring.address(ops, offset + tile.byte_offset({row, column})) + (first_row * tile.panel_bytes);
      nvvm::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
          ops, as_pointer(ops, target, cluster_space), map,
          box_origin(indices, fetch.along(), first_row + row, number(ops, column)), barrier, mlir::ValueRange(),
          group.mask, mlir::Value(), nvvm::TMALoadMode::TILE, false, nullptr, mlir::Value());
    }
  }
}

inline void lower_fill(op_builder& ops, const kernel_context& kernel, const ring_writer& ring, fill_op fill) {
  const auto fetches =
      llvm::map_to_vector(fill.matrices(), [](mlir::Value matrix) { return matrix.getDefiningOp<fetch_op>(); });
  int bytes = 0;
  for (fetch_op fetch : fetches) bytes += fetch.rows() * fetch.type().columns() * fetch.type().element_bytes();
  ring.await_empty(ops);
  const mlir::Value barrier = ring.expect(ops, bytes);
  int offset = 0;
  for (fetch_op fetch : fetches)
    start_copies(ops, kernel, ring, fetch, std::exchange(offset, offset + fetch.type().bytes()), barrier);
  ring.advance(ops);
}

inline void lower_acquire(op_builder& ops, const ring_writer& ring, acquire_op acquire) {
  ring.await_full(ops);
  int offset = 0;
  for (mlir::Value matrix : acquire.getResults()) {
    const shared_type type = shared_type_of(matrix);
    matrix.replaceAllUsesWith(view(ops, type, ring.address(ops, std::exchange(offset, offset + type.bytes()))));
  }
}

inline void lower_ring(const kernel_context& kernel, ring_op declared) {
  if (!declared.has("offset")) fail("a ring has no place in shared memory; run nv-allocate-shared first");
  op_builder ops = builder_before(declared);
  const ring_writer ring(ops, kernel, declared);
  for (mlir::Operation* op : ops_in(kernel.function)) {
    if (!llvm::is_contained(op->getOperands(), declared.getResult(0))) continue;
    ops = builder_before(op);
    if (const auto fill = mlir::dyn_cast<fill_op>(op)) lower_fill(ops, kernel, ring, fill);
    if (const auto acquire = mlir::dyn_cast<acquire_op>(op)) lower_acquire(ops, ring, acquire);
    if (mlir::isa<advance_op>(op)) ring.advance(ops);
    if (mlir::isa<release_op>(op)) ring.release_previous(ops);
    if (mlir::isa<drain_op>(op)) ring.drain(ops);
    op->erase();
  }
  declared.erase();
}

inline void insert_barriers(const kernel_context& kernel) {
  for (const ring_op ring : ops_in<ring_op>(kernel.function)) lower_ring(kernel, ring);
  op_builder ops = op_builder::atBlockBegin(kernel.function->getLoc(), &body_of(kernel));
  if (auto sync = next_op<cluster_sync_op>(&body_of(kernel).front())) {
    ops.setInsertionPointAfter(sync);
    sync.erase();
    nvvm::Barrier0Op::create(ops);
    if (kernel.plan.cluster.size() > 1) {
      nvvm::ClusterArriveRelaxedOp::create(ops, ops.getUnitAttr());
      nvvm::ClusterWaitOp::create(ops, ops.getUnitAttr());
    }
  }
  // The launch may overlap the end of the kernel before it. Nothing touches global memory until that has finished.
  nvvm::GriddepcontrolOp::create(ops, nvvm::GridDepActionKind::wait);
  nvvm::GriddepcontrolOp::create(ops, nvvm::GridDepActionKind::launch_dependents);
  use_consumer_barriers(kernel);
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail::nv
