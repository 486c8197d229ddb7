// Emits the language's elementwise operations and conversions as ops of `arith` and `math`. This is where their
// rounding, their overflow and their special cases are defined.
#pragma once

#include <pantile/dialect/attributes.hpp>
#include <pantile/lang/builder.hpp>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/TypeUtilities.h>

namespace pantile::detail {

constexpr bool is_comparison(operation what) { return what >= operation::less && what <= operation::not_equal; }

class arithmetic_emitter {
 public:
  explicit arithmetic_emitter(mlir::MLIRContext& context) : ops(&context), location(ops.getUnknownLoc()) {}
  arithmetic_emitter(const arithmetic_emitter&) = delete;
  arithmetic_emitter& operator=(const arithmetic_emitter&) = delete;
  virtual ~arithmetic_emitter() = default;

  mlir::OpBuilder ops;
  mlir::Location location;

  template <class Op, class... Arguments>
  Op make(Arguments&&... arguments) {
    return Op::create(ops, location, std::forward<Arguments>(arguments)...);
  }

  mlir::Type scalar_type(element type) { return scalar_type_for(ops.getContext(), type); }

  /// A tile whose every element is `value`.
  virtual mlir::Value splat(mlir::ShapedType type, double value) = 0;

  mlir::Value splat_like(mlir::Value model, double value) {
    return splat(mlir::cast<mlir::ShapedType>(model.getType()), value);
  }

  /// `type` is the element type of the last operand. All operands have the same axes.
  mlir::Value compute(operation what, element type, mlir::ValueRange operands) {
    if (what == operation::select) return make<mlir::arith::SelectOp>(operands[0], operands[1], operands[2]);
    if (what == operation::fma) return make<mlir::math::FmaOp>(operands[0], operands[1], operands[2]);
    if (what == operation::multiply_add) {
      constexpr auto may_fuse = mlir::arith::FastMathFlags::contract;
      return make<mlir::arith::AddFOp>(operands[2], make<mlir::arith::MulFOp>(operands[0], operands[1], may_fuse),
                                       may_fuse);
    }
    // Computing in 32 bits and rounding back gives the same bits, and spares targets narrow arithmetic.
    const element wide = type == element::boolean ? type : accumulator_of(type);
    const mlir::Value left = convert(operands.front(), type, wide);
    const mlir::Value right = operands.size() == 1 ? left : convert(operands.back(), type, wide);
    if (is_comparison(what)) return compare(what, left, right);
    return convert(is_floating(wide) ? on_floats(what, left, right) : on_integers(what, left, right), wide, type);
  }

  mlir::Value compare(operation what, mlir::Value left, mlir::Value right) {
    using floating = mlir::arith::CmpFPredicate;
    using integer = mlir::arith::CmpIPredicate;
    constexpr std::array of_floats{floating::OLT, floating::OLE, floating::OGT,
                                   floating::OGE, floating::OEQ, floating::UNE};
    constexpr std::array of_integers{integer::slt, integer::sle, integer::sgt, integer::sge, integer::eq, integer::ne};
    const std::size_t which = static_cast<std::size_t>(what) - static_cast<std::size_t>(operation::less);
    if (mlir::getElementTypeOrSelf(left).isFloat()) return make<mlir::arith::CmpFOp>(of_floats.at(which), left, right);
    return make<mlir::arith::CmpIOp>(of_integers.at(which), left, right);
  }

  /// Every conversion goes through f32, i32 or i64.
  mlir::Value convert(mlir::Value value, element from, element to) {
    namespace arith = mlir::arith;
    if (from == to) return value;
    if (is_float8(from)) return convert(decode_float8(value, from), element::f16, to);
    if (is_float8(to)) return encode_float8(convert(value, from, element::f32), to);
    const mlir::ShapedType type = retyped(value, to);
    if (from == element::boolean) return make<arith::SelectOp>(value, splat(type, 1), splat(type, 0));
    if (to == element::boolean) return compute(operation::not_equal, from, {value, splat_like(value, 0)});
    const element from_wide = accumulator_of(from);
    const element to_wide = accumulator_of(to);
    if (from != from_wide) {
      const mlir::ShapedType wide = retyped(value, from_wide);
      value = is_floating(from)   ? ops.createOrFold<arith::ExtFOp>(location, wide, value)
              : is_unsigned(from) ? ops.createOrFold<arith::ExtUIOp>(location, wide, value)
                                  : ops.createOrFold<arith::ExtSIOp>(location, wide, value);
    }
    if (!is_floating(from) && bytes_of(from) >= 4 && to == element::bf16) value = rounded_to_odd(value, from);
    if (!is_floating(from) && !is_floating(to) && from_wide != to_wide) {
      if (to == element::i64) return make<arith::ExtSIOp>(type, value);
      return make<arith::TruncIOp>(type, value);
    }
    if (from_wide != to_wide) {
      value = is_floating(to) ? make<arith::SIToFPOp>(retyped(value, to_wide), value) : saturate(value, to);
    }
    if (to == to_wide) return value;
    if (is_floating(to)) return make<arith::TruncFOp>(type, value);
    return make<arith::TruncIOp>(type, value);
  }

 private:
  mlir::ShapedType retyped(mlir::Value value, element type) {
    return mlir::cast<mlir::ShapedType>(value.getType()).clone(scalar_type(type));
  }

  /// An operation of an i32 or an i64, and a number.
  mlir::Value with(operation what, mlir::Value left, double right) {
    return compute(what, mlir::getElementTypeOrSelf(left).isInteger(64) ? element::i64 : element::i32,
                   {left, splat_like(left, right)});
  }

  /// To the f16 of the same value. e5m2 is the upper byte of one. The bits of e4m3 give one that is 2^8 too small.
  mlir::Value decode_float8(mlir::Value bytes, element type) {
    using enum operation;
    const auto as_half = [&](mlir::Value bits) -> mlir::Value {
      return make<mlir::arith::BitcastOp>(retyped(bits, element::f16), convert(bits, element::i32, element::i16));
    };
    const mlir::Value bits = convert(bytes, element::i8, element::i32);
    if (type == element::f8e5m2) return as_half(with(shift_left, bits, 8));
    const mlir::Value small = as_half(with(both, with(shift_left, bits, 7), ~0x4000));
    const mlir::Value number = compute(multiply, element::f16, {small, splat_like(small, 256)});
    return make<mlir::arith::SelectOp>(with(equal, with(both, bits, 0x7f), 0x7f),
                                       splat_like(number, std::numeric_limits<double>::quiet_NaN()), number);
  }

  /// From f32, to nearest even.
  mlir::Value encode_float8(mlir::Value value, element type) {
    using enum operation;
    using mlir::arith::SelectOp;
    const bool is_e4m3 = type == element::f8e4m3;
    const int fraction = is_e4m3 ? 3 : 2;
    const int bias = is_e4m3 ? f8e4m3::bias : f8e5m2::bias;
    const int dropped = 23 - fraction;
    const auto bits_of = [&](mlir::Value real) -> mlir::Value {
      return make<mlir::arith::BitcastOp>(retyped(real, element::i32), real);
    };
    const mlir::Value magnitude = on_floats(absolute, value, value);
    const mlir::Value size = bits_of(magnitude);
    const mlir::Value is_odd = with(both, with(shift_right, size, dropped), 1);
    const mlir::Value raised = with(add, on_integers(add, size, is_odd), (1 << (dropped - 1)) - 1);
    const mlir::Value normal = with(subtract, with(shift_right_unsigned, raised, dropped), (127 - bias) << fraction);
    // Beside this number, a float's last bit is worth the least subnormal.
    const float shifter = std::ldexp(1.0F, dropped + 1 - bias);
    const mlir::Value subnormal =
        with(subtract, bits_of(on_floats(add, magnitude, splat_like(magnitude, shifter))), std::bit_cast<i32>(shifter));
    const mlir::Value finite = make<SelectOp>(with(less, size, (128 - bias) << 23), subnormal,
                                              with(minimum, normal, is_e4m3 ? f8e4m3::top : f8e5m2::top));
    const mlir::Value code = make<SelectOp>(with(greater, size, 0x7f800000), splat_like(finite, 0x7f), finite);
    const mlir::Value sign = with(both, with(shift_right_unsigned, bits_of(value), 24), 0x80);
    return convert(on_integers(either, code, sign), element::i32, element::u8);
  }

  /// An integer with the same nearest bf16, which f32 holds exactly. Rounding a large one to f32 could make it a tie,
  /// so its low bits are gathered into the next one instead. From 11 to 24 bits stay.
  mlir::Value rounded_to_odd(mlir::Value value, element type) {
    using enum operation;
    mlir::Value result = value;
    for (int dropped = 14; dropped + 10 < info_of(type).bits; dropped += 14) {
      const double unit = std::ldexp(1, dropped);
      const mlir::Value carry = with(add, with(both, value, unit - 1), unit - 1);
      const mlir::Value gathered = with(both, on_integers(either, value, carry), -unit);
      result = make<mlir::arith::SelectOp>(with(equal, with(both, with(add, value, 0x1p10 * unit), -0x1p11 * unit), 0),
                                           result, gathered);
    }
    return result;
  }

  /// f32 to an i32 or an i64 within the range of `to`. `arith.fptosi` alone is undefined outside its range.
  mlir::Value saturate(mlir::Value value, element to) {
    using mlir::arith::SelectOp;
    const mlir::ShapedType type = retyped(value, accumulator_of(to));
    const auto least = static_cast<double>(range_of(to).least);
    const auto most = static_cast<double>(range_of(to).most);
    const mlir::Value low = compare(operation::less_equal, value, splat_like(value, least));
    const mlir::Value high = compare(operation::greater_equal, value, splat_like(value, most));
    const mlir::Value outside =
        make<mlir::arith::OrIOp>(make<mlir::arith::OrIOp>(low, high), compare(operation::not_equal, value, value));
    const mlir::Value inside = make<mlir::arith::FPToSIOp>(type, make<SelectOp>(outside, splat_like(value, 0), value));
    return make<SelectOp>(high, splat(type, most), make<SelectOp>(low, splat(type, least), inside));
  }

  /// No op may be fused with another unless it says so: a value that is computed twice must come out the same.
  mlir::Value on_floats(operation what, mlir::Value left, mlir::Value right) {
    constexpr auto approximate = mlir::arith::FastMathFlags::afn;
    switch (what) {
      case operation::add: return make<mlir::arith::AddFOp>(left, right);
      case operation::subtract: return make<mlir::arith::SubFOp>(left, right);
      case operation::multiply: return make<mlir::arith::MulFOp>(left, right);
      case operation::divide: return make<mlir::arith::DivFOp>(left, right);
      case operation::minimum: return make<mlir::arith::MinimumFOp>(left, right);
      case operation::maximum: return make<mlir::arith::MaximumFOp>(left, right);
      case operation::negate: return make<mlir::arith::NegFOp>(left);
      case operation::absolute: return make<mlir::math::AbsFOp>(left);
      case operation::floor: return make<mlir::math::FloorOp>(left);
      case operation::ceiling: return make<mlir::math::CeilOp>(left);
      case operation::round_to_even: return make<mlir::math::RoundEvenOp>(left);
      case operation::exponential: return make<mlir::math::ExpOp>(left);
      case operation::logarithm: return make<mlir::math::LogOp>(left);
      case operation::square_root: return make<mlir::math::SqrtOp>(left);
      case operation::hyperbolic_tangent: return make<mlir::math::TanhOp>(left);
      case operation::error_function: return make<mlir::math::ErfOp>(left);
      case operation::erfc: return make<mlir::math::ErfcOp>(left);
      case operation::exp2: return make<mlir::math::Exp2Op>(left);
      case operation::expm1: return make<mlir::math::ExpM1Op>(left);
      case operation::log2: return make<mlir::math::Log2Op>(left);
      case operation::log10: return make<mlir::math::Log10Op>(left);
      case operation::log1p: return make<mlir::math::Log1pOp>(left);
      case operation::pow: return make<mlir::math::PowFOp>(left, right);
      case operation::sin: return make<mlir::math::SinOp>(left);
      case operation::cos: return make<mlir::math::CosOp>(left);
      case operation::copysign: return make<mlir::math::CopySignOp>(left, right);
      case operation::fast_divide: return make<mlir::arith::DivFOp>(left, right, approximate);
      case operation::fast_exponential: return make<mlir::math::ExpOp>(left, approximate);
      default: fail("operation {} does not apply to floats", static_cast<int>(what));
    }
  }

  mlir::Value on_integers(operation what, mlir::Value left, mlir::Value right) {
    switch (what) {
      case operation::add: return make<mlir::arith::AddIOp>(left, right);
      case operation::subtract: return make<mlir::arith::SubIOp>(left, right);
      case operation::multiply: return make<mlir::arith::MulIOp>(left, right);
      case operation::divide: return divide_integers(left, right);
      case operation::remainder:
        return make<mlir::arith::SubIOp>(left, make<mlir::arith::MulIOp>(divide_integers(left, right), right));
      case operation::minimum: return make<mlir::arith::MinSIOp>(left, right);
      case operation::maximum: return make<mlir::arith::MaxSIOp>(left, right);
      case operation::both: return make<mlir::arith::AndIOp>(left, right);
      case operation::either: return make<mlir::arith::OrIOp>(left, right);
      case operation::exclusive_or: return make<mlir::arith::XOrIOp>(left, right);
      case operation::shift_left: return make<mlir::arith::ShLIOp>(left, shift_distance(right));
      case operation::shift_right: return make<mlir::arith::ShRSIOp>(left, shift_distance(right));
      case operation::shift_right_unsigned: return make<mlir::arith::ShRUIOp>(left, shift_distance(right));
      case operation::negate: return make<mlir::arith::SubIOp>(splat_like(left, 0), left);
      case operation::absolute: return make<mlir::arith::MaxSIOp>(left, on_integers(operation::negate, left, left));
      default: fail("operation {} does not apply to integers", static_cast<int>(what));
    }
  }

  mlir::Value shift_distance(mlir::Value distance) {
    return ops.createOrFold<mlir::arith::AndIOp>(
        location, distance, splat_like(distance, mlir::getElementTypeOrSelf(distance).getIntOrFloatBitWidth() - 1));
  }

  /// Padding is zero, so division by zero happens in correct kernels and must be defined. For divisors of 0 and -1,
  /// where `arith.divsi` may not be, the product is the answer.
  mlir::Value divide_integers(mlir::Value left, mlir::Value right) {
    using mlir::arith::SelectOp;
    const mlir::Value special = make<mlir::arith::OrIOp>(compare(operation::equal, right, splat_like(right, 0)),
                                                         compare(operation::equal, right, splat_like(right, -1)));
    const mlir::Value quotient = make<mlir::arith::DivSIOp>(left, make<SelectOp>(special, splat_like(right, 1), right));
    return make<SelectOp>(special, make<mlir::arith::MulIOp>(left, right), quotient);
  }
};

}  // namespace pantile::detail
