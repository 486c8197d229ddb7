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

bool needs_loop_over_k(const std::vector<step>& steps, std::size_t number) {
  const step& last = steps[number];
  if (last.kind < step_kind::add) return last.kind >= step_kind::product;
  return needs_loop_over_k(steps, last.first) ||
         (last.kind <= step_kind::choose && needs_loop_over_k(steps, last.second));
}

void check_recipe(recipe plan, const std::string& schedule) {
  if (is_aie()) plan.dynamic_dimensions.clear();
  CHECK_NOTHROW(check_request(request_of(plan, {.schedule = schedule}), plan.sources, plan.results));
}

}  // namespace

TEST_CASE("generated programs", "[generated]") {
  const unsigned seed = GENERATE(seeds(0, 120));
  const recipe plan = generate_recipe(seed, !is_aie() && seed % 4 != 0);
  INFO("seed " << seed << ": " << plan.describe());
  check_recipe(plan, plan.uses_whole_language && seed % 5 == 0 ? "| up_to=M:40 | kernel=1 up_to=N:64,K:64" : "");
}

// A tensor core's subnormals, an operand that ptxas overwrote, a scan that took minutes to compile, and a kernel for Xe
// whose every plan spills.
TEST_CASE("generated programs that are hard on a target", "[.simt]") {
  const unsigned seed = GENERATE(400317, 407556, 407099, 400697);
  const recipe plan = generate_recipe(seed, seed % 4 != 0);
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
  std::string schedule = (is_aie() ? on_aie : is_cpu() ? on_cpu : is_hopper() ? on_hopper : on_xe).at(seed % 3);
  const recipe plan = generate_recipe(seed);
  // A loop whose result nothing uses is removed, and a schedule that names it is rightly refused.
  const auto has_loop = [](const std::vector<step>& steps) { return needs_loop_over_k(steps, steps.size() - 1); };
  if (const std::size_t start = schedule.find(",K:");
      start != std::string::npos && !has_loop(plan.first_kernel) && !has_loop(plan.second_kernel))
    schedule.erase(start, schedule.find(' ', start) - start);
  INFO("seed " << seed << ", " << schedule << ": " << plan.describe());
  check_recipe(plan, schedule);
}
