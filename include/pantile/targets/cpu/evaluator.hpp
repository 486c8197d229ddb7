// Computes one register of any tile, from the loads and kept tiles that it depends on.
#pragma once

#include <pantile/targets/cpu/kernel_frame.hpp>

namespace pantile::detail::cpu {

class evaluator final : public loops::evaluator {
 public:
  evaluator(kernel_frame& frame, position where) : loops::evaluator(frame.ops, std::move(where)), frame_(frame) {}

  mlir::Value read(const tile_buffer& buffer) {
    const mlir::Value value = frame_.load(frame_.locate(buffer, where_), where_.lanes);
    return buffer.type.isInteger(1) ? mlir::arith::TruncIOp::create(ops_, register_of(buffer.type), value) : value;
  }

  void write(const tile_buffer& buffer, mlir::Value value) {
    if (buffer.type.isInteger(1)) value = mlir::arith::ExtUIOp::create(ops_, register_of(ops_.getI8Type()), value);
    frame_.store(frame_.locate(buffer, where_), value);
  }

  /// Does here what a store does, or what keeps a tile.
  void perform(mlir::Operation* nest) {
    if (const transfer_view transfer = nest; transfer && loops::is_store(nest)) {
      const mlir::Value value = (*this)(transfer.tile());
      frame_.store(frame_.locate(transfer, where_), value);
    } else if (auto scatter = mlir::dyn_cast<scatter_op>(nest)) {
      const mlir::Value value = (*this)(scatter.tile());
      const access place = locate(scatter.tensor(), scatter.offsets(), scatter.mask(), false);
      is_atomic_add(nest) ? frame_.add_atomically(place, value) : frame_.store(place, value);
    } else {
      write(frame_.storage.buffer_of(nest->getResult(0)), compute(nest));
    }
  }

 protected:
  mlir::Value read_kept(mlir::Value tile) override {
    return frame_.storage.fusion.is_leaf(tile) ? read(frame_.storage.buffer_of(tile)) : nullptr;
  }

  mlir::Value compute_special(mlir::Operation* op) override {
    if (mlir::isa<mlir::arith::IndexCastOp>(op)) return coordinate(op->getResult(0));
    if (const transfer_view transfer = op) return frame_.load(frame_.locate(transfer, where_), where_.lanes);
    if (auto gather = mlir::dyn_cast<gather_op>(op))
      return frame_.load(locate(gather.tensor(), gather.offsets(), gather.mask(), true), where_.lanes);
    if (auto loop = mlir::dyn_cast<for_op>(op)) return run_loop(loop);
    return nullptr;
  }

  mlir::Value scalar_of(mlir::Value value) override { return frame_.scalar_of(value); }
  [[nodiscard]] mlir::Type held_as(mlir::Type type) const override { return cpu::held_as(type); }

 private:
  /// `pantile.iota`, through the cast that always follows it.
  mlir::Value coordinate(mlir::Value tile) {
    const axis_id along = axes_of(tile)[0];
    const mlir::Type type = mlir::getElementTypeOrSelf(tile);
    const mlir::Value first = frame_.splat(frame_.number(where_.coordinates.at(along)).as(type), where_.lanes);
    if (along != where_.along) return first;
    return ops_.createOrFold<mlir::arith::AddIOp>(first, frame_.counting(type, where_.lanes));
  }

  mlir::Value run_loop(for_op loop) {
    const registers start{(*this)(loop.getInitArgs()[0])};
    const auto step = [&](scalar index, const registers& carried) {
      frame_.bind(loop.getInductionVar(), index);
      evaluator inner = *this;
      inner.bind(loop.getRegionIterArg(0), carried[0]);
      return registers{inner(loop.getYieldedValues()[0])};
    };
    return frame_.fold(frame_.number(0), frame_.extent(loop.axis()), loop.step(), start, step)[0];
  }

  /// Most gathers are contiguous along the lanes, or constant along them, and then need only the first lane's offset.
  access locate(mlir::Value memory, mlir::Value offsets, mlir::Value mask, bool may_broadcast) {
    access result{frame_.start_of(memory), held_as(mlir::getElementTypeOrSelf(memory))};
    const std::optional<std::int64_t> slope = slope_of(offsets, where_.along);
    const bool is_uniform = may_broadcast && !has_axis(offsets, where_.along);
    if (slope != 1 && !is_uniform) {
      result.pointer = frame_.advance(result.pointer, result.type, (*this)(offsets));
      result.mask = frame_.both((*this)(mask), where_.mask);
      return result;
    }
    evaluator first(frame_, where_.across(no_axis, 1));
    result.pointer = frame_.advance(result.pointer, result.type, frame_.first_lane(first(offsets)));
    result.stride = frame_.number(is_uniform ? 0 : 1);
    if (!is_uniform) result.mask = where_.mask;
    split_mask(mask, first, result);
    return result;
  }

  /// Bounds on the other axes are tested once, as scalars.
  void split_mask(mlir::Value mask, evaluator& first, access& result) {
    mlir::Operation* op = mask.getDefiningOp();
    if (is_view(op) || mlir::isa_and_present<mlir::arith::AndIOp>(op)) {
      for (const mlir::Value part : op->getOperands()) split_mask(part, first, result);
    } else if (has_axis(mask, where_.along)) {
      if (!mlir::matchPattern(mask, mlir::m_One())) result.mask = frame_.both(result.mask, (*this)(mask));
    } else {
      result.guard = frame_.both(result.guard, frame_.first_lane(first(mask)));
    }
  }

  kernel_frame& frame_;
};

}  // namespace pantile::detail::cpu
