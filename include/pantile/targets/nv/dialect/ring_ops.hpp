// A ring is a bounded queue of stages, each of which holds a few matrices. One thread fills the stages in turn. Each
// consumer warp has a cursor, and goes through all of them in the same order:
//
//   %ring = pantile_nv.ring consumers=4 stage_bytes=16384 stages=4
//   pantile_nv.fill %ring, %fetched       waits until the next stage is free, and starts the copies into it
//   %a = pantile_nv.acquire %ring         waits until the stage at the cursor is full
//   pantile_nv.advance %ring              moves the cursor on
//   pantile_nv.release %ring              frees the stage before the cursor, once every consumer has done so
#pragma once

#include <pantile/targets/nv/dialect/matrix_ops.hpp>

namespace pantile::detail::nv {

/// `consumers` counts warps. Until it has `stages` and an `offset` in shared memory, it holds `fewest_stages`. A ring
/// whose stage is `held` throughout a loop can do with one.
struct ring_op : hopper_op<ring_op> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.ring"; }
  static constexpr unsigned leading_operands = 0;
  static constexpr std::array fields{field{"consumers"}, field{"stage_bytes"}, field{"stages", field::kind::optional},
                                     field{"offset", field::kind::optional}, field{"held", field::kind::flag}};
  static constexpr int fewest_stages = 2;
  static constexpr int most_stages = 32;  ///< One lane initialises each stage's barriers.

  int consumers() { return integer("consumers"); }
  int stage_bytes() { return integer("stage_bytes"); }
  int stages() { return has("stages") ? integer("stages") : fewest_stages; }

  std::string flaw() {
    if (getNumResults() != 1 || !mlir::isa<ring_type>(getResult(0).getType())) return "needs to give a ring";
    if (consumers() == 0 || stages() < (has("held") ? 1 : fewest_stages) || stages() > most_stages)
      return "needs a consumer, and from 2 to 32 stages";
    const int offset = has("offset") ? integer("offset") : 0;
    return (stage_bytes() | offset) % shared_type::alignment == 0 ? "" : "needs stages at multiples of 1024 bytes";
  }
};

/// An op whose first operand is a ring.
template <class Concrete>
struct ring_user : hopper_op<Concrete> {
  using hopper_op<Concrete>::hopper_op;

  ring_op ring() { return this->getOperand(0).template getDefiningOp<ring_op>(); }
  std::string flaw() { return this->has_counts(1, 0) && ring() ? "" : "needs a ring, and nothing else"; }

 protected:
  /// The matrices of a stage lie one after another, in the order of the op's operands or results.
  std::string stage_flaw(mlir::TypeRange matrices) {
    if (matrices.empty() || !llvm::all_of(matrices, llvm::IsaPred<shared_type>))
      return "needs matrices in shared memory";
    std::int64_t bytes = 0;
    for (const mlir::Type each : matrices) bytes += mlir::cast<shared_type>(each).bytes();
    return bytes <= ring().stage_bytes() ? "" : "needs matrices that fit in a stage";
  }
};

/// It takes place once, however many of the block's threads run it.
struct fill_op : ring_user<fill_op> {
  using ring_user::ring_user;
  static llvm::StringRef getOperationName() { return "pantile_nv.fill"; }

  mlir::OperandRange matrices() { return getOperands().drop_front(); }

  std::string flaw() {
    const auto is_fetched = [](mlir::Value matrix) { return bool{matrix.getDefiningOp<fetch_op>()}; };
    if (getNumOperands() == 0 || getNumResults() > 0 || !ring() || !llvm::all_of(matrices(), is_fetched))
      return "needs a ring, and the results of fetches";
    return stage_flaw(matrices().getTypes());
  }
};

struct acquire_op : ring_user<acquire_op> {
  using ring_user::ring_user;
  static llvm::StringRef getOperationName() { return "pantile_nv.acquire"; }

  std::string flaw() { return getNumOperands() == 1 && ring() ? stage_flaw(getResultTypes()) : "needs a ring"; }
};

struct advance_op : ring_user<advance_op> {
  using ring_user::ring_user;
  static llvm::StringRef getOperationName() { return "pantile_nv.advance"; }
};

/// Every wgmma that reads the stage must have finished.
struct release_op : ring_user<release_op> {
  using ring_user::ring_user;
  static llvm::StringRef getOperationName() { return "pantile_nv.release"; }
};

/// `pantile_nv.drain %ring`: the thread that fills the ring waits until every stage is free.
struct drain_op : ring_user<drain_op> {
  using ring_user::ring_user;
  static llvm::StringRef getOperationName() { return "pantile_nv.drain"; }
};

/// `pantile_nv.cluster_sync`: all threads of all the cluster's blocks wait for each other. It ends a kernel's prologue,
/// after which the rings and mbarriers that were set up there can be used.
struct cluster_sync_op : hopper_op<cluster_sync_op> {
  using hopper_op::hopper_op;
  static llvm::StringRef getOperationName() { return "pantile_nv.cluster_sync"; }
  static constexpr unsigned leading_operands = 0;

  std::string flaw() { return has_counts(0, 0) ? "" : "needs to give nothing"; }
};

}  // namespace pantile::detail::nv
