// nv-assign-roles: gives the block a producer, which fills the rings and does nothing else. It runs ahead of the
// consumers, and so fetches the next tile's operands during this one's epilogue. It has a copy of the loops and of
// their index arithmetic, and loads for itself any single elements that their bounds depend on.
//
//   scf.for %k {                          scf.if %warp < 8 {
//     pantile_nv.fill                       scf.for %k { pantile_nv.acquire; pantile_nv.wgmma }
//     pantile_nv.acquire            =>    } else {
//     pantile_nv.wgmma                      scf.if %warp == 8 && %lane == 0 { scf.for %k { pantile_nv.fill } }
//   }                                     }
#pragma once

#include <pantile/targets/nv/primitives.hpp>

#include <mlir/IR/IRMapping.h>
#include <pantile/targets/nv/loops.hpp>

namespace pantile::detail::nv {

/// Copies the fills of a block, with the loops around them and all that they are computed from.
class producer_writer {
 public:
  producer_writer(op_builder& ops, mlir::Block& consumer) : ops_(ops), consumer_(consumer) {}

  void run(llvm::ArrayRef<fill_op> fills) {
    for (const fill_op fill : fills) require(fill);
    copy(consumer_);
  }

 private:
  void require(mlir::Operation* op) {
    if (op == nullptr || consumer_.findAncestorOpInBlock(*op) == nullptr || !needed_.insert(op).second) return;
    auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op);
    if (!loop && op->getNumRegions() > 0) fail("a fetch lies within {}", op->getName().getStringRef().str());
    for (const mlir::Value operand :
         loop ? op->getOperands().take_front(loop.getNumControlOperands()) : op->getOperands()) {
      if (is_tile(operand) && !needs_no_other_thread(operand)) fail("the place of a fetch depends on a tile");
      require(operand.getDefiningOp());
    }
    require(op->getParentOp());
  }

  void copy(mlir::Block& block) {
    for (mlir::Operation& op : block) {
      if (!needed_.contains(&op)) continue;
      auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op);
      if (!loop) {
        ops_.clone(op, copies_);
        continue;
      }
      auto bare = mlir::scf::ForOp::create(ops_, op.getLoc(), copies_.lookupOrDefault(loop.getLowerBound()),
                                           copies_.lookupOrDefault(loop.getUpperBound()),
                                           copies_.lookupOrDefault(loop.getStep()));
      copies_.map(loop.getInductionVar(), bare.getInductionVar());
      const mlir::OpBuilder::InsertionGuard guard(ops_);
      ops_.setInsertionPointToStart(bare.getBody());
      copy(*loop.getBody());
    }
  }

  op_builder& ops_;
  mlir::Block& consumer_;
  llvm::DenseSet<mlir::Operation*> needed_;
  mlir::IRMapping copies_;
};

inline void assign_roles(const kernel_context& kernel) {
  const auto fills = ops_in<fill_op>(kernel.function);
  if (fills.empty()) return;
  mlir::Block& body = body_of(kernel);
  op_builder ops = prologue_of(kernel);
  const mlir::Block::iterator work = std::next(ops.getInsertionPoint());
  ops.setInsertionPoint(&*work);
  const int warps = kernel.plan.subgroups;
  auto roles = mlir::scf::IfOp::create(ops, warp_id(ops).below(warps), true);
  mlir::Block& consumer = *roles.thenBlock();
  consumer.getOperations().splice(consumer.begin(), body.getOperations(), work, std::prev(body.end()));

  // Registers move between whole warpgroups only. A lone consumer warpgroup can have all that it needs as it is.
  const bool moves_registers = warps > warps_per_group;
  kernel.info.threads += moves_registers ? warps_per_group * lanes : lanes;
  ops.setInsertionPointToStart(roles.elseBlock());
  if (moves_registers)
    nvvm::SetMaxRegisterOp::create(ops, producer_registers(warps / warps_per_group),
                                   nvvm::SetMaxRegisterAction::decrease);
  only_if(ops, warp_id(ops).equals(warps) & lane_id(ops).equals(0), [&] {
    producer_writer(ops, consumer).run(fills);
    if (kernel.plan.cluster.sharing() == 1) return;
    // The block must outlive the other blocks' releases of its stages.
    for (const ring_op ring : ops_in<ring_op>(kernel.function)) drain_op::create(ops, {}, ring->getResult(0));
  });
  ops.setInsertionPointToStart(&consumer);
  if (moves_registers) {
    nvvm::SetMaxRegisterOp::create(ops, consumer_registers(warps / warps_per_group),
                                   nvvm::SetMaxRegisterAction::increase);
  }
  for (fill_op fill : fills) fill.erase();
  use_consumer_barriers(kernel);
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail::nv
