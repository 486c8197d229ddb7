// A panel is an operand of a matmul, packed in the order in which the register tile reads it. This is what the left
// one and the right one share.
#pragma once

#include <pantile/targets/cpu/words.hpp>

namespace pantile::detail::cpu {

class panel {
 protected:
  panel(kernel_frame& frame, const matmul_plan& plan, mlir::Value operand)
      : frame_(frame),
        plan_(plan),
        words_(frame, plan),
        operand_(operand),
        lanes_(frame.isa.lanes),
        strip_words_(round_up(divide_up(frame.storage.size_of(plan.k), plan.unit.group), lanes_) + 1),
        runs_along_k_(frame.storage.fastest_axis(operand) == plan.k) {}

  mlir::Value at(mlir::Value start, scalar word) { return frame_.advance(start, words_.type(), word); }

  void store(mlir::Value pointer, mlir::Value words) {
    frame_.store({pointer, words_.type(), frame_.number(1)}, words);
  }

  /// AMX takes whole tiles, so the words from the end of K to the end of its tile are zeros.
  void clear_last_words(llvm::function_ref<mlir::Value(scalar)> place) {
    if (frame_.leftover(plan_.k, words_.reach()) == 0) return;
    frame_.repeat(words_.live_words(), words_.live_words().divided_up(lanes_) * lanes_, 1,
                  [&](scalar word) { store(place(word), frame_.zeros(words_.type(), lanes_)); });
  }

  void for_each_k(const position& start, llvm::function_ref<void(const position&, scalar)> visit) {
    for_each_vector(
        frame_, start.across(plan_.k, words_.reach()), frame_.number(0), frame_.live(plan_.k),
        [&](const position& where) { visit(where, frame_.number(where.coordinates.at(plan_.k)) / plan_.unit.group); });
  }

  /// The load whose bytes are the operand's words as they are; null if there is none.
  [[nodiscard]] mlir::Operation* load_of_words() const {
    const storage_plan& storage = frame_.storage;
    mlir::Value source = storage.source_of(operand_);
    if (mlir::isa_and_present<mlir::arith::ExtSIOp, mlir::arith::ExtUIOp>(source.getDefiningOp()))
      source = storage.source_of(source.getDefiningOp()->getOperand(0));
    const bool is_words = element_bytes(source) * plan_.unit.group == 4 && !storage.fusion.is_leaf(source);
    return is_words && loops::is_load(source.getDefiningOp()) ? source.getDefiningOp() : nullptr;
  }

  kernel_frame& frame_;
  const matmul_plan& plan_;
  word_code words_;
  mlir::Value operand_;
  int lanes_;
  std::int64_t strip_words_;  ///< Of a strip along K, with one to spare.
  bool runs_along_k_;
};

}  // namespace pantile::detail::cpu
