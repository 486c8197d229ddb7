// Moves the elements that an agent holds of a tile between its lanes and a strided window on memory. Transfers, block
// messages and tile stores all come down to this.
#pragma once

#include <pantile/core/layout.hpp>
#include <pantile/sim/interpreter/machine.hpp>

namespace pantile::detail::interpreter {

/// Which elements of a tile an agent holds, in the order of its lanes.
struct spread {
  /// Neighbours along the tile's last axis.
  struct run {
    coordinates start{};
    int count = 1;
  };

  int rank = 0;
  std::vector<run> runs;
  std::function<coordinates(agent&)> origin;  ///< What the agent's place adds to each; nothing if it is empty.

  void add(const coordinates& element) {
    coordinates next = runs.empty() ? coordinates{} : runs.back().start;
    if (!runs.empty() && rank > 0) next.at(rank - 1) += runs.back().count;
    if (!runs.empty() && rank > 0 && next == element) {
      ++runs.back().count;
    } else {
      runs.push_back({element});
    }
  }

  static spread whole(llvm::ArrayRef<std::int64_t> shape) {
    if (shape.size() > largest_rank) refuse("the interpreter models tiles of up to {} dimensions", largest_rank);
    spread all{static_cast<int>(shape.size())};
    for_each_position(shape.drop_back(shape.empty() ? 0 : 1), [&](llvm::ArrayRef<std::int64_t> position) {
      all.runs.push_back({{}, shape.empty() ? 1 : static_cast<int>(shape.back())});
      std::ranges::copy(position, all.runs.back().start.begin());
    });
    return all;
  }

  /// Calls `visit` with the number of each lane and the element that it holds.
  template <class Visit>
  void for_each(agent& self, const Visit& visit) const {
    const coordinates own = origin ? origin(self) : coordinates{};
    std::size_t number = 0;
    for (const run& each : runs) {
      coordinates element = each.start;
      for (int axis = 0; axis < rank; ++axis) element[axis] += own[axis];
      for (int step = 0; step < each.count; ++step, ++element[std::max(rank, 1) - 1]) visit(number++, element);
    }
  }
};

inline spread spread_of(const translator& code, mlir::Value tile) {
  if (code.handlers().part_spread) return code.handlers().part_spread(tile);
  return spread::whole(mlir::cast<mlir::ShapedType>(tile.getType()).getShape());
}

struct window {
  /// Which accesses past an edge are padded or dropped. Any other is a fault.
  enum class guard : std::uint8_t { none, upper, both };

  struct edge {
    lane start = 0;
    lane size = 1;
    lane stride = 0;  ///< In bytes.
    guard guarded = guard::none;
    int dimension = 0;  ///< Of the tensor, for messages.
  };

  memory* storage = nullptr;
  lane base = 0;
  number_type type;
  /// One for each axis of the tile, and then any dimensions that the tile does not run along.
  llvm::SmallVector<edge, largest_rank> edges;
  const lane* mask = nullptr;

  void load(agent& self, const spread& held, lane* values, lane padding = 0) const {
    visit(self, held, [&](std::int64_t first, std::int64_t count, std::optional<lane> address) {
      if (address) storage->read(*address, type, values + first, count);
      if (!address) std::fill_n(values + first, count, padding);
    });
  }

  void store(agent& self, const spread& held, const lane* values) const {
    visit(self, held, [&](std::int64_t first, std::int64_t count, std::optional<lane> address) {
      if (address) storage->write(*address, type, values + first, count);
    });
  }

 private:
  /// Nothing for an element that a guard stops.
  [[nodiscard]] std::optional<lane> locate(const coordinates& element, std::size_t rank) const {
    lane address = base;
    const edge* broken = nullptr;
    lane broken_index = 0;
    for (std::size_t axis = 0; axis < edges.size(); ++axis) {
      const edge& along = edges[axis];
      const lane index = along.start + (axis < rank ? element[axis] : 0);
      const bool is_outside = index < 0 || index >= along.size;
      if (is_outside && (along.guarded == guard::both || (along.guarded == guard::upper && index >= 0)))
        return std::nullopt;
      if (is_outside) broken = &along, broken_index = index;
      if (!is_outside) address += index * along.stride;
    }
    if (broken != nullptr) {
      fail("index {} is outside dimension {} of {}, whose size is {}", broken_index, broken->dimension, storage->name,
           broken->size);
    }
    return address;
  }

  template <class Move>
  void visit(agent& self, const spread& held, const Move& move) const {
    const coordinates own = held.origin ? held.origin(self) : coordinates{};
    const int last = std::max(held.rank, 1) - 1;
    const bool has_rows = held.rank > 0 && mask == nullptr && edges[last].stride == type.bytes();
    std::int64_t first = 0;
    for (const spread::run& each : held.runs) {
      coordinates element = each.start;
      for (int axis = 0; axis < held.rank; ++axis) element[axis] += own[axis];
      for (std::int64_t left = each.count; left > 0;) {
        const bool is_active = mask == nullptr || translator::steering(mask[first]) != 0;
        const std::optional<lane> address = is_active ? locate(element, held.rank) : std::nullopt;
        const std::int64_t count =
            address && has_rows ? std::min(left, edges[last].size - edges[last].start - element[last]) : 1;
        move(first, count, address);
        first += count;
        left -= count;
        element[last] += static_cast<int>(count);
      }
    }
  }
};

}  // namespace pantile::detail::interpreter
