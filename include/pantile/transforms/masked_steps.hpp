// Gives a fold an early end where a mask makes all its later steps do nothing.
//
//   pantile.for %n in N carrying(...) {                    pantile.for %n in N carrying(...)
//     %s = arith.select %n <= %m, %scores, %minus_inf  =>      attributes {indices = (m) -> (m + 1), loops = <M>} {
//
// The body is simplified with the mask off, by rules such as max(x, -inf) = x, x - x = 0 and 0 * x = 0. If each
// carried tile then comes back as it was, the steps may be left out. The rules take unknown values to be finite, so an
// infinity under the mask may no longer make a NaN.
#pragma once

#include <pantile/transforms/sample_kernel.hpp>

#include <variant>

namespace pantile::detail {

class masked_step {
 public:
  masked_step(mlir::Value mask, bool outcome) { known_[mask] = outcome ? 1.0 : 0.0; }

  bool does_nothing(for_op loop) {
    return llvm::all_of_zip(loop.getYieldedValues(), loop.getRegionIterArgs(),
                            [&](mlir::Value next, mlir::Value carried) { return simplify(next) == fact(carried); });
  }

 private:
  /// A number throughout, or the same as some value.
  using fact = std::variant<double, mlir::Value>;
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  fact simplify(mlir::Value value) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    mlir::Operation* op = value.getDefiningOp();
    const fact result = op != nullptr && op->getNumRegions() == 0 ? simplify(op).value_or(value) : value;
    return known_[value] = result;
  }

  std::optional<fact> simplify(mlir::Operation* op) {
    if (llvm::APFloat number(0.0); mlir::matchPattern(op, mlir::m_ConstantFloat(&number)))
      return number.convertToDouble();
    if (llvm::APInt number; mlir::matchPattern(op, mlir::m_ConstantInt(&number)))
      return number.roundToDouble(number.getBitWidth() > 1);
    if (auto extent = mlir::dyn_cast<extent_op>(op); extent && extent_of(op, extent.axis()) != dynamic)
      return static_cast<double>(extent_of(op, extent.axis()));
    if (op->getNumOperands() == 0 || mlir::isa<load_op, coordinate_op>(op)) return std::nullopt;
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](mlir::Value each) { return simplify(each); });
    if (mlir::isa<broadcast_op, transpose_op>(op)) return operands[0];
    if (mlir::isa<mma_op>(op))
      return operands[0] == fact(0.0) || operands[1] == fact(0.0) ? std::optional(operands[2]) : std::nullopt;
    if (auto reduction = mlir::dyn_cast<reduce_op>(op)) {
      const bool stays = reduction.kind() != reduce_op::kind_type::ADD || operands[0] == fact(0.0);
      return stays && std::holds_alternative<double>(operands[0]) ? std::optional(operands[0]) : std::nullopt;
    }
    return elementwise(op->getName().stripDialect(), operands);
  }

  static std::optional<fact> elementwise(llvm::StringRef name, llvm::ArrayRef<fact> x) {
    const auto is_number = [](const fact& each) { return std::holds_alternative<double>(each); };
    if (name == "select") return is_number(x[0]) ? std::optional(x[x[0] == fact(0.0) ? 2 : 1]) : std::nullopt;
    if (llvm::all_of(x, is_number)) return of_numbers(name, x);
    if (x.size() != 2) return std::nullopt;
    if (name == "subf" && (x[0] == x[1] || x[1] == fact(0.0))) return x[0] == x[1] ? fact(0.0) : x[0];
    if (name == "subf" && x[0] == fact(-infinity)) return x[0];
    // For each commutative op, the number that leaves its other operand as it is, and the one that decides the result.
    static const llvm::StringMap<std::pair<double, double>> rules{{"addf", {0, -infinity}},
                                                                  {"mulf", {1, 0}},
                                                                  {"maximumf", {-infinity, infinity}},
                                                                  {"minimumf", {infinity, -infinity}}};
    const auto rule = rules.find(name);
    for (const std::size_t side : {0, 1}) {
      if (name == "andi" && x[side] == fact(0.0)) return x[side];
      if (rule != rules.end() && x[side] == fact(rule->second.first)) return x[1 - side];
      if (rule != rules.end() && x[side] == fact(rule->second.second)) return x[side];
    }
    return std::nullopt;
  }

  /// Doubles stand in for floats here. So that no rounding can decide anything, a result of 0, 1 or infinity counts
  /// only if it is an operand itself, or the exponential of 0 or of an infinity.
  static std::optional<fact> of_numbers(llvm::StringRef name, llvm::ArrayRef<fact> x) {
    if (!llvm::is_contained({"addf", "subf", "mulf", "divf", "maximumf", "minimumf", "negf", "exp", "exp2", "sqrt",
                             "extf", "truncf", "sitofp", "index_cast"},
                            name))
      return std::nullopt;
    std::array<double, 3> numbers{};
    for (const auto& [number, each] : llvm::zip(numbers, x)) number = std::get<double>(each);
    const auto inputs = llvm::ArrayRef(numbers).take_front(x.size());
    const double result = sampled_function(name)(numbers);
    constexpr double least = 1e-4;
    const bool is_exact = name.starts_with("exp") ? inputs[0] == 0 || std::isinf(inputs[0])
                          : std::isinf(result) ? llvm::any_of(inputs, [](double each) { return std::isinf(each); })
                                               : llvm::is_contained(inputs, result) && (result == 0 || x.size() == 1);
    const bool is_safe = result == 0 || result == 1 || std::isinf(result) ? is_exact : std::abs(result) > least;
    return is_safe ? std::optional(fact(result)) : std::nullopt;
  }

  llvm::DenseMap<mlir::Value, fact> known_;
};

/// For a comparison of a loop's own position with outer ones: the position from which on its outcome stays the same,
/// and that outcome.
inline std::optional<std::pair<affine_index, bool>> end_of_mask(mlir::arith::CmpIOp test, for_op loop) {
  using enum mlir::arith::CmpIPredicate;
  constexpr std::int64_t small = 1 << 20;
  std::array<affine_index, 2> sides;
  for (auto [side, operand] : llvm::zip(sides, test->getOperands())) {
    mlir::Value source = operand;
    while (is_view(source.getDefiningOp())) source = source.getDefiningOp()->getOperand(0);
    auto position = source.getDefiningOp<coordinate_op>();
    if (position) side = position.index();
    // Such a sum cannot wrap.
    if (side.terms.size() != 1 || side.terms[0].factor != 1 || std::abs(side.constant) > small) return std::nullopt;
  }
  const bool is_swapped = sides[1].terms[0].loop.index == loop.getInductionVar();
  if (is_swapped) std::swap(sides[0], sides[1]);
  auto& [own, end] = sides;
  if (own.terms[0].loop.index != loop.getInductionVar() || !end.terms[0].loop.is_parallel ||
      !llvm::is_contained({slt, sle, sgt, sge}, test.getPredicate()))
    return std::nullopt;
  const bool is_less = llvm::is_contained({slt, sle}, test.getPredicate()) != is_swapped;
  end.constant += (is_less == llvm::is_contained({sle, sge}, test.getPredicate()) ? 1 : 0) - own.constant;
  return std::pair(end, !is_less);
}

inline void end_at_masks(mlir::Operation* root) {
  for (for_op loop : ops_in<for_op>(root)) {
    if (!loop.is_range() || loop.getNumResults() == 0 || loop.is_bounded() || early_end_of(loop) ||
        loop->hasAttr("step") || !ops_in<store_op>(loop).empty())
      continue;
    for (const auto test : loop.getBody()->getOps<mlir::arith::CmpIOp>()) {
      const auto end = end_of_mask(test, loop);
      if (!end || !masked_step(test->getResult(0), end->second).does_nothing(loop)) continue;
      for (const mlir::NamedAttribute& each : write_named_indices(loop.getContext(), end->first))
        loop->setAttr(each.getName(), each.getValue());
      break;
    }
  }
}

}  // namespace pantile::detail
