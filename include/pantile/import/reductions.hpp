// Turns "for each step, carried = f(carried, ...)" into a tensor. A sum, minimum or maximum is pulled apart from its
// starting value, so an accumulator seeded with a bias has the main loop of one that starts at zero.
#pragma once

#include <pantile/import/online_softmax.hpp>
#include <pantile/import/unfolding.hpp>

namespace pantile::detail::importer {

/// What the body of a reduction lets a sum do with its terms.
struct term_rules {
  bool has_shared_products = false;  ///< Something besides the sum sees a product, so it is rounded as written.
  bool may_reassociate = false;      ///< Every float operation has the flag `reassoc`.
  bool is_of_attention = false;      ///< The file has one op for it all, and so does not say where weights are rounded.
};

class reduction_builder {
 public:
  reduction_builder(graph& all, variables axes, variables loops, term_rules rules = {})
      : all_(all), axes_(std::move(axes)), loops_(all.without_units(std::move(loops))), rules_(rules) {}

  /// The final value of `slot`. `starts` and `steps` cover the slots that it depends on.
  view build(std::int64_t slot, const std::map<std::int64_t, formula>& starts,
             const std::map<std::int64_t, formula>& steps, element type) {
    if (const auto [combiner, term] = split(steps.at(slot), slot, type); combiner)
      return combined(*combiner, term, starts.at(slot), type);
    if (const std::optional<view> quantified = any_or_all(steps.at(slot), slot, starts.at(slot))) return *quantified;
    std::vector<std::int64_t> order{slot};
    for (const auto& step : steps) {
      if (step.first != slot) order.push_back(step.first);
    }
    reduction ordered{.loops = loops_};
    for (const std::int64_t each : order) {
      ordered.starts.push_back(starts.at(each));
      ordered.steps.push_back(with_carried(steps.at(each), [&](const expression& part) {
        return all_.carried(std::ranges::find(order, part.number) - order.begin(), part.narrow);
      }));
    }
    return all_.define(axes_, all_.carried(0, type), ordered);
  }

  /// `start`, combined with every `term`.
  view combined(operation combiner, formula term, formula start, element type) {
    if (loops_.empty()) return all_.define(axes_, all_.typed(all_.apply(combiner, {start, term}), type));
    formula value = all_.carried(0, accumulator_of(type));
    if (combiner == operation::add && is_floating(type) && rules_.has_shared_products) {
      term = all_.kept_from_fusing(term);
    } else if (combiner == operation::add) {
      value = without_factors(term, value);
      if (!is_floating(type)) value = without_zero_points(term, value);
      // A sum of halves is kept in f32 until its end, and so are its products, as in a matrix unit.
      const bool is_of_halves = all_.is_application(term, operation::multiply) && all_[term].narrow == type;
      if (is_of_halves || all_.is_outer_product(term)) term = all_.unrounded(term);
    }
    if (combiner != operation::add || all_.constant_in(start) != 0) value = all_.apply(combiner, {value, start});
    value = is_floating(type) ? all_.typed(value, type) : all_.convert(value, type);
    if (const std::optional<formula> sum = combiner == operation::add ? rewritten_sum(term) : std::nullopt)
      return all_.define(axes_, with_carried(value, [&](const expression& /*part*/) { return *sum; }));
    return all_.define(axes_, value, reduction{.loops = loops_, .combiner = combiner, .steps = {term}});
  }

 private:
  std::optional<formula> rewritten_sum(formula term) {
    const auto is_pair = [&](variable loop) { return all_.is_pair(all_.extent(loop)); };
    if (!all_.limits.is_general || std::ranges::any_of(axes_, is_pair) || std::ranges::any_of(loops_, is_pair))
      return std::nullopt;
    const bool is_loose = rules_.is_of_attention || all_.limits.fast_math;
    if (const std::optional<formula> sum = as_attention(all_, axes_, loops_, term, is_loose)) return sum;
    if (const std::optional<formula> sum = window_unfolder(all_, axes_, loops_, term).sum()) return sum;
    return all_.limits.is_gpu && all_.is_outer_product(term) ? with_rows_unmerged(term) : std::nullopt;
  }

  /// PyTorch merges the batch with the tokens for each linear layer. A GPU's block loads need a dimension's edge where
  /// a sequence ends, so the matmul takes the two apart again, and no tensor is stored merged.
  std::optional<formula> with_rows_unmerged(formula term) {
    const formula left = all_[term].operands[0];
    variables axes = axes_;
    std::erase_if(axes, [&](variable axis) { return !all_.varies_with(term, {axis}); });
    variables rows = axes;
    std::erase_if(rows, [&](variable axis) { return all_.varies_with(all_[term].operands[1], {axis}); });
    const bool has_room = axes.size() + loops_.size() + 1 < largest_rank;
    const auto split = all_[left].kind == form::read && has_room ? all_.split_for(left, rows) : std::nullopt;
    if (!split || all_[term].narrow != all_[term].type) return std::nullopt;
    std::vector<variables> groups;
    for (const variable axis : axes) split->apply_to(groups.emplace_back(1, axis));
    const formula rows_apart = all_.unmerged(all_.substitute(left, {{split->whole, all_.flattened(split->parts)}}));
    return all_.add_split(axes, groups, [&](const variables& loops) {
      const formula product = all_.apply(operation::multiply, {rows_apart, all_[term].operands[1]});
      const reduction sum{.loops = loops_, .combiner = operation::add, .steps = {product}};
      return all_.define(loops, all_.carried(0, all_[term].type), sum).value;
    });
  }

  /// Whether any or all of some booleans hold is their maximum or minimum as numbers.
  std::optional<view> any_or_all(formula step, std::int64_t slot, formula start) {
    const bool is_any = all_.is_application(step, operation::either);
    if (all_[step].type != element::boolean || (!is_any && !all_.is_application(step, operation::both)))
      return std::nullopt;
    formulas terms = all_[step].operands;
    std::erase(terms, all_.carried(slot, element::boolean));
    if (terms.size() != 1 || all_.uses_carried(terms[0])) return std::nullopt;
    const view extreme =
        combined(is_any ? operation::maximum : operation::minimum, all_.convert(terms[0], element::i32),
                 all_.convert(start, element::i32), element::i32);
    return all_.define(axes_, all_.apply(operation::not_equal, {extreme.value, all_.constant(element::i32, 0)}));
  }

  formula with_carried(formula step, llvm::function_ref<formula(const expression&)> replacement) {
    return all_.rewrite(step, {}, [&](formula part) {
      return all_[part].kind == form::carried ? std::optional(replacement(all_[part])) : std::nullopt;
    });
  }

  /// A sum may put off wrapping or rounding to its own type until its end.
  formula unconverted(formula value, element type) const {
    const expression& outer = all_[value];
    const bool is_deferred = outer.kind == form::convert && all_[outer.operands[0]].type == outer.type &&
                             (is_floating(type) ? outer.narrow == type : bytes_of(outer.narrow) >= bytes_of(type));
    return is_deferred ? outer.operands[0] : value;
  }

  std::pair<std::optional<operation>, formula> split(formula step, std::int64_t slot, element type) {
    using enum operation;
    const formula bare = unconverted(step, type);
    const expression& top = all_[bare];
    const bool is_sum = all_.is_application(bare, add) || all_.is_application(bare, subtract);
    const bool is_extreme = all_.is_application(step, minimum) || all_.is_application(step, maximum);
    for (std::size_t side = 0; (is_sum || is_extreme) && side < (top.what == subtract ? 1U : 2U); ++side) {
      const expression& own = all_[is_sum ? unconverted(top.operands[side], type) : top.operands[side]];
      formula term = top.operands[1 - side];
      if (own.kind != form::carried || own.number != slot || all_.uses_carried(term)) continue;
      if (is_sum && !is_floating(type)) term = unconverted(term, type);
      return {is_sum ? add : top.what, top.what == subtract ? all_.apply(negate, {term}) : term};
    }
    return {};
  }

  /// Moves a sign, or a factor that is the same for every term, from the terms to their sum.
  formula without_factors(formula& term, formula sum) {
    const formulas operands = all_[term].operands;
    if (all_.is_application(term, operation::negate)) {
      term = operands[0];
      return all_.apply(operation::negate, {without_factors(term, sum)});
    }
    for (std::size_t side = 0; all_.is_application(term, operation::multiply) && side < 2; ++side) {
      if (all_.varies_with(operands[side], loops_) || !all_.is_application(operands[1 - side], operation::multiply))
        continue;
      if (!may_scale_later(operands[1 - side], operands[side])) continue;
      term = operands[1 - side];
      return all_.apply(operation::multiply, {without_factors(term, sum), operands[side]});
    }
    return sum;
  }

  /// Whether the unscaled sum of `product` cannot overflow where the scaled one does not.
  [[nodiscard]] bool may_scale_later(formula product, formula scale) const {
    if (all_[product].type != element::f32 || rules_.may_reassociate) return true;
    if (all_.range(scale).least >= 1 || all_.range(scale).most <= -1) return true;
    return std::ranges::all_of(all_[product].operands, [&](formula factor) {
      return all_.fits(factor, element::f16) || all_.range(factor).is_within({-0x1p32, 0x1p32});
    });
  }

  /// A byte less its zero point no longer fits a matrix unit. But the sum of (a - z) * b is that of a * b less z times
  /// that of b, exactly, and the last is a mere vector.
  formula without_zero_points(formula& term, formula value) {
    if (loops_.size() != 1 || !all_.is_outer_product(term)) return value;
    formulas factors = all_[term].operands;
    const auto is_byte = [&](formula each) { return bytes_of(all_.narrowest(each)) == 1; };
    const auto is_shifted = [&](formula each) {
      return !is_byte(each) && all_.is_application(each, operation::subtract) && is_byte(all_[each].operands[0]) &&
             !all_.varies_with(all_[each].operands[1], loops_);
    };
    if (!std::ranges::all_of(factors, [&](formula each) { return is_byte(each) || is_shifted(each); })) return value;
    const formula sum = all_.carried(0, element::i32);
    formula corrected = sum;
    for (std::size_t side = 0; side < 2; ++side) {
      if (!is_shifted(factors[side])) continue;
      const reduction other{.loops = loops_, .combiner = operation::add, .steps = {factors[1 - side]}};
      const formula excess =
          all_.apply(operation::multiply, {all_[factors[side]].operands[1], all_.define(axes_, sum, other).value});
      corrected = all_.apply(operation::subtract, {corrected, excess});
      factors[side] = all_[factors[side]].operands[0];
    }
    term = all_.apply(operation::multiply, factors);
    return with_carried(value, [&](const expression& /*part*/) { return corrected; });
  }

  graph& all_;
  variables axes_;
  variables loops_;
  term_rules rules_;
};

}  // namespace pantile::detail::importer
