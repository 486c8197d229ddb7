// Finds the IR in what an MLIR tool printed under --mlir-print-ir-after-all or --mlir-print-ir-before-all. It knows no
// dialect: a dump is a header, some aliases, and one op whose body is indented. All else is the tool's other output.
#pragma once

#include <pantile/core/text.hpp>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

namespace pantile::detail {

/// Removes the first line from `text`, and returns it without its line break.
inline std::string_view take_line(std::string_view& text) {
  const std::size_t length = std::min(text.find('\n'), text.size());
  const std::string_view line = text.substr(0, length);
  text.remove_prefix(std::min(length + 1, text.size()));
  return line;
}

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

inline std::size_t indent_of(std::string_view line) { return std::min(line.find_first_not_of(" \t"), line.size()); }

/// What stands between the first `open` and the `close` after it.
inline std::string_view between(std::string_view text, std::string_view open, std::string_view close) {
  const std::size_t start = text.find(open);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + open.size());
  return text.substr(0, text.find(close));
}

inline bool is_alias_line(std::string_view line) {
  return (line.starts_with('#') || line.starts_with('!')) &&
         line.substr(std::min(line.find(' '), line.size())).starts_with(" = ");
}

/// Tells a log from other files, before it is cleaned up.
inline bool mentions_dumps(std::string_view file) {
  return contains(file, " IR Dump After ") || contains(file, " IR Dump Before ") || contains(file, "IR\u00a0Dump");
}

/// The op that a dump shows, such as `func.func @main`.
struct dump_scope {
  std::string_view op;
  std::string_view symbol;
  auto operator<=>(const dump_scope&) const = default;

  static dump_scope of(std::string_view line) {
    line = trimmed(line);
    if (line.starts_with('"')) return {between(line, "\"", "\""), between(line, "sym_name = \"", "\"")};
    const std::string_view head = line.substr(0, line.find_first_of("({<["));
    const std::string_view symbol = between(head, " @", " ");
    return {head.substr(0, head.find(' ')), symbol};
  }
};

/// What a header says of its pass. MLIR has written it in three ways, which may go on with the op that it ran on:
///
///   CSE
///   CSE (cse) ('func.func' operation: @main)
///   CanonicalizerPass Failed: canonicalize{top-down=true}
struct dump_title {
  std::string_view argument;    ///< Its name on the command line, which is the one that people know.
  std::string_view class_name;  ///< Its name in a timing report.
  dump_scope ran_on;            ///< Given only where the whole module is printed for a nested pass.
  bool has_failed = false;

  explicit dump_title(std::string_view title) {
    title = title.substr(0, title.find(" ***"));
    if (const std::size_t at = title.rfind(" ('"); at != std::string_view::npos && contains(title, "' operation")) {
      ran_on = {between(title.substr(at), "'", "'"), between(title.substr(at), ": @", ")")};
      title = title.substr(0, at);
    }
    const std::size_t colon = title.find(": ");
    has_failed = contains(title.substr(0, colon), " Failed");
    if (colon != std::string_view::npos) {
      argument = title.substr(colon + 2);
      argument = argument.substr(0, argument.find_first_of("{ "));
    } else if (const std::size_t bracket = title.rfind(" ("); title.ends_with(')') && bracket < title.size()) {
      argument = between(title.substr(bracket), "(", ")");
      title = title.substr(0, bracket);
    }
    class_name = title.substr(0, std::min(colon, title.find(" Failed")));
    if (argument.empty()) argument = class_name;
  }
};

struct pass_dump {
  std::string_view pass;
  std::string_view class_name;
  dump_scope ran_on;
  bool is_before = false;
  bool has_failed = false;
  dump_scope scope;
  std::string_view text;
  int line = 0;         ///< Where the text starts in the log.
  std::string remarks;  ///< The tool's other output since the dump before.
};

/// Moves the dumps to the front of the log, where they stay, so a large log is never held twice.
class dump_scanner {
 public:
  std::vector<pass_dump> dumps;
  std::string last_remarks;  ///< What follows the last dump.
  bool is_truncated = false;

  explicit dump_scanner(std::string& log) : end_(log.data()) {
    std::string_view rest = without_byte_order_mark({log.data(), without_terminal_codes(log)});
    while (!rest.empty()) {
      std::string_view line = take_line(rest);
      // Text that is copied out of a terminal may be padded to its width.
      line = line.substr(0, line.find_last_not_of(" \t") + 1);
      ++line_;
      if (state_ == state::body && line.starts_with("  ")) {
        keep(line);
      } else if (!start_dump(line) && !continue_dump(line)) {
        remark(line, rest);
      }
    }
    is_truncated = state_ == state::body;
  }

  static bool is_header(std::string_view line) {
    return (contains(line, "-// IR Dump ") || contains(line, "*** IR Dump ")) &&
           (contains(line, " IR Dump After ") || contains(line, " IR Dump Before "));
  }

  /// Drops colour codes and carriage returns, and returns the length that is left. No-break spaces become plain ones:
  /// web pages put them in, and MLIR never prints one.
  static std::size_t without_terminal_codes(std::string& log) {
    if (!contains(log, "\r") && !contains(log, "\x1b") && !contains(log, "\xc2\xa0")) return log.size();
    char* to = log.data();
    const char* end = to + log.size();
    for (const char* from = to; from != end; ++from) {
      if (*from == '\x1b' && from[1] == '[') {
        ++from;
        while (from[1] >= ' ' && from[1] < '@') ++from;
        if (from[1] >= '@') ++from;
      } else if (*from == '\xc2' && from[1] == '\xa0') {
        ++from;
        *to++ = ' ';
      } else if (*from != '\r') {
        *to++ = *from;
      }
    }
    return to - log.data();
  }

 private:
  enum class state : std::uint8_t { outside, aliases, body, locations };

  std::string_view move_to_front(std::string_view text) {
    if (!text.empty()) std::memmove(end_, text.data(), text.size());
    return {std::exchange(end_, end_ + text.size()), text.size()};
  }

  /// The header that came before made room for a last line that had no line break.
  std::string_view keep(std::string_view line) {
    const std::string_view kept = move_to_front(line);
    *end_++ = '\n';
    if (dumps.back().line == 0) dumps.back().line = line_;
    dumps.back().text = {start_, end_};
    return kept;
  }

  bool start_dump(std::string_view line) {
    if (!is_header(line)) return false;
    pass_dump& dump = dumps.emplace_back();
    dump.is_before = !contains(line, " IR Dump After ");
    const dump_title title(between(line, dump.is_before ? " IR Dump Before " : " IR Dump After ", " //-"));
    dump.has_failed = title.has_failed;
    // In the order of the header, so that no name overwrites one that has yet to move.
    dump.class_name = move_to_front(title.class_name);
    dump.pass = title.argument.data() == title.class_name.data() ? dump.class_name : move_to_front(title.argument);
    dump.ran_on.op = move_to_front(title.ran_on.op);
    dump.ran_on.symbol = move_to_front(title.ran_on.symbol);
    start_ = end_;
    dump.remarks = std::exchange(last_remarks, {});
    state_ = state::aliases;
    return true;
  }

  static bool starts_op(std::string_view line) {
    const std::string_view op = dump_scope::of(line).op;
    return indent_of(line) == 0 &&
           (op == "module" || (contains(op, ".") && !contains(op, ":") && !op.ends_with('.'))) &&
           (line.ends_with('{') || contains(line, " @") || line.starts_with('"'));
  }

  bool continue_dump(std::string_view line) {
    if (state_ == state::outside) return false;
    if (state_ == state::locations) {
      if (!line.starts_with("#loc")) state_ = state::outside;
      if (state_ == state::locations) keep(line);
      return state_ == state::locations;
    }
    if (state_ == state::aliases && starts_op(line)) {
      state_ = line.ends_with('{') ? state::body : state::locations;
      dumps.back().scope = dump_scope::of(keep(line));
      return true;
    }
    const bool belongs =
        state_ == state::aliases ? is_alias_line(line) : line.starts_with('^') || line.starts_with('}');
    if (line.starts_with('}') && belongs && !line.ends_with('{')) state_ = state::locations;
    if (belongs) keep(line);
    return belongs;
  }

  /// A diagnostic quotes a source line and points at it from the next; both may be indented like IR.
  void remark(std::string_view line, std::string_view& rest) {
    constexpr std::size_t most_kept = 1 << 14;
    if (trimmed(line).empty()) return;
    std::string_view ahead = rest;
    const std::string_view quoted = take_line(ahead);
    const std::string_view pointer = take_line(ahead);
    // An error is kept however much chatter came before it.
    if (last_remarks.size() > most_kept && !contains(last_remarks, "error")) last_remarks.clear();
    const auto add = [&](std::string_view text) {
      if (last_remarks.size() <= most_kept) last_remarks.append(text.substr(0, most_kept)).push_back('\n');
    };
    add(line);
    if (!trimmed(pointer).starts_with("^") || trimmed(pointer).find_first_not_of("^~") != std::string_view::npos)
      return;
    add(quoted);
    add(pointer);
    rest = ahead;
    line_ += 2;
  }

  char* start_ = nullptr;  ///< Of the last dump.
  char* end_;
  int line_ = 0;
  state state_ = state::outside;
};

}  // namespace pantile::detail
