// Memory for a launch's scratch and temporaries.
#pragma once

#include <pantile/core/extents.hpp>

#include <sys/mman.h>

#include <cstdlib>
#include <memory>

namespace pantile::detail::cpu {

/// It grows and never shrinks, so that a thread which keeps one allocates nothing when a launch is repeated.
class reusable_block {
 public:
  /// Earlier contents may be lost. Null if there is no memory.
  [[nodiscard]] std::byte* reserve(std::int64_t bytes) noexcept {
    if (memory_ && bytes <= size_) return memory_.get();
    // In a huge page a packed panel spreads evenly over the sets of the L2 cache; in small pages it collides.
    const std::int64_t alignment = bytes >= huge_page / 16 ? huge_page : 256;
    size_ = round_up(bytes + 1, alignment);
    memory_.reset();
    memory_.reset(static_cast<std::byte*>(std::aligned_alloc(alignment, size_)));
    if (memory_ && alignment == huge_page) ::madvise(memory_.get(), size_, MADV_HUGEPAGE);
    return memory_.get();
  }

  [[nodiscard]] std::byte* require(std::int64_t bytes) {
    std::byte* start = reserve(bytes);
    if (start == nullptr) throw std::bad_alloc();
    return start;
  }

 private:
  static constexpr std::int64_t huge_page = 2 << 20;
  std::unique_ptr<std::byte, void (*)(void*)> memory_{nullptr, std::free};
  std::int64_t size_ = 0;
};

inline reusable_block& scratch_of_this_thread() {
  thread_local reusable_block scratch;
  return scratch;
}

}  // namespace pantile::detail::cpu
