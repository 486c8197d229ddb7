// The arith, math and index dialects, lane by lane. Floats are computed as doubles and rounded to the result's type.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/sim/interpreter/machine.hpp>

#include <mlir/Dialect/Arith/IR/Arith.h>

#include <cmath>

namespace pantile::detail::interpreter {

/// A double that rounds to the same narrower float as `size` does. The nearest double could be a tie where it is none.
inline double rounded_to_odd(std::uint64_t size) {
  constexpr std::uint64_t dropped = 0x7ff;
  return static_cast<double>(size >> 53U == 0 ? size : (size | ((size & dropped) + dropped)) & ~dropped);
}

/// One lane of each operand, with the type of the first and the op's predicate.
struct operands {
  lane a = 0;
  lane b = 0;
  lane c = 0;
  number_type type;
  number_type result;
  std::int64_t predicate = 0;

  [[nodiscard]] double x() const { return real_of(a); }
  [[nodiscard]] double y() const { return real_of(b); }
  [[nodiscard]] std::uint64_t u() const { return type.to_bits(a); }
  [[nodiscard]] std::uint64_t v() const { return type.to_bits(b); }

  void check_division(bool is_signed) const {
    if (b == 0) fail("it divides by zero");
    if (is_signed && b == -1 && u() == std::uint64_t{1} << (type.bits() - 1)) fail("the quotient overflows");
  }

  /// A shift past the width gives poison, which is harmless until it is used; any value will do.
  [[nodiscard]] unsigned distance() const { return v() % 64; }
};

using lane_function = lane (*)(const operands&);

/// What an op makes of marked operands.
enum class mark_rule : std::uint8_t {
  computes,
  converts,  ///< The followed element keeps its identity.
  selects,
  zero_wins,  ///< An integer 0 makes the other operand of no account.
};

[[gnu::cold]] inline lane result_of_marks(lane a, lane b, lane c, mark_rule rule) {
  if (rule == mark_rule::selects) return is_marked(a) ? computed_from(a, 0) : a != 0 ? b : c;
  if (rule == mark_rule::converts && is_followed(a)) return marked(followed);
  if (rule == mark_rule::zero_wins && (a == 0 || b == 0)) return 0;
  return computed_from(computed_from(a, b), c);
}

/// `Arity` is the most operands that the op can have.
template <int Arity = 3, std::invocable<const operands&> Function>
handler lanewise(Function function, mark_rule rule = mark_rule::computes) {
  return [function, rule](translator& code, mlir::Operation* op) {
    operands fixed{.type = number_type(op->getOperand(0).getType()), .result = number_type(op->getResult(0).getType())};
    if (const auto predicate = op->getAttrOfType<mlir::IntegerAttr>("predicate")) fixed.predicate = predicate.getInt();
    std::array<slot, 3> from{};
    for (unsigned number = 0; number < 3; ++number)
      from[number] = code.slot_of(op->getOperand(std::min(number, op->getNumOperands() - 1)));
    const std::int64_t count = code.width_of(op->getResult(0));
    // A select may have one condition for a whole vector.
    const std::int64_t first_stride = code.width_of(op->getOperand(0)) == count ? 1 : 0;
    code.emit([=, to = code.slot_of(op->getResult(0))](agent& self) {
      lane* const lanes = self.at(0);
      for (std::int64_t index = 0; index < count; ++index) {
        const lane a = lanes[from[0] + (index * first_stride)];
        const lane b = Arity > 1 ? lanes[from[1] + index] : a;
        const lane c = Arity > 2 ? lanes[from[2] + index] : b;
        lanes[to + index] = is_marked(a) || is_marked(b) || is_marked(c)
                                ? result_of_marks(a, b, c, rule)
                                : fixed.result.narrowed(function({a, b, c, fixed.type, fixed.result, fixed.predicate}));
      }
      return true;
    });
  };
}

inline double propagating_maximum(double x, double y) {
  if (std::isnan(x) || std::isnan(y)) return x + y;
  return x > y || (x == y && std::signbit(y)) ? x : y;
}

inline lane compare_integers(const operands& in) {
  using enum mlir::arith::CmpIPredicate;
  switch (static_cast<mlir::arith::CmpIPredicate>(in.predicate)) {
    case eq: return in.a == in.b;
    case ne: return in.a != in.b;
    case slt: return in.a < in.b;
    case sle: return in.a <= in.b;
    case sgt: return in.a > in.b;
    case sge: return in.a >= in.b;
    case ult: return in.u() < in.v();
    case ule: return in.u() <= in.v();
    case ugt: return in.u() > in.v();
    default: return in.u() >= in.v();
  }
}

inline lane compare_reals(const operands& in) {
  using enum mlir::arith::CmpFPredicate;
  const auto predicate = static_cast<mlir::arith::CmpFPredicate>(in.predicate);
  if (std::isunordered(in.x(), in.y())) return predicate > ORD;
  switch (predicate) {
    case OEQ:
    case UEQ: return in.x() == in.y();
    case OGT:
    case UGT: return in.x() > in.y();
    case OGE:
    case UGE: return in.x() >= in.y();
    case OLT:
    case ULT: return in.x() < in.y();
    case OLE:
    case ULE: return in.x() <= in.y();
    case ONE:
    case UNE: return in.x() != in.y();
    default: return predicate == ORD || predicate == AlwaysTrue;
  }
}

// The commonest ops have types of their own, so that their steps need no call for each lane.
inline constexpr auto add_integers = [](const operands& in) -> lane { return std::uint64_t(in.a) + in.b; };
inline constexpr auto multiply_integers = [](const operands& in) -> lane { return std::uint64_t(in.a) * in.b; };
inline constexpr auto keep_number = [](const operands& in) { return in.a; };
inline constexpr auto keep_bits = [](const operands& in) -> lane { return in.u(); };
inline constexpr auto fused_multiply_add = [](const operands& in) {
  if (in.type.bits() != 32) return lane_of(std::fma(in.x(), in.y(), real_of(in.c)));
  return lane_of(std::fma(static_cast<float>(in.x()), static_cast<float>(in.y()), static_cast<float>(real_of(in.c))));
};

/// Most divisors are powers of two, and a division takes as long as several steps.
inline std::uint64_t unsigned_remainder(std::uint64_t number, std::uint64_t divisor) {
  return (divisor & (divisor - 1)) == 0 ? number & (divisor - 1) : number % divisor;
}

inline lane truncated(const operands& in) { return std::fabs(in.x()) < 0x1p63 ? static_cast<lane>(in.x()) : 0; }

inline const llvm::StringMap<lane_function>& lane_functions() {
  using in = const operands&;
  static const llvm::StringMap<lane_function> functions{
      {"arith.addi", add_integers},
      {"arith.subi", [](in v) -> lane { return v.u() - v.v(); }},
      {"arith.muli", multiply_integers},
      {"arith.divsi", [](in v) { return v.check_division(true), v.a / v.b; }},
      {"arith.remsi", [](in v) { return v.check_division(true), v.a % v.b; }},
      {"arith.divui", [](in v) -> lane { return v.check_division(false), v.u() / v.v(); }},
      {"arith.remui", [](in v) -> lane { return v.check_division(false), unsigned_remainder(v.u(), v.v()); }},
      {"arith.ceildivui", [](in v) -> lane { return v.check_division(false), (v.u() / v.v()) + (v.u() % v.v() != 0); }},
      {"arith.ceildivsi", [](in v) { return v.check_division(true), llvm::divideCeilSigned(v.a, v.b); }},
      {"arith.floordivsi", [](in v) { return v.check_division(true), llvm::divideFloorSigned(v.a, v.b); }},
      {"arith.andi", [](in v) { return v.a & v.b; }},
      {"arith.ori", [](in v) { return v.a | v.b; }},
      {"arith.xori", [](in v) { return v.a ^ v.b; }},
      {"arith.shli", [](in v) -> lane { return v.u() << v.distance(); }},
      {"arith.shrui", [](in v) -> lane { return v.u() >> v.distance(); }},
      {"arith.shrsi", [](in v) { return v.a >> v.distance(); }},
      {"arith.minsi", [](in v) { return std::min(v.a, v.b); }},
      {"arith.maxsi", [](in v) { return std::max(v.a, v.b); }},
      {"arith.minui", [](in v) -> lane { return std::min(v.u(), v.v()); }},
      {"arith.maxui", [](in v) -> lane { return std::max(v.u(), v.v()); }},
      {"arith.cmpi", compare_integers},
      {"arith.cmpf", compare_reals},
      {"arith.select", [](in v) { return v.a != 0 ? v.b : v.c; }},
      {"arith.sitofp",
       [](in v) {
         return lane_of(v.a < 0 ? -rounded_to_odd(0 - static_cast<std::uint64_t>(v.a)) : rounded_to_odd(v.a));
       }},
      {"arith.uitofp", [](in v) { return lane_of(rounded_to_odd(v.u())); }},
      {"arith.fptosi", truncated},
      {"arith.fptoui", truncated},
      {"arith.addf", [](in v) { return lane_of(v.x() + v.y()); }},
      {"arith.subf", [](in v) { return lane_of(v.x() - v.y()); }},
      {"arith.mulf", [](in v) { return lane_of(v.x() * v.y()); }},
      {"arith.divf", [](in v) { return lane_of(v.x() / v.y()); }},
      {"arith.remf", [](in v) { return lane_of(std::fmod(v.x(), v.y())); }},
      {"arith.negf", [](in v) { return lane_of(-v.x()); }},
      {"arith.maximumf", [](in v) { return lane_of(propagating_maximum(v.x(), v.y())); }},
      {"arith.minimumf", [](in v) { return lane_of(-propagating_maximum(-v.x(), -v.y())); }},
      {"arith.maxnumf", [](in v) { return lane_of(std::fmax(v.x(), v.y())); }},
      {"arith.minnumf", [](in v) { return lane_of(std::fmin(v.x(), v.y())); }},
      {"math.absf", [](in v) { return lane_of(std::fabs(v.x())); }},
      {"math.absi", [](in v) -> lane { return v.a < 0 ? 0 - v.u() : v.u(); }},
      {"math.copysign", [](in v) { return lane_of(std::copysign(v.x(), v.y())); }},
      {"math.floor", [](in v) { return lane_of(std::floor(v.x())); }},
      {"math.ceil", [](in v) { return lane_of(std::ceil(v.x())); }},
      {"math.roundeven", [](in v) { return lane_of(std::nearbyint(v.x())); }},
      {"math.round", [](in v) { return lane_of(std::round(v.x())); }},
      {"math.trunc", [](in v) { return lane_of(std::trunc(v.x())); }},
      {"math.sin", [](in v) { return lane_of(std::sin(v.x())); }},
      {"math.cos", [](in v) { return lane_of(std::cos(v.x())); }},
      {"math.exp", [](in v) { return lane_of(std::exp(v.x())); }},
      {"math.exp2", [](in v) { return lane_of(std::exp2(v.x())); }},
      {"math.log", [](in v) { return lane_of(std::log(v.x())); }},
      {"math.log2", [](in v) { return lane_of(std::log2(v.x())); }},
      {"math.log10", [](in v) { return lane_of(std::log10(v.x())); }},
      {"math.log1p", [](in v) { return lane_of(std::log1p(v.x())); }},
      {"math.expm1", [](in v) { return lane_of(std::expm1(v.x())); }},
      {"math.erfc", [](in v) { return lane_of(std::erfc(v.x())); }},
      {"math.powf", [](in v) { return lane_of(std::pow(v.x(), v.y())); }},
      {"math.sqrt", [](in v) { return lane_of(std::sqrt(v.x())); }},
      {"math.rsqrt", [](in v) { return lane_of(1 / std::sqrt(v.x())); }},
      {"math.tanh", [](in v) { return lane_of(std::tanh(v.x())); }},
      {"math.erf", [](in v) { return lane_of(std::erf(v.x())); }},
  };
  return functions;
}

inline lane lane_of(mlir::Attribute number) {
  if (const auto real = mlir::dyn_cast<mlir::FloatAttr>(number)) return lane_of(real.getValueAsDouble());
  return mlir::cast<mlir::IntegerAttr>(number).getValue().getSExtValue();
}

inline void translate_constant(translator& code, mlir::Operation* op) {
  const mlir::Attribute value = op->getAttr("value");
  const auto dense = mlir::dyn_cast<mlir::DenseElementsAttr>(value);
  if (!mlir::isa<mlir::IntegerAttr, mlir::FloatAttr>(value) && (!dense || !has_lanes(op->getResult(0).getType())))
    refuse("{}the interpreter models constants that are scalars or dense vectors", place_of(op));
  const number_type type(op->getResult(0).getType());
  const slot first = code.slot_of(op->getResult(0));
  const std::int64_t count = code.width_of(op->getResult(0));
  if (!dense || dense.isSplat()) {
    const lane each = type.narrowed(lane_of(dense ? dense.getSplatValue<mlir::Attribute>() : value));
    std::fill_n(&code.initial(first), count, each);
    return;
  }
  if (count != dense.size()) refuse("{}the interpreter does not model parts of a varied constant", place_of(op));
  for (const auto& [index, each] : llvm::enumerate(dense.getValues<mlir::Attribute>()))
    code.initial(first + index) = lane_of(each);
}

/// For an op whose result has the same in every lane.
inline handler filled_with(lane value) {
  return [value](translator& code, mlir::Operation* op) {
    const slot first = code.slot_of(op->getResult(0));
    std::fill_n(&code.initial(first), code.width_of(op->getResult(0)), value);
  };
}

inline void ignore(translator& /*code*/, mlir::Operation* /*op*/) {}
inline void pass_on(translator& code, mlir::Operation* op) { code.alias(op->getResult(0), op->getOperand(0)); }

inline void translate_bitcast(translator& code, mlir::Operation* op) {
  const number_type source(op->getOperand(0).getType());
  const number_type result(op->getResult(0).getType());
  if (std::max(source.bits(), result.bits()) % std::min(source.bits(), result.bits()) != 0)
    refuse("{}the interpreter models bitcasts between widths of which one divides the other", place_of(op));
  code.emit([=, from = code.slot_of(op->getOperand(0)), to = code.slot_of(op->getResult(0)),
             count = code.width_of(op->getOperand(0))](agent& self) {
    repack(self.at(from), source, count, self.at(to), result);
    return true;
  });
}

/// Nothing if it divides by zero.
inline std::optional<lane> value_of(mlir::AffineExpr expression, std::span<const lane> inputs, unsigned dimensions) {
  if (const auto constant = mlir::dyn_cast<mlir::AffineConstantExpr>(expression)) return constant.getValue();
  if (const auto dimension = mlir::dyn_cast<mlir::AffineDimExpr>(expression)) return inputs[dimension.getPosition()];
  if (const auto symbol = mlir::dyn_cast<mlir::AffineSymbolExpr>(expression))
    return inputs[dimensions + symbol.getPosition()];
  const auto both = mlir::cast<mlir::AffineBinaryOpExpr>(expression);
  const auto left = value_of(both.getLHS(), inputs, dimensions);
  const auto right = value_of(both.getRHS(), inputs, dimensions);
  if (!left || !right) return std::nullopt;
  if (both.getKind() == mlir::AffineExprKind::Add) return static_cast<lane>(static_cast<std::uint64_t>(*left) + *right);
  if (both.getKind() == mlir::AffineExprKind::Mul) return static_cast<lane>(static_cast<std::uint64_t>(*left) * *right);
  if (*right < 1) return std::nullopt;
  if (both.getKind() == mlir::AffineExprKind::Mod) return llvm::mod(*left, *right);
  return both.getKind() == mlir::AffineExprKind::FloorDiv ? llvm::divideFloorSigned(*left, *right)
                                                          : llvm::divideCeilSigned(*left, *right);
}

/// affine.apply, affine.min and affine.max.
inline void translate_affine(translator& code, mlir::Operation* op) {
  code.emit([map = op->getAttrOfType<mlir::AffineMapAttr>("map").getValue(), from = code.slots_of(op->getOperands()),
             to = code.slot_of(op->getResult(0)), takes_most = op->getName().stripDialect() == "max"](agent& self) {
    const auto inputs = llvm::map_to_vector(from, [&](slot each) { return translator::steering(self[each]); });
    for (const auto& [number, expression] : llvm::enumerate(map.getResults())) {
      const std::optional<lane> value = value_of(expression, inputs, map.getNumDims());
      if (!value) fail("it divides by a number that is not positive");
      if (number == 0 || (*value > self[to]) == takes_most) self[to] = *value;
    }
    return true;
  });
}

/// Gives ops of another dialect the meaning of those that are known. `names` is as "add=arith.addi sub=arith.subi".
inline void add_synonyms(handler_table& handlers, std::string_view dialect, std::string_view names) {
  for (const std::string_view pair : split(names, " ")) {
    const auto sides = split(pair, "=");
    handlers.add(fmt::format("{}.{}", dialect, sides[0]), handlers.ops.at(sides[1]));
  }
}

inline void add_arithmetic(handler_table& handlers) {
  for (const auto& entry : lane_functions()) handlers.add(entry.first(), lanewise(entry.second));
  for (const char* name : {"arith.extsi", "arith.trunci", "arith.extf", "arith.truncf"})
    handlers.add(name, lanewise<1>(keep_number, mark_rule::converts));
  handlers.add("arith.extui", lanewise<1>(keep_bits, mark_rule::converts));
  handlers.add("arith.index_cast", lanewise<1>(keep_number));
  handlers.add("arith.index_castui", lanewise<1>(keep_bits));
  handlers.add("arith.addi", lanewise<2>(add_integers));
  handlers.add("arith.muli", lanewise<2>(multiply_integers, mark_rule::zero_wins));
  handlers.add("arith.andi", lanewise(lane_functions().at("arith.andi"), mark_rule::zero_wins));
  for (const char* name : {"math.fma", "vector.fma"}) handlers.add(name, lanewise(fused_multiply_add));
  handlers.add("arith.constant", translate_constant);
  handlers.add("arith.bitcast", translate_bitcast);
  handlers.add("ub.poison", filled_with(marked(undefined)));
  handlers.add("arith.select", [](translator& code, mlir::Operation* op) {
    if (!mlir::isa<mlir::MemRefType>(op->getResult(0).getType()))
      return lanewise(lane_functions().at("arith.select"), mark_rule::selects)(code, op);
    code.emit([from = code.slots_of(op->getOperands()), to = code.slot_of(op->getResult(0)),
               width = code.width_of(op->getResult(0))](agent& self) {
      std::copy_n(self.at(from[translator::steering(self[from[0]]) != 0 ? 1 : 2]), width, self.at(to));
      return true;
    });
  });
  for (const char* name : {"affine.apply", "affine.min", "affine.max"}) handlers.add(name, translate_affine);
  add_synonyms(handlers, "index",
               "constant=arith.constant add=arith.addi sub=arith.subi mul=arith.muli divs=arith.divsi divu=arith.divui "
               "rems=arith.remsi remu=arith.remui mins=arith.minsi minu=arith.minui maxs=arith.maxsi maxu=arith.maxui "
               "and=arith.andi or=arith.ori xor=arith.xori shl=arith.shli shrs=arith.shrsi shru=arith.shrui "
               "casts=arith.index_cast castu=arith.index_castui");
}

}  // namespace pantile::detail::interpreter
