// Cuts the graph into kernels. Going from the results backwards, each tensor is either computed where it is read or
// stored by a kernel of its own. A kernel holds one reduction, with its producers and its epilogue, or on a GPU two
// matmuls that share an operand, as in a gated layer.
#pragma once

#include <pantile/import/graph.hpp>

namespace pantile::detail::importer {

struct kernel {
  std::int64_t result = 0;  ///< The tensor that it stores.
  variables loops;
  formula value{};
  std::optional<reduction> reduced;
  place where;
  index_list stored_at{};
  std::optional<variable> matmul_rows{};  ///< Where the layout of its operand decides them.

  [[nodiscard]] bool is_attention() const { return reduced && reduced->is_attention(); }

  [[nodiscard]] formulas roots() const { return graph::roots_of(value, reduced); }

  /// Puts indices in the place of some of its loops. The lists of loops stay as they are.
  void substitute(graph& all, const substitution& values) {
    value = all.substitute(value, values);
    for (index& each : stored_at) each = all.substituted(each, values);
    if (!reduced) return;
    for (formula& start : reduced->starts) start = all.substitute(start, values);
    for (formula& step : reduced->steps) step = all.substitute(step, values);
  }
};

class fuser {
 public:
  /// `results` are the tensors that must reach memory.
  fuser(graph& all, std::set<std::int64_t> results)
      : all_(all), results_(std::move(results)), readers_(all.tensors.size()), groups_rows_(all.limits.is_general) {}

  /// In the order of launch.
  std::vector<kernel> run() {
    count_reads();
    for (const tensor& each : all_.tensors) ends_reduction_.push_back(ends_reduction(each));
    for (const tensor& each : all_.tensors) normalises_.push_back(groups_rows_ && normalises(each));
    for (std::int64_t number = std::ssize(all_.tensors) - 1; number >= 0; --number) {
      const tensor& each = all_.tensors[number];
      if (each.role != buffer_role::temporary || (readers_[number].empty() && !results_.contains(number))) continue;
      const std::size_t weight = all_.parts_of(graph::roots_of(each.value, each.reduced)).size();
      if (can_inline(number, weight)) {
        for (const auto& [reader, read] : readers_[number]) inline_into(reader, read, weight);
      } else {
        drafts_.push_back({{number, each.axes(), each.value, each.reduced, each.where}, {}, weight});
        note_reads(drafts_.size() - 1, drafts_.back().made.roots());
      }
    }
    std::vector<kernel> kernels;
    for (draft& each : std::views::reverse(drafts_)) kernels.push_back(finished(each));
    all_.is_fused = true;
    return kernels;
  }

 private:
  /// Back ends unroll a kernel's operations over a tile, so their number bounds its code.
  static constexpr std::size_t heaviest_kernel = 160;
  static constexpr std::size_t most_recomputations = 4;

  struct draft {
    kernel made;
    std::map<formula, formula> inlined;
    std::size_t weight = 0;
  };

  /// Finds how often each tensor is read, and which have their rows reduced.
  void count_reads() {
    for (const tensor& each : all_.tensors) {
      if (each.role != buffer_role::temporary) continue;
      for (const formula part : all_.parts_of(graph::roots_of(each.value, each.reduced))) {
        if (all_[part].reads_memory()) ++read_counts_[all_[part].number];
      }
      if (!groups_rows_ || !each.reduced || all_.is_outer_product(each.reduced->steps.front())) continue;
      for (const formula part : all_.parts_of(each.reduced->steps)) {
        if (all_[part].kind == form::read) reduced_rows_.insert(all_[part].number);
      }
    }
    // The square in a norm belongs to its reduction, since others read the rows too.
    for (const std::int64_t number : std::set(reduced_rows_)) {
      const tensor& each = all_.tensors[number];
      if (each.role != buffer_role::temporary || each.reduced || read_counts_.at(number) > 1) continue;
      for (const formula part : all_.parts_of({each.value})) {
        if (all_[part].kind == form::read && read_counts_.at(all_[part].number) > 1)
          reduced_rows_.insert(all_[part].number);
      }
    }
  }

  /// How many points `loops` have, for each element of the tensor that is read.
  [[nodiscard]] double coverage(formula read, const variables& loops) const {
    double points = 1;
    double elements = 1;
    for (const variable loop : loops) points *= all_.typical(all_.extent(loop));
    for (const size each : all_.tensors[all_[read].number].shape) elements *= all_.typical(each);
    return points / elements;
  }

  /// Whether a read takes a different element at each point of `loops`.
  [[nodiscard]] bool reads_once(formula read, const variables& loops) const {
    return coverage(read, loops) <= 1 && all_.variables_in({read}) == std::set(loops.begin(), loops.end());
  }

  /// Whether a tensor is a reduction or the epilogue of one, and so too dear to compute twice. An epilogue ends at a
  /// tensor that is stored in any case: one whose rows are reduced in turn, or of which several parts are read.
  [[nodiscard]] bool ends_reduction(const tensor& each) const {
    if (each.role != buffer_role::temporary) return false;
    return each.reduced || std::ranges::any_of(all_.parts_of({each.value}), [&](formula part) {
             const std::int64_t source = all_[part].number;
             return all_[part].kind == form::read && ends_reduction_[source] && !reduced_rows_.contains(source) &&
                    reads_once(part, each.axes()) && (read_counts_.at(source) == 1 || coverage(part, each.axes()) == 1);
           });
  }

  /// Whether a tensor is elementwise work on rows and on what they reduce to, as the end of a norm or a softmax is.
  [[nodiscard]] bool normalises(const tensor& each) const {
    if (each.role != buffer_role::temporary || each.reduced) return false;
    return std::ranges::any_of(all_.parts_of({each.value}), [&](formula part) {
      if (all_[part].kind != form::read) return false;
      const bool is_spread = all_.variables_in({part}).size() < each.axes().size();
      return normalises_[all_[part].number] || (is_spread && is_statistic(all_[part].number));
    });
  }

  /// The zero points' corrections of a product of bytes are none.
  [[nodiscard]] bool is_statistic(std::int64_t number) const {
    return ends_reduction_[number] && is_floating(all_.tensors[number].type);
  }

  [[nodiscard]] bool is_product(const kernel& each) const {
    return each.reduced && all_.is_outer_product(each.reduced->steps.front());
  }

  bool can_inline(std::int64_t number, std::size_t weight) {
    const auto& readers = readers_[number];
    if (results_.contains(number) || all_.tensors[number].merges_axes()) return false;
    if (readers.size() > (ends_reduction_[number] ? 1 : most_recomputations)) return false;
    return std::ranges::all_of(readers, [&](const auto& reader) {
      const draft& host = drafts_[reader.first];
      if (host.weight + weight > heaviest_kernel || all_[reader.second].kind == form::gather) return false;
      if (all_.tensors[number].keeps_its_loops && !std::ranges::all_of(all_[reader.second].indices, &index::is_plain))
        return false;
      // It belongs with its reductions. A product would compute it again for each tile of its columns.
      if (normalises_[number] && is_product(host.made)) return false;
      if (needs_in_memory(host.made, reader.second)) return false;
      if (!ends_reduction_[number]) return true;
      return reads_once(reader.second, host.made.loops) && (!host.made.reduced || may_join(host.made, reader.second));
    });
  }

  /// Attention reads its operands again for each tile of rows, and a GPU's convolution for each tap. Only padding is
  /// worth doing again.
  [[nodiscard]] bool needs_in_memory(const kernel& host, formula read) const {
    if (!host.reduced || !all_.parts_of(host.reduced->steps).contains(read)) return false;
    if (host.is_attention()) return true;
    const auto slides = [&](const index& each) {
      return each.terms.size() > 1 &&
             std::ranges::any_of(host.reduced->loops, [&](variable loop) { return each.factor(loop) != 0; });
    };
    const auto computes = [&](formula part) {
      return !all_[part].operands.empty() && !all_.is_application(part, operation::select);
    };
    return all_.limits.is_gpu && is_product(host) && std::ranges::any_of(all_[read].indices, slides) &&
           std::ranges::any_of(all_.parts_of({all_.tensors[all_[read].number].value}), computes);
  }

  /// The term of the reduction that a read leads to, through elementwise work, in the loops of `host`.
  std::optional<formula> term_behind(const kernel& host, formula read, int steps_left) {
    const tensor& source = all_.tensors[all_[read].number];
    if (source.merges_axes() || steps_left == 0) return std::nullopt;
    substitution values = graph::pairing(source.axes(), all_[read].indices);
    if (source.reduced) {
      const reduction& reduced = *source.reduced;
      if (reduced.combiner != operation::add || reduced.loops.size() != 1 ||
          !all_.same(all_.extent(reduced.loops[0]), all_.extent(host.reduced->loops[0])))
        return std::nullopt;
      values[reduced.loops[0]] = all_.at(host.reduced->loops[0]);
      return all_.substitute(reduced.steps[0], values);
    }
    for (const formula part : all_.parts_of({all_.substitute(source.value, values)})) {
      if (all_[part].kind == form::read && ends_reduction_[all_[part].number])
        return term_behind(host, part, steps_left - 1);
    }
    return std::nullopt;
  }

  /// Whether a read leads to a matmul that can run beside the host's own.
  bool may_join(const kernel& host, formula read) {
    constexpr int longest_epilogue = 16;
    const reduction& own = *host.reduced;
    if (!all_.limits.is_gpu || own.combiner != operation::add || own.loops.size() != 1) return false;
    const std::optional<formula> term = term_behind(host, read, longest_epilogue);
    return term && own.steps.size() == 1 && all_.share_a_factor(own.steps[0], *term);
  }

  void inline_into(std::size_t reader, formula read, std::size_t weight) {
    const tensor& source = all_.tensors[all_[read].number];
    substitution values = graph::pairing(source.axes(), all_[read].indices);
    draft& host = drafts_[reader];
    host.weight += weight;
    std::optional<reduction> reduced = source.reduced;
    host.inlined[read] = all_.substitute(source.value, values);
    const bool joins = reduced && host.made.reduced;
    if (joins) values[reduced->loops[0]] = all_.at(host.made.reduced->loops[0]);
    if (reduced) {
      for (formula& start : reduced->starts) start = all_.substitute(start, values);
      for (formula& step : reduced->steps) step = all_.substitute(step, values);
      host.made.where = source.where;
    }
    if (joins) {
      host.inlined[read] = all_.carrying(host.inlined[read], std::ssize(host.made.reduced->steps));
      host.made.reduced->steps.push_back(reduced->steps[0]);
    } else if (reduced) {
      host.made.reduced = reduced;
    }
    if (host.made.reduced && has(host.made.reduced->steps, read)) host.inlined[read] = as_term(host, read);
    note_reads(reader, graph::roots_of(host.inlined[read], reduced));
  }

  /// What a reduction adds up for a tensor that it reads. A product goes to the matrix unit, unrounded, only if nothing
  /// else reads it.
  formula as_term(const draft& host, formula read) {
    const formula value = host.inlined.at(read);
    if (readers_[all_[read].number].size() > 1) return all_.kept_from_fusing(value);
    return host.made.reduced->combiner == operation::add && all_.is_outer_product(value) ? all_.unrounded(value)
                                                                                         : value;
  }

  void note_reads(std::size_t reader, const formulas& roots) {
    for (const formula part : all_.parts_of(roots)) {
      if (all_[part].reads_memory()) readers_[all_[part].number].emplace(reader, part);
    }
  }

  /// A load gives zero outside its tensor, so padding a stored tensor with zeros needs no test.
  formula without_zero_padding(formula root) {
    std::map<formula, formula> loads;
    return all_.rewrite(root, {}, [&](formula part) -> std::optional<formula> {
      if (all_[part].kind == form::read) loads[part] = part;
      if (!all_.is_application(part, operation::select)) return std::nullopt;
      const formulas& operands = all_[part].operands;
      const expression& test = all_[operands[0]];
      const bool is_zero = all_[operands[2]].kind == form::constant && all_[operands[2]].number == 0;
      if (test.kind != form::inside || !is_zero || !loads.contains(operands[1])) return std::nullopt;
      const expression& read = all_[loads[operands[1]]];
      const tensor& source = all_.tensors[read.number];
      for (std::size_t axis = 0; axis < read.indices.size() && interval{}.is_within(source.span); ++axis) {
        if (read.indices[axis] == test.indices[0] && all_.same(source.shape[axis], {test.number}))
          return loads[part] = loads[operands[1]];
      }
      return std::nullopt;
    });
  }

  kernel finished(draft& each) {
    std::map<formula, formula> expansions;
    const auto expand = [&](formula root) {
      return all_.rewrite(root, {}, [&](formula part) {
        return expansions.contains(part) ? std::optional(expansions.at(part)) : std::nullopt;
      });
    };
    // A tensor reads only earlier ones.
    std::multimap<std::int64_t, formula> in_order;
    for (const auto& entry : each.inlined) in_order.emplace(all_[entry.first].number, entry.first);
    for (const auto& entry : in_order) {
      const formula expansion = expand(each.inlined.at(entry.second));
      expansions[entry.second] = expansion;
    }
    kernel& made = each.made;
    for (const variables& group : all_.tensors[made.result].groups) made.stored_at.push_back(all_.flattened(group));
    made.value = without_zero_padding(expand(made.value));
    if (!all_.uses_carried(made.value)) made.reduced.reset();
    if (!made.reduced) return made;
    for (formula& start : made.reduced->starts) start = without_zero_padding(expand(start));
    for (formula& step : made.reduced->steps) step = without_zero_padding(expand(step));
    return made;
  }

  graph& all_;
  std::set<std::int64_t> results_;
  std::vector<std::set<std::pair<std::size_t, formula>>> readers_;
  bool groups_rows_;
  std::map<std::int64_t, int> read_counts_;
  std::set<std::int64_t> reduced_rows_;
  std::vector<bool> ends_reduction_;
  std::vector<bool> normalises_;
  std::vector<draft> drafts_;
};

}  // namespace pantile::detail::importer
