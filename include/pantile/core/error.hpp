// Every failure reaches the caller as one exception type, whose text gives the place and the cause.
#pragma once

#include <fmt/core.h>
// From fmt 11 on, the lighter header is no longer meant to declare fmt::format.
#if FMT_VERSION >= 110000
#include <fmt/format.h>
#endif

#include <cstdint>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace pantile {

class error : public std::runtime_error {
 public:
  enum class cause : std::uint8_t {
    refused,   ///< The input or the machine cannot serve; the text says what would.
    internal,  ///< A fault in pantile.
  };

  error(cause why, const std::string& message) : std::runtime_error(message), why_(why) {}
  [[nodiscard]] cause why() const noexcept { return why_; }

 private:
  cause why_;
};

namespace detail {

/// A position in the user's source. As a default argument, `here()` is the caller's position.
struct place {
  const char* file = "";
  unsigned line = 0;
  unsigned column = 0;
};

constexpr place here(std::source_location location = std::source_location::current()) {
  return {.file = location.file_name(), .line = location.line(), .column = location.column()};
}

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw error(error::cause::refused, fmt::format(format, std::forward<Arguments>(arguments)...));
}

template <class... Arguments>
[[noreturn]] void refuse_at(place where, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  refuse("{}:{}: {}", where.file, where.line, fmt::format(format, std::forward<Arguments>(arguments)...));
}

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw error(error::cause::internal, fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Runs `action`, and starts the text of any error from it with `subject`.
template <class Action>
auto concerning(std::string_view subject, const Action& action) {
  try {
    return action();
  } catch (const error& problem) {
    throw error(problem.why(), fmt::format("{}: {}", subject, problem.what()));
  }
}

}  // namespace detail
}  // namespace pantile
