// A warp's side of `staged_store_op` and `flush_op`: registers to a staging buffer, and from there by TMA. A warp needs
// no barrier but its own.
#pragma once

#include <pantile/simt/lane_memory.hpp>
#include <pantile/targets/nv/dialect.hpp>
#include <pantile/targets/nv/passes/stage_stores.hpp>

namespace pantile::detail::nv {

class store_writer {
 public:
  /// Declares the variables of the deferred rounds, so for a store that has some, make it at the kernel's start.
  store_writer(lane_program& code, staged_store_op store)
      : code_(code),
        ops_(code.ops),
        store_(store),
        held_(layout_of(store.tile())),
        panel_{{warp_rows, store.swizzle() / element_bytes(store.tile())},
               1,
               element_bytes(store.tile()),
               store.swizzle()},
        rounds_(rounds_of(store)),
        immediate_(static_cast<int>(rounds_.size()) - store.deferred()) {
    if (!store.has("offset")) fail("a store has no buffers in shared memory; run nv-allocate-shared first");
    if (immediate_ < 0) fail("a store defers {} rounds, and has {}", store.deferred(), rounds_.size());
    if (store.deferred() == 0) return;
    const auto variable = [&](mlir::Type type) {
      return thread_variable(ops_, mlir::LLVM::PoisonOp::create(ops_, type));
    };
    next_round_.emplace(ops_, code_.number(std::ssize(rounds_)));
    for (std::size_t index = 0; index < store.indices().size(); ++index)
      kept_indices_.push_back(variable(ops_.getI32Type()));
    for (int slot = rounds_[immediate_].first_slot; slot < held_.size(axis::slot); slot += 2) {
      kept_pairs_.push_back(variable(ops_.getIntegerType(16 * panel_.element_bytes)));
    }
  }

  void store() {
    fragment& values = code_.of(store_.tile());
    const auto pair_at = [&](int slot) -> mlir::Value {
      return mlir::LLVM::BitcastOp::create(ops_, ops_.getIntegerType(16 * panel_.element_bytes), values.piece(slot, 2));
    };
    const auto indices = llvm::map_to_vector(store_.indices(), [&](mlir::Value index) { return code_.mapped(index); });
    for (int round = 0; round < immediate_; ++round) write_round(round, indices, pair_at);
    if (!next_round_) return;
    for (const auto& [variable, index] : llvm::zip(kept_indices_, indices)) variable.write(ops_, index);
    for (const auto& [number, variable] : llvm::enumerate(kept_pairs_)) {
      variable.write(ops_, pair_at(rounds_[immediate_].first_slot + (2 * static_cast<int>(number))));
    }
    next_round_->write(ops_, code_.number(immediate_));
  }

  /// Registers cannot be indexed, so each round has a branch of its own.
  void flush(bool takes_all) {
    const scalar next = next_round_->read(ops_);
    only_if(ops_, next.below(rounds_.size()), [&] {
      const auto indices =
          llvm::map_to_vector(kept_indices_, [&](const thread_variable& index) { return index.read(ops_); });
      const auto pair_at = [&](int slot) -> mlir::Value {
        return kept_pairs_[(slot - rounds_[immediate_].first_slot) / 2].read(ops_);
      };
      for (int round = immediate_; round < std::ssize(rounds_); ++round) {
        only_if(ops_, takes_all ? next.below(round + 1) : next.equals(round),
                [&] { write_round(round, indices, pair_at); });
      }
      next_round_->write(ops_, takes_all ? code_.number(std::ssize(rounds_)) : next + 1);
    });
  }

 private:
  /// Two neighbouring registers, as one integer.
  using pair_source = llvm::function_ref<mlir::Value(int slot)>;

  void write_round(int round, const llvm::SmallVector<scalar>& indices, pair_source pair_at) {
    const int buffers = store_.integer("buffers");
    const int staging = store_.integer("offset");
    const scalar buffer = shared_address(ops_, code_.kernel, staging + (round % buffers * staging_buffer_bytes)) +
                          (code_.subgroup * (buffers * staging_buffer_bytes));
    const int panel_slots = panel_.shape[1] / 2;
    const int panel_size = warp_rows * panel_.panel_bytes;
    const auto [first_slot, panels] = rounds_[round];
    // An earlier store op may have ended on any buffer.
    if (round == 0 || round >= buffers) {
      await_stores_read(ops_, round == 0 ? 0 : buffers - 1);
      synchronise_warp();
    }
    for (int panel = 0; panel < panels; ++panel)
      write_panel(pair_at, first_slot + (panel * panel_slots), buffer + (panel * panel_size));
    fence_for_async_readers(ops_);
    synchronise_warp();
    only_if(ops_, code_.lane.equals(0), [&] {
      const auto origin = emit_offset(ops_, held_, axis::subgroup, code_.subgroup);
      for (int panel = 0; panel < panels; ++panel) {
        const coordinates corner = held_.offset(axis::slot, first_slot + (panel * panel_slots));
        nvvm::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
            ops_, store_.map(), as_pointer(ops_, buffer + (panel * panel_size)),
            origin_of(indices, origin[0] + corner[0], origin[1] + corner[1]), mlir::Value(), nvvm::TMAStoreMode::TILE,
            mlir::Value());
      }
      nvvm::CpAsyncBulkCommitGroupOp::create(ops_);
    });
  }

  llvm::SmallVector<mlir::Value> origin_of(llvm::SmallVector<scalar> indices, scalar row, scalar column) {
    const llvm::ArrayRef<int> stack = store_.stack();
    for (std::size_t dimension = stack.size(); dimension-- > 0; row = row / stack[dimension])
      indices[dimension] = indices[dimension] + (row % stack[dimension]);
    return box_origin(indices, store_.along(), stack.empty() ? row : code_.number(0), column);
  }

  void synchronise_warp() { nvvm::SyncWarpOp::create(ops_, code_.number(-1)); }

  void write_panel(pair_source pair_at, int first, scalar buffer) {
    const auto pointer_to = [&](scalar row, scalar column) {
      return as_pointer(ops_, buffer + (emit_address(panel_.arrangement(), {row, column}) * panel_.element_bytes));
    };
    const layout own = by_quads(2).without(axis::subgroup).repeated(axis::slot, panel_.shape[1] / 16, 1);
    const auto start = emit_offset(ops_, own, axis::lane, code_.lane);
    // stmatrix takes four 8x8 matrices as the accumulator holds them, and from each lane the address of one row.
    const int step = panel_.element_bytes == 2 ? 8 : 2;
    for (int slot = 0; slot < own.size(axis::slot); slot += step) {
      const coordinates corner = own.offset(axis::slot, slot);
      llvm::SmallVector<mlir::Value> pairs;
      for (int pair = 0; pair < step; pair += 2) pairs.push_back(pair_at(first + slot + pair));
      if (panel_.element_bytes == 2) {
        nvvm::StMatrixOp::create(ops_, pointer_to(code_.lane % warp_rows, (code_.lane / warp_rows * 8) + corner[1]),
                                 pairs, nvvm::MMALayout::row, nvvm::LdStMatrixShapeAttr::get(ops_.getContext(), 8, 8),
                                 nvvm::LdStMatrixEltType::B16);
      } else {
        mlir::LLVM::StoreOp::create(ops_, pairs.front(), pointer_to(start[0] + corner[0], start[1] + corner[1]),
                                    2 * panel_.element_bytes);
      }
    }
  }

  lane_program& code_;
  op_builder& ops_;
  staged_store_op store_;
  layout held_;
  shared_tile panel_;
  std::vector<store_round> rounds_;
  int immediate_;
  std::optional<thread_variable> next_round_;
  llvm::SmallVector<thread_variable> kept_indices_;
  llvm::SmallVector<thread_variable> kept_pairs_;
};

}  // namespace pantile::detail::nv
