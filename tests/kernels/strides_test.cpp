// Tensors that are not dense, and kernels that have several variants.
#include <pantile/kernels/stock.hpp>

#include <catch2/catch.hpp>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::dims;
using namespace support;

namespace {

void check_product(const extents& sizes, int m, int n, int k, const options& settings) {
  const std::vector sources{random_array(element::i8, {m, k}), random_array(element::i8, {n, k})};
  const auto y = tabulate(m, n, [&](auto row, auto column) {
    double total = 0;
    for (int each = 0; each < k; ++each)
      total += sources[0].get((row * k) + each) * sources[1].get((column * k) + each);
    return total;
  });
  const detail::request job =
      request_for(kernels::matmul_transposed<i8>, is_aie() ? extents{M{m}, N{n}, K{k}} : sizes, settings);
  if (!is_aie() || settings.strides.empty()) return check_request(job, sources, {y});
  check_refusal("takes only dense tensors", [&] { detail::compile_request(job, test_target(), false); });
}

}  // namespace

TEST_CASE("a product takes strided operands and results") {
  // The two that share a stride give the narrower one rows that are padded.
  const std::string strides = GENERATE("0=384,1 1=192,1 2=96,1", "0=131,1 1=133,1 2=81,1", "0=1,M 1=2,200 2=1,70",
                                       "0=Pitch,1 2=Pitch,1", "0=A,B 1=Pitch,1 2=C,1");
  const int k = GENERATE(128, 67);
  INFO(strides);
  check_product({M{dynamic}, N{80}, K{k}}, 70, 80, k, {.strides = strides});
}

TEST_CASE("heads are taken from a buffer in which they lie side by side") {
  const auto kernel = [](in<i8, B, M, K> q, in<i8, B, N, K> k, out<i32, B, M, N> scores) {
    parallel<B, M, N>([&](auto b, auto m, auto n) {
      store(
          scores,
          fold<K>(zeros<i32>(b, m, n), [&](auto d, auto acc) { return mma(load(q, b, m, d), load(k, b, n, d), acc); }),
          b, m, n);
    });
  };
  const std::vector sources{random_array(element::i8, {3, 70, 64}), random_array(element::i8, {3, 40, 64})};
  auto y = tabulate(3 * 70, 40, [&](auto row, auto column) {
    double total = 0;
    for (int d = 0; d < 64; ++d)
      total += sources[0].get((row * 64) + d) * sources[1].get((((row / 70 * 40) + column) * 64) + d);
    return total;
  });
  y.shape = {3, 70, 40};
  if (is_aie()) return;
  check_request(request_for(kernel, {B{3}, M{70}, N{40}, K{64}}, {.strides = "0=64,576,1 1=64,Token,1 2=40,120,1"}),
                sources, {y});
}

TEST_CASE("a stride of zero repeats a row") {
  const array bias = random_array(element::f32, {45});
  const auto twice = tabulate(9, 45, [&](auto /*row*/, auto column) { return 2 * bias.get(column); });
  const auto once = tabulate(9, 45, [&](auto /*row*/, auto column) { return bias.get(column); });
  if (is_aie()) return;
  check_request(request_for(kernels::broadcast_add<f32>, {M{9}, N{45}}, {.strides = "0=0,1"}),
                {array_of(element::f32, {9, 45}, once.elements), bias}, {twice});
}

TEST_CASE("each variant of a kernel gives the same product") {
  const int m = GENERATE(1, 16, 17, 90);
  check_product({M{dynamic}, N{64}, K{64}}, m, 64, 64,
                {.schedules = {{.up_to = M{16}, .schedule = "tile=N:32"}, {.up_to = M{64}, .schedule = "tile=K:32"}}});
}
