// IR as a trace holds it, with the line of each op and the name of each value.
#pragma once

#include <mlir/IR/AsmState.h>
#include <mlir/IR/Operation.h>

namespace pantile::detail {

class printed_ir {
 public:
  explicit printed_ir(mlir::Operation* root, bool is_verified = true) : state_(root, flags_for(is_verified), &lines_) {
    llvm::raw_string_ostream stream(text);
    root->print(stream, state_);
  }

  std::string text;

  /// Lines count from 1. An op that is not printed, such as an empty yield, has 0.
  [[nodiscard]] int line_of(mlir::Operation* op) const { return static_cast<int>(lines_.lookup(op).first); }

  [[nodiscard]] int line_of(mlir::Value value) const {
    if (mlir::Operation* op = value.getDefiningOp()) return line_of(op);
    // A later block's label stands on the line above its first op.
    mlir::Block* block = value.getParentBlock();
    return block->isEntryBlock() || block->empty() ? line_of(block->getParentOp()) : line_of(&block->front()) - 1;
  }

  std::string name_of(mlir::Value value) {
    std::string name;
    llvm::raw_string_ostream stream(name);
    value.printAsOperand(stream, state_);
    return name;
  }

 private:
  static mlir::OpPrintingFlags flags_for(bool is_verified) {
    mlir::OpPrintingFlags flags;
    return flags.elideLargeElementsAttrs(64).elideLargeResourceString(0).assumeVerified(is_verified);
  }

  mlir::AsmState::LocationMap lines_;
  mlir::AsmState state_;
};

}  // namespace pantile::detail
