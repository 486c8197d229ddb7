// What the ops of `arith` and `math` do to enclosures, written from their descriptions in MLIR.
#pragma once

#include <pantile/check/bounds/sums.hpp>

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/TypeUtilities.h>

namespace pantile::detail::bounds {

/// On an op that another tiling of the kernel may apply to a scaled operand, where it rounds another way.
inline constexpr llvm::StringLiteral varies_with_tiles = "pantile.varies_with_tiles";

/// The element type of a value. A type that is not modelled counts as an integer of 64 bits.
struct scalar_type {
  std::optional<float_format> format;
  int bits = 64;

  explicit scalar_type(mlir::Type type) {
    type = mlir::getElementTypeOrSelf(type);
    if (type.isIntOrFloat()) bits = std::clamp(static_cast<int>(type.getIntOrFloatBitWidth()), 1, 64);
    if (type.isF16() || type.isBF16()) format = type.isF16() ? f16_format : bf16_format;
    if (mlir::isa<mlir::Float8E4M3FNType>(type)) format = e4m3_format;
    if (mlir::isa<mlir::Float8E5M2Type>(type)) format = e5m2_format;
    if (type.isF32() || type.isF64()) format = type.isF32() ? f32_format : f64_format;
  }

  [[nodiscard]] enclosure unknown() const { return format ? anything() : any_integer(bits); }
  [[nodiscard]] double roundoff() const { return format ? format->roundoff : 0; }
};

/// An op with fewer than three operands ignores the rest.
using scalar_function = std::function<enclosure(const enclosure&, const enclosure&, const enclosure&)>;

namespace scalar_ops {

using in = const enclosure&;

inline bool has_flag(mlir::Operation* op, mlir::arith::FastMathFlags flags) {
  const auto given = op->getAttrOfType<mlir::arith::FastMathFlagsAttr>("fastmath");
  return given && mlir::arith::bitEnumContainsAny(given.getValue(), flags);
}

inline bool has_equal_operands(mlir::Operation* op) {
  return op->getNumOperands() > 1 && op->getOperand(0) == op->getOperand(1);
}

/// The exact result of an op that is rounded once.
inline scalar_function unrounded(mlir::Operation* op, llvm::StringRef name) {
  const int bits = scalar_type(op->getOperand(0).getType()).bits;
  if (name == "mulf" && has_equal_operands(op)) return [](in x, in, in) { return square_of(x); };
  return llvm::StringSwitch<scalar_function>(name)
      .Case("addf", [](in x, in y, in) { return sum_of(x, y); })
      .Case("subf", [](in x, in y, in) { return sum_of(x, -y); })
      .Case("mulf", [](in x, in y, in) { return product_of(x, y); })
      .Case("divf", [](in x, in y, in) { return quotient_of(x, y); })
      .Case("fma", [](in x, in y, in z) { return sum_of(product_of(x, y), z); })
      .Cases({"truncf", "sitofp"}, [](in x, in, in) { return x; })
      .Case("uitofp", [bits](in x, in, in) { return as_unsigned(x, bits); })
      .Default(nullptr);
}

inline enclosure with_sign_of(in x, in sign, in /*unused*/) {
  enclosure result = std::signbit(sign.value) ? -absolute(x) : absolute(x);
  if (sign.may_be_nan || sign.has_both_signs()) result.include(-result);
  return result;
}

/// An op whose result needs no rounding.
inline scalar_function exact(llvm::StringRef name) {
  static const llvm::StringMap<double (*)(double)> steps{{"floor", std::floor},
                                                         {"ceil", std::ceil},
                                                         {"trunc", std::trunc},
                                                         {"round", std::round},
                                                         {"roundeven", std::nearbyint}};
  if (const auto step = steps.lookup(name)) return [step](in x, in, in) { return map_ends(x, step); };
  return llvm::StringSwitch<scalar_function>(name)
      .Case("extf", [](in x, in, in) { return x; })
      .Case("negf", [](in x, in, in) { return -x; })
      .Case("absf", [](in x, in, in) { return absolute(x); })
      .Case("copysign", with_sign_of)
      .Case("maximumf", [](in x, in y, in) { return maximum(x, y); })
      .Case("minimumf", [](in x, in y, in) { return minimum(x, y); })
      .Case("maxnumf", [](in x, in y, in) { return maximum_of_numbers(x, y); })
      .Case("minnumf", [](in x, in y, in) { return -maximum_of_numbers(-x, -y); })
      .Case("clampf", [](in x, in least, in most) { return maximum(minimum(x, most), least); })
      .Default(nullptr);
}

/// The exact result of a function that is approximated.
inline scalar_function transcendental(llvm::StringRef name) {
  struct row {
    double (*function)(double);
    double least = -infinity;
  };
  static const llvm::StringMap<row> rows{
      {"exp", {std::exp}},      {"exp2", {std::exp2}},      {"expm1", {std::expm1}},     {"log", {std::log, 0}},
      {"log2", {std::log2, 0}}, {"log10", {std::log10, 0}}, {"log1p", {std::log1p, -1}}, {"sqrt", {std::sqrt, 0}},
      {"tanh", {std::tanh}},    {"erf", {std::erf}},        {"erfc", {std::erfc}}};
  if (const auto found = rows.find(name); found != rows.end())
    return [each = found->second](in x, in, in) { return functions::monotonic(each.function, x, each.least); };
  return llvm::StringSwitch<scalar_function>(name)
      .Case("rsqrt", [](in x, in, in) { return quotient_of(exactly(1), functions::monotonic(std::sqrt, x, -0.0)); })
      .Case("sin", [](in x, in, in) { return functions::wave(std::sin, x); })
      .Case("cos", [](in x, in, in) { return functions::wave(std::cos, x); })
      .Cases({"powf", "fpowi"}, [](in x, in y, in) { return functions::power(x, y); })
      .Default(nullptr);
}

inline scalar_function to_float(mlir::Operation* op, llvm::StringRef name, const float_format& format, bool is_fast) {
  using enum mlir::arith::FastMathFlags;
  if (name == "divf" && (is_fast || has_flag(op, afn | arcp)))
    return [format](in x, in y, in) { return functions::fast_quotient(x, y, format); };
  if (const scalar_function function = unrounded(op, name)) {
    const bool may_fuse = is_fast || has_flag(op, contract | reassoc);
    // These may reach a half by way of f32, and so be rounded twice.
    const bool may_round_twice = name == "fma" || name.ends_with("tofp") || name == "truncf";
    const bool may_be_scaled = op->hasAttr(varies_with_tiles);
    return [=](in x, in y, in z) {
      const enclosure exact = function(x, y, z);
      enclosure result = rounded(exact, format);
      if (may_round_twice) result.include(rounded(rounded(exact, working_format(format)), format));
      if (may_fuse) result.include(exact);
      if (may_be_scaled) result.include(widened(exact, 0.5, format));
      if (format == e4m3_format && result.reaches_infinity())
        return result.is_exact() ? exactly(not_a_number) : anything(result.value);
      return result;
    };
  }
  if (const scalar_function function = transcendental(name)) {
    const bool is_fast_exp = name == "exp" && (is_fast || has_flag(op, afn));
    // One that took in its argument's scale and shift rounds those differently.
    const bool is_folded = has_flag(op, reassoc);
    // A small whole power is a chain of multiplications.
    const double more_ulps = name == "powf" || name == "fpowi" ? 8 : 0;
    return [=](in x, in y, in z) {
      const double fast_ulps = functions::ulps_of_fast_exp(x);
      return functions::approximated(function(x, y, z), format,
                                     !is_fast_exp ? more_ulps
                                     : is_folded  ? 100 + (2 * fast_ulps)
                                                  : fast_ulps);
    };
  }
  return exact(name);
}

/// A predicate is as "ule" or "oeq". For integers the first letter tells the sign, and for floats what NaN gives.
inline relations relations_of(llvm::StringRef predicate, bool is_float) {
  const llvm::StringRef test = predicate.take_back(2);
  if (predicate == "true" || predicate == "ord") return {true, true, true, predicate == "true"};
  return {.less = test == "lt" || test == "le" || test == "ne",
          .equal = test == "eq" || test == "le" || test == "ge",
          .greater = test == "gt" || test == "ge" || test == "ne",
          .unordered = is_float && predicate.starts_with("u")};
}

inline scalar_function to_truth(mlir::Operation* op, llvm::StringRef name) {
  if (auto test = mlir::dyn_cast<mlir::arith::CmpIOp>(op)) {
    const llvm::StringRef predicate = stringifyEnum(test.getPredicate());
    return [holds = relations_of(predicate, false), is_unsigned = predicate.starts_with("u"),
            bits = scalar_type(test.getLhs().getType()).bits](in x, in y, in) {
      return is_unsigned ? compared(as_unsigned(x, bits), as_unsigned(y, bits), holds) : compared(x, y, holds);
    };
  }
  if (auto test = mlir::dyn_cast<mlir::arith::CmpFOp>(op)) {
    relations holds = relations_of(stringifyEnum(test.getPredicate()), true);
    if (has_equal_operands(op)) holds.less = holds.greater = holds.equal;
    return [holds](in x, in y, in) { return compared(x, y, holds); };
  }
  if (name != "isnan" && name != "isinf" && name != "isfinite") return nullptr;
  return [holds = relations{name == "isfinite", name == "isinf", false, name == "isnan"}](in x, in, in) {
    return compared(absolute(x), exactly(infinity), holds);
  };
}

/// Two integers of one width, as signed and as unsigned.
struct integers {
  std::int64_t a;
  std::int64_t b;
  std::uint64_t u;
  std::uint64_t v;
  unsigned bits;

  [[nodiscard]] bool can_divide() const { return b != 0 && (b != -1 || u != std::uint64_t{1} << (bits - 1)); }
};

/// Nothing stands for poison.
using integer_function = std::optional<std::uint64_t> (*)(const integers&);

inline integer_function integer_op(llvm::StringRef name) {
  using bits = std::optional<std::uint64_t>;
  using of = const integers&;
  static const llvm::StringMap<integer_function> table{
      {"addi", [](of x) -> bits { return x.u + x.v; }},
      {"subi", [](of x) -> bits { return x.u - x.v; }},
      {"muli", [](of x) -> bits { return x.u * x.v; }},
      {"andi", [](of x) -> bits { return x.u & x.v; }},
      {"ori", [](of x) -> bits { return x.u | x.v; }},
      {"xori", [](of x) -> bits { return x.u ^ x.v; }},
      {"absi", [](of x) -> bits { return x.a < 0 ? 0 - x.u : x.u; }},
      {"minsi", [](of x) -> bits { return std::min(x.a, x.b); }},
      {"maxsi", [](of x) -> bits { return std::max(x.a, x.b); }},
      {"minui", [](of x) -> bits { return std::min(x.u, x.v); }},
      {"maxui", [](of x) -> bits { return std::max(x.u, x.v); }},
      {"shli", [](of x) { return x.v < x.bits ? bits(x.u << x.v) : bits(); }},
      {"shrui", [](of x) { return x.v < x.bits ? bits(x.u >> x.v) : bits(); }},
      {"shrsi", [](of x) { return x.v < x.bits ? bits(x.a >> x.v) : bits(); }},
      {"divui", [](of x) { return x.v != 0 ? bits(x.u / x.v) : bits(); }},
      {"remui", [](of x) { return x.v != 0 ? bits(x.u % x.v) : bits(); }},
      {"ceildivui", [](of x) { return x.v != 0 ? bits(llvm::divideCeil(x.u, x.v)) : bits(); }},
      {"divsi", [](of x) { return x.can_divide() ? bits(x.a / x.b) : bits(); }},
      {"remsi", [](of x) { return x.can_divide() ? bits(x.a % x.b) : bits(); }},
      {"ceildivsi", [](of x) { return x.can_divide() ? bits(llvm::divideCeilSigned(x.a, x.b)) : bits(); }},
      {"floordivsi", [](of x) { return x.can_divide() ? bits(llvm::divideFloorSigned(x.a, x.b)) : bits(); }}};
  return table.lookup(name);
}

inline enclosure apply(integer_function function, unsigned bits, double x, double y) {
  const auto whole = [](double each) {
    return each >= 0x1p63 ? std::numeric_limits<std::int64_t>::max() : static_cast<std::int64_t>(each);
  };
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - bits);
  const auto result = function({whole(x), whole(y), whole(x) & mask, whole(y) & mask, bits});
  if (!result) return any_integer(static_cast<int>(bits));
  const std::int64_t number = llvm::SignExtend64(*result, bits);
  const auto value = static_cast<double>(number);
  return whole(value) == number ? exactly(value) : any_integer(static_cast<int>(bits), value);
}

/// Encloses an op on integers that have more than two possible values each.
inline scalar_function on_ranges(llvm::StringRef name, int bits) {
  return llvm::StringSwitch<scalar_function>(name)
      .Case("addi", [](in x, in y, in) { return sum_of(x, y); })
      .Case("subi", [](in x, in y, in) { return sum_of(x, -y); })
      .Case("muli", [](in x, in y, in) { return product_of(x, y); })
      .Case("absi", [](in x, in, in) { return absolute(x); })
      .Case("minsi", [](in x, in y, in) { return minimum(x, y); })
      .Case("maxsi", [](in x, in y, in) { return maximum(x, y); })
      .Cases({"divsi", "ceildivsi", "floordivsi", "shrsi"},
             [function = integer_op(name), bits](in x, in y, in) {
               if (y.low < 1 || y.low != y.high) return any_integer(bits);
               return enclosure{0, apply(function, bits, x.low, y.low).low, apply(function, bits, x.high, y.low).high};
             })
      .Default([bits](in, in, in) { return any_integer(bits); });
}

inline scalar_function to_integer(mlir::Operation* op, llvm::StringRef name, int bits) {
  if (const integer_function function = integer_op(name)) {
    return [=, wide = on_ranges(name, bits)](in x, in y, in z) {
      enclosure result = apply(function, bits, x.value, y.value);
      if (x.high - x.low > 1 || y.high - y.low > 1) {
        result.include(wrapped(wide(x, y, z), bits));
      } else if (x.low != x.high || y.low != y.high) {
        for (const double a : {x.low, x.high}) {
          for (const double b : {y.low, y.high}) result.include(apply(function, bits, a, b));
        }
      }
      return result;
    };
  }
  const int source_bits = scalar_type(op->getOperand(0).getType()).bits;
  if (name == "extsi" || name == "trunci" || name == "index_cast")
    return [=](in x, in, in) { return wrapped(x, bits); };
  if (name == "extui" || name == "index_castui")
    return [=](in x, in, in) { return wrapped(as_unsigned(x, source_bits), bits); };
  if (name != "fptosi" && name != "fptoui") return to_truth(op, name);
  const enclosure range = name == "fptosi" ? any_integer(bits) : as_unsigned(any_integer(bits), bits);
  return [=](in x, in, in) {
    const enclosure whole = map_ends(x, [](double each) { return std::trunc(each); });
    if (!whole.may_be_nan && range.contains(whole.low) && range.contains(whole.high)) return wrapped(whole, bits);
    return any_integer(bits, range.contains(whole.value) ? wrapped(exactly(whole.value), bits).value : 0);
  };
}

/// Nothing is known of the bits of a NaN, or of a number that is not exact.
inline scalar_function reinterpreted(mlir::Operation* op) {
  return [from = mlir::dyn_cast<mlir::FloatType>(mlir::getElementTypeOrSelf(op->getOperand(0))),
          to = mlir::dyn_cast<mlir::FloatType>(mlir::getElementTypeOrSelf(op->getResult(0))),
          type = scalar_type(op->getResult(0).getType())](in x, in, in) mutable {
    if (!x.is_one_number() || x.may_be_nan || type.bits == 64) return type.unknown();
    llvm::APFloat real(x.low);
    if (bool is_rounded = false; from)
      real.convert(from.getFloatSemantics(), llvm::APFloat::rmNearestTiesToEven, &is_rounded);
    const llvm::APInt bits =
        from ? real.bitcastToAPInt() : llvm::APInt(64, static_cast<std::int64_t>(x.low), true).trunc(type.bits);
    return exactly(to ? llvm::APFloat(to.getFloatSemantics(), bits).convertToDouble() : bits.signedRoundToDouble());
  };
}

}  // namespace scalar_ops

/// What an op does to one element of each operand. Empty for one that is not modelled. With `is_fast`, it is as if the
/// op had every fast-math flag that permits another rounding.
inline scalar_function scalar_function_of(mlir::Operation* op, bool is_fast = false) {
  const llvm::StringRef dialect = op->getName().getDialectNamespace();
  const llvm::StringRef name = op->getName().stripDialect();
  if ((dialect != "arith" && dialect != "math" && name != "fma") || op->getNumResults() != 1 ||
      op->getNumOperands() == 0)
    return nullptr;
  if (name == "select") return selected;
  if (name == "bitcast") return scalar_ops::reinterpreted(op);
  const scalar_type result(op->getResult(0).getType());
  return result.format ? scalar_ops::to_float(op, name, *result.format, is_fast)
                       : scalar_ops::to_integer(op, name, result.bits);
}

}  // namespace pantile::detail::bounds
