// Emits loads, stores and edge masks in tile IR. A box of a tensor becomes a `pantile.read` or `pantile.write`, which
// guard only the upper edge; any other access becomes a gather or a scatter under an explicit mask.
#pragma once

#include <pantile/dialect/patterns.hpp>
#include <pantile/dialect/program.hpp>
#include <pantile/transforms/tile_emitter.hpp>

namespace pantile::detail {

struct tensor_access {
  mlir::Value tensor;
  index_list indices;
  /// For each index that has one, the tile that stands for its `computed`.
  llvm::DenseMap<mlir::Value, tile_value> tiles{};
  llvm::SmallVector<loop_index_info> computed_along{};  ///< The loops along which those tiles vary.

  bool may_be_box = true;

  /// Each index with the dimension that it addresses.
  [[nodiscard]] auto by_dimension() const { return llvm::zip(indices, dimensions_of_tensor(tensor.getType())); }
};

class access_emitter : public tile_emitter {
 public:
  access_emitter(op_builder& builder, kernel_op kernel, program_op program)
      : tile_emitter(builder, kernel), program_(program) {}

  /// A dimension's size, as an index.
  mlir::Value extent(llvm::StringRef dimension) {
    if (size_of(dimension) != dynamic) return index_constant(size_of(dimension));
    return extent_op::create(ops, first_name_of(program_, dimension));
  }

  /// The value of `index` over the dimensions along which it varies.
  tile_value coordinate(const affine_index& index, mlir::Type integer) {
    names dimensions;
    for (const auto& term : index.terms) {
      if (term.loop.is_range) dimensions.push_back(term.loop.axis);
    }
    tile_value sum{splat(type_for(dimensions, integer), static_cast<double>(index.constant)), dimensions};
    for (const auto& [loop, factor] : index.terms) {
      tile_value part = uniform(loop.index, loop.is_range ? names{loop.axis} : names{}, integer);
      if (step_of(loop) > 1) {
        const mlir::Value step = iota_op::create(ops, type_for(part.dimensions, ops.getIndexType()), {});
        mlir::Value within = mlir::arith::IndexCastOp::create(ops, part.value.getType(), step);
        if (is_stacked(loop.axis)) {
          const auto number = [&](std::int64_t value) {
            return splat(tile_type_of(within), static_cast<double>(value));
          };
          within = mlir::arith::ShRUIOp::create(ops, within, number(llvm::Log2_64(stacked_stride(loop.axis))));
          within = mlir::arith::AndIOp::create(ops, within, number(step_of(loop) - 1));
        }
        part.value = mlir::arith::AddIOp::create(ops, part.value, within);
      }
      part.value = ops.createOrFold<mlir::arith::MulIOp>(part.value,
                                                         splat(tile_type_of(part.value), static_cast<double>(factor)));
      sum.value = ops.createOrFold<mlir::arith::AddIOp>(arrange(part, dimensions).value, sum.value);
    }
    return sum;
  }

  /// Replaces what lies past the loop's extent, which a producer such as `exp` may have made non-zero.
  tile_value pad(tile_value tile, const loop_index_info& loop, double filler) {
    if (!overhangs(loop) || (filler == 0 && llvm::is_contained(tile.zero_padded, loop.axis))) return tile;
    const mlir::Value inside = arrange(within_extent(loop), tile.dimensions).value;
    tile.value = mlir::arith::SelectOp::create(ops, inside, tile.value, splat(tile_type_of(tile.value), filler));
    return tile;
  }

  tile_value load(const tensor_access& access, const names& dimensions) {
    tile_value result{{}, dimensions};
    for (const auto& [index, dimension] : access.by_dimension()) {
      const loop_index_info* loop = index.plain();
      if (loop != nullptr && loop->is_range && is_no_longer(program_, dimension, loop->axis))
        result.zero_padded.push_back(loop->axis);
    }
    const mlir::Type type = type_for(dimensions, mlir::getElementTypeOrSelf(access.tensor));
    if (const auto found = as_box(access, dimensions)) {
      result.value = read_op::create(ops, type, found->operands, found->attributes);
    } else {
      const lowered_access each = as_scattered(access, dimensions);
      result.value = gather_op::create(ops, type, each.operands, each.attributes);
    }
    return result;
  }

  /// `adds` makes it an atomic addition.
  void store(const tensor_access& access, const tile_value& tile, bool adds) {
    // The tensor's edge drops a tile's overhang only if it comes no later than the loop's.
    auto unguarded = llvm::filter_to_vector(access.computed_along, [&](const auto& loop) { return overhangs(loop); });
    for (const auto& [index, dimension] : access.by_dimension()) {
      for (const auto& [loop, factor] : index.terms) {
        if (overhangs(loop) && (index.plain() == nullptr || !is_no_longer(program_, dimension, loop.axis)))
          unguarded.push_back(loop);
      }
    }
    if (auto found = unguarded.empty() && !adds ? as_box(access, tile.dimensions) : std::nullopt) {
      found->operands.insert(found->operands.begin(), tile.value);
      write_op::create(ops, {}, found->operands, found->attributes);
      return;
    }
    lowered_access each = as_scattered(access, tile.dimensions);
    mlir::Value& mask = each.operands.back();
    for (const loop_index_info& loop : unguarded)
      mask = ops.createOrFold<mlir::arith::AndIOp>(arrange(within_extent(loop), tile.dimensions).value, mask);
    each.operands.push_back(tile.value);
    if (adds) each.attributes.emplace_back(atomic_add_attribute, ops.getUnitAttr());
    scatter_op::create(ops, {}, each.operands, each.attributes);
  }

 private:
  /// The operands of an op, from the tensor on, and its attributes.
  struct lowered_access {
    llvm::SmallVector<mlir::Value> operands;
    llvm::SmallVector<mlir::NamedAttribute> attributes;
  };

  /// Bounds on an index, overhang included. Long doubles cannot overflow here.
  struct index_range {
    long double least = 0;
    long double most = 0;
  };

  mlir::Value index_constant(std::int64_t value) { return mlir::arith::ConstantIndexOp::create(ops, value); }

  [[nodiscard]] std::int64_t size_of(llvm::StringRef dimension) const {
    return program_op(program_).find_dimension(dimension).size();
  }
  [[nodiscard]] std::int64_t bound_of(llvm::StringRef dimension) const {
    return size_of(dimension) == dynamic ? largest_extent : size_of(dimension);
  }
  [[nodiscard]] std::int64_t step_of(const loop_index_info& loop) const {
    return loop.is_range ? tile_size(loop.axis) : 1;
  }

  [[nodiscard]] bool overhangs(const loop_index_info& loop) const {
    return step_of(loop) > 1 && (size_of(loop.axis) == dynamic || size_of(loop.axis) % step_of(loop) != 0);
  }

  [[nodiscard]] index_range range_of(const affine_index& index) const {
    index_range range{static_cast<long double>(index.constant), static_cast<long double>(index.constant)};
    for (const auto& [loop, factor] : index.terms) {
      (factor < 0 ? range.least : range.most) +=
          static_cast<long double>(factor) * (round_up(bound_of(loop.axis), step_of(loop)) - 1);
    }
    return range;
  }

  [[nodiscard]] bool stays_below(const affine_index& index, llvm::StringRef dimension) const {
    const loop_index_info* loop = index.plain();
    if (loop != nullptr && !overhangs(*loop) && is_no_longer(program_, loop->axis, dimension)) return true;
    return range_of(index).most < (size_of(dimension) == dynamic ? 1 : size_of(dimension));
  }

  static bool fits_i32(long double value) { return std::fabs(value) <= std::numeric_limits<std::int32_t>::max(); }

  /// A scalar index, repeated.
  tile_value uniform(mlir::Value index, const names& dimensions, mlir::Type integer) {
    return {broadcast(ops.createOrFold<mlir::arith::IndexCastOp>(integer, index), type_for(dimensions, integer)),
            dimensions};
  }

  tile_value within_extent(const loop_index_info& loop) {
    const tile_value position = coordinate({.terms = {{loop, 1}}}, ops.getI32Type());
    const tile_value limit = uniform(extent(loop.axis), position.dimensions, ops.getI32Type());
    return {mlir::arith::CmpIOp::create(ops, mlir::arith::CmpIPredicate::slt, position.value, limit.value),
            position.dimensions};
  }

  /// An index with its computed part. In i32 the sum wraps, as the language's integers do.
  tile_value position_of(const affine_index& index, const tensor_access& access, mlir::Type integer) {
    if (!index.computed) return coordinate(index, integer);
    tile_value added = access.tiles.at(index.computed);
    const tile_value affine = coordinate(index, integer);
    if (!integer.isInteger(32))
      added.value = mlir::arith::ExtSIOp::create(ops, type_for(added.dimensions, integer), added.value);
    names all = added.dimensions;
    for (const llvm::StringRef axis : affine.dimensions) {
      if (!llvm::is_contained(all, axis)) all.push_back(axis);
    }
    const mlir::Value first = arrange(added, all).value;
    return {ops.createOrFold<mlir::arith::AddIOp>(first, arrange(affine, all).value), all};
  }

  std::optional<lowered_access> as_box(const tensor_access& access, const names& dimensions) {
    if (!access.may_be_box || has_computed(access.indices) ||
        llvm::any_of(dimensions, [&](llvm::StringRef each) { return is_stacked(each); }))
      return std::nullopt;
    names axes;
    llvm::SmallVector<int> along;
    llvm::SmallVector<bool> padded;
    int number = 0;
    for (const auto& [index, dimension] : access.by_dimension()) {
      const std::size_t earlier_axes = axes.size();
      for (const auto& [loop, factor] : index.terms) {
        if (step_of(loop) == 1) continue;
        if (factor != 1 || axes.size() > earlier_axes) return std::nullopt;
        axes.push_back(loop.axis);
        along.push_back(number);
        padded.push_back(!stays_below(index, dimension));
      }
      const bool is_guarded = axes.size() > earlier_axes || stays_below(index, dimension);
      if (!is_guarded || range_of(index).least < 0 || !fits_i32(range_of(index).most)) return std::nullopt;
      ++number;
    }
    if (axes.empty() || axes != kept_axes(dimensions)) return std::nullopt;
    lowered_access result{{access.tensor}, llvm::to_vector(transfer_view::attributes(ops, along, padded))};
    for (const affine_index& index : access.indices) {
      mlir::Value start = index_constant(index.constant);
      for (const auto& [loop, factor] : index.terms) start = scalar(ops, loop.index) * factor + start;
      result.operands.push_back(start);
    }
    return result;
  }

  lowered_access as_scattered(const tensor_access& access, const names& dimensions) {
    namespace arith = mlir::arith;
    long double elements = 1;
    bool is_small = true;
    for (const auto& [index, dimension] : access.by_dimension()) {
      elements *= bound_of(dimension);
      is_small &= fits_i32(range_of(index).least) && fits_i32(range_of(index).most) && fits_i32(elements);
    }
    const names shape = dimensions_of_tensor(access.tensor.getType());
    const llvm::SmallVector<stride> strides = strides_of(access.tensor);
    long double reach = 0;
    for (const auto& [distance, dimension] : llvm::zip(strides, shape))
      reach +=
          static_cast<long double>(distance.size == dynamic ? largest_extent : distance.size) * bound_of(dimension);
    is_small &= fits_i32(reach);
    const mlir::Type integer = ops.getIntegerType(is_small ? 32 : 64);
    mlir::Value offsets = splat(type_for(dimensions, integer), 0);
    mlir::Value mask = splat(type_for(dimensions, ops.getI1Type()), 1);
    // Each index is scaled and tested over its own few dimensions, before it is broadcast.
    tile_value stride{splat(type_for({}, integer), 1)};
    for (const std::size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
      const affine_index& index = access.indices[axis];
      const llvm::StringRef dimension = shape[axis];
      if (!strides.empty())
        stride = uniform(
            strides[axis].size == dynamic ? extent(strides[axis].dimension) : index_constant(strides[axis].size), {},
            integer);
      const tile_value position = position_of(index, access, integer);
      const auto widened = [&](mlir::Value part) { return arrange({part, position.dimensions}, dimensions).value; };
      const tile_value size = uniform(extent(dimension), {}, integer);
      if (index.computed || range_of(index).least < 0 || !stays_below(index, dimension)) {
        // As an unsigned number a negative coordinate is huge, so one comparison guards both edges.
        const mlir::Value inside = arith::CmpIOp::create(ops, arith::CmpIPredicate::ult, position.value,
                                                         arrange(size, position.dimensions).value);
        mask = ops.createOrFold<arith::AndIOp>(widened(inside), mask);
      }
      const mlir::Value scaled =
          ops.createOrFold<arith::MulIOp>(position.value, arrange(stride, position.dimensions).value);
      offsets = ops.createOrFold<arith::AddIOp>(widened(scaled), offsets);
      stride.value = ops.createOrFold<arith::MulIOp>(size.value, stride.value);
    }
    lowered_access result{{access.tensor, offsets, mask}};
    const auto [affine, repeat] = without_repeat(access.indices);
    if (has_computed(affine)) return result;
    result.attributes = write_named_indices(ops.getContext(), affine);
    if (repeat > 1) result.attributes.emplace_back("repeat", ops.getI64IntegerAttr(repeat));
    return result;
  }

  program_op program_;
};

}  // namespace pantile::detail
