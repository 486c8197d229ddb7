// aie-select-instructions: turns vector ops into the AIE's own.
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

namespace pantile::detail::aie {

/// Whether it computes left[m][k] * right[k][n] + sum[m][n].
inline bool is_plain_matmul(mlir::vector::ContractionOp op) {
  return op.getKind() == mlir::vector::CombiningKind::ADD && mlir::isRowMajorMatmul(op.getIndexingMaps());
}

/// The bfp16 instruction reads its right operand as n by k, so a block that arrives so needs no shuffle. mlir-aie sees
/// that from the contraction's maps. Returns whether the contraction has become one of those.
inline bool read_right_transposed(mlir::vector::ContractionOp matmul) {
  auto transpose = matmul.getRhs().getDefiningOp<mlir::vector::TransposeOp>();
  if (!transpose || !transpose.getType().getElementType().isBF16() || mode_for(transpose.getType()) != "t16_8x8")
    return false;
  llvm::SmallVector<mlir::AffineMap> maps = matmul.getIndexingMapsArray();
  maps[1] = maps[1].getSubMap({1, 0});
  matmul.setIndexingMapsAttr(mlir::Builder(matmul).getAffineMapArrayAttr(maps));
  matmul.getRhsMutable().assign(transpose.getVector());
  return true;
}

inline void select_instructions(mlir::func::FuncOp function, const machine& device) {
  for (const local_write_op write : ops_in<local_write_op>(function))
    refuse_op(write, "aie-vectorise must come before aie-select-instructions");
  for (auto matmul : ops_in<mlir::vector::ContractionOp>(function)) {
    if (!is_plain_matmul(matmul)) refuse_op(matmul, "no instruction computes a contraction that is not a plain matmul");
    if (device.is_npu2 && read_right_transposed(matmul)) continue;
    // aievec's own op cannot say that an operand is unsigned, so such a matmul is left for mlir-aie to convert.
    if (llvm::any_of(matmul.getOperands(), [](mlir::Value each) { return each.getDefiningOp<mlir::arith::ExtUIOp>(); }))
      continue;
    op_builder ops = builder_before(matmul);
    const std::array<mlir::Value, 3> operands{narrow_source(matmul.getLhs()), narrow_source(matmul.getRhs()),
                                              matmul.getAcc()};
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
  erase_dead_ops(function);
}

}  // namespace pantile::detail::aie
