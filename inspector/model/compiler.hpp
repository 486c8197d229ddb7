// Runs the `pantile` program. Its arguments go to it directly, never through a shell.
#pragma once

#include "document.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <stop_token>

namespace inspector {

struct compile_request {
  std::string kernel;  ///< A stock kernel's name, or the absolute path of a .mlir file.
  std::string target;
  std::string shape;
  std::string type;
  std::string schedule;
  bool simulates = false;  ///< Run it on the target's model too, which for AIE records a timeline.
  bool checks = false;     ///< Run the IR after each pass instead, for verdicts and values.
  std::string follow{};
  bool is_log = false;  ///< The file is a log, which can only be checked.
  std::string grid{};
  std::string block{};

  [[nodiscard]] bool is_file() const { return kernel.starts_with('/'); }
};

/// What `pantile list` prints.
struct catalogue {
  struct entry {
    std::string name;
    std::string description;
    std::vector<std::string> types;
  };
  std::vector<entry> kernels;
  std::vector<entry> targets;

  static catalogue read(std::string_view text) {
    catalogue result;
    std::string_view section;
    for (const std::string_view line : pantile::detail::split(text, "\n")) {
      if (indent_of(line) == 0) section = line;
      if (indent_of(line) == 0 || (section != "Kernels" && section != "Targets")) continue;
      entry& added = (section == "Kernels" ? result.kernels : result.targets).emplace_back();
      added.name = between(trimmed(line), "", " ");
      // Columns are two or more spaces apart, and a kernel's last one has its types.
      const std::string_view rest = trimmed(line).substr(added.name.size());
      const std::size_t cut = std::min(section == "Kernels" ? rest.rfind("  ") : rest.size(), rest.size());
      added.description = trimmed(rest.substr(0, cut));
      for (const std::string_view type : pantile::detail::split(rest.substr(cut), " ")) added.types.emplace_back(type);
    }
    return result;
  }

  [[nodiscard]] const entry* kernel(std::string_view name) const {
    const auto found = std::ranges::find(kernels, name, &entry::name);
    return found == kernels.end() ? nullptr : &*found;
  }
};

struct program_outcome {
  bool succeeded = false;
  std::string output;  ///< Standard output and standard error together.
};

class compiler {
 public:
  /// The `pantile` beside this program, or else the one on the PATH.
  static std::string usual_program() {
    std::error_code unknown;
    const auto beside = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path() / "pantile";
    return !unknown && ::access(beside.c_str(), X_OK) == 0 ? beside.string() : "pantile";
  }

  explicit compiler(std::string program = usual_program()) : program_(std::move(program)) {}

  [[nodiscard]] catalogue list(const std::stop_token& stop = {}) const {
    const program_outcome outcome = run({program_, "list"}, stop);
    if (!outcome.succeeded) refuse("'{} list' failed: {}", program_, outcome.output);
    return catalogue::read(outcome.output);
  }

  struct result {
    shared_document whole;  ///< Null if it was refused before it had a plan.
    program_outcome outcome;
  };

  [[nodiscard]] result compile(const compile_request& request, const std::stop_token& stop = {}) const {
    const scratch_file trace;
    std::vector<std::string> words{program_,
                                   request.checks      ? "check"
                                   : request.simulates ? "run"
                                                       : "compile",
                                   "--trace=" + trace.path};
    if (request.simulates && !request.checks) words.emplace_back("--device=model");
    for (const auto& [option, value] : {std::pair{"target", request.target},
                                        {"shape", request.shape},
                                        {"type", request.type},
                                        {"schedule", request.schedule},
                                        {"follow", request.checks ? request.follow : ""},
                                        {"grid", request.grid},
                                        {"block", request.block}}) {
      if (!value.empty()) words.push_back(fmt::format("--{}={}", option, value));
    }
    if (request.kernel.starts_with('-')) refuse("'{}' is not a kernel", request.kernel);
    words.push_back(request.kernel);
    result made{nullptr, run(std::move(words), stop)};
    // The trace is no file of the user's.
    const std::string written = "wrote " + trace.path;
    if (std::string& output = made.outcome.output; contains(output, written)) {
      output.erase(output.find(written), written.size() + 1);
      output.erase(output.find_last_not_of('\n') + 1);
    }
    // The verdicts are in the trace, so of their table only the last line is kept.
    if (std::string& output = made.outcome.output; request.checks && made.outcome.succeeded)
      output =
          between(std::string_view(output).substr(output.rfind('\n', output.find(" right, none wrong")) + 1), "", "\n");
    const std::string bytes = pantile::detail::read_file(trace.path);
    if (bytes.empty()) return made;
    // A schedule that is refused ends the trace at the planner, and is not worth losing the last result for.
    if (auto recorded = pantile::detail::decode_trace(bytes);
        !recorded.passes.empty() && recorded.passes.back().name != "plan")
      made.whole = std::make_shared<document>(std::move(recorded));
    return made;
  }

 private:
  struct scratch_file {
    std::string path = std::filesystem::temp_directory_path() / "pantile-inspector-XXXXXX";
    scratch_file() {
      if (!pantile::detail::descriptor(::mkostemp(path.data(), O_CLOEXEC)).is_open())
        refuse("cannot make {}: {}", path, pantile::detail::last_system_error());
    }
    scratch_file(const scratch_file&) = delete;
    scratch_file& operator=(const scratch_file&) = delete;
    ~scratch_file() { ::unlink(path.c_str()); }
  };

  /// The child leads its own process group, so that stopping it stops the compiler that it forks too.
  static pid_t start(std::vector<std::string>& words, int output) {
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
      refuse("cannot run {}: {}; put it beside pantile-inspector or on the PATH", words[0],
             std::generic_category().message(problem));
    return child;
  }

  static program_outcome run(std::vector<std::string> words, const std::stop_token& stop) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0)
      refuse("cannot run {}: {}", words[0], pantile::detail::last_system_error());
    const pantile::detail::descriptor reading(ends[0]);
    pantile::detail::descriptor writing(ends[1]);
    const pid_t child = start(words, writing.number());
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

  std::string program_;
};

}  // namespace inspector
