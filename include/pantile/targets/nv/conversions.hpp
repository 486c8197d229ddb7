// Hopper's ways between narrow elements and f32. Its plain conversions run at an eighth of the rate of arithmetic, and
// take one element at a time.
//
//   %f = arith.sitofp (arith.extsi %byte)     =>     %f = bitcast(extui %byte ^ 0x4b000080) - (2^23 + 128)
//   %f = arith.extf %pair_of_bf16             =>     %f = bitcast(%word << 16), bitcast(%word & 0xffff0000)
//   %h = arith.truncf (extf %a * extf %b)     =>     %h = arith.mulf %a, %b      two to an instruction
#pragma once

#include <pantile/dialect/patterns.hpp>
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
  if (!type || !type.getElementType().isBF16() || type.getNumElements() % 2 != 0 ||
      !mlir::getElementTypeOrSelf(conversion).isF32())
    return;
  // LLVM would round each element by itself, if all that it did with the pair was to widen it again.
  const bool is_rounded = mlir::isa_and_present<mlir::arith::TruncFOp>(source);
  if (!is_rounded && (type.getNumElements() == 2 || !mlir::isa_and_present<mlir::LLVM::LoadOp>(source))) return;
  soft_math::context owner{builder_before(conversion), hopper_math};
  op_builder& ops = owner.ops;
  const mlir::Value words = mlir::LLVM::BitcastOp::create(
      ops, mlir::VectorType::get(type.getNumElements() / 2, ops.getI32Type()), conversion.getIn());
  llvm::SmallVector<mlir::Value> floats;
  for (const mlir::Value each : elements_of(ops, words)) {
    const soft_math::value word(owner, each);
    floats.push_back((word << 16).as_float().get());
    floats.push_back((word & 0xffff0000).as_float().get());
  }
  replace(conversion, mlir::vector::FromElementsOp::create(ops, conversion.getType(), floats).getResult());
}

/// The same number in a narrower type, if it was widened from that or is a constant that fits. Otherwise null.
inline mlir::Value narrowed_exactly(op_builder& ops, mlir::Value wide, mlir::VectorType type) {
  if (auto extension = wide.getDefiningOp<mlir::arith::ExtFOp>())
    return extension.getIn().getType() == type ? extension.getIn() : nullptr;
  llvm::APFloat number(0.0F);
  bool is_rounded = true;
  if (mlir::matchPattern(wide, mlir::m_ConstantFloat(&number)))
    number.convert(mlir::cast<mlir::FloatType>(type.getElementType()).getFloatSemantics(),
                   llvm::APFloat::rmNearestTiesToEven, &is_rounded);
  return is_rounded ? nullptr
                    : mlir::arith::ConstantOp::create(ops, mlir::DenseElementsAttr::get(type, number)).getResult();
}

/// f32 has over twice the bits of a half, so rounding to it first changes no sum, difference or product of halves.
inline void narrow_arithmetic(mlir::arith::TruncFOp conversion) {
  const auto type = mlir::dyn_cast<mlir::VectorType>(conversion.getType());
  mlir::Operation* op = conversion.getIn().getDefiningOp();
  if (!type || type.getElementTypeBitWidth() != 16 || op == nullptr || !op->hasOneUse() ||
      !mlir::isa<mlir::arith::AddFOp, mlir::arith::SubFOp, mlir::arith::MulFOp>(op))
    return;
  op_builder ops = builder_before(op);
  const std::array operands{narrowed_exactly(ops, op->getOperand(0), type),
                            narrowed_exactly(ops, op->getOperand(1), type)};
  if (!operands[0] || !operands[1]) return;
  op->setOperands(operands);
  op->getResult(0).setType(type);
  replace(conversion, op->getResults());
}

/// The most that an integer can be, taken as unsigned, by the masks and the constants that it comes from.
inline std::uint64_t upper_bound(mlir::Value value, int depth = 0) {
  namespace arith = mlir::arith;
  constexpr int deepest = 10;
  constexpr std::uint64_t unknown = std::numeric_limits<std::uint32_t>::max();
  mlir::Operation* op = depth < deepest ? value.getDefiningOp() : nullptr;
  if (llvm::APInt number; mlir::matchPattern(value, mlir::m_ConstantInt(&number)))
    return number.getLimitedValue(unknown);
  const auto of = [&](mlir::Value operand) { return upper_bound(operand, depth + 1); };
  if (mlir::isa_and_present<arith::AndIOp>(op)) return std::min(of(op->getOperand(0)), of(op->getOperand(1)));
  if (mlir::isa_and_present<arith::MulIOp>(op)) return std::min(of(op->getOperand(0)) * of(op->getOperand(1)), unknown);
  if (mlir::isa_and_present<arith::SelectOp>(op)) return std::max(of(op->getOperand(1)), of(op->getOperand(2)));
  if (!mlir::isa_and_present<arith::ExtUIOp, arith::TruncIOp, mlir::vector::ExtractOp, mlir::vector::BroadcastOp,
                             mlir::vector::FromElementsOp, mlir::vector::ExtractStridedSliceOp>(op))
    return unknown;
  return std::ranges::max(llvm::map_to_vector(op->getOperands(), of));
}

/// A few bits, such as a 4-bit weight's, go straight into the fraction of a half, two to an instruction.
inline void widen_to_half(mlir::arith::TruncFOp conversion) {
  namespace arith = mlir::arith;
  const auto type = mlir::dyn_cast<mlir::VectorType>(conversion.getType());
  auto source = conversion.getIn().getDefiningOp<arith::SIToFPOp>();
  if (!type || !source || type.getElementTypeBitWidth() != 16 || element_bytes(source.getIn()) != 4) return;
  const bool is_bf16 = type.getElementType().isBF16();
  const int unit = is_bf16 ? 128 : 1024;  // Beside this number, the last bit is worth 1.
  if (std::cmp_greater_equal(upper_bound(source.getIn()), unit)) return;
  soft_math::context owner{builder_before(conversion), hopper_math};
  const soft_math::value bits(
      owner, arith::TruncIOp::create(owner.ops, mlir::VectorType::get(type.getShape(), owner.ops.getI16Type()),
                                     source.getIn()));
  const soft_math::value shifted(owner,
                                 arith::BitcastOp::create(owner.ops, type, (bits | (is_bf16 ? 0x4300 : 0x6400)).get()));
  replace(conversion, (shifted - unit).get());
}

inline void widen_float8(mlir::arith::SelectOp last) {
  const auto [bytes, stored] = float8_source(last);
  const auto type = bytes ? mlir::dyn_cast<mlir::VectorType>(bytes.getType()) : nullptr;
  if (!type || stored != element::f8e4m3 || type.getNumElements() != element_count(last.getType()) ||
      type.getNumElements() < 4)
    return;
  op_builder ops = builder_before(last);
  const mlir::Value pairs =
      mlir::LLVM::BitcastOp::create(ops, mlir::VectorType::get(type.getNumElements() / 2, ops.getI16Type()), bytes);
  llvm::SmallVector<mlir::Value> halves;
  for (const mlir::Value pair : elements_of(ops, pairs)) {
    auto widened = mlir::LLVM::CallIntrinsicOp::create(ops, mlir::VectorType::get(2, ops.getF16Type()),
                                                       ops.getStringAttr("llvm.nvvm.e4m3x2.to.f16x2.rn"), pair);
    halves.append(elements_of(ops, widened.getResult(0)));
  }
  replace(last, mlir::vector::FromElementsOp::create(ops, last.getType(), halves).getResult());
}

inline void select_conversions(mlir::Operation* root) {
  for (const auto last : ops_in<mlir::arith::SelectOp>(root)) widen_float8(last);
  for (const auto conversion : ops_in<mlir::arith::TruncFOp>(root)) narrow_arithmetic(conversion);
  for (const auto conversion : ops_in<mlir::arith::TruncFOp>(root)) widen_to_half(conversion);
  erase_dead_ops(root);
  for (const auto conversion : ops_in<mlir::arith::SIToFPOp>(root)) widen_integer(conversion);
  for (const auto conversion : ops_in<mlir::arith::ExtFOp>(root)) widen_pairs(conversion);
}

}  // namespace pantile::detail::nv
