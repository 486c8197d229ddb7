// AMX's eight tile registers and their instructions, from Intel's Software Developer's Manual. What would fault on the
// processor is an error here.
#pragma once

#include <pantile/sim/cpu/intrinsics.hpp>

namespace pantile::detail::cpu_model {

class amx_unit {
 public:
  /// LDTILECFG, for palette 1. It zeroes every tile.
  void configure(const memory_place& place) {
    std::array<lane, 64> bytes{};
    place.storage->read(place.offset, number_type::integer(8), bytes.data(), std::ssize(bytes));
    for (lane& each : bytes) each = translator::steering(each) & 0xff;
    if (std::exchange(bytes[0], 0) != 1) fail("the tile configuration's palette is not 1");
    for (std::size_t number = 0; number < tiles_.size(); ++number) {
      const auto take = [&](std::size_t byte) { return std::exchange(bytes.at(byte), 0); };
      const lane row_bytes = take(16 + (2 * number));
      const lane rows = take(48 + number);
      if (row_bytes > 64 || rows > 16 || (row_bytes == 0) != (rows == 0) || row_bytes % 4 != 0)
        fail("it configures tmm{} with {} rows of {} bytes", number, rows, row_bytes);
      tiles_.at(number) = {rows, row_bytes / 4};
    }
    if (std::ranges::max(bytes) != 0) fail("the tile configuration has a reserved byte that is not 0");
  }

  void release() { tiles_ = {}; }
  void zero(lane number) { at(number).words = {}; }

  /// TILELOADD and TILESTORED.
  void move(lane number, const memory_place& place, lane stride, bool stores) {
    tile& own = at(number);
    for (lane row = 0; row < own.rows; ++row) {
      const lane start = place.offset + (row * stride);
      stores ? place.storage->write(start, word, own.words.at(row).data(), own.columns)
             : place.storage->read(start, word, own.words.at(row).data(), own.columns);
    }
  }

  /// TDPBF16PS. Even and odd elements have sums of their own, which meet at the end.
  void multiply_bf16(const std::array<lane, 3>& numbers) {
    multiply(numbers, [](std::int32_t start, std::span<const lane> left, std::span<const lane> right) {
      std::array<float, 2> sums{};
      for (std::size_t k = 0; k < left.size(); ++k) {
        for (const int half : {0, 1})
          sums.at(half) = flushing_fma(bf16_in(left[k], half), bf16_in(right[k], half), sums.at(half));
      }
      return std::bit_cast<std::int32_t>(flushed(flushed(std::bit_cast<float>(start)) + flushed(sums[0] + sums[1])));
    });
  }

  /// TDPBSSD and its three kin.
  void multiply_bytes(const std::array<lane, 3>& numbers, bool is_left_signed, bool is_right_signed) {
    multiply(numbers, [=](std::int32_t start, std::span<const lane> left, std::span<const lane> right) {
      const auto byte = [](lane whole, int part, bool is_signed) {
        const lane bits = whole >> (8 * part) & 0xff;
        return is_signed && bits > 127 ? bits - 256 : bits;
      };
      lane sum = start;
      for (std::size_t k = 0; k < left.size(); ++k) {
        for (int part = 0; part < 4; ++part)
          sum += byte(left[k], part, is_left_signed) * byte(right[k], part, is_right_signed);
      }
      return static_cast<std::int32_t>(sum);
    });
  }

 private:
  struct tile {
    lane rows = 0;
    lane columns = 0;  ///< Of 32 bits.
    std::array<std::array<lane, 16>, 16> words{};
  };
  using dot_product = llvm::function_ref<std::int32_t(std::int32_t, std::span<const lane>, std::span<const lane>)>;

  static inline const number_type word = number_type::integer(32);

  tile& at(lane number) {
    if (number < 0 || number >= std::ssize(tiles_) || tiles_.at(number).rows == 0)
      fail("it uses tmm{}, which is not configured", number);
    return tiles_.at(number);
  }

  void multiply(const std::array<lane, 3>& numbers, dot_product dot) {
    tile& sums = at(numbers[0]);
    const tile& left = at(numbers[1]);
    const tile& right = at(numbers[2]);
    if (&sums == &left || &sums == &right || &left == &right) fail("it names one tile twice");
    if (sums.rows != left.rows || sums.columns != right.columns || left.columns != right.rows)
      fail("the shapes of its tiles do not fit each other");
    for (lane column = 0; column < sums.columns; ++column) {
      std::array<lane, 16> down{};
      for (lane k = 0; k < right.rows; ++k) down.at(k) = right.words.at(k).at(column);
      for (lane row = 0; row < sums.rows; ++row) {
        lane& sum = sums.words.at(row).at(column);
        const std::span<const lane> across(left.words.at(row).data(), left.columns);
        std::optional<lane> mark = is_marked(sum) ? std::optional(sum) : std::nullopt;
        for (const auto& [one, other] : llvm::zip(across, down)) {
          if (is_marked(one) || is_marked(other)) mark = computed_from(mark.value_or(0), computed_from(one, other));
        }
        sum = mark ? computed_from(*mark, 0) : dot(static_cast<std::int32_t>(sum), across, down);
      }
    }
  }

  std::array<tile, 8> tiles_{};
};

inline void add_amx(handler_table& handlers) {
  const auto unit = std::make_shared<amx_unit>();
  using operands = std::array<lane, 3>;
  const auto add = [&](std::string_view name, const std::function<void(agent&, const operands&)>& action) {
    handlers.functions[fmt::format("llvm.x86.{}", name)] = [action](translator& code, mlir::Operation* op) {
      code.emit([action, from = code.slots_of(op->getOperands())](agent& self) {
        operands given{};
        for (auto [value, source] : llvm::zip(given, from)) value = translator::steering(self[source]);
        action(self, given);
        return true;
      });
    };
  };
  const std::shared_ptr<address_space> addresses = handlers.addresses;
  add("ldtilecfg", [=](agent& self, const operands& given) { unit->configure(addresses->resolve(self, given[0])); });
  add("tilerelease", [=](agent& /*self*/, const operands& /*given*/) { unit->release(); });
  add("tilezero", [=](agent& /*self*/, const operands& given) { unit->zero(given[0]); });
  for (const std::string_view name : {"tileloadd64", "tileloaddt164", "tilestored64"}) {
    add(name, [=](agent& self, const operands& given) {
      unit->move(given[0], addresses->resolve(self, given[1]), given[2], name == "tilestored64");
    });
  }
  add("tdpbf16ps", [=](agent& /*self*/, const operands& given) { unit->multiply_bf16(given); });
  for (const std::string_view name : {"tdpbssd", "tdpbsud", "tdpbusd", "tdpbuud"}) {
    add(name,
        [=](agent& /*self*/, const operands& given) { unit->multiply_bytes(given, name[4] == 's', name[5] == 's'); });
  }
}

}  // namespace pantile::detail::cpu_model
