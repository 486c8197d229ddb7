// Turns a write of an expression into a loop nest that computes it, 16 elements at a time where the vector unit is
// exact and one at a time elsewhere. Broadcasts and transposes only change which elements are read.
#pragma once

#include <pantile/loops/vector_loops.hpp>
#include <pantile/targets/aie/hardware.hpp>
#include <pantile/targets/aie/local_memory.hpp>

#include <map>

namespace pantile::detail::aie {

inline bool is_widened_bf16(mlir::Value value) {
  while (is_view(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  auto widening = value.getDefiningOp<mlir::arith::ExtFOp>();
  return widening && mlir::getElementTypeOrSelf(widening.getIn()).isBF16();
}

/// The vector unit has no f16, and only approximates multiplications of f32.
inline bool has_vector_form(mlir::Operation* op) {
  namespace arith = mlir::arith;
  const auto is_half = [](mlir::Type type) { return mlir::getElementTypeOrSelf(type).isF16(); };
  if (llvm::any_of(op->getOperandTypes(), is_half) || llvm::any_of(op->getResultTypes(), is_half)) return false;
  if (mlir::isa<arith::MulFOp>(op)) return llvm::all_of(op->getOperands(), is_widened_bf16);
  if (mlir::isa<mma_op>(op)) return mlir::getElementTypeOrSelf(op->getResult(0)).isInteger();
  return mlir::isa<local_read_op, arith::ConstantOp, broadcast_op, transpose_op, reduce_op, arith::AddFOp,
                   arith::SubFOp, arith::MaximumFOp, arith::MinimumFOp, arith::ExtFOp, arith::TruncFOp, arith::AddIOp,
                   arith::SubIOp, arith::MulIOp, arith::MaxSIOp, arith::MinSIOp, arith::AndIOp, arith::OrIOp,
                   arith::XOrIOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp, arith::CmpFOp, arith::CmpIOp,
                   arith::SelectOp>(op);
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
    if (!llvm::all_of(expression, [](mlir::Value tile) { return has_vector_form(tile.getDefiningOp()); })) return;
    // A strip's rows follow one another, so a vector may span several.
    const std::int64_t run = where_.strip > 0 ? where_.strip : vector_lanes;
    const bool is_aligned =
        llvm::all_of(llvm::drop_end(where_.strides), [&](std::int64_t stride) { return stride % run == 0; });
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
    lanes_along_[unit_axis] = {numbers(lanes_), 0};
    llvm::SmallVector<loops::axis_range> ranges;
    for (const auto& [number, along] : llvm::enumerate(axes)) {
      lane_pattern& pattern = lanes_along_[along] = {};
      for (std::int64_t lane = 0; lane < lanes_; ++lane)
        pattern.extra.push_back((number + 1 == axes.size() ? lane : lane / block_.back()) % block_[number]);
      pattern.multiple = shape_[number] > block_[number] ? block_[number] : 0;
      ranges.push_back({along, index_constant(ops_, shape_[number]), block_[number]});
    }
    const auto origin = loops::position{.lanes = static_cast<int>(lanes_)}.at(unit_axis, index_constant(ops_, 0));
    loops::emit_nest(ops_, ranges, origin, [&](const loops::position& at) {
      const scalar address = address_of(where_, axes, at);
      const scalar row = scalar(ops_, at.coordinates.at(axes[0])) + write_.getOperand(2);
      if (write_->hasAttr(local_write_op::band)) lanes_along_[axes[0]].multiple = block_[0];
      store_run(ops_, evaluator(*this, at.at(axes[0], row))(tile), write_.getOperand(1), address);
    });
    write_->erase();
  }

 private:
  /// How a vector lies along one axis.
  struct lane_pattern {
    numbers extra;              ///< What each lane adds to the coordinate.
    std::int64_t multiple = 0;  ///< It divides the coordinate.
  };

  class evaluator final : public loops::evaluator {
   public:
    evaluator(loop_writer& writer, const loops::position& at) : loops::evaluator(writer.ops_, at), writer_(writer) {}

   protected:
    mlir::Value read_kept(mlir::Value tile) override {
      const auto read = tile.getDefiningOp<local_read_op>();
      return read ? load(read) : nullptr;
    }

    mlir::Value compute_special(mlir::Operation* op) override {
      if (mlir::isa<iota_op>(op)) return where_.coordinates.at(axes_of(op->getResult(0)).front());
      return loops::is_reducing(op) ? reduce(op) : nullptr;
    }

    [[nodiscard]] mlir::Type register_of(mlir::Type element) const override {
      return where_.lanes == 1 ? element : loops::evaluator::register_of(element);
    }

   private:
    /// One aligned vector if the lanes lie so; otherwise each distinct element by itself, which needs no shuffle.
    mlir::Value load(local_read_op read) {
      const tile_layout layout = read.where();
      const mlir::Value buffer = read.getOperand(0);
      const names axes = axes_of(read.tile());
      const std::int64_t lanes = where_.lanes;
      const scalar address = writer_.address_of(layout, axes, where_) + read.getOperand(1);
      numbers extra(lanes);
      bool is_aligned = is_multiple_of(read.getOperand(1), lanes);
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
      writer_.lanes_along_[along] = {numbers(where_.lanes), 1};
      const auto term = [&](const loops::position& at) -> mlir::Value {
        evaluator value_of(writer_, at);
        const mlir::Value first = value_of(op->getOperand(0));
        return reduction ? first : mlir::arith::MulIOp::create(ops_, first, value_of(op->getOperand(1)));
      };
      return loops::emit_reduction(ops_, reduction ? reduction.kind() : mlir::vector::CombiningKind::ADD,
                                   {along, index_constant(ops_, size_along(op->getOperand(0), along))}, where_, start,
                                   term);
    }

    loop_writer& writer_;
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
  std::map<loops::axis_id, lane_pattern> lanes_along_;
};

}  // namespace pantile::detail::aie
