// Carries line numbers from a listing that has them to a listing of the same code that does not.
//
//   annotated                      plain                      origin
//   .loc 1 212 0
//   add.rn.f32 %r2, %r1, %r1;      add.rn.f32 %r2, %r1, %r1;  212
//
// SPIR-V has no `.loc`, so there a call of `origin_marker` with the number stands for one.
#pragma once

#include <pantile/core/text.hpp>

#include <algorithm>
#include <cctype>
#include <vector>

namespace pantile::detail {

inline constexpr std::string_view origin_marker = "pantile_origin";

struct listed_instruction {
  int line = 0;  ///< From 0.
  std::string_view opcode;
  int origin = 0;
};

/// Of LLVM IR, PTX, x86 assembly or SPIR-V. Labels, directives, comments and SPIR-V's declarations are left out.
inline std::vector<listed_instruction> instructions_in(std::string_view text, bool is_spirv) {
  const auto number_in = [](std::string_view word) { return static_cast<int>(parse_integer(word).value_or(0)); };
  std::vector<listed_instruction> found;
  int origin = 0;
  bool is_in_body = !is_spirv;
  for (int line = 0; !text.empty(); ++line) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    const auto words = split(text.substr(0, end), " \t");
    text.remove_prefix(std::min(end + 1, text.size()));
    if (words.empty()) continue;
    const bool is_predicated = words.size() > 1 && words[0].starts_with('@');
    const bool has_result = words.size() > 2 && words[0].starts_with('%') && words[1] == "=";
    const std::string_view opcode = words[has_result ? 2 : is_predicated ? 1 : 0];
    if (is_spirv && (opcode == "OpLabel" || opcode == "OpFunctionEnd")) {
      is_in_body = opcode == "OpLabel";
      origin = 0;
    } else if (opcode == ".loc" && words.size() > 2) {
      origin = number_in(words[2]);
    } else if (opcode == "OpFunctionCall" && words.size() == 6 && words[4].substr(1) == origin_marker) {
      origin = number_in(words[5].substr(words[5].rfind('_') + 1));
    } else if (is_in_body && std::isalpha(static_cast<unsigned char>(opcode.front())) != 0 && !opcode.ends_with(':')) {
      found.push_back({line, opcode, origin});
    }
  }
  return found;
}

/// For each line of `plain`, the number that `annotated` gives its instruction, or 0. It is empty unless the two have
/// the same opcodes in the same order, since a wrong line misleads more than none.
inline std::vector<int> origins_in(std::string_view plain, std::string_view annotated, bool is_spirv) {
  const auto own = instructions_in(plain, is_spirv);
  const auto numbered = instructions_in(annotated, is_spirv);
  if (own.empty() || !std::ranges::equal(own, numbered, {}, &listed_instruction::opcode, &listed_instruction::opcode))
    return {};
  std::vector<int> origins(own.back().line + 1);
  for (std::size_t which = 0; which < own.size(); ++which) origins[own[which].line] = numbered[which].origin;
  return origins;
}

}  // namespace pantile::detail
