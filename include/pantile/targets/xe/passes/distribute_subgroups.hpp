// xe-distribute-subgroups goes from workgroup level to subgroup level. On Xe a subgroup's part of any tile is one
// rectangle, so this shrinks every tile to that part and adds its origin wherever a position is taken.
//
//   %v = xegpu.load_nd %surface[%m, %k] : ... -> vector<256x32xf16>
//   =>
//   %row = arith.addi %own_first_row, %m : index
//   %v = xegpu.load_nd %surface[%row, %k] : ... -> vector<32x32xf16>
#pragma once

#include <pantile/targets/xe/passes/to_xegpu.hpp>

namespace pantile::detail::xe {

class subgroup_distributor {
 public:
  explicit subgroup_distributor(const kernel_context& kernel) : kernel_(kernel) {}

  void run() {
    const std::vector<mlir::Operation*> all = ops_in(kernel_.function);
    op_builder entry = op_builder::atBlockBegin(kernel_.function->getLoc(), &kernel_.function->getRegion(0).front());
    subgroup_ = mlir::gpu::SubgroupIdOp::create(entry, nullptr);
    for (mlir::Operation* op : all) move_to_own_part(op);
    for (mlir::Operation* op : ops_in(kernel_.function)) shrink(op);
    erase_dead_ops(kernel_.function);
  }

 private:
  /// Adds the subgroup's origin to the operands that start at `first`, or to those that `dimensions` picks.
  /// Along the last dimension, `repeat` neighbours are one element of the tensor.
  void shift(mlir::Operation* op, const layout& arrangement, unsigned first, llvm::ArrayRef<int> dimensions = {},
             int repeat = 1) {
    op_builder ops = builder_before(op);
    const int last = arrangement.rank() - 1;
    const int part = arrangement.without(axis::subgroup).extent(last);
    if (part != arrangement.extent(last) && part % repeat != 0 && repeat % part != 0)
      reject_plan(
          kernel_, shortage::registers,
          fmt::format("a subgroup's share of {} cuts a group of {} equal indices; use powers of two", part, repeat));
    for (const auto& [number, own] :
         llvm::enumerate(emit_offset(ops, arrangement, axis::subgroup, scalar(ops, subgroup_)))) {
      const unsigned operand = first + (dimensions.empty() ? number : dimensions[number]);
      op->setOperand(operand, (std::cmp_equal(number, last) ? own / repeat : own) + op->getOperand(operand));
    }
  }

  void shift_block(mlir::Operation* op, const layout& arrangement, unsigned descriptor) {
    shift(op, arrangement, descriptor + 1);
    mlir::Value described = op->getOperand(descriptor);
    const mlir::Type element_type = mlir::cast<mlir::xegpu::TensorDescType>(described.getType()).getElementType();
    described.setType(descriptor_type(arrangement.without(axis::subgroup), element_type));
  }

  void move_to_own_part(mlir::Operation* op) {
    if (auto read = mlir::dyn_cast<read_op>(op)) {
      shift(op, layout_of(read), 1, read.transfer().dimensions(), read.transfer().repeat());
    } else if (auto write = mlir::dyn_cast<write_op>(op)) {
      shift(op, layout_of(write.tile()), 2, write.transfer().dimensions());
    } else if (is_atomic_add(op)) {
      // Subgroups that hold the same elements may all store them, but only one may add them.
      op_builder ops = builder_before(op);
      const layout& held = layout_of(mlir::cast<scatter_op>(op).tile());
      only_if(ops, emit_is_first_copy(ops, held, axis::subgroup, scalar(ops, subgroup_)), [&] { ops.clone(*op); });
      op->erase();
    } else if (mlir::isa<read_shared_op>(op)) {
      shift(op, layout_of(op->getResult(0)), 0);
    } else if (mlir::isa<write_shared_op>(op)) {
      shift(op, layout_of(op->getOperand(0)), 1);
    } else if (mlir::isa<mlir::xegpu::LoadNdOp, mlir::xegpu::PrefetchNdOp>(op)) {
      shift_block(op, layouts_of(op).front(), 0);
    } else if (mlir::isa<mlir::xegpu::StoreNdOp>(op)) {
      shift_block(op, layout_of(op->getOperand(0)), 1);
    } else if (auto step = mlir::dyn_cast<iota_op>(op)) {
      op_builder ops = builder_after(step);
      const layout& arrangement = layout_of(step);
      const scalar start = emit_offset(ops, arrangement, axis::subgroup, scalar(ops, subgroup_)).front();
      const mlir::Value starts = with_layout(broadcast_op::create(ops, step.getType(), start.value()), arrangement);
      auto sum = mlir::arith::AddIOp::create(ops, step, starts);
      step.value().replaceAllUsesExcept(with_layout(sum, arrangement), sum);
    }
  }

  static void shrink(mlir::Operation* op) {
    llvm::SmallVector<layout, 1> parts = layouts_of(op);
    if (parts.empty()) return;
    for (layout& part : parts) part = part.without(axis::subgroup);
    set_layouts(op, parts);
  }

  const kernel_context& kernel_;
  mlir::Value subgroup_;
};

}  // namespace pantile::detail::xe
