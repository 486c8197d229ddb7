// The numbers that `pantile check` saw in a value, and where each belongs in a fragment's grid.
#pragma once

#include <pantile/trace/check_records.hpp>

#include "fragment.hpp"

namespace inspector {

using pantile::detail::values_record;

/// Of the values that share a name, the last that is defined up to a line, which counts from 0.
inline const values_record::value* value_named(const values_record& record, std::string_view name, int line) {
  const values_record::value* found = nullptr;
  for (const values_record::value& each : record.values) {
    const bool is_named = each.name == name || each.name == fmt::format("{}#0", name);
    if (is_named && each.line <= line + 1 && (found == nullptr || each.line > found->line)) found = &each;
  }
  return found;
}

/// For a value whose layout is not known: as its type has it, or else a column for each lane.
inline std::optional<fragment> plain_fragment(const values_record::value& held) {
  constexpr std::int64_t most_elements = 1 << 18;
  if (held.count() * held.lanes > most_elements || held.shape.size() > pantile::detail::largest_rank)
    return std::nullopt;
  const auto count = static_cast<int>(held.count());
  if (held.lanes > 1) {
    return fragment{held.name, layout(2).repeated(axis::lane, held.lanes, 1).repeated(axis::slot, count, 0),
                    0,         count,
                    held.type, "its layout is not known, so each lane has a column"};
  }
  layout whole(std::max(static_cast<int>(held.shape.size()), 1));
  for (auto dimension = static_cast<int>(held.shape.size()); dimension-- > 0;)
    whole = whole.repeated(axis::slot, static_cast<int>(held.shape[dimension]), dimension);
  return fragment{held.name, whole, 0, count, held.type, "it has no layout yet"};
}

class held_values {
 public:
  /// Nothing if the numbers do not fit the fragment, as after a cast to another width.
  static std::optional<held_values> of(const values_record::value* held, const fragment& part) {
    if (held == nullptr || part.is_memory()) return std::nullopt;
    const layout& whole = part.arrangement;
    const int lanes = whole.size(axis::lane);
    if (held->lanes > 1 && held->lanes <= lanes && held->count() == part.count)
      return held_values(*held, part, order::by_lane);
    if (held->lanes > 1) return std::nullopt;
    if (part.count == whole.size(axis::slot) && held->shape == shape_of(whole))
      return held_values(*held, part, order::row_major);
    if (held->count() == std::int64_t{lanes} * part.count && (lanes == 1 || part.count == 1))
      return held_values(*held, part, order::across_lanes);
    return std::nullopt;
  }

  [[nodiscard]] const values_record::value& record() const { return *held_; }
  [[nodiscard]] std::int64_t wrong_count() const { return wrong_count_; }
  /// Whether the fragment is one subgroup's, and the record has several.
  [[nodiscard]] bool needs_subgroup() const { return subgroups_ == 1 && held_->subgroups > 1; }

  /// Of those that the fragment shows at once.
  [[nodiscard]] std::int64_t wrong_count_in(int subgroup) const {
    if (wrong_count_ == 0 || !needs_subgroup()) return wrong_count_;
    const std::int64_t each = held_->lanes * held_->count();
    return std::ranges::count(
        std::string_view(held_->marks).substr(std::min(subgroup, held_->subgroups - 1) * each, each),
        values_record::wrong);
  }

  [[nodiscard]] int first_wrong_subgroup() const {
    return wrong_count_ == 0
               ? 0
               : static_cast<int>(held_->marks.find(values_record::wrong) / (held_->lanes * held_->count()));
  }

  /// `subgroup` counts only where the layout names none.
  [[nodiscard]] std::optional<std::int64_t> position_of(const cell& place, int subgroup) const {
    const int slot = place.slot + first_shown - first_;
    const std::int64_t owner =
        order_ == order::by_lane && subgroups_ > 1 ? place.subgroup : std::min(subgroup, held_->subgroups - 1);
    if (owner >= held_->subgroups || slot < 0 || slot >= count_ ||
        (order_ == order::by_lane && place.lane >= held_->lanes))
      return std::nullopt;
    const std::int64_t within = order_ == order::by_lane     ? (place.lane * held_->count()) + slot
                                : order_ == order::row_major ? (place.row * held_->shape.back()) + place.column
                                                             : place.lane + slot;
    return (owner * held_->lanes * held_->count()) + within;
  }

  [[nodiscard]] bool is_wrong(std::optional<std::int64_t> position) const {
    return position && held_->mark_at(*position) == values_record::wrong;
  }

  /// In at most `longest_label` letters.
  [[nodiscard]] std::string label(std::optional<std::int64_t> position) const {
    if (!position || held_->mark_at(*position) == values_record::absent) return "?";
    const double number = held_->number_at(held_->numbers, *position);
    if (number == std::trunc(number) && std::abs(number) < 1e4) return fmt::format("{:.0f}", number);
    if (std::abs(number) < 1e4)
      return fmt::format("{:.{}f}", number, std::abs(number) < 9.99 ? 2 : std::abs(number) < 99.9 ? 1 : 0);
    std::string brief = fmt::format("{:.0e}", number);
    if (const std::size_t sign = brief.find("e+"); sign != std::string::npos)
      brief.erase(sign + 1, brief[sign + 2] == '0' ? 2 : 1);
    return brief;
  }
  static constexpr int longest_label = 5;

  [[nodiscard]] std::string describe(std::optional<std::int64_t> position) const {
    if (!position || held_->mark_at(*position) == values_record::absent) return "holds no number";
    const std::string own = fmt::format("holds {:.9g}", held_->number_at(held_->numbers, *position));
    return is_wrong(position)
               ? fmt::format("{}, and should hold {:.9g}", own, held_->number_at(held_->expected, *position))
               : own;
  }

  /// The register that the grid starts at, which is 0 where it shows the whole tile.
  int first_shown = 0;

 private:
  enum class order : std::uint8_t {
    by_lane,
    row_major,     ///< One agent holds the whole tile.
    across_lanes,  ///< A CPU's vector holds one register of every lane.
  };

  held_values(const values_record::value& held, const fragment& part, order how)
      : first_shown(part.first),
        held_(&held),
        order_(how),
        first_(part.first),
        count_(part.count),
        subgroups_(how == order::by_lane ? part.arrangement.size(axis::subgroup) : 1),
        wrong_count_(std::ranges::count(held.marks, values_record::wrong)) {}

  const values_record::value* held_;
  order order_;
  int first_;
  int count_;
  int subgroups_;
  std::int64_t wrong_count_;
};

}  // namespace inspector
