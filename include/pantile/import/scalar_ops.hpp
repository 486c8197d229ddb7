// What each operation of the arith and math dialects does to one element. A signless integer is held sign-extended to
// 32 bits, so an unsigned operation first clears the upper bits and every result is wrapped to its width. An i64 or an
// index is held so too where that is provably the same.
#pragma once

#include <pantile/import/arithmetic.hpp>
#include <pantile/import/respell.hpp>
#include <pantile/import/types.hpp>

#include <llvm/ADT/StringMap.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

namespace pantile::detail::importer {

[[noreturn]] inline void refuse_operation(place where, mlir::Operation* op) {
  llvm::StringRef name = op->getName().getStringRef();
  name.consume_front(older_prefix);
  refuse_at(where, "{} is not supported; docs/import.md lists the operations that are", name.str());
}

inline bool allows(mlir::Operation* op, mlir::arith::FastMathFlags flag) {
  auto flagged = mlir::dyn_cast_if_present<mlir::arith::ArithFastMathInterface>(op);
  return flagged && flagged.getFastMathFlagsAttr() &&
         mlir::arith::bitEnumContainsAll(flagged.getFastMathFlagsAttr().getValue(), flag);
}

class scalar_op {
 public:
  scalar_op(graph& all, mlir::Operation* op, formulas operands)
      : all_(all), op_(op), name_(op->getName().getStringRef()), operands_(std::move(operands)) {}

  formula translate() {
    if (op_->getNumResults() != 1 || operands_.empty() || op_->getNumRegions() != 0) refuse_operation(all_.where, op_);
    const mlir::Type result = mlir::getElementTypeOrSelf(op_->getResult(0));
    const element type = element_for(all_.where, result);
    if (const mlir::Attribute known = folded()) return constant_for(all_, known, type);
    if (const auto decided = beside_wide_constant()) return *decided;
    check_floats(type);
    if (needs_64_bits()) widen();
    scalar value = computed();
    const bool is_new = value.value() != operands_[0];
    if (is_wide(result) && is_new && value.type() == element::i32 && all_.may_wrap(value.value()) &&
        !all_.is_of_sizes(value.value())) {
      widen();
      value = computed();
    }
    if (is_float8(type) && is_basic_arithmetic()) return functions::narrowed(value, type).value();
    if (is_floating(type)) return is_new ? all_.typed(value.value(), type) : operands_[0];
    if (value.type() == element::boolean) return value.value();
    if (type == element::boolean) return (value & 1).is_not(0).value();
    return is_wide(result) && value.type() == element::i64 ? value.value() : value.as(type).value();
  }

 private:
  using unary_rule = scalar (*)(scalar);
  using binary_rule = scalar (*)(scalar, scalar);

  [[nodiscard]] mlir::Type source_type() const { return mlir::getElementTypeOrSelf(op_->getOperands().back()); }

  scalar computed() {
    std::optional<scalar> value = on_anything();
    if (!value) value = source_type().isFloat() || name_ == "math.fpowi" ? on_floats() : on_integers();
    if (!value) refuse_operation(all_.where, op_);
    return *value;
  }

  void widen() {
    is_long_ = true;
    for (const auto [value, type] : llvm::zip(operands_, op_->getOperandTypes())) {
      if (all_[value].type == element::i32 && is_wide(mlir::getElementTypeOrSelf(type)))
        value = all_.convert(value, element::i64);
    }
  }

  /// Upstream's own folding, which keeps all 64 bits.
  mlir::Attribute folded() {
    llvm::SmallVector<mlir::Attribute> known;
    for (const auto [value, type] : llvm::zip(operands_, op_->getOperandTypes())) {
      const std::optional<double> number = all_.constant_in(value);
      if (!number || !type.isIntOrIndexOrFloat()) return nullptr;
      if (type.isFloat()) {
        known.push_back(mlir::FloatAttr::get(type, *number));
        continue;
      }
      if (std::abs(*number) >= 0x1p53) return nullptr;
      const llvm::APInt bits(64, static_cast<std::int64_t>(*number), true);
      known.push_back(mlir::IntegerAttr::get(type, bits.trunc(type.isIndex() ? 64 : type.getIntOrFloatBitWidth())));
    }
    // Folding may rewrite an operation in place.
    const mlir::OwningOpRef<mlir::Operation*> copy = op_->clone();
    llvm::SmallVector<mlir::OpFoldResult> results;
    if (mlir::failed(copy.get()->fold(known, results)) || results.size() != 1) return nullptr;
    const auto value = mlir::dyn_cast<mlir::Attribute>(results.front());
    if (!mlir::isa_and_nonnull<mlir::FloatAttr, mlir::IntegerAttr>(value)) return nullptr;
    return value;
  }

  /// A minimum, maximum or comparison of a value that fits in 32 bits with a constant that does not. torch-mlir clamps
  /// with the largest i64 where there is no upper bound.
  std::optional<formula> beside_wide_constant() {
    if (operands_.size() != 2 || !source_type().isIntOrIndex()) return std::nullopt;
    for (const std::size_t side : {0U, 1U}) {
      const std::optional<double> number = all_.constant_in(operands_[side]);
      const formula other = operands_[1 - side];
      if (!number || !all_.may_wrap(operands_[side]) || all_.may_wrap(other) || all_[other].type == element::i64)
        continue;
      if (name_ == (*number > 0 ? "arith.minsi" : "arith.maxsi")) return other;
      auto comparison = mlir::dyn_cast<mlir::arith::CmpIOp>(op_);
      if (!comparison || comparison.getPredicate() > mlir::arith::CmpIPredicate::sge) continue;
      std::array sides{llvm::APInt(2, 0), llvm::APInt(2, 0)};
      sides.at(side) = llvm::APInt(2, *number > 0 ? 1 : -1, true);
      return all_.constant(element::boolean,
                           mlir::arith::applyCmpPredicate(comparison.getPredicate(), sides[0], sides[1]));
    }
    return std::nullopt;
  }

  /// Whether its operands show that 32 bits will not do.
  [[nodiscard]] bool needs_64_bits() {
    const bool gives_wide = is_wide(mlir::getElementTypeOrSelf(op_->getResult(0)));
    // Every finite f16 fits, and converting any other is undefined.
    if (name_.starts_with("arith.fpto"))
      return gives_wide && !(all_.fits(operands_[0], element::f16) && name_ == "arith.fptosi") &&
             !all_.range(operands_[0]).is_within({name_ == "arith.fptosi" ? -0x1p31 : -1, 0x1p31 - 1});
    auto comparison = mlir::dyn_cast<mlir::arith::CmpIOp>(op_);
    const bool is_unsigned = name_.ends_with("ui") || name_ == "arith.uitofp" ||
                             (comparison && comparison.getPredicate() > mlir::arith::CmpIPredicate::sge);
    for (const auto [value, type] : llvm::zip(operands_, op_->getOperandTypes())) {
      const bool is_wide_integer = is_wide(mlir::getElementTypeOrSelf(type)) && !is_floating(all_[value].type);
      if (is_wide_integer && (all_[value].type == element::i64 || (all_.constant_in(value) && all_.may_wrap(value))))
        return true;
      if (is_unsigned && (is_wide_integer || (gives_wide && source_type().isInteger(32))) &&
          all_.range(value).least < 0 && !all_.is_of_sizes(value))
        return true;
    }
    // The hardware's shifts of 32 bits take their distance modulo 32.
    return name_.starts_with("arith.sh") && gives_wide && !operand(1).range().is_within({0, 31});
  }

  /// For these, rounding to f32 and then to a much narrower type is the same as rounding once.
  [[nodiscard]] bool is_basic_arithmetic() const {
    return has(std::array{"arith.addf", "arith.subf", "arith.mulf", "arith.divf"}, name_);
  }

  /// An f64 is held as an f32, which is exact while it is only moved and compared.
  void check_floats(element result) {
    const bool only_moves = has(std::array{"arith.extf", "arith.select", "arith.cmpf", "arith.negf"}, name_);
    const mlir::Type type = mlir::getElementTypeOrSelf(op_->getResult(0));
    if (type.isF64() && !only_moves) narrow_f64(all_);
    const bool rounds_once = has(std::array{"arith.truncf", "arith.bitcast"}, name_) || is_basic_arithmetic();
    if (is_float8(result) && !only_moves && !rounds_once)
      refuse_at(all_.where, "{} computes in {}; widen its operands with arith.extf first", name_.str(), text_of(type));
    for (const auto [value, given] : llvm::zip(operands_, op_->getOperandTypes())) {
      const std::optional<double> number = all_.constant_in(value);
      if (number && mlir::getElementTypeOrSelf(given).isF64() && name_ != "arith.truncf")
        value = all_.constant(element::f32, narrowed_constant(all_, *number));
    }
  }

  scalar operand(std::size_t number) { return {all_, operands_.at(number)}; }

  scalar as_signed(std::size_t number) {
    return source_type().isInteger(1) ? -operand(number).as(element::i32) : operand(number);
  }

  scalar as_unsigned(std::size_t number) {
    const scalar value = operand(number);
    if (source_type().isInteger(1)) return value.as(element::i32);
    if (value.is_natural() || source_type().isInteger(32) || is_wide(source_type())) return value;
    if (source_type().isInteger(4)) return value & 15;
    return source_type().isInteger(8) ? value.as(element::u8) : value & 0xffff;
  }

  std::optional<scalar> on_anything() {
    if (name_ == "arith.select") return operand(0).choose(operand(1), operand(2));
    if (name_ != "arith.bitcast" && name_ != "builtin.unrealized_conversion_cast") return std::nullopt;
    const mlir::Type from = source_type();
    const mlir::Type to = mlir::getElementTypeOrSelf(op_->getResult(0));
    const bool only_signs = from.isInteger() && to.isInteger(from.getIntOrFloatBitWidth());
    if (operands_.size() == 1 && (from == to || only_signs)) return operand(0);
    if (name_ != "arith.bitcast" || is_wide(from)) refuse_operation(all_.where, op_);
    return scalar(all_, all_.bit_cast(operands_[0], element_for(all_.where, from), element_for(all_.where, to)));
  }

  std::optional<scalar> on_floats() {
    using namespace functions;
    using enum operation;
    static const llvm::StringMap<operation> direct{
        {"arith.addf", add},          {"arith.subf", subtract},    {"arith.mulf", multiply},
        {"arith.divf", divide},       {"arith.minimumf", minimum}, {"arith.maximumf", maximum},
        {"arith.negf", negate},       {"math.absf", absolute},     {"math.exp", exponential},
        {"math.log", logarithm},      {"math.sqrt", square_root},  {"math.tanh", hyperbolic_tangent},
        {"math.erf", error_function}, {"math.erfc", erfc},         {"math.exp2", exp2},
        {"math.expm1", expm1},        {"math.log2", log2},         {"math.log10", log10},
        {"math.log1p", log1p},        {"math.sin", sin},           {"math.cos", cos},
        {"math.copysign", copysign}};
    static const llvm::StringMap<unary_rule> unary{{"arith.extf", [](scalar x) { return x; }},
                                                   {"arith.fptosi", [](scalar x) { return x.as(element::i32); }},
                                                   {"arith.fptoui", float_to_unsigned},
                                                   {"math.rsqrt", [](scalar x) { return 1 / sqrt(x); }},
                                                   {"math.floor", functions::floor},
                                                   {"math.ceil", functions::ceil},
                                                   {"math.trunc", functions::trunc},
                                                   {"math.round", [](scalar x) { return round(x, false); }},
                                                   {"math.roundeven", [](scalar x) { return round(x, true); }},
                                                   {"math.isnan", is_nan},
                                                   {"math.isinf", [](scalar x) { return abs(x).is(infinity); }},
                                                   {"math.isfinite", [](scalar x) { return abs(x) < infinity; }}};
    static const llvm::StringMap<binary_rule> binary{
        {"arith.minnumf", [](scalar a, scalar b) { return of_numbers(minimum, a, b); }},
        {"arith.maxnumf", [](scalar a, scalar b) { return of_numbers(maximum, a, b); }},
        {"math.powf", power},
        {"math.fpowi", whole_power}};
    if (const std::optional<scalar> faster = with_fast_math()) return faster;
    if (is_long_ && name_ == "arith.fptosi") return operand(0).as(element::i64);
    if (is_long_ && name_ == "arith.fptoui") return float_to_unsigned_long(operand(0));
    if (direct.contains(name_)) return scalar(all_, all_.apply(direct.at(name_), operands_));
    if (unary.contains(name_)) return unary.at(name_)(operand(0));
    if (binary.contains(name_)) return binary.at(name_)(operand(0), operand(1));
    if (name_ == "math.fma" && (source_type().isF32() || source_type().isF64()))
      return operand(0).with(fma, operand(1), operand(2));
    if (name_ == "math.fma") return fma_of_halves(operand(0), operand(1), operand(2));
    if (name_ == "math.clampf") return operand(0).with(minimum, operand(2)).with(maximum, operand(1));
    if (auto comparison = mlir::dyn_cast<mlir::arith::CmpFOp>(op_)) return compare_floats(comparison.getPredicate());
    auto narrowing = mlir::dyn_cast<mlir::arith::TruncFOp>(op_);
    constexpr auto usual = mlir::arith::RoundingMode::to_nearest_even;
    if (!narrowing || narrowing.getRoundingmode().value_or(usual) != usual) return std::nullopt;
    return narrowed(operand(0), element_for(all_.where, narrowing.getType()));
  }

  /// What the operation's own fast-math flags allow. A reduction finds its products by itself.
  std::optional<scalar> with_fast_math() {
    using enum mlir::arith::FastMathFlags;
    if (name_ == "arith.divf" && allows(op_, afn)) return operand(0).with(operation::fast_divide, operand(1));
    if (name_ == "math.exp" && allows(op_, afn)) return operand(0).under(operation::fast_exponential);
    if (!mlir::isa<mlir::arith::AddFOp, mlir::arith::SubFOp>(op_) || !allows(op_, contract)) return std::nullopt;
    if (all_.uses_carried(operands_[0]) || all_.uses_carried(operands_[1])) return std::nullopt;
    for (const unsigned side : {1U, 0U}) {
      const bool is_product = all_.is_application(operands_[side], operation::multiply);
      if (!is_product || !allows(op_->getOperand(side).getDefiningOp<mlir::arith::MulFOp>(), contract)) continue;
      const formulas& factors = all_[operands_[side]].operands;
      std::array terms{operand(0), operand(1)};
      terms.at(side) = scalar(all_, factors[0]);
      if (name_ == "arith.subf") terms[1] = -terms[1];
      return terms.at(side).with(operation::multiply_add, {all_, factors[1]}, terms.at(1 - side));
    }
    return std::nullopt;
  }

  scalar compare_floats(mlir::arith::CmpFPredicate predicate) {
    using enum mlir::arith::CmpFPredicate;
    const scalar a = operand(0);
    const scalar b = operand(1);
    switch (predicate) {
      case OEQ: return a.is(b);
      case UNE: return a.is_not(b);
      case OGT: return a > b;
      case OGE: return a >= b;
      case OLT: return a < b;
      case OLE: return a <= b;
      case ONE: return (a < b) | (a > b);
      case ORD: return a.is(a) & b.is(b);
      case UEQ: return compare_floats(ONE) ^ 1;
      case UGT: return (a <= b) ^ 1;
      case UGE: return (a < b) ^ 1;
      case ULT: return (a >= b) ^ 1;
      case ULE: return (a > b) ^ 1;
      case UNO: return compare_floats(ORD) ^ 1;
      default: return {all_, all_.constant(element::boolean, predicate == AlwaysTrue ? 1 : 0)};
    }
  }

  scalar compare_integers(mlir::arith::CmpIPredicate predicate) {
    using enum operation;
    constexpr std::array in_order{equal, not_equal, less, less_equal, greater, greater_equal};
    constexpr std::size_t first_unsigned = 6;
    const auto which = static_cast<std::size_t>(predicate);
    if (which < first_unsigned) return as_signed(0).with(in_order.at(which), as_signed(1));
    return functions::compare_unsigned(in_order.at(which - 4), as_unsigned(0), as_unsigned(1));
  }

  std::optional<scalar> on_integers() {
    using namespace functions;
    using enum operation;
    static const llvm::StringMap<operation> bitwise{
        {"arith.andi", both}, {"arith.ori", either}, {"arith.xori", exclusive_or}};
    static const llvm::StringMap<operation> direct{
        {"arith.addi", add},      {"arith.subi", subtract}, {"arith.muli", multiply},   {"arith.divsi", divide},
        {"arith.minsi", minimum}, {"arith.maxsi", maximum}, {"arith.shli", shift_left}, {"arith.shrsi", shift_right}};
    static const llvm::StringMap<binary_rule> of_signed{
        {"arith.remsi", functions::remainder},
        {"arith.floordivsi", [](scalar a, scalar b) { return rounded_quotient(a, b, false); }},
        {"arith.ceildivsi", [](scalar a, scalar b) { return rounded_quotient(a, b, true); }}};
    static const llvm::StringMap<binary_rule> of_unsigned{
        {"arith.divui", unsigned_quotient},
        {"arith.remui", [](scalar a, scalar b) { return a - (unsigned_quotient(a, b) * b); }},
        {"arith.ceildivui", [](scalar a, scalar b) { return a.is(0).choose(0, unsigned_quotient(a - 1, b) + 1); }},
        {"arith.minui", [](scalar a, scalar b) { return unsigned_extreme(minimum, a, b); }},
        {"arith.maxui", [](scalar a, scalar b) { return unsigned_extreme(maximum, a, b); }},
        {"arith.shrui", [](scalar a, scalar b) { return a.with(shift_right_unsigned, b); }}};
    if (name_ == "arith.divui" && is_wide(source_type()) && !is_long_) return as_unsigned(0) / as_unsigned(1);
    if (bitwise.contains(name_)) return operand(0).with(bitwise.at(name_), operand(1));
    if (direct.contains(name_)) return as_signed(0).with(direct.at(name_), as_signed(1));
    if (of_signed.contains(name_)) return of_signed.at(name_)(as_signed(0), as_signed(1));
    if (of_unsigned.contains(name_)) return of_unsigned.at(name_)(as_unsigned(0), as_unsigned(1));
    if (auto comparison = mlir::dyn_cast<mlir::arith::CmpIOp>(op_)) return compare_integers(comparison.getPredicate());
    if (name_ == "math.absi") return abs(as_signed(0));
    if (has(std::array{"arith.extsi", "arith.trunci", "arith.index_cast"}, name_)) return as_signed(0);
    const mlir::Type result = mlir::getElementTypeOrSelf(op_->getResult(0));
    if (name_ == "arith.sitofp") return as_signed(0).as(element_for(all_.where, result));
    if (name_ == "arith.uitofp") return unsigned_to_float(as_unsigned(0)).as(element_for(all_.where, result));
    if (name_ != "arith.extui" && name_ != "arith.index_castui") return std::nullopt;
    return is_long_ && source_type().isInteger(32) ? operand(0).as(element::i64) & 0xffffffff : as_unsigned(0);
  }

  graph& all_;
  mlir::Operation* op_;
  llvm::StringRef name_;
  formulas operands_;
  bool is_long_ = false;  ///< Its integers of 64 bits are computed as such.
};

/// `operands` are the dimensions, then the symbols.
inline formula affine_value(graph& all, mlir::AffineExpr whole, const formulas& operands, unsigned dimensions) {
  using enum mlir::AffineExprKind;
  if (const auto number = mlir::dyn_cast<mlir::AffineConstantExpr>(whole))
    return all.constant(element::i32, static_cast<double>(number.getValue()));
  if (const auto loop = mlir::dyn_cast<mlir::AffineDimExpr>(whole)) return operands.at(loop.getPosition());
  if (const auto symbol = mlir::dyn_cast<mlir::AffineSymbolExpr>(whole))
    return operands.at(dimensions + symbol.getPosition());
  const auto parts = mlir::cast<mlir::AffineBinaryOpExpr>(whole);
  const scalar a(all, affine_value(all, parts.getLHS(), operands, dimensions));
  const scalar b(all, affine_value(all, parts.getRHS(), operands, dimensions));
  if (whole.getKind() == Add || whole.getKind() == Mul) return (whole.getKind() == Add ? a + b : a * b).value();
  const std::optional<index> dividend = all.index_in(whole.getKind() == CeilDiv ? (a + b - 1).value() : a.value());
  if (dividend && b.constant() >= 1 && b.constant() <= largest_extent) {
    if (const auto exact = all.divided(*dividend, static_cast<std::int64_t>(*b.constant())))
      return all.position(whole.getKind() == Mod ? exact->second : exact->first);
  }
  const scalar quotient = functions::rounded_quotient(a, b, whole.getKind() == CeilDiv);
  return (whole.getKind() == Mod ? a - (quotient * b) : quotient).value();
}

}  // namespace pantile::detail::importer
