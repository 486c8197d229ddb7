// Cuts a line into tokens. One set of rules serves MLIR of any dialect, LLVM IR, SPIR-V, PTX, assembly and C++.
#pragma once

#include <pantile/trace/pass_dumps.hpp>

#include <array>
#include <cstdint>

namespace inspector {

using pantile::detail::between;
using pantile::detail::contains;
using pantile::detail::indent_of;
using pantile::detail::take_line;
using pantile::detail::trimmed;

enum class syntax : std::uint8_t { mlir, llvm, spirv, assembly, plain };

inline syntax syntax_named(std::string_view language) {
  if (language == "mlir") return syntax::mlir;
  if (language == "llvm") return syntax::llvm;
  if (language == "spirv") return syntax::spirv;
  return language == "text" ? syntax::plain : syntax::assembly;
}

enum class token_kind : std::uint8_t { punctuation, word, value, attribute, type, symbol, number, string, comment };

struct token {
  token_kind kind = token_kind::punctuation;
  int column = 0;
  std::string_view text;
};

constexpr bool is_digit(char each) { return each >= '0' && each <= '9'; }
constexpr bool is_letter(char each) { return ((each | 0x20) >= 'a' && (each | 0x20) <= 'z') || each == '_'; }

/// Bytes past ASCII count, so that no token ends inside a character.
inline bool continues_word(char each) {
  static constexpr auto table = [] {
    std::array<bool, 256> result{};
    for (int code = 0; code < 256; ++code) {
      const auto letter = static_cast<char>(code);
      result[code] = code >= 128 || is_letter(letter) || is_digit(letter) || letter == '.' || letter == '$';
    }
    return result;
  }();
  return table[static_cast<unsigned char>(each)];
}

class tokenizer {
 public:
  tokenizer(std::string_view line, syntax rules) : line_(line), rules_(rules) {}

  /// Returns false at the end of the line. Spaces make no token.
  bool next(token& found) {
    while (position_ < line_.size() && line_[position_] == ' ') ++position_;
    if (position_ == line_.size()) return false;
    const std::size_t start = position_;
    found.kind = scan(line_[position_++]);
    found.column = static_cast<int>(start);
    found.text = {line_.data() + start, position_ - start};
    return true;
  }

 private:
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return position_ + ahead < line_.size() ? line_[position_ + ahead] : '\0';
  }

  token_kind word(token_kind kind) {
    while (position_ < line_.size() && continues_word(line_[position_])) ++position_;
    return kind;
  }

  token_kind comment() {
    position_ = line_.size();
    return token_kind::comment;
  }

  token_kind scan(char first) {
    if (is_digit(first)) return word(token_kind::number);
    if (continues_word(first)) return word(token_kind::word);
    switch (first) {
      case '%':
      case '^': return continues_word(peek()) && rules_ != syntax::plain ? value() : token_kind::punctuation;
      case '#': return rules_ == syntax::assembly && peek() == ' ' ? comment() : word(token_kind::attribute);
      case '!': return word(token_kind::type);
      case '@': return word(token_kind::symbol);
      case '/': return peek() == '/' ? comment() : token_kind::punctuation;
      case ';': return rules_ == syntax::llvm || rules_ == syntax::spirv ? comment() : token_kind::punctuation;
      case '"':
        while (position_ < line_.size() && peek() != '"') position_ += peek() == '\\' ? 2 : 1;
        position_ = std::min(position_ + 1, line_.size());
        return token_kind::string;
      default: return token_kind::punctuation;
    }
  }

  /// With its result number, as in `%7#1`, and any minus sign, as in `%c-1_i32`.
  token_kind value() {
    word(token_kind::value);
    while ((peek() == '-' || peek() == '#') && is_digit(peek(1))) {
      ++position_;
      word(token_kind::value);
    }
    return token_kind::value;
  }

  std::string_view line_;
  syntax rules_;
  std::size_t position_ = 0;
};

/// The name of the op on a line, or nothing for a label, a comment, a directive or a closing brace.
inline std::string_view op_on(std::string_view line, syntax rules) {
  line.remove_prefix(indent_of(line));
  const auto drop_through = [&](std::string_view mark) {
    const std::size_t found = line.find(mark);
    line.remove_prefix(found == std::string_view::npos ? line.size() : found + mark.size());
  };
  // LLVM's machine IR also defines physical registers, as in `renamable $eax = MOV32ri 1`.
  const bool sets_register = rules == syntax::assembly && contains(line.substr(0, line.find(" = ") + 1), "$");
  if (line.starts_with('%') || sets_register) drop_through(" = ");
  if (line.starts_with("@%") || line.starts_with("@!") || line.starts_with("tail ")) drop_through(" ");
  line.remove_prefix(indent_of(line) + (trimmed(line).starts_with('"') ? 1 : 0));
  if (rules == syntax::plain || line.empty() || !is_letter(line.front())) return {};
  const std::string_view name(line.begin(), std::ranges::find_if_not(line, continues_word));
  const std::string_view rest = line.substr(name.size());
  return rest.starts_with(':') && !rest.starts_with("::") ? std::string_view() : name;
}

}  // namespace inspector
