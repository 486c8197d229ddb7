// What `pantile check` adds to the passes of a trace. Each is an attachment, under its `kind`.
#pragma once

#include <pantile/runtime/array.hpp>
#include <pantile/trace/attachments.hpp>

#include <numeric>

namespace pantile::detail {

inline constexpr std::array<std::string_view, 4> verdict_names{"right", "wrong", "not checked", "reference"};

struct verdict_record {
  static constexpr std::string_view kind = "check.verdict";

  std::string verdict;
  std::string text;
  int line = 0;  ///< Of the op at fault in the pass's IR, or 0.

  [[nodiscard]] bool is_wrong() const { return verdict == "wrong"; }
};

/// The tensors whose elements can be followed.
struct inputs_record {
  static constexpr std::string_view kind = "check.inputs";

  struct input {
    std::string name;
    std::vector<std::int64_t> shape;
  };
  std::vector<input> inputs;
};

/// What values held when they were first computed.
struct values_record {
  static constexpr std::string_view kind = "check.values";
  static constexpr char plain = '.';
  static constexpr char wrong = 'x';
  static constexpr char absent = '?';  ///< Garbage, or a lane that did not come by.

  /// Its elements are listed by subgroup, then by lane, then in the order of the value's own.
  struct value {
    std::string name;
    int line = 0;
    std::string place;  ///< As "workgroup 3".
    std::string type;
    int subgroups = 1;
    int lanes = 1;
    std::vector<std::int64_t> shape;  ///< Of what one agent holds.
    std::string numbers;              ///< Their bytes, in hexadecimal.
    std::string marks;                ///< A letter for each; empty if all are plain.
    std::string expected;             ///< As `numbers`, if any is wrong.

    [[nodiscard]] std::int64_t count() const {
      return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
    }
    [[nodiscard]] char mark_at(std::int64_t position) const { return marks.empty() ? plain : marks[position]; }

    [[nodiscard]] double number_at(const std::string& digits, std::int64_t position) const {
      array one(element_named(type).value_or(element::i8), {});
      const char* next = digits.data() + (2 * position * one.bytes().size());
      for (std::byte& each : one.bytes()) {
        unsigned byte = 0;
        std::from_chars(next, next + 2, byte, 16);
        each = static_cast<std::byte>(byte);
        next += 2;
      }
      return one.get(0);
    }
  };
  std::vector<value> values;
};

/// The way of one input element.
struct journey_record {
  static constexpr std::string_view kind = "check.journey";

  struct hop {
    std::string text;
    int line = 0;       ///< 0 where no op moves it.
    std::string value;  ///< The value that holds it, if any, and where.
    int subgroup = 0;
    int lane = 0;
    int slot = 0;
  };
  std::string element;
  std::vector<hop> hops;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(verdict_record, verdict, text, line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(inputs_record::input, name, shape)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(inputs_record, inputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(values_record::value, name, line, place, type, subgroups, lanes, shape, numbers,
                                   marks, expected)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(values_record, values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(journey_record::hop, text, line, value, subgroup, lane, slot)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(journey_record, element, hops)

inline void check_picture(const verdict_record& record) {
  if (std::ranges::count(verdict_names, record.verdict) == 0) refuse("'{}' is not a verdict", record.verdict);
}

inline void check_picture(const inputs_record& record) {
  for (const inputs_record::input& input : record.inputs) checked_bytes(element::i8, input.shape);
}

inline void check_picture(const values_record& record) {
  for (const values_record::value& value : record.values) {
    const std::optional<element> type = element_named(value.type);
    if (!type) refuse("{} has no element type", value.name);
    std::vector<std::int64_t> sizes{value.subgroups, value.lanes};
    sizes.insert(sizes.end(), value.shape.begin(), value.shape.end());
    const std::int64_t bytes = checked_bytes(*type, sizes);
    const bool is_marked = !value.marks.empty();
    if (std::ssize(value.numbers) != 2 * bytes || (is_marked && std::ssize(value.marks) * bytes_of(*type) != bytes) ||
        (value.marks.find(values_record::wrong) != std::string::npos && value.expected.size() != value.numbers.size()))
      refuse("{} has another number of elements than its shape", value.name);
  }
}

inline void check_picture(const journey_record& record) {
  for (const journey_record::hop& hop : record.hops) {
    if (std::min({hop.line, hop.subgroup, hop.lane, hop.slot}) < 0) refuse("a hop has a negative place");
  }
}

}  // namespace pantile::detail
