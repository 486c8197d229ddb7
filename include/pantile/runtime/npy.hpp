// NumPy's .npy files. NumPy has no bf16, so that travels as float32.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/runtime/array.hpp>
#include <pantile/runtime/npy_header.hpp>

#include <functional>

namespace pantile {
namespace detail {

/// A .npy file whose header has been checked against its length.
class npy_file {
 public:
  explicit npy_file(const std::filesystem::path& path) : npy_file(path.string(), read_file(path)) {}

  npy_file(std::string name, std::string bytes) : name_(std::move(name)), bytes_(std::move(bytes)) {
    concerning(name_, [&] {
      header_ = read_npy_header(bytes_);
      if (is_empty()) return;
      const auto wanted = static_cast<std::size_t>(checked_bytes(element::u8, header_.shape) * header_.item_bytes);
      const std::size_t held = bytes_.size() - header_.data_offset;
      if (held < wanted) {
        refuse("it is truncated: {} of {} takes {} bytes, and it has {}", format_shape(header_.shape),
               header_.type_name(), wanted, held);
      }
    });
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const npy_header& header() const { return header_; }
  /// No array can be made of such a file, but it may stand for an imported function's empty argument.
  [[nodiscard]] bool is_empty() const { return std::ranges::count(header_.shape, 0) > 0; }
  void require_elements() const {
    concerning(name_, [&] { return checked_bytes(element::u8, header_.shape); });
  }

  /// The element type closest to the file's. NumPy's integers have 64 bits by default, and are taken as i32.
  [[nodiscard]] element natural_type() const {
    for (const element type : storable_elements) {
      if (is_stored_as(type) && type != element::i64) return type;
    }
    if (header_.kind == 'b') return element::u8;
    return header_.kind == 'f' ? element::f32 : element::i32;
  }

  /// Whether `type` is a signed integer, and the file holds unsigned ones of the same width.
  [[nodiscard]] bool has_unsigned_form_of(element type) const {
    return header_.kind == 'u' && info_of(type).kind == number_kind::signed_integer &&
           bytes_of(type) == header_.item_bytes;
  }

  /// The same bits, read as signed integers.
  [[nodiscard]] npy_file as_signed() const {
    npy_file copy = *this;
    copy.header_.kind = 'i';
    return copy;
  }

  /// Floats are rounded, and `note` is told if that changed any, or if the file's type has 64 bits. A value that `type`
  /// cannot hold is refused.
  [[nodiscard]] array as(element type, const std::function<void(const std::string&)>& note) const {
    require_elements();
    array result(type, header_.shape);
    if (is_stored_as(type) && !header_.big_endian && !header_.fortran_order) {
      std::memcpy(result.bytes().data(), &bytes_[header_.data_offset], result.bytes().size());
      return result;
    }
    if (is_stored_as(type)) return reordered(std::move(result));
    bool rounded = false;
    bool has_mask = false;
    for (std::int64_t position = 0; position < result.size(); ++position) {
      const double value = item(position);
      result.set(position, value);
      const double kept = result.get(position);
      // From 2^53 on a double hides what is lost, and only an unsigned file can then hold more than an i64.
      if (type == element::i64 && header_.kind == 'u' && value < 0x1p63) {
        const std::uint64_t bits = bits_at(position);
        std::memcpy(&result.bytes()[position * sizeof bits], &bits, sizeof bits);
        continue;
      }
      if (type == element::i64 && value >= 0x1p63)
        refuse("{}: element {} is {}, which i64 cannot hold", name_, position, value);
      if (kept == value || (std::isnan(kept) && std::isnan(value))) continue;
      if (is_floating(type) && std::isinf(kept) && is_lowest(value)) {
        result.set(position, -info_of(type).largest);
        has_mask = true;
      } else if (!is_floating(type) || std::isinf(kept)) {
        refuse("{}: element {} is {}, which {} cannot hold", name_, position, value, name_of(type));
      }
      rounded = true;
    }
    if (note && (rounded || header_.item_bytes == 8)) {
      note(fmt::format(
          "{}: {} narrowed to {}{}", name_, header_.type_name(), name_of(type),
          has_mask ? fmt::format(", with its lowest value taken as a mask: {}", -info_of(type).largest) : ""));
    }
    return result;
  }

 private:
  [[nodiscard]] bool is_stored_as(element type) const {
    return info_of(type).npy == fmt::format("{}{}", header_.kind, header_.item_bytes);
  }

  /// Frameworks mask with the lowest finite value of the type that they compute in.
  static bool is_lowest(double value) {
    return value == std::numeric_limits<float>::lowest() || value == std::numeric_limits<double>::lowest();
  }

  [[nodiscard]] std::int64_t column_major(std::int64_t position) const {
    std::int64_t reversed = 0;
    for (std::size_t dimension = header_.shape.size(); dimension-- > 0;) {
      reversed = (reversed * header_.shape[dimension]) + (position % header_.shape[dimension]);
      position /= header_.shape[dimension];
    }
    return reversed;
  }

  /// Of the element at a row-major position.
  [[nodiscard]] std::uint64_t bits_at(std::int64_t position) const {
    const int size = header_.item_bytes;
    const char* first =
        &bytes_[header_.data_offset + ((header_.fortran_order ? column_major(position) : position) * size)];
    std::uint64_t bits = 0;
    for (int index = 0; index < size; ++index) {
      bits = bits << 8U | static_cast<unsigned char>(first[header_.big_endian ? index : size - 1 - index]);
    }
    return bits;
  }

  /// Fills an array of the file's own type, bit for bit.
  [[nodiscard]] array reordered(array result) const {
    for (std::int64_t position = 0; position < result.size(); ++position) {
      const std::uint64_t bits = bits_at(position);
      std::memcpy(&result.bytes()[position * header_.item_bytes], &bits, header_.item_bytes);
    }
    return result;
  }

  [[nodiscard]] double item(std::int64_t position) const {
    const int size = header_.item_bytes;
    const std::uint64_t bits = bits_at(position);
    if (header_.kind == 'i') {
      const int unused = 64 - (8 * size);
      return static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
    }
    if (header_.kind != 'f') return static_cast<double>(bits);
    if (size == 2) return static_cast<float>(std::bit_cast<f16>(static_cast<std::uint16_t>(bits)));
    return size == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits)) : std::bit_cast<double>(bits);
  }

  std::string name_;
  std::string bytes_;
  npy_header header_;
};

inline array converted(const array& source, element type) {
  array result(type, source.shape());
  for (std::int64_t position = 0; position < result.size(); ++position) result.set(position, source.get(position));
  return result;
}

inline std::string encode_npy(const array& values) {
  static_assert(std::endian::native == std::endian::little, "pantile: the host must be little-endian");
  const element type = values.type();
  if (info_of(type).npy.empty()) return encode_npy(converted(values, accumulator_of(type)));
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", bytes_of(type) == 1 ? '|' : '<',
                  info_of(type).npy, join(values.shape(), ", "), values.shape().size() == 1 ? "," : "");
  constexpr int preamble = 10;
  header.resize(round_up(preamble + std::ssize(header) + 1, 64) - preamble, ' ');
  header.back() = '\n';
  std::string file(npy_magic);
  file += {'\1', '\0', static_cast<char>(header.size() & 0xffU), static_cast<char>(header.size() >> 8U)};
  file += header;
  file.append(reinterpret_cast<const char*>(values.bytes().data()), values.bytes().size());
  return file;
}

}  // namespace detail

/// Reads the file as `type`, or as the element type closest to its own. `note` hears of any narrowing. Throws `error`
/// if the file is unreadable or damaged, or has a value that the type cannot hold.
inline array load_npy(const std::filesystem::path& path, std::optional<element> type = std::nullopt,
                      const std::function<void(const std::string&)>& note = {}) {
  const detail::npy_file file(path);
  return file.as(type.value_or(file.natural_type()), note);
}

/// Writes `values` to `path`, which is replaced whole or not at all. Throws `error` if it cannot be written.
inline void save_npy(const std::filesystem::path& path, const array& values) {
  detail::write_file(path, detail::encode_npy(values));
}

}  // namespace pantile
