// nv-defer-stores: the rounds of a store that would have to wait for a free buffer stay in spare registers instead, and
// go out while the next tile's wgmma ops run.
//
//   scf.for %tile {                       scf.for %tile {
//     scf.for %k { wgmma }          =>      scf.for %k { wgmma; scf.if %k / 64 % 4 == 3 { pantile_nv.flush } }
//     pantile_nv.store buffers=2            pantile_nv.store buffers=2 deferred=2
//   }                                     }
//                                         pantile_nv.flush all
#pragma once

#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/passes/stage_stores.hpp>

namespace pantile::detail::nv {

/// It takes a persistent block that may have several tiles, and a store after a loop whose steps overlap.
inline int rounds_to_defer(const kernel_context& kernel, mlir::scf::ForOp loop, staged_store_op store) {
  if (!kernel.info.persistent || !next_op<nvvm::WgmmaWaitGroupSyncOp>(&loop.getBody()->front()) ||
      store->getBlock() != loop->getBlock() || store->isBeforeInBlock(loop) || !store.has("buffers"))
    return 0;
  const auto tiles = mlir::getConstantIntValue(mlir::cast<mlir::scf::ForOp>(loop->getParentOp()).getUpperBound());
  if (tiles && *tiles * kernel.info.cluster <= machine.speed.cores) return 0;
  constexpr int registers_per_round = staging_buffer_bytes / lanes / 4;
  return std::min(static_cast<int>(rounds_of(store).size()) - store.integer("buffers"),
                  spare_registers(kernel, loop) / registers_per_round);
}

inline void defer_stores(const kernel_context& kernel) {
  constexpr std::int64_t widest_spacing = 4;
  auto stores = ops_in<staged_store_op>(kernel.function);
  mlir::scf::ForOp loop = main_loop(kernel);
  const int deferred = loop && stores.size() == 1 ? rounds_to_defer(kernel, loop, stores.front()) : 0;
  if (deferred <= 0) return;
  const auto advance = next_op<advance_op>(&loop.getBody()->front());
  const auto last_release = next_op<release_op>(loop);
  const auto last_wait = next_op<nvvm::CpAsyncBulkWaitGroupOp>(loop->getParentOp());
  if (!advance || !last_release || !last_wait) return;
  stores.front().set("deferred", deferred);

  // Rounds are spaced out, as every block reaches them at once.
  const std::int64_t step = mlir::getConstantIntValue(loop.getStep()).value_or(1);
  const std::int64_t steps = divide_up(mlir::getConstantIntValue(loop.getUpperBound()).value_or(0), step);
  const auto spacing = static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(steps / (deferred + 1), 1, widest_spacing)));
  op_builder ops(advance->getLoc(), advance->getNextNode());
  only_if(ops, (scalar(ops, loop.getInductionVar()) / step % spacing).equals(spacing - 1),
          [&] { flush_op::create(ops, {}, {}); });
  ops.setInsertionPointAfter(last_release);
  if (steps < deferred) flush_op::create(ops, {}, {}).set_flag("all");
  ops = builder_before(last_wait);
  flush_op::create(ops, {}, {}).set_flag("all");
}

}  // namespace pantile::detail::nv
