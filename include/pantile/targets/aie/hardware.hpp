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
inline constexpr std::int64_t stack_bytes = 2048;
/// XRT's kernel for an NPU takes this many buffers.
inline constexpr std::size_t most_host_buffers = 5;

/// A matmul's tile is a multiple of these, which holds whole instructions and whole shuffles of every type.
inline constexpr std::int64_t matmul_side = 16;
inline constexpr std::int64_t matmul_k = 8;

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
