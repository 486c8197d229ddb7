// Chooses each core's tile, and how tiles spread over the array. It routes each candidate for real, so memory is
// counted exactly, and ranks those that fit by a rough count of cycles.
#pragma once

#include <pantile/targets/aie/passes/vector_loops.hpp>
#include <pantile/targets/aie/routing.hpp>
#include <pantile/transforms/kernel_summary.hpp>

#include <set>

namespace pantile::detail::aie {

/// What a dimension's tile size must be a multiple of; 0 if the size must be 1, as a batch's must.
inline std::int64_t granule_of(const kernel_summary& kernel, const std::string& dimension) {
  std::int64_t granule = 1;
  bool is_outer = false;
  for (const product_summary& matmul : kernel.products) {
    if (dimension == matmul.rows || dimension == matmul.columns) granule = matmul_side;
    if (dimension == matmul.depth) granule = std::max(granule, matmul_k);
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
      : nest_(nest), storage_(nest, device), summary_(summary), device_(device), given_(given) {
    for (mlir::Operation* op : storage_.consumers) add_work(op);
    for (const loop_summary& loop : summary.loops) options_.push_back(sizes_for(loop));
  }

  /// The best plan that needs at most `room` bytes on each core.
  core_plan plan(std::int64_t room) {
    room_ = room;
    candidate best;
    for (const core_plan& grid : grids()) best = std::min(best, search(grid), is_better);
    if (best.excess > 0) refuse_plan(best.plan);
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

 private:
  struct candidate {
    core_plan plan;
    std::int64_t excess = std::numeric_limits<std::int64_t>::max();
    double cycles = 0;
  };

  struct work {
    mlir::Value tile;
    int loop = none;
    double cycles = 0;  ///< For each element, one at a time.
    bool is_vector = false;
    mlir::Value left;  ///< Of a matmul.
    std::optional<instruction> unit;
  };

  static bool is_better(const candidate& left, const candidate& right) {
    return std::tie(left.excess, left.cycles) < std::tie(right.excess, right.cycles);
  }

  void add_work(mlir::Operation* op) {
    constexpr double emulated_float = 12;
    const int loop = nest_.loop_around(op);
    for (const mlir::Value input : storage_.inputs_of(op)) {
      const bool is_operand = mlir::isa<mma_op>(op) && storage_.loaded_operand(input).first != none;
      if (is_operand || (storage_.home_of(input) != none && !mlir::isa<reduce_op>(op))) continue;
      const auto expression = storage_plan::expression_of(input);
      const bool is_vector = llvm::all_of(
          expression, [](mlir::Value each) { return is_leaf(each) || has_vector_form(each.getDefiningOp()); });
      work_.push_back(
          {input, loop, static_cast<double>(expression.size()) * (is_vector ? 1 : emulated_float), is_vector});
    }
    if (mlir::isa<mma_op>(op))
      work_.push_back({op->getResult(0), loop, 4, true, op->getOperand(0), instruction_of(op, device_)});
  }

  [[nodiscard]] numbers sizes_for(const loop_summary& loop) const {
    constexpr std::int64_t largest_side = 512;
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
    if (summary_.whole.find(loop.dimension)) return {round_up(loop.extent, granule)};
    const std::int64_t most = std::min(round_up(loop.extent, std::max<std::int64_t>(granule, vector_lanes)),
                                       granule > 1 ? largest_side : 8192);
    std::set<std::int64_t> sizes;
    for (std::int64_t power = granule; power <= most; power *= 2)
      sizes.insert({power, 3 * power, granule > 1 ? 5 * power : power, granule > 1 ? 7 * power : power});
    for (const std::int64_t parts : {1, 2, 3, 4, 8, 16, 32})
      sizes.insert(round_up(divide_up(loop.extent, parts), granule));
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

  [[nodiscard]] double compute_cycles(const routing& routes) const {
    constexpr double entering_a_loop = 20;
    const double moving_a_sum = device_.is_npu2 ? 0.125 : 0.25;
    double total = 0;
    for (const work& each : work_) {
      const auto elements = static_cast<double>(routes.elements_of(each.tile));
      const std::int64_t row = nest_.shape_of(each.tile, routes.plan.tile).back();
      const double k = each.left ? static_cast<double>(nest_.shape_of(each.left, routes.plan.tile).back()) : 1;
      double cycles = elements * k * each.cycles / (each.is_vector && row % vector_lanes == 0 ? vector_lanes : 1);
      if (each.unit) cycles = elements * ((k / each.unit->per_cycle) + moving_a_sum);
      total += routes.runs_of(each.loop) * (cycles + entering_a_loop);
    }
    return total;
  }

  [[nodiscard]] double cycles_of(const routing& routes) const {
    constexpr double per_transfer = 60;
    constexpr double per_burst = 16;
    constexpr double per_core = 20;
    std::array<double, 3> channel{};
    double dram = 0;
    double commands = 0;
    double filling = 0;
    for (const auto& [way, lifetime] : llvm::zip(routes.routes, storage_.loads)) {
      const std::int64_t object = routes.streams[way.through].object_bytes;
      const double boxes =
          routes.runs_of(lifetime.loop) * (routes.is_per_core(way.through) ? routes.plan.rows : way.turns);
      const double bursts = static_cast<double>(way.moved.elements) / static_cast<double>(way.moved.loops.back().size);
      const double bytes = boxes * static_cast<double>(way.objects * object);
      const bool is_alone = llvm::count_if(routes.routes, [&, &way = way](const route& other) {
                              return other.through == way.through;
                            }) == 1;
      const bool is_main = &way == &routes.routes[routes.streams[way.through].main_access];
      channel.at(way.through) += bytes / device_.channel_bytes_per_cycle();
      dram += routes.channels_of(way.through) * (bytes + (boxes * bursts * per_burst)) / device_.dram_bytes_per_cycle();
      commands += routes.channels_of(way.through) * per_transfer *
                  (is_alone  ? 1
                   : is_main ? routes.runs_of(nest_.parallel_loops - 1)
                             : 2 * boxes);
      filling += static_cast<double>(object) * (routes.is_per_core(way.through) ? routes.plan.rows : 1) /
                 device_.channel_bytes_per_cycle();
    }
    // Nothing overlaps the last of an output that has no second buffer.
    const bool stalls = routes.routes[routes.streams[output].main_access].objects > 1 ||
                        (routes.buffer_in_output != none && routes.streams[output].depth == 1);
    const double compute = compute_cycles(routes) + (stalls ? channel[output] / 2 : 0);
    // DRAM is shared with the rest of the machine and takes most of the power, so it counts even if it is no limit.
    return std::max({compute, channel[0], channel[1], channel[2], dram, commands}) + (1.5 * dram) +
           ((compute + commands) / 8) + filling + (per_core * routes.plan.rows * routes.plan.columns);
  }

  [[nodiscard]] candidate evaluate(core_plan plan, llvm::ArrayRef<int> picks) const {
    for (const auto& [sizes, pick] : llvm::zip(options_, picks)) {
      if (pick < 0 || pick >= std::ssize(sizes)) return {};
      plan.tile.push_back(sizes[pick]);
    }
    if (plan.rows == 0) spread(plan);
    const routing routes(nest_, storage_, device_, plan);
    if (routes.oversized != nullptr) return {plan, std::numeric_limits<std::int64_t>::max() - 1};
    return {plan, std::max<std::int64_t>(routes.memory_bytes - room_, 0), cycles_of(routes)};
  }

  /// Climbs from the smallest tiles. Memory ties the sizes together, so it also trades one against another.
  [[nodiscard]] candidate search(const core_plan& grid) const {
    llvm::SmallVector<int> picks(options_.size());
    candidate best = evaluate(grid, picks);
    for (int distance = 1; distance <= 4;) {
      const llvm::SmallVector<int> from = picks;
      const auto consider = [&](std::size_t first, int up, std::size_t second, int down) {
        llvm::SmallVector<int> next = from;
        next[first] += up;
        next[second] -= down;
        const candidate tried = evaluate(grid, next);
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
    const routing routes(nest_, storage_, device_, smallest);
    if (routes.oversized != nullptr) refuse_oversized(*routes.oversized);
    const std::string breach =
        fmt::format("core tile (0, {}): with {} it needs {} bytes, and the limit is {}", first_core_row,
                    to_string(describe(smallest)), routes.memory_bytes + core_limits.memory_bytes - room_,
                    core_limits.memory_bytes);
    if (given_.tile.count == 0) refuse_at(summary_.where, "{}; split the work over several kernels", breach);
    pantile::aie::schedule freer = given_;
    freer.tile = {};
    planner other(nest_, summary_, device_, freer);
    refuse_at(summary_.where, "{}; '{}' would fit", breach, to_string(other.describe(other.plan(room_))));
  }

  const loop_nest& nest_;
  storage_plan storage_;
  const kernel_summary& summary_;
  const machine& device_;
  pantile::aie::schedule given_;
  std::vector<work> work_;
  std::vector<numbers> options_;
  std::int64_t room_ = 0;
};

}  // namespace pantile::detail::aie
