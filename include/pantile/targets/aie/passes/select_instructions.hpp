// aie-select-instructions: turns vector ops into the AIE's own, and expands the math functions.
//
//   %b = vector.transpose %block, [1, 0] : vector<4x8xbf16> to vector<8x4xbf16>
//   %sum = vector.contract %a, %b, %c : vector<4x8xbf16>, vector<8x4xbf16> into vector<4x4xf32>
//
// becomes, with shape casts around the shuffle,
//
//   %b = aievec.shuffle %block [t16_4x8] : vector<32xbf16>
//   %sum = aievec.matmul %a, %b, %c : vector<4x8xbf16>, vector<8x4xbf16> into vector<4x4xf32>
#pragma once

#include <pantile/targets/aie/local_memory.hpp>
#include <pantile/targets/aie/vector_rules.hpp>
#include <pantile/transforms/expand_math.hpp>

namespace pantile::detail::aie {

/// Whether it computes left[m][k] * right[k][n] + sum[m][n].
inline bool is_plain_matmul(mlir::vector::ContractionOp op) {
  return op.getKind() == mlir::vector::CombiningKind::ADD && mlir::isRowMajorMatmul(op.getIndexingMaps());
}

/// A core has one rounding mode, and only one that multiplies bf16 matrices is sure to be set to nearest even.
inline void round_with_integers(mlir::arith::TruncFOp narrowing) {
  namespace arith = mlir::arith;
  op_builder ops = builder_before(narrowing);
  const mlir::Value wide = narrowing.getIn();
  const auto shaped = [&](mlir::Type element) {
    return is_tile(wide) ? mlir::Type(vector_type_of(wide).clone(element)) : element;
  };
  const auto number = [&](std::int32_t value) -> scalar {
    mlir::TypedAttr constant = ops.getI32IntegerAttr(value);
    if (is_tile(wide)) constant = mlir::DenseElementsAttr::get(vector_type_of(wide).clone(ops.getI32Type()), value);
    return {ops, arith::ConstantOp::create(ops, constant).getResult()};
  };
  const scalar bits(ops, arith::BitcastOp::create(ops, shaped(ops.getI32Type()), wide).getResult());
  const scalar half = number(16);
  const scalar rounded = (bits + number(0x7fff) + ((bits >> half) & number(1))) >> half;
  const scalar is_nan = number(0x7f800000).below(bits & number(0x7fffffff));
  const mlir::Value narrow =
      arith::TruncIOp::create(ops, shaped(ops.getI16Type()), is_nan.choose(number(0x7fc0), rounded).value());
  replace(narrowing, arith::BitcastOp::create(ops, narrowing.getType(), narrow).getResult());
}

inline void select_instructions(mlir::func::FuncOp function, const machine& device) {
  for (const local_write_op write : ops_in<local_write_op>(function))
    refuse_op(write, "aie-vectorise must come before aie-select-instructions");
  bool rounds_to_even = false;
  for (auto matmul : ops_in<mlir::vector::ContractionOp>(function)) {
    if (!is_plain_matmul(matmul)) refuse_op(matmul, "no instruction computes a contraction that is not a plain matmul");
    // aievec's own op cannot say that an operand is unsigned, so such a matmul is left for mlir-aie to convert.
    if (llvm::any_of(matmul.getOperands(), [](mlir::Value each) { return each.getDefiningOp<mlir::arith::ExtUIOp>(); }))
      continue;
    op_builder ops = builder_before(matmul);
    const std::array<mlir::Value, 3> operands{narrow_source(matmul.getLhs()), narrow_source(matmul.getRhs()),
                                              matmul.getAcc()};
    rounds_to_even |= mlir::getElementTypeOrSelf(operands[0]).isBF16();
    replace(matmul, device.is_npu2 ? matmul_aie2p_op::create(ops, matmul.getType(), operands).value()
                                   : matmul_op::create(ops, matmul.getType(), operands).value());
  }
  for (auto transpose : ops_in<mlir::vector::TransposeOp>(function)) {
    const std::string mode = mode_for(transpose.getSourceVectorType());
    // The design's verifier names any other transpose that moves something.
    if (transpose.getPermutation() != llvm::ArrayRef<std::int64_t>{1, 0} ||
        !llvm::is_contained(transposing_modes, mode))
      continue;
    op_builder ops = builder_before(transpose);
    const mlir::Value flat = flattened(ops, transpose.getVector());
    auto shuffle = shuffle_op::create(ops, flat.getType(), flat, {{"mode", ops.getStringAttr(mode)}});
    replace(transpose, reshaped(ops, shuffle.value(), transpose.getType().getShape()));
  }
  for (auto narrowing : ops_in<mlir::arith::TruncFOp>(function)) {
    if (!rounds_to_even && mlir::getElementTypeOrSelf(narrowing.getType()).isBF16()) round_with_integers(narrowing);
  }
  expand_math(function, software_math);
  erase_dead_ops(function);
}

}  // namespace pantile::detail::aie
