// Chooses each core's tile, and how tiles spread over the array. It routes each candidate for real, so memory is
// counted exactly, and ranks those that fit by a rough count of cycles.
#pragma once

#include <pantile/targets/aie/cost_model.hpp>
#include <pantile/transforms/kernel_summary.hpp>

#include <map>
#include <set>

namespace pantile::detail::aie {

/// What a dimension's tile size must be a multiple of; 0 if the size must be 1, as a batch's must.
inline std::int64_t granule_of(const kernel_summary& kernel, const std::string& dimension) {
  std::int64_t granule = 1;
  bool is_outer = false;
  for (const product_summary& matmul : kernel.products) {
    if (llvm::is_contained({matmul.rows, matmul.columns, matmul.depth}, dimension)) granule = matmul_granule;
    is_outer |= llvm::is_contained(matmul.outer, dimension);
  }
  if (is_outer && granule > 1)
    refuse_at(kernel.where, "{} is a batch of one matmul and a side of another; give each a kernel of its own",
              dimension);
  return is_outer ? 0 : granule;
}

class planner {
 public:
  planner(const loop_nest& nest, const kernel_summary& summary, const machine& device,
          const pantile::aie::schedule& given)
      : nest_(nest),
        storage_(nest, device),
        costs_(nest, storage_, device),
        summary_(summary),
        device_(device),
        given_(given) {
    for (const loop_summary& loop : summary.loops) options_.push_back(sizes_for(loop));
  }

  /// The best plan that needs at most `room` bytes on each core.
  core_plan plan(std::int64_t room) {
    room_ = room;
    candidate best;
    for (const core_plan& grid : grids()) {
      best = std::min(best, search(grid, false), is_better);
      if (grid.broadcasts_rows) best = std::min(best, search(grid, true), is_better);
    }
    if (best.excess > 0) refuse_plan(best.plan);
    keep_under_watchdog(best.plan);
    return best.plan;
  }

  [[nodiscard]] pantile::aie::schedule describe(const core_plan& plan) const {
    pantile::aie::schedule result{.bfp16 = given_.bfp16, .older_acquire = given_.older_acquire};
    for (const auto& [loop, size] : llvm::zip(summary_.loops, plan.tile)) result.tile.set(loop.dimension, size);
    if (plan.row_loop == none) return result;
    result.cores.set(summary_.loops[plan.row_loop].dimension, plan.rows);
    result.cores.set(summary_.loops[plan.column_loop].dimension,
                     plan.columns * (plan.row_loop == plan.column_loop ? plan.rows : 1));
    return result;
  }

  /// Of the last `plan`.
  [[nodiscard]] plan_reasons reasons(const core_plan& chosen) const {
    plan_reasons found{
        {{to_string(describe(chosen)), costs_.explain(routing::best(nest_, storage_, device_, chosen))}}};
    for (const core_plan& other : llvm::make_second_range(fitting_)) {
      const std::string schedule = to_string(describe(other));
      if (found.plans.size() == plan_reasons::most_plans) break;
      if (std::ranges::count(found.plans, schedule, &weighed_plan::schedule) == 0)
        found.plans.push_back({schedule, costs_.explain(routing::best(nest_, storage_, device_, other))});
    }
    return found;
  }

 private:
  struct candidate {
    core_plan plan;
    std::int64_t excess = std::numeric_limits<std::int64_t>::max();
    double cycles = 0;
  };

  static bool is_better(const candidate& left, const candidate& right) {
    return std::tie(left.excess, left.cycles) < std::tie(right.excess, right.cycles);
  }

  /// The driver ends a start that takes 2 s, which at the slowest clock is four times this estimate. So the host takes
  /// over the outer rounds of a longer one.
  void keep_under_watchdog(core_plan& plan) const {
    constexpr double most_cycles = 4e8;
    const routing whole = routing::best(nest_, storage_, device_, plan);
    for (const int loop : llvm::concat<const int>(whole.rounds, llvm::ArrayRef(whole.row_rounds))) {
      if (loop == none || whole.steps[loop].trips == 1 || storage_.user_of_position(loop) != nullptr) continue;
      if (costs_.of_one_start(routing::best(nest_, storage_, device_, plan)).cycles > most_cycles)
        plan.host_loops.push_back(loop);
    }
  }

  [[nodiscard]] numbers sizes_for(const loop_summary& loop) const {
    constexpr std::int64_t largest_side = 512;
    constexpr std::int64_t largest_usual_side = 256;
    const std::int64_t extent = loop.extent == dynamic ? usual_dynamic_extent : loop.extent;
    const std::int64_t granule = granule_of(summary_, loop.dimension);
    if (const auto size = given_.tile.find(loop.dimension)) {
      if (granule == 0 && *size != 1)
        refuse_at(summary_.where, "{0} is a batch of a matmul, so the schedule must give it {0}:1", loop.dimension);
      if (granule > 1 && (*size % granule != 0 || *size > largest_side)) {
        refuse_at(summary_.where,
                  "the schedule's tile {0}:{1} must be a multiple of {2} up to {3}, to hold whole matrix instructions; "
                  "{0}:{4} would",
                  loop.dimension, *size, granule, largest_side, std::min(round_up(*size, granule), largest_side));
      }
      return {*size};
    }
    if (granule == 0) return {1};
    if (summary_.whole.find(loop.dimension)) return {round_up(extent, granule)};
    const std::int64_t most =
        std::min(round_up(extent, std::max<std::int64_t>(granule, vector_lanes)), granule > 1 ? largest_side : 8192);
    std::set<std::int64_t> sizes;
    for (std::int64_t power = granule; power <= most; power *= 2)
      sizes.insert({power, 3 * power, granule > 1 ? 5 * power : power, granule > 1 ? 7 * power : power});
    for (std::int64_t size = granule; granule > 1 && size <= largest_usual_side; size += granule * (size < 128 ? 1 : 2))
      sizes.insert(size);
    for (const std::int64_t parts : {1, 2, 3, 4, 8, 16, 32}) sizes.insert(round_up(divide_up(extent, parts), granule));
    return llvm::to_vector<8>(llvm::make_range(sizes.begin(), sizes.upper_bound(most)));
  }

  /// The ways to lay parallel loops over rows and columns of cores.
  [[nodiscard]] std::vector<core_plan> grids() const {
    const bool has_matmul = !summary_.products.empty();
    if (const auto fixed = grid_for(nest_, device_, given_.cores, has_matmul)) {
      if (!fits_array(*fixed, device_)) {
        refuse("the schedule's cores={} make no rectangle on {}, which has {} rows and {} columns of cores",
               format_extents(given_.cores, ':'), device_.name(), core_rows, device_.columns());
      }
      return {*fixed};
    }
    llvm::SmallVector<int> loops = spreadable_loops(nest_);
    sort_by(loops, [&](int loop) { return -nest_.loops[loop].extent; });
    loops.truncate(std::min<std::size_t>(loops.size(), 3));
    std::vector<core_plan> found;
    for (const int down : loops) {
      for (const int across : loops) found.push_back({{}, down, across, 0, 0, has_matmul && down != across});
    }
    return found.empty() ? std::vector<core_plan>(1) : found;
  }

  /// The fewest cores that finish in the fewest rounds.
  void spread(core_plan& plan) const {
    const auto cores = [&](int loop, std::int64_t most) {
      const std::int64_t tiles = divide_up(nest_.loops[loop].extent, plan.tile[loop]);
      return static_cast<int>(divide_up(tiles, divide_up(tiles, most)));
    };
    if (plan.row_loop != plan.column_loop) {
      plan.rows = cores(plan.row_loop, core_rows);
      plan.columns = cores(plan.column_loop, device_.columns());
      return;
    }
    int count = cores(plan.row_loop, core_rows * device_.columns());
    while (fold_cores(device_, count).first > core_rows) ++count;
    std::tie(plan.rows, plan.columns) = fold_cores(device_, count);
  }

  candidate evaluate(core_plan plan, llvm::ArrayRef<int> picks, bool may_be_resident) {
    for (const auto& [sizes, pick] : llvm::zip(options_, picks)) {
      if (pick < 0 || pick >= std::ssize(sizes)) return {};
      plan.tile.push_back(sizes[pick]);
    }
    if (plan.rows == 0) spread(plan);
    const routing routes(nest_, storage_, device_, plan, may_be_resident);
    if (routes.oversized != nullptr) return {plan, std::numeric_limits<std::int64_t>::max() - 1};
    candidate tried{plan, routes.excess(room_), costs_.score(routes)};
    if (tried.excess <= 0) fitting_.emplace(tried.cycles, plan);
    return tried;
  }

  /// Climbs from the smallest tiles. Memory ties the sizes together, so it also trades one against another.
  candidate search(const core_plan& grid, bool may_be_resident) {
    llvm::SmallVector<int> picks(options_.size());
    candidate best = evaluate(grid, picks, may_be_resident);
    for (int distance = 1; distance <= 4;) {
      const llvm::SmallVector<int> from = picks;
      const auto consider = [&](std::size_t first, int up, std::size_t second, int down) {
        llvm::SmallVector<int> next = from;
        next[first] += up;
        next[second] -= down;
        const candidate tried = evaluate(grid, next, may_be_resident);
        if (is_better(tried, best)) std::tie(best, picks) = std::pair(tried, next);
      };
      for (std::size_t first = 0; first < from.size(); ++first) {
        for (const int move : {distance, -distance, distance + 4}) consider(first, move, first, 0);
        for (std::size_t second = 0; second < from.size() && distance > 1; ++second) {
          for (int other = 1; other <= 4 && second != first; ++other) consider(first, distance - 1, second, other);
        }
      }
      distance = picks == from ? distance + 1 : 1;
    }
    return best;
  }

  [[noreturn]] void refuse_plan(const core_plan& smallest) const {
    const routing routes(nest_, storage_, device_, smallest, false);
    if (routes.oversized != nullptr) refuse_oversized(*routes.oversized);
    const std::string breach =
        fmt::format("with {} {}", to_string(describe(smallest)), routes.describe_overflow(room_));
    if (given_.tile.count == 0) refuse_at(summary_.where, "{}; split the work over several kernels", breach);
    pantile::aie::schedule freer = given_;
    freer.tile = {};
    planner other(nest_, summary_, device_, freer);
    refuse_at(summary_.where, "{}; '{}' would fit", breach, to_string(other.describe(other.plan(room_))));
  }

  const loop_nest& nest_;
  storage_plan storage_;
  cost_model costs_;
  const kernel_summary& summary_;
  const machine& device_;
  pantile::aie::schedule given_;
  std::vector<numbers> options_;
  std::int64_t room_ = 0;
  std::multimap<double, core_plan> fitting_;  ///< All that were tried and fit, by their cycles.
};

}  // namespace pantile::detail::aie
