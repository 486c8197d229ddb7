// Small documents for the tests of the inspector's models.
#pragma once

#include <catch2/catch.hpp>
#include <model/painting.hpp>
#include <model/subjects.hpp>

namespace fixtures {

using namespace inspector;

inline std::string sample(const char* name) {
  return pantile::detail::read_file(fmt::format("{}/inspector/samples/{}", PANTILE_TESTS_FOLDER, name));
}

inline shared_step view_of(const std::string& text) {
  return std::make_shared<const step_view>(document::of_module(text, ""), 0);
}

/// A line for each step, with the size of its change.
inline std::vector<std::string> outline_of(const std::string& log) {
  const shared_document whole = document::decode(log);
  std::vector<std::string> lines;
  for (int number = 0; number < whole->size(); ++number) {
    const step_view view(whole, number);
    const auto [added, removed, changed] = view.changes.size();
    lines.push_back(fmt::format("{} {} +{} -{} ~{}", view.info().name, view.info().symbol, added, removed, changed));
  }
  return lines;
}

inline int line_with(const listing& code, std::string_view words) {
  const std::vector<int> lines = code.lines_with(words);
  INFO(words);
  REQUIRE(!lines.empty());
  return lines.front();
}

inline int step_named(const document& whole, std::string_view name) {
  const auto found = std::ranges::find(whole.steps(), name, &step::name);
  REQUIRE(found != whole.steps().end());
  return static_cast<int>(found - whole.steps().begin());
}

inline std::string replaced(std::string text, std::string_view old, std::string_view fresh) {
  REQUIRE(contains(text, old));
  for (std::size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += fresh.size())
    text.replace(at, old.size(), fresh);
  return text;
}

/// Rows of labels, with "." for a cell that is not lit.
inline std::string picture_of(const sheet& cells, int rows, int columns) {
  std::string text;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      const cell_look look = cells.look(row, column);
      text += (look.is_present && look.is_lit ? cells.label(row, column) : ".") + (column + 1 < columns ? " "
                                                                                   : row + 1 < rows     ? " / "
                                                                                                        : "");
    }
  }
  return text;
}

}  // namespace fixtures
