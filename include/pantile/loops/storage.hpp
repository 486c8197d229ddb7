// Gives each kept tile a buffer. The target lays the buffers out and places them.
//
// A matmul or a loop *takes over* the buffer that its starting value is computed from, if nothing reads that again, so
// sums accumulate in place. A yield whose buffer a later yield still reads goes through a *staging* buffer.
//
//   %r:2 = for iter_args(%sum = %zero, %old = %zero)     buffers 0 and 1
//     %next = mma %a, %b, (%sum * %scale)                buffer 0: %sum is scaled in place, and never read again
//     yield %next, %old + %next                          no copy for %next; %old is updated in place
#pragma once

#include <pantile/loops/fusion.hpp>

namespace pantile::detail::loops {

inline constexpr int no_buffer = -1;

/// How a target finds an element in a buffer.
enum class indexing : std::uint8_t {
  by_axis,      ///< By the axes' names, so a tile and its transpose are the same bytes.
  by_position,  ///< By the order of the dimensions, so a transpose moves elements.
};

class buffer_assignment {
 public:
  struct buffer {
    mlir::Value model;                     ///< A tile of its shape and type.
    mlir::Operation* creator = nullptr;    ///< The first op that writes it.
    llvm::SmallVector<mlir::Value> tiles;  ///< Those that it holds in turn; none if it is for staging.
  };

  /// A target's say in whether a tile takes over a buffer. It is asked only where that would be correct.
  using sharing_rule = llvm::function_ref<bool(mlir::Value tile, const buffer& earlier)>;

  buffer_assignment(fusion_plan fusion, indexing style, sharing_rule may_share = nullptr)
      : fusion_(std::move(fusion)), style_(style) {
    for (mlir::Operation* nest : fusion_.nests()) {
      if (mlir::isa<yield_op>(nest)) stage_yields(nest);
      auto loop = fusion_.is_register_loop(nest) ? nullptr : mlir::dyn_cast<for_op>(nest);
      auto matmul = mlir::dyn_cast<mma_op>(nest);
      for (const mlir::OpResult result : nest->getResults()) {
        const unsigned number = result.getResultNumber();
        const mlir::Value start = loop ? loop.getInitArgs()[number] : matmul ? matmul.getAcc() : mlir::Value();
        int home = start ? reusable(result, start, may_share) : no_buffer;
        if (home == no_buffer) home = add_buffer(result, nest);
        put(result, home);
        if (loop) put(loop.getRegionIterArgs()[number], home);
      }
    }
  }

  [[nodiscard]] const fusion_plan& fusion() const { return fusion_; }
  [[nodiscard]] llvm::ArrayRef<buffer> buffers() const { return buffers_; }
  /// A position in `buffers()`, or `no_buffer` if the tile is not kept.
  [[nodiscard]] int home_of(mlir::Value tile) const { return homes_.lookup_or(tile, no_buffer); }
  /// For each operand of a yield that needs one, its staging buffer.
  [[nodiscard]] const llvm::DenseMap<mlir::OpOperand*, int>& staging() const { return staging_; }

  /// Whether a buffer holds a tile as it is, so that no copy is needed.
  [[nodiscard]] bool lies_in(mlir::Value tile, int number) const {
    return home_of(style_ == indexing::by_axis ? through_transposes(tile) : tile) == number;
  }

  /// Whether nothing reads a buffer after `op`, which is in the block that fills it.
  [[nodiscard]] bool is_last_use(mlir::Operation* op, int number) const {
    return llvm::all_of(buffers_[number].tiles, [&](mlir::Value tile) {
      if (fusion_.reads_of(tile).empty()) return true;
      mlir::Operation* last = op->getBlock()->findAncestorOpInBlock(*fusion_.reads_of(tile).back().nest);
      return last != nullptr && !op->isBeforeInBlock(last);
    });
  }

 private:
  int add_buffer(mlir::Value model, mlir::Operation* creator) {
    buffers_.push_back({model, creator});
    return static_cast<int>(buffers_.size()) - 1;
  }

  void put(mlir::Value tile, int home) {
    homes_[tile] = home;
    buffers_[home].tiles.push_back(tile);
  }

  [[nodiscard]] bool reads(llvm::ArrayRef<mlir::Value> tiles, int number) const {
    return llvm::any_of(fusion_.leaves_of(tiles), [&](mlir::Value leaf) { return home_of(leaf) == number; });
  }

  /// Whether computing one element of a tile reads a buffer at another's place, so that it cannot be done in place.
  [[nodiscard]] bool moves_elements_of(mlir::Value tile, int number) const {
    return style_ == indexing::by_position && llvm::any_of(fusion_.expression(tile), [&](mlir::Value part) {
             return is_view(part.getDefiningOp()) && reads(part, number);
           });
  }

  /// A buffer in which `start` can be computed in place, and which `result` can then take over.
  [[nodiscard]] int reusable(mlir::OpResult result, mlir::Value start, sharing_rule may_share) const {
    mlir::Operation* op = result.getOwner();
    const auto is_still_to_come = [&](const fusion_plan::read& each) {
      return !op->getBlock()->findAncestorOpInBlock(*each.nest)->isBeforeInBlock(op);
    };
    const auto leaves = fusion_.leaves_of(start);
    for (mlir::Value leaf : llvm::reverse(leaves)) {
      const int home = home_of(leaf);
      // A tile from outside the block is read again on the block's next trip.
      if (home == no_buffer || leaf.getParentBlock() != op->getBlock()) continue;
      const bool is_alike = axes_in(leaf).size() == axes_in(start).size() &&
                            mlir::getElementTypeOrSelf(leaf) == mlir::getElementTypeOrSelf(start);
      if (is_alike && llvm::count_if(fusion_.reads_of(leaf), is_still_to_come) == 1 &&
          !moves_elements_of(start, home) && (!may_share || may_share(result, buffers_[home])))
        return home;
    }
    return no_buffer;
  }

  /// The yielded tiles are copied to their buffers in order.
  void stage_yields(mlir::Operation* yield) {
    for (mlir::OpOperand& yielded : yield->getOpOperands()) {
      const int home = home_of(yield->getParentOp()->getResult(yielded.getOperandNumber()));
      const auto later = llvm::to_vector(yield->getOperands().drop_front(yielded.getOperandNumber() + 1));
      if (!lies_in(yielded.get(), home) && (reads(later, home) || moves_elements_of(yielded.get(), home)))
        staging_[&yielded] = add_buffer(yielded.get(), yield);
    }
  }

  fusion_plan fusion_;
  indexing style_;
  std::vector<buffer> buffers_;
  llvm::DenseMap<mlir::Value, int> homes_;
  llvm::DenseMap<mlir::OpOperand*, int> staging_;
};

}  // namespace pantile::detail::loops
