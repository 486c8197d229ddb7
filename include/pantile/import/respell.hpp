// Prepares a file's text for MLIR 22's parser, keeping every line where it is. Operations that it does not read are
// moved to a dialect of their own by a prefix, and location annotations are blanked so that errors name the file's
// line.
#pragma once

#include <pantile/core/error.hpp>

#include <algorithm>
#include <array>
#include <string>

namespace pantile::detail::importer {

inline constexpr std::int64_t largest_file = std::int64_t{1} << 31;
inline constexpr int deepest_nesting = 200;
inline constexpr std::int64_t most_operations = 1'000'000;
inline constexpr std::string_view older_prefix = "older.";

class respeller {
 public:
  respeller(std::string_view text, const char* file) : text_(text), file_(file) {}

  std::string run() {
    result_.reserve(text_.size() + (text_.size() / 64));
    while (next_ < text_.size()) {
      const std::string_view token = take_token();
      if (token == "\r" && peek() != '\n') {
        result_ += '\n';
      } else if (token.starts_with("//") || is_space(token.front())) {
        result_ += token;
      } else {
        put(token);
      }
    }
    if (location_depth_ >= 0) refuse_here("a location annotation is never closed");
    return std::move(result_);
  }

 private:
  static constexpr bool is_space(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }
  static constexpr bool is_one_of(char letter, std::string_view set) {
    return set.find(letter) != std::string_view::npos;
  }
  static constexpr bool is_word(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9') ||
           letter == '_' || letter == '.' || letter == '$';
  }

  [[nodiscard]] char peek() const { return next_ < text_.size() ? text_[next_] : '\0'; }

  [[nodiscard]] char next_visible() const {
    const std::size_t found = text_.find_first_not_of(" \t\r\n", next_);
    return found == std::string_view::npos ? '\0' : text_[found];
  }

  [[noreturn]] void refuse_here(const std::string& cause) const {
    refuse_at({file_, static_cast<unsigned>(std::ranges::count(result_, '\n')) + 1}, "{}", cause);
  }

  std::string_view take_token() {
    const std::size_t start = next_;
    const char first = text_[next_++];
    const auto skip = [&](const auto& belongs) {
      while (next_ < text_.size() && belongs(text_[next_])) ++next_;
    };
    if (first == '\0') refuse_here("the file holds a zero byte, so it is neither MLIR text nor MLIR bytecode");
    if (first == '/' && peek() == '/') {
      skip([](char letter) { return letter != '\n' && letter != '\r'; });
    } else if (first == '"') {
      bool is_escaped = false;
      skip([&](char letter) {
        const bool belongs = letter != '\n' && letter != '\r' && (is_escaped || letter != '"');
        is_escaped = !is_escaped && letter == '\\';
        return belongs;
      });
      if (peek() == '"') ++next_;
    } else if (is_word(first) || is_one_of(first, "%#@!^")) {
      skip(is_word);
    } else if ((first == '-' && peek() == '>') || (is_one_of(first, "<>") && peek() == '=')) {
      ++next_;
    }
    return text_.substr(start, next_ - start);
  }

  void put(std::string_view token) {
    if (token.size() == 1 && is_one_of(token.front(), "([{<") && ++depth_ > deepest_nesting)
      refuse_here(fmt::format("brackets nest over {} deep", deepest_nesting));
    if (token.size() == 1 && is_one_of(token.front(), ")]}>")) depth_ = std::max(depth_ - 1, 0);
    if (token == "=" && previous_ == '%' && ++operations_ > most_operations)
      refuse_here(fmt::format("the file has over {} operations", most_operations));
    // After one of these signs a location is a value, not an annotation.
    if (location_depth_ < 0 && token == "loc" && !is_one_of(previous_, "=[,(<") && next_visible() == '(')
      location_depth_ = depth_;
    previous_ = token.front();
    if (location_depth_ >= 0) {
      result_.append(token.size(), ' ');
      if (token == ")" && depth_ <= location_depth_) location_depth_ = -1;
    } else if (token.size() > 2 && token.front() == '"' && token.back() == '"') {
      result_ += '"';
      put_name(token.substr(1, token.size() - 2), true);
      result_ += '"';
    } else {
      put_name(token, false);
    }
  }

  void put_name(std::string_view name, bool is_quoted) {
    using pair = std::pair<std::string_view, std::string_view>;
    static constexpr std::array renamed{pair{"util.func", "func.func"},         pair{"util.return", "func.return"},
                                        pair{"util.call", "func.call"},         pair{"tensor.pack", "linalg.pack"},
                                        pair{"tensor.unpack", "linalg.unpack"}, pair{"arith.maxf", "arith.maximumf"},
                                        pair{"arith.minf", "arith.minimumf"}};
    static constexpr std::array<std::string_view, 17> removed{"linalg.matmul_transpose_a",
                                                              "linalg.matmul_transpose_b",
                                                              "linalg.batch_matmul_transpose_a",
                                                              "linalg.batch_matmul_transpose_b",
                                                              "linalg.matmul_unsigned",
                                                              "linalg.elemwise_unary",
                                                              "linalg.elemwise_binary",
                                                              "bufferization.to_memref",
                                                              "util.global",
                                                              "util.global.load",
                                                              "hal.tensor.import",
                                                              "hal.tensor.export",
                                                              "hal.tensor.barrier",
                                                              "hal.fence.create",
                                                              "hal.fence.await",
                                                              "hal.devices.get",
                                                              "util.null"};
    static constexpr std::array<std::string_view, 3> reworded{"bufferization.to_tensor", "tensor.expand_shape",
                                                              "memref.expand_shape"};
    // Data layouts say nothing that matters here, and their syntax has changed often. Under another name they are
    // opaque.
    if (!is_quoted && name.starts_with("#dlti.")) {
      result_ += '#';
      name.remove_prefix(1);
    }
    if (name.starts_with("dlti.")) result_ += '_';
    const bool is_operation = name.size() > 8 && name.size() < 48 && (!is_quoted || next_visible() == '(');
    if (is_operation) {
      if (const auto* found = std::ranges::find(renamed, name, &pair::first); found != renamed.end())
        name = found->second;
      if (std::ranges::count(removed, name) > 0 || (!is_quoted && std::ranges::count(reworded, name) > 0))
        result_ += older_prefix;
    }
    if (is_operation && (name.starts_with("tm_tensor.") || name.starts_with("iree_linalg_ext.")))
      result_ += older_prefix;
    result_ += name;
  }

  std::string_view text_;
  const char* file_;
  std::string result_;
  std::size_t next_ = 0;
  char previous_ = ' ';
  int depth_ = 0;
  int location_depth_ = -1;
  std::int64_t operations_ = 0;
};

}  // namespace pantile::detail::importer
