// Finds the wrong elements inside a wrong stage, by comparing its values with those of a right one. Values are paired
// by their source position, type and shape. In a log, which may have no positions, the op's name stands in.
//
// A pass may cut one op into several, whose early results match nothing. So an element is wrong only if some value of
// the right stage is matched there by none of the wrong stage's. This only locates a fault that the error bounds have
// shown, so values match if they are close.
#pragma once

#include <pantile/check/captures.hpp>
#include <pantile/check/expectation.hpp>
#include <pantile/check/subgroup_parts.hpp>

namespace pantile::detail::checking {

class value_diff {
 public:
  value_diff(std::deque<capture>& right, double roundoff, bool is_from_log) : is_from_log_(is_from_log) {
    for (capture& each : right) {
      const auto add = [&](const tile_key& key, const std::vector<lane>& view) {
        const auto compare = comparator_for(each.type, roundoff, std::ssize(view), [&](auto at) { return view[at]; });
        tiles_[key].push_back({view, each.type, compare, is_input(each.value), std::vector<bool>(view.size())});
      };
      std::map<tile_key, std::vector<lane>> views;
      for (const bool by_subgroup : {false, true}) {
        for_each_element(each, by_subgroup,
                         [&](const tile_key& key, std::int64_t position, capture::part& held, std::size_t index) {
                           std::vector<lane>& view = views[key];
                           view.resize(mlir::computeProduct(key.shape), marked(undefined));
                           view[position] = held.lanes[index];
                         });
      }
      for (const auto& [key, view] : views) add(key, view);
      const auto whole = each.parts.find({-1, -1});
      if (!is_from_log || whole == each.parts.end()) continue;
      for (const subgroup_part& part : subgroup_parts_of(each.value)) {
        std::vector<lane> view(part.positions.size());
        std::ranges::transform(part.positions, view.begin(), [&](auto place) { return whole->second.lanes[place]; });
        add({source_of(each.value), each.type.bits(), each.type.is_real(), part.shape, part.subgroup}, view);
      }
    }
  }

  /// Notes what each wrong element should have been.
  void mark(std::deque<capture>& wrong) {
    for (const bool is_marking : {false, true}) {
      for (capture& each : wrong) {
        if (is_marking && is_uniform(each)) continue;
        for_each_element(each, false,
                         [&](const tile_key& key, std::int64_t position, capture::part& held, std::size_t index) {
                           const tile* unmatched = nullptr;
                           bool matches = false;
                           for (tile& candidate : candidates_for(key)) {
                             if (candidate.matches(position, held.lanes[index]))
                               matches = candidate.is_matched[position] = true;
                             if (!candidate.is_matched[position] && unmatched == nullptr) unmatched = &candidate;
                           }
                           if (is_marking && !matches && unmatched != nullptr && !is_marked(held.lanes[index]))
                             held.expected.emplace(index, unmatched->values[position]);
                         });
      }
    }
  }

 private:
  struct tile_key {
    const void* source = nullptr;
    int bits = 0;
    bool is_real = false;
    std::vector<std::int64_t> shape;
    int subgroup = -1;  ///< If it is one subgroup's part of the tile.
    int lane = -1;      ///< If it is one lane's, and has no layout.
    auto operator<=>(const tile_key&) const = default;
  };

  struct tile {
    std::vector<lane> values;
    number_type type;
    bounds::comparator compare;
    bool is_exact = false;
    std::vector<bool> is_matched;

    [[nodiscard]] bool matches(std::int64_t position, lane got) const {
      const lane wanted = values[position];
      if (got == wanted || is_marked(wanted)) return true;
      return type.is_real() && !is_exact && !is_marked(got) && compare.is_close(real_of(got), real_of(wanted));
    }
  };

  /// What is read from a tensor is the same at every stage, to the bit.
  static bool is_input(mlir::Value value) {
    return mlir::isa_and_present<read_op, gather_op, mlir::xegpu::LoadNdOp>(value.getDefiningOp());
  }

  /// Such as the zeros that sums start from, which passes make wherever they need them.
  static bool is_uniform(const capture& value) {
    const lane first = value.parts.begin()->second.lanes.front();
    return llvm::all_of(value.parts, [&](const auto& part) {
      return llvm::count(part.second.lanes, first) == std::ssize(part.second.lanes);
    });
  }

  std::span<tile> candidates_for(const tile_key& key) {
    auto found = tiles_.find(key);
    if (found == tiles_.end() && key.subgroup == 0 && !is_from_log_)
      found = tiles_.find({key.source, key.bits, key.is_real, key.shape});
    return found == tiles_.end() ? std::span<tile>() : found->second;
  }

  /// Null if nothing tells which values of another stage it answers to.
  [[nodiscard]] const void* source_of(mlir::Value value) const {
    if (!is_from_log_) return value.getLoc()->findInstanceOf<mlir::FileLineColLoc>().getAsOpaquePointer();
    return value.getDefiningOp() == nullptr ? nullptr : value.getDefiningOp()->getName().getAsOpaquePointer();
  }

  /// Visits nothing of a value whose place in its tile is not known.
  template <class Visit>
  void for_each_element(capture& value, bool by_subgroup, const Visit& visit) const {
    const std::optional<layout_part> part = layout_part_of(value.value);
    tile_key key{source_of(value.value), value.type.bits(), value.type.is_real()};
    if (key.source == nullptr) return;
    for (auto& [owner, held] : value.parts) {
      const auto [subgroup, lane_number] = owner;
      if (!part && (subgroup < 0 || is_from_log_) && !by_subgroup) {
        std::tie(key.shape, key.subgroup, key.lane) =
            std::tuple(interpreter::shape_of(value.value), subgroup, lane_number);
        if (std::ssize(held.lanes) != mlir::computeProduct(key.shape)) continue;
        for (std::size_t index = 0; index < held.lanes.size(); ++index) visit(key, index, held, index);
      }
      if (!part || lane_number < 0 || std::ssize(held.lanes) != part->count) continue;
      const layout arrangement = by_subgroup ? part->arrangement.without(axis::subgroup) : part->arrangement;
      // Where subgroups interleave, no one's part is a tile.
      if (std::ranges::any_of(arrangement.digits(), [&](const auto& each) {
            return each.dimension != replicated && each.size * each.stride > arrangement.extent(each.dimension);
          }))
        continue;
      key.shape = detail::shape_of(arrangement);
      key.subgroup = arrangement.size(axis::subgroup) == 1 ? subgroup : -1;
      const auto strides = mlir::computeStrides(key.shape);
      for (int index = 0; index < part->count; ++index) {
        const coordinates element = arrangement.at(subgroup, lane_number, part->first + index);
        visit(key, std::inner_product(strides.begin(), strides.end(), element.begin(), 0L), held, index);
      }
    }
  }

  bool is_from_log_;
  std::map<tile_key, std::vector<tile>> tiles_;
};

}  // namespace pantile::detail::checking
