// What the `aievec` ops compute, written from mlir-aie's descriptions of them.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/sim/interpreter.hpp>
#include <pantile/targets/aie/design.hpp>

namespace pantile::detail::aie_model {

using namespace interpreter;

/// AIE2P multiplies bf16 by a right operand of 8x8 in block floating point.
inline bool is_bfp16(mlir::Operation* op) {
  auto product = mlir::dyn_cast<aie::matmul_aie2p_op>(op);
  return product && product.type_of(1).getElementType().isBF16() && product.type_of(1).getNumElements() == 64;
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
  code.emit([=, is_lossy = is_bfp16(op) && depth == 8, from = code.slots_of(op->getOperands()),
             to = code.slot_of(op->getResult(0)),
             product = std::make_shared<matrix_product>(rows, columns, depth, number_type(op->getResult(0).getType()))](
                agent& self) {
    std::copy_n(self.at(from[0]), rows * depth, product->left.begin());
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t along = 0; along < depth; ++along)
        product->right[(column * depth) + along] = self[from[1] + (along * columns) + column];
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

inline void translate_accumulator_move(translator& code, mlir::Operation* op) {
  const bool is_up = mlir::isa<aie::upshift_op>(op);
  const slot shift = is_up ? code.reserve(1) : code.slot_of(op->getOperand(1));
  if (is_up) code.initial(shift) = mlir::cast<aie::upshift_op>(op).integer("shift");
  code.emit([=, type = number_type(op->getResult(0).getType()), from = code.slot_of(op->getOperand(0)),
             to = code.slot_of(op->getResult(0)), count = code.width_of(op->getResult(0))](agent& self) {
    const lane distance = self[shift] & 63;
    const auto most = static_cast<lane>(~std::uint64_t{0} >> (65 - std::max(type.bits(), 2)));
    for (std::int64_t index = 0; index < count; ++index) {
      lane value = self[from + index];
      if (!type.is_real() && is_up) value = static_cast<lane>(static_cast<std::uint64_t>(value) << distance);
      // On the way down an integer rounds half up, and saturates.
      if (!type.is_real() && !is_up)
        value = std::clamp((value >> distance) + (distance > 0 ? (value >> (distance - 1)) & 1 : 0), -most - 1, most);
      self[to + index] = is_marked(self[from + index]) ? self[from + index] : type.narrowed(value);
    }
    return true;
  });
}

/// Some releases of mlir-aie leave a core rounding down unless it multiplies bf16 matrices. The model takes that side.
inline void translate_narrowing(translator& code, mlir::Operation* op) {
  bool rounds_down = mlir::getElementTypeOrSelf(op->getResult(0)).isBF16() && op->getParentOfType<aie::core_op>();
  if (rounds_down) {
    op->getParentOfType<aie::core_op>()->walk([&](mlir::Operation* other) {
      rounds_down &= !mlir::isa<aie::matmul_op, aie::matmul_aie2p_op, mlir::vector::ContractionOp>(other) ||
                     !mlir::getElementTypeOrSelf(other->getResult(0)).isF32();
    });
  }
  const lane_function down = [](const operands& in) {
    if (std::isnan(in.x())) return in.a;
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(in.x()));
    return in.result.from_bits((bits + (in.x() < 0 ? 0xffffU : 0)) >> 16U);
  };
  lanewise(rounds_down ? down : lane_function(keep_number))(code, op);
}

inline void add_vector_unit(handler_table& handlers) {
  handlers.add(aie::matmul_op::getOperationName(), translate_matmul);
  handlers.add(aie::matmul_aie2p_op::getOperationName(), translate_matmul);
  handlers.add(aie::shuffle_op::getOperationName(), translate_shuffle);
  handlers.add(aie::upshift_op::getOperationName(), translate_accumulator_move);
  handlers.add(aie::shift_round_op::getOperationName(), translate_accumulator_move);
  handlers.add("arith.truncf", translate_narrowing);
}

}  // namespace pantile::detail::aie_model
