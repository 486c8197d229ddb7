// The text of one pass, indexed: its lines, their ops, and which definition each mention of a value refers to.
// It goes by the printer's habits rather than by any dialect's grammar, so it reads IR from any tool.
#pragma once

#include "search.hpp"
#include "tokens.hpp"

#include <span>
#include <unordered_map>

namespace inspector {

inline constexpr int none = -1;
/// Types and attributes past this column are not looked for.
inline constexpr std::size_t longest_line = 1 << 14;

/// One appearance of a value or of a block's label. Mentions refer to each other by their number.
struct mention {
  int line = 0;
  int column = 0;
  int length = 0;
  int definition = none;  ///< Its own number if it is the definition.
  int next_use = none;
  /// Of a definition: its place among its op's results, from 0 up, or among the arguments on its line, from -1 down.
  int ordinal = 0;
};

/// Lines count from 0.
class listing {
 public:
  listing(std::string text, syntax rules) : text_(without_tabs(std::move(text))), rules_(rules) {
    starts_.reserve(std::ranges::count(text_, '\n') + 2);
    for (std::string_view rest = text_; !rest.empty();) {
      starts_.push_back(rest.data() - text_.data());
      longest_ = std::max(longest_, take_line(rest).size());
    }
    starts_.push_back(text_.size() + (text_.ends_with('\n') ? 0 : 1));
    mentions_.reserve(std::ranges::count(text_, '%'));
    first_mentions_.reserve(starts_.size());
    scopes names;
    for (int number = 0; number < size(); ++number) {
      first_mentions_.push_back(static_cast<int>(mentions_.size()));
      index_line(number, names);
    }
    first_mentions_.push_back(static_cast<int>(mentions_.size()));
    for (int use = first_mentions_.back() - 1; use >= 0; --use) {
      const int definition = mentions_[use].definition;
      if (definition != none && definition != use)
        mentions_[use].next_use = std::exchange(mentions_[definition].next_use, use);
    }
  }
  listing(const listing&) = delete;
  listing& operator=(const listing&) = delete;
  ~listing() = default;

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] syntax rules() const { return rules_; }
  [[nodiscard]] int size() const { return static_cast<int>(starts_.size()) - 1; }
  [[nodiscard]] std::size_t longest() const { return longest_; }
  [[nodiscard]] std::string_view line(int number) const { return lines(number, number); }
  [[nodiscard]] std::string_view lines(int first, int last) const {
    return {text_.data() + starts_[first], starts_[last + 1] - starts_[first] - 1};
  }
  [[nodiscard]] std::string_view op(int number) const { return op_on(line(number), rules_); }

  [[nodiscard]] const mention& at(int number) const { return mentions_[number]; }
  [[nodiscard]] int number_of(const mention& each) const { return static_cast<int>(&each - mentions_.data()); }
  [[nodiscard]] bool defines(const mention& each) const { return each.definition == number_of(each); }
  [[nodiscard]] std::string_view name(const mention& each) const {
    return line(each.line).substr(each.column, each.length);
  }
  [[nodiscard]] std::span<const mention> mentions_on(int number) const {
    return std::span(mentions_).subspan(first_mentions_[number], first_mentions_[number + 1] - first_mentions_[number]);
  }

  [[nodiscard]] std::vector<int> operands_on(int number) const {
    std::vector<int> found;
    for (const mention& each : mentions_on(number)) {
      if (!defines(each)) found.push_back(number_of(each));
    }
    return found;
  }

  [[nodiscard]] std::vector<int> uses_of(int definition, std::size_t most = SIZE_MAX) const {
    std::vector<int> found;
    for (int use = at(definition).next_use; use != none && found.size() < most; use = at(use).next_use)
      found.push_back(use);
    return found;
  }

  /// What `#name` or `!name` stands for; empty if it is no alias.
  [[nodiscard]] std::string_view alias(std::string_view name) const {
    const auto found = aliases_.find(name);
    return found == aliases_.end() ? std::string_view() : found->second;
  }

  [[nodiscard]] std::vector<int> lines_with(std::string_view words) const {
    std::vector<int> found;
    for (std::size_t from = 0; !words.empty() && from < text_.size(); from = starts_[found.back() + 1]) {
      const std::size_t position = find_words(text_, words, from);
      if (position == std::string_view::npos) break;
      int number = found.empty() ? 0 : found.back() + 1;
      while (starts_[number + 1] <= position) ++number;
      found.push_back(number);
    }
    return found;
  }

 private:
  /// A name is known until the indentation falls below that of its definition.
  struct scopes {
    struct entry {
      std::size_t indent = 0;
      std::string_view name;
      int hidden = none;
    };
    std::unordered_map<std::string_view, int> visible;
    std::vector<entry> stack;
    std::unordered_map<std::string_view, std::vector<int>> awaited;  ///< Uses that came before their definition.
  };

  static std::string without_tabs(std::string text) {
    if (!contains(text, "\t")) return text;
    std::string result;
    std::size_t start = 0;
    for (const char each : text) {
      result.append(each == '\t' ? 8 - ((result.size() - start) % 8) : 1, each == '\t' ? ' ' : each);
      if (each == '\n') start = result.size();
    }
    return result;
  }

  void index_line(int number, scopes& names) {
    const std::string_view whole = line(number);
    const std::size_t indent = indent_of(whole);
    if (indent == whole.size()) return;
    if (pantile::detail::is_alias_line(whole))
      aliases_.emplace(whole.substr(0, whole.find(' ')), between(whole, " = ", "\n"));
    const std::string_view first_word = whole.substr(indent, whole.find(' ', indent) - indent);
    // Each function of PTX numbers its registers anew.
    if (first_word == ".visible" || first_word == ".entry" || first_word == ".func") names = {};
    const bool is_llvm_label = rules_ == syntax::llvm && indent == 0 && first_word.ends_with(':');
    const bool is_label = is_llvm_label || whole[indent] == '^';
    const bool is_nested = rules_ == syntax::mlir || rules_ == syntax::llvm;
    const bool opens_region = is_nested && whole.ends_with('{');
    for (; is_nested && !is_label && !names.stack.empty() && names.stack.back().indent > indent;
         names.stack.pop_back()) {
      const scopes::entry& left = names.stack.back();
      if (left.hidden == none) names.visible.erase(left.name);
      if (left.hidden != none) names.visible[left.name] = left.hidden;
    }
    if (is_llvm_label) add(number, {token_kind::value, 0, first_word.substr(0, first_word.size() - 1)}, 1, names);

    bool in_results = whole[indent] == '%';
    int results = 0;
    int arguments = 0;
    tokenizer words(whole, rules_);
    for (token each; words.next(each);) {
      in_results = in_results && each.text != "=";
      if (each.kind != token_kind::value) continue;
      const std::string_view rest = whole.substr(each.column + each.text.size());
      const bool is_argument =
          rest.starts_with(": ") || rest.starts_with(" = ") || (is_label && std::cmp_equal(each.column, indent));
      const bool is_implied =
          (opens_region || rules_ == syntax::assembly) && !names.visible.contains(key_of(each.text));
      std::optional<std::size_t> scope;
      if (in_results && is_nested) scope = indent;
      if (in_results && !is_nested) scope = 0;
      if (!in_results && (is_implied || (is_argument && (opens_region || is_label)))) scope = indent + 1;
      add(number, each, scope, names);
      if (scope) mentions_.back().ordinal = in_results ? results++ : --arguments;
    }
  }

  static std::string_view key_of(std::string_view name) {
    return name.substr(0, name.find('#')).substr(name.starts_with('%') ? 1 : 0);
  }

  /// `scope` is given for a definition.
  void add(int number, const token& each, std::optional<std::size_t> scope, scopes& names) {
    const auto own = static_cast<int>(mentions_.size());
    mention& added = mentions_.emplace_back(mention{number, each.column, static_cast<int>(each.text.size())});
    const std::string_view key = key_of(each.text);
    if (!scope) {
      const auto found = names.visible.find(key);
      if (found != names.visible.end()) added.definition = found->second;
      if (found == names.visible.end()) names.awaited[key].push_back(own);
      return;
    }
    added.definition = own;
    names.stack.push_back({*scope, key, std::exchange(names.visible.try_emplace(key, none).first->second, own)});
    if (names.awaited.empty()) return;
    if (const auto early = names.awaited.extract(key)) {
      for (const int use : early.mapped()) mentions_[use].definition = own;
    }
  }

  std::string text_;
  syntax rules_;
  std::size_t longest_ = 0;
  std::vector<std::size_t> starts_;
  std::vector<int> first_mentions_;
  std::vector<mention> mentions_;
  std::unordered_map<std::string_view, std::string_view> aliases_;
};

}  // namespace inspector
