// Reads linalg operations, named or generic, by their indexing maps and their bodies alone.
#pragma once

#include <pantile/import/assertions.hpp>
#include <pantile/import/reductions.hpp>

#include <mlir/Dialect/Linalg/IR/Linalg.h>

namespace pantile::detail::importer {

/// Any operation on scalars. `number_of` gives its scalar operands.
inline formula scalar_value(value_table& values, mlir::Operation* op,
                            llvm::function_ref<formula(mlir::Value)> number_of) {
  graph& all = values.all;
  const llvm::StringRef name = op->getName().getStringRef();
  const auto numbers = [&](mlir::ValueRange operands) {
    formulas result;
    for (const mlir::Value each : operands) result.push_back(number_of(each));
    return result;
  };
  if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op))
    return constant_view(all, constant.getValue(), constant.getType()).value;
  if (name == "tensor.extract" || name == "memref.load")
    return all.element_at(values[op->getOperand(0)], numbers(op->getOperands().drop_front()));
  if (name == "tensor.dim" || name == "memref.dim") {
    const llvm::ArrayRef<std::int64_t> lengths = dimensions_of(all.where, op->getOperand(0).getType());
    const double given = all.constant_in(number_of(op->getOperand(1))).value_or(-1);
    if (given < 0 || given >= static_cast<double>(lengths.size()))
      refuse_at(all.where, "this asks for no known dimension");
    const auto axis = static_cast<std::size_t>(given);
    if (is_empty(op->getOperand(0)) && lengths[axis] >= 0)
      return all.constant(element::i32, static_cast<double>(lengths[axis]));
    return all.size_value(all.extent(values[op->getOperand(0)].axes[axis]));
  }
  if (name == "affine.apply") {
    const mlir::AffineMap map = op->getAttrOfType<mlir::AffineMapAttr>("map").getValue();
    return affine_value(all, map.getResult(0), numbers(op->getOperands()), map.getNumDims());
  }
  return scalar_op(all, op, numbers(op->getOperands())).translate();
}

/// The body of an operation at one point of its loops. Only what is asked for is translated.
class body_reader {
 public:
  body_reader(value_table& values, mlir::Block& body, variables loops, formulas positions,
              std::function<formula(unsigned)> argument)
      : values_(values),
        body_(body),
        loops_(std::move(loops)),
        positions_(std::move(positions)),
        argument_(std::move(argument)) {}

  formula yielded(unsigned number) { return value_of(body_.getTerminator()->getOperand(number)); }

  formula value_of(mlir::Value wanted) {
    llvm::DenseSet<mlir::Operation*> needed;
    for (llvm::SmallVector<mlir::Value> pending{wanted}; !pending.empty();) {
      mlir::Operation* op = pending.pop_back_val().getDefiningOp();
      if (op != nullptr && op->getBlock() == &body_ && needed.insert(op).second)
        llvm::append_range(pending, op->getOperands());
    }
    llvm::SaveAndRestore outer(values_.all.where);
    for (mlir::Operation& op : body_) {
      if (needed.contains(&op) && !known_.contains(op.getResult(0))) translate(&op, outer.get());
    }
    return known(wanted);
  }

 private:
  /// Back ends follow chains of operations by recursion, so a long one is cut into tensors.
  static constexpr int longest_chain = 64;
  static constexpr int longest_carried_chain = 1024;

  formula known(mlir::Value value) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    if (value.getParentBlock() != &body_) return values_[value].value;
    const formula given = argument_(mlir::cast<mlir::BlockArgument>(value).getArgNumber());
    return known_[value] = given;
  }

  void translate(mlir::Operation* op, place outer) {
    graph& all = values_.all;
    // The body of a named operation has no line of its own.
    if (values_.locate(op->getLoc()).line == 0) all.where = outer;
    if (op->getNumResults() != 1 || mlir::isa<mlir::ShapedType>(op->getResult(0).getType()))
      refuse_operation(all.where, op);
    auto loop = mlir::dyn_cast<mlir::linalg::IndexOp>(op);
    formula value =
        loop ? positions_.at(loop.getDim()) : scalar_value(values_, op, [&](mlir::Value each) { return known(each); });
    if (all.depth_of(value) > longest_chain && !all.uses_carried(value)) value = all.define(loops_, value).value;
    if (all.depth_of(value) > longest_carried_chain)
      refuse_at(all.where, "over {} operations in a row update one accumulator", longest_carried_chain);
    known_[op->getResult(0)] = value;
  }

  value_table& values_;
  mlir::Block& body_;
  variables loops_;
  formulas positions_;
  std::function<formula(unsigned)> argument_;
  llvm::DenseMap<mlir::Value, formula> known_;
};

/// One result of a linalg operation. The loops that its map leaves out are its reduction.
class structured_result {
 public:
  structured_result(value_table& values, mlir::linalg::LinalgOp op, unsigned slot)
      : values_(values), all_(values.all), op_(op), maps_(op.getIndexingMapsArray()), slot_(slot) {}

  view translate() {
    make_loops();
    const view start = values_[op_.getDpsInits()[slot_]];
    variables axes;
    for (const auto [each, axis] : llvm::zip(map_of(slot_).getResults(), start.axes)) {
      const auto loop = mlir::dyn_cast<mlir::AffineDimExpr>(each);
      if (loop && !has(axes, loops_[loop.getPosition()].front())) {
        llvm::append_range(axes, loops_[loop.getPosition()]);
      } else if (!all_.is_unit(all_.extent(axis))) {
        refuse_at(all_.where, "a result's indexing map must name each of its dimensions by a loop of its own");
      }
    }
    const variables every = all_loops();
    variables reduced = every;
    std::erase_if(reduced, [&](variable loop) { return has(axes, loop); });
    is_reduction_ = !all_.without_units(reduced).empty();
    while (true) {
      body_reader body(values_, *op_.getBlock(), every, positions_, [&](unsigned number) { return argument(number); });
      const std::optional<view> result = is_reduction_ ? reduce(body, {all_, axes, reduced, rules_of_body()})
                                                       : define_elementwise(all_, axes, body.yielded(slot_));
      if (result) return reshaped(all_, *result, all_.shape_of(start.axes));
    }
  }

  /// Only what a result depends on is translated, so this sees to the rest of the body. It takes in each assertion, and
  /// refuses any other operation that has an effect.
  void check_effects() {
    assertion_prover assertions(values_);
    for (mlir::Operation& op : *op_.getBlock()) {
      if (mlir::wouldOpBeTriviallyDead(&op) || op.hasTrait<mlir::OpTrait::IsTerminator>()) continue;
      if (!is_assertion(&op)) refuse_operation(values_.locate(op.getLoc()), &op);
      if (loops_.empty()) make_loops();
      body_reader body(values_, *op_.getBlock(), all_loops(), positions_, [&](unsigned number) {
        // Nothing is known of what an output holds while the loops run.
        const mlir::BlockArgument given = op_.getBlock()->getArgument(number);
        const unsigned operand = op_.getMatchingOpOperand(given)->getOperandNumber();
        return operand < op_.getNumDpsInputs()
                   ? element_of_operand(operand)
                   : all_.carried(number, given.getType().isIntOrIndex() && is_wide(given.getType())
                                              ? element::i64
                                              : element_for(all_.where, given.getType()));
      });
      assertions.require(&op, body.value_of(op.getOperand(0)));
    }
    assertions.finish();
  }

 private:
  [[nodiscard]] variables all_loops() const {
    variables every;
    for (const variables& parts : loops_) llvm::append_range(every, parts);
    return every;
  }

  term_rules rules_of_body() {
    namespace arith = mlir::arith;
    term_rules rules{.may_reassociate = true};
    for (mlir::Operation& op : *op_.getBlock()) {
      if (mlir::isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op))
        rules.may_reassociate &= allows(&op, arith::FastMathFlags::reassoc);
      if (!mlir::isa<arith::AddFOp, arith::SubFOp>(op)) continue;
      // Back from what is added to the accumulator, through widenings and signs, to its product.
      if (llvm::none_of(op.getOperands(), [&](mlir::Value each) { return is_accumulator(each); })) continue;
      for (mlir::Value term : op.getOperands()) {
        bool is_shared = !term.hasOneUse();
        while (mlir::isa_and_present<arith::ExtFOp, arith::NegFOp>(term.getDefiningOp())) {
          term = term.getDefiningOp()->getOperand(0);
          is_shared |= !term.hasOneUse();
        }
        rules.has_shared_products |= is_shared && term.getDefiningOp<arith::MulFOp>();
      }
    }
    return rules;
  }

  bool is_accumulator(mlir::Value value) {
    if (auto widening = value.getDefiningOp<mlir::arith::ExtFOp>()) value = widening.getIn();
    return llvm::is_contained(op_.getRegionOutputArgs(), value);
  }

  mlir::AffineMap map_of(unsigned slot) { return maps_[op_.getNumDpsInputs() + slot]; }

  /// A loop that a map divides by a constant is split there, which leaves the map affine in the parts.
  void make_loops() {
    std::vector<std::optional<size>> extents(op_.getNumLoops());
    std::vector<std::set<std::int64_t>> divisors(op_.getNumLoops());
    for (const auto [operand, map] : llvm::zip(op_->getOperands(), maps_)) {
      // The values of other results may be of types that cannot be compiled.
      if (llvm::is_contained(op_.getDpsInits(), operand) && map == map_of(slot_) && operand != op_.getDpsInits()[slot_])
        continue;
      for (const auto [each, axis] : llvm::zip(map.getResults(), values_[operand].axes)) {
        if (const auto loop = mlir::dyn_cast<mlir::AffineDimExpr>(each)) {
          std::optional<size>& extent = extents[loop.getPosition()];
          all_.unify(all_.extent(axis), *(extent = extent.value_or(all_.extent(axis))));
        }
        each.walk([&](mlir::AffineExpr part) { note_divisor(part, divisors); });
      }
    }
    for (const auto [extent, cuts] : llvm::zip(extents, divisors)) {
      if (!extent) refuse_at(all_.where, "no operand gives the size of one of the loops");
      size rest = all_.resolved(*extent);
      std::vector<size> parts;
      std::int64_t taken = 1;
      for (const std::int64_t cut : cuts) {
        if (!rest.is_static() || cut % taken != 0 || rest.value % (cut / taken) != 0) continue;
        parts.insert(parts.begin(), {cut / taken});
        rest.value /= cut / taken;
        taken = cut;
      }
      parts.insert(parts.begin(), rest);
      loops_.push_back(all_.add_axes(parts));
      positions_.push_back(all_.position(all_.flattened(loops_.back())));
    }
  }

  static void note_divisor(mlir::AffineExpr part, std::vector<std::set<std::int64_t>>& divisors) {
    if (part.getKind() != mlir::AffineExprKind::FloorDiv && part.getKind() != mlir::AffineExprKind::Mod) return;
    const auto division = mlir::cast<mlir::AffineBinaryOpExpr>(part);
    const auto divisor = mlir::dyn_cast<mlir::AffineConstantExpr>(division.getRHS());
    for (unsigned loop = 0; divisor && divisor.getValue() > 1 && loop < divisors.size(); ++loop) {
      if (division.getLHS().isFunctionOfDim(loop)) divisors[loop].insert(divisor.getValue());
    }
  }

  formula element_of_operand(unsigned number) {
    formulas positions;
    for (const mlir::AffineExpr each : maps_[number].getResults())
      positions.push_back(affine_value(all_, each, positions_, positions_.size()));
    const view source = values_[op_->getOperand(number)];
    index_list indices;
    for (const formula each : positions) {
      const std::optional<index> known = all_.index_in(each);
      if (!known) return all_.element_at(source, positions);
      indices.push_back(*known);
    }
    if (std::ranges::count_if(indices, [&](const index& each) { return overlaps(each); }) > 2) {
      refuse_at(all_.where, "{} is a convolution in three or more dimensions; only one and two are supported",
                text_of(op_->getName()));
    }
    check_bounds(all_, source, indices);
    return all_.element_at(source, indices);
  }

  [[nodiscard]] bool overlaps(const index& position) const {
    return std::ranges::count_if(loops_, [&](const variables& parts) {
             return std::ranges::any_of(parts, [&](variable part) { return position.terms.contains(part); });
           }) > 1;
  }

  formula argument(unsigned number) {
    const unsigned operand = op_.getMatchingOpOperand(op_.getBlock()->getArgument(number))->getOperandNumber();
    if (!is_reduction_ || operand < op_.getNumDpsInputs()) return element_of_operand(operand);
    const unsigned slot = operand - op_.getNumDpsInputs();
    if (map_of(slot) != map_of(slot_)) refuse_at(all_.where, "accumulators that use each other need one indexing map");
    carried_.push_back(slot);
    return all_.carried(slot, carried_type(slot));
  }

  element carried_type(unsigned slot) {
    return wide_slots_.contains(slot) ? element::i64 : element_for(all_.where, op_.getDpsInits()[slot].getType());
  }

  /// Empty if it finds that a value which it carried in 32 bits needs 64. The body must then be read again.
  std::optional<view> reduce(body_reader& body, reduction_builder builder) {
    const element type = carried_type(slot_);
    std::map<std::int64_t, formula> starts;
    std::map<std::int64_t, formula> steps;
    for (carried_ = {slot_}; !carried_.empty();) {
      const unsigned slot = carried_.pop_back_val();
      starts[slot] = element_of_operand(op_.getNumDpsInputs() + slot);
      steps[slot] = body.yielded(slot);
      const auto is_long = [&](formula each) {
        return all_[each].type == element::i64 || (all_.constant_in(each) && all_.may_wrap(each));
      };
      if (is_wide(mlir::getElementTypeOrSelf(op_.getDpsInits()[slot])) &&
          (is_long(starts[slot]) || is_long(steps[slot])) && wide_slots_.insert(slot).second)
        return std::nullopt;
      for (formula* each : {&starts[slot], &steps[slot]})
        *each = wide_slots_.contains(slot) ? all_.convert(*each, element::i64) : *each;
    }
    // With a number to start from, skipping NaNs is the same as putting the identity in their place.
    mlir::Operation* last = op_.getBlock()->getTerminator()->getOperand(slot_).getDefiningOp();
    const std::optional<double> start = all_.constant_in(starts[slot_]);
    if (mlir::isa_and_nonnull<mlir::arith::MaxNumFOp, mlir::arith::MinNumFOp>(last) && start && !std::isnan(*start)) {
      const bool is_maximum = mlir::isa<mlir::arith::MaxNumFOp>(last);
      for (const unsigned side : {0U, 1U}) {
        const scalar term(all_, body.value_of(last->getOperand(side)));
        if (all_.uses_carried(term.value()) || body.value_of(last->getOperand(1 - side)) != all_.carried(slot_, type))
          continue;
        const scalar number = functions::is_nan(term).choose(*start, term);
        return builder.combined(is_maximum ? operation::maximum : operation::minimum, number.value(), starts[slot_],
                                type);
      }
    }
    return builder.build(slot_, starts, steps, type);
  }

  value_table& values_;
  graph& all_;
  mlir::linalg::LinalgOp op_;
  llvm::SmallVector<mlir::AffineMap> maps_;
  unsigned slot_;
  std::vector<variables> loops_;
  formulas positions_;
  bool is_reduction_ = false;
  llvm::SmallVector<unsigned> carried_;
  std::set<unsigned> wide_slots_;
};

}  // namespace pantile::detail::importer
