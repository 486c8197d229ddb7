// Runs work in a child process. LLVM aborts on a fatal error whatever its handler does, so this is the only way to
// turn one into an exception.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/core/text.hpp>

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <functional>
#include <mutex>

namespace pantile::detail {

/// Held around every use of LLVM, so that no other thread holds one of LLVM's own locks at a fork.
inline std::recursive_mutex llvm_in_use;

using stage_reporter = std::function<void(std::string_view)>;

class child_crash : public error {
 public:
  child_crash(std::string_view stage, int number)
      : error(cause::internal, fmt::format("the compiler crashed in {} ({})", stage, ::strsignal(number))),
        signal(number) {}

  int signal;
};

/// Holds one message, which a child process can leave for its parent even if it then dies.
class memory_file {
 public:
  memory_file() : file_(::memfd_create("pantile", MFD_CLOEXEC)) {
    if (!file_.is_open()) refuse("cannot make a file in memory: {}", last_system_error());
  }

  void put(std::string_view message) const {
    require_written(::ftruncate(file_.number(), 0) == 0 && ::lseek(file_.number(), 0, SEEK_SET) == 0);
    append(message);
  }

  void append(std::string_view more) const { require_written(file_.write(more)); }

  [[nodiscard]] const descriptor& file() const { return file_; }

  [[nodiscard]] std::string get() const {
    std::string message;
    if (::lseek(file_.number(), 0, SEEK_SET) != 0 || !file_.read_to_end(message))
      refuse("cannot read a file in memory: {}", last_system_error());
    return message;
  }

 private:
  static void require_written(bool done) {
    if (!done) refuse("cannot write to a file in memory: {}", last_system_error());
  }

  descriptor file_;
};

/// As fork(), but the child gets `signal` if the calling thread ends first, however it ends.
inline pid_t fork_dependent(int signal) {
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child != 0) return child;
  ::prctl(PR_SET_PDEATHSIG, signal);
  if (::getppid() != parent) ::_exit(1);
  return 0;
}

/// Returns the status as waitpid gives it.
inline int wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

/// The child writes lines: "@stage" as it goes, then one letter for the outcome, with the rest as its payload.
[[noreturn]] inline void serve_parent(const descriptor& pipe,
                                      const std::function<std::string(const stage_reporter&)>& work) {
  // The child's copy of the lock belongs to a thread of the parent.
  std::construct_at(&llvm_in_use);
  std::string outcome;
  try {
    outcome = 'D' + work([&](std::string_view stage) { (void)pipe.write(fmt::format("@{}\n", stage)); });
  } catch (const error& problem) {
    outcome = (problem.why() == error::cause::refused ? 'R' : 'I') + std::string(problem.what());
  } catch (const std::bad_alloc& /*problem*/) {
    outcome = "Rout of memory; use a smaller shape";
  } catch (const std::exception& problem) {
    outcome = 'I' + std::string(problem.what());
  } catch (...) {
    outcome = "Ian unknown exception was thrown";
  }
  ::_exit(pipe.write(outcome) ? 0 : 1);
}

/// Reads the lines that start a child's `reply`, until its outcome begins or it ends. Returns its last stage.
inline std::string follow_stages(const descriptor& pipe, std::string& reply, const stage_reporter& watch) {
  constexpr int tick_milliseconds = 250;
  std::string stage = "start-up";
  while (reply.empty() || reply.starts_with('@')) {
    if (const std::size_t end = reply.find('\n'); end != std::string::npos) {
      stage = reply.substr(1, end - 1);
      reply.erase(0, end + 1);
    } else if (pollfd ready{pipe.number(), POLLIN, 0}; ::poll(&ready, 1, watch ? tick_milliseconds : -1) > 0) {
      std::array<char, 4096> block{};
      const ssize_t count = ::read(pipe.number(), block.data(), block.size());
      if (count <= 0) break;
      reply.append(block.data(), count);
    }
    if (watch) watch(stage);
  }
  return stage;
}

/// Returns what `work` returns and throws what it throws. If it dies, the error names the last stage it reported.
/// `watch` hears each stage in this process, and again a few times a second while it lasts.
inline std::string run_isolated(const std::function<std::string(const stage_reporter&)>& work,
                                const stage_reporter& watch = {}) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) refuse("cannot start the compiler: {}", last_system_error());
  const descriptor reading(ends[0]);
  descriptor writing(ends[1]);
  const pid_t child = fork_dependent(SIGKILL);
  if (child < 0) refuse("cannot start the compiler: {}", last_system_error());
  if (child == 0) serve_parent(writing, work);
  writing.close();
  std::string reply;
  const std::string stage = follow_stages(reading, reply, watch);
  const bool heard = reading.read_to_end(reply);
  const int status = wait_for(child);
  const std::string_view rest = reply;
  if (WIFSIGNALED(status)) throw child_crash(stage, WTERMSIG(status));
  if (!heard || WEXITSTATUS(status) != 0 || rest.empty()) fail("the compiler stopped in {}", stage);
  if (rest.front() == 'D') return std::string(rest.substr(1));
  throw error(rest.front() == 'R' ? error::cause::refused : error::cause::internal, std::string(rest.substr(1)));
}

}  // namespace pantile::detail
