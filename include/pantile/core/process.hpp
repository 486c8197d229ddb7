// Runs other programs. Their arguments go to them directly, never through a shell.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/core/settings.hpp>
#include <pantile/core/text.hpp>

#include <stop_token>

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

struct process_options {
  std::filesystem::path folder{};  ///< To run it in; by default ours.
  bool captures_output = true;     ///< Otherwise it shares our standard streams.
  std::stop_token stop{};          ///< Kills it, and any processes that it has started.
  std::string_view advice{};       ///< What the user can do if it is not found.
};

struct process_outcome {
  bool succeeded = false;
  std::string output;  ///< Standard output and standard error together, without the last line's end.
};

/// The child's side of `run_process`. Other threads may have held locks at the fork, so it makes only system calls.
[[noreturn]] inline void become(const char* program, char** words, const process_options& options, int output) {
  constexpr int not_started = 127;
  if (options.captures_output) {
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(output, stream);
  }
  if (options.folder.empty() || ::chdir(options.folder.c_str()) == 0) ::execv(program, words);
  constexpr std::string_view complaint = "the program cannot be started\n";
  std::ignore = ::write(STDERR_FILENO, complaint.data(), complaint.size());
  ::_exit(not_started);
}

/// Runs a program, by its path or from the PATH, and waits for it. It ends if we do. Refuses one that is not found.
inline process_outcome run_process(std::vector<std::string> words, const process_options& options = {}) {
  const std::string& name = words.front();
  const std::filesystem::path program =
      name.find('/') == std::string::npos ? find_tool(name) : std::filesystem::absolute(name);
  if (::access(program.c_str(), X_OK) != 0)
    refuse("cannot run {}: {}{}{}", name, last_system_error(), options.advice.empty() ? "" : "; ", options.advice);
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& each) { return each.data(); });
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) refuse("cannot run {}: {}", name, last_system_error());
  const descriptor reading(ends[0]);
  descriptor writing(ends[1]);
  const pid_t child = fork_dependent(SIGTERM);
  if (child < 0) refuse("cannot run {}: {}", name, last_system_error());
  // Both sides make the group, so that it exists whichever runs first. Without one, the terminal's Ctrl+C reaches it.
  if (options.stop.stop_possible()) ::setpgid(child, child);
  if (child == 0) become(program.c_str(), pointers.data(), options, writing.number());
  writing.close();
  process_outcome outcome;
  {
    const std::stop_callback cancel(options.stop, [child] { ::kill(-child, SIGKILL); });
    std::ignore = reading.read_to_end(outcome.output);
  }
  const int status = wait_for(child);
  outcome.succeeded = status == 0;
  outcome.output.erase(outcome.output.find_last_not_of('\n') + 1);
  if (WIFSIGNALED(status)) outcome.output += fmt::format("\n{} was stopped by signal {}", name, WTERMSIG(status));
  return outcome;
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
