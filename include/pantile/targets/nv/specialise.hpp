// Puts a kernel's products on wgmma and its copies on TMA. If anything is fetched, the block gains a producer, which
// runs ahead of the computing warps and so loads the next tile's operands during this one's epilogue.
//
// Shared memory holds, in order: scratch for conversions and computed operands, other blocks' sums, staging for stores,
// and the ring.
#pragma once

#include <pantile/simt/passes/materialise.hpp>
#include <pantile/targets/nv/producer.hpp>
#include <pantile/targets/nv/split_depth.hpp>
#include <pantile/targets/nv/stage_stores.hpp>

namespace pantile::detail::nv {

class specialiser {
 public:
  specialiser(const kernel_context& kernel, int stages_wanted)
      : kernel_(kernel), body_(kernel.function->getRegion(0).front()), stages_wanted_(stages_wanted), stores_(kernel) {}

  /// Returns the number of stages.
  int run() {
    collect_groups(kernel_, body_, groups_);
    for (const product_group& group : groups_) {
      for (const staged_product& product : group.products) write_computed_operands(product);
    }
    if (kernel_.plan.cluster.depth > 1) splitter_.emplace(kernel_, groups_);
    const int stage_bytes =
        groups_.empty() ? 0 : std::ranges::max(groups_, {}, &product_group::stage_bytes).stage_bytes;
    const int per_stage = stage_bytes + ring::bytes_per_stage;
    const int room = machine.shared_bytes - reserve_shared(kernel_, 0);
    const int stages = stage_bytes == 0 ? 0 : choose_stages(room - stores_.bytes_for(2), per_stage);
    if (!groups_.empty() && overlappable_accumulators(groups_.back())) overlapped_ = main_loop(kernel_);
    stores_.run(room - (stages * per_stage), overlapped_);
    const int ring_offset = reserve_shared(kernel_, stages * per_stage);
    if (kernel_.info.shared_bytes > machine.shared_bytes) out_of_room(kernel_, kernel_.info.shared_bytes);

    op_builder ops = op_builder::atBlockBegin(kernel_.function->getLoc(), &body_);
    const mlir::Block::iterator work = body_.begin();
    if (splitter_) splitter_->set_up(ops);
    if (stages > 0) ring_.emplace(ops, kernel_, ring_offset, stages, stage_bytes);
    await_previous_kernel(ops);
    ops.setInsertionPoint(body_.getTerminator());
    if (stages > 0) split_roles(ops, work);
    mlir::Block* consumer = ops.getBlock();
    for (const product_group& group : groups_) lower_group(group);
    ops.setInsertionPoint(consumer->getTerminator());
    stores_.finish(ops);
    narrow_barriers();
    erase_dead_ops(kernel_.function);
    return stages;
  }

 private:
  /// The launch may overlap the end of the kernel before it. Nothing touches global memory until that has finished.
  static void await_previous_kernel(op_builder& ops) {
    nvvm::GriddepcontrolOp::create(ops, nvvm::GridDepActionKind::wait);
    nvvm::GriddepcontrolOp::create(ops, nvvm::GridDepActionKind::launch_dependents);
  }

  /// Barrier 0 counts the producer too, so the computing warps meet at another.
  void narrow_barriers() {
    for (auto barrier : ops_in<mlir::gpu::BarrierOp>(kernel_.function)) {
      op_builder ops = builder_before(barrier);
      nvvm::BarrierOp::create(ops, mlir::Type(), number(ops, 1),
                              number(ops, std::int64_t{kernel_.plan.subgroups} * lanes), nullptr, mlir::Value());
      barrier.erase();
    }
  }

  /// As many as fit; but a block with one short tile takes no more than it will use, or than half of the memory,
  /// which lets the next kernel start beside it.
  int choose_stages(int room, int per_stage) {
    constexpr int most_useful = 16;
    constexpr int enough_for_short = 4;
    int fitting = room / per_stage;
    if (stages_wanted_ != 0) return stages_wanted_;
    std::int64_t blocks = kernel_.info.cluster;
    for (const grid_axis& each : kernel_.info.grid) {
      blocks *=
          divide_up(kernel_.contents.extents[each.extent].size == dynamic ? largest_extent
                                                                          : kernel_.contents.extents[each.extent].size,
                    each.tile);
      blocks = std::min(blocks, largest_extent);
    }
    const auto depth = std::ranges::find(kernel_.summary.loops, kernel_.plan.depth, &loop_summary::dimension);
    if (blocks <= machine.speed.cores && groups_.size() == 1 && main_loop(kernel_) &&
        depth != kernel_.summary.loops.end() && depth->extent != dynamic) {
      const std::int64_t per_step = kernel_.plan.tile.find(depth->dimension).value_or(1) * kernel_.plan.cluster.depth;
      const std::int64_t steps = divide_up(depth->extent, per_step);
      const int in_half = (room - (machine.shared_bytes / 2) - tile_alignment) / per_stage;
      if (steps <= most_useful && in_half >= enough_for_short) fitting = in_half;
      fitting = static_cast<int>(std::min<std::int64_t>(fitting, steps));
    }
    return std::clamp(fitting, 2, most_useful);
  }

  void write_computed_operands(staged_product product) {
    if (product.is_all_fetched()) return;
    op_builder ops = builder_before(product.op);
    mlir::gpu::BarrierOp::create(ops);
    for (const auto& [which, operand] : llvm::enumerate(product.operands)) {
      if (!operand.fetched)
        write_shared(ops, kernel_, product.op->getOperand(which), operand.tile.arrangement(), operand.offset);
    }
    fence_for_async_readers(ops);
    mlir::gpu::BarrierOp::create(ops);
  }

  /// Gives the ops from `work` on to the computing warps, and leaves `ops` among them.
  void split_roles(op_builder& ops, mlir::Block::iterator work) {
    ops.setInsertionPoint(&*work);
    const int warps = kernel_.plan.subgroups;
    auto roles = mlir::scf::IfOp::create(ops, warp_id(ops).below(warps), true);
    mlir::Block& consumer = *roles.thenBlock();
    consumer.getOperations().splice(consumer.begin(), body_.getOperations(), work, std::prev(body_.end()));

    // Registers move between whole warpgroups only. A lone computing one can have all it needs as it is.
    const bool rebalances = warps > warps_per_group;
    kernel_.info.threads += rebalances ? warps_per_group * lanes : lanes;
    ops.setInsertionPointToStart(roles.elseBlock());
    if (rebalances) nvvm::SetMaxRegisterOp::create(ops, producer_registers, nvvm::SetMaxRegisterAction::decrease);
    only_if(ops, warp_id(ops).equals(warps) & lane_id(ops).equals(0),
            [&] { producer_writer(ops, kernel_, *ring_, groups_).write(consumer); });
    ops.setInsertionPointToStart(&consumer);
    if (rebalances)
      nvvm::SetMaxRegisterOp::create(ops, consumer_registers(warps / warps_per_group),
                                     nvvm::SetMaxRegisterAction::increase);
    ops.setInsertionPoint(consumer.getTerminator());
  }

  /// Replaces products that are side by side, or one alone, by a `wgmma_op` at the last of them.
  mlir::Operation* start_products(op_builder& ops, std::span<const staged_product> products) {
    staged_product first = products.front();
    ops = builder_before(products.back().op);
    llvm::SmallVector<mlir::Value> operands;
    for (const staged_operand& operand : first.operands) {
      operands.push_back(operand.fetched && ring_ ? ring_->address(ops, operand.offset)
                                                  : shared_address(ops, kernel_, operand.offset));
    }
    for (staged_product each : products) operands.push_back(each.op.getAcc());
    shared_tile right = first.operands[1].tile;
    right.shape[1] *= static_cast<int>(products.size());
    mlir::Operation* started =
        wgmma_op::create(ops, llvm::SmallVector<mlir::Type>(products.size(), first.op.getType()), operands,
                         {{"a", to_attribute(ops, first.operands[0].tile)},
                          {"b", to_attribute(ops, right)},
                          {operands_attribute, first.op->getAttr(operands_attribute)}});
    set_layouts(started, llvm::SmallVector<layout, 1>(products.size(), layout_of(first.op)));
    for (auto [each, result] : llvm::zip(products, started->getResults())) replace(each.op, result);
    ops.setInsertionPointAfter(started);
    return started;
  }

  static mlir::Operation* await_products(op_builder& ops, mlir::ValueRange accumulators) {
    mlir::Operation* wait = await_op::create(ops, accumulators.getTypes(), accumulators);
    set_layouts(wait, llvm::map_to_vector<1>(accumulators, layout_of));
    for (auto [early, finished] : llvm::zip(accumulators, wait->getResults()))
      mlir::Value(early).replaceAllUsesExcept(finished, wait);
    return wait;
  }

  void lower_group(const product_group& group) {
    const ring* stages = group.fetches.empty() || !ring_ ? nullptr : &*ring_;
    const auto overlapped = overlappable_accumulators(group);
    op_builder ops = builder_before(group.products.front().op);
    if (stages != nullptr) stages->await_full(ops);
    for (std::span rest(group.products); !rest.empty();) {
      const std::size_t count = overlapped && rest.size() > 1 && are_side_by_side(rest[0], rest[1]) ? 2 : 1;
      mlir::Operation* started = start_products(ops, rest.first(count));
      rest = rest.subspan(count);
      if (overlapped) continue;
      nvvm::WgmmaGroupSyncAlignedOp::create(ops);
      await_products(ops, started->getResults());
    }
    if (stages == nullptr) return;
    if (overlapped) return overlap_steps(ops, *stages, *overlapped);
    stages->advance(ops);
    stages->release_previous(ops);
  }

  /// One step's products stay in flight, so a stage is handed back a step late.
  void overlap_steps(op_builder& ops, const ring& stages, llvm::ArrayRef<unsigned> carried) {
    auto loop = mlir::cast<mlir::scf::ForOp>(ops.getBlock()->getParentOp());
    nvvm::WgmmaGroupSyncAlignedOp::create(ops);
    nvvm::WgmmaWaitGroupSyncOp::create(ops, 1);
    only_if(ops, scalar(ops, loop.getLowerBound()).below(loop.getInductionVar()),
            [&] { stages.release_previous(ops); });
    stages.advance(ops);
    if (loop == overlapped_) stores_.flush_in_step(ops, loop);

    ops.setInsertionPointAfter(loop);
    const auto results =
        llvm::map_to_vector(carried, [&](unsigned number) -> mlir::Value { return loop.getResult(number); });
    mlir::Operation* wait = await_products(ops, results);
    stages.release_previous(ops);
    if (splitter_) splitter_->join(ops, wait->getResults());
  }

  const kernel_context& kernel_;
  mlir::Block& body_;
  int stages_wanted_;
  store_stager stores_;
  std::vector<product_group> groups_;
  std::optional<depth_splitter> splitter_;
  mlir::scf::ForOp overlapped_;  ///< The main loop, if its steps overlap.
  std::optional<ring> ring_;
};

}  // namespace pantile::detail::nv
