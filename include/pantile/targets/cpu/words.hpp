// A matmul's operands as the 32-bit words that its instruction takes, and that instruction.
#pragma once

#include <pantile/targets/cpu/nests.hpp>

namespace pantile::detail::cpu {

class word_code {
 public:
  word_code(kernel_frame& frame, const matmul_plan& plan)
      : frame_(frame), ops_(frame.ops), unit_(plan.unit), k_(plan.k), lanes_(frame.isa.lanes) {}

  [[nodiscard]] mlir::Type type() const { return unit_.group == 1 ? sum_type() : ops_.getI32Type(); }
  [[nodiscard]] mlir::Type sum_type() const {
    return unit_.is_floating ? mlir::Type(ops_.getF32Type()) : ops_.getI32Type();
  }
  /// How far along K a register of words reaches.
  [[nodiscard]] int reach() const { return lanes_ * unit_.group; }
  scalar live_words() { return frame_.live(k_).divided_up(unit_.group); }

  /// Consecutive words of one row or column. `where` has `reach()` lanes along K, or a part of that.
  mlir::Value along_k(mlir::Value operand, const position& where) {
    mlir::Value value = narrowed(operand, where);
    if (where.mask)
      value = mlir::arith::SelectOp::create(ops_, where.mask, value,
                                            frame_.zeros(mlir::getElementTypeOrSelf(value), where.lanes));
    return frame_.bits_as(value, type());
  }

  /// The word of a given number, from each of the rows or columns that `where` runs along.
  mlir::Value across_k(mlir::Value operand, const position& where, scalar word) {
    if (unit_.group == 1) return narrowed(operand, where.at(k_, word));
    mlir::Value result = frame_.zeros(type(), lanes_);
    for (int part = 0; part < unit_.group; ++part) {
      const scalar k = word * unit_.group + part;
      const mlir::Value value = narrowed(operand, where.at(k_, frame_.clamped(k_, k)));
      const mlir::Value wide = mlir::arith::ExtUIOp::create(ops_, result.getType(), value);
      const mlir::Value placed = mlir::arith::ShLIOp::create(ops_, wide, repeated(part * 32 / unit_.group));
      const mlir::Value joined = mlir::arith::OrIOp::create(ops_, result, placed);
      const bool is_live = part == 0 || frame_.leftover(k_, unit_.group) == 0;
      result = is_live ? joined : k.below(frame_.live(k_)).choose(joined, result).value();
    }
    return result;
  }

  /// What zeros of the left operand become.
  mlir::Value left_zero() { return repeated(static_cast<std::int32_t>(0x80808080U)); }

  mlir::Value as_left(mlir::Value words) {
    return unit_.flips_left ? mlir::arith::XOrIOp::create(ops_, words, left_zero()) : words;
  }

  mlir::Value multiply_add(mlir::Value sums, mlir::Value left, mlir::Value right) {
    if (unit_.is_floating && unit_.group == 1) return mlir::vector::FMAOp::create(ops_, left, right, sums).getResult();
    if (unit_.is_floating) {
      const mlir::Type half = ops_.getBF16Type();
      return frame_.call("llvm.x86.avx512bf16.dpbf16ps.512", sums.getType(),
                         {sums, frame_.bits_as(left, half), frame_.bits_as(right, half)});
    }
    if (unit_.group == 1)
      return mlir::arith::AddIOp::create(ops_, sums, mlir::arith::MulIOp::create(ops_, left, right));
    left = frame_.bits_as(left, narrow_type());
    right = frame_.bits_as(right, narrow_type());
    if (!frame_.isa.has_dot_products) {
      const char* name = frame_.isa.is_avx512() ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd";
      return mlir::arith::AddIOp::create(ops_, sums, frame_.call(name, sums.getType(), {left, right}));
    }
    if (!unit_.left_is_unsigned) std::swap(left, right);
    return frame_.call(fmt::format("llvm.x86.avx512.{}.{}", unit_.name, 32 * lanes_), sums.getType(),
                       {sums, left, right});
  }

 private:
  [[nodiscard]] mlir::Type narrow_type() const { return ops_.getIntegerType(32 / unit_.group); }
  mlir::Value repeated(std::int32_t word) { return frame_.splat(integer_constant(ops_, type(), word), lanes_); }

  mlir::Value as_bf16(mlir::Value operand, const position& where) {
    const mlir::Value wide = frame_.storage.before_rounding(operand);
    if (!wide) return evaluator(frame_, where)(operand);
    const mlir::Value value = evaluator(frame_, where)(wide);
    const auto part = [&](int first) {
      return frame_.shuffle(value, value, lanes_, [&](int lane) { return (first + lane) % where.lanes; });
    };
    const mlir::Value low = part(0);
    const mlir::Value both = frame_.to_bf16(low, part(lanes_));
    return frame_.bits_as(frame_.shuffle(both, both, where.lanes, std::identity()), narrow_type());
  }

  /// An operand's elements as the instruction takes them. Integers, which build-tile-ir widened, are narrowed again.
  mlir::Value narrowed(mlir::Value operand, const position& where) {
    if (unit_.is_floating && unit_.group > 1) return as_bf16(operand, where);
    if (const mlir::Value wide = frame_.storage.before_rounding(operand, true)) operand = wide;
    const mlir::Type own = mlir::getElementTypeOrSelf(operand);
    const mlir::Value value = frame_.bits_as(evaluator(frame_, where)(operand), own);
    const mlir::VectorType wanted = vector_type_of(value).clone(unit_.is_floating ? type() : narrow_type());
    if (own == wanted.getElementType()) return value;
    if (unit_.is_floating) return mlir::arith::ExtFOp::create(ops_, wanted, value);
    return ops_.createOrFold<mlir::arith::TruncIOp>(wanted, value);
  }

  kernel_frame& frame_;
  op_builder& ops_;
  multiplier unit_;
  axis_id k_;
  int lanes_;
};

}  // namespace pantile::detail::cpu
