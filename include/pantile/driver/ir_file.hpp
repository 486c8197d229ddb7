// Tells a file of pantile's own IR from a linalg file, and finds its target, without parsing it.
#pragma once

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace pantile::detail {

/// The line on which a file opens its `pantile.program`. Only aliases and comments come before that, so the start of
/// the file is enough. A pipe is not looked into, as it can be read only once.
inline std::optional<std::string> program_line_of(const std::string& path) {
  constexpr std::size_t most_bytes = 1 << 20;
  if (std::error_code unknown; !std::filesystem::is_regular_file(path, unknown)) return std::nullopt;
  std::string start(most_bytes, '\0');
  start.resize(std::ifstream(path).read(start.data(), most_bytes).gcount());
  for (std::size_t at = 0; (at = start.find("pantile.program", at)) != std::string::npos; ++at) {
    const std::size_t first = start.rfind('\n', at) + 1;
    std::string line = start.substr(first, start.find('\n', at) - first);
    if (line.find("//") > at - first) return line;
  }
  return std::nullopt;
}

inline bool holds_pantile_ir(const std::string& path) { return program_line_of(path).has_value(); }

/// Empty if the file names none.
inline std::string target_of_ir_file(const std::string& path) {
  constexpr std::string_view key = "target = \"";
  const std::string line = program_line_of(path).value_or("");
  const std::size_t found = line.find(key);
  const std::string rest = found == std::string::npos ? "" : line.substr(found + key.size());
  return rest.substr(0, rest.find('"'));
}

}  // namespace pantile::detail
