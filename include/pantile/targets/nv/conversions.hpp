// Widening by bit operations, where the conversion instruction runs at an eighth of their rate or needs its operand
// unpacked first.
//
//   %f = arith.sitofp (arith.extsi %byte)     =>     %f = bitcast(extui %byte ^ 0x4b000080) - (2^23 + 128)
//   %f = arith.extf %pair_of_bf16             =>     %f = bitcast(%word << 16), bitcast(%word & 0xffff0000)
#pragma once

#include <pantile/targets/nv/math.hpp>

namespace pantile::detail::nv {

/// Beside 2^23 a float's last bit is worth 1, so a small integer can be written straight into its fraction.
inline void widen_integer(mlir::arith::SIToFPOp conversion) {
  mlir::Operation* extension = conversion.getIn().getDefiningOp();
  if (!mlir::isa_and_present<mlir::arith::ExtSIOp, mlir::arith::ExtUIOp>(extension) ||
      element_bytes(extension->getOperand(0)) > 2 || element_bytes(conversion.getIn()) != 4 ||
      !mlir::getElementTypeOrSelf(conversion).isF32())
    return;
  soft_math::context owner{builder_before(conversion), hopper_math};
  const mlir::Value narrow = extension->getOperand(0);
  const int bits = static_cast<int>(mlir::getElementTypeOrSelf(narrow).getIntOrFloatBitWidth());
  const int bias = mlir::isa<mlir::arith::ExtSIOp>(extension) ? 1 << (bits - 1) : 0;
  const soft_math::value word(owner, mlir::arith::ExtUIOp::create(owner.ops, conversion.getIn().getType(), narrow));
  replace(conversion, ((word ^ (0x4b000000 + bias)).as_float() - (0x1p23 + bias)).get());
}

/// A bf16 is the upper half of the f32 of the same value.
inline void widen_pairs(mlir::arith::ExtFOp conversion) {
  const auto type = mlir::dyn_cast<mlir::VectorType>(conversion.getIn().getType());
  mlir::Operation* source = conversion.getIn().getDefiningOp();
  if (auto choice = mlir::dyn_cast_if_present<mlir::arith::SelectOp>(source))
    source = choice.getTrueValue().getDefiningOp();
  if (!type || !type.getElementType().isBF16() || type.getNumElements() % 2 != 0 || type.getNumElements() == 2 ||
      !mlir::isa_and_present<mlir::LLVM::LoadOp>(source) || !mlir::getElementTypeOrSelf(conversion).isF32())
    return;
  soft_math::context owner{builder_before(conversion), hopper_math};
  op_builder& ops = owner.ops;
  const mlir::Value words =
      mlir::LLVM::BitcastOp::create(ops, mlir::VectorType::get(type.getNumElements() / 2, ops.getI32Type()), conversion.getIn());
  llvm::SmallVector<mlir::Value> floats;
  for (const mlir::Value each : elements_of(ops, words)) {
    const soft_math::value word(owner, each);
    floats.push_back((word << 16).as_float().get());
    floats.push_back((word & 0xffff0000).as_float().get());
  }
  replace(conversion, mlir::vector::FromElementsOp::create(ops, conversion.getType(), floats).getResult());
}

inline void select_conversions(mlir::Operation* root) {
  for (const auto conversion : ops_in<mlir::arith::SIToFPOp>(root)) widen_integer(conversion);
  for (const auto conversion : ops_in<mlir::arith::ExtFOp>(root)) widen_pairs(conversion);
}

}  // namespace pantile::detail::nv
