// Finds two positions of a kernel's loops that store to one element in no defined order.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <llvm/ADT/StringMap.h>
#include <mlir/Analysis/Presburger/IntegerRelation.h>

namespace pantile::detail {

struct store_overlap {
  store_op first;
  store_op second;
  std::array<llvm::StringMap<std::int64_t>, 2> positions;  ///< Of each store's loops.
  std::vector<std::int64_t> element;
};

/// The integer program has a variable for each loop around each store, and one for the tile that the first is in.
class overlap_search {
 public:
  overlap_search(store_op first, store_op second)
      : stores_{first, second},
        loops_{loops_around(first), loops_around(second)},
        indices_{first.indices(), second.indices()} {}

  /// Whether they may store to one element from different tiles of `axis`, the first from the earlier.
  [[nodiscard]] std::optional<store_overlap> across(llvm::StringRef axis, std::int64_t tile) const {
    using mlir::presburger::BoundType;
    const auto count = static_cast<unsigned>(loops_[0].size() + loops_[1].size() + 1);
    mlir::presburger::IntegerPolyhedron space(mlir::presburger::PresburgerSpace::getSetSpace(count));
    const auto bound_of = [&](llvm::StringRef name) {
      return extent_of(stores_[0], name) == dynamic ? largest_extent : extent_of(stores_[0], name);
    };
    const auto keep_within = [&](const std::vector<std::int64_t>& form, llvm::StringRef dimension) {
      space.addBound(BoundType::LB, form, 0);
      space.addBound(BoundType::UB, form, bound_of(dimension) - 1);
    };
    for (const std::size_t which : {0U, 1U}) {
      for (const loop_index_info& loop : loops_.at(which)) keep_within(form_of(which, {{{loop, 1}}}), loop.axis);
    }
    for (const auto& [one, other, dimension] :
         llvm::zip(indices_[0], indices_[1], axes_of(store_op(stores_[0]).tensor()))) {
      std::vector<std::int64_t> difference = form_of(0, one);
      keep_within(difference, dimension);
      for (auto [part, taken] : llvm::zip(difference, form_of(1, other))) part -= taken;
      space.addEquality(difference);
    }
    // Some tile starts after the first position, and no later than the second.
    for (const std::size_t which : {0U, 1U}) {
      std::vector<std::int64_t> distance = form_of(which, {{{{axis}, 1}}});
      distance[count - 1] = -tile;
      space.addBound(which == 0 ? BoundType::UB : BoundType::LB, distance, which == 0 ? -1 : 0);
    }
    const auto sample = space.findIntegerSample();
    if (!sample) return std::nullopt;
    store_overlap found{stores_[0], stores_[1]};
    for (const std::size_t which : {0U, 1U}) {
      for (const loop_index_info& loop : loops_.at(which))
        found.positions.at(which)[loop.axis] = static_cast<std::int64_t>((*sample)[variable(which, loop.axis)]);
    }
    for (const affine_index& index : indices_[0]) {
      found.element.push_back(index.constant);
      for (const auto& [loop, factor] : index.terms) found.element.back() += factor * found.positions[0][loop.axis];
    }
    return found;
  }

  /// A quick test that settles most pairs: in some dimension no multiples of the factors bridge the constants.
  [[nodiscard]] bool are_apart() const {
    return llvm::any_of(llvm::zip(indices_[0], indices_[1]), [](const auto& pair) {
      const auto& [one, other] = pair;
      std::int64_t step = 0;
      for (const auto& term : llvm::concat<const affine_index::term>(one.terms, other.terms))
        step = std::gcd(step, term.factor);
      return (step == 0 ? one.constant - other.constant : (one.constant - other.constant) % step) != 0;
    });
  }

  /// Another: in some dimension both are at the very position of `axis`.
  [[nodiscard]] bool are_pinned_to(llvm::StringRef axis) const {
    return llvm::any_of(llvm::zip(indices_[0], indices_[1]), [&](const auto& pair) {
      const auto is_it = [&](const affine_index& index) {
        return index.plain() != nullptr && index.plain()->axis == axis;
      };
      return is_it(std::get<0>(pair)) && is_it(std::get<1>(pair));
    });
  }

 private:
  [[nodiscard]] std::size_t variable(std::size_t which, llvm::StringRef axis) const {
    const auto& own = loops_.at(which);
    return (which * loops_[0].size()) + (std::ranges::find(own, axis, &loop_index_info::axis) - own.begin());
  }

  /// A factor for each variable, and then the constant.
  [[nodiscard]] std::vector<std::int64_t> form_of(std::size_t which, const affine_index& index) const {
    std::vector<std::int64_t> form(loops_[0].size() + loops_[1].size() + 2);
    for (const auto& [loop, factor] : index.terms) form[variable(which, loop.axis)] = factor;
    form.back() = index.constant;
    return form;
  }

  std::array<store_op, 2> stores_;
  std::array<llvm::SmallVector<loop_index_info>, 2> loops_;
  std::array<index_list, 2> indices_;
};

}  // namespace pantile::detail
