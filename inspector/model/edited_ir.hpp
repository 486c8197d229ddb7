// IR that the user has changed after some pass, as a file that `pantile compile` goes on from.
#pragma once

#include "scratch_file.hpp"
#include "step_view.hpp"

namespace inspector {

inline bool can_edit(const step_view& view) {
  return view.record != nullptr && !view.shows_input && view.code->rules() == syntax::mlir &&
         find_words(view.code->text(), "pantile.program ", 0) != std::string_view::npos;
}

/// What `pantile passes` calls a step. `labels` is its list, in which the second `cse` is `cse#2`. A trace may start
/// anywhere in that list, and a pass that was inserted goes by the one before it.
inline std::string label_of(const document& whole, int step, const std::vector<std::string>& labels) {
  const auto name_in = [](const std::string& label) { return between(label, "", "#"); };
  // A pass may be in the list several times, so the first is known by the one after it.
  auto reached = std::ranges::adjacent_find(labels, [&](const std::string& first, const std::string& second) {
    return whole.size() > 1 && name_in(first) == whole.steps()[0].name && name_in(second) == whole.steps()[1].name;
  });
  if (reached == labels.end()) reached = labels.begin();
  std::string label;
  for (int number = 0; number <= step; ++number) {
    const auto found = std::ranges::find(reached, labels.end(), whole.steps()[number].name, name_in);
    if (found == labels.end()) continue;
    label = *found;
    reached = found + 1;
  }
  return label;
}

/// A trace leaves out the attribute that names the last pass, so this puts it back. No line moves.
inline std::string with_last_pass(std::string text, std::string_view label) {
  constexpr std::string_view opening = " attributes {";
  const std::string_view line = between(text, "pantile.program ", "\n");
  if (label.empty() || contains(line, "after = \"") || !contains(line, opening)) return text;
  const std::size_t place = (line.data() - text.data()) + line.find(opening) + opening.size();
  return text.insert(place, fmt::format("after = \"{}\", ", label));
}

}  // namespace inspector
