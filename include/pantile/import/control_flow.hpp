// Takes `scf` out of a file, since the graph has no control flow. A loop with constant bounds is unrolled. Both arms of
// a condition are computed, and a select picks their results: no load faults, and no operation traps.
#pragma once

#include <pantile/import/assertions.hpp>
#include <pantile/import/respell.hpp>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>

namespace pantile::detail::importer {

/// What cannot be flattened stays, and is refused if it is needed.
class control_flattener {
 public:
  void run(mlir::Block& block) {
    for (auto op = block.begin(); op != block.end();) {
      auto loop = mlir::dyn_cast<mlir::scf::ForOp>(*op);
      const std::optional<mlir::Block::iterator> first_copy = loop ? unroll(loop) : std::nullopt;
      if (first_copy) {
        op = *first_copy;
        continue;
      }
      mlir::Operation& current = *op++;
      for (mlir::Region& region : current.getRegions()) llvm::for_each(region, [&](mlir::Block& inner) { run(inner); });
      if (auto branch = mlir::dyn_cast<mlir::scf::IfOp>(current)) speculate(branch);
    }
  }

 private:
  /// Returns what now stands where the loop stood.
  std::optional<mlir::Block::iterator> unroll(mlir::scf::ForOp loop) {
    const std::optional<llvm::APInt> trips = loop.getStaticTripCount();
    const auto first = mlir::getConstantIntValue(loop.getLowerBound());
    const auto step = mlir::getConstantIntValue(loop.getStep());
    std::int64_t size = 0;
    loop.walk([&](mlir::Operation* /*op*/) { ++size; });
    if (!trips || !first || !step || trips->ugt((most_operations - added_) / size)) return std::nullopt;
    added_ += trips->getSExtValue() * size;
    mlir::OpBuilder ops(loop->getBlock(), std::next(loop->getIterator()));
    llvm::SmallVector<mlir::Value> carried = loop.getInitArgs();
    for (std::uint64_t trip = 0; trip < trips->getZExtValue(); ++trip) {
      mlir::IRMapping copies;
      const auto index =
          ops.getIntegerAttr(loop.getInductionVar().getType(), static_cast<std::int64_t>(*first + (trip * *step)));
      copies.map(loop.getInductionVar(), mlir::arith::ConstantOp::create(ops, loop.getLoc(), index));
      copies.map(loop.getRegionIterArgs(), carried);
      for (mlir::Operation& op : loop.getBody()->without_terminator()) ops.clone(op, copies);
      carried =
          llvm::map_to_vector(loop.getYieldedValues(), [&](mlir::Value each) { return copies.lookupOrDefault(each); });
    }
    loop->replaceAllUsesWith(carried);
    return loop->getBlock()->getOperations().erase(loop);
  }

  /// An assertion in an arm holds also where the arm is not taken.
  static void speculate(mlir::scf::IfOp branch) {
    namespace arith = mlir::arith;
    const auto may_move = [](mlir::Region& arm) {
      return llvm::all_of(arm.getOps(),
                          [](mlir::Operation& op) { return is_assertion(&op) || mlir::isMemoryEffectFree(&op); });
    };
    if (!llvm::all_of(branch->getRegions(), may_move) ||
        llvm::any_of(branch.getResultTypes(), llvm::IsaPred<mlir::BaseMemRefType>))
      return;
    mlir::ImplicitLocOpBuilder ops(branch.getLoc(), branch);
    const mlir::Value holds = arith::ConstantOp::create(ops, ops.getBoolAttr(true));
    for (mlir::Region& arm : branch->getRegions()) {
      while (!arm.empty() && !arm.front().without_terminator().empty()) {
        mlir::Operation* op = &arm.front().front();
        if (is_assertion(op)) {
          const mlir::Value skipped = &arm == &branch.getThenRegion()
                                          ? arith::XOrIOp::create(ops, branch.getCondition(), holds).getResult()
                                          : mlir::Value(branch.getCondition());
          op->setOperand(0, arith::SelectOp::create(ops, skipped, holds, op->getOperand(0)));
        }
        op->moveBefore(branch);
      }
    }
    for (mlir::OpResult result : branch.getResults()) {
      result.replaceAllUsesWith(arith::SelectOp::create(ops, branch.getCondition(),
                                                        branch.thenYield().getOperand(result.getResultNumber()),
                                                        branch.elseYield().getOperand(result.getResultNumber())));
    }
    branch.erase();
  }

  std::int64_t added_ = 0;
};

inline void flatten_control_flow(mlir::ModuleOp module) { control_flattener().run(*module.getBody()); }

/// So that a survey names nothing that no result depends on.
inline void erase_dead_code(mlir::func::FuncOp function) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(function.front()))) {
    if (mlir::isOpTriviallyDead(&op)) op.erase();
  }
}

}  // namespace pantile::detail::importer
