// Where a graph leaves the outcome of a program's assertions. A graph cannot stop to ask the host, so it copies each
// temporary that has assertions to pinned memory, and goes on.
#pragma once

#include <pantile/runtime/cuda_driver.hpp>
#include <pantile/runtime/launch.hpp>

#include <atomic>

namespace pantile::detail::cuda {

class assertion_results {
 public:
  /// `contents` must outlive it, and `context` be current.
  assertion_results(const program& contents, opaque context) : contents_(contents) {
    if (std::ranges::all_of(contents.buffers, [](const buffer_info& each) { return each.assertions.empty(); })) return;
    void* start = nullptr;
    api().check(api().allocate_on_host(&start, contents.buffers.size() * sizeof(std::uint32_t)), "pin memory");
    words_ = own(context, start, api().release_on_host);
    for (std::size_t buffer = 0; buffer < contents.buffers.size(); ++buffer) word(buffer) = 0;
  }

  void queue_copy(std::size_t buffer, address from, opaque stream) const {
    api().check(api().download(place_of(buffer), from, sizeof(std::uint32_t), stream), "copy from the device");
  }

  /// Call it before a launch, so that `has_arrived` can tell its result from the last one's.
  void expect(std::size_t buffer) const { word(buffer) = pending; }
  [[nodiscard]] bool has_arrived(std::size_t buffer) const { return word(buffer) != pending; }

  /// Throws for the first that failed, and forgets them all.
  void require_all() const {
    std::optional<std::pair<std::size_t, std::uint32_t>> first;
    for (std::size_t buffer = 0; words_ && buffer < contents_.buffers.size(); ++buffer) {
      const std::uint32_t failed = contents_.buffers[buffer].assertions.empty() ? 0 : word(buffer).exchange(0);
      if (failed != 0 && !first) first.emplace(buffer, failed);
    }
    if (first) require_assertions(contents_.buffers[first->first], first->second);
  }

 private:
  static constexpr std::uint32_t pending = 0xffffffff;

  [[nodiscard]] std::uint32_t* place_of(std::size_t buffer) const {
    return static_cast<std::uint32_t*>(words_.get()) + buffer;
  }
  [[nodiscard]] std::atomic_ref<std::uint32_t> word(std::size_t buffer) const {
    return std::atomic_ref(*place_of(buffer));
  }

  const program& contents_;
  owned words_;  ///< One for each of the program's buffers.
};

}  // namespace pantile::detail::cuda
