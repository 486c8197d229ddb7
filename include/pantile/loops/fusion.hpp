// Decides which tiles are *kept* in memory. Every other tile is computed again, a register at a time, inside each loop
// nest that reads it, so a chain of elementwise ops is one pass over memory.
//
//   %x = read                 in both nests
//   %e = exp(%x - %peak)      kept if the policy allows: it is costly, and two nests read it
//   %s = reduce add %e        kept, like every reduction, matmul and loop-carried tile; a nest
//   write (%e / %s)           a nest, which divides as it goes
#pragma once

#include <pantile/loops/expression.hpp>

#include <mlir/Dialect/Math/IR/Math.h>

namespace pantile::detail::loops {

/// What differs between the targets.
struct fusion_policy {
  /// A DMA engine does the loads and stores. A loaded tile is then in memory already, and no nest computes the offsets
  /// or the mask of an access.
  bool has_dma = false;
  /// A loop that is elementwise throughout, such as one over a filter's taps, runs on one register at a time inside
  /// the nest that reads its result. We call it a *register loop*.
  bool has_register_loops = false;
  /// There is memory to spare for a costly tile that would otherwise be computed twice.
  bool keeps_costly_tiles = false;
  /// A matmul computes each element of a factor once, as it packs it.
  bool packs_factors = false;

  [[nodiscard]] bool is_register_loop(mlir::Operation* op) const {
    if (!has_register_loops || !mlir::isa_and_present<for_op>(op) || op->getNumResults() != 1 ||
        mlir::cast<for_op>(op).is_bounded())
      return false;
    return llvm::none_of(ops_in(op), [](mlir::Operation* inner) {
      return is_store(inner) || is_reducing(inner) || is_eager(inner) ||
             (inner->getNumRegions() > 0 && inner->getNumResults() != 1);
    });
  }

  /// Whether a tile must be in memory, whatever it costs to compute.
  [[nodiscard]] bool is_always_in_memory(mlir::Value tile) const {
    mlir::Operation* op = tile.getDefiningOp();
    if (op == nullptr) op = tile.getParentBlock()->getParentOp();
    return mlir::isa<for_op>(op) ? !is_register_loop(op) : is_reducing(op) || is_eager(op) || (has_dma && is_load(op));
  }
};

class fusion_plan {
 public:
  /// In vector instructions, roughly.
  static constexpr int costly = 8;

  /// A nest reads a leaf through one of its inputs.
  struct read {
    mlir::Operation* nest = nullptr;
    mlir::Value input;
  };

  /// Plans the ops inside `root`. If `is_chosen` is given, it takes the place of the cost model: it is asked of each
  /// op that may be either kept or recomputed.
  fusion_plan(mlir::Operation* root, const fusion_policy& policy,
              llvm::function_ref<bool(mlir::Operation*)> is_chosen = nullptr)
      : policy_(policy) {
    const std::vector<mlir::Operation*> all = ops_in(root);
    for (mlir::Operation* op : all) keep_if_needed(op);
    // Users come first, so that of a chain which two nests read, only the end is kept.
    for (mlir::Operation* op : llvm::reverse(all)) {
      for (const mlir::Value tile : llvm::make_filter_range(op->getResults(), is_tile)) {
        usages_.insert({tile, usage_of(tile)});
        if (may_keep(op) && (is_chosen ? is_chosen(op) : is_worth_keeping(tile))) leaves_.insert(tile);
      }
    }
    for (mlir::Operation* op : all) {
      if (is_nest(op)) nests_.push_back(op);
      for (const mlir::Value input : inputs_of(op)) {
        for (const mlir::Value leaf : leaves_of(input)) reads_[leaf].push_back({op, input});
      }
    }
  }

  /// Whether a tile is read from memory: it is kept, or a DMA engine has loaded it.
  [[nodiscard]] bool is_leaf(mlir::Value tile) const { return leaves_.contains(tile); }
  [[nodiscard]] bool is_register_loop(mlir::Operation* op) const { return register_loops_.contains(op); }

  /// Whether an op becomes loops of its own. A loop and its yield do, to copy the tiles that it carries.
  [[nodiscard]] bool is_nest(mlir::Operation* op) const {
    if (mlir::isa<yield_op>(op)) return mlir::isa<for_op>(op->getParentOp()) && !is_register_loop(op->getParentOp());
    if (op->getNumResults() == 0) return is_store(op) || mlir::isa<for_op>(op);
    return is_leaf(op->getResult(0)) && (!policy_.has_dma || !is_load(op));
  }

  /// In program order.
  [[nodiscard]] llvm::ArrayRef<mlir::Operation*> nests() const { return nests_; }

  /// The tiles that an op computes in its own loops; none if it is no nest.
  [[nodiscard]] llvm::SmallVector<mlir::Value> inputs_of(mlir::Operation* op) const {
    if (!is_nest(op)) return {};
    if (auto loop = mlir::dyn_cast<for_op>(op); loop && !is_register_loop(op)) return loop.getInitArgs();
    if (policy_.has_dma && is_store(op)) return {stored_tile(op)};
    return tile_operands(op);
  }

  /// `tiles` and all that computing them visits, down to the leaves.
  [[nodiscard]] llvm::SetVector<mlir::Value> expression(llvm::ArrayRef<mlir::Value> tiles) const {
    return expression_of(tiles, [&](mlir::Value tile) { return is_leaf(tile); });
  }

  [[nodiscard]] llvm::SmallVector<mlir::Value> leaves_of(llvm::ArrayRef<mlir::Value> tiles) const {
    return llvm::filter_to_vector(expression(tiles), [&](mlir::Value tile) { return is_leaf(tile); });
  }

  /// In program order.
  [[nodiscard]] llvm::ArrayRef<read> reads_of(mlir::Value leaf) const {
    const auto found = reads_.find(leaf);
    if (found == reads_.end()) return {};
    return found->second;
  }

  /// The one nest that reads an op's result, if it reads each element once. Otherwise null.
  [[nodiscard]] mlir::Operation* only_reader(mlir::Value tile) const {
    const usage& known = usages_.at(tile);
    return known.readers.size() == 1 && !known.is_repeated ? known.readers.front() : nullptr;
  }

  /// Arithmetic on coordinates alone counts as nothing, so masks and offsets are never kept.
  /// Tiles with fewer than `least_axes` are left out.
  [[nodiscard]] int cost(llvm::ArrayRef<mlir::Value> tiles, std::size_t least_axes = 0) const {
    int total = 0;
    bool reads_data = false;
    for (const mlir::Value tile : expression(tiles)) {
      mlir::Operation* op = tile.getDefiningOp();
      const bool is_read = op == nullptr || is_leaf(tile) || mlir::isa<read_op>(op);
      const int weight = is_read ? 1 : weight_of(op);
      total += axes_in(tile).size() >= least_axes ? weight : 0;
      reads_data |= is_read || weight == costly;
    }
    return reads_data ? total : 0;
  }

 private:
  struct usage {
    llvm::SmallSetVector<mlir::Operation*, 2> readers;
    bool is_repeated = false;  ///< A reader visits some element more than once.
  };

  static bool is_widening(mlir::Operation* op) {
    return mlir::isa<mlir::arith::ExtFOp, mlir::arith::ExtSIOp, mlir::arith::ExtUIOp>(op);
  }

  static int weight_of(mlir::Operation* op) {
    namespace arith = mlir::arith;
    if (mlir::isa<gather_op, for_op, arith::DivFOp, arith::DivSIOp>(op) ||
        (mlir::isa<mlir::math::MathDialect>(op->getDialect()) && !mlir::isa<mlir::math::AbsFOp>(op)))
      return costly;
    const bool is_free =
        is_widening(op) || mlir::isa<broadcast_op, transpose_op, iota_op, arith::ConstantOp, arith::IndexCastOp>(op);
    return is_free ? 0 : 1;
  }

  void keep_if_needed(mlir::Operation* op) {
    if (policy_.is_register_loop(op)) register_loops_.insert(op);
    if (op->getNumResults() == 0 || !policy_.is_always_in_memory(op->getResult(0))) return;
    leaves_.insert_range(op->getResults());
    if (auto loop = mlir::dyn_cast<for_op>(op)) leaves_.insert_range(loop.getRegionIterArgs());
  }

  /// A view or a widening would take more memory than its operand, and save nothing.
  [[nodiscard]] bool may_keep(mlir::Operation* op) const {
    return policy_.keeps_costly_tiles && !is_view(op) && !is_widening(op) && !is_register_loop(op->getParentOp());
  }

  /// What is broadcast into a tile is not counted, since that is kept itself if it is costly.
  [[nodiscard]] bool is_worth_keeping(mlir::Value tile) const {
    const usage& known = usages_.at(tile);
    return (known.readers.size() > 1 || (known.is_repeated && !known.readers.empty())) &&
           cost(tile, axes_in(tile).size()) >= costly;
  }

  [[nodiscard]] usage usage_of(mlir::Value tile) const {
    usage found;
    for (mlir::OpOperand& use : tile.getUses()) {
      mlir::Operation* user = use.getOwner();
      // Unless it packs it, a matmul reads each element of a factor once for each row or column of the other.
      found.is_repeated |= user->getBlock() != tile.getParentBlock() ||
                           (mlir::isa<mma_op>(user) && use.getOperandNumber() < 2 && !policy_.packs_factors);
      if (mlir::isa<yield_op>(user) && !is_nest(user)) user = user->getParentOp();
      // A register loop comes before its body, so it is not decided yet. It then stands for its own readers.
      const auto later = is_nest(user) || user->getNumResults() == 0 ? usages_.end() : usages_.find(user->getResult(0));
      if (later == usages_.end()) {
        found.readers.insert(user);
        continue;
      }
      found.readers.insert_range(later->second.readers);
      found.is_repeated |= later->second.is_repeated || axes_in(user->getResult(0)).size() > axes_in(tile).size();
    }
    return found;
  }

  fusion_policy policy_;
  llvm::DenseSet<mlir::Operation*> register_loops_;
  llvm::DenseSet<mlir::Value> leaves_;
  llvm::DenseMap<mlir::Value, usage> usages_;
  std::vector<mlir::Operation*> nests_;
  llvm::DenseMap<mlir::Value, std::vector<read>> reads_;
};

}  // namespace pantile::detail::loops
