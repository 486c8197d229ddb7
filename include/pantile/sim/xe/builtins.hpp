// The subgroup builtins, written from their specifications (cl_intel_subgroup_2d_block_io 1.1.0 and
// cl_intel_subgroup_matrix_multiply_accumulate 1.0.0). Nothing here is shared with the compiler's tables, so that a
// wrong entry in either fails a test.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/sim/xe/memory.hpp>

#include <algorithm>
#include <array>
#include <regex>
#include <span>
#include <variant>

namespace pantile::detail::xe_model {

inline constexpr int subgroup_size = 16;

/// One lane's call: the result, then each argument, in cells of 64 bytes.
struct call_frame {
  static constexpr std::size_t cell_bytes = 64;
  static constexpr std::size_t cells = 8;
  std::byte* start = nullptr;

  template <class T>
  [[nodiscard]] T argument(std::size_t number) const {
    T value;
    std::memcpy(static_cast<void*>(&value), start + ((number + 1) * cell_bytes), sizeof value);
    return value;
  }

  template <class T>
  void give(const T& value) const {
    std::memcpy(start, &value, sizeof value);
  }
};

using subgroup_frames = std::array<call_frame, subgroup_size>;

class block_builtin {
 public:
  block_builtin(std::string_view operation, int bits, int rows, int columns, int count)
      : is_write_(operation == "write"),
        is_prefetch_(operation == "prefetch"),
        is_transform_(operation == "read_transform"),
        is_transpose_(operation == "read_transpose"),
        bytes_(bits / 8),
        rows_(rows),
        columns_(columns),
        count_(count) {}

  [[nodiscard]] bool exists() const {
    const auto among = [](int value, std::initializer_list<int> allowed) {
      return std::ranges::count(allowed, value) > 0;
    };
    if (!among(bytes_, {1, 2, 4}) || !among(rows_, {1, 2, 4, 8, 16, 32})) return false;
    if (is_write_) return rows_ <= 8 && count_ == 1 && (columns_ == 16 || (bytes_ == 1 && columns_ == 32));
    if (is_transpose_) return bytes_ == 4 && columns_ == 8 && rows_ >= 16 && count_ == 1;
    if (is_transform_) {
      return columns_ == 16 && (bytes_ == 1 ? rows_ == 32 && among(count_, {1, 2, 4})
                                            : bytes_ == 2 && rows_ >= 16 && among(count_, {1, 2}));
    }
    if (columns_ * bytes_ == 32) return among(count_, {1, 2});
    if (bytes_ == 4) return columns_ == 16 && count_ == 1;
    return bytes_ == 1 && columns_ == 16 &&
           ((rows_ >= 8 && count_ == 4) || (is_prefetch_ && rows_ == 32 && among(count_, {1, 2})));
  }

  void operator()(const subgroup_frames& lanes, const device_memory& memory) const {
    const surface where = surface_of(lanes[0]);
    if (!std::ranges::all_of(lanes, [&](const call_frame& lane) { return surface_of(lane) == where; })) {
      fail("the lanes of a subgroup passed different arguments");
    }
    check(where, memory);
    if (is_prefetch_) return;
    for (int lane = 0; lane < subgroup_size; ++lane) {
      auto* own = lanes.at(lane).argument<std::byte*>(5);
      const int per_block = std::max(rows_ * columns_ / subgroup_size, 1);
      for (int index = 0; index < per_block * count_; ++index, own += bytes_) {
        const auto [row, column] = element_at(lane, index % per_block);
        const std::int64_t y = std::int64_t{where.coordinate[1]} + row;
        const std::int64_t x = (std::int64_t{where.coordinate[0]} + (index / per_block * columns_) + column) * bytes_;
        const bool is_inside = row < rows_ && y >= 0 && y < where.height && x >= 0 && x < where.width;
        std::byte* remote = host_pointer(where.base + (y * where.pitch) + x);
        if (is_inside) std::memcpy(is_write_ ? remote : own, is_write_ ? own : remote, bytes_);
        if (!is_inside && !is_write_) std::memset(own, 0, bytes_);
      }
    }
  }

 private:
  struct surface {
    std::uint64_t base;
    std::int32_t width;
    std::int32_t height;
    std::int32_t pitch;
    std::array<std::int32_t, 2> coordinate;
    bool operator==(const surface&) const = default;
  };

  static surface surface_of(const call_frame& lane) {
    return {lane.argument<std::uint64_t>(0), lane.argument<std::int32_t>(1), lane.argument<std::int32_t>(2),
            lane.argument<std::int32_t>(3), lane.argument<std::array<std::int32_t, 2>>(4)};
  }

  void check(const surface& where, const device_memory& memory) const {
    constexpr int most = 1 << 24;
    if (where.base % 64 != 0) fail("the base address is {} bytes past a multiple of 64", where.base % 64);
    if (where.width < 64 || where.width > most || where.width % 4 != 0) {
      fail("the width is {} bytes; it must be a multiple of 4 from 64 to 2^24", where.width);
    }
    if (where.height < 1 || where.height > most) fail("the height is {}; it must be from 1 to 2^24", where.height);
    if (where.pitch < where.width || where.pitch % 16 != 0) {
      fail("the pitch is {} bytes; it must be a multiple of 16 and at least the width, {}", where.pitch, where.width);
    }
    if (where.coordinate[0] % (4 / bytes_) != 0)
      fail("the x offset is {}; it must fall on a dword", where.coordinate[0]);
    if (!memory.holds(where.base, (std::uint64_t{where.height - 1U} * where.pitch) + where.width)) {
      fail("the surface of {} rows of {} bytes reaches outside its tensor", where.height, where.width);
    }
  }

  /// The row and column, in one block, of a lane's element.
  [[nodiscard]] std::array<int, 2> element_at(int lane, int index) const {
    // Transposing makes the block `rows_` wide. A block wider than the subgroup gives each lane adjacent columns;
    // a narrower one takes several rows at a time. Packing rows into dwords keeps them in order in memory.
    const int width = is_transpose_ ? rows_ : columns_;
    const int adjacent = std::max(width / subgroup_size, 1);
    const int linear = (index / adjacent * adjacent * subgroup_size) + (lane * adjacent) + (index % adjacent);
    if (is_transpose_) return {linear % width, linear / width};
    return {linear / width, linear % width};
  }

  bool is_write_;
  bool is_prefetch_;
  bool is_transform_;
  bool is_transpose_;
  int bytes_;
  int rows_;
  int columns_;
  int count_;
};

/// Eight rows at a time. Lane n passes column n of B and of the accumulator, and 16 bits of each row of A.
class matrix_builtin {
 public:
  matrix_builtin(element left, element right) : left_(left), right_(right) {}

  void operator()(const subgroup_frames& lanes, const device_memory& /*memory*/) const {
    if (left_ == element::f32) return multiply_tf32(lanes);
    if (is_floating(left_))
      return multiply<float, std::uint16_t>(lanes, left_ == element::f16 ? from_f16 : from_bf16,
                                            left_ == element::f16 ? from_f16 : from_bf16);
    multiply<std::uint32_t, std::uint8_t>(lanes, left_ == element::u8 ? from_u8 : from_i8,
                                          right_ == element::u8 ? from_u8 : from_i8);
  }

 private:
  static float from_f16(std::uint16_t bits) {
    static const std::vector<float> table = [] {
      std::vector<float> values(1 << 16);
      for (std::size_t each = 0; each < values.size(); ++each)
        values[each] = std::bit_cast<_Float16>(static_cast<std::uint16_t>(each));
      return values;
    }();
    return table[bits];
  }
  static float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
  static std::uint32_t from_u8(std::uint8_t bits) { return bits; }
  static std::uint32_t from_i8(std::uint8_t bits) { return bits < 128 ? bits : bits - 256U; }

  /// Each pair of rows of A is one element across the lanes. Operands lose the low 13 bits of their fractions.
  static void multiply_tf32(const subgroup_frames& lanes) {
    constexpr std::size_t size = 8;
    const auto cut = [](std::uint32_t bits) { return std::bit_cast<float>(bits >> 13U << 13U); };
    for (const call_frame& lane : lanes) {
      const auto column = lane.argument<std::array<std::uint32_t, size>>(1);
      auto sums = lane.argument<std::array<float, size>>(2);
      for (std::size_t index = 0; index < size * size; ++index) {
        const auto held = lanes[index % subgroup_size].argument<std::array<std::uint32_t, 4>>(0);
        sums[index / size] += cut(held[index / subgroup_size]) * cut(column[index % size]);
      }
      lane.give(sums);
    }
  }

  template <class Sum, class Bits>
  static void multiply(const subgroup_frames& lanes, Sum (*decode_left)(Bits), Sum (*decode_right)(Bits)) {
    constexpr std::size_t rows = 8;
    constexpr std::size_t per_lane = 2 / sizeof(Bits);
    constexpr std::size_t depth = subgroup_size * per_lane;
    std::array<std::array<Sum, rows>, depth> left{};
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      const auto own = lanes[lane].argument<std::array<Bits, rows * per_lane>>(0);
      for (std::size_t index = 0; index < own.size(); ++index) {
        left[(lane * per_lane) + (index % per_lane)][index / per_lane] = decode_left(own[index]);
      }
    }
    for (const call_frame& lane : lanes) {
      const auto column = lane.argument<std::array<Bits, depth>>(1);
      auto sums = lane.argument<std::array<Sum, rows>>(2);
      for (std::size_t step = 0; step < depth; ++step) {
        const Sum factor = decode_right(column[step]);
        for (std::size_t row = 0; row < rows; ++row) sums[row] += left[step][row] * factor;
      }
      lane.give(sums);
    }
  }

  element left_;
  element right_;
};

/// Of 32-bit values.
struct shuffle_builtin {
  bool is_xor = true;

  void operator()(const subgroup_frames& lanes, const device_memory& /*memory*/) const {
    for (std::uint32_t lane = 0; lane < lanes.size(); ++lane) {
      const std::uint32_t partner = (is_xor ? lane : 0) ^ lanes.at(lane).argument<std::uint32_t>(1);
      if (partner >= lanes.size()) fail("lane {} shuffles with lane {}, which does not exist", lane, partner);
      lanes.at(lane).give(lanes.at(partner).argument<std::uint32_t>(0));
    }
  }
};

/// Builtins that the scheduler answers itself.
enum class simple_builtin : std::uint8_t { workgroup, subgroup, lane, barrier, arrive, wait };

struct builtin {
  std::string name;
  std::variant<simple_builtin, block_builtin, matrix_builtin, shuffle_builtin> action;
};

inline builtin builtin_named(const std::string& symbol) {
  static const std::map<std::string, simple_builtin> simple{
      {"_Z12get_group_idj", simple_builtin::workgroup},
      {"_Z16get_sub_group_id", simple_builtin::subgroup},
      {"_Z22get_sub_group_local_id", simple_builtin::lane},
      {"_Z7barrierj", simple_builtin::barrier},
      {"_Z31intel_work_group_barrier_arrivej", simple_builtin::arrive},
      {"_Z29intel_work_group_barrier_waitj", simple_builtin::wait}};
  static const std::regex block(
      R"(_Z\d+(intel_sub_group_2d_block_(read|read_transform|read_transpose|write|prefetch)_(\d\d?)b_(\d\d?)r(\d\d?)x(\d)c)PU3AS1viiiDv2_i.*)");
  // Mangled from the extension's prototypes. A driver links by the whole name, argument types included.
  using enum element;
  static const std::map<std::string, matrix_builtin> matrix{
      {"_Z38intel_sub_group_f16_f16_matrix_mad_k16Dv8_sDv8_iDv8_f", {f16, f16}},
      {"_Z40intel_sub_group_bf16_bf16_matrix_mad_k16Dv8_sDv8_iDv8_f", {bf16, bf16}},
      {"_Z39intel_sub_group_tf32_tf32_matrix_mad_k8Dv4_fDv8_fS0_", {f32, f32}},
      {"_Z36intel_sub_group_i8_i8_matrix_mad_k32Dv8_sDv8_iS0_", {i8, i8}},
      {"_Z36intel_sub_group_i8_u8_matrix_mad_k32Dv8_sDv8_jDv8_i", {i8, u8}},
      {"_Z36intel_sub_group_u8_i8_matrix_mad_k32Dv8_tDv8_iS0_", {u8, i8}},
      {"_Z36intel_sub_group_u8_u8_matrix_mad_k32Dv8_tDv8_jDv8_i", {u8, u8}}};
  if (const auto found = simple.find(symbol); found != simple.end()) return {symbol, found->second};
  if (symbol == "_Z21sub_group_shuffle_xorfj" || symbol == "_Z21sub_group_shuffle_xorij")
    return {"sub_group_shuffle_xor", shuffle_builtin{}};
  if (symbol == "_Z17sub_group_shufflefj" || symbol == "_Z17sub_group_shuffleij")
    return {"sub_group_shuffle", shuffle_builtin{false}};
  if (const auto found = matrix.find(symbol); found != matrix.end())
    return {symbol.substr(4, std::stoi(symbol.substr(2))), found->second};
  std::smatch parts;
  if (std::regex_match(symbol, parts, block)) {
    const block_builtin action(parts.str(2), std::stoi(parts[3]), std::stoi(parts[4]), std::stoi(parts[5]),
                               std::stoi(parts[6]));
    if (action.exists()) return {parts[1], action};
  }
  fail("the code calls {}, which the hardware does not have", symbol);
}

}  // namespace pantile::detail::xe_model
