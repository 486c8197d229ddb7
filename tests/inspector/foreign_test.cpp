// Other compilers' logs and layouts. What their layouts should be is in samples that their own tools wrote.
#include <model/access_sheet.hpp>
#include <model/inputs.hpp>
#include <support/scratch.hpp>

#include "fixtures.hpp"

using namespace fixtures;

namespace {

std::vector<nlohmann::json> cases_in(const char* name) {
  const std::string text = sample(name);
  std::vector<nlohmann::json> cases;
  for (const std::string_view line : pantile::detail::split(text, "\n")) cases.push_back(nlohmann::json::parse(line));
  REQUIRE(!cases.empty());
  return cases;
}

std::optional<fragment> result_of(const std::string& line) { return subject_finder(*view_of(line)).of_value(0); }

std::string typed(const nlohmann::json& shape, int bits, const nlohmann::json& attribute) {
  return fmt::format("<{}xi{}, {}>", pantile::detail::join(shape.get<sizes>(), "x"), bits,
                     attribute.get<std::string>());
}

/// What each bit of a position adds to an element's coordinates. A register that holds a copy is not drawn.
std::vector<sizes> bases_of(const layout& whole, axis along) {
  std::vector<sizes> bases;
  for (int position = 1; position < whole.size(along); position *= 2) {
    const coordinates step = whole.offset(along, position);
    bases.emplace_back(step.begin(), step.begin() + whole.rank());
  }
  return bases;
}

std::string llvm_function(std::string_view name, std::string_view body) {
  return fmt::format("; Function Attrs: nounwind\ndefine i32 @{}(i32 %0) {{\n{}  ret i32 %0\n}}\n", name, body);
}

}  // namespace

TEST_CASE("Triton's layouts put each element where Triton does") {
  for (const nlohmann::json& each : cases_in("triton-layouts.jsonl")) {
    if (each.contains("excess")) continue;
    INFO(each.dump());
    const auto part = result_of("%0 = a.b : tensor" + typed(each["shape"], 16, each["layout"]));
    CHECK(part);
    for (const axis along : {axis::subgroup, axis::lane, axis::slot, axis::address}) {
      auto wanted =
          each.value(std::string(pantile::detail::axis_names.at(static_cast<int>(along))), std::vector<sizes>());
      if (along == axis::slot) std::erase(wanted, sizes(each["shape"].size(), 0));
      if (part) CHECK(bases_of(part->arrangement, along) == wanted);
    }
  }
}

TEST_CASE("bank conflicts between Triton's layouts are those that Triton counts") {
  for (const nlohmann::json& each : cases_in("triton-layouts.jsonl")) {
    if (!each.contains("excess")) continue;
    INFO(each.dump());
    const shared_step view = view_of(fmt::format("%1 = ttg.local_load %0 : !ttg.memdesc{} -> tensor{}",
                                                 typed(each["shape"], each["bits"], each["shared"]),
                                                 typed(each["shape"], each["bits"], each["layout"])));
    const access_sheet counted(access_finder(*view, 0).find());
    CHECK(counted.cost() == counted.least_cost() * (1 + each["excess"].get<int>()));
  }
}

TEST_CASE("a layout of Triton's that is malformed, or of another kind, is not drawn") {
  const std::string attribute = GENERATE(
      "#ttg.blocked<{sizePerThread = [1, 3], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>",
      "#ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [7, 0]}>",
      "#ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0], CGALayout "
      "= [[1, 0]]}>",
      "#ttg.linear<{register = [[1, 1]], lane = [], warp = [], block = []}>", "#ttg.slice<{dim = 0, parent = #loop}>",
      "#ttg.swizzled_shared<{vec = 0, perPhase = 1, maxPhase = 1, order = [1, 0]}>", "#ttg.dot_op<{opIdx = 1",
      "#ttg.padded_shared<[32:+4]>");
  CHECK(!result_of(
      fmt::format("#loop = #ttg.slice<{{dim = 0, parent = #loop}}>\n%0 = a.b : tensor<32x32xf16, {}>", attribute)));
}

TEST_CASE("IREE's nested layouts give each thread the elements that IREE makes it read") {
  for (const nlohmann::json& each : cases_in("iree-layouts.jsonl")) {
    INFO(each["layout"]);
    const auto part = result_of(fmt::format("%1 = iree_vector_ext.to_layout %0 to layout({}) : vector<{}>",
                                            each["layout"].get<std::string>(), each["type"].get<std::string>()));
    REQUIRE(part);
    const layout& whole = part->arrangement;
    for (const auto& [thread, reads] : each["reads"].get<std::vector<std::pair<int, std::vector<sizes>>>>()) {
      std::vector<sizes> starts;
      for (int slot = 0; slot < part->count; slot += part->count / static_cast<int>(reads.size())) {
        const coordinates element = whole.at(thread / 64, thread % 64, slot);
        starts.emplace_back(element.begin(), element.begin() + whole.rank());
      }
      CHECK(starts == reads);
    }
  }
}

TEST_CASE("a pass has its name on the command line, however the header is written") {
  const auto [title, name, symbol, has_failed] = GENERATE(table<std::string, std::string, std::string, bool>({
      {"CSE", "CSE", "f", false},
      {"CSE Failed (cse)", "cse", "f", true},
      {"(anonymous namespace)::Mine (mine) ('func.func' operation: @g)", "mine", "g", false},
      {"{anonymous}::Mine Failed ()", "{anonymous}::Mine", "f", true},
      {"mlir::detail::Adaptor: adaptor", "adaptor", "f", false},
      {"InlinerPass: inline{pipeline=func.func(cse) note=a: b Failed} ('builtin.module' operation)", "inline", "",
       false},
      {"BufferizePass Failed: bufferize{sizes={1,2} }", "bufferize", "f", true},
  }));
  const shared_document whole =
      document::decode(fmt::format("// -----// IR Dump After {} //----- //\nfunc.func @f() {{\n}}", title));
  CHECK(std::tuple(whole->steps()[0].name, whole->steps()[0].symbol, !whole->steps()[0].failure.empty()) ==
        std::tuple(name, symbol, has_failed));
}

TEST_CASE("each change in LLVM's log is put down to the pass that made it") {
  const std::string add = "  %2 = add i32 %0, 1, !dbg !7\n";
  const std::string module = "; ModuleID = 'a'\n\n";
  const std::string machine =
      "# Machine code for function g: IsSSA\nbb.0:\n{}  RET 0\n# End machine code for function g.\n\n";
  const std::string log =
      "; *** IR Dump After Verify on [module] ***\n" + module + llvm_function("f", add) + "\n" +
      llvm_function("g", add) + "a.c:1:2: warning: odd\n; *** IR Dump After DCEPass on f ***\n" +
      llvm_function("f", "") +
      "*** IR Dump After SROAPass on g omitted because no change ***\n; *** IR Dump After Inliner on (g) ***\n" +
      llvm_function("g", replaced(add, "!7", "!3")) + "; *** IR Dump After GlobalDCE on [module] ***\n" + module +
      llvm_function("f", "") + "\n" + llvm_function("g", add) + "*** IR Dump After Early CSE (early-cse) ***\n" +
      llvm_function("g", "") + "# *** IR Dump After Instruction Selection (isel) ***:\n" +
      replaced(machine, "{}", "  $eax = COPY $edi\n") + "# *** IR Dump After Peephole (peephole-opt) ***:\n" +
      replaced(machine, "{}", "");
  CHECK(outline_of(log) == std::vector<std::string>{"Verify  +0 -0 ~0", "DCEPass f +0 -1 ~0", "Inliner g +0 -0 ~0",
                                                    "GlobalDCE  +0 -0 ~0", "early-cse g +0 -1 ~0", "isel g +0 -0 ~0",
                                                    "peephole-opt g +0 -1 ~0"});
  CHECK(document::decode(log)->after(5)->op(2) == "COPY");
  CHECK(outline_of(replaced(log, "Dump After", "Dump Before"))[0] == "Verify  +0 -1 ~0");
  CHECK(document::decode(log + "LLVM ERROR: no\n")->steps().back().failure == "LLVM ERROR: no");
  CHECK(outline_of(sample("after.log") + log).size() == 9 + 7);
  for (std::size_t length = 70; length < log.size(); length += 13)
    REQUIRE(outline_of(log.substr(0, length))[0] == "Verify  +0 -0 ~0");
}

TEST_CASE("a report's times go to the runs that they are of, or to none") {
  const std::string log = sample("after.log") + R"(
   ... Execution time report ...
  ----User Time----  ----Wall Time----  ----Name----
    0.9000 ( 24.4%)    0.0010 ( 28.5%)  SymbolDCE
    0.9000 ( 13.2%)    0.5000 (  7.8%)  'func.func' Pipeline
    0.9000 (  4.3%)    0.0020 (  4.1%)    CSE
    0.9000 (  0.0%)    0.0070 (  0.0%)      (A) DominanceInfo
    0.9000 (  6.2%)    0.0030 (  5.6%)    Canonicalizer
    0.9000 (  6.2%)    0.0040 (  5.6%)    Canonicalizer
    0.9000 ( 24.4%)    0.0050 ( 28.5%)  SymbolDCE
    0.9000 (100.0%)    0.6000 (100.0%)  Total
)";
  const shared_document whole = document::decode(log);
  std::string times;
  for (const step& each : whole->steps()) times += fmt::format("{}/{} ", 1000 * each.time.seconds, each.time.runs);
  CHECK(times == "1/1 2/3 0/0 0/0 0/0 0/0 0/0 0/0 5/1 ");
  std::string totals;
  for (const pass_total& each : whole->totals())
    totals += fmt::format("{} {:.0f}/{} ", each.name, 1000 * each.seconds, each.runs);
  CHECK(totals == "canonicalize 7/3 symbol-dce 6/2 cse 2/3 ");
}

TEST_CASE("a folder of dumps is read in the order of the passes") {
  const support::scratch_folder folder;
  const std::vector<std::string> names{"m_a/2_x.mlir",       "m_a/f_g/2_9_x.mlir", "m_a/f_g/2_10_x.mlir",
                                       "m_a/f_h/2_0_x.mlir", "m_a/10_x.mlir",      "m_a/f_g/10_11_x.mlir"};
  std::string log;
  for (const std::string& name : names) {
    std::filesystem::create_directories((folder / name).parent_path());
    pantile::detail::write_file(folder / name, "// -----// IR Dump After " + name);
    log += "// -----// IR Dump After " + name + '\n';
  }
  CHECK(read_input(folder.path()) == log);
  CHECK(!is_dump_tree(PANTILE_TESTS_FOLDER "/../examples"));
}
