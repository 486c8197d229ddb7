// Reads a kernel's reduction by its indices alone: whether it is a matrix product, and which loop plays which part.
#pragma once

#include <pantile/import/fusion.hpp>

namespace pantile::detail::importer {

struct loop_roles {
  variables accumulator;  ///< The parallel loops that the reduction varies with. A product's rows and columns are last.
  variables stepped;      ///< Reduction loops taken one element at a time, outermost first.
  std::optional<variable> tiled;  ///< The reduction loop inside those, taken a tile at a time.
  bool is_product = false;
};

/// Of equals the last, which is likelier to be contiguous.
inline variable longest(const graph& all, const variables& loops) {
  return std::ranges::max(std::views::reverse(loops), {}, [&](variable loop) { return all.typical(all.extent(loop)); });
}

/// Whether a loop slides a window: it moves an index that a parallel loop moves over the same elements.
inline bool slides(const graph& all, const kernel& each, variable loop) {
  for (const formula part : all.parts_of(each.reduced->steps)) {
    for (const index& position : all[part].indices) {
      const auto overlaps = [&](variable other) {
        const std::int64_t step = std::abs(position.factor(other));
        return step != 0 && step < std::abs(position.factor(loop)) * all.bound(all.extent(loop));
      };
      if (all[part].kind == form::read && std::ranges::any_of(each.loops, overlaps)) return true;
    }
  }
  return false;
}

inline void find_product(const graph& all, const kernel& each, loop_roles& roles) {
  const formula term = each.reduced->steps.front();
  if (each.reduced->combiner != operation::add || !all.is_application(term, operation::multiply)) return;
  // A matrix unit cannot round each product to a half, and takes no i64.
  if (all[term].narrow != all[term].type || all[term].type == element::i64) return;
  const std::set<variable> left = all.variables_in({all[term].operands[0]});
  const std::set<variable> right = all.variables_in({all[term].operands[1]});
  const auto among = [&](variables loops, bool in_left, bool in_right) {
    std::erase_if(loops,
                  [&](variable loop) { return left.contains(loop) != in_left || right.contains(loop) != in_right; });
    return loops;
  };
  const variables rows = among(each.loops, true, false);
  const variables columns = among(each.loops, false, true);
  const variables depths = among(each.reduced->loops, true, true);
  if (rows.empty() || columns.empty() || depths.empty()) return;
  variables fixed = depths;
  std::erase_if(fixed, [&](variable loop) { return slides(all, each, loop); });
  // A depthwise filter has no rows of its own, and a window is too short for a matrix unit.
  if (fixed.empty()) return;
  roles.is_product = true;
  roles.tiled = longest(all, fixed);
  const auto side_among = [&](const variables& loops) {
    return each.matmul_rows && has(loops, *each.matmul_rows) ? *each.matmul_rows : longest(all, loops);
  };
  for (const variable loop : each.loops) {
    if (loop == side_among(rows) || loop == side_among(columns)) put_last(roles.accumulator, loop);
  }
}

/// The accumulator has the batch, then the queries, and last the values' own loop.
inline loop_roles roles_in_attention(const graph& all, const kernel& each) {
  const formulas& second = all[each.reduced->steps.back()].operands;
  const std::set<variable> of_weights = all.variables_in({second[0]});
  std::set<variable> of_keys = all.variables_in({second[1]});
  for (const formula part : all.parts_of({second[0]})) {
    if (all[part].kind == form::matmul) of_keys.merge(all.variables_in({all[part].operands[1]}));
  }
  variables queries = each.loops;
  std::erase_if(queries, [&](variable loop) { return of_keys.contains(loop); });
  loop_roles roles{.accumulator = each.loops, .tiled = each.reduced->loops.front(), .is_product = true};
  put_last(roles.accumulator, longest(all, queries));
  for (const variable loop : each.loops) {
    if (!of_weights.contains(loop)) put_last(roles.accumulator, loop);
  }
  return roles;
}

inline loop_roles roles_of(const graph& all, const kernel& each) {
  if (!each.reduced) return {};
  if (each.is_attention()) return roles_in_attention(all, each);
  const reduction& reduced = *each.reduced;
  loop_roles roles{.accumulator = each.loops, .stepped = reduced.loops};
  formulas roots = reduced.steps;
  roots.insert(roots.end(), reduced.starts.begin(), reduced.starts.end());
  const std::set<variable> used = all.variables_in(roots);
  std::erase_if(roles.accumulator, [&](variable loop) { return !used.contains(loop); });
  find_product(all, each, roles);
  if (reduced.combiner && !roles.is_product) {
    // Combining across a tile takes shuffles, which a few steps do not repay.
    constexpr std::int64_t shortest_tiled = 8;
    variables worthwhile = reduced.loops;
    std::erase_if(worthwhile, [&](variable loop) {
      return all.bound(all.extent(loop)) < shortest_tiled || slides(all, each, loop);
    });
    if (!worthwhile.empty() && roles.accumulator.size() < largest_rank) roles.tiled = longest(all, worthwhile);
  }
  if (roles.tiled) std::erase(roles.stepped, *roles.tiled);
  return roles;
}

}  // namespace pantile::detail::importer
