// Integer tiles and scalars as sums, which tell where addresses are contiguous and where a mask cannot change.
//
//   (broadcast(%m) + iota<M>) * 128 + 2 * iota<N> + 1    is    1 + 128 M + 2 N + 128 * %m
//
// The arithmetic wraps, as the IR's does.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <llvm/ADT/MapVector.h>

namespace pantile::detail {

inline std::optional<std::int64_t> constant_in(mlir::Value value) {
  llvm::APInt number;
  return mlir::matchPattern(value, mlir::m_ConstantInt(&number)) ? std::optional(number.getSExtValue()) : std::nullopt;
}

/// What a view, a broadcast scalar or an index that became an integer comes from. Null for any other value.
inline mlir::Value repeated_source(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  const bool is_from_index =
      mlir::isa_and_present<mlir::arith::IndexCastOp>(op) && mlir::getElementTypeOrSelf(op->getOperand(0)).isIndex();
  return is_from_index || mlir::isa_and_present<broadcast_op, transpose_op>(op) ? op->getOperand(0) : nullptr;
}

class linear_form {
 public:
  /// If it `keeps_indices`, it does not look into the arithmetic that gave a scalar index.
  explicit linear_form(mlir::Value value, bool keeps_indices = false) : keeps_indices_(keeps_indices) { add(value, 1); }

  std::int64_t constant = 0;
  llvm::SmallMapVector<llvm::StringRef, std::int64_t, 4> steps;  ///< The factor of the position along each axis.
  llvm::SmallMapVector<mlir::Value, std::int64_t, 4> terms;      ///< The factors of all else.

  /// Adds `factor` times a value.
  void add(mlir::Value value, std::int64_t factor, int depth = 0) {
    const bool is_kept = depth >= deepest || (keeps_indices_ && value.getType().isIndex());
    mlir::Operation* op = is_kept ? nullptr : value.getDefiningOp();
    const auto factor_in = [&](unsigned operand) {
      return mlir::isa_and_present<mlir::arith::MulIOp>(op) ? constant_in(op->getOperand(operand)) : std::nullopt;
    };
    if (const auto number = constant_in(value)) {
      accumulate(constant, times(factor, *number));
    } else if (const mlir::Value source = repeated_source(value)) {
      add(source, factor, depth);
    } else if (mlir::isa_and_present<iota_op>(op)) {
      accumulate(steps[axes_of(value).front()], factor);
    } else if (mlir::isa_and_present<mlir::arith::AddIOp, mlir::arith::SubIOp>(op)) {
      add(op->getOperand(0), factor, depth + 1);
      add(op->getOperand(1), times(factor, mlir::isa<mlir::arith::SubIOp>(op) ? -1 : 1), depth + 1);
    } else if (factor_in(0) || factor_in(1)) {
      const unsigned known = factor_in(1) ? 1 : 0;
      add(op->getOperand(1 - known), times(factor, factor_in(known).value_or(1)), depth + 1);
    } else {
      accumulate(terms[value], factor);
    }
  }

  /// How much it grows with each position along an axis. Empty if that varies.
  [[nodiscard]] std::optional<std::int64_t> step_along(llvm::StringRef axis) const {
    const auto varies = [&](mlir::Value term) { return is_tile(term) && llvm::is_contained(axes_of(term), axis); };
    return llvm::any_of(llvm::make_first_range(terms), varies) ? std::nullopt : std::optional(steps.lookup(axis));
  }

  /// A power of two that divides all but the constant and the part along `axis`.
  [[nodiscard]] std::int64_t divisor_beside(llvm::StringRef axis) const {
    std::int64_t divisor = plenty;
    for (const auto& [name, step] : steps) divisor = std::gcd(divisor, name == axis ? 0 : step % plenty);
    for (const auto& [term, factor] : terms) divisor = std::gcd(divisor, factor % plenty * divisor_of(term));
    return divisor;
  }

  [[nodiscard]] std::int64_t divisor() const { return std::gcd(divisor_beside(""), constant % plenty); }

  /// Whether the two differ only in their constants.
  [[nodiscard]] bool is_parallel_to(const linear_form& other) const {
    const auto same = [](const auto& mine, const auto& theirs) {
      return mine.size() == theirs.size() &&
             llvm::all_of(mine, [&](const auto& entry) { return theirs.lookup(entry.first) == entry.second; });
    };
    return same(steps, other.steps) && same(terms, other.terms);
  }

 private:
  static constexpr int deepest = 12;
  static constexpr std::int64_t plenty = 1 << 12;

  static std::int64_t times(std::int64_t left, std::int64_t right) {
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(left) * static_cast<std::uint64_t>(right));
  }
  static void accumulate(std::int64_t& sum, std::int64_t part) {
    sum = static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) + static_cast<std::uint64_t>(part));
  }

  static std::int64_t divisor_of(mlir::Value term, int depth = 0) {
    while (const mlir::Value source = repeated_source(term)) term = source;
    if (const auto number = constant_in(term)) return std::gcd(*number % plenty, plenty);
    if (!is_tile(term)) return std::gcd(known_divisor(term), plenty);
    auto product = term.getDefiningOp<mlir::arith::MulIOp>();
    if (!product || depth > largest_rank) return 1;
    return std::gcd(divisor_of(product.getLhs(), depth + 1) * divisor_of(product.getRhs(), depth + 1), plenty);
  }

  bool keeps_indices_;
};

}  // namespace pantile::detail
