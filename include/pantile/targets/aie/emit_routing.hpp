// Writes a kernel's routing as a `pantile_aie.routing` op, and lays out the host's buffers for it.
#pragma once

#include <pantile/targets/aie/routing.hpp>

namespace pantile::detail::aie {

inline mlir::MemRefType flat_type(std::int64_t bytes, mlir::Type element) {
  return mlir::MemRefType::get({bytes * 8 / element.getIntOrFloatBitWidth()}, element);
}

class routing_emitter {
 public:
  routing_emitter(op_builder& ops, const loop_nest& nest, const storage_plan& storage, const routing& routes)
      : ops_(ops), nest_(nest), storage_(storage), routes_(routes) {}

  /// Host buffers go in the order of `ranks`, which has a number for each of the kernel's parameters.
  void run(llvm::ArrayRef<int> ranks) {
    const mlir::OpBuilder::InsertionGuard guard(ops_);
    routing_op whole =
        routing_op::create(ops_, {}, {}, {number("columns", routes_.plan.columns), number("rows", routes_.plan.rows)});
    ops_.setInsertionPointToStart(&whole.body());
    for (const int loop : routes_.host_loops()) {
      const mlir::Attribute dimension = mlir::FlatSymbolRefAttr::get(ops_.getContext(), nest_.loops[loop].axis);
      host_loop_op::create(ops_, {}, {}, {{"dimension", dimension}, number("step", routes_.steps[loop].step)});
    }
    lay_out_views(ranks);
    emit_host_buffers();
    for (const stream_name name : {first_input, second_input, output}) {
      if (routes_.streams[name].object_bytes > 0) emit_stream(name);
    }
    emit_rounds(routes_.rounds);
  }

 private:
  struct placed_view {
    host_view view;
    std::int64_t bytes = 0;
    mlir::Type element;
  };

  mlir::NamedAttribute number(llvm::StringRef name, std::int64_t value) {
    return {name, ops_.getI64IntegerAttr(value)};
  }
  mlir::NamedAttribute list(llvm::StringRef name, llvm::ArrayRef<std::int64_t> values) {
    return {name, ops_.getDenseI64ArrayAttr(values)};
  }
  mlir::Attribute symbol(stream_name name) {
    return mlir::FlatSymbolRefAttr::get(ops_.getContext(), stream_symbols[name]);
  }

  [[nodiscard]] std::int64_t view_bytes(int access) const {
    const box& moved = routes_.routes[access].moved;
    return llvm::product_of(moved.view_shape) * moved.spacing * moved.element_bytes;
  }

  [[nodiscard]] std::int64_t filler_bytes(int access) const {
    const route& way = routes_.routes[access];
    const stream& carrier = routes_.streams[way.through];
    return (way.objects * carrier.object_bytes) - (way.bytes() * (way.is_batched ? carrier.trips : 1));
  }

  /// Loads share equal views. A store's filler lands behind its view.
  void lay_out_views(llvm::ArrayRef<int> ranks) {
    auto order = llvm::to_vector(llvm::seq(static_cast<int>(nest_.accesses.size())));
    sort_by(order, [&](int access) { return ranks[nest_.accesses[access].tensor]; });
    view_numbers_.resize(order.size());
    for (const int access : order) {
      const box& moved = routes_.routes[access].moved;
      const host_view view = view_of(nest_, nest_.accesses[access], moved, routes_.host_loops());
      const auto same = view.is_output ? views_.end() : std::ranges::find(views_, view, &placed_view::view);
      view_numbers_[access] = same - views_.begin();
      if (same == views_.end()) {
        views_.push_back({view, view_bytes(access) + (view.is_output ? filler_bytes(access) : 0),
                          nest_.accesses[access].type.getElementType()});
      }
      std::int64_t& bytes = views_[view_numbers_[access]].bytes;
      const stream& carrier = routes_.streams[routes_.routes[access].through];
      const std::int64_t for_fillers = carrier.main_access == access ? carrier.batch() : 1;
      if (!view.is_output) bytes = std::max(bytes, for_fillers * moved.bytes());
    }
  }

  /// Each view has a buffer of its own, but for those that must share the last.
  void emit_host_buffers() {
    host_buffer_op buffer;
    std::int64_t bytes = 0;
    for (const auto& [position, each] : llvm::enumerate(views_)) {
      const bool is_shared = position >= most_host_buffers;
      if (!is_shared) buffer = host_buffer_op::create(ops_, {}, {});
      each.view.buffer = static_cast<int>(std::min(position, most_host_buffers - 1));
      each.view.offset = is_shared ? round_up(bytes, buffer_alignment) : 0;
      bytes = each.view.offset + each.bytes;
      buffer->setAttr("type", mlir::TypeAttr::get(flat_type(bytes, is_shared ? ops_.getI32Type() : each.element)));
      op_builder inside = op_builder::atBlockEnd(ops_.getLoc(), &buffer.body());
      view_op::of(inside, each.view);
    }
  }

  void emit_stream(stream_name name) {
    const stream& own = routes_.streams[name];
    const char* fan = name == output                 ? "join"
                      : name == second_input         ? "column_broadcast"
                      : routes_.plan.broadcasts_rows ? "row_broadcast"
                                                     : "distribute";
    const stream_op op = stream_op::create(ops_, {}, {},
                                           {{"name", symbol(name)},
                                            {"fan", ops_.getStringAttr(fan)},
                                            number("depth", own.depth),
                                            number("batch", own.batch()),
                                            number("interleave", own.run_bytes > 0 ? own.trips : 1),
                                            number("run", own.run_bytes * 8 / own.element.getIntOrFloatBitWidth()),
                                            number("reuse", own.reuse),
                                            {"object", mlir::TypeAttr::get(flat_type(own.object_bytes, own.element))}});
    const packing& order = own.order;
    if (order.height == 0) return;
    const std::int64_t scale = order.element_bytes * 8 / own.element.getIntOrFloatBitWidth();
    op->setAttr("matrix", ops_.getDenseI64ArrayAttr({order.height, order.width * scale}));
    op->setAttr("block", ops_.getDenseI64ArrayAttr({order.block_height, order.block_width * scale}));
  }

  /// `body` once for each `together` trips of a loop, of which there are so many `trips`.
  void repeat(int loop, std::int64_t trips, std::int64_t together, llvm::function_ref<void()> body) {
    if (trips == together) return body();
    repeat_op op = repeat_op::create(ops_, {}, {}, {number("trips", trips / together)});
    ops_.setInsertionPointToStart(&op.body());
    repeated_.emplace_back(loop, together);
    body();
    repeated_.pop_back();
    ops_.setInsertionPointAfter(op);
    if (op.body().empty()) op.erase();
  }

  void emit_rounds(llvm::ArrayRef<int> loops) {
    if (!loops.empty())
      return repeat(loops.front(), routes_.steps[loops.front()].trips, 1, [&] { emit_rounds(loops.drop_front()); });
    for (const int load : routes_.hoisted_loads()) emit_transfer(load);
    if (routes_.is_resident()) emit_batch(second_input);
    const int rows = routes_.row_rounds;
    repeat(rows, rows == none ? 1 : routes_.steps[rows].trips, 1, [&] { emit_body(*nest_.body); });
  }

  /// A stream's batched loads, in the order in which a core takes them.
  void emit_batch(stream_name name) {
    const int main = routes_.streams[name].main_access;
    if (main == none || !routes_.routes[main].is_batched) return;
    for (mlir::Operation& op : *nest_.body_of(storage_.loads[main].loop)) {
      for (const int load : routes_.loads_before(&op)) {
        if (routes_.routes[load].is_batched && routes_.routes[load].through == name) emit_transfer(load);
      }
    }
  }

  void emit_body(mlir::Block& body) {
    for (mlir::Operation& op : body) {
      for (const int load : routes_.loads_before(&op)) {
        if (!routes_.routes[load].is_batched) emit_transfer(load);
      }
      if (loops::is_store(&op)) emit_transfer(nest_.access_of(&op));
      if (mlir::isa<for_op>(op)) emit_loop(nest_.number_of(&op));
    }
  }

  void emit_loop(int loop) {
    const std::int64_t together = loop == routes_.batched_loop ? routes_.batched_trips : 1;
    repeat(loop, routes_.steps[loop].trips, together, [&] {
      if (together > 1) emit_batch(first_input);
      if (together > 1 && !routes_.is_resident()) emit_batch(second_input);
      repeat(loop, together, 1, [&] { emit_body(*nest_.body_of(loop)); });
    });
  }

  void emit_transfer(int access) {
    const route& way = routes_.routes[access];
    const core_plan& plan = routes_.plan;
    const auto words = [&](std::int64_t elements) { return elements * way.moved.element_bytes / word; };
    const auto distance = [&](int loop, std::int64_t loop_steps::* step) {
      return words(way.moved.host_strides[loop] * (routes_.steps[loop].*step));
    };
    numbers sizes;
    numbers strides;
    for (const pattern_loop& loop : way.moved.loops) sizes.push_back(loop.size), strides.push_back(words(loop.stride));
    sizes.back() = words(sizes.back());
    strides.back() = 1;
    const auto add_outer_loop = [&](std::int64_t size, std::int64_t stride) {
      if (size > 1) sizes.insert(sizes.begin(), size), strides.insert(strides.begin(), stride);
    };
    const stream& carrier = routes_.streams[way.through];
    if (way.is_batched && carrier.run_bytes > 0) sizes.back() *= carrier.trips;
    if (way.is_batched && carrier.run_bytes == 0 && carrier.trips > 1)
      add_outer_loop(carrier.trips, distance(routes_.batched_loop, &loop_steps::step));
    const std::int64_t per_column = plan.columns > 1 ? distance(plan.column_loop, &loop_steps::column_step) : 0;
    add_outer_loop(way.shares, per_column);
    const host_view& view = views_[view_numbers_[access]].view;
    llvm::SmallVector<mlir::NamedAttribute> fields{
        {"stream", symbol(way.through)},
        number("buffer", view.buffer),
        number("start", (view.offset / word) + words(way.moved.start)),
        list("sizes", sizes),
        list("strides", strides),
        list("per_trip",
             llvm::map_to_vector(repeated_,
                                 [&](auto each) { return distance(each.first, &loop_steps::step) * each.second; })),
        number("per_row", plan.rows > 1 ? distance(plan.row_loop, &loop_steps::row_step) : 0),
        number("per_column", way.shares > 1 ? 0 : per_column),
        number("objects", way.objects),
        number("turns", way.turns)};
    if (filler_bytes(access) > 0) {
      // Any data will do to fill an input's object, and the main load's view has enough.
      const host_view& filler =
          view.is_output ? view : views_[view_numbers_[routes_.streams[way.through].main_access]].view;
      fields.append({number("filler_buffer", filler.buffer),
                     number("filler_start", (filler.offset + (view.is_output ? view_bytes(access) : 0)) / word)});
    }
    box_transfer_op::create(ops_, {}, {}, fields)->setLoc(nest_.accesses[access].op->getLoc());
  }

  op_builder& ops_;
  const loop_nest& nest_;
  const storage_plan& storage_;
  const routing& routes_;
  std::vector<placed_view> views_;
  std::vector<std::size_t> view_numbers_;  ///< By access.
  /// The loops of the open repeats, each with how many of its trips one of the repeat's stands for.
  llvm::SmallVector<std::pair<int, std::int64_t>> repeated_;
};

}  // namespace pantile::detail::aie
