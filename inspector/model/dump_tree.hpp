// The folder that --mlir-print-ir-tree-dir writes, as one log.
//
// It has a folder for each op and a file for each dump. A file's name counts the dumps so far of each op around it, and
// then of its own: `builtin_module_m/func_func_f/3_0_cse.mlir` comes after `builtin_module_m/3_inline.mlir`.
#pragma once

#include <pantile/core/file.hpp>

#include "tokens.hpp"

#include <fstream>
#include <map>

namespace inspector {

inline bool is_dump_file(const std::filesystem::directory_entry& entry) {
  std::error_code unknown;
  return entry.path().extension() == ".mlir" && is_digit(entry.path().filename().native().front()) &&
         entry.is_regular_file(unknown);
}

/// Looks at only so many entries, since the folder may be any that the user is browsing.
inline bool is_dump_tree(const std::filesystem::path& folder) {
  constexpr int most_entries = 200;
  std::error_code unknown;
  std::filesystem::recursive_directory_iterator entry(folder, unknown);
  for (int seen = 0; !unknown && entry != decltype(entry)() && seen < most_entries; entry.increment(unknown), ++seen) {
    // An op's folder is named for the op and its symbol.
    if (!contains(entry->path().filename().native(), "_")) entry.disable_recursion_pending();
    if (!is_dump_file(*entry)) continue;
    std::string start(64, ' ');
    std::ifstream(entry->path()).read(start.data(), std::ssize(start));
    return pantile::detail::mentions_dumps(start);
  }
  return false;
}

inline std::vector<std::filesystem::path> dump_files_in(const std::filesystem::path& folder) {
  // Each count is followed by the next folder down, so that one function's dumps stay together.
  std::multimap<std::vector<std::pair<std::int64_t, std::string>>, std::filesystem::path> ordered;
  std::error_code problem;
  for (std::filesystem::recursive_directory_iterator entry(folder, problem); !problem && entry != decltype(entry)();
       entry.increment(problem)) {
    if (!is_dump_file(*entry)) continue;
    const std::string name = entry->path().filename();
    std::vector<std::pair<std::int64_t, std::string>> key;
    for (const std::string_view field : pantile::detail::split(name, "_")) {
      const auto count = pantile::detail::parse_integer(field);
      if (!count) break;
      key.emplace_back(*count, "");
    }
    std::filesystem::path around = entry->path().parent_path();
    for (auto level = std::ssize(key) - 2; level >= 0; --level, around = around.parent_path())
      key[level].second = around.filename();
    ordered.emplace(std::move(key), entry->path());
  }
  if (problem) pantile::detail::refuse("{}: cannot read it: {}", folder.string(), problem.message());
  std::vector<std::filesystem::path> files;
  files.reserve(ordered.size());
  for (auto& [key, path] : ordered) files.push_back(std::move(path));
  return files;
}

inline std::string read_dump_tree(const std::filesystem::path& folder) {
  std::string log;
  for (const auto& file : dump_files_in(folder)) log.append(pantile::detail::read_file(file)).push_back('\n');
  return log;
}

}  // namespace inspector
