// The code with which a core takes a load that travels on another load's stream, such as a bias.
#pragma once

#include <pantile/targets/aie/local_memory.hpp>
#include <pantile/targets/aie/routing.hpp>

namespace pantile::detail::aie {

/// Copies one object of a staged load to `buffer`, from `start` on. It undoes the stream's packing, which was meant for
/// another load.
inline void copy_out(op_builder& ops, const routing& routes, const route& way, mlir::Value object, mlir::Value buffer,
                     scalar start) {
  const packing& order = routes.streams[way.through].order;
  const std::int64_t element = way.moved.element_bytes;
  const std::int64_t count = routes.staged_bytes(way) / way.objects / element;
  if (order.height == 0) {
    const std::int64_t run = count % vector_lanes == 0 ? vector_lanes : 1;
    count_to(ops, count, run, [&](scalar at) { store_run(ops, load_run(ops, object, at, run), buffer, start + at); });
    return;
  }
  const std::int64_t width = order.width * order.element_bytes / element;
  const std::int64_t block = order.block_width * order.element_bytes / element;
  constexpr std::int64_t narrowest_vector_bytes = 16;
  const std::int64_t run = block * element >= narrowest_vector_bytes ? block : 1;
  count_to(ops, count / width, 1, [&](scalar row) {
    const scalar first = (row / order.block_height * (order.block_height * width)) + (row % order.block_height * block);
    count_to(ops, width, run, [&](scalar column) {
      const scalar from = first + (column / block * (order.block_height * block)) + (column % block);
      store_run(ops, load_run(ops, object, from, run), buffer, start + (row * width) + column);
    });
  });
}

}  // namespace pantile::detail::aie
