// What a launch is given beyond dense tensors: strides, extents that follow from others, and a choice of variants.
#include <pantile/kernels/stock.hpp>
#include <pantile/pantile.hpp>
#include <support/errors.hpp>

using namespace pantile;
using namespace pantile::dims;
using kernels::H, kernels::KH, kernels::OH, kernels::W;
using support::check_refusal;

namespace {

using Pitch = dim<"Pitch">;

void doubled(in<f32, M, N> x, out<f32, M, N> y) {
  parallel<M, N>([&](auto m, auto n) { store(y, 2 * load(x, m, n), m, n); });
}

void twice_doubled(in<f32, M, N> x, out<f32, M, N> y) {
  const auto between = temporary<f32, M, N>();
  doubled(x, between);
  doubled(between, y);
}

/// The kernels that a launch would run.
std::vector<std::string> chosen(const package& compiled, const extents& sizes,
                                const std::vector<detail::device_address>& addresses = {}) {
  const detail::program& contents = compiled.detail_contents();
  std::vector<std::string> names;
  for (const std::size_t launch : detail::chosen_launches(contents, {contents, sizes}, addresses))
    names.push_back(contents.kernels[launch].name);
  return names;
}

}  // namespace

TEST_CASE("one slice of a buffer is written from another, and nothing else is touched") {
  const package compiled = compile(doubled, {M{dynamic}, N{5}}, cpu::host, {.strides = "0=Pitch,1 1=Pitch,1"});
  const cpu::module loaded{package(detail::decode_package(detail::encode_package(compiled.detail_contents())))};
  CHECK(compiled.arguments()[1].strides == std::vector<std::string>{"Pitch", "1"});
  std::vector<float> buffer(39);
  std::iota(buffer.begin(), buffer.end(), 0.0F);
  std::vector<float> expected = buffer;
  for (int index = 0; index < 39; ++index)
    expected[index] = static_cast<float>(index % 13 < 7 || index % 13 == 12 ? index : 2 * (index - 6));
  loaded.launch({&buffer[1], &buffer[7]}, {M{3}, Pitch{13}});
  CHECK(buffer == expected);

  check_refusal("overlaps", [&] { loaded.launch({&buffer[1], &buffer[5]}, {M{3}, Pitch{13}}); });
  check_refusal("overlaps", [&] { loaded.launch({&buffer[1], &buffer[10]}, {M{2}, Pitch{13}}); });
  check_refusal("with the strides 4, 1 its elements would overlap",
                [&] { loaded.launch({&buffer[1], &buffer[20]}, {M{2}, Pitch{4}}); });
  check_refusal("with the strides 0, 1 its elements would overlap",
                [&] { loaded.launch({&buffer[1], &buffer[20]}, {M{2}, Pitch{0}}); });
  check_refusal("Pitch is dynamic", [&] { loaded.launch({&buffer[1], &buffer[7]}, {M{3}}); });
  check_refusal("multiple of its elements' 4 bytes",
                [&] { loaded.launch({reinterpret_cast<char*>(buffer.data()) + 1, &buffer[7]}, {M{3}, Pitch{13}}); });
}

TEST_CASE("strides that cannot be meant are refused") {
  const auto [strides, message] = GENERATE(table<std::string, std::string>(
      {{"z=8,1", "'z' is not a tensor that kernel takes; give a position from 0, or choose from x, y"},
       {"x=8", "x needs a stride for each of M, N"},
       {"y=-8,1", "'-8' is no stride"}}));
  check_refusal(message,
                [&] { compile(doubled, {M{4}, N{5}}, cpu::host, {.argument_names = {"x", "y"}, .strides = strides}); });
}

TEST_CASE("an array cannot give two values to one element") {
  array x(element::f32, {2, 1});
  array y = x;
  x.set(1, 3);
  check_refusal("some of its elements share memory",
                [&] { run(compile(doubled, {M{2}, N{1}}, cpu::host, {.strides = "0=0,1"}), {x}, {y}); });
}

TEST_CASE("a GPU's launch picks a variant by alignment") {
  const package compiled = compile(doubled, {M{8}, N{64}}, nv::sm90, {.strides = "0=Pitch,1"});
  const std::vector<std::string> aligned{"kernel_0_v1"};
  const std::vector<std::string> other{"kernel_0_v2"};
  CHECK(chosen(compiled, Pitch{68}, {4096, 4}) == aligned);
  CHECK(chosen(compiled, Pitch{68}, {4100, 4}) == other);
  CHECK(chosen(compiled, Pitch{66}, {4096, 4}) == other);
  CHECK(chosen(compiled, Pitch{0}, {4096, 4}) == other);
  CHECK(compiled.schedules().size() == 1);
}

TEST_CASE("each kernel takes its own schedule, and a package's schedules give it again") {
  const target machine = GENERATE(as<target>(), cpu::host, xe::bmg, nv::sm90);
  const extents sizes{M{dynamic}, N{256}};
  const package compiled =
      compile(twice_doubled, sizes, machine,
              {.schedules = {{1, M{10}, "tile=M:2,N:64"}, {.kernel = 1, .schedule = "tile=N:32"}}});
  const std::vector<kernel_schedule> schedules = compiled.schedules();
  REQUIRE(schedules.size() == 3);
  CHECK(schedules[0].kernel == 0);
  CHECK(schedules[1].up_to.find("M") == 10);
  CHECK_THAT(schedules[1].schedule.text, Catch::Contains("M:2") && Catch::Contains("N:64"));
  CHECK_THAT(schedules[2].schedule.text, Catch::Contains("N:32"));
  CHECK(chosen(compiled, M{10}).back() == compiled.detail_contents().kernels[1].name);
  CHECK(chosen(compiled, M{11}).back() == compiled.detail_contents().kernels[2].name);
  CHECK(compile(twice_doubled, sizes, machine, {.schedules = schedules}).code() == compiled.code());
  check_refusal("a section for kernel 2, but those of kernel are numbered from 0 to 1",
                [&] { compile(twice_doubled, sizes, machine, {.schedule = "| kernel=2"}); });
  check_refusal("up_to needs a size for a dimension",
                [&] { compile(twice_doubled, sizes, machine, {.schedule = "| up_to=K:2"}); });
}

TEST_CASE("a target's own struct serves as a kernel's schedule") {
  const package compiled =
      compile(doubled, {M{64}, N{64}}, xe::bmg, {.schedules = {{.schedule = xe::schedule{.tile{M{4}, N{32}}}}}});
  CHECK_THAT(compiled.schedules().front().schedule.text, Catch::Contains("M:4") && Catch::Contains("N:32"));
}

TEST_CASE("a large product with dynamic rows gets variants for few of them") {
  const package compiled = compile(kernels::linear<f16>, {M{dynamic}, N{4096}, K{1024}}, nv::sm90);
  CHECK(chosen(compiled, M{1}) != chosen(compiled, M{5000}));
  CHECK(compiled.schedules().back().up_to.count == 0);
}

TEST_CASE("an extent follows from others") {
  const auto kernel = [](in<f32, H> x, in<f32, KH> taps, out<f32, OH> y) {
    derive<OH>(((H{} - KH{}) / 2) + 1);
    parallel<OH>([&](auto row) {
      store(y,
            fold_each<KH>(zeros<f32>(row),
                          [&](auto tap, auto acc) { return acc + (load(x, (2 * row) + tap) * load(taps, tap)); }),
            row);
    });
  };
  CHECK(compile(kernel, {H{10}, KH{3}}, cpu::host).arguments()[2].shape.front() == 4);
  check_refusal("OH is 5, but with H=10,KH=3 it must be 4", [&] { compile(kernel, {H{10}, KH{3}, OH{5}}, cpu::host); });
  check_refusal("OH would have no elements, with H=2,KH=3", [&] { compile(kernel, {H{2}, KH{3}}, cpu::host); });
  check_refusal("OH follows from the dynamic H, so make it dynamic",
                [&] { compile(kernel, {H{dynamic}, KH{3}, OH{5}}, cpu::host); });

  const package compiled = compile(kernel, {OH{dynamic}, H{dynamic}, KH{dynamic}}, cpu::host);
  const cpu::module loaded{package(detail::decode_package(detail::encode_package(compiled.detail_contents())))};
  const std::array<float, 6> x{1, 2, 3, 4, 5, 6};
  std::array<float, 3> y{};
  loaded.launch({x.data(), x.data(), y.data()}, {H{6}, KH{3}});
  CHECK(y == std::array<float, 3>{14, 26, 0});
  check_refusal("OH is 3, but", [&] { loaded.launch({x.data(), x.data(), y.data()}, {H{6}, KH{3}, OH{3}}); });
  check_refusal("with no elements", [&] { loaded.launch({x.data(), x.data(), y.data()}, {H{2}, KH{3}}); });
}

TEST_CASE("a formula that is not a sum over a number is refused") {
  check_refusal("may multiply only by a number", [] { (void)(H{} * W{}); });
  check_refusal("must do so before it divides", [] { (void)(H{} / 2 * 2); });
  check_refusal("may divide only by a positive number", [] { (void)(H{} / W{}); });
  check_refusal("may hold only one quotient", [] { (void)((H{} / 2) + (W{} / 2)); });
}
