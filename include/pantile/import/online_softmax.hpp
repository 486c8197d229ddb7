// Turns a chain from scores to a matmul into passes over the keys, as few as its roundings allow. A sum of
// exp(x - max x) needs no pass of its own, since it can be scaled down whenever the maximum so far rises:
//
//   higher = max(peak, max over the tile of x)      total = total * decay + sum over the tile of weight
//   weight = exp(x - higher)                        mixed = mixed * decay + matmul(weight, v)
//   decay  = exp(peak - higher)
//
// A division by the total then follows the loop. If the file rounds the quotients, the second matmul needs the total
// first, and takes a second pass that computes the scores again.
#pragma once

#include <pantile/import/score_chain.hpp>

namespace pantile::detail::importer {

class online_softmax {
 public:
  online_softmax(graph& all, score_chain chain, bool is_loose)
      : all_(all), chain_(std::move(chain)), is_loose_(is_loose), made_{.loops = {chain_.keys}} {
    made_.depth = {chain_.depth};
    chain_.weight = with_plain_masks(chain_.weight);
    for (row_statistic& each : chain_.statistics) each.term = with_plain_masks(each.term);
    while (chain_.statistics.at(peak_ - 1).combiner != maximum) ++peak_;
  }

  /// The second matmul's result, at the axes that the chain was found for.
  formula result() {
    fuse_peak_and_total();
    for (std::int64_t number = 1; number <= std::ssize(chain_.statistics); ++number) {
      if (!finals_.contains(number)) add_statistic(number);
    }
    formula value = mixed();
    if (chain_.divisor) value = all_.apply(divide, {value, settled(*chain_.divisor)});
    return all_.add_split(chain_.axes, chain_.groups, [&](const variables& loops) {
      const formula whole = all_.define(loops, value, made_).value;
      all_.tensors.back().keeps_its_loops = true;
      return whole;
    });
  }

 private:
  using enum operation;
  static constexpr double lowest = std::numeric_limits<float>::lowest();

  formula number(double value) { return all_.constant(element::f32, value); }
  [[nodiscard]] formula operand(formula value, std::size_t which) const { return all_[value].operands[which]; }
  [[nodiscard]] bool is_unrounded(formula value, operation what) const {
    return all_.is_application(value, what) && all_[value].narrow == element::f32;
  }

  /// Spells `x + (n - m <= 0 ? 0 : -inf)` as `n <= m ? x : -inf`, from which later passes learn where a row ends.
  formula with_plain_masks(formula root) {
    std::map<formula, formula> plain;
    for (const formula part : all_.parts_of({root})) {
      formula value = all_.rewrite(
          part, {}, [&](formula each) { return each != part ? std::optional(plain.at(each)) : std::nullopt; });
      const expression each = all_[value];
      if (all_.is_application(value, add) && all_.is_application(each.operands[1], select)) {
        formulas mask = all_[each.operands[1]].operands;
        const std::size_t open = all_.constant_in(mask[1]) == 0 ? 1 : 2;
        if (all_.constant_in(mask[open]) == 0 && all_.constant_in(mask[3 - open]) == -infinity) {
          mask[open] = all_.typed(each.operands[0], each.narrow);
          value = all_.apply(select, mask);
        }
      } else if (each.kind == form::apply && each.what >= less && each.what <= greater_equal) {
        value = with_sides_apart(value);
      }
      plain[part] = value;
    }
    return plain.at(root);
  }

  formula with_sides_apart(formula comparison) {
    std::optional<index> left = all_.index_in(operand(comparison, 0));
    std::optional<index> right = all_.index_in(operand(comparison, 1));
    if (!left || !right || left->terms.size() != 2 || !right->terms.empty()) return comparison;
    for (const auto& [loop, factor] : std::exchange(left->terms, {}))
      (factor > 0 ? left : right)->terms[loop] = std::abs(factor);
    const formulas sides{all_.position(*left), all_.position(*right)};
    const bool may_wrap = all_.may_wrap(operand(comparison, 0)) || all_.may_wrap(sides[0]) || all_.may_wrap(sides[1]);
    return may_wrap ? comparison : all_.apply(all_[comparison].what, sides);
  }

  /// Returns what stands for the new value at the start of a step, and after its pass.
  formula carry(element type, double start, int pass) {
    made_.starts.push_back(all_.constant(type, start));
    made_.passes.push_back(pass);
    return all_.carried(std::ssize(made_.starts) - 1, type);
  }

  formula across(operation combiner, formula term) { return all_.over(form::across, chain_.keys, combiner, {term}); }

  /// Puts what the loop carries in the place of the chain's statistics.
  formula settled(formula value) {
    return all_.rewrite(value, {}, [&](formula part) {
      return all_[part].kind == form::carried ? std::optional(finals_.at(all_[part].number)) : std::nullopt;
    });
  }

  [[nodiscard]] int first_pass_for(formula settled) const {
    int pass = 0;
    for (const formula part : all_.parts_of({settled})) {
      if (all_[part].kind == form::carried) pass = std::max(pass, made_.passes[all_[part].number] + 1);
    }
    return pass;
  }

  /// If `term` is exp(x - max x), under the first maximum, the value that the maximum starts from.
  std::optional<double> floor_under(formula term) {
    if (!is_unrounded(term, exponential) && !is_unrounded(term, fast_exponential)) return std::nullopt;
    const formula difference = operand(term, 0);
    const row_statistic& peak = chain_.statistics[peak_ - 1];
    if (!is_unrounded(difference, subtract) || all_.uses_carried(peak.term) || operand(difference, 0) != peak.term)
      return std::nullopt;
    formula shift = operand(difference, 1);
    // The maximum is one of the terms, so rounding it to their type changes nothing.
    if (all_[shift].kind == form::convert && all_.fits(peak.term, all_[shift].narrow)) shift = operand(shift, 0);
    if (!all_.is_application(shift, maximum) || operand(shift, 0) != all_.carried(peak_, element::f32) ||
        (all_[shift].narrow != element::f32 && !all_.fits(peak.term, all_[shift].narrow)))
      return std::nullopt;
    const std::optional<double> floor = all_.constant_in(operand(shift, 1));
    return floor && *floor <= lowest ? floor : std::nullopt;
  }

  void fuse_peak_and_total() {
    const auto sum = std::ranges::find_if(
        chain_.statistics, [&](const row_statistic& each) { return each.combiner == add && floor_under(each.term); });
    if (sum == chain_.statistics.end()) return;
    const formula scores = chain_.statistics[peak_ - 1].term;
    const formula peak = carry(element::f32, lowest, 0);
    const formula total = carry(element::f32, 0, 0);
    const formula higher = all_.apply(maximum, {peak, across(maximum, scores)});
    const operation power = all_[sum->term].what;
    online_ = {.written = sum->term,
               .weight = all_.apply(power, {all_.apply(subtract, {scores, higher})}),
               .decay = all_.apply(power, {all_.apply(subtract, {peak, higher})}),
               .is_masked = all_.apply(equal, {total, number(0)})};
    made_.steps = {higher,
                   all_.apply(add, {all_.apply(multiply, {total, online_->decay}), across(add, online_->weight)})};
    // The peak starts finite, so a row of minus infinity has the total 0. As written, it may be NaN.
    online_->masked_sum = number(floor_under(sum->term) == lowest ? 0 : std::numeric_limits<double>::quiet_NaN());
    finals_[peak_] = all_.apply(select, {online_->is_masked, number(-infinity), peak});
    finals_[sum - chain_.statistics.begin() + 1] = all_.apply(select, {online_->is_masked, online_->masked_sum, total});
  }

  void add_statistic(std::int64_t position) {
    const auto [combiner, written] = chain_.statistics[position - 1];
    // PyTorch asks whether all of a row is minus infinity.
    const formula is_masked = all_.apply(equal, {chain_.statistics[peak_ - 1].term, number(-infinity)});
    if (online_ && combiner == minimum && written == all_.convert(is_masked, element::i32)) {
      finals_[position] = all_.convert(online_->is_masked, element::i32);
      return;
    }
    const formula term = settled(written);
    const formula sum = carry(all_[term].type, identity_of(combiner, all_[term].type), first_pass_for(term));
    made_.steps.push_back(all_.apply(combiner, {sum, across(combiner, term)}));
    finals_[position] = sum;
  }

  /// Moves what is the same along a row from the weights to their sum. Empty unless that leaves the exponential.
  std::optional<formula> scaled_afterwards(formula weight, formula sum) {
    if (weight == online_->written) return sum;
    const expression each = all_[weight];
    const auto is_of_row = [&](std::size_t which) { return !all_.varies_with(each.operands[which], {chain_.keys}); };
    const bool may_stay_wide = each.narrow == element::f32 || (is_loose_ && bytes_of(each.narrow) == 2);
    if (each.type != element::f32 || !may_stay_wide) return std::nullopt;
    if (each.kind == form::convert) return scaled_afterwards(each.operands[0], sum);
    const bool is_scaled = all_.is_application(weight, divide) || all_.is_application(weight, multiply);
    if (is_scaled && is_of_row(1)) {
      const formula factor = settled(each.operands[1]);
      const std::optional<formula> inner = scaled_afterwards(each.operands[0], sum);
      if (!inner) return std::nullopt;
      return all_.apply(multiply, {*inner, each.what == divide ? all_.apply(divide, {number(1), factor}) : factor});
    }
    if (!all_.is_application(weight, select) || !is_of_row(0) || all_.constant_in(each.operands[1]) != 0)
      return std::nullopt;
    const std::optional<formula> inner = scaled_afterwards(each.operands[2], sum);
    return inner ? std::optional(all_.apply(select, {settled(each.operands[0]), number(0), *inner})) : std::nullopt;
  }

  formula mixed() {
    const formula sum = all_.carried(std::ssize(made_.starts), element::f32);
    const element type = all_[chain_.value].narrow;
    // Two halves hold a weight to 16 bits or more. Those of f16 are scaled up, away from its subnormals.
    const bool takes_two = bytes_of(type) == 2 && !is_loose_;
    const double lift = takes_two && type == element::f16 ? 0x1p15 : 1;
    const auto times = [&](formula value, double factor) {
      return factor == 1 ? value : all_.apply(multiply, {value, number(factor)});
    };
    const auto added = [&](formula weight, formula before) {
      return all_.over(form::matmul, chain_.keys, add, {weight, chain_.value, before});
    };
    const std::optional<formula> result =
        online_ ? scaled_afterwards(chain_.weight,
                                    all_.apply(select, {online_->is_masked, online_->masked_sum, times(sum, 1 / lift)}))
                : std::nullopt;
    if (!result) {
      const formula weight = settled(chain_.weight);
      carry(element::f32, 0, first_pass_for(weight));
      made_.steps.push_back(added(weight, sum));
      return sum;
    }
    carry(element::f32, 0, 0);
    const formula weight = times(online_->weight, lift);
    const formula first = bytes_of(type) == 2 ? all_.convert(weight, type) : weight;
    formula step = added(first, all_.apply(multiply, {sum, online_->decay}));
    if (takes_two) step = added(all_.convert(all_.apply(subtract, {weight, first}), type), step);
    made_.steps.push_back(step);
    return *result;
  }

  struct online_sums {
    formula written;  ///< The exponential as the chain has it, under the row's final maximum.
    formula weight;   ///< The same, under the maximum so far.
    formula decay;
    formula is_masked;
    formula masked_sum{};  ///< What a sum of the written exponentials is in a row that `is_masked`.
  };

  graph& all_;
  score_chain chain_;
  bool is_loose_;
  std::int64_t peak_ = 1;  ///< The number of the first statistic that is a maximum.
  reduction made_;
  std::optional<online_sums> online_;
  std::map<std::int64_t, formula> finals_;  ///< For each statistic of the chain.
};

/// The sum as one kernel with its scores, if it is attention.
inline std::optional<formula> as_attention(graph& all, const weighted_sum& sum) {
  std::optional<score_chain> chain = score_chain_finder(all, sum).find();
  if (!chain) return std::nullopt;
  const std::size_t first = all.tensors.size();
  const variables axes = chain->axes;
  const formula result = online_softmax(all, *chain, sum.is_loose).result();
  if (sum.divisor) return result;
  all.tensors.back().attended = sum;
  all.tensors.back().attended->axes = axes;
  if (first + 1 < all.tensors.size()) all.tensors[first].attended = chain->in_finer_loops(sum, all);
  return result;
}

/// The same for the sum of `term` over `loops`.
inline std::optional<formula> as_attention(graph& all, const variables& axes, const variables& loops, formula term,
                                           bool is_loose) {
  if (loops.size() != 1 || all.bound(all.extent(loops.front())) <= all.limits.longest_held_row ||
      !all.is_outer_product(term) || all[term].narrow != element::f32)
    return std::nullopt;
  const formulas factors = all[term].operands;
  const std::optional<formula> sum = as_attention(all, {axes, loops.front(), factors[0], factors[1], is_loose});
  return sum ? sum : as_attention(all, {axes, loops.front(), factors[1], factors[0], is_loose});
}

/// Defines elementwise work. Where it divides attention by its softmax's total, that total comes from the same kernel.
inline view define_elementwise(graph& all, const variables& axes, formula value) {
  const auto normalised = [&](formula part) -> std::optional<formula> {
    if (!all.is_application(part, operation::divide)) return std::nullopt;
    const expression& read = all[all[part].operands[0]];
    std::optional<weighted_sum> sum = read.kind == form::read ? all.tensors[read.number].attended : std::nullopt;
    if (!sum || !std::ranges::all_of(read.indices, &index::is_plain)) return std::nullopt;
    const substitution values = graph::pairing(std::exchange(sum->axes, axes), read.indices);
    sum->weight = all.substitute(sum->weight, values);
    sum->value = all.substitute(sum->value, values);
    sum->divisor = all[part].operands[1];
    const bool is_of_rows = std::ranges::includes(all.variables_in({sum->weight}), all.variables_in({*sum->divisor}));
    const std::optional<formula> whole = is_of_rows ? as_attention(all, *sum) : std::nullopt;
    return whole ? std::optional(all.convert(*whole, all[part].narrow)) : std::nullopt;
  };
  return all.define(axes, all.rewrite(value, {}, normalised));
}

}  // namespace pantile::detail::importer
