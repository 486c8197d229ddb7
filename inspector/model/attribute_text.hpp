// Reads the printed form of attributes that have named fields, such as `#ttg.slice<{dim = 1, parent = #mma}>`.
#pragma once

#include "xegpu_text.hpp"

namespace inspector {

/// The start of `text`, up to the first comma or closing bracket that is inside none of its own brackets or quotes.
inline std::string_view first_item(std::string_view text) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char each = text[at];
    if (each == '"') at = std::min(text.find('"', at + 1), text.size());
    if (each == '<' || each == '[' || each == '{' || each == '(') ++depth;
    const bool closes = each == '>' || each == ']' || each == '}' || each == ')';
    if ((closes || each == ',') && depth == 0) return text.substr(0, at);
    if (closes) --depth;
  }
  return text;
}

/// The items of a list, from just after its opening bracket: "a, [b, c]> d" gives "a" and "[b, c]".
inline std::vector<std::string_view> items_from(std::string_view text) {
  std::vector<std::string_view> items;
  while (true) {
    const std::string_view item = first_item(text);
    if (!trimmed(item).empty()) items.push_back(trimmed(item));
    if (!text.substr(item.size()).starts_with(',')) return items;
    text.remove_prefix(item.size() + 1);
  }
}

class attribute_text {
 public:
  /// `text` starts with the attribute, or with the brace of a dictionary.
  explicit attribute_text(std::string_view text) : name_(text.substr(0, text.find_first_of("<{"))) {
    text.remove_prefix(std::min(text.find_first_not_of("<{", name_.size()), text.size()));
    fields_ = items_from(text);
  }

  /// As "#ttg.slice".
  [[nodiscard]] std::string_view name() const { return name_; }

  /// Empty if there is no such field.
  [[nodiscard]] std::string_view text(std::string_view field) const {
    for (const std::string_view each : fields_) {
      if (each.starts_with(field) && each.substr(field.size()).starts_with(" = ")) return each.substr(field.size() + 3);
    }
    return {};
  }

  [[nodiscard]] sizes numbers(std::string_view field) const { return numbers_in(text(field), "[], "); }

  /// As in "4" or "4 : i64".
  [[nodiscard]] int number(std::string_view field, int otherwise = -1) const {
    const sizes found = numbers_in(between(text(field), "", " "));
    return found.size() == 1 ? found[0] : otherwise;
  }

  [[nodiscard]] std::vector<std::string_view> list(std::string_view field) const {
    return text(field).starts_with('[') ? items_from(text(field).substr(1)) : std::vector<std::string_view>();
  }

 private:
  std::string_view name_;
  std::vector<std::string_view> fields_;
};

}  // namespace inspector
