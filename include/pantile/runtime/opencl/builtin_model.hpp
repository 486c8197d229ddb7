// Xe's block and matrix builtins in OpenCL C, so that a CPU device can run the very SPIR-V that a GPU would. It is
// written from Intel's extension specifications, and shares nothing with the compiler or the emulator.
#pragma once

#include <pantile/core/text.hpp>

#include <array>
#include <cstring>
#include <set>

namespace pantile::detail::opencl {

inline constexpr std::string_view model_preamble = R"(
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define SURFACE global void* base, int width, int height, int pitch, int2 corner
#define LANE ((int)get_sub_group_local_id())
#define INSIDE(T, row, column) \
  (corner.y + (row) >= 0 && corner.y + (row) < height && corner.x + (column) >= 0 && \
   corner.x + (column) < width / (int)sizeof(T))
#define AT(T, row, column) ((global T*)((global char*)base + (long)(corner.y + (row)) * pitch))[corner.x + (column)]

// A lane's elements, in order. The 16 lanes cover a row in runs of neighbours, or several short rows at once.
#define EACH_ELEMENT(ROWS, COLUMNS, COUNT, ACTION) \
  const int run = COLUMNS > 16 ? COLUMNS / 16 : 1, rows_at_once = COLUMNS < 16 ? 16 / COLUMNS : 1; \
  int slot = 0; \
  for (int block = 0; block < COUNT; ++block) \
    for (int row = LANE * run / COLUMNS; row < ROWS; row += rows_at_once) \
      for (int within = 0; within < run; ++within, ++slot) { \
        const int column = block * COLUMNS + LANE * run % COLUMNS + within; \
        ACTION; \
      }
#define BLOCK_read(NAME, T, ROWS, COLUMNS, COUNT) \
  void NAME(SURFACE, private T* own) { \
    EACH_ELEMENT(ROWS, COLUMNS, COUNT, own[slot] = INSIDE(T, row, column) ? AT(T, row, column) : 0) \
  }
// Packing rows into dwords leaves a lane's column in order.
#define BLOCK_read_transform BLOCK_read
#define BLOCK_write(NAME, T, ROWS, COLUMNS, COUNT) \
  void NAME(SURFACE, private T* own) { \
    EACH_ELEMENT(ROWS, COLUMNS, COUNT, if (INSIDE(T, row, column)) AT(T, row, column) = own[slot]) \
  }
#define BLOCK_read_transpose(NAME, T, ROWS, COLUMNS, COUNT) \
  void NAME(SURFACE, private T* own) { \
    for (int column = 0; column < COLUMNS; ++column) \
      for (int row = LANE * (ROWS / 16); row < (LANE + 1) * (ROWS / 16); ++row) \
        *own++ = INSIDE(T, row, column) ? AT(T, row, column) : 0; \
  }
#define BLOCK_prefetch(NAME, T, ROWS, COLUMNS, COUNT) void NAME(SURFACE) {}

// Part `part` of a dword.
#define PART_f16(word, part) ((float)as_half((ushort)((word) >> 16 * (part))))
#define PART_bf16(word, part) as_float((uint)(word) >> 16 * (part) << 16)
#define PART_i8(word, part) ((int)(char)((word) >> 8 * (part)))
#define PART_u8(word, part) ((int)(uchar)((word) >> 8 * (part)))

// Each lane has 16 bits of every row of A, and its own column of B.
#define MATRIX(NAME, SUM, LEFT, RIGHT, DEPTH) \
  SUM NAME(short8 a, int8 b, SUM sums) { \
    const uint8 rows = convert_uint8(as_ushort8(a)); \
    for (int k = 0; k < DEPTH; ++k) { \
      const uint8 held = intel_sub_group_shuffle(rows, k * 16 / DEPTH); \
      for (int row = 0; row < 8; ++row) \
        sums[row] += LEFT(held[row], k % (DEPTH / 16)) * RIGHT(b[k * 8 / DEPTH], k % (DEPTH / 8)); \
    } \
    return sums; \
  }
// Here the lower eight lanes have the even rows of A, and the upper eight the odd ones.
#define MATRIX_tf32(NAME) \
  float8 NAME(float4 a, float8 b, float8 sums) { \
    for (int k = 0; k < 8; ++k) \
      for (int row = 0; row < 8; ++row) \
        sums[row] += as_float(as_uint(intel_sub_group_shuffle(a[row / 2], row % 2 * 8 + k)) & 0xffffe000) * \
                     as_float(as_uint(b[k]) & 0xffffe000); \
    return sums; \
  }
)";

/// Defines one builtin under its mangled name; nothing if it is not one of Xe's.
inline std::string model_of(std::string_view symbol) {
  const std::string_view prefix = "intel_sub_group_";
  const std::string_view name = symbol.substr(symbol.find(prefix) + prefix.size());
  const auto words = split(name, "_");
  if (words.size() > 4 && words[2] == "matrix") {
    if (words[0] == "tf32") return fmt::format("MATRIX_tf32({})\n", symbol);
    const bool is_integer = words[0].ends_with('8');
    return fmt::format("MATRIX({}, {}, PART_{}, PART_{}, {})\n", symbol, is_integer ? "int8" : "float8", words[0],
                       words[1], is_integer ? 32 : 16);
  }
  // As in 2d_block_read_transform_16b_32r16x1c.
  const std::string_view blocks = "2d_block_";
  const std::size_t digits = name.find_first_of("0123456789", blocks.size());
  if (!name.starts_with(blocks) || digits == std::string_view::npos) return "";
  const auto numbers = split(name.substr(digits), "b_rxc");
  if (numbers.size() < 4) return "";
  return fmt::format("BLOCK_{}({}, {}, {}, {}, {})\n", name.substr(blocks.size(), digits - blocks.size() - 1), symbol,
                     numbers[0] == "8"    ? "uchar"
                     : numbers[0] == "16" ? "ushort"
                                          : "uint",
                     numbers[1], numbers[2], numbers[3]);
}

/// Intel's CPU runtime takes no split barrier, so this drops each arrival and makes each wait a whole barrier. An
/// instruction's first word holds its length in words and its opcode.
inline std::string without_split_barriers(std::string_view spirv) {
  constexpr std::size_t header_bytes = 20;
  constexpr std::uint16_t extension = 10;
  constexpr std::uint16_t capability = 17;
  constexpr std::uint16_t barrier = 224;
  constexpr std::uint16_t split_barriers = 6141;
  constexpr std::uint16_t arrive = 6142;
  constexpr std::uint16_t wait = 6143;
  std::string kept(spirv.substr(0, header_bytes));
  for (spirv.remove_prefix(kept.size()); !spirv.empty();) {
    std::array<std::uint16_t, 3> halves{};
    std::memcpy(halves.data(), spirv.data(), std::min(sizeof halves, spirv.size()));
    const auto [opcode, words, operand] = halves;
    std::string instruction(spirv.substr(0, std::size_t{4} * std::max<int>(words, 1)));
    spirv.remove_prefix(instruction.size());
    if (opcode == wait) std::memcpy(instruction.data(), &barrier, sizeof barrier);
    const bool is_dropped = opcode == arrive || (opcode == capability && operand == split_barriers) ||
                            (opcode == extension && instruction.find("SPV_INTEL_split_barrier") != std::string::npos);
    if (!is_dropped) kept += instruction;
  }
  return kept;
}

/// The source of the builtins that a SPIR-V module imports. Their names are its only strings with Intel's prefix.
inline std::string builtin_model(std::string_view spirv) {
  std::set<std::string_view> symbols;
  for (std::size_t start = spirv.find("_Z"); start != std::string_view::npos; start = spirv.find("_Z", start + 1)) {
    const std::string_view symbol = spirv.substr(start, spirv.find('\0', start) - start);
    if (is_identifier(symbol) && symbol.find("intel_sub_group_") != std::string_view::npos) symbols.insert(symbol);
  }
  std::string source(model_preamble);
  for (const std::string_view symbol : symbols) source += model_of(symbol);
  return source;
}

}  // namespace pantile::detail::opencl
