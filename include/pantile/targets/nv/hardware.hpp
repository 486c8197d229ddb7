// Hopper's matrix instruction and shared-memory tiles as data. Source: the PTX ISA's chapter on wgmma.
#pragma once

#include <pantile/simt/machine.hpp>

namespace pantile::detail::nv {

inline constexpr int lanes = 32;
inline constexpr int warps_per_group = 4;
inline constexpr int warp_rows = 16;
inline constexpr int widest_panel = 128;
inline constexpr int tile_alignment = 1024;  ///< The widest swizzle repeats every eight rows of 128 bytes.
inline constexpr int copy_alignment = 16;
inline constexpr int longest_box = 256;
inline constexpr int widest_wgmma = 256;

/// A matrix in shared memory as TMA writes it and wgmma reads it: cut along its contiguous dimension into panels of 32,
/// 64 or 128 bytes, whose 16-byte chunks are swizzled so that a column of them touches every bank.
struct shared_tile {
  std::array<int, 2> shape{};
  int contiguous = 1;
  int element_bytes = 2;
  int panel_bytes = widest_panel;

  [[nodiscard]] constexpr int lines() const { return shape.at(1 - contiguous); }
  [[nodiscard]] constexpr int panel_elements() const { return panel_bytes / element_bytes; }
  [[nodiscard]] constexpr int bytes() const {
    return static_cast<int>(round_up(std::int64_t{shape[0]} * shape[1] * element_bytes, tile_alignment));
  }

  [[nodiscard]] constexpr layout arrangement(bool is_swizzled = true) const {
    const swizzle mixing{std::countr_zero<unsigned>(panel_bytes / 16), std::countr_zero<unsigned>(16 / element_bytes),
                         3};
    return layout(2, is_swizzled ? mixing : swizzle{})
        .repeated(axis::address, panel_elements(), contiguous)
        .repeated(axis::address, lines(), 1 - contiguous)
        .repeated(axis::address, shape.at(contiguous) / panel_elements(), contiguous);
  }

  /// As descriptors and copies take it: the hardware applies the swizzle.
  [[nodiscard]] constexpr int byte_offset(const coordinates& element) const {
    return arrangement(false).position(axis::address, element) * element_bytes;
  }

  /// A wgmma matrix descriptor, less the address that goes in its low bits. All fields count 16 bytes.
  [[nodiscard]] constexpr std::uint64_t descriptor(int k_dimension) const {
    const std::uint64_t between_panels = contiguous == k_dimension ? 1 : lines() * panel_bytes / 16;
    const std::uint64_t between_eight_lines = 8 * panel_bytes / 16;
    const std::uint64_t mode = panel_bytes == 128 ? 1 : panel_bytes == 64 ? 2 : 3;
    return mode << 62U | between_eight_lines << 32U | between_panels << 16U;
  }

  constexpr bool operator==(const shared_tile&) const = default;
};

/// 64 rows in registers. Each group of four lanes holds a row, `run` neighbours to a lane, and the row eight below.
constexpr layout by_quads(int run) {
  return layout(2)
      .repeated(axis::slot, run, 1)
      .repeated(axis::lane, 4, 1)
      .repeated(axis::lane, 8, 0)
      .repeated(axis::slot, 2, 0)
      .repeated(axis::slot, 2, 1)
      .repeated(axis::subgroup, warps_per_group, 0);
}

/// Repeating wgmma along its columns gives its wider forms. `a` is its form in registers.
constexpr matrix_instruction instruction(element left, element right) {
  const int bytes = bytes_of(left);
  if (left == element::f16 || left == element::bf16 || (bytes == 1 && bytes_of(right) == 1)) {
    return {bytes == 1 ? "wgmma 64x16x32" : "wgmma 64x16x16", by_quads(4 / bytes),
            shared_tile{{32 / bytes, 16}, 0, bytes, 32}.arrangement(), by_quads(2)};
  }
  const layout result =
      layout(2).repeated(axis::lane, 8, 1).repeated(axis::lane, 4, 0).repeated(axis::subgroup, warps_per_group, 0);
  return {"a multiply-add across 128 lanes", result.projected(2, std::array{0, replicated}),
          result.projected(2, std::array{replicated, 1}), result};
}

/// As `instruction`, with f32 taken as tf32.
constexpr matrix_instruction instruction_with_tf32(element left, element right) {
  if (left != element::f32) return instruction(left, right);
  return {"wgmma 64x16x8", by_quads(1), shared_tile{{8, 16}, 0, 4, 32}.arrangement(), by_quads(2)};
}

constexpr int producer_registers(int warpgroups) { return warpgroups == 3 ? 32 : 40; }

/// What each computing thread can have once the producer's warpgroup has given up all but its few.
constexpr int consumer_registers(int warpgroups) {
  const int at_launch = std::min(512 / (warpgroups + 1) / 8 * 8, 248);
  return std::min(((at_launch * (warpgroups + 1)) - producer_registers(warpgroups)) / warpgroups / 8 * 8, 248);
}

/// ptxas fits each instruction in the registers that a thread has at launch, whatever it is given later. A wgmma takes
/// 26 beside its sums, and 4 more for a left operand.
constexpr int widest_product(int warpgroups) { return 2 * ((512 / (warpgroups + 1) / 8 * 8) - 30); }

constexpr int register_room(int warpgroups) { return 4 * (consumer_registers(warpgroups) - 40); }

inline constexpr simt_machine machine{.unit_name = "warpgroups",
                                      .lanes = lanes,
                                      .subgroups_per_unit = warps_per_group,
                                      .most_units = 2,
                                      .shared_bytes = 227 * 1024,
                                      .shared_is_dynamic = true,
                                      .operands_in_registers = false,
                                      .depth_bytes = widest_panel,
                                      .deepest_bytes = 4 * widest_panel,
                                      .column_step = 16,
                                      .largest_cluster = 4,
                                      .most_chained_units = 3,
                                      .instruction = instruction,
                                      .register_room = register_room,
                                      .widest_product = widest_product,
                                      .core = {.subgroups = 64, .workgroups = 32, .registers = 65536},
                                      .largest_workgroup = 32,
                                      .speed = {.cores = 132,
                                                .multiply_adds = 2048,
                                                .cache_bytes = 48,
                                                .operand_bytes = 100,
                                                .busy_units = 1.1,
                                                .step_cycles = 20,
                                                .tile_cycles = 500,
                                                .cluster_cycles = 1100,
                                                .misaligned_cost = 2.2,
                                                .near_cache_bytes = 8 << 20,
                                                .result_bytes = 32,
                                                .arriving_bytes = 42,
                                                .lane_operations = 110,
                                                .memory_bytes = 13,
                                                .memory_cycles = 1200,
                                                .cache_size = 24 << 20}};

}  // namespace pantile::detail::nv
