#include <pantile/runtime/launch.hpp>
#include <support/errors.hpp>

#include <deque>
#include <random>

using namespace pantile;
using namespace pantile::detail;

namespace {

/// Each launch checks what its temporaries hold, and fills them with their own numbers.
class checking_queue final : public immediate_queue {
 public:
  explicit checking_queue(const program& contents) : contents_(contents), is_written_(contents.buffers.size()) {}

  std::size_t allocated = 0;

  device_address allocate(std::size_t bytes) override {
    allocated += bytes;
    return reinterpret_cast<device_address>(blocks_.emplace_back(bytes, '?').data());
  }

  device_address constant(std::size_t /*buffer*/) override { fail("there are no constants"); }

  void launch(std::size_t kernel, const sized_program& sizes, std::span<const device_address> buffers) override {
    for (const int buffer : contents_.kernels[kernel].buffers) {
      const buffer_geometry& geometry = sizes.buffers[buffer];
      const std::span held(reinterpret_cast<char*>(buffers[buffer]), geometry.padded_bytes());
      const char own = static_cast<char>(buffer + 1);
      if (is_written_[buffer] || contents_.buffers[buffer].needs_clearing || geometry.is_padded())
        REQUIRE(std::ranges::count(held, is_written_[buffer] ? own : 0) == std::ssize(held));
      std::ranges::fill(held, own);
      is_written_[buffer] = true;
    }
  }

 private:
  const program& contents_;
  std::vector<bool> is_written_;
  std::deque<std::vector<char>> blocks_;
};

std::size_t bytes_to_run(const program& contents, const extents& sizes) {
  checking_queue queue(contents);
  enqueue(contents, arena_plan(contents), sized_program(contents, sizes), {}, queue);
  return queue.allocated;
}

}  // namespace

TEST_CASE("a temporary keeps its values while it lives, and starts as zeros if it must") {
  std::mt19937 random(1);
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  for (int trial = 0; trial < 200; ++trial) {
    program contents{.extents = {{.name = "M"}, {.name = "N", .size = 5}, {.name = "K", .size = 16}}};
    for (int buffer = 0; buffer < 12; ++buffer) {
      contents.buffers.push_back({.role = buffer_role::temporary,
                                  .dimensions = {below(3), below(3)},
                                  .row_alignment = below(2) == 0 ? 1 : 16,
                                  .needs_clearing = below(2) == 0});
    }
    for (int launch = 0; launch < 10; ++launch) contents.kernels.push_back({.buffers = {below(12), below(12)}});
    bytes_to_run(contents, dims::M{1 + below(40)});
  }
}

TEST_CASE("a chain needs room for two temporaries, however long it is") {
  program contents{.extents = {{.name = "M", .size = 100}, {.name = "N", .size = 300}}};
  for (int buffer = 0; buffer < 50; ++buffer) {
    contents.buffers.push_back({.role = buffer_role::temporary, .dimensions = {buffer % 2}});
    if (buffer > 0) contents.kernels.push_back({.buffers = {buffer - 1, buffer}});
  }
  CHECK(bytes_to_run(contents, {}) == 4 * (100 + 300));
}
