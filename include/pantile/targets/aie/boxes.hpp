// What a DMA moves for one load or store: a box of the host's padded array, which arrives dense in the core's memory.
// The box covers the elements that the access touches. Strides, reversals and overlapping taps that a DMA cannot
// follow are left to the core, which indexes into it.
#pragma once

#include <pantile/runtime/xrt/host_layout.hpp>
#include <pantile/targets/aie/descriptors.hpp>
#include <pantile/targets/aie/storage.hpp>

namespace pantile::detail::aie {

/// A core's tile starts at trip * step + row * row_step + column * column_step.
struct loop_steps {
  std::int64_t tile = 1;
  std::int64_t step = 1;
  std::int64_t trips = 1;
  std::int64_t row_step = 0;
  std::int64_t column_step = 0;
  bool is_on_host = false;  ///< The design makes one trip, and the host starts it again for each further one.

  /// The extent, padded so that every core has the same work.
  [[nodiscard]] std::int64_t reach() const { return trips * step; }
};

struct box {
  numbers view_origin;  ///< For each dimension of the view, in its indices before padding.
  numbers view_shape;
  std::int64_t spacing = 1;  ///< Elements per element: more than 1 gives each a word of its own.
  std::int64_t element_bytes = 1;
  bool is_too_large = false;

  llvm::SmallVector<pattern_loop, 6> loops;  ///< In the view, in elements.
  std::int64_t start = 0;
  numbers host_strides;  ///< By loop of the kernel.

  std::int64_t elements = 1;
  std::int64_t local_start = 0;
  numbers local_strides;  ///< By loop of the kernel.

  [[nodiscard]] std::int64_t bytes() const { return elements * element_bytes; }

  /// How many neighbours in DRAM it takes at a time.
  [[nodiscard]] std::int64_t run_bytes() const {
    return simplified({loops.begin(), loops.end()}).back().size * element_bytes;
  }

  /// Whether the next trip of a loop moves each of its rows on to the elements that follow it.
  [[nodiscard]] bool rows_continue_along(int loop, const loop_steps& steps) const {
    return spacing == 1 && host_strides[loop] == 1 && loops.back() == pattern_loop{steps.step, 1};
  }

  /// Whether it holds just a matrix whose rows and columns run along these loops.
  [[nodiscard]] bool is_matrix(llvm::ArrayRef<int> axes, llvm::ArrayRef<loop_steps> steps) const {
    return axes.size() == 2 && local_strides[axes[1]] == 1 && local_strides[axes[0]] == steps[axes[1]].tile &&
           elements == steps[axes[0]].tile * steps[axes[1]].tile;
  }
};

/// The loops that a store's view has a dimension for, in the tensor's order. Giving each its own keeps a tile's
/// overhang from landing on anything that is kept.
inline llvm::SmallVector<int> stored_loops(const access_info& store) {
  llvm::SmallVector<int> loops;
  for (const index_form& index : store.indices) {
    const std::size_t earlier = loops.size();
    for (const auto& [loop, factor] : llvm::enumerate(index.factors)) {
      if ((factor != 0 ||
           (&index == &store.indices.front() && !store.depends_on(loop) && llvm::is_contained(store.axes, loop))) &&
          !llvm::is_contained(loops, loop)) {
        loops.push_back(static_cast<int>(loop));
      }
    }
    sort_by(llvm::MutableArrayRef(loops).drop_front(earlier), [&](int loop) { return -std::abs(index.factors[loop]); });
  }
  return loops;
}

class box_builder {
 public:
  /// The access is moved once for each trip of `home`.
  box_builder(const loop_nest& nest, llvm::ArrayRef<loop_steps> steps, const access_info& access, int home)
      : steps_(steps), counts_(steps.size(), 1) {
    for (int loop = access.loop; loop != none; loop = nest.loops[loop].parent)
      counts_[loop] = loop > home ? steps[loop].reach() : steps[loop].tile;
    result_.element_bytes = bytes_per_element(access.type);
    per_word_ = word / result_.element_bytes;
    if (!access.is_store) std::tie(indices_, sizes_) = std::pair(access.indices, numbers(access.type.getShape()));
    for (auto [index, size] : llvm::zip(indices_, sizes_)) {
      for (const auto& [factor, loop] : llvm::zip(index.factors, steps))
        size = factor != 0 && loop.is_on_host ? 1 : size;
    }
    for (const int loop : access.is_store ? stored_loops(access) : llvm::SmallVector<int>()) {
      indices_.push_back({0, numbers(steps.size())});
      indices_.back().factors[loop] = 1;
      sizes_.push_back(1);
    }
    if (indices_.empty()) indices_.push_back({0, numbers(steps.size())}), sizes_.push_back(1);
  }

  box build() {
    measure_view();
    if (result_.is_too_large) return result_;
    result_.host_strides.assign(steps_.size(), 0);
    result_.local_strides.assign(steps_.size(), 0);
    std::int64_t pitch = result_.elements = result_.spacing;
    if (result_.spacing > 1) result_.loops.push_back({result_.spacing, 1});
    for (std::size_t dimension = last_ + 1; dimension-- > 0;) {
      add_loops(dimension, pitch);
      pitch *= result_.view_shape[dimension];
    }
    std::ranges::reverse(result_.loops);
    return result_;
  }

 private:
  /// The least value of an index in the first box.
  [[nodiscard]] std::int64_t first_of(const index_form& index) const {
    std::int64_t first = index.constant;
    for (const auto& [factor, count] : llvm::zip(index.factors, counts_))
      first += std::min<std::int64_t>(factor, 0) * (count - 1);
    return first;
  }

  void measure_view() {
    constexpr double most_bytes = 0x1p32;
    auto bytes = static_cast<double>(result_.element_bytes);
    for (const auto& [index, size] : llvm::zip(indices_, sizes_)) {
      std::array<double, 2> bounds{static_cast<double>(index.constant), static_cast<double>(index.constant)};
      for (const auto& [factor, loop] : llvm::zip(index.factors, steps_))
        bounds[factor < 0 ? 0 : 1] += static_cast<double>(factor) * static_cast<double>(loop.reach() - 1);
      bounds = {std::min(bounds[0], 0.0), std::max(bounds[1] + 1, static_cast<double>(size))};
      bytes *= bounds[1] - bounds[0];
      result_.is_too_large = bytes > most_bytes;
      if (result_.is_too_large) return;
      if (bounds[1] - bounds[0] > 1) last_ = result_.view_shape.size();
      result_.view_origin.push_back(static_cast<std::int64_t>(bounds[0]));
      result_.view_shape.push_back(static_cast<std::int64_t>(bounds[1] - bounds[0]));
    }
    for (const auto& [factor, loop, count] : llvm::zip(indices_[last_].factors, steps_, counts_)) {
      if (count < loop.reach() && factor * loop.tile % per_word_ != 0) result_.spacing = per_word_;
    }
    if (result_.spacing > 1) {
      per_word_ = 1;
      return;
    }
    // Every box then starts on a word, and may be rounded up to one.
    const std::int64_t gap = first_of(indices_[last_]) - result_.view_origin[last_];
    const std::int64_t shift = round_up(gap, per_word_) - gap;
    result_.view_origin[last_] -= shift;
    result_.view_shape[last_] = round_up(result_.view_shape[last_] + shift, per_word_);
  }

  /// Adds the loops for one dimension of the view, innermost first. Terms that overlap or nearly touch share one.
  void add_loops(std::size_t dimension, std::int64_t pitch) {
    constexpr std::int64_t small_gap = 4;
    const index_form& index = indices_[dimension];
    result_.start += (first_of(index) - result_.view_origin[dimension]) * pitch;
    llvm::SmallVector<int> terms;
    for (const auto& [loop, factor] : llvm::enumerate(index.factors)) {
      result_.host_strides[loop] += factor * pitch;
      if (factor != 0 && counts_[loop] > 1) terms.push_back(loop);
    }
    sort_by(terms, [&](int loop) { return std::abs(index.factors[loop]); });
    const bool has_run = dimension == last_ && result_.spacing == 1;
    llvm::SmallVector<pattern_loop> own(has_run ? 1 : 0, {1, 1});
    llvm::SmallVector<std::size_t> owners;
    for (const int term : terms) {
      const std::int64_t step = std::abs(index.factors[term]);
      const bool joins_run = has_run && (step <= small_gap || step % per_word_ != 0);
      const bool overlaps =
          !own.empty() && step % own.back().stride == 0 && step <= own.back().stride * own.back().size;
      if (!joins_run && !overlaps) own.push_back({1, step});
      owners.push_back(joins_run ? 0 : own.size() - 1);
      own[owners.back()].size += step / own[owners.back()].stride * (counts_[term] - 1);
    }
    if (has_run) own.front().size = round_up(own.front().size, per_word_);
    for (const auto& [number, loop] : llvm::enumerate(own)) {
      for (const auto& [term, owner] : llvm::zip(terms, owners)) {
        if (owner != number) continue;
        const std::int64_t stride = index.factors[term] / loop.stride * result_.elements;
        result_.local_strides[term] += stride;
        result_.local_start -= std::min<std::int64_t>(stride, 0) * (counts_[term] - 1);
      }
      result_.loops.push_back({loop.size, loop.stride * pitch});
      result_.elements = std::min(result_.elements * loop.size, largest_extent);
    }
  }

  llvm::ArrayRef<loop_steps> steps_;
  numbers counts_;  ///< How many values each loop takes within one box.
  llvm::SmallVector<index_form, 4> indices_;
  numbers sizes_;
  std::size_t last_ = 0;  ///< The innermost dimension that has more than one element.
  std::int64_t per_word_ = 1;
  box result_;
};

inline host_view view_of(const loop_nest& nest, const access_info& access, const box& moved,
                         llvm::ArrayRef<int> host_loops) {
  host_view view{.tensor = access.tensor, .is_output = access.is_store};
  const std::size_t rank = access.indices.size();
  const auto loops = stored_loops(access);
  for (std::size_t dimension = 0; dimension < rank; ++dimension)
    view.origin.push_back(access.is_store ? access.indices[dimension].constant : moved.view_origin[dimension]);
  for (const int loop : host_loops) {
    for (const index_form& index : access.indices) view.host_steps.push_back(index.factors[loop]);
  }
  for (const auto& [number, size] : llvm::enumerate(moved.view_shape)) {
    view_axis& next =
        view.axes.emplace_back(view_axis{size, access.is_store ? 1 : size, std::vector<std::int64_t>(rank)});
    if (!access.is_store) next.steps[number] = 1;
    if (!access.is_store || loops.empty()) continue;
    const auto* on_host = llvm::find(host_loops, loops[number]);
    next.used = on_host == host_loops.end() ? nest.loops[loops[number]].extent : size;
    if (on_host != host_loops.end()) next.host_loop = static_cast<int>(on_host - host_loops.begin());
    for (std::size_t dimension = 0; dimension < rank; ++dimension)
      next.steps[dimension] = access.indices[dimension].factors[loops[number]];
  }
  if (moved.spacing > 1) view.axes.push_back({moved.spacing, 1, std::vector<std::int64_t>(rank)});
  return view;
}

}  // namespace pantile::detail::aie
