// The ops and types that mlir-aie and Peano are known to lower for a core, each with the source in which that was read.
// Peano has no fallback for an op without a rule, and it reads every 16-bit float as bf16 without a word. So
// aie-legalise rewrites whatever is not listed here, and the verifier refuses it.
#pragma once

#include <pantile/targets/aie/vector_rules.hpp>

#include <mlir/IR/Matchers.h>

namespace pantile::detail::aie {

namespace source {
// In Xilinx/mlir-aie, at 0de6e355.
inline constexpr std::string_view to_aievec = "mlir-aie's VectorToAIEVecConversions.cpp";
inline constexpr std::string_view to_llvm = "mlir-aie's AIEVecToLLVM.cpp";
// In Xilinx/llvm-aie: AIE2LegalizerInfo.cpp at bd07681e, and AIE2PLegalizerInfo.cpp at 00b3baea.
inline constexpr std::string_view peano = "Peano's legaliser";
inline constexpr std::string_view upstream = "MLIR's convert-to-llvm";
}  // namespace source

struct lowering {
  std::string_view ops;
  /// As `signature_of` writes them. "int" is any scalar integer or index, and "*" is anything.
  std::string_view types;
  std::string_view source;
  bool is_npu2_only = false;
};

inline constexpr std::array known_lowerings{
    lowering{"scf.for scf.if scf.while scf.condition scf.index_switch scf.execute_region scf.yield func.call "
             "func.return memref.load memref.store memref.alloca memref.get_global memref.view memref.subview "
             "memref.cast memref.reinterpret_cast memref.collapse_shape memref.expand_shape memref.assume_alignment "
             "arith.constant arith.bitcast vector.bitcast vector.shape_cast",
             "*", source::upstream},
    lowering{"vector.transfer_read vector.transfer_write vector.load vector.store vector.from_elements vector.extract "
             "vector.broadcast",
             "*", source::peano},
    // vector_rules.hpp has the shapes of these.
    lowering{"vector.contract vector.transpose vector.shuffle", "*", source::to_aievec},
    lowering{"aievec.matmul aievec.matmul_aie2p aievec.shuffle", "*", source::to_llvm},
    lowering{"aievec.ups", "16xbf16>16xf32 16xi16>16xi32 32xi8>32xi32 32xi16>32xi32 16xi32>16xi64", source::to_llvm},
    lowering{"aievec.srs", "16xf32>16xbf16 16xi32>16xi16 32xi32>32xi8 32xi32>32xi16 16xi64>16xi32", source::to_llvm},

    lowering{"arith.addi arith.subi arith.muli arith.divsi arith.divui arith.remsi arith.remui arith.ceildivsi "
             "arith.ceildivui arith.floordivsi arith.andi arith.ori arith.xori arith.shli arith.shrui arith.shrsi "
             "arith.minsi arith.maxsi arith.minui arith.maxui arith.cmpi math.absi math.ctlz",
             "int", source::peano},
    lowering{"arith.extsi arith.extui arith.trunci arith.index_cast arith.index_castui", "int", source::peano},
    lowering{"arith.select", "int f16 bf16 f32 f64", source::peano},
    lowering{"arith.addf arith.subf arith.mulf arith.divf arith.remf math.absf", "f32 f64", source::peano},
    lowering{"arith.cmpf arith.maximumf arith.minimumf", "f32", source::peano},
    lowering{"arith.sitofp arith.uitofp", "int>f32 int>f64", source::peano},
    lowering{"arith.fptosi arith.fptoui", "f32>int f64>int", source::peano},
    lowering{"arith.extf", "bf16>f32 f32>f64", source::peano},
    lowering{"arith.truncf", "f32>bf16 f64>f32", source::peano},

    lowering{"arith.addi arith.subi arith.andi arith.ori", "16xi32 32xi16 64xi8", source::peano},
    lowering{"arith.xori", "16xi32 32xi16 64xi8", source::peano, true},
    lowering{"arith.maxsi arith.minsi arith.cmpi arith.select", "16xi32 32xi16 64xi8", source::to_llvm},
    lowering{"arith.muli arith.shrsi", "16xi32", source::to_aievec},
    lowering{"arith.extsi", "16xi16>16xi32 32xi8>32xi32 32xi16>32xi32", source::to_llvm},
    lowering{"arith.addf arith.subf arith.mulf", "16xf32 16xbf16 32xbf16", source::to_aievec},
    lowering{"arith.maximumf arith.minimumf arith.cmpf arith.select", "16xbf16 32xbf16", source::to_llvm},
    lowering{"arith.extf", "16xbf16>16xf32", source::to_aievec},
    lowering{"arith.truncf", "16xf32>16xbf16", source::to_aievec},
    lowering{"vector.reduction", "16xi32>int 16xf32>f32", source::to_aievec},
};

/// As "16xi32", "f32" or "int".
inline std::string signature_of(mlir::Type type) {
  if (type.isIntOrIndex()) return "int";
  const auto vector = mlir::dyn_cast<mlir::VectorType>(type);
  std::string text = vector ? format_shape(vector.getShape().vec()) + "x" : "";
  llvm::raw_string_ostream(text) << (vector ? vector.getElementType() : type);
  return text;
}

/// The type that an op works on, or "FROM>TO" if it converts.
inline std::string signature_of(mlir::Operation* op) {
  if (op->getNumOperands() == 0 || op->getNumResults() == 0) return "";
  const std::string result = signature_of(op->getResult(0).getType());
  const std::string operand = signature_of(op->getOperand(mlir::isa<mlir::arith::SelectOp>(op) ? 1 : 0).getType());
  return operand == result || mlir::isa<mlir::arith::CmpIOp, mlir::arith::CmpFOp>(op) ? operand
                                                                                      : operand + ">" + result;
}

/// The constant in every lane, if there is one.
inline std::optional<std::int64_t> constant_in(mlir::Value integers) {
  llvm::APInt constant;
  return mlir::matchPattern(integers, mlir::m_ConstantInt(&constant)) ? constant.trySExtValue() : std::nullopt;
}

inline bool is_extended_bf16(mlir::Value value) {
  auto widening = value.getDefiningOp<mlir::arith::ExtFOp>();
  return widening && mlir::getElementTypeOrSelf(widening.getIn()).isBF16();
}

/// What keeps a listed op from lowering all the same, or null.
inline const char* exception_for(mlir::Operation* op, bool is_npu2) {
  namespace arith = mlir::arith;
  namespace vector = mlir::vector;
  const auto bits_of = [](mlir::Value value) -> std::int64_t {
    const auto type = mlir::dyn_cast<mlir::VectorType>(value.getType());
    return type && type.getElementType().isIntOrFloat() ? type.getNumElements() * type.getElementTypeBitWidth() : 0;
  };
  const bool is_store = mlir::isa<vector::TransferWriteOp, vector::StoreOp>(op);
  const std::int64_t bits = is_store                   ? bits_of(op->getOperand(0))
                            : op->getNumResults() == 1 ? bits_of(op->getResult(0))
                                                       : 0;
  if (is_store || mlir::isa<vector::TransferReadOp, vector::LoadOp>(op)) {
    auto transfer = mlir::dyn_cast<mlir::VectorTransferOpInterface>(op);
    const bool is_whole = llvm::isPowerOf2_64(bits) && bits >= 128 && bits <= (is_npu2 ? 2048 : 1024);
    if (!is_whole || (transfer && transfer.getMask()))
      return "a core moves whole vectors of 128 bits or more, with no mask";
  }
  if (mlir::isa<vector::BroadcastOp>(op) && !llvm::is_contained({256, 512, 1024}, bits))
    return "a broadcast must fill 256, 512 or 1024 bits";
  if (mlir::isa<arith::DivFOp>(op) && is_npu2 && mlir::matchPattern(op->getOperand(0), mlir::m_OneFloat()))
    return "on npu2, 1 / x becomes an approximate reciprocal; write -1 / -x";
  if (auto reduction = mlir::dyn_cast<vector::ReductionOp>(op)) {
    using enum vector::CombiningKind;
    if (!llvm::is_contained({ADD, MAXSI, MINSI}, reduction.getKind()))
      return "only add, maxsi and minsi reduce a vector";
  }
  if (bits == 0) return nullptr;
  if (mlir::isa<arith::MulFOp>(op) && mlir::getElementTypeOrSelf(op->getResult(0)).isF32() &&
      !llvm::all_of(op->getOperands(), is_extended_bf16))
    return "the vector unit multiplies f32 only where both factors are extended from bf16";
  if (mlir::isa<arith::MulIOp>(op) && op->hasOneUse() && mlir::isa<arith::AddIOp>(*op->user_begin()))
    return "a vector product whose one user is an addition is left to Peano, which has no rule for it";
  if (mlir::isa<arith::ShRSIOp>(op) && !constant_in(op->getOperand(1))) return "all lanes must shift by one constant";
  auto comparison = mlir::dyn_cast<arith::CmpFOp>(op);
  if (comparison &&
      llvm::is_contained({arith::CmpFPredicate::ORD, arith::CmpFPredicate::UNO}, comparison.getPredicate()))
    return "the vector unit cannot test for NaN";
  return nullptr;
}

/// Whether the table has an op's name with its types.
inline bool is_listed(mlir::Operation* op, bool is_npu2) {
  static const auto rows = [] {
    llvm::StringMap<llvm::SmallVector<const lowering*>> by_name;
    for (const lowering& row : known_lowerings) {
      for (const std::string_view name : split(row.ops, " ")) by_name[name].push_back(&row);
    }
    return by_name;
  }();
  // A matrix instruction extends its own operands.
  if (op->getNumResults() == 1 && narrow_source(op->getResult(0)) != op->getResult(0) && !op->use_empty() &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<mlir::vector::ContractionOp>))
    return true;
  const auto found = rows.find(op->getName().getStringRef());
  return found != rows.end() && llvm::any_of(found->second, [&](const lowering* row) {
           return (is_npu2 || !row->is_npu2_only) &&
                  (row->types == "*" || llvm::is_contained(split(row->types, " "), signature_of(op)));
         });
}

/// Why an op of a core's code is not known to lower; empty if it is.
inline std::string obstacle_to(mlir::Operation* op, bool is_npu2) {
  const std::string name = op->getName().getStringRef().str();
  if (is_listed(op, is_npu2)) {
    const char* exception = exception_for(op, is_npu2);
    return exception == nullptr ? "" : fmt::format("{} on {} does not lower: {}", name, signature_of(op), exception);
  }
  std::vector<std::string> known;
  for (const lowering& row : known_lowerings) {
    if ((is_npu2 || !row.is_npu2_only) && llvm::is_contained(split(row.ops, " "), name))
      known.push_back(fmt::format("{} (by {})", join(split(row.types, " "), ", "), row.source));
  }
  const std::string signature = signature_of(op);
  const auto is_f16 = [](mlir::Type type) { return mlir::getElementTypeOrSelf(type).isF16(); };
  if (llvm::any_of(op->getOperandTypes(), is_f16) || llvm::any_of(op->getResultTypes(), is_f16))
    return fmt::format("{} on {} would be computed as if f16 were bf16; convert f16 with integer ops", name, signature);
  return fmt::format("{} on {} is not known to lower on npu{}; {}", name, signature, is_npu2 ? 2 : 1,
                     known.empty() ? "expand it into other ops" : "it does on " + join(known, " and on "));
}

/// `complaints` gains a line for each op of a core or a function that is not known to lower.
inline void check_lowerings(mlir::Operation* root, bool is_npu2, std::vector<std::string>& complaints) {
  for_each_op<mlir::Operation*>(root, [&](mlir::Operation* body) {
    if (!mlir::isa<core_op, mlir::func::FuncOp>(body) || !body->getParentOfType<device_op>()) return;
    for_each_op<mlir::Operation*>(body, [&](mlir::Operation* op) {
      if (op == body || llvm::is_contained({"aie", "aiex"}, op->getName().getDialectNamespace())) return;
      if (const std::string obstacle = obstacle_to(op, is_npu2); !obstacle.empty())
        complaints.push_back(place_in_array(op) + obstacle);
    });
  });
}

}  // namespace pantile::detail::aie
