// The passes in what LLVM printed under -print-after-all, -print-before-all or -print-changed.
//
// A dump shows a module, some functions, a loop or a function's machine IR, and only one side of its pass. The other
// side is put together from the nearest dump of each function.
#pragma once

#include <pantile/trace/pass_log.hpp>

#include "search.hpp"
#include "tokens.hpp"

#include <unordered_set>

namespace inspector {

class llvm_log {
 public:
  enum class unit : std::uint8_t { module, functions, loop, machine };

  struct pass {
    std::string_view name;
    std::string_view class_name;
    std::string_view symbol;
    unit shows = unit::module;
    bool is_before = false;
    std::string_view text;
    std::string_view note{};
    std::string failure{};
    int dump = 0;
  };

  /// Takes LLVM's dumps out of `log`, and leaves the rest there, which may hold MLIR's.
  explicit llvm_log(std::string& log) {
    if (find_words(log, "*** IR ", 0) == std::string_view::npos) return;
    std::string others;
    std::size_t last_words = 0;
    for (std::string_view rest = log; !rest.empty();) {
      const std::string_view line = take_line(rest);
      if (is_header(line, rest)) {
        add_dump(between(line, "*** IR ", " ***"), take_body(rest));
        last_words = others.size();
      } else {
        others.append(line).push_back('\n');
      }
    }
    list_passes();
    note_last_words(std::string_view(others).substr(last_words));
    log = std::move(others);
  }
  llvm_log(const llvm_log&) = delete;
  llvm_log& operator=(const llvm_log&) = delete;
  ~llvm_log() = default;

  [[nodiscard]] const std::vector<pass>& passes() const { return passes_; }
  [[nodiscard]] bool is_truncated() const { return is_truncated_; }

  /// The IR after a pass for a `direction` of 1, and before it for -1. Nothing where the log does not tell.
  [[nodiscard]] std::optional<std::string> side(const pass& each, int direction) const {
    if (each.is_before == (direction < 0)) return std::string(each.text);
    std::string text;
    if (each.shows == unit::machine) text = nearest(machine_code_, each.symbol, each.dump, direction);
    if (each.shows == unit::loop) text = same_loop(each, direction);
    if (each.shows == unit::functions) {
      for (const auto& [name, own] : functions_in(each.text))
        text.append(text.empty() ? "" : "\n").append(nearest(functions_, name, each.dump, direction));
    }
    if (each.shows == unit::module) {
      std::string_view rest = nearest(modules_, "", each.dump, direction);
      for (const auto& [name, own] : functions_in(rest)) {
        text.append(rest.begin(), own.begin()).append(nearest(functions_, name, each.dump, direction));
        rest = {own.end(), rest.end()};
      }
      text += rest;
    }
    return text.empty() ? std::nullopt : std::optional(std::move(text));
  }

 private:
  /// By name, each text that it has had, by dump.
  using versions = std::map<std::string_view, std::map<int, std::string_view>>;

  static bool starts_with_any(std::string_view line, std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view each) { return line.starts_with(each); });
  }

  /// Old releases of MLIR wrote the same header as LLVM does with no comment sign, so there the body decides.
  static bool is_header(std::string_view line, std::string_view rest) {
    if (starts_with_any(line, {"; *** IR ", "# *** IR "})) return true;
    if (!line.starts_with("*** IR ")) return false;
    rest.remove_prefix(std::min(rest.find_first_not_of(" \n"), rest.size()));
    return rest.empty() ||
           starts_with_any(rest, {"; ", "# ", "*** ", "define ", "declare ", "source_filename", "(loop: "});
  }

  static bool is_ir(std::string_view line) {
    if (line.empty() || line.front() == ' ' || line == "}") return true;
    const std::string_view word = between(line, "", " ");
    const bool is_label = word.ends_with(':') && (word == line || contains(line, "  ; "));
    return is_label || (line.front() == ';' && !line.starts_with("; *** IR ")) ||
           starts_with_any(line, {"define ", "declare ", "@", "%", "!", "$", "attributes ", "target ",
                                  "source_filename", "module asm", "uselistorder"});
  }

  std::string_view take_body(std::string_view& rest) {
    rest.remove_prefix(std::min(rest.find_first_not_of('\n'), rest.size()));
    if (rest.starts_with(" (loop: ")) take_line(rest);
    const bool is_machine = rest.starts_with("# Machine code for");
    const char* start = rest.data();
    const char* end = start;
    bool is_open = is_machine;
    while (!rest.empty()) {
      std::string_view ahead = rest;
      const std::string_view line = take_line(ahead);
      if (is_machine ? !is_open || contains(line, "*** IR ") : !is_ir(line)) break;
      rest = ahead;
      if (!line.empty()) end = rest.data();
      is_open = line.starts_with("define ") || (is_open && line != "}" && !line.starts_with("# End machine code"));
    }
    is_truncated_ = is_open && rest.empty();
    return {start, end};
  }

  /// Each function's name and text, with the comment that lists its attributes.
  static std::vector<std::pair<std::string_view, std::string_view>> functions_in(std::string_view text) {
    std::vector<std::pair<std::string_view, std::string_view>> found;
    for (std::string_view rest = text, previous; !rest.empty();) {
      const std::string_view line = take_line(rest);
      if (line.starts_with("define ")) {
        const std::size_t brace = find_words(rest, "\n}\n", 0);
        rest.remove_prefix(brace == std::string_view::npos ? rest.size() : brace + 3);
        found.emplace_back(
            between(line, "@", "("),
            std::string_view((previous.starts_with("; Function Attrs") ? previous : line).begin(), rest.begin()));
      }
      previous = line;
    }
    return found;
  }

  /// Most passes change nothing, so equal texts are kept once.
  std::string_view kept(std::string_view text) { return *texts_.emplace(text).first; }

  /// `title` is as "Dump After SROAPass on main" or, from the legacy pass manager, "Dump After Early CSE (early-cse)".
  void add_dump(std::string_view title, std::string_view body) {
    if (body.empty() || !title.starts_with("Dump ")) return;
    const int number = static_cast<int>(dumps_.size());
    pass& dump =
        dumps_.emplace_back(pass{.is_before = title.starts_with("Dump Before "), .text = kept(body), .dump = number});
    if (title != "Dump At Start") title = kept(between(title.substr(5), " ", "\n"));
    const std::size_t bracket = title.ends_with(')') ? title.rfind(" (") : std::string_view::npos;
    const bool is_legacy = bracket != std::string_view::npos && !contains(title, " on (");
    dump.class_name =
        title == "Dump At Start" ? "(the input)" : title.substr(0, is_legacy ? bracket : title.find(" on "));
    dump.name = is_legacy ? between(title.substr(bracket), "(", ")") : dump.class_name;

    const auto functions = functions_in(dump.text);
    for (const auto& [name, text] : functions) functions_[name][number] = text;
    if (dump.text.starts_with("# Machine code for")) {
      std::tie(dump.shows, dump.symbol) = std::pair(unit::machine, between(dump.text, " function ", ":"));
      machine_code_[dump.symbol][number] = dump.text;
    } else if (starts_with_any(dump.text, {"; ModuleID", "source_filename"})) {
      modules_[""][number] = dump.text;
    } else if (!functions.empty()) {
      std::tie(dump.shows, dump.symbol) = std::pair(unit::functions, functions[0].first);
    } else {
      std::tie(dump.shows, dump.symbol) = std::pair(unit::loop, between(title, " in function ", "\n"));
    }
  }

  void list_passes() {
    for (const pass& dump : dumps_) {
      const pass* next = dump.dump + 1 < std::ssize(dumps_) ? &dumps_[dump.dump + 1] : nullptr;
      // With both options each pass is there twice.
      if (dump.is_before && next != nullptr && !next->is_before && next->name == dump.name) continue;
      pass& listed = passes_.emplace_back(dump);
      const pass* other = dump.is_before ? next : dump.dump > 0 ? &dumps_[dump.dump - 1] : nullptr;
      if (dump.shows == unit::loop && contains(dump.text, "; Loop:")) {
        listed.note = "LLVM printed only the loop; -print-loop-func-scope prints its function.";
      } else if (other != nullptr && other->shows == unit::loop) {
        listed.note = "The diff takes in the loop passes next to this one, which printed only their loops.";
      }
    }
  }

  void note_last_words(std::string_view words) {
    if (passes_.empty() || pantile::detail::mentions_dumps(words)) return;
    std::string complaint = pantile::detail::pass_log::complaint_in(words.substr(0, 1 << 14), "");
    if (complaint.empty()) return;
    if (!passes_.back().is_before) {
      pass next = passes_.back();
      std::tie(next.name, next.class_name, next.is_before) = std::tuple("(the next pass)", "", true);
      passes_.push_back(next);
    }
    passes_.back().failure = std::move(complaint);
  }

  static std::string_view nearest(const versions& all, std::string_view name, int dump, int direction) {
    const auto found = all.find(name);
    if (found == all.end()) return {};
    const auto later = found->second.lower_bound(direction > 0 ? dump + 1 : dump);
    if (direction > 0) return later == found->second.end() ? std::string_view() : later->second;
    return later == found->second.begin() ? std::string_view() : std::prev(later)->second;
  }

  /// Loops have no names as a rule, so one is known by the label of its header.
  [[nodiscard]] std::string_view same_loop(const pass& own, int direction) const {
    if (own.dump + direction < 0 || own.dump + direction >= std::ssize(dumps_)) return {};
    const pass& other = dumps_[own.dump + direction];
    const auto header = [](const pass& each) { return between(each.text, "; Loop:\n", ":"); };
    return other.shows == unit::loop && other.symbol == own.symbol && header(other) == header(own) ? other.text
                                                                                                   : std::string_view();
  }

  std::unordered_set<std::string> texts_;
  std::vector<pass> dumps_;
  std::vector<pass> passes_;
  versions modules_;
  versions functions_;
  versions machine_code_;
  bool is_truncated_ = false;
};

}  // namespace inspector
