// A rough count of the cycles that a routed kernel takes, quick enough to ask of every candidate plan. The estimates
// that users see come from the simulator, which times the finished design.
#pragma once

#include <pantile/core/plan_reasons.hpp>
#include <pantile/targets/aie/op_costs.hpp>
#include <pantile/targets/aie/routing.hpp>

namespace pantile::detail::aie {

class cost_model {
 public:
  struct estimate {
    double cycles = 0;
    double overhead = 0;  ///< What ranks plans of like speed: DRAM traffic, commands, and cores in use.
  };

  cost_model(const loop_nest& nest, const storage_plan& storage, const machine& device)
      : nest_(nest), storage_(storage), device_(device), may_unroll_(has_room_to_unroll(nest.body->getParentOp())) {
    for (mlir::Operation* op : storage.consumers) add_work(op);
  }

  /// Lower is better. It counts every start that the host makes, for a usual extent where that is dynamic.
  [[nodiscard]] double score(const routing& routes) const {
    constexpr double per_start = 100'000;
    double starts = 1;
    for (const int loop : routes.host_loops())
      starts *= static_cast<double>(divide_up(nest_.loops[loop].extent, routes.steps[loop].step));
    const estimate one = of_one_start(routes);
    return (starts * (one.cycles + one.overhead)) + ((starts - 1) * per_start);
  }

  /// The score, and what each resource takes in one start.
  [[nodiscard]] cost_estimate explain(const routing& routes) const {
    traffic all;
    for (int access = 0; access < std::ssize(routes.routes); ++access) add_traffic(all, routes, access);
    cost_estimate parts{std::llround(score(routes))};
    parts.add("the cores' arithmetic", compute_cycles(routes));
    parts.add("stalls for buffers", stall_cycles(routes, all));
    parts.add("the busiest stream", std::ranges::max(all.channel));
    parts.add("memory", all.dram);
    parts.add("DMA commands", all.commands);
    return parts;
  }

  [[nodiscard]] estimate of_one_start(const routing& routes) const {
    constexpr double per_core = 20;
    traffic all;
    for (int access = 0; access < std::ssize(routes.routes); ++access) add_traffic(all, routes, access);
    const double compute = compute_cycles(routes) + stall_cycles(routes, all);
    // DRAM is shared with the rest of the machine and takes most of the power, so it counts even if it is no limit.
    return {std::max({compute, all.channel[0], all.channel[1], all.channel[2], all.dram, all.commands}) + all.filling,
            all.dram + ((compute + all.commands) / 8) + (per_core * routes.plan.rows * routes.plan.columns)};
  }

 private:
  struct work {
    mlir::Value tile;
    int loop = none;
    op_cost each;                       ///< For an element, or for a vector of them.
    mlir::Operation* matmul = nullptr;  ///< If it is one.
  };

  /// In cycles.
  struct traffic {
    std::array<double, 3> channel{};
    double dram = 0;
    double commands = 0;
    double filling = 0;
  };

  void add_work(mlir::Operation* op) {
    const int loop = nest_.loop_around(op);
    const bool is_matmul = mlir::isa<mma_op>(op);
    for (const mlir::Value input : storage_.inputs_of(op)) {
      const bool is_operand = is_matmul && storage_.loaded_operand(input).first != none;
      if (is_operand || (storage_.home_of(input) != none && !mlir::isa<reduce_op>(op))) continue;
      op_cost total;
      for (const mlir::Value each : storage_plan::expression_of(input))
        total += is_leaf(each) ? op_cost() : cost_of(each.getDefiningOp());
      work_.push_back({input, loop, total});
    }
    if (!is_matmul) return;
    work_.push_back({op->getResult(0), loop, cost_of(op), op});
    if (!is_split(op)) return;
    constexpr double per_plane = 30;
    for (const mlir::Value operand : op->getOperands().take_front(2))
      work_.push_back({operand, loop, {per_plane * (parts_of(operand) + 1), per_plane * (parts_of(operand) + 1)}});
  }

  /// For each element of the sum.
  [[nodiscard]] double matmul_cycles(mlir::Operation* matmul, const instruction& unit, std::int64_t depth) const {
    const double multiplying = static_cast<double>(depth) / unit.per_cycle;
    const double moving = device_.is_npu2 ? 0.125 : 0.25;
    const bool is_unrolled = may_unroll_ && depth / unit.k <= most_unrolled_steps;
    const double one =
        is_unrolled ? std::max({multiplying, ((3 * multiplying) + moving) / 4, moving / 2}) : multiplying + moving;
    return is_split(matmul) ? (terms_of(matmul) * one) + moving : one;
  }

  [[nodiscard]] double compute_cycles(const routing& routes) const {
    constexpr double entering_a_loop = 20;
    constexpr double entering_a_strip = 8;
    double total = 0;
    for (const work& each : work_) {
      const auto elements = static_cast<double>(routes.elements_of(each.tile));
      const numbers shape = nest_.shape_of(each.tile, routes.plan.tile);
      // A sum lies in strips, whose rows a vector spans.
      const bool is_in_strips = !storage_.buffers.empty() && shape.size() == 2 && shape[0] % matmul_granule == 0 &&
                                shape[1] % matmul_granule == 0 &&
                                llvm::any_of(storage_.buffers, std::mem_fn(&local_buffer::strip));
      const bool is_vector = each.each.favours_vectors() && (is_in_strips || shape.back() % vector_lanes == 0);
      double cycles = elements * (is_vector ? each.each.of_vector / vector_lanes : each.each.of_scalar);
      if (each.matmul != nullptr) {
        const std::int64_t depth = nest_.shape_of(each.matmul->getOperand(0), routes.plan.tile).back();
        const std::optional<instruction> unit = instruction_of(each.matmul, device_);
        cycles = unit ? (elements * matmul_cycles(each.matmul, *unit, depth)) +
                            (entering_a_strip * static_cast<double>(shape[1]) / 2 / unit->columns)
                      : cycles * static_cast<double>(depth);
      }
      total += routes.runs_of(each.loop) * (cycles + entering_a_loop);
    }
    return total;
  }

  void add_traffic(traffic& all, const routing& routes, int access) const {
    constexpr double per_transfer = 60;
    const route& way = routes.routes[access];
    const stream& carrier = routes.streams[way.through];
    const double rate = device_.channel_bytes_per_cycle();
    const int cores = routes.is_per_core(way.through) ? routes.plan.rows : 1;
    const double boxes = routes.arrivals_of(access) * cores * way.turns;
    const double bytes = boxes * static_cast<double>((way.is_batched ? 1 : way.objects) * carrier.object_bytes);
    const std::int64_t run =
        way.is_batched && carrier.run_bytes > 0 ? carrier.run_bytes * carrier.trips : way.moved.run_bytes();
    const double runs = boxes * static_cast<double>(way.bytes()) / static_cast<double>(run);
    const bool is_alone =
        llvm::count_if(routes.routes, [&](const route& other) { return other.through == way.through; }) == 1;
    const double transfers = is_alone                        ? 1
                             : access == carrier.main_access ? routes.runs_of(nest_.parallel_loops - 1)
                                                             : 2 * boxes;
    all.channel.at(way.through) += bytes / rate;
    all.dram += routes.channels_of(way.through) * (bytes + (runs * bytes_per_run)) /
                static_cast<double>(carrier.reuse) / device_.dram_bytes_per_cycle();
    all.commands += routes.channels_of(way.through) * per_transfer * transfers;
    all.filling += static_cast<double>(carrier.object_bytes * cores * (carrier.reuse > 1 ? 1 : carrier.trips)) / rate;
  }

  /// The cores wait while a resident input is replaced, and while an output that has no second buffer leaves.
  [[nodiscard]] static double stall_cycles(const routing& routes, const traffic& all) {
    const stream& out = routes.streams[output];
    const auto bands = static_cast<double>(routes.routes[out.main_access].objects);
    const double for_input =
        routes.is_resident() ? all.channel[second_input] / static_cast<double>(routes.streams[second_input].reuse) : 0;
    // Two bands wait in the core, and two in the memory tile.
    if (bands > 1) return for_input + (all.channel[output] * std::max(1 - (4 / bands), 0.125));
    return for_input + (routes.buffer_in_output != none && out.depth == 1 ? all.channel[output] / routes.plan.rows : 0);
  }

  const loop_nest& nest_;
  const storage_plan& storage_;
  const machine& device_;
  bool may_unroll_;
  std::vector<work> work_;
};

}  // namespace pantile::detail::aie
