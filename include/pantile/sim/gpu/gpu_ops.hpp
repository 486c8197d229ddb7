// What all GPUs have: a thread's place, barriers, shuffles and shared memory.
#pragma once

#include <pantile/sim/gpu/device.hpp>
#include <pantile/sim/interpreter/llvm.hpp>

#include <mlir/Dialect/GPU/IR/GPUDialect.h>

namespace pantile::detail::gpu_model {

/// Something that a thread can ask about itself, along x, y or z where that applies.
using query = lane (*)(const device&, const thread&, int dimension);

inline lane digit_of(lane number, const std::array<std::int64_t, 3>& sizes, int dimension) {
  for (int earlier = 0; earlier < dimension; ++earlier) number /= sizes.at(earlier);
  return number % sizes.at(dimension);
}

/// By the name of its op in the `gpu` dialect.
inline query query_named(llvm::StringRef name) {
  using gpu = const device&;
  using own = const thread&;
  static constexpr query thread_id = [](gpu all, own self, int along) {
    return digit_of((self.subgroup * all.shape.subgroup_size) + self.lane, all.shape.block, along);
  };
  static constexpr query block_id = [](gpu all, own self, int along) {
    return digit_of(self.home->number, all.shape.grid, along);
  };
  static const llvm::StringMap<query> queries{
      {"thread_id", thread_id},
      {"block_id", block_id},
      {"global_id",
       [](gpu all, own self, int along) {
         return (block_id(all, self, along) * all.shape.block.at(along)) + thread_id(all, self, along);
       }},
      {"block_dim", [](gpu all, own /*self*/, int along) { return all.shape.block.at(along); }},
      {"grid_dim", [](gpu all, own /*self*/, int along) { return all.shape.grid.at(along); }},
      {"lane_id", [](gpu /*all*/, own self, int /*along*/) -> lane { return self.lane; }},
      {"subgroup_id", [](gpu /*all*/, own self, int /*along*/) -> lane { return self.subgroup; }},
      {"subgroup_size", [](gpu all, own /*self*/, int /*along*/) -> lane { return all.shape.subgroup_size; }},
      {"num_subgroups", [](gpu all, own /*self*/, int /*along*/) -> lane { return all.subgroup_count(); }}};
  return queries.lookup(name);
}

/// The dimension is the op's attribute, or else its operand, or else `fixed`.
inline handler answer(const device& gpu, llvm::StringRef name, int fixed = 0) {
  return [&gpu, ask = query_named(name), fixed](translator& code, mlir::Operation* op) {
    const slot along = op->getNumOperands() > 0 ? code.slot_of(op->getOperand(0)) : code.reserve(1);
    const auto named = op->getAttrOfType<mlir::gpu::DimensionAttr>("dimension");
    if (op->getNumOperands() == 0) code.initial(along) = named ? static_cast<int>(named.getValue()) : fixed;
    code.emit([&gpu, ask, along, to = code.slot_of(op->getResult(0))](agent& self) {
      if (self[along] < 0 || self[along] > 2) fail("there is no dimension {}", self[along]);
      self[to] = ask(gpu, self.context<thread>(), static_cast<int>(self[along]));
      return true;
    });
  };
}

inline handler barrier_of_all(device& gpu) {
  return [&gpu](translator& code, mlir::Operation* /*op*/) {
    code.emit([&gpu](agent& self) {
      auto& own = self.context<thread>();
      return gpu.synchronise(own, 0, std::ssize(own.home->threads));
    });
  };
}

/// A lane whose partner does not exist keeps its own value.
inline void emit_shuffle(device& gpu, translator& code, mlir::Operation* op, mlir::gpu::ShuffleMode mode,
                         mlir::Value value, mlir::Value offset) {
  gpu.emit_collective(code, 1,
                      [mode, from = code.slot_of(value), by = code.slot_of(offset),
                       to = code.slots_of(op->getResults()), width = code.width_of(value)](std::span<thread> team) {
                        using enum mlir::gpu::ShuffleMode;
                        for (thread& each : team) {
                          const lane amount = translator::steering(each.runner[by]);
                          const lane partner = mode == XOR    ? each.lane ^ amount
                                               : mode == UP   ? each.lane - amount
                                               : mode == DOWN ? each.lane + amount
                                                              : amount;
                          const bool exists = partner >= 0 && partner < std::ssize(team);
                          std::copy_n((exists ? team[partner] : each).runner.at(from), width, each.runner.at(to[0]));
                          if (to.size() > 1) each.runner[to[1]] = exists ? -1 : 0;
                        }
                      });
}

inline void translate_subgroup_reduction(device& gpu, translator& code, mlir::Operation* op) {
  auto reduction = mlir::cast<mlir::gpu::SubgroupReduceOp>(op);
  const auto kind = mlir::vector::symbolizeCombiningKind(mlir::gpu::stringifyAllReduceOperation(reduction.getOp()));
  if (!kind || reduction.getClusterSize()) refuse("{}the interpreter does not model this reduction", place_of(op));
  gpu.emit_collective(
      code, 1,
      [combine = combiner(*kind, number_type(reduction.getType())), from = code.slot_of(reduction.getValue()),
       to = code.slot_of(reduction.getResult()), width = code.width_of(reduction.getResult())](std::span<thread> team) {
        for (std::int64_t index = 0; index < width; ++index) {
          lane sum = team.front().runner[from + index];
          for (thread& each : team.subspan(1)) sum = combine(sum, each.runner[from + index]);
          for (thread& each : team) each.runner[to + index] = sum;
        }
      });
}

/// Only its plainest form, in which nothing passes between the lane and the others.
inline void translate_first_lane(translator& code, mlir::Operation* op) {
  if (op->getNumResults() > 0 || op->getNumOperands() > 1)
    refuse("{}the interpreter does not model values that pass into or out of a region of one lane", place_of(op));
  const std::size_t test = code.emit({});
  code.translate(op->getRegion(0).front());
  code.patch(test, [id = code.slot_of(op->getOperand(0)), end = code.next_step()](agent& self) {
    if (self[id] != 0) self.jump(end);
    return true;
  });
}

inline bool is_shared(mlir::Type type) {
  const auto memref = mlir::dyn_cast<mlir::MemRefType>(type);
  const mlir::Attribute space = memref ? memref.getMemorySpace() : nullptr;
  const auto named = mlir::dyn_cast_or_null<mlir::gpu::AddressSpaceAttr>(space);
  const auto numbered = mlir::dyn_cast_or_null<mlir::IntegerAttr>(space);
  return named ? named.getValue() == mlir::gpu::AddressSpace::Workgroup : numbered && numbered.getInt() == 3;
}

/// Returns what points a thread's memref at its workgroup's copy.
inline std::function<void(thread&)> declare_shared_memref(device& gpu, mlir::Value buffer) {
  const auto type = mlir::cast<mlir::MemRefType>(buffer.getType());
  if (!type.hasStaticShape()) refuse("the interpreter models shared memory of a fixed size");
  const lane offset =
      gpu.declare_shared(buffer.getAsOpaquePointer(), bytes_for(type.getShape(), number_type(type).bytes()));
  return [=](thread& own) {
    const std::span<lane> lanes = own.runner.lanes_of(buffer);
    own.runner.bind(buffer, own.home->shared);
    memref_lanes(lanes.data(), type.getRank()).point_at(own.home->shared, offset);
  };
}

inline void add_shared_memory(handler_table& handlers, device& gpu) {
  handlers.addresses->low_window = [&gpu](agent& self, lane address) {
    return gpu.resolve_shared(self.context<thread>(), address);
  };
  handlers.add("llvm.mlir.addressof", [&gpu](translator& code, mlir::Operation* op) {
    auto global = mlir::SymbolTable::lookupNearestSymbolFrom<mlir::LLVM::GlobalOp>(
        op, mlir::cast<mlir::LLVM::AddressOfOp>(op).getGlobalNameAttr());
    if (!global || global.getAddrSpace() != 3)
      refuse("{}the interpreter models globals in shared memory", place_of(op));
    filled_with(device::shared_start + gpu.declare_shared(global, bytes_in_memory(op, global.getType())))(code, op);
  });
  for (const char* name : {"memref.alloc", "memref.alloca"}) {
    handlers.add(name, [&gpu](translator& code, mlir::Operation* op) {
      if (!is_shared(op->getResult(0).getType())) return translate_allocation(code, op);
      code.slot_of(op->getResult(0));
      code.emit([point = declare_shared_memref(gpu, op->getResult(0))](agent& self) {
        point(self.context<thread>());
        return true;
      });
    });
  }
}

inline void add_gpu_ops(handler_table& handlers, device& gpu) {
  add_llvm(handlers);
  add_shared_memory(handlers, gpu);
  for (const char* name : {"thread_id", "block_id", "global_id", "block_dim", "grid_dim", "lane_id", "subgroup_id",
                           "subgroup_size", "num_subgroups"})
    handlers.add(fmt::format("gpu.{}", name), answer(gpu, name));
  handlers.add("gpu.barrier", barrier_of_all(gpu));
  handlers.add("gpu.printf", ignore);
  handlers.add("gpu.warp_execute_on_lane_0", translate_first_lane);
  handlers.add("gpu.subgroup_reduce",
               [&gpu](translator& code, mlir::Operation* op) { translate_subgroup_reduction(gpu, code, op); });
  handlers.add("gpu.shuffle", [&gpu](translator& code, mlir::Operation* op) {
    emit_shuffle(gpu, code, op, mlir::cast<mlir::gpu::ShuffleOp>(op).getMode(), op->getOperand(0), op->getOperand(1));
  });
}

}  // namespace pantile::detail::gpu_model
