// Finds words in a text of many megabytes within a frame.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace inspector {

/// As `text.find(words, from)`, for words that are not empty. It tests their two ends at 16 places at once, because
/// `find` stops at every first letter, and `memmem` goes byte by byte for short words.
inline std::size_t find_words(std::string_view text, std::string_view words, std::size_t from) {
  using block [[gnu::vector_size(16)]] = char;
  const std::size_t reach = sizeof(block) + words.size() - 1;
  for (; from + reach <= text.size(); from += sizeof(block)) {
    block firsts;
    block lasts;
    std::memcpy(&firsts, text.data() + from, sizeof(block));
    std::memcpy(&lasts, text.data() + from + words.size() - 1, sizeof(block));
    const auto hits = std::bit_cast<std::array<std::uint64_t, 2>>((firsts == words.front()) & (lasts == words.back()));
    if ((hits[0] | hits[1]) == 0) continue;
    if (const std::size_t offset = text.substr(from, reach).find(words); offset != std::string_view::npos)
      return from + offset;
  }
  return text.find(words, from);
}

}  // namespace inspector
