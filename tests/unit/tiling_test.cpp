// A kernel whose result would depend on its tiles is refused at the user's line, unless it is right as it stands.
#include <pantile/check.hpp>
#include <pantile/pantile.hpp>
#include <support/errors.hpp>

using namespace pantile;
using namespace pantile::dims;
using support::check_refusal;

namespace {

std::string at_line(int line) { return fmt::format("tiling_test.cpp:{}: ", line); }

constexpr int softmax_line = __LINE__ + 5;
void one_pass_softmax(in<f32, M, N> x, out<f32, M, N> y) {
  parallel<M>([&](auto m) {
    sequential<N>([&](auto n) {
      auto values = load(x, m, n);
      auto powers = exp(values - max<N>(values));
      store(y, powers / sum<N>(powers), m, n);
    });
  });
}

constexpr int bias_line = __LINE__ + 3;
void bias_in_fold(in<bf16, M, K> a, in<bf16, K, N> b, in<bf16, N> bias, out<f32, M, N> y) {
  parallel<M, N>([&](auto m, auto n) {
    auto total = fold<K>(zeros<f32>(m, n),
                         [&](auto k, auto acc) { return mma(load(a, m, k), load(b, k, n), acc) + load(bias, n); });
    store(y, total, m, n);
  });
}

constexpr int dropped_line = __LINE__ + 3;
void dropped_carry(in<f32, M, N> x, out<f32, M> y) {
  parallel<M>([&](auto m) {
    auto total = fold<N>(zeros<f32>(m), [&](auto n, auto /*acc*/) { return sum<N>(load(x, m, n)); });
    store(y, total, m);
  });
}

}  // namespace

TEST_CASE("a loop that is right only in one tile") {
  const target machine = GENERATE(as<target>(), cpu::host, xe::pvc, nv::sm90, aie::npu2);
  const std::string depends = "the result would depend on the tile size along ";
  const options rows{.schedule = "tile=N:128"};
  const options depth{.schedule = "tile=K:64"};
  check_refusal(at_line(softmax_line) + depends + "N, which is 128: inside sequential<N>",
                [&] { compile(one_pass_softmax, extents{M{8}, N{300}}, machine, rows); });
  check_refusal(at_line(bias_line) + depends + "K, which is 64: the body of a fold<K> here does something once",
                [&] { compile(bias_in_fold, extents{M{64}, N{64}, K{256}}, machine, depth); });
  check_refusal(at_line(dropped_line) + depends + "N, which is 128: this fold<N> drops the tile that it carries",
                [&] { compile(dropped_carry, extents{M{8}, N{129}}, machine, rows); });
}

TEST_CASE("such a loop is accepted where one tile holds its dimension") {
  const target machine = GENERATE(as<target>(), cpu::host, xe::pvc, nv::sm90);
  const check_report report = check(one_pass_softmax, extents{M{8}, N{100}}, machine, {.schedule = "tile=N:128"});
  INFO(to_string(report));
  CHECK(report.first_wrong() == nullptr);
  CHECK(std::ranges::count(report.passes, verdict::right, &pass_verdict::result) > 0);
}

TEST_CASE("two tiles may not store to one element") {
  const auto scatter = [](in<f32, M, N> x, out<f32, K> y) {
    parallel<M, N>([&](auto m, auto n) { store(y, load(x, m, n), m + n); });
  };
  check_refusal(at_line(__LINE__ - 2) + "element [",
                [&] { compile(scatter, extents{M{40}, N{50}, K{89}}, cpu::host); });
  const auto flatten = [](in<f32, M, N> x, out<f32, K> y) {
    parallel<M, N>([&](auto m, auto n) { store(y, load(x, m, n), (50 * m) + n); });
  };
  CHECK_NOTHROW(compile(flatten, extents{M{40}, N{50}, K{2000}}, cpu::host));
  check_refusal("is stored both at", [&] { compile(flatten, extents{M{40}, N{51}, K{2040}}, cpu::host); });
}

TEST_CASE("rename needs equal sizes") {
  const auto kernel = [](in<f32, M> x, out<f32, N> y) {
    parallel<N>([&](auto n) { store(y, load(rename<M, N>(x), n), n); });
  };
  check_refusal(at_line(__LINE__ - 2) + "rename<M, N> needs equal sizes, and M is 8 but N is 9",
                [&] { compile(kernel, extents{M{8}, N{9}}, cpu::host); });
  CHECK_NOTHROW(compile(kernel, extents{M{8}, N{8}}, cpu::host));
}
