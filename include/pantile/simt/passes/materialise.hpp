// materialise makes every exchange between subgroups an explicit trip through shared memory, so that what remains can
// be distributed with no thought for the other subgroups. Large trips all reuse the start of that memory.
// In a kernel with no product, a small one has a place of its own, and then needs only one barrier.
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

/// Gives all `parts` partial results to each subgroup that had a share of `dimension`. Many are dealt to its lanes.
inline layout gathered_layout(const layout& source, int dimension, int parts) {
  constexpr int few = 8;
  int left = parts > few ? parts : 1;
  layout result(source.rank());
  for (const digit& each : source.digits()) {
    if (each.dimension != dimension) {
      result = result.with(each.along, each.size, each.dimension, each.stride);
    } else if (each.along != axis::slot) {
      const int dealt = each.along == axis::lane ? std::gcd(each.size, left) : 1;
      left /= dealt;
      result = result.repeated(each.along, dealt, dimension).repeated(each.along, each.size / dealt, replicated);
    }
  }
  return result.repeated(axis::slot, parts / result.extent(dimension), dimension);
}

/// Leaves each subgroup's partial result in a short dimension, and gives every owner of a result all of them.
inline void split_reduction(reduce_op reduction) {
  const layout& source = layout_of(reduction.source());
  const int dimension = reduction.dimension();
  layout partial(source.rank());
  for (const digit& each : source.digits()) {
    if (each.dimension != dimension) {
      partial = partial.with(each.along, each.size, each.dimension, each.stride);
    } else if (each.along != axis::slot) {
      partial = partial.repeated(each.along, each.size, each.along == axis::subgroup ? dimension : replicated);
    }
  }
  if (partial.extent(dimension) == 1) return;
  op_builder ops = builder_before(reduction);
  const mlir::Type type = shaped_as(partial, reduction.source());
  const mlir::Value parts = with_layout(partial_reduce_op::create(ops, type, reduction.source(),
                                                                  {{"kind", reduction->getAttr("kind")},
                                                                   {"dimension", ops.getI32IntegerAttr(dimension)}}),
                                        partial);
  reduction->setOperand(0, with_layout(convert_op::create(ops, type, parts),
                                       gathered_layout(source, dimension, partial.extent(dimension))));
}

/// `offset` is where it goes. `must_wait` says that others may still be reading there.
inline void convert_through_memory(convert_op conversion, const kernel_context& kernel, int offset, bool must_wait) {
  mlir::Value tile = conversion->getOperand(0);
  const layout& from = layout_of(tile);
  const layout& to = layout_of(conversion->getResult(0));
  op_builder ops = builder_before(conversion);
  mlir::ShapedType type = tile_type_of(tile);
  const bool is_mask = type.getElementType().isInteger(1);
  if (is_mask) tile = with_layout(mlir::arith::ExtUIOp::create(ops, type.clone(ops.getI8Type()), tile), from);
  const layout memory = row_major_layout(type.getShape());
  if (must_wait) mlir::gpu::BarrierOp::create(ops);
  write_shared(ops, kernel, tile, memory, offset);
  mlir::gpu::BarrierOp::create(ops);
  tile = with_layout(
      read_shared_op::create(ops, tile.getType(), zero_origin(ops, memory.rank()), shared_place(ops, memory, offset)),
      to);
  if (is_mask) {
    const mlir::Value zero = with_layout(mlir::arith::ConstantOp::create(ops, ops.getZeroAttr(tile.getType())), to);
    tile = with_layout(mlir::arith::CmpIOp::create(ops, mlir::arith::CmpIPredicate::ne, tile, zero), to);
  }
  replace(conversion, tile);
}

inline void materialise(const kernel_context& kernel) {
  for (const auto reduction : ops_in<reduce_op>(kernel.function)) split_reduction(reduction);
  std::vector<convert_op> trips = ops_in<convert_op>(kernel.function);
  std::erase_if(trips, [&](convert_op each) {
    const layout& from = layout_of(each->getOperand(0));
    return from.same_owners(layout_of(each)) ||
           (kernel.machine.reads_any_lane && is_lane_broadcast(from, layout_of(each)));
  });
  constexpr std::int64_t small_bytes = 4096;
  constexpr std::size_t most_small = 8;
  std::vector<std::pair<convert_op, bool>> small;
  for (convert_op trip : trips) {
    if (trip.getType().getNumElements() * element_bytes(trip) > small_bytes || small.size() == most_small ||
        !matrix_products(kernel.function).empty())
      continue;
    // By the time that a loop comes round again, everyone has passed the barrier of any other trip in its body.
    const auto is_beside = [&](convert_op other) { return other != trip && other->getBlock() == trip->getBlock(); };
    small.emplace_back(trip, trip->getParentOfType<mlir::scf::ForOp>() && llvm::none_of(trips, is_beside));
  }
  for (const convert_op trip : trips) {
    if (!llvm::is_contained(llvm::make_first_range(small), trip)) convert_through_memory(trip, kernel, 0, true);
  }
  for (const auto& [trip, must_wait] : small) convert_through_memory(trip, kernel, kernel.info.shared_bytes, must_wait);
}

}  // namespace pantile::detail
