// check-tiling refuses a kernel whose result would depend on the tile sizes that it was given. It changes nothing.
//
//   pantile.for %k in K carrying(%acc = %zero) {
//     %sum = pantile.mma %a, %b, %acc
//     %next = arith.addf %sum, %bias        <- the bias is added once for every tile of K
//     pantile.yield %next
//   }
//
// A loop means what it would if one tile held its whole dimension. Whether smaller tiles give the same is a question of
// algebra (an online softmax does), so it is settled by evaluating both ways on a few made-up numbers. A kernel is
// refused only if they really differ, and only if its plan does cut that dimension.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/transforms/overlapping_stores.hpp>
#include <pantile/transforms/sample_kernel.hpp>

namespace pantile::detail {

/// Whether the loops over `axis` give another result when they take more than one tile.
inline bool depends_on_tiles(kernel_op kernel, llvm::StringRef axis) {
  constexpr unsigned draws = 6;
  constexpr std::int64_t most_positions = 5;
  const std::int64_t extent = extent_of(kernel, axis);
  const std::int64_t count = extent == dynamic ? most_positions : std::min(extent, most_positions);
  llvm::StringMap<sample_range> ranges = first_positions(kernel);
  for (unsigned seed = 0; seed < draws; ++seed) {
    const auto sample = [&](std::int64_t tile) {
      ranges[axis] = {0, count, tile};
      return kernel_sampler(ranges, seed).run(kernel);
    };
    const std::optional<stored_elements> whole = sample(count);
    if (!whole) return false;
    const std::optional<stored_elements> cut = sample(count > 2 && seed < draws / 2 ? 2 : 1);
    if (!llvm::all_of_zip(*whole, *cut,
                          [](const auto& one, const auto& other) { return !differ(one.second, other.second); }))
      return true;
  }
  return false;
}

[[noreturn]] inline void refuse_dependent_loop(kernel_op kernel, llvm::StringRef axis, std::int64_t tile) {
  const std::string start =
      fmt::format("the result would depend on the tile size along {}, which is {}:", axis.str(), tile);
  std::vector<for_op> loops = ops_in<for_op>(kernel);
  std::erase_if(loops, [&](for_op loop) { return loop.axis() != axis || !loop.is_range(); });
  for (for_op loop : loops) {
    for (mlir::Operation* op : loop.getNumResults() == 0 ? ops_in(loop) : std::vector<mlir::Operation*>()) {
      auto reduction = mlir::dyn_cast<reduce_op>(op);
      auto product = mlir::dyn_cast<mma_op>(op);
      if (auto scan = mlir::dyn_cast<scan_op>(op); scan && scan.axis() == axis)
        refuse_at(
            place_in(op->getLoc()),
            "{0} cumsum<{1}> covers one tile of {1}. Carry the sum of the earlier tiles in a fold<{1}>, and add it",
            start, axis.str());
      if ((reduction && reduction.axis() == axis) || (product && product.roles().depth == axis))
        refuse_at(place_in(op->getLoc()),
                  "{0} inside sequential<{1}> this covers one tile of {1}. Reduce with fold<{1}> first, and then store "
                  "in sequential<{1}>",
                  start, axis.str());
    }
    if (llvm::any_of(llvm::zip(loop.getRegionIterArgs(), loop.getResults()),
                     [](const auto& each) { return std::get<0>(each).use_empty() && !std::get<1>(each).use_empty(); }))
      refuse_at(place_in(loop.getLoc()),
                "{0} this fold<{1}> drops the tile that it carries, so only the last tile counts. Combine the two, as "
                "in acc + sum<{1}>(x) or mma(a, b, acc)",
                start, axis.str());
  }
  const auto carrying = std::ranges::find_if(loops, [](for_op loop) { return loop.getNumResults() > 0; });
  refuse_at(place_in((carrying == loops.end() ? loops.front() : *carrying).getLoc()),
            "{0} the body of a fold<{1}> here does something once for each tile, such as adding a bias or storing a "
            "running sum. Carry only sums, maxima and minima over {1}, and do the rest before or after the fold",
            start, axis.str());
}

/// Storing the same value twice is harmless.
inline bool stores_same_value(kernel_op kernel, store_overlap overlap) {
  overlap.element.insert(overlap.element.begin(), kernel.position_of(overlap.first.tensor()));
  for (const unsigned seed : {0U, 1U}) {
    std::vector<double> values;
    for (const llvm::StringMap<std::int64_t>& position : overlap.positions) {
      llvm::StringMap<sample_range> ranges = first_positions(kernel);
      for (const auto& [axis, start] : position) ranges[axis] = {start};
      const std::optional<stored_elements> stored = kernel_sampler(ranges, seed).run(kernel);
      if (!stored) return false;
      values.push_back(stored->at(overlap.element));
    }
    if (differ(values[0], values[1])) return false;
  }
  return true;
}

inline void check_stores(kernel_op kernel, store_op first, store_op second) {
  // Where computed indices meet, either value may stay.
  if (is_atomic_add(first) || has_computed(first.indices()) || has_computed(second.indices())) return;
  const overlap_search search(first, second);
  if (search.are_apart()) return;
  const extents tile = kernel.tile();
  for (const loop_index_info& loop : loops_around(first)) {
    const auto runs_along = [&](store_op store) { return llvm::is_contained(axes_of(store.tile()), loop.axis); };
    if (loop_along(second, loop.axis).index != loop.index || (!runs_along(first) && !runs_along(second)) ||
        search.are_pinned_to(loop.axis))
      continue;
    // The elements of one store are written in no order, whereas two stores within one tile keep theirs.
    const bool is_one_store = first == second && axes_of(first.tile()).size() > 1;
    const auto overlap = search.across(loop.axis, is_one_store ? 1 : tile.find(loop.axis).value_or(1));
    if (!overlap || stores_same_value(kernel, *overlap)) continue;
    refuse_at(place_in(second.getLoc()),
              "element [{1}] is stored both at {0} = {2} and at {0} = {3}, so its value would depend on the order of "
              "the tiles. Give each position an element of its own; to add overlapping terms, loop over the result's "
              "positions and fold over the terms",
              loop.axis.str(), join(overlap->element, ", "), overlap->positions[0].lookup(loop.axis),
              overlap->positions[1].lookup(loop.axis));
  }
}

inline void check_tiling(kernel_op kernel) {
  const std::vector<store_op> stores = ops_in<store_op>(kernel);
  for (store_op first : stores) {
    for (store_op second : stores) {
      if (first.tensor() == second.tensor()) check_stores(kernel, first, second);
    }
  }
  const extents tile = kernel.tile();
  names checked;
  for (for_op loop : ops_in<for_op>(kernel)) {
    const std::int64_t size = tile.find(loop.axis()).value_or(1);
    if (!loop.is_range() || (loop.extent() != dynamic && loop.extent() <= size)) continue;
    if (loop.is_whole())
      refuse_at(place_in(loop.getLoc()),
                "whole<{0}> needs a tile that holds all of {0}, and it has {1}; give it "
                "a larger one in the schedule, or loop with fold<{0}>",
                loop.axis().str(), size);
    if (llvm::is_contained(checked, loop.axis())) continue;
    checked.push_back(loop.axis());
    if (depends_on_tiles(kernel, loop.axis())) refuse_dependent_loop(kernel, loop.axis(), size);
  }
}

}  // namespace pantile::detail
