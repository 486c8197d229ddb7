// What the runtime asks of Level Zero. The stand-in runs no SPIR-V; the OpenCL tests do that.
#include <pantile/c_interface.h>

#include <catch2/catch.hpp>
#include <pantile/kernels/stock.hpp>
#include <pantile/runtime/level_zero.hpp>
#include <support/harness.hpp>
#include <support/scratch.hpp>

#include "stand_in_level_zero.hpp"

using namespace pantile;
using namespace pantile::dims;
using stand_in_level_zero::kernel_launch;
using stand_in_level_zero::state;

namespace {

template <class Value>
Value argument_of(const kernel_launch& launch, std::size_t number) {
  Value value{};
  REQUIRE(launch.arguments.at(number).size() == sizeof value);
  std::memcpy(static_cast<void*>(&value), launch.arguments[number].data(), sizeof value);
  return value;
}

/// Handles that the stand-in never looks into.
void* any_handle() { return &state(); }

const package& dynamic_product() {
  static const package compiled = compile(kernels::matmul<f16>, {M{dynamic}, N{dynamic}, K{dynamic}}, xe::bmg,
                                          {.argument_names = {"a", "b", "c"}, .schedule = "tile=M:64,N:128,K:32"});
  return compiled;
}

std::vector<const void*> matrices(std::size_t side) {
  return {stand_in_level_zero::allocate(2 * side * side), stand_in_level_zero::allocate(2 * side * side),
          stand_in_level_zero::allocate(2 * side * side)};
}

}  // namespace

TEST_CASE("an aligned dynamic product launches with no allocation and no copy", "[level-zero]") {
  const std::vector tensors = matrices(1000);
  state() = {.play = [&](const kernel_launch& launch) {
    for (const std::size_t each : {0, 1, 2}) CHECK(argument_of<const void*>(launch, each) == tensors[each]);
    for (const std::size_t each : {3, 4, 5}) CHECK(argument_of<std::int32_t>(launch, each) == 1000);
    CHECK(launch.groups == 16 * 8);
    CHECK(std::cmp_equal(launch.group_size, dynamic_product().detail_contents().kernels.back().threads));
    CHECK_THAT(launch.build_options, Catch::Contains("-GRF-per-thread -cl-fp32-correctly-rounded-divide-sqrt"));
  }};
  const support::scratch_folder folder;
  save_package(folder / "product", dynamic_product());
  pantile_module* module = nullptr;
  REQUIRE(pantile_load_level_zero((folder / "product").c_str(), any_handle(), any_handle(), &module) == 0);
  CHECK(pantile_launch(module, tensors.data(), 3, "M=1000,N=1000,K=1000", any_handle()) == 0);
  pantile_release(module);
  CHECK(state().commands == "| launch | ");
  CHECK(state().allocations == 0);
  CHECK(state().live_objects == 0);
}

TEST_CASE("odd rows are padded and cropped, in memory that serves the next launch too", "[level-zero]") {
  constexpr std::size_t side = 35;
  constexpr std::size_t pitch = 40;
  const std::vector tensors = matrices(side);
  auto* a = static_cast<std::uint16_t*>(const_cast<void*>(tensors[0]));
  std::iota(a, a + (side * side), 1);
  state() = {.play = [&](const kernel_launch& launch) {
    const auto* padded = argument_of<const std::uint16_t*>(launch, 0);
    CHECK(std::cmp_equal(std::count(padded, padded + (side * pitch), 0), side * (pitch - side)));
    std::copy_n(padded, side * pitch, argument_of<std::uint16_t*>(launch, 2));
  }};
  {
    const level_zero::module product(dynamic_product(), any_handle(), any_handle());
    for (int launch = 0; launch < 2; ++launch) {
      state().commands.clear();
      product.launch(tensors, {M{side}, N{side}, K{side}}, any_handle());
      CHECK(state().commands == "| fill | copy | fill | copy | fill | copy | launch | copy | ");
      CHECK(state().allocations == 3);
    }
  }
  CHECK(std::equal(a, a + (side * side), static_cast<const std::uint16_t*>(tensors[2])));
  CHECK(state().live_objects == 0);
}

TEST_CASE("constants go to the device once, packed", "[level-zero]") {
  const auto layer = [](in<i8, M, K> x, out<i32, M, N> y) {
    const auto w = constant<i8, N, K>(std::vector<i8>(std::size_t{3} * 64, 1));
    parallel<M, N>([&](auto m, auto n) {
      store(y, fold<K>(zeros<i32>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); }), m,
            n);
    });
  };
  state() = {.play = [&](const kernel_launch& launch) {
    const auto* w = argument_of<const std::int8_t*>(launch, 1);
    CHECK(std::vector<int>(w + 63, w + 68) == std::vector{0, 1, 1, 1, 0});
  }};
  const level_zero::module loaded(compile(layer, {M{8}, N{3}, K{64}}, xe::pvc), any_handle(), any_handle());
  loaded.launch({stand_in_level_zero::allocate(512), stand_in_level_zero::allocate(96)}, {}, any_handle());
  CHECK(state().commands == "copy | launch | ");
}

TEST_CASE("Level Zero's refusals name their causes", "[level-zero]") {
  state() = {};
  const level_zero::module product(dynamic_product(), any_handle(), any_handle());
  std::vector tensors = matrices(32);
  const auto launch_with = [&](std::int64_t rows) { product.launch(tensors, {M{rows}, N{32}, K{32}}, any_handle()); };
  const std::array<std::uint16_t, 1024> on_the_stack{};
  tensors[2] = on_the_stack.data();
  support::check_refusal("the buffer for a has 2048 bytes, and needs 2112", [&] { launch_with(33); });
  support::check_refusal("the pointer for c is not unified shared memory", [&] { launch_with(32); });
  CHECK(state().commands.empty());
  state().build_error = "unsupported SPIR-V version";
  support::check_refusal("25.27 or later\nunsupported SPIR-V version",
                         [&] { return level_zero::module(dynamic_product(), any_handle(), any_handle()); });
}
