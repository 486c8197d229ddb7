// LLVM IR and the targets' code: the ops, source lines and layouts that their lines lead back to.
#include <pantile/trace/line_table.hpp>

#include <model/compiler.hpp>
#include <model/selection.hpp>
#include <support/errors.hpp>

#include "fixtures.hpp"

using namespace fixtures;

namespace {

shared_document compiled(const std::string& kernel, const std::string& target) {
  shared_document whole = compiler(PANTILE_PROGRAM).compile({.kernel = kernel, .target = target}).whole;
  REQUIRE(whole);
  return whole;
}

std::string source_of(const step_view& view, int line) {
  const source_place place = view.sources.at(line);
  const std::string* text = view.whole->held_source(place.file);
  return text == nullptr ? "" : std::string(listing(*text, syntax::plain).line(place.line - 1));
}

}  // namespace

TEST_CASE("line numbers are carried over only to the same instructions") {
  using pantile::detail::origins_in;
  const std::string plain = "f:\n  // a note\n  ld %a;\n\nL1:\n  @%p add %b;\n  .align 4\n  st %b;\n";
  const std::string annotated = "f:\n.loc 1 7 0\n  ld %x;\nT0:\n.loc 1 9 0\n  @%p add %y;\n  st %y;\n";
  CHECK(origins_in(plain, annotated, false) == std::vector{0, 0, 7, 0, 0, 9, 0, 9});
  CHECK(origins_in(plain, replaced(annotated, "add", "sub"), false).empty());

  const std::string body = "%1 = OpLabel\n{}%2 = OpFAdd %float %a %b\nOpFunctionEnd\n";
  const std::string marker = "%9 = OpFunctionCall %void %pantile_origin %uint_12\n";
  CHECK(origins_in(replaced(body, "{}", ""), "%uint_12 = OpConstant %uint 12\n" + replaced(body, "{}", marker), true) ==
        std::vector{0, 12});
}

TEST_CASE("the addition of the bias leads back to its C++ line from every form of the code, and forth to it") {
  const auto [target, addition] =
      GENERATE(table<std::string, std::string>({{"nv-sm90", "add.rn.f32"}, {"xe-pvc", "OpFAdd"}, {"cpu", "vaddps"}}));
  CAPTURE(target);
  const shared_document whole = compiled("linear", target);
  const step_view first(whole, 0);
  const int asked = line_with(*first.code, "arith.addf");
  REQUIRE_THAT(source_of(first, asked), Catch::Contains("load(bias, n)"));
  for (int number = step_named(*whole, "translate-to-llvm"); number < whole->size(); ++number) {
    const step_view view(whole, number);
    const std::string op = view.code->rules() == syntax::llvm ? "fadd" : addition;
    CAPTURE(view.info().name);
    const int found = carried_over({asked}, first, view).line;
    REQUIRE(found != none);
    CHECK(view.code->op(found) == op);
    CHECK(view.sources.at(found) == first.sources.at(asked));
    CHECK(view.last_mlir->code->op(view.origin_of(found)) == "llvm.fadd");
    CHECK(carried_over({found}, view, first).line == asked);
  }
}

TEST_CASE("a selection keeps its fragment from the lanes' code to the last line") {
  const std::string target = GENERATE("nv-sm90", "xe-pvc");
  const shared_document whole = compiled("linear", target);
  auto view = std::make_shared<const step_view>(whole, step_named(*whole, target.substr(0, 2) + "-distribute-lanes"));
  const std::vector<int> additions = view->code->lines_with("arith.addf");
  REQUIRE(additions.size() > 1);
  selection chosen{additions[1]};
  const fragment wanted = subject_finder(*view).on(chosen.line).at(0).parts.at(0);
  REQUIRE(wanted.first > 0);
  while (view->number + 1 < whole->size()) {
    auto next = std::make_shared<const step_view>(whole, view->number + 1);
    chosen = carried_over(chosen, *view, *next);
    view = next;
    CAPTURE(target, view->info().name);
    REQUIRE(chosen.line != none);
    const std::vector<subject> found = subject_finder(*view).on(chosen.line);
    REQUIRE(!found.empty());
    const fragment& shown = found[0].parts.at(0);
    CHECK(shown.arrangement == wanted.arrangement);
    CHECK(std::pair(shown.first, shown.count) == std::pair(wanted.first, wanted.count));
  }
}

TEST_CASE("an op that helps to load a fragment shows that fragment") {
  const shared_document whole = compiled("linear", "xe-pvc");
  const step_view lanes(whole, step_named(*whole, "xe-verify"));
  const step_view last(whole, whole->size() - 1);
  const int load = line_with(*lanes.code, "xegpu.load_nd");
  const auto calls = last.code->lines_with("OpFunctionCall");
  const auto call =
      std::ranges::find_if(calls, [&](int line) { return contains(last.code->line(line), "block_read"); });
  REQUIRE(call != calls.end());
  CHECK(subject_finder(last).on(*call).at(0).parts.at(0).arrangement ==
        subject_finder(lanes).on(load).at(0).parts.at(0).arrangement);
}

TEST_CASE("damaged origins are refused or ignored") {
  auto recorded = pantile::detail::decode_trace(sample("version-1.trace"));
  recorded.passes.resize(2);
  recorded.passes.push_back({.name = "emit", .language = "ptx", .text = "ld %a;\nst %a;\nret;\n"});
  nlohmann::json& origins = recorded.passes[2].attachments["code.origins"];
  origins["lines"] = {3, 1000};
  const step_view view(std::make_shared<document>(recorded), 2);
  CHECK(std::array{view.origin_of(0), view.origin_of(1), view.origin_of(2)} == std::array{2, none, none});
  origins["lines"] = {-3};
  support::check_refusal("code.origins: a line is negative", [&] { const document whole(recorded); });
  origins["lines"] = {3};
  recorded.passes[1].attachments["code.fragments"] = lowered_record{{{1, 1, 99, 0, 1, "f32"}}};
  support::check_refusal("a fragment lies outside its layout", [&] { const document whole(recorded); });
}
