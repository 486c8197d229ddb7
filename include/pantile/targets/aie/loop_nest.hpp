// A tiled kernel's loops, and its loads and stores as affine functions of them.
#pragma once

#include <pantile/loops/expression.hpp>
#include <pantile/targets/aie/dialects.hpp>

namespace pantile::detail::aie {

using numbers = llvm::SmallVector<std::int64_t, 8>;
inline constexpr int none = -1;

/// Equal keys stay in rising order.
inline void sort_by(llvm::MutableArrayRef<int> items, llvm::function_ref<std::int64_t(int)> key) {
  std::ranges::sort(items, {}, [&](int item) { return std::pair(key(item), item); });
}

/// What a plan is made for where an extent is given at launch.
inline constexpr std::int64_t usual_dynamic_extent = 256;

struct loop_info {
  int dimension = none;  ///< A position in `loop_nest::dimensions`. None if it takes one element at a time.
  std::int64_t extent = 1;
  int parent = none;
  mlir::Value counter;
  for_op op;  ///< Null if it is parallel.
  llvm::StringRef axis;
  bool is_dynamic = false;  ///< Its extent is then `usual_dynamic_extent`.
};

struct index_form {
  std::int64_t constant = 0;
  numbers factors;  ///< One for each loop of the kernel.
};

struct access_info {
  mlir::Operation* op = nullptr;
  int tensor = 0;  ///< A position among the kernel's parameters.
  bool is_store = false;
  mlir::MemRefType type;
  int loop = none;  ///< The innermost around it.
  llvm::SmallVector<index_form, 4> indices;
  llvm::SmallVector<int> axes;  ///< The loop that each axis of its tile runs along.

  [[nodiscard]] mlir::Value tile() const { return is_store ? loops::stored_tile(op) : op->getResult(0); }
  [[nodiscard]] bool depends_on(int other) const {
    return other != none && llvm::any_of(indices, [&](const index_form& index) { return index.factors[other] != 0; });
  }
};

/// The parallel loops come first, and count as nested in their order.
class loop_nest {
 public:
  /// `kernel` may be a copy that is not inside `program`. Refuses an access that no DMA could follow.
  loop_nest(kernel_op kernel, program_op program)
      : parallel_loops(static_cast<int>(kernel.parallel().size())), body(kernel.getBody()), kernel_(kernel) {
    const auto add_loop = [&](llvm::StringRef axis, int parent, mlir::Value counter, for_op op) {
      const bool is_range = !op || op.is_range();
      if (is_range && dimension_named(axis) == none) dimensions.push_back(axis);
      const std::int64_t extent = program.find_dimension(axis).size();
      loops.push_back({is_range ? dimension_named(axis) : none, extent == dynamic ? usual_dynamic_extent : extent,
                       parent, counter, op, axis, extent == dynamic});
    };
    for (const auto& [axis, origin] : llvm::zip(kernel.parallel(), kernel.origins()))
      add_loop(axis, static_cast<int>(loops.size()) - 1, origin, nullptr);
    for (for_op loop : ops_in<for_op>(kernel)) add_loop(loop.axis(), loop_around(loop), loop.getInductionVar(), loop);
    for (mlir::Operation* op : ops_in(kernel)) {
      if (loops::is_load(op) || loops::is_store(op)) add_access(op);
    }
    if (llvm::none_of(accesses, std::mem_fn(&access_info::is_store))) refuse_op(kernel, "this kernel stores nothing");
  }

  int parallel_loops;
  mlir::Block* body;  ///< What each tile of the parallel loops runs.
  names dimensions;   ///< Each that is walked in tiles, once, in order of first use.
  std::vector<loop_info> loops;
  std::vector<access_info> accesses;

  [[nodiscard]] int dimension_named(llvm::StringRef axis) const {
    const auto* found = llvm::find(dimensions, axis);
    return found == dimensions.end() ? none : static_cast<int>(found - dimensions.begin());
  }

  /// The shape that a tile has when the dimensions have these tile sizes.
  [[nodiscard]] numbers shape_of(mlir::Value tile, llvm::ArrayRef<std::int64_t> sizes) const {
    // The planner asks this of each tile for each candidate.
    const auto [known, is_new] = tile_dimensions_.try_emplace(tile.getType());
    if (is_new)
      known->second = llvm::map_to_vector(axes_of(tile), [&](llvm::StringRef axis) { return dimension_named(axis); });
    numbers shape(tile_type_of(tile).getShape());
    for (auto [size, dimension] : llvm::zip(shape, known->second)) size = dimension == none ? size : sizes[dimension];
    return shape;
  }

  [[nodiscard]] int number_of(mlir::Operation* loop) const {
    const auto found = llvm::find_if(loops, [&](const loop_info& each) { return each.op == loop; });
    return found == loops.end() ? parallel_loops - 1 : static_cast<int>(found - loops.begin());
  }
  [[nodiscard]] int loop_around(mlir::Operation* op) const { return number_of(op->getParentOp()); }

  [[nodiscard]] mlir::Block* body_of(int loop) const {
    return loop < parallel_loops ? body : &loops[loop].op->getRegion(0).front();
  }

  /// Whether `loop` is `outer`, or inside it.
  [[nodiscard]] bool is_within(int loop, int outer) const {
    return loop != none && (loop == outer || is_within(loops[loop].parent, outer));
  }

  [[nodiscard]] int access_of(mlir::Operation* op) const { return access_numbers_.lookup_or(op, none); }

 private:
  [[nodiscard]] int loop_counted_by(mlir::Value counter) const {
    const auto found = std::ranges::find(loops, counter, &loop_info::counter);
    return found == loops.end() ? none : static_cast<int>(found - loops.begin());
  }

  /// Returns false unless the value is a constant plus multiples of loop counters.
  bool add_terms(index_form& index, mlir::Value value, std::int64_t factor) const {
    const auto small_constant = [&](mlir::Value each) {
      const auto constant = mlir::getConstantIntValue(each);
      const bool is_small =
          constant && std::abs(static_cast<double>(*constant) * static_cast<double>(factor)) <= 0x1p31;
      return is_small ? std::optional(*constant * factor) : std::nullopt;
    };
    if (const auto constant = small_constant(value)) return index.constant += *constant, true;
    if (const int loop = loop_counted_by(value); loop != none) return index.factors[loop] += factor, true;
    if (auto sum = value.getDefiningOp<mlir::arith::AddIOp>())
      return add_terms(index, sum.getLhs(), factor) && add_terms(index, sum.getRhs(), factor);
    auto scaled = value.getDefiningOp<mlir::arith::MulIOp>();
    const auto scale = scaled ? small_constant(scaled.getRhs()) : std::nullopt;
    return scale && add_terms(index, scaled.getLhs(), *scale);
  }

  bool read_transfer(access_info& access, transfer_view transfer) const {
    for (const auto& [index, value] : llvm::zip(access.indices, transfer.origin())) {
      if (!add_terms(index, value, 1)) return false;
    }
    // The tile must start where the loop of each of its axes stands.
    for (const auto& [loop, along] : llvm::zip(access.axes, transfer.dimensions())) {
      for (const auto& [dimension, index] : llvm::enumerate(access.indices)) {
        if (index.factors[loop] != (std::cmp_equal(dimension, along) ? 1 : 0)) return false;
      }
    }
    return access.axes.size() == transfer.dimensions().size();
  }

  bool read_scattered(access_info& access, const std::optional<index_list>& given) const {
    // A tensor with no dimension has one element, and no index.
    if (!given || given->size() != dimensions_of_tensor(access.type).size()) return false;
    for (const auto& [index, form] : llvm::zip(access.indices, *given)) {
      index.constant = form.constant;
      for (const auto& [loop, factor] : form.terms) index.factors[loop_counted_by(loop.index)] = factor;
    }
    return true;
  }

  /// Returns false unless its tile has an axis for each loop over tiles that moves it, and a loop for each axis.
  bool read_access(access_info& access) {
    for (const llvm::StringRef axis : loops::axes_in(access.tile())) {
      access.axes.push_back(loop_counted_by(loop_along(access.op, axis).index));
      if (access.axes.back() == none || loops[access.axes.back()].dimension == none) return false;
    }
    const transfer_view transfer = access.op;
    if (!(transfer ? read_transfer(access, transfer)
                   : read_scattered(access, access.is_store ? mlir::cast<scatter_op>(access.op).indices()
                                                            : mlir::cast<gather_op>(access.op).indices())))
      return false;
    return llvm::all_of(llvm::seq(static_cast<int>(loops.size())), [&](int loop) {
      const int dimension = loops[loop].dimension;
      return !access.depends_on(loop) || llvm::is_contained(access.axes, loop) || dimension == none ||
             kernel_.tile().find(dimensions[dimension]).value_or(1) == 1;
    });
  }

  void add_access(mlir::Operation* op) {
    const transfer_view transfer = op;
    const mlir::Value tensor = transfer ? transfer.tensor() : op->getOperand(0);
    access_info access{op, kernel_.position_of(tensor), loops::is_store(op),
                       mlir::cast<mlir::MemRefType>(tensor.getType()), loop_around(op)};
    access.indices.assign(access.type.getRank(), {0, numbers(loops.size())});
    if (is_eager(op)) refuse_op(op, "the AIE's DMA moves a tensor only one way, so a kernel cannot update it in place");
    if (!read_access(access))
      refuse_op(op, "a DMA cannot follow this access, since its indices are no affine function of its tile's loops");
    access_numbers_[op] = static_cast<int>(accesses.size());
    accesses.push_back(std::move(access));
  }

  kernel_op kernel_;
  llvm::DenseMap<mlir::Operation*, int> access_numbers_;
  mutable llvm::DenseMap<mlir::Type, llvm::SmallVector<int>> tile_dimensions_;
};

}  // namespace pantile::detail::aie
