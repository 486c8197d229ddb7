// Joins neighbouring kernels that work on the same rows, so that a norm or a softmax is one kernel. Each becomes a
// stage, which takes what earlier stages found for its rows from registers. No stage computes anything differently.
//
//   mean[m] = sum over n of x[m, n]                 for each m:
//   y[m, n] = x[m, n] - mean[m]             =>        mean = sum over n of x[m, n]
//                                                     for each n: y[m, n] = x[m, n] - mean
//
// Where a target can hold whole rows, the products before and after join too, and attention's scores are never stored.
#pragma once

#include <pantile/import/linalg.hpp>
#include <pantile/import/loop_roles.hpp>

#include <llvm/ADT/STLExtras.h>

namespace pantile::detail::importer {

struct stage : kernel {
  loop_roles roles;
  bool is_stored = true;
};

struct row_group {
  variables rows;                ///< The parallel loops of the whole kernel.
  std::optional<variable> held;  ///< A loop that every tile holds whole.
  std::vector<stage> stages;

  /// The stage whose result a formula reads, if any.
  [[nodiscard]] const stage* source_of(const expression& read) const {
    const auto found = read.reads_memory() ? std::ranges::find(stages, read.number, &stage::result) : stages.end();
    return found == stages.end() ? nullptr : &*found;
  }

  /// Those of a stage's loops that it opens itself.
  [[nodiscard]] variables inner_loops(const kernel& each) const {
    variables inner = each.loops;
    std::erase_if(inner, [&](variable loop) { return has(rows, loop) || loop == held; });
    return inner;
  }
};

class row_grouper {
 public:
  /// `results` are the tensors that must reach memory.
  row_grouper(graph& all, std::set<std::int64_t> results)
      : all_(all), limits_(all.limits), stored_(std::move(results)) {}

  std::vector<row_group> run(const std::vector<kernel>& kernels) {
    std::vector<row_group> groups;
    for (std::size_t next = 0; next < kernels.size();) {
      const kernel& first = kernels[next++];
      row_group group{first.loops, {}, {{first, roles_of(all_, first)}}};
      if (first.is_attention()) {
        group.rows = group.stages.front().loops = group.stages.front().roles.accumulator;
        group.held = group.rows.back();
        group.rows.pop_back();
      } else if (first.reduced && !groups.empty() && shares_reduction(groups.back(), first)) {
        groups.back().stages.push_back(group.stages.front());
        continue;
      } else if (const std::optional<variable> along = row_of(group.stages.front())) {
        const auto extended = [&](bool takes_products) {
          row_group longer = group;
          if (std::cmp_less_equal(all_.bound(all_.extent(*along)), limits_.longest_held_row)) longer.held = along;
          for (const kernel& each : std::span(kernels).subspan(next)) {
            const bool has_ended = longer.stages.size() == most_stages || longer.stages.back().roles.is_product;
            if (has_ended || (!takes_products && roles_of(all_, each).is_product) || !append(longer, *along, each))
              break;
          }
          return longer;
        };
        // A product after a norm keeps its own kernel, whose columns the threads can share too.
        row_group longer = extended(true);
        const bool is_chained = longer.held && !groups.empty() && prepend(longer, groups.back());
        if (is_chained) groups.pop_back();
        if (!is_chained) longer = extended(false);
        next += longer.stages.size() - (is_chained ? 2 : 1);
        if (longer.stages.size() > 1) group = longer;
      }
      groups.push_back(std::move(group));
    }
    mark_stores(groups);
    return groups;
  }

 private:
  static constexpr std::size_t most_stages = 12;

  /// The loop along which a stage reduces rows. A few long rows are left alone, to be split among the cores.
  [[nodiscard]] std::optional<variable> row_of(const stage& each) const {
    constexpr double enough_rows = 32;
    constexpr double longest_single = 1 << 15;
    const loop_roles& roles = each.roles;
    if (!limits_.is_general || !roles.tiled || roles.is_product || !roles.stepped.empty() || !is_plain(each))
      return std::nullopt;
    double rows = 1;
    for (const variable loop : each.loops) rows *= all_.typical(all_.extent(loop));
    return rows >= enough_rows || all_.typical(all_.extent(*roles.tiled)) <= longest_single ? roles.tiled
                                                                                            : std::nullopt;
  }

  [[nodiscard]] bool is_plain(const kernel& each) const {
    return all_.tensors[each.result].assertions.empty() && !each.is_attention();
  }

  /// As the matmuls that `merge_matmuls` joined do.
  static bool shares_reduction(const row_group& group, const kernel& each) {
    const stage& last = group.stages.back();
    return last.reduced && last.reduced->steps.size() > 1 && last.reduced->steps == each.reduced->steps;
  }

  [[nodiscard]] formulas reads_of(const row_group& group, const kernel& each) const {
    formulas reads;
    std::ranges::copy_if(all_.parts_of(each.roots()), std::back_inserter(reads),
                         [&](formula part) { return group.source_of(all_[part]) != nullptr; });
    return reads;
  }

  /// Notes that a loop stands for an index, which must run through its whole extent in row-major order.
  bool identify(substitution& values, const index& loop, const index& target) const {
    if (!loop.is_plain()) return false;
    variables group;
    for (const auto& term : target.terms) group.push_back(term.first);
    std::ranges::sort(group, std::greater(), [&](variable each) { return target.factor(each); });
    const auto is_static = [&](variable each) { return all_.extent(each).is_static(); };
    const variable own = loop.terms.begin()->first;
    return !group.empty() && std::ranges::all_of(group | std::views::drop(1), is_static) &&
           all_.flattened(group) == target && all_.same(all_.merged_size(group), all_.extent(own)) &&
           values.try_emplace(own, target).first->second == target;
  }

  /// The kernel in the group's own loops. Empty unless those are all different.
  std::optional<stage> renamed(kernel each, const substitution& values) {
    const auto rename = [&](variables& loops) {
      for (const variable loop : std::exchange(loops, {})) {
        const index target = values.contains(loop) ? values.at(loop) : all_.at(loop);
        const auto first = std::ssize(loops);
        for (const auto& term : target.terms) loops.push_back(term.first);
        std::ranges::sort(loops.begin() + first, loops.end(), std::greater(),
                          [&](variable one) { return target.factor(one); });
      }
    };
    each.substitute(all_, values);
    rename(each.loops);
    variables every = each.loops;
    if (each.reduced)
      rename(each.reduced->loops), every.insert(every.end(), each.reduced->loops.begin(), each.reduced->loops.end());
    if (std::set(every.begin(), every.end()).size() != every.size() || every.size() > largest_rank) return std::nullopt;
    return stage{each, roles_of(all_, each)};
  }

  bool append(row_group& group, variable along, const kernel& each) {
    const formulas reads = reads_of(group, each);
    substitution values;
    for (const formula read : reads) {
      const stage& source = *group.source_of(all_[read]);
      if (all_[read].kind != form::read || !group.inner_loops(source).empty()) return false;
      for (const auto& [given, stored] : llvm::zip(all_[read].indices, source.stored_at)) {
        if (given != stored && !identify(values, given, stored)) return false;
        if (given == stored && !std::ranges::all_of(given.terms, [&](const auto& term) {
              return identify(values, all_.at(term.first), all_.at(term.first));
            }))
          return false;
      }
    }
    // Another reduction of the same shape may read nothing of the group's, as a second mean does.
    if (reads.empty() && (!each.reduced || each.loops.size() != group.rows.size())) return false;
    for (std::size_t axis = 0; reads.empty() && axis < each.loops.size(); ++axis) {
      if (!identify(values, all_.at(each.loops[axis]), all_.at(group.rows[axis]))) return false;
    }
    variables rest = each.reduced ? each.reduced->loops : each.loops;
    std::erase_if(rest, [&](variable loop) { return values.contains(loop); });
    if (rest.size() > 1 || (rest.size() == 1 && !identify(values, all_.at(rest[0]), all_.at(along)))) return false;
    const std::optional<stage> next = is_plain(each) ? renamed(each, values) : std::nullopt;
    if (!next || !std::ranges::all_of(group.rows, [&](variable row) { return has(next->loops, row); })) return false;
    const std::size_t further = next->loops.size() - group.rows.size();
    const bool is_held_product = next->roles.is_product && group.held && !reads.empty() && further == 1;
    if (further > 1 || (next->reduced && (next->roles.tiled != along || !next->roles.stepped.empty() ||
                                          (!is_held_product && (further > 0 || next->roles.is_product)))))
      return false;
    // A product takes one row of its batch at a time, so the group's last rows must be its own.
    if (is_held_product && (group.rows.empty() || !has(std::span(next->roles.accumulator).last(2), group.rows.back())))
      return false;
    group.stages.push_back(*next);
    return true;
  }

  /// Takes in a product whose result the group reads, each element at one place.
  bool prepend(row_group& group, const row_group& before) {
    const stage& product = before.stages.front();
    if (before.stages.size() > 1 || product.is_attention() || !product.roles.is_product ||
        !group.stages.back().roles.is_product)
      return false;
    // Each tile of rows packs the other operands again, which a head's keys repay and a layer's weights do not.
    constexpr double widest_head = 256;
    for (const variable loop : {*product.roles.tiled, group.inner_loops(group.stages.back()).front()}) {
      if (all_.typical(all_.extent(loop)) > widest_head) return false;
    }
    std::set<formula> reads;
    for (const stage& each : group.stages) std::ranges::copy(reads_of(before, each), std::inserter(reads, reads.end()));
    if (reads.size() != 1 || all_[*reads.begin()].kind != form::read) return false;
    substitution values;
    for (const auto& [stored, given] : llvm::zip(product.stored_at, all_[*reads.begin()].indices)) {
      if (!identify(values, stored, given)) return false;
    }
    const std::optional<stage> first = renamed(product, values);
    if (!first || !first->roles.is_product || !group.inner_loops(*first).empty() ||
        first->loops.size() != group.rows.size() + 1)
      return false;
    const auto sides = std::span(first->roles.accumulator).last(2);
    if (!has(sides, group.rows.back()) || !has(sides, *group.held)) return false;
    group.stages.insert(group.stages.begin(), *first);
    return true;
  }

  void mark_stores(std::vector<row_group>& groups) {
    for (row_group& group : std::views::reverse(groups)) {
      for (stage& each : group.stages) {
        each.is_stored = stored_.contains(each.result) || &each == &group.stages.back();
        for (const formula part : all_.parts_of(each.roots())) {
          if (all_[part].reads_memory() && group.source_of(all_[part]) == nullptr) stored_.insert(all_[part].number);
        }
      }
    }
  }

  graph& all_;
  fusion_limits limits_;
  std::set<std::int64_t> stored_;
};

}  // namespace pantile::detail::importer
