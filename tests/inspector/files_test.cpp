// Reading traces and logs, and a session's life: opening, stepping, reloading and compiling.
#include <model/reader.hpp>
#include <support/errors.hpp>
#include <support/scratch.hpp>

#include "fixtures.hpp"

using namespace fixtures;
using pantile::detail::write_file;
using support::check_refusal;

namespace {

const std::vector<std::string> nested_outline{"symbol-dce  +0 -0 ~0",
                                              "cse twice +0 -1 ~1",
                                              "cse fill +0 -0 ~0",
                                              "cse foreign +0 -0 ~0",
                                              "one-shot-bufferize  +2 -1 ~3",
                                              "canonicalize twice +0 -0 ~0",
                                              "canonicalize fill +0 -1 ~0",
                                              "canonicalize foreign +0 -0 ~0",
                                              "symbol-dce  +0 -0 ~0"};

std::string_view selected_line(const session& open) { return trimmed(open.view()->code->line(open.selected().line)); }

}  // namespace

TEST_CASE("a trace of format version 1 opens whole") {
  const shared_document whole = document::decode(sample("version-1.trace"));
  const auto& trace = whole->trace();
  CHECK(std::tie(trace.program, trace.target, trace.shape, trace.schedule) ==
        std::tuple("copy", "aie-npu1", "M=8,N=16", "tile=M:8"));
  REQUIRE(whole->size() == 4);
  CHECK(!whole->is_truncated());
  const step_view view(whole, 1);
  CHECK(view.record->seconds == 0.00125);
  CHECK(view.record->operations == 5);
  CHECK(view.sources.at(3) == source_place{"copy.cpp", 5});
  const std::vector<subject> stored = subject_finder(view).on(3);
  REQUIRE(stored.size() == 2);
  CHECK(to_string(stored[0].parts[0].arrangement) == "address = [16 d1*1, 8 d0*1], swizzle = [1, 3, 3]");
  CHECK(to_string(stored[1].parts[0].arrangement) == "lane = [16 d1*1], register = [8 d0*1]");
  CHECK(stored[1].parts[0].element == "f16");
  CHECK(whole->arrays.at(3)->tiles.at(2).allocations.at(0).bytes == 2048);
  CHECK(whole->arrays.at(0)->fifos.at(1).consumers == std::vector{2});
  CHECK(whole->transfers.at(3)->patterns.at(0).strides == std::vector<std::int64_t>{64, 8, 16, 1});
  CHECK(whole->timelines.at(3)->tracks.at(0).spans.at(1).end == 100);
}

TEST_CASE("a trace cut anywhere opens up to its last whole record") {
  const std::string file = sample("version-1.trace");
  const std::size_t first_end = file.find("\n{\"begin\":\"assign");
  for (std::size_t length = first_end; length < file.size(); length += 7) {
    const std::string part = file.substr(0, length);
    const auto records = std::ranges::count(file.substr(0, length + 1), '\n') - 1;
    const auto trace = pantile::detail::decode_trace(part);
    CAPTURE(length);
    REQUIRE(std::ranges::count(trace.passes, "", &traced_pass::failure) == records / 2);
    REQUIRE(trace.truncated == (part.back() != '\n' && file[length] != '\n'));
  }
}

TEST_CASE("a pass that never returned is marked, and shows what it was given") {
  const std::string file = sample("version-1.trace");
  const shared_document whole =
      document::decode(file.substr(0, file.find('\n', file.find(R"({"begin":"emit-aie)")) + 1));
  const step_view view(whole, whole->most_telling_step());
  CHECK(view.info().name == "emit-aie");
  CHECK(view.info().failure == "the compiler stopped during this pass");
  CHECK(view.shows_input);
  CHECK(view.code->op(2) == "vector.load");
}

TEST_CASE("a damaged or newer trace is refused with the cause") {
  const auto [old, fresh, cause] = GENERATE(table<std::string, std::string, std::string>({
      {R"("version":1)", R"("version":2)", "format version 2"},
      {R"("language":"text")", R"("language":text)", "record 9 is damaged"},
      {R"("count":8)", R"("count":9)", "record 5 is damaged: a value lies outside its layout"},
      {R"(["lane",16,1,1])", R"(["lane",16,1,2])", "a layout is malformed"},
      {R"("base":3)", R"("base":7)", "a layout is malformed"},
      {R"("file":0)", R"("file":1)", "names no file"},
      {"[1,2]", std::string(100000, '[') + std::string(100000, ']'), "nests more than"},
      {R"("consumers":[2])", R"("consumers":[3])",
       "pass 2 is damaged: aie.array: an end of the FIFO blocks names no tile"},
      {R"("columns":4)", R"("columns":0)", "the array is 0x6"},
      {R"("offset":0)", R"("offset":1)", "reaches outside its buffer"},
      {"[60,100,0]", "[59,100,0]", "the spans of core 0,2 are out of order"},
      {"[60,100,0]", "[60,100,2]", "has no activity"},
  }));
  const std::string file = replaced(sample("version-1.trace"), old, fresh);
  check_refusal(cause, [&] { document::decode(file); });
}

TEST_CASE("each change in a log is put down to the pass that made it, however passes nest") {
  CHECK(outline_of(sample("after.log")) == nested_outline);
  CHECK(outline_of(sample("before.log")) == nested_outline);
}

TEST_CASE("a log reads the same with colour codes, CRLF, padding and stray lines") {
  std::string log =
      replaced(sample("after.log"), "    %2 = arith.muli",
               "debug: visiting muli\nx.mlir:1:2: warning: odd\n  %9 = some.source\n       ^\n    %2 = arith.muli");
  log = replaced(log, "// -----// IR Dump After CSE", "no line break\x1b[1;32m// -----// IR Dump After CSE");
  log = replaced(replaced(log, "arith.addi", "\x1b[35marith.addi\x1b[0m"), "\n", "  \r\n");
  CHECK(outline_of("\xef\xbb\xbf[1/2] Running\r\n" + log + "module {\r\n}\r\ndone") == nested_outline);
  CHECK(outline_of(replaced(sample("after.log"), " ", "\xc2\xa0")) == nested_outline);
}

TEST_CASE("a log with both sides of each pass lists it once") {
  const auto dump = [](const char* title, const char* body) {
    return fmt::format("// *** IR Dump {} *** \nmodule {{\n{}}}\n", title, body);
  };
  CHECK(outline_of(dump("Before Sweep", "  a.b\n  c.d\n") + dump("After Sweep", "  a.b\n")) ==
        std::vector<std::string>{"Sweep  +0 -1 ~0"});
}

TEST_CASE("a log cut anywhere still opens") {
  const std::string log = sample("after.log");
  for (std::size_t length = 60; length < log.size(); length += 41)
    REQUIRE(outline_of(log.substr(0, length)).front() == nested_outline.front());
  CHECK(document::decode(log.substr(0, log.find("  return %1")))->is_truncated());
  CHECK(!document::decode(log)->is_truncated());
}

TEST_CASE("a failure in a log is marked on the offending line") {
  const shared_document whole = document::decode(sample("failed.log"));
  const step_view view(whole, whole->most_telling_step());
  CHECK(view.info().name == "one-shot-bufferize");
  CHECK(view.info().failure.starts_with("bad.mlir:2:8: error: op was not bufferized"));
  CHECK(view.code->op(view.offending_line) == "foo.bar");
  CHECK(view.sources.at(view.offending_line) == source_place{"bad.mlir", 2});
}

TEST_CASE("a crash in a log is put down to the pass that was running") {
  const std::string crash = "PLEASE submit a bug report\nStack dump:\n";
  CHECK(document::decode(sample("before.log") + crash)->steps().back().name == "symbol-dce");
  CHECK(document::decode(sample("before.log") + crash)->steps().back().failure ==
        "PLEASE submit a bug report\nStack dump:");
  CHECK(document::decode(sample("after.log") + crash)->steps().back().name == "(the next pass)");
}

TEST_CASE("a session finds where an op came in, and skips passes that change nothing") {
  session open(compiler(PANTILE_PROGRAM));
  open.open(PANTILE_TESTS_FOLDER "/inspector/samples/after.log");
  open.settle();
  CHECK(open.overview().first_step_with("memref.alloc") == 4);
  CHECK(open.overview().first_step_with("arith.addi") == 0);
  CHECK(open.overview().summary(1)->operations == 4);
  open.hides_unchanged = true;
  std::vector<int> visited;
  for (int count = 0; count < 4; ++count) {
    open.step(1);
    visited.push_back(open.wanted_step());
  }
  CHECK(visited == std::vector{1, 4, 6, 6});
}

TEST_CASE("a session reloads a file that changes, and keeps what it had if the new one is bad") {
  const support::scratch_folder folder;
  const std::string path = folder / "passes.log";
  write_file(path, sample("after.log"));
  session open(compiler(PANTILE_PROGRAM));
  open.open(path);
  open.settle();
  open.go_to(4);
  const auto await = [&](const auto& holds) {
    for (int turn = 0; turn < 2000 && (!holds() || open.is_busy());
         ++turn, std::this_thread::sleep_for(std::chrono::milliseconds(10)))
      open.poll();
    return holds();
  };
  write_file(path, replaced(sample("after.log"), "memref.alloc", "memref.alloca"));
  CHECK(await([&] { return open.view()->ops.contains("memref.alloca"); }));
  write_file(path, "nothing of use");
  CHECK(await([&] { return contains(open.problem(), "passes.log: it is not a pantile trace"); }));
  CHECK(open.view()->number == 4);
}

TEST_CASE("the selection follows a product from tile IR to SPIR-V, and back") {
  session open(compiler(PANTILE_PROGRAM));
  open.open("linear");
  open.settle();
  REQUIRE(open.view());
  open.go_to(0);
  open.settle();
  const selection chosen{line_with(*open.view()->code, "pantile.mma")};
  open.select(chosen);
  for (int number = 1; number < open.view()->whole->size(); ++number) {
    open.step(1);
    open.settle();
    INFO(open.view()->info().name << ": " << selected_line(open));
    CHECK(is_product(*open.view()->code, open.selected().line));
  }
  open.go_to(0);
  open.settle();
  CHECK(open.selected() == chosen);
}

TEST_CASE("the selection waits for its own function while passes run on others") {
  session open(compiler(PANTILE_PROGRAM));
  open.open(PANTILE_TESTS_FOLDER "/inspector/samples/after.log");
  open.settle();
  open.select({line_with(*open.view()->code, "linalg.fill")});
  std::string selected;
  for (int number = 1; number < open.view()->whole->size(); ++number) {
    open.step(1);
    open.settle();
    selected += fmt::format("{} ", open.selected().line == none ? "-" : open.view()->code->op(open.selected().line));
  }
  CHECK(selected == "- linalg.fill - linalg.fill - linalg.fill - linalg.fill ");
}

TEST_CASE("a comparison pairs passes by name, around those that only one side has") {
  const auto log = [](std::string_view names) {
    std::string text;
    for (const char name : names) text += fmt::format("// -----// IR Dump After {} //----- //\nmodule {{\n}}\n", name);
    return document::decode(text);
  };
  const comparison paired(log("acbcxd"), log("abcyzd"));
  std::vector<int> partners(6);
  for (int number = 0; number < 6; ++number) partners[number] = paired.partner_of(number);
  CHECK(partners == std::vector{0, none, 1, 2, none, 5});
  CHECK(paired.missing() == 2);
}

TEST_CASE("edited IR goes on from the right one of two passes of a name") {
  const auto labels = [](std::string_view names) {
    pantile::detail::trace recorded;
    for (const char name : names) recorded.passes.push_back({.name = std::string(1, name)});
    const document whole(recorded);
    std::string all;
    for (int number = 0; number < whole.size(); ++number)
      all += label_of(whole, number, {"a", "c", "b", "c#2", "d"}) + " ";
    return all;
  };
  CHECK(labels("acbxcd") == "a c b b c#2 d ");
  CHECK(labels("cd") == "c#2 d ");
}

TEST_CASE("a source line leads to its ops, and an op to the pass that made it") {
  session open(compiler(PANTILE_PROGRAM));
  open.open("linear");
  open.settle();
  const document& whole = *open.view()->whole;
  open.go_to(step_named(whole, "expand-math"));
  open.settle();
  const step_view& view = *open.view();
  const source_place place = view.sources.at(line_with(*view.code, "arith.addf"));
  const listing source(pantile::detail::read_file(place.file), syntax::plain);
  CHECK(contains(source.line(place.line - 1), "load(bias, n)"));
  reader marks(open);
  marks.pick_source(place);
  marks.refresh();
  CHECK(marks.is_sibling(line_with(*view.code, "arith.extf")));
  CHECK(!marks.is_sibling(line_with(*view.code, "xegpu.dpas")));
  CHECK(open.overview().birth_of(view.number, line_with(*view.code, "gpu.subgroup_id")) ==
        step_named(whole, "xe-distribute-subgroups"));
  CHECK(open.overview().birth_of(view.number, line_with(*view.code, "gpu.block_id")) ==
        step_named(whole, "outline-kernels"));
}

TEST_CASE("what is typed reaches the compiler as text, and a refusal leaves the last result open") {
  const support::scratch_folder folder;
  session open(compiler(PANTILE_PROGRAM));
  open.open("matmul");
  open.settle();
  open.request.schedule = fmt::format("$(touch${{IFS}}{0}) `touch {0}`", (folder / "made").string());
  open.compile();
  open.settle();
  CHECK_THAT(open.problem(), Catch::Contains("cannot read '$(touch${IFS}"));
  CHECK(std::filesystem::is_empty(folder.path()));
  CHECK(open.view()->whole->trace().program == "matmul");
}

TEST_CASE("a trace has the layout of shared memory") {
  const shared_document whole =
      compiler(PANTILE_PROGRAM)
          .compile({.kernel = "softmax", .target = "xe-pvc", .schedule = "tile=M:1,N:512 subgroups=N:4"})
          .whole;
  REQUIRE(whole);
  const step_view view(whole, step_named(*whole, "materialise"));
  const std::vector<subject> found = subject_finder(view).on(line_with(*view.code, "pantile.write_shared"));
  CHECK(found.at(0).name == "memory");
  CHECK(found.at(0).parts.at(0).element == "f32");
  CHECK(found.at(0).parts.at(0).arrangement.size(axis::address) == 4);
}

TEST_CASE("a failure in a trace is marked on the op that it names, among those of its source line") {
  auto recorded = pantile::detail::decode_trace(sample("version-1.trace"));
  recorded.passes[1].failure = "it left invalid IR\ncopy.cpp:4: 'vector.load' op is out of bounds";
  CHECK(step_view(std::make_shared<document>(recorded), 1).offending_line == 2);
  recorded.passes[1].failure = "copy.cpp:5: a tile of M=8 needs more shared memory";
  CHECK(step_view(std::make_shared<document>(recorded), 1).offending_line == 3);
}

TEST_CASE("the catalogue is what pantile lists") {
  const catalogue offers = compiler(PANTILE_PROGRAM).list();
  REQUIRE(offers.kernel("matmul_transposed") != nullptr);
  CHECK(offers.kernel("matmul_transposed")->description.ends_with("in f32 or i32"));
  CHECK(offers.kernel("softmax")->types == std::vector<std::string>{"f16", "bf16", "f32"});
  CHECK(std::ranges::count(offers.targets, "xe-bmg", &catalogue::entry::name) == 1);
}

TEST_CASE("a missing compiler is named") {
  session open(compiler("/nonexistent/pantile"));
  open.open("matmul");
  open.settle();
  CHECK_THAT(open.problem(), Catch::StartsWith("cannot run /nonexistent/pantile: No such file"));
}
