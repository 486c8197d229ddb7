// How a CPU multiplies: which instruction serves two element types, and the tile of sums that stays in registers.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/layout.hpp>
#include <pantile/runtime/host/processor.hpp>

namespace pantile::detail::cpu {

/// Every instruction takes 32-bit *words*. A word holds `group` neighbours along K, and their products are
/// added to one sum.
struct multiplier {
  std::string_view name;
  int group = 1;
  bool is_floating = false;
  /// vpdpbusd multiplies unsigned bytes by signed ones. If the operands are alike, the left one has its top bit
  /// flipped, which offsets it by 128; the product of that offset is then taken off again.
  bool flips_left = false;
  bool left_is_unsigned = false;
};

constexpr multiplier multiplier_for(const instruction_set& isa, element left, element right, bool may_flip = true) {
  if (is_floating(left)) return {.name = "vfmadd231ps", .is_floating = true};
  const int bytes = std::max(bytes_of(left), bytes_of(right));
  if (bytes == 4) return {.name = "vpmulld"};
  if (bytes == 1 && isa.has_dot_products && (may_flip || left != right))
    return {.name = "vpdpbusd", .group = 4, .flips_left = left == right, .left_is_unsigned = !is_unsigned(right)};
  return {.name = isa.has_dot_products ? "vpdpwssd" : "vpmaddwd", .group = 2};
}

struct register_tile {
  int rows = 1;
  int vectors = 1;
  bool operator==(const register_tile&) const = default;
};

/// Every register tile's rows divide this.
inline constexpr int row_grain = 24;

/// Sums fill three quarters of the registers, which leaves room for a row of the right operand and a broadcast word of
/// the left. Narrow matmuls trade vectors for rows.
constexpr register_tile register_tile_for(const instruction_set& isa, std::int64_t columns = largest_extent) {
  const auto vectors = static_cast<int>(std::min<std::int64_t>(divide_up(columns, isa.lanes), isa.lanes / 4));
  const int sums = isa.is_avx512() ? 24 : 12;
  return {.rows = std::min(sums / vectors, isa.is_avx512() ? 12 : 8), .vectors = vectors};
}

inline constexpr int most_thin_rows = 16;

/// Whether dot products of rows as they lie beat packing: packing the long side costs more than the few rows that use
/// it, and K pays for adding up each register's lanes.
constexpr bool is_thin(std::int64_t rows, std::int64_t columns, std::int64_t k) {
  return std::min(rows, columns) <= most_thin_rows && k >= 16 * std::min(rows, columns);
}

/// One step of the register tile along K.
constexpr matrix_instruction instruction(const instruction_set& isa, const multiplier& unit, register_tile shape) {
  const layout across = layout(2).repeated(axis::lane, isa.lanes, 1);
  const layout broadcast = layout(2).repeated(axis::lane, isa.lanes, replicated);
  return {unit.name, broadcast.repeated(axis::slot, unit.group, 1).repeated(axis::slot, shape.rows, 0),
          across.repeated(axis::slot, unit.group, 0).repeated(axis::slot, shape.vectors, 1),
          across.repeated(axis::slot, shape.vectors, 1).repeated(axis::slot, shape.rows, 0)};
}

}  // namespace pantile::detail::cpu
