#include <pantile/core/isolation.hpp>
#include <pantile/core/text.hpp>
#include <pantile/runtime/array.hpp>
#include <support/errors.hpp>
#include <support/scratch.hpp>

using namespace pantile;
using namespace pantile::detail;
using support::check_fault;
using support::check_refusal;

TEST_CASE("narrow floats round to nearest even") {
  CHECK(static_cast<float>(f16(2049)) == 2048);
  CHECK(static_cast<float>(f16(2051)) == 2052);
  CHECK(static_cast<float>(bf16(257)) == 256);
  CHECK(static_cast<float>(bf16(259)) == 260);
  CHECK(std::isnan(static_cast<float>(bf16(NAN))));
}

TEST_CASE("an array saturates integers and guards its bounds") {
  array values(element::i8, {3});
  values.set(0, 300);
  values.set(1, -1.9);
  values.set(2, NAN);
  CHECK(std::array{values.get(0), values.get(1), values.get(2)} == std::array{127.0, -1.0, 0.0});
  check_refusal("outside an array of 3", [&] { values.set(3, 0); });
  check_refusal("outside an array of 3", [&] { values.set(-1, 0); });
  check_refusal("exceeds 1 TiB", [] { return array(element::f32, {1 << 30, 1 << 30}); });
}

TEST_CASE("extents are read and written as text") {
  CHECK(format_extents(parse_extents("M=5, N:dynamic,K=?")) == "M=5,N=?,K=?");
  CHECK(format_extents(parse_extents("M = 5\tN: 6,\n")) == "M=5,N=6");
  CHECK(split_fields("tile=M:8, prefetch=2", ';') == std::vector<std::string_view>{"tile=M:8,", "prefetch=2"});
  check_refusal("write it as M=512", [] { parse_extents("M"); });
  check_refusal("given twice", [] { parse_extents("M=1,M=2"); });
  check_refusal("cannot name a dimension", [] { parse_extents("a;b=1"); });
  for (const char* size : {"M=0", "M=-1", "M=1.5", "M=99999999999999999999"}) {
    check_refusal("a whole number from 1", [&] { parse_extents(size); });
  }
}

TEST_CASE("a file is replaced whole or not at all") {
  const support::scratch_folder folder;
  write_file(folder / "file", "old");
  {
    const pending_file abandoned(folder / "file", "new");
  }
  CHECK(read_file(folder / "file") == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  std::filesystem::create_symlink("file", folder / "link");
  write_file(folder / "link", "new");
  CHECK(read_file(folder / "file") == "new");
  check_refusal("cannot write it: No such file", [&] { write_file(folder / "missing/file", ""); });
}

TEST_CASE("isolated work returns its result, its error or the stage of its crash") {
  CHECK(run_isolated([](const stage_reporter&) { return std::string(1 << 20, '@'); }) == std::string(1 << 20, '@'));
  check_refusal("too large", [] { run_isolated([](const stage_reporter&) -> std::string { refuse("too large"); }); });
  check_fault("crashed in second", [] {
    run_isolated([](const stage_reporter& report) {
      report("first");
      report("second");
      return std::to_string(::raise(SIGKILL));
    });
  });
}
