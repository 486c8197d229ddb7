// Each way of multiplying, in each instruction set that has a way of its own. What the host lacks runs in the
// interpreter. The inputs are small whole numbers, so every sum is exact.
#include <catch2/catch.hpp>
#include <common/arrays.hpp>
#include <pantile/check.hpp>
#include <pantile/kernels/stock.hpp>
#include <pantile/targets/cpu.hpp>

#include <random>

#include "support/harness.hpp"

using namespace pantile;
using namespace pantile::kernels;
using namespace support;

namespace {

using Groups = dim<"Groups">;

values whole_numbers(std::size_t count, int least, int most) {
  static std::mt19937 random(Catch::rngSeed());
  values result(count);
  for (double& each : result) each = std::uniform_int_distribution(least, most)(random);
  return result;
}

template <class T>
std::vector<T> converted(const values& numbers) {
  return {numbers.begin(), numbers.end()};
}

template <class Term>
double sum_over(std::int64_t count, const Term& term) {
  double sum = 0;
  for (std::int64_t index = 0; index < count; ++index) sum += term(index);
  return sum;
}

/// `marks` are words of the lowered IR which show that the way under test was taken.
void check_lowering(detail::request job, const std::vector<std::string>& marks, const std::vector<array>& sources,
                    const expected_output& expected) {
  INFO(job.schedule);
  const auto compile = [](const detail::request& given) { return detail::compile_request(given, cpu::host, false); };
  if (host_has(*detail::cpu::listed_instruction_sets(job.schedule).front()) ||
      std::getenv("PANTILE_TEST_EXPORT") != nullptr) {
    check_package(package(compile(job)), sources, {expected});
  } else {
    const detail::check_job checking{
        .supply = [&](const package& /*unfinished*/, extents& /*sizes*/) { return sources; },
        .check_reference =
            [&](const package& /*unfinished*/, const extents& /*sizes*/, const std::vector<array>& /*sources*/,
                const std::vector<array>& results) {
              const std::string fault = fault_in(results.at(0), expected);
              return pass_verdict{"", fault.empty() ? verdict::right : verdict::wrong, fault};
            },
        .seconds = 600,
        .only_pass = "expand-math"};
    const check_report report = detail::check_compilation(job, checking, compile);
    INFO(to_string(report));
    CHECK(std::ranges::find(report.passes, checking.only_pass, &pass_verdict::pass)->result == verdict::right);
  }
  job.stop_after = "cpu-lower-tiles";
  const std::string code = compile(job).code;
  for (const std::string& mark : marks) {
    INFO(mark);
    CHECK(code.find(mark) != std::string::npos);
  }
}

/// Two constants, one of each orientation, in several blocks along both of their axes.
template <class T>
void check_constants(element type, const std::string& isa, const std::string& instruction) {
  constexpr std::int64_t rows = 19;
  constexpr std::int64_t columns = 83;
  constexpr std::int64_t depth = 135;
  const values x = whole_numbers(rows * depth, -9, 9);
  const values first = whole_numbers(columns * depth, -9, 9);
  const values second = whole_numbers(depth * columns, -9, 9);
  const auto kernel = [&](in<T, M, K> a, out<wide<T>, M, N> y) {
    const auto u = constant<T, N, K>(converted<T>(first));
    const auto v = constant<T, K, N>(converted<T>(second));
    parallel<M, N>([&](auto m, auto n) {
      const std::tuple start{zeros<wide<T>>(m, n), full<wide<T>>(3, m, n)};
      const auto [one, other] = fold<K>(start, [&](auto k, auto p, auto q) {
        return std::tuple{mma(load(a, m, k), load(u, n, k), p), mma(load(a, m, k), load(v, k, n), q)};
      });
      store(y, one - (other * 2), m, n);
    });
  };
  const auto expected = tabulate(rows, columns, [&](auto m, auto n) {
    return sum_over(depth,
                    [&](auto k) { return x[m * depth + k] * (first[n * depth + k] - 2 * second[k * columns + n]); }) -
           6;
  });
  check_lowering(request_for(kernel, {M{rows}, N{columns}, K{depth}}, {.schedule = "tile=N:64,K:64 isa=" + isa}),
                 {"pantile_pack_", instruction}, {array_of(type, {rows, depth}, x)}, expected);
}

template <class Left, class Right>
void check_transposed_left(element left, element right, const std::string& instruction) {
  const auto kernel = [](in<Left, K, M> a, in<Right, K, N> b, out<wide<Left>, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto step = [&](auto k, auto acc) { return mma(load(a, k, m), load(b, k, n), acc); };
      store(y, fold<K>(zeros<wide<Left>>(m, n), step), m, n);
    });
  };
  const auto numbers = [](element type, std::size_t count) {
    return type == element::u8 ? whole_numbers(count, 0, 255) : whole_numbers(count, -128, 127);
  };
  const values a = numbers(left, 71 * 37);
  const values b = numbers(right, 71 * 21);
  const auto expected = tabulate(
      37, 21, [&](auto m, auto n) { return sum_over(71, [&](auto k) { return a[k * 37 + m] * b[k * 21 + n]; }); });
  check_lowering(request_for(kernel, {M{37}, N{21}, K{71}}, {.schedule = "isa=amx"}), {instruction},
                 {array_of(left, {71, 37}, a), array_of(right, {71, 21}, b)}, expected);
}

/// A stride of 2, and one pixel of padding.
template <class T>
void check_convolution(element type, const std::string& schedule) {
  const auto kernel = [](in<T, B, H, W, C> x, in<T, KH, KW, C, N> filter, out<f32, B, OH, OW, N> y) {
    parallel<B, OH, OW, N>([&](auto b, auto row, auto column, auto n) {
      const auto total = fold_each<KH>(zeros<f32>(b, row, column, n), [&](auto down, auto above) {
        return fold_each<KW>(above, [&](auto across, auto before) {
          return fold<C>(before, [&](auto c, auto acc) {
            return mma(load(x, b, (row * 2) + down - 1, (column * 2) + across - 1, c), load(filter, down, across, c, n),
                       acc);
          });
        });
      });
      store(y, total, b, row, column, n);
    });
  };
  const values x = whole_numbers(2 * 5 * 7 * 32, -9, 9);
  const values filter = whole_numbers(3 * 2 * 32 * 19, -9, 9);
  expected_output expected = tabulate(2 * 3 * 4, 19, [&](auto pixel, auto n) {
    return sum_over(3 * 2 * 32, [&](auto k) {
      const std::int64_t row = (pixel / 4 % 3 * 2) + (k / 64) - 1;
      const std::int64_t column = (pixel % 4 * 2) + (k / 32 % 2) - 1;
      const bool is_inside = row >= 0 && row < 5 && column >= 0 && column < 7;
      return is_inside ? x[((pixel / 12 * 5 + row) * 7 + column) * 32 + k % 32] * filter[k * 19 + n] : 0;
    });
  });
  expected.shape = {2, 3, 4, 19};
  const extents sizes{B{2}, H{5}, W{7}, C{32}, KH{3}, KW{2}, N{19}, OH{3}, OW{4}};
  check_lowering(request_for(kernel, sizes, {.schedule = schedule}), {"B_OH_OW = 24", "KH_KW_C = 192"},
                 {array_of(type, {2, 5, 7, 32}, x), array_of(type, {3, 2, 32, 19}, filter)}, expected);
}

/// Scales of up to 255 make products that bf16 must round.
template <class Weight, int Group>
void check_nibbles(std::int64_t rows, const std::string& isa, const std::string& instruction) {
  constexpr std::int64_t columns = 21;
  constexpr std::int64_t depth = 384;
  const auto kernel = [](in<bf16, M, K> x, in<Weight, N, K> w, in<bf16, N, Groups> scales, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto step = [&](auto k, auto acc) {
        return mma(load(x, m, k), (cast<bf16>(load(w, n, k)) - 3) * load(scales, n, k / Group), acc);
      };
      store(y, fold<K>(zeros<f32>(m, n), step), m, n);
    });
  };
  const values x = whole_numbers(rows * depth, -9, 9);
  const values bytes = whole_numbers(columns * depth / 2, 0, 255);
  const values scales = whole_numbers(columns * depth / Group, -255, 255);
  const auto expected = tabulate(rows, columns, [&](auto m, auto n) {
    return sum_over(depth, [&](auto k) {
      int weight = static_cast<int>(bytes[(n * depth + k) / 2]) / (k % 2 == 0 ? 1 : 16) % 16;
      if (std::same_as<Weight, i4> && weight > 7) weight -= 16;
      return x[m * depth + k] * static_cast<float>(bf16((weight - 3) * scales[(n * depth + k) / Group]));
    });
  });
  const extents sizes{M{rows}, N{columns}, K{depth}, Groups{depth / Group}};
  check_lowering(request_for(kernel, sizes, {.schedule = "isa=" + isa}), {instruction},
                 {array_of(element::bf16, {rows, depth}, x), array_of(element::u8, {columns, depth / 2}, bytes),
                  array_of(element::bf16, {columns, depth / Group}, scales)},
                 expected);
}

}  // namespace

TEST_CASE("constant weights are packed once, for each instruction") {
  check_constants<f32>(element::f32, "avx2", "vector.fma");
  check_constants<f32>(element::f32, "avx512", "vector.fma");
  check_constants<bf16>(element::bf16, "avx512_bf16", "dpbf16ps.512");
  check_constants<bf16>(element::bf16, "amx", "tdpbf16ps");
  check_constants<i8>(element::i8, "avx512_vnni", "vpdpbusd");
  check_constants<i8>(element::i8, "amx", "tdpbssd");
}

TEST_CASE("AMX takes a transposed left operand, and bytes of either sign") {
  check_transposed_left<bf16, bf16>(element::bf16, element::bf16, "tdpbf16ps");
  check_transposed_left<i8, u8>(element::i8, element::u8, "tdpbsud");
  check_transposed_left<u8, i8>(element::u8, element::i8, "tdpbusd");
  check_transposed_left<u8, u8>(element::u8, element::u8, "tdpbuud");
}

TEST_CASE("a padded convolution becomes one matmul") {
  check_convolution<f32>(element::f32, "isa=avx2");
  check_convolution<f32>(element::f32, "tile=KH_KW_C:80 isa=avx2");
  check_convolution<bf16>(element::bf16, "isa=avx512_bf16");
  check_convolution<bf16>(element::bf16, "isa=amx");
}

TEST_CASE("4-bit weights give the values that the kernel wrote, from a table or widened one by one") {
  check_nibbles<u4, 128>(1, "avx2", "permps");
  check_nibbles<i4, 32>(5, "avx2", "permps");
  check_nibbles<i4, 32>(1, "avx512", "permvar.sf");
  check_nibbles<u4, 128>(3, "amx", "permvar.hi");
  check_nibbles<u4, 128>(18, "amx", "tdpbf16ps");
  check_nibbles<i4, 32>(18, "avx2", "vector.fma");
}

TEST_CASE("the bf16 instructions flush subnormals, and widened products keep them") {
  const auto [isa, keeps] =
      GENERATE(table<std::string, bool>({{"avx2", true}, {"avx512_bf16", false}, {"amx", false}}));
  // The first row has a subnormal factor, and the second a subnormal product.
  const values a{0x1p-130, 0, 0, 0x1p-70, 1, 1};
  const values b{0x1p100, 0x1p100, 0x1p-70, 0x1p-70};
  const values rows = keeps ? values{0x1p-30, 0x1p-140, 0x1p100} : values{0, 0, 0x1p100};
  const auto expected = tabulate(3, 2, [&](auto m, auto /*n*/) { return bounds::exactly(rows[m]); });
  const auto kernel = [](in<bf16, M, K> x, in<bf16, K, N> w, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      store(y, fold<K>(zeros<f32>(m, n), [&](auto k, auto acc) { return mma(load(x, m, k), load(w, k, n), acc); }), m,
            n);
    });
  };
  check_lowering(request_for(kernel, {M{3}, N{2}, K{2}}, {.schedule = "isa=" + isa}), {},
                 {array_of(element::bf16, {3, 2}, a), array_of(element::bf16, {2, 2}, b)}, expected);
}

TEST_CASE("a row's maximum and minimum see the odd element, a NaN too, wherever it lies") {
  constexpr std::int64_t length = 149;
  const auto extremes = [](in<f32, M, N> x, out<f32, M> most, out<f32, M> least) {
    parallel<M>([&](auto m) {
      whole<N>([&](auto n) {
        store(most, max<N>(load(x, m, n)), m);
        store(least, min<N>(load(x, m, n)), m);
      });
    });
  };
  const cpu::module loaded(compile(extremes, {M{length}, N{length}}, cpu::host));
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const float infinity = std::numeric_limits<float>::infinity();
  const auto [usual, odd, most, least] = GENERATE_COPY(table<float, float, float, float>(
      {{-2, -1, -1, -2}, {infinity, -infinity, infinity, -infinity}, {1, nan, nan, nan}, {-infinity, -nan, nan, nan}}));
  std::vector<float> x(length * length, usual);
  for (std::int64_t row = 0; row < length; ++row) x[row * (length + 1)] = odd;
  std::vector<float> found(2 * length, 7);
  loaded.launch({x.data(), found.data(), &found[length]});
  for (std::int64_t index = 0; index < 2 * length; ++index) {
    const float wanted = index < length ? most : least;
    INFO("result " << index << " is " << found[index] << ", and should be " << wanted);
    REQUIRE((std::isnan(wanted) ? std::isnan(found[index]) : found[index] == wanted));
  }
}
