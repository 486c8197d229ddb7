// What a design takes of a tile's data memory and program memory.
#pragma once

#include <pantile/core/extents.hpp>
#include <pantile/targets/aie/design.hpp>
#include <pantile/targets/aie/limits.hpp>
#include <pantile/targets/aie/routines.hpp>

namespace pantile::detail::aie {

inline const tile_limits& limits_of(const design_tile& tile) {
  return tile.kind() == tile_kind::shim     ? shim_limits
         : tile.kind() == tile_kind::memory ? memory_tile_limits
                                            : core_limits;
}

struct allocation {
  std::string name;
  std::int64_t bytes = 0;  ///< Of one object.
  std::int64_t depth = 1;
  bool is_fixed = false;

  [[nodiscard]] std::int64_t total() const { return depth * round_up(bytes, buffer_alignment); }
};

/// Visits the ops of a core, and those of the functions that it calls.
inline void for_each_op_of_program(core_op core, llvm::function_ref<void(mlir::Operation*)> visit) {
  core->walk(visit);
  for (mlir::Operation* function : functions_called_by(core)) function->walk(visit);
}

inline std::int64_t register_bytes(mlir::Value value) {
  const auto vector = mlir::dyn_cast<mlir::VectorType>(value.getType());
  return vector && vector.getElementType().isIntOrFloat() ? std::max(bytes_in(vector), word) : word;
}

/// Vector constants whose lanes differ lie in the core's data memory.
inline std::int64_t static_data_bytes(core_op core) {
  llvm::DenseSet<mlir::Attribute> tables;
  std::int64_t bytes = 0;
  for_each_op_of_program(core, [&](mlir::Operation* op) {
    mlir::DenseElementsAttr lanes;
    if (mlir::matchPattern(op, mlir::m_Constant(&lanes)) && !lanes.isSplat() && tables.insert(lanes).second)
      bytes += round_up(register_bytes(op->getResult(0)), buffer_alignment);
  });
  return bytes;
}

/// The stack that a block needs if every value that is alive at once is spilled. Constants are made again.
inline std::int64_t frame_bytes(mlir::Block& block) {
  constexpr std::int64_t saved_at_a_call = 64;
  llvm::DenseMap<mlir::Operation*, std::int64_t> freed_after;
  std::int64_t alive = 0;
  const auto define = [&](mlir::ValueRange values) {
    for (const mlir::Value each : values) {
      if (each.use_empty() || mlir::matchPattern(each, mlir::m_Constant())) continue;
      mlir::Operation* last = &block.front();
      for (mlir::Operation* user : each.getUsers()) {
        user = block.findAncestorOpInBlock(*user);
        if (user != nullptr && last->isBeforeInBlock(user)) last = user;
      }
      alive += register_bytes(each);
      freed_after[last] += register_bytes(each);
    }
  };
  define(block.getArguments());
  std::int64_t most = alive;
  for (mlir::Operation& op : block) {
    for (mlir::Region& region : op.getRegions()) {
      for (mlir::Block& inner : region) most = std::max(most, alive + frame_bytes(inner));
    }
    auto callee = mlir::isa<mlir::func::CallOp>(op) ? callee_of(mlir::cast<mlir::func::CallOp>(op)) : nullptr;
    if (callee && !callee.isExternal()) most = std::max(most, alive + saved_at_a_call + frame_bytes(callee.front()));
    alive -= freed_after.lookup(&op);
    define(op.getResults());
    most = std::max(most, alive);
  }
  return most;
}

/// With mlir-aie's default left over, for the start-up code and the library calls of scalar floats.
inline std::int64_t stack_size_for(mlir::func::FuncOp function) {
  return default_stack_bytes + round_up(frame_bytes(function.front()), buffer_alignment);
}

inline std::vector<allocation> allocations_on(const design& whole, int number) {
  design_tile tile = whole.tiles[number];
  std::vector<allocation> found;
  if (tile.core) found.push_back({"stack", tile.core.integer("stack_size", default_stack_bytes), 1, true});
  if (const std::int64_t bytes = tile.core ? static_data_bytes(tile.core) : 0; bytes > 0)
    found.push_back({"static data", bytes, 1, true});
  for (const pool& each : whole.pools) {
    if (each.tile == number) found.push_back({each.name, each.cuts.back(), each.depth});
  }
  for (buffer_op buffer : tile.buffers)
    found.push_back(
        {buffer.text("sym_name").empty() ? "a buffer" : buffer.text("sym_name"), bytes_in(buffer.memory().getType())});
  return found;
}

/// A rough figure: ops take 2 to 6 bytes each, and more with the padding of their bundles. A loop that touches a FIFO
/// is unrolled once for each of a pair of buffers, but the functions that it calls are not.
inline std::int64_t estimated_code_bytes(core_op core) {
  constexpr std::int64_t start_up = 1024;
  constexpr std::int64_t per_op = 6;
  std::int64_t bytes = start_up;
  for_each_op_of_program(core, [&](mlir::Operation* op) {
    const bool is_offset =
        mlir::isa<mlir::arith::AddIOp>(op) && op->getResult(0).getType().isIndex() && constant_in(op->getOperand(1));
    if (is_offset ||
        mlir::isa<mlir::arith::ConstantOp, mlir::arith::BitcastOp, mlir::vector::ShapeCastOp, mlir::memref::ViewOp>(op))
      return;
    bytes += per_op * (mlir::isa<mlir::vector::FromElementsOp>(op) ? op->getNumOperands() : 1) *
             (core->isAncestor(op) ? 2 : 1);
  });
  return bytes;
}

}  // namespace pantile::detail::aie
