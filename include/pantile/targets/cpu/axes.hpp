// Recovers which loop each axis of each tile runs along.
//
// The language names every axis, and within a kernel a name means one loop. With the names back, an element is found by
// one coordinate per loop whatever the order of a tile's axes, so transposes and broadcasts need no code at all.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <llvm/ADT/IntEqClasses.h>

namespace pantile::detail::cpu {

using axis_id = int;
using axis_list = llvm::SmallVector<axis_id, largest_rank>;
inline constexpr axis_id no_axis = -1;

/// The step of the loop whose induction variable this is, and 0 for any other value.
inline std::int64_t step_of(mlir::Value index) {
  if (auto loop = mlir::scf::getForInductionVarOwner(index))
    return mlir::getConstantIntValue(loop.getStep()).value_or(0);
  auto tiles = mlir::scf::getForallOpThreadIndexOwner(index);
  return tiles ? tiles.getStaticStep()[mlir::cast<mlir::BlockArgument>(index).getArgNumber()] : 0;
}

inline bool is_view(mlir::Operation* op) {
  return mlir::isa_and_present<mlir::vector::TransposeOp, mlir::vector::BroadcastOp>(op) && is_tile(op->getOperand(0));
}

class axis_map {
 public:
  explicit axis_map(mlir::Operation* kernel) {
    for (mlir::Operation* op : ops_in(kernel)) relate(op);
    classes_.compress();
    sizes_.resize(classes_.getNumClasses(), 1);
    loops_.resize(classes_.getNumClasses());
    for (const auto& [value, first] : first_node_) {
      if (!is_tile(value)) {
        loops_[classes_[first]] = value;
        continue;
      }
      for (const auto& [number, size] : llvm::enumerate(vector_type_of(value).getShape()))
        sizes_[classes_[first + number]] = size;
    }
  }

  /// `no_axis` for a dimension of size 1.
  [[nodiscard]] axis_id at(mlir::Value tile, unsigned dimension) const {
    const bool is_unit = vector_type_of(tile).getDimSize(dimension) == 1;
    return is_unit ? no_axis : static_cast<axis_id>(classes_[first_node_.at(tile) + dimension]);
  }

  [[nodiscard]] axis_list of(mlir::Value tile) const {
    axis_list axes;
    for (unsigned dimension = 0; dimension < vector_type_of(tile).getRank(); ++dimension) {
      if (at(tile, dimension) != no_axis) axes.push_back(at(tile, dimension));
    }
    return axes;
  }

  [[nodiscard]] bool has(mlir::Value tile, axis_id along) const { return llvm::is_contained(of(tile), along); }
  [[nodiscard]] std::int64_t size(axis_id along) const { return sizes_[along]; }
  /// The induction variable. Null if nothing on this axis depends on where the tile is.
  [[nodiscard]] mlir::Value loop(axis_id along) const { return loops_[along]; }

  /// The axis along which a transfer is contiguous in memory, if any.
  [[nodiscard]] axis_id contiguous(mlir::VectorTransferOpInterface transfer) const {
    for (const auto& [number, dimension] : llvm::enumerate(tensor_dimensions(transfer))) {
      if (dimension + 1 == transfer.getShapedType().getRank()) return at(transfer.getVector(), number);
    }
    return no_axis;
  }

  /// By how much an integer tile grows with each step along an axis, if that is a known constant.
  [[nodiscard]] std::optional<std::int64_t> slope(mlir::Value tile, axis_id along) const {
    mlir::Operation* op = tile.getDefiningOp();
    if (!is_tile(tile) || !has(tile, along) || mlir::matchPattern(tile, mlir::m_Constant())) return 0;
    if (mlir::isa_and_present<mlir::vector::StepOp>(op)) return 1;
    if (mlir::isa_and_present<mlir::vector::TransposeOp, mlir::vector::BroadcastOp, mlir::arith::IndexCastOp>(op))
      return slope(op->getOperand(0), along);
    if (!mlir::isa_and_present<mlir::arith::AddIOp, mlir::arith::MulIOp>(op)) return std::nullopt;
    const auto left = slope(op->getOperand(0), along);
    const auto right = slope(op->getOperand(1), along);
    if (!left || !right) return std::nullopt;
    if (mlir::isa<mlir::arith::AddIOp>(op) || (*left == 0 && *right == 0)) return *left + *right;
    llvm::APInt factor;
    if (!mlir::matchPattern(op->getOperand(1), mlir::m_ConstantInt(&factor))) return std::nullopt;
    return *left * factor.getSExtValue();
  }

 private:
  unsigned node(mlir::Value value, unsigned dimension = 0) {
    const auto [entry, is_new] = first_node_.try_emplace(value, nodes_);
    if (is_new) classes_.grow(nodes_ += is_tile(value) ? vector_type_of(value).getRank() : 1);
    return entry->second + dimension;
  }

  void join(mlir::Value one, unsigned its, mlir::Value other, unsigned others) {
    const unsigned first = node(one, its);
    classes_.join(first, node(other, others));
  }

  void join_all(mlir::Value one, mlir::Value other) {
    for (unsigned dimension = 0; dimension < vector_type_of(one).getRank(); ++dimension)
      join(one, dimension, other, dimension);
  }

  /// Ties an axis to the loop over tiles that `index` moves with.
  void tie(mlir::Value tile, unsigned dimension, mlir::Value index) {
    if (step_of(index) > 1) {
      join(tile, dimension, index, 0);
    } else if (mlir::Operation* op = index.getDefiningOp()) {
      for (const mlir::Value operand : op->getOperands()) tie(tile, dimension, operand);
    }
  }

  void relate(mlir::Operation* op) {
    llvm::SmallVector<mlir::Value> tiles;
    llvm::copy_if(op->getOperands(), std::back_inserter(tiles), is_tile);
    llvm::copy_if(op->getResults(), std::back_inserter(tiles), is_tile);
    for (const mlir::Value tile : tiles) node(tile);
    if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op)) {
      for (const auto& [start, carried, next, result] :
           llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs(), loop.getYieldedValues(), loop.getResults())) {
        for (const mlir::Value other : std::array<mlir::Value, 3>{start, carried, next}) join_all(result, other);
      }
    } else if (auto transfer = mlir::dyn_cast<mlir::VectorTransferOpInterface>(op)) {
      for (const auto& [number, dimension] : llvm::enumerate(tensor_dimensions(transfer)))
        tie(tiles[0], number, transfer.getIndices()[dimension]);
    } else if (is_view(op)) {
      for (const auto& [to, from] : llvm::enumerate(source_dimensions(op))) {
        if (from != replicated) join(tiles[1], to, tiles[0], from);
      }
    } else if (mlir::isa<mlir::vector::BroadcastOp>(op)) {
      tie(tiles[0], 0, op->getOperand(0));
    } else if (mlir::isa<mlir::vector::ContractionOp>(op)) {
      join(tiles[0], 0, tiles[2], 0);
      join(tiles[0], 1, tiles[1], 0);
      join(tiles[1], 1, tiles[2], 1);
      join_all(tiles[2], tiles[3]);
    } else if (auto reduction = mlir::dyn_cast<mlir::vector::MultiDimReductionOp>(op)) {
      join_all(tiles[1], tiles[2]);
      const auto reduced = static_cast<unsigned>(reduction.getReductionDims().front());
      for (unsigned kept = 0; kept < vector_type_of(tiles[2]).getRank(); ++kept)
        join(tiles[2], kept, tiles[0], kept < reduced ? kept : kept + 1);
    } else if (!mlir::isa<mlir::scf::YieldOp>(op)) {
      for (const mlir::Value tile : tiles) join_all(tiles[0], tile);
    }
  }

  llvm::DenseMap<mlir::Value, unsigned> first_node_;
  unsigned nodes_ = 0;
  llvm::IntEqClasses classes_;
  std::vector<std::int64_t> sizes_;
  std::vector<mlir::Value> loops_;
};

}  // namespace pantile::detail::cpu
