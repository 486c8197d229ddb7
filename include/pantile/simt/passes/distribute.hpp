// Rewrites a kernel on tiles as the code of one lane, on 1-D fragments. A target derives from this to lower its own
// data movement and its matrix instruction; everything else is here, once. With 16 elements in each lane:
//
//   %c = arith.addf %a, %b : tensor<32x64xf32, #M_N_laid>
//   =>
//   %c0 = arith.addf %a0, %b0 : vector<8xf32>
//   %c1 = arith.addf %a1, %b1 : vector<8xf32>
#pragma once

#include <pantile/simt/lane_memory.hpp>
#include <pantile/simt/lane_reduction.hpp>
#include <pantile/simt/lane_scan.hpp>
#include <pantile/simt/passes/assign_layouts.hpp>

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Transforms/RegionUtils.h>

namespace pantile::detail {

class distributor {
 public:
  explicit distributor(const kernel_context& kernel) : code_(kernel), ops_(code_.ops), memory_(code_) {}
  distributor(const distributor&) = delete;
  distributor& operator=(const distributor&) = delete;
  virtual ~distributor() = default;

  void run() {
    mlir::Block& body = *ops_.getBlock();
    const llvm::SmallVector<mlir::Operation*> old = llvm::map_to_vector(
        llvm::make_range(ops_.getInsertionPoint(), std::prev(body.end())), [](mlir::Operation& op) { return &op; });
    for (mlir::Operation* op : old) lower(op);
    for (mlir::Operation* op : llvm::reverse(old)) op->erase();
    erase_dead_ops(code_.kernel.function);
  }

 protected:
  /// Returns whether the target took the op.
  virtual bool lower_for_target(mlir::Operation* op) = 0;

  lane_program code_;
  op_builder& ops_;
  lane_memory memory_;

 private:
  void lower(mlir::Operation* op) {
    ops_.setLoc(op->getLoc());
    if (lower_for_target(op) || memory_.lower(op)) return;
    if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op)) return lower_loop(loop);
    if (auto branch = mlir::dyn_cast<mlir::scf::IfOp>(op)) return lower_branch(branch);
    if (op->getNumResults() != 1 || !is_tile(op->getResult(0))) return lower_scalar(op);
    const mlir::Value result = op->getResult(0);
    if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op)) {
      const auto value = mlir::cast<mlir::SplatElementsAttr>(constant.getValue()).getSplatValue<mlir::TypedAttr>();
      fill(result, mlir::arith::ConstantOp::create(ops_, value));
    } else if (mlir::isa<broadcast_op>(op) && !is_tile(op->getOperand(0))) {
      fill(result, code_.mapped(op->getOperand(0)));
    } else if (mlir::isa<convert_op>(op) && !layout_of(op->getOperand(0)).same_owners(layout_of(result))) {
      lower_lane_broadcast(op);
    } else if (mlir::isa<broadcast_op, transpose_op, convert_op, cast_op>(op)) {
      lower_view(op);
    } else if (mlir::isa<iota_op>(op)) {
      code_.define(result, [start = code_.origin_in(layout_of(result)).front()](fragment& values, int slot) {
        values.set(slot, {start + values.offset_of(slot).front()});
      });
    } else if (auto reduction = mlir::dyn_cast<reduce_op>(op)) {
      lane_reduction(code_, op, reduction.kind(), reduction.dimension()).run(reduction.start());
    } else if (auto partial = mlir::dyn_cast<partial_reduce_op>(op)) {
      lane_reduction(code_, op, op->getAttrOfType<mlir::vector::CombiningKindAttr>("kind").getValue(),
                     partial.integer("dimension"))
          .run({});
    } else if (auto scan = mlir::dyn_cast<scan_op>(op)) {
      lower_scan(code_, scan);
    } else if (auto product = mlir::dyn_cast<mma_op>(op)) {
      lower_multiply_adds(product);
    } else if (op->hasTrait<mlir::OpTrait::Elementwise>()) {
      lower_elementwise(op);
    } else {
      fail("{} cannot be distributed", op->getName().getStringRef().str());
    }
  }

  mlir::Type narrowed(mlir::Type type) { return type.isIndex() ? ops_.getI32Type() : type; }

  void lower_scalar(mlir::Operation* op) {
    if (auto constant = mlir::dyn_cast<mlir::arith::ConstantIndexOp>(op)) {
      code_.scalars.map(constant.getResult(), code_.number(constant.value()).value());
    } else if (mlir::isa<extract_op>(op)) {
      // Of a tile with one element, which every lane holds.
      code_.scalars.map(op->getResult(0), code_.of(op->getOperand(0)).element(0));
    } else if (mlir::isa<mlir::arith::IndexCastOp>(op)) {
      code_.scalars.map(op->getResult(0),
                        code_.mapped(op->getOperand(0)).as(narrowed(op->getResult(0).getType())).value());
    } else {
      mlir::Operation* copy = ops_.clone(*op, code_.scalars);
      for (const llvm::StringRef mark : {cluster_row_mark, cluster_column_mark}) copy->removeDiscardableAttr(mark);
      if (copy->getNumResults() != 1 || !copy->getResult(0).getType().isIndex()) return;
      if (mlir::isa<mlir::arith::ArithDialect>(copy->getDialect())) copy->getResult(0).setType(ops_.getI32Type());
      code_.scalars.map(op->getResult(0), scalar(ops_, copy->getResult(0)).as_i32().value());
    }
  }

  void fill(mlir::Value tile, mlir::Value value) {
    code_.define(tile, [value](fragment& values, int slot) { values.set(slot, {value}); });
  }

  void lower_view(mlir::Operation* op) {
    fragment& source = code_.of(op->getOperand(0));
    code_.define(op->getResult(0), [&source, from = source_dimensions(op)](fragment& values, int slot) {
      coordinates offset{};
      for (const auto& [dimension, step] : llvm::zip(from, values.offset_of(slot))) {
        if (dimension != replicated) offset.at(dimension) = step;
      }
      values.set(slot, source.at(source.slot_of(offset)));
    });
  }

  void lower_lane_broadcast(mlir::Operation* op) {
    code_.define(op->getResult(0), [this, &source = code_.of(op->getOperand(0))](fragment& values, int slot) {
      const coordinates offset = values.offset_of(slot);
      values.set(slot, {shuffle(code_, source.element(source.slot_of(offset)),
                                source.arrangement().position(axis::lane, offset), mlir::gpu::ShuffleMode::IDX)});
    });
  }

  void lower_elementwise(mlir::Operation* op) {
    code_.define(op->getResult(0), [this, op](fragment& values, int slot) {
      const int count = values.piece_size();
      const int first = slot - (slot % count);
      const llvm::SmallVector<mlir::Value> operands = llvm::map_to_vector(
          op->getOperands(), [&](mlir::Value operand) { return code_.of(operand).piece(first, count); });
      mlir::Type type = narrowed(mlir::getElementTypeOrSelf(op->getResult(0)));
      if (count > 1) type = mlir::VectorType::get(count, type);
      if (mlir::isa<mlir::arith::IndexCastOp>(op)) {
        const bool is_same = operands.front().getType() == type;
        return values.set_piece(
            first, is_same ? operands.front() : mlir::arith::ExtSIOp::create(ops_, type, operands.front()));
      }
      mlir::Operation* copy = ops_.cloneWithoutRegions(*op);
      copy->setOperands(operands);
      copy->getResult(0).setType(type);
      values.set_piece(first, copy->getResult(0));
    });
  }

  /// The layouts give each lane the whole depth of the rows and columns that it owns.
  void lower_multiply_adds(mma_op product) {
    fragment& left = code_.of(product.getLhs());
    fragment& right = code_.of(product.getRhs());
    fragment& start = code_.of(product.getAcc());
    fragment& result = code_.define(product.value());
    const bool is_float = mlir::getElementTypeOrSelf(product.getAcc()).isFloat();
    const int count = result.piece_size();
    llvm::SmallVector<mlir::Value> sums;
    for (int first = 0; first < result.size(); first += count) sums.push_back(start.piece(first, count));
    // A few steps at a time, so that operands which are loaded as they are needed take few registers.
    constexpr int together = 4;
    const int depth = left.arrangement().extent(1);
    for (int base = 0; base < depth; base += together) {
      for (int first = 0; first < result.size(); first += count) {
        mlir::Value& sum = sums[first / count];
        for (int step = base; step < std::min(base + together, depth); ++step) {
          llvm::SmallVector<int> from_left;
          llvm::SmallVector<int> from_right;
          for (int slot = first; slot < first + count; ++slot) {
            from_left.push_back(left.slot_of({result.offset_of(slot)[0], step}));
            from_right.push_back(right.slot_of({step, result.offset_of(slot)[1]}));
          }
          const mlir::Value a = left.gather(from_left);
          const mlir::Value b = right.gather(from_right);
          sum = is_float ? mlir::math::FmaOp::create(ops_, a, b, sum).getResult() : (scalar(ops_, a) * b + sum).value();
          as_fragment(sum, result.arrangement(), first);
        }
      }
    }
    for (int first = 0; first < result.size(); first += count) result.set_piece(first, sums[first / count]);
  }

  /// What a region uses from outside must exist before it, since code emitted inside could not be used after.
  void force_captures(mlir::Operation* op) {
    llvm::SetVector<mlir::Value> captured;
    mlir::getUsedValuesDefinedAbove(op->getRegions(), captured);
    for (const mlir::Value value : captured) {
      if (is_tile(value)) code_.of(value).force();
    }
  }

  llvm::SmallVector<mlir::Value> pieces_of(mlir::ValueRange tiles) {
    llvm::SmallVector<mlir::Value> pieces;
    for (const mlir::Value tile : tiles) {
      fragment& values = code_.of(tile);
      for (int first = 0; first < values.size(); first += values.piece_size())
        pieces.push_back(values.piece(first, values.piece_size()));
    }
    return pieces;
  }

  void define_from_pieces(mlir::ValueRange tiles, mlir::ValueRange pieces) {
    for (const mlir::Value tile : tiles) {
      fragment& values = code_.define(tile);
      for (int first = 0; first < values.size(); first += values.piece_size()) {
        values.set_piece(first, pieces.front());
        pieces = pieces.drop_front();
      }
    }
  }

  void lower_block(mlir::Block& from, mlir::Block& to) {
    const mlir::OpBuilder::InsertionGuard guard(ops_);
    to.clear();
    ops_.setInsertionPointToStart(&to);
    for (mlir::Operation& op : from.without_terminator()) lower(&op);
    ops_.setLoc(from.getTerminator()->getLoc());
    mlir::scf::YieldOp::create(ops_, pieces_of(from.getTerminator()->getOperands()));
  }

  void lower_loop(mlir::scf::ForOp loop) {
    force_captures(loop);
    auto copy = mlir::scf::ForOp::create(ops_, code_.mapped(loop.getLowerBound()), code_.mapped(loop.getUpperBound()),
                                         code_.mapped(loop.getStep()), pieces_of(loop.getInitArgs()));
    for (mlir::Value carried : copy.getRegionIterArgs()) carried.setLoc(loop.getLoc());
    code_.scalars.map(loop.getInductionVar(), copy.getInductionVar());
    define_from_pieces(loop.getRegionIterArgs(), copy.getRegionIterArgs());
    lower_block(*loop.getBody(), *copy.getBody());
    define_from_pieces(loop.getResults(), copy.getResults());
    copy->setLoc(loop.getLoc());
  }

  /// All lanes of a subgroup take the same arm.
  void lower_branch(mlir::scf::IfOp branch) {
    force_captures(branch);
    llvm::SmallVector<mlir::Type> pieces;
    for (const mlir::Value tile : branch.getResults()) {
      const fragment& values = code_.define(tile);
      const mlir::Type type = narrowed(mlir::getElementTypeOrSelf(tile));
      pieces.append(values.size() / values.piece_size(),
                    values.piece_size() > 1 ? mlir::VectorType::get(values.piece_size(), type) : type);
    }
    auto copy =
        mlir::scf::IfOp::create(ops_, pieces, code_.mapped(branch.getCondition()), branch.elseBlock() != nullptr);
    lower_block(*branch.thenBlock(), *copy.thenBlock());
    if (branch.elseBlock() != nullptr) lower_block(*branch.elseBlock(), *copy.elseBlock());
    define_from_pieces(branch.getResults(), copy.getResults());
  }
};

}  // namespace pantile::detail
