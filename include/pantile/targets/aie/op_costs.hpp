// Rough cycles for an op of tile IR once aie-legalise has expanded it. They rank plans, and choose between vector and
// scalar loops.
#pragma once

#include <pantile/loops/expression.hpp>
#include <pantile/targets/aie/dialects.hpp>

namespace pantile::detail::aie {

inline bool is_widened_bf16(mlir::Value value) {
  while (is_view(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  auto widening = value.getDefiningOp<mlir::arith::ExtFOp>();
  return widening && mlir::getElementTypeOrSelf(widening.getIn()).isBF16();
}

/// Whether it is the positions along an axis, as i32.
inline bool is_position(mlir::Operation* op) {
  return mlir::isa<mlir::arith::IndexCastOp>(op) && op->getOperand(0).getDefiningOp<iota_op>() &&
         mlir::getElementTypeOrSelf(op->getResult(0)).isInteger(32);
}

/// Whether it only names elements that exist already.
inline bool moves_nothing_but_data(mlir::Operation* op) {
  return loops::is_load(op) || mlir::isa<local_read_op, mlir::arith::ConstantOp, broadcast_op, transpose_op>(op);
}

struct op_cost {
  double of_scalar = 1;
  double of_vector = 1;  ///< For 16 elements.

  op_cost& operator+=(const op_cost& other) {
    of_scalar += other.of_scalar;
    of_vector += other.of_vector;
    return *this;
  }
  [[nodiscard]] bool favours_vectors() const { return of_vector < of_scalar * vector_lanes; }
};

inline op_cost cost_of(mlir::Operation* op) {
  namespace arith = mlir::arith;
  namespace math = mlir::math;
  constexpr double library_call = 20;
  const auto lane_by_lane = [](double cycles) { return op_cost{cycles, (cycles + 2) * vector_lanes}; };
  const auto has_type = [&](const auto& is_it) {
    const auto holds = [&](mlir::Type type) { return is_it(mlir::getElementTypeOrSelf(type)); };
    return llvm::any_of(op->getOperandTypes(), holds) || llvm::any_of(op->getResultTypes(), holds);
  };
  const auto is_wide = [](mlir::Type type) { return !type.isIntOrFloat() || type.getIntOrFloatBitWidth() > 32; };
  if (loops::is_load(op) || mlir::isa<local_read_op>(op) || is_position(op)) return {};
  if (mlir::isa<iota_op>(op) && llvm::all_of(op->getUsers(), is_position)) return {0, 0};
  if (has_type(is_wide)) return {1, std::numeric_limits<double>::infinity()};
  if (moves_nothing_but_data(op) || mlir::isa<arith::BitcastOp>(op)) return {0, 0};
  if (mlir::isa<math::FmaOp, math::SinOp, math::CosOp>(op)) return lane_by_lane(30 * library_call);
  if (mlir::isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::RemFOp, arith::FPToSIOp,
                arith::FPToUIOp>(op))
    return lane_by_lane(3 * library_call);
  if (mlir::isa<math::ExpOp>(op)) return {90, 500};
  if (mlir::isa<math::MathDialect>(op->getDialect()) && !mlir::isa<math::AbsFOp, math::AbsIOp>(op)) return {600, 2000};
  if (mlir::isa<arith::DivFOp>(op)) return {3 * library_call, 260};
  if (mlir::isa<arith::MulFOp>(op)) return {library_call, llvm::all_of(op->getOperands(), is_widened_bf16) ? 1.0 : 110};
  if (mlir::isa<arith::MulIOp, mma_op>(op)) return {2, 20};
  if (mlir::isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op) &&
      has_type([](mlir::Type type) { return type.isInteger(8); }))
    return {0.5, vector_lanes};
  if (mlir::isa<arith::AddFOp, arith::SubFOp>(op)) return {library_call, 1};
  if (has_type([](mlir::Type type) { return type.isF16(); })) return {30, 36};
  if (mlir::isa<arith::ExtFOp, arith::SelectOp>(op)) return {};
  return has_type([](mlir::Type type) { return type.isFloat(); }) ? op_cost{library_call, 12} : op_cost{1, 2};
}

/// Whether a kernel's matmul may be unrolled along K. The program memory holds that for one, and beside no long
/// routine.
inline bool has_room_to_unroll(mlir::Operation* kernel) {
  const auto is_long = [](mlir::Operation* op) { return mlir::isa<mlir::math::MathDialect>(op->getDialect()); };
  return ops_in<mma_op>(kernel).size() == 1 && llvm::none_of(ops_in(kernel), is_long);
}

}  // namespace pantile::detail::aie
