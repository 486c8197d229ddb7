// Programs from the seeded generator, on the test target. PANTILE_TEST_SEEDS=FIRST,COUNT picks other seeds.
#include <catch2/catch.hpp>

#include "support/generated_kernel.hpp"

using namespace support;

namespace {

Catch::Generators::GeneratorWrapper<unsigned> seeds(unsigned first, unsigned count) {
  const char* text = std::getenv("PANTILE_TEST_SEEDS");
  if (const auto parts = pantile::detail::split(text == nullptr ? "" : text, ","); parts.size() == 2) {
    first = pantile::detail::parse_integer(parts[0]).value_or(first);
    count = pantile::detail::parse_integer(parts[1]).value_or(count);
  }
  return Catch::Generators::range(first, first + count);
}

void check_recipe(recipe plan, const std::string& schedule) {
  if (is_aie()) plan.dynamic_dimensions.clear();
  CHECK_NOTHROW(check_request(request_of(plan, {.schedule = schedule}), plan.sources, plan.results));
}

}  // namespace

TEST_CASE("generated programs", "[generated]") {
  const unsigned seed = GENERATE(seeds(0, 120));
  const recipe plan = generate_recipe(seed);
  INFO("seed " << seed << ": " << plan.describe());
  check_recipe(plan, "");
}

// Small problems get small workgroups by default, which would leave most exchanges between subgroups untested.
TEST_CASE("generated programs under given schedules", "[generated]") {
  const unsigned seed = GENERATE(seeds(1000, 60));
  const std::array on_xe{"tile=M:32,N:64 subgroups=M:2,N:2", "tile=M:48,N:48 subgroups=N:3,M:2 prefetch=1",
                         "tile=M:16,N:128 subgroups=N:4"};
  const std::array on_hopper{"tile=M:128,N:32 warpgroups=M:2", "tile=M:64,N:64 warpgroups=N:2 stages=2",
                             "tile=M:128,N:64 warpgroups=M:2,N:2"};
  const std::array on_cpu{"tile=M:13,N:20,K:6", "tile=M:24,N:32,K:32 isa=avx2", "isa=avx2"};
  const std::array on_aie{"tile=M:16,N:32 cores=M:2,N:2", "tile=M:32,N:16 cores=N:3,M:2", "tile=M:16,N:16 cores=M:4"};
  const std::string schedule = (is_aie() ? on_aie : is_cpu() ? on_cpu : is_hopper() ? on_hopper : on_xe).at(seed % 3);
  const recipe plan = generate_recipe(seed);
  INFO("seed " << seed << ", " << schedule << ": " << plan.describe());
  check_recipe(plan, schedule);
}
