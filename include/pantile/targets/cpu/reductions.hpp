// The loops of a reduction. Each starts from the identity of its kind, so every lane may start from it.
#pragma once

#include <pantile/targets/cpu/nests.hpp>

namespace pantile::detail::cpu {

/// Reduces along the lanes. Several registers are combined with each other first, so that a step does not wait for the
/// one before.
///
/// x86's own maximum drops a NaN, and mending that at every step would cost three more instructions. So a NaN is looked
/// for in two registers at once.
class row_reduction {
 public:
  using term_source = llvm::function_ref<mlir::Value(const position&)>;

  row_reduction(kernel_frame& frame, reduce_op reduction)
      : frame_(frame),
        ops_(frame.ops),
        reduction_(reduction),
        kind_(reduction.kind()),
        is_maximum_(kind_ == reduce_op::kind_type::MAXIMUMF),
        is_extreme_(is_maximum_ || kind_ == reduce_op::kind_type::MINIMUMF) {}

  /// `term` computes a register from `inputs`. `cost` is its number of instructions, roughly.
  void emit(llvm::ArrayRef<mlir::Value> inputs, int cost, term_source term) {
    const tile_buffer& result = frame_.storage.buffer_of(reduction_.value());
    for_each_element(frame_, result.axes, [&](const position& kept) {
      const position row = kept.across(reduction_.axis(), frame_.isa.lanes);
      with_hoisted(frame_, inputs, row, [&] {
        const mlir::Value totals = reduce(row, cost < loops::fusion_plan::costly, term);
        evaluator(frame_, kept).write(result, frame_.combine_lanes(kind_, totals));
      });
    });
  }

 private:
  using predicate = mlir::arith::CmpFPredicate;

  mlir::Value reduce(const position& row, bool is_cheap, term_source term) {
    constexpr int together = 4;
    const int step = together * row.lanes;
    const mlir::Value identity = evaluator(frame_, row)(reduction_.start());
    registers totals{identity};
    const scalar end = frame_.live(row.along);
    const scalar whole =
        is_cheap && frame_.storage.size_of(row.along) >= 2 * step ? end / step * step : frame_.number(0);
    totals = frame_.fold(frame_.number(0), whole, step, totals, [&](scalar first, const registers& sums) {
      registers terms;
      for (int part = 0; part < together; ++part) terms.push_back(term(row.at(row.along, first + (part * row.lanes))));
      return add(sums, terms);
    });
    return frame_.sweep(row, whole, end, totals, [&](const position& where, const registers& sums) {
      const mlir::Value next = term(where);
      return add(sums, {where.mask ? select(where.mask, next, identity) : next});
    })[0];
  }

  mlir::Value select(mlir::Value condition, mlir::Value chosen, mlir::Value otherwise) {
    return mlir::arith::SelectOp::create(ops_, condition, chosen, otherwise);
  }
  mlir::Value compare(predicate kind, mlir::Value one, mlir::Value other) {
    return mlir::arith::CmpFOp::create(ops_, kind, one, other);
  }

  /// For a maximum or a minimum it gives `other` if either is a NaN.
  mlir::Value combine(mlir::Value one, mlir::Value other) {
    if (!is_extreme_) return frame_.combine(kind_, one, other);
    return select(compare(is_maximum_ ? predicate::OGT : predicate::OLT, one, other), one, other);
  }

  mlir::Value combine(llvm::ArrayRef<mlir::Value> terms) {
    if (terms.size() == 1) return terms[0];
    const mlir::Value low = combine(terms.take_front(terms.size() / 2));
    return combine(low, combine(terms.drop_front(terms.size() / 2)));
  }

  registers add(registers totals, const registers& terms) {
    totals[0] = combine(combine(terms), totals[0]);
    if (!is_extreme_) return totals;
    mlir::Value are_numbers;
    for (std::size_t next = 0; next < terms.size(); next += 2)
      are_numbers = frame_.both(are_numbers, compare(predicate::ORD, terms[next], terms[(next + 1) % terms.size()]));
    const mlir::Value nan =
        mlir::arith::ConstantOp::create(ops_, ops_.getF32FloatAttr(std::numeric_limits<float>::quiet_NaN()));
    return {select(are_numbers, totals[0], frame_.splat(nan, frame_.isa.lanes))};
  }

  kernel_frame& frame_;
  op_builder& ops_;
  reduce_op reduction_;
  reduce_op::kind_type kind_;
  bool is_maximum_;
  bool is_extreme_;
};

inline void emit_reduction(kernel_frame& frame, reduce_op reduction) {
  const mlir::Value source = reduction.source();
  const axis_id reduced = reduction.axis();
  const auto term = [&](const position& where) { return evaluator(frame, where)(source); };
  if (frame.storage.fastest_axis(source) == reduced) {
    const auto streamed_term = [&](const position& where) {
      prefetch_next_rows(frame, source, where, false);
      return term(where);
    };
    row_reduction(frame, reduction)
        .emit(source, frame.storage.fusion.cost(frame.storage.source_of(source), axes_in(source).size()),
              streamed_term);
    return;
  }
  const tile_buffer& result = frame.storage.buffer_of(reduction.value());
  for_each_vector(frame, result.axes, result.innermost(), [&](const position& kept) {
    evaluator value_of(frame, kept);
    value_of.write(result, loops::emit_reduction(frame.ops, reduction.kind(), {reduced, frame.live(reduced)}, kept,
                                                 value_of(reduction.start()), term));
  });
}

/// A later reduction of nothing but a kept tile, along that tile's lanes. It can run in the loops that keep the tile,
/// since its own buffer is used by nothing before it. Null if there is none.
inline reduce_op reduction_of_kept(const storage_plan& storage, mlir::Operation* nest) {
  if (nest->getNumResults() != 1) return nullptr;
  const mlir::Value tile = nest->getResult(0);
  for (const loops::fusion_plan::read& each : storage.fusion.reads_of(tile)) {
    auto reduction = mlir::dyn_cast<reduce_op>(each.nest);
    if (reduction && reduction->getBlock() == nest->getBlock() && storage.source_of(reduction.source()) == tile &&
        reduction.axis() == storage.buffer_of(tile).innermost() && !storage.fusion.is_leaf(reduction.start()))
      return reduction;
  }
  return nullptr;
}

inline void emit_kept_and_reduced(kernel_frame& frame, mlir::Operation* nest, reduce_op reduction) {
  row_reduction(frame, reduction)
      .emit(loops::tile_operands(nest), loops::fusion_plan::costly, [&](const position& where) {
        evaluator value_of(frame, where);
        const mlir::Value value = value_of.compute(nest);
        value_of.write(frame.storage.buffer_of(nest->getResult(0)), value);
        return value;
      });
}

}  // namespace pantile::detail::cpu
