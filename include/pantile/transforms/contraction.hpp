// Decides, once and before any pass can copy an op, which multiplications may be fused into an addition. Both ops of a
// pair get the flag `contract`, and `expand_math` later makes one `math.fma` of them on a target that has it.
//
//   %p = arith.mulf %x, %w                 %p = arith.mulf %x, %w fastmath<contract>
//   %s = arith.addf %carried, %p     =>    %s = arith.addf %carried, %p fastmath<contract>
//   scf.yield %s                           scf.yield %s
//
// By default only the step of a sum of products is fused, as it is inside an `mma`. Nothing else uses its product or
// its partial sums, so no two uses of a value can disagree. An exponential that is rounded to 16 bits for an `mma` gets
// the flags `afn` and `reassoc`, which hold for all its uses: it may be approximate, and take in its argument's scale.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <mlir/Dialect/Math/IR/Math.h>

namespace pantile::detail {

inline bool has_fast_math(mlir::Operation* op, mlir::arith::FastMathFlags flag) {
  auto flagged = mlir::dyn_cast_if_present<mlir::arith::ArithFastMathInterface>(op);
  return flagged && flagged.getFastMathFlagsAttr() &&
         mlir::arith::bitEnumContainsAll(flagged.getFastMathFlagsAttr().getValue(), flag);
}

/// Whether a tile of f32 becomes, perhaps masked or scaled by a constant, a 16-bit operand of an mma, as the weights of
/// attention do.
inline bool feeds_narrow_product(mlir::Value tile) {
  return llvm::any_of(tile.getUses(), [](mlir::OpOperand& use) {
    mlir::Operation* op = use.getOwner();
    if (mlir::isa<mma_op>(op)) return element_bytes(use.get()) == 2;
    auto factor = mlir::isa<mlir::arith::MulFOp>(op) ? op->getOperand(1).getDefiningOp<broadcast_op>() : nullptr;
    const bool is_scaled = factor && mlir::matchPattern(factor->getOperand(0), mlir::m_Constant());
    return (is_view(op) || is_scaled || mlir::isa<mlir::arith::TruncFOp, mlir::arith::SelectOp>(op)) &&
           feeds_narrow_product(op->getResult(0));
  });
}

/// Whether `sum` adds to a value that a loop carries, and nothing else sees that value before or after.
inline bool only_accumulates(mlir::Operation* sum, mlir::Value addend) {
  const auto carried = mlir::dyn_cast<mlir::BlockArgument>(addend);
  return carried && carried.getOwner() == sum->getBlock() && carried.hasOneUse() && sum->hasOneUse() &&
         *sum->user_begin() == &sum->getBlock()->back();
}

/// With `fast_math`, every product that has one use may be fused, and divisions and exponentials may be approximate.
inline void allow_contraction(mlir::Operation* root, bool fast_math) {
  namespace arith = mlir::arith;
  using flags = arith::FastMathFlags;
  const auto allow = [](mlir::Operation* op, flags allowed) {
    op->setAttr(mlir::cast<arith::ArithFastMathInterface>(op).getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(op->getContext(), allowed));
  };
  for (mlir::Operation* op : ops_in(root)) {
    if (fast_math && mlir::isa<arith::DivFOp, mlir::math::ExpOp, mlir::math::Exp2Op>(op)) allow(op, flags::afn);
    if (mlir::isa<mlir::math::ExpOp, mlir::math::Exp2Op>(op) && feeds_narrow_product(op->getResult(0)))
      allow(op, flags::afn | flags::reassoc);
    if (!mlir::isa<arith::AddFOp, arith::SubFOp>(op)) continue;
    for (const unsigned side : {1U, 0U}) {
      auto product = op->getOperand(side).getDefiningOp<arith::MulFOp>();
      if (!product || !product->hasOneUse() || product->getBlock() != op->getBlock()) continue;
      if (!fast_math && !only_accumulates(op, op->getOperand(1 - side))) continue;
      allow(product, flags::contract);
      allow(op, flags::contract);
      break;
    }
  }
}

}  // namespace pantile::detail
