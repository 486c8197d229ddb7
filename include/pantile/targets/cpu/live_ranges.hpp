// Bounds on the whole numbers that a tile holds at its *live* elements, those inside every loop's extent. The CPU
// computes no others, so a mask that holds for all of these needs no code.
//
//   %k = addi(broadcast(%origin), iota)      0 to 4095, if K is 4096
//   %byte = shrsi %k, 1                      0 to 2047
//   %inside = cmpi ult, %byte, 2048          always 1
#pragma once

#include <pantile/dialect/program.hpp>
#include <pantile/loops/expression.hpp>
#include <pantile/transforms/summarise_work.hpp>

namespace pantile::detail::cpu {

/// The loop whose position a tile holds at each element, if it is just that.
inline loop_index_info position_in(mlir::Value tile) {
  const auto uncast = [](mlir::Value value) {
    value = without_views(value);
    if (auto uniform = value.getDefiningOp<broadcast_op>()) value = uniform.source();
    auto cast = value.getDefiningOp<mlir::arith::IndexCastOp>();
    return cast ? cast.getIn() : mlir::Value();
  };
  auto sum = without_views(tile).getDefiningOp<mlir::arith::AddIOp>();
  for (const unsigned side : {0U, 1U}) {
    const mlir::Value steps = sum ? uncast(sum->getOperand(side)) : nullptr;
    if (!steps || !steps.getDefiningOp<iota_op>()) continue;
    const loop_index_info loop = loop_along(sum, axes_of(steps).front());
    if (loop.index == uncast(sum->getOperand(1 - side))) return loop;
  }
  return {};
}

class live_ranges {
 public:
  struct range {
    std::int64_t least = 0;
    std::int64_t most = 0;
  };

  /// Empty if nothing is known, or if a float may not be whole. A condition counts as 0 or 1.
  [[nodiscard]] std::optional<range> of(mlir::Value value) const {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    std::optional<range> result = derive(value);
    const std::int64_t limit = limit_of(mlir::getElementTypeOrSelf(value));
    if (result && (result->least < -limit - 1 || result->most > limit)) result.reset();
    return known_[value] = result;
  }

  [[nodiscard]] bool is_always(mlir::Value value, std::int64_t number) const {
    const std::optional<range> found = of(value);
    return found && found->least == number && found->most == number;
  }

 private:
  /// A type holds every whole number up to this. The cap keeps products within 64 bits.
  static std::int64_t limit_of(mlir::Type type) {
    unsigned bits = type.isIndex() ? 31 : std::max(type.getIntOrFloatBitWidth() - 1, 1U);
    if (auto real = mlir::dyn_cast<mlir::FloatType>(type)) bits = real.getFPMantissaWidth();
    return (std::int64_t{1} << std::min(bits, 31U)) - 1;
  }

  static range positions_along(mlir::Operation* op, llvm::StringRef axis) {
    return {0, (extent_of(op, axis) == dynamic ? largest_extent : extent_of(op, axis)) - 1};
  }

  static std::optional<range> of_constant(mlir::Value value) {
    if (llvm::APInt whole; mlir::matchPattern(value, mlir::m_ConstantInt(&whole))) {
      const std::int64_t number = whole.getBitWidth() == 1 ? whole.getBoolValue() : whole.getSExtValue();
      return range{number, number};
    }
    llvm::APFloat real(0.0);
    if (!mlir::matchPattern(value, mlir::m_ConstantFloat(&real)) || !real.isInteger() ||
        std::fabs(real.convertToDouble()) > largest_extent)
      return std::nullopt;
    return range{std::llround(real.convertToDouble()), std::llround(real.convertToDouble())};
  }

  [[nodiscard]] std::optional<range> derive(mlir::Value value) const {
    namespace arith = mlir::arith;
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr) {
      mlir::Operation* inner = &value.getParentBlock()->front();
      for (const loop_index_info& loop : loops_around(inner)) {
        if (loop.index == value) return positions_along(inner, loop.axis);
      }
      return std::nullopt;
    }
    if (mlir::isa<arith::ConstantOp>(op)) return of_constant(value);
    if (const loop_index_info loop = position_in(value); loop.index) return positions_along(op, loop.axis);
    if (mlir::isa<broadcast_op, transpose_op, arith::IndexCastOp, arith::TruncIOp, arith::ExtFOp, arith::TruncFOp>(op))
      return mlir::getElementTypeOrSelf(value).isInteger(1) && !is_view(op) ? std::nullopt : of(op->getOperand(0));
    if (mlir::isa<arith::ExtSIOp, arith::ExtUIOp, arith::SIToFPOp, arith::UIToFPOp>(op))
      return widened(op->getOperand(0), mlir::isa<arith::ExtSIOp, arith::SIToFPOp>(op));
    if (auto comparison = mlir::dyn_cast<arith::CmpIOp>(op)) return range{holds(comparison) ? 1 : 0, 1};
    if (auto choice = mlir::dyn_cast<arith::SelectOp>(op))
      return is_always(choice.getCondition(), 1) ? of(choice.getTrueValue()) : std::nullopt;
    return op->getNumOperands() == 2 && op->hasTrait<mlir::OpTrait::Elementwise>() ? of_binary(op) : std::nullopt;
  }

  [[nodiscard]] std::optional<range> widened(mlir::Value source, bool is_signed) const {
    const unsigned bits = mlir::getElementTypeOrSelf(source).getIntOrFloatBitWidth();
    const std::optional<range> own = of(source);
    if (own && (is_signed ? bits > 1 : own->least >= 0)) return own;
    if (bits > 16) return std::nullopt;
    const std::int64_t count = std::int64_t{1} << bits;
    return is_signed ? range{-count / 2, (count / 2) - 1} : range{0, count - 1};
  }

  [[nodiscard]] std::optional<range> of_binary(mlir::Operation* op) const {
    namespace arith = mlir::arith;
    const std::optional<range> a = of(op->getOperand(0));
    const std::optional<range> b = of(op->getOperand(1));
    const bool is_natural = a && b && a->least >= 0 && b->least >= 0;
    if (mlir::isa<arith::AndIOp>(op)) {
      if (a && b && a->least == a->most && b->least == b->most) return range{a->most & b->most, a->most & b->most};
      return b && b->least >= 0 ? std::optional(range{0, b->most}) : std::nullopt;
    }
    if (!a || !b || mlir::getElementTypeOrSelf(op->getResult(0)).isInteger(1)) return std::nullopt;
    if (mlir::isa<arith::AddIOp, arith::AddFOp>(op)) return range{a->least + b->least, a->most + b->most};
    if (mlir::isa<arith::SubIOp, arith::SubFOp>(op)) return range{a->least - b->most, a->most - b->least};
    if (!is_natural) return std::nullopt;
    if (mlir::isa<arith::MulIOp>(op)) return range{a->least * b->least, a->most * b->most};
    if (mlir::isa<arith::XOrIOp>(op))
      return range{0, static_cast<std::int64_t>(llvm::NextPowerOf2(a->most | b->most)) - 1};
    if (mlir::isa<arith::ShRSIOp>(op) && b->most < 32) return range{a->least >> b->most, a->most >> b->least};
    if (mlir::isa<arith::DivUIOp>(op) && b->least > 0) return range{a->least / b->most, a->most / b->least};
    if (mlir::isa<arith::RemUIOp>(op) && b->least > 0) return range{0, std::min(a->most, b->most - 1)};
    return std::nullopt;
  }

  [[nodiscard]] bool holds(mlir::arith::CmpIOp comparison) const {
    using enum mlir::arith::CmpIPredicate;
    const mlir::arith::CmpIPredicate kind = comparison.getPredicate();
    if (mlir::getElementTypeOrSelf(comparison.getLhs()).isInteger(1)) return false;
    if ((kind == slt || kind == ult) && is_below_extent(comparison)) return true;
    const std::optional<range> a = of(comparison.getLhs());
    const std::optional<range> b = of(comparison.getRhs());
    if (!a || !b) return false;
    if (kind == sge) return a->least >= b->most;
    return (kind == slt || (kind == ult && a->least >= 0)) && a->most < b->least;
  }

  /// Whether it compares a loop's position with a dynamic extent that is no shorter than the loop.
  static bool is_below_extent(mlir::arith::CmpIOp comparison) {
    const loop_index_info loop = position_in(comparison.getLhs());
    auto uniform = without_views(comparison.getRhs()).getDefiningOp<broadcast_op>();
    auto cast = uniform ? uniform.source().getDefiningOp<mlir::arith::IndexCastOp>() : nullptr;
    auto extent = cast ? cast.getIn().getDefiningOp<extent_op>() : nullptr;
    return loop.index && extent && is_no_longer(program_of(comparison), loop.axis, extent.axis());
  }

  mutable llvm::DenseMap<mlir::Value, std::optional<range>> known_;
};

}  // namespace pantile::detail::cpu
