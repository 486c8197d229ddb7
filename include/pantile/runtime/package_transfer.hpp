// Brings a compiled program back from a child process without holding its constants twice. The child writes them to a
// file in memory, freeing each chunk as it goes, and the parent maps that file. A constant that the parent has
// already is not sent at all.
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

/// In the program and its candidates. With no values it becomes a temporary.
inline void set_constant(program& contents, std::size_t buffer, const shared_bytes& values) {
  contents.buffers.at(buffer).role = values.empty() ? buffer_role::temporary : buffer_role::constant;
  contents.buffers.at(buffer).contents = values;
  for (program& candidate : contents.candidates) set_constant(candidate, buffer, values);
}

/// A constant that lies in memory which the child inherited.
struct inherited_constant {
  std::size_t buffer = 0;
  std::size_t block = 0;
  std::size_t offset = 0;
  std::size_t bytes = 0;
};

/// Turns such constants into temporaries, which need no contents, and returns their list as bytes.
inline std::string take_inherited(program& contents, std::span<const shared_bytes> inherited) {
  std::string list;
  for (std::size_t number = 0; number < contents.buffers.size(); ++number) {
    const shared_bytes values = contents.buffers[number].contents;
    const auto offset_in = [&](const shared_bytes& block) {
      return reinterpret_cast<std::uintptr_t>(values.data()) - reinterpret_cast<std::uintptr_t>(block.data());
    };
    const auto block = std::ranges::find_if(inherited, [&](const auto& each) { return offset_in(each) < each.size(); });
    if (block == inherited.end()) continue;
    const inherited_constant found{number, static_cast<std::size_t>(block - inherited.begin()), offset_in(*block),
                                   values.size()};
    list.append(reinterpret_cast<const char*>(&found), sizeof found);
    set_constant(contents, number, {});
  }
  return list;
}

inline void restore_inherited(program& contents, std::span<const shared_bytes> inherited, std::string_view list) {
  for (inherited_constant each; list.size() >= sizeof each; list.remove_prefix(sizeof each)) {
    list.copy(reinterpret_cast<char*>(&each), sizeof each);
    set_constant(contents, each.buffer, inherited[each.block].slice(each.offset, each.bytes));
  }
}

/// Runs `compile` in a child process and returns its program, whose constants may lie in `inherited`. `watch` and what
/// it throws are as for `run_isolated`.
inline program compile_in_child(const std::function<program(const stage_reporter&)>& compile,
                                const stage_reporter& watch = {}, std::span<const shared_bytes> inherited = {}) {
  const memory_file left_out;
  const memory_file large;
  // Both ways start with room for a package's first line, which keeps the constants aligned.
  const std::string blank(first_line_for(checksum_of("")).size(), ' ');
  const std::string small = run_isolated(
      [&](const stage_reporter& report) {
        program contents = compile(report);
        left_out.put(take_inherited(contents, inherited));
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
      },
      watch);
  const shared_bytes file = small.empty() ? map_descriptor(large.file()) : private_copy({small, nullptr});
  if (file.empty()) throw std::bad_alloc();
  program contents = decode_body(file.slice(blank.size(), std::string_view::npos), package_version);
  restore_inherited(contents, inherited, left_out.get());
  return contents;
}

}  // namespace pantile::detail
