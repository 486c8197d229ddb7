// plan, for the AIE: chooses each core's tile, and how the tiles spread over the array.
//
//   pantile.kernel @matmul_0(...) parallel(%m in M, %n in N) { ... }
//
// gains
//
//   attributes {tile = #pantile.sizes<M = 64, N = 64, K = 32>, cores = #pantile.sizes<M = 4, N = 8>}
//
// What a tile costs depends on the masks at its edges, which only tile IR has. So the planner works on a copy of the
// kernel that is tiled with every edge ragged, and takes each tile's size from the axes in its type. The real tile IR
// may need a little more memory; aie-pack then rejects the plan, and this pass runs again with less room.
#pragma once

#include <pantile/targets/aie/planner.hpp>
#include <pantile/transforms/build_tile_ir.hpp>
#include <pantile/transforms/merge_kernels.hpp>
#include <pantile/transforms/summarise.hpp>

namespace pantile::detail::aie {

/// For each dimension that may have tiles, the least size that does not divide it.
inline extents ragged_tile(const kernel_summary& summary) {
  extents tile;
  for (const loop_summary& loop : summary.loops) {
    std::int64_t size = 2;
    while (loop.extent != dynamic && loop.extent % size == 0) ++size;
    tile.set(loop.dimension, granule_of(summary, loop.dimension) == 0 ? 1 : size);
  }
  return tile;
}

inline void plan_kernels(program_op program) {
  const machine device = machine_for(program);
  for (const detail::buffer_op buffer : program.all<detail::buffer_op>()) {
    if (buffer->hasAttr("assertions"))
      refuse_at(place_in(buffer->getLoc()),
                "this assertion cannot be proved to hold, and the AIE checks none as it runs");
  }
  check_supported(program);
  for (const llvm::StringRef text : distinct_schedules(program)) {
    const pantile::aie::schedule choice = parse_schedule(text);
    require_tiled(program, choice.tile);
    require_tiled(program, choice.cores, true);
    if (choice.bfp16 != device.uses_bfp16 || choice.older_acquire != shared_schedule(program).older_acquire)
      refuse("all kernels of a design need the same bfp16 and acquire; give them in the schedule's first section");
  }
  for (kernel_op kernel : program.kernels()) {
    const pantile::aie::schedule choice = parse_schedule(schedule_for(kernel));
    const kernel_summary summary = summarise(kernel);
    const mlir::OwningOpRef<kernel_op> ragged(kernel.clone());
    write_record(*ragged, "tile", ragged_tile(summary));
    build_tile_ir(*ragged, program);
    simplify(*ragged);
    const loop_nest nest(*ragged, program);
    planner search(nest, summary, device, choice);
    const core_plan plan = search.plan(room_for(kernel));
    const pantile::aie::schedule chosen = search.describe(plan);
    kernel->removeAttr(host_loops_attribute);
    if (!plan.host_loops.empty()) write_record(kernel, host_loops_attribute, plan.host_loops);
    write_record(kernel, reasons_attribute, search.reasons(plan));
    write_record(kernel, "tile", chosen.tile);
    write_record(kernel, cores_attribute, chosen.cores);
    write_launch(kernel, {.schedule = to_string(chosen)});
  }
}

}  // namespace pantile::detail::aie
