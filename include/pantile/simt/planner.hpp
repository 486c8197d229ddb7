// Chooses tile sizes. It lists the plans that fit the machine and the user's schedule, fastest first by a rough model.
#pragma once

#include <pantile/simt/cost_model.hpp>
#include <pantile/simt/stacking.hpp>
#include <pantile/simt/streaming_planner.hpp>

#include <algorithm>
#include <deque>
#include <set>

namespace pantile::detail {

class planner {
 public:
  planner(const simt_machine& machine, kernel_summary kernel, const tiling_choice& choice)
      : machine_(machine), kernel_(std::move(kernel)) {
    if (machine.multiplies_float8) keep_float8();
    for (const named_size& entry : kernel_.whole) {
      auto size = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(entry.size));
      if (is_chained() && entry.size <= widest_side && entry.size > side_step) size = round_up(entry.size, side_step);
      for (const product_summary& each : kernel_.products) {
        const matrix_instruction one = machine_.instruction(each.left, each.right);
        if (each.rows == entry.name()) size = std::max<std::int64_t>({size, one.rows(), 2});
        if (each.columns == entry.name()) size = std::max<std::int64_t>(size, one.columns());
        if (each.depth == entry.name()) size = std::max<std::int64_t>({size, one.depth(), 2});
      }
      fixed_.tile.set(entry.name(), size);
    }
    for (const std::string& dimension : kernel_.single) fixed_.tile.set(dimension, 1);
    // One schedule may serve every kernel of a program, so each takes the part that concerns it.
    for (const named_size& entry : choice.tile) {
      if (find_loop(entry.name()) != nullptr) fixed_.tile.set(entry.name(), entry.size);
    }
    for (const named_size& entry : choice.split) {
      if (find_loop(entry.name()) != nullptr) fixed_.split.set(entry.name(), entry.size);
    }
    fixed_.cluster = choice.cluster;
    fixed_.subgroups = choice.subgroups;
  }

  [[nodiscard]] std::deque<kernel_plan> plans() const {
    return kernel_.products.empty() ? streaming_planner(machine_, kernel_, fixed_).plans() : product_plans();
  }

 private:
  static constexpr std::size_t plans_kept = 64;
  static constexpr std::int64_t side_step = 32;
  static constexpr std::int64_t widest_side = 256;

  [[nodiscard]] const loop_summary* find_loop(std::string_view name) const { return kernel_.find_loop(name); }

  void keep_float8() {
    for (product_summary& each : kernel_.products) {
      auto& [left, right] = each.operands;
      if (!left.float8 || !right.float8) continue;
      std::tie(each.left, each.right) = std::pair(*left.float8, *right.float8);
      left.source = right.source = operand_source::box;
      std::erase_if(kernel_.arithmetic, [&](const arithmetic_summary& work) { return work.runs == each.runs; });
    }
  }

  /// Whether one product's result can stay in registers as the next one's left operand.
  [[nodiscard]] bool is_chained() const {
    const auto has_same_rows = [&](const product_summary& each) {
      return each.rows == kernel_.products.front().rows && bytes_of(each.left) == 2 && is_floating(each.left);
    };
    if (!kernel_.has_chained_products() || !std::ranges::all_of(kernel_.products, has_same_rows)) return false;
    // Small units with only a few rows to share would leave most of a core idle.
    return !machine_.operands_in_registers || find_loop(kernel_.products.front().rows)->likely_extent >= side_step;
  }

  /// As attention in f32 is: all are plain multiply-adds, which read their other operands from shared memory.
  [[nodiscard]] bool is_chained_through_memory() const {
    const auto reads_shared = [&](const product_summary& each) {
      return is_multiply_add(machine_.instruction(each.left, each.right)) &&
             each.operands[0].source != operand_source::other && each.operands[1].source == operand_source::box;
    };
    return !machine_.operands_in_registers && kernel_.has_chained_products() &&
           std::ranges::all_of(kernel_.products, reads_shared);
  }

  [[nodiscard]] kernel_plan blank_plan() const {
    kernel_plan plan;
    plan.vector_width = std::min(16 / kernel_.widest_element_bytes, 8);
    return plan;
  }

  [[nodiscard]] std::deque<kernel_plan> product_plans() const {
    const product_summary& main = *std::ranges::max_element(kernel_.products, {}, [&](const product_summary& each) {
      return (2 * int{find_loop(each.rows)->is_parallel}) + int{find_loop(each.columns)->is_parallel};
    });
    std::string objection;
    const std::vector<kernel_plan> drafts = all_drafts(main, objection);
    // Of equals the last drafted comes first, as it has the most units down the rows.
    using ranking = std::tuple<int, double, std::ptrdiff_t, int, int, int>;
    std::set<ranking> ranked;
    for (std::ptrdiff_t number = 0; number < std::ssize(drafts); ++number) {
      const kernel_plan& plan = drafts[number];
      const cost_model model(machine_, kernel_, plan);
      for (const cluster_shape& cluster : clusters_for(plan, objection)) {
        ranked.emplace(plan.overflow_bytes, model.cycles(cluster), -number, cluster.rows, cluster.columns,
                       cluster.depth);
      }
    }
    if (ranked.empty()) refuse_at(kernel_.where, "{}", objection);
    // Past the best few, a plan is wanted only when all before it were ruled out, so it must ask for less.
    std::deque<kernel_plan> result;
    std::int64_t smallest = std::numeric_limits<std::int64_t>::max();
    for (const auto& [overflow, cycles, number, rows, columns, depth] : ranked) {
      const std::int64_t size = depth == 1 ? product_of(drafts[-number].tile) : smallest;
      if (result.size() >= plans_kept && size >= smallest) continue;
      smallest = std::min(smallest, size);
      result.push_back(drafts[-number]);
      result.back().cluster = {rows, columns, depth};
      cost_model(machine_, kernel_, drafts[-number]).cycles(result.back().cluster, &result.back().cost);
    }
    return result;
  }

  /// Every distinct tiling that fits. `objection` gets the fault of the first that does not.
  [[nodiscard]] std::vector<kernel_plan> all_drafts(const product_summary& main, std::string& objection) const {
    const matrix_instruction one = machine_.instruction(main.left, main.right);
    std::vector<kernel_plan> drafts;
    std::set<std::string> seen;
    const auto consider = [&](kernel_plan plan) {
      if (!seen.insert(format_extents(plan.tile) + ' ' + format_extents(plan.split)).second) return;
      const std::string fault = complete(plan);
      if (objection.empty()) objection = fault;
      if (fault.empty()) drafts.push_back(std::move(plan));
    };
    for (int units = 1; is_chained() && units <= machine_.most_chained_units; units += units < 4 ? 1 : units) {
      // A left operand in two parts takes twice the registers, which are better spent on a longer step.
      const bool is_in_parts = !machine_.operands_in_registers && kernel_.products.back().continues;
      for (int rows = one.rows(); rows <= (is_in_parts ? 1 : 2) * one.rows(); rows *= 2)
        vary_sides(draft(main, units, 1, rows, one.columns(), machine_.depth_bytes), 0, consider);
    }
    if (!drafts.empty()) return drafts;
    // A third unit fits some numbers of rows better, and a fourth helps to widen an operand or with a long epilogue.
    const bool has_arithmetic = main.operands[0].source == operand_source::widened || long_epilogue(kernel_) > 0;
    const int most_down = machine_.operands_in_registers ? 0 : has_arithmetic ? 4 : machine_.most_chained_units;
    const int most_along = std::max(8, machine_.most_units / 2);
    for (int down = 1; down <= most_along; down += down < most_down ? 1 : down) {
      for (int across = 1;
           across <= most_along && down * across <= std::max(machine_.most_units, across == 1 ? most_down : 0);
           across *= 2) {
        vary_shares(main, down, across, consider);
      }
    }
    return drafts;
  }

  /// Tries sizes for one unit's share of the main product, with `down` by `across` units.
  void vary_shares(const product_summary& main, int down, int across, const auto& consider) const {
    const matrix_instruction one = machine_.instruction(main.left, main.right);
    const int step = is_multiply_add(one) ? 0 : machine_.column_step;
    for (int rows = one.rows(); rows <= 128; rows *= 2) {
      for (int columns = one.columns(); columns <= 256; columns += step > 0 && columns >= 64 ? step : columns) {
        for (int depth = machine_.depth_bytes; depth <= machine_.deepest_bytes; depth *= 2)
          consider(draft(main, down, across, rows, columns, depth));
      }
    }
  }

  /// Tries sizes for the columns and the depth of each product, from the loop at `next` on.
  void vary_sides(kernel_plan plan, std::size_t next, const auto& consider) const {
    if (next == kernel_.loops.size()) return consider(plan);
    const loop_summary& loop = kernel_.loops[next];
    const auto has_it = [&](const product_summary& each) {
      return each.columns == loop.dimension || each.depth == loop.dimension;
    };
    if (fixed_.tile.find(loop.dimension) || std::ranges::none_of(kernel_.products, has_it))
      return vary_sides(plan, next + 1, consider);
    const std::int64_t whole = std::min(round_up(loop.likely_extent, side_step / 2), widest_side);
    for (std::int64_t size = side_step; size < 2 * std::max(whole, side_step); size *= 2) {
      plan.tile.set(loop.dimension, std::min(size, whole));
      vary_sides(plan, next + 1, consider);
    }
  }

  [[nodiscard]] std::vector<cluster_shape> clusters_for(const kernel_plan& plan, std::string& objection) const {
    const auto is_copied = [&](const product_summary& each) {
      return (is_fetched(machine_, each) || (is_chained() && each.operands[1].source == operand_source::box)) &&
             !is_multiply_add(machine_.instruction(each.left, each.right));
    };
    // The blocks of a cluster take their steps together.
    if (machine_.operands_in_registers || kernel_.ends_early || plan.stack.count > 0) return {{}};
    const auto is_in_one_loop = [](const product_summary& each) { return each.runs.times == 1; };
    const bool may_split = std::ranges::all_of(kernel_.products, is_in_one_loop);
    if (plan.rows.empty() || std::ranges::none_of(kernel_.products, is_copied)) return {{}};
    if (fixed_.cluster.count > 0) {
      const auto given = [&](const std::string& name) {
        return static_cast<int>(fixed_.cluster.find(name).value_or(1));
      };
      const cluster_shape cluster{given(plan.rows), given(plan.columns), given(plan.depth)};
      const std::string fault = misfit(plan, cluster);
      if (!fault.empty()) objection = fault;
      return fault.empty() ? std::vector{cluster} : std::vector<cluster_shape>{};
    }
    const int most = std::ranges::all_of(kernel_.products, is_copied) ? machine_.largest_cluster : 1;
    std::vector<cluster_shape> clusters;
    for (int rows = 1; rows <= most; rows *= 2) {
      for (int columns = 1; rows * columns <= most; columns *= 2) {
        // Blocks that only split the depth do not wait for each other, so there may be more of them.
        for (int depth = 1; rows * columns * depth <= most * (most > 1 && rows * columns == 1 ? 2 : 1); depth *= 2) {
          if ((depth == 1 || may_split) && misfit(plan, {rows, columns, depth}).empty())
            clusters.push_back({rows, columns, depth});
        }
      }
    }
    return clusters;
  }

  [[nodiscard]] std::string misfit(const kernel_plan& plan, const cluster_shape& cluster) const {
    if (is_chained() && cluster.depth > 1) return "a cluster cannot split the sum of a product that another feeds";
    if (plan.columns.empty() && cluster.size() > cluster.rows) return "a cluster can lie only along " + plan.rows;
    // A cluster must not hang over a static edge, which may have no masks.
    for (const auto& [name, size] : {std::pair{&plan.rows, cluster.rows}, std::pair{&plan.columns, cluster.columns}}) {
      if (size == 1) continue;
      const std::int64_t extent = find_loop(*name)->extent;
      const std::int64_t tiles = divide_up(extent, plan.tile.find(*name).value_or(1));
      if (extent == dynamic || tiles % size == 0) continue;
      return fmt::format("a cluster of {} along {} needs a multiple of that many tiles, and there are {}", size, *name,
                         tiles);
    }
    if (cluster.depth == 1) return "";
    const std::int64_t extent = find_loop(plan.depth)->extent;
    const std::int64_t steps = divide_up(extent, plan.tile.find(plan.depth).value_or(1));
    if (extent != dynamic && divide_up(steps, cluster.depth) * (cluster.depth - 1) < steps) return "";
    return fmt::format("a cluster of {} along {} needs a static extent that leaves each block a tile of it",
                       cluster.depth, plan.depth);
  }

  /// `rows` and `columns` are one unit's share of the main product.
  [[nodiscard]] kernel_plan draft(const product_summary& main, std::int64_t down, std::int64_t across,
                                  std::int64_t rows, std::int64_t columns, int depth_bytes) const {
    kernel_plan plan = blank_plan();
    plan.split = fixed_.split;
    if (plan.split.count == 0) {
      plan.split.set(main.rows, down);
      plan.split.set(main.columns, across);
    }
    plan.subgroups = static_cast<int>(product_of(plan.split)) * machine_.subgroups_per_unit;
    if (find_loop(main.rows)->is_parallel && find_loop(main.columns)->is_parallel) {
      plan.rows = main.rows;
      plan.columns = main.columns;
      plan.depth = main.depth;
    }
    if (is_chained() && find_loop(main.rows)->is_parallel) plan.rows = main.rows;
    const auto at_least = [&](std::string_view name, std::int64_t size) {
      plan.tile.set(name, std::max(size, plan.tile.find(name).value_or(1)));
    };
    for (const product_summary& each : kernel_.products) {
      const matrix_instruction one = machine_.instruction(each.left, each.right);
      const bool is_plain = is_multiply_add(one);
      const bool is_held_whole = machine_.operands_in_registers && !is_fetched(machine_, each);
      const std::int64_t plain_depth = is_fetched(machine_, each) ? 16 : 4;
      const std::int64_t depth = is_plain        ? plain_depth
                                 : is_held_whole ? 2 * one.depth()
                                                 : depth_bytes / bytes_of(each.left);
      at_least(each.rows, std::max<std::int64_t>({rows, one.rows(), 2}) * plan.split.find(each.rows).value_or(1));
      at_least(each.columns,
               std::max<std::int64_t>(columns, one.columns()) * plan.split.find(each.columns).value_or(1));
      at_least(each.depth, std::max<std::int64_t>({covering(*find_loop(each.depth), depth), one.depth(), 2}));
    }
    for (const loop_summary& loop : kernel_.loops) {
      const bool is_outer = std::ranges::any_of(kernel_.products, [&](const product_summary& each) {
        return std::ranges::find(each.outer, loop.dimension) != each.outer.end();
      });
      if (!plan.tile.find(loop.dimension))
        at_least(loop.dimension, loop.is_parallel || is_outer ? 1 : covering(loop, 16));
    }
    for (const named_size& entry : fixed_.tile) plan.tile.set(entry.name(), entry.size);
    if (!machine_.operands_in_registers && !plan.rows.empty() && !kernel_.ends_early) fit_rows(plan, main);
    return plan;
  }

  /// Spares a copy engine the rows past an edge, by stacking dimensions or by overlapping tiles.
  void fit_rows(kernel_plan& plan, const product_summary& main) const {
    const auto agrees = [&](const product_summary& each) {
      return each.rows == main.rows && each.stackable == main.stackable;
    };
    std::vector<std::string> order = main.stackable;
    std::erase_if(order, [&](const std::string& name) { return std::ranges::count(kernel_.single, name) > 0; });
    order.push_back(main.rows);
    if (order.size() > 1 && !is_chained() && std::ranges::all_of(kernel_.products, agrees))
      plan.stack = choose_stack(kernel_, order, fixed_.tile, plan.tile.find(main.rows).value_or(1));
    for (const named_size& entry : plan.stack)
      plan.tile.set(entry.name(), entry.name() == main.rows ? product_of(plan.stack) : 1);
    const loop_summary& rows = *find_loop(main.rows);
    const std::int64_t size = plan.tile.find(main.rows).value_or(1);
    plan.overlaps_last_tile = plan.stack.count == 0 && !kernel_.updates && rows.contiguous_accesses == 0 &&
                              rows.likely_extent > size && (rows.extent == dynamic || rows.extent % size != 0);
  }

  /// What a lane holds of a product's operands, where the matrix instruction takes them from registers.
  [[nodiscard]] int operand_bytes(const product_summary& product, const matrix_instruction& one,
                                  const matrix_instruction& all) const {
    const int bytes = bytes_of(product.left);
    // Chained products take turns, and load a few columns at a time.
    if (is_chained()) return product.operands[0].source == operand_source::chained ? bytes * all.a.size(axis::slot) : 0;
    // Loads arrive two instructions deep. What is computed may be held whole.
    const int held = is_fetched(machine_, product) ? std::min(all.depth(), 2 * one.depth()) : all.depth();
    return bytes * ((all.a.size(axis::slot) + all.b.size(axis::slot)) * held / all.depth());
  }

  /// Fills in the register estimate. Returns why the plan cannot work, or nothing.
  [[nodiscard]] std::string complete(kernel_plan& plan) const {
    const bool takes_turns = is_chained_through_memory();
    bool is_simple = kernel_.reductions.empty() || is_chained() || takes_turns;
    int largest_accumulator = 0;
    int most_in_turn = 0;
    for (const product_summary& each : kernel_.products) {
      const matrix_instruction one = machine_.instruction(each.left, each.right);
      if (std::string fault = misfit(plan, each, one); !fault.empty()) return fault;
      const matrix_instruction all = tile_instruction(one, plan, each.rows, each.columns, each.depth);
      largest_accumulator = std::max(largest_accumulator, 4 * all.c.size(axis::slot));
      if (!each.continues) plan.register_bytes += 4 * all.c.size(axis::slot);
      // Each step's sums of 8-bit floats are made apart, and then added.
      if (is_float8(each.left)) plan.register_bytes += 4 * all.c.size(axis::slot);
      if (is_float8(each.left) && all.depth() > deepest_float8_sum)
        return fmt::format("a product of 8-bit floats takes a tile of {} or less along {}", deepest_float8_sum,
                           each.depth);
      const int operands = all.a.size(axis::slot) + all.b.size(axis::slot);
      // From shared memory, operands arrive a step or two ahead of their use.
      const bool is_held = each.operands[0].source == operand_source::chained;
      if (takes_turns) most_in_turn = std::max(most_in_turn, 4 * (is_held ? all.a.size(axis::slot) : operands / 8));
      if (takes_turns) continue;
      if (is_multiply_add(one)) plan.register_bytes += 4 * operands / (is_fetched(machine_, each) ? 8 : 1);
      if (!is_multiply_add(one) && machine_.operands_in_registers) plan.register_bytes += operand_bytes(each, one, all);
      if (machine_.operands_in_registers)
        is_simple &= (is_fetched(machine_, each) || is_chained()) && !is_multiply_add(one);
      if (machine_.operands_in_registers) continue;
      if (!is_multiply_add(one) && each.operands[0].source != operand_source::box)
        plan.register_bytes += all.a.size(axis::slot) * bytes_of(each.left);
      is_simple &= is_fetched(machine_, each) || (is_chained() && each.operands[1].source == operand_source::box);
    }
    plan.register_bytes += most_in_turn;
    const int units = plan.subgroups / machine_.subgroups_per_unit;
    const int room = machine_.register_room(units);
    if (largest_accumulator > room) {
      return fmt::format(
          "a tile of {} over {} {} needs {} bytes of accumulator in each lane, and there is room for {}; "
          "use a smaller tile or more {}",
          format_extents(plan.tile), units, machine_.unit_name, largest_accumulator, room, machine_.unit_name);
    }
    plan.overflow_bytes = overflow_bytes(plan, is_simple);
    return "";
  }

  /// How far a plan whose registers are estimated goes past what the machine has.
  [[nodiscard]] int overflow_bytes(const kernel_plan& plan, bool is_simple) const {
    const int units = plan.subgroups / machine_.subgroups_per_unit;
    const int room = machine_.register_room(units);
    // Addresses and intermediate values need registers too.
    int bytes = std::max(plan.register_bytes - (is_simple ? room + (is_chained() ? 32 : 0) : room / 2), 0);
    if (is_chained() && !machine_.operands_in_registers)
      bytes += cost_model(machine_, kernel_, plan).excess_shared_bytes();
    for (const product_summary& each : kernel_.products) bytes += excess_columns(plan, each, units);
    return bytes;
  }

  [[nodiscard]] int excess_columns(const kernel_plan& plan, const product_summary& product, int units) const {
    if (machine_.widest_product == nullptr || is_multiply_add(machine_.instruction(product.left, product.right)))
      return 0;
    const std::int64_t share =
        plan.tile.find(product.columns).value_or(1) / plan.split.find(product.columns).value_or(1);
    return static_cast<int>(std::max<std::int64_t>(share - machine_.widest_product(units), 0));
  }

  [[nodiscard]] std::string misfit(const kernel_plan& plan, const product_summary& product,
                                   const matrix_instruction& one) const {
    for (const std::string& name : product.outer) {
      if (plan.tile.find(name) != 1)
        return fmt::format("mma takes {0} one element at a time; give {0} a tile of 1", name);
    }
    const std::array<std::pair<std::string_view, int>, 3> roles{
        {{product.rows, one.rows()}, {product.columns, one.columns()}, {product.depth, one.depth()}}};
    for (const auto& [name, granule] : roles) {
      const std::int64_t units = name == product.depth ? 1 : plan.split.find(name).value_or(1);
      const std::int64_t size = plan.tile.find(name).value_or(1);
      if (size % (granule * units) == 0 && size > 1 && size <= 1024) continue;
      return fmt::format("the tile of {} is {}, but {} over {} {} needs a multiple of {} from 2 to 1024; {} would do",
                         name, size, one.name, units, machine_.unit_name, granule * units,
                         round_up(std::clamp<std::int64_t>(size, 2, 256), granule * units));
    }
    return "";
  }

  const simt_machine& machine_;
  kernel_summary kernel_;
  tiling_choice fixed_;
};

}  // namespace pantile::detail
