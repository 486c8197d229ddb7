// The layout of a tile that no product constrains. Lanes start along the innermost dimension, for coalescing, and
// subgroups along the outermost, so that a row is reduced within one of them where it can be.
#pragma once

#include <pantile/simt/machine.hpp>

namespace pantile::detail {

/// The factors of a tile's size along one dimension.
struct dimension_share {
  int vector = 1;  ///< Neighbours in one lane's registers.
  int lanes = 1;
  int subgroups = 1;
  int slots = 1;  ///< Vectors in each lane.

  [[nodiscard]] constexpr int per_lane() const { return vector * slots; }
};

using tile_shares = std::array<dimension_share, largest_rank>;

/// `shape` lists the innermost dimension last. A tile that `is_transposing` is loaded along one of its last two
/// dimensions and stored along the other, so each lane gets a square, and both accesses are wide.
constexpr tile_shares share_out(std::span<const std::int64_t> shape, bool is_transposing, int vector_width, int lanes,
                                int subgroups) {
  constexpr int lanes_along_a_square = 8;
  const int rank = static_cast<int>(shape.size());
  tile_shares shares;
  int elements = 1;
  for (int dimension = 0; dimension < rank; ++dimension)
    elements *= shares[dimension].slots = static_cast<int>(shape[dimension]);
  const auto take = [&](int dimension, int wanted) {
    const int share = std::gcd(shares[dimension].slots, wanted);
    shares[dimension].slots /= share;
    return share;
  };
  for (int dimension = rank; dimension-- > rank - (is_transposing ? 2 : 1);) {
    const auto most = static_cast<int>(std::bit_floor<unsigned>(std::max(elements / lanes, 1)));
    elements /= shares[dimension].vector = take(dimension, std::min(vector_width, most));
  }
  if (is_transposing) lanes /= shares[rank - 2].lanes = take(rank - 2, lanes_along_a_square);
  for (int dimension = rank; dimension-- > 0;) {
    const int share = take(dimension, lanes);
    shares[dimension].lanes *= share;
    lanes /= share;
  }
  for (int dimension = 0; dimension < rank; ++dimension)
    subgroups /= shares[dimension].subgroups = take(dimension, subgroups);
  return shares;
}

/// The positions of a tile's axes, outermost in memory first.
inline std::vector<int> memory_order(std::span<const std::string_view> axes, const kernel_plan& plan) {
  std::vector<int> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  const auto rank_of = [&](int position) { return std::ranges::find(plan.tile, axes[position], &named_size::name); };
  if (plan.contiguous > 0) std::ranges::sort(order, std::greater(), rank_of);
  return order;
}

inline layout spread_layout(std::span<const std::int64_t> shape, std::span<const std::string_view> axes,
                            const kernel_plan& plan, int lanes) {
  constexpr int long_run = 32;
  const int rank = static_cast<int>(shape.size());
  const std::vector<int> order = memory_order(axes, plan);
  std::vector<std::int64_t> sizes(rank);
  std::ranges::transform(order, sizes.begin(), [&](int position) { return shape[position]; });
  const bool is_transposing = plan.contiguous == 2 && rank > 1 && plan.tile.count > 1 &&
                              axes[order[rank - 2]] == std::next(plan.tile.begin())->name();
  const tile_shares shares = share_out(sizes, is_transposing, plan.vector_width, lanes, plan.subgroups);
  const dimension_share& inner = shares[rank - 1];
  // A lane that holds neighbouring rows loads only once what their windows share.
  const bool keeps_neighbours = plan.contiguous == 1 && inner.vector * inner.lanes >= long_run;
  layout result(rank);
  for (int next = rank; next-- > 0;) result = result.repeated(axis::slot, shares[next].vector, order[next]);
  for (int next = rank; next-- > 0;) {
    const dimension_share& share = shares[next];
    const bool has_slots_first = keeps_neighbours && next < rank - 1;
    // With its slots last, only a lane's last few elements can lie past a static edge.
    const bool has_slots_last = plan.contiguous > 0 && !has_slots_first;
    result = result.repeated(axis::slot, has_slots_first ? share.slots : 1, order[next])
                 .repeated(axis::lane, share.lanes, order[next])
                 .repeated(axis::slot, has_slots_first || has_slots_last ? 1 : share.slots, order[next])
                 .repeated(axis::subgroup, share.subgroups, order[next])
                 .repeated(axis::slot, has_slots_last ? share.slots : 1, order[next]);
  }
  return result.repeated(axis::lane, lanes / result.size(axis::lane), replicated)
      .repeated(axis::subgroup, plan.subgroups / result.size(axis::subgroup), replicated);
}

}  // namespace pantile::detail
