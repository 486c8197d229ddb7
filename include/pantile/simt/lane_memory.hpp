// Loads and stores that each lane makes for itself. They serve any layout and any shape, as wide as alignment allows.
#pragma once

#include <pantile/simt/lane_program.hpp>
#include <pantile/simt/scattered_runs.hpp>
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
      store({write.tile()}, in_tensor(write.transfer()));
    } else if (auto gather = mlir::dyn_cast<gather_op>(op)) {
      hasten(load(gather, at_offsets(gather)), gather);
    } else if (auto scatter = mlir::dyn_cast<scatter_op>(op)) {
      store_scattered(scatter);
    } else if (auto shared_read = mlir::dyn_cast<read_shared_op>(op)) {
      load(op->getResult(0),
           in_shared(op->getResult(0), op->getOperands(), shared_read.memory(), shared_read.integer("offset")))
          .force();
    } else if (auto shared_write = mlir::dyn_cast<write_shared_op>(op)) {
      const mlir::Value tile = op->getOperand(0);
      store({tile},
            in_shared(tile, op->getOperands().drop_front(), shared_write.memory(), shared_write.integer("offset")));
    } else {
      return mlir::isa<tensor_op>(op);
    }
    return true;
  }

  /// Defines a tile from a row-major matrix in shared memory at `base`, which is aligned to its swizzle. If the tile is
  /// wider, it repeats each column. Each part is loaded when it is first needed.
  void load_matrix(mlir::Value tile, const layout& memory, mlir::Value base) {
    const layout& arrangement = layout_of(tile);
    const int repeat = arrangement.extent(1) / memory.extent(1);
    const int swizzled = memory.mixing().mask();
    const llvm::SmallVector<scalar> own = code_.origin_in(arrangement);
    const auto locate = [=, this, splits = splits_addresses(arrangement, memory)](int slot) {
      const coordinates step = arrangement.offset(axis::slot, slot);
      const mlir::Type type = mlir::getElementTypeOrSelf(tile);
      if (!splits) {
        const scalar address = emit_address(memory, {own[0] + step[0], (own[1] + step[1]) / repeat});
        return location{advance(ops_, base, type, address), always()};
      }
      // The lanes' own parts take few registers, as the rest goes into each instruction.
      const int further = memory.position(axis::address, {step[0], step[1] / repeat});
      const scalar address = emit_address(memory, {own[0], own[1] / repeat}) ^ (further & swizzled);
      return location{advance(ops_, advance(ops_, base, type, address), type, code_.number(further & ~swizzled)),
                      always()};
    };
    load(tile, {base, 1, repeat > 1 ? 1 : std::gcd(longest_run(tile, 1), memory.run(axis::address, 1)), locate});
  }

 private:
  static constexpr int widest_bytes = 16;

  /// Whether an element's address comes from its lane's and its register's, as `load_matrix` joins them.
  static bool splits_addresses(const layout& held, const layout& memory) {
    const int swizzled = memory.mixing().mask();
    const auto address_of = [&, repeat = held.extent(1) / memory.extent(1)](const coordinates& element) {
      return memory.position(axis::address, {element[0], element[1] / repeat});
    };
    for (int slot = 0; slot < held.size(axis::slot); ++slot) {
      const int further = address_of(held.offset(axis::slot, slot));
      for (int subgroup = 0; subgroup < held.size(axis::subgroup); ++subgroup) {
        // The last lane has every bit set that any has.
        const int lane = held.size(axis::lane) - 1;
        const int own = address_of(held.at(subgroup, lane, 0));
        if (address_of(held.at(subgroup, lane, slot)) != (own ^ (further & swizzled)) + (further & ~swizzled))
          return false;
      }
    }
    return true;
  }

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
    int step = 1;    ///< How far apart they lie. `locate` gives the start of their span.
    int phase = 0;   ///< Where in that span the first is.
    int repeat = 1;  ///< How many neighbours in a run are the same element.
  };

  /// A load that is not eager may wait until its value is needed. A small one should not: issued together, its parts
  /// overlap their latency.
  static void hasten(fragment& values, mlir::Value tile) {
    constexpr int small_bytes = 128;
    if (is_eager(tile.getDefiningOp()) || values.size() * element_bytes(tile) <= small_bytes) values.force();
  }

  scalar always() { return {ops_, ops_.getI1Type(), -1}; }

  static int longest_run(mlir::Value tile, int dimension, int repeat = 1) {
    for (const digit& each : layout_of(tile).digits()) {
      if (each.along == axis::slot && each.dimension == dimension && each.stride == 1) {
        return std::gcd(each.size, repeat * std::min(widest_bytes / element_bytes(tile), 8));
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

  /// Moves a position in a tensor by one in a tile. Stacks and repeats are powers of two, so a lane's part and a
  /// register's can be added one after the other.
  static void displace(auto& position, transfer_view transfer, const auto& within) {
    const llvm::ArrayRef<int> stack = transfer.stack();
    for (const auto& [number, dimension] : llvm::enumerate(transfer.dimensions())) {
      if (number > 0 || stack.empty())
        position[dimension] = position[dimension] + (within[number] / (number == 1 ? transfer.repeat() : 1));
    }
    int stride = 1;
    for (std::size_t dimension = stack.size(); dimension-- > 0; stride *= stack[dimension])
      position[dimension] = position[dimension] + (within[0] / stride % stack[dimension]);
  }

  addressing in_tensor(transfer_view transfer) {
    const mlir::Value tile = transfer.tile();
    auto tensor = transfer.tensor().getDefiningOp<tensor_op>();
    const llvm::SmallVector<unsigned> dimensions(transfer.dimensions());
    const layout& arrangement = layout_of(tile);
    const int last_axis = arrangement.rank() - 1;
    const unsigned last = tensor.rank() - 1;
    const int repeat = transfer.repeat();
    std::int64_t width = dimensions.back() == last ? std::max(longest_run(tile, last_axis, repeat) / repeat, 1) : 1;
    width = std::gcd(width, known_divisor(transfer.origin()[last]));
    for (unsigned outer = 0; outer < last; ++outer) width = std::gcd(width, known_divisor(tensor.stride(outer)));
    if (transfer.is_padded(last_axis)) width = std::gcd(width, known_divisor(tensor.extent(last)));

    // Constants are added last, so that windows which overlap have their common addresses and tests in common.
    llvm::SmallVector<scalar> start;
    llvm::SmallVector<std::int64_t> shift;
    for (const mlir::Value index : transfer.origin()) {
      const linear_form form(index);
      const bool is_sum = form.terms.size() <= 1 && llvm::all_of(llvm::make_second_range(form.terms), is_one_or_more);
      scalar sum = is_sum ? code_.number(0) : code_.mapped(index);
      if (is_sum && !form.terms.empty()) sum = code_.mapped(form.terms.front().first) * form.terms.front().second;
      start.push_back(sum);
      shift.push_back(is_sum ? form.constant : 0);
    }
    displace(start, transfer, code_.origin_in(arrangement));
    scalar offset(ops_, ops_.getI64Type(), 0);
    for (const auto& [dimension, position] : llvm::enumerate(start)) {
      const scalar wide = transfer.is_guarded()
                              ? scalar(ops_, ops_.createOrFold<mlir::arith::ExtSIOp>(ops_.getI64Type(), position))
                              : position.as_i64();
      offset = offset + wide * code_.mapped(tensor.stride(dimension));
    }
    const mlir::Type type = mlir::getElementTypeOrSelf(tile);
    const mlir::Value first = advance(ops_, tensor.pointer(), type, offset);
    const auto locate = [=, this](int slot) mutable {
      llvm::SmallVector<std::int64_t> step = shift;
      displace(step, transfer, arrangement.offset(axis::slot, slot));
      scalar further(ops_, ops_.getI64Type(), 0);
      scalar is_inside = always();
      for (const auto& [dimension, distance] : llvm::enumerate(step)) {
        further = further + code_.mapped(tensor.stride(dimension)) * distance;
        const std::size_t number = llvm::find(dimensions, dimension) - dimensions.begin();
        if (number < dimensions.size() ? !transfer.is_padded(number) : !transfer.is_guarded()) continue;
        is_inside = (start[dimension] + distance).below(code_.mapped(tensor.extent(dimension))) & is_inside;
      }
      return location{advance(ops_, first, type, further), is_inside};
    };
    const int copies = width > 1 ? repeat : 1;
    return {tensor.pointer(), last_axis, static_cast<int>(width) * copies, locate, 1, 0, copies};
  }

  static bool is_one_or_more(std::int64_t factor) { return factor >= 1; }

  /// The widest run that is aligned, under one mask, and along a dimension in which lanes hold neighbours.
  template <class Op>
  std::pair<int, scattered_run> widest_run(Op access) {
    constexpr int longest_vector = 8;
    auto tensor = access.tensor().template getDefiningOp<tensor_op>();
    const buffer_info& buffer = code_.kernel.buffer_of(tensor);
    const int alignment = buffer.strides.empty()            ? buffer.base_alignment
                          : buffer.strides.back().size == 1 ? code_.kernel.info.strided_alignment
                                                            : 1;
    const int longest = std::min(std::min(alignment, widest_bytes) / element_bytes(access.tile()), longest_vector);
    const linear_form form(access.offsets());
    for (const auto& [dimension, name] : llvm::enumerate(axes_of(access.tile()))) {
      for (int width = is_atomic_add(access) ? 1 : longest_run(access.tile(), dimension); width > 1; width /= 2) {
        const std::optional<scattered_run> run = run_of(form, name, width);
        // A span with gaps must not reach past the end of a row.
        if (run && run->span() <= longest && masks_agree(access.mask(), access.mask(), name, width) &&
            (run->step == 1 ||
             (buffer.strides.empty() && is_multiple_of(tensor.extent(tensor.rank() - 1), run->span()))))
          return {static_cast<int>(dimension), *run};
      }
    }
    return {0, {}};
  }

  template <class Op>
  addressing at_offsets(Op access, bool is_wide = true) {
    const mlir::Value base = access.tensor().template getDefiningOp<tensor_op>().pointer();
    const auto [dimension, run] = is_wide ? widest_run(access) : std::pair(0, scattered_run{});
    const auto locate = [=, this, phase = run.phase](int slot) mutable {
      const scalar offset = scalar(ops_, code_.of(access.offsets()).element(slot)) - phase;
      return location{advance(ops_, base, mlir::getElementTypeOrSelf(access.tensor()), offset),
                      scalar(ops_, code_.of(access.mask()).element(slot))};
    };
    return {base, dimension, run.width, locate, run.step, run.phase};
  }

  /// Scatters that fill each other's gaps are stored together, where the last of them stands.
  void store_scattered(scatter_op scatter) {
    const addressing where = at_offsets(scatter);
    if (where.step == 1) return store({scatter.tile()}, where, is_atomic_add(scatter));
    const llvm::SmallVector<scatter_op> group =
        interleaved_with(scatter, axes_of(scatter.tile()) [where.dimension], { where.width, where.step, where.phase });
    const auto is_alike = [&](scatter_op other) { return at_offsets(other).width == where.width; };
    if (group.empty() || !llvm::all_of(group, is_alike)) return store({scatter.tile()}, at_offsets(scatter, false));
    if (llvm::none_of(group, [&](scatter_op other) { return scatter->isBeforeInBlock(other); }))
      store(llvm::map_to_vector(group, [](scatter_op each) { return each.tile(); }), where);
  }

  addressing in_shared(mlir::Value tile, mlir::ValueRange origin, const layout& memory, int offset) {
    const mlir::Value base = advance(ops_, shared_memory(ops_, code_.kernel), ops_.getI8Type(), code_.number(offset));
    const layout& arrangement = layout_of(tile);
    llvm::SmallVector<scalar> start = code_.origin_in(arrangement);
    for (auto [own, given] : llvm::zip(start, origin)) own = own + code_.mapped(given);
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
    const int span = where.width * where.step / where.repeat;
    if (span > 1) type = mlir::VectorType::get(span, type);
    return code_.define(tile, [=, this](fragment& values, int slot) {
      const llvm::SmallVector<int> run = run_around(values, slot, where);
      const auto [pointer, is_inside] = where.locate(run.front());
      const mlir::Value safe = is_inside.choose(pointer, where.base);
      const mlir::Value loaded = mlir::LLVM::LoadOp::create(ops_, type, safe, span * element_bytes(tile));
      if (where.repeat == 1 && run.back() - run.front() == span - 1)
        as_fragment(loaded, values.arrangement(), run.front());
      const mlir::Value kept = is_inside.choose(loaded, mlir::arith::ConstantOp::create(ops_, ops_.getZeroAttr(type)));
      for (int index = 0; index < where.width; ++index)
        values.set(run[index], {kept, (index / where.repeat * where.step) + where.phase});
    });
  }

  /// Several `tiles` take turns in memory, element by element.
  void store(llvm::ArrayRef<mlir::Value> tiles, const addressing& where, bool adds = false) {
    fragment& values = code_.of(tiles.front());
    const scalar is_chosen = code_.is_first_copy(values.arrangement());
    for (int slot = 0; slot < values.size(); ++slot) {
      if (values.offset_of(slot).at(where.dimension) % where.width != 0) continue;
      const llvm::SmallVector<int> slots = run_around(values, slot, where);
      const mlir::Value run = tiles.size() == 1 ? values.gather(slots) : interleave(tiles, slots);
      const location target = where.locate(slot);
      only_if(ops_, target.is_inside & is_chosen, [&] {
        if (adds) emit_atomic_add(ops_, target.pointer, run, "device");
        if (!adds)
          mlir::LLVM::StoreOp::create(ops_, run, target.pointer, element_count(run.getType()) * element_bytes(run));
      });
    }
  }

  mlir::Value interleave(llvm::ArrayRef<mlir::Value> tiles, llvm::ArrayRef<int> slots) {
    llvm::SmallVector<mlir::Value> elements;
    for (const int slot : slots) {
      for (const mlir::Value tile : tiles) elements.push_back(code_.of(tile).element(slot));
    }
    return mlir::vector::FromElementsOp::create(
        ops_, mlir::VectorType::get(std::ssize(elements), elements.front().getType()), elements);
  }

  lane_program& code_;
  op_builder& ops_;
};

}  // namespace pantile::detail
