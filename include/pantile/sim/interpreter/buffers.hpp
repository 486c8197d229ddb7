// The memref dialect: allocations, globals, views, and accesses of one element.
#pragma once

#include <pantile/sim/interpreter/arithmetic.hpp>

#include <mlir/Dialect/MemRef/IR/MemRef.h>

#include <memory>

namespace pantile::detail::interpreter {

/// What steps need to know of a memref.
struct memref_operand {
  slot first = 0;
  std::int64_t rank = 0;
  number_type type;

  memref_operand(translator& code, mlir::Value value) : first(code.slot_of(value)), type(value.getType()) {
    const auto memref = mlir::dyn_cast<mlir::MemRefType>(value.getType());
    if (!memref) refuse("the interpreter models ranked memrefs, not {}", text_of(value.getType()));
    rank = memref.getRank();
  }
  memref_lanes operator()(agent& self) const { return {self.at(first), rank}; }
};

inline llvm::SmallVector<lane> fetch(agent& self, const std::vector<slot>& slots) {
  llvm::SmallVector<lane> values;
  for (const slot each : slots) values.push_back(translator::steering(self[each]));
  return values;
}

inline std::vector<slot> slots_of_numbers(translator& code, llvm::ArrayRef<mlir::OpFoldResult> numbers) {
  std::vector<slot> slots;
  for (const mlir::OpFoldResult each : numbers) slots.push_back(code.slot_of_number(each));
  return slots;
}

/// The sizes of an op's result, some of which are its operands.
inline std::vector<slot> result_sizes(translator& code, mlir::Operation* op, mlir::ValueRange dynamic_sizes) {
  const auto shape = mlir::cast<mlir::MemRefType>(op->getResult(0).getType()).getShape();
  return slots_of_numbers(code, mlir::getMixedValues(shape, dynamic_sizes, op->getContext()));
}

/// `run` neighbours along the last dimension, to or from `value`.
inline void emit_access(translator& code, bool is_store, mlir::Value value, mlir::Value memref,
                        mlir::ValueRange indices) {
  code.emit([is_store, buffer = memref_operand(code, memref), at = code.slots_of(indices), data = code.slot_of(value),
             run = code.width_of(value)](agent& self) {
    const memref_lanes view = buffer(self);
    const lane start = at.size() == 1 ? view.address(self.at(at[0]), buffer.type, run)
                                      : view.address(fetch(self, at).data(), buffer.type, run);
    if (is_store) view.storage().write(start, buffer.type, self.at(data), run);
    if (!is_store) view.storage().read(start, buffer.type, self.at(data), run);
    return true;
  });
}

inline lane bytes_for(llvm::ArrayRef<lane> shape, lane element_bytes) {
  constexpr lane most_bytes = lane{1} << 32;
  lane bytes = element_bytes;
  for (const lane size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes) || bytes > most_bytes)
      refuse("it is too large to interpret");
  }
  return bytes;
}

inline void translate_allocation(translator& code, mlir::Operation* op) {
  code.emit([result = memref_operand(code, op->getResult(0)), sizes = result_sizes(code, op, op->getOperands()),
             name = "a " + text_of(op->getResult(0).getType()), home = code.reserve(1),
             is_on_stack = mlir::isa<mlir::memref::AllocaOp>(op)](agent& self) {
    const auto shape = fetch(self, sizes);
    const lane bytes = bytes_for(shape, result.type.bytes());
    result(self).point_at(is_on_stack ? self.allocate_once(home, name, bytes) : self.allocate(name, bytes), 0);
    result(self).make_dense(shape);
    return true;
  });
}

inline void translate_global(translator& code, mlir::Operation* op) {
  auto use = mlir::cast<mlir::memref::GetGlobalOp>(op);
  auto global = mlir::SymbolTable::lookupNearestSymbolFrom<mlir::memref::GlobalOp>(op, use.getNameAttr());
  const auto values = mlir::dyn_cast_or_null<mlir::DenseElementsAttr>(global.getConstantInitValue());
  if (!values) refuse("{}the interpreter models globals that are dense constants", place_of(op));
  const memref_operand result(code, use);
  auto storage = std::make_shared<memory>("@" + use.getName().str(), values.size() * result.type.bytes());
  for (const auto& [number, each] : llvm::enumerate(values.getValues<mlir::Attribute>())) {
    const lane value = lane_of(each);
    storage->write(static_cast<lane>(number) * result.type.bytes(), result.type, &value, 1);
  }
  code.emit([=, shape = use.getType().getShape()](agent& self) {
    result(self).point_at(*storage, 0);
    result(self).make_dense(shape);
    return true;
  });
}

inline void translate_view(translator& code, mlir::Operation* op) {
  auto view = mlir::cast<mlir::memref::ViewOp>(op);
  code.emit([source = memref_operand(code, view.getSource()), result = memref_operand(code, view),
             shift = code.slot_of(view.getByteShift()), sizes = result_sizes(code, op, view.getSizes())](agent& self) {
    result(self).point_at(source(self).storage(), source(self).offset() + self[shift]);
    result(self).make_dense(fetch(self, sizes));
    return true;
  });
}

inline void translate_subview(translator& code, mlir::Operation* op) {
  auto view = mlir::cast<mlir::memref::SubViewOp>(op);
  code.emit([source = memref_operand(code, view.getSource()), result = memref_operand(code, view),
             offsets = slots_of_numbers(code, view.getMixedOffsets()),
             sizes = slots_of_numbers(code, view.getMixedSizes()),
             strides = slots_of_numbers(code, view.getMixedStrides()), dropped = view.getDroppedDims()](agent& self) {
    const memref_lanes from = source(self);
    result(self).point_at(from.storage(), from.address(fetch(self, offsets).data(), source.type));
    for (std::int64_t dimension = 0, kept = 0; dimension < source.rank; ++dimension) {
      if (dropped.test(dimension)) continue;
      result(self).size(kept) = self[sizes[dimension]];
      result(self).stride(kept++) = from.stride(dimension) * self[strides[dimension]];
    }
    return true;
  });
}

inline void translate_collapse(translator& code, mlir::Operation* op) {
  code.emit([source = memref_operand(code, op->getOperand(0)), result = memref_operand(code, op->getResult(0)),
             groups = mlir::cast<mlir::memref::CollapseShapeOp>(op).getReassociationIndices()](agent& self) {
    result(self).point_at(source(self).storage(), source(self).offset());
    for (std::int64_t group = 0; group < result.rank; ++group) {
      result(self).size(group) = 1;
      result(self).stride(group) = 1;
      for (const std::int64_t dimension : groups[group]) {
        result(self).size(group) *= source(self).size(dimension);
        if (source(self).size(dimension) != 1) result(self).stride(group) = source(self).stride(dimension);
      }
    }
    return true;
  });
}

/// The offset counts from the start of the memory.
inline void translate_reinterpretation(translator& code, mlir::Operation* op) {
  auto cast = mlir::cast<mlir::memref::ReinterpretCastOp>(op);
  code.emit([source = memref_operand(code, cast.getSource()), result = memref_operand(code, cast),
             offset = code.slot_of_number(cast.getMixedOffsets().front()),
             sizes = slots_of_numbers(code, cast.getMixedSizes()),
             strides = slots_of_numbers(code, cast.getMixedStrides())](agent& self) {
    result(self).point_at(source(self).storage(), self[offset] * result.type.bytes());
    for (std::int64_t dimension = 0; dimension < result.rank; ++dimension) {
      result(self).size(dimension) = self[sizes[dimension]];
      result(self).stride(dimension) = self[strides[dimension]];
    }
    return true;
  });
}

inline void translate_metadata(translator& code, mlir::Operation* op) {
  code.emit([source = memref_operand(code, op->getOperand(0)), base = memref_operand(code, op->getResult(0)),
             to = code.slots_of(op->getResults().drop_front())](agent& self) {
    base(self).point_at(source(self).storage(), 0);
    self[to[0]] = source(self).offset() / source.type.bytes();
    for (std::int64_t dimension = 0; dimension < source.rank; ++dimension) {
      self[to[1 + dimension]] = source(self).size(dimension);
      self[to[1 + source.rank + dimension]] = source(self).stride(dimension);
    }
    return true;
  });
}

inline void translate_copy(translator& code, mlir::Operation* op) {
  code.emit(
      [from = memref_operand(code, op->getOperand(0)), to = memref_operand(code, op->getOperand(1))](agent& self) {
        for_each_position({self.at(from.first + 2), static_cast<std::size_t>(from.rank)}, [&](auto position) {
          lane value = 0;
          from(self).storage().read(from(self).address(position.data(), from.type), from.type, &value, 1);
          to(self).storage().write(to(self).address(position.data(), to.type), to.type, &value, 1);
        });
        return true;
      });
}

inline void add_buffers(handler_table& handlers) {
  handlers.add("memref.alloc", translate_allocation);
  handlers.add("memref.alloca", translate_allocation);
  handlers.add("memref.get_global", translate_global);
  handlers.add("memref.view", translate_view);
  handlers.add("memref.subview", translate_subview);
  handlers.add("memref.collapse_shape", translate_collapse);
  handlers.add("memref.copy", translate_copy);
  handlers.add("memref.reinterpret_cast", translate_reinterpretation);
  handlers.add("memref.extract_strided_metadata", translate_metadata);
  for (const char* name : {"memref.cast", "memref.memory_space_cast", "memref.assume_alignment"})
    handlers.add(name, pass_on);
  handlers.add("memref.extract_aligned_pointer_as_index", [](translator& code, mlir::Operation* op) {
    code.emit([buffer = memref_operand(code, op->getOperand(0)), to = code.slot_of(op->getResult(0)),
               addresses = code.handlers().addresses](agent& self) {
      self[to] = addresses->address_of(buffer(self).storage());
      return true;
    });
  });
  handlers.add("memref.load", [](translator& code, mlir::Operation* op) {
    emit_access(code, false, op->getResult(0), op->getOperand(0), op->getOperands().drop_front());
  });
  handlers.add("memref.store", [](translator& code, mlir::Operation* op) {
    emit_access(code, true, op->getOperand(0), op->getOperand(1), op->getOperands().drop_front(2));
  });
  handlers.add("memref.dealloc", [](translator& code, mlir::Operation* op) {
    code.emit([buffer = memref_operand(code, op->getOperand(0))](agent& self) {
      buffer(self).storage().is_held = false;
      return true;
    });
  });
  handlers.add("memref.dim", [](translator& code, mlir::Operation* op) {
    code.emit([buffer = memref_operand(code, op->getOperand(0)), which = code.slot_of(op->getOperand(1)),
               to = code.slot_of(op->getResult(0))](agent& self) {
      if (self[which] < 0 || self[which] >= buffer.rank) fail("there is no dimension {}", self[which]);
      self[to] = buffer(self).size(self[which]);
      return true;
    });
  });
}

}  // namespace pantile::detail::interpreter
