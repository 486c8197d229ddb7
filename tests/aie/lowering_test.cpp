// What aie-legalise makes of arithmetic, bit for bit against this machine's, and what the simulator and the verifier
// make of ops that mlir-aie lowers to something else.
#include <pantile/kernels/norms.hpp>

#include <random>

#include "simulation.hpp"

using namespace aie_tests;
using Catch::Contains;

namespace {

/// Any bits, and half of the time a special exponent or a fraction with few bits, which makes ties.
array hostile_words(element type, std::int64_t count, unsigned seed) {
  constexpr std::array exponents{0U, 0U, 1U, 2U, 63U, 103U, 112U, 126U, 127U, 128U, 142U, 190U, 254U, 255U};
  std::mt19937 random(seed);
  array result(type, {count});
  for (std::int64_t index = 0; index < count; ++index) {
    auto word = static_cast<std::uint32_t>(random());
    if (random() % 2 == 0) word = (word & 0x807fffffU) | (exponents.at(random() % exponents.size()) << 23U);
    if (random() % 2 == 0) word &= ~((1U << (random() % 24)) - 1);
    std::memcpy(&result.bytes()[index * 4], &word, 4);
  }
  return result;
}

template <class T>
T element_at(const array& all, std::int64_t index) {
  T value{};
  std::memcpy(&value, &all.bytes()[index * sizeof(T)], sizeof(T));
  return value;
}

/// `formula` is on tiles, and `truth` on numbers. The loop takes vectors, and then scalars.
template <class T, class Formula, class Truth>
void check_bits(const Formula& formula, const Truth& truth) {
  constexpr std::int64_t count = 8192;
  const auto kernel = [&](in<T, N> a, in<T, N> b, out<T, N> y) {
    parallel<N>([&](auto n) { store(y, cast<T>(formula(load(a, n), load(b, n))), n); });
  };
  const array a = hostile_words(element_of<T>, count, 1);
  const array b = hostile_words(element_of<T>, count, 2);
  for (const auto& [device, tile] : {std::pair{aie::npu1, 512}, std::pair{aie::npu2, 512}, std::pair{aie::npu2, 511}}) {
    const package compiled =
        compile(kernel, {N{count}}, device, {.schedule = fmt::format("tile=N:{} cores=N:1", tile)});
    CHECK((count_of(compiled.code(), "vector<16x") > 0) == (tile % 16 == 0));
    array y(element_of<T>, {count});
    aie::simulate(compiled, {a, b}, {y});
    for (std::int64_t index = 0; index < count; ++index) {
      const T wanted = truth(element_at<T>(a, index), element_at<T>(b, index));
      if ((std::isnan(wanted) && std::isnan(y.get(index))) ||
          std::bit_cast<std::uint32_t>(wanted) == element_at<std::uint32_t>(y, index))
        continue;
      FAIL(fmt::format("{}, tile {}: of {:a} and {:a} it makes {:a}, not {:a}", device.name, tile, a.get(index),
                       b.get(index), y.get(index), static_cast<double>(wanted)));
    }
  }
}

i32 wrapping(std::int64_t value) { return static_cast<i32>(value); }

std::string on_a_core(const std::string& code, const std::string& device) {
  return fmt::format(R"(aie.device({}) @k {{
      %shim = aie.tile(0, 0)
      %core = aie.tile(0, 2)
      aie.objectfifo @out(%core, {{%shim}}, 2 : i32) : !aie.objectfifo<memref<32xi32>>
      aie.core(%core) {{
        %0 = arith.constant 0 : index
        %i = arith.constant dense<100003> : vector<16xi32>
        %f = arith.constant dense<1.00390625> : vector<16xf32>
        %y = aie.objectfifo.acquire @out(Produce, 1) : memref<32xi32>
        %all = arith.constant dense<0> : vector<32xi32>
        vector.store %all, %y[%0] : memref<32xi32>, vector<32xi32>
        {}
        aie.objectfifo.release @out(Produce, 1)
        aie.end
      }}
      aie.runtime_sequence(%b: memref<32xi32>) {{
        aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {{id = 0 : i64, metadata = @out}} : memref<32xi32>
        aiex.npu.dma_wait {{symbol = @out}}
      }} }})",
                     device, code);
}

/// The first lane of `%r`, which `code` computes.
i32 simulated(const std::string& code, const std::string& device = "npu1", int address = 0) {
  std::array<i32, 32> result{};
  const std::string store = fmt::format(
      "\n%at = arith.constant {} : index\nvector.store %r, %y[%at] : memref<32xi32>, vector<16xi32>", address);
  detail::aie_model::start(on_a_core(code + store, device), "k", {std::as_writable_bytes(std::span(result))});
  return result.at(address);
}

}  // namespace

TEST_CASE("f32 arithmetic is correctly rounded on vectors and on scalars") {
  SECTION("*") { check_bits<f32>(std::multiplies(), std::multiplies()); }
  SECTION("/") { check_bits<f32>(std::divides(), std::divides()); }
  SECTION("1 / x") {
    check_bits<f32>([](auto a, auto b) { return (1 / a) - (b * 0); }, [](f32 a, f32 b) { return (1 / a) - (b * 0); });
  }
  SECTION("comparisons") {
    check_bits<f32>([](auto a, auto b) { return select(a < b || a == -b, -a, select(a != b && a >= 1, abs(b), b)); },
                    [](f32 a, f32 b) { return a < b || a == -b   ? -a
                                              : a != b && a >= 1 ? std::fabs(b)
                                                                 : b; });
  }
  SECTION("max") {
    check_bits<f32>([](auto a, auto b) { return max(a, b); },
                    [](f32 a, f32 b) {
                      return std::isunordered(a, b) ? a + b : a > b || (a == b && std::signbit(b)) ? a : b;
                    });
  }
  SECTION("halves") {
    check_bits<f32>([](auto a, auto b) { return cast<f32>(cast<f16>(a)) + cast<f32>(cast<bf16>(b)); },
                    [](f32 a, f32 b) { return static_cast<f32>(f16(a)) + static_cast<f32>(bf16(b)); });
  }
}

TEST_CASE("integer arithmetic wraps, though the vector unit saturates and rounds") {
  SECTION("* and +") {
    check_bits<i32>([](auto a, auto b) { return cast<i32>(cast<f32>(a & 1) * 2) + (a * b) + a; },
                    [](i32 a, i32 b) { return wrapping(((a & 1) * 2) + (std::int64_t{a} * b) + a); });
  }
  SECTION("shifts") {
    check_bits<i32>([](auto a, auto b) { return (a >> (b & 31)) ^ (b << (a & 31)) ^ (a >> 7) ^ (b << 13); },
                    [](i32 a, i32 b) { return (a >> (b & 31)) ^ (b << (a & 31)) ^ (a >> 7) ^ (b << 13); });
  }
  SECTION("i16") {
    check_bits<i32>(
        [](auto a, auto b) { return max(cast<i16>(a) + cast<i16>(b), cast<i16>(b)); },
        [](i32 a, i32 b) { return i32{std::max(static_cast<i16>(std::int64_t{a} + b), static_cast<i16>(b))}; });
  }
}

TEST_CASE("activations, softmax and norms are vector code") {
  const target device = either_device();
  const extents sizes{M{64}, N{250}};
  for (const package& compiled :
       {compile(kernels::softmax<bf16>, sizes, device), compile(kernels::layer_norm<f32>, sizes, device)})
    CHECK_THAT(compiled.code(), Contains("vector.reduction <add>") && Contains("call @mulf_16xf32"));
  CHECK_THAT(compile(kernels::linear<f16, kernels::activation::gelu>, {M{64}, N{64}, K{64}}, device).code(),
             Contains("call @erf_16xf32") && Contains("aievec.matmul"));
}

TEST_CASE("a product of f32 keeps every bit, and an infinity meets no zero of ours") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const values left{0x1.fffffep0, 0, 0x1.000002p-20, 0, infinity, 1, 0, 0x1.234568p100};
  const values right{1, 0, 0.5, 0x1p-90};
  const std::vector sources{array_of(element::f32, {4, 2}, left), array_of(element::f32, {2, 2}, right)};
  array y(element::f32, {4, 2});
  aie::simulate(compile(kernels::matmul_transposed<f32>, {M{4}, N{2}, K{2}}, either_device()), {sources[0], sources[1]},
                {y});
  CHECK(values_of(y) == linear_of(sources).elements);
}

TEST_CASE("a core's stack is sized from its code, and room is left for static data") {
  const auto stack_of = [](const package& compiled) {
    constexpr std::string_view key = "stack_size = ";
    return std::stoi(std::string(compiled.code().substr(compiled.code().find(key) + key.size(), 8)));
  };
  const int small = stack_of(compile(kernels::broadcast_add<i32>, {M{64}, N{64}}, aie::npu1));
  const int large = stack_of(compile(kernels::matmul<i8>, {M{512}, N{512}, K{512}}, aie::npu1));
  CHECK(small > 1024);
  CHECK(large >= small + 768);
  CHECK(large <= 4096 - 512);
}

TEST_CASE("the simulator rounds, saturates and aligns as a core does") {
  const std::string shift =
      "%two = arith.constant dense<2> : vector<16xi32>\n%s = arith.shrsi %i, %two : vector<16xi32>\n";
  CHECK(simulated(shift + "%r = arith.ori %s, %s : vector<16xi32>") == 25001);
  const std::string square = "%r = arith.muli %i, %i : vector<16xi32>";
  CHECK(simulated(square) == std::numeric_limits<i32>::max());
  CHECK(simulated(square, "npu2") == wrapping(std::int64_t{100003} * 100003));
  CHECK(simulated("%h = arith.trunci %i : vector<16xi32> to vector<16xi16>\n%r = arith.extsi %h : vector<16xi16> to "
                  "vector<16xi32>") == 32767);
  // 1 + 2^-8 is a tie, which goes up once the core has an integer srs.
  const std::string narrowed =
      "%h = arith.truncf %f : vector<16xf32> to vector<16xbf16>\n%w = arith.extf %h : vector<16xbf16> to "
      "vector<16xf32>\n"
      "%r = arith.bitcast %w : vector<16xf32> to vector<16xi32>";
  CHECK(simulated(narrowed) == 0x3f800000);
  CHECK(simulated(shift + narrowed) == 0x3f810000);
  CHECK(simulated(square, "npu1", 8) != 0);
  CHECK_THROWS_WITH(simulated(square, "npu2", 8), Contains("at byte 32") && Contains("no multiple of 64"));
}

TEST_CASE("the verifier refuses what is not known to lower") {
  const auto [device, code, message] = GENERATE(table<std::string, std::string, std::string>({
      {"npu2", "%h = arith.constant 1.0 : f16\n%r = arith.addf %h, %h : f16", "as if f16 were bf16"},
      {"npu1", "%r = arith.truncf %f : vector<16xf32> to vector<16xf16>", "as if f16 were bf16"},
      {"npu2", "%r = arith.shrui %i, %i : vector<16xi32>",
       "arith.shrui on 16xi32 is not known to lower on npu2; it does on int (by Peano"},
      {"npu1", "%r = arith.shli %i, %i : vector<16xi32>", "arith.shli on 16xi32"},
      {"npu1", "%r = arith.trunci %i : vector<16xi32> to vector<16xi16>", "16xi32>16xi16"},
      {"npu2", "%r = arith.maximumf %f, %f : vector<16xf32>", "it does on f32 (by Peano's legaliser) and on 16xbf16"},
      {"npu2", "%r = arith.cmpf olt, %f, %f : vector<16xf32>", "arith.cmpf on 16xf32"},
      {"npu1", "%x = arith.constant 1.0 : f32\n%r = math.fma %x, %x, %x : f32", "math.fma on f32"},
      {"npu2", "%x = arith.constant 1.0 : f32\n%r = math.exp2 %x : f32", "expand it into other ops"},
      {"npu1", "%x = arith.constant 1.0 : f32\n%r = math.sqrt %x : f32", "math.sqrt on f32"},
      {"npu2", "%x = arith.constant 1.0 : f32\n%r = arith.divf %x, %x : f32", "approximate reciprocal"},
      {"npu2", "%b = arith.constant dense<1> : vector<16xi8>\n%r = arith.extsi %b : vector<16xi8> to vector<16xi32>",
       "16xi8>16xi32"},
      {"npu2", "%b = arith.constant dense<1> : vector<16xi16>\n%r = arith.extui %b : vector<16xi16> to vector<16xi32>",
       "arith.extui"},
      {"npu1", "%r = arith.xori %i, %i : vector<16xi32>", "arith.xori on 16xi32"},
      {"npu2", "%p = arith.muli %i, %i : vector<16xi32>\n%r = arith.addi %p, %i : vector<16xi32>",
       "whose one user is an addition"},
      {"npu1", "%r = arith.mulf %f, %f : vector<16xf32>", "both factors are extended from bf16"},
  }));
  CHECK_THROWS_WITH(detail::aie::verify_design(on_a_core(code, device), "design", "aie-" + device),
                    Contains("core tile (0, 2): ") && Contains(message));
}
