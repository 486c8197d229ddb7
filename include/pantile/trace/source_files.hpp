// The source files that a trace's ops came from, held in the trace so that it still shows them after they change.
#pragma once

#include <pantile/trace/attachments.hpp>

namespace pantile::detail {

/// A pass holds the files that no pass before it named.
struct sources_record {
  static constexpr std::string_view kind = "source.files";
  struct file {
    std::string path;
    std::string text;
  };
  std::vector<file> files;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(sources_record::file, path, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(sources_record, files)

inline void check_picture(const sources_record& record) {
  if (std::ranges::any_of(record.files, &std::string::empty, &sources_record::file::path)) refuse("a file has no path");
}

/// Nothing unless `path` is a plain file of at most 1 MiB. A path comes from IR, so it may name a pipe or a device.
inline std::optional<std::string> read_source(const std::filesystem::path& path) {
  constexpr std::uintmax_t largest = 1 << 20;
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(path, unknown) || std::filesystem::file_size(path, unknown) - 1 >= largest)
    return std::nullopt;
  const descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  return file.read_to_end(text) ? std::optional(std::move(text)) : std::nullopt;
}

/// Traces are passed around, so a location in imported IR must not draw just any file into one.
inline bool is_source_name(const std::filesystem::path& path) {
  constexpr std::array<std::string_view, 9> endings{".cpp", ".cc", ".cxx", ".hpp", ".hh", ".hxx", ".h", ".cu", ".mlir"};
  return std::ranges::find(endings, path.extension().string()) != endings.end();
}

}  // namespace pantile::detail
