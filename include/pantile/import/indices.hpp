// The integers of an imported program's shapes: sizes, the variables that run over them, and affine indices.
#pragma once

#include <pantile/core/extents.hpp>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <vector>

namespace pantile::detail::importer {

/// A positive number, or else one of the sizes given at launch, counted from -1 downwards.
struct size {
  std::int64_t value = 1;
  [[nodiscard]] bool is_static() const { return value > 0; }
  bool operator==(const size&) const = default;
};

/// A size as (base * scale + offset) / divisor, rounded down.
struct size_rule {
  std::int64_t base = 1;
  std::int64_t scale = 1;
  std::int64_t offset = 0;
  std::int64_t divisor = 1;
  auto operator<=>(const size_rule&) const = default;
};

enum class variable : std::uint32_t {};
using variables = std::vector<variable>;

template <class Items, class Item>
bool has(const Items& items, const Item& item) {
  return std::ranges::find(items, item) != std::ranges::end(items);
}

inline void put_last(variables& loops, variable loop) {
  std::erase(loops, loop);
  loops.push_back(loop);
}

/// Doubles hold every 32-bit integer, and cannot overflow while bounds are worked out.
struct interval {
  double least = 0;
  double most = 0;
  [[nodiscard]] bool is_within(interval other) const { return least >= other.least && most <= other.most; }
};

struct index {
  std::map<variable, std::int64_t> terms;
  std::int64_t constant = 0;

  [[nodiscard]] bool is_plain() const { return terms.size() == 1 && terms.begin()->second == 1 && constant == 0; }
  [[nodiscard]] std::int64_t factor(variable of) const { return terms.contains(of) ? terms.at(of) : 0; }
  auto operator<=>(const index&) const = default;
};

using index_list = std::vector<index>;
using substitution = std::map<variable, index>;

/// `base + factor * step`, unless a coefficient would pass what the builder takes.
inline std::optional<index> add_multiple(index base, std::int64_t factor, const index& step) {
  const auto fits = [](std::int64_t value) { return value >= -largest_extent && value <= largest_extent; };
  if (!fits(factor) || !fits(base.constant) || !fits(step.constant)) return std::nullopt;
  for (const auto& [each, multiple] : step.terms) {
    base.terms[each] += factor * multiple;
    if (!fits(base.terms[each])) return std::nullopt;
    if (base.terms[each] == 0) base.terms.erase(each);
  }
  base.constant += factor * step.constant;
  return fits(base.constant) ? std::optional(base) : std::nullopt;
}

class index_space {
 public:
  /// The line being translated. Errors and new expressions take it.
  place where;
  std::set<std::string> files;  ///< The names that places point to.

  size add_unknown() {
    links_.push_back({-std::ssize(links_) - 1});
    return links_.back();
  }

  [[nodiscard]] bool is_derived(size given) const { return rules_.contains(resolved(given).value); }
  [[nodiscard]] size_rule rule_of(size given) const {
    return is_derived(given) ? rules_.at(resolved(given).value) : size_rule{resolved(given).value};
  }

  /// (from * scale + offset) / divisor. Rules are composed, so that one that undoes another gives the first size back.
  size derived(size from, std::int64_t scale, std::int64_t offset, std::int64_t divisor = 1) {
    const auto fits = [](std::int64_t value) { return std::abs(value) <= largest_extent; };
    if (is_pair(from) && (scale != divisor || offset != 0)) refuse_pair();
    size_rule rule = scale == 1 || rule_of(from).divisor == 1 ? rule_of(from) : size_rule{resolved(from).value};
    const bool was_small = fits(scale) && fits(offset) && fits(divisor);
    if (was_small) {
      rule = {resolved({rule.base}).value, rule.scale * scale, (rule.offset * scale) + (offset * rule.divisor),
              rule.divisor * divisor};
    }
    if (!was_small || !fits(rule.scale) || !fits(rule.offset) || !fits(rule.divisor))
      refuse_at(where, "a size here has a factor or an offset beyond {}", largest_extent);
    if (rule.base > 0) return checked_size(((rule.base * rule.scale) + rule.offset) / rule.divisor);
    const std::int64_t common = std::gcd(rule.divisor, std::gcd(rule.scale, rule.offset));
    rule = {rule.base, rule.scale / common, rule.offset / common, rule.divisor / common};
    if (rule == size_rule{rule.base}) return {rule.base};
    if (!by_rule_.contains(rule)) rules_[(by_rule_[rule] = add_unknown()).value] = rule;
    return resolved(by_rule_.at(rule));
  }

  /// The product of two dynamic sizes, as of a batch merged with its tokens. No buffer or loop may have such a size:
  /// each axis of it is taken apart again. Until then, its indices pretend that the inner size is `largest_extent`.
  /// With `is_merge`, the order counts.
  size pair_of(size outer, size inner, bool is_merge) {
    if (is_pair(outer) || is_pair(inner)) refuse_pair();
    for (auto& [whole, known] : pairs_) {
      const auto is = [&](size first, size second) {
        return same(known.parts[0], first) && same(known.parts[1], second);
      };
      if (!is(outer, inner) && !is(inner, outer)) continue;
      if (is_merge && known.is_ordered && !is(outer, inner)) refuse_pair();
      if (is_merge) known = {{outer, inner}, true};
      return {whole};
    }
    const size whole = add_unknown();
    pairs_[whole.value] = {{outer, inner}, is_merge};
    return whole;
  }

  [[nodiscard]] bool has_pairs() const { return !pairs_.empty(); }
  [[nodiscard]] bool is_pair(size given) const { return pairs_.contains(given.value); }
  [[nodiscard]] std::vector<size> parts_of_pair(size whole) const { return pairs_.at(whole.value).parts; }

  [[noreturn]] void refuse_pair() const {
    refuse_dynamic("two dynamic dimensions are merged, and this needs more than to take them apart again");
  }

  [[nodiscard]] size resolved(size given) const {
    while (!given.is_static() && link(given) != given) given = link(given);
    return given;
  }

  /// Unknown sizes are named by the order of their question marks in the function's arguments.
  [[nodiscard]] std::string spelled(size given) const {
    given = resolved(given);
    return given.is_static() ? std::to_string(given.value) : fmt::format("D{}", -given.value - 1);
  }

  [[nodiscard]] bool same(size left, size right) const { return resolved(left) == resolved(right); }
  [[nodiscard]] bool is_unit(size given) const { return same(given, {1}); }

  /// Whether two sizes are the same function of one size, which may have had two names when they were derived.
  [[nodiscard]] bool have_one_rule(size left, size right) const {
    std::array rules{rule_of(left), rule_of(right)};
    for (size_rule& rule : rules) rule.base = resolved({rule.base}).value;
    return rules[0] == rules[1];
  }

  void unify(size left, size right) {
    left = resolved(left);
    right = resolved(right);
    if (left == right) return;
    if (is_pair(left) || is_pair(right)) {
      const auto are_same = [&](size one, size other) { return same(one, other); };
      if (is_pair(left) && is_pair(right) && std::ranges::equal(parts_of_pair(left), parts_of_pair(right), are_same))
        return;
      refuse_pair();
    }
    if (left.is_static() && right.is_static())
      refuse_at(where, "two sizes that must agree here are {} and {}", left.value, right.value);
    links_[-std::min(left.value, right.value) - 1] = {std::max(left.value, right.value)};
  }

  [[nodiscard]] size checked_size(std::int64_t value) const {
    if (value < 1 || value > largest_extent)
      refuse_at(where, "a dimension has the size {}; sizes must be from 1 to {}", value, largest_extent);
    return {value};
  }

  [[noreturn]] void refuse_dynamic(std::string_view what) const {
    std::string advice;
    for (std::int64_t number = 0; number < std::ssize(links_); ++number) {
      if (links_[number].value == -number - 1 && !is_derived(links_[number]) && !is_pair(links_[number]))
        advice += fmt::format("{}D{}=...", advice.empty() ? "" : ",", number);
    }
    refuse_at(where, "{}{}", what, advice.empty() ? "" : "; fix the dynamic sizes with --shape " + advice);
  }

  variable add_variable(size extent) {
    extents_.push_back(extent);
    return static_cast<variable>(extents_.size() - 1);
  }

  [[nodiscard]] size extent(variable of) const { return resolved(extents_[static_cast<std::size_t>(of)]); }
  [[nodiscard]] std::int64_t bound(size of) const {
    return resolved(of).is_static() ? resolved(of).value : largest_extent;
  }

  /// For comparing amounts of work.
  [[nodiscard]] double typical(size of) const {
    constexpr double assumed = 1024;
    const size_rule rule = rule_of(of);
    if (!is_derived(of)) return rule.base > 0 ? static_cast<double>(rule.base) : assumed;
    return ((typical({rule.base}) * static_cast<double>(rule.scale)) + static_cast<double>(rule.offset)) /
           static_cast<double>(rule.divisor);
  }

  /// A variable over one element is the constant 0, so unit dimensions vanish wherever they are.
  [[nodiscard]] index at(variable each) const { return is_unit(extent(each)) ? index{} : index{{{each, 1}}}; }

  [[nodiscard]] index_list at(const variables& all) const {
    index_list indices;
    for (const variable each : all) indices.push_back(at(each));
    return indices;
  }

  [[nodiscard]] index sum(const index& base, std::int64_t factor, const index& step) const {
    const std::optional<index> result = add_multiple(base, factor, step);
    if (!result) refuse_at(where, "an index has a factor or an offset beyond {}", largest_extent);
    return *result;
  }

  [[nodiscard]] index substituted(const index& original, const substitution& values) const {
    index result{.constant = original.constant};
    for (const auto& [each, factor] : original.terms)
      result = sum(result, factor, values.contains(each) ? values.at(each) : at(each));
    return result;
  }

  [[nodiscard]] interval span_of(const index& position) const {
    interval span{static_cast<double>(position.constant), static_cast<double>(position.constant)};
    for (const auto& [each, factor] : position.terms)
      (factor < 0 ? span.least : span.most) += static_cast<double>(factor * (bound(extent(each)) - 1));
    return span;
  }

  /// The floored quotient and the remainder, if both are affine over the variables' ranges.
  [[nodiscard]] std::optional<std::pair<index, index>> divided(const index& whole, std::int64_t divisor) const {
    index quotient;
    index remainder{.constant = whole.constant};
    for (const auto& [each, factor] : whole.terms) {
      if (factor % divisor == 0) quotient.terms[each] = factor / divisor;
      if (factor % divisor != 0) remainder.terms[each] = factor;
    }
    const interval span = span_of(remainder);
    if (span.most - span.least >= static_cast<double>(divisor)) return std::nullopt;
    const auto least = static_cast<std::int64_t>(span.least);
    quotient.constant = (least / divisor) - (least % divisor < 0 ? 1 : 0);
    remainder.constant -= quotient.constant * divisor;
    if (span_of(remainder).most >= static_cast<double>(divisor)) return std::nullopt;
    return std::pair(quotient, remainder);
  }

  /// The row-major position within a group of axes. All but the first have static sizes, except in a pair.
  [[nodiscard]] index flattened(const variables& axes) const {
    index position;
    for (const variable axis : axes) position = sum(at(axis), bound(extent(axis)), position);
    return position;
  }

 private:
  [[nodiscard]] size link(size unknown) const { return links_[-unknown.value - 1]; }

  struct size_pair {
    std::vector<size> parts;
    bool is_ordered = false;
  };

  std::vector<size> links_;
  std::map<std::int64_t, size_pair> pairs_;
  std::map<std::int64_t, size_rule> rules_;
  std::map<size_rule, size> by_rule_;
  std::vector<size> extents_;
};

}  // namespace pantile::detail::importer
