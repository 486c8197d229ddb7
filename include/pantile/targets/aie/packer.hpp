// Writes the code of one core from a tiled kernel and its routing, for aie-pack.
#pragma once

#include <pantile/targets/aie/emit_routing.hpp>
#include <pantile/targets/aie/queries.hpp>
#include <pantile/targets/aie/staged_loads.hpp>

#include <mlir/IR/IRMapping.h>

namespace pantile::detail::aie {

class packer {
 public:
  /// The code goes into `function`, before its return.
  packer(const loop_nest& nest, const storage_plan& storage, const routing& routes, mlir::func::FuncOp function)
      : device_(machine_of(function)),
        nest_(nest),
        storage_(storage),
        routes_(routes),
        top_(&function.front()),
        ops_(builder_before(top_->getTerminator())),
        arrivals_(nest_.accesses.size()) {}

  void run() {
    open_cores();
    for (const auto& [number, buffer] : llvm::enumerate(storage_.buffers)) {
      const bool is_in_output = std::cmp_equal(number, routes_.buffer_in_output);
      buffers_.push_back(is_in_output ? placed_tile() : scratch_for(buffer.model, buffer.strip));
    }
    for (const int load : routes_.hoisted_loads()) receive(load);
    if (routes_.row_rounds != none) place_tile(routes_.row_rounds, open_rounds(routes_.row_rounds));
    emit_block(*nest_.body);
  }

 private:
  struct placed_tile {
    mlir::Value buffer;
    tile_layout where;
  };

  /// Goes on inside a loop over the rounds of a parallel loop, and returns where the present round starts.
  scalar open_rounds(int parallel) {
    const loop_steps& each = routes_.steps[parallel];
    const scalar zero = index_constant(ops_, 0);
    if (each.trips == 1) return zero;
    auto loop =
        mlir::scf::ForOp::create(ops_, zero, index_constant(ops_, each.reach()), index_constant(ops_, each.step));
    ops_.setInsertionPointToStart(loop.getBody());
    return {ops_, loop.getInductionVar()};
  }

  void place_tile(int parallel, scalar round) {
    const loop_steps& each = routes_.steps[parallel];
    const scalar across = round + (scalar(ops_, cores_.column()) * each.column_step);
    counters_.map(nest_.loops[parallel].counter, (across + (scalar(ops_, cores_.row()) * each.row_step)).value());
  }

  /// Splits the parallel loops in three: rounds over DRAM, a block for each column, and a tile for each core.
  void open_cores() {
    const auto starts = llvm::map_to_vector(routes_.rounds, [&](int loop) { return open_rounds(loop); });
    cores_ = cores_op::of(ops_, routes_.plan.columns, routes_.plan.rows);
    ops_.setInsertionPointToStart(&cores_.body());
    for (const auto& [loop, start] : llvm::zip(routes_.rounds, starts)) place_tile(loop, start);
  }

  /// In memory, a boolean is a byte.
  static bool is_boolean(mlir::Type type) { return mlir::getElementTypeOrSelf(type).isInteger(1); }

  mlir::Value bytes_like(mlir::Type model, std::int8_t value) {
    const auto type = mlir::cast<mlir::ShapedType>(model).clone(ops_.getI8Type());
    return mlir::arith::ConstantOp::create(ops_, mlir::DenseElementsAttr::get(type, value));
  }

  mlir::Value allocate(std::int64_t count, mlir::Type element) {
    op_builder top = op_builder::atBlockBegin(ops_.getLoc(), top_);
    return mlir::memref::AllocaOp::create(top, mlir::MemRefType::get({count}, element));
  }

  placed_tile scratch_for(mlir::Value model, std::int64_t strip) {
    const mlir::ShapedType type = tile_type_of(model);
    const mlir::Type element = is_boolean(type) ? ops_.getI8Type() : type.getElementType();
    return {allocate(type.getNumElements(), element), tile_layout::of(type.getShape(), strip)};
  }

  /// The next object of an access's stream, as elements of its own type.
  mlir::Value acquire(int access) {
    const stream_name name = routes_.routes[access].through;
    const stream& carrier = routes_.streams[name];
    const mlir::Value object =
        acquire_op::of(ops_, stream_symbols[name], name == output, flat_type(carrier.object_bytes, carrier.element))
            .getResult(0);
    const mlir::Type element = nest_.accesses[access].type.getElementType();
    if (element == carrier.element) return object;
    return mlir::memref::ViewOp::create(ops_, flat_type(carrier.object_bytes, element), object, index_constant(ops_, 0),
                                        mlir::ValueRange());
  }

  void release(stream_name name) { release_op::of(ops_, stream_symbols[name], name == output); }

  void receive_staged(int load) {
    const route& way = routes_.routes[load];
    const std::int64_t count = routes_.staged_bytes(way) / way.moved.element_bytes;
    arrivals_[load] = allocate(count, nest_.accesses[load].type.getElementType());
    // Of a batch, the first object of each trip has a piece of every row.
    const stream& carrier = routes_.streams[way.through];
    const std::int64_t piece = carrier.batch() > 1 ? carrier.run_bytes / way.moved.element_bytes : count / way.objects;
    count_to(ops_, way.turns, 1, [&](scalar turn) {
      count_to(ops_, way.objects / carrier.loads * piece, piece, [&](scalar start) {
        const mlir::Value object = acquire(load);
        only_if(ops_, turn.equals(way.turns > 1 ? cores_.row() : turn.value()),
                [&] { copy_out(ops_, routes_, way, object, arrivals_[load], start); });
        release(way.through);
        for (std::int64_t other = 1; other < carrier.loads; ++other) acquire(load), release(way.through);
      });
    });
  }

  /// Whether one shuffle turns a block into exactly one instruction's operand, so that it costs no pass of its own.
  [[nodiscard]] bool flips_in_registers(int load) const {
    const operand_role& role = storage_.loads[load].role;
    return role.is_transposed && routes_.streams[routes_.routes[load].through].order.block_width == role.rows;
  }

  void receive(int load) {
    const route& way = routes_.routes[load];
    ops_.setLoc(nest_.accesses[load].op->getLoc());
    if (way.is_staged) {
      receive_staged(load);
      return;
    }
    const mlir::Value object = arrivals_[load] = acquire(load);
    if (!way.is_packed || !storage_.loads[load].role.is_transposed || flips_in_registers(load)) return;
    const packing& order = routes_.streams[way.through].order;
    const std::int64_t block = order.block_height * order.block_width;
    count_to(ops_, way.moved.elements, block, [&](scalar at) {
      store_run(ops_, flattened(ops_, transposed(ops_, load_run(ops_, object, at, block), order.block_height)), object,
                at);
    });
  }

  [[nodiscard]] tile_layout layout_in_box(int access) const {
    const route& way = routes_.routes[access];
    const packing& order = routes_.streams[way.through].order;
    if (way.is_packed) return tile_layout::of({order.height, order.width}, order.block_width);
    tile_layout where;
    for (const int loop : nest_.accesses[access].axes) where.strides.push_back(way.moved.local_strides[loop]);
    if (where.strides.empty()) where.strides = {0};
    return where;
  }

  mlir::Value read(mlir::Type type, const placed_tile& from) {
    if (!is_boolean(type))
      return local_read_op::of(ops_, type, {from.buffer, index_constant(ops_, 0)}, from.where).tile();
    const mlir::Value zeros = bytes_like(type, 0);
    return mlir::arith::CmpIOp::create(ops_, mlir::arith::CmpIPredicate::ne, read(zeros.getType(), from), zeros)
        .getResult();
  }

  mlir::Value read_leaf(mlir::Value leaf) {
    const int load = nest_.access_of(leaf.getDefiningOp());
    if (load == none) return read(leaf.getType(), buffers_[storage_.home_of(leaf)]);
    const box& moved = routes_.routes[load].moved;
    scalar offset = index_constant(ops_, moved.local_start);
    if (routes_.routes[load].shares > 1) offset = offset + (scalar(ops_, cores_.column()) * moved.elements);
    for (int loop = nest_.accesses[load].loop; loop != storage_.loads[load].loop; loop = nest_.loops[loop].parent)
      offset = offset + (scalar(ops_, counters_.lookup(nest_.loops[loop].counter)) * moved.local_strides[loop]);
    return local_read_op::of(ops_, leaf.getType(), {arrivals_[load], offset}, layout_in_box(load)).tile();
  }

  /// An index or a constant that an expression broadcasts.
  mlir::Value copy_scalar(mlir::Value value) {
    mlir::Operation* op = value.getDefiningOp();
    if (op == nullptr) return counters_.lookup(value);
    if (auto size = mlir::dyn_cast<extent_op>(op)) return index_constant(ops_, extent_of(op, size.axis()));
    mlir::IRMapping operands;
    for (const mlir::Value operand : op->getOperands()) operands.map(operand, copy_scalar(operand));
    return ops_.clone(*op, operands)->getResult(0);
  }

  /// A copy of an expression, here.
  mlir::Value expression(mlir::Value root) {
    mlir::IRMapping copies;
    for (const mlir::Value each : storage_plan::expression_of(root)) {
      if (is_leaf(each)) {
        copies.map(each, read_leaf(each));
        continue;
      }
      for (const mlir::Value operand : each.getDefiningOp()->getOperands()) {
        if (!is_tile(operand)) copies.map(operand, copy_scalar(operand));
      }
      ops_.clone(*each.getDefiningOp(), copies);
    }
    return copies.lookup(root);
  }

  local_write_op write(mlir::Value tile, const placed_tile& to) {
    if (is_boolean(tile.getType())) {
      const mlir::Value ones = bytes_like(tile.getType(), 1);
      tile = mlir::arith::SelectOp::create(ops_, tile, ones, bytes_like(tile.getType(), 0));
    }
    return local_write_op::of(ops_, {}, {tile, to.buffer, index_constant(ops_, 0)}, to.where);
  }

  void assign(int buffer, mlir::Value value) {
    if (storage_.home_of(value) != buffer) write(expression(value), buffers_[buffer]);
  }

  /// Where a matmul's operand lies in strips, as it was before any widening.
  placed_tile in_strips(mlir::Value operand, std::int64_t strip) {
    const mlir::Value narrow = narrow_source(operand);
    if (routes_.arrives_packed(operand))
      return {arrivals_[storage_.loaded_operand(operand).first],
              tile_layout::of(tile_type_of(narrow).getShape(), strip)};
    const placed_tile scratch = scratch_for(narrow, strip);
    write(expression(narrow), scratch);
    return scratch;
  }

  /// An operand's planes of bf16, one after another.
  placed_tile planes_of(mlir::Value operand, std::int64_t strip) {
    const placed_tile source = in_strips(operand, strip);
    const std::int64_t count = tile_type_of(operand).getNumElements();
    const placed_tile planes{allocate((parts_of(operand) + 1) * count, ops_.getBF16Type()), source.where};
    for (int plane = 0; plane <= parts_of(operand); ++plane) {
      write(emit_plane(ops_, read(narrow_source(operand).getType(), source), plane), planes)
          ->setAttr(local_write_op::start, ops_.getI64IntegerAttr(plane * count));
    }
    return planes;
  }

  /// The products of parts are summed by themselves first, so that a large sum cannot swallow the small ones singly.
  void emit_split_matmul(mlir::Operation* op, const instruction& unit, const placed_tile& home) {
    const std::array planes{planes_of(op->getOperand(0), unit.k), planes_of(op->getOperand(1), unit.columns)};
    const mlir::Type type = op->getResult(0).getType();
    const placed_tile partial = scratch_for(op->getResult(0), unit.columns);
    write(mlir::arith::ConstantOp::create(ops_, ops_.getZeroAttr(type)), partial);
    count_to(ops_, terms_of(op), 1, [&](scalar term) {
      const std::array chosen = planes_for(ops_, term, parts_of(op->getOperand(0)), parts_of(op->getOperand(1)));
      llvm::SmallVector<mlir::Value> operands;
      for (const auto& [whole, all, plane] : llvm::zip(op->getOperands(), planes, chosen)) {
        const mlir::ShapedType part = tile_type_of(whole).clone(ops_.getBF16Type());
        operands.push_back(
            local_read_op::of(ops_, part, {all.buffer, plane * part.getNumElements()}, all.where).tile());
      }
      operands.push_back(read(type, partial));
      mlir::Operation* copy = ops_.clone(*op);
      copy->setOperands(operands);
      for (const char* side : {"left", "right"}) copy->setAttr(side, ops_.getStringAttr(name_of(element::bf16)));
      write(copy->getResult(0), partial);
    });
    const mlir::Value before = read(type, home);
    write(mlir::arith::AddFOp::create(ops_, before, read(type, partial)), home);
  }

  mlir::Value packed_operand(mlir::Value operand, std::int64_t strip) {
    const mlir::Value narrow = narrow_source(operand);
    const int load = storage_.loaded_operand(operand).first;
    const mlir::Value result = read(narrow.getType(), in_strips(operand, strip));
    if (routes_.arrives_packed(operand) && flips_in_registers(load))
      result.getDefiningOp()->setAttr(local_read_op::flipped, ops_.getI64IntegerAttr(storage_.loads[load].role.rows));
    if (narrow == operand) return result;
    mlir::Operation* widening = ops_.clone(*operand.getDefiningOp());
    widening->setOperand(0, result);
    return widening->getResult(0);
  }

  /// A matmul or a reduction.
  void emit_sum(mlir::Operation* op) {
    const int home = storage_.home_of(op->getResult(0));
    const bool is_matmul = mlir::isa<mma_op>(op);
    const auto unit = is_matmul ? instruction_of(op, device_) : std::nullopt;
    llvm::SmallVector<mlir::Value> operands;
    if (is_matmul) assign(home, op->getOperand(2));
    if (unit && is_split(op)) return emit_split_matmul(op, *unit, buffers_[home]);
    if (unit) operands = {packed_operand(op->getOperand(0), unit->k), packed_operand(op->getOperand(1), unit->columns)};
    if (!unit) operands = {expression(op->getOperand(0)), expression(op->getOperand(1))};
    if (is_matmul) operands.push_back(read_leaf(op->getResult(0)));
    mlir::Operation* copy = ops_.clone(*op);
    copy->setOperands(operands);
    write(copy->getResult(0), buffers_[home]);
  }

  void emit_loop(for_op loop) {
    for (const auto& [start, result] : llvm::zip(loop.getInitArgs(), loop.getResults()))
      assign(storage_.home_of(result), start);
    const loop_steps& steps = routes_.steps[nest_.number_of(loop)];
    count_to(ops_, steps.reach(), steps.step, [&](scalar counter) {
      counters_.map(loop.getInductionVar(), counter.value());
      emit_block(*loop.getBody());
    });
  }

  void emit_yield(mlir::Operation* yield) {
    const auto home = [&](mlir::OpOperand& each) {
      return storage_.home_of(yield->getParentOp()->getResult(each.getOperandNumber()));
    };
    for (mlir::OpOperand& each : yield->getOpOperands())
      assign(storage_.staging.lookup_or(&each, home(each)), each.get());
    for (mlir::OpOperand& each : yield->getOpOperands()) {
      if (storage_.staging.contains(&each))
        write(read(each.get().getType(), buffers_[storage_.staging.at(&each)]), buffers_[home(each)]);
    }
  }

  void emit_store(int store) {
    if (routes_.buffer_in_output != none) {
      release(output);
      return;
    }
    const mlir::Value value = nest_.accesses[store].tile();
    const std::int64_t height = tile_type_of(value).getDimSize(0);
    const std::int64_t band = height / routes_.routes[store].objects;
    count_to(ops_, height, band, [&](scalar first) {
      const mlir::Value object = acquire(store);
      local_write_op result = write(expression(value), {object, layout_in_box(store)});
      if (band < height)
        result->setOperand(2, first), result->setAttr(local_write_op::band, ops_.getI64IntegerAttr(band));
      release(output);
    });
  }

  void emit_block(mlir::Block& block) {
    for (mlir::Operation& op : block) {
      for (const int load : routes_.loads_before(&op)) receive(load);
      ops_.setLoc(op.getLoc());
      if (const int sum = routes_.buffer_in_output; sum != none && storage_.buffers[sum].creator == &op) {
        const int store = routes_.streams[output].main_access;
        buffers_[sum] = {acquire(store), layout_in_box(store)};
      }
      if (const auto loop = mlir::dyn_cast<for_op>(op)) emit_loop(loop);
      if (loops::is_reducing(&op)) emit_sum(&op);
      if (mlir::isa<yield_op>(op)) emit_yield(&op);
      if (loops::is_store(&op)) emit_store(nest_.access_of(&op));
      for (const auto& [way, lifetime] : llvm::zip(routes_.routes, storage_.loads)) {
        if (lifetime.last == &op && !way.is_staged) release(way.through);
      }
    }
  }

  machine device_;
  const loop_nest& nest_;
  const storage_plan& storage_;
  const routing& routes_;
  mlir::Block* top_;
  cores_op cores_;
  op_builder ops_;
  std::vector<placed_tile> buffers_;
  std::vector<mlir::Value> arrivals_;  ///< By access: the memory that holds its box.
  mlir::IRMapping counters_;
};

}  // namespace pantile::detail::aie
