#include "sweep.hpp"

#include <catch2/catch.hpp>
#include <pantile/kernels/stock.hpp>

using namespace pantile;
using namespace pantile::dims;
using namespace support;

TEST_CASE("a sweep of shapes, types, transpositions and epilogues", "[device]") {
  // The two Xe devices differ only in their default tiles, so each takes its own half.
  const unsigned first = test_target().name == xe::bmg.name ? 108 : 0;
  const sweep::problem problem = sweep::make_problem(first + GENERATE(Catch::Generators::range(0, 108)));
  INFO(problem.description);
  check_request(problem.job, problem.sources, {problem.expected});
}

TEST_CASE("f32 is exact unless tf32 is asked for", "[device]") {
  const bool tf32 = GENERATE(false, true);
  // Tile IR is exact either way.
  if (tf32 && checks_passes()) return;
  // tf32 drops the last bit of this, however the hardware rounds.
  const array a = array_of(element::f32, {1, 2}, {1 + 0x1p-12, -1});
  const array b = array_of(element::f32, {2, 1}, {1, 1});
  check_kernel(kernels::matmul<f32>, {M{1}, N{1}, K{2}}, {a, b}, {{{1, 1}, {tf32 ? 0 : 0x1p-12}}},
               tf32 ? "tf32=1" : "");
}
