// The state of distribution: where the lane's code is being written, and what has become of each old value.
#pragma once

#include <pantile/simt/fragments.hpp>
#include <pantile/simt/passes/outline_kernels.hpp>

#include <mlir/IR/IRMapping.h>

namespace pantile::detail {

class lane_program {
 public:
  /// Writes at the start of the kernel's body, ahead of the old ops.
  explicit lane_program(const kernel_context& context)
      : kernel(context),
        ops(op_builder::atBlockBegin(context.function->getLoc(), &context.function->getRegion(0).front())),
        lane(scalar(ops, mlir::gpu::LaneIdOp::create(ops, nullptr)).as_i32()),
        subgroup(scalar(ops, mlir::gpu::SubgroupIdOp::create(ops, nullptr)).as_i32()) {}

  const kernel_context& kernel;
  op_builder ops;
  scalar lane;
  scalar subgroup;
  mlir::IRMapping scalars;  ///< Indices become i32, which is what GPUs compute in.

  scalar number(std::int64_t value) { return {ops, ops.getI32Type(), value}; }
  scalar mapped(mlir::Value old) { return {ops, scalars.lookupOrDefault(old)}; }
  fragment& of(mlir::Value tile) { return *fragments_.at(tile); }

  fragment& define(mlir::Value tile, fragment::producer produce = {}) {
    return *(fragments_[tile] = std::make_unique<fragment>(ops, layout_of(tile), std::move(produce)));
  }

  /// The coordinates of the lane's first register.
  llvm::SmallVector<scalar> origin_in(const layout& arrangement) {
    llvm::SmallVector<scalar> origin = emit_offset(ops, arrangement, axis::lane, lane);
    for (auto [sum, part] : llvm::zip(origin, emit_offset(ops, arrangement, axis::subgroup, subgroup)))
      sum = sum + part;
    return origin;
  }

  /// Of the lanes that hold the same elements, true in one.
  scalar is_first_copy(const layout& arrangement) {
    const scalar in_subgroup = emit_is_first_copy(ops, arrangement, axis::lane, lane);
    return emit_is_first_copy(ops, arrangement, axis::subgroup, subgroup) & in_subgroup;
  }

 private:
  llvm::DenseMap<mlir::Value, std::unique_ptr<fragment>> fragments_;
};

}  // namespace pantile::detail
