// What an access costs, and a kernel's resources.
#include <model/access_sheet.hpp>
#include <model/compiler.hpp>
#include <model/kernel_report.hpp>
#include <support/errors.hpp>

#include "fixtures.hpp"

using namespace fixtures;

namespace {

/// `body` computes `%index` from `%lane`, and each lane then loads a `type` from that many bytes in.
shared_step loading(std::string_view body, std::string_view type, int space) {
  return view_of(fmt::format(R"(gpu.func @f(%base: !llvm.ptr<{2}>, %pitch: i32) kernel {{
  %id = gpu.lane_id
  %lane = arith.index_cast %id : index to i32
  {0}
  %place = llvm.getelementptr %base[%index] : (!llvm.ptr<{2}>, i32) -> !llvm.ptr<{2}>, i8
  %data = llvm.load %place : !llvm.ptr<{2}> -> {1}
}})",
                             body, type, space));
}

memory_access access_in(const shared_step& view, std::string_view words) {
  return access_finder(*view, line_with(*view->code, words)).find();
}

std::string strided(int stride) {
  return fmt::format("%c = arith.constant {} : i32\n  %index = arith.muli %lane, %c : i32", stride);
}

std::string figure_named(const std::vector<figure>& all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &figure::name);
  return found == all.end() ? "missing" : found->value;
}

}  // namespace

TEST_CASE("words a stride apart conflict as often as the stride and the banks have factors in common") {
  for (int stride = 1; stride <= 66; ++stride)
    CHECK(access_sheet(access_in(loading(strided(4 * stride), "f32", 3), "%data")).cost() == std::gcd(stride, 32));
  CHECK(access_sheet(access_in(loading(strided(0), "f32", 3), "%data")).verdict() == "No bank conflict: 1 wavefront");
  CHECK(access_sheet(access_in(loading(strided(2), "f16", 3), "%data")).cost() == 1);
  CHECK(access_sheet(access_in(loading(strided(16), "vector<4xf32>", 3), "%data")).verdict() ==
        "No bank conflict: 4 wavefronts");
  const access_sheet column(access_in(loading(strided(128), "vector<8xf16>", 3), "%data"));
  CHECK(column.verdict() == "8-way bank conflict: 32 wavefronts where 4 would do");
  CHECK(column.describe(9, 2) == std::vector<std::string>{"lane 9", "byte 1160, bank 2, wavefront 9"});
}

TEST_CASE("a wide load whose lanes come in pairs serves twice as many at a time") {
  const auto cost = [](const char* op, int number, const char* type) {
    const std::string body = fmt::format(
        "%n = arith.constant {} : i32\n  %c = arith.constant 16 : i32\n  %row = arith.{} %lane, %n : i32\n"
        "  %index = arith.muli %row, %c : i32",
        number, op);
    return access_sheet(access_in(loading(body, type, 3), "%data")).cost();
  };
  CHECK(cost("divui", 2, "vector<4xf32>") == 2);
  CHECK(cost("remui", 2, "vector<4xf32>") == 2);
  CHECK(cost("remui", 8, "vector<4xf32>") == 4);
  CHECK(cost("divui", 8, "vector<2xf32>") == 1);
}

TEST_CASE("a global access takes every sector that it touches") {
  const auto verdict = [](int stride, const char* type) {
    return access_sheet(access_in(loading(strided(stride), type, 1), "%data")).verdict();
  };
  CHECK(verdict(4, "f32") == "Coalesced: 4 sectors of 32 bytes");
  CHECK(verdict(0, "f32") == "Coalesced: 1 sector of 32 bytes");
  CHECK(verdict(8, "f32") == "Not coalesced: 8 sectors of 32 bytes where 4 would do");
  CHECK(verdict(-1024, "vector<8xf16>") == "Not coalesced: 32 sectors of 32 bytes where 16 would do");
}

TEST_CASE("lanes' addresses follow integer arithmetic, loops and conditions") {
  const shared_step view = view_of(R"(llvm.func @f(%base: !llvm.ptr<3>, %pitch: i32) {
  %t = nvvm.read.ptx.sreg.tid.x : i32
  %c3 = llvm.mlir.constant(3 : i32) : i32
  %c70 = arith.constant 70 : i32
  %below = llvm.icmp "ult" %t, %c70 : i32
  %negative = arith.subi %c3, %t : i32
  %quotient = arith.divsi %negative, %c3 : i32
  %byte = arith.trunci %quotient : i32 to i8
  %wide = arith.extui %byte : i8 to i32
  scf.if %below {
  } else {
    %sum = scf.for %i = %c3 to %c70 step %c3 iter_args(%start = %wide) -> (i32)  : i32 {
      %row = arith.muli %i, %pitch : i32
      %index = llvm.xor %row, %start : i32 loc(#loc1)
      %place = llvm.getelementptr inbounds %base[%index] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f16
      llvm.store %t, %place : i32, !llvm.ptr<3>
    }
  }
})");
  const memory_access found = access_in(view, "llvm.store");
  for (int thread = 64; thread < 96; ++thread) {
    const std::int64_t wanted = 2 * ((3 * 4096) ^ static_cast<std::uint8_t>((3 - thread) / 3));
    CHECK(found.addresses[thread - 64] == (thread < 70 ? std::nullopt : std::optional(wanted)));
  }
  CHECK_THAT(found.basis, Catch::StartsWith("subgroup 2") && Catch::EndsWith("if %pitch is 4096"));
}

TEST_CASE("an address that cannot be worked out is refused, with the line") {
  const std::string body =
      GENERATE("%p = llvm.inttoptr %lane : i32 to !llvm.ptr<1>\n  %index = llvm.load %p : !llvm.ptr<1> -> i32",
               "%c = arith.constant 0 : i32\n  %index = arith.divui %lane, %c : i32",
               "\n  %index = some.op %lane : i32", "\n  %index = arith.addi %index, %lane : i32");
  support::check_refusal("on line 5, which is known only when", [&] { access_in(loading(body, "f32", 3), "%data"); });
}

TEST_CASE("occupancy names the limit that binds") {
  // The counts are those of cudaOccMaxActiveBlocksPerMultiprocessor for compute capability 9.0.
  const auto [threads, registers, shared, workgroups, limit] = GENERATE(table<int, int, int, int, std::string>({
      {160, 42, 106624, 2, "shared memory"},
      {96, 72, 0, 9, "registers"},
      {384, 168, 200000, 1, "registers and shared memory"},
      {256, 24, 0, 8, "warps"},
      {32, 16, 0, 32, "workgroups"},
  }));
  const occupancy held = hopper_occupancy(threads, registers, shared);
  CHECK(std::pair(held.workgroups, held.limit) == std::pair(workgroups, limit));
}

TEST_CASE("ptxas's report is read for each kernel") {
  const auto kernels = read_ptxas_report(
      "ptxas info    : Compiling entry function 'b' for 'sm_90a'\n"
      "    24 bytes stack frame, 16 bytes spill stores, 20 bytes spill loads\n"
      "ptxas info    : Used 255 registers, used 1 barriers, 512 bytes smem\n"
      "ptxas info    : Compiling entry function 'a' for 'sm_90a'\n"
      "ptxas info    : Used 8 registers, used 0 barriers\n");
  const assembled_kernel& b = kernels.at("b");
  CHECK(std::tuple(b.registers, b.spill_bytes, b.stack_bytes, b.static_shared_bytes) == std::tuple(255, 16, 24, 512));
  CHECK(std::pair(kernels.at("a").registers, kernels.at("a").spill_bytes) == std::pair(8, 0));
}

TEST_CASE("an Xe core holds half as many subgroups with the large register file") {
  const auto [threads, registers, shared, subgroups, limit] = GENERATE(table<int, int, int, int, std::string>({
      {128, 128, 0, 64, "subgroups"},
      {128, 256, 0, 32, "registers"},
      {128, 128, 48 * 1024, 16, "shared memory"},
  }));
  const occupancy held = xe_occupancy(threads, registers, shared);
  CHECK(std::pair(held.subgroups, held.limit) == std::pair(subgroups, limit));
}

TEST_CASE("an Xe kernel's figures come from the report in its trace") {
  const auto made = compiler(PANTILE_PROGRAM).compile({.kernel = "broadcast_add", .target = "xe-bmg"});
  REQUIRE(made.whole);
  auto recorded = made.whole->trace();
  recorded.passes.back().attachments["xe-resources"] = pantile::detail::xe_resources{
      "ocloc",
      {{.name = "other", .spill_bytes = 8},
       {.name = "broadcast_add_0", .registers = 128, .spill_bytes = 1920, .main_loop = {{"dpas", 32}, {"send", 9}}}}};
  const kernel_report report(document(std::move(recorded)), {});
  const std::vector<figure>& figures = report.kernels.at(0).figures;
  CHECK(figure_named(figures, "spills") == "1920 bytes");
  CHECK(figure_named(figures, "main loop") == "41 instructions, 32 dpas");
}

TEST_CASE("a program's work is counted from its kernel IR") {
  const auto made =
      compiler(PANTILE_PROGRAM)
          .compile(
              {.kernel = "conv2d", .target = "nv-sm90", .shape = "B=2,H=6,W=34,C=64,KH=3,KW=3,N=32", .type = "f16"});
  REQUIRE(made.whole);
  const auto work = kernel_text(made.whole->after(0)).work();
  REQUIRE(work);
  CHECK(work->operations() == 2.0 * (2 * 4 * 32 * 32) * (3 * 3 * 64));
  CHECK(work->bytes == 2.0 * ((2 * 6 * 34 * 64) + (3 * 3 * 64 * 32) + (2 * 4 * 32 * 32)));
  const kernel_report report(*made.whole, {});
  CHECK(figure_named(report.totals, "intensity") == "89.5 op/B");
  CHECK(figure_named(report.totals, "bound by") == "memory");
}
