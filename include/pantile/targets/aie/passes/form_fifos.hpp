// aie-form-fifos: turns the three streams into objectFIFOs.
//
//   pantile_aie.stream @second column_broadcast depth 2 : memref<64xf32>
//   aie.core(%tile_0_2) { aie.objectfifo.acquire @second(Consume, 1) }
//
// gains, for each column,
//
//   aie.objectfifo @column0_dram(%tile_0_0, {%tile_0_1}, 2 : i32) : !aie.objectfifo<memref<64xf32>>
//   aie.objectfifo @column0(%tile_0_1, {%tile_0_2, %tile_0_3}, 2 : i32) : !aie.objectfifo<memref<64xf32>>
//   aie.objectfifo.link [@column0_dram] -> [@column0]([] [])
//
// and the core acquires @column0. Each stream runs between a shim and a memory tile, where a link passes it on to the
// cores: broadcast along a row or a column, distributed within a column, or joined from one. A batch makes the memory
// tile's object larger than the cores', and a reuse becomes the inner FIFO's repeat_count.
#pragma once

#include <pantile/targets/aie/passes/distribute.hpp>
#include <pantile/targets/aie/queries.hpp>

#include <set>

namespace pantile::detail::aie {

inline std::string core_fifo_name(stream_op stream, int column, int row) {
  if (stream.is_per_core()) return fmt::format("{}_{}", channel_name(stream, column), row);
  return channel_name(stream, stream.serves_row() ? row : column);
}

/// What the memory tile's DMA reads: blocks out of a matrix on the way in, and rows out of strips on the way out.
inline pattern memory_tile_layout(stream_op stream) {
  if (stream.list("matrix").empty()) return {};
  const std::int64_t height = stream.list("matrix")[0];
  const std::int64_t width = stream.list("matrix")[1];
  const std::int64_t rows = stream.list("block")[0];
  const std::int64_t block = stream.list("block")[1];
  pattern loops{
      {stream.number("batch") * height / rows, rows * width}, {width / block, block}, {rows, width}, {block, 1}};
  if (stream.name() == output) loops = {{height, block}, {width / block, height * block}, {block, 1}};
  std::erase_if(loops, [](const pattern_loop& loop) { return loop.size == 1; });
  return loops;
}

/// What the memory tile's DMA writes, where rows of several objects arrive side by side: one object after another.
inline pattern deinterleaving_layout(stream_op stream) {
  if (stream.number("interleave") == 1) return {};
  const std::int64_t run = stream.number("run");
  const std::int64_t per_trip = stream.number("batch") / stream.number("interleave") * stream.object().getNumElements();
  return {{per_trip / run, run}, {stream.number("interleave"), per_trip}, {run, 1}};
}

class fifo_former {
 public:
  explicit fifo_former(device_op device)
      : device_(device), routes_(routing_of(device)), ops_(builder_before(device_)) {}

  void run() {
    if (!device_.body().getOps<fifo_op>().empty()) refuse_op(device_, "this design has its FIFOs already");
    std::set<std::pair<int, int>> places;
    for (core_op core : device_.body().getOps<core_op>()) {
      auto tile = core.getOperand().getDefiningOp<tile_op>();
      const std::int64_t column = tile ? tile.integer("col") : -1;
      const std::int64_t row = tile ? tile.integer("row") - first_core_row : -1;
      if (row < 0 || row >= routes_.rows() || column >= routes_.columns() || !places.emplace(column, row).second)
        refuse_op(core, "the routing has no streams for this core");
      connect(core, static_cast<int>(column), static_cast<int>(row));
    }
    if (std::ssize(places) != routes_.rows() * routes_.columns())
      refuse_op(routes_, "this serves {} cores, and the design has {}", routes_.rows() * routes_.columns(),
                places.size());
    ops_.setInsertionPoint(
        &*llvm::find_if(device_.body(), [](mlir::Operation& op) { return !mlir::isa<tile_op>(op); }));
    for (const stream_op stream : routes_.streams()) {
      for (int channel = 0; channel < routes_.channels_of(stream); ++channel) add_channel(stream, channel);
    }
  }

 private:
  mlir::Attribute symbol(const std::string& name) { return mlir::FlatSymbolRefAttr::get(ops_.getContext(), name); }
  mlir::Value core_at(int column, int row) { return tile_at(device_, column, first_core_row + row); }

  void connect(core_op core, int column, int row) {
    for (mlir::Operation* op : ops_in(core)) {
      if (!mlir::isa<acquire_op, release_op>(op)) continue;
      const llvm::StringRef name = op->getAttrOfType<mlir::FlatSymbolRefAttr>("objFifo_name").getValue();
      const stream_op stream = routes_.stream_named(name);
      if (!stream) refuse_op(op, "the routing has no stream @{}", name.str());
      op->setAttr("objFifo_name", symbol(core_fifo_name(stream, column, row)));
    }
  }

  mlir::Attribute add_fifo(const std::string& name, mlir::ValueRange ends, mlir::MemRefType object, int depth,
                           const pattern& layout, const pattern& arrival = {}, std::int64_t repeats = 1) {
    llvm::SmallVector<mlir::Attribute> layouts(ends.size(), pattern_attribute(ops_.getContext(), {}));
    layouts.front() = pattern_attribute(ops_.getContext(), layout);
    layouts.back() = pattern_attribute(ops_.getContext(), arrival);
    const fifo_op fifo = fifo_op::create(ops_, {}, ends,
                                         {{"sym_name", ops_.getStringAttr(name)},
                                          {"elemNumber", ops_.getI32IntegerAttr(depth)},
                                          {"elemType", mlir::TypeAttr::get(fifo_type::get(ops_.getContext(), object))},
                                          {"layouts", ops_.getArrayAttr(layouts)}});
    if (repeats > 1) fifo->setAttr("repeat_count", ops_.getI32IntegerAttr(static_cast<std::int32_t>(repeats)));
    return symbol(name);
  }

  void add_channel(stream_op stream, int channel) {
    const stream_name name = stream.name();
    const bool is_row = stream.serves_row();
    const int column = is_row ? channel * std::max(routes_.columns() / routes_.rows(), 1) : channel;
    const mlir::Value shim = tile_at(device_, column, 0);
    const mlir::Value memory = tile_at(device_, column, 1);
    const pattern layout = memory_tile_layout(stream);
    const int parts = stream.is_per_core() ? routes_.rows() : 1;
    const std::int64_t count = stream.object().getNumElements();
    const auto whole =
        mlir::MemRefType::get({parts * count * stream.number("batch")}, stream.object().getElementType());
    const std::string outer_name = shim_fifo_name(stream, channel);
    const mlir::Attribute outer =
        name == output ? add_fifo(outer_name, {memory, shim}, whole, 2, layout)
                       : add_fifo(outer_name, {shim, memory}, whole, memory_tile_depth(stream.number("reuse")), {},
                                  deinterleaving_layout(stream));
    llvm::SmallVector<mlir::Attribute> inner;
    numbers offsets;
    for (int part = 0; part < parts; ++part) {
      llvm::SmallVector<mlir::Value> ends{memory};
      const int receivers = is_row ? routes_.columns() : name == second_input ? routes_.rows() : 1;
      for (int each = 0; each < receivers; ++each)
        ends.push_back(is_row ? core_at(each, channel) : core_at(column, part + each));
      if (name == output) std::swap(ends[0], ends[1]);
      inner.push_back(add_fifo(core_fifo_name(stream, column, is_row ? channel : part), ends, stream.object(),
                               static_cast<int>(stream.number("depth")), name == output ? pattern() : layout, {},
                               stream.number("reuse")));
      if (parts > 1) offsets.push_back(part * count);
    }
    link_op::create(ops_, {}, {},
                    {{name == output ? "fifoIns" : "fifoOuts", ops_.getArrayAttr(inner)},
                     {name == output ? "fifoOuts" : "fifoIns", ops_.getArrayAttr(outer)},
                     {name == output ? "src_offsets" : "dst_offsets", ops_.getDenseI64ArrayAttr(offsets)},
                     {name == output ? "dst_offsets" : "src_offsets", ops_.getDenseI64ArrayAttr({})}});
  }

  device_op device_;
  routing_op routes_;
  op_builder ops_;
};

}  // namespace pantile::detail::aie
