// nv-allocate-shared: divides the shared memory that is left between rings and stores. Stores get two buffers for each
// warp, the rings as many stages as then fit, and the stores whatever remains. It is the last pass that can reject a
// plan.
//
//   pantile_nv.ring stage_bytes=49152     =>    pantile_nv.ring stage_bytes=49152 stages=4 offset=32768
//   pantile_nv.store ... swizzle=128            pantile_nv.store ... swizzle=128 buffers=2 offset=0
//
// Shared memory then holds, in order: scratch for conversions and computed operands, the other blocks' sums under
// split-K, the stores' buffers, and each ring's stages and mbarriers.
#pragma once

#include <pantile/simt/passes/unroll_loops.hpp>
#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/passes/stage_stores.hpp>
#include <pantile/targets/nv/ring.hpp>

namespace pantile::detail::nv {

/// Whether every block has a multiprocessor of its own, and so takes one tile.
inline bool is_one_wave(const kernel_context& kernel) {
  std::int64_t blocks = kernel.info.cluster;
  for (const grid_axis& each : kernel.info.grid) {
    const std::int64_t extent = kernel.contents.extents[each.extent].size;
    if (extent == dynamic) return false;
    blocks = std::min(blocks * divide_up(extent, each.tile), largest_extent);
  }
  return blocks <= machine.speed.cores;
}

/// As many as fit. But a block with one short tile takes no more than it will use, or than half of the memory, which
/// lets the next kernel start beside it.
inline int choose_stages(const kernel_context& kernel, int room, int per_stage) {
  constexpr int most_useful = 16;
  constexpr int enough_for_short = 4;
  const kernel_plan& plan = kernel.plan;
  const std::int64_t extent = plan.depth.empty() ? dynamic : kernel.extent(plan.depth);
  int fitting = room / per_stage;
  if (is_one_wave(kernel) && wgmma_groups(kernel.function).size() == 1 && main_loop(kernel) && extent != dynamic) {
    const std::int64_t steps =
        steps_of(main_loop(kernel))
            .value_or(divide_up(extent, plan.tile.find(plan.depth).value_or(1) * plan.cluster.depth));
    const int in_half = (room - (machine.shared_bytes / 2) - tile_alignment) / per_stage;
    if (steps <= most_useful && in_half >= enough_for_short) fitting = in_half;
    fitting = static_cast<int>(std::min<std::int64_t>(fitting, steps));
  }
  return std::clamp(fitting, ring_op::fewest_stages, most_useful);
}

/// `stages_wanted` is 0 where the schedule leaves it open. Returns the number of stages, which is 0 if there is no
/// ring. Throws `rejected_plan` if shared memory is too small.
inline int allocate_shared(const kernel_context& kernel, int stages_wanted) {
  constexpr int fewest_buffers = 2;
  const auto rings = ops_in<ring_op>(kernel.function);
  const auto stores = ops_in<staged_store_op>(kernel.function);
  int per_stage = 0;
  int held = 0;
  for (ring_op ring : rings)
    (ring.has("held") ? held : per_stage) += ring.stage_bytes() + ring_writer::barrier_bytes_per_stage;
  // Each further ring starts where the swizzle does, after the mbarriers of the one before.
  const int for_barriers = std::max(static_cast<int>(rings.size()) - 1, 0) * tile_alignment;
  int most_rounds = 0;
  for (const staged_store_op store : stores)
    most_rounds = std::max(most_rounds, static_cast<int>(rounds_of(store).size()));
  const int per_buffer = kernel.plan.subgroups * staging_buffer_bytes;

  int room = machine.shared_bytes - reserve_shared(kernel, 0) - held - for_barriers;
  const int spare = room - (std::min(fewest_buffers, most_rounds) * per_buffer);
  int stages = per_stage == 0 ? 0 : stages_wanted > 0 ? stages_wanted : choose_stages(kernel, spare, per_stage);
  if (rings.size() > 1 && per_stage > 0) stages = std::min(stages, std::max(spare / per_stage, ring_op::fewest_stages));
  // The next tile's held matrix should arrive early, more than a fourth stage should.
  constexpr int enough = 3;
  if (held > 0 && stages_wanted == 0 && stages > enough)
    stages = std::clamp((spare - held) / per_stage, enough, stages);
  const int held_stages = spare - (stages * per_stage) >= held ? 2 : 1;
  room -= (stages * per_stage) + ((held_stages - 1) * held);
  const int buffers = std::min(std::max(room / per_buffer, fewest_buffers), most_rounds);

  const int staging = reserve_shared(kernel, buffers * per_buffer);
  for (staged_store_op store : stores) store.set("buffers", buffers).set("offset", staging);
  for (ring_op ring : rings) {
    const int own = ring.has("held") ? held_stages : stages;
    const int bytes = own * (ring.stage_bytes() + ring_writer::barrier_bytes_per_stage);
    ring.set("stages", own).set("offset", reserve_shared(kernel, bytes));
  }
  if (kernel.info.shared_bytes > machine.shared_bytes) out_of_room(kernel, kernel.info.shared_bytes);
  return stages;
}

}  // namespace pantile::detail::nv
