// Runs the tools of other toolchains. Their arguments go to them directly, never through a shell.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/core/settings.hpp>
#include <pantile/core/text.hpp>

namespace pantile::detail {

/// Empty if it is not on the PATH.
inline std::filesystem::path find_tool(std::string_view name) {
  const std::string folders = environment("PATH");
  for (const std::string_view folder : split(folders, ":")) {
    const std::filesystem::path candidate = std::filesystem::path(folder) / name;
    if (::access(candidate.c_str(), X_OK) == 0) return std::filesystem::absolute(candidate);
  }
  return {};
}

/// Returns whether it succeeded. With `log`, all that it prints goes to the file of that name in the folder.
inline bool run_in(const std::filesystem::path& folder, std::vector<std::string> words, const char* log = nullptr) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& each) { return each.data(); });
  constexpr int not_started = 127;
  const pid_t child = fork_dependent(SIGTERM);
  if (child < 0) refuse("cannot start {}: {}", words.front(), last_system_error());
  if (child == 0) {
    if (::chdir(folder.c_str()) != 0) ::_exit(not_started);
    if (log != nullptr) ::dup2(::dup2(::creat(log, 0600), STDOUT_FILENO), STDERR_FILENO);
    ::execv(pointers.front(), pointers.data());
    std::perror(pointers.front());
    ::_exit(not_started);
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

/// It is removed with this object.
class temporary_folder {
 public:
  temporary_folder() {
    std::error_code unknown;
    std::string name = std::filesystem::temp_directory_path(unknown) / "pantile-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) refuse("{}: cannot make it: {}", name, last_system_error());
    path_ = name;
  }
  temporary_folder(const temporary_folder&) = delete;
  temporary_folder& operator=(const temporary_folder&) = delete;
  ~temporary_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace pantile::detail
