// <pantile/testing.hpp>, as a user's own tests would use it.
#include <catch2/catch.hpp>
#include <pantile/kernels/norms.hpp>
#include <pantile/testing.hpp>

using namespace pantile;
using namespace pantile::dims;

namespace {

void accumulate(in<f32, M, N> x, tile<f32> scale, inout<f32, M, N> total, out<f32, M, N> copy) {
  parallel<M, N>([&](auto m, auto n) {
    store(total, load(total, m, n) + (scale * load(x, m, n)), m, n);
    store(copy, load(x, m, n), m, n);
  });
}

}  // namespace

TEST_CASE("a kernel agrees with itself at awkward sizes") {
  const package norm = compile(kernels::layer_norm<f16>, extents{M{dynamic}, N{dynamic}}, GENERATE(cpu::host, xe::bmg));
  const std::vector<extents> all = testing::awkward_sizes(norm, 4);
  CHECK(all.front().find("N") == 1);
  CHECK(all.back().find("N") != all.back().find("M"));
  for (const extents& sizes : all) {
    testing::trial trial(norm, sizes);
    trial.run();
    CHECK_THAT(trial, testing::agrees_with(kernels::layer_norm<f16>));
  }
}

TEST_CASE("a trial that differs names its first wrong element and its worst") {
  PANTILE_REQUIRE_HARDWARE(cpu::host);
  const options names{.argument_names = {"x", "scale", "total", "copy"}};
  testing::trial trial(compile(accumulate, extents{M{5}, N{9}}, cpu::host, names));
  trial.run();
  CHECK_THAT(trial, testing::agrees_with(accumulate));
  SECTION("in a number") {
    for (const auto& [position, error] : {std::pair{3, 0.01}, {20, 5.0}, {40, 1.0}})
      trial.results[0].set(position, trial.results[0].get(position) + error);
    const auto matcher = testing::agrees_with(accumulate);
    CHECK_FALSE(matcher.match(trial));
    CHECK_THAT(matcher.describe(), Catch::Contains("total[0, 3] is") &&
                                       Catch::Contains("3 of 45 elements differ; at worst total[2, 2] is"));
  }
  SECTION("in a store that was lost") {
    std::ranges::fill(trial.results[1].bytes().last(4), std::byte{0xff});
    CHECK_THAT(trial.difference_from(accumulate), Catch::StartsWith("copy[4, 8] is"));
  }
}

TEST_CASE("a target with no hardware says so") {
  CHECK(testing::missing_hardware(cpu::host).empty());
  CHECK(testing::missing_hardware(aie::npu2) == "no device that runs aie-npu2 was found");
}

TEST_CASE("a launch with an extent of zero does nothing") {
  const cpu::module loaded(compile(accumulate, extents{M{dynamic}, N{1}}, cpu::host));
  const float x = 2;
  const float scale = 3;
  float total = 1;
  float copy = 0;
  loaded.launch({nullptr, &scale, nullptr, nullptr}, M{0});
  loaded.launch({&x, &scale, &total, &copy}, M{0});
  CHECK(total == 1);
  loaded.launch({&x, &scale, &total, &copy}, M{1});
  CHECK(total == 7);
}
