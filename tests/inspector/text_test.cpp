// Definitions and uses, the diff, and moving about in the text.
#include <model/reader.hpp>

#include "fixtures.hpp"

#include <random>

using namespace fixtures;

namespace {

/// The line that defines the last value named on the line that holds `words`.
int defining_line(const listing& code, std::string_view words) {
  const int definition = code.mentions_on(line_with(code, words)).back().definition;
  return definition == none ? none : code.at(definition).line;
}

change_size change_between(const std::string& before, const std::string& after, syntax rules = syntax::mlir) {
  const listing left(before, rules);
  const listing right(after, rules);
  return diff(left, right).size();
}

/// Ops that differ only in their operands, with values numbered from `first`.
std::string chain(const std::vector<std::array<int, 2>>& operands, int first, int extra_at = none) {
  std::string text = fmt::format("func.func @f(%{}: i32) {{\n", first);
  for (int number = 0; number < std::ssize(operands); ++number) {
    if (number == extra_at) text += fmt::format("  %new = arith.addi %{0}, %{0} : i32\n", first + number);
    text += fmt::format("  %{} = arith.addi %{}, %{} : i32\n", first + number + 1, first + operands[number][0],
                        first + operands[number][1]);
  }
  return text + "}\n";
}

}  // namespace

TEST_CASE("a use finds its definition, though other regions reuse the name") {
  const listing code(R"(func.func @f(%arg0: i32) {
  %0:2 = scf.for %i = %arg0 to %arg0 step %arg0 iter_args(%a = %arg0) {
    %1 = first.use %a
    inner.use %1
  }
  %1 = result.use %0#1
  scf.forall (%x, %y) in (4, 4) {
    outer.use %1
    index.use %y
  }
  cf.br ^bb1
^bb1(%2: i32):
  block.use %2
  stray.use %a
}
func.func @g(%arg0: i32) {
  "other.use"(%arg0) {text = "%1"} : (i32) -> () // %2
})",
                     syntax::mlir);
  CHECK(defining_line(code, "first.use") == 1);
  CHECK(defining_line(code, "inner.use") == 2);
  CHECK(defining_line(code, "result.use") == 1);
  CHECK(defining_line(code, "outer.use") == 5);
  CHECK(defining_line(code, "index.use") == 6);
  CHECK(defining_line(code, "cf.br") == 11);
  CHECK(defining_line(code, "block.use") == 11);
  CHECK(defining_line(code, "stray.use") == none);
  CHECK(defining_line(code, "other.use") == 15);
  CHECK(code.uses_of(0).size() == 4);
  CHECK(code.op(1) == "scf.for");
  CHECK(code.op(16) == "other.use");
  CHECK(code.op(11).empty());
}

TEST_CASE("LLVM IR and PTX have definitions too") {
  const listing llvm(
      "define void @f(i32 %0) {\n  br label %2\n\n2:  ; preds = %1\n  %3 = phi i32 [ %0, %2 ], %4\n  %4 = tail call "
      "i32 @g(i32 %3)\n}\n",
      syntax::llvm);
  CHECK(defining_line(llvm, "br label") == 3);
  CHECK(defining_line(llvm, "phi") == 5);
  CHECK(llvm.op(5) == "call");
  const listing ptx("\tmov.u32 \t%r1, 5;\n$L__BB0_1:\n\t@%p1 add.s32 \t%r2, 3, %r1;\n", syntax::assembly);
  CHECK(defining_line(ptx, "add.s32") == 0);
  CHECK(ptx.op(1).empty());
  CHECK(ptx.op(2) == "add.s32");
  const listing two("\tmov.u32 \t%r1, 5;\n.visible .entry b(\n\tmov.u32 \t%r1, 6;\n\tadd.s32 \t%r2, 3, %r1;\n",
                    syntax::assembly);
  CHECK(defining_line(two, "add.s32") == 2);
}

TEST_CASE("the diff ignores names, and sees a rewired operand") {
  std::mt19937 random(GENERATE(range(0, 20)));
  std::vector<std::array<int, 2>> operands(60);
  for (int number = 0; number < 60; ++number)
    operands[number] = {number, static_cast<int>(random() % std::max(number, 1))};
  const std::string original = chain(operands, 0);
  const int place = 5 + static_cast<int>(random() % 50);
  CHECK(change_between(original, chain(operands, 100)) == change_size{});
  CHECK(change_between(original, chain(operands, 7, place)) == change_size{.added = 1});
  CHECK(change_between(chain(operands, 7, place), original) == change_size{.removed = 1});
  std::swap(operands[place][0], operands[place][1]);
  CHECK(change_between(original, chain(operands, 100)) == change_size{.changed = 1});
}

TEST_CASE("the diff sees through aliases, locations and block numbers") {
  CHECK(change_between("#map = affine_map<(d0) -> (d0)>\na.b {m = #map} loc(#loc1)\n",
                       "a.b {m = affine_map<(d0) -> (d0)>}\n") == change_size{});
  CHECK(change_between("#map = [1]\n#map1 = [2]\na.b #map1\n", "#map = [2]\na.b #map\n") == change_size{});
  CHECK(change_between("#map = [1]\na.b #map\n", "#map = [2]\na.b #map\n") == change_size{.changed = 1});
  CHECK(change_between("f {\n  br ^bb1\n^bb1:  // pred: ^bb0\n}\n", "f {\n  br ^bb4\n^bb4:  // pred: ^bb2\n}\n") ==
        change_size{});
  CHECK(change_between("f {\n  br label %1\n1:\n}\n", "f {\n  br label %7\n7:\n}\n", syntax::llvm) == change_size{});
  CHECK(change_between("%0:2 = a.b\nc.d %0#0\n", "%0:2 = a.b\nc.d %0#1\n") == change_size{.changed = 1});
}

TEST_CASE("ops with no result put no other line out of step") {
  // Every line's history changes with the first, and one of many equal barriers goes.
  const int rounds = GENERATE(3, 400);
  const auto body = [&](int seed, int gone) {
    std::string text = fmt::format("%v0 = arith.constant {}\n", seed);
    for (int round = 0; round < rounds; ++round)
      text +=
          fmt::format("{}%v{} = a.b %v{} {{at = {}}}\n", round == gone ? "" : "gpu.barrier\n", round + 1, round, round);
    return text;
  };
  CHECK(change_between(body(1, none), body(2, 0)) == change_size{.removed = 1, .changed = 1});
}

TEST_CASE("a region's argument is the same when its op gains a result or loses another argument") {
  CHECK(change_between("scf.for %i = %a to %b {\n  a.b %i\n}\n", "%r = scf.for %i = %a to %b {\n  a.b %i\n}\n") ==
        change_size{.changed = 1});
  CHECK(change_between("func.func @f(%a: i8, %b: i32) {\n  a.b %b\n}\n", "func.func @f(%a: i32) {\n  a.b %a\n}\n") ==
        change_size{.changed = 1});
  CHECK(change_between("func.func @f(%a: i8, %b: i8) {\n  a.b %b\n}\n",
                       "func.func @f(%a: i8, %b: i8) {\n  a.b %a\n}\n") == change_size{.changed = 1});
}

TEST_CASE("a moved op keeps its partner, and its users are unchanged") {
  const listing before("a.a\nb.b\n%0 = arith.constant 1\n%1 = c.c %0 : f16\n", syntax::mlir);
  const listing after("%7 = arith.constant 1\na.a\nb.b\n%8 = c.c %7 : f32\n", syntax::mlir);
  const diff changes(before, after);
  CHECK(changes.size() == change_size{1, 1, 1});
  CHECK(changes.partner_of(0, 2) == 0);
  const auto [first, end] = changes.changed_columns(changes.rows().back(), 1, 100);
  CHECK(after.line(3).substr(first, end - first) == "f32");
}

TEST_CASE("the reader searches, follows uses and changes, and copies lines") {
  session open(compiler(PANTILE_PROGRAM));
  open.open(PANTILE_TESTS_FOLDER "/inspector/samples/after.log");
  open.settle();
  open.go_to(4);
  open.settle();
  reader place(open);
  const auto line = [&] { return open.selected().line; };
  place.query = "return";
  place.refresh();
  CHECK(place.matches() == std::vector{4, 10, 14});
  CHECK(line() == 4);
  place.next_match(-1);
  CHECK(line() == 14);
  place.next_match(1);
  place.next_change(1);
  CHECK(line() == 6);

  place.click(7, 5);
  std::vector<int> visited;
  for (int count = 0; count < 4; ++count) {
    place.next_use();
    visited.push_back(line());
  }
  CHECK(visited == std::vector{8, 9, 10, 7});
  place.click(3, 0);
  place.refresh();
  place.extend_to(4);
  CHECK(place.selected_text() == "    %1 = arith.muli %0, %0 : i32\n    return %1 : i32");
}

TEST_CASE("a search finds what the standard library does, at any place in a block") {
  std::mt19937 random(1);
  const auto letters = [&](std::size_t count) {
    std::string text(count, 0);
    for (char& each : text) each = std::string_view("ab\xe9")[random() % 3];
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::string text = letters(random() % 90);
    const std::string words =
        round % 4 == 0 && !text.empty() ? text.substr(random() % text.size()) : letters(1 + (random() % 5));
    const std::size_t from = random() % (text.size() + 2);
    REQUIRE(find_words(text, words, from) == text.find(words, from));
  }
}
