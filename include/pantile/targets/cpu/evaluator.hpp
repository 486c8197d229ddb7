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

  /// Of the first lane of a read or a gather.
  mlir::Value address_of(mlir::Operation* load) {
    if (const transfer_view transfer = load) return frame_.locate(transfer, where_).pointer;
    auto gather = mlir::cast<gather_op>(load);
    const std::int64_t repeat = repeat_within_tiles(gather);
    if (repeat == 1) return first_address(gather.tensor(), gather.offsets());
    return address_from_start(gather.tensor(), gather.offsets(), repeat);
  }

  access locate(gather_op gather) { return locate(gather.tensor(), gather.offsets(), gather.mask(), true); }

 protected:
  mlir::Value read_kept(mlir::Value tile) override {
    if (where_.along == frame_.hoisted_along && where_.lanes == frame_.isa.lanes && frame_.hoisted.contains(tile))
      return frame_.hoisted.at(tile);
    return frame_.storage.fusion.is_leaf(tile) ? read(frame_.storage.buffer_of(tile)) : nullptr;
  }

  mlir::Value compute_special(mlir::Operation* op) override {
    if (mlir::isa<mlir::arith::IndexCastOp>(op)) return coordinate(op->getResult(0));
    if (const transfer_view transfer = op) return frame_.load(frame_.locate(transfer, where_), where_.lanes);
    if (auto gather = mlir::dyn_cast<gather_op>(op)) return gathered(gather);
    if (mlir::isa<mlir::arith::CmpIOp>(op) && is_true(op->getResult(0)))
      return splat(integer_constant(ops_, ops_.getI1Type(), 1));
    if (auto choice = mlir::dyn_cast<mlir::arith::SelectOp>(op); choice && is_true(choice.getCondition()))
      return (*this)(choice.getTrueValue());
    if (mlir::isa<mlir::arith::ExtFOp>(op) && element_bytes(op->getResult(0)) == 4) {
      if (const mlir::Value wide = frame_.storage.before_rounding(op->getOperand(0), true)) return (*this)(wide);
    }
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

  [[nodiscard]] bool is_true(mlir::Value condition) const { return frame_.storage.ranges.is_always(condition, 1); }

  /// The number of lanes, if the first is known to be at a multiple of that; otherwise 1.
  [[nodiscard]] int aligned_run() const {
    const mlir::Value first = where_.coordinates.lookup(where_.along);
    return first && is_multiple_of(first, where_.lanes) ? where_.lanes : 1;
  }

  mlir::Value first_of(mlir::Value tile) {
    return frame_.first_lane(evaluator(frame_, where_.across(no_axis, 1))(tile));
  }

  mlir::Value first_address(mlir::Value memory, mlir::Value offsets) {
    if (where_.along != no_axis && slope_of(offsets, where_.along) == 1) return address_from_start(memory, offsets, 1);
    return frame_.advance(frame_.start_of(memory), held_as(mlir::getElementTypeOrSelf(memory)), first_of(offsets));
  }

  /// Counting from the start of the tile's row leaves only an addition in a loop along it.
  mlir::Value address_from_start(mlir::Value memory, mlir::Value offsets, std::int64_t repeat) {
    const mlir::Type type = held_as(mlir::getElementTypeOrSelf(memory));
    const mlir::Value start = evaluator(frame_, where_.at(where_.along, frame_.number(0))).first_of(offsets);
    return frame_.advance(frame_.advance(frame_.start_of(memory), type, start), type,
                          frame_.number(where_.coordinates.at(where_.along)) / repeat);
  }

  /// How many neighbouring lanes share an element, if no tile starts among such; otherwise 1.
  [[nodiscard]] std::int64_t repeat_within_tiles(gather_op gather) const {
    const std::int64_t repeat = repeat_along(gather, where_.along);
    const bool is_aligned =
        !loop_along(gather, where_.along).is_parallel && frame_.storage.size_of(where_.along) % repeat == 0;
    return is_aligned ? repeat : 1;
  }

  /// Where neighbouring lanes share an element, each is loaded once and then copied.
  mlir::Value gathered(gather_op gather) {
    const auto repeat = static_cast<int>(repeat_within_tiles(gather));
    if (repeat == 1 || repeat >= aligned_run()) return frame_.load(locate(gather), where_.lanes);
    access place{address_of(gather), held_as(gather.getType().getElementType()), frame_.number(1), where_.mask};
    split_mask(gather.mask(), place);
    const int count = where_.lanes / repeat;
    if (place.mask) place.mask = frame_.shuffle(place.mask, place.mask, count, [&](int lane) { return lane * repeat; });
    const mlir::Value once = frame_.load(place, count);
    return frame_.shuffle(once, once, where_.lanes, [&](int lane) { return lane / repeat; });
  }

  /// Most gathers are contiguous along the lanes, or constant along them, and then need only the first lane's offset.
  access locate(mlir::Value memory, mlir::Value offsets, mlir::Value mask, bool is_load) {
    access result{frame_.start_of(memory), held_as(mlir::getElementTypeOrSelf(memory))};
    const std::optional<std::int64_t> slope = slope_of(offsets, where_.along, aligned_run());
    const bool is_uniform = is_load && slope == 0 && slope_of(mask, where_.along, aligned_run()) == 0;
    if (slope != 1 && !is_uniform && (slope != 2 || !is_load)) {
      result.pointer = frame_.advance(result.pointer, result.type, (*this)(offsets));
      result.mask = frame_.both((*this)(mask), where_.mask);
      return result;
    }
    result.pointer = first_address(memory, offsets);
    result.stride = frame_.number(*slope);
    if (!is_uniform) result.mask = where_.mask;
    split_mask(mask, result);
    return result;
  }

  /// Bounds that are the same in every lane are tested once, as scalars.
  void split_mask(mlir::Value mask, access& result) {
    mlir::Operation* op = mask.getDefiningOp();
    if (is_true(mask)) return;
    if (is_view(op) || mlir::isa_and_present<mlir::arith::AndIOp>(op)) {
      for (const mlir::Value part : op->getOperands()) split_mask(part, result);
    } else if (slope_of(mask, where_.along, aligned_run()) != 0) {
      result.mask = frame_.both(result.mask, (*this)(mask));
    } else {
      result.guard = frame_.both(result.guard, first_of(mask));
    }
  }

  kernel_frame& frame_;
};

/// Computes once, ahead of `loop`, the parts of `tiles` that are the same all along a `row`. LLVM cannot, as it does
/// not know that the loop's stores leave those buffers alone.
inline void with_hoisted(kernel_frame& frame, llvm::ArrayRef<mlir::Value> tiles, const position& row,
                         llvm::function_ref<void()> loop) {
  const loops::fusion_plan& fusion = frame.storage.fusion;
  const auto is_same = [&](mlir::Value tile) {
    return !has_axis(tile, row.along) && !fusion.is_register_loop(tile.getParentBlock()->getParentOp());
  };
  evaluator value_of(frame, row);
  for (const mlir::Value tile :
       loops::expression_of(tiles, [&](mlir::Value part) { return is_same(part) || fusion.is_leaf(part); })) {
    if (is_same(tile)) frame.hoisted[tile] = value_of(tile);
  }
  frame.hoisted_along = row.along;
  loop();
  frame.hoisted.clear();
  frame.hoisted_along = no_axis;
}

}  // namespace pantile::detail::cpu
