// The XeGPU dialect. An op on a whole block means the same for a workgroup as for a subgroup; one whose vector is
// smaller than its block is a lane's.
#pragma once

#include <pantile/sim/gpu/fragments.hpp>
#include <pantile/sim/xe/messages.hpp>

#include <mlir/Dialect/XeGPU/IR/XeGPU.h>

namespace pantile::detail::xe_model {

namespace xegpu = mlir::xegpu;

/// The lanes of a tensor descriptor: an address, and for its last two dimensions a size, a stride and an offset.
struct descriptor_lanes {
  enum field : std::uint8_t { address = 0, sizes = 1, strides = sizes + 2, offsets = strides + 2, width = offsets + 2 };
};

inline bool is_lane_form(mlir::Operation* op) {
  if (auto dpas = mlir::dyn_cast<xegpu::DpasOp>(op)) return dpas.getLhsType().getRank() == 1;
  const auto is_part = [](mlir::VectorType held, xegpu::TensorDescType block) {
    return held.getNumElements() < block.getNumElements() * block.getArrayLength();
  };
  if (auto load = mlir::dyn_cast<xegpu::LoadNdOp>(op)) return is_part(load.getType(), load.getTensorDescType());
  auto store = mlir::dyn_cast<xegpu::StoreNdOp>(op);
  return store && is_part(store.getValueType(), store.getTensorDescType());
}

/// Two numbers; a list of one gets `first` before it.
inline std::vector<slot> last_two(translator& code, llvm::ArrayRef<mlir::OpFoldResult> numbers, lane first) {
  std::vector<slot> slots = slots_of_numbers(code, numbers.take_back(2));
  while (slots.size() < 2) code.initial(*slots.insert(slots.begin(), code.reserve(1))) = first;
  return slots;
}

inline void translate_descriptor(translator& code, mlir::Operation* op) {
  auto create = mlir::cast<xegpu::CreateNdDescOp>(op);
  const auto memref = mlir::dyn_cast<mlir::MemRefType>(create.getSourceType());
  const bool has_shape = create.getConstShapeAttr() != nullptr;
  const auto sizes = has_shape ? create.getMixedSizes() : llvm::SmallVector<mlir::OpFoldResult>();
  const std::int64_t rank = has_shape ? std::ssize(sizes) : memref ? memref.getRank() : 0;
  if (create.getType().getRank() > 2 || rank != create.getType().getRank())
    refuse("{}the interpreter models descriptors of one or two dimensions, on as many of a tensor", place_of(op));
  std::vector<slot> fields = last_two(code, sizes, 1);
  llvm::append_range(fields,
                     last_two(code, has_shape ? create.getMixedStrides() : llvm::SmallVector<mlir::OpFoldResult>(), 0));
  llvm::append_range(fields, last_two(code, create.getMixedOffsets(), 0));
  const slot source = code.slot_of(create.getSource());
  for (std::int64_t dimension = 0; dimension < rank && !has_shape; ++dimension) {
    fields[2 - rank + dimension] = source + 2 + dimension;
    fields[4 - rank + dimension] = source + 2 + rank + dimension;
  }
  code.emit([=, is_memref = static_cast<bool>(memref), to = code.slot_of(op->getResult(0)),
             addresses = code.handlers().addresses](agent& self) {
    const memref_lanes view(self.at(source), rank);
    self[to + descriptor_lanes::address] =
        is_memref ? addresses->address_of(view.storage()) + view.offset() : self[source];
    for (const auto& [number, field] : llvm::enumerate(fields))
      self[to + descriptor_lanes::sizes + number] = translator::steering(self[field]);
    return true;
  });
}

inline void translate_descriptor_update(translator& code, mlir::Operation* op) {
  auto update = mlir::cast<xegpu::UpdateNdOffsetOp>(op);
  code.emit_copies(op->getResults(), op->getOperand(0));
  code.emit([steps = last_two(code, update.getMixedOffsets(), 0),
             to = code.slot_of(op->getResult(0)) + descriptor_lanes::offsets](agent& self) {
    for (const int axis : {0, 1}) self[to + axis] += self[steps[axis]];
    return true;
  });
}

template <class BlockOp>
surface_finder surface_of(translator& code, BlockOp op) {
  xegpu::TensorDescType type = op.getTensorDescType();
  return [fields = code.slot_of(op.getTensorDesc()), offsets = last_two(code, op.getMixedOffsets(), 0),
          element = number_type(type.getElementType()), addresses = code.handlers().addresses,
          guarded = type.getBoundaryCheck() ? window::guard::both : window::guard::none](agent& self) {
    const auto [storage, base] = addresses->resolve(self, self[fields + descriptor_lanes::address]);
    window surface{storage, base, element};
    for (const int axis : {0, 1}) {
      surface.edges.push_back(
          {self[fields + descriptor_lanes::offsets + axis] + translator::steering(self[offsets[axis]]),
           self[fields + descriptor_lanes::sizes + axis],
           self[fields + descriptor_lanes::strides + axis] * element.bytes(), guarded, axis});
    }
    return surface;
  };
}

/// The elements of a whole block in the order of its vector: blocks side by side, each perhaps transposed, and then
/// perhaps with the rows that share a dword innermost.
inline spread order_of_block(const block_shape& block, int packed_rows) {
  const int rows = block.is_transposed ? block.columns : block.rows;
  const int columns = block.is_transposed ? block.rows : block.columns;
  spread all{2};
  for_each_position({block.count, rows / packed_rows, columns, packed_rows}, [&](llvm::ArrayRef<std::int64_t> at) {
    coordinates element{static_cast<int>((at[1] * packed_rows) + at[3]), static_cast<int>(at[2])};
    if (block.is_transposed) std::swap(element[0], element[1]);
    element[1] += static_cast<int>(at[0]) * block.columns;
    all.add(element);
  });
  return all;
}

template <class BlockOp>
void translate_block(device& gpu, translator& code, BlockOp op) {
  auto load = mlir::dyn_cast<xegpu::LoadNdOp>(op.getOperation());
  const mlir::Value value = op.getValue();
  xegpu::TensorDescType type = op.getTensorDescType();
  const block_shape block{type.getRank() == 2 ? static_cast<int>(type.getDimSize(0)) : 1,
                          static_cast<int>(type.getShape().back()), type.getArrayLength(),
                          load && load.getTranspose() && load.getTranspose()->front() == 1,
                          number_type(type.getElementType())};
  if (is_lane_form(op)) {
    // A block of one dimension is dealt out an element at a time.
    const bool is_long_row = type.getRank() == 1 && block.columns > lanes_in_subgroup;
    if (is_long_row) refuse("{}the interpreter models lanes' blocks of one dimension up to 16 elements", place_of(op));
    return emit_block_message(gpu, code, op, block, !load, surface_of(code, op),
                              registers_of(code, op, value, block, !load), value);
  }
  const int packed_rows = load && load.getPacked() ? std::max(4 / block.type.bytes(), 1) : 1;
  const bool is_laid_out = static_cast<bool>(code.handlers().part_spread);
  if (is_laid_out && (block.is_transposed || packed_rows > 1 || block.count > 1))
    refuse("{}the interpreter does not model a laid-out block that is transposed or packed", place_of(op));
  code.emit([is_load = static_cast<bool>(load), find = surface_of(code, op), data = code.slot_of(value),
             held = is_laid_out ? spread_of(code, value) : order_of_block(block, packed_rows)](agent& self) {
    is_load ? find(self).load(self, held, self.at(data)) : find(self).store(self, held, self.at(data));
    return true;
  });
}

inline void translate_dpas(device& gpu, translator& code, mlir::Operation* op) {
  auto dpas = mlir::cast<xegpu::DpasOp>(op);
  const std::array types{number_type(dpas.getLhsType()), number_type(dpas.getRhsType())};
  std::array readings = readings_of(op);
  if (dpas.getLhsType().getElementType().isF32()) readings.fill(operand_reading::tf32);
  if (is_lane_form(op)) {
    return emit_dpas(gpu, code, op,
                     {static_cast<int>(dpas.getResultType().getNumElements()),
                      static_cast<int>(dpas.getRhsType().getNumElements()), types, readings});
  }
  const auto shape = dpas.getResultType().getShape();
  const std::int64_t depth = dpas.getLhsType().getShape().back();
  const std::int64_t packed = dpas.getRhsType().getRank() == 3 ? dpas.getRhsType().getDimSize(2) : 1;
  if (dpas.getLhsType().getRank() != 2 || shape.size() != 2 || dpas.getLhsType().getDimSize(0) != shape[0] ||
      dpas.getRhsType().getNumElements() != depth * shape[1])
    throw op_fault(op, "the shapes of its operands make no product");
  const mlir::Value result = op->getResult(0);
  dpas.getAcc() ? code.emit_copies(result, dpas.getAcc())
                : emit_rearrangement(code, result, std::vector(code.width_of(result), code.reserve(1)));
  emit_products(
      code, {shape[0], shape[1], depth, number_type(result.getType()), readings},
      {all_lanes(code, dpas.getLhs()),
       strided_lanes(code.slot_of(dpas.getRhs()), {shape[1], depth / packed, packed}, {packed, shape[1] * packed, 1}),
       all_lanes(code, result)});
}

/// Each offset starts a chunk of neighbours, at any level.
template <class ScatteredOp>
void translate_scattered_chunks(translator& code, ScatteredOp op, mlir::Value base) {
  if (!op.getOffsets()) refuse("{}the interpreter does not model scattered descriptors", place_of(op));
  const std::int64_t count = code.width_of(op.getOffsets());
  if (code.width_of(op.getMask()) != count || code.width_of(op.getValue()) % count != 0)
    throw op_fault(op, "its offsets, its mask and its values differ in number");
  code.emit([count, is_load = op->getNumResults() == 1, is_memref = mlir::isa<mlir::MemRefType>(base.getType()),
             source = code.slot_of(base), offsets = code.slot_of(op.getOffsets()), mask = code.slot_of(op.getMask()),
             data = code.slot_of(op.getValue()), chunk = code.width_of(op.getValue()) / count,
             type = number_type(op.getValue().getType()), addresses = code.handlers().addresses](agent& self) {
    const memref_lanes view(self.at(source), 0);
    const auto [storage, start] =
        is_memref ? memory_place{&view.storage(), view.offset()} : addresses->resolve(self, self[source]);
    for (std::int64_t index = 0; index < count; ++index) {
      lane* values = self.at(data + (index * chunk));
      if (is_load) std::fill_n(values, chunk, 0);
      if (translator::steering(self[mask + index]) == 0) continue;
      const lane address = start + (translator::steering(self[offsets + index]) * type.bytes());
      is_load ? storage->read(address, type, values, chunk) : storage->write(address, type, values, chunk);
    }
    return true;
  });
}

/// DPAS takes each operand from fixed lanes, and each subgroup multiplies what it holds itself.
inline void require_dpas_layouts(mlir::Operation* op) {
  require_same_owners(op, 0, axis::subgroup, {0, -1});
  require_same_owners(op, 1, axis::subgroup, {-1, 1});
  const int depth = 32 / number_type(op->getOperand(0).getType()).bytes();
  for (const auto& [name, tile, width] : {std::tuple{'A', op->getOperand(0), depth},
                                          {'B', op->getOperand(1), lanes_in_subgroup},
                                          {'C', op->getResult(0), lanes_in_subgroup}}) {
    const layout& held = layout_of(tile);
    for (int lane = 0; lane < lanes_in_subgroup; ++lane) {
      if (held.offset(axis::lane, lane) == element_of_lane(width, lane, 0)) continue;
      throw op_fault(op, fmt::format("the instruction has {}{} in lane {}, and the layout puts {}{} there", name,
                                     text_of(element_of_lane(width, lane, 0), 2), lane, name,
                                     text_of(held.offset(axis::lane, lane), 2)));
    }
  }
}

inline void add_xegpu_ops(handler_table& handlers, device& gpu) {
  handlers.foreign_width = [](mlir::Type type) {
    return mlir::isa<xegpu::TensorDescType>(type) ? descriptor_lanes::width : 1;
  };
  handlers.add("xegpu.create_nd_tdesc", translate_descriptor);
  handlers.add("xegpu.update_nd_offset", translate_descriptor_update);
  handlers.add("xegpu.load_nd", [&gpu](translator& code, mlir::Operation* op) {
    translate_block(gpu, code, mlir::cast<xegpu::LoadNdOp>(op));
  });
  handlers.add("xegpu.store_nd", [&gpu](translator& code, mlir::Operation* op) {
    translate_block(gpu, code, mlir::cast<xegpu::StoreNdOp>(op));
  });
  handlers.add("xegpu.dpas", [&gpu](translator& code, mlir::Operation* op) { translate_dpas(gpu, code, op); });
  handlers.add("xegpu.load", [](translator& code, mlir::Operation* op) {
    translate_scattered_chunks(code, mlir::cast<xegpu::LoadGatherOp>(op), op->getOperand(0));
  });
  handlers.add("xegpu.store", [](translator& code, mlir::Operation* op) {
    translate_scattered_chunks(code, mlir::cast<xegpu::StoreScatterOp>(op), op->getOperand(1));
  });
  handlers.add("xegpu.convert_layout", pass_on);
  for (const char* name : {"xegpu.prefetch_nd", "xegpu.prefetch", "xegpu.fence"}) handlers.add(name, ignore);
}

}  // namespace pantile::detail::xe_model
