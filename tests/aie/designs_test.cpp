// What the AIE back end makes of kernels, run on the simulator. tests/kernels covers the language at large.
#include <pantile/trace/aie_pictures.hpp>

#include "simulation.hpp"

using namespace aie_tests;
using Catch::Contains;

namespace {

using P = dim<"P">;

int cores_of(const target& device) { return device.name == aie::npu1.name ? 16 : 32; }

}  // namespace

TEST_CASE("bf16 times a transposed matrix uses the shuffle t16_4x8") {
  const std::vector sources{random_array(element::bf16, {128, 512}), random_array(element::bf16, {256, 512})};
  const package compiled = compile(kernels::matmul_transposed<bf16>, {M{128}, N{256}, K{512}}, either_device());
  check(compiled, sources, linear_of(sources));
  CHECK(count_of(compiled.code(), "aievec.shuffle") > 0);
  CHECK(count_of(compiled.code(), "aievec.shuffle") == count_of(compiled.code(), "[t16_4x8]"));
  CHECK(count_of(compiled.code(), "vector.transpose") + count_of(compiled.code(), "vector.shuffle") == 0);
}

TEST_CASE("linear at 512 cubed runs on every core") {
  const target device = either_device();
  const std::vector sources{random_array(element::bf16, {512, 512}), random_array(element::bf16, {512, 512}),
                            random_array(element::bf16, {512})};
  static const std::pair known{sources, linear_of(sources)};
  const run_report report =
      check(compile(kernels::linear<bf16>, {M{512}, N{512}, K{512}}, device), known.first, known.second);
  CHECK(report.cores == cores_of(device));
  CHECK(report.multiply_adds == 512 * 512 * 512);
  CHECK_FALSE(report.uses_bfp16);
}

TEST_CASE("depthwise convolution accumulates in its output's object") {
  using namespace kernels;
  const std::vector sources{random_array(element::i32, {1, 14, 14, 64}), random_array(element::i32, {3, 3, 64})};
  expected_output y = tabulate(144, 64, [&](auto pixel, auto c) {
    std::uint32_t total = 0;
    for (int tap = 0; tap < 9; ++tap) {
      const auto x =
          static_cast<i32>(sources[0].get((((((pixel / 12) + (tap / 3)) * 14) + (pixel % 12) + (tap % 3)) * 64) + c));
      total += static_cast<std::uint32_t>(x) * static_cast<i32>(sources[1].get((tap * 64) + c));
    }
    return static_cast<i32>(total);
  });
  y.shape = {1, 12, 12, 64};
  const package compiled = compile(depthwise_conv<i32>, {B{1}, H{14}, W{14}, C{64}, KH{3}, KW{3}, OH{12}, OW{12}},
                                   either_device(), {.schedule = GENERATE("", "tile=OH:3,OW:12,C:16 cores=OH:4,C:4")});
  CHECK(check(compiled, sources, y).cores >= 4);
  CHECK(count_of(compiled.code(), "aie.buffer") == 0);
  CHECK_THAT(compiled.code(), Contains("vector<16xi32>"));
}

TEMPLATE_TEST_CASE("a strided and dilated depthwise convolution with its channels first", "", f16, bf16, f32, i8, u8,
                   i16) {
  using namespace kernels;
  using T = TestType;
  const auto kernel = [](in<T, C, H, W> x, in<T, C, KH, KW> filter, out<wide<T>, C, OH, OW> y) {
    parallel<C, OH, OW>([&](auto c, auto row, auto column) {
      const auto total = fold_each<KH>(zeros<wide<T>>(c, row, column), [&](auto down, auto above) {
        return fold_each<KW>(above, [&](auto across, auto acc) {
          return acc +
                 cast<wide<T>>(load(x, c, row + 2 * down - 2, 3 * column - across + 1)) * load(filter, c, down, across);
        });
      });
      store(y, total, c, row, column);
    });
  };
  const std::vector sources{random_array(element_of<T>, {5, 9, 20}), random_array(element_of<T>, {5, 2, 2})};
  expected_output y = tabulate(5, 9 * 7, [&](auto c, auto pixel) {
    double total = 0;
    for (int tap = 0; tap < 4; ++tap) {
      const std::int64_t h = (pixel / 7) + (2 * (tap / 2)) - 2;
      const std::int64_t w = (3 * (pixel % 7)) - (tap % 2) + 1;
      if (h >= 0) total += sources[0].get((((c * 9) + h) * 20) + w) * sources[1].get((c * 4) + tap);
    }
    return floating_element<T> ? total : static_cast<i32>(static_cast<std::int64_t>(total));
  });
  y.shape = {5, 9, 7};
  const char* schedule = GENERATE("", "tile=C:2,OH:4,OW:3 cores=OH:3,OW:2");
  check(compile(kernel, {C{5}, H{9}, W{20}, KH{2}, KW{2}, OH{9}, OW{7}}, aie::npu1, {.schedule = schedule}), sources,
        y);
}

TEST_CASE("a bias, a residual and a scale share a core's two input channels") {
  const auto kernel = [](in<i8, M, K> x, in<i8, N, K> w, in<i32, N> bias, in<i16, M, N> residual, in<u8, M> scale,
                         out<i32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto total = fold<K>(broadcast(load(bias, n) / 4, m, n),
                                 [&](auto k, auto acc) { return mma(load(x, m, k), load(w, n, k), acc); });
      store(y, total + cast<i32>(load(residual, m, n)) * cast<i32>(load(scale, m)), m, n);
    });
  };
  const std::vector sources{random_array(element::i8, {150, 70}), random_array(element::i8, {130, 70}),
                            random_array(element::i32, {130}), random_array(element::i16, {150, 130}),
                            random_array(element::u8, {150})};
  expected_output y = linear_of({sources[0], sources[1]});
  for (std::int64_t index = 0; index < 150 * 130; ++index)
    y.elements[index] +=
        std::trunc(sources[2].get(index % 130) / 4) + (sources[3].get(index) * sources[4].get(index / 130));
  const char* schedule =
      GENERATE("", "tile=M:16,N:32,K:8 cores=M:4,N:2", "tile=M:32,N:16,K:24 cores=N:3,M:4", "tile=M:16,N:48 cores=M:6");
  check(compile(kernel, {M{150}, N{130}, K{70}}, either_device(), {.schedule = schedule}), sources, y);
}

TEMPLATE_TEST_CASE("a transposed block that has no shuffle of its own is cut into blocks that have", "", i8, u8, i16) {
  using T = TestType;
  const auto kernel = [](in<T, K, M> x, in<T, N, K> w, out<i32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      store(y, fold<K>(zeros<i32>(m, n), [&](auto k, auto acc) { return mma(load(x, k, m), load(w, n, k), acc); }), m,
            n);
    });
  };
  const std::vector sources{random_array(element_of<T>, {50, 41}), random_array(element_of<T>, {37, 41})};
  const auto flipped = tabulate(41, 50, [&](auto k, auto m) { return sources[0].get((m * 41) + k); });
  expected_output y = linear_of(sources);
  for (double& value : y.elements) value = static_cast<i32>(static_cast<std::int64_t>(value));
  const package compiled = compile(kernel, {M{50}, N{37}, K{41}}, either_device(), {.schedule = "tile=M:32,N:32,K:24"});
  check(compiled, {array_of(element_of<T>, flipped.shape, flipped.elements), sources[1]}, y);
  CHECK_THAT(compiled.code(), Contains(sizeof(T) == 1 ? "[t8_8x8]" : "[t16_2x16]") && !Contains("from_elements"));
}

TEST_CASE("an output too large for the core leaves in bands") {
  const std::vector sources{random_array(element::bf16, {300, 40}), random_array(element::bf16, {100, 40}),
                            random_array(element::bf16, {100})};
  const package compiled = compile(kernels::linear<bf16>, {M{300}, N{100}, K{40}}, aie::npu1,
                                   {.schedule = "tile=M:128,N:64,K:32 cores=M:2,N:2"});
  check(compiled, sources, linear_of(sources));
  CHECK_THAT(compiled.code(), !Contains("(Produce, 1) : memref<8192xbf16>"));
}

TEST_CASE("a product whose operand is the result of another") {
  const auto kernel = [](in<i8, M, K> x, in<i8, N, K> w, in<i8, P, N> v, out<i32, M, P> y) {
    parallel<M, P>([&](auto m, auto p) {
      const auto total = fold<N>(zeros<i32>(m, p), [&](auto n, auto acc) {
        const auto hidden =
            fold<K>(zeros<i32>(m, n), [&](auto k, auto dot) { return mma(load(x, m, k), load(w, n, k), dot); });
        return mma(cast<i8>(hidden + 1), load(v, p, n), acc);
      });
      store(y, total, m, p);
    });
  };
  const std::vector sources{random_array(element::i8, {70, 50}), random_array(element::i8, {45, 50}),
                            random_array(element::i8, {37, 45})};
  expected_output hidden = linear_of({sources[0], sources[1]});
  for (double& value : hidden.elements) value = static_cast<i8>(static_cast<i32>(value) + 1);
  check(compile(kernel, {M{70}, N{45}, K{50}, P{37}}, either_device(),
                {.schedule = GENERATE("", "tile=M:16,N:16,K:16,P:16")}),
        sources, linear_of({array_of(element::i8, hidden.shape, hidden.elements), sources[2]}));
}

TEST_CASE("tiles that a loop carries may swap, and a reshaping store may overhang") {
  const auto kernel = [](in<i16, M, N> x, out<i16, P> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto pair = fold_each<K>(std::tuple{load(x, m, n), full<i16>(1, m, n)},
                                     [](auto /*k*/, auto a, auto b) { return std::tuple{b, a + b}; });
      store(y, std::get<1>(pair), 7 * m + n);
    });
  };
  const array x = random_array(element::i16, {9, 7});
  expected_output y{{63}, values_of(x)};
  for (double& value : y.elements) value = static_cast<i16>((3 * static_cast<int>(value)) + 5);
  check(compile(kernel, {M{9}, N{7}, K{4}, P{63}}, aie::npu1,
                {.schedule = GENERATE("", "tile=M:2,N:3", "tile=M:4,N:16")}),
        {x}, y);
}

TEST_CASE("a loop may carry booleans") {
  const auto kernel = [](in<i8, K, N> x, out<i8, N> y) {
    parallel<N>([&](auto n) {
      const auto any = fold_each<K>(zeros<i8>(n) > 0, [&](auto k, auto found) { return found || load(x, k, n) > 90; });
      store(y, cast<i8>(any), n);
    });
  };
  const array x = random_array(element::i8, {5, 70});
  expected_output y{{70}, values(70)};
  for (std::int64_t index = 0; index < x.size(); ++index)
    y.elements[index % 70] = y.elements[index % 70] == 1 || x.get(index) > 90;
  check(compile(kernel, {K{5}, N{70}}, aie::npu1, {.schedule = GENERATE("tile=N:32", "tile=N:5")}), {x}, y);
}

TEST_CASE("transfers beyond the shim's size, stride and repeat fields are split") {
  const auto kernel = [](in<i32, M, N> x, out<i32, P, K> y) {
    parallel<P, K>([&](auto p, auto k) { store(y, load(x, 1 - p, 2 * k) + 1, p, k); });
  };
  const auto [width, count, schedule] =
      GENERATE(table<int, int, const char*>({{1'050'000, 64, "tile=P:2,K:16 cores=K:2"},
                                             {9000, 4124, "tile=P:2,K:1031 cores=K:2"},
                                             {9000, 4124, "tile=P:2,K:2 cores=K:8"}}));
  array x(element::i32, {2, width});
  const array signs = random_array(element::i16, {2, 9000});
  for (std::int64_t index = 0; index < signs.size(); ++index)
    x.set((index / 9000 * width) + (index % 9000), signs.get(index));
  const auto y =
      tabulate(2, count, [&, width = width](auto p, auto k) { return x.get(((1 - p) * width) + (2 * k)) + 1; });
  check(compile(kernel, {M{2}, N{width}, P{2}, K{count}}, aie::npu1, {.schedule = schedule}), {x}, y);
}

TEST_CASE("bfp16 is opt-in, close, and not exact") {
  constexpr aie::schedule fast{.bfp16 = true};
  const std::vector sources{random_array(element::bf16, {70, 200}), random_array(element::bf16, {90, 200})};
  const package compiled = compile<fast>(kernels::matmul_transposed<bf16>, {M{70}, N{90}, K{200}}, aie::npu2);
  array y(element::f32, {70, 90});
  CHECK(detail::aie_model::simulate(compiled, {sources[0], sources[1]}, {y}, "").at(0).uses_bfp16);
  // The instruction reads such weights as they are.
  CHECK(count_of(compiled.code(), "aievec.shuffle") == 0);
  const values exact = linear_of(sources).elements;
  double error = 0;
  for (std::int64_t index = 0; index < y.size(); ++index) error += std::pow(y.get(index) - exact[index], 2);
  const double relative = std::sqrt(error / std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0));
  CHECK(relative > 1e-3);
  CHECK(relative < 2e-2);
  CHECK_THROWS_WITH(compile<fast>(kernels::matmul<bf16>, {M{8}, N{8}, K{8}}, aie::npu1),
                    Contains("only aie-npu2 has bfp16"));
}

TEST_CASE("the older acquire is printed on request, and runs") {
  const std::vector sources{random_array(element::i16, {20, 33}), random_array(element::i16, {40, 33})};
  const package compiled =
      compile(kernels::matmul_transposed<i16>, {M{20}, N{40}, K{33}}, aie::npu1, {.schedule = "older_acquire=1"});
  expected_output y = linear_of(sources);
  for (double& value : y.elements) value = static_cast<i32>(static_cast<std::int64_t>(value));
  check(compiled, sources, y);
  CHECK(count_of(compiled.code(), "aie.objectfifo.subview.access") ==
        count_of(compiled.code(), "aie.objectfifo.acquire"));
}

TEST_CASE("equal kernels share one design, and each launch has its own tensors") {
  const auto kernel = [](in<i32, M, N> x, in<i32, N> first, in<i32, N> second, out<i32, M, N> y) {
    const auto layer = [](auto from, auto bias, auto to) {
      parallel<M, N>([&](auto m, auto n) { store(to, (load(from, m, n) * 3) + load(bias, n), m, n); });
    };
    const auto hidden = temporary<i32, M, N>();
    layer(x, first, hidden);
    layer(hidden, second, y);
  };
  const std::vector sources{random_array(element::i32, {19, 45}), random_array(element::i32, {45}),
                            random_array(element::i32, {45})};
  const package compiled = compile(kernel, {M{19}, N{45}}, either_device());
  CHECK(count_of(compiled.code(), "aie.device(") == 1);
  CHECK(compiled.detail_contents().kernels.size() == 2);
  const values x = values_of(sources[0]);
  check(compiled, sources, tabulate(19, 45, [&](auto m, auto n) -> double {
          const double exact = (((x[(m * 45) + n] * 3) + sources[1].get(n)) * 3) + sources[2].get(n);
          return static_cast<i32>(static_cast<std::int64_t>(exact));
        }));
}

TEST_CASE("a trace has each pass, the array, its patterns and a timeline") {
  const std::string path = std::filesystem::temp_directory_path() / fmt::format("pantile-aie-{}.trace", ::getpid());
  const std::vector sources{random_array(element::bf16, {64, 64}), random_array(element::bf16, {64, 64})};
  const options settings{.schedule = "tile=M:32,N:32,K:32 cores=M:2,N:2", .trace = path};
  simulate(compile(kernels::matmul_transposed<bf16>, {M{64}, N{64}, K{64}}, aie::npu1, settings), sources,
           linear_of(sources), path);
  const std::vector<detail::traced_pass> passes = detail::read_trace(path).passes;
  std::filesystem::remove(path);
  std::string names;
  for (const detail::traced_pass& pass : passes) names += pass.name + " ";
  REQUIRE(names ==
          "build-kernel-ir merge-kernels plan check-tiling build-tile-ir aie-simplify aie-pack aie-vectorise "
          "aie-select-instructions aie-legalise cse aie-distribute aie-form-fifos aie-write-sequence "
          "aie-older-acquires emit-aie "
          "simulate ");
  const detail::traced_pass& design = passes.rbegin()[1];
  CHECK(detail::picture_in<detail::array_picture>(design).value().tiles.size() == 8);
  CHECK(detail::picture_in<detail::dma_picture>(design).value().patterns.size() == 12);
  CHECK_FALSE(detail::picture_in<detail::timeline_picture>(passes.back()).value().tracks.back().spans.empty());
}
