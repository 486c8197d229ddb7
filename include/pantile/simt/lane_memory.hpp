// Loads and stores that each lane makes for itself. They serve any layout and any shape, as wide as alignment allows.
#pragma once

#include <pantile/simt/lane_program.hpp>
#include <pantile/transforms/atomics.hpp>

namespace pantile::detail {

/// `layout::position` for a memory layout, in the IR.
inline scalar emit_address(const layout& memory, llvm::ArrayRef<scalar> element) {
  scalar address = element.front() * 0;
  int weight = 1;
  for (const digit& each : memory.digits()) {
    scalar part = element[each.dimension] / each.stride;
    if (each.stride * each.size < memory.extent(each.dimension)) part = part % each.size;
    address = address + part * weight;
    weight *= each.size;
  }
  const swizzle mixing = memory.mixing();
  return mixing.bits == 0 ? address : address ^ ((address >> mixing.shift) & mixing.mask());
}

class lane_memory {
 public:
  explicit lane_memory(lane_program& code) : code_(code), ops_(code.ops) {}

  /// Returns whether `op` was a memory access.
  bool lower(mlir::Operation* op) {
    if (auto read = mlir::dyn_cast<read_op>(op)) {
      hasten(load(read, in_tensor(read.transfer())), read);
    } else if (auto write = mlir::dyn_cast<write_op>(op)) {
      store(write.tile(), in_tensor(write.transfer()));
    } else if (auto gather = mlir::dyn_cast<gather_op>(op)) {
      hasten(load(gather, at_offsets(gather.tensor(), gather.offsets(), gather.mask())), gather);
    } else if (auto scatter = mlir::dyn_cast<scatter_op>(op)) {
      store(scatter.tile(), at_offsets(scatter.tensor(), scatter.offsets(), scatter.mask()), is_atomic_add(op));
    } else if (auto shared_read = mlir::dyn_cast<read_shared_op>(op)) {
      load(op->getResult(0),
           in_shared(op->getResult(0), op->getOperands(), shared_read.memory(), shared_read.integer("offset")))
          .force();
    } else if (auto shared_write = mlir::dyn_cast<write_shared_op>(op)) {
      const mlir::Value tile = op->getOperand(0);
      store(tile,
            in_shared(tile, op->getOperands().drop_front(), shared_write.memory(), shared_write.integer("offset")));
    } else {
      return mlir::isa<tensor_op>(op);
    }
    return true;
  }

 private:
  static constexpr int widest_bytes = 16;

  struct location {
    mlir::Value pointer;
    scalar is_inside;
  };

  /// How a tile's registers map to memory: in runs of `width` neighbours along `dimension`.
  struct addressing {
    mlir::Value base;  ///< Always safe to load from.
    int dimension = 0;
    int width = 1;
    std::function<location(int slot)> locate;
  };

  /// A load that is not eager may wait until its value is needed. A small one should not: issued together, its parts
  /// overlap their latency.
  static void hasten(fragment& values, mlir::Value tile) {
    constexpr int small_bytes = 128;
    if (is_eager(tile.getDefiningOp()) || values.size() * element_bytes(tile) <= small_bytes) values.force();
  }

  scalar always() { return {ops_, ops_.getI1Type(), -1}; }

  static int longest_run(mlir::Value tile, int dimension) {
    for (const digit& each : layout_of(tile).digits()) {
      if (each.along == axis::slot && each.dimension == dimension && each.stride == 1) {
        return std::gcd(each.size, std::min(widest_bytes / element_bytes(tile), 8));
      }
    }
    return 1;
  }

  static llvm::SmallVector<int> run_around(const fragment& values, int slot, const addressing& where) {
    coordinates origin = values.offset_of(slot);
    origin.at(where.dimension) -= origin.at(where.dimension) % where.width;
    return values.slots_of(layout(values.arrangement().rank()).repeated(axis::slot, where.width, where.dimension),
                           origin);
  }

  addressing in_tensor(transfer_view transfer) {
    const mlir::Value tile = transfer.tile();
    auto tensor = transfer.tensor().getDefiningOp<tensor_op>();
    const llvm::SmallVector<unsigned> dimensions(transfer.dimensions());
    const layout& arrangement = layout_of(tile);
    const int last_axis = arrangement.rank() - 1;
    const unsigned last = tensor.rank() - 1;
    std::int64_t width = dimensions.back() == last ? longest_run(tile, last_axis) : 1;
    width = std::gcd(width, known_divisor(transfer.origin()[last]));
    for (unsigned outer = 0; outer < last; ++outer) width = std::gcd(width, known_divisor(tensor.stride(outer)));
    if (transfer.is_padded(last_axis)) width = std::gcd(width, known_divisor(tensor.extent(last)));

    llvm::SmallVector<scalar> start =
        llvm::map_to_vector(transfer.origin(), [&](mlir::Value index) { return code_.mapped(index); });
    for (const auto& [dimension, own] : llvm::zip(dimensions, code_.origin_in(arrangement)))
      start[dimension] = start[dimension] + own;
    scalar offset(ops_, ops_.getI64Type(), 0);
    for (const auto& [dimension, position] : llvm::enumerate(start))
      offset = offset + position.as_i64() * code_.mapped(tensor.stride(dimension));
    const mlir::Type type = mlir::getElementTypeOrSelf(tile);
    const mlir::Value first = advance(ops_, tensor.pointer(), type, offset);
    const auto locate = [=, this](int slot) mutable {
      const coordinates step = arrangement.offset(axis::slot, slot);
      scalar further(ops_, ops_.getI64Type(), 0);
      scalar is_inside = always();
      for (const auto& [number, dimension] : llvm::enumerate(dimensions)) {
        further = further + code_.mapped(tensor.stride(dimension)) * step.at(number);
        if (!transfer.is_padded(number)) continue;
        is_inside = (start[dimension] + step.at(number)).below(code_.mapped(tensor.extent(dimension))) & is_inside;
      }
      return location{advance(ops_, first, type, further), is_inside};
    };
    return {tensor.pointer(), last_axis, static_cast<int>(width), locate};
  }

  addressing at_offsets(mlir::Value memory, mlir::Value offsets, mlir::Value mask) {
    const mlir::Value base = memory.getDefiningOp<tensor_op>().pointer();
    const auto locate = [=, this](int slot) {
      return location{advance(ops_, base, mlir::getElementTypeOrSelf(memory), code_.of(offsets).element(slot)),
                      scalar(ops_, code_.of(mask).element(slot))};
    };
    return {base, 0, 1, locate};
  }

  addressing in_shared(mlir::Value tile, mlir::ValueRange origin, const layout& memory, int offset) {
    const layout& arrangement = layout_of(tile);
    llvm::SmallVector<scalar> start = code_.origin_in(arrangement);
    for (auto [own, given] : llvm::zip(start, origin)) own = own + code_.mapped(given);
    const mlir::Value base = advance(ops_, shared_memory(ops_, code_.kernel), ops_.getI8Type(), code_.number(offset));
    const int dimension = memory.digits().empty() ? 0 : memory.digits().front().dimension;
    const auto locate = [=, this](int slot) {
      llvm::SmallVector<scalar> element = start;
      for (auto [own, step] : llvm::zip(element, arrangement.offset(axis::slot, slot))) own = own + step;
      return location{advance(ops_, base, mlir::getElementTypeOrSelf(tile), emit_address(memory, element)), always()};
    };
    return {base, dimension, std::gcd(longest_run(tile, dimension), memory.run(axis::address, dimension)), locate};
  }

  /// A lane outside the tensor loads from its start and drops the value, so that no branch keeps loads apart.
  fragment& load(mlir::Value tile, const addressing& where) {
    mlir::Type type = mlir::getElementTypeOrSelf(tile);
    if (where.width > 1) type = mlir::VectorType::get(where.width, type);
    return code_.define(tile, [=, this](fragment& values, int slot) {
      const llvm::SmallVector<int> run = run_around(values, slot, where);
      const auto [pointer, is_inside] = where.locate(run.front());
      const mlir::Value safe = is_inside.choose(pointer, where.base);
      const mlir::Value loaded = mlir::LLVM::LoadOp::create(ops_, type, safe, where.width * element_bytes(tile));
      if (run.back() - run.front() == where.width - 1) as_fragment(loaded, values.arrangement(), run.front());
      values.scatter(run, is_inside.choose(loaded, mlir::arith::ConstantOp::create(ops_, ops_.getZeroAttr(type))));
    });
  }

  void store(mlir::Value tile, const addressing& where, bool adds = false) {
    fragment& values = code_.of(tile);
    const scalar is_chosen = code_.is_first_copy(values.arrangement());
    for (int slot = 0; slot < values.size(); ++slot) {
      if (values.offset_of(slot).at(where.dimension) % where.width != 0) continue;
      const mlir::Value run = values.gather(run_around(values, slot, where));
      const location target = where.locate(slot);
      only_if(ops_, target.is_inside & is_chosen, [&] {
        if (adds) emit_atomic_add(ops_, target.pointer, run, "device");
        if (!adds) mlir::LLVM::StoreOp::create(ops_, run, target.pointer, where.width * element_bytes(tile));
      });
    }
  }

  lane_program& code_;
  op_builder& ops_;
};

}  // namespace pantile::detail
