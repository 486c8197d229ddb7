// The two arrays as the compiler sees them: their sizes, their matrix instructions, and rough rates for ranking plans.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/layout.hpp>

#include <optional>

namespace pantile::detail::aie {

inline constexpr int core_rows = 4;
inline constexpr int first_core_row = 2;
inline constexpr int vector_lanes = 16;
inline constexpr int register_bits = 512;
/// What a plan leaves free on each core. The stack is sized once there is code, and the linker needs the rest in one
/// run for static data.
inline constexpr std::int64_t reserved_bytes = 4096;
/// XRT's kernel for an NPU takes this many buffers.
inline constexpr std::size_t most_host_buffers = 16;

/// A matmul's tile is a multiple of this on each side and along K, which holds whole instructions of every type.
inline constexpr std::int64_t matmul_granule = 8;
/// A loop along K of at most so many instructions is unrolled, so that moving one block's sums overlaps the next block.
inline constexpr std::int64_t most_unrolled_steps = 8;

/// Each run of consecutive DRAM addresses costs as much as so many more bytes.
inline constexpr double bytes_per_run = 64;

/// What is reused has one buffer: a DMA repeats a lone descriptor by itself, and would need a copy of each of two for
/// every repeat.
inline int memory_tile_depth(std::int64_t reuse) { return reuse > 1 ? 1 : 2; }

struct instruction {
  int rows = 1;
  int k = 1;
  int columns = 1;
  int per_cycle = 1;  ///< Multiply-adds.
};

struct machine {
  bool is_npu2 = false;
  bool uses_bfp16 = false;

  [[nodiscard]] std::string_view name() const { return is_npu2 ? "npu2" : "npu1"; }
  [[nodiscard]] int columns() const { return is_npu2 ? 8 : 4; }
  [[nodiscard]] double channel_bytes_per_cycle() const { return is_npu2 ? 8 : 4; }
  [[nodiscard]] double dram_bytes_per_cycle() const { return is_npu2 ? 28 : 15; }

  /// For two operands of one width. i8 stands for u8 too.
  [[nodiscard]] std::optional<instruction> instruction_for(element type) const {
    switch (type) {
      case element::bf16: return uses_bfp16 ? instruction{8, 8, 8, 512} : instruction{4, 8, 4, is_npu2 ? 32 : 128};
      case element::i8:
      case element::u8: return is_npu2 ? instruction{8, 8, 8, 512} : instruction{4, 8, 8, 256};
      case element::i16: return is_npu2 ? instruction{8, 2, 8, 128} : instruction{4, 2, 8, 64};
      default: return std::nullopt;
    }
  }
};

/// Each operand is one row-major vector, in the registers of one core.
inline matrix_instruction layouts_of(const instruction& one, std::string_view name) {
  const auto matrix = [](int rows, int columns) {
    return layout(2).repeated(axis::slot, columns, 1).repeated(axis::slot, rows, 0);
  };
  return {name, matrix(one.rows, one.k), matrix(one.k, one.columns), matrix(one.rows, one.columns)};
}

}  // namespace pantile::detail::aie
