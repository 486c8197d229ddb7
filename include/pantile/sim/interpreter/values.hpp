// How the interpreter holds numbers. A value is a run of lanes: one for a scalar, one per element of a vector, and for
// a memref its memory, offset, sizes and strides.
#pragma once

#include <pantile/core/element.hpp>
#include <pantile/core/error.hpp>

#include <mlir/Dialect/LLVMIR/LLVMTypes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/TypeUtilities.h>

#include <cstring>
#include <span>
#include <vector>

namespace pantile::detail::interpreter {

/// An integer, sign-extended, or the bits of a double that the float's own type can hold exactly.
using lane = std::int64_t;

inline double real_of(lane value) { return std::bit_cast<double>(value); }
inline lane lane_of(double value) { return std::bit_cast<lane>(value); }

/// What a byte holds. States from `undefined` up are garbage, and tell a watcher where that was read.
using byte_state = std::uint8_t;
inline constexpr byte_state never_written = 0;
inline constexpr byte_state defined = 1;
inline constexpr byte_state followed = 2;  ///< The one element whose way through the machine is being recorded.
inline constexpr byte_state undefined = 3;

/// A lane may hold a mark in place of a number: a state, and a bit for each of its bytes that has it. Kernels do read
/// garbage and then drop it, so garbage is a fault only where it arrives. The upper half is that of a signalling NaN,
/// which no conversion makes.
inline constexpr lane mark_prefix = 0x7ff5dead;
inline constexpr unsigned all_bytes = 0xff;

constexpr lane marked(byte_state state, unsigned bytes = all_bytes) { return mark_prefix << 32 | bytes << 8U | state; }
constexpr bool is_marked(lane value) { return value >> 32 == mark_prefix; }
constexpr byte_state state_of(lane mark) { return static_cast<byte_state>(mark); }
constexpr unsigned marked_bytes(lane mark) { return static_cast<unsigned>(mark >> 8) & all_bytes; }
constexpr bool is_followed(lane value) { return is_marked(value) && state_of(value) == followed; }
constexpr bool is_undefined(lane value) { return is_marked(value) && state_of(value) != followed; }

/// What is computed from two lanes of which one is marked. The followed element ends there.
constexpr lane computed_from(lane one, lane other) { return is_undefined(one) ? one : is_undefined(other) ? other : 0; }

template <class Printable>
std::string text_of(const Printable& printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

class number_type {
 public:
  number_type() = default;
  explicit number_type(element type)
      : format_(type == element::f16    ? format::half
                : type == element::bf16 ? format::brain
                : type == element::f32  ? format::single
                                        : format::integer),
        bits_(8 * bytes_of(type)) {}

  /// Of the elements, for a vector or a memref. A pointer is an integer of 64 bits.
  explicit number_type(mlir::Type type) {
    type = mlir::getElementTypeOrSelf(type);
    if (mlir::isa<mlir::LLVM::LLVMPointerType>(type)) return;
    const bool is_known_float = type.isF16() || type.isBF16() || type.isF32() || type.isF64();
    if (!is_known_float && !type.isIndex() && (!type.isInteger() || type.getIntOrFloatBitWidth() - 1 > 63))
      refuse("the interpreter does not model the type {}", text_of(type));
    bits_ = type.isIndex() ? 64 : static_cast<int>(type.getIntOrFloatBitWidth());
    format_ = !is_known_float ? format::integer
              : type.isF16()  ? format::half
              : type.isBF16() ? format::brain
              : type.isF32()  ? format::single
                              : format::full;
  }

  static number_type integer(int bits) {
    number_type type;
    type.bits_ = bits;
    return type;
  }

  bool operator==(const number_type&) const = default;
  [[nodiscard]] int bits() const { return bits_; }
  [[nodiscard]] int bytes() const { return (bits_ + 7) / 8; }
  [[nodiscard]] bool is_real() const { return format_ != format::integer; }

  /// The most that neighbouring floats differ by, as a share of their size; 0 for integers.
  [[nodiscard]] double last_place() const {
    return std::array{0.0, 0x1p-10, 0x1p-7, 0x1p-23, 0x1p-52}.at(static_cast<std::size_t>(format_));
  }

  [[nodiscard, gnu::always_inline]] std::uint64_t to_bits(lane value) const {
    if (!is_real()) return static_cast<std::uint64_t>(value) & (~std::uint64_t{0} >> (64 - bits_));
    if (format_ == format::single) return std::bit_cast<std::uint32_t>(static_cast<float>(real_of(value)));
    return format_ == format::half ? half_bits(value) : format_ == format::brain ? brain_bits(value) : value;
  }

  [[nodiscard, gnu::always_inline]] lane from_bits(std::uint64_t raw) const {
    if (!is_real()) return static_cast<lane>(raw << (64 - bits_)) >> (64 - bits_);
    if (format_ == format::half) return half_value(raw);
    if (format_ == format::full) return static_cast<lane>(raw);
    // A bf16 is the upper half of a float.
    return lane_of(std::bit_cast<float>(static_cast<std::uint32_t>(raw << (32 - bits_))));
  }

  /// Wraps an integer, or rounds a float to nearest even.
  [[nodiscard, gnu::always_inline]] lane narrowed(lane value) const {
    if (!is_real()) return from_bits(value);
    return format_ == format::single ? lane_of(static_cast<float>(real_of(value))) : from_bits(to_bits(value));
  }

 private:
  // These are calls into the compiler's library, which clang would otherwise make for every type, just in case.
  [[gnu::noinline]] static std::uint16_t half_bits(lane value) {
    return std::bit_cast<std::uint16_t>(f16(real_of(value)));
  }
  [[gnu::noinline]] static std::uint16_t brain_bits(lane value) {
    return std::bit_cast<std::uint16_t>(bf16(real_of(value)));
  }
  [[gnu::noinline]] static lane half_value(std::uint16_t raw) {
    return lane_of(static_cast<float>(std::bit_cast<f16>(raw)));
  }

  enum class format : std::uint8_t { integer, half, brain, single, full };
  format format_ = format::integer;
  int bits_ = 64;
};

/// Copies the bits of `count` lanes into lanes of another width, lowest first.
inline void repack(const lane* from, number_type source, std::int64_t count, lane* to, number_type result) {
  const int part_bits = std::min(source.bits(), result.bits());
  const int parts = std::max(source.bits(), result.bits()) / part_bits;
  const unsigned part_bytes = (1U << static_cast<unsigned>((part_bits + 7) / 8)) - 1;
  if (source.bits() >= result.bits()) {
    for (const lane whole : std::span(from, count)) {
      for (int part = 0; part < parts; ++part) {
        const unsigned bytes = marked_bytes(whole) >> (part * part_bits / 8) & part_bytes;
        *to++ = !is_marked(whole) ? result.from_bits(source.to_bits(whole) >> (part * part_bits))
                : bytes != 0      ? marked(state_of(whole), state_of(whole) == followed ? bytes : all_bytes)
                                  : 0;
      }
    }
    return;
  }
  for (const lane* const end = from + count; from != end; from += parts) {
    std::uint64_t bits = 0;
    lane garbage = 0;
    unsigned followed_bytes = 0;
    for (int part = 0; part < parts; ++part) {
      const lane each = from[part];
      if (!is_marked(each)) bits |= source.to_bits(each) << (part * part_bits);
      if (is_undefined(each)) garbage = each;
      if (is_followed(each)) followed_bytes |= (marked_bytes(each) & part_bytes) << (part * part_bits / 8);
    }
    *to++ = garbage != 0 ? garbage : followed_bytes != 0 ? marked(followed, followed_bytes) : result.from_bits(bits);
  }
}

/// Calls `visit` with each position in a shape, in row-major order.
inline void for_each_position(llvm::ArrayRef<std::int64_t> shape,
                              const std::function<void(llvm::ArrayRef<std::int64_t>)>& visit) {
  llvm::SmallVector<std::int64_t> position(shape.size());
  for (bool more = !llvm::is_contained(shape, 0); more;) {
    visit(position);
    std::size_t axis = shape.size();
    for (; axis > 0 && ++position[axis - 1] == shape[axis - 1]; --axis) position[axis - 1] = 0;
    more = axis > 0;
  }
}

}  // namespace pantile::detail::interpreter
