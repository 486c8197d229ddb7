// What the user names to open: a file, a folder of dumps, or "-" for standard input.
#pragma once

#include "dump_tree.hpp"

#include <pwd.h>

#include <tuple>

namespace inspector {

inline constexpr std::string_view standard_input = "-";

/// As a shell takes `~` and `~name` at the start of a path. One that names no user is left as it is.
inline std::string with_home(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::string user(between(path, "~", "/"));
  const char* home = user.empty() ? std::getenv("HOME") : nullptr;
  if (home == nullptr) {
    const passwd* account = user.empty() ? ::getpwuid(::getuid()) : ::getpwnam(user.c_str());
    if (account == nullptr) return path;
    home = account->pw_dir;
  }
  return home + path.substr(1 + user.size());
}

inline std::string read_input(const std::string& path) {
  if (path != standard_input) return is_dump_tree(path) ? read_dump_tree(path) : pantile::detail::read_file(path);
  if (::isatty(STDIN_FILENO) != 0)
    pantile::detail::refuse("standard input is a terminal; pipe a log into it, with 2>&1");
  std::string bytes;
  if (!pantile::detail::descriptor(::dup(STDIN_FILENO)).read_to_end(bytes))
    pantile::detail::refuse("standard input: cannot read it: {}", pantile::detail::last_system_error());
  if (bytes.empty())
    pantile::detail::refuse("standard input is empty; compilers print IR to standard error, so add 2>&1");
  return bytes;
}

/// Seconds and nanoseconds of the last change, size and inode. It differs whenever the file does.
using file_stamp = std::tuple<std::int64_t, std::int64_t, std::int64_t, std::uint64_t>;

/// The same for all that is not a plain file, since a pipe cannot be read again.
inline file_stamp stamp_of(const std::string& path) {
  struct stat status{};
  if (path == standard_input || ::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size, status.st_ino};
}

/// What to watch for changes. In a folder of dumps that is the last one, which a new run writes again.
inline std::string watched_file_of(const std::string& path) {
  if (path == standard_input || !is_dump_tree(path)) return path;
  const auto files = dump_files_in(path);
  return files.empty() ? path : files.back().string();
}

}  // namespace inspector
