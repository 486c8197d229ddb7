// Refuses a command whose outputs would replace its inputs, or one another, before anything is written.
#pragma once

#include <pantile/core/error.hpp>

#include <filesystem>
#include <vector>

namespace pantile::detail {

struct named_path {
  std::string role;  ///< For messages, as "--trace" or "the model".
  std::filesystem::path path;
};

/// Sees through links and spellings such as ./a, also of files that are not there yet. Pipes and devices are never
/// replaced, so they equal nothing.
inline bool is_same_file(const std::filesystem::path& first, const std::filesystem::path& second) {
  namespace files = std::filesystem;
  std::error_code unknown;
  if (first.empty() || second.empty()) return false;
  if (files::exists(first, unknown))
    return files::is_regular_file(first, unknown) && files::equivalent(first, second, unknown);
  const auto resolved = [&](files::path path) {
    constexpr int most_links = 40;
    for (int links = 0; links < most_links && files::is_symlink(path, unknown); ++links)
      path = path.parent_path() / files::read_symlink(path, unknown);
    return files::weakly_canonical(files::absolute(path, unknown), unknown);
  };
  const files::path place = resolved(first);
  return !place.empty() && place == resolved(second);
}

/// Empty paths are ignored.
inline void refuse_overwrites(std::vector<named_path> inputs, const std::vector<named_path>& outputs) {
  for (const named_path& output : outputs) {
    for (const named_path& other : inputs) {
      if (!is_same_file(output.path, other.path)) continue;
      refuse("{} {} would replace {} {}; give it another name", output.role, output.path.string(), other.role,
             other.path.string());
    }
    inputs.push_back(output);
  }
}

}  // namespace pantile::detail
