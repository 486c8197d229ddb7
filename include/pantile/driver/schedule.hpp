// What the GPU schedules share: tile sizes and a split over units, with their rules and their text.
#pragma once

#include <pantile/core/text.hpp>

#include <initializer_list>

namespace pantile::detail {

/// The sizes that the user fixed. The planner chooses the rest.
struct tiling_choice {
  extents tile;
  extents split;
  extents cluster;
  int subgroups = 0;  ///< Of a workgroup, in a kernel with no product.
};

inline constexpr std::int64_t largest_tile = 1 << 16;
/// A cluster of workgroups can hold a longer row.
inline constexpr std::int64_t largest_streaming_tile = 1 << 19;

constexpr bool all_between(const extents& sizes, std::int64_t least, std::int64_t most) {
  return std::ranges::all_of(sizes, [&](const named_size& entry) { return entry.size >= least && entry.size <= most; });
}

constexpr bool divides_evenly(const extents& tile, const extents& split) {
  return std::ranges::all_of(split, [&](const named_size& entry) {
    return entry.size < 1 || tile.find(entry.name()).value_or(0) % entry.size == 0;
  });
}

/// Elements per unit, over the dimensions that are split: the least that its accumulators can be.
constexpr std::int64_t share_of(const extents& tile, const extents& split) {
  extents shares;
  for (const named_size& entry : split)
    shares.set(entry.name(), tile.find(entry.name()).value_or(0) / std::max<std::int64_t>(entry.size, 1));
  return product_of(shares);
}

/// A field of a schedule, by its name in text.
struct schedule_field {
  std::string_view name;
  extents* sizes = nullptr;
  int* number = nullptr;
  std::string_view* word = nullptr;
  bool* flag = nullptr;
};

/// Reads "tile=M:256,N:256 prefetch=2". Fields are separated by white space or semicolons.
inline void parse_fields(std::string_view text, std::initializer_list<schedule_field> fields) {
  for (const std::string_view entry : split_fields(text, ';')) {
    const std::size_t equals = std::min(entry.find('='), entry.size());
    const std::string_view value = trimmed(entry.substr(std::min(equals + 1, entry.size())));
    const auto* field = std::ranges::find(fields, trimmed(entry.substr(0, equals)), &schedule_field::name);
    if (field == fields.end() || value.empty()) {
      std::vector<std::string> known;
      for (const schedule_field& each : fields)
        known.push_back(fmt::format("{}={}", each.name,
                                    each.sizes != nullptr  ? "M:n,..."
                                    : each.word != nullptr ? "name"
                                    : each.flag != nullptr ? "0|1"
                                                           : "n"));
      refuse("cannot read '{}' in the schedule; this target takes {}", entry, join(known, " "));
    }
    if (field->sizes != nullptr) {
      *field->sizes = concerning("schedule", [&] { return parse_extents(value); });
    } else if (field->word != nullptr) {
      *field->word = value;
    } else if (field->flag != nullptr) {
      if (value != "0" && value != "1") refuse("the schedule's {} must be 0 or 1, not '{}'", field->name, value);
      *field->flag = value == "1";
    } else if (const auto number = parse_integer(value); number && *number >= 0 && *number <= largest_tile) {
      *field->number = static_cast<int>(*number);
    } else {
      refuse("the schedule's {} must be a small whole number, not '{}'", field->name, value);
    }
  }
}

inline std::string format_field(std::string_view name, const extents& sizes) {
  return sizes.count == 0 ? "" : fmt::format("{}={} ", name, format_extents(sizes, ':'));
}

}  // namespace pantile::detail

// A schedule's rules are a list of RULE(holds, "sentence"), expanded once into static_asserts and once into run-time
// checks, because C++20 lets a static_assert print only a literal.
#define PANTILE_STATIC_RULE(holds, sentence) static_assert(holds, "pantile: " sentence);
#define PANTILE_RUN_TIME_RULE(holds, sentence) \
  if (!(holds)) ::pantile::detail::refuse("the schedule '{}' is impossible: " sentence, to_string(choice));
