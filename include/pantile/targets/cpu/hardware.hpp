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
  bool is_amx = false;  ///< It multiplies tiles of 16 rows by 16 words.
};

inline constexpr int amx_rows = 16;
inline constexpr multiplier f32_multiplier{.name = "vfmadd231ps", .is_floating = true};

/// Dot products of rows, which are not `is_packed`, can neither use AMX nor take an offset off again.
constexpr multiplier multiplier_for(const instruction_set& isa, element left, element right, bool is_packed = true) {
  const bool has_amx = isa.has_amx && is_packed;
  // Where there is AMX, vdpbf16ps is slower than two multiply-adds of f32.
  if (left == element::bf16 && isa.has_bf16 && has_amx == isa.has_amx)
    return {.name = has_amx ? "tdpbf16ps" : "vdpbf16ps", .group = 2, .is_floating = true, .is_amx = has_amx};
  if (is_floating(left)) return f32_multiplier;
  const int bytes = std::max(bytes_of(left), bytes_of(right));
  if (bytes == 4) return {.name = "vpmulld"};
  if (bytes == 1 && has_amx) {
    constexpr std::array<std::string_view, 4> by_signs{"tdpbssd", "tdpbsud", "tdpbusd", "tdpbuud"};
    return {
        .name = by_signs.at((is_unsigned(left) ? 2 : 0) + (is_unsigned(right) ? 1 : 0)), .group = 4, .is_amx = true};
  }
  if (bytes == 1 && isa.has_dot_products && (is_packed || left != right))
    return {.name = "vpdpbusd", .group = 4, .flips_left = left == right, .left_is_unsigned = !is_unsigned(right)};
  return {.name = isa.has_dot_products ? "vpdpwssd" : "vpmaddwd", .group = 2};
}

struct register_tile {
  int rows = 1;
  int vectors = 1;
  bool operator==(const register_tile&) const = default;
};

/// The rows of each of the instruction's register tiles divide this.
constexpr int row_grain(const multiplier& unit) { return unit.is_amx ? 2 * amx_rows : 24; }

/// Sums fill three quarters of the registers, which leaves room for a row of the right operand and a broadcast word of
/// the left. Narrow matmuls trade vectors for rows. AMX has four tiles of sums, and two for each operand.
constexpr register_tile register_tile_for(const instruction_set& isa, const multiplier& unit,
                                          std::int64_t columns = largest_extent) {
  if (unit.is_amx) return {.rows = 2 * amx_rows, .vectors = columns > isa.lanes ? 2 : 1};
  const auto vectors = static_cast<int>(std::min<std::int64_t>(divide_up(columns, isa.lanes), isa.lanes / 4));
  const int sums = isa.is_avx512() ? 24 : 12;
  return {.rows = std::min(sums / vectors, isa.is_avx512() ? 12 : 8), .vectors = vectors};
}

inline constexpr int most_thin_rows = 16;

/// With more rows than this, the instruction for packed operands pays for their packing.
constexpr int thin_limit(const multiplier& packed) { return packed.is_amx ? 4 : most_thin_rows; }

/// Whether dot products of rows as they lie beat packing: packing the long side costs more than the few rows that use
/// it, and K pays for adding up each register's lanes.
constexpr bool is_thin(const multiplier& packed, std::int64_t rows, std::int64_t columns, std::int64_t k) {
  return std::min(rows, columns) <= thin_limit(packed) && k >= 16 * std::min(rows, columns);
}

/// One step of the register tile along K. For AMX a lane is a word of a tile's row, and the rows of one tile after
/// another count as registers.
constexpr matrix_instruction instruction(const instruction_set& isa, const multiplier& unit, register_tile shape) {
  const layout across = layout(2).repeated(axis::lane, isa.lanes, 1);
  if (unit.is_amx) {
    const layout word = layout(2).repeated(axis::slot, unit.group, 1);
    return {unit.name, word.repeated(axis::lane, isa.lanes, 1).repeated(axis::slot, shape.rows, 0),
            across.repeated(axis::slot, unit.group * amx_rows, 0).repeated(axis::slot, shape.vectors, 1),
            across.repeated(axis::slot, amx_rows, 0)
                .repeated(axis::slot, shape.vectors, 1)
                .repeated(axis::slot, shape.rows / amx_rows, 0)};
  }
  const layout broadcast = layout(2).repeated(axis::lane, isa.lanes, replicated);
  return {unit.name, broadcast.repeated(axis::slot, unit.group, 1).repeated(axis::slot, shape.rows, 0),
          across.repeated(axis::slot, unit.group, 0).repeated(axis::slot, shape.vectors, 1),
          across.repeated(axis::slot, shape.vectors, 1).repeated(axis::slot, shape.rows, 0)};
}

}  // namespace pantile::detail::cpu
