// One line on standard error that says what a long command is doing. It shows only on a terminal, and leaves no trace.
#pragma once

#include <pantile/core/settings.hpp>

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

namespace apps {

/// A process in the background must not draw over whatever has the terminal.
inline bool has_terminal() {
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  return ::isatty(STDERR_FILENO) != 0 && (foreground < 0 || foreground == ::getpgrp()) &&
         pantile::detail::environment("TERM") != "dumb";
}

inline constexpr std::string_view erase_line = "\r\x1b[K";

/// A child process may print one while its parent shows a status, so it takes that line over.
inline void print_note(const std::string& note) {
  fmt::print(stderr, "{}note: {}\n", has_terminal() ? erase_line : "", note);
}

class status_line {
 public:
  status_line() = default;
  status_line(const status_line&) = delete;
  status_line& operator=(const status_line&) = delete;
  ~status_line() {
    if (!shown_.empty()) put("");
  }

  /// Shows nothing in the first second, so that a short command does not flicker.
  void show(std::string_view text) {
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - start_);
    if (seconds.count() < 1 || !has_terminal()) return;
    std::string line = fmt::format("[{} s] {}", seconds.count(), text);
    std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
    // A line that wrapped could not be erased.
    if (winsize size{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1)
      line.resize(std::min<std::size_t>(line.size(), size.ws_col - 1));
    if (line != shown_) put(shown_ = line);
  }

 private:
  static void put(std::string_view line) noexcept {
    for (const std::string_view part : {erase_line, line})
      std::ignore = ::write(STDERR_FILENO, part.data(), part.size());
  }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::string shown_;
};

}  // namespace apps
