// What the shared planner and passes need to know of a GPU, and the plan that they follow for one kernel.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/layout.hpp>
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
  std::string rows;        ///< The main product's dimensions, where both are parallel.
  std::string columns;
  std::string depth;
  cluster_shape cluster;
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
  /// The instruction for two element types; one of depth 1 stands for plain multiply-adds.
  matrix_instruction (*instruction)(element left, element right) = nullptr;
  /// Register bytes per lane that products may fill.
  int (*register_room)(int units) = nullptr;

  /// Rough rates, per core and cycle, that serve only to rank tile sizes.
  struct rates {
    int cores = 1;
    double multiply_adds = 1;  ///< Of 16-bit operands.
    double cache_bytes = 1;    ///< From the cache that cores share.
    double operand_bytes = 1;  ///< Into the matrix units.
    double busy_units = 1;     ///< How many units it takes to reach the first rate.
    double step_cycles = 0;
    double tile_cycles = 0;
    double cluster_cycles = 0;
    double misaligned_cost = 1;   ///< Of fetching rows that straddle cache lines.
    double transposed_cost = 1;   ///< Of feeding a right operand whose rows run along the depth.
    double near_cache_bytes = 0;  ///< Operands this small are fetched faster.
    double result_bytes = 1;      ///< Through the epilogue.
  } speed;
};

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

/// The layout of a tile that no product constrains. Lanes start along the innermost dimension, for coalescing, and
/// subgroups along the outermost, so that a row is reduced within one of them where it can be.
inline layout spread_layout(std::span<const std::int64_t> shape, const kernel_plan& plan, int lanes) {
  const int rank = static_cast<int>(shape.size());
  std::vector<int> left(shape.begin(), shape.end());
  const auto take = [&](int dimension, int& wanted) {
    const int share = std::gcd(left[dimension], wanted);
    left[dimension] /= share;
    wanted /= share;
    return share;
  };
  const int elements = std::reduce(left.begin(), left.end(), 1, std::multiplies());
  int width = std::min<int>(plan.vector_width, std::bit_floor<unsigned>(std::max(elements / lanes, 1)));
  layout result = layout(rank).repeated(axis::slot, take(rank - 1, width), rank - 1);
  for (int dimension = rank; dimension-- > 0;) result = result.repeated(axis::lane, take(dimension, lanes), dimension);
  result = result.repeated(axis::lane, lanes, replicated);
  int subgroups = plan.subgroups;
  std::vector<int> shares(rank);
  for (int dimension = 0; dimension < rank; ++dimension) shares[dimension] = take(dimension, subgroups);
  for (int dimension = rank; dimension-- > 0;) {
    result =
        result.repeated(axis::slot, left[dimension], dimension).repeated(axis::subgroup, shares[dimension], dimension);
  }
  return result.repeated(axis::subgroup, subgroups, replicated);
}

inline layout row_major_layout(std::span<const std::int64_t> shape) {
  layout result(static_cast<int>(shape.size()));
  for (int dimension = result.rank(); dimension-- > 0;) {
    result = result.repeated(axis::address, static_cast<int>(shape[dimension]), dimension);
  }
  return result;
}

}  // namespace pantile::detail
