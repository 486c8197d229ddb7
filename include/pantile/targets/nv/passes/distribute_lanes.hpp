// nv-distribute-lanes: rewrites a kernel on tiles as the code of one thread. Hopper's tile ops become wgmma, stmatrix
// and TMA instructions.
//
//   %sum = pantile_nv.wgmma %a, %b, %acc    =>    nvvm.wgmma.fence.aligned
//                                                 %0 = nvvm.wgmma.mma_async %a0, %b0, %acc     for each 32 bytes of K
//   pantile_nv.store %tile, %map[%m, %n]    =>    nvvm.stmatrix %buffer, %registers            for each round
//                                                 nvvm.cp.async.bulk.tensor.global.shared.cta %map, %buffer
#pragma once

#include <pantile/simt/passes/distribute.hpp>
#include <pantile/targets/nv/lane_stores.hpp>
#include <pantile/targets/nv/lane_wgmma.hpp>

namespace pantile::detail::nv {

class lane_distributor final : public distributor {
 public:
  explicit lane_distributor(const kernel_context& kernel) : distributor(kernel) {
    for (staged_store_op store : ops_in<staged_store_op>(kernel.function)) {
      if (store.deferred() > 0) deferred_.emplace(code_, store);
    }
  }

 protected:
  bool lower_for_target(mlir::Operation* op) override {
    if (auto matrix = mlir::dyn_cast<view_op>(op)) {
      code_.scalars.map(op->getResult(0), code_.mapped(matrix.address()).value());
    } else if (const auto matmul = mlir::dyn_cast<wgmma_op>(op)) {
      wgmma_writer(code_, matmul).write();
    } else if (const auto wait = mlir::dyn_cast<await_op>(op)) {
      lower_await(wait);
    } else if (auto read = mlir::dyn_cast<read_matrix_op>(op)) {
      memory_.load_matrix(read.getResult(0), tile_of(read.type(), false).arrangement(),
                          as_pointer(ops_, code_.mapped(read.getOperand(0))));
      unfinished_reads_.push_back(read.getResult(0));
    } else if (mlir::isa<any_op>(op)) {
      fragment& mask = code_.of(op->getOperand(0));
      // Rows past a tensor's edge may hold anything. For those either way will do, but they must not hide the others.
      const auto flag = [&](int slot) { return mlir::LLVM::FreezeOp::create(ops_, mask.element(slot)).getResult(); };
      scalar any(ops_, flag(0));
      for (int slot = 1; slot < mask.size(); ++slot) any = any | flag(slot);
      code_.scalars.map(op->getResult(0), any.value());
    } else if (mlir::isa<nvvm::SyncWarpOp>(op)) {
      for (const mlir::Value tile : std::exchange(unfinished_reads_, {})) code_.of(tile).force();
      return false;
    } else if (const auto store = mlir::dyn_cast<staged_store_op>(op)) {
      deferred_ ? deferred_->store() : store_writer(code_, store).store();
    } else if (mlir::isa<flush_op>(op)) {
      if (deferred_) deferred_->flush(op->hasAttr("all"));
    } else if (const auto send = mlir::dyn_cast<send_op>(op)) {
      lower_send(send);
    } else if (const auto receive = mlir::dyn_cast<receive_op>(op)) {
      lower_receive(receive);
    } else if (mlir::isa<hopper_dialect>(op->getDialect())) {
      fail("{} is left; run nv-insert-barriers first", op->getName().getStringRef().str());
    } else {
      return false;
    }
    return true;
  }

 private:
  void lower_await(await_op op) {
    nvvm::WgmmaWaitGroupSyncOp::create(ops_, op.pending());
    for (const auto& [early, finished] : llvm::zip(op->getOperands(), op->getResults())) {
      fragment& values = code_.define(finished);
      for (int slot = 0; slot < values.size(); ++slot)
        values.set_piece(slot, pinned(ops_, code_.of(early).element(slot)));
      auto loop = early.getDefiningOp<mlir::scf::ForOp>();
      const bool starts_at_zero = loop && is_zero(loop.getTiedLoopInit(mlir::cast<mlir::OpResult>(early))->get());
      if (!starts_at_zero && !is_carried_round(early)) keep_alive(values);
    }
  }

  /// Whether a loop's every step adds to the same registers, and so reads all that the step before left there.
  static bool is_carried_round(mlir::Value sum) {
    auto matmul = sum.getDefiningOp<wgmma_op>();
    mlir::Operation* wait = *sum.user_begin();
    if (!matmul || !wait->hasOneUse() || !mlir::isa<mlir::scf::ForOp>(wait->getParentOp()) ||
        *wait->user_begin() != wait->getBlock()->getTerminator())
      return false;
    while (auto earlier = matmul.accumulators().front().getDefiningOp<wgmma_op>()) matmul = earlier;
    mlir::Value next = wait->getBlock()->getArgument(wait->use_begin()->getOperandNumber() + 1);
    while (next.hasOneUse() && mlir::isa<mlir::arith::MulFOp>(*next.user_begin()))
      next = next.user_begin()->getResult(0);
    return next.hasOneUse() && llvm::equal(matmul.accumulators(), mlir::ValueRange(next));
  }

  /// ptxas 13.0 forgets that wgmma overwrites the registers of results that nothing reads, and keeps the values that
  /// they started from there. So every result is read, in a branch that it cannot tell is never taken.
  void keep_alive(fragment& values) {
    only_if(ops_, code_.number(1).below(nvvm::GridDimYOp::create(ops_, ops_.getI32Type()).getResult()), [&] {
      for (int slot = 0; slot < values.size(); ++slot) {
        mlir::LLVM::StoreOp::create(ops_, values.element(slot), as_pointer(ops_, shared_address(ops_, code_.kernel, 0)),
                                    4, true);
      }
    });
  }

  /// Sums travel four registers at a time, lane after lane.
  static constexpr int vector_width = 4;
  static constexpr int vector_bytes = 4 * vector_width;

  void lower_send(send_op op) {
    fragment& values = code_.of(op.tile());
    const auto address_in = [&](mlir::Value pointer) {
      return scalar(ops_, mlir::LLVM::PtrToIntOp::create(ops_, ops_.getI32Type(), code_.mapped(pointer).value()));
    };
    const scalar start = address_in(op.target()) + (code_.lane * vector_bytes);
    const scalar barrier = address_in(op.barrier());
    for (int slot = 0; slot < values.size(); slot += vector_width) {
      llvm::SmallVector<mlir::Value> operands{start + (slot * 4 * lanes), barrier};
      for (int each = slot; each < slot + vector_width; ++each) {
        operands.push_back(ops_.createOrFold<mlir::LLVM::BitcastOp>(ops_.getI32Type(), values.element(each)));
      }
      // The NVVM dialect has no op for it.
      mlir::LLVM::InlineAsmOp::create(
          ops_, mlir::Type(), operands,
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [$0], {$2, $3, $4, $5}, [$1];",
          "r,r,r,r,r,r,~{memory}", true, false, mlir::LLVM::TailCallKind::None, nullptr, nullptr);
    }
  }

  void lower_receive(receive_op op) {
    const scalar start = code_.mapped(op.address()) + (code_.lane * vector_bytes);
    const auto type = mlir::VectorType::get(vector_width, mlir::getElementTypeOrSelf(op->getResult(0)));
    code_.define(op->getResult(0), [this, start, type](fragment& values, int slot) {
      const int first = slot - (slot % vector_width);
      values.set_piece(
          first, mlir::LLVM::LoadOp::create(ops_, type, as_pointer(ops_, start + (first * 4 * lanes)), vector_bytes));
    });
  }

  llvm::SmallVector<mlir::Value> unfinished_reads_;
  std::optional<store_writer> deferred_;  ///< A kernel that defers has only this store.
};

}  // namespace pantile::detail::nv
