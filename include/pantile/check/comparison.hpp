// The comparison of results, element by element, for `run`, `check`, the benchmark and the tests. It needs no LLVM.
//
// An element is wrong if it lies outside its enclosure. One that lies inside may still be far from the nominal value,
// since a worst-case bound can be wide. Then nothing is known of it, and it does not count as agreeing.
#pragma once

#include <pantile/check/bounds/enclosure.hpp>
#include <pantile/runtime/array.hpp>

namespace pantile::detail::bounds {

enum class outcome : std::uint8_t { agrees, undecided, wrong };

/// A size that `share` of the distinct nonzero finite sizes are below. A mask counts once, however many hold it.
inline double typical_size(std::int64_t count, const std::function<double(std::int64_t)>& value_at, double share) {
  constexpr std::int64_t most_samples = 1 << 12;
  std::vector<double> sizes;
  for (std::int64_t index = 0; index < count; index += (count / most_samples) | 1) {
    if (const double size = std::fabs(value_at(index)); size > 0 && size < infinity) sizes.push_back(size);
  }
  std::ranges::sort(sizes);
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  return sizes.empty() ? 0 : sizes[static_cast<std::size_t>(share * static_cast<double>(sizes.size() - 1))];
}

/// Tells of each element of one tensor how it compares.
class comparator {
 public:
  comparator() = default;

  /// `roundoff` is that of the coarsest float in the computation, and `value_at` gives the nominal values.
  comparator(bool is_integer, double roundoff, std::int64_t count, const std::function<double(std::int64_t)>& value_at)
      : is_integer_(is_integer),
        share_(2 * std::sqrt(std::max(roundoff, f32_format.roundoff))),
        typical_(typical_size(count, value_at, 0.75)) {}

  [[nodiscard]] outcome operator()(double got, const enclosure& expected) const {
    if (!expected.contains(got)) return outcome::wrong;
    // A float that is rounded to an integer may fall either way, but a truth value that does tells nothing.
    const bool is_truth = expected.high - expected.low == 1 && expected.contains(0);
    const bool is_neighbour = is_integer_ && !is_truth && std::fabs(got - expected.value) <= 1;
    return is_neighbour || is_close(got, expected.value) ? outcome::agrees : outcome::undecided;
  }

  /// Whether half of the bits match. A value that cancellation has made small is measured against a typical one.
  [[nodiscard]] bool is_close(double got, double value) const {
    if (!std::isfinite(value)) return got == value || (std::isnan(got) && std::isnan(value));
    return std::fabs(got - value) <= share_ * std::max(std::fabs(value), typical_);
  }

 private:
  bool is_integer_ = false;
  double share_ = 0;
  double typical_ = 0;
};

/// What some or all elements of an output may be.
struct expected_values {
  std::vector<enclosure> elements;
  std::vector<std::int64_t> positions{};  ///< Row-major. Empty if there is an enclosure for every element.
  double roundoff = 0;                    ///< Of the coarsest float in the computation, but for the output's own.

  [[nodiscard]] std::int64_t position_of(std::int64_t index) const {
    return positions.empty() ? index : positions[index];
  }
};

/// For values whose computation is not known, so that no bound follows from it. An integer must match. A float may be
/// off by one ulp of `type`, by 2^-16 of itself, and for sums that cancel by 2^-13 of the median size.
inline expected_values around(std::span<const double> values, element type) {
  const double median = typical_size(std::ssize(values), [&](std::int64_t index) { return values[index]; }, 0.5);
  expected_values expected;
  expected.elements.reserve(values.size());
  for (const double value : values) {
    enclosure each = exactly(value);
    if (is_floating(type) && std::isfinite(value)) {
      const double room = (0x1p-16 * std::fabs(value)) + (0x1p-13 * median);
      each = widened({value, value - room, value + room}, 1, format_of(type));
      each.include(format_of(type).round(value));
      each.value = format_of(type).round(value);
    }
    expected.elements.push_back(each);
  }
  return expected;
}

/// How a report says that the comparison could not decide.
inline constexpr std::string_view too_wide = "the error bound is too wide to tell whether they are right";

struct comparison {
  struct mismatches {
    std::int64_t count = 0;
    std::int64_t position = 0;  ///< These three are of the first.
    double got = 0;
    enclosure expected;
  };

  std::int64_t checked = 0;
  mismatches wrong;
  mismatches undecided;

  void add(outcome result, std::int64_t position, double got, const enclosure& expected) {
    ++checked;
    mismatches& kind = result == outcome::wrong ? wrong : undecided;
    if (result != outcome::agrees && kind.count++ == 0) kind = {1, position, got, expected};
  }

  /// Says which elements are wrong. Empty if none is.
  [[nodiscard]] std::string fault() const {
    if (wrong.count == 0) return "";
    return fmt::format("{} of {} elements are wrong; {}", wrong.count, checked, describe(wrong));
  }

  /// Says which elements are undecided. Empty if none is.
  [[nodiscard]] std::string doubt() const {
    if (undecided.count == 0) return "";
    return fmt::format("{} of {} elements differ, and {}; {}", undecided.count, checked, too_wide, describe(undecided));
  }

 private:
  static std::string describe(const mismatches& first) {
    const enclosure& expected = first.expected;
    std::string text = fmt::format("element {} is {:.10g}, not {:.10g}", first.position, first.got, expected.value);
    if (!(expected.low < expected.high)) return text;
    return fmt::format("{} (rounding allows {:.10g} to {:.10g})", text, expected.low, expected.high);
  }
};

/// Refuses enclosures that are for an array of another size.
inline comparison compare(const array& result, const expected_values& expected) {
  const std::int64_t count = std::ssize(expected.elements);
  if (expected.positions.empty() && count != result.size())
    refuse("a result has {} elements, and {} are expected", result.size(), count);
  const bool is_integer = !is_floating(result.type());
  const comparator classify(is_integer, std::max(expected.roundoff, format_of(result.type()).roundoff), count,
                            [&](std::int64_t index) { return expected.elements[index].value; });
  comparison found;
  for (std::int64_t index = 0; index < count; ++index) {
    const double got = result.get(expected.position_of(index));
    found.add(classify(got, expected.elements[index]), expected.position_of(index), got, expected.elements[index]);
  }
  return found;
}

/// Whether so few elements are finite that agreeing on them would mean little.
inline bool is_mostly_overflow(std::span<const array> results) {
  return std::ranges::any_of(results, [](const array& each) {
    std::int64_t finite = 0;
    for (std::int64_t position = 0; position < each.size() && 8 * finite < each.size(); ++position)
      finite += std::isfinite(each.get(position)) ? 1 : 0;
    return 8 * finite < each.size();
  });
}

}  // namespace pantile::detail::bounds
