// Lists what each core's streams carry, straight from the routing and without regard to what a DMA can do.
#pragma once

#include <pantile/targets/aie/passes/write_sequence.hpp>
#include <pantile/targets/aie/stream_plan.hpp>

namespace pantile::detail::aie {

class stream_planner {
 public:
  stream_planner(const kernel_state& kernel, const agenda& order)
      : nest_(kernel.nest), routes_(kernel.routes), order_(order), trips_(nest_.loops.size()) {}

  stream_plan run() {
    plan_.rows = routes_.plan.rows;
    for (const auto& [access, way] : llvm::zip(nest_.accesses, routes_.routes)) {
      const box& moved = way.moved;
      stream_plan::access& next = plan_.accesses.emplace_back(view_of(nest_, access, moved));
      next.view_bytes = llvm::product_of(moved.view_shape) * moved.spacing * moved.element_bytes;
      for (const pattern_loop& loop : moved.loops) next.sizes.push_back(loop.size), next.strides.push_back(loop.stride);
      next.stream = way.through;
      next.objects = way.objects;
    }
    for (const stream_name name : {first_input, second_input, output}) add_stream(name);
    for (int core = 0; core < routes_.plan.columns * plan_.rows; ++core) {
      plan_.boxes.emplace_back();
      add_boxes(none, core / plan_.rows, core % plan_.rows);
    }
    return plan_;
  }

 private:
  void add_stream(stream_name name) {
    const stream& carrier = routes_.streams[name];
    const packing& order = carrier.order;
    plan_.streams.push_back({stream_symbols[name].str(), name == output, carrier.object_bytes,
                             order.width * order.element_bytes, order.block_height,
                             order.block_width * order.element_bytes});
    for (int channel = 0; channel < routes_.channels_of(name) && carrier.object_bytes > 0; ++channel) {
      const bool is_row = name == first_input && !routes_.is_dealt(name);
      std::vector<int> cores(routes_.is_dealt(name) ? plan_.rows : 1);
      std::iota(cores.begin(), cores.end(), is_row ? channel : channel * plan_.rows);
      plan_.channels.push_back({shim_fifo_name(routes_, name, channel), name, cores});
    }
  }

  void add_boxes(int loop, int column, int row) {
    for (const agenda::item& item : order_.bodies[loop + 1]) {
      if (item.access == none) {
        for (std::int64_t& trip = trips_[item.loop]; trip < routes_.steps[item.loop].trips; ++trip)
          add_boxes(item.loop, column, row);
        trips_[item.loop] = 0;
        continue;
      }
      const route& way = routes_.routes[item.access];
      for (int turn = 0; turn < way.turns; ++turn) {
        std::int64_t start = way.moved.start;
        for (const auto& [stride, steps, trip] : llvm::zip(way.moved.host_strides, routes_.steps, trips_))
          start += stride * ((trip * steps.step) + ((way.turns > 1 ? turn : row) * steps.row_step) +
                             (column * steps.column_step));
        plan_.boxes.back().push_back({item.access, start});
      }
    }
  }

  const loop_nest& nest_;
  const routing& routes_;
  const agenda& order_;
  numbers trips_;
  stream_plan plan_;
};

}  // namespace pantile::detail::aie
