// Integer arithmetic that the vector unit lacks, in terms of what it has on 16 lanes of i32: add, subtract, and, or,
// compare, select, a multiply that may saturate, and a signed shift right that rounds. The last two are used only where
// they are exact.
#pragma once

#include <pantile/targets/aie/legal_ops.hpp>
#include <pantile/transforms/math_fixed_point.hpp>

#include <mlir/Interfaces/InferIntRangeInterface.h>

namespace pantile::detail::aie::expansion {

using soft_math::larger;
using soft_math::smaller;
using soft_math::value;
namespace arith = mlir::arith;

inline constexpr double sign_mask = 0x80000000;
inline constexpr double magnitude_mask = 0x7fffffff;

inline double power_of_two(std::int64_t exponent) { return std::ldexp(1, static_cast<int>(exponent)); }
inline value shift_right_signed(const value& x, const value& count) { return value::binary<arith::ShRSIOp>(x, count); }

/// The signed values that an i32 may take, as far as the ops that make it tell.
struct value_range {
  std::int64_t least = 0;
  std::int64_t most = 0;

  explicit value_range(const value& x) {
    llvm::DenseMap<mlir::Value, mlir::ConstantIntRanges> known;
    const mlir::ConstantIntRanges found = infer(x.get(), known, 0);
    std::tie(least, most) = std::pair(found.smin().getSExtValue(), found.smax().getSExtValue());
  }

  [[nodiscard]] std::int64_t magnitude() const { return std::max(-least, most); }
  [[nodiscard]] bool is_within(std::int64_t low, std::int64_t high) const { return least >= low && most <= high; }

 private:
  static mlir::ConstantIntRanges infer(mlir::Value x, llvm::DenseMap<mlir::Value, mlir::ConstantIntRanges>& known,
                                       int depth) {
    constexpr int deepest = 24;
    if (const auto found = known.find(x); found != known.end()) return found->second;
    auto result = mlir::ConstantIntRanges::maxRange(mlir::ConstantIntRanges::getStorageBitwidth(x.getType()));
    auto op = x.getDefiningOp<mlir::InferIntRangeInterface>();
    const auto is_integer = [](mlir::Type type) { return mlir::getElementTypeOrSelf(type).isIntOrIndex(); };
    if (op && depth < deepest && llvm::all_of(op->getOperandTypes(), is_integer)) {
      const auto operands =
          llvm::map_to_vector(op->getOperands(), [&](mlir::Value each) { return infer(each, known, depth + 1); });
      op.inferResultRanges(operands, [&](mlir::Value, const mlir::ConstantIntRanges& found) { result = found; });
    }
    return known.try_emplace(x, result).first->second;
  }
};

/// Whether neither a * b nor its negation overflows.
inline bool is_small_product(const value& a, const value& b) {
  return value_range(a).magnitude() * value_range(b).magnitude() < (std::int64_t{1} << 31);
}

/// Whether the low bits of x are zero because a mask has just cleared them.
inline bool has_cleared_bits(mlir::Value x, std::int64_t count) {
  auto masking = x.getDefiningOp<arith::AndIOp>();
  const auto mask = masking ? constant_in(masking.getRhs()) : std::nullopt;
  return mask && *mask % (std::int64_t{1} << count) == 0;
}

/// The low `bits` of x, as an unsigned number or as a signed one.
inline value low_bits(const value& x, unsigned bits, bool is_signed) {
  const std::int64_t bias = is_signed ? std::int64_t{1} << (bits - 1) : 0;
  if (value_range(x).is_within(-bias, (std::int64_t{1} << bits) - 1 - bias)) return x;
  const double mask = power_of_two(bits) - 1;
  return is_signed ? ((x + static_cast<double>(bias)) & mask) - static_cast<double>(bias) : x & mask;
}

inline value shift_left(const value& x, std::int64_t count) {
  constexpr std::int64_t most_doublings = 4;
  if (count <= most_doublings) {
    value result = x;
    for (; count > 0; --count) result = result + result;
    return result;
  }
  const double to_sign = power_of_two(31 - count);
  if (static_cast<double>(value_range(x).magnitude()) < to_sign && count < 31) return x * power_of_two(count);
  const value below_sign = (x & (to_sign - 1)) * power_of_two(count);
  return (x & to_sign).equals(0).choose(below_sign, below_sign | sign_mask);
}

inline value shift_right(const value& x, std::int64_t count, bool is_signed) {
  if (count == 0) return x;
  const value shifted = shift_right_signed(x & -power_of_two(count), static_cast<double>(count));
  return is_signed || value_range(x).least >= 0 ? shifted : shifted & (power_of_two(32 - count) - 1);
}

/// Each lane by its own count, which is taken one bit at a time.
template <class ShiftOp>
value barrel_shift(value x, const value& count) {
  for (const double distance : {1, 2, 4, 8, 16})
    x = (count & distance).equals(0).choose(x, value::binary<ShiftOp>(x, distance));
  return x;
}

/// A scalar's signed shift would go to the vector unit and round, so it is made of an unsigned one.
inline value scalar_shift_right(const value& x, const value& count) {
  const value flip = 0 - (x >> 31);
  return ((x ^ flip) >> count) ^ flip;
}

/// a * b for two unsigned 16-bit numbers.
inline value multiply_halves(const value& a, const value& b) {
  const value rest = a * (32768 - b);
  return (a * 32768) - rest;
}

/// The low 32 bits of a * b, from signed halves whose products cannot overflow.
inline value wrapping_multiply(const value& a, const value& b) {
  const value a_low = low_bits(a, 16, true);
  const value b_low = low_bits(b, 16, true);
  const value first = shift_right_signed(a - a_low, 16) * b_low;
  const value second = shift_right_signed(b - b_low, 16) * a_low;
  const value cross = (first + second) << 16;
  return (a_low * b_low) + cross;
}

}  // namespace pantile::detail::aie::expansion
