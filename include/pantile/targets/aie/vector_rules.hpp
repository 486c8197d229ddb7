// Which matmuls and rearrangements of vectors the AIE compiler has an instruction for.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/targets/aie/dialects.hpp>

#include <span>

namespace pantile::detail::aie {

/// As "bf16*bf16 4x8x4": the operands' types, then rows, K and columns.
inline std::span<const std::string_view> legal_matmuls(bool is_aie2p) {
  static constexpr std::array<std::string_view, 10> of_aie2{
      "i8*i8 4x8x8",  "i8*i4 4x16x8",  "bf16*bf16 4x8x4", "i16*i8 4x4x8",  "i16*i8 2x8x8",
      "i16*i8 4x8x4", "i16*i16 4x2x8", "i16*i16 2x4x8",   "i16*i16 4x4x4", "i32*i16 4x2x4"};
  static constexpr std::array<std::string_view, 7> of_aie2p{"i8*i8 8x8x8",     "i16*i16 8x2x8",   "bf16*bf16 8x8x8",
                                                            "bf16*bf16 4x8x8", "bf16*bf16 8x8x4", "bf16*bf16 4x8x4",
                                                            "bf16*bf16 8x1x8"};
  return is_aie2p ? std::span<const std::string_view>(of_aie2p) : of_aie2;
}

/// The transposes that mlir-aie turns into one shuffle. Any other reaches the AIE compiler as a generic shuffle.
inline constexpr std::array<std::string_view, 8> transposing_modes{"t8_8x8",  "t8_16x4",  "t8_4x16",  "t16_8x4",
                                                                   "t16_4x8", "t16_16x2", "t16_2x16", "t32_4x4"};

inline std::string mode_for(int element_bits, std::int64_t rows, std::int64_t columns) {
  return fmt::format("t{}_{}x{}", element_bits, rows, columns);
}

/// The name of the shuffle that would transpose the last two dimensions.
inline std::string mode_for(mlir::VectorType source) {
  const auto shape = source.getShape().take_back(2);
  const bool is_matrix = shape.size() == 2 && shape[0] * shape[1] == source.getNumElements();
  if (!is_matrix || !source.getElementType().isIntOrFloat()) return "";
  return mode_for(static_cast<int>(source.getElementTypeBitWidth()), shape[0], shape[1]);
}

/// What an operand was before it was widened.
inline mlir::Value narrow_source(mlir::Value operand) {
  mlir::Operation* op = operand.getDefiningOp();
  const bool widens = mlir::isa_and_present<mlir::arith::ExtSIOp, mlir::arith::ExtUIOp, mlir::arith::ExtFOp>(op);
  return widens ? op->getOperand(0) : operand;
}

inline std::string describe_matmul(mlir::Operation* matmul) {
  const auto type = [&](unsigned operand) {
    std::string name;
    llvm::raw_string_ostream(name) << mlir::getElementTypeOrSelf(narrow_source(matmul->getOperand(operand)));
    return name.starts_with("ui") || name.starts_with("si") ? name.substr(1) : name;
  };
  const auto left = mlir::cast<mlir::VectorType>(matmul->getOperand(0).getType());
  const auto sum = mlir::dyn_cast<mlir::VectorType>(matmul->getResult(0).getType());
  const std::int64_t columns = sum && sum.getRank() > 0 ? sum.getShape().back() : 1;
  const std::int64_t rows = sum ? sum.getNumElements() / columns : 1;
  return fmt::format("{}*{} {}x{}x{}", type(0), type(1), rows, left.getNumElements() / rows, columns);
}

/// As "design.mlir:7: core tile (0, 2): ", for the start of a complaint.
inline std::string place_in_array(mlir::Operation* op) {
  auto core = op->getParentOfType<core_op>();
  auto tile = core ? core.getOperand().getDefiningOp<tile_op>() : nullptr;
  return place_of(op->getLoc()) +
         (tile ? fmt::format("core tile ({}, {}): ", tile.integer("col"), tile.integer("row")) : "");
}

inline void check_vector_rules(mlir::Operation* root, bool is_aie2p, std::vector<std::string>& complaints) {
  for_each_op<mlir::Operation*>(root, [&](mlir::Operation* op) {
    const auto complain = [&](const std::string& breach) { complaints.push_back(place_in_array(op) + breach); };
    const auto remedy = [] { return "transpose in blocks of 512 bits, as " + join(transposing_modes, ", "); };
    if (auto transpose = mlir::dyn_cast<mlir::vector::TransposeOp>(op)) {
      const mlir::VectorType type = transpose.getSourceVectorType();
      const bool moves_nothing = llvm::count_if(type.getShape(), [](std::int64_t size) { return size > 1; }) <= 1;
      if (!moves_nothing && !llvm::is_contained(transposing_modes, mode_for(type)))
        complain(fmt::format("no shuffle mode transposes this {} vector; {}", format_shape(type.getShape().vec()),
                             remedy()));
    }
    if (mlir::isa<mlir::vector::ShuffleOp>(op))
      complain("the AIE compiler cannot be given a generic shuffle; " + remedy());
    if (!mlir::isa<matmul_op, matmul_aie2p_op, mlir::vector::ContractionOp>(op)) return;
    if (is_aie2p ? mlir::isa<matmul_op>(op) : mlir::isa<matmul_aie2p_op>(op))
      complain(
          fmt::format("this is the other generation's instruction; use aievec.matmul{}", is_aie2p ? "_aie2p" : ""));
    if (!llvm::is_contained(legal_matmuls(is_aie2p), describe_matmul(op))) {
      complain(fmt::format("no instruction multiplies {}; loop over one of {}", describe_matmul(op),
                           join(legal_matmuls(is_aie2p), ", ")));
    }
  });
}

}  // namespace pantile::detail::aie
