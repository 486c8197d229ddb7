// What pantile's kernel IR says of a program: how each kernel is launched, and how much work there is in all.
#pragma once

#include "attribute_text.hpp"
#include "document.hpp"

#include <set>

namespace inspector {

struct kernel_launch {
  std::string name;
  std::string schedule;
  int threads = 0;
  int shared_bytes = 0;
  int registers = 0;  ///< Xe's register file mode.
  bool is_persistent = false;
  std::optional<double> workgroups;  ///< Nothing if a size is given at launch.
};

struct program_work {
  double bytes = 0;                                  ///< Of every buffer but the temporaries, once.
  std::map<std::string, double> operations_by_type;  ///< In matmuls, two for each multiply-add.

  [[nodiscard]] double operations() const {
    double sum = 0;
    for (const auto& [type, count] : operations_by_type) sum += count;
    return sum;
  }
};

class kernel_text {
 public:
  explicit kernel_text(shared_listing code) : code_(std::move(code)) {
    for (const int line : code_->lines_with("pantile.dimension ")) {
      const auto words = pantile::detail::split(code_->line(line), " ");
      if (const auto size = words.size() < 4 ? std::nullopt : pantile::detail::parse_integer(words[3]))
        extents_[words[1]] = static_cast<double>(*size);
    }
  }

  [[nodiscard]] std::vector<kernel_launch> launches() const {
    std::vector<kernel_launch> found;
    for (const int line : code_->lines_with("pantile.kernel @")) {
      const std::string_view text = code_->line(line);
      const attribute_text launch(attribute_text(between(text, " attributes ", "\n")).text("launch"));
      kernel_launch& added = found.emplace_back(
          kernel_launch{std::string(between(text, "@", "(")), std::string(between(launch.text("schedule"), "\"", "\"")),
                        launch.number("threads", 0), launch.number("shared_bytes", 0), launch.number("registers", 0),
                        launch.text("persistent") == "true"});
      const auto axes = items_from(between(text, " parallel(", "\n"));
      const auto grid = launch.list("grid");
      if (grid.size() == axes.size()) added.workgroups = std::max(launch.number("cluster", 1), 1);
      for (std::size_t which = 0; added.workgroups && which < axes.size(); ++which) {
        const auto extent = extents_.find(between(axes[which], " in ", " "));
        const int tile = std::max(attribute_text(grid[which]).number("tile", 1), 1);
        added.workgroups = extent == extents_.end()
                               ? std::nullopt
                               : std::optional(*added.workgroups * std::ceil(extent->second / tile));
      }
    }
    return found;
  }

  /// For IR that is not yet tiled. Nothing if a size is given at launch.
  [[nodiscard]] std::optional<program_work> work() const {
    program_work total;
    std::map<std::string_view, int> runs;
    for (const int line : code_->lines_with("pantile.launch @")) ++runs[between(code_->line(line), "@", "(")];
    std::string_view kernel;
    std::map<std::size_t, std::string_view>
        loops;  ///< By indentation, the axes of those that take one index at a time.
    for (int line = 0; line < code_->size(); ++line) {
      const std::string_view text = code_->line(line);
      const std::string_view op = code_->op(line);
      loops.erase(loops.lower_bound(indent_of(text)), loops.end());
      if (op == "pantile.kernel") kernel = between(text, "@", "(");
      if (op == "pantile.for" && contains(text, " each ")) loops[indent_of(text)] = between(text, " in ", " ");
      if (op == "pantile.buffer" && !contains(text, "pantile.buffer temporary ")) {
        const auto bytes = bytes_of_buffer(between(text, "memref<", ","));
        if (!bytes) return std::nullopt;
        total.bytes += *bytes;
      }
      if (op != "pantile.mma") continue;
      std::set<std::string_view> axes = axes_on(text);
      for (const auto& [indent, name] : loops) axes.insert(name);
      double count = 2.0 * runs[kernel];
      for (const std::string_view name : axes) {
        if (!extents_.contains(name)) return std::nullopt;
        count *= extents_.at(name);
      }
      total.operations_by_type[std::string(between(text, " as ", ","))] += count;
    }
    return total;
  }

 private:
  static std::optional<double> bytes_of_buffer(std::string_view type) {
    const std::size_t letter = std::min(type.find_first_not_of("0123456789x?"), type.size());
    double bytes = bytes_in(type.substr(letter));
    for (const std::string_view field : pantile::detail::split(type.substr(0, letter), "x")) {
      const auto size = pantile::detail::parse_integer(field);
      if (!size) return std::nullopt;
      bytes *= static_cast<double>(*size);
    }
    return bytes;
  }

  [[nodiscard]] std::set<std::string_view> axes_on(std::string_view line) const {
    std::set<std::string_view> axes;
    tokenizer words(line, syntax::mlir);
    for (token each; words.next(each);) {
      const std::string_view meaning =
          each.text == "#pantile.axes" ? line.substr(each.column) : code_->alias(each.text);
      for (const std::string_view name : items_from(between(meaning, "#pantile.axes<", "\n"))) axes.insert(name);
    }
    return axes;
  }

  shared_listing code_;
  std::map<std::string_view, double> extents_;
};

}  // namespace inspector
