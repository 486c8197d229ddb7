// Hopper's ops on whole tiles. Everything else that it needs is uniform, and is written in NVVM from the start.
#pragma once

#include <pantile/dialect/dialect.hpp>

namespace pantile::detail::nv {

/// (a, b, accumulators...) {a, b, pantile.operands}: starts a product of two tiles at i32 shared-memory addresses. The
/// attributes `a` and `b` hold each `shared_tile`'s fields. Several accumulators lie side by side along `b`.
struct wgmma_op : plain_op<wgmma_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.wgmma"; }
};

/// (accumulators...): the same tiles, once every product has finished.
struct await_op : plain_op<await_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.await"; }
};

/// (tile, tensor map, staging address, indices...) {rows, panel_bytes, buffers, deferred}: each warp stores its part
/// through TMA, in rounds that take turns among its `buffers`. `rows` is the tensor dimension that the tile's rows run
/// along. The last `deferred` rounds stay in registers until a `flush_op`.
struct store_op : plain_op<store_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.store"; }
};

/// () {all}: stores one deferred round, or all that are left.
struct flush_op : plain_op<flush_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.flush"; }
};

/// (tile, address, barrier): each warp writes its registers to the shared memory of its cluster's leading block, and
/// counts their bytes at a barrier there. Both addresses are the warp's own, in the cluster's space.
struct send_op : plain_op<send_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.send"; }
};

/// (address): the tile that `send_op` wrote there.
struct receive_op : plain_op<receive_op, false> {
  using plain_op::plain_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.receive"; }
};

class hopper_dialect : public mlir::Dialect {
 public:
  explicit hopper_dialect(mlir::MLIRContext* context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<hopper_dialect>()) {
    addOperations<wgmma_op, await_op, store_op, flush_op, send_op, receive_op>();
  }
  static llvm::StringRef getDialectNamespace() { return "pantile_nv"; }
};

}  // namespace pantile::detail::nv
