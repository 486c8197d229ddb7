// What one lane holds of each tile, while the lane's code is being written.
//
// A register is a reference to an element of some value, so transposes and broadcasts emit nothing. Registers are
// computed when first asked for, so an epilogue runs piece by piece from accumulator to store, and never holds a
// second whole tile.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <functional>
#include <memory>

namespace pantile::detail {

/// A scalar, or one element of a 1-D vector.
struct held {
  mlir::Value source;
  int index = 0;
  bool operator==(const held&) const = default;
};

class fragment {
 public:
  /// Emits the code for a register, and may `set` its neighbours too.
  using producer = std::function<void(fragment&, int slot)>;

  fragment(op_builder& ops, const layout& arrangement, producer produce)
      : ops_(ops),
        location_(ops.getLoc()),
        arrangement_(arrangement),
        slots_(arrangement.size(axis::slot)),
        produce_(std::move(produce)) {}

  [[nodiscard]] const layout& arrangement() const { return arrangement_; }
  [[nodiscard]] int size() const { return static_cast<int>(slots_.size()); }
  /// The length of the vectors in which elementwise work is done and loops carry the tile.
  [[nodiscard]] int piece_size() const { return std::gcd(size(), 8); }
  [[nodiscard]] coordinates offset_of(int slot) const { return arrangement_.offset(axis::slot, slot); }
  [[nodiscard]] int slot_of(const coordinates& offset) const { return arrangement_.position(axis::slot, offset); }

  void set(int slot, held element) { slots_[slot] = element; }

  /// From a scalar or a vector that holds consecutive registers.
  void set_piece(int first, mlir::Value piece) {
    for (int index = 0; index < element_count(piece.getType()); ++index) set(first + index, {piece, index});
    as_fragment(piece, arrangement_, first);
  }

  held at(int slot) {
    if (!slots_[slot].source) {
      const mlir::Location outer = ops_.getLoc();
      ops_.setLoc(location_);
      produce_(*this, slot);
      ops_.setLoc(outer);
    }
    return slots_[slot];
  }

  /// Emits all that is still pending, here.
  void force() {
    for (int slot = 0; slot < size(); ++slot) at(slot);
  }

  mlir::Value element(int slot) { return extract(at(slot)); }

  /// The given registers as one vector, or as a scalar if there is one.
  mlir::Value gather(llvm::ArrayRef<int> slots) {
    const llvm::SmallVector<held> parts = llvm::map_to_vector(slots, [&](int slot) { return at(slot); });
    const mlir::Value packed = pack(parts);
    const bool is_run =
        llvm::equal(slots, llvm::seq<int>(slots.front(), slots.front() + static_cast<int>(slots.size())));
    return is_run && is_tile(packed) ? as_fragment(packed, arrangement_, slots.front()) : packed;
  }

  mlir::Value piece(int first, int count) { return gather(llvm::to_vector(llvm::seq<int>(first, first + count))); }

  /// The registers that `part`, moved by `origin`, would hold, in its order.
  [[nodiscard]] llvm::SmallVector<int> slots_of(const layout& part, const coordinates& origin) const {
    llvm::SmallVector<int> slots;
    for (int slot = 0; slot < part.size(axis::slot); ++slot) {
      coordinates offset = part.offset(axis::slot, slot);
      for (int dimension = 0; dimension < part.rank(); ++dimension) offset.at(dimension) += origin.at(dimension);
      slots.push_back(slot_of(offset));
    }
    return slots;
  }

  /// Hands out the elements of `value`, a scalar or a vector, to the given registers.
  void scatter(llvm::ArrayRef<int> slots, mlir::Value value) {
    for (const auto& [index, slot] : llvm::enumerate(slots)) set(slot, {value, static_cast<int>(index)});
  }

 private:
  mlir::Value extract(held part) {
    return is_tile(part.source) ? ops_.createOrFold<mlir::vector::ExtractOp>(part.source, std::int64_t{part.index})
                                : part.source;
  }

  mlir::Value pack(llvm::ArrayRef<held> parts) {
    const held first = parts.front();
    const auto count = static_cast<std::int64_t>(parts.size());
    if (count == 1) return extract(first);
    const auto type = mlir::VectorType::get(count, mlir::getElementTypeOrSelf(first.source));
    if (llvm::all_equal(parts)) return ops_.createOrFold<mlir::vector::BroadcastOp>(type, extract(first));
    const bool is_slice = llvm::all_of(llvm::enumerate(parts), [&](const auto& each) {
      return each.value() == held{first.source, first.index + static_cast<int>(each.index())};
    });
    if (!is_slice)
      return mlir::vector::FromElementsOp::create(ops_, type,
                                                  llvm::map_to_vector(parts, [&](held part) { return extract(part); }));
    if (first.source.getType() == type) return first.source;
    using sizes = llvm::ArrayRef<std::int64_t>;
    return mlir::vector::ExtractStridedSliceOp::create(ops_, first.source, sizes{first.index}, sizes{count}, sizes{1});
  }

  op_builder& ops_;
  mlir::Location location_;
  layout arrangement_;
  std::vector<held> slots_;
  producer produce_;
};

}  // namespace pantile::detail
