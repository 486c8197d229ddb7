// Runs an AIE kernel after any pass: as one function, as cores on streams, or on the array with or without its
// sequence.
#pragma once

#include <pantile/sim/aie/streams.hpp>
#include <pantile/targets/aie/local_memory.hpp>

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
  const std::int64_t block_rows = field(aie::read_op::flipped);
  const std::int64_t rows = interpreter::shape_of(tile).front();
  llvm::SmallVector<std::int64_t> shape(interpreter::shape_of(tile));
  if (op->hasAttr(aie::write_op::band)) shape.front() = field(aie::write_op::band);
  if (strides.size() != shape.size() || (block_rows > 0 && (strip < 1 || shape.size() != 2)))
    throw op_fault(op, "its strides do not fit its tile");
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
      const lane index = offset + (is_read ? self[shift] : 0);
      const lane address = view.address(&index, buffer.type);
      is_read ? view.storage().read(address, buffer.type, value++, 1)
              : view.storage().write(address, buffer.type, value++, 1);
    }
    return true;
  });
}

/// Keeps the watcher's group on the core whose turn it is in the loops over the array.
inline void follow_cores(handler_table& handlers, int rows) {
  handlers.before.emplace_back([rows, watch = handlers.watch](translator& code, mlir::Operation* op) {
    auto cores = mlir::dyn_cast<mlir::scf::ForallOp>(op->getParentOp());
    const auto across =
        cores && op->getPrevNode() == nullptr ? cores->getAttrOfType<mlir::StringAttr>("pantile.across") : nullptr;
    if (!across) return;
    code.emit([=, is_row = across == "rows", counter = code.slot_of(cores.getInductionVar(0))](agent& self) {
      watch->who.group =
          is_row ? (std::max<lane>(watch->who.group, 0) / rows * rows) + self[counter] : self[counter] * rows;
      return true;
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

void run_stage(stage_run run, const stage_kernel& kernel) {
  const auto* notes = std::any_cast<aie::stage_notes>(&kernel.notes);
  watcher& watch = *run.handlers.watch;
  const auto tensor_of = [&](int buffer) -> tensor& {
    return run.tensors[llvm::find(kernel.info().buffers, buffer) - kernel.info().buffers.begin()];
  };
  const auto found = llvm::find_if(run.module->getRegion(0).front(), [&](mlir::Operation& op) {
    return op.getAttrOfType<mlir::StringAttr>("sym_name") == kernel.info().name;
  });
  if (found == run.module->getRegion(0).front().end()) fail("the kernel {} is gone", kernel.info().name);
  auto function = mlir::dyn_cast<mlir::func::FuncOp>(*found);
  auto device = mlir::dyn_cast<aie::device_op>(*found);
  if (!function && (!device || notes == nullptr)) refuse("the interpreter does not model a kernel in this form");
  if (notes == nullptr) return (void)run_function(run, kernel, function);
  if (device && !notes->layouts.empty()) {
    std::vector<memory> buffers = pad_inputs(notes->layouts[kernel.number], tensor_of);
    array_simulator(device, true, std::move(run.handlers)).run(buffers);
    return crop_outputs(notes->layouts[kernel.number], buffers, tensor_of);
  }

  const aie::stream_plan& plan = notes->streams[kernel.number];
  stream_model streams(plan, tensor_of, watch);
  if (device && !device.body().getOps<aie::fifo_op>().empty()) {
    array_simulator simulator(device, true, std::move(run.handlers));
    streams.run(simulator);
    return streams.store_results();
  }
  watch.name_of = [rows = plan.rows](const position& who) { return stream_model::name_of(who.group, rows); };
  add_vector_unit(run.handlers);
  streams.add_to(run.handlers);
  run.handlers.add(aie::read_op::getOperationName(), translate_local_access);
  run.handlers.add(aie::write_op::getOperationName(), translate_local_access);
  follow_cores(run.handlers, plan.rows);
  if (device) run_cores(run, device, streams);
  if (function && !run_function(run, kernel, function))
    fail("deadlock: it waits for an object that its stream does not have");
  const bool uses_streams =
      device || llvm::all_of(function.getArguments(), [](mlir::Value each) { return each.use_empty(); });
  if (uses_streams) streams.store_results();
}

}  // namespace pantile::detail::aie_model
