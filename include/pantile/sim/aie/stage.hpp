// Runs an AIE kernel after any pass from aie-pack on: as one function, as cores on streams, or on the array with or
// without its sequence.
#pragma once

#include <pantile/sim/aie/host.hpp>
#include <pantile/sim/aie/streams.hpp>

namespace pantile::detail::aie_model {

/// `pantile_aie.read` and `pantile_aie.write`, which place a tile in a flat buffer.
inline void translate_local_access(translator& code, mlir::Operation* op) {
  const bool is_read = op->getNumResults() == 1;
  const mlir::Value tile = is_read ? op->getResult(0) : op->getOperand(0);
  const auto field = [&](llvm::StringRef name) {
    const auto value = op->getAttrOfType<mlir::IntegerAttr>(name);
    return value ? value.getInt() : 0;
  };
  const llvm::ArrayRef<std::int64_t> strides = op->getAttrOfType<mlir::DenseI64ArrayAttr>("strides");
  const std::int64_t strip = field("strip");
  const std::int64_t first = field(aie::local_write_op::start);
  const std::int64_t block_rows = field(aie::local_read_op::flipped);
  const std::int64_t rows = interpreter::shape_of(tile).front();
  llvm::SmallVector<std::int64_t> shape(interpreter::shape_of(tile));
  if (op->hasAttr(aie::local_write_op::band)) shape.front() = field(aie::local_write_op::band);
  std::vector<lane> offsets;
  for_each_position(shape, [&](llvm::ArrayRef<std::int64_t> at) {
    const std::int64_t start = strip > 0 ? at.back() / strip * field("strip_stride") : 0;
    const std::int64_t within = strip > 0 ? at.back() % strip : at.back() * strides.back();
    offsets.push_back(block_rows > 0
                          ? start + (at[0] / block_rows * block_rows * strip) + (within * block_rows) +
                                (at[0] % block_rows)
                          : std::inner_product(at.begin(), std::prev(at.end()), strides.begin(), start + within));
  });
  code.emit([=, buffer = memref_operand(code, op->getOperand(is_read ? 0 : 1)),
             shift = code.slot_of(op->getOperands().back()), data = code.slot_of(tile), band = shape.front(),
             row_length = code.width_of(tile) / rows](agent& self) {
    if (!is_read && (self[shift] < 0 || self[shift] > rows - band))
      fail("its band starts at row {} of {}", self[shift], rows);
    const memref_lanes view = buffer(self);
    lane* value = self.at(data + (is_read ? 0 : self[shift] * row_length));
    for (const lane offset : offsets) {
      const lane index = offset + (is_read ? self[shift] : first);
      const lane address = view.address(&index, buffer.type);
      is_read ? view.storage().read(address, buffer.type, value++, 1)
              : view.storage().write(address, buffer.type, value++, 1);
    }
    return true;
  });
}

/// The cores take turns, and the watcher's group is the one whose turn it is.
inline void translate_cores(translator& code, mlir::Operation* op) {
  auto cores = mlir::cast<aie::cores_op>(op);
  const auto count = [&](mlir::Value counter, llvm::StringRef end, const std::function<void()>& body) {
    emit_loop(code, code.slot_of(counter), slot_holding(code, 0), slot_holding(code, cores.number(end)),
              slot_holding(code, 1), body);
  };
  count(cores.column(), "columns", [&] {
    count(cores.row(), "rows", [&] {
      code.emit([watch = code.handlers().watch, rows = cores.number("rows"), column = code.slot_of(cores.column()),
                 row = code.slot_of(cores.row())](agent& self) {
        watch->who.group = (self[column] * rows) + self[row];
        return true;
      });
      code.translate(cores.body());
    });
  });
}

[[noreturn]] inline void report_starving(const agent& runner, watcher& watch) {
  watch.faulting_op = runner.next_op();
  if (watch.faulting_op == nullptr) fail("deadlock: the host waits for results, and the core has ended");
  fail("deadlock: {}it waits for an object that its stream does not have", place_of(watch.faulting_op));
}

inline void run_cores(const stage_run& run, aie::device_op device, stream_model& streams) {
  watcher& watch = *run.handlers.watch;
  const aie::design whole(device);
  for (aie::design_tile tile : whole.tiles) {
    if (!tile.core) continue;
    watch.who = {streams.core_at(tile.column, tile.row)};
    const routine code(tile.core.getRegion(), run.handlers);
    agent runner(code);
    for (aie::buffer_op buffer : tile.buffers)
      runner.bind(buffer.memory(), runner.allocate(buffer.text("sym_name"), aie::bytes_in(buffer.memory().getType())));
    run_alone(runner, watch);
    if (!streams.has_delivered(static_cast<int>(watch.who.group))) report_starving(runner, watch);
  }
}

/// Runs a kernel that has its routing, and so lacks its sequence.
inline void run_on_streams(stage_run run, mlir::Operation* op, std::span<memory> buffers) {
  watcher& watch = *run.handlers.watch;
  aie::routing_op routes = aie::routing_of(op);
  stream_model streams(routes, buffers, watch);
  auto device = mlir::dyn_cast<aie::device_op>(op);
  if (device && !device.body().getOps<aie::fifo_op>().empty()) {
    array_simulator simulator(device, true, std::move(run.handlers));
    streams.run(simulator);
    return streams.store_results();
  }
  aie::for_each_op<aie::cores_op>(op, [&](aie::cores_op cores) {
    if (cores.number("rows") != routes.rows() || cores.number("columns") != routes.columns())
      throw op_fault(cores, "the routing serves other cores");
  });
  watch.name_of = [rows = routes.rows()](const position& who) { return stream_model::name_of(who.group, rows); };
  add_vector_unit(run.handlers);
  streams.add_to(run.handlers);
  run.handlers.add(aie::local_read_op::getOperationName(), translate_local_access);
  run.handlers.add(aie::local_write_op::getOperationName(), translate_local_access);
  run.handlers.add(aie::cores_op::getOperationName(), translate_cores);
  run.handlers.add(aie::routing_op::getOperationName(), [](translator& /*code*/, mlir::Operation* /*op*/) {});
  if (device) {
    run_cores(run, device, streams);
  } else {
    const routine code(op->getRegion(0), run.handlers);
    agent runner(code);
    if (!run_alone(runner, watch)) report_starving(runner, watch);
  }
  streams.store_results();
}

void run_stage(stage_run run, const stage_kernel& kernel) {
  mlir::Operation* op = mlir::SymbolTable::lookupSymbolIn(run.module, kernel.info().name);
  if (op == nullptr) fail("the kernel {} is gone", kernel.info().name);
  if (!mlir::isa<mlir::func::FuncOp, aie::device_op>(op))
    refuse("the interpreter does not model a kernel in this form");
  const bool has_routing = mlir::isa<mlir::func::FuncOp>(op) || !op->getRegion(0).getOps<aie::routing_op>().empty();
  const aie::host_layout layout = aie::host_layout_in(
      has_routing ? aie::routing_of(op).body() : op->getRegion(0).front(), kernel.contents, kernel.info());
  const auto tensor_of = [tensors = run.tensors](int parameter) -> tensor& { return tensors[parameter]; };
  for_each_start(layout, aie::host_extents(layout, kernel.contents, kernel.sizes), tensor_of,
                 [&](std::span<memory> buffers) {
                   if (has_routing) return run_on_streams(run, op, buffers);
                   array_simulator(mlir::cast<aie::device_op>(op), true, run.handlers).run(buffers);
                 });
}

}  // namespace pantile::detail::aie_model
