// A source file as it was when it was compiled, or else as it is now, with a warning if those may differ.
#pragma once

#include "document.hpp"

namespace inspector {

struct source_text {
  std::optional<std::string> text;
  std::string_view caveat;

  /// `on_disk` is where `path` is found now, and `written` is when the trace or the log was.
  static source_text of(const document& whole, std::string_view path, const std::filesystem::path& on_disk,
                        std::filesystem::file_time_type written) {
    std::optional<std::string> current = pantile::detail::read_source(on_disk);
    if (const std::string* held = whole.held_source(path)) {
      // The trace is UTF-8, so what was not has been replaced in it.
      const bool differs =
          current && pantile::detail::encode_picture(*current) != pantile::detail::encode_picture(*held);
      return {*held, differs ? "as it was compiled; the file has changed since" : ""};
    }
    if (!current) return {std::nullopt, "which cannot be read here"};
    std::error_code unknown;
    const bool is_newer = std::filesystem::last_write_time(on_disk, unknown) > written;
    return {std::move(current), is_newer ? "changed since it was compiled, so these may be the wrong lines" : ""};
  }
};

}  // namespace inspector
