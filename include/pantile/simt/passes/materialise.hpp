// materialise makes every exchange between subgroups an explicit trip through shared memory, so that what remains can
// be distributed with no thought for the other subgroups. All trips reuse the start of that memory.
//
//   %b = pantile.convert %a : tensor<64x64xf32, #by_rows> -> tensor<64x64xf32, #by_columns>
//   =>
//   gpu.barrier
//   pantile.write_shared %a, %c0, %c0 {memory = #row_major, offset = 0 : i32} : ...
//   gpu.barrier
//   %b = pantile.read_shared %c0, %c0 {memory = #row_major, offset = 0 : i32} : ... -> tensor<64x64xf32, #by_columns>
#pragma once

#include <pantile/simt/passes/assign_layouts.hpp>

namespace pantile::detail {

inline llvm::SmallVector<mlir::NamedAttribute> shared_place(op_builder& ops, const layout& memory, int offset) {
  return {{"memory", layout_attribute::get(ops.getContext(), memory)}, {"offset", ops.getI32IntegerAttr(offset)}};
}

inline llvm::SmallVector<mlir::Value> zero_origin(op_builder& ops, int rank) {
  return llvm::SmallVector<mlir::Value>(rank, integer_constant(ops, ops.getIndexType(), 0));
}

inline void write_shared(op_builder& ops, const kernel_context& kernel, mlir::Value tile, const layout& memory,
                         int offset) {
  const std::int64_t end = offset + (std::int64_t{memory.size(axis::address)} * element_bytes(tile));
  if (end > kernel.machine.shared_bytes) out_of_room(kernel, end);
  kernel.info.shared_bytes = std::max(kernel.info.shared_bytes, static_cast<int>(round_up(end, 64)));
  llvm::SmallVector<mlir::Value> operands{tile};
  operands.append(zero_origin(ops, memory.rank()));
  write_shared_op::create(ops, {}, operands, shared_place(ops, memory, offset));
}

/// Leaves each subgroup's partial result in a short dimension, and gives every owner of a result all of them.
inline void split_reduction(reduce_op reduction) {
  const layout& source = layout_of(reduction.source());
  const int dimension = reduction.dimension();
  layout partial(source.rank());
  layout gathered(source.rank());
  for (const digit& each : source.digits()) {
    if (each.dimension != dimension) {
      partial = partial.with(each.along, each.size, each.dimension, each.stride);
      gathered = gathered.with(each.along, each.size, each.dimension, each.stride);
    } else if (each.along != axis::slot) {
      partial = partial.repeated(each.along, each.size, each.along == axis::subgroup ? dimension : replicated);
      gathered = gathered.repeated(each.along, each.size, replicated);
    }
  }
  if (partial.extent(dimension) == 1) return;
  op_builder ops = builder_before(reduction);
  const mlir::Type type = shaped_as(partial, reduction.source());
  const mlir::Value parts = with_layout(partial_reduce_op::create(ops, type, reduction.source(),
                                                                  {{"kind", reduction->getAttr("kind")},
                                                                   {"dimension", ops.getI32IntegerAttr(dimension)}}),
                                        partial);
  gathered = gathered.repeated(axis::slot, partial.extent(dimension), dimension);
  reduction->setOperand(0, with_layout(convert_op::create(ops, type, parts), gathered));
}

inline void convert_through_memory(convert_op conversion, const kernel_context& kernel) {
  mlir::Value tile = conversion->getOperand(0);
  const layout& from = layout_of(tile);
  const layout& to = layout_of(conversion->getResult(0));
  if (from.same_owners(to)) return;
  op_builder ops = builder_before(conversion);
  mlir::ShapedType type = tile_type_of(tile);
  const bool is_mask = type.getElementType().isInteger(1);
  if (is_mask) tile = with_layout(mlir::arith::ExtUIOp::create(ops, type.clone(ops.getI8Type()), tile), from);
  const layout memory = row_major_layout(type.getShape());
  // The first barrier waits for whoever still reads the previous trip.
  mlir::gpu::BarrierOp::create(ops);
  write_shared(ops, kernel, tile, memory, 0);
  mlir::gpu::BarrierOp::create(ops);
  tile = with_layout(
      read_shared_op::create(ops, tile.getType(), zero_origin(ops, memory.rank()), shared_place(ops, memory, 0)), to);
  if (is_mask) {
    const mlir::Value zero = with_layout(mlir::arith::ConstantOp::create(ops, ops.getZeroAttr(tile.getType())), to);
    tile = with_layout(mlir::arith::CmpIOp::create(ops, mlir::arith::CmpIPredicate::ne, tile, zero), to);
  }
  replace(conversion, tile);
}

inline void materialise(const kernel_context& kernel) {
  for (const auto reduction : ops_in<reduce_op>(kernel.function)) split_reduction(reduction);
  for (const convert_op conversion : ops_in<convert_op>(kernel.function)) convert_through_memory(conversion, kernel);
}

}  // namespace pantile::detail
