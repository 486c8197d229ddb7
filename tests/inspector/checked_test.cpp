// What the inspector makes of checked passes: verdicts, values, and an element's way.
#include <model/layout_choice.hpp>
#include <model/session.hpp>
#include <support/errors.hpp>

#include "fixtures.hpp"

using namespace fixtures;

TEST_CASE("a checked trace of format version 1 opens whole, at its wrong pass") {
  const shared_document whole = document::decode(sample("version-1-checked.trace"));
  std::vector<std::string> verdicts;
  for (const step& each : whole->steps()) verdicts.push_back(each.verdict->verdict);
  CHECK(verdicts == std::vector<std::string>{"reference", "right", "wrong", "not checked"});
  CHECK(whole->inputs.at(3)->inputs.at(1).shape == std::vector<std::int64_t>{2, 4});
  CHECK(whole->followed_element() == "arg0[1,1]");
  const auto view = std::make_shared<const step_view>(whole, whole->most_telling_step());
  CHECK(view->info().failure.starts_with("arg1[0, 1] is 9, and should be -6"));
  CHECK(view->code->op(view->offending_line) == "arith.muli");

  // The input is 0 -3 2 5 / 2 7 -1 0, and the wrong pass squares it instead of doubling it.
  layout_choice choice;
  choice.follow(view, first_selection(*view));
  CHECK(picture_of(*choice.shown()->sheets().at(0), 2, 4) == ". 9 . 25 / . 49 1 .");
  CHECK(choice.shown()->describe({0, 1, 2}).at(1) == "holds 1, and should hold -2");
  CHECK_THAT(choice.shown()->remarks(0), Catch::Contains("4 wrong elements are lit"));
  choice.follows = true;
  choice.follow(view, {line_with(*view->code, "xegpu.load_nd")});
  choice.settings.shows_values = true;
  choice.rebuild();
  CHECK(picture_of(*choice.shown()->sheets().at(0), 2, 4) == ". . . . / . 7 . .");
}

TEST_CASE("a damaged record of a check is refused with the cause") {
  const auto [old, fresh, cause] = GENERATE(table<std::string, std::string, std::string>({
      {R"("attach":3)", R"("attach":4)", "it adds to a pass that there is not"},
      {R"("verdict":"right")", R"("verdict":"fine")", "'fine' is not a verdict"},
      {R"("marks":".x.x.xx.")", R"("marks":".x")", "%3 has another number of elements"},
      {R"("subgroups":1)", R"("subgroups":2)", "has another number of elements"},
      {R"("type":"i32")", R"("type":"i3")", "has no element type"},
      {R"("slot":5)", R"("slot":-5)", "a hop has a negative place"},
  }));
  const std::string file = replaced(sample("version-1-checked.trace"), old, fresh);
  support::check_refusal(cause, [&] { const step_view view(document::decode(file), 2); });
}

// The interpreter knows no layouts at these stages, and the pictures know no numbers.
TEST_CASE("the followed element is lit at its own place in a product's operand") {
  const auto [target, pass] =
      GENERATE(table<std::string, std::string>({{"xe-pvc", "xe-distribute-lanes"}, {"xe-bmg", "xe-verify"}}));
  const shared_document whole = compiler(PANTILE_PROGRAM)
                                    .compile({.kernel = "linear", .target = target, .checks = true, .follow = "w[3,6]"})
                                    .whole;
  REQUIRE(whole);
  const auto view = std::make_shared<const step_view>(whole, step_named(*whole, pass));
  layout_choice choice;
  choice.follows = true;
  choice.follow(view, {view->journey->hops.back().line - 1});
  REQUIRE(choice.shown()->is_product());
  const sheet& weights = *choice.shown()->sheets().at(1);
  std::vector<std::pair<int, int>> lit;
  for (int row = 0; row < weights.size()[0]; ++row) {
    for (int column = 0; column < weights.size()[1]; ++column) {
      if (weights.look(row, column).is_lit) lit.emplace_back(row, column);
    }
  }
  CHECK(lit == std::vector<std::pair<int, int>>{{6, 3}});
  CHECK_THAT(view->without_folders(view->journey->hops.back().text), Catch::Contains("xegpu.dpas at stock.hpp:"));
}
