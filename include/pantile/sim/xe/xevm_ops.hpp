// The XeVM dialect, and the calls of OpenCL's builtins that it becomes.
#pragma once

#include <pantile/sim/xe/messages.hpp>

#include <llvm/Support/Regex.h>
#include <mlir/Dialect/LLVMIR/XeVMDialect.h>

namespace pantile::detail::xe_model {

/// The op's operands start with a pointer, a width in bytes, a height and a pitch in bytes.
inline surface_finder surface_in_bytes(translator& code, mlir::Operation* op, number_type type, slot x, slot y) {
  return [=, pointer = pointer_operand(code, op->getOperand(0)),
          sizes = code.slots_of(op->getOperands().slice(1, 3))](agent& self) {
    const auto [storage, base] = pointer(self);
    const auto number = [&](slot at) { return translator::steering(self[at]); };
    return window{storage,
                  base,
                  type,
                  {{number(y), number(sizes[1]), number(sizes[2]), window::guard::both, 0},
                   {number(x), number(sizes[0]) / type.bytes(), type.bytes(), window::guard::both, 1}}};
  };
}

inline number_type block_element(mlir::Operation* op, std::int64_t bits) {
  if (bits != 8 && bits != 16 && bits != 32 && bits != 64)
    throw op_fault(op, fmt::format("no block has elements of {} bits", bits));
  return number_type::integer(static_cast<int>(bits));
}

inline void translate_xevm_block(device& gpu, translator& code, mlir::Operation* op) {
  auto load = mlir::dyn_cast<mlir::xevm::BlockLoad2dOp>(op);
  const auto field = [&](llvm::StringRef name) {
    return static_cast<int>(op->getAttrOfType<mlir::IntegerAttr>(name).getInt());
  };
  const block_shape block{field("tile_height"), field("tile_width"), load ? field("v_blocks") : 1,
                          load && load.getTranspose(), block_element(op, field("elem_size_in_bits"))};
  const mlir::Value value = load ? op->getResult(0) : op->getOperands().back();
  emit_block_message(
      gpu, code, op, block, !load,
      surface_in_bytes(code, op, block.type, code.slot_of(op->getOperand(4)), code.slot_of(op->getOperand(5))),
      registers_of(code, op, value, block, !load), value);
}

/// From the names of A's and B's types, as XeVM and the builtins spell them.
inline dpas_shape dpas_shape_for(translator& code, mlir::Operation* op, std::array<llvm::StringRef, 2> names,
                                 int depth) {
  dpas_shape shape{static_cast<int>(code.width_of(op->getResult(0))), depth};
  for (const auto& [name, type, reading] : llvm::zip(names, shape.types, shape.readings)) {
    const auto known = element_named(name == "tf32" ? "f32" : name == "s8" ? "i8" : name);
    if (!known) refuse("{}the interpreter does not model products of {}", place_of(op), name.str());
    type = number_type(*known);
    reading = name == "u8"     ? operand_reading::unsigned_byte
              : name == "tf32" ? operand_reading::tf32
                               : operand_reading::as_typed;
  }
  return shape;
}

/// The data passes through the private memory that the last argument points at.
inline void translate_block_builtin(device& gpu, translator& code, mlir::Operation* op,
                                    llvm::ArrayRef<llvm::StringRef> parts) {
  if (parts[1] == "prefetch") return;
  const auto field = [&](std::size_t which) { return static_cast<int>(parse_integer(parts[which]).value_or(0)); };
  const block_shape block{field(3), field(4), field(5), parts[1] == "read_transpose", block_element(op, field(2))};
  if (op->getNumOperands() != 6 || code.width_of(op->getOperand(4)) != 2)
    throw op_fault(op, "its arguments are not the builtin's");
  const bool is_store = parts[1] == "write";
  const slot coordinate = code.slot_of(op->getOperand(4));
  emit_block_message(gpu, code, op, block, is_store, surface_in_bytes(code, op, block.type, coordinate, coordinate + 1),
                     [=, pointer = pointer_operand(code, op->getOperand(5))](agent& self, lane* elements) {
                       const auto [storage, offset] = pointer(self);
                       is_store ? storage->read(offset, block.type, elements, block.per_lane())
                                : storage->write(offset, block.type, elements, block.per_lane());
                     });
}

/// Null for a function that is not modelled.
inline handler builtin_handler(device& gpu, const handler_table& handlers, llvm::StringRef symbol) {
  std::size_t length = 0;
  if (!symbol.consume_front("_Z") || symbol.consumeInteger(10, length)) return nullptr;
  const llvm::StringRef name = symbol.take_front(length);
  static const llvm::StringMap<llvm::StringRef> queries{
      {"get_group_id", "block_id"},           {"get_num_groups", "grid_dim"},
      {"get_local_id", "thread_id"},          {"get_local_size", "block_dim"},
      {"get_global_id", "global_id"},         {"get_sub_group_id", "subgroup_id"},
      {"get_sub_group_local_id", "lane_id"},  {"get_sub_group_size", "subgroup_size"},
      {"get_num_sub_groups", "num_subgroups"}};
  if (queries.contains(name)) return answer(gpu, queries.at(name));
  if (name == "barrier") return barrier_of_all(gpu);
  // A split barrier that is taken to order nothing can hide no race.
  if (name.starts_with("intel_work_group_barrier_")) return ignore;
  if (llvm::StringRef mode = name; mode.consume_front("sub_group_shuffle")) {
    const auto known = mlir::gpu::symbolizeShuffleMode(mode.empty() ? "idx" : mode.drop_front());
    if (!known) return nullptr;
    return [&gpu, known](translator& code, mlir::Operation* op) {
      emit_shuffle(gpu, code, op, *known, op->getOperand(0), op->getOperands().back());
    };
  }
  if (llvm::StringRef function = name; function.consume_front("__spirv_ocl_")) {
    function.consume_front("native_");
    return handlers.ops.lookup(function == "divide" ? "arith.divf" : "math." + function.str());
  }
  llvm::SmallVector<llvm::StringRef> parts;
  if (llvm::Regex("^intel_sub_group_2d_block_([a-z_]+)_([0-9]+)b_([0-9]+)r([0-9]+)x([0-9])c$").match(name, &parts))
    return [&gpu, parts](translator& code, mlir::Operation* op) { translate_block_builtin(gpu, code, op, parts); };
  if (!llvm::Regex("^intel_sub_group_([a-z0-9]+)_([a-z0-9]+)_matrix_mad_k([0-9]+)$").match(name, &parts))
    return nullptr;
  return [&gpu, parts](translator& code, mlir::Operation* op) {
    emit_dpas(gpu, code, op,
              dpas_shape_for(code, op, {parts[1], parts[2]}, static_cast<int>(parse_integer(parts[3]).value_or(0))));
  };
}

inline void add_xevm_ops(handler_table& handlers, device& gpu, mlir::Operation* kernel) {
  for (const char* name : {"xevm.blockload2d", "xevm.blockstore2d"})
    handlers.add(name, [&gpu](translator& code, mlir::Operation* op) { translate_xevm_block(gpu, code, op); });
  for (const char* name : {"xevm.blockprefetch2d", "xevm.prefetch", "xevm.memfence"}) handlers.add(name, ignore);
  handlers.add("xevm.mma", [&gpu](translator& code, mlir::Operation* op) {
    auto product = mlir::cast<mlir::xevm::MMAOp>(op);
    emit_dpas(
        gpu, code, op,
        dpas_shape_for(code, op,
                       {stringifyElemType(product.getTypes().getA()), stringifyElemType(product.getTypes().getB())},
                       product.getShape().getK()));
  });
  for (mlir::FunctionOpInterface function : kernel->getBlock()->getOps<mlir::FunctionOpInterface>()) {
    if (handler known = function.isExternal() ? builtin_handler(gpu, handlers, function.getName()) : nullptr)
      handlers.functions[function.getName()] = std::move(known);
  }
}

}  // namespace pantile::detail::xe_model
