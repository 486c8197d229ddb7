// nv-take-turns: in a rotated loop, has the warpgroups start their matmuls in turn. Each one's arithmetic then runs
// under the next one's matmuls, and they do not all want the same unit at once.
//
//   %0 = pantile_nv.wgmma %q, %k                nvvm.barrier id = 2 + %warpgroup
//   %1 = pantile_nv.wgmma %p, %v          =>    %0 = pantile_nv.wgmma %q, %k
//   pantile_nv.await %0 pending=1               %1 = pantile_nv.wgmma %p, %v
//                                               nvvm.barrier.arrive id = 2 + %next_warpgroup
//                                               pantile_nv.await %0 pending=1
#pragma once

#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

inline void take_turns(const kernel_context& kernel) {
  constexpr int first_id = 2;  // Barrier 0 is the whole block's, and 1 that of all consumers.
  constexpr int two_warpgroups = 2 * warps_per_group * lanes;
  const int warpgroups = kernel.plan.subgroups / warps_per_group;
  std::vector<await_op> waits = ops_in<await_op>(kernel.function);
  std::erase_if(waits, [](await_op each) { return each.pending() == 0; });
  if (warpgroups < 2 || waits.empty()) return;
  const auto own = [](op_builder& ops) { return warp_id(ops) / warps_per_group; };
  const auto await_turn = [&](op_builder& ops) {
    nvvm::BarrierOp::create(ops, mlir::Type(), own(ops) + first_id, number(ops, two_warpgroups), nullptr,
                            mlir::Value());
  };
  const auto pass_turn = [&](op_builder& ops) {
    nvvm::BarrierArriveOp::create(ops, ((own(ops) + 1) % warpgroups) + first_id, number(ops, two_warpgroups));
  };
  for (const await_op wait : waits) {
    op_builder ops = builder_before(next_op<wgmma_op>(&wait->getBlock()->front()));
    await_turn(ops);
    ops.setInsertionPoint(wait);
    pass_turn(ops);
  }
  // The last warpgroup gives the first its first turn, and the first takes the one that is left over at the end.
  op_builder ops = prologue_of(kernel);
  ops.setInsertionPointAfter(&*ops.getInsertionPoint());
  only_if(ops, own(ops).equals(warpgroups - 1), [&] { pass_turn(ops); });
  ops.setInsertionPoint(body_of(kernel).getTerminator());
  only_if(ops, own(ops).equals(0), [&] { await_turn(ops); });
}

}  // namespace pantile::detail::nv
