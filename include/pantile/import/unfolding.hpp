// Turns a convolution whose channels are not contiguous, or are few, into a plain matmul, by copying its windows into a
// matrix (im2col). As it is written, its product would be as narrow as a row of the image and gather all its weights.
//
//   y[f, h, w] = sum over c, i, j of filter[f, c, i, j] * x[c, h + i, w + j]
//   =>
//   windows[cij, hw] = x[c, h + i, w + j]        y[f, hw] = sum over k of filter[f, k] * windows[k, hw]
#pragma once

#include <pantile/import/graph.hpp>

namespace pantile::detail::importer {

class window_unfolder {
 public:
  /// `term` is summed over `loops`, for each point of `axes`.
  window_unfolder(graph& all, const variables& axes, variables loops, formula term)
      : all_(all), axes_(all.without_units(axes)), loops_(std::move(loops)), term_(term) {}

  /// The sum, if it gains from this.
  std::optional<formula> sum() {
    if (!all_.is_outer_product(term_) || all_[term_].narrow != all_[term_].type) return std::nullopt;
    const formulas factors = all_[term_].operands;
    for (const std::size_t side : {0U, 1U}) {
      if (gains(factors[side], factors[1 - side])) return unfolded(factors[side], factors[1 - side]);
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] double count(const variables& loops) const {
    double points = 1;
    for (const variable loop : loops) points *= all_.typical(all_.extent(loop));
    return points;
  }

  /// The indices of the reads in a value.
  [[nodiscard]] std::vector<index_list> accesses_in(formula value) const {
    std::vector<index_list> found;
    for (const formula part : all_.parts_of({value})) {
      if (all_[part].kind == form::read) found.push_back(all_[part].indices);
    }
    return found;
  }

  bool gains(formula image, formula filter) {
    constexpr double shortest = 16;
    constexpr double most_elements = 1 << 28;
    const std::vector<index_list> pixels = accesses_in(image);
    const std::vector<index_list> weights = accesses_in(filter);
    if (pixels.size() != 1 || weights.size() != 1 || pixels[0].empty() ||
        !std::ranges::all_of(weights[0], &index::is_plain))
      return false;
    batch_ = places_ = filters_ = {};
    for (const variable axis : axes_) {
      const bool is_place = !all_.varies_with(filter, {axis});
      if (is_place != all_.varies_with(image, {axis})) return false;
      // Places follow the filters in NCHW, and share their indices with taps in any layout.
      const auto slides = [&](const index& each) { return each.factor(axis) != 0 && each.terms.size() > 1; };
      (!is_place                                                     ? filters_
       : !filters_.empty() || std::ranges::any_of(pixels[0], slides) ? places_
                                                                     : batch_)
          .push_back(axis);
    }
    // A GPU's program moves the channels last, if there are enough of them.
    const bool has_long_rows = std::ranges::any_of(std::span(pixels[0]).last(all_.limits.is_gpu ? pixels[0].size() : 1),
                                                   [&](const index& each) {
                                                     return each.is_plain() && has(loops_, each.terms.begin()->first) &&
                                                            count({each.terms.begin()->first}) >= shortest;
                                                   });
    const auto is_static = [&](variable loop) { return all_.extent(loop).is_static(); };
    const auto is_shared = [&](variable loop) {
      return all_.varies_with(image, {loop}) && all_.varies_with(filter, {loop});
    };
    const bool has_window = places_.size() > 1 || std::ranges::any_of(pixels[0], [&](const index& each) {
                              return std::ranges::any_of(loops_, [&](variable loop) {
                                return each.factor(loop) != 0 && each.terms.size() > 1;
                              });
                            });
    return has_window && !has_long_rows && !places_.empty() && filters_.size() == 1 && count(filters_) >= shortest &&
           std::ranges::all_of(loops_, is_shared) && std::ranges::all_of(loops_, is_static) &&
           std::ranges::all_of(places_, is_static) && batch_.size() + places_.size() + loops_.size() <= largest_rank &&
           count(batch_) * count(places_) * count(loops_) <= most_elements;
  }

  /// Stores a value with each group of its loops as one dimension. A constant that lies so already only changes its
  /// shape.
  std::int64_t matrix_of(formula value, const std::vector<variables>& groups) {
    variables order;
    std::vector<size> shape;
    for (const variables& group : groups) {
      order.insert(order.end(), group.begin(), group.end());
      shape.push_back(all_.merged_size(group));
    }
    const expression& read = all_[value];
    const tensor* whole = read.kind == form::read ? &all_.tensors[read.number] : nullptr;
    if (whole != nullptr && whole->role == buffer_role::constant && read.indices == all_.at(order) &&
        whole->shape == all_.shape_of(order)) {
      all_.add_stored(buffer_role::constant, whole->type, shape, whole->contents);
    } else {
      all_.add_computed(groups, value);
    }
    return std::ssize(all_.tensors) - 1;
  }

  formula unfolded(formula image, formula filter) {
    const variable place = all_.add_variable(all_.merged_size(places_));
    const variable depth = all_.add_variable(all_.merged_size(loops_));
    const bool is_channels_first = axes_.back() != filters_.front();
    std::vector<variables> groups;
    for (const variable axis : batch_) groups.push_back({axis});
    groups.insert(groups.end(), {is_channels_first ? loops_ : places_, is_channels_first ? places_ : loops_});
    const auto with_batch = [&](variable first, variable second) {
      variables all = batch_;
      all.insert(all.end(), {is_channels_first ? first : second, is_channels_first ? second : first});
      return all;
    };
    const formula windows = all_.read(matrix_of(image, groups), all_.at(with_batch(depth, place)));
    const formula weights = is_channels_first
                                ? all_.read(matrix_of(filter, {filters_, loops_}), all_.at({filters_[0], depth}))
                                : all_.read(matrix_of(filter, {loops_, filters_}), all_.at({depth, filters_[0]}));
    const formula product =
        all_.apply(operation::multiply, is_channels_first ? formulas{weights, windows} : formulas{windows, weights});
    const view total = all_.define(with_batch(filters_[0], place), all_.carried(0, all_[product].type),
                                   reduction{.loops = {depth}, .combiner = operation::add, .steps = {product}});
    all_.tensors.back().keeps_its_loops = true;
    return all_.substitute(total.value, {{place, all_.flattened(places_)}});
  }

  graph& all_;
  variables axes_;
  variables loops_;
  formula term_;
  variables batch_;
  variables places_;
  variables filters_;
};

}  // namespace pantile::detail::importer
