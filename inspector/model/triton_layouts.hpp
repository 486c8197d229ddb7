// Triton's layout attributes, as layouts. All their sizes are powers of two, so each bit of a register's, a lane's or a
// warp's number moves along one dimension. A tensor that is smaller than the attribute's tile is held several times
// over, and a larger one takes more registers.
#pragma once

#include <pantile/targets/nv/hardware.hpp>

#include "attribute_text.hpp"
#include "listing.hpp"

namespace inspector {

/// Builds a layout over a shape, from the least significant bit of each axis up.
class bit_layout {
 public:
  explicit bit_layout(sizes shape) : shape_(std::move(shape)), covered_(shape_.size(), 1) {}

  /// `count` positions of an axis, each with all that is covered so far along `dimension`. Those past the shape's end,
  /// and those along `replicated`, hold copies; a copy takes no register.
  bit_layout& add(axis along, int count, int dimension) {
    is_sound_ = is_sound_ && count > 0 && std::has_single_bit(static_cast<unsigned>(count)) &&
                dimension >= pantile::detail::replicated && dimension < std::ssize(shape_);
    for (; is_sound_ && count > 1; count /= 2) {
      if (dimension >= 0 && covered_[dimension] < shape_[dimension]) {
        digits_.push_back({along, 2, dimension, covered_[dimension]});
        covered_[dimension] *= 2;
      } else if (along != axis::slot) {
        digits_.push_back({along, 2});
      }
    }
    return *this;
  }

  /// `counts[d]` positions along each dimension d of `order` in turn, but copies along `shared`.
  bit_layout& add_each(axis along, const sizes& counts, const sizes& order, int shared = pantile::detail::replicated) {
    is_sound_ = is_sound_ && counts.size() == shape_.size() && order.size() == shape_.size();
    for (const int dimension : order) {
      is_sound_ = is_sound_ && dimension >= 0 && dimension < std::ssize(counts);
      if (is_sound_) add(along, counts[dimension], dimension == shared ? pantile::detail::replicated : dimension);
    }
    return *this;
  }

  /// Covers what is left with more positions of an axis, along the dimensions of `order` in turn.
  std::optional<layout> filled(const sizes& order, axis along = axis::slot, pantile::detail::swizzle mixing = {}) {
    add_each(along, shape_, order);
    if (along == axis::address) std::erase_if(digits_, [](const auto& each) { return each.dimension < 0; });
    const int rank = static_cast<int>(shape_.size());
    if (!is_sound_ || covered_ != shape_ || !pantile::detail::checked_layout(rank, digits_)) return std::nullopt;
    layout result(rank, mixing);
    for (const auto& each : digits_) result = result.with(each.along, each.size, each.dimension, each.stride);
    return result;
  }

 private:
  sizes shape_;
  sizes covered_;
  std::vector<pantile::detail::digit> digits_;
  bool is_sound_ = true;
};

class triton_layouts {
 public:
  /// `code` has the aliases.
  explicit triton_layouts(const listing& code) : code_(code) {}

  [[nodiscard]] attribute_text resolved(std::string_view text) const {
    return attribute_text(code_.alias(text).empty() ? text : code_.alias(text).substr(0, longest_line));
  }

  /// Nothing for an attribute of another kind, one that spans several workgroups, or one that does not fit the shape.
  [[nodiscard]] std::optional<layout> over(std::string_view text, const sizes& shape, int depth = 0) const {
    const attribute_text given = resolved(text);
    const std::string_view kind = kind_of(given);
    if (shape.empty() || shape.size() > pantile::detail::largest_rank || depth > pantile::detail::largest_rank ||
        is_clustered(given))
      return std::nullopt;
    if (kind == "blocked") return blocked(given, shape);
    if (kind == "nvidia_mma") return nvidia_result(given, shape);
    if (kind == "amd_mfma") return amd_result(given, shape);
    if (kind == "dot_op") return operand(given, shape);
    if (kind == "slice") return slice(given, shape, depth);
    if (kind == "linear") return linear(given, shape);
    if (kind == "swizzled_shared") return swizzled(given, shape);
    return kind == "nvmma_shared" ? in_panels(given, shape) : std::nullopt;
  }

 private:
  static constexpr int replicated = pantile::detail::replicated;

  static std::string_view kind_of(const attribute_text& given) {
    return given.name().starts_with("#ttg.") ? given.name().substr(5) : "";
  }

  static bool is_clustered(const attribute_text& given) {
    return !given.list("CGALayout").empty() || !given.list("block").empty() ||
           std::ranges::any_of(given.numbers("CTAsPerCGA"), [](int count) { return count != 1; });
  }

  static sizes last_first(std::size_t rank) {
    sizes order(rank);
    std::iota(order.rbegin(), order.rend(), 0);
    return order;
  }

  /// Rows and columns are the last two dimensions, and any batch comes after both.
  static sizes matrix_order(std::size_t rank, bool starts_with_rows) {
    sizes order = last_first(rank);
    if (starts_with_rows && rank > 1) std::swap(order[0], order[1]);
    return order;
  }

  static std::optional<layout> blocked(const attribute_text& given, const sizes& shape) {
    const sizes order = given.numbers("order");
    return bit_layout(shape)
        .add_each(axis::slot, given.numbers("sizePerThread"), order)
        .add_each(axis::lane, given.numbers("threadsPerWarp"), order)
        .add_each(axis::subgroup, given.numbers("warpsPerCTA"), order)
        .filled(order);
  }

  /// Version 2 is `mma.sync`, and version 3 is `wgmma`, whose warps are numbered down the rows first.
  static std::optional<layout> nvidia_result(const attribute_text& given, const sizes& shape) {
    const int version = given.number("versionMajor");
    const sizes instruction = given.numbers("instrShape");
    const int columns = static_cast<int>(shape.size()) - 1;
    if ((version != 2 && version != 3) || columns < 1 || instruction.size() < 2) return std::nullopt;
    const int height = version == 2 ? instruction[instruction.size() - 2] : instruction[0];
    return bit_layout(shape)
        .add(axis::slot, 2, columns)
        .add(axis::lane, 4, columns)
        .add(axis::lane, 8, columns - 1)
        .add(axis::slot, height / 8, columns - 1)
        .add(axis::slot, (version == 2 ? instruction.back() : instruction[1]) / 8, columns)
        .add_each(axis::subgroup, given.numbers("warpsPerCTA"), matrix_order(shape.size(), version == 3))
        .filled(last_first(shape.size()));
  }

  /// 16 or 32, or else 0 for the forms of MFMA that are not drawn.
  static int amd_side(const attribute_text& given) {
    const sizes instruction = given.numbers("instrShape");
    const bool is_plain = instruction.size() >= 2 && instruction[0] == instruction[1] &&
                          given.text("tilesPerWarp").empty() && given.number("elementBitWidth", 32) == 32;
    return is_plain && (instruction[0] == 16 || instruction[0] == 32) ? instruction[0] : 0;
  }

  static std::optional<layout> amd_result(const attribute_text& given, const sizes& shape) {
    const int side = amd_side(given);
    if (side == 0 || shape.size() < 2) return std::nullopt;
    const sizes order = matrix_order(shape.size(), given.text("isTransposed") == "true");
    return bit_layout(shape)
        .add(axis::slot, 4, order[1])
        .add(axis::lane, side, order[0])
        .add(axis::lane, 64 / side, order[1])
        .add(axis::slot, side * side / 256, order[1])
        .add_each(axis::subgroup, given.numbers("warpsPerCTA"), last_first(shape.size()))
        .filled(last_first(shape.size()));
  }

  /// Those who share out the other operand's rows or columns hold copies of this one.
  [[nodiscard]] std::optional<layout> operand(const attribute_text& given, const sizes& shape) const {
    const attribute_text parent = resolved(given.text("parent"));
    const int which = given.number("opIdx");
    if (shape.size() < 2 || (which != 0 && which != 1) || is_clustered(parent)) return std::nullopt;
    const sizes k_first = matrix_order(shape.size(), which == 1);
    const int k = k_first[0];
    const int other = k_first[1];
    bit_layout made(shape);
    sizes warp_order = last_first(shape.size());
    if (kind_of(parent) == "blocked") {
      const sizes order = parent.numbers("order");
      sizes unit = parent.numbers("sizePerThread");
      if (unit.size() == shape.size()) unit[k] = shape[k];
      return made.add_each(axis::slot, unit, order)
          .add_each(axis::lane, parent.numbers("threadsPerWarp"), order, k)
          .add_each(axis::subgroup, parent.numbers("warpsPerCTA"), order, k)
          .filled(order);
    }
    made.add(axis::slot, given.number("kWidth"), k);
    if (const int version = parent.number("versionMajor"); kind_of(parent) == "nvidia_mma" && version / 2 == 1) {
      made.add(axis::lane, 4, k).add(axis::lane, 8, other).add(axis::slot, which == 0 ? 2 : 1, other);
      warp_order = matrix_order(shape.size(), version == 3);
    } else if (const int side = amd_side(parent); kind_of(parent) == "amd_mfma" && side > 0) {
      made.add(axis::lane, side, other).add(axis::lane, 64 / side, k);
    } else {
      return std::nullopt;
    }
    return made.add_each(axis::subgroup, parent.numbers("warpsPerCTA"), warp_order, k).filled(k_first);
  }

  [[nodiscard]] std::optional<layout> slice(const attribute_text& given, const sizes& shape, int depth) const {
    const int gone = given.number("dim");
    if (gone < 0 || gone > std::ssize(shape)) return std::nullopt;
    sizes padded = shape;
    padded.insert(padded.begin() + gone, 1);
    sizes target(shape.size());
    std::iota(target.begin(), target.end(), 0);
    target.insert(target.begin() + gone, replicated);
    const auto parent = over(given.text("parent"), padded, depth + 1);
    return parent ? std::optional(parent->projected(static_cast<int>(shape.size()), target)) : std::nullopt;
  }

  /// Each bit has the coordinates that it adds. One that moves along two dimensions at once is not drawn.
  static std::optional<layout> linear(const attribute_text& given, const sizes& shape) {
    std::vector<pantile::detail::digit> digits;
    for (const auto& [field, along] :
         {std::pair{"register", axis::slot}, {"lane", axis::lane}, {"warp", axis::subgroup}}) {
      for (const std::string_view basis : given.list(field)) {
        const sizes step = numbers_in(basis, "[], ");
        const auto moved = std::ranges::find_if(step, [](int each) { return each != 0; });
        if (step.size() != shape.size() || std::ranges::count(step, 0) < std::ssize(step) - 1) return std::nullopt;
        const auto dimension = static_cast<int>(moved - step.begin());
        if (moved != step.end() && *moved < shape[dimension]) {
          digits.push_back({along, 2, dimension, *moved});
        } else if (along != axis::slot) {
          digits.push_back({along, 2});
        }
      }
    }
    const auto whole = pantile::detail::checked_layout(static_cast<int>(shape.size()), digits);
    return whole && std::ranges::equal(shape_of(*whole), shape) ? whole : std::nullopt;
  }

  /// Row r has its chunks of `vec` elements exchanged by an XOR with r / perPhase % maxPhase.
  static std::optional<layout> swizzled(const attribute_text& given, sizes shape) {
    const sizes order = given.numbers("order");
    // A buffer of several stages has one more dimension than its layout; one stage is drawn.
    if (!order.empty() && shape.size() == order.size() + 1) shape.erase(shape.begin());
    const sizes fields{given.number("vec"), given.number("perPhase"), given.number("maxPhase")};
    const auto is_power = [](int each) { return each > 0 && std::has_single_bit(static_cast<unsigned>(each)); };
    if (!std::ranges::all_of(fields, is_power) || !std::ranges::is_permutation(order, last_first(shape.size())))
      return std::nullopt;
    const auto log = [](int power) { return std::countr_zero(static_cast<unsigned>(power)); };
    const int column_bits = log(shape[order[0]]);
    const int phase_bits = order.size() < 2 ? 0 : log(shape[order[1]]) - log(fields[1]);
    const int bits = std::min({log(fields[2]), column_bits - log(fields[0]), phase_bits});
    const pantile::detail::swizzle mixing{bits, log(fields[0]), column_bits + log(fields[1]) - log(fields[0])};
    return bit_layout(shape).filled(order, axis::address, bits > 0 ? mixing : pantile::detail::swizzle{});
  }

  /// As TMA writes a tile and wgmma reads it.
  static std::optional<layout> in_panels(const attribute_text& given, sizes shape) {
    if (shape.size() == 3 && given.number("rank", 2) == 2) shape.erase(shape.begin());
    const int width = given.number("swizzlingByteWidth");
    const int bits = given.number("elementBitWidth");
    if (shape.size() != 2 || (width != 32 && width != 64 && width != 128) || (bits != 8 && bits != 16 && bits != 32) ||
        given.text("fp4Padded") == "true")
      return std::nullopt;
    const pantile::detail::nv::shared_tile tile{
        {shape[0], shape[1]}, given.text("transposed") == "true" ? 0 : 1, bits / 8, width};
    const bool fits = tile.lines() % 8 == 0 && tile.lines() <= pantile::detail::nv::longest_box &&
                      shape[tile.contiguous] % tile.panel_elements() == 0;
    return fits ? std::optional(tile.arrangement()) : std::nullopt;
  }

  const listing& code_;
};

}  // namespace inspector
