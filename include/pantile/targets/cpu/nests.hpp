// The loop nests of everything but matmuls: stores, copies into buffers, and scans. Reductions have a header of their
// own.
#pragma once

#include <pantile/targets/cpu/prefetch.hpp>

namespace pantile::detail::cpu {

/// Visits every live coordinate of some axes.
inline void for_each_element(kernel_frame& frame, llvm::ArrayRef<axis_id> axes, position_visitor visit) {
  const auto ranges =
      llvm::map_to_vector(axes, [&](axis_id along) { return loops::axis_range{along, frame.live(along)}; });
  loops::emit_nest(frame.ops, ranges, position(), visit);
}

inline void for_each_vector(kernel_frame& frame, const position& from, scalar begin, scalar end,
                            position_visitor visit) {
  frame.sweep(from, begin, end, {}, [&](const position& where, const registers& none) {
    visit(where);
    return none;
  });
}

/// Covers the live part of a tile with vectors along one of its axes. `inputs` are the tiles that `visit` computes.
inline void for_each_vector(kernel_frame& frame, names axes, axis_id along, position_visitor visit,
                            llvm::ArrayRef<mlir::Value> inputs = {}) {
  if (along == no_axis) {
    visit(position());
    return;
  }
  llvm::erase(axes, along);
  for_each_element(frame, axes, [&](const position& outer) {
    const position row = outer.across(along, frame.isa.lanes);
    with_hoisted(frame, inputs, row, [&] { for_each_vector(frame, row, frame.number(0), frame.live(along), visit); });
  });
}

inline void emit_fill(kernel_frame& frame, const tile_buffer& buffer,
                      llvm::function_ref<mlir::Value(evaluator&)> source, llvm::ArrayRef<mlir::Value> inputs = {}) {
  for_each_vector(
      frame, buffer.axes, buffer.innermost(),
      [&](const position& where) {
        evaluator value_of(frame, where);
        value_of.write(buffer, source(value_of));
      },
      inputs);
}

inline void emit_copy(kernel_frame& frame, const tile_buffer& buffer, mlir::Value tile) {
  if (!frame.storage.lies_in(tile, buffer))
    emit_fill(frame, buffer, [&](evaluator& value_of) { return value_of(tile); }, tile);
}

/// A store, or an elementwise tile that is kept.
inline void emit_elementwise(kernel_frame& frame, mlir::Operation* nest) {
  const mlir::Value tile = loops::is_store(nest) ? loops::stored_tile(nest) : nest->getResult(0);
  for_each_vector(
      frame, axes_in(tile), frame.storage.lane_axis(nest),
      [&](const position& where) {
        if (loops::is_store(nest)) prefetch_next_rows(frame, tile, where, true);
        evaluator(frame, where).perform(nest);
      },
      loops::tile_operands(nest));
}

inline void emit_scan(kernel_frame& frame, scan_op scan) {
  const tile_buffer& result = frame.storage.buffer_of(scan.value());
  const axis_id along = scan.axis();
  const int lanes = frame.isa.lanes;
  const auto add = [&](mlir::Value one, mlir::Value other) {
    return frame.combine(mlir::vector::CombiningKind::ADD, one, other);
  };
  // Adding -0 changes no float.
  const mlir::Value nothing =
      frame.splat(mlir::arith::ConstantOp::create(frame.ops, number_attribute(result.type, -0.0)), lanes);
  const auto step = [&](const position& where, const registers& before) {
    evaluator value_of(frame, where);
    mlir::Value sums = value_of(scan.source());
    for (int distance = 1; where.along == along && distance < lanes; distance *= 2)
      sums = add(sums, frame.shuffle(sums, nothing, lanes,
                                     [&](int lane) { return lane < distance ? lanes : lane - distance; }));
    sums = add(before[0], sums);
    value_of.write(result, sums);
    return registers{where.along == along ? frame.shuffle(sums, sums, lanes, [&](int /*lane*/) { return lanes - 1; })
                                          : sums};
  };
  const names others = without_name(result.axes, along);
  if (result.innermost() == along) {
    for_each_element(frame, others, [&](const position& row) {
      frame.sweep(row.across(along, lanes), frame.number(0), frame.live(along), {nothing}, step);
    });
    return;
  }
  for_each_vector(frame, others, result.innermost(), [&](const position& column) {
    frame.fold(frame.number(0), frame.live(along), 1, {nothing},
               [&](scalar index, const registers& before) { return step(column.at(along, index), before); });
  });
}

}  // namespace pantile::detail::cpu
