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
      lower_wgmma(matmul);
    } else if (mlir::isa<await_op>(op)) {
      lower_await(op);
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
  /// wgmma uses its registers after it is issued. An empty asm keeps LLVM from moving their other uses across it.
  mlir::Value pinned(mlir::Value value) {
    return mlir::LLVM::InlineAsmOp::create(ops_, value.getType(), value, "",
                                           value.getType().isFloat() ? "=f,0" : "=r,0", true, false,
                                           mlir::LLVM::TailCallKind::None, nullptr, nullptr)
        .getResult(0);
  }

  static nvvm::WGMMATypes wgmma_type(wgmma_op op, int which) {
    using enum nvvm::WGMMATypes;
    const mlir::Type type = op.type_of(which).element_type();
    return type.isF16() ? f16 : type.isBF16() ? bf16 : type.isF32() ? tf32 : op.is_unsigned(which) ? u8 : s8;
  }

  void lower_wgmma(wgmma_op op) {
    const layout held = layout_of(op->getResult(0));
    const int slots = held.size(axis::slot);
    const auto accumulators = static_cast<int>(op->getNumResults());
    std::array tiles{tile_of(op.type_of(0), op.is_transposed(0)), tile_of(op.type_of(1), op.is_transposed(1))};
    tiles[1].shape[1] *= accumulators;
    const int k_step = 32 / tiles[0].element_bytes;
    const int all_columns = held.without(axis::subgroup).extent(1) * accumulators;
    const int columns = all_columns <= widest_wgmma ? all_columns : std::gcd(all_columns, widest_wgmma);
    const auto origin = emit_offset(ops_, held, axis::subgroup, code_.subgroup / warps_per_group * warps_per_group);
    // Descriptors differ only in their address, so the rest is added as a constant.
    llvm::SmallVector<scalar, 2> bases;
    for (const int which : {0, 1}) {
      llvm::SmallVector<scalar> corner(2, code_.number(0));
      corner[which] = origin[which];
      const scalar own = emit_address(tiles.at(which).arrangement(false), corner) * tiles.at(which).element_bytes;
      bases.push_back(((code_.mapped(op->getOperand(which)) + own) & 0x3ffff) >> 4);
    }
    const auto descriptor = [&](int which, const coordinates& element) {
      return (bases[which] + (tiles.at(which).byte_offset(element) / 16)).as_i64() |
             tiles.at(which).descriptor(1 - which);
    };
    const int count = columns / 2;
    const auto registers = mlir::LLVM::LLVMStructType::getLiteral(
        ops_.getContext(), llvm::SmallVector<mlir::Type>(count, mlir::getElementTypeOrSelf(op->getResult(0))));
    llvm::SmallVector<mlir::Value> sums;
    for (int slot = 0; slot < slots * accumulators; ++slot) {
      const mlir::Value start = code_.of(op.accumulators()[slot / slots]).element(slot % slots);
      if (slot % count == 0) sums.push_back(mlir::LLVM::PoisonOp::create(ops_, registers));
      sums.back() = mlir::LLVM::InsertValueOp::create(ops_, sums.back(), pinned(start), slot % count);
    }
    nvvm::WgmmaFenceAlignedOp::create(ops_);
    const auto order = [&](int which) {
      return tiles.at(which).contiguous == 1 ? nvvm::MMALayout::row : nvvm::MMALayout::col;
    };
    for (int step = 0; step < tiles[0].shape[1]; step += k_step) {
      for (auto [number, sum] : llvm::enumerate(sums)) {
        const coordinates corner = held.offset(axis::slot, static_cast<int>(number) * count);
        sum = nvvm::WgmmaMmaAsyncOp::create(
            ops_, registers, sum, descriptor(0, {corner[0], step}), descriptor(1, {step, corner[1]}),
            nvvm::MMAShapeAttr::get(ops_.getContext(), warp_rows * warps_per_group, columns, k_step), wgmma_type(op, 0),
            wgmma_type(op, 1), op.type_of(0).element_type().isFloat() ? nvvm::WGMMATypes::f32 : nvvm::WGMMATypes::s32,
            nvvm::WGMMAScaleOut::one, nvvm::WGMMAScaleIn::one, nvvm::WGMMAScaleIn::one, order(0), order(1), nullptr);
      }
    }
    for (const mlir::Value result : op->getResults()) code_.define(result);
    for (int slot = 0; slot < slots * accumulators; ++slot) {
      code_.of(op->getResult(slot / slots))
          .set_piece(slot % slots, mlir::LLVM::ExtractValueOp::create(ops_, sums[slot / count], slot % count));
    }
  }

  void lower_await(mlir::Operation* op) {
    nvvm::WgmmaWaitGroupSyncOp::create(ops_, 0);
    for (const auto& [early, finished] : llvm::zip(op->getOperands(), op->getResults())) {
      fragment& values = code_.define(finished);
      for (int slot = 0; slot < values.size(); ++slot) values.set_piece(slot, pinned(code_.of(early).element(slot)));
      auto loop = early.getDefiningOp<mlir::scf::ForOp>();
      if (!loop || !is_zero(loop.getTiedLoopInit(mlir::cast<mlir::OpResult>(early))->get())) keep_alive(values);
    }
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

  std::optional<store_writer> deferred_;  ///< A kernel that defers has only this store.
};

}  // namespace pantile::detail::nv
