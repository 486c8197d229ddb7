#include <pantile/simt/machine.hpp>
#include <pantile/targets/nv/hardware.hpp>
#include <pantile/targets/xe/hardware.hpp>

#include <catch2/catch.hpp>

#include <random>
#include <set>

using namespace pantile;
using namespace pantile::detail;

namespace {

layout random_layout(std::mt19937& random) {
  const int rank = 1 + static_cast<int>(random() % 3);
  layout result(rank);
  for (int count = 0; count < 5; ++count) {
    const auto along = static_cast<axis>(random() % 3);
    const int dimension = static_cast<int>(random() % (rank + 1)) - 1;
    const int size = 1 + static_cast<int>(random() % 5);
    if (along != axis::slot || dimension != replicated) result = result.repeated(along, size, dimension);
  }
  return result;
}

/// Whether `holds(subgroup, lane, slot, element)` at every place.
template <class Law>
bool everywhere(const layout& arrangement, const Law& holds) {
  bool all = true;
  for (int subgroup = 0; subgroup < arrangement.size(axis::subgroup); ++subgroup) {
    for (int lane = 0; lane < arrangement.size(axis::lane); ++lane) {
      for (int slot = 0; slot < arrangement.size(axis::slot); ++slot)
        all &= holds(subgroup, lane, slot, arrangement.at(subgroup, lane, slot));
    }
  }
  return all;
}

}  // namespace

TEST_CASE("layouts keep their laws") {
  std::mt19937 random(GENERATE(Catch::Generators::range(0, 200)));
  const layout arrangement = random_layout(random);
  INFO(to_string(arrangement));
  const auto shape = shape_of(arrangement);

  std::set<coordinates> seen;
  CHECK(everywhere(arrangement, [&](int, int, int slot, const coordinates& element) {
    seen.insert(element);
    const int subgroup = arrangement.position(axis::subgroup, element);
    const int lane = arrangement.position(axis::lane, element);
    return arrangement.position(axis::slot, element) == slot && arrangement.at(subgroup, lane, slot) == element &&
           std::equal(shape.begin(), shape.end(), element.begin(), std::greater());
  }));
  CHECK(std::ssize(seen) == std::reduce(shape.begin(), shape.end(), 1, std::multiplies()));

  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const layout reversed = arrangement.projected(arrangement.rank(), order);
  CHECK(everywhere(arrangement, [&](int subgroup, int lane, int slot, coordinates element) {
    std::reverse(element.begin(), element.begin() + arrangement.rank());
    return reversed.at(subgroup, lane, slot) == element;
  }));
  CHECK((reversed.projected(arrangement.rank(), order) == arrangement));
}

TEST_CASE("equal maps are equal layouts") {
  STATIC_REQUIRE(layout(1).repeated(axis::lane, 2, 0).repeated(axis::lane, 3, 0) ==
                 layout(1).repeated(axis::lane, 6, 0));
}

TEST_CASE("DPAS operands lie as Intel's extension says") {
  const auto by_column = [](int, int lane, int slot, const coordinates& at) { return at == coordinates{slot, lane}; };
  for (const element type : {element::f16, element::bf16}) {
    const matrix_instruction one = detail::xe::instruction(type, type);
    CHECK(std::array{one.rows(), one.columns(), one.depth()} == std::array{8, 16, 16});
    CHECK((everywhere(one.a, by_column) && everywhere(one.b, by_column) && everywhere(one.c, by_column)));
  }
  const matrix_instruction bytes = detail::xe::instruction(element::i8, element::u8);
  CHECK(bytes.depth() == 32);
  CHECK(everywhere(bytes.a, [](int, int lane, int slot, const coordinates& at) {
    return at == coordinates{slot / 2, (2 * lane) + (slot % 2)};
  }));
  CHECK(everywhere(bytes.b, by_column));
}

TEST_CASE("wgmma's accumulator and the 128-byte swizzle lie as the PTX manual says") {
  CHECK(everywhere(
      detail::nv::instruction(element::f16, element::f16).c, [](int warp, int lane, int slot, const coordinates& at) {
        return at ==
               coordinates{(16 * warp) + (lane / 4) + (slot / 2 % 2 * 8), (slot / 4 * 8) + (lane % 4 * 2) + (slot % 2)};
      }));
  const layout panel = detail::nv::shared_tile{{16, 64}, 1, 2, 128}.arrangement();
  for (int row = 0; row < 16; ++row) {
    for (int chunk = 0; chunk < 8; ++chunk)
      CHECK(panel.position(axis::address, {row, 8 * chunk}) == (64 * row) + (8 * (chunk ^ (row % 8))));
  }
}
