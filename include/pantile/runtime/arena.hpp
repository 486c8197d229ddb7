// Temporaries share memory by lifetime. A temporary lives from the first launch that names it to the last. The arena
// is a list of slots, each as large as its largest temporary, and those in one slot never live at the same time:
//
//   launch    0      1      2      3
//   slot 0    t0-----t0     t2-----t2
//   slot 1           t1-----t1
//
// The plan does not depend on the dynamic extents, so it is made once, and a generated C header can follow it too.
#pragma once

#include <pantile/runtime/package.hpp>

#include <algorithm>

namespace pantile::detail {

class arena_plan {
 public:
  /// The temporaries of each slot, as positions in `program::buffers`. One that no launch names is in none.
  std::vector<std::vector<int>> slots;
  /// For each launch, the temporaries whose lives start with it.
  std::vector<std::vector<int>> starting;
  /// For each first variant, the temporaries with assertions whose lives end with it.
  std::vector<std::vector<int>> checked;

  /// The largest temporaries are placed first, each in the first slot that is free for its whole life.
  explicit arena_plan(const program& contents)
      : starting(contents.kernels.size()), checked(starting), lives_(contents.buffers.size()) {
    std::vector<int> temporaries;
    for (int launch = 0; launch < std::ssize(contents.kernels); ++launch) {
      const auto use = [&](int buffer) {
        if (contents.buffers[buffer].role != buffer_role::temporary) return;
        if (lives_[buffer].first < 0) {
          lives_[buffer].first = launch;
          starting[launch].push_back(temporaries.emplace_back(buffer));
        }
        lives_[buffer].last = launch;
      };
      for (const int buffer : contents.kernels[launch].buffers) use(buffer);
      for (const tensor_map_info& map : contents.kernels[launch].tensor_maps) use(map.buffer);
    }
    std::ranges::sort(temporaries, {}, [&](int buffer) {
      return std::tuple(-likely_bytes(contents, contents.buffers[buffer]), lives_[buffer].first, buffer);
    });
    for (const int buffer : temporaries) {
      int last = lives_[buffer].last;
      while (last > 0 && contents.kernels[last].is_alternative) --last;
      if (!contents.buffers[buffer].assertions.empty()) checked[last].push_back(buffer);
      const auto free = std::ranges::find_if(slots, [&](const auto& slot) { return is_free(slot, lives_[buffer]); });
      (free == slots.end() ? slots.emplace_back() : *free).push_back(buffer);
    }
  }

 private:
  struct lifetime {
    int first = -1;
    int last = -1;
  };

  /// The guess for a dynamic extent affects only how tightly the slots are filled.
  static double likely_bytes(const program& contents, const buffer_info& buffer) {
    constexpr std::int64_t guess = 1024;
    double bytes = bytes_of(buffer.type);
    for (const int dimension : buffer.dimensions) {
      const std::int64_t size = contents.extents[dimension].size;
      bytes *= static_cast<double>(size == dynamic ? guess : size);
    }
    return bytes;
  }

  [[nodiscard]] bool is_free(const std::vector<int>& slot, lifetime wanted) const {
    return std::ranges::all_of(
        slot, [&](int other) { return lives_[other].last < wanted.first || wanted.last < lives_[other].first; });
  }

  std::vector<lifetime> lives_;
};

}  // namespace pantile::detail
