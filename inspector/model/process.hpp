// Runs other programs. Their arguments go to them directly, never through a shell.
#pragma once

#include <pantile/core/file.hpp>

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <stop_token>
#include <vector>

namespace inspector {

struct program_outcome {
  bool succeeded = false;
  std::string output;  ///< Standard output and standard error together.
};

struct scratch_file {
  std::string path = std::filesystem::temp_directory_path() / "pantile-inspector-XXXXXX";
  explicit scratch_file(std::string_view ending = "") {
    path += ending;
    if (!pantile::detail::descriptor(::mkostemps(path.data(), static_cast<int>(ending.size()), O_CLOEXEC)).is_open())
      pantile::detail::refuse("cannot make {}: {}", path, pantile::detail::last_system_error());
  }
  scratch_file(const scratch_file&) = delete;
  scratch_file& operator=(const scratch_file&) = delete;
  ~scratch_file() { ::unlink(path.c_str()); }
};

/// The child leads its own process group, so that stopping it stops the compiler that it forks too.
inline pid_t start_process(std::vector<std::string>& words, int output, std::string_view advice) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t files;
  posix_spawnattr_t settings;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawnattr_init(&settings);
  ::posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETPGROUP);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::posix_spawn_file_actions_adddup2(&files, output, stream);
  pid_t child = 0;
  const int problem = ::posix_spawnp(&child, arguments[0], &files, &settings, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&files);
  ::posix_spawnattr_destroy(&settings);
  if (problem != 0)
    pantile::detail::refuse("cannot run {}: {}; {}", words[0], std::generic_category().message(problem), advice);
  return child;
}

/// Refuses with `advice` if the program cannot be started.
inline program_outcome run_process(std::vector<std::string> words, std::string_view advice,
                                   const std::stop_token& stop) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    pantile::detail::refuse("cannot run {}: {}", words[0], pantile::detail::last_system_error());
  const pantile::detail::descriptor reading(ends[0]);
  pantile::detail::descriptor writing(ends[1]);
  const pid_t child = start_process(words, writing.number(), advice);
  writing.close();
  program_outcome outcome;
  {
    const std::stop_callback cancel(stop, [child] { ::kill(-child, SIGKILL); });
    (void)reading.read_to_end(outcome.output);
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  outcome.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
  outcome.output.erase(outcome.output.find_last_not_of('\n') + 1);
  if (WIFSIGNALED(status)) outcome.output += fmt::format("\n{} was stopped by signal {}", words[0], WTERMSIG(status));
  return outcome;
}

}  // namespace inspector
