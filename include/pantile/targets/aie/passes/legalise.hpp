// aie-legalise: rewrites a core's code until it holds only the ops of legal_ops.hpp.
//
//   %e = math.exp %x : vector<16xf32>                  %e = func.call @exp_16xf32(%x)
//   %h = arith.shrui %i, %four : vector<16xi32>   =>   %0 = arith.andi %i, %all_but_four_bits
//                                                      %1 = arith.shrsi %0, %four
//                                                      %h = arith.andi %1, %low_28_bits
//
// An expansion may use ops that need expanding in turn. Narrow integers and booleans are computed in i32, and halves in
// f32. What has no vector form at all is computed a lane at a time. Users are rewritten before what they use, so each
// rule sees its operands as they were written.
#pragma once

#include <pantile/targets/aie/float_expansions.hpp>
#include <pantile/targets/aie/routines.hpp>
#include <pantile/transforms/expand_math.hpp>

namespace pantile::detail::aie {

class legaliser {
 public:
  legaliser(mlir::func::FuncOp function, const machine& device)
      : function_(function), device_(device), owner_{builder_before(function), software_math} {
    for (mlir::Operation* op : ops_in(function)) {
      extremes_ += mlir::isa<mlir::arith::MaximumFOp, mlir::arith::MinimumFOp>(op) ? 1 : 0;
      // Only a core that multiplies bf16 matrices is sure to be set to round to the nearest even.
      rounds_to_even_ |= mlir::isa<matmul_op, matmul_aie2p_op, mlir::vector::ContractionOp>(op) &&
                         mlir::getElementTypeOrSelf(op->getOperand(0)).isBF16();
    }
  }

  void run() {
    rewrite_block(function_.front());
    // With every rule applied, this only drops the fast-math flags.
    expand_math(function_, software_math);
    for (auto lane : ops_in<mlir::vector::ExtractOp>(function_)) {
      auto parts = lane.getSource().getDefiningOp<mlir::vector::FromElementsOp>();
      if (parts && !lane.hasDynamicPosition()) replace(lane, parts.getOperand(lane.getStaticPosition().back()));
    }
    erase_dead_ops(function_);
    for (auto sum : ops_in<mlir::arith::AddIOp>(function_)) subtract_negated_products(sum);
  }

 private:
  using value = soft_math::value;
  using result = std::optional<value>;

  static mlir::Type element_of(mlir::Value any) { return mlir::getElementTypeOrSelf(any); }
  static bool is_narrow(mlir::Value any) { return element_of(any).isInteger() && bits_of(any) < 32; }
  static bool is_half(mlir::Value any) { return element_of(any).isF16() || element_of(any).isBF16(); }
  static unsigned bits_of(mlir::Value any) { return element_of(any).getIntOrFloatBitWidth(); }

  value operand(mlir::Operation* op, unsigned number) { return {owner_, op->getOperand(number)}; }
  mlir::Type i32() { return owner_.ops.getI32Type(); }

  static mlir::Type shaped_like(mlir::Value model, mlir::Type element) {
    return is_tile(model) ? mlir::Type(vector_type_of(model).clone(element)) : element;
  }

  template <class Op>
  value convert(const value& x, mlir::Type element) {
    if (element_of(x.get()) == element) return x;
    return {owner_, owner_.ops.createOrFold<Op>(shaped_like(x.get(), element), x.get())};
  }

  value extend(const value& x, bool is_signed) {
    return is_signed ? convert<mlir::arith::ExtSIOp>(x, i32()) : convert<mlir::arith::ExtUIOp>(x, i32());
  }

  value splat(mlir::Value model, const value& x) {
    return x.make<mlir::vector::BroadcastOp>(shaped_like(model, x.get().getType()), x.get());
  }

  /// The same op on other operands, giving other elements.
  value redo(mlir::Operation* op, mlir::ValueRange operands, mlir::Type element) {
    mlir::Operation* copy = owner_.ops.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(shaped_like(operands.back(), element));
    return {owner_, copy->getResult(0)};
  }

  void rewrite_block(mlir::Block& block) {
    for (mlir::Operation* op = block.empty() ? nullptr : &block.back(); op != nullptr;) {
      for (mlir::Region& region : op->getRegions()) {
        for (mlir::Block& inner : region) rewrite_block(inner);
      }
      owner_.ops.setInsertionPoint(op);
      owner_.ops.setLoc(op->getLoc());
      const bool is_dead = mlir::isOpTriviallyDead(op);
      const result better = is_dead ? std::nullopt : rewrite(op);
      mlir::Operation* const done = std::exchange(op, op->getPrevNode());
      if (better) done->getResult(0).replaceAllUsesWith(better->get());
      if (better || is_dead) done->erase();
    }
  }

  /// Nothing if the op can stay.
  result rewrite(mlir::Operation* op) {
    if (op->getNumResults() != 1) return std::nullopt;
    if (mlir::isa<mlir::vector::ReductionOp>(op)) return rewrite_reduction(mlir::cast<mlir::vector::ReductionOp>(op));
    if (mlir::isa<mlir::arith::ConstantOp, mlir::vector::BroadcastOp, mlir::vector::FromElementsOp>(op))
      return rewrite_vector_of_scalars(op);
    if (!op->hasTrait<mlir::OpTrait::Elementwise>() || is_exact_as_it_is(op)) return std::nullopt;
    if (is_tile(op->getResult(0)) &&
        vector_type_of(op->getResult(0)).getShape() != llvm::ArrayRef<std::int64_t>{vector_lanes})
      refuse_op(op, "{}", obstacle_to(op, device_.is_npu2));
    for (const auto rule : {&legaliser::rewrite_integer_cast, &legaliser::rewrite_half, &legaliser::rewrite_narrow,
                            &legaliser::rewrite_integer, &legaliser::rewrite_float}) {
      if (const result found = (this->*rule)(op)) return found;
    }
    if (!is_tile(op->getResult(0))) refuse_op(op, "{}", obstacle_to(op, device_.is_npu2));
    return in_routine(op, [&] { return lane_by_lane(op); });
  }

  /// Some listed ops saturate or round, and so can stay only on some operands.
  bool is_exact_as_it_is(mlir::Operation* op) {
    namespace arith = mlir::arith;
    if (!is_listed(op, device_.is_npu2)) return false;
    const mlir::Value outcome = op->getResult(0);
    if (mlir::isa<arith::MulIOp>(op))
      return !is_tile(outcome) || expansion::is_small_product(operand(op, 0), operand(op, 1));
    if (mlir::isa<arith::ShRSIOp>(op) && element_of(outcome).isInteger(32)) {
      const auto count = constant_in(op->getOperand(1));
      return is_tile(outcome) && count && expansion::has_cleared_bits(op->getOperand(0), *count & 31);
    }
    if (mlir::isa<arith::TruncFOp>(op) && element_of(outcome).isBF16()) {
      auto cast = op->getOperand(0).getDefiningOp<arith::BitcastOp>();
      return rounds_to_even_ || (cast && expansion::has_cleared_bits(cast.getIn(), 16));
    }
    if (mlir::isa<arith::ExtSIOp>(op) && is_tile(outcome) && op->getOperand(0).getDefiningOp<arith::TruncIOp>())
      return false;
    return exception_for(op, device_.is_npu2) == nullptr;
  }

  /// A call, or in the op's own routine the expansion.
  value in_routine(mlir::Operation* op, llvm::function_ref<value()> expand) {
    const std::string name = routine_name(op);
    if (function_.getName() == name || element_of(op->getResult(0)).isInteger(1)) return expand();
    auto routine = function_->getParentOfType<mlir::ModuleOp>().lookupSymbol<mlir::func::FuncOp>(name);
    if (!routine) legaliser(routine = outline(op), device_).run();
    if (!llvm::equal(routine.getArgumentTypes(), op->getOperandTypes()) || !routine.isPrivate())
      refuse_op(routine, "the name @{} is needed for a routine", name);
    return operand(op, 0).make<mlir::func::CallOp>(routine, op->getOperands());
  }

  value lane_by_lane(mlir::Operation* op) {
    llvm::SmallVector<mlir::Value> lanes;
    for (std::int64_t lane = 0; lane < vector_lanes; ++lane) {
      const auto operands = llvm::map_to_vector(op->getOperands(), [&](mlir::Value each) {
        return owner_.ops.createOrFold<mlir::vector::ExtractOp>(each, lane);
      });
      lanes.push_back(redo(op, operands, element_of(op->getResult(0))).get());
    }
    return {owner_, mlir::vector::FromElementsOp::create(owner_.ops, op->getResult(0).getType(), lanes)};
  }

  result rewrite_reduction(mlir::vector::ReductionOp op) {
    using enum mlir::vector::CombiningKind;
    if ((op.getKind() != MAXIMUMF && op.getKind() != MINIMUMF) || op.getAcc() || !op.getType().isF32())
      return std::nullopt;
    return expansion::extreme_lane(operand(op, 0), op.getKind() == MAXIMUMF);
  }

  /// Only a comparison can make a vector of booleans, and a broadcast needs 256 bits.
  result rewrite_vector_of_scalars(mlir::Operation* op) {
    const mlir::Value whole = op->getResult(0);
    if (!is_tile(whole) || !is_narrow(whole) || llvm::any_of(op->getOperands(), is_tile)) return std::nullopt;
    auto scalars = llvm::to_vector(op->getOperands());
    if (bits_of(whole) == 1 && scalars.empty()) {
      const auto constant = constant_in(whole);
      if (!constant) return std::nullopt;
      scalars.push_back(integer_constant(owner_.ops, element_of(whole), *constant));
    }
    if (bits_of(whole) == 1) {
      for (mlir::Value& each : scalars) each = extend({owner_, each}, false).get();
      const value first(owner_, scalars.front());
      return (scalars.size() == 1 ? splat(whole, first)
                                  : first.make<mlir::vector::FromElementsOp>(shaped_like(whole, i32()), scalars))
          .differs(0);
    }
    if (!mlir::isa<mlir::vector::BroadcastOp>(op) || exception_for(op, device_.is_npu2) == nullptr) return std::nullopt;
    scalars.resize(vector_type_of(whole).getNumElements(), scalars.front());
    return operand(op, 0).make<mlir::vector::FromElementsOp>(whole.getType(), scalars);
  }

  result rewrite_integer_cast(mlir::Operation* op) {
    namespace arith = mlir::arith;
    if (!mlir::isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op)) return std::nullopt;
    const value x = operand(op, 0);
    const unsigned from = bits_of(x.get());
    const unsigned to = bits_of(op->getResult(0));
    const bool is_signed = mlir::isa<arith::ExtSIOp>(op);
    if (std::max(from, to) > 32) return std::nullopt;
    if (std::max(from, to) < 32) {
      const value wide = is_signed ? x.make<arith::ExtSIOp>(shaped_like(x.get(), i32()), x.get())
                                   : x.make<arith::ExtUIOp>(shaped_like(x.get(), i32()), x.get());
      return x.make<arith::TruncIOp>(op->getResult(0).getType(), wide.get());
    }
    if (to == 1) return (x & 1).differs(0);
    // srs saturates, so it is given only what fits.
    if (to == 16) {
      const mlir::Value fitting = expansion::low_bits(x, 16, true).get();
      const std::array operands{fitting, integer_constant(owner_.ops, i32(), 0)};
      return value(owner_, shift_round_op::create(owner_.ops, op->getResult(0).getType(), operands).value());
    }
    if (to == 8) return lane_by_lane(op);
    if (auto cut = x.get().getDefiningOp<arith::TruncIOp>(); cut && bits_of(cut.getIn()) == 32)
      return expansion::low_bits({owner_, cut.getIn()}, from, is_signed);
    if (auto same = x.get().getDefiningOp<mlir::vector::BroadcastOp>())
      return splat(x.get(), extend({owner_, same.getSource()}, is_signed));
    if (from == 1) return x.choose(value(is_signed ? -1 : 1).like({owner_, op->getResult(0)}), 0);
    return from == 16 ? extend(x, true) & 0xffff : lane_by_lane(op);
  }

  result rewrite_half(mlir::Operation* op) {
    namespace arith = mlir::arith;
    const mlir::Value outcome = op->getResult(0);
    if (!is_half(outcome) && llvm::none_of(op->getOperands(), is_half)) return std::nullopt;
    const mlir::Type f32 = owner_.ops.getF32Type();
    const value x = operand(op, 0);
    const auto half_from = [&](const value& bits) {
      return convert<arith::BitcastOp>(convert<arith::TruncIOp>(bits, owner_.ops.getI16Type()), element_of(outcome));
    };
    if (mlir::isa<arith::SelectOp>(op))
      return convert<arith::BitcastOp>(x.choose(operand(op, 1).bits(), operand(op, 2).bits()), element_of(outcome));
    if (mlir::isa<arith::ExtFOp>(op) && element_of(outcome).isF32())
      return in_routine(op, [&] { return expansion::f16_to_f32(extend(x.bits(), true)); });
    if (mlir::isa<arith::TruncFOp>(op) && element_of(x.get()).isF32()) {
      if (element_of(outcome).isF16()) return in_routine(op, [&] { return half_from(expansion::f32_to_f16(x)); });
      const value rounded = expansion::round_to_bf16(x);
      return is_tile(outcome) ? redo(op, rounded.as_float().get(), element_of(outcome)) : half_from(rounded >> 16);
    }
    if (mlir::isa<arith::TruncFOp>(op)) refuse_op(op, "a core cannot round f64 to a half in one step");
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](mlir::Value each) -> mlir::Value {
      return is_half(each) ? arith::ExtFOp::create(owner_.ops, shaped_like(each, f32), each) : each;
    });
    if (!is_half(outcome)) return redo(op, operands, element_of(outcome));
    return convert<arith::TruncFOp>(redo(op, operands, f32), element_of(outcome));
  }

  result rewrite_narrow(mlir::Operation* op) {
    namespace arith = mlir::arith;
    const mlir::Value outcome = op->getResult(0);
    if (!is_tile(outcome) || !is_narrow(op->getOperands().back())) return std::nullopt;
    auto comparison = mlir::dyn_cast<arith::CmpIOp>(op);
    const bool is_unsigned = comparison ? comparison.getPredicate() >= arith::CmpIPredicate::ult
                                        : mlir::isa<arith::ShRUIOp, arith::DivUIOp, arith::RemUIOp, arith::MinUIOp,
                                                    arith::MaxUIOp, arith::UIToFPOp>(op);
    auto operands = llvm::to_vector(op->getOperands());
    for (mlir::Value& each : llvm::drop_begin(operands, mlir::isa<arith::SelectOp>(op) ? 1 : 0))
      each = extend({owner_, each}, !is_unsigned).get();
    if (comparison || !is_narrow(outcome)) return redo(op, operands, element_of(outcome));
    return convert<arith::TruncIOp>(redo(op, operands, i32()), element_of(outcome));
  }

  template <class ShiftOp>
  value rewrite_shift(mlir::Operation* op) {
    const value x = operand(op, 0);
    const auto count = constant_in(op->getOperand(1));
    if (!count) return in_routine(op, [&] { return expansion::barrel_shift<ShiftOp>(x, operand(op, 1)); });
    return std::same_as<ShiftOp, mlir::arith::ShLIOp>
               ? expansion::shift_left(x, *count & 31)
               : expansion::shift_right(x, *count & 31, std::same_as<ShiftOp, mlir::arith::ShRSIOp>);
  }

  result rewrite_integer(mlir::Operation* op) {
    namespace arith = mlir::arith;
    if (!element_of(op->getOperands().back()).isInteger(32)) return std::nullopt;
    const value a = operand(op, 0);
    const value b(owner_, op->getOperands().back());
    if (!is_tile(a.get()))
      return mlir::isa<arith::ShRSIOp>(op) ? result(expansion::scalar_shift_right(a, b)) : std::nullopt;
    if (mlir::isa<arith::ShLIOp>(op)) return rewrite_shift<arith::ShLIOp>(op);
    if (mlir::isa<arith::ShRUIOp>(op)) return rewrite_shift<arith::ShRUIOp>(op);
    if (mlir::isa<arith::ShRSIOp>(op)) return rewrite_shift<arith::ShRSIOp>(op);
    if (mlir::isa<mlir::math::AbsIOp>(op)) return expansion::larger(a, 0 - a);
    if (mlir::isa<arith::XOrIOp>(op)) {
      const value either = a | b;
      return either - (a & b);
    }
    if (mlir::isa<arith::MinUIOp, arith::MaxUIOp>(op)) {
      const auto order = mlir::isa<arith::MinUIOp>(op) ? arith::CmpIPredicate::ult : arith::CmpIPredicate::ugt;
      return a.make<arith::CmpIOp>(order, a.get(), b.get()).choose(a, b);
    }
    if (mlir::isa<arith::SIToFPOp, arith::UIToFPOp>(op) && element_of(op->getResult(0)).isF32())
      return expansion::integer_to_f32(a, mlir::isa<arith::SIToFPOp>(op));
    if (!mlir::isa<arith::MulIOp>(op)) return std::nullopt;
    if (expansion::value_range(a).is_within(0, 0xffff) && expansion::value_range(b).is_within(0, 0xffff))
      return expansion::multiply_halves(a, b);
    return in_routine(op, [&] { return expansion::wrapping_multiply(a, b); });
  }

  result rewrite_float(mlir::Operation* op) {
    namespace arith = mlir::arith;
    if (!element_of(op->getOperands().back()).isF32()) return std::nullopt;
    const value a = operand(op, 0);
    const value b(owner_, op->getOperands().back());
    if (mlir::isa<arith::SelectOp>(op)) {
      const value chosen = operand(op, 1).bits();
      return a.choose(chosen, b.bits()).as_float();
    }
    if (mlir::isa<arith::NegFOp>(op)) return (a.bits() + expansion::sign_mask).as_float();
    if (mlir::isa<mlir::math::AbsFOp>(op)) return expansion::magnitude_of(a).as_float();
    if (auto comparison = mlir::dyn_cast<arith::CmpFOp>(op)) return expansion::compare(comparison.getPredicate(), a, b);
    if (mlir::isa<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(op)) {
      const auto expand = [&] {
        return expansion::extreme(a, b, mlir::isa<arith::MaximumFOp, arith::MaxNumFOp>(op),
                                  mlir::isa<arith::MaximumFOp, arith::MinimumFOp>(op));
      };
      return extremes_ > 2 ? in_routine(op, expand) : expand();
    }
    if (mlir::isa<arith::MulFOp>(op)) return rewrite_product(op);
    if (mlir::isa<arith::DivFOp>(op))
      return is_tile(a.get()) ? in_routine(op, [&] { return expansion::divide(owner_, a, b); }) : -1 / -b;
    // The expansions of these need 64 bits, which only scalars have.
    const bool is_scalar_only = mlir::isa<mlir::math::FmaOp, mlir::math::SinOp, mlir::math::CosOp>(op);
    if (!mlir::isa<mlir::math::MathDialect>(op->getDialect()) || (is_scalar_only && is_tile(a.get())))
      return std::nullopt;
    return in_routine(op, [&] {
      const result expanded = soft_math::expanded(owner_, op);
      if (!expanded) refuse_op(op, "{}", obstacle_to(op, device_.is_npu2));
      return *expanded;
    });
  }

  /// One instruction multiplies two vectors that were bf16, and mlir-aie must see them extended just before.
  value rewrite_product(mlir::Operation* op) {
    const auto source_of = [](mlir::Value factor) {
      auto same = factor.getDefiningOp<mlir::vector::BroadcastOp>();
      return same ? same.getSource() : factor;
    };
    if (!llvm::all_of(llvm::map_range(op->getOperands(), source_of), is_extended_bf16))
      return in_routine(op, [&] { return expansion::multiply(operand(op, 0), operand(op, 1)); });
    const mlir::Type f32 = owner_.ops.getF32Type();
    const auto extended = [&](mlir::Value factor) {
      if (source_of(factor) == factor) return factor;
      return convert<mlir::arith::ExtFOp>(splat(factor, operand(source_of(factor).getDefiningOp(), 0)), f32).get();
    };
    return redo(op, llvm::map_to_vector(op->getOperands(), extended), f32);
  }

  /// mlir-aie leaves a vector product that feeds an addition to Peano, so x + a * b becomes x - a * -b.
  void subtract_negated_products(mlir::arith::AddIOp sum) {
    const auto is_product = [](mlir::Value term) { return term.getDefiningOp<mlir::arith::MulIOp>() != nullptr; };
    if (!is_tile(sum) || llvm::none_of(sum.getOperands(), is_product)) return;
    owner_.ops.setInsertionPoint(sum);
    owner_.ops.setLoc(sum.getLoc());
    const llvm::SmallSetVector<mlir::Value, 2> terms(sum->operand_begin(), sum->operand_end());
    value total = 0;
    for (const mlir::Value term : sum.getOperands()) total = is_product(term) ? total : value(owner_, term);
    for (const mlir::Value term : llvm::make_filter_range(sum.getOperands(), is_product)) {
      const value negated = 0 - operand(term.getDefiningOp(), 1);
      total = total - (operand(term.getDefiningOp(), 0) * negated);
    }
    replace(sum, total.get());
    for (const mlir::Value term : terms) {
      if (is_product(term) && term.use_empty()) term.getDefiningOp()->erase();
    }
  }

  mlir::func::FuncOp function_;
  machine device_;
  soft_math::context owner_;
  bool rounds_to_even_ = false;
  int extremes_ = 0;  ///< Maxima and minima. One or two, as in an activation, are not worth a call.
};

inline void legalise(mlir::func::FuncOp function, const machine& device) {
  for (const local_write_op write : ops_in<local_write_op>(function))
    refuse_op(write, "aie-vectorise must come before aie-legalise");
  if (!function.isExternal()) legaliser(function, device).run();
}

}  // namespace pantile::detail::aie
