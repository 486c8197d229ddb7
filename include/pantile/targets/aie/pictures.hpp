// A design as the inspector draws it, and its host buffers as a person reads them.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/runtime/package.hpp>
#include <pantile/runtime/xrt/host_layout.hpp>
#include <pantile/targets/aie/resources.hpp>
#include <pantile/trace/aie_pictures.hpp>

namespace pantile::detail::aie {

inline array_picture draw_array(const design& whole) {
  array_picture picture{whole.device_name, whole.columns, whole.rows};
  for (const auto& [number, tile] : llvm::enumerate(whole.tiles)) {
    picture.tiles.push_back({tile.column, tile.row, static_cast<bool>(tile.core), limits_of(tile).memory_bytes});
    for (const allocation& each : allocations_on(whole, static_cast<int>(number)))
      picture.tiles.back().allocations.push_back({each.name, each.total()});
  }
  for (design_fifo fifo : whole.fifos) {
    array_picture::fifo next{fifo.name, "", static_cast<int>(fifo.op.depth(0)), fifo.ends.front().tile};
    llvm::raw_string_ostream(next.object) << fifo.object;
    for (const fifo_end& end : llvm::drop_begin(fifo.ends)) next.consumers.push_back(end.tile);
    picture.fifos.push_back(next);
  }
  return picture;
}

inline std::vector<std::int64_t> shape_of(const host_view& view) {
  std::vector<std::int64_t> shape(view.axes.size());
  std::ranges::transform(view.axes, shape.begin(), &view_axis::size);
  return shape;
}

inline dma_picture draw_transfers(const design& whole, const host_layout& host) {
  constexpr std::size_t most_patterns = 200;
  dma_picture picture;
  for (const design_fifo& fifo : whole.fifos) {
    const fifo_end& end = fifo.ends.front();
    if (end.layout.empty()) continue;
    // Our layouts step to the next row with their last loop but one.
    const std::int64_t count = whole.pools[end.pool].segment_bytes(end.first_segment) / bytes_per_element(fifo.object);
    const std::int64_t row = end.layout.size() > 1 ? end.layout[end.layout.size() - 2].stride : count;
    dma_picture::pattern next{
        "to stream, on " + whole.tiles[end.tile].name(), fifo.name, false, {divide_up(count, row), row}};
    for (const auto& [size, stride] : end.layout) next.sizes.push_back(size), next.strides.push_back(stride);
    picture.patterns.push_back(next);
  }
  for_each_op<memcpy_op>(whole.op, [&](memcpy_op copy) {
    if (picture.patterns.size() >= most_patterns) return;
    const auto buffer = static_cast<int>(mlir::cast<mlir::BlockArgument>(copy.buffer()).getArgNumber());
    std::vector<std::int64_t> shape = shape_of(*std::ranges::find(host.views, buffer, &host_view::buffer));
    const std::int64_t count = mlir::cast<mlir::MemRefType>(copy.buffer().getType()).getNumElements();
    if (llvm::product_of(shape) != count) shape = {count};
    picture.patterns.push_back({fmt::format("host buffer {}, from {}", buffer, copy.numbers()[3]),
                                copy.text("metadata"), whole.shim_end(copy, copy.text("metadata")).end > 0, shape,
                                copy.numbers()[3], copy.numbers().slice(4, 4).vec(),
                                copy.numbers().take_back(4).vec()});
  });
  return picture;
}

/// As "buffer 0 (2048 bytes), from byte 0: in x, bf16 [32][32]; [a][b] is x[a][b - 1]".
inline std::string describe(const host_view& view, const host_layout& host, const program& contents) {
  const buffer_info& tensor = contents.buffers[view.tensor];
  std::string sizes;
  std::string position;
  std::string limits;
  for (const auto& [number, axis] : llvm::enumerate(view.axes)) {
    sizes += fmt::format("[{}]", axis.size);
    position += fmt::format("[i{}]", number);
    if (axis.used < axis.size) limits += fmt::format(", for i{} < {}", number, axis.used);
  }
  std::string indices;
  for (std::size_t dimension = 0; dimension < tensor.dimensions.size(); ++dimension) {
    std::vector<std::string> terms;
    for (const auto& [number, axis] : llvm::enumerate(view.axes)) {
      const std::int64_t step = axis.steps[dimension];
      if (step != 0) terms.push_back(step == 1 ? fmt::format("i{}", number) : fmt::format("{} * i{}", step, number));
    }
    for (const auto& [number, loop] : llvm::enumerate(host.loops)) {
      const std::int64_t step = view.host_steps[(number * view.origin.size()) + dimension];
      if (step != 0) terms.push_back(step == 1 ? loop.dimension : fmt::format("{} * {}", step, loop.dimension));
    }
    if (view.origin[dimension] != 0 || terms.empty()) terms.push_back(std::to_string(view.origin[dimension]));
    indices += "[" + join(terms, " + ") + "]";
  }
  return fmt::format("buffer {} ({} bytes), from byte {}: {} {}{}; {} is {}{}{}", view.buffer,
                     host.buffer_bytes[view.buffer], view.offset, view.is_output ? "out" : "in", name_of(tensor.type),
                     sizes, position, tensor.name, indices, limits);
}

/// Comments for the top of a design.
inline std::string describe(const std::vector<host_layout>& layouts, const program& contents) {
  std::string text = "// Run the devices in order. An input is zero wherever it lies outside its tensor.\n";
  for (const auto& [kernel, host] : llvm::zip(contents.kernels, layouts)) {
    text += fmt::format("// @{}: {}\n", kernel.name, kernel.schedule);
    for (const host_loop& loop : host.loops)
      text += fmt::format("//   start it for {0} = 0, {1}, {2}, ... below the extent of {0}\n", loop.dimension,
                          loop.step, 2 * loop.step);
    for (const host_view& view : host.views) text += fmt::format("//   {}\n", describe(view, host, contents));
  }
  return text;
}

}  // namespace pantile::detail::aie
