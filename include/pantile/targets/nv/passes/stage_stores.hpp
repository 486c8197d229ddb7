// nv-stage-stores: sends results out through shared memory and TMA. Straight from an accumulator's layout, a store
// would write 16 bytes to each of eight rows; TMA writes whole lines.
//
//   write %tile, %y[%m, %n]         =>    pantile_nv.store %tile, %map[%m, %n] along=0 swizzle=128
//   gpu.return                            nvvm.cp.async.bulk.wait_group 0 {read}
//                                         gpu.return
#pragma once

#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

/// A warp stores in *rounds* of 16 rows by up to 128 bytes, each of which takes one buffer.
inline constexpr int staging_buffer_bytes = warp_rows * widest_panel;

/// The shared memory that is left once each warp has its two buffers for stores, and the rings their mbarriers.
inline int room_for_rings(const kernel_context& kernel) {
  constexpr int for_barriers = 3 * tile_alignment;
  return machine.shared_bytes - static_cast<int>(round_up(kernel.info.shared_bytes, tile_alignment)) -
         (2 * kernel.plan.subgroups * staging_buffer_bytes) - for_barriers;
}

/// Some panels that lie side by side in 16 rows.
struct store_round {
  int first_slot = 0;
  int panels = 0;
};

inline std::vector<store_round> rounds_of(staged_store_op store) {
  const layout part = layout_of(store.tile()).without(axis::subgroup);
  const int panel_columns = store.swizzle() / element_bytes(store.tile());
  const int panels = part.extent(1) / panel_columns;
  const int per_round = widest_panel / store.swizzle();
  const int panel_slots = panel_columns / 2;
  std::vector<store_round> rounds;
  for (int first = 0; first < part.size(axis::slot); first += panels * panel_slots) {
    for (int panel = 0; panel < panels; panel += per_round)
      rounds.push_back({first + (panel * panel_slots), std::min(per_round, panels - panel)});
  }
  return rounds;
}

/// Whether each warp holds strips of 16 rows, in the very lanes and registers where wgmma leaves its sums.
inline bool is_accumulator_layout(const layout& held) {
  const layout unit = by_quads(2).without(axis::subgroup);
  const layout part = held.without(axis::subgroup);
  const auto is_copy = [](const digit& each) { return each.dimension == replicated; };
  if (!part.same_owners(unit) || part.extent(1) % unit.extent(1) != 0 || llvm::any_of(held.digits(), is_copy))
    return false;
  const layout strip = unit.repeated(axis::slot, part.extent(1) / unit.extent(1), 1);
  const auto is_in_place = [&](int slot) { return part.offset(axis::slot, slot) == strip.offset(axis::slot, slot); };
  return part.size(axis::slot) % strip.size(axis::slot) == 0 &&
         llvm::all_of(llvm::seq(strip.size(axis::slot)), is_in_place);
}

/// Returns whether it replaced the write.
inline bool stage_store(const kernel_context& kernel, write_op op) {
  const transfer_view write = op.transfer();
  constexpr int narrowest_panel = 32;
  const layout& held = layout_of(write.tile());
  if (!suits_tma(write) || !is_accumulator_layout(held)) return false;
  const int panel = std::gcd(widest_panel, held.without(axis::subgroup).extent(1) * element_bytes(write.tile()));
  if (panel < narrowest_panel) return false;
  const int along = write.dimensions()[0];
  // A warp's rows are the innermost of a stack.
  llvm::SmallVector<int> box(write.stack());
  for (int rows = warp_rows; int& size : llvm::reverse(box)) rows /= size = std::gcd(size, rows);
  llvm::SmallVector<mlir::Value> operands{write.tile(),
                                          tensor_map(kernel, write.tensor(), along, warp_rows, panel, box)};
  llvm::append_range(operands, write.origin());
  op_builder ops = builder_before(op);
  const staged_store_op store = staged_store_op::create(ops, {}, operands).set("along", along).set("swizzle", panel);
  if (!box.empty()) store->setAttr("stack", op->getAttr("stack"));
  op.erase();
  return true;
}

inline void stage_stores(const kernel_context& kernel) {
  bool has_staged = false;
  for (const write_op write : ops_in<write_op>(kernel.function)) has_staged |= stage_store(kernel, write);
  // Shared memory must last until the last store has read it.
  op_builder ops = builder_before(body_of(kernel).getTerminator());
  if (has_staged) await_stores_read(ops, 0);
}

}  // namespace pantile::detail::nv
