// Xe's matrix instruction and 2D block messages as data. Sources: the OpenCL extensions
// cl_intel_subgroup_matrix_multiply_accumulate 1.0.0 and cl_intel_subgroup_2d_block_io 1.1.0.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/simt/machine.hpp>

#include <algorithm>
#include <optional>

namespace pantile::detail::xe {

inline constexpr int lanes = 16;
inline constexpr int local_memory_bytes = 128 * 1024;
inline constexpr int dpas_depth_bits = 256;
inline constexpr int surface_alignment = 64;
inline constexpr int pitch_alignment = 16;
inline constexpr int narrowest_surface = 64;
inline constexpr std::int64_t largest_surface = 1 << 24;  ///< Rows, and bytes in a row.

/// Lane l holds column l of every row.
constexpr layout by_columns(int rows) { return layout(2).with(axis::lane, lanes, 1, 1).with(axis::slot, rows, 0, 1); }

/// Lane l holds columns 2l and 2l + 1 of every row.
constexpr layout by_column_pairs(int rows) {
  return layout(2).with(axis::lane, lanes, 1, 2).with(axis::slot, 2, 1, 1).with(axis::slot, rows, 0, 1);
}

/// Eight columns: the lower half of the lanes holds the even rows, and the upper half the odd ones.
constexpr layout by_row_pairs(int rows) {
  return layout(2).with(axis::lane, 8, 1, 1).with(axis::lane, 2, 0, 1).with(axis::slot, rows / 2, 0, 2);
}

constexpr matrix_instruction instruction(element left, element right) {
  if (left == element::f16 || left == element::bf16)
    return {"DPAS 8x16x16", by_columns(8), by_columns(16), by_columns(8)};
  if (bytes_of(left) == 1 && bytes_of(right) == 1)
    return {"DPAS 8x16x32", by_column_pairs(8), by_columns(32), by_columns(8)};
  return {"a multiply-add across 16 lanes", layout(2).with(axis::lane, lanes, replicated, 0), by_columns(1),
          by_columns(1)};
}

/// As `instruction`, with f32 taken as tf32.
constexpr matrix_instruction instruction_with_tf32(element left, element right) {
  if (left != element::f32) return instruction(left, right);
  return {"DPAS 8x16x8", by_row_pairs(8), by_columns(8), by_columns(8)};
}

constexpr int most_subgroups(int registers) { return registers == 256 ? 32 : 64; }

/// What one lane of a gather or scatter can move: a byte, a word, or a vector of dwords or of qwords.
constexpr bool is_legal_chunk(std::int64_t bits, int element_bits) {
  const int unit = element_bits == 64 ? 64 : 32;
  return bits == 8 || bits == 16 || (bits > 0 && bits % unit == 0 && (bits / unit <= 4 || bits / unit == 8));
}

/// A lane has 1 KiB of the 256-register file, which 32 subgroups can have, and half that of the smaller one.
constexpr int register_room(int subgroups) { return subgroups <= 32 ? 896 : 384; }

constexpr simt_machine machine(bool is_pvc) {
  return {.unit_name = "subgroups",
          .lanes = lanes,
          .subgroups_per_unit = 1,
          .most_units = 32,
          .shared_bytes = local_memory_bytes,
          .shared_is_dynamic = false,
          .operands_in_registers = true,
          .depth_bytes = 64,
          .deepest_bytes = 256,
          .most_chained_units = 16,
          .reads_any_lane = true,
          .instruction = instruction,
          .register_room = register_room,
          .speed = {.cores = is_pvc ? 64 : 20,
                    .multiply_adds = is_pvc ? 2048.0 : 1024.0,
                    .cache_bytes = is_pvc ? 32.0 : 16.0,
                    .operand_bytes = 256,
                    .busy_units = 16,
                    .step_cycles = 150,
                    .further_message_cycles = is_pvc ? 8.0 : 0.0,
                    .tile_cycles = 1000,
                    .transposed_cost = 2,
                    .prepared_elements = 32,
                    .result_bytes = 16}};
}

enum class block_kind : std::uint8_t { load, packed_load, transposed_load, store, prefetch };

constexpr std::string_view name_of(block_kind kind) {
  constexpr std::array<std::string_view, 5> names{"load", "packed load", "transposed load", "store", "prefetch"};
  return names.at(static_cast<std::size_t>(kind));
}

/// Rows and counts are the powers of two in their ranges.
struct block_rule {
  block_kind kind;
  int bits;
  int columns;
  int least_rows;
  int most_rows;
  int least_count;
  int most_count;

  /// A prefetch also takes the shapes of a load.
  [[nodiscard]] constexpr bool covers(block_kind wanted, int element_bits) const {
    return bits == element_bits && (kind == wanted || (wanted == block_kind::prefetch && kind == block_kind::load));
  }
};

inline constexpr auto block_rules = std::to_array<block_rule>({
    {block_kind::load, 8, 32, 1, 32, 1, 2},
    {block_kind::load, 8, 16, 8, 32, 4, 4},
    {block_kind::load, 16, 16, 1, 32, 1, 2},
    {block_kind::load, 32, 16, 1, 32, 1, 1},
    {block_kind::load, 32, 8, 1, 32, 1, 2},
    {block_kind::packed_load, 8, 16, 32, 32, 1, 4},
    {block_kind::packed_load, 16, 16, 16, 32, 1, 2},
    {block_kind::transposed_load, 32, 8, 16, 32, 1, 1},
    {block_kind::store, 8, 32, 1, 8, 1, 1},
    {block_kind::store, 8, 16, 1, 8, 1, 1},
    {block_kind::store, 16, 16, 1, 8, 1, 1},
    {block_kind::store, 32, 16, 1, 8, 1, 1},
    {block_kind::prefetch, 8, 16, 32, 32, 1, 2},
});

constexpr bool is_legal_block(block_kind kind, int bits, std::int64_t rows, std::int64_t columns, std::int64_t count) {
  const auto is_power_in = [](std::int64_t value, int least, int most) {
    return value >= least && value <= most && (value & (value - 1)) == 0;
  };
  return std::ranges::any_of(block_rules, [&](const block_rule& rule) {
    return rule.covers(kind, bits) && rule.columns == columns && is_power_in(rows, rule.least_rows, rule.most_rows) &&
           is_power_in(count, rule.least_count, rule.most_count);
  });
}

inline std::string legal_blocks(block_kind kind, int bits) {
  const auto range = [](int least, int most) {
    return least == most ? std::to_string(most) : fmt::format("{} to {}", least, most);
  };
  std::vector<std::string> shapes;
  for (const block_rule& rule : block_rules) {
    if (rule.covers(kind, bits))
      shapes.push_back(fmt::format("{} blocks of {} rows by {}", range(rule.least_count, rule.most_count),
                                   range(rule.least_rows, rule.most_rows), rule.columns));
  }
  if (shapes.empty())
    return kind == block_kind::transposed_load ? "it takes 32-bit elements, so load them as i32 and bitcast"
                                               : "it takes none of that size";
  return "it takes " + join(shapes, ", or ") + ", in powers of two";
}

/// What the compiler wants a block for.
enum class block_use : std::uint8_t { load, packed_load, store, prefetch };

/// One message moves `count` blocks of `rows` by `columns`, side by side.
struct block_message {
  int rows = 0;
  int columns = 0;
  int count = 1;
  bool is_packed = false;      ///< VNNI: a dword holds consecutive rows. That changes no element's lane or order.
  bool is_transposed = false;  ///< Lane l gets row l. The hardware moves dwords, whatever the element.
  /// Lane l gets rows 2l and 2l + 1, from two transposed messages: one for the even rows, and one for the odd.
  bool takes_row_pairs = false;

  [[nodiscard]] constexpr layout arrangement() const {
    if (takes_row_pairs)
      return layout(2).with(axis::lane, lanes, 0, 2).with(axis::slot, columns, 1, 1).with(axis::slot, 2, 0, 1);
    if (is_transposed) return layout(2).with(axis::lane, lanes, 0, 1).with(axis::slot, columns, 1, 1);
    return (columns == lanes  ? by_columns(rows)
            : columns > lanes ? by_column_pairs(rows)
                              : by_row_pairs(rows))
        .repeated(axis::slot, count, 1);
  }
};

/// The messages that serve a use, largest first.
inline std::vector<block_message> block_messages(block_use use, int element_bytes) {
  const bool is_load = use == block_use::load || use == block_use::packed_load;
  const block_kind plain = is_load                   ? block_kind::load
                           : use == block_use::store ? block_kind::store
                                                     : block_kind::prefetch;
  const auto allows = [&](block_kind kind, const block_message& message) {
    return is_legal_block(kind, 8 * element_bytes, message.rows, message.columns, message.count);
  };
  std::vector<block_message> legal;
  for (int rows = 32; rows >= 2; rows /= 2) {
    for (const int columns : {32, 16, 8}) {
      for (const int count : {4, 2, 1}) {
        block_message message{rows, columns, count};
        // Bytes in 16 columns are always loaded packed, which changes nothing but their type.
        const bool is_narrow = element_bytes == 1 && columns == lanes;
        message.is_packed =
            is_load && (use == block_use::packed_load || is_narrow) && allows(block_kind::packed_load, message);
        // A lane's part must be a vector, and SPIR-V has none of one element.
        const bool is_plain =
            allows(plain, message) && rows * columns > lanes && (!is_narrow || use == block_use::store);
        if (message.is_packed || is_plain) legal.push_back(message);
      }
    }
  }
  // Of a transposed block of 32 rows, the specification gives lane l rows 2l and 2l + 1. Intel's compiler passes on the
  // hardware's registers as they are, so that message is not used.
  if (is_load) legal.push_back({.rows = 16, .columns = 32 / element_bytes, .is_transposed = true});
  if (is_load && element_bytes == 1)
    legal.push_back({.rows = 16, .columns = 32, .is_transposed = true, .takes_row_pairs = true});
  return legal;
}

/// The largest message that tiles one subgroup's part of a matrix and puts each element in the lane that owns it.
inline std::optional<block_message> fitting_message(const layout& part, block_use use, int element_bytes) {
  for (const block_message& message : block_messages(use, element_bytes)) {
    const layout one = message.arrangement();
    if (one.same_owners(part) && part.extent(0) % one.extent(0) == 0 && part.extent(1) % one.extent(1) == 0)
      return message;
  }
  return std::nullopt;
}

}  // namespace pantile::detail::xe
