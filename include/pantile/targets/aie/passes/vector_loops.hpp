// Turns a write of an expression into a loop nest that computes it, 16 elements at a time where that is quicker and
// the tile's shape allows it. Broadcasts and transposes only change which elements are read. What is the same in every
// lane is computed as a scalar, and what is the same in every trip of a loop before that loop.
#pragma once

#include <pantile/loops/vector_loops.hpp>
#include <pantile/targets/aie/hardware.hpp>
#include <pantile/targets/aie/local_memory.hpp>
#include <pantile/targets/aie/op_costs.hpp>

#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

#include <map>

namespace pantile::detail::aie {

/// Whether a reduction can add up vectors along its axis, and then the lanes of one.
inline bool reduces_across_lanes(reduce_op reduction, std::int64_t length) {
  using enum mlir::vector::CombiningKind;
  return llvm::is_contained({ADD, MAXIMUMF, MINIMUMF, MAXSI, MINSI}, reduction.kind()) && length % vector_lanes == 0 &&
         element_bytes(reduction->getResult(0)) == word;
}

class loop_writer {
 public:
  explicit loop_writer(local_write_op write)
      : write_(write),
        ops_(builder_before(write)),
        where_(write.where()),
        shape_(tile_type_of(write.getOperand(0)).getShape()),
        block_(shape_.size(), 1) {
    if (write->hasAttr(local_write_op::band)) shape_[0] = write.integer(local_write_op::band);
    const auto expression = loops::expression_of(write.getOperand(0), [](mlir::Value /*tile*/) { return false; });
    op_cost cost;
    for (const mlir::Value tile : expression) cost += cost_of(tile.getDefiningOp());
    if (!cost.favours_vectors()) return;
    moves_bytes_singly_ =
        !llvm::all_of(expression, [](mlir::Value tile) { return moves_nothing_but_data(tile.getDefiningOp()); });
    auto reduction = write.tile().getDefiningOp<reduce_op>();
    is_across_lanes_ = reduction &&
                       reduces_across_lanes(reduction, size_along(reduction->getOperand(0), reduction.axis())) &&
                       llvm::any_of(expression, [&](mlir::Value tile) {
                         return tile.getDefiningOp<local_read_op>() && axes_of(tile).back() == reduction.axis();
                       });
    if (is_across_lanes_) return;
    // A strip's rows follow one another, so a vector may span several.
    const std::int64_t run = where_.strip > 0 ? where_.strip : vector_lanes;
    const bool is_aligned =
        llvm::all_of(llvm::drop_end(where_.strides), [&](std::int64_t stride) { return stride % run == 0; });
    if (write.number(local_write_op::start) % vector_lanes != 0) return;
    if (where_.strides.back() != 1 || shape_.back() % run != 0 || !is_aligned ||
        (where_.strip > 0 && shape_[0] * run % vector_lanes != 0))
      return;
    lanes_ = vector_lanes;
    block_.front() = vector_lanes / run;
    block_.back() = run;
  }

  void run() {
    const mlir::Value tile = write_.getOperand(0);
    const names axes = axes_of(tile);
    lanes_along_[unit_axis] = {numbers(vector_lanes), 0};
    llvm::SmallVector<loops::axis_range> ranges;
    for (const auto& [number, along] : llvm::enumerate(axes)) {
      lane_pattern& pattern = lanes_along_[along] = {};
      for (std::int64_t lane = 0; lane < vector_lanes; ++lane)
        pattern.extra.push_back((number + 1 == axes.size() ? lane : lane / block_.back()) % block_[number]);
      pattern.multiple = shape_[number] > block_[number] ? block_[number] : 0;
      ranges.push_back({along, index_constant(ops_, shape_[number]), block_[number]});
    }
    // Down a strip the addresses follow one another, and a row that is broadcast stays the same.
    if (where_.strip > 0) std::ranges::reverse(ranges);
    mlir::Operation* const before = write_->getPrevNode();
    const auto origin = loops::position{.lanes = static_cast<int>(lanes_)}.at(unit_axis, index_constant(ops_, 0));
    loops::emit_nest(ops_, ranges, origin, [&](const loops::position& at) {
      const scalar address = address_of(where_, axes, at) + write_.number(local_write_op::start);
      const scalar row = scalar(ops_, at.coordinates.at(axes[0])) + write_.getOperand(2);
      if (write_->hasAttr(local_write_op::band)) lanes_along_[axes[0]].multiple = block_[0];
      store(evaluator(*this, at.at(axes[0], row))(tile), address);
    });
    for (mlir::Operation* op = write_->getPrevNode(); op != before; op = op->getPrevNode())
      op->walk([&](mlir::scf::ForOp loop) { hoist_invariants(loop); });
    write_->erase();
  }

 private:
  /// How a vector lies along one axis.
  struct lane_pattern {
    numbers extra;              ///< What each lane adds to the coordinate.
    std::int64_t multiple = 0;  ///< It divides the coordinate.
  };

  /// The vector unit cannot widen or narrow 16 bytes, so they come and go one by one unless they are only copied.
  [[nodiscard]] bool moves_singly(mlir::Value buffer) const {
    return moves_bytes_singly_ && element_bytes(buffer) == 1;
  }

  void store(mlir::Value run, scalar address) {
    if (lanes_ == 1 || !moves_singly(write_.buffer())) return store_run(ops_, run, write_.buffer(), address);
    for (std::int64_t lane = 0; lane < lanes_; ++lane)
      store_run(ops_, mlir::vector::ExtractOp::create(ops_, run, lane), write_.buffer(), address + lane);
  }

  /// Every loop here runs at least twice, and writes only to one buffer.
  void hoist_invariants(mlir::scf::ForOp loop) {
    mlir::moveLoopInvariantCode(
        &loop.getRegion(), [&](mlir::Value value, mlir::Region*) { return loop.isDefinedOutsideOfLoop(value); },
        [&](mlir::Operation* op, mlir::Region*) {
          return mlir::isa<mlir::memref::LoadOp, mlir::vector::TransferReadOp>(op)
                     ? op->getOperand(0) != write_.buffer()
                     : mlir::isMemoryEffectFree(op);
        },
        [&](mlir::Operation* op, mlir::Region*) { loop.moveOutOfLoop(op); });
  }

  class evaluator final : public loops::evaluator {
   public:
    evaluator(loop_writer& writer, const loops::position& at) : loops::evaluator(writer.ops_, at), writer_(writer) {}

   protected:
    mlir::Value read_kept(mlir::Value tile) override {
      const auto read = tile.getDefiningOp<local_read_op>();
      if (read) return load(read);
      if (where_.lanes == 1 || !is_same_in_all_lanes(tile) || loops::is_reducing(tile.getDefiningOp())) return nullptr;
      if (!of_scalars_) of_scalars_ = std::make_shared<evaluator>(writer_, where_.across(loops::no_axis, 1));
      return splat((*of_scalars_)(tile));
    }

    mlir::Value compute_special(mlir::Operation* op) override {
      if (mlir::isa<iota_op>(op)) return where_.coordinates.at(axes_of(op->getResult(0)).front());
      if (where_.lanes > 1 && is_position(op)) return positions(axes_of(op->getResult(0)).front());
      return loops::is_reducing(op) ? reduce(op) : nullptr;
    }

    [[nodiscard]] mlir::Type register_of(mlir::Type element) const override {
      return where_.lanes == 1 ? element : loops::evaluator::register_of(element);
    }

   private:
    [[nodiscard]] bool is_same_in_all_lanes(mlir::Value tile) const {
      return llvm::all_of(axes_of(tile),
                          [&](llvm::StringRef axis) { return llvm::all_equal(writer_.lanes_along_.at(axis).extra); });
    }

    mlir::Value positions(llvm::StringRef axis) {
      const llvm::SmallVector<std::int32_t> extra(llvm::iterator_range(writer_.lanes_along_.at(axis).extra));
      const mlir::Value first = splat(scalar(ops_, where_.coordinates.at(axis)).as_i32());
      return mlir::arith::AddIOp::create(ops_, first,
                                         mlir::arith::ConstantOp::create(ops_, ops_.getI32VectorAttr(extra)));
    }

    /// One aligned vector if the lanes lie so; otherwise each distinct element by itself, which needs no shuffle.
    mlir::Value load(local_read_op read) {
      const tile_layout layout = read.where();
      const mlir::Value buffer = read.getOperand(0);
      const names axes = axes_of(read.tile());
      const std::int64_t lanes = where_.lanes;
      const scalar address = writer_.address_of(layout, axes, where_) + read.getOperand(1);
      numbers extra(lanes);
      bool is_aligned = is_multiple_of(read.getOperand(1), lanes) && !writer_.moves_singly(buffer);
      for (const auto& [number, along] : llvm::enumerate(axes)) {
        const lane_pattern& pattern = writer_.lanes_along_.at(along);
        is_aligned &= layout.offset(number, pattern.multiple) % lanes == 0;
        for (std::int64_t lane = 0; lane < lanes; ++lane) extra[lane] += layout.offset(number, pattern.extra[lane]);
      }
      if (lanes == 1 || (is_aligned && llvm::equal(extra, llvm::seq(lanes))))
        return load_run(ops_, buffer, address, lanes);
      std::map<std::int64_t, mlir::Value> loaded;
      llvm::SmallVector<mlir::Value> elements;
      for (const std::int64_t each : extra) {
        if (!loaded.contains(each)) loaded[each] = load_run(ops_, buffer, address + each, 1);
        elements.push_back(loaded[each]);
      }
      if (loaded.size() == 1) return splat(elements.front());
      return mlir::vector::FromElementsOp::create(ops_, register_of(mlir::getElementTypeOrSelf(buffer)), elements)
          .getResult();
    }

    /// A reduction, or a matmul of integers that has no instruction.
    mlir::Value reduce(mlir::Operation* op) {
      auto reduction = mlir::dyn_cast<reduce_op>(op);
      const mlir::Value start = (*this)(op->getOperands().back());
      const llvm::StringRef along = reduction ? reduction.axis() : axes_of(op->getOperand(0)).back();
      if (writer_.is_across_lanes_) return reduce_across_lanes(reduction, start);
      writer_.lanes_along_[along] = {numbers(vector_lanes), 1};
      const auto term = [&](const loops::position& at) -> mlir::Value {
        evaluator value_of(writer_, at);
        const mlir::Value first = value_of(op->getOperand(0));
        return reduction ? first : mlir::arith::MulIOp::create(ops_, first, value_of(op->getOperand(1)));
      };
      return loops::emit_reduction(ops_, reduction ? reduction.kind() : mlir::vector::CombiningKind::ADD,
                                   {along, index_constant(ops_, size_along(op->getOperand(0), along))}, where_, start,
                                   term);
    }

    mlir::Value reduce_across_lanes(reduce_op reduction, mlir::Value start) {
      const mlir::Value terms = reduction->getOperand(0);
      const llvm::StringRef along = reduction.axis();
      writer_.lanes_along_[along] = {llvm::to_vector<8>(llvm::seq<std::int64_t>(vector_lanes)), vector_lanes};
      const auto type = mlir::VectorType::get(vector_lanes, start.getType());
      // A maximum or a minimum may take its start many times.
      const bool is_sum = reduction.kind() == mlir::vector::CombiningKind::ADD;
      const mlir::Value first = is_sum ? mlir::arith::ConstantOp::create(ops_, ops_.getZeroAttr(type)).getResult()
                                       : mlir::vector::BroadcastOp::create(ops_, type, start).getResult();
      const mlir::Value totals = loops::emit_reduction(
          ops_, reduction.kind(), {along, index_constant(ops_, size_along(terms, along)), vector_lanes},
          where_.across(along, vector_lanes), first,
          [&](const loops::position& at) { return evaluator(writer_, at)(terms); });
      const mlir::Value total = mlir::vector::ReductionOp::create(ops_, reduction.kind(), totals);
      return is_sum ? mlir::vector::makeArithReduction(ops_, ops_.getLoc(), reduction.kind(), start, total) : total;
    }

    loop_writer& writer_;
    std::shared_ptr<evaluator> of_scalars_;
  };

  scalar address_of(const tile_layout& where, const names& axes, const loops::position& at) {
    scalar address = index_constant(ops_, 0);
    for (const auto& [number, along] : llvm::enumerate(axes)) {
      const scalar coordinate(ops_, at.coordinates.at(along));
      const bool starts_strip =
          where.strip > 0 && number + 1 == axes.size() && lanes_along_.at(along).multiple % where.strip == 0;
      address =
          address + (starts_strip ? coordinate * (where.strip_stride / where.strip) : where.offset(number, coordinate));
    }
    return address;
  }

  local_write_op write_;
  op_builder ops_;
  tile_layout where_;
  numbers shape_;
  numbers block_;  ///< The part of the tile that one vector covers.
  std::int64_t lanes_ = 1;
  bool is_across_lanes_ = false;  ///< The lanes run along the axis that is reduced, and not along the result.
  bool moves_bytes_singly_ = false;
  std::map<loops::axis_id, lane_pattern> lanes_along_;
};

}  // namespace pantile::detail::aie
