// What an interpreter's tensor should hold after a stage: the first stage's elements, each with its error bound.
#pragma once

#include <pantile/check/comparison.hpp>
#include <pantile/check/error_analysis.hpp>

namespace pantile::detail::checking {

/// At a row-major position. An element that was never written is marked with that state.
inline lane element_at(const tensor& source, std::int64_t position) {
  const std::int64_t start = source.byte_of(position);
  for (const byte_state state : std::span(source.contents.states).subspan(start, source.type.bytes())) {
    if (state != defined) return marked(state);
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, &source.contents.bytes[start], source.type.bytes());
  return source.type.from_bits(bits);
}

inline std::string name_of_element(const tensor& owner, std::int64_t position) {
  llvm::SmallVector<std::int64_t> indices(owner.shape.size());
  for (std::size_t axis = indices.size(); axis-- > 0; position /= owner.shape[axis])
    indices[axis] = position % owner.shape[axis];
  return indices.empty() ? owner.name : fmt::format("{}[{}]", owner.name, detail::join(indices, ", "));
}

inline std::string text_of_number(const tensor& owner, lane value) {
  if (owner.type.is_real()) return fmt::format("{:.7g}", real_of(value));
  return owner.is_unsigned ? std::to_string(owner.type.to_bits(value)) : std::to_string(value);
}

/// `roundoff` is that of the coarsest float in the computation.
inline bounds::comparator comparator_for(number_type type, double roundoff, std::int64_t count,
                                         const std::function<lane(std::int64_t)>& lane_at) {
  return {!type.is_real(), std::max(roundoff, type.last_place() / 2), count,
          [&](std::int64_t position) { return is_marked(lane_at(position)) ? 0 : number_in(lane_at(position), type); }};
}

struct expectation {
  tensor model;
  std::vector<enclosure> elements;  ///< Empty if all are exact.
  bounds::comparator compare;

  expectation(tensor source, std::vector<enclosure> enclosures, double roundoff)
      : model(std::move(source)), elements(std::move(enclosures)) {
    if (elements.empty()) return;
    compare = comparator_for(model.type, roundoff, model.size(),
                             [&](std::int64_t position) { return element_at(model, position); });
  }

  [[nodiscard]] bounds::outcome outcome_of(std::int64_t position, lane got) const {
    using enum bounds::outcome;
    const lane wanted = element_at(model, position);
    // Where the first stage has garbage, anything will do.
    if (got == wanted || (is_marked(wanted) && state_of(wanted) != never_written)) return agrees;
    if (is_marked(got) || is_marked(wanted)) return wrong;
    const enclosure expected = elements.empty() ? bounds::exactly(number_in(wanted, model.type)) : elements[position];
    // A double cannot tell all integers of 64 bits apart.
    if (!model.type.is_real() && expected.is_exact()) return wrong;
    return compare(number_in(got, model.type), expected);
  }

  struct difference {
    std::int64_t position = 0;
    lane got = 0;
    std::string text;
    bool is_wrong = true;  ///< Otherwise it is undecided.
  };

  /// The first element that is wrong, or else the first that is undecided.
  [[nodiscard]] std::optional<difference> first_difference(const tensor& result) const {
    bounds::comparison found;
    std::pair<double, std::int64_t> worst{0, 0};
    for (std::int64_t row = 0; row < model.size(); row += model.row_length()) {
      const auto is_same = [&](auto member) {
        return std::memcmp(&(result.contents.*member)[result.byte_of(row)],
                           &(model.contents.*member)[model.byte_of(row)], model.row_length() * model.type.bytes()) == 0;
      };
      if (result.run_length() == model.row_length() && is_same(&memory::bytes) && is_same(&memory::states)) continue;
      for (std::int64_t position = row; position < row + model.row_length(); ++position) {
        const lane got = element_at(result, position);
        const bounds::outcome outcome = outcome_of(position, got);
        found.add(outcome, position, 0, {});
        if (outcome == bounds::outcome::wrong && error_of(position, got) > worst.first)
          worst = {error_of(position, got), position};
      }
    }
    const bool is_wrong = found.wrong.count > 0;
    const bounds::comparison::mismatches& first = is_wrong ? found.wrong : found.undecided;
    if (first.count == 0) return std::nullopt;
    std::string text =
        fmt::format("{}; {} of {} elements differ", describe(result, first.position), first.count, model.size());
    if (worst.second > first.position) text += "; at worst " + describe(result, worst.second);
    if (!is_wrong) text += fmt::format(", and {}", bounds::too_wide);
    return difference{first.position, element_at(result, first.position), text, is_wrong};
  }

 private:
  /// Infinite where either is no number.
  [[nodiscard]] double error_of(std::int64_t position, lane got) const {
    const lane wanted = element_at(model, position);
    if (is_marked(got) || is_marked(wanted)) return bounds::infinity;
    const double error = std::fabs(number_in(got, model.type) - number_in(wanted, model.type));
    return std::isnan(error) ? bounds::infinity : error;
  }

  [[nodiscard]] std::string describe(const tensor& result, std::int64_t position) const {
    const lane got = element_at(result, position);
    const lane wanted = element_at(model, position);
    const std::string is = !is_marked(got)                  ? "is " + text_of_number(result, got)
                           : state_of(got) == never_written ? "is never written"
                                                            : "is garbage";
    return fmt::format("{} {}, and should be {}", name_of_element(result, position), is,
                       is_marked(wanted) ? "left alone" : text_of_number(result, wanted));
  }
};

}  // namespace pantile::detail::checking
