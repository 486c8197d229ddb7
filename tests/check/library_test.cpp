// check() and inserted passes through the public interface, with no MLIR header.
#include <catch2/catch.hpp>
#include <pantile/check.hpp>
#include <pantile/kernels/stock.hpp>
#include <pantile/trace/check_records.hpp>

#include "support/harness.hpp"
#include "support/scratch.hpp"

using namespace pantile;
using namespace pantile::dims;
using Catch::Contains;

namespace {

std::vector<std::string> names_in(const check_report& report) {
  std::vector<std::string> names;
  names.reserve(report.passes.size());
  for (const pass_verdict& each : report.passes) names.push_back(each.pass);
  return names;
}

}  // namespace

TEST_CASE("upstream's passes go in by name, each with a verdict of its own") {
  const check_report report =
      check(kernels::linear<f16>, {M{40}, N{50}, K{70}}, xe::bmg,
            {.passes = {{"cse#2", "canonicalize{top-down=false}, loop-invariant-code-motion"}}});
  const std::vector<std::string> names = names_in(report);
  const auto first = std::ranges::find(names, "xe-distribute-lanes") - names.begin();
  CHECK(std::vector(names.begin() + first + 1, names.begin() + first + 5) ==
        std::vector<std::string>{"cse", "canonicalize{top-down=false}", "loop-invariant-code-motion", "xe-verify"});
  CHECK(report.passes.front().result == verdict::reference);
  CHECK(report.passes[first + 2].result == verdict::right);
  CHECK(report.first_wrong() == nullptr);
}

TEST_CASE("a pass that cannot go in is refused with the choices") {
  const auto with = [](inserted_pass pass, const target& machine = cpu::host) {
    compile(kernels::matmul<bf16>, {M{32}, N{32}, K{32}}, machine, {.passes = {std::move(pass)}});
  };
  CHECK_THROWS_WITH(with({"nowhere", "cse"}), Contains("cannot go after 'nowhere'; choose from build-kernel-ir, "));
  CHECK_THROWS_WITH(with({"cse", "no-such-pass"}), Contains("cannot insert 'no-such-pass'"));
  CHECK_THROWS_WITH(with({"cse", ""}), Contains("needs a name"));
  CHECK_NOTHROW(with({"aie-tile", "cse"}, aie::npu1));
}

TEST_CASE("given inputs tell the dynamic extents") {
  const array x = support::random_array(element::f32, {7, 19});
  const array bias = support::random_array(element::f32, {19});
  const extents open{M{dynamic}, N{dynamic}};
  CHECK(check(kernels::broadcast_add<f32>, open, nv::sm90, {}, {.sources = {x, bias}}).first_wrong() == nullptr);
  CHECK(check(kernels::broadcast_add<f32>, open, cpu::host, {}, {.sizes{M{3}, N{5}}}).passes.back().result ==
        verdict::right);
  CHECK_THROWS_WITH(check(kernels::broadcast_add<f32>, open, cpu::host), Contains("M is dynamic"));
  CHECK_THROWS_WITH(check(kernels::broadcast_add<f32>, open, cpu::host, {}, {.sources = {x}}),
                    Contains("takes 2 inputs, not 1"));
  CHECK_THROWS_WITH(check(kernels::broadcast_add<f32>, open, cpu::host, {}, {.sources = {x, x}}),
                    Contains("its shape is 7x19"));
}

// The layouts say where each element should be, and the interpreter moves numbers without them.
TEST_CASE("the values in a trace are the elements that the layouts put there") {
  const support::scratch_folder folder;
  const std::string path = folder / "trace";
  const array x = support::random_array(element::f32, {64, 64});
  const array bias = support::random_array(element::f32, {64});
  const target machine = GENERATE(as<target>(), xe::pvc, nv::sm90);
  check(kernels::broadcast_add<f32>, {M{64}, N{64}}, machine, {.schedule = "tile=M:64,N:64", .trace = path},
        {.sources = {x, bias}});
  const detail::trace recorded = detail::read_trace(path);
  const auto& pass = *std::ranges::find(recorded.passes, "assign-layouts", &detail::traced_pass::name);
  CHECK(detail::picture_in<detail::verdict_record>(pass)->verdict == "right");
  const auto held = detail::picture_in<detail::values_record>(pass)->values;
  const detail::traced_value& sum = pass.values.back();
  const auto& numbers = *std::ranges::find(held, sum.name, &detail::values_record::value::name);
  int wrong = 0;
  for (int position = 0; position < 64 * 64; ++position) {
    const detail::coordinates at = pass.layouts[sum.layout].at(
        position / sum.count / numbers.lanes, position / sum.count % numbers.lanes, position % sum.count);
    wrong += numbers.number_at(numbers.numbers, position) !=
             static_cast<float>(x.get((at[0] * 64) + at[1]) + bias.get(at[1]));
  }
  CHECK(wrong == 0);
}
