#include <pantile/kernels/stock.hpp>
#include <pantile/runtime.hpp>
#include <pantile/trace/trace.hpp>
#include <support/errors.hpp>
#include <support/harness.hpp>
#include <support/scratch.hpp>

using namespace pantile;
using namespace pantile::dims;
using support::check_refusal;

namespace {

package sample(std::string_view name) {
  return load_package(std::filesystem::path(PANTILE_TESTS_FOLDER) / "samples" / name);
}

}  // namespace

// The samples were written by the release that introduced their format version. Never make them again.
TEST_CASE("a version 1 package for Xe opens whole, and runs") {
  const package compiled = sample("version-1-xe.pantile");
  CHECK(compiled.name() == "linear");
  CHECK(compiled.target() == "xe-pvc");
  REQUIRE(compiled.arguments().size() == 4);
  CHECK(compiled.arguments()[0].shape == std::vector<std::int64_t>{dynamic, 40});
  const array x = support::random_array(element::f16, {5, 40});
  const array w = support::random_array(element::f16, {24, 40});
  const array bias = support::random_array(element::f16, {24});
  support::check_package(compiled, {x, w, bias}, {support::tabulate(5, 24, [&](auto row, auto column) {
                           double sum = bias.get(column);
                           for (int k = 0; k < 40; ++k) sum += x.get((row * 40) + k) * w.get((column * 40) + k);
                           return sum;
                         })});
}

TEST_CASE("a version 1 package for Hopper opens whole") {
  const package compiled = sample("version-1-nv.pantile");
  CHECK_THAT(compiled.code(), Catch::Contains("wgmma.mma_async") && Catch::Contains(".entry linear"));
  const detail::program& contents = compiled.detail_contents();
  REQUIRE(contents.kernels.size() == 1);
  CHECK(contents.kernels[0].tensor_maps.size() == 3);
  CHECK(contents.kernels[0].persistent);
  CHECK(detail::sized_program(contents, extents{M{100}}).buffers[0].shape == std::vector<std::int64_t>{100, 40});
}

TEST_CASE("a saved Hopper package runs on the model, at any dynamic size") {
  const support::scratch_folder folder;
  save_package(folder / "saved", compile(kernels::matmul_transposed<i8>, extents{M{dynamic}, N{19}, K{37}}, nv::sm90));
  const package compiled = load_package(folder / "saved");
  const array x = support::random_array(element::i8, {5, 37});
  const array w = support::random_array(element::i8, {19, 37});
  array y(element::i32, {5, 19});
  std::ranges::fill(y.bytes(), std::byte{0xa5});
  CHECK_THAT(run(compiled, {x, w}, {y}), Catch::EndsWith(cuda::devices().empty() ? "(a model)" : "(hardware)"));
  for (std::int64_t position = 0; position < y.size(); ++position) {
    double sum = 0;
    for (int k = 0; k < 37; ++k) sum += x.get((position / 19 * 37) + k) * w.get((position % 19 * 37) + k);
    CHECK(y.get(position) == sum);
  }
  check_refusal("holds no code for the interpreter",
                [] { detail::run_on_device(sample("version-1-nv.pantile"), {}, {}, "model"); });
}

TEST_CASE("a version 1 package keeps what a tuner measured") {
  const package compiled = sample("version-1-tuned.pantile");
  const detail::program& winner = compiled.detail_contents();
  CHECK(winner.tuning.device == "NVIDIA H100 80GB HBM3 (hardware)");
  CHECK(winner.tuning.shape == "M=512,N=512,K=512");
  REQUIRE(winner.candidates.size() == 7);
  for (const detail::program& other : winner.candidates) {
    CHECK(other.tuning.microseconds > winner.tuning.microseconds);
    CHECK_THAT(other.code, Catch::Contains("wgmma.mma_async"));
  }
}

TEST_CASE("a package survives saving, and damage is named") {
  const support::scratch_folder folder;
  const package compiled = compile(kernels::broadcast_add<f32>, extents{M{dynamic}, N{9}}, xe::bmg);
  save_package(folder / "saved", compiled);
  const std::string bytes = detail::read_file(folder / "saved");
  CHECK(detail::encode_package(load_package(folder / "saved").detail_contents()) == bytes);

  check_refusal("not a pantile package", [] { detail::decode_package(""); });
  check_refusal("format version 99", [] { detail::decode_package("pantile-package 99 0\n"); });
  check_refusal("truncated or damaged", [&] { detail::decode_package(bytes.substr(0, bytes.size() - 1)); });
  const std::string huge = R"({"extents": [{"size": 2e39}]})";
  check_refusal("2e+39 is out of range", [&] {
    detail::decode_package(fmt::format("pantile-package 1 {}\n{}", detail::checksum_of(huge), huge));
  });
  check_refusal("2e+39 is out of range",
                [] { detail::decode_trace(R"({"format": "pantile-trace", "version": 2e39})"); });
  detail::program wrong = compiled.detail_contents();
  wrong.kernels[0].buffers[0] = 7;
  check_refusal("a kernel names no buffer", [&] { detail::decode_package(detail::encode_package(wrong)); });
}

TEST_CASE("the Xe emulator launches one symbol on other buffers, which share memory") {
  const auto steps = [](in<i32, M, N> x, out<i32, M, N> y) {
    const auto step = [](auto from, auto to) {
      parallel<M, N>([&](auto m, auto n) { store(to, (load(from, m, n) * 3) + 1, m, n); });
      return to;
    };
    const auto first = step(x, temporary<i32, M, N>());
    const auto second = step(first, temporary<i32, M, N>());
    step(step(second, temporary<i32, M, N>()), y);
  };
  detail::program contents = compile(steps, extents{M{5}, N{37}}, xe::pvc).detail_contents();
  for (detail::kernel_info& kernel : contents.kernels) kernel.name = contents.kernels.front().name;
  CHECK(detail::arena_plan(contents).slots.size() == 2);
  const array x = support::random_array(element::i32, {5, 37});
  support::check_package(
      package(contents), {x},
      {support::tabulate(5, 37, [&](auto row, auto column) { return (81 * x.get((row * 37) + column)) + 40; })});
}

TEST_CASE("arguments that do not fit a package are refused") {
  const package compiled =
      compile(kernels::broadcast_add<f32>, extents{M{dynamic}, N{9}}, xe::pvc, {.argument_names = {"x", "bias", "y"}});
  const array x(element::f32, {4, 9});
  const array bias(element::f32, {9});
  const array halves(element::f16, {9});
  array y(element::f32, {4, 9});
  array taller(element::f32, {5, 9});
  check_refusal("takes 2 inputs and 1 outputs", [&] { run(compiled, {x}, {y}); });
  check_refusal("bias: it is f16, but it must be f32", [&] { run(compiled, {x, halves}, {y}); });
  check_refusal("y: its shape is 5x9, but it must be M x N with M = 4", [&] { run(compiled, {x, bias}, {taller}); });

  const detail::sized_program sizes(compiled.detail_contents(), extents{M{4}});
  const std::array<detail::device_address, 3> overlapping{1024, 4096, 1028};
  check_refusal("the output y overlaps x", [&] { check_arguments(compiled.detail_contents(), sizes, overlapping); });
  check_refusal("M is dynamic", [&] { return detail::sized_program(compiled.detail_contents(), {}); });
}
