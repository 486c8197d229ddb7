// The code with which a core takes a load that travels on another load's stream, such as a bias.
#pragma once

#include <pantile/targets/aie/local_memory.hpp>
#include <pantile/targets/aie/routing.hpp>

namespace pantile::detail::aie {

/// Copies one object of a staged load to `buffer`, from `start` on. It undoes the stream's packing and interleaving,
/// which were meant for another load.
inline void copy_out(op_builder& ops, const routing& routes, const route& way, mlir::Value object, mlir::Value buffer,
                     scalar start) {
  const stream& carrier = routes.streams[way.through];
  const std::int64_t element = way.moved.element_bytes;
  const bool is_interleaved = carrier.batch() > 1;
  const std::int64_t count = routes.staged_bytes(way) / (is_interleaved ? carrier.trips : way.objects) / element;
  if (carrier.order.height == 0 && !is_interleaved) {
    const std::int64_t run = count % vector_lanes == 0 ? vector_lanes : 1;
    count_to(ops, count, run, [&](scalar at) { store_run(ops, load_run(ops, object, at, run), buffer, start + at); });
    return;
  }
  const packing order =
      carrier.order.height > 0 ? carrier.order : packing{1, carrier.run_bytes, 1, carrier.run_bytes, 1};
  const std::int64_t width = order.width * order.element_bytes / element;
  const std::int64_t block = order.block_width * order.element_bytes / element;
  const std::int64_t block_bytes = block * element;
  const std::int64_t run = llvm::is_contained({16, 32, 64}, block_bytes) ? block : 1;
  count_to(ops, count / width, 1, [&](scalar row) {
    const scalar first = (row / order.block_height * (order.block_height * width)) + (row % order.block_height * block);
    count_to(ops, width, run, [&](scalar column) {
      const scalar from = first + (column / block * (order.block_height * block)) + (column % block);
      store_run(ops, load_run(ops, object, from, run), buffer, start + (row * (width * carrier.trips)) + column);
    });
  });
}

}  // namespace pantile::detail::aie
