// What the shared planner and passes need to know of a GPU, and the plan that they follow for one kernel.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/layout.hpp>
#include <pantile/core/plan_reasons.hpp>
#include <pantile/transforms/kernel_summary.hpp>

#include <bit>
#include <numeric>

namespace pantile::detail {

/// How many workgroups work together along each dimension of a product. Neighbours along the rows or columns share
/// their loads; those along the depth each sum a part of it. A workgroup's rank counts in this order.
struct cluster_shape {
  int rows = 1;
  int columns = 1;
  int depth = 1;

  [[nodiscard]] constexpr int sharing() const { return rows * columns; }
  [[nodiscard]] constexpr int size() const { return rows * columns * depth; }
};

/// A *unit* issues one matrix instruction: a subgroup on Xe, four warps on Hopper.
struct kernel_plan {
  extents tile;
  extents split;  ///< Units along each dimension of the products. The first varies slowest.
  int subgroups = 1;
  int vector_width = 1;    ///< Neighbouring elements per lane, in tiles that no product lays out.
  int register_bytes = 0;  ///< An estimate, per lane, of what the products keep alive.
  int overflow_bytes = 0;  ///< By how much that may spill. Such a plan is the last resort.
  std::string rows;  ///< The main product's dimensions, where both are parallel. Chained products need only the rows.
  std::string columns;
  std::string depth;
  cluster_shape cluster;
  /// With no product, `tile` lists the most contiguous dimension first, and this many of its dimensions are contiguous
  /// in some tensor. With 0, each tile is taken to lie in the order of its own axes.
  int contiguous = 0;
  /// If it is not empty, the product's rows run through several dimensions, outermost first, which have these tile
  /// sizes. In `tile` the last of them then has the product of those sizes, and the others 1.
  extents stack{};
  /// The last tile along the rows moves back to end at the edge, since a copy engine is slow to make up rows.
  bool overlaps_last_tile = false;
  int workgroups = 1;    ///< With no product, how many of a cluster divide the `subgroups` among them.
  cost_estimate cost{};  ///< For the trace. It is no part of the IR.
};

struct simt_machine {
  std::string_view unit_name;  ///< As schedules call them.
  int lanes = 1;
  int subgroups_per_unit = 1;
  int most_units = 1;
  int shared_bytes = 0;
  bool shared_is_dynamic = false;
  bool operands_in_registers = true;  ///< Otherwise matrix instructions read them from shared memory.
  int depth_bytes = 64;               ///< The default tile along a product's depth.
  int deepest_bytes = 64;             ///< The largest that is tried.
  int column_step = 0;                ///< Widths are tried in steps of this, if it is set, as well as powers of two.
  int largest_cluster = 1;
  bool multiplies_float8 = false;
  int most_chained_units = 0;  ///< For products that feed each other, if the left operand may be in registers.
  /// Whether an instruction can read one lane's register at no cost. A reduction then leaves each lane its own result.
  bool reads_any_lane = false;
  /// The instruction for two element types; one of depth 1 stands for plain multiply-adds.
  matrix_instruction (*instruction)(element left, element right) = nullptr;
  /// Register bytes per lane that products may fill.
  int (*register_room)(int units) = nullptr;
  /// Columns of one unit's share of a product, where the matrix instruction takes them all at once.
  int (*widest_product)(int units) = nullptr;

  /// What one core holds at once.
  struct capacities {
    int subgroups = 1;
    int workgroups = 1;
    int registers = 1;  ///< Of 4 bytes.
  } core;
  int largest_workgroup = 1;  ///< In subgroups.

  /// Rough rates, per core and cycle, that serve only to rank tile sizes.
  struct rates {
    int cores = 1;
    double multiply_adds = 1;  ///< Of 16-bit operands.
    double cache_bytes = 1;    ///< From the cache that cores share.
    double operand_bytes = 1;  ///< Into the matrix units.
    double busy_units = 1;     ///< How many units it takes to reach the first rate.
    double step_cycles = 0;
    double further_message_cycles = 0;  ///< For each unit, to copy the addresses for each `depth_bytes` past the first.
    double tile_cycles = 0;
    double cluster_cycles = 0;
    double misaligned_cost = 1;    ///< Of fetching rows that straddle cache lines.
    double transposed_cost = 1;    ///< Of feeding a right operand whose rows run along the depth.
    double prepared_elements = 1;  ///< Of an operand in registers, that lanes must move or widen once.
    double near_cache_bytes = 0;   ///< Operands this small are fetched faster.
    double result_bytes = 1;       ///< Through the epilogue.
    double arriving_bytes = 1;     ///< Into one core from memory, even if a cluster shares their fetch.
    double lane_operations = 0;    ///< Plain instructions, counted for each lane. It is 0 if it was never measured.
    double memory_bytes = 1;       ///< From the device's memory.
    double memory_cycles = 0;      ///< How long a load from there takes.
    double cache_size = 0;         ///< The bytes that the shared cache reliably keeps.
  } speed;
};

/// A matrix unit keeps fewer bits of a sum of 8-bit floats than f32 has, so it is given no more terms than this.
inline constexpr int deepest_float8_sum = 128;

constexpr bool is_multiply_add(const matrix_instruction& instruction) { return instruction.depth() == 1; }

/// Repeats an instruction over a whole product: in registers within a unit, then over units.
inline matrix_instruction tile_instruction(const matrix_instruction& one, const kernel_plan& plan,
                                           std::string_view rows, std::string_view columns, std::string_view depth) {
  const auto per_unit = [&](std::string_view name) {
    return plan.tile.find(name).value_or(1) / plan.split.find(name).value_or(1);
  };
  const auto down = static_cast<int>(per_unit(rows) / one.rows());
  const auto across = static_cast<int>(per_unit(columns) / one.columns());
  const auto deep = static_cast<int>(plan.tile.find(depth).value_or(1) / one.depth());
  matrix_instruction all{one.name, one.a.repeated(axis::slot, deep, 1).repeated(axis::slot, down, 0),
                         one.b.repeated(axis::slot, deep, 0).repeated(axis::slot, across, 1),
                         one.c.repeated(axis::slot, across, 1).repeated(axis::slot, down, 0)};
  for (const auto* entry = plan.split.end(); entry-- != plan.split.begin();) {
    const auto units = static_cast<int>(entry->size);
    const bool is_rows = entry->name() == rows;
    const bool is_columns = entry->name() == columns;
    all.a = all.a.repeated(axis::subgroup, units, is_rows ? 0 : replicated);
    all.b = all.b.repeated(axis::subgroup, units, is_columns ? 1 : replicated);
    all.c = all.c.repeated(axis::subgroup, units, is_rows ? 0 : is_columns ? 1 : replicated);
  }
  return all;
}

inline layout row_major_layout(std::span<const std::int64_t> shape) {
  layout result(static_cast<int>(shape.size()));
  for (int dimension = result.rank(); dimension-- > 0;) {
    result = result.repeated(axis::address, static_cast<int>(shape[dimension]), dimension);
  }
  return result;
}

}  // namespace pantile::detail
