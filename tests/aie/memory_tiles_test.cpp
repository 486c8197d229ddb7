// What the memory tiles save of DRAM traffic, and the loops that the host walks.
#include "simulation.hpp"

using namespace aie_tests;
using Catch::Contains;

namespace {

std::vector<array> operands(element type, std::int64_t m, std::int64_t n, std::int64_t k) {
  return {random_array(type, {m, k}), random_array(type, {n, k}),
          random_array(type == element::i8 ? element::i32 : type, {n})};
}

expected_output wrapped(expected_output exact) {
  for (double& value : exact.elements) value = static_cast<i32>(static_cast<std::int64_t>(value));
  return exact;
}

}  // namespace

TEST_CASE("resident weights are fetched once, and so is their bias") {
  const std::vector sources = operands(element::i8, 256, 96, 512);
  const package compiled = compile(kernels::linear<i8>, {M{256}, N{96}, K{512}}, either_device(),
                                   {.schedule = "tile=M:16,N:24,K:32 cores=M:2,N:2"});
  const run_report report = check(compiled, sources, wrapped(linear_of(sources)));
  CHECK_THAT(compiled.code(), Contains("repeat_count = 8"));
  // x is read for each of two rounds of the columns. The bias is padded to a batch, which is at most 16 rows of x.
  constexpr std::int64_t tensors = (2 * 256 * 512) + (96 * 512) + (256 * 96 * 4);
  CHECK(report.dram_bytes > tensors);
  CHECK(report.dram_bytes <= tensors + (2 * 2 * 16 * 512));
}

TEST_CASE("batches and residence serve any order of operands, and several of them") {
  const auto kernel = [](in<bf16, M, K> x, in<bf16, N, K> w, in<bf16, N, K> v, in<bf16, K, N> u, in<f32, N> bias,
                         in<f32, M> shift, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto pair = fold<K>(zeros<f32>(m, n), [&](auto k, auto acc) {
        return mma(load(x, m, k), load(v, n, k), mma(load(x, m, k), load(w, n, k), acc));
      });
      store(y, pair + load(bias, n) + load(shift, m) + load(u, 0, n), m, n);
    });
  };
  const std::vector sources{random_array(element::bf16, {90, 250}), random_array(element::bf16, {70, 250}),
                            random_array(element::bf16, {70, 250}), random_array(element::bf16, {250, 70}),
                            random_array(element::f32, {70}),       random_array(element::f32, {90})};
  expected_output y = linear_of({sources[0], sources[1], sources[4]});
  const values second = linear_of({sources[0], sources[2]}).elements;
  for (std::int64_t index = 0; index < 90 * 70; ++index)
    y.elements[index] += second[index] + sources[5].get(index / 70) + sources[3].get(index % 70);
  const char* schedule = GENERATE("", "tile=M:8,N:16,K:16 cores=M:2,N:3", "tile=M:24,N:8,K:32 cores=N:2,M:2",
                                  "tile=M:48,N:24,K:8 cores=M:2,N:2");
  check(compile(kernel, {M{90}, N{70}, K{250}}, either_device(), {.schedule = schedule}), sources, y);
}

TEST_CASE("a large layer is balanced, and moves its operands in long runs") {
  const target device = either_device();
  const package compiled = compile(kernels::linear<i8>, {M{4096}, N{4096}, K{4096}}, device);
  const run_report report = detail::aie_model::dry_run(compiled.code(), "design").at(0);
  CHECK(report.cores == (device.name == aie::npu1.name ? 16 : 32));
  CHECK(report.least_core_work == report.most_core_work);
  CHECK(report.shortest_run >= 256);
  CHECK_THAT(compiled.code(), Contains("repeat_count"));
}

TEST_CASE("the estimate charges for short runs") {
  const auto cycles_for_each_byte = [](const char* schedule) {
    const package compiled =
        compile(kernels::broadcast_add<i32>, {M{1024}, N{1024}}, aie::npu1, {.schedule = schedule});
    const run_report report = detail::aie_model::dry_run(compiled.code(), "design").at(0);
    return static_cast<double>(report.cycles) / static_cast<double>(report.dram_bytes);
  };
  CHECK(cycles_for_each_byte("tile=M:64,N:16 cores=M:16") > 1.8 * cycles_for_each_byte("tile=M:1,N:1024 cores=M:16"));
}

TEST_CASE("one design serves any extent of a parallel dimension") {
  const package compiled = compile(kernels::linear<i8>, {M{dynamic}, N{dynamic}, K{70}}, either_device(),
                                   {.schedule = "tile=M:16,N:8 cores=M:2,N:3"});
  for (const auto& [m, n, starts] : {std::array{1, 1, 1}, std::array{32, 24, 1}, std::array{70, 25, 6}}) {
    const std::vector sources = operands(element::i8, m, n, 70);
    CHECK(check(compiled, sources, wrapped(linear_of(sources))).starts == starts);
  }
}

TEST_CASE("a store along a dynamic dimension stops at its extent") {
  using P = dim<"P">;
  const auto kernel = [](in<i32, M> x, out<i32, P> y) {
    parallel<P>([&](auto p) { store(y, full<i32>(7, p), p); });
    parallel<M>([&](auto m) { store(y, load(x, m), (2 * m) + 1); });
  };
  const array x = random_array(element::i32, {21});
  expected_output y{{100}, values(100, 7)};
  for (std::int64_t index = 0; index < x.size(); ++index) y.elements[(2 * index) + 1] = x.get(index);
  check(compile(kernel, {M{dynamic}, P{100}}, aie::npu1, {.schedule = "tile=M:4"}), {x}, y);
}

TEST_CASE("a kernel that would outlast the driver's watchdog is started several times") {
  const package compiled = compile(kernels::matmul<f32>, {M{4096}, N{4096}, K{4096}}, aie::npu2);
  CHECK_THAT(compiled.code(), Contains("start it for"));
  // 2 s at the slowest clock.
  CHECK(detail::aie_model::dry_run(compiled.code(), "design").at(0).cycles < 1'600'000'000 / 2);
}
