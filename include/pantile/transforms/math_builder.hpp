// Float and integer arithmetic that reads as arithmetic, for writing the expansions of math functions. Each operator
// emits one op, on scalars or on 1-D vectors, with no fast-math flag. So the results are the same on every machine.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <mlir/Dialect/Math/IR/Math.h>

#include <limits>

namespace pantile::detail {

/// What a target's hardware can do for `expand_math`.
struct math_features {
  bool has_fma = true;
  bool has_sqrt = true;
  bool has_rounding = true;  ///< To a whole number: down, up and to the nearest.
  /// It has a fast 2^x and a fast reciprocal, which ops with the `afn` flag may use.
  bool has_approximations = false;
  /// That 2^x is within 2 ulp, which is enough for every `math.exp`.
  bool has_accurate_exp2 = false;
  /// That reciprocal is within 1 ulp. OpenCL leaves the error of its own to the driver, and some give 12 bits.
  bool has_accurate_reciprocal = false;
  /// `arith.minimumf` and `arith.maximumf` are one instruction each.
  bool has_nan_min_max = false;
};

namespace soft_math {

namespace arith = mlir::arith;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct context {
  op_builder ops;
  math_features features;
};

/// A float, an integer or a condition in the IR. A plain number beside one becomes a constant of its type.
class value {
 public:
  value(context& owner, mlir::Value held) : owner_(&owner), held_(held) {}
  value(double number) : number_(number) {}

  [[nodiscard]] mlir::Value get() const { return held_; }
  [[nodiscard]] const math_features& features() const { return owner_->features; }

  template <class Op, class... Arguments>
  [[nodiscard]] value make(const Arguments&... arguments) const {
    return {*owner_, Op::create(owner_->ops, arguments...)->getResult(0)};
  }

  /// This value, or if it is a plain number, a constant of the type of `model`.
  [[nodiscard]] value like(const value& model) const {
    if (owner_ != nullptr) return *this;
    const mlir::Type scalar = mlir::getElementTypeOrSelf(model.held_);
    mlir::TypedAttr constant;
    if (scalar.isFloat()) {
      constant = mlir::FloatAttr::get(scalar, number_);
    } else {
      const llvm::APInt whole(64, static_cast<std::int64_t>(number_), true);
      constant = mlir::IntegerAttr::get(scalar, whole.trunc(scalar.getIntOrFloatBitWidth()));
    }
    if (const auto shaped = mlir::dyn_cast<mlir::ShapedType>(model.held_.getType()))
      constant = mlir::DenseElementsAttr::get(shaped, mlir::Attribute(constant));
    return model.make<arith::ConstantOp>(constant);
  }

  /// The same bits as an integer, or as a float.
  [[nodiscard]] value bits() const { return to<arith::BitcastOp>(owner_->ops.getIntegerType(width())); }
  [[nodiscard]] value as_float() const { return to<arith::BitcastOp>(float_type(width())); }
  /// The nearest f32 to a signed integer.
  [[nodiscard]] value to_f32() const { return to<arith::SIToFPOp>(float_type(32)); }
  /// From 32 bits to 64, and back. Integers are taken as unsigned.
  [[nodiscard]] value widened() const {
    return is_float() ? to<arith::ExtFOp>(float_type(64)) : to<arith::ExtUIOp>(owner_->ops.getI64Type());
  }
  [[nodiscard]] value narrowed() const {
    return is_float() ? to<arith::TruncFOp>(float_type(32)) : to<arith::TruncIOp>(owner_->ops.getI32Type());
  }

  /// For a condition. At least one of the two is in the IR.
  [[nodiscard]] value choose(const value& chosen, const value& otherwise) const {
    const value first = chosen.like(otherwise);
    return make<arith::SelectOp>(held_, first.held_, otherwise.like(first).held_);
  }

  value operator-() const { return make<arith::NegFOp>(held_); }
  friend value operator+(const value& a, const value& b) { return binary<arith::AddFOp, arith::AddIOp>(a, b); }
  friend value operator-(const value& a, const value& b) { return binary<arith::SubFOp, arith::SubIOp>(a, b); }
  friend value operator*(const value& a, const value& b) { return binary<arith::MulFOp, arith::MulIOp>(a, b); }
  friend value operator/(const value& a, const value& b) { return binary<arith::DivFOp>(a, b); }
  friend value operator&(const value& a, const value& b) { return binary<arith::AndIOp>(a, b); }
  friend value operator|(const value& a, const value& b) { return binary<arith::OrIOp>(a, b); }
  friend value operator^(const value& a, const value& b) { return binary<arith::XOrIOp>(a, b); }
  friend value operator<<(const value& a, const value& b) { return binary<arith::ShLIOp>(a, b); }
  /// It shifts zeros in. The AIE's signed shift rounds, so no expansion uses one.
  friend value operator>>(const value& a, const value& b) { return binary<arith::ShRUIOp>(a, b); }

  // Comparisons are false for a NaN, and take integers as signed.
  friend value operator<(const value& a, const value& b) { return compare(floating::OLT, integer::slt, a, b); }
  friend value operator>(const value& a, const value& b) { return compare(floating::OGT, integer::sgt, a, b); }
  [[nodiscard]] value equals(const value& other) const { return compare(floating::OEQ, integer::eq, *this, other); }
  [[nodiscard]] value differs(const value& other) const { return compare(floating::ONE, integer::ne, *this, other); }

  template <class OnFloats, class OnIntegers = OnFloats>
  static value binary(const value& a, const value& b) {
    const value left = a.like(b);
    const mlir::Value right = b.like(left).held_;
    return left.is_float() ? left.make<OnFloats>(left.held_, right) : left.make<OnIntegers>(left.held_, right);
  }

 private:
  using floating = arith::CmpFPredicate;
  using integer = arith::CmpIPredicate;

  [[nodiscard]] bool is_float() const { return mlir::getElementTypeOrSelf(held_).isFloat(); }
  [[nodiscard]] unsigned width() const { return mlir::getElementTypeOrSelf(held_).getIntOrFloatBitWidth(); }
  [[nodiscard]] mlir::Type float_type(unsigned bits) const {
    return bits == 64 ? owner_->ops.getF64Type() : owner_->ops.getF32Type();
  }

  template <class Op>
  [[nodiscard]] value to(mlir::Type scalar) const {
    const auto shaped = mlir::dyn_cast<mlir::ShapedType>(held_.getType());
    return make<Op>(shaped ? mlir::Type(shaped.cloneWith(std::nullopt, scalar)) : scalar, held_);
  }

  static value compare(floating of_floats, integer of_integers, const value& a, const value& b) {
    const value left = a.like(b);
    const mlir::Value right = b.like(left).held_;
    return left.is_float() ? left.make<arith::CmpFOp>(of_floats, left.held_, right)
                           : left.make<arith::CmpIOp>(of_integers, left.held_, right);
  }

  context* owner_ = nullptr;
  mlir::Value held_;
  double number_ = 0;
};

/// a * b + c, rounded once on a target that can and twice on any other. `a` is in the IR.
inline value multiply_add(const value& a, const value& b, const value& c) {
  if (!a.features().has_fma) return (a * b) + c;
  const value factor = b.like(a);
  return a.make<mlir::math::FmaOp>(a.get(), factor.get(), c.like(a).get());
}

/// c[0] + c[1] * x + c[2] * x^2 + ..., by Horner's rule. The expansions' coefficients are minimax fits of the function
/// and the range that their comments name, weighted for the relative error of the whole result.
inline value polynomial(const value& x, llvm::ArrayRef<double> coefficients) {
  value sum = coefficients.back();
  for (const double each : llvm::reverse(coefficients.drop_back())) sum = multiply_add(x, sum, each);
  return sum;
}

inline value abs(const value& x) { return x.make<mlir::math::AbsFOp>(x.get()); }
inline value sign_bit(const value& x) { return x.bits() & 0x80000000; }
/// -x if `sign` is a sign bit, and x if it is 0.
inline value with_sign(const value& x, const value& sign) { return (x.bits() ^ sign).as_float(); }

/// These keep a NaN.
inline value at_most(const value& x, double most) {
  return x.features().has_nan_min_max ? value::binary<arith::MinimumFOp>(x, most) : (x > most).choose(most, x);
}
inline value at_least(const value& x, double least) {
  return x.features().has_nan_min_max ? value::binary<arith::MaximumFOp>(x, least) : (x < least).choose(least, x);
}
inline value clamp(const value& x, double least, double most) { return at_most(at_least(x, least), most); }

/// A number with twice the precision of a float, as the sum of a float and a much smaller one.
struct double_word {
  value high;
  value low;
};

/// a + b, exactly.
inline double_word two_sum(const value& a, const value& b) {
  const value sum = a + b;
  const value from_b = sum - a;
  const value lost_of_a = a - (sum - from_b);
  return {sum, lost_of_a + (b - from_b)};
}

/// The same in fewer steps, if `a` is 0 or has an exponent no smaller than that of `b`.
inline double_word fast_two_sum(const value& a, const value& b) {
  const value sum = a + b;
  return {sum, b - (sum - a)};
}

/// a * b, exactly unless it underflows. Without an fma, the factors are cut into halves whose products are exact.
inline double_word two_product(const value& a, const value& b) {
  const value product = a * b;
  if (a.features().has_fma) return {product, multiply_add(a, b, -product)};
  const auto halves = [](const value& x) {
    const value high = (x.bits() & 0xfffff000).as_float();
    return double_word{high, x - high};
  };
  const double_word x = halves(a);
  const double_word y = halves(b.like(a));
  value error = (x.high * y.high) - product;
  error = error + (x.high * y.low);
  error = error + (x.low * y.high);
  return {product, error + (x.low * y.low)};
}

inline double_word operator+(const double_word& a, const double_word& b) {
  const double_word sum = two_sum(a.high, b.high);
  return fast_two_sum(sum.high, sum.low + (a.low + b.low));
}

/// `a` is in the IR.
inline double_word operator*(const double_word& a, const double_word& b) {
  const double_word product = two_product(a.high, b.high);
  return {product.high, multiply_add(a.high, b.low, multiply_add(a.low, b.high, product.low))};
}

/// A constant to 48 bits.
inline double_word split(double number) { return {static_cast<float>(number), number - static_cast<float>(number)}; }

}  // namespace soft_math
}  // namespace pantile::detail
