// assign-layouts puts a layout into the type of every tile.
//
//   %b = pantile.read %bias[%n + N] : memref<512xf16, #N> -> tensor<64xf16, #N>
//   =>
//   #layout = #pantile.layout<rank = 1, subgroup = [2 d0*32, 4 copies], lane = [16 d0*1], register = [2 d0*16]>
//   %b = pantile.read %bias[%n + N] : memref<512xf16, #N> -> tensor<64xf16, #pantile.axes<N in #layout>>
//
// Matmuls, reductions, loops and branches *anchor* their results, and what is computed from those follows them.
// Everything else (loads, constants, coordinates, broadcasts) is *free*: it is made again in whichever layout each user
// needs. So a bias is loaded straight into the accumulator's layout, and a `pantile.convert` appears only where two
// anchors disagree.
#pragma once

#include <pantile/simt/mma.hpp>
#include <pantile/simt/spread.hpp>

#include <map>

namespace pantile::detail {

/// The layout that reducing `dimension` away leaves.
inline layout reduced_layout(const layout& source, int dimension) {
  std::vector<int> target(source.rank());
  for (int each = 0; each < source.rank(); ++each)
    target[each] = each == dimension ? replicated : each - int{each > dimension};
  return source.projected(source.rank() - 1, target);
}

/// The same, but the lanes that shared `dimension` divide the results among them, where each held several. They are
/// then made by one tree of shuffles, and what is computed from them takes one instruction for all.
inline layout dealt_layout(const layout& source, int dimension) {
  const layout reduced = reduced_layout(source, dimension);
  const auto digits_of = [&](axis along) {
    return llvm::filter_to_vector(source.digits(), [&](const digit& each) { return each.along == along; });
  };
  const auto is_reduced = [&](const digit& each) { return each.dimension == dimension; };
  const auto lanes = digits_of(axis::lane);
  const auto slots = llvm::find_if(reduced.digits(), [](const digit& each) { return each.along == axis::slot; });
  if (lanes.size() != 1 || !is_reduced(lanes.front()) || slots == reduced.digits().end() ||
      llvm::any_of(digits_of(axis::subgroup), is_reduced))
    return reduced;
  const int dealt = std::gcd(slots->size, lanes.front().size);
  layout result = reduced.without(axis::lane).without(axis::slot);
  result = result.with(axis::lane, dealt, slots->dimension, slots->stride)
               .with(axis::lane, lanes.front().size / dealt, replicated, 0);
  result = result.with(axis::slot, slots->size / dealt, slots->dimension, slots->stride * dealt);
  for (const digit& each : llvm::make_range(std::next(slots), reduced.digits().end()))
    result = result.with(each.along, each.size, each.dimension, each.stride);
  return result;
}

/// Whether a conversion only gives all of a subgroup's lanes what one of them has.
inline bool is_lane_broadcast(const layout& from, const layout& to) {
  const auto is_copied = [](const digit& each) { return each.along != axis::lane || each.dimension == replicated; };
  return llvm::all_of(to.digits(), is_copied) && from.without(axis::lane).same_owners(to.without(axis::lane));
}

/// As `reduced_layout`, but each subgroup holds all of `dimension`, so that a scan along it needs no shared memory.
inline layout unsplit_layout(const layout& source, int dimension) {
  layout result(source.rank());
  for (const digit& each : source.digits()) {
    const bool is_split = each.along == axis::subgroup && each.dimension == dimension;
    result = result.with(is_split ? axis::slot : each.along, each.size, each.dimension, each.stride);
    if (is_split) result = result.repeated(axis::subgroup, each.size, replicated);
  }
  return result;
}

class layout_assigner {
 public:
  explicit layout_assigner(const kernel_context& kernel) : kernel_(kernel), ops_(ops_in(kernel.function)) {}

  void run() {
    // Each sweep carries layouts once more around the loops. Any outcome is correct; more sweeps only save conversions.
    constexpr int sweeps = 4;
    for (int sweep = 0; sweep < sweeps; ++sweep) propagate(true);
    for (mlir::Operation* op : ops_) {
      auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op);
      for (unsigned number = 0; loop && number < loop.getNumResults(); ++number) {
        const layout chosen = preferred(loop.getResult(number));
        anchors_[loop.getResult(number)] = chosen;
        anchors_[loop.getRegionIterArg(number)] = chosen;
      }
    }
    propagate(false);
    for (mlir::Operation* op : ops_) {
      if (op->getNumResults() > 0 && anchors_.contains(op->getResult(0))) {
        set_layouts(op,
                    llvm::map_to_vector<1>(op->getResults(), [&](mlir::Value result) { return anchors_.at(result); }));
      }
    }
    for (mlir::Operation* op : ops_) {
      if (op->getNumResults() == 0 || find_layout(op->getResult(0)) != nullptr || mlir::isa<extract_op>(op))
        supply_operands(op);
    }
    erase_dead_ops(kernel_.function);
  }

 private:
  layout preferred(mlir::Value tile) {
    if (const auto found = anchors_.find(tile); found != anchors_.end()) return found->second;
    const names axes = axes_of(tile);
    return spread_layout(tile_type_of(tile).getShape(), llvm::to_vector_of<std::string_view>(axes), kernel_.plan,
                         kernel_.machine.lanes);
  }

  std::optional<layout> first_anchor(mlir::ValueRange values) {
    for (const mlir::Value value : values) {
      if (const auto found = anchors_.find(value); found != anchors_.end()) return found->second;
    }
    return std::nullopt;
  }

  void propagate(bool may_revise) {
    for (mlir::Operation* op : ops_) {
      if (op->getNumResults() == 0 || !is_tile(op->getResult(0))) continue;
      if (!may_revise && anchors_.contains(op->getResult(0))) continue;
      if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op)) {
        for (const auto& [start, next, carried, result] :
             llvm::zip(loop.getInitArgs(), loop.getYieldedValues(), loop.getRegionIterArgs(), loop.getResults())) {
          const auto found = first_anchor({next, start});
          if (!found) continue;
          anchors_[carried] = *found;
          anchors_[result] = *found;
        }
      } else if (const auto found = anchor_for(op)) {
        anchors_[op->getResult(0)] = *found;
      }
    }
  }

  std::optional<layout> anchor_for(mlir::Operation* op) {
    if (auto product = mlir::dyn_cast<mma_op>(op)) return layouts_for(product, kernel_).c;
    if (auto reduction = mlir::dyn_cast<reduce_op>(op)) {
      reduced_from_[op] = preferred(reduction.source());
      return (kernel_.machine.reads_any_lane ? dealt_layout : reduced_layout)(reduced_from_[op], reduction.dimension());
    }
    if (auto scan = mlir::dyn_cast<scan_op>(op)) return unsplit_layout(preferred(scan.source()), scan.dimension());
    if (auto branch = mlir::dyn_cast<mlir::scf::IfOp>(op)) {
      const auto found = first_anchor({branch.thenYield().getOperand(0), branch.elseYield().getOperand(0)});
      return found ? found : preferred(op->getResult(0));
    }
    if (mlir::isa<broadcast_op>(op)) return std::nullopt;
    const std::optional<layout> source = first_anchor(op->getOperands());
    if (!source || !mlir::isa<transpose_op>(op)) return source;
    std::vector<int> target(source->rank());
    for (const auto& [to, from] : llvm::enumerate(source_dimensions(op))) target[from] = static_cast<int>(to);
    return source->projected(source->rank(), target);
  }

  /// The layout in which `op`, whose results have theirs, needs an operand.
  layout needed(mlir::Operation* op, unsigned number) {
    const mlir::Value operand = op->getOperand(number);
    if (auto product = mlir::dyn_cast<mma_op>(op); product && number < 2) {
      const bool may_be_in_registers = number == 0 && !is_loaded(operand);
      if (uses_matrix_unit(op) && !kernel_.machine.operands_in_registers && !may_be_in_registers)
        return preferred_in_memory_order(operand);
      const matrix_instruction layouts = layouts_for(product, kernel_);
      return number == 0 ? layouts.a : layouts.b;
    }
    if (mlir::isa<reduce_op>(op) && number == 0) return reduced_from_.at(op);
    if (mlir::isa<broadcast_op, transpose_op>(op)) {
      return layout_of(op->getResult(0))
          .projected(static_cast<int>(tile_type_of(operand).getRank()), source_dimensions(op));
    }
    if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op))
      return layout_of(loop.getResult(number - loop.getNumControlOperands()));
    if (mlir::isa<mlir::scf::YieldOp>(op)) return layout_of(op->getParentOp()->getResult(number));
    if (auto scatter = mlir::dyn_cast<scatter_op>(op)) return preferred(scatter.tile());
    return op->getNumResults() == 0 || !is_tile(op->getResult(0)) ? preferred(operand) : layout_of(op->getResult(0));
  }

  /// Whether it is a tensor's own elements, which nothing has given a layout.
  bool is_loaded(mlir::Value tile) const {
    mlir::Operation* op = tile.getDefiningOp();
    while (mlir::isa_and_present<transpose_op>(op)) op = op->getOperand(0).getDefiningOp();
    return !anchors_.contains(tile) && mlir::isa_and_present<read_op, gather_op>(op);
  }

  /// For a tile that only passes through registers: spread as it was before any transpose, which is as it lies.
  layout preferred_in_memory_order(mlir::Value tile) {
    auto transpose = tile.getDefiningOp<transpose_op>();
    if (!transpose || anchors_.contains(tile)) return preferred(tile);
    return preferred(transpose.source()).projected(2, source_dimensions(transpose));
  }

  void supply_operands(mlir::Operation* op) {
    llvm::SmallVector<mlir::Value> operands = op->getOperands();
    for (auto [number, operand] : llvm::enumerate(operands)) {
      if (is_tile(operand)) operand = in_layout(operand, needed(op, number));
    }
    op->setOperands(operands);
  }

  mlir::Value in_layout(mlir::Value tile, const layout& wanted) {
    const bool is_anchored = anchors_.contains(tile);
    if (is_anchored && anchors_.at(tile) == wanted) return tile;
    const std::pair<mlir::Value, mlir::Attribute> key{tile, layout_attribute::get(tile.getContext(), wanted)};
    if (const mlir::Value known = versions_.lookup(key)) return known;
    op_builder ops = builder_after(tile);
    mlir::Operation* version = is_anchored ? convert_op::create(ops, tile.getType(), tile).getOperation()
                                           : builder_before(tile.getDefiningOp()).clone(*tile.getDefiningOp());
    set_layouts(version, wanted);
    if (!is_anchored) supply_operands(version);
    return versions_[key] = version->getResult(0);
  }

  const kernel_context& kernel_;
  std::vector<mlir::Operation*> ops_;
  llvm::DenseMap<mlir::Value, layout> anchors_;
  std::map<mlir::Operation*, layout> reduced_from_;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Attribute>, mlir::Value> versions_;
};

inline void assign_layouts(const kernel_context& kernel) { layout_assigner(kernel).run(); }

}  // namespace pantile::detail
