// Vectors to and from memory. A dimension that is marked as in bounds is checked; any other is padded or dropped.
#pragma once

#include <pantile/sim/interpreter/buffers.hpp>
#include <pantile/sim/interpreter/windows.hpp>

#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <pantile/sim/interpreter/sums.hpp>

namespace pantile::detail::interpreter {

struct box_access {
  mlir::Value data;
  mlir::Value memref;
  mlir::ValueRange origin;
  mlir::Value mask;
  std::optional<slot> padding;  ///< Only a read has it.
};

/// For each axis of a box: the memref's dimension that it runs along, or -1 along a broadcast.
using box_edges = std::vector<std::pair<int, window::guard>>;

inline void emit_box_access(translator& code, const box_access& access, box_edges edges) {
  const memref_operand buffer(code, access.memref);
  for (int dimension = 0; dimension < buffer.rank; ++dimension) {
    if (!llvm::is_contained(llvm::make_first_range(edges), dimension))
      edges.emplace_back(dimension, window::guard::none);
  }
  code.emit([buffer, edges, origin = code.slots_of(access.origin), first = code.slot_of(access.data),
             held = spread_of(code, access.data), padding = access.padding,
             mask = access.mask ? std::optional(code.slot_of(access.mask)) : std::nullopt](agent& self) {
    const memref_lanes view = buffer(self);
    window part{&view.storage(), view.offset(), buffer.type, {}, mask ? self.at(*mask) : nullptr};
    for (const auto& [dimension, guarded] : edges) {
      part.edges.push_back(dimension < 0
                               ? window::edge{.size = largest_extent}
                               : window::edge{translator::steering(self[origin[dimension]]), view.size(dimension),
                                              view.stride(dimension) * buffer.type.bytes(), guarded, dimension});
    }
    padding ? part.load(self, held, self.at(first), self[*padding]) : part.store(self, held, self.at(first));
    return true;
  });
}

inline void translate_transfer(translator& code, mlir::Operation* op) {
  auto transfer = mlir::cast<mlir::VectorTransferOpInterface>(op);
  auto read = mlir::dyn_cast<mlir::vector::TransferReadOp>(op);
  const mlir::Value data = read ? op->getResult(0) : op->getOperand(0);
  const mlir::AffineMap map = transfer.getPermutationMap();
  if (transfer.getMask() && !map.isMinorIdentity())
    refuse("{}the interpreter does not model a mask on a permuted transfer", place_of(op));
  if (!code.handlers().part_spread && transfer.getTransferRank() == 1 && map.isMinorIdentity() &&
      transfer.isDimInBounds(0) && !transfer.getMask() &&
      mlir::cast<mlir::MemRefType>(transfer.getShapedType()).isLastDimUnitStride()) {
    emit_access(code, !read, data, transfer.getBase(), transfer.getIndices());
    return;
  }
  box_edges edges;
  for (const auto& [result, is_in_bounds] : llvm::zip(map.getResults(), transfer.getInBoundsValues())) {
    const auto along = mlir::dyn_cast<mlir::AffineDimExpr>(result);
    edges.emplace_back(along ? static_cast<int>(along.getPosition()) : -1,
                       is_in_bounds ? window::guard::none : window::guard::upper);
  }
  emit_box_access(code,
                  {data, transfer.getBase(), transfer.getIndices(), transfer.getMask(),
                   read ? std::optional(code.slot_of(read.getPadding())) : std::nullopt},
                  edges);
}

/// The operands of a gather or a scatter. `data` is what is stored, or what a gather gives where its mask is off.
struct scattered_access {
  mlir::Value memref;
  mlir::ValueRange origin;
  mlir::Value offsets;
  mlir::Value mask;
  mlir::Value data;  ///< Null for zeros.
  mlir::Value result;
  bool adds = false;
  std::function<bool(agent&)> takes_part;  ///< Null if every agent does.
};

inline void emit_scattered_access(translator& code, const scattered_access& access) {
  const auto slot_if = [&](mlir::Value value) { return value ? std::optional(code.slot_of(value)) : std::nullopt; };
  code.emit([buffer = memref_operand(code, access.memref), origin = code.slots_of(access.origin),
             offsets = code.slot_of(access.offsets), mask = code.slot_of(access.mask), data = slot_if(access.data),
             result = slot_if(access.result), count = code.width_of(access.mask), adds = access.adds,
             takes_part = access.takes_part](agent& self) {
    if (takes_part && !takes_part(self)) return true;
    const memref_lanes view = buffer(self);
    lane start = 0;
    for (const auto& [dimension, index] : llvm::enumerate(origin)) start += self[index] * view.stride(dimension);
    for (std::int64_t index = 0; index < count; ++index) {
      if (result) self[*result + index] = data ? self[*data + index] : 0;
      if (translator::steering(self[mask + index]) == 0) continue;
      const lane address =
          view.offset() + ((start + translator::steering(self[offsets + index])) * buffer.type.bytes());
      if (result) view.storage().read(address, buffer.type, self.at(*result + index), 1);
      if (adds) add_in_memory(view.storage(), address, buffer.type, self[*data + index]);
      if (!result && !adds) view.storage().write(address, buffer.type, self.at(*data + index), 1);
    }
    return true;
  });
}

/// Both ops end in their offsets, their mask, and the values to store or to pass through.
inline void translate_scattered(translator& code, mlir::Operation* op) {
  const mlir::ValueRange last = op->getOperands().take_back(3);
  emit_scattered_access(code, {op->getOperand(0), op->getOperands().drop_front().drop_back(3), last[0], last[1],
                               last[2], mlir::isa<mlir::vector::GatherOp>(op) ? op->getResult(0) : mlir::Value()});
}

inline void translate_row(translator& code, mlir::Operation* op) {
  const bool is_store = mlir::isa<mlir::vector::StoreOp>(op);
  const mlir::Value data = is_store ? op->getOperand(0) : op->getResult(0);
  const mlir::ValueRange place = op->getOperands().drop_front(is_store ? 1 : 0);
  if (mlir::cast<mlir::VectorType>(data.getType()).getRank() > 1)
    refuse("{}the interpreter models vector.load and vector.store of one dimension", place_of(op));
  emit_access(code, is_store, data, place.front(), place.drop_front());
}

/// Both ops end in their mask, and the values to store or to pass through.
inline void translate_masked(translator& code, mlir::Operation* op) {
  const bool is_load = op->getNumResults() == 1;
  code.emit([=, buffer = memref_operand(code, op->getOperand(0)), last = code.slots_of(op->getOperands().take_back(2)),
             origin = code.slots_of(op->getOperands().drop_front().drop_back(2)),
             result = is_load ? code.slot_of(op->getResult(0)) : 0,
             count = code.width_of(op->getOperands().back())](agent& self) {
    auto indices = fetch(self, origin);
    for (std::int64_t index = 0; index < count; ++index, ++indices.back()) {
      if (is_load) self[result + index] = self[last[1] + index];
      if (translator::steering(self[last[0] + index]) == 0) continue;
      const lane address = buffer(self).address(indices.data(), buffer.type);
      if (is_load) buffer(self).storage().read(address, buffer.type, self.at(result + index), 1);
      if (!is_load) buffer(self).storage().write(address, buffer.type, self.at(last[1] + index), 1);
    }
    return true;
  });
}

inline void add_transfers(handler_table& handlers) {
  handlers.add("vector.transfer_read", translate_transfer);
  handlers.add("vector.transfer_write", translate_transfer);
  handlers.add("vector.gather", translate_scattered);
  handlers.add("vector.scatter", translate_scattered);
  handlers.add("vector.maskedload", translate_masked);
  handlers.add("vector.maskedstore", translate_masked);
  handlers.add("vector.load", translate_row);
  handlers.add("vector.store", translate_row);
}

}  // namespace pantile::detail::interpreter
