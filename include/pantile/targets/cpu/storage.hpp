// Where a kernel's kept tiles lie in the thread's scratch memory, and how each matmul runs.
//
// cpu-plan-storage fills a `storage_plan` by choosing, and cpu-lower-tiles by reading those choices from the IR. What
// is here serves both: it says which choices are correct.
#pragma once

#include <pantile/loops/storage.hpp>
#include <pantile/targets/cpu/constant_operands.hpp>
#include <pantile/targets/cpu/contiguity.hpp>

namespace pantile::detail::cpu {

inline constexpr std::int64_t cache_line_bytes = 64;
inline constexpr std::int64_t most_scratch_bytes = 1 << 30;

inline void require_room(kernel_op kernel, std::int64_t bytes) {
  if (bytes > most_scratch_bytes)
    refuse_at(kernel.where(), "a tile of {} needs over 1 GiB of scratch memory; use a smaller one",
              format_extents(kernel.tile()));
}

struct tile_buffer {
  names axes;  ///< Outermost first.
  mlir::Type type;
  bool is_ordered = false;  ///< The order of `axes` is final.
  register_tile padding;    ///< It is padded to multiples of this.
  bool is_window = false;   ///< It holds one register tile of sums, on their way to a fused epilogue.
  llvm::SmallVector<std::int64_t, largest_rank> strides;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;

  [[nodiscard]] axis_id innermost() const { return axes.empty() ? no_axis : axes.back(); }
};

struct matmul_plan {
  axis_id rows = no_axis;
  axis_id columns = no_axis;
  axis_id k = no_axis;
  axis_id thin = no_axis;  ///< The short side, if it is computed as dot products.
  multiplier unit;
  register_tile shape;
  for_op loop;                          ///< That carries its sums in place, if any.
  mlir::Value carried;                  ///< Those sums, inside the loop.
  mlir::Value result;                   ///< And after it.
  mlir::Value start;                    ///< The constant that it starts its sums from on that loop's first step.
  mlir::Operation* epilogue = nullptr;  ///< The nest that it runs on that loop's last step.
  bool is_prepacked = false;            ///< Its right operand is constant, and is packed when the package is loaded.
};

class storage_plan {
 public:
  static constexpr loops::fusion_policy policy{
      .has_register_loops = true, .keeps_costly_tiles = true, .packs_factors = true};

  const instruction_set& isa;
  const extents tile_sizes;
  const loops::buffer_assignment assignment;
  const loops::fusion_plan& fusion = assignment.fusion();
  const live_ranges ranges{};
  std::vector<tile_buffer> buffers;  ///< In the order of the assignment's.
  llvm::MapVector<mlir::Operation*, matmul_plan> matmuls;

  /// Decides which tiles are kept and which share a buffer; the buffers have no order or place yet. `is_chosen` and
  /// `may_share`, if given, overrule the usual choices.
  storage_plan(kernel_op kernel, const instruction_set& chosen,
               llvm::function_ref<bool(mlir::Operation*)> is_chosen = nullptr,
               loops::buffer_assignment::sharing_rule may_share = nullptr)
      : isa(chosen),
        tile_sizes(kernel.tile()),
        assignment({kernel, policy, is_chosen}, loops::indexing::by_axis,
                   [&](mlir::Value tile, const loops::buffer_assignment::buffer& earlier) {
                     return agree_on_columns(tile, earlier.tiles) && (!may_share || may_share(tile, earlier));
                   }) {
    for (const auto& each : assignment.buffers()) {
      tile_buffer& buffer =
          buffers.emplace_back(tile_buffer{axes_in(each.model), mlir::getElementTypeOrSelf(each.model)});
      for (const mlir::Value sums : llvm::make_filter_range(each.tiles, is_sums)) {
        buffer.axes = axes_in(sums);
        buffer.is_ordered = true;
        const register_tile own =
            register_tile_for(isa, unit_of(sums.getDefiningOp<mma_op>()), size_of(buffer.innermost()));
        buffer.padding = {std::lcm(buffer.padding.rows, own.rows), std::lcm(buffer.padding.vectors, own.vectors)};
      }
    }
  }
  storage_plan(const storage_plan&) = delete;
  storage_plan& operator=(const storage_plan&) = delete;
  ~storage_plan() = default;

  [[nodiscard]] std::int64_t size_of(axis_id along) const { return tile_sizes.find(along).value_or(1); }
  [[nodiscard]] tile_buffer& buffer_of(mlir::Value tile) { return buffers[assignment.home_of(tile)]; }
  [[nodiscard]] const tile_buffer& buffer_of(mlir::Value tile) const { return buffers[assignment.home_of(tile)]; }
  [[nodiscard]] const matmul_plan& plan_of(mlir::Operation* matmul) const { return matmuls.find(matmul)->second; }

  /// The number of the buffer where a loop's next value waits while others still read the present one, if it must.
  [[nodiscard]] int staging_of(mlir::OpResult result) const {
    auto loop = mlir::dyn_cast<for_op>(result.getOwner());
    if (!loop) return loops::no_buffer;
    mlir::OpOperand& yielded = loop.getBody()->getTerminator()->getOpOperand(result.getResultNumber());
    return assignment.staging().lookup_or(&yielded, loops::no_buffer);
  }

  [[nodiscard]] bool is_epilogue(mlir::Operation* nest) const {
    return llvm::any_of(matmuls, [&](const auto& entry) { return entry.second.epilogue == nest; });
  }

  /// Whether a matmul gives a carried tile its first value, so that the loop need not.
  [[nodiscard]] bool is_started_by_matmul(mlir::Value carried) const {
    return llvm::any_of(matmuls,
                        [&](const auto& entry) { return entry.second.start && entry.second.carried == carried; });
  }

  [[nodiscard]] bool lies_in(mlir::Value tile, const tile_buffer& buffer) const {
    return assignment.lies_in(tile, static_cast<int>(&buffer - buffers.data()));
  }

  [[nodiscard]] multiplier unit_of(mma_op matmul, bool is_packed = true) const {
    const auto [left, right] = matmul.operand_types();
    return multiplier_for(isa, left, right, is_packed);
  }

  /// What a tile is at its live elements, without transposes and without the masks that clear its edges.
  [[nodiscard]] mlir::Value source_of(mlir::Value tile) const {
    tile = loops::through_transposes(tile);
    auto choice = fusion.is_leaf(tile) ? nullptr : tile.getDefiningOp<mlir::arith::SelectOp>();
    return choice && ranges.is_always(choice.getCondition(), 1) ? source_of(choice.getTrueValue()) : tile;
  }

  /// The tile of f32 that a narrower one is rounded from as it is read. Null if there is none, or if the rounding
  /// `must_be_exact` and may not be.
  [[nodiscard]] mlir::Value before_rounding(mlir::Value tile, bool must_be_exact = false) const {
    tile = source_of(tile);
    auto rounding = fusion.is_leaf(tile) ? nullptr : tile.getDefiningOp<mlir::arith::TruncFOp>();
    return rounding && element_bytes(rounding.getIn()) == 4 && (!must_be_exact || ranges.of(tile)) ? rounding.getIn()
                                                                                                   : mlir::Value();
  }

  /// Where the last buffer ends.
  [[nodiscard]] std::int64_t bytes() const {
    std::int64_t end = 0;
    for (const tile_buffer& buffer : buffers) end = std::max(end, buffer.offset + buffer.bytes);
    return end;
  }

  /// Of `candidates`, the axis along which most of what `tiles` read is contiguous.
  [[nodiscard]] axis_id fastest_axis(const names& candidates, llvm::ArrayRef<mlir::Value> tiles) const {
    llvm::SmallDenseMap<axis_id, std::size_t> votes;
    for (const mlir::Value tile : fusion.expression(tiles)) {
      axis_id along = contiguous_axis(tile.getDefiningOp());
      if (fusion.is_leaf(tile)) along = buffer_of(tile).is_ordered ? buffer_of(tile).innermost() : no_axis;
      // What is broadcast along the lanes costs nothing, so a vector has little say against a matrix.
      votes[along] += std::size_t{1} << (3 * axes_in(tile).size());
    }
    axis_id best = no_axis;
    for (const axis_id along : candidates)
      best = best == no_axis || votes.lookup(along) >= votes.lookup(best) ? along : best;
    return best;
  }

  [[nodiscard]] axis_id fastest_axis(mlir::Value tile) const { return fastest_axis(axes_in(tile), tile); }

  /// The axis along which a store or a kept tile's nest is vectorised.
  [[nodiscard]] axis_id lane_axis(mlir::Operation* nest) const {
    if (!loops::is_store(nest)) return buffer_of(nest->getResult(0)).innermost();
    const axis_id own = contiguous_axis(nest);
    return own != no_axis ? own : fastest_axis(loops::stored_tile(nest));
  }

  /// Adds the plan of the next matmul, which takes over as much as it may of the nests on either side of its loop.
  /// `thin` is 0 or 1 for dot products with few rows or few columns, and empty for packed panels.
  matmul_plan& add_matmul(mma_op matmul, std::optional<int> thin) {
    matmul_plan plan{axes_of(matmul)[0], axes_of(matmul)[1], axes_of(matmul.getLhs())[1],
                     thin ? axes_of(matmul)[*thin] : no_axis};
    plan.unit = unit_of(matmul, !thin);
    // Weights that are widened in registers are in f32 by then.
    if (thin && before_rounding(matmul->getOperand(1 - *thin))) plan.unit = f32_multiplier;
    plan.shape = register_tile_for(isa, plan.unit, size_of(plan.columns));
    if (!thin) fuse_with_loop(matmul, plan);
    plan.is_prepacked = !thin && may_prepack(matmul, plan);
    return matmuls[matmul] = plan;
  }

  /// Whether a matmul's sums never outlive their register tile.
  [[nodiscard]] bool fits_window(const matmul_plan& plan) const {
    if (!plan.start || plan.epilogue == nullptr) return false;
    for_op loop = plan.loop;

    // The three that always share the buffer are the matmul, the carried tile and the loop's result.
    return loop.extent() != dynamic && loop.extent() <= loop.step() &&
           assignment.buffers()[assignment.home_of(plan.result)].tiles.size() == 3;
  }

  /// Works out a buffer's strides and size from the order of its axes. Rows are padded to whole vectors.
  void lay_out(tile_buffer& buffer) const {
    const std::int64_t element = divide_up(buffer.type.getIntOrFloatBitWidth(), 8);
    const register_tile shape = buffer.padding;
    std::int64_t count = 1;
    buffer.strides.clear();
    for (const axis_id along : llvm::reverse(buffer.axes)) {
      buffer.strides.insert(buffer.strides.begin(), count);
      const std::int64_t unit = count == 1 ? shape.vectors * isa.lanes : shape.rows;
      count = std::min(count * (buffer.is_window ? unit : round_up(size_of(along), unit)), most_scratch_bytes + 1);
      // Rows a large power of two apart would share cache sets.
      if (along == buffer.innermost() && count * element % 1024 == 0) count += cache_line_bytes / element;
    }
    buffer.bytes = round_up(count * element, cache_line_bytes);
  }

 private:
  static bool is_sums(mlir::Value tile) { return mlir::isa_and_present<mma_op>(tile.getDefiningOp()); }

  /// The register tiles of all the matmuls that share a buffer must lie the same way in it.
  static bool agree_on_columns(mlir::Value tile, llvm::ArrayRef<mlir::Value> others) {
    return !is_sums(tile) ||
           llvm::none_of(others, [&](mlir::Value other) { return is_sums(other) && axes_in(other) != axes_in(tile); });
  }

  /// Every tile must start at the start of a strip of the packed constant.
  [[nodiscard]] bool may_prepack(mma_op matmul, const matmul_plan& plan) const {
    const loop_index_info columns = loop_along(matmul, plan.columns);
    if (!columns.index || !has_constant_right(matmul, plan.unit) || !fusion.leaves_of(matmul.getRhs()).empty())
      return false;
    std::int64_t grain = size_of(plan.columns);
    if (columns.is_parallel) {
      const kernel_info launch =
          read_launch(matmul->getParentOfType<kernel_op>(), describe_extents(program_of(matmul)));
      const int finest = launch.grid[mlir::cast<mlir::BlockArgument>(columns.index).getArgNumber()].grain;
      grain = extent_of(matmul, plan.columns) <= grain ? finest : std::gcd(grain, finest);
    }
    return grain % (plan.shape.vectors * isa.lanes) == 0 || grain >= extent_of(matmul, plan.columns);
  }

  void fuse_with_loop(mma_op matmul, matmul_plan& plan) const {
    auto loop = mlir::dyn_cast<for_op>(matmul->getParentOp());
    if (!loop || loop.is_condition()) return;
    for (const auto& [start, carried, next, result] :
         llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs(), loop.getYieldedValues(), loop.getResults())) {
      if (assignment.home_of(matmul) != assignment.home_of(carried)) continue;
      plan.loop = loop;
      plan.carried = carried;
      plan.result = result;
      if (loops::through_transposes(matmul.getAcc()) == carried && fusion.reads_of(carried).size() == 1 &&
          !fusion.is_leaf(start) && mlir::matchPattern(start, mlir::m_Constant()))
        plan.start = start;
      mlir::Operation* reader = fusion.only_reader(result);
      const bool is_only_yielded =
          loops::through_transposes(next) == matmul.value() && fusion.reads_of(matmul).size() == 1;
      if (is_only_yielded && reader != nullptr && may_be_epilogue(reader, matmul, plan)) plan.epilogue = reader;
    }
  }

  /// Whether a nest after the matmul's loop can run on each register tile as soon as that is complete.
  [[nodiscard]] bool may_be_epilogue(mlir::Operation* nest, mlir::Operation* matmul, const matmul_plan& plan) const {
    for_op loop = plan.loop;
    if (!fusion.is_nest(nest) || nest->getBlock() != loop->getBlock() || loops::is_reducing(nest) ||
        nest->getNumRegions() > 0 || mlir::isa<yield_op>(nest) || is_epilogue(nest) || lane_axis(nest) != plan.columns)
      return false;
    const auto tensor_of = [](mlir::Operation* store) {
      return store->getOperand(mlir::isa<scatter_op>(store) ? 0 : 1);
    };
    // It would overtake the loads of that tensor which follow the loop.
    if (loops::is_store(nest) && is_updated(tensor_of(nest))) return false;
    // A register tile may repeat its last row, which would then be added twice.
    if (is_atomic_add(nest)) return false;
    const auto could_overlap = [&](mlir::Operation* other) {
      return other != nest && loops::is_store(other) && loops::is_store(nest) && tensor_of(other) == tensor_of(nest);
    };
    const auto is_ready = [&](mlir::Value leaf) {
      mlir::Operation* maker = leaf.getDefiningOp();
      if (maker == nullptr || maker->getBlock() != loop->getBlock()) return true;
      if (maker != loop) return maker->isBeforeInBlock(loop);
      const mlir::Value last = loop.getYieldedValues()[mlir::cast<mlir::OpResult>(leaf).getResultNumber()];
      mlir::Operation* sibling = loops::through_transposes(last).getDefiningOp();
      return lies_in(last, buffer_of(leaf)) && sibling != nullptr && !matmul->isBeforeInBlock(sibling);
    };
    return llvm::none_of(fusion.nests(), could_overlap) &&
           llvm::all_of(fusion.leaves_of(loops::tile_operands(nest)), is_ready);
  }
};

}  // namespace pantile::detail::cpu
