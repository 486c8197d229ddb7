// Puts matmuls that share an operand in one kernel, which loads it once and costs one launch. The projections to
// queries, keys and values are such. Each keeps its epilogue and its result.
//
//   k[m, n] = sum over d of x[m, d] * wk[n, d]      =>      a, b = both sums, in one loop over d
//   v[m, n] = sum over d of x[m, d] * wv[n, d]              k[m, n] = a;  v[m, n] = b
#pragma once

#include <pantile/import/loop_roles.hpp>

namespace pantile::detail::importer {

class matmul_merger {
 public:
  matmul_merger(graph& all, std::vector<kernel>& kernels) : all_(all), kernels_(kernels) {}

  /// Merged kernels end up next to each other, with the same reduction.
  void run() {
    for (std::size_t first = 0; first < kernels_.size();) {
      std::size_t end = first + 1;
      const std::size_t limit = is_plain_matmul(kernels_[first]) ? std::min(kernels_.size(), first + reach) : end;
      for (std::size_t other = end; other < limit && end - first < most_merged; ++other) {
        if (is_ready_before(first, other) && join(first, end, other)) ++end;
      }
      first = end;
    }
  }

 private:
  static constexpr std::size_t reach = 8;
  static constexpr std::size_t most_merged = 3;

  [[nodiscard]] bool is_plain_matmul(const kernel& each) const {
    return each.reduced && !each.is_attention() && each.reduced->steps.size() == 1 && each.reduced->loops.size() == 1 &&
           roles_of(all_, each).is_product;
  }

  [[nodiscard]] bool is_ready_before(std::size_t first, std::size_t other) const {
    const auto between = std::span(kernels_).subspan(first, other - first) | std::views::transform(&kernel::result);
    return std::ranges::none_of(all_.parts_of(kernels_[other].roots()), [&](formula part) {
      return all_[part].reads_memory() && has(between, all_[part].number);
    });
  }

  /// Adds the kernel at `other` to those from `first` to `end`.
  bool join(std::size_t first, std::size_t end, std::size_t other) {
    const kernel& lead = kernels_[first];
    kernel added = kernels_[other];
    if (!is_plain_matmul(added) || added.loops.size() != lead.loops.size()) return false;
    substitution values;
    for (const auto& [own, led] : llvm::zip(llvm::concat<const variable>(added.loops, added.reduced->loops),
                                            llvm::concat<const variable>(lead.loops, lead.reduced->loops))) {
      if (!all_.same(all_.extent(own), all_.extent(led))) return false;
      values[own] = all_.at(led);
    }
    added.substitute(all_, values);
    if (!all_.share_a_factor(lead.reduced->steps.front(), added.reduced->steps.front())) return false;
    reduction all_sums = *lead.reduced;
    added.value = all_.carrying(added.value, std::ssize(all_sums.steps));
    added.loops = lead.loops;
    all_sums.steps.push_back(added.reduced->steps.front());
    kernels_[other] = std::move(added);
    const auto moved = std::span(kernels_).subspan(end, other + 1 - end);
    std::ranges::rotate(moved, moved.end() - 1);
    for (kernel& each : std::span(kernels_).subspan(first, end + 1 - first)) each.reduced = all_sums;
    return true;
  }

  graph& all_;
  std::vector<kernel>& kernels_;
};

}  // namespace pantile::detail::importer
