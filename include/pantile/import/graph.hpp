// An imported function as a graph of tensors, each defined by a formula over the ones before it.
//
// A broadcast, transpose, slice or fill is only a *view*: another way to index a tensor. A tensor has just the axes
// along which it varies, so a bias stays a vector however it is spread, and nothing can turn it into a matrix.
#pragma once

#include <pantile/core/shared_bytes.hpp>
#include <pantile/import/expressions.hpp>
#include <pantile/import/linalg.hpp>

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include <deque>
#include <ranges>

namespace pantile::detail::importer {

/// What an SSA value of the file is. A scalar has no axes.
struct view {
  variables axes;
  formula value{};
};

struct reduction {
  variables loops;
  /// With a combiner, each step is a term of a sum of its own, and terms may be combined in any order. Without, each
  /// step is the next value of what is carried, in the order of the loops.
  std::optional<operation> combiner;
  formulas starts;
  formulas steps;
  /// Attention's steps take a tile of the one loop at a time, and may need several passes over it. This gives the pass
  /// that advances each carried value; later ones see its final value. The last value is the result.
  std::vector<int> passes{};
  variables depth{};  ///< The loop of attention's first matmul, which a tile holds whole.

  [[nodiscard]] bool is_attention() const { return !passes.empty(); }
};

/// The second matmul of attention, as the file has it.
struct weighted_sum {
  variables axes;
  variable keys{};
  formula weight{};
  formula value{};
  bool is_loose = false;  ///< A weight may be rounded once to the type of the values, at whichever scale it then has.
  std::optional<formula> divisor{};  ///< Of the sum, where the softmax is normalised last.
};

struct tensor {
  buffer_role role = buffer_role::temporary;
  element type = element::f32;  ///< In memory.
  interval span;
  std::vector<size> shape;
  /// The axes of `value`, for each dimension of `shape`. Only a reshape has several in one.
  std::vector<variables> groups;
  formula value{};  ///< It may use what `reduced` carries, at its end.
  std::optional<reduction> reduced;
  shared_bytes contents;  ///< Of a constant.
  place where;
  bool keeps_its_loops = false;           ///< It is computed in no kernel that splits one of its axes.
  std::vector<std::string> assertions{};  ///< See `buffer_info`.
  bool splits_readers = false;  ///< Elementwise work on it takes its axes apart too, and so can join its kernel.
  std::optional<weighted_sum> attended{};  ///< What it was made from, if it is attention.

  [[nodiscard]] variables axes() const {
    variables all;
    for (const variables& group : groups) all.insert(all.end(), group.begin(), group.end());
    return all;
  }
  [[nodiscard]] bool merges_axes() const { return axes().size() != groups.size(); }
};

class graph : public expression_pool {
 public:
  std::deque<tensor> tensors;
  bool is_fused = false;  ///< Which tensors are stored has been settled, so a read stays a read.
  fusion_limits limits{.is_general = false};
  bool refuses_f64 = false;
  std::optional<place> first_f64;  ///< Where arithmetic on f64 was first done in f32.

  variables add_axes(const std::vector<size>& shape) {
    variables axes;
    for (const size each : shape) axes.push_back(add_variable(each));
    return axes;
  }

  [[nodiscard]] std::vector<size> shape_of(const variables& axes) const {
    std::vector<size> shape;
    for (const variable axis : axes) shape.push_back(extent(axis));
    return shape;
  }

  [[nodiscard]] variables without_units(variables axes) const {
    std::erase_if(axes, [&](variable axis) { return is_unit(extent(axis)); });
    return axes;
  }

  /// Only the first axis may be dynamic, except in a pair.
  size merged_size(const variables& group) {
    size whole = extent(group.front());
    if (group.size() == 2 && !whole.is_static() && !extent(group[1]).is_static())
      return pair_of(whole, extent(group[1]), true);
    for (const variable axis : std::views::drop(group, 1)) {
      if (!extent(axis).is_static()) refuse_dynamic("this merges a dynamic dimension into one before it");
      whole = derived(whole, extent(axis).value, 0);
    }
    return whole;
  }

  /// An input or a constant.
  view add_stored(buffer_role role, element type, const std::vector<size>& shape, shared_bytes contents = {},
                  std::optional<interval> span = {}) {
    const variables axes = add_axes(shape);
    const variables kept = without_units(axes);
    tensors.push_back({.role = role,
                       .type = type,
                       .span = span.value_or(values_of(type)),
                       .shape = shape_of(kept),
                       .contents = std::move(contents),
                       .where = where});
    return {axes, read(std::ssize(tensors) - 1, at(kept))};
  }

  /// Adds a tensor, and returns the formula that reads it at its own axes.
  formula add_computed(const std::vector<variables>& groups, formula value, std::optional<reduction> reduced = {}) {
    if (const std::optional<formula> apart = has_pairs() ? with_pairs_apart(groups, value, reduced) : std::nullopt)
      return *apart;
    const bool is_reduced = reduced.has_value();
    tensor made{.type = narrowest(value), .span = range(value), .groups = groups, .value = value, .where = where};
    // A padded float tensor is loaded without a test only if its range has room for the zeros.
    if (is_floating(made.type)) made.span = hull({made.span.least, made.span.most, 0});
    made.reduced = std::move(reduced);
    index_list indices;
    for (const variables& group : groups) {
      indices.push_back(flattened(group));
      made.shape.push_back(merged_size(group));
    }
    if (made.axes().size() > largest_rank)
      refuse_at(where, "this has {} dimensions larger than 1; the limit is {}", made.axes().size(), largest_rank);
    while (!is_reduced && !is_fused && made.axes().size() < largest_rank && follow_split(made)) continue;
    // A merged tensor is computed again wherever its axes are taken apart, so the work gets a tensor of its own.
    if (made.splits_readers) made.value = define(made.axes(), made.value).value;
    tensors.push_back(std::move(made));
    return read(std::ssize(tensors) - 1, indices);
  }

  /// A loop as two, of which the second runs faster.
  struct loop_split {
    variable whole;
    variables parts;

    void apply_to(variables& loops) const {
      if (const auto found = std::ranges::find(loops, whole); found != loops.end())
        loops.insert(loops.erase(found), parts.begin(), parts.end());
    }
  };

  /// Cuts one of `loops` where a read of a reshape needs it cut, to come nearer to being free.
  std::optional<loop_split> split_for(formula access, const variables& loops) {
    const tensor& source = tensors[(*this)[access].number];
    for (const auto& [group, position] : llvm::zip(source.groups, (*this)[access].indices)) {
      std::int64_t boundary = 1;
      for (const variable axis : group | std::views::drop(1) | std::views::reverse) {
        if (!extent(axis).is_static()) break;
        boundary *= extent(axis).value;
        for (const auto& [loop, factor] : position.terms) {
          const size_rule rule = rule_of(extent(loop));
          const std::int64_t count = rule.base > 0 ? rule.base : rule.offset == 0 && rule.divisor == 1 ? rule.scale : 1;
          const std::int64_t inner = factor > 0 && boundary % factor == 0 ? boundary / factor : 1;
          if (has(loops, loop) && inner > 1 && count % inner == 0 && !same(extent(loop), {inner}))
            return loop_split{loop, add_axes({derived(extent(loop), 1, 0, inner), {inner}})};
        }
      }
    }
    return std::nullopt;
  }

  /// A value over `axes` that is computed over the finer loops of `groups`, which `compute` is given.
  formula add_split(const variables& axes, const std::vector<variables>& groups,
                    llvm::function_ref<formula(const variables&)> compute) {
    const variables loops = tensor{.groups = groups}.axes();
    const formula whole = compute(loops);
    if (loops == axes) return whole;
    add_computed(groups, whole);
    tensors.back().splits_readers = true;
    return read(std::ssize(tensors) - 1, at(axes));
  }

  /// The same element as `access` reads, from a tensor that keeps apart those merged axes that the read takes apart.
  formula unmerged(formula access) {
    const expression& given = (*this)[access];
    if (given.kind != form::read || !tensors[given.number].merges_axes()) return access;
    std::vector<variables> groups;
    index_list indices;
    for (const auto& [group, position] : llvm::zip(tensors[given.number].groups, given.indices)) {
      substitution parts;
      if (!split_index(group, position, parts)) {
        groups.push_back(group), indices.push_back(position);
        continue;
      }
      for (const variable axis : group) groups.push_back({axis}), indices.push_back(parts.at(axis));
    }
    if (groups == tensors[given.number].groups) return access;
    const auto [entry, is_new] = unmerged_.try_emplace({given.number, groups}, std::ssize(tensors));
    if (is_new) add_computed(groups, tensors[given.number].value);
    return read(entry->second, indices);
  }

  /// `value` as a tensor over those of `axes` that it uses. A mere read or constant stays as it is.
  view define(const variables& axes, formula value, std::optional<reduction> reduced = {}) {
    constexpr int deepest_scalar = 16;
    const std::set<variable> used = variables_in(roots_of(value, reduced));
    if (!reduced && depth_of(value) <= (used.empty() ? deepest_scalar : 0)) return {axes, value};
    std::vector<variables> groups;
    for (const variable axis : axes) {
      if (used.contains(axis)) groups.push_back({axis});
    }
    return {axes, add_computed(groups, value, std::move(reduced))};
  }

  static formulas roots_of(formula value, const std::optional<reduction>& reduced) {
    formulas roots{value};
    if (reduced) roots.insert(roots.end(), reduced->starts.begin(), reduced->starts.end());
    if (reduced) roots.insert(roots.end(), reduced->steps.begin(), reduced->steps.end());
    return roots;
  }

  formula element_at(const view& source, const index_list& indices) {
    return substitute(source.value, pairing(source.axes, indices));
  }

  /// At any positions. Where one is not affine, the source is read from memory.
  formula element_at(const view& source, const formulas& positions) {
    index_list indices;
    for (const formula each : positions) {
      if (const std::optional<index> known = index_in(each)) indices.push_back(*known);
    }
    if (indices.size() == positions.size()) return element_at(source, indices);
    formula whole = source.value;
    if ((*this)[whole].kind != form::read) {
      std::vector<variables> groups;
      for (const variable axis : source.axes) {
        if (varies_with(whole, {axis})) groups.push_back({axis});
      }
      if (groups.empty()) return whole;
      whole = add_computed(groups, whole);
    }
    expression made = (*this)[whole];
    for (const index& each : std::exchange(made.indices, {})) {
      formula sum = constant(element::i32, static_cast<double>(each.constant));
      for (const auto& [axis, factor] : each.terms) {
        const formula given = positions.at(std::ranges::find(source.axes, axis) - source.axes.begin());
        const formula term =
            factor == 1 ? given
                        : apply(operation::multiply, {given, constant(element::i32, static_cast<double>(factor))});
        sum = constant_in(sum) == 0 ? term : apply(operation::add, {term, sum});
      }
      made.operands.push_back(sum);
    }
    made.kind = form::gather;
    return gathered(made);
  }

  static substitution pairing(const variables& axes, const index_list& indices) {
    substitution values;
    for (std::size_t number = 0; number < axes.size(); ++number) values[axes[number]] = indices.at(number);
    return values;
  }

  formula substitute(formula root, const substitution& values) {
    return rewrite(root, values, [](formula /*part*/) { return std::nullopt; });
  }

  /// Builds a formula again with other indices, and with the parts that `replacement` gives.
  formula rewrite(formula root, const substitution& values,
                  llvm::function_ref<std::optional<formula>(formula)> replacement) {
    std::map<formula, formula> copies;
    for (const formula part : parts_of({root})) {
      if (const std::optional<formula> given = replacement(part)) {
        copies[part] = *given;
        continue;
      }
      expression copy = (*this)[part];
      for (formula& operand : copy.operands) operand = copies.at(operand);
      for (index& each : copy.indices) each = substituted(each, values);
      const llvm::SaveAndRestore origin(where, place_of(part));
      copies[part] = copy == (*this)[part] ? part : rebuilt(copy);
    }
    return copies.at(root);
  }

  /// The epilogue of a sum, for when that sum is the one at `slot` among several.
  formula carrying(formula epilogue, std::int64_t slot) {
    return rewrite(epilogue, {}, [&](formula part) {
      return (*this)[part].kind == form::carried ? std::optional(carried(slot, (*this)[part].narrow)) : std::nullopt;
    });
  }

  formula read(std::int64_t number, const index_list& indices) {
    const tensor& source = tensors[number];
    const bool is_computed = source.role == buffer_role::temporary;
    if (source.merges_axes() && !is_fused) {
      if (const auto finer = split_indices(source, indices)) return substitute(source.value, *finer);
    }
    const element type = is_computed ? (*this)[source.value].type : accumulator_of(source.type);
    return intern({.kind = form::read, .type = type, .narrow = source.type, .number = number, .indices = indices},
                  source.span);
  }

  /// The formula for an expression whose operands or indices were changed.
  formula rebuilt(const expression& changed) {
    switch (changed.kind) {
      case form::position: return position(changed.indices.front());
      case form::inside: return inside(changed.indices.front(), {changed.number});
      case form::read: return read(changed.number, changed.indices);
      case form::gather: return gathered(changed);
      case form::bit_cast: return intern(changed, values_of(changed.narrow));
      case form::across:
      case form::matmul: return intern(changed, values_of(changed.type));
      case form::convert: return convert(changed.operands.front(), changed.narrow);
      default: return keeping_type(apply(changed.what, changed.operands), changed);
    }
  }

 private:
  /// Takes apart each loop over a pair of dynamic sizes. Returns the tensor's read if one of its own axes is such.
  std::optional<formula> with_pairs_apart(const std::vector<variables>& groups, formula& value,
                                          std::optional<reduction>& reduced) {
    std::vector<variables> finer = groups;
    substitution values;
    const auto take_apart = [&](variables& loops) {
      for (const variable loop : variables(loops)) {
        if (!is_pair(extent(loop))) continue;
        const loop_split split{loop, add_axes(parts_of_pair(extent(loop)))};
        merged_size(split.parts);
        split.apply_to(loops);
        values[loop] = flattened(split.parts);
      }
    };
    const auto rewrite_apart = [&](formula& root) {
      root = rewrite(substitute(root, values), {}, [&](formula part) -> std::optional<formula> {
        if (!pretends(part)) return std::nullopt;
        const formula apart = unmerged(part);
        if (pretends(apart)) refuse_pair();
        return apart;
      });
    };
    std::ranges::for_each(finer, take_apart);
    if (reduced) take_apart(reduced->loops);
    rewrite_apart(value);
    if (reduced)
      std::ranges::for_each(reduced->starts, rewrite_apart), std::ranges::for_each(reduced->steps, rewrite_apart);
    if (finer == groups) return std::nullopt;
    add_computed(finer, define(tensor{.groups = finer}.axes(), value, reduced).value);
    index_list indices;
    for (const variables& group : groups) indices.push_back(flattened(group));
    return read(std::ssize(tensors) - 1, indices);
  }

  /// Whether a part has an index within a pair.
  [[nodiscard]] bool pretends(formula part) const {
    return std::ranges::any_of((*this)[part].indices, [](const index& each) {
      return std::ranges::any_of(each.terms, [](const auto& term) { return std::abs(term.second) == largest_extent; });
    });
  }

  bool follow_split(tensor& made) {
    for (const formula part : parts_of({made.value})) {
      if ((*this)[part].kind != form::read || !tensors[(*this)[part].number].splits_readers) continue;
      const std::optional<loop_split> split = split_for(part, made.axes());
      if (!split) continue;
      for (variables& group : made.groups) split->apply_to(group);
      made.value = substitute(made.value, {{split->whole, flattened(split->parts)}});
      return made.splits_readers = true;
    }
    return false;
  }

  /// A reshape costs nothing where the reader's indices fall apart along the original axes.
  [[nodiscard]] std::optional<substitution> split_indices(const tensor& source, const index_list& indices) const {
    substitution values;
    const auto splits = [&](const variables& group, const index& each) { return split_index(group, each, values); };
    return llvm::all_of_zip(source.groups, indices, splits) ? std::optional(values) : std::nullopt;
  }

  bool split_index(const variables& group, index position, substitution& values) const {
    for (const variable axis : group | std::views::drop(1) | std::views::reverse) {
      const auto parts = divided(position, bound(extent(axis)));
      const auto is_whole = [&](const index& part, variable own) {
        return part.is_plain() && same(extent(part.terms.begin()->first), extent(own));
      };
      if (!parts || (!extent(axis).is_static() && !(is_whole(parts->first, group[0]) && is_whole(parts->second, axis))))
        return false;
      std::tie(position, values[axis]) = *parts;
    }
    values[group.front()] = position;
    return true;
  }

  /// It gives zero outside the tensor.
  formula gathered(const expression& each) {
    const interval span = tensors[each.number].span;
    return intern(each, hull({span.least, span.most, 0}));
  }

  formula keeping_type(formula value, const expression& model) {
    return has(model.operands, value) ? value : typed(value, model.narrow);
  }

  std::map<std::pair<std::int64_t, std::vector<variables>>, std::int64_t> unmerged_;
};

}  // namespace pantile::detail::importer
