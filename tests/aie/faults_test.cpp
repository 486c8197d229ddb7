// Designs that are broken on purpose, and kernels and schedules that the AIE cannot take.
#include "simulation.hpp"

using namespace aie_tests;
using Catch::Contains;

namespace {

/// Eight rounds on four cores, so that the sequence reuses its descriptors.
struct subject {
  std::vector<array> sources{random_array(element::bf16, {128, 32}), random_array(element::bf16, {64, 32}),
                             random_array(element::bf16, {64})};
  package whole = compile(kernels::linear<bf16>, {M{128}, N{64}, K{32}}, aie::npu1,
                          {.schedule = "tile=M:16,N:16,K:16 cores=M:2,N:2"});

  /// With the first `from` changed to `to`.
  [[nodiscard]] outcome run(std::string_view from, std::string_view to) const {
    detail::program changed = whole.detail_contents();
    const std::size_t at = changed.code.find(from);
    REQUIRE(at != std::string::npos);
    changed.code.replace(at, from.size(), to);
    return simulate(package(changed), sources, linear_of(sources));
  }
};

void verify(const std::string& body, const std::string& device = "npu1") {
  const std::string tiles = "%shim = aie.tile(0, 0)\n%memory = aie.tile(0, 1)\n%core = aie.tile(0, 2)\n";
  detail::aie::verify_design(fmt::format("aie.device({}) {{\n{}{}\n}}", device, tiles, body), "design", "aie-npu1");
}

std::string fifo(const std::string& name, const std::string& ends, const std::string& object = "64xi32",
                 int depth = 2) {
  return fmt::format("aie.objectfifo @{}({}, {} : i32) : !aie.objectfifo<memref<{}>>\n", name, ends, depth, object);
}

std::string transfer(const std::string& numbers, int id = 0) {
  return fifo("a", "%shim, {%core}") +
         fmt::format(
             "aie.runtime_sequence(%x: memref<9000000xi16>) {{ aiex.npu.dma_memcpy_nd(%x{}) {{id = {} : i64, metadata "
             "= @a}} : memref<9000000xi16> }}",
             numbers, id);
}

std::string core(const std::string& code) { return "aie.core(%core) {\n" + code + "\naie.end\n}"; }

}  // namespace

TEST_CASE("the simulator fails a design that is broken on purpose") {
  static const subject design;
  SECTION("unbroken") { CHECK(design.run("module", "module").fault.empty()); }
  SECTION("a missing release") {
    CHECK_THROWS_WITH(design.run("aie.objectfifo.release @out0_0(Produce, 1)", ""),
                      Contains("deadlock") && Contains("the sequence waits for") && Contains("core tile (0, 2)"));
  }
  SECTION("a release too many") {
    CHECK_THROWS_WITH(design.run("release @row0(Consume, 1)", "release @row0(Consume, 2)"),
                      Contains("releases 2 of @row0 and holds 1"));
  }
  SECTION("a wrong stride") {
    CHECK_FALSE(design.run("<size = 2, stride = 8>", "<size = 2, stride = 4>").fault.empty());
    CHECK_THROWS_WITH(design.run("<size = 2, stride = 8>", "<size = 2, stride = 32>"),
                      Contains("@row0 on memory tile (0, 1)") && Contains("must stay below 1024"));
  }
  SECTION("a descriptor reused early") {
    CHECK_THROWS_WITH(design.run("id = 2 ", "id = 1 "),
                      Contains("descriptor 1 of shim tile (0, 0) is overwritten while @row0_dram"));
  }
  SECTION("a missing wait") {
    CHECK_THROWS_WITH(design.run("aiex.npu.dma_wait {symbol = @row0_dram}", ""), Contains("is overwritten"));
  }
  SECTION("a wait that no token answers") {
    CHECK_THROWS_WITH(design.run("issue_token = true, metadata = @row0_dram", "metadata = @row0_dram"),
                      Contains("deadlock") && Contains("a token from @row0_dram"));
  }
}

TEST_CASE("the verifier names the tile, the amount, the limit and what would fit") {
  const auto [body, message] = GENERATE(table<std::string, std::string>({
      {fifo("a", "%shim, {%core}", "8192xi32") + core(""),
       "design:4: core tile (0, 2): it needs 66560 bytes (stack 1x1024, @a 2x32768), and the limit is 65536; tiles of "
       "1/2 the size would fit, "
       "in 33792 bytes, and so would a depth of 1, in 33792"},
      {fifo("a", "%memory, {%core}") + fifo("b", "%memory, {%core}") + fifo("c", "%memory, {%core}"),
       "core tile (0, 2): it needs 3 input channels (@a, @b, @c), and the limit is 2; send 1 of these"},
      {fifo("a", "%shim, {%memory}", "64xi32", 25),
       "memory tile (0, 1): it needs 25 buffer descriptors on its even channels, and the limit is 24; a depth of 24 "
       "would fit"},
      {fifo("a", "%core dimensionsToStream [<size = 2, stride = 1>, <size = 300, stride = 2>], {%memory}", "600xi32"),
       "has a size of 300 steps, and the limit is 255"},
      {fifo("a", "%memory toStream [<size = 8, stride = 1>, <size = 8, stride = 8>], {%core}", "64xbf16"),
       "has a step of 2 bytes, and a DMA moves words of 4"},
      {fifo("a", "%memory toStream [<size = 8, stride = 9>, <size = 8, stride = 1>], {%core}"),
       "reaches index 70 in a segment of 64 elements"},
      {transfer("[0, 0, 0, 0][1, 1, 2, 64][0, 0, 4000000, 1]"),
       "shim tile (0, 0): the transfer for @a has a stride of 2000000 words, and the limit is 1048576"},
      {transfer("[0, 0, 0, 0][1, 2, 2000, 2][0, 8000, 4, 1]"), "has a size of 2000 steps, and the limit is 1023"},
      {transfer("[0, 0, 0, 0][1, 1, 2, 64][0, 0, 0, 1]"), "only a shim's outermost dimension repeats"},
      {transfer("[0, 0, 0, 0][65, 1, 1, 64][64, 0, 0, 1]"), "repeats 65 times, and the limit is 64"},
      {transfer("[0, 0, 0, 1][1, 1, 1, 64][0, 0, 0, 1]"), "starts at byte 2"},
      {transfer("[0, 0, 0, 8999990][1, 1, 1, 64][0, 0, 0, 1]"),
       "covers elements 8999990 to 9000053 of a buffer of 9000000"},
      {transfer("[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]", 16), "it uses buffer descriptor 16"},
      {core("%v = arith.constant dense<0> : vector<8x4xi8>\n%t = vector.transpose %v, [1, 0] : vector<8x4xi8> to "
            "vector<4x8xi8>"),
       "design:7: core tile (0, 2): no shuffle mode transposes this 8x4 vector"},
      {core("%v = arith.constant dense<0> : vector<64xi8>\n%t = aievec.shuffle %v [t8_2x32] : vector<64xi8>"),
       "has no mode t8_2x32"},
      {core("%v = arith.constant dense<0.0> : vector<4x4xf32>\n%t = aievec.matmul %v, %v, %v : vector<4x4xf32>, "
            "vector<4x4xf32> into vector<4x4xf32>"),
       "no instruction multiplies f32*f32 4x4x4"},
      {fifo("a", "%shim, {%core}") + core("aie.objectfifo.release @a(Produce, 1)"),
       "core tile (0, 2) does not produce @a"},
      {"%far = aie.tile(4, 2)", "tile (4, 2) is outside npu1, which has 4 columns"},
      {"aie.objectfifo.link [@a] -> [@b]([] [])", "design:5: there is no FIFO @a"},
      {"%t = aie.tile(1 2)", "design:5: custom op 'aie.tile' expected ','"},
      {"\"aie.objectfifo\"(%shim, %core) : (index, index) -> ()", "needs the type !aie.objectfifo"},
  }));
  CHECK_THROWS_WITH(verify(body), Contains(message));
}

TEST_CASE("the verifier counts locks, and checks the generation") {
  std::string shared = "%next = aie.tile(0, 3)\n";
  for (int number = 0; number < 8; ++number) shared += fifo(fmt::format("f{}", number), "%core, {%next}");
  CHECK_NOTHROW(verify(shared));
  CHECK_THROWS_WITH(verify(shared + fifo("last", "%core, {%next}")),
                    Contains("core tile (0, 2): it needs 18 locks, and the limit is 16"));
  CHECK_THROWS_WITH(verify("", "npu2"), Contains("use the target aie-npu2"));
}

TEST_CASE("what the AIE cannot take is refused with a choice that works") {
  const extents sizes{M{512}, N{512}, K{512}};
  const auto under = [&](const std::string& schedule) {
    return compile(kernels::matmul<bf16>, sizes, aie::npu1, {.schedule = schedule});
  };
  CHECK_THROWS_WITH(compile(kernels::matmul<i8>, {M{8}, N{8}, K{dynamic}}, aie::npu1),
                    Contains("stock.hpp") && Contains("only a parallel dimension may be dynamic"));
  const auto ramp = [](out<i32, M> y) { parallel<M>([&](auto m) { store(y, coordinate(m), m); }); };
  CHECK_THROWS_WITH(compile(ramp, {M{dynamic}}, aie::npu1), Contains("position along M") && Contains("give M a size"));
  CHECK_THROWS_WITH(under("tile=M:20"), Contains("M:20 must be a multiple of 8") && Contains("M:24 would"));
  CHECK_THROWS_WITH(under("cores=M:4,N:8"), Contains("4 rows and 4 columns"));
  CHECK_THROWS_WITH(under("cores=K:4"), Contains("no parallel loop"));
  std::string message;
  try {
    under("tile=M:128,N:128,K:128");
  } catch (const error& problem) {
    message = problem.what();
  }
  REQUIRE_THAT(message, Contains("core tile (0, 2)") && Contains("the limit is 65536") && Contains("' would fit"));
  const std::string suggested(detail::split(message, "'").at(1));
  CHECK(under(suggested).detail_contents().kernels.front().schedule == suggested);
}
