// Chooses the tile sizes of a kernel that has no product.
#pragma once

#include <pantile/driver/schedule.hpp>
#include <pantile/simt/streaming_cost.hpp>

#include <deque>

namespace pantile::detail {

/// A power of two, no larger than `most` nor than is needed to cover the dimension.
inline std::int64_t covering(const loop_summary& loop, std::int64_t most) {
  return static_cast<std::int64_t>(std::min(std::bit_ceil<std::uint64_t>(loop.likely_extent),
                                            std::bit_floor<std::uint64_t>(std::max<std::int64_t>(most, 1))));
}

class streaming_planner {
 public:
  streaming_planner(const simt_machine& machine, const kernel_summary& kernel, const tiling_choice& fixed)
      : machine_(machine), kernel_(kernel), fixed_(fixed) {
    // The most contiguous dimension first, and of equals the one named last.
    for (const loop_summary& loop : kernel.loops) {
      loops_.insert(std::ranges::lower_bound(loops_, loop.contiguous_accesses, std::greater(),
                                             &loop_summary::contiguous_accesses),
                    loop);
    }
    blank_.split = fixed.split;
    blank_.vector_width = std::min(16 / kernel.widest_element_bytes, most_width);
  }

  /// Fastest first. A machine whose rates were never measured gets one plan, by a rule of thumb.
  std::deque<kernel_plan> plans() {
    if (machine_.speed.lane_operations == 0 || loops_.empty() || loops_.size() > streaming_cost::most_loops)
      return {plan_by_rule()};
    choose_width();
    streaming_cost model(machine_, kernel_, loops_, blank_);
    std::vector<std::int64_t> sizes(loops_.size(), 1);
    try_sizes(model, sizes, 0);
    if (drafts_.empty()) return {plan_by_rule()};
    std::ranges::sort(drafts_, {}, [](const draft& each) { return std::tie(each.cycles, each.sizes, each.subgroups); });
    // Past the best few, a plan is wanted only when all before it were ruled out, so it must ask for less.
    std::deque<kernel_plan> result;
    std::int64_t smallest = std::numeric_limits<std::int64_t>::max();
    for (const draft& each : drafts_) {
      const std::int64_t size = std::reduce(each.sizes.begin(), each.sizes.end(), std::int64_t{1}, std::multiplies());
      if (result.size() >= plans_kept && size >= smallest) continue;
      smallest = std::min(smallest, size);
      kernel_plan& plan = result.emplace_back(blank_);
      for (std::size_t loop = 0; loop < loops_.size(); ++loop) plan.tile.set(loops_[loop].dimension, each.sizes[loop]);
      std::tie(plan.subgroups, plan.workgroups) = std::pair(each.subgroups, each.workgroups);
      plan.cost.cycles =
          std::llround(model.cycles(each.sizes, each.subgroups, each.workgroups, &plan.cost).value_or(0));
    }
    return result;
  }

 private:
  static constexpr std::size_t plans_kept = 64;
  static constexpr int most_width = 8;
  static constexpr int most_workgroups = 8;
  static constexpr std::int64_t most_per_lane = 512;
  static constexpr std::int64_t most_chosen_per_lane = 128;

  struct draft {
    double cycles;
    std::vector<std::int64_t> sizes;
    int subgroups;
    int workgroups;
  };

  /// 0 if the schedule leaves it open.
  [[nodiscard]] int given_subgroups() const {
    return fixed_.split.count > 0 ? static_cast<int>(product_of(fixed_.split)) * machine_.subgroups_per_unit
                                  : fixed_.subgroups;
  }

  /// A subgroup for each row would then leave most of the device idle, so a workgroup takes each.
  [[nodiscard]] bool has_few_rows() const {
    double rows = 1;
    for (const loop_summary& loop : loops_) rows *= loop.is_parallel ? static_cast<double>(loop.likely_extent) : 1;
    return rows < 8 * machine_.speed.cores;
  }

  /// A tile is a few full-width accesses for each lane.
  [[nodiscard]] kernel_plan plan_by_rule() const {
    kernel_plan plan = blank_;
    const std::int64_t per_subgroup =
        std::int64_t{machine_.lanes} * plan.vector_width * (kernel_.accesses.size() > 6 ? 1 : 2);
    std::int64_t room = 8 * per_subgroup / product_of(fixed_.tile);
    for (const loop_summary& loop : loops_) {
      // A transposing kernel has two contiguous dimensions, and both need length.
      const bool shares = &loop == &loops_.front() && loops_.size() > 1 && (loop.is_parallel || !has_few_rows());
      const std::int64_t most = !shares ? room : std::min(room, loops_[1].contiguous_accesses > 0 ? 64 : per_subgroup);
      const auto given = fixed_.tile.find(loop.dimension);
      const std::int64_t size = given.value_or(covering(loop, most));
      plan.tile.set(loop.dimension, size);
      if (!given) room /= size;
    }
    const std::int64_t elements = product_of(plan.tile);
    plan.subgroups =
        given_subgroups() > 0
            ? given_subgroups()
            : static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(elements / per_subgroup, 1, 8)));
    if (elements > most_per_lane * plan.subgroups * machine_.lanes) {
      refuse_at(kernel_.where, "a tile of {} gives each lane over {} elements; use a smaller tile or more {}",
                format_extents(plan.tile), most_per_lane, machine_.unit_name);
    }
    return plan;
  }

  /// Lanes take as many neighbours as the largest accesses can move at once. More would spoil coalescing.
  void choose_width() {
    std::size_t rank = 0;
    for (const access_summary& each : kernel_.accesses) rank = std::max(rank, each.axes.size());
    blank_.contiguous = 1;
    int width = 0;
    for (const access_summary& each : kernel_.accesses) {
      if (each.axes.size() < rank || each.along.empty()) continue;
      width = std::gcd(width, each.width);
      const bool has_first = std::ranges::count(each.axes, loops_[0].dimension) > 0;
      if (loops_.size() > 1 && each.along == loops_[1].dimension && has_first) blank_.contiguous = 2;
    }
    blank_.vector_width = width == 0 ? 1 : std::min(width, most_width);
  }

  /// Powers of two, and for a contiguous dimension the sizes that just cover it with whole subgroups.
  [[nodiscard]] std::vector<std::int64_t> sizes_for(const loop_summary& loop, bool may_grow) const {
    constexpr std::int64_t most_vectors = 64;
    constexpr std::int64_t shortest_row = 32;
    if (const auto given = fixed_.tile.find(loop.dimension)) return {*given};
    const bool is_contiguous = loop.contiguous_accesses > 0;
    const std::int64_t most = covering(loop, may_grow || is_contiguous ? largest_streaming_tile : 1);
    std::vector<std::int64_t> sizes;
    for (std::int64_t size = is_contiguous ? std::min(most, shortest_row) : 1; size <= most; size *= 2)
      sizes.push_back(size);
    for (std::int64_t unit = most / 4; is_contiguous && unit >= std::int64_t{machine_.lanes} * blank_.vector_width;
         unit /= 2) {
      const std::int64_t size = round_up(loop.likely_extent, unit);
      if (loop.extent != dynamic && size < sizes.back() && size / unit <= most_vectors) sizes.push_back(size);
    }
    return sizes;
  }

  void try_sizes(streaming_cost& model, std::vector<std::int64_t>& sizes, std::size_t next) {
    constexpr std::int64_t small_tile = 512;
    constexpr std::size_t free_dimensions = 3;
    if (next == loops_.size()) return try_subgroups(model, sizes);
    const auto grown = std::ranges::count_if(sizes, [](std::int64_t size) { return size > 1; });
    const bool may_grow = std::cmp_less(grown, free_dimensions) || model.largest_tile(sizes) < small_tile;
    for (const std::int64_t size : sizes_for(loops_[next], may_grow)) {
      sizes[next] = size;
      if (model.largest_tile(sizes) <= largest_streaming_tile && (size == 1 || grown < largest_rank))
        try_sizes(model, sizes, next + 1);
    }
    sizes[next] = 1;
  }

  void try_subgroups(streaming_cost& model, const std::vector<std::int64_t>& sizes) {
    const std::int64_t elements = model.largest_tile(sizes);
    const int given = given_subgroups();
    const bool is_given = given > 0 || fixed_.tile.count > 0;
    std::int64_t given_workgroups = 0;
    for (const named_size& entry : fixed_.cluster) {
      const loop_summary* loop = kernel_.find_loop(entry.name());
      if (loop != nullptr && !loop->is_parallel) given_workgroups = entry.size;
    }
    for (int workgroups = 1; workgroups <= (kernel_.reductions.empty() ? 1 : most_workgroups); workgroups *= 2) {
      for (int each = given > 0 ? given : 1; each <= (given > 0 ? given : machine_.largest_workgroup); each *= 2) {
        const std::int64_t per_lane = elements / (std::int64_t{each} * workgroups * machine_.lanes);
        if (per_lane > (is_given ? most_per_lane : most_chosen_per_lane) || (per_lane == 0 && each > 1 && given == 0))
          continue;
        const bool is_wanted = given_workgroups > 0 ? workgroups == given_workgroups : workgroups == 1 || given == 0;
        // A cluster that the schedule gives for a program's products must not leave its other kernels with no plan.
        constexpr double last_resort = 1e9;
        if (!is_wanted && workgroups > 1) continue;
        if (const auto cycles = model.cycles(sizes, each * workgroups, workgroups))
          drafts_.push_back({*cycles * (is_wanted ? 1 : last_resort), sizes, each * workgroups, workgroups});
      }
    }
  }

  const simt_machine& machine_;
  const kernel_summary& kernel_;
  const tiling_choice& fixed_;
  std::vector<loop_summary> loops_;
  kernel_plan blank_;
  std::vector<draft> drafts_;
};

}  // namespace pantile::detail
