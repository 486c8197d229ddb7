// The passes in a log of IR dumps, each with the IR before and after it.
//
// A log gives only one side of each pass, and a nested pass dumps only its own function. So the other side is put
// together from the nearest dumps: cut out of an enclosing one, or brought up to date with nested ones.
#pragma once

#include <pantile/trace/pass_dumps.hpp>

#include <map>
#include <span>

namespace pantile::detail {

struct logged_pass {
  std::string_view name;
  dump_scope scope;
  std::string failure;  ///< Empty unless it failed or crashed.
  int dump = 0;
  int line = 0;  ///< Where the IR after it starts in the log; 0 if that is put together from other dumps.
  std::string_view class_name{};
  dump_scope ran_on{};  ///< The same as `scope`, unless a nested pass printed its whole module.
};

class pass_log {
 public:
  /// Refuses text that holds no dump.
  explicit pass_log(std::string text) : text_(std::move(text)), scanned_(text_) {
    if (dumps().empty()) refuse("it holds no IR dump; make one with --mlir-print-ir-after-all");
    for (int number = 0; number < std::ssize(dumps()); ++number) {
      by_scope_[dumps()[number].scope].push_back(number);
      by_op_[dumps()[number].scope.op].push_back(number);
    }
    for (int number = 0; number < std::ssize(dumps()); ++number) {
      const pass_dump& dump = dumps()[number];
      const auto next = nearest(by_scope_.at(dump.scope), number, 1);
      // With both options each pass is there twice.
      if (dump.is_before && next && !dumps()[*next].is_before && dumps()[*next].pass == dump.pass) continue;
      passes_.push_back({dump.pass, dump.scope, dump.has_failed ? complaint_in(dump.remarks, "it failed") : "", number,
                         dump.is_before ? 0 : dump.line, dump.class_name,
                         dump.ran_on.op.empty() ? dump.scope : dump.ran_on});
    }
    note_last_words();
  }
  pass_log(const pass_log&) = delete;
  pass_log& operator=(const pass_log&) = delete;
  ~pass_log() = default;

  [[nodiscard]] std::span<const logged_pass> passes() const { return passes_; }
  /// The log ends inside a dump.
  [[nodiscard]] bool is_truncated() const { return scanned_.is_truncated; }

  /// Each is nothing where the log does not tell.
  [[nodiscard]] std::optional<std::string> before(const logged_pass& pass) const { return side(pass, -1); }
  [[nodiscard]] std::optional<std::string> after(const logged_pass& pass) const { return side(pass, 1); }

  /// From the first line that reports an error or a crash.
  static std::string complaint_in(std::string_view remarks, std::string_view otherwise) {
    for (std::string_view rest = remarks; !rest.empty();) {
      const std::string_view from_here = rest;
      const std::string_view line = take_line(rest);
      for (const char* sign : {"error: ", "ERROR: ", "Assertion `", "PLEASE submit", "Please report issues",
                               "Stack dump:", "UNREACHABLE", "Segmentation fault"}) {
        if (contains(line, sign)) return std::string(from_here.substr(0, from_here.size() - 1));
      }
    }
    return std::string(otherwise);
  }

 private:
  [[nodiscard]] const std::vector<pass_dump>& dumps() const { return scanned_.dumps; }

  void note_last_words() {
    std::string complaint = complaint_in(scanned_.last_remarks, "");
    if (complaint.empty()) return;
    if (dumps().back().is_before || dumps().back().has_failed) {
      std::string& failure = passes_.back().failure;
      failure += (failure.empty() ? "" : "\n") + complaint;
    } else {
      passes_.push_back(
          {"(the next pass)", dumps().back().scope, std::move(complaint), static_cast<int>(dumps().size())});
    }
  }

  static std::optional<int> nearest(const std::vector<int>& numbers, int from, int direction) {
    if (direction > 0) {
      const auto found = std::ranges::upper_bound(numbers, from);
      return found == numbers.end() ? std::nullopt : std::optional(*found);
    }
    const auto found = std::ranges::lower_bound(numbers, from);
    return found == numbers.begin() ? std::nullopt : std::optional(found[-1]);
  }

  [[nodiscard]] std::optional<std::string> side(const logged_pass& pass, int direction) const {
    if (pass.dump == std::ssize(dumps()))
      return direction < 0 ? std::optional<std::string>(dumps().back().text) : std::nullopt;
    if (dumps()[pass.dump].is_before == (direction < 0)) return std::string(dumps()[pass.dump].text);
    // Nearest first: the same scope's own dump, and the nearest of each other kind of op, which may enclose it.
    std::map<int, int> candidates;
    const auto consider = [&](const std::vector<int>& numbers) {
      if (const auto found = nearest(numbers, pass.dump, direction)) candidates[std::abs(*found - pass.dump)] = *found;
    };
    consider(by_scope_.at(pass.scope));
    for (const auto& [op, numbers] : by_op_) {
      if (op != pass.scope.op) consider(numbers);
    }
    for (const auto& [distance, number] : candidates) {
      const pass_dump& dump = dumps()[number];
      std::string text = dump.scope == pass.scope ? std::string(dump.text) : cut_out(dump.text, pass.scope);
      if (!text.empty()) return with_nested(std::move(text), pass, number, direction);
    }
    return std::nullopt;
  }

  /// Removes from `rest` what is left of the op that `first` opens, and returns all of its lines.
  static std::string_view take_op(std::string_view first, std::string_view& rest) {
    for (bool is_open = first.ends_with('{'); is_open && !rest.empty();) {
      const std::string_view line = take_line(rest);
      is_open = indent_of(line) != indent_of(first) || !trimmed(line).starts_with('}') || line.ends_with('{');
    }
    return {first.begin(), rest.begin()};
  }

  /// The op with the aliases that it may use, or nothing.
  static std::string cut_out(std::string_view text, dump_scope scope) {
    std::string result;
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view line = take_line(rest);
      if (is_alias_line(line)) result.append(line).push_back('\n');
      const std::size_t indent = indent_of(line);
      if (indent == 0 || indent == line.size() || line[indent] == '%' || dump_scope::of(line) != scope) continue;
      for (std::string_view op = take_op(line, rest); !op.empty();) {
        const std::string_view inner = take_line(op);
        result.append(inner.substr(std::min(indent, indent_of(inner)))).push_back('\n');
      }
      return result;
    }
    return {};
  }

  /// `text` came from dump `source`. Replaces each of its ops that has a dump nearer to the pass.
  [[nodiscard]] std::string with_nested(std::string text, const logged_pass& pass, int source, int direction) const {
    std::map<dump_scope, std::string_view> nearer;
    for (const auto& [op, numbers] : by_op_) {
      if (op == pass.scope.op) continue;
      const auto first = std::ranges::upper_bound(numbers, std::min(source, pass.dump));
      for (const int number : std::span(first, std::ranges::lower_bound(numbers, std::max(source, pass.dump)))) {
        const auto [entry, is_new] = nearer.emplace(dumps()[number].scope, dumps()[number].text);
        if (direction < 0) entry->second = dumps()[number].text;
      }
    }
    if (nearer.empty()) return text;
    std::string result;
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view line = take_line(rest);
      const std::size_t indent = indent_of(line);
      const auto found = indent == 0 ? nearer.end() : nearer.find(dump_scope::of(line));
      if (found == nearer.end()) {
        result.append(line).push_back('\n');
        continue;
      }
      take_op(line, rest);
      for (std::string_view op = nearer.extract(found).mapped(); !op.empty();) {
        const std::string_view inner = take_line(op);
        if (!is_alias_line(inner)) result.append(indent, ' ').append(inner).push_back('\n');
      }
    }
    return result;
  }

  std::string text_;
  dump_scanner scanned_;
  std::vector<logged_pass> passes_;
  std::map<dump_scope, std::vector<int>> by_scope_;
  std::map<std::string_view, std::vector<int>> by_op_;
};

}  // namespace pantile::detail
