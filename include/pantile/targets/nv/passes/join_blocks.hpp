// nv-join-blocks: runs a workgroup that is too large for one block on the blocks of a cluster, so that a long row stays
// in registers. Each block keeps a copy of all that passes through shared memory, which is a few partial results.
//
//   %warp = gpu.subgroup_id               %warp = gpu.subgroup_id + 16 * %rank
//   llvm.store %part, %shared       =>    llvm.store %part, nvvm.mapa(%shared, 0)     and so on, for each block
//   nvvm.barrier                          nvvm.cluster.arrive
//                                         nvvm.cluster.wait
#pragma once

#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

inline bool is_shared_store(mlir::Operation* op) {
  auto store = mlir::dyn_cast<mlir::LLVM::StoreOp>(op);
  return store && store.getAddr().getType().getAddressSpace() == shared_space;
}

inline void join_blocks(const kernel_context& kernel) {
  const int blocks = kernel.plan.workgroups;
  if (blocks == 1) return;
  kernel.info.cluster = blocks;
  kernel.info.threads /= blocks;
  mlir::Operation* first_exchange = nullptr;
  for (mlir::Operation* op : ops_in(kernel.function)) {
    op_builder ops = builder_before(op);
    const auto block = [&] { return scalar(ops, mlir::gpu::BlockIdOp::create(ops, mlir::gpu::Dimension::x)); };
    if (first_exchange == nullptr && (is_shared_store(op) || mlir::isa<nvvm::BarrierOp>(op))) {
      // No block's memory may be written before that block has started.
      first_exchange = body_of(kernel).findAncestorOpInBlock(*op);
      op_builder outer = builder_before(first_exchange);
      nvvm::ClusterWaitOp::create(outer, outer.getUnitAttr());
      outer.setInsertionPointToStart(&body_of(kernel));
      nvvm::ClusterArriveRelaxedOp::create(outer, outer.getUnitAttr());
    }
    if (mlir::isa<mlir::gpu::BlockIdOp>(op)) {
      replace(op, (block().as_i32() / blocks).as_index().value());
    } else if (mlir::isa<mlir::gpu::SubgroupIdOp>(op)) {
      const scalar earlier = block().as_i32() % blocks * (kernel.plan.subgroups / blocks);
      replace(op, (warp_id(ops) + earlier).as_index().value());
    } else if (mlir::isa<nvvm::BarrierOp>(op)) {
      nvvm::ClusterArriveOp::create(ops, ops.getUnitAttr());
      nvvm::ClusterWaitOp::create(ops, ops.getUnitAttr());
      op->erase();
    } else if (is_shared_store(op)) {
      const auto remote = mlir::LLVM::LLVMPointerType::get(ops.getContext(), cluster_space);
      for (int rank = 0; rank < blocks; ++rank) {
        const mlir::Value target = nvvm::MapaOp::create(ops, remote, op->getOperand(1), number(ops, rank));
        ops.clone(*op)->setOperand(1, target);
      }
      op->erase();
    }
  }
}

}  // namespace pantile::detail::nv
