// The tests of docs/tutorial.md.
#include <catch2/catch.hpp>
#include <pantile/testing.hpp>

#include "kernels.hpp"

using namespace tutorial;

TEST_CASE("add_bias adds the bias to every row") {
  const package compiled = compile(add_bias, extents{M{dynamic}, N{70}}, cpu::host);
  testing::trial trial(compiled, M{9});
  trial.run();
  const array& x = trial.sources[0];
  const array& bias = trial.sources[1];
  for (int index = 0; index < 9 * 70; ++index)
    REQUIRE(trial.results[0].get(index) == static_cast<float>(x.get(index) + bias.get(index % 70)));
}

TEST_CASE("linear_relu is right at awkward sizes") {
  const target machine = GENERATE(as<target>{}, cpu::host, xe::bmg, nv::sm90);
  const package compiled = compile(linear_relu<f16>, extents{M{dynamic}, N{45}, K{71}}, machine);
  for (const extents& sizes : testing::awkward_sizes(compiled, 3)) {
    testing::trial trial(compiled, sizes);
    trial.run();
    CHECK_THAT(trial, testing::agrees_with(linear_relu<f16>));
  }
}

TEST_CASE("linear_relu follows a schedule") {
  constexpr nv::schedule wide{.tile{M{128}, N{64}, K{64}}, .warpgroups{M{2}}, .stages = 3};
  const package compiled = compile<wide>(linear_relu<f16>, extents{M{130}, N{64}, K{200}}, nv::sm90);
  CHECK_THAT(compiled.schedules().front().schedule.text, Catch::Contains("stages=3"));
  testing::trial trial(compiled);
  trial.run();
  CHECK_THAT(trial, testing::agrees_with(linear_relu<f16>));
}

TEST_CASE("attention is right in Hopper's code") {
  testing::trial trial(compile(attention<f16>, extents{B{1}, M{37}, N{75}, D{32}}, nv::sm90));
  trial.run();
  CHECK_THAT(trial, testing::agrees_with(attention<f16>));
}
