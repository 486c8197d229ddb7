// A document as one HTML page that needs nothing else: its passes, their diffs, and the layouts on their lines.
//
// The page is a fixed script and a block of JSON. Text from the user's files is only ever in that JSON, and the script
// only ever puts it in text nodes.
#pragma once

#include "page_template.hpp"
#include "subjects.hpp"

namespace inspector {

class page_writer {
 public:
  /// `against` may be null. The page opens at pass `first`.
  page_writer(const shared_document& whole, const shared_comparison& against, std::string_view title, int first) {
    data_ = {{"title", title},
             {"target", std::string(trimmed(fmt::format("{} {}", whole->trace().target, whole->trace().shape)))},
             {"compares", against != nullptr},
             {"first", first},
             {"banks", whole->trace().target.starts_with("xe") ? 16 : 32},
             {"lines", nlohmann::json::array()},
             {"grids", nlohmann::json::array()}};
    // The last view is kept while the next is made, so that the text which they share is indexed once.
    shared_step view;
    for (int number = 0; number < whole->size(); ++number) {
      view = std::make_shared<const step_view>(whole, number, against);
      data_["passes"].push_back(pass_of(*view));
    }
  }

  [[nodiscard]] std::string html() const {
    std::string page(page_head);
    // With no "<" in it, nothing in the JSON can end its element.
    for (const char each : data_.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace))
      each == '<' ? page += "\\u003c" : page += each;
    return page.append(page_tail);
  }

 private:
  /// Most lines are the same from pass to pass, so each is written once.
  int number_of(std::string_view line) {
    const auto [entry, is_new] = lines_.try_emplace(std::string(line), static_cast<int>(lines_.size()));
    if (is_new) data_["lines"].push_back(line);
    return entry->second;
  }

  nlohmann::json pass_of(const step_view& view) {
    const change_size size = view.changes.size();
    // Three numbers to a row: the line before, the line after, and how they differ.
    std::vector<int> rows;
    for (const diff_row& row : view.changes.rows()) {
      rows.push_back(row.lines[0] == none         ? none
                     : row.kind == row_kind::same ? 0
                                                  : number_of(view.before->line(row.lines[0])));
      rows.push_back(row.lines[1] == none ? none : number_of(view.code->line(row.lines[1])));
      rows.push_back(static_cast<int>(row.kind));
    }
    nlohmann::json subjects = nlohmann::json::object();
    nlohmann::json sources = nlohmann::json::object();
    subject_finder finder(view);
    for (int line = 0; line < view.code->size(); ++line) {
      if (const source_place place = view.sources.at(line))
        sources[std::to_string(line + 1)] =
            number_of(fmt::format("{}:{}", place.file.substr(place.file.rfind('/') + 1), place.line));
      if (!finder.is_promising(line) && !is_product(*view.code, line)) continue;
      for (const subject& each : finder.on(line)) subjects[std::to_string(line + 1)].push_back(subject_of(each));
    }
    return {{"name", view.info().name},
            {"symbol", view.info().symbol},
            {"seconds", view.info().time.seconds},
            {"failure", view.info().failure},
            {"note", view.remark()},
            {"offender", view.offending_line + 1},
            {"added", size.added + size.changed},
            {"removed", size.removed + size.changed},
            {"rows", rows},
            {"subjects", std::move(subjects)},
            {"sources", std::move(sources)}};
  }

  /// Its name, and for each of its parts a name and a grid.
  nlohmann::json subject_of(const subject& shown) {
    nlohmann::json entry{number_of(shown.name)};
    for (const fragment& part : shown.parts) {
      entry.push_back(number_of(part.name));
      entry.push_back(grid_of(part));
    }
    return entry;
  }

  /// Each cell is its element's address, or its first owner as one number; -1 where the fragment has no element.
  int grid_of(const fragment& part) {
    constexpr std::int64_t most_cells = 1 << 16;
    constexpr std::int64_t most_in_all = 1 << 22;
    const std::string digits = to_string(part.arrangement);
    const auto [entry, is_new] = grids_.try_emplace(
        fmt::format("{} {} {} {} {}", digits, part.arrangement.rank(), part.first, part.count, part.element),
        static_cast<int>(grids_.size()));
    if (!is_new) return entry->second;
    nlohmann::json& record = data_["grids"].emplace_back(nlohmann::json{{"layout", digits}, {"element", part.element}});
    try {
      const fragment_grid grid(part, perspective::tensor);
      const std::int64_t count = std::int64_t{grid.rows()} * grid.columns();
      if (count > most_cells || cells_ + count > most_in_all) return entry->second;
      cells_ += count;
      std::vector<int> cells;
      for (int number = 0; number < count; ++number) {
        const auto found = grid.at(number / grid.columns(), number % grid.columns());
        cells.push_back(!found ? none
                        : grid.is_memory()
                            ? found->address
                            : (((found->subgroup * grid.lanes()) + found->lane) * part.count) + found->slot);
      }
      record.update({{"top", grid.top()},
                     {"left", grid.left()},
                     {"rows", grid.rows()},
                     {"columns", grid.columns()},
                     {"lanes", grid.lanes()},
                     {"registers", part.count},
                     {"copies", grid.copies()},
                     {"bytes", grid.is_memory() ? grid.element_bytes() : 0},
                     {"cells", cells}});
    } catch (const pantile::error&) {  // NOLINT(bugprone-empty-catch): the page says that it is too large to draw.
    }
    return entry->second;
  }

  nlohmann::json data_;
  std::unordered_map<std::string, int> lines_;
  std::unordered_map<std::string, int> grids_;
  std::int64_t cells_ = 0;
};

}  // namespace inspector
