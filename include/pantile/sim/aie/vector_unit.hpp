// What the `aievec` ops compute, written from mlir-aie's descriptions of them.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/sim/interpreter.hpp>
#include <pantile/targets/aie/design.hpp>

#include <mlir/Dialect/Utils/StructuredOpsUtils.h>

namespace pantile::detail::aie_model {

using namespace interpreter;

/// AIE2P multiplies bf16 by a right operand of 8x8 in block floating point, whichever op asks for it.
inline bool is_bfp16(mlir::Operation* op) {
  if (!mlir::isa<aie::matmul_aie2p_op, mlir::vector::ContractionOp>(op)) return false;
  auto device = op->getParentOfType<aie::device_op>();
  const auto right = mlir::cast<mlir::VectorType>(op->getOperand(1).getType());
  return right.getElementType().isBF16() && right.getShape() == llvm::ArrayRef<std::int64_t>{8, 8} &&
         (mlir::isa<aie::matmul_aie2p_op>(op) || (device && device.text("device").starts_with("npu2")));
}

/// Gives each eight values one exponent and 8 bits each. The hardware's rounding is not documented; this is to nearest.
inline void share_exponents(std::span<lane> values) {
  for (; !values.empty(); values = values.subspan(8)) {
    double largest = 0;
    for (const lane value : values.first(8)) largest = std::max(largest, std::fabs(real_of(value)));
    if (largest == 0 || !std::isfinite(largest)) continue;
    const double unit = std::ldexp(1, std::ilogb(largest) - 6);
    for (lane& value : values.first(8)) {
      if (!is_marked(value)) value = lane_of(std::clamp(std::nearbyint(real_of(value) / unit), -128.0, 127.0) * unit);
    }
  }
}

inline void translate_matmul(translator& code, mlir::Operation* op) {
  const std::int64_t rows = shape_of(op->getOperand(0))[0];
  const std::int64_t depth = shape_of(op->getOperand(0))[1];
  const std::int64_t columns = shape_of(op->getOperand(1))[1];
  auto contraction = mlir::dyn_cast<mlir::vector::ContractionOp>(op);
  const bool is_transposed = contraction && !mlir::isRowMajorMatmul(contraction.getIndexingMaps());
  code.emit([=, is_lossy = is_bfp16(op) && depth == 8, from = code.slots_of(op->getOperands()),
             to = code.slot_of(op->getResult(0)),
             product = std::make_shared<matrix_product>(rows, columns, depth, number_type(op->getResult(0).getType()))](
                agent& self) {
    std::copy_n(self.at(from[0]), rows * depth, product->left.begin());
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t along = 0; along < depth; ++along)
        product->right[(column * depth) + along] =
            self[from[1] + (is_transposed ? (column * depth) + along : (along * columns) + column)];
    }
    std::copy_n(self.at(from[2]), rows * columns, product->sums.begin());
    if (is_lossy) share_exponents(product->left), share_exponents(product->right);
    product->run();
    std::ranges::copy(product->sums, self.at(to));
    return true;
  });
}

/// The mode tW_RxC reads its input as row-major R x C matrices of W-bit elements, and transposes each.
inline void translate_shuffle(translator& code, mlir::Operation* op) {
  auto shuffle = mlir::cast<aie::shuffle_op>(op);
  const std::string mode = shuffle.text("mode");
  const auto fields = split(mode, "t_x");
  const std::int64_t group = parse_integer(fields[0]).value_or(0) / shuffle.type().getElementTypeBitWidth();
  const std::int64_t rows = parse_integer(fields[1]).value_or(1);
  const std::int64_t columns = parse_integer(fields[2]).value_or(1);
  if (group == 0) aie::refuse_op(op, "the simulator does not model a shuffle that splits elements");
  const std::vector<slot> input = all_lanes(code, op->getOperands());
  const std::int64_t count = shuffle.type().getNumElements();
  std::vector<slot> output;
  for (std::int64_t index = mode.ends_with("_hi") ? count : 0; std::ssize(output) < count; ++index) {
    const std::int64_t within = index / group % (rows * columns);
    const std::int64_t source = mode.ends_with("_flip") ? 1 - within : (within % rows * columns) + (within / rows);
    output.push_back(input[index + ((source - within) * group)]);
  }
  emit_rearrangement(code, shuffle.value(), output);
}

inline void translate_upshift(translator& code, mlir::Operation* op) {
  lanewise<1>([distance = mlir::cast<aie::upshift_op>(op).integer("shift") & 63](const operands& in) {
    return in.result.is_real() ? in.a : static_cast<lane>(static_cast<std::uint64_t>(in.a) << distance);
  })(code, op);
}

/// A core has one of these for all that leaves its accumulators.
enum class rounding : std::uint8_t { down, half_up, half_even };

/// value / 2^distance, for a distance below 63.
inline lane shifted_and_rounded(lane value, lane distance, rounding mode) {
  const lane whole = value >> distance;
  const lane twice_the_rest = (value - (whole * (lane{1} << distance))) * 2;
  const lane one = lane{1} << distance;
  const bool is_tie_up = mode == rounding::half_up || (whole & 1) == 1;
  return whole + (mode != rounding::down && (twice_the_rest > one || (twice_the_rest == one && is_tie_up)) ? 1 : 0);
}

inline lane narrowed_to_bf16(const operands& in, rounding mode) {
  if (std::isnan(in.x())) return in.a;
  const lane magnitude = std::bit_cast<std::uint32_t>(static_cast<float>(std::fabs(in.x())));
  const lane rounded = shifted_and_rounded(std::signbit(in.x()) ? -magnitude : magnitude, 16, mode);
  return in.result.from_bits(static_cast<std::uint64_t>(std::abs(rounded)) | (std::signbit(in.x()) ? 0x8000U : 0U));
}

inline lane saturated(lane value, number_type type) {
  const auto most = static_cast<lane>(~std::uint64_t{0} >> (65 - std::max(type.bits(), 2)));
  return std::clamp(value, -most - 1, most);
}

inline handler shift_round_saturate(rounding mode, bool saturates) {
  return [=](translator& code, mlir::Operation* op) {
    const operands types{.type = number_type(op->getOperand(0).getType()),
                         .result = number_type(op->getResult(0).getType())};
    code.emit([=, from = code.slots_of(op->getOperands()), to = code.slot_of(op->getResult(0)),
               count = code.width_of(op->getResult(0))](agent& self) {
      const lane distance = std::clamp<lane>(translator::steering(self[from[1]]), 0, 62);
      operands in = types;
      for (std::int64_t index = 0; index < count; ++index) {
        self[to + index] = in.a = self[from[0] + index];
        if (is_marked(in.a)) continue;
        const lane value = in.result.is_real() ? narrowed_to_bf16(in, mode) : shifted_and_rounded(in.a, distance, mode);
        self[to + index] = in.result.narrowed(saturates && !in.result.is_real() ? saturated(value, in.result) : value);
      }
      return true;
    });
  };
}

inline void add_vector_unit(handler_table& handlers) {
  handlers.add(aie::matmul_op::getOperationName(), translate_matmul);
  handlers.add(aie::matmul_aie2p_op::getOperationName(), translate_matmul);
  handlers.add(aie::shuffle_op::getOperationName(), translate_shuffle);
  handlers.add(aie::upshift_op::getOperationName(), translate_upshift);
  handlers.add(aie::shift_round_op::getOperationName(), shift_round_saturate(rounding::down, true));
  handlers.add("vector.contract", [exact = handlers.ops["vector.contract"]](translator& code, mlir::Operation* op) {
    is_bfp16(op) && shape_of(op->getOperand(0)).size() == 2 ? translate_matmul(code, op) : exact(code, op);
  });
}

}  // namespace pantile::detail::aie_model
