// Brings a compiled program back from a child process without holding its constants twice. The child writes them to a
// file in memory, freeing each chunk as it goes, and the parent maps that file.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/runtime/package_file.hpp>

namespace pantile::detail {

inline bool any_overlap(std::vector<shared_bytes> pieces) {
  std::erase_if(pieces, std::mem_fn(&shared_bytes::empty));
  std::ranges::sort(pieces, {}, &shared_bytes::data);
  const auto reaches = [](const shared_bytes& lower, const shared_bytes& upper) {
    return std::less()(upper.data(), lower.data() + lower.size());
  };
  return std::ranges::adjacent_find(pieces, reaches) != pieces.end();
}

/// Runs `compile` in a child process and returns its program. Throws as `run_isolated` does.
inline program compile_in_child(const std::function<program(const stage_reporter&)>& compile) {
  const memory_file large;
  // Both ways start with room for a package's first line, which keeps the constants aligned.
  const std::string blank(first_line_for(checksum_of("")).size(), ' ');
  const std::string small = run_isolated([&](const stage_reporter& report) {
    const program contents = compile(report);
    const std::vector<shared_bytes> body = package_body(contents);
    std::size_t count = 0;
    for (const shared_bytes& piece : body) count += piece.size();
    // A limit on the size of files also holds for one in memory, so what is small goes through the pipe.
    if (count <= chunk_bytes) {
      std::string reply = blank;
      for (const shared_bytes& piece : body) reply += piece.view();
      return reply;
    }
    const bool is_read_once = !any_overlap(body);
    large.append(blank);
    for (const shared_bytes& piece : body) {
      visit_chunks(piece, [&](std::string_view chunk) {
        large.append(chunk);
        if (is_read_once) release_pages(chunk);
      });
    }
    return std::string();
  });
  const shared_bytes file = small.empty() ? map_descriptor(large.file()) : private_copy({small, nullptr});
  if (file.empty()) throw std::bad_alloc();
  return decode_body(file.slice(blank.size(), std::string_view::npos), package_version);
}

}  // namespace pantile::detail
