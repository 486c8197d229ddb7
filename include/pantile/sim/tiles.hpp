// The meaning of tile IR, for the interpreter.
#pragma once

#include <pantile/dialect/layouts.hpp>
#include <pantile/sim/interpreter.hpp>

namespace pantile::detail::interpreter {

/// The IR's integers have no sign, and its f32 does not tell of tf32, so a product for a matrix unit names its types.
inline std::array<operand_reading, 2> readings_of(mlir::Operation* product) {
  const auto names = product->getAttrOfType<mlir::ArrayAttr>(operands_attribute);
  const auto reading = [&](unsigned which) {
    const auto name = names && names.size() == 2 ? mlir::dyn_cast<mlir::StringAttr>(names[which]) : nullptr;
    const bool is_unsigned = mlir::getElementTypeOrSelf(product->getOperand(which)).isUnsignedInteger(8);
    return is_unsigned || (name && name == "u8") ? operand_reading::unsigned_byte
           : name && name == "f32"               ? operand_reading::tf32
           : name && name == "f8e4m3"            ? operand_reading::e4m3
           : name && name == "f8e5m2"            ? operand_reading::e5m2
                                                 : operand_reading::as_typed;
  };
  return {reading(0), reading(1)};
}

inline void translate_tensor(translator& code, mlir::Operation* op) {
  code.emit([result = memref_operand(code, op->getResult(0)), from = code.slots_of(op->getOperands()),
             addresses = code.handlers().addresses](agent& self) {
    const auto [storage, offset] = addresses->resolve(self, self[from[0]]);
    result(self).point_at(*storage, offset);
    for (std::int64_t dimension = 0; dimension < result.rank; ++dimension) {
      result(self).size(dimension) = self[from.at(1 + dimension)];
      result(self).stride(dimension) = self[from.at(1 + result.rank + dimension)];
    }
    return true;
  });
}

inline slot slot_holding(translator& code, std::int64_t number) {
  const slot position = code.reserve(1);
  code.initial(position) = number;
  return position;
}

/// Which element of a box a row of a stacked matrix is, along each dimension but the last.
inline llvm::SmallVector<lane> unstacked(lane row, llvm::ArrayRef<int> stack) {
  return mlir::delinearize(row, mlir::computeStrides(llvm::to_vector_of<std::int64_t>(stack)));
}

/// Moves a matrix that repeats its columns or stacks its rows, an element at a time. `box` has an edge for each of the
/// tensor's dimensions, and `stack` a size for each but the last.
inline void move_stacked(agent& self, const window& box, llvm::ArrayRef<int> stack, int repeat, const spread& held,
                         lane* values, bool is_read) {
  static const spread single = spread::whole({});
  held.for_each(self, [&](std::size_t number, const coordinates& element) {
    llvm::SmallVector<lane> within = unstacked(element[0], stack);
    within.push_back(element[1] / repeat);
    window one = box;
    for (auto [edge, step] : llvm::zip(one.edges, within)) edge.start += step;
    is_read ? one.load(self, single, values + number) : one.store(self, single, values + number);
  });
}

inline void translate_stacked_box(translator& code, transfer_view transfer) {
  llvm::SmallVector<int> stack(transfer.stack());
  if (stack.empty()) {
    stack.assign(transfer.origin().size() - 1, 1);
    stack[transfer.dimensions().front()] = static_cast<int>(shape_of(transfer.tile()).front());
  }
  code.emit([stack, source = memref_operand(code, transfer.tensor()), origin = code.slots_of(transfer.origin()),
             held = spread_of(code, transfer.tile()), data = code.slot_of(transfer.tile()), repeat = transfer.repeat(),
             is_read = transfer->getNumResults() == 1](agent& self) {
    const memref_lanes tensor = source(self);
    window box{&tensor.storage(), tensor.offset(), source.type};
    for (std::int64_t dimension = 0; dimension < source.rank; ++dimension) {
      box.edges.push_back({translator::steering(self[origin[dimension]]), tensor.size(dimension),
                           tensor.stride(dimension) * source.type.bytes(), window::guard::both});
    }
    move_stacked(self, box, stack, repeat, held, self.at(data), is_read);
    return true;
  });
}

inline void translate_box(translator& code, mlir::Operation* op) {
  const transfer_view transfer = op;
  if (transfer.repeat() > 1 || !transfer.stack().empty()) return translate_stacked_box(code, transfer);
  box_edges edges;
  const window::guard padded = transfer.is_guarded() ? window::guard::both : window::guard::upper;
  for (const auto& [axis, dimension] : llvm::enumerate(transfer.dimensions()))
    edges.emplace_back(dimension, transfer.is_padded(axis) ? padded : window::guard::none);
  for (int dimension = 0; transfer.is_guarded() && dimension < transfer.tensor_type().getRank(); ++dimension) {
    if (!llvm::is_contained(transfer.dimensions(), dimension)) edges.emplace_back(dimension, padded);
  }
  const auto padding = mlir::isa<read_op>(op) ? std::optional(slot_holding(code, 0)) : std::nullopt;
  emit_box_access(code, {transfer.tile(), transfer.tensor(), transfer.origin(), nullptr, padding}, edges);
}

/// How far one step along each of `axes` moves in the lanes of `tile`. It is 0 along an axis that the tile lacks.
inline llvm::SmallVector<std::int64_t> strides_along(mlir::Value tile, const names& axes) {
  const names own = axes_of(tile);
  const auto strides = mlir::computeStrides(shape_of(tile));
  return llvm::map_to_vector(axes, [&](llvm::StringRef name) {
    const auto* found = llvm::find(own, name);
    return found == own.end() ? 0 : strides[found - own.begin()];
  });
}

/// The lanes of `tile` for each element of `model`, in order, with axes matched by name.
inline std::vector<slot> lanes_like(translator& code, mlir::Value tile, mlir::Value model) {
  return strided_lanes(code.slot_of(tile), shape_of(model), strides_along(tile, axes_of(model)));
}

inline void translate_named_view(translator& code, mlir::Operation* op) {
  emit_rearrangement(code, op->getResult(0), lanes_like(code, op->getOperand(0), op->getResult(0)));
}

inline void translate_reduce(translator& code, mlir::Operation* op) {
  auto reduction = mlir::cast<reduce_op>(op);
  emit_fold(code, reduction, reduction.start(), reduction.kind(), lanes_like(code, reduction, reduction.source()),
            all_lanes(code, reduction.source()));
}

inline void translate_scan(translator& code, mlir::Operation* op) {
  auto scan = mlir::cast<scan_op>(op);
  emit_running_sums(code, scan, scan.source(), scan.dimension());
}

inline void translate_mma(translator& code, mlir::Operation* op) {
  auto product = mlir::cast<mma_op>(op);
  const mma_roles roles = product.roles();
  if (!roles.batch.empty() || roles.is_swapped) refuse("{}the interpreter models an mma of two matrices", place_of(op));
  const auto lanes_of = [&](mlir::Value tile, const names& axes) {
    return strided_lanes(code.slot_of(tile), {size_along(tile, axes[0]), size_along(tile, axes[1])},
                         strides_along(tile, axes));
  };
  code.emit_copies(op->getResults(), product.getAcc());
  emit_products(
      code,
      {size_along(product, roles.rows), size_along(product, roles.columns), size_along(product.getLhs(), roles.depth),
       number_type(product.getType()), readings_of(op)},
      {lanes_of(product.getLhs(), {roles.rows, roles.depth}), lanes_of(product.getRhs(), {roles.columns, roles.depth}),
       lanes_of(product, {roles.rows, roles.columns})});
}

/// `size_of` gives the size of a dimension, as an op names it.
inline void add_loop_ops(handler_table& handlers,
                         const std::function<std::int64_t(mlir::Operation*, llvm::StringRef)>& size_of) {
  handlers.add(for_op::getOperationName(), [size_of](translator& code, mlir::Operation* op) {
    auto loop = mlir::cast<for_op>(op);
    const slot end = slot_holding(code, size_of(op, loop.axis()));
    if (loop.is_condition()) {
      code.emit([end, most = size_of(op, loop.axis()), bound = code.slot_of(loop.bound())](agent& self) {
        self[end] = std::min(most, translator::steering(self[bound]));
        return true;
      });
    }
    emit_carrying_loop(code, op, loop.getInitArgs(), slot_holding(code, 0), end, slot_holding(code, loop.step()));
  });
  handlers.add(extent_op::getOperationName(), [size_of](translator& code, mlir::Operation* op) {
    const slot result = code.slot_of(op->getResult(0));
    code.initial(result) = size_of(op, mlir::cast<extent_op>(op).axis());
  });
}

inline void add_tile_ops(handler_table& handlers) {
  handlers.add(tensor_op::getOperationName(), translate_tensor);
  handlers.add(read_op::getOperationName(), translate_box);
  handlers.add(write_op::getOperationName(), translate_box);
  handlers.add(gather_op::getOperationName(), [](translator& code, mlir::Operation* op) {
    auto gather = mlir::cast<gather_op>(op);
    emit_scattered_access(code, {gather.tensor(), {}, gather.offsets(), gather.mask(), nullptr, gather.tile()});
  });
  handlers.add(scatter_op::getOperationName(), [](translator& code, mlir::Operation* op) {
    auto scatter = mlir::cast<scatter_op>(op);
    emit_scattered_access(
        code, {scatter.tensor(), {}, scatter.offsets(), scatter.mask(), scatter.tile(), nullptr, is_atomic_add(op)});
  });
  handlers.add(broadcast_op::getOperationName(), translate_named_view);
  handlers.add(transpose_op::getOperationName(), translate_named_view);
  handlers.add(iota_op::getOperationName(), translate_step);
  handlers.add(reduce_op::getOperationName(), translate_reduce);
  handlers.add(scan_op::getOperationName(), translate_scan);
  handlers.add(mma_op::getOperationName(), translate_mma);
  handlers.add(cast_op::getOperationName(), pass_on);
  handlers.add(extract_op::getOperationName(), pass_on);
}

}  // namespace pantile::detail::interpreter
