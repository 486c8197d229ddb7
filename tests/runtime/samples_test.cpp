// The samples were written by the release that introduced their format version. Never make them again.
#include <pantile/runtime.hpp>
#include <support/errors.hpp>
#include <support/scratch.hpp>

using namespace pantile;

namespace {

/// Both are tests/cpu/two_layers.mlir, under the schedule isa=avx2.
package sample(int version) {
  return load_package(fmt::format("{}/samples/version-{}-cpu.pantile", PANTILE_TESTS_FOLDER, version));
}

void check_two_layers(const package& compiled) {
  constexpr std::int64_t rows = 37;
  array x(element::f32, {rows, 2});
  array y = x;
  for (std::int64_t position = 0; position < x.size(); ++position) {
    x.set(position, static_cast<double>((position * position % 41) - 20));
    y.set(position, NAN);
  }
  cpu::module(compiled).run({x}, {y});
  for (std::int64_t first = 0; first < x.size(); first += 2) {
    CHECK(y.get(first) == (-5 * x.get(first)) - (18 * x.get(first + 1)));
    CHECK(y.get(first + 1) == (12 * x.get(first)) + (19 * x.get(first + 1)));
  }
}

}  // namespace

TEST_CASE("a CPU package of each version runs, and still does after it is saved again") {
  const package compiled = sample(GENERATE(1, 2));
  check_two_layers(compiled);
  const support::scratch_folder folder;
  save_package(folder / "saved", compiled);
  check_two_layers(load_package(folder / "saved"));
}

TEST_CASE("two launches of one CPU kernel each get their own buffers") {
  detail::program contents = sample(2).detail_contents();
  contents.kernels[1].name = contents.kernels[0].name;
  check_two_layers(package(detail::decode_package(detail::encode_package(contents))));
  contents.kernels[1].buffers.pop_back();
  support::check_refusal("two launches of one kernel disagree",
                         [&] { detail::decode_package(detail::encode_package(contents)); });
}
