// Shares a launch's tiles out among threads. Each thread starts on a range of its own, which is the same from one
// launch to the next, so that its cache still holds that data. It then helps with what is left of the others' ranges.
#pragma once

#include <pantile/core/extents.hpp>

#include <atomic>
#include <vector>

namespace pantile::detail::cpu {

class tile_shares {
 public:
  tile_shares(std::int64_t tiles, int threads) : ranges_(threads), run_(divide_up(tiles, 32 * threads)) {
    for (int thread = 0; thread < threads; ++thread) {
      ranges_[thread].next.store(tiles * thread / threads, std::memory_order_relaxed);
      ranges_[thread].end = tiles * (thread + 1) / threads;
    }
  }

  /// Calls `visit` on the number of each tile that the calling thread claims, and returns when none is left.
  template <class Visit>
  void take(std::size_t thread, const Visit& visit) {
    for (std::size_t turn = 0; turn < ranges_.size(); ++turn) {
      range& own = ranges_[(thread + turn) % ranges_.size()];
      while (own.next.load(std::memory_order_relaxed) < own.end) {
        const std::int64_t first = own.next.fetch_add(run_);
        for (std::int64_t number = first; number < std::min(first + run_, own.end); ++number) visit(number);
      }
    }
  }

 private:
  struct alignas(64) range {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  std::vector<range> ranges_;
  std::int64_t run_;  ///< Small tiles are claimed several at a time.
};

}  // namespace pantile::detail::cpu
