// nv-select-wgmma: puts matmuls on wgmma, and decides how each operand reaches it. One that is a rectangle
// of a tensor is fetched by TMA. A left operand that is computed stays in registers. The lanes write any other to the
// scratch memory that layout conversions use too. What does not change in the matmul's loop moves ahead of it.
//
//   %a = math.exp %scores                 %a = math.exp %scores
//   %b = read %v[%k, %n]            =>    %0 = pantile_nv.fetch %v[%k, %n]
//   %sum = mma %a, %b, %start             %1 = pantile_nv.wgmma %a, %0, %start
//                                         %sum = pantile_nv.await %1
#pragma once

#include <pantile/simt/passes/materialise.hpp>
#include <pantile/simt/passes/unroll_loops.hpp>
#include <pantile/targets/nv/loops.hpp>
#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

class wgmma_selector {
 public:
  explicit wgmma_selector(const kernel_context& kernel) : kernel_(kernel) {}

  void select(mma_op matmul) {
    const std::array plans{plan_operand(matmul, 0), plan_operand(matmul, 1)};
    op_builder ops = builder_before(matmul);
    const std::array offsets{0, plans[0].is_written() ? plans[0].tile.bytes() : 0};
    if (plans[0].is_written() || plans[1].is_written()) {
      // The first barrier waits for whoever still reads the scratch memory.
      mlir::gpu::BarrierOp::create(ops);
      for (const auto& [which, plan] : llvm::enumerate(plans)) {
        if (plan.is_written())
          write_shared(ops, kernel_, matmul->getOperand(which), plan.tile.arrangement(), offsets.at(which));
      }
      fence_for_async_readers(ops);
      mlir::gpu::BarrierOp::create(ops);
    }
    llvm::SmallVector<mlir::Value> operands;
    for (const auto& [which, plan] : llvm::enumerate(plans)) {
      const mlir::Value given = matmul->getOperand(which);
      const shared_type type = stored_type(plan.tile, mlir::getElementTypeOrSelf(given));
      if (!plan.is_written()) hoist_if_invariant(given, matmul);
      operands.push_back(plan.fetched        ? fetch(ops, plan, type)
                         : plan.is_written() ? view(ops, type, shared_address(ops, kernel_, offsets.at(which)))
                                             : given);
    }
    const std::array types = operand_types(matmul);
    // A sum of 8-bit floats keeps few bits, so each step's starts from zero, and joins the total in f32.
    const mlir::Value total = matmul.getAcc();
    const bool is_apart = is_float8(types[0]);
    operands.push_back(is_apart ? mlir::arith::ConstantOp::create(ops, ops.getZeroAttr(total.getType())) : total);
    wgmma_op started = wgmma_op::create(ops, matmul.getType(), operands)
                           .set_flag("transpose_a", plans[0].tile.contiguous == 0)
                           .set_flag("transpose_b", plans[1].tile.contiguous == 0)
                           .set_flag("unsigned_a", is_unsigned(types[0]))
                           .set_flag("unsigned_b", is_unsigned(types[1]));
    if (is_apart)
      started.set("exponent_a", types[0] == element::f8e4m3 ? 4 : 5)
          .set("exponent_b", types[1] == element::f8e4m3 ? 4 : 5);
    nvvm::WgmmaGroupSyncAlignedOp::create(ops);
    const mlir::Value sum = await_sums(ops, started->getResults()).getResult(0);
    replace(matmul, is_apart ? mlir::arith::AddFOp::create(ops, total, sum) : sum);
  }

  /// ptxas up to 13.0 lets a loop's later wgmma overwrite the registers of an earlier one's left operand, even if the
  /// next step needs them again. So such an operand gets shared memory of its own, and is written ahead of the loop.
  void share_if_lasting(wgmma_op matmul) {
    const mlir::Value left = matmul.getOperand(0);
    const auto competes = [&](wgmma_op other) { return other.has_a_in_registers() && other.getOperand(0) != left; };
    mlir::scf::ForOp loop;
    for (auto around = matmul->getParentOfType<mlir::scf::ForOp>(); around && around.isDefinedOutsideOfLoop(left);
         around = around->getParentOfType<mlir::scf::ForOp>())
      loop = around;
    if (!matmul.has_a_in_registers() || !loop || llvm::none_of(ops_in<wgmma_op>(loop), competes)) return;
    const layout& held = layout_of(left);
    const int bytes = element_bytes(left);
    const shared_tile tile{{held.extent(0), held.extent(1)}, 1, bytes, std::gcd(widest_panel, bytes * held.extent(1))};
    const int offset = reserve_shared(kernel_, tile.bytes());
    op_builder ops = builder_before(loop);
    mlir::gpu::BarrierOp::create(ops);
    write_shared(ops, kernel_, left, tile.arrangement(), offset);
    fence_for_async_readers(ops);
    mlir::gpu::BarrierOp::create(ops);
    const shared_type type = stored_type(tile, mlir::getElementTypeOrSelf(left));
    matmul->setOperand(0, view(ops, type, shared_address(ops, kernel_, offset)));
  }

 private:
  struct operand_plan {
    shared_tile tile;
    transfer_view fetched;  ///< Null if the lanes have it.
    int rows = 0;           ///< How many are fetched.
    bool is_in_registers = false;

    [[nodiscard]] bool is_written() const { return !fetched && !is_in_registers; }
  };

  /// Adds the ops in `loop` that a value comes from, sources first. Returns false if it may differ between steps.
  static bool collect_invariant(mlir::Value value, mlir::scf::ForOp loop, llvm::SetVector<mlir::Operation*>& ops) {
    mlir::Operation* op = value.getDefiningOp();
    if (loop.isDefinedOutsideOfLoop(value) || ops.contains(op)) return true;
    const auto is_invariant = [&](mlir::Value each) { return collect_invariant(each, loop, ops); };
    return op != nullptr && op->getNumRegions() == 0 &&
           (mlir::isMemoryEffectFree(op) || (mlir::isa<read_op, gather_op>(op) && !is_eager(op))) &&
           llvm::all_of(op->getOperands(), is_invariant) && ops.insert(op);
  }

  void hoist_if_invariant(mlir::Value operand, mlir::Operation* matmul) const {
    auto loop = mlir::dyn_cast<mlir::scf::ForOp>(matmul->getParentOp());
    llvm::SetVector<mlir::Operation*> ops;
    if (!loop || loop->hasAttr(condition_mark) || steps_of(loop) == 1 ||
        (kernel_.info.persistent && loop->getParentOp() == kernel_.function) || !collect_invariant(operand, loop, ops))
      return;
    for (mlir::Operation* op : ops) op->moveBefore(loop);
  }

  operand_plan plan_operand(mma_op matmul, int which) {
    const mlir::Value operand = matmul->getOperand(which);
    const int k_dimension = 1 - which;
    const int bytes = element_bytes(operand);
    const layout& held = layout_of(operand);
    const auto [load, is_transposed] = trace_to_load(operand);
    transfer_view read(load);
    int contiguous = read ? int{!is_transposed} : held.run(axis::slot, which) > 1 ? which : k_dimension;
    // wgmma transposes only 16-bit operands.
    if (contiguous != k_dimension && bytes != 2) {
      contiguous = k_dimension;
      read = nullptr;
    }
    // One instruction reads whole panels along M or N, and may start anywhere along K.
    const int across = which == 0 ? warp_rows * warps_per_group : layout_of(matmul).without(axis::subgroup).extent(1);
    const int panel = std::gcd(widest_panel, bytes * (contiguous == k_dimension ? held.extent(k_dimension) : across));
    const shared_tile tile{{held.extent(0), held.extent(1)}, contiguous, bytes, panel};
    if (!read || !suits_tma(read) || !has_known_trips(matmul)) {
      if (which == 1 || !held.same_owners(layouts_for(matmul, kernel_).a)) return {tile};
      return {.tile = {tile.shape}, .is_in_registers = true};
    }
    if (contiguous != k_dimension || !read.stack().empty()) return {tile, read, tile.lines()};
    return {tile, read, rows_in_use(read, tile.lines(), kernel_.bound(axes_of(operand)[which]))};
  }

  /// TMA is slower to fill a row with zeros than to copy one. Rows past the end of the only tile along M or N feed just
  /// the results past that end, which nothing may depend on, so they are not fetched.
  static int rows_in_use(transfer_view read, int rows, std::int64_t extent) {
    if (extent == dynamic || extent >= rows || !is_zero(read.origin()[read.dimensions()[0]])) return rows;
    return static_cast<int>(round_up(extent, 8));
  }

  /// Matmuls of one block that share an operand share its fetch.
  mlir::Value fetch(op_builder ops, const operand_plan& plan, shared_type type) {
    if (plan.fetched->getBlock() != ops.getBlock()) ops.setInsertionPointAfterValue(plan.fetched.tile());
    mlir::Value& known = fetches_[{plan.fetched.tile(), ops.getBlock(), type, plan.rows}];
    if (known) return known;
    ops.setLoc(plan.fetched->getLoc());
    return known = fetch_for(ops, plan.fetched, type, plan.rows);
  }

  const kernel_context& kernel_;
  llvm::DenseMap<std::tuple<mlir::Value, mlir::Block*, mlir::Type, int>, mlir::Value> fetches_;
};

/// A wgmma that adds to the sums of another, with the same right operand, follows it with no wait between them.
inline void join_to_earlier(wgmma_op later) {
  auto wait = later.accumulators().front().getDefiningOp<await_op>();
  auto earlier = wait && wait->hasOneUse() ? wait->getOperand(0).getDefiningOp<wgmma_op>() : nullptr;
  if (!earlier || earlier->getBlock() != later->getBlock() || earlier.getOperand(1) != later.getOperand(1) ||
      !later.getOperand(1).getDefiningOp<fetch_op>() || !earlier.has_a_in_registers() || !later.has_a_in_registers())
    return;
  next_op<nvvm::WgmmaGroupSyncAlignedOp>(earlier).erase();
  earlier->moveBefore(later);
  replace(wait, earlier->getResults());
}

/// Throws `rejected_plan` if the computed operands do not fit in shared memory.
inline void select_wgmma(const kernel_context& kernel) {
  wgmma_selector selector(kernel);
  for (const auto matmul : matrix_products(kernel.function)) selector.select(matmul);
  for (const wgmma_op each : ops_in<wgmma_op>(kernel.function)) selector.share_if_lasting(each);
  for (const wgmma_op each : ops_in<wgmma_op>(kernel.function)) join_to_earlier(each);
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail::nv
