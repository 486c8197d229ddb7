// The files that a command may write. None may replace an input or another output, and each that is written is named.
#pragma once

#include <pantile/core/overwrites.hpp>

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <optional>

namespace apps {

using path_list = std::vector<pantile::detail::named_path>;

inline void add_paths(path_list& list, const std::string& role, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) list.push_back({role, path});
}

/// Make one before the command runs. When it goes, it prints the outputs that have changed, as "wrote y.npy"; a command
/// that fails may have written its trace.
class output_report {
 public:
  /// `keeps_stdout` says that the command's result goes to standard output, which must then hold nothing else.
  output_report(const path_list& inputs, const path_list& outputs, bool keeps_stdout = false)
      : keeps_stdout_(keeps_stdout) {
    pantile::detail::refuse_overwrites(inputs, outputs);
    for (const auto& output : outputs) {
      before_.emplace_back(output.path.string(), version_of(output.path.string()));
      keeps_stdout_ |= is_stdout(output.path.string());
    }
  }
  output_report(const output_report&) = delete;
  output_report& operator=(const output_report&) = delete;

  ~output_report() {
    for (const auto& [path, old] : before_) {
      if (const auto now = version_of(path); now && now != old)
        (void)std::fprintf(keeps_stdout_ ? stderr : stdout, "wrote %s\n", path.c_str());
    }
  }

 private:
  /// Replacing a file changes its inode, and writing into it changes its time.
  using version = std::tuple<ino_t, time_t, long>;

  static std::optional<version> version_of(const std::string& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    return version(status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  }

  static bool is_stdout(const std::string& path) {
    struct stat file{};
    struct stat stream{};
    return ::stat(path.c_str(), &file) == 0 && ::fstat(STDOUT_FILENO, &stream) == 0 && file.st_dev == stream.st_dev &&
           file.st_ino == stream.st_ino;
  }

  bool keeps_stdout_;
  std::vector<std::pair<std::string, std::optional<version>>> before_;
};

}  // namespace apps
