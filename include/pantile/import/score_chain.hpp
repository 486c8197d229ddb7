// Finds attention, however it is spelled: a matmul whose left factor is worked out, row by row, from the result of a
// short matmul and from a maximum along that row. The whole chain becomes one formula, so no score need be stored.
//
//   s[m, n] = sum over d of q[m, d] * k[n, d]
//   peak[m] = max over n of s[m, n]                       statistic 1: max of matmul(q, k)
//   p[m, n] = exp(s[m, n] - peak[m])               =>     weight:      exp(matmul(q, k) - carried 1)
//   y[m, e] = sum over n of p[m, n] * v[n, e]
#pragma once

#include <pantile/import/graph.hpp>

namespace pantile::detail::importer {

/// A reduction along the keys. Its term refers to the earlier statistics as carried values, counted from 1.
struct row_statistic {
  operation combiner;
  formula term;
};

struct score_chain {
  variable keys{};
  variable depth{};
  std::vector<row_statistic> statistics;
  formula weight{};
  formula value{};  ///< A read of the second matmul's right factor.
  std::optional<formula> divisor{};
  variables axes;                 ///< Of the result.
  std::vector<variables> groups;  ///< Each of those, as the loops that it was cut into.

  /// The sum that it was found in, over those loops.
  weighted_sum in_finer_loops(weighted_sum sum, graph& all) const {
    substitution values;
    for (const auto& [axis, group] : llvm::zip(axes, groups)) values[axis] = all.flattened(group);
    sum.axes = tensor{.groups = groups}.axes();
    sum.weight = all.substitute(sum.weight, values);
    sum.value = all.substitute(sum.value, values);
    return sum;
  }
};

class score_chain_finder {
 public:
  score_chain_finder(graph& all, const weighted_sum& sum)
      : all_(all), chain_{.keys = sum.keys}, factors_{sum.weight, sum.value} {
    if (sum.divisor) factors_.push_back(*sum.divisor);
    for (const variable axis : sum.axes) {
      if (!all.varies_with(sum.weight, {axis}) && !all.varies_with(sum.value, {axis})) continue;
      chain_.axes.push_back(axis);
      chain_.groups.push_back({axis});
    }
  }

  std::optional<score_chain> find() {
    if (all_[factors_[1]].kind != form::read || !sort_loops()) return std::nullopt;
    // Heads are merged with the batch for a batch_matmul, and several may share their keys.
    for (;;) {
      chain_.statistics.clear();
      expansions_.clear();
      scores_.reset();
      note_reshape(chain_.value = factors_[1]);
      chain_.weight = expanded(factors_[0], 0);
      if (factors_.size() > 2) chain_.divisor = expanded(factors_[2], 0);
      if (!split_) break;
      for (variables& group : chain_.groups) split_->apply_to(group);
      split_->apply_to(batch_);
      for (formula& each : factors_) each = all_.substitute(each, {{split_->whole, all_.flattened(split_->parts)}});
      split_.reset();
    }
    if (chain_.divisor && !all_.uses_carried(*chain_.divisor)) return std::nullopt;
    const bool has_peak = has(chain_.statistics | std::views::transform(&row_statistic::combiner), operation::maximum);
    return has_peak && depends_on_scores(chain_.weight) && all_.parts_of({chain_.weight}).size() <= most_visited
               ? std::optional(chain_)
               : std::nullopt;
  }

 private:
  static constexpr std::int64_t widest_head = 256;
  static constexpr std::size_t few_parts = 8;
  static constexpr int deepest = 24;
  static constexpr std::size_t most_visited = 96;
  static constexpr std::size_t most_statistics = 4;

  [[nodiscard]] bool is_head(variable loop) const { return all_.bound(all_.extent(loop)) <= widest_head; }

  /// The values must have one short loop of their own.
  bool sort_loops() {
    variables columns;
    for (const variables& group : chain_.groups) {
      const bool is_of_weights = all_.varies_with(factors_[0], group);
      (!is_of_weights ? columns : all_.varies_with(factors_[1], group) ? batch_ : rows_).push_back(group.front());
    }
    return columns.size() == 1 && is_head(columns.front()) && !rows_.empty() && chain_.groups.size() < largest_rank &&
           all_.varies_with(factors_[0], {chain_.keys}) && all_.varies_with(factors_[1], {chain_.keys});
  }

  void note_reshape(formula access) {
    // A kernel's tiles have the batch, the rows, the columns and the keys.
    if (!split_ && all_[access].kind == form::read && batch_.size() + rows_.size() + 2 < largest_rank)
      split_ = all_.split_for(access, batch_);
  }

  [[nodiscard]] bool has_part(formula value, form kind) const {
    return std::ranges::any_of(all_.parts_of({value}), [&](formula part) { return all_[part].kind == kind; });
  }
  [[nodiscard]] bool depends_on_scores(formula value) const { return has_part(value, form::matmul); }

  /// Takes in each tensor that depends on the scores, and each mask that is short or is made from positions.
  formula expanded(formula root, int level) {
    return all_.rewrite(root, {}, [&](formula part) -> std::optional<formula> {
      if (all_[part].kind != form::read) return std::nullopt;
      if (!expansions_.contains(part)) {
        const bool may_go_on = level < deepest && expansions_.size() < most_visited;
        const formula made = may_go_on ? expanded_read(part, level + 1) : part;
        expansions_[part] = made;
      }
      return expansions_.at(part);
    });
  }

  formula expanded_read(formula access, int level) {
    const tensor& source = all_.tensors[all_[access].number];
    if (source.role != buffer_role::temporary) return access;
    if (source.merges_axes()) return note_reshape(access), access;
    const bool has_keys = all_.varies_with(access, {chain_.keys});
    substitution values = graph::pairing(source.axes(), all_[access].indices);
    if (!source.reduced) {
      const formula value = expanded(all_.substitute(source.value, values), level);
      const bool is_cheap = has_part(value, form::position) || (has_keys && all_.parts_of({value}).size() <= few_parts);
      const bool is_mask = is_cheap && !has_part(value, form::gather);
      return depends_on_scores(value) || all_.uses_carried(value) || is_mask ? value : access;
    }
    const reduction& reduced = *source.reduced;
    if (!reduced.combiner || reduced.loops.size() != 1) return access;
    const variable loop = reduced.loops.front();
    if (!has_keys && !all_.same(all_.extent(loop), all_.extent(chain_.keys))) return access;
    if (!has_keys) values[loop] = all_.at(chain_.keys);
    const formula term = all_.substitute(reduced.steps.front(), values);
    const std::optional<formula> total =
        has_keys ? as_scores(*reduced.combiner, term, loop) : as_statistic(*reduced.combiner, expanded(term, level));
    if (!total) return access;
    return all_.rewrite(expanded(all_.substitute(source.value, values), level), {}, [&](formula part) {
      const bool is_own = all_[part].kind == form::carried && all_[part].number == 0;
      return is_own ? total : std::nullopt;
    });
  }

  /// Statistics are numbered from 1, since 0 is each reduction's own sum.
  std::optional<formula> as_statistic(operation combiner, formula term) {
    if (!depends_on_scores(term) || chain_.statistics.size() == most_statistics) return std::nullopt;
    chain_.statistics.push_back({combiner, term});
    return all_.carried(std::ssize(chain_.statistics), all_[term].type);
  }

  std::optional<formula> as_scores(operation combiner, formula term, variable depth) {
    if (combiner != operation::add || !is_head(depth) || !all_.is_outer_product(term) ||
        all_[term].narrow != element::f32 || (scores_ && scores_ != term))
      return std::nullopt;
    formulas sides = all_[term].operands;
    if (all_.varies_with(sides[0], {chain_.keys})) std::swap(sides[0], sides[1]);
    double scale = 1;
    for (formula& side : sides) {
      side = unscaled(side, scale);
      if (all_[side].kind != form::read || !all_.varies_with(side, {depth})) return std::nullopt;
    }
    if (all_.varies_with(sides[0], {chain_.keys}) || all_.varies_with(sides[1], rows_) ||
        !std::ranges::all_of(rows_, [&](variable row) { return all_.varies_with(sides[0], {row}); }))
      return std::nullopt;
    scores_ = term;
    chain_.depth = depth;
    const formula sum = all_.over(form::matmul, depth, combiner, {sides[0], sides[1], all_.constant(element::f32, 0)});
    if (scale == 1) return sum;
    return all_.apply(operation::multiply, {sum, all_.constant(element::f32, rounded(scale, element::f32))});
  }

  /// PyTorch widens the queries and the keys, and gives each the square root of the scale.
  formula unscaled(formula side, double& scale) {
    constexpr double least_scale = 0x1p-8;
    note_reshape(side);
    formula value = side;
    if (all_[side].kind == form::read) {
      const tensor& source = all_.tensors[all_[side].number];
      if (source.role != buffer_role::temporary || source.reduced || source.merges_axes()) return side;
      value = all_.substitute(source.value, graph::pairing(source.axes(), all_[side].indices));
    }
    if (!all_.is_application(value, operation::multiply) || all_[value].narrow != element::f32) return side;
    const formulas operands = all_[value].operands;
    const double factor = all_.constant_in(operands[1]).value_or(0);
    const bool is_in_range = factor >= least_scale && factor <= 1;
    if (all_[operands[0]].kind != form::read || !is_in_range) return side;
    scale *= factor;
    note_reshape(operands[0]);
    return operands[0];
  }

  graph& all_;
  score_chain chain_;
  formulas factors_;  ///< The weight, the value and any divisor.
  variables batch_;
  variables rows_;
  std::optional<graph::loop_split> split_;
  std::optional<formula> scores_;  ///< The term of the first matmul.
  std::map<formula, formula> expansions_;
};

}  // namespace pantile::detail::importer
