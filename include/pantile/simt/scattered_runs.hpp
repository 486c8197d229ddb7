// Finds the neighbours that a gather or a scatter can move in one access. A row of an embedding table is contiguous,
// and the two halves of `x[2 * pair]` and `x[2 * pair + 1]` are together.
#pragma once

#include <pantile/simt/linear_form.hpp>

namespace pantile::detail {

/// Aligned groups of `width` positions along an axis lie in aligned spans of `width * step` elements, from `phase` on.
struct scattered_run {
  int width = 1;
  int step = 1;
  int phase = 0;

  [[nodiscard]] int span() const { return width * step; }
};

/// Empty unless each group of `width` positions has its values in one aligned span, as `scattered_run` says.
inline std::optional<scattered_run> run_of(const linear_form& form, llvm::StringRef axis, int width) {
  constexpr std::int64_t longest_step = 4;
  const std::int64_t step = form.step_along(axis).value_or(0);
  if (step < 1 || step > longest_step || form.divisor_beside(axis) % (width * step) != 0) return std::nullopt;
  const std::int64_t phase = form.constant & ((width * step) - 1);
  if (phase >= step) return std::nullopt;
  return scattered_run{width, static_cast<int>(step), static_cast<int>(phase)};
}

inline mlir::Value unrepeated(mlir::Value value) {
  while (const mlir::Value source = repeated_source(value)) value = source;
  return value;
}

/// Whether two masks, which may be one, are certain to be equal and the same throughout each group of positions.
inline bool masks_agree(mlir::Value one, mlir::Value other, llvm::StringRef axis, int width) {
  using mlir::arith::CmpIPredicate;
  one = unrepeated(one);
  other = unrepeated(other);
  if (one == other && (constant_in(one) || !is_tile(one) || !llvm::is_contained(axes_of(one), axis))) return true;
  auto both = std::pair(one.getDefiningOp<mlir::arith::AndIOp>(), other.getDefiningOp<mlir::arith::AndIOp>());
  if (both.first && both.second)
    return masks_agree(both.first.getLhs(), both.second.getLhs(), axis, width) &&
           masks_agree(both.first.getRhs(), both.second.getRhs(), axis, width);
  auto first = one.getDefiningOp<mlir::arith::CmpIOp>();
  auto second = other.getDefiningOp<mlir::arith::CmpIOp>();
  if (!first || !second || first.getPredicate() != second.getPredicate() || first.getRhs() != second.getRhs() ||
      !llvm::is_contained({CmpIPredicate::slt, CmpIPredicate::ult}, first.getPredicate()))
    return false;
  // The limit must not fall inside a span.
  const linear_form limit(first.getRhs());
  const std::array positions{linear_form(first.getLhs()), linear_form(second.getLhs())};
  const std::array runs{run_of(positions[0], axis, width), run_of(positions[1], axis, width)};
  return runs[0] && runs[1] && positions[0].is_parallel_to(positions[1]) &&
         positions[0].constant - runs[0]->phase == positions[1].constant - runs[1]->phase &&
         limit.step_along(axis) == 0 && limit.divisor() % runs[0]->span() == 0;
}

/// The scatters that fill the spans of `store`, by their phase. Empty unless they follow each other, and leave no gap.
inline llvm::SmallVector<scatter_op> interleaved_with(scatter_op store, llvm::StringRef axis, scattered_run run) {
  const linear_form own(store.offsets());
  llvm::SmallVector<scatter_op> group(run.step);
  const auto joins = [&](mlir::Operation* op) {
    auto other = mlir::dyn_cast<scatter_op>(op);
    if (!other || is_atomic_add(op) || other.tile().getType() != store.tile().getType()) return false;
    const linear_form form(other.offsets());
    const std::int64_t phase = form.constant - own.constant + run.phase;
    if (!form.is_parallel_to(own) || phase < 0 || phase >= run.step || group[phase] ||
        !masks_agree(store.mask(), other.mask(), axis, run.width))
      return false;
    group[phase] = other;
    return true;
  };
  // Every member must find the same group, so the stores to the tensor in this block must be just these.
  for (mlir::Operation* user : store.tensor().getUsers()) {
    if (user->getNumResults() == 0 && (user->getBlock() != store->getBlock() || !joins(user))) return {};
  }
  return llvm::is_contained(group, scatter_op()) ? llvm::SmallVector<scatter_op>() : group;
}

}  // namespace pantile::detail
