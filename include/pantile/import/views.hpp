// Reshapes, slices and padding, as changes of index.
#pragma once

#include <pantile/import/graph.hpp>

namespace pantile::detail::importer {

struct window {
  std::vector<std::int64_t> offsets;
  std::vector<size> sizes;
  std::vector<std::int64_t> strides;
};

inline view filled(graph& all, const std::vector<size>& shape, formula value) { return {all.add_axes(shape), value}; }

/// Refuses an index that leaves its dimension. MLIR's verifier does, but not once dynamic sizes have been fixed.
inline void check_bounds(const graph& all, const view& source, const index_list& indices) {
  for (std::size_t number = 0; number < indices.size(); ++number) {
    const size extent = all.extent(source.axes[number]);
    const interval span = all.span_of(indices[number]);
    const bool is_known = std::ranges::all_of(indices[number].terms,
                                              [&](const auto& term) { return all.extent(term.first).is_static(); });
    if (extent.is_static() && is_known && !span.is_within({0, static_cast<double>(extent.value - 1)}))
      refuse_at(all.where, "this reaches from {} to {} in a dimension of size {}", span.least, span.most, extent.value);
  }
}

/// Whether a formula depends on a group of axes only through their row-major position.
inline bool is_flat_over(const graph& all, formula value, const variables& group) {
  const index flat = all.flattened(group);
  return std::ranges::all_of(all.parts_of({value}), [&](formula part) {
    return std::ranges::all_of(all[part].indices, [&](const index& each) {
      return std::ranges::all_of(
          group, [&](variable axis) { return each.factor(axis) == each.factor(group.back()) * flat.factor(axis); });
    });
  });
}

/// Cuts two shapes with no unit axes into the shortest runs that hold equally many elements.
inline std::vector<std::array<variables, 2>> matching_runs(graph& all, const std::array<variables, 2>& sides) {
  std::vector<std::array<variables, 2>> runs;
  std::array<std::size_t, 2> next{};
  while (next[0] < sides[0].size() || next[1] < sides[1].size()) {
    std::array<variables, 2>& run = runs.emplace_back();
    const auto merges_pair = [&](std::size_t side) {
      const auto whole = std::span(sides.at(side)).subspan(next.at(side));
      const auto parts = std::span(sides.at(1 - side)).subspan(next.at(1 - side));
      if (whole.empty() || parts.size() < 2 || !all.is_pair(all.extent(whole[0])) || all.is_pair(all.extent(parts[0])))
        return false;
      run.at(side) = {whole[0]}, run.at(1 - side) = {parts[0], parts[1]};
      all.unify(all.extent(whole[0]), all.merged_size(run.at(1 - side)));
      next.at(side) += 1, next.at(1 - side) += 2;
      return true;
    };
    if (merges_pair(0) || merges_pair(1)) continue;
    // Elements are counted in multiples of the run's dynamic size, if it starts with one.
    std::array<std::int64_t, 2> unit{1, 1};
    std::array<double, 2> count{1, 1};
    const auto extend = [&](std::size_t side) {
      if (next.at(side) == sides.at(side).size()) all.refuse_dynamic("this reshape changes the number of elements");
      run.at(side).push_back(sides.at(side)[next.at(side)++]);
      const size extent = all.extent(run.at(side).back());
      const size_rule rule = all.rule_of(extent);
      if (extent.is_static()) {
        count.at(side) *= static_cast<double>(extent.value);
      } else if (run.at(side).size() > 1) {
        all.refuse_dynamic("this reshape splits or merges a dynamic dimension that is not the outermost");
      } else {
        unit.at(side) = rule.offset == 0 ? all.resolved({rule.base}).value : extent.value;
        count.at(side) *= static_cast<double>(rule.offset == 0 ? rule.scale : 1);
        count.at(1 - side) *= static_cast<double>(rule.offset == 0 ? rule.divisor : 1);
      }
    };
    extend(0);
    extend(1);
    if (unit[0] != unit[1]) all.refuse_dynamic("this reshape relates dynamic sizes in a way that cannot be followed");
    while (count[0] != count[1]) extend(count[0] < count[1] ? 0 : 1);
  }
  return runs;
}

inline view reshaped(graph& all, const view& source, const std::vector<size>& shape) {
  const variables axes = all.add_axes(shape);
  substitution values;
  std::vector<variables> groups;
  index_list positions;
  bool is_flat = true;
  for (const auto& [from, to] : matching_runs(all, {all.without_units(source.axes), all.without_units(axes)})) {
    if (!all.varies_with(source.value, from)) continue;
    is_flat = is_flat && is_flat_over(all, source.value, from);
    for (const variable axis : from) values[axis] = {};
    values[from.back()] = all.flattened(to);
    groups.push_back(from);
    positions.push_back(all.flattened(to));
  }
  if (is_flat) return {axes, all.substitute(source.value, values)};
  all.add_computed(groups, source.value);
  return {axes, all.read(std::ssize(all.tensors) - 1, positions)};
}

/// It keeps the source's rank.
inline view sliced(graph& all, const view& source, const window& part) {
  const variables axes = all.add_axes(part.sizes);
  index_list indices;
  for (std::size_t number = 0; number < axes.size(); ++number)
    indices.push_back(all.sum({.constant = part.offsets[number]}, part.strides[number], all.at(axes[number])));
  check_bounds(all, source, indices);
  return {axes, all.element_at(source, indices)};
}

/// `source` where `indices` lie within it, and `otherwise` elsewhere.
inline formula element_or(graph& all, const view& source, const index_list& indices, formula otherwise) {
  formula value = all.element_at(source, indices);
  for (std::size_t number = 0; number < indices.size(); ++number) {
    const size extent = all.extent(source.axes[number]);
    if (indices[number].is_plain() && all.same(all.extent(indices[number].terms.begin()->first), extent)) continue;
    value = all.apply(operation::select, {all.inside(indices[number], extent), value, otherwise});
  }
  return value;
}

/// Spreads the elements along one axis `stride` apart. What lies between them is a repetition.
inline view stretched(graph& all, const view& source, std::size_t axis, std::int64_t stride) {
  view repeated = source;
  repeated.axes.insert(repeated.axes.begin() + static_cast<std::ptrdiff_t>(axis) + 1, all.add_variable({stride}));
  std::vector<size> shape = all.shape_of(source.axes);
  shape[axis] = all.derived(shape[axis], stride, 0);
  return reshaped(all, repeated, shape);
}

/// `whole`, with `source` in place of one part.
inline view inserted(graph& all, view source, const view& whole, window part) {
  sliced(all, whole, part);
  source = reshaped(all, source, part.sizes);
  // Walking backwards writes the reversed source forwards from the other end.
  for (std::size_t number = 0; number < part.strides.size(); ++number) {
    if (part.strides[number] >= 0) continue;
    const size length = all.resolved(part.sizes[number]);
    if (!length.is_static()) all.refuse_dynamic("this inserts a dynamic number of elements with a negative stride");
    const index backwards = all.sum({.constant = length.value - 1}, -1, all.at(source.axes[number]));
    source.value = all.substitute(source.value, {{source.axes[number], backwards}});
    part.offsets[number] += (length.value - 1) * part.strides[number];
    part.strides[number] = -part.strides[number];
  }
  const variables axes = all.add_axes(all.shape_of(whole.axes));
  index_list indices;
  formulas conditions;
  for (std::size_t number = 0; number < axes.size(); ++number) {
    indices.push_back(all.sum(all.at(axes[number]), -1, {.constant = part.offsets[number]}));
    if (part.strides[number] == 1 || all.is_unit(part.sizes[number])) continue;
    source = stretched(all, source, number, all.checked_size(part.strides[number]).value);
    const formula offset = all.position(indices.back());
    const formula stride = all.constant(element::i32, static_cast<double>(part.strides[number]));
    const formula multiple = all.apply(operation::multiply, {all.apply(operation::divide, {offset, stride}), stride});
    conditions.push_back(all.apply(operation::equal, {multiple, offset}));
  }
  const formula before = all.element_at(whole, all.at(axes));
  formula value = element_or(all, source, indices, before);
  for (const formula condition : conditions) value = all.apply(operation::select, {condition, value, before});
  return all.define(axes, value);
}

}  // namespace pantile::detail::importer
