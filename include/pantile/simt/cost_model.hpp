// Estimates the cycles that a kernel with products takes under a plan. It serves only to rank plans.
#pragma once

#include <pantile/simt/machine.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

namespace pantile::detail {

/// Whether a copy engine can bring all that a product reads, to be used as it is or to be widened by the lanes.
inline bool is_fetched(const simt_machine& machine, const product_summary& product) {
  if (machine.operands_in_registers) {
    return product.operands_are_loads ||
           (!is_multiply_add(machine.instruction(product.left, product.right)) &&
            std::max(product.operands[0].source, product.operands[1].source) <= operand_source::widened);
  }
  const bool reads_shared = !is_multiply_add(machine.instruction(product.left, product.right));
  return product.operands[0].source <= operand_source::widened &&
         product.operands[1].source <= (reads_shared ? operand_source::box : operand_source::widened);
}

/// The instructions for each element of the result after the loops, if they are as many as an exact GELU takes. Else 0.
inline double long_epilogue(const kernel_summary& kernel) {
  constexpr double shortest = 32;
  double instructions = 0;
  for (const arithmetic_summary& each : kernel.arithmetic)
    instructions += each.runs == repetition{} && each.axes.size() > 1 ? each.instructions : 0;
  return instructions >= shortest && !kernel.has_chained_products() ? instructions : 0;
}

class cost_model {
 public:
  cost_model(const simt_machine& machine, const kernel_summary& kernel, const kernel_plan& plan)
      : machine_(machine), speed_(machine.speed), kernel_(kernel), plan_(plan) {
    for (const loop_summary& loop : kernel.loops) {
      const auto stacked = static_cast<double>(plan.stack.find(loop.dimension).value_or(0));
      if (loop.is_parallel)
        tiles_ *= stacked > 0 ? std::ceil(extent(loop.dimension) / stacked) : tiles_along(loop.dimension);
    }
    if (machine.operands_in_registers)
      resident_ = std::max(std::floor(std::min(speed_.busy_units / units(), tiles_ / speed_.cores)), 1.0);
    for (const product_summary& each : kernel.products) products_.push_back(measure(each));
    for (const arithmetic_summary& each : kernel.arithmetic) add_arithmetic(each.axes, each.runs, each.instructions);
    for (const reduction_summary& each : kernel.reductions) add_arithmetic(each.axes, each.runs, 1);
  }

  /// By how much two stages, what stays for a whole tile, and the buffers of stores would not fit.
  [[nodiscard]] int excess_shared_bytes() const {
    constexpr double store_buffers = 4096;
    double bytes = store_buffers * plan_.subgroups;
    for (const product_cost& each : products_) bytes += (2 * each.stage_bytes) + each.held_bytes;
    return static_cast<int>(std::max(bytes - machine_.shared_bytes, 0.0));
  }

  /// `parts` gets what each resource takes.
  double cycles(const cluster_shape& cluster, cost_estimate* parts = nullptr) const {
    std::array<double, 4> busy{};
    double cycles = (speed_.tile_cycles / resident_) + (cluster.size() > 1 ? speed_.cluster_cycles : 0);
    double stage_bytes = 0;
    double room = machine_.shared_bytes;
    for (const product_cost& each : products_) {
      room = std::max(room - (each.result_bytes * (cluster.depth - 1)), 1.0);
      // In a single wave every load goes to memory, and sharing one only makes the sharers wait for each other.
      const bool shares = each.arriving == 0 || tiles_ > speed_.cores;
      const double fetched = shares ? (each.left_bytes / cluster.columns) + (each.right_bytes / cluster.rows)
                                    : each.left_bytes + each.right_bytes;
      const std::array limits{each.multiplying, each.feeding, fetched * each.fetch_cost / speed_.cache_bytes};
      // The three overlap, though never perfectly, and not at all in the first step.
      const double step = std::max(
          std::ranges::max(limits) + (0.1 * (limits[0] + limits[1] + limits[2])) + (speed_.step_cycles / resident_),
          each.arriving);
      const double steps = cluster.depth > 1 ? std::ceil(each.steps / cluster.depth) : each.steps;
      cycles += (steps * step) + (limits[2] / 2) + each.storing;
      for (std::size_t part = 0; part < busy.size(); ++part)
        busy[part] += steps * (part < 3 ? limits[part] : each.arriving);
      if (cluster.depth > 1) cycles += speed_.tile_cycles + (each.result_bytes * (cluster.depth - 1) / 16);
      stage_bytes += each.stage_bytes;
    }
    // Fetches that go through shared memory need several stages to hide their latency.
    const double stages = kernel_.has_chained_products() ? 2 : 4.2;
    if (!machine_.operands_in_registers) cycles *= std::max(1.0, stages * stage_bytes / room);
    // With a product that waits for another, each step also has a long way round that nothing hides.
    constexpr double round_trip = 350;
    if (kernel_.has_chained_products() && speed_.lane_operations > 0) cycles += round_trip * products_.back().steps;
    // One unit's arithmetic runs under the others' products.
    const double arithmetic = arithmetic_ / cluster.depth;
    // A chained product with a loop of its own is not rotated, so nothing runs under it.
    const bool is_nested = kernel_.has_chained_products() && !machine_.operands_in_registers &&
                           products_.front().steps > products_.back().steps;
    cycles = std::max(cycles, arithmetic) + (std::min(cycles, arithmetic) / (is_nested ? 1 : units() * units()));
    cycles += epilogue_cycles();
    // Large clusters do not fill the groups of cores evenly, and wait for their slowest member at every step.
    if (cluster.size() > 2) cycles *= 1.3;
    const double at_once = std::floor(speed_.cores * (cluster.size() > 2 ? 0.91 : 1) / cluster.depth);
    // Tiles of uneven lengths go in pairs.
    const double waves =
        kernel_.ends_early && tiles_ > at_once ? 2 * std::ceil(tiles_ / 2 / at_once) : std::ceil(tiles_ / at_once);
    if (parts == nullptr) return waves * cycles;
    parts->cycles = std::llround(waves * cycles);
    constexpr std::array names{"matmuls", "operand reads", "fetches from the cache", "fetches from memory"};
    for (std::size_t part = 0; part < busy.size(); ++part) parts->add(names[part], waves * busy[part]);
    parts->add("arithmetic", waves * (arithmetic + epilogue_cycles()));
    return waves * cycles;
  }

 private:
  struct product_cost {
    double steps = 1;
    double multiplying = 0;  ///< Cycles per step.
    double feeding = 0;
    double arriving = 0;
    double left_bytes = 0;  ///< Fetched per step.
    double right_bytes = 0;
    double stage_bytes = 0;
    double held_bytes = 0;  ///< Fetched once for each tile.
    double fetch_cost = 1;
    double storing = 0;  ///< Cycles per tile.
    double result_bytes = 0;
  };

  [[nodiscard]] const loop_summary& loop_over(std::string_view name) const { return *kernel_.find_loop(name); }
  [[nodiscard]] double units() const { return static_cast<double>(plan_.subgroups) / machine_.subgroups_per_unit; }
  [[nodiscard]] double size(std::string_view name) const {
    return static_cast<double>(plan_.tile.find(name).value_or(1));
  }
  [[nodiscard]] double extent(std::string_view name) const {
    return static_cast<double>(loop_over(name).likely_extent);
  }
  [[nodiscard]] double tiles_along(std::string_view name) const { return std::ceil(extent(name) / size(name)); }
  [[nodiscard]] double per_unit(std::string_view name) const {
    return size(name) / static_cast<double>(plan_.split.find(name).value_or(1));
  }

  [[nodiscard]] double steps_of(const repetition& runs) const {
    double steps = runs.times;
    for (const std::string& name : runs.loops) {
      // Under a causal mask a tile takes half the steps, and those that the diagonal crosses.
      const double crossed = (1.75 * size(kernel_.products.front().rows) / size(name)) + 0.5;
      steps *= kernel_.ends_early ? std::min(tiles_along(name), (tiles_along(name) / 2) + crossed) : tiles_along(name);
    }
    return steps;
  }

  /// It takes several subgroups to issue an instruction in every cycle. On an H100, an epilogue that takes 50 us with
  /// two units takes 30 with four.
  [[nodiscard]] double epilogue_cycles() const {
    if (speed_.lane_operations == 0 || machine_.operands_in_registers) return 0;
    const product_summary& last = kernel_.products.back();
    return long_epilogue(kernel_) * size(last.rows) * size(last.columns) / speed_.lane_operations *
           (0.3 + (2 / units()));
  }

  /// Only what the loops do counts. A short epilogue costs the same under every plan.
  void add_arithmetic(std::span<const std::string> axes, const repetition& runs, double instructions) {
    constexpr double lanes_per_row = 4;
    constexpr double latency = 12;
    if (speed_.lane_operations == 0 || runs.loops.empty()) return;
    double elements = axes.size() < 2 ? lanes_per_row : 1;
    for (const std::string& name : axes) elements *= size(name);
    arithmetic_ += steps_of(runs) * ((instructions * elements / speed_.lane_operations) + latency);
  }

  [[nodiscard]] product_cost measure(const product_summary& product) const {
    constexpr int cache_line = 128;
    const matrix_instruction one = machine_.instruction(product.left, product.right);
    const int bytes = bytes_of(product.left);
    const double rows = per_unit(product.rows);
    const double columns = per_unit(product.columns);
    const double depth_bytes = size(product.depth) * bytes;
    const double rate = is_multiply_add(one) ? speed_.multiply_adds / 16 : speed_.multiply_adds * 2 / bytes;
    // From shared memory, the right operand is read again for each instruction down the rows.
    const double reads = machine_.operands_in_registers || is_multiply_add(one) ? 1 : rows / one.rows();
    const double live_rows =
        plan_.stack.count > 0 ? size(product.rows) : std::min(size(product.rows), extent(product.rows));
    const double live_columns = std::min(size(product.columns), extent(product.columns));
    const bool is_transposed = std::cmp_greater(loop_over(product.depth).contiguous_accesses, kernel_.products.size());
    const bool is_near =
        (extent(product.rows) + extent(product.columns)) * extent(product.depth) * bytes <= speed_.near_cache_bytes;
    const bool is_aligned = loop_over(product.depth).likely_extent * bytes % cache_line == 0;
    // The smaller operand is the likelier to be in a cache nearby.
    const double left_cost = extent(product.rows) <= extent(product.columns) ? 0.95 : 1.05;
    product_cost cost{
        .multiplying = std::max(units(), speed_.busy_units / resident_) * rows * columns * size(product.depth) / rate,
        .feeding = units() * (rows + (reads * columns * (is_transposed ? speed_.transposed_cost : 1))) * depth_bytes /
                   speed_.operand_bytes,
        .left_bytes = live_rows * depth_bytes * left_cost,
        .right_bytes = live_columns * depth_bytes,
        .stage_bytes = (size(product.rows) + size(product.columns)) * depth_bytes,
        .fetch_cost = (is_aligned ? 1 : speed_.misaligned_cost) * (is_near ? 0.65 : 1),
        .storing = 4 * rows * columns / speed_.result_bytes,
        .result_bytes = 4 * live_rows * live_columns};
    for (const std::string& name : {product.rows, product.columns, product.depth}) {
      cost.steps *= loop_over(name).is_parallel ? 1 : tiles_along(name);
    }
    if (!machine_.operands_in_registers) refine_for_shared_memory(cost, product, one, is_transposed);
    if (machine_.operands_in_registers && !is_multiply_add(one)) refine_for_registers(cost, product);
    if (product.continues) cost.right_bytes = cost.stage_bytes = cost.storing = cost.result_bytes = 0;
    // Products of the same shape mostly share their left operand.
    const product_summary& first = kernel_.products.front();
    if (&product != &first && product.rows == first.rows && product.depth == first.depth && cost.left_bytes > 0) {
      cost.stage_bytes -= size(product.rows) * depth_bytes;
      cost.left_bytes = 0;
    }
    return cost;
  }

  /// Each unit prepares its own copy of an operand that no load delivers as the instruction takes it.
  void refine_for_registers(product_cost& cost, const product_summary& product) const {
    const auto steps_for = [&](const operand_summary& operand, bool is_left) {
      constexpr double widening = 2;
      if (operand.source == operand_source::widened) return widening * bytes_of(product.left) / operand.stored_bytes;
      return is_left && operand.source == operand_source::box && !operand.runs_along_depth ? 1.0 : 0.0;
    };
    cost.feeding += units() * size(product.depth) / speed_.prepared_elements *
                    ((per_unit(product.rows) * steps_for(product.operands[0], true)) +
                     (per_unit(product.columns) * steps_for(product.operands[1], false)));
    if (!kernel_.has_chained_products()) {
      const double messages = size(product.depth) * bytes_of(product.left) / machine_.depth_bytes;
      cost.multiplying += units() * std::max(messages - 1, 0.0) * speed_.further_message_cycles;
    }
    if (product.operands[0].source != operand_source::chained) return;
    cost.left_bytes = 0;
    // The sums are usually scaled in each step.
    cost.multiplying += units() * per_unit(product.rows) * per_unit(product.columns) / speed_.prepared_elements;
  }

  void refine_for_shared_memory(product_cost& cost, const product_summary& product, const matrix_instruction& one,
                                bool is_transposed) const {
    const operand_summary& left = product.operands[0];
    const double left_stage = size(product.rows) * size(product.depth) * bytes_of(product.left);
    cost.steps = steps_of(product.runs);
    if (is_multiply_add(one)) {
      // Each lane reads a column and a row for each step, and multiplies every pair.
      const double reads = (per_unit(product.rows) / one.rows()) + (per_unit(product.columns) / one.columns());
      cost.feeding = 3 * units() * size(product.depth) * reads;
      cost.multiplying += 0.6 * units() * size(product.depth) * reads;
      // One unit alone waits for its reads, and so do lanes whose sums leave no registers to read ahead into.
      constexpr double most_sums = 64;
      const double sums = per_unit(product.rows) * per_unit(product.columns) / (one.rows() * one.columns());
      cost.multiplying *= (units() < 2 ? 1.7 : 1) * (sums > most_sums ? 1.15 : 1);
    }
    if (!is_multiply_add(one) && product.operands[1].source != operand_source::box) {
      // The lanes write it to shared memory between two barriers, while the matrix units wait.
      constexpr double barriers = 400;
      cost.multiplying += barriers;
    } else if (!is_multiply_add(one) && !is_transposed && !kernel_.has_chained_products()) {
      // A copy engine takes as long over a short piece of a row as over a whole cache line.
      constexpr std::int64_t cache_line = 128;
      const auto row_bytes = static_cast<std::int64_t>(per_unit(product.columns)) * bytes_of(product.right);
      cost.right_bytes *= static_cast<double>(cache_line) / static_cast<double>(std::gcd(row_bytes, cache_line));
    }
    const bool is_held = left.is_invariant && size(product.depth) >= extent(product.depth) && cost.steps > 1;
    const double share = left.source == operand_source::chained || is_held ? 0
                         : left.source == operand_source::widened          ? left.stored_bytes / bytes_of(product.left)
                                                                           : 1;
    cost.left_bytes *= share;
    cost.stage_bytes -= left_stage * (1 - share);
    const double all_bytes =
        (extent(product.rows) + extent(product.columns)) * extent(product.depth) * bytes_of(product.left);
    if (all_bytes > 2 * speed_.cache_size && kernel_.products.size() == 1)
      cost.arriving = (cost.left_bytes + cost.right_bytes) / speed_.arriving_bytes;
    if (is_held && left.source == operand_source::box) cost.held_bytes = left_stage;
    if (left.source != operand_source::box && !is_multiply_add(one))
      cost.feeding -= left_stage * (1 - share) / speed_.operand_bytes;
  }

  const simt_machine& machine_;
  const simt_machine::rates& speed_;
  const kernel_summary& kernel_;
  const kernel_plan& plan_;
  std::vector<product_cost> products_;
  double tiles_ = 1;
  double resident_ = 1;    ///< Small workgroups share a core, and hide each other's waits.
  double arithmetic_ = 0;  ///< Cycles per tile.
};

}  // namespace pantile::detail
