// Mistakes that types cannot catch are refused with the user's line.
#include <pantile/kernels/stock.hpp>
#include <pantile/pantile.hpp>
#include <support/errors.hpp>

using namespace pantile;
using namespace pantile::dims;
using support::check_refusal;

namespace {

using source = in<i8, M>;
using result = out<i8, M>;

void check_mistake(const std::string& text, const std::function<void(source, result)>& kernel) {
  check_refusal(text, [&] { compile([&](source x, result y) { kernel(x, y); }, extents{M{8}, N{8}}, xe::pvc); });
}

}  // namespace

TEST_CASE("a misshapen program is refused") {
  check_mistake("has no kernel", [](source, result) {});
  check_mistake("stores nothing", [](source x, result) { parallel<M>([&](auto m) { load(x, m); }); });
  check_mistake("tiles exist only inside parallel", [](source x, result) { load(x, 0); });
  check_mistake("cannot be nested", [](source, result) { parallel<M>([](auto) { parallel<N>([](auto) {}); }); });
  check_mistake("K has no size", [](source, result) { parallel<K>([](auto) {}); });
  check_mistake("no earlier kernel stores", [](source, result y) {
    const auto never = temporary<i8, M>();
    parallel<M>([&](auto m) { store(y, load(never, m), m); });
  });
  check_refusal("runs only inside compile()", [] { parallel<M>([](auto) {}); });
}

TEST_CASE("a refusal gives the line of the mistake") {
  const auto kernel = [](source x, result y) { parallel<M>([&](auto m) { store(y, load(x, m) + 300, m); }); };
  check_mistake(fmt::format("language_test.cpp:{}: 300 does not fit in i8", __LINE__ - 1), kernel);
}

TEST_CASE("a tile cannot leave its loop") {
  check_mistake("outside the loop", [](source x, result y) {
    parallel<M>([&](auto m) {
      std::optional<tile<i8, M>> escaped;
      sequential<N>([&](auto) { escaped = load(x, m); });
      store(y, *escaped, m);
    });
  });
}

TEST_CASE("an impossible schedule is refused at run time too") {
  const auto check_schedule = [](const target& machine, const std::string& schedule, const std::string& text) {
    check_refusal(
        text, [&] { compile(kernels::linear<f16>, extents{M{512}, N{512}, K{512}}, machine, {.schedule = schedule}); });
  };
  check_schedule(xe::pvc, "tile=Q:8", "the schedule names Q");
  check_schedule(xe::pvc, "tile=K:24", "needs a multiple of 16");
  check_schedule(xe::pvc, "registers=64", "registers must be 128 or 256");
  check_schedule(xe::pvc, "tile=M:256,N:256 subgroups=M:8,N:4 registers=128", "there is room for 384");
  check_schedule(xe::pvc, "stages=2", "this target takes tile=");
  check_schedule(nv::sm90, "tile=M:128,N:256,K:64 stages=16", "bytes of shared memory");
}

TEST_CASE("names that reach generated code must be identifiers") {
  check_refusal("cannot name a program",
                [] { compile(kernels::softmax<f32>, extents{M{2}, N{2}}, xe::pvc, {.name = "a\"; b"}); });
}

TEST_CASE("an update in place must not race") {
  const auto check_update = [](const std::string& text, const std::function<void(inout<i8, M>)>& kernel) {
    check_refusal(text, [&] { compile([&](inout<i8, M> x) { kernel(x); }, extents{M{8}, N{8}}, xe::pvc); });
  };
  check_update("tiles along M would race", [](auto x) { parallel<M>([&](auto m) { store(x, load(x, m + 1), m); }); });
  check_update("tiles along N would race",
               [](auto x) { parallel<M, N>([&](auto m, auto) { store(x, load(x, m) + 1, m); }); });
  check_update("loads a tensor after it has stored", [](auto x) {
    parallel<M>([&](auto m) {
      store(x, zeros<i8>(m), m);
      load(x, m);
    });
  });
}

TEST_CASE("a bound, a divisor and a whole dimension each have their conditions") {
  check_mistake("the divisor must be positive",
                [](source x, result y) { parallel<M>([&](auto m) { store(y, load(x, m / 0), m); }); });
  check_mistake("a fold with a bound cannot store", [](source x, result y) {
    parallel<M>([&](auto m) { fold_below<N>(m, load(x, m), [&](auto, auto acc) { return store(y, acc, m), acc; }); });
  });
  check_mistake("the bound of fold<N> varies along M", [](source, result) {
    parallel<M>([&](auto m) {
      fold_below<N>(m, zeros<i32>(m), [&](auto n, auto acc) { return acc + sum<N>(coordinate(n)); });
    });
  });
  const auto total = [](in<i32, M, N> x, out<i32, M> y) {
    parallel<M>([&](auto m) { whole<N>([&](auto n) { store(y, sum<N>(load(x, m, n)), m); }); });
  };
  check_refusal("whole<N> needs a static size", [&] { compile(total, extents{M{8}, N{dynamic}}, xe::pvc); });
  check_refusal("whole<N> needs a tile that holds all of N, and it has 32",
                [&] { compile(total, extents{M{8}, N{64}}, xe::pvc, {.schedule = "tile=N:32"}); });
}

TEST_CASE("atomic additions that would depend on the tiles or race are refused") {
  const auto check = [](const std::string& text, const std::function<void(inout<i32, N>, range<M>, range<N>)>& body) {
    const auto kernel = [&](inout<i32, N> y) { parallel<M, N>([&](auto m, auto n) { body(y, m, n); }); };
    check_refusal(text, [&] { compile(kernel, extents{M{8}, N{8}}, xe::pvc); });
  };
  check("once for each tile of M, which the value lacks",
        [](auto y, auto /*m*/, auto n) { atomic_add(y, coordinate(n), n); });
  check("so it can neither load it nor store to it",
        [](auto y, auto m, auto n) { atomic_add(y, load(y, n) + coordinate(m), n); });
}

TEST_CASE("a running sum that would start again in each tile is refused") {
  const auto kernel = [](in<i32, N> x, out<i32, N> y) {
    parallel<>([&] { sequential<N>([&](auto n) { store(y, cumsum<N>(load(x, n)), n); }); });
  };
  check_refusal("cumsum<N> covers one tile of N. Carry the sum", [&] { compile(kernel, N{dynamic}, xe::pvc); });
  check_mistake("M is shared out by parallel",
                [](source x, result y) { parallel<M>([&](auto m) { store(y, cast<i8>(cumsum<M>(load(x, m))), m); }); });
}

TEST_CASE("a condition that varies within a tile is refused") {
  const auto kernel = [](source x, result y) {
    parallel<M>([&](auto m) { when(m < 3, [&] { store(y, load(x, m), m); }); });
  };
  check_refusal("the condition of when must be the same throughout a tile, so M needs a tile of 1",
                [&] { compile(kernel, M{8}, xe::pvc, {.schedule = "tile=M:4"}); });
}
