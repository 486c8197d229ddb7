// What the CUDA runtime asks of the driver, on a stand-in with two GPUs. No kernel runs.
#include <pantile/runtime.hpp>
#include <support/errors.hpp>

#include "stand_in_cuda.hpp"

using namespace pantile;
using pantile::dims::M;
using stand_in::state;
using support::check_refusal;

namespace {

/// Launches of one kernel, each of which reads the buffer that the last wrote. Every buffer holds M x 1024 floats.
package chain(int launches, bool asserts = false) {
  using namespace detail;
  program contents{.name = "chain", .target = "nv-sm90", .extents = {{.name = "M"}, {.name = "N", .size = 1024}}};
  contents.buffers = {{.name = "x", .dimensions = {0, 1}},
                      {.name = "y", .role = buffer_role::output, .dimensions = {0, 1}}};
  for (int launch = 0; launch < launches; ++launch) {
    const bool is_last = launch == launches - 1;
    if (!is_last) contents.buffers.push_back({.name = "t", .role = buffer_role::temporary, .dimensions = {0, 1}});
    contents.kernels.push_back({.name = "step", .buffers = {launch == 0 ? 0 : launch + 1, is_last ? 1 : launch + 2}});
  }
  if (asserts) {
    contents.buffers.push_back({.name = "failed",
                                .role = buffer_role::temporary,
                                .type = element::i32,
                                .needs_clearing = true,
                                .assertions = {"too small", "too large"}});
    contents.kernels.front().buffers.back() = static_cast<int>(contents.buffers.size()) - 1;
  }
  state() = {.pointer_count = 2};
  return package(std::move(contents));
}

std::vector<const void*> tensors_on(int device, stand_in::memory_kind kind = stand_in::memory_kind::device) {
  return {stand_in::allocate(device, 1U << 30U, kind), stand_in::allocate(device, 1U << 30U, kind)};
}

}  // namespace

TEST_CASE("a symbol is loaded once, and each launch gets its own buffers") {
  const cuda::module loaded(chain(4));
  const auto tensors = tensors_on(0);
  loaded.launch(tensors, M{7});
  CHECK(state().symbols_found == std::vector<std::string>{"step"});
  const auto& launches = state().launches;
  REQUIRE(launches.size() == 4);
  CHECK(launches.front().pointers[0] == reinterpret_cast<std::uint64_t>(tensors[0]));
  CHECK(launches.back().pointers[1] == reinterpret_cast<std::uint64_t>(tensors[1]));
  for (std::size_t index = 1; index < launches.size(); ++index) {
    CHECK(launches[index].pointers[0] == launches[index - 1].pointers[1]);
    CHECK(launches[index].pointers[0] != launches[index].pointers[1]);
    CHECK(launches[index].extent == 7);
  }
  CHECK(state().pool_reserved == std::size_t{2} * 7 * 4096);
  CHECK(state().pool_in_use == 0);
}

TEST_CASE("a program of several kernels is one graph, which follows its pointers and its extents") {
  const cuda::module loaded(chain(6));
  const auto first = tensors_on(0);
  const auto second = tensors_on(0);
  // Returns the instantiations, the updates of whole graphs and the updates of kernels so far.
  const auto launch = [&](const void* x, const void* y, int rows, void* stream = nullptr) {
    state().launches.clear();
    loaded.launch({x, y}, M{rows}, stream);
    REQUIRE(state().launches.size() == 6);
    CHECK(state().launches.front().pointers[0] == reinterpret_cast<std::uint64_t>(x));
    CHECK(state().launches.back().pointers[1] == reinterpret_cast<std::uint64_t>(y));
    for (std::size_t index = 0; index < 6; ++index) {
      const stand_in::launch& each = state().launches[index];
      CHECK(std::pair(each.extent, each.stream) == std::pair(rows, stream));
      if (index > 0) CHECK(each.pointers[0] == state().launches[index - 1].pointers[1]);
    }
    return std::array{state().instantiations, state().graph_updates, state().kernel_updates};
  };
  CHECK(launch(first[0], first[1], 7) == std::array{1, 0, 0});
  CHECK(launch(first[0], first[1], 7) == std::array{1, 0, 0});
  CHECK(launch(first[0], second[1], 7) == std::array{1, 0, 1});
  CHECK(launch(second[0], second[1], 9) == std::array{1, 1, 1});
  CHECK(launch(first[0], first[1], 9) == std::array{1, 1, 3});
  CHECK(launch(first[0], first[1], 9, stand_in::stream_of(0)) == std::array{2, 1, 3});
  state().refuses_graph_updates = true;
  CHECK(launch(first[0], first[1], 5) == std::array{3, 1, 3});
  CHECK(launch(second[0], first[1], 5) == std::array{3, 1, 4});
  CHECK(state().graph_launches == 8);
  CHECK(state().context_depth == 0);
}

TEST_CASE("a failed assertion is an error from the launch, with a graph or without") {
  const int kernels = GENERATE(2, 6);
  const cuda::module loaded(chain(kernels, true));
  const auto tensors = tensors_on(0);
  loaded.launch(tensors, M{3});
  state().word_on_device = 2;
  check_refusal("too small", [&] { loaded.launch(tensors, M{3}); });
  state().word_on_device = 0;
  loaded.launch(tensors, M{3});
  CHECK(state().instantiations == (kernels > 2 ? 1 : 0));
  CHECK(state().pool_in_use == 0);
}

TEST_CASE("a launch goes into the caller's own capture, and its assertions are checked after a replay") {
  const cuda::module loaded(chain(6, true));
  const auto tensors = tensors_on(0);
  const auto replay =
      stand_in::capture(stand_in::stream_of(0), [&] { loaded.launch(tensors, M{3}, stand_in::stream_of(0)); });
  CHECK(state().launches.empty());
  CHECK(state().graph_launches == 0);
  loaded.check_assertions();
  state().word_on_device = 1;
  replay();
  CHECK(state().launches.size() == 6);
  check_refusal("too large", [&] { loaded.check_assertions(); });
  state().word_on_device = 0;
  replay();
  loaded.check_assertions();
}

TEST_CASE("one package runs on each of several GPUs") {
  const package compiled = chain(1);
  const cuda::module first(compiled);
  const cuda::module second(compiled, 1);
  const cuda::module by_context = [&] {
    const detail::cuda::context_scope scope(detail::cuda::primary_context(1));
    return cuda::module(compiled);
  }();
  CHECK(second.device_name() == "stand-in 1");
  second.launch(tensors_on(1), M{1}, stand_in::stream_of(1));
  first.launch(tensors_on(0), M{1});
  by_context.launch(tensors_on(1), M{1});
  REQUIRE(state().launches.size() == 3);
  CHECK(std::array{state().launches[0].device, state().launches[1].device, state().launches[2].device} ==
        std::array{1, 0, 1});
  CHECK(state().context_depth == 0);
  check_refusal("there is no CUDA device 2", [&] { return cuda::module(compiled, 2); });
}

TEST_CASE("a pointer or a stream of another GPU is refused") {
  const cuda::module loaded(chain(1), 1);
  check_refusal("y belongs to GPU 0, but chain is loaded on GPU 1",
                [&] { loaded.launch({tensors_on(1)[0], static_cast<const char*>(tensors_on(0)[0]) + 4096}, M{1}); });
  check_refusal("the stream belongs to GPU 0", [&] { loaded.launch(tensors_on(1), M{1}, stand_in::stream_of(0)); });
  CHECK(state().launches.empty());
  CHECK(state().context_depth == 0);
  loaded.launch(tensors_on(0, stand_in::memory_kind::managed), M{1});
  loaded.launch(tensors_on(0, stand_in::memory_kind::pinned), M{1});
  CHECK(state().launches.size() == 2);
}

TEST_CASE("a module's pool keeps a small launch's memory, and gives back a large one's") {
  constexpr std::size_t most_kept = 256U << 20U;
  {
    const cuda::module loaded(chain(80));
    loaded.launch(tensors_on(0), M{100});
    stand_in::synchronise();
    CHECK(state().pool_reserved == std::size_t{2} * 100 * 4096);
    loaded.launch(tensors_on(0), M{1 << 18});
    REQUIRE(state().pool_reserved > most_kept);
    stand_in::synchronise();
    CHECK(state().pool_reserved <= most_kept);

    loaded.launch(tensors_on(0), M{1 << 18});
    const array x(element::f32, {1, 1024});
    array y = x;
    loaded.run({x}, {y});
    CHECK(state().pool_reserved <= most_kept);
  }
  CHECK(state().pool_reserved == 0);
}
