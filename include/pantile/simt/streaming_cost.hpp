// Estimates the cycles that a kernel with no product takes under a plan, from its bytes, its instructions, how many
// workgroups a core holds and how many waves of them there are. It serves only to rank plans.
#pragma once

#include <pantile/simt/spread.hpp>

#include <cmath>
#include <optional>

namespace pantile::detail {

class streaming_cost {
 public:
  static constexpr std::size_t most_loops = 12;

  /// `loops` are the kernel's, in the order of the plans' tiles, and `blank` has all else that the plans share.
  streaming_cost(const simt_machine& machine, const kernel_summary& kernel, std::span<const loop_summary> loops,
                 const kernel_plan& blank)
      : machine_(machine), kernel_(kernel), loops_(loops), blank_(blank) {
    for (const access_summary& each : kernel.accesses) accesses_.push_back(index(each.axes, each.runs, each.along));
    for (const reduction_summary& each : kernel.reductions)
      reductions_.push_back(index(each.axes, each.runs, each.axis));
    for (const arithmetic_summary& each : kernel.arithmetic) arithmetic_.push_back(index(each.axes, each.runs, ""));
    // A smaller tile takes its layout from one that it is broadcast to, or reduced from.
    for (tile_kind& kind : kinds_) {
      for (const tile_kind& other : kinds_) {
        if ((other.set & kind.host) == kind.host) kind.host = other.set;
      }
    }
  }

  /// The elements of the largest tile. `sizes` has one for each loop.
  [[nodiscard]] std::int64_t largest_tile(std::span<const std::int64_t> sizes) const {
    std::int64_t largest = 1;
    for (const tile_kind& kind : kinds_) {
      std::int64_t elements = 1;
      for (std::size_t loop = 0; loop < sizes.size(); ++loop)
        elements *= (kind.set >> loop & 1U) != 0 ? sizes[loop] : 1;
      largest = std::max(largest, elements);
    }
    return largest;
  }

  /// `subgroups` counts those of all the `workgroups` that share a tile. Empty if sharing would serve nothing.
  /// `parts` gets what each resource takes.
  std::optional<double> cycles(std::span<const std::int64_t> sizes, int subgroups, int workgroups,
                               cost_estimate* parts = nullptr) {
    start(sizes, subgroups);
    for (std::size_t each = 0; each < accesses_.size(); ++each) add(kernel_.accesses[each], accesses_[each]);
    for (std::size_t each = 0; each < reductions_.size(); ++each) add(kernel_.reductions[each], reductions_[each]);
    for (std::size_t each = 0; each < arithmetic_.size(); ++each) add(kernel_.arithmetic[each], arithmetic_[each]);
    if (workgroups > 1 && sum_.exchanges == 0) return std::nullopt;
    return total(subgroups / workgroups, workgroups, parts);
  }

 private:
  using loop_set = unsigned;  ///< A bit for each loop.

  struct tile_kind {
    loop_set set = 0;
    loop_set host = 0;
    std::array<dimension_share, most_loops> shares{};  ///< By loop.
  };

  struct work {
    std::size_t kind = 0;
    loop_set around = 0;
    double times = 1;
    std::optional<std::size_t> axis;
  };

  /// For one tile.
  struct totals {
    double instructions = 30;  ///< Of each lane.
    double registers = 0;
    double largest = 1;    ///< The most elements that a lane holds of one tile.
    double requests = 0;   ///< For cache lines, by each subgroup.
    double moved = 0;      ///< Bytes to and from the shared cache.
    double reloaded = 0;   ///< Those of them that an earlier loop has loaded.
    double necessary = 0;  ///< Bytes in memory, for the whole kernel.
    double waits = 0;      ///< For memory, one after another.
    double shuffles = 0;
    double exchanges = 0;  ///< Between subgroups.
    std::vector<loop_set> loading;
  };

  [[nodiscard]] std::optional<std::size_t> position_of(std::string_view name) const {
    const auto found = std::ranges::find(loops_, name, &loop_summary::dimension);
    return found == loops_.end() ? std::nullopt : std::optional(found - loops_.begin());
  }

  [[nodiscard]] loop_set set_of(std::span<const std::string> names) const {
    loop_set set = 0;
    for (const std::string& name : names) set |= 1U << position_of(name).value_or(0);
    return set;
  }

  work index(std::span<const std::string> axes, const repetition& runs, std::string_view axis) {
    const loop_set set = set_of(axes);
    const std::size_t kind = std::ranges::find(kinds_, set, &tile_kind::set) - kinds_.begin();
    if (kind == kinds_.size()) kinds_.push_back({set, set});
    return {kind, set_of(runs.loops), runs.times, position_of(axis)};
  }

  void start(std::span<const std::int64_t> sizes, int subgroups) {
    sizes_ = sizes;
    sum_ = {};
    tiles_ = 1;
    for (std::size_t loop = 0; loop < sizes.size(); ++loop) tiles_ *= loops_[loop].is_parallel ? steps(loop) : 1;
    for (tile_kind& kind : kinds_) {
      std::array<std::int64_t, most_loops> shape{};
      std::size_t rank = 0;
      const auto is_axis = [&](std::size_t loop) { return (kind.host >> loop & 1U) != 0 && sizes[loop] > 1; };
      for (std::size_t loop = sizes.size(); loop-- > 0;) shape[rank] = sizes[loop], rank += is_axis(loop) ? 1 : 0;
      const tile_shares shares =
          rank == 0 ? tile_shares{}
                    : share_out(std::span(shape).first(rank), blank_.contiguous == 2 && is_axis(0) && is_axis(1),
                                blank_.vector_width, machine_.lanes, subgroups);
      for (std::size_t loop = 0; loop < sizes.size(); ++loop)
        kind.shares[loop] = is_axis(loop) ? shares[--rank] : dimension_share{};
    }
  }

  [[nodiscard]] double steps(std::size_t loop) const {
    return static_cast<double>(divide_up(loops_[loop].likely_extent, sizes_[loop]));
  }

  /// The product of `factor` over some loops.
  [[nodiscard]] double over(loop_set set, const auto& factor) const {
    double product = 1;
    for (; set != 0; set &= set - 1) product *= static_cast<double>(factor(std::countr_zero(set)));
    return product;
  }

  [[nodiscard]] double steps_around(const work& item) const {
    return over(item.around, [&](std::size_t loop) { return steps(loop); });
  }
  [[nodiscard]] double runs(const work& item) const { return item.times * steps_around(item); }
  [[nodiscard]] double per_lane(const work& item) const {
    const tile_kind& kind = kinds_[item.kind];
    return over(kind.set, [&](std::size_t loop) { return kind.shares[loop].per_lane(); });
  }

  void add(const arithmetic_summary& arithmetic, const work& item) {
    if (!arithmetic.is_repeat || steps_around(item) > 1)
      sum_.instructions += arithmetic.instructions * per_lane(item) * runs(item);
  }

  void add(const access_summary& access, const work& item) {
    constexpr double sector = 32;
    constexpr double cache_line = 128;
    if (access.is_repeat && steps_around(item) == 1) return;
    const tile_kind& kind = kinds_[item.kind];
    const dimension_share along = item.axis ? kind.shares[*item.axis] : dimension_share{};
    const double width = std::min(access.width, along.vector);
    double elements = per_lane(item);
    double tile = over(kind.set, [&](std::size_t loop) { return std::min(sizes_[loop], loops_[loop].likely_extent); });
    double unrolled = 1;
    for (const named_size& window : access.windows) {
      const std::size_t loop = position_of(window.name()).value_or(0);
      const auto taps = static_cast<double>(window.size);
      elements *= 1 + ((taps - 1) / kind.shares[loop].per_lane());
      tile *= 1 + ((taps - 1) / static_cast<double>(sizes_[loop]));
      unrolled *= taps;
    }
    const double count = runs(item) / unrolled;
    const double row_bytes = static_cast<double>(item.axis ? sizes_[*item.axis] : 1) * access.element_bytes;
    const double rows = over(kind.set, [&](std::size_t loop) { return kind.shares[loop].lanes; }) / along.lanes;
    sum_.instructions += count * elements * ((2 / width) + (access.element_bytes < 4 ? 1 : 0));
    sum_.requests +=
        count * elements / width * rows * std::ceil(along.lanes * along.vector * access.element_bytes / cache_line);
    // What all tiles share stays in a cache nearby.
    const double nearness = kind.set == kind.host || access.is_store ? 1 : 0.25;
    const double moved = count * tile * access.element_bytes * nearness * (1 + (sector / 2 / row_bytes));
    sum_.moved += moved;
    sum_.reloaded += access.is_repeat ? moved : 0;
    sum_.necessary += std::min(access.tensor_bytes, moved * tiles_) * (1 + (4 / row_bytes));
    sum_.largest = std::max(sum_.largest, per_lane(item));
    if (access.is_store) return;
    if (!access.is_repeat)
      sum_.registers += elements / std::sqrt(unrolled) * std::max(access.element_bytes / 4.0, 1 / width);
    // The loads of one loop's body wait together.
    loop_set waiting = item.times > 1 ? 1U << most_loops : 0;
    for (std::size_t loop = 0; loop < sizes_.size(); ++loop)
      waiting |= steps(loop) > 1 ? item.around & (1U << loop) : 0;
    if (std::ranges::count(sum_.loading, waiting) > 0 && !access.is_indirect) return;
    sum_.loading.push_back(waiting);
    sum_.waits += count * (access.is_repeat || item.times > 1 ? 0.6 : 1);
  }

  /// Each subgroup holds all of a scan's axis, in the layout of any tile that it may have been computed from.
  [[nodiscard]] double per_lane_in_scan(const work& item) const {
    const loop_set own = kinds_[item.kind].set;
    double most = 1;
    for (const tile_kind& kind : kinds_) {
      most = std::max(most, over(own & kind.set, [&](std::size_t loop) {
                        return kind.shares[loop].per_lane() * (loop == item.axis ? kind.shares[loop].subgroups : 1);
                      }));
    }
    return most;
  }

  void add(const reduction_summary& reduction, const work& item) {
    const dimension_share along = item.axis ? kinds_[item.kind].shares[*item.axis] : dimension_share{};
    const double elements = reduction.is_scan ? per_lane_in_scan(item) : per_lane(item);
    const double results = reduction.is_scan ? elements : elements / along.per_lane();
    const double count = reduction.only_accumulates && (item.around & (item.around - 1)) == 0 ? 1 : runs(item);
    const double rounds = std::log2(along.lanes * (reduction.is_scan ? 1 : along.subgroups));
    sum_.instructions += (runs(item) * elements) + (count * results * 2 * rounds);
    sum_.largest = std::max(sum_.largest, elements);
    sum_.shuffles += count * rounds;
    if (along.subgroups == 1 || reduction.is_scan) return;
    sum_.exchanges += count;
    sum_.instructions += count * (10 + (4 * results));
  }

  /// Its constants were fitted to the times of 150 plans of 22 kernels on an H100.
  [[nodiscard]] double total(int subgroups, int workgroups, cost_estimate* parts) const {
    constexpr double most_registers = 255;
    constexpr double launch_cycles = 160;
    constexpr double shuffle_cycles = 40;
    constexpr double barrier_cycles = 130;
    const simt_machine::rates& speed = machine_.speed;
    const double threads = subgroups * machine_.lanes;
    const bool holds_floats =
        !kernel_.reductions.empty() || std::ranges::any_of(accesses_, [](const work& each) { return each.times > 1; });
    const double needed = 13 + sum_.registers + (sum_.largest * (holds_floats ? 0.2 : 0.125));
    const double allowed = std::min(most_registers, machine_.core.registers / threads);
    const double resident = std::min({std::floor(machine_.core.registers / (std::min(needed, allowed) * threads)),
                                      std::floor(1.0 * machine_.core.subgroups / subgroups),
                                      static_cast<double>(machine_.core.workgroups)});
    const double count = tiles_ * workgroups;
    const double waves = std::max(1.0, count / (speed.cores * resident));
    // Some of what a second loop loads again has left the cache, and more if many rows are open at once.
    const double open_bytes = sum_.reloaded * tiles_ / waves;
    const double missed = std::clamp((open_bytes / (2 * speed.cache_size)) - 0.15, 0.2, 1.0) * sum_.reloaded * tiles_;
    // It takes several subgroups to issue an instruction in every cycle.
    const double issuing =
        sum_.instructions * threads / speed.lane_operations * (1.33 + (2.4 / (resident * subgroups)));
    const double busy = std::max({issuing, sum_.requests * subgroups, 2 * sum_.moved / workgroups / speed.cache_bytes});
    const double latency = launch_cycles + (sum_.waits * speed.memory_cycles) + (sum_.shuffles * shuffle_cycles) +
                           (sum_.exchanges * (workgroups > 1 ? 1.5 * speed.cluster_cycles : barrier_cycles)) +
                           std::max(busy, 2.4 * sum_.instructions);
    const std::array limits{(sum_.necessary + missed) / (speed.cores * speed.memory_bytes),
                            std::ceil(count / speed.cores) * std::max(busy, launch_cycles), 0.63 * waves * latency};
    constexpr std::array names{"memory", "instructions and cache requests", "latency"};
    for (std::size_t part = 0; parts != nullptr && part < names.size(); ++part) parts->add(names[part], limits[part]);
    // The limits overlap, though never perfectly.
    constexpr double sharpness = 6;
    double overlapped = 0;
    for (const double limit : limits) overlapped += std::pow(limit, sharpness);
    // Cores idle between workgroups if they hold few, or if a cluster waits for room in all of them. Very small
    // workgroups, and very many elements in a lane, use memory less well.
    const double losses = (0.15 / (resident * resident)) + (workgroups > 1 ? 0.25 + (0.007 * subgroups) : 0) +
                          (0.22 / (subgroups * subgroups)) + (sum_.largest / 1500);
    const double spilling = std::max((needed + (holds_floats ? sum_.largest / 2 : 0)) / allowed, 1.0);
    return (std::pow(overlapped, 1 / sharpness) * (1 + losses) * std::pow(spilling, 4)) + (latency / 20);
  }

  const simt_machine& machine_;
  const kernel_summary& kernel_;
  std::span<const loop_summary> loops_;
  const kernel_plan& blank_;
  std::vector<tile_kind> kinds_;
  std::vector<work> accesses_;
  std::vector<work> reductions_;
  std::vector<work> arithmetic_;

  // Of the plan that is being estimated.
  std::span<const std::int64_t> sizes_;
  double tiles_ = 1;
  totals sum_;
};

}  // namespace pantile::detail
