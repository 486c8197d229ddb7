// peel-masks splits a loop of matmuls where its masks start to matter, so that only the tiles on a diagonal or at a
// ragged edge pay for them.
//
//   scf.for %n = 0 to %end step 128 {                 scf.for %n = 0 to %clear step 128 { ... %scores ... }
//     %inside = cmpi slt, %n + N, %m + M + 1     =>   scf.for %n = %clear to %end step 128 {
//     select %inside, %scores, %minus_infinity          select %inside, %scores, %minus_infinity
//   }                                                 }
#pragma once

#include <mlir/IR/IRMapping.h>
#include <pantile/simt/kernel_context.hpp>
#include <pantile/simt/linear_form.hpp>

namespace pantile::detail {

/// A comparison that has one outcome throughout every tile whose loop index is below `limit`.
struct early_outcome {
  mlir::arith::CmpIOp test;
  bool outcome;
  linear_form limit;
};

inline std::optional<early_outcome> early_outcome_of(mlir::arith::CmpIOp test, mlir::scf::ForOp loop,
                                                     const extents& tile) {
  using enum mlir::arith::CmpIPredicate;
  constexpr std::int64_t small = 1 << 20;
  const mlir::arith::CmpIPredicate predicate = test.getPredicate();
  if (!is_tile(test) || !llvm::is_contained({slt, sle, sgt, sge}, predicate)) return std::nullopt;
  // Each side is one index and a little more, and so cannot have wrapped.
  const auto is_small = [&](const linear_form& side) {
    const auto is_index = [](const auto& term) { return term.first.getType().isIndex() && term.second == 1; };
    return side.terms.size() <= 1 && llvm::all_of(side.terms, is_index) && side.steps.size() <= 1 &&
           llvm::all_of(side.steps, [](const auto& step) { return step.second == 1; }) && side.constant > -small &&
           side.constant <= largest_extent + (side.terms.empty() ? 0 : small - largest_extent);
  };
  std::array sides{linear_form(test.getLhs(), true), linear_form(test.getRhs(), true)};
  const bool is_swapped = sides[1].terms.contains(loop.getInductionVar());
  if (is_swapped) std::swap(sides[0], sides[1]);
  auto& [own, limit] = sides;
  if (!is_small(own) || !is_small(limit) || own.terms.lookup(loop.getInductionVar()) != 1 ||
      !llvm::all_of(llvm::make_first_range(limit.terms),
                    [&](mlir::Value each) { return loop.isDefinedOutsideOfLoop(each); }))
    return std::nullopt;
  const bool is_less = llvm::is_contained({slt, sle}, predicate) != is_swapped;
  const bool allows_equal = llvm::is_contained({sle, sge}, predicate);
  limit.constant += (is_less == allows_equal ? 1 : 0) - own.constant;
  for (const llvm::StringRef axis : llvm::make_first_range(own.steps))
    limit.constant -= tile.find(axis).value_or(1) - 1;
  return early_outcome{test, is_less, limit};
}

/// Gives the users of a mask that is true or false throughout what they would have chosen.
inline void settle(mlir::Value mask, bool outcome) {
  for (mlir::Operation* user : llvm::to_vector(mask.getUsers())) {
    if (is_view(user) || mlir::isa<convert_op>(user)) settle(user->getResult(0), outcome);
    if (auto choice = mlir::dyn_cast<mlir::arith::SelectOp>(user); choice && choice.getCondition() == mask)
      choice.replaceAllUsesWith(choice->getOperand(outcome ? 1 : 2));
    if (outcome ? mlir::isa<mlir::arith::AndIOp>(user) : mlir::isa<mlir::arith::OrIOp>(user))
      user->getResult(0).replaceAllUsesWith(user->getOperand(user->getOperand(0) == mask ? 1 : 0));
  }
}

/// Both parts may take no step.
inline void peel_masks(mlir::scf::ForOp loop, const extents& tile) {
  std::vector<early_outcome> known;
  for (const auto test : loop.getOps<mlir::arith::CmpIOp>()) {
    if (auto found = early_outcome_of(test, loop, tile)) known.push_back(std::move(*found));
  }
  const auto step = mlir::getConstantIntValue(loop.getStep());
  const mlir::Value lower = loop.getLowerBound();
  if (known.empty() || !step) return;
  op_builder ops = builder_before(loop);
  mlir::Value limit = loop.getUpperBound();
  for (const early_outcome& each : known) {
    scalar sum(ops, ops.getIndexType(), each.limit.constant);
    for (const mlir::Value term : llvm::make_first_range(each.limit.terms)) sum = sum + term;
    limit = ops.createOrFold<mlir::arith::MinSIOp>(limit, sum);
  }
  limit = ops.createOrFold<mlir::arith::MaxSIOp>(limit, loop.getLowerBound());
  const scalar clear = ((scalar(ops, limit) - lower).divided_up(*step) * *step) + lower;
  if (mlir::isEqualConstantIntOrValue(clear.value(), lower)) return;
  mlir::IRMapping copies;
  auto first = mlir::cast<mlir::scf::ForOp>(ops.clone(*loop, copies));
  first.setUpperBound(clear);
  loop.setLowerBound(clear);
  loop.getInitArgsMutable().assign(first.getResults());
  for (early_outcome& each : known) settle(copies.lookup(each.test.getResult()), each.outcome);
}

}  // namespace pantile::detail
