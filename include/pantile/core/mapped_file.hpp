// Large files, such as those that hold a model's weights, are mapped and passed over a chunk at a time. The process
// then holds only the chunk that it is working on.
#pragma once

#include <pantile/core/file.hpp>
#include <pantile/core/shared_bytes.hpp>

#include <sys/mman.h>

#include <new>

namespace pantile::detail {

inline constexpr std::size_t chunk_bytes = 4 << 20;
/// No kernel asks more of a buffer's address, so a constant with this alignment can be used where it lies.
inline constexpr std::size_t constant_alignment = 256;

/// Gives the whole pages within `range` back to the system. Those of a file are read again if they are needed; any
/// others then hold zeros.
inline void release_pages(std::string_view range) {
  static const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<std::uintptr_t>(range.data());
  const std::uintptr_t first = (start + page - 1) / page * page;
  const std::uintptr_t last = (start + range.size()) / page * page;
  if (first < last) ::madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
}

/// Calls `visit` on each chunk in order, until it returns false.
inline void visit_chunks_while(const shared_bytes& bytes, const std::function<bool(std::string_view)>& visit) {
  bool goes_on = true;
  for (std::size_t start = 0; goes_on && start < bytes.size(); start += chunk_bytes) {
    const std::string_view chunk = bytes.view().substr(start, chunk_bytes);
    goes_on = visit(chunk);
    // Touching a page also maps its neighbours, among them those at the end of the chunk before.
    const std::size_t behind = std::min(start, chunk_bytes);
    if (bytes.is_mapped()) release_pages(bytes.view().substr(start - behind, behind + chunk.size()));
  }
}

inline void visit_chunks(const shared_bytes& bytes, const byte_sink& visit) {
  visit_chunks_while(bytes, [&](std::string_view chunk) {
    visit(chunk);
    return true;
  });
}

/// `count` new bytes with `constant_alignment`, which `fill` writes.
inline shared_bytes make_aligned_bytes(std::size_t count, const std::function<void(char*)>& fill) {
  static constexpr std::align_val_t alignment{constant_alignment};
  const std::shared_ptr<char> memory(static_cast<char*>(::operator new(count, alignment)),
                                     [](char* start) { ::operator delete(start, alignment); });
  fill(memory.get());
  return {{memory.get(), count}, memory};
}

/// An aligned copy, which no later change to a mapped file can reach.
inline shared_bytes private_copy(const shared_bytes& bytes) {
  return make_aligned_bytes(bytes.size(), [&](char* next) {
    visit_chunks(bytes, [&](std::string_view chunk) { next += chunk.copy(next, chunk.size()); });
  });
}

/// Empty if the file is, or if it cannot be mapped.
inline shared_bytes map_descriptor(const descriptor& file) {
  struct stat status{};
  if (::fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const auto count = static_cast<std::size_t>(status.st_size);
  void* start = ::mmap(nullptr, count, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) return {};
  return {{static_cast<const char*>(start), count},
          std::shared_ptr<void>(start, [count](void* mapped) { ::munmap(mapped, count); }),
          true};
}

/// The contents of a file, aligned. One of 16 MiB or more is mapped, and must not be written over while they are in
/// use. Throws as `read_file` does.
inline shared_bytes map_file(const std::filesystem::path& path) {
  constexpr std::uintmax_t least_mapped = 16 << 20;
  std::error_code unknown;
  if (const std::uintmax_t count = std::filesystem::file_size(path, unknown); !unknown && count >= least_mapped) {
    shared_bytes mapped = map_descriptor(descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC)));
    if (!mapped.empty()) return mapped;
  }
  return private_copy(shared_bytes(read_file(path)));
}

}  // namespace pantile::detail
