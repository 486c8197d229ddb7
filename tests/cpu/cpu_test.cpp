// What is particular to the CPU: edges against guard pages in each instruction set, threads, scratch, and refusals.
// tests/kernels covers the language on this target.
#include <catch2/catch.hpp>
#include <common/reference.hpp>
#include <pantile/kernels/stock.hpp>
#include <pantile/runtime/package_file.hpp>
#include <pantile/targets/cpu.hpp>

#include <sys/wait.h>

#include <future>
#include <set>

#include "guarded.hpp"
#include "support/errors.hpp"
#include "support/generated_kernel.hpp"
#include "support/harness.hpp"
#include "support/scratch.hpp"

using namespace pantile;
using namespace pantile::kernels;
using namespace support;

namespace {

constexpr auto layer = linear<f32, activation::relu>;

/// Runs a package that has a stock kernel's name, with each end of every tensor in turn against a guard page. Returns
/// what is wrong, or nothing.
std::string fault_of(const package& compiled, const extents& sizes) {
  apps::run_arrays arrays;
  apps::complete(arrays, compiled.arguments(), sizes, 1);
  const auto expected = apps::reference(compiled.name(), arrays.sources, sizes).expected(arrays.results[0]);
  const cpu::module loaded(compiled);
  for (const guarded_end end : {guarded_end::first, guarded_end::last}) {
    array result = arrays.results[0];
    std::list<guarded_copy> copies;
    std::vector<const void*> tensors;
    tensors.reserve(arrays.sources.size() + 1);
    for (const array& source : arrays.sources) tensors.push_back(copies.emplace_back(source, end).bytes().data());
    tensors.push_back(copies.emplace_back(result, end).bytes().data());
    loaded.launch(tensors, sizes);
    std::ranges::copy(copies.back().bytes(), result.bytes().begin());
    if (std::string fault = compare(result, expected).fault(); !fault.empty()) return fault;
  }
  return "";
}

/// The first size is compiled in; then one dynamic package meets them all. What the host lacks is only compiled.
template <class Kernel>
void check_edges(Kernel kernel, const std::string& name, const std::vector<extents>& all_sizes,
                 const detail::cpu::instruction_set& isa) {
  extents unknown;
  for (const auto& entry : all_sizes[0]) unknown.set(entry.name(), dynamic);
  const options settings{.name = name, .schedule = fmt::format("isa={}", isa.name)};
  const package fixed = compile(kernel, all_sizes[0], cpu::host, settings);
  const package general = compile(kernel, unknown, cpu::host, settings);
  if (!host_has(isa)) return check_refusal("which this processor lacks", [&] { (void)cpu::module(general); });
  INFO(name << " for " << isa.name);
  CHECK_THAT(fault_of(fixed, all_sizes[0]), Catch::Equals(""));
  for (const extents& sizes : all_sizes) {
    INFO(detail::format_extents(sizes));
    CHECK_THAT(fault_of(general, sizes), Catch::Equals(""));
  }
}

const std::vector<extents> matmul_sizes{
    {M{29}, N{83}, K{67}}, {M{1}, N{1}, K{1}}, {M{5}, N{19}, K{1101}}, {M{19}, N{33}, K{2115}}, {M{17}, N{530}, K{3}}};

struct thread_setting {
  explicit thread_setting(int count) { cpu::set_threads(count); }
  thread_setting(const thread_setting&) = delete;
  thread_setting& operator=(const thread_setting&) = delete;
  ~thread_setting() { cpu::set_threads(0); }
};

}  // namespace

TEST_CASE("integer matmuls stay inside their tensors, with each dot-product instruction") {
  const auto isa = detail::cpu::instruction_set_named(GENERATE("avx2", "avx2_vnni", "avx512", "avx512_vnni", "amx"));
  check_edges(linear<i8>, "linear", matmul_sizes, isa);
  check_edges(matmul<u8>, "matmul", matmul_sizes, isa);
}

TEST_CASE("floating kernels stay inside their tensors, at each vector width") {
  const auto isa = detail::cpu::instruction_set_named(GENERATE("avx2", "avx512"));
  check_edges(layer, "linear_relu", matmul_sizes, isa);
  check_edges(matmul<bf16>, "matmul", matmul_sizes, isa);
  check_edges(linear<f16>, "linear", {{M{7}, N{23}, K{301}}, {M{40}, N{3}, K{50}}}, isa);
  check_edges(softmax<f16>, "softmax", {{M{19}, N{37}}, {M{1}, N{2051}}}, isa);
  check_edges(depthwise_conv<f16>, "depthwise_conv", {{B{2}, H{7}, W{6}, C{19}, KH{3}, KW{2}, OH{6}, OW{6}}}, isa);
}

TEST_CASE("bf16 matmuls stay inside their tensors, with the instructions made for them") {
  const auto isa = detail::cpu::instruction_set_named(GENERATE("avx512_bf16", "amx"));
  check_edges(linear<bf16>, "linear", matmul_sizes, isa);
}

TEST_CASE("a matmul with few columns, or with its left operand transposed, stays inside its tensors") {
  const auto isa = detail::cpu::instruction_set_named(GENERATE("avx2", "avx512"));
  check_edges(layer, "linear_relu", {{M{41}, N{3}, K{101}}}, isa);
  const auto gram = [](in<f32, K, M> x, out<f32, M, N> y) {
    parallel<M, N>([&](auto m, auto n) {
      const auto step = [&](auto k, auto acc) { return mma(load(x, k, m), load(rename<M, N>(x), k, n), acc); };
      store(y, fold<K>(zeros<f32>(m, n), step), m, n);
    });
  };
  const package compiled = compile(gram, {M{7}, N{7}, K{2}}, cpu::host, {.schedule = fmt::format("isa={}", isa.name)});
  if (!host_has(isa)) return;
  const array x = random_array(element::f32, {2, 7});
  const guarded_copy source(x, guarded_end::last);
  array y = apps::poisoned_array(element::f32, {7, 7});
  cpu::module(compiled).launch({source.bytes().data(), y.bytes().data()});
  const auto expected =
      tabulate(7, 7, [&](auto m, auto n) { return x.get(m) * x.get(n) + x.get(7 + m) * x.get(7 + n); });
  CHECK_THAT(apps::compare(y, expected.elements), Catch::Equals(""));
}

TEST_CASE("tiles that a loop carries may trade places, and may be conditions") {
  const auto kernel = [](in<i32, M> x, out<i32, M> y) {
    parallel<M>([&](auto m) {
      const auto start = load(x, m);
      const auto [low, high, is_odd] =
          fold_each<K>(std::tuple{start, start + 1, start < 0},
                       [&](auto /*k*/, auto a, auto b, auto flag) { return std::tuple{b, a + b, !flag}; });
      store(y, select(is_odd, low, high), m);
    });
  };
  const array x = random_array(element::i32, {37});
  values expected = values_of(x);
  // Five Fibonacci steps from (x, x + 1) give (8x + 5, 13x + 8), and turn the condition over.
  for (double& value : expected) value = value >= 0 ? 8 * value + 5 : 13 * value + 8;
  check_package(compile(kernel, {M{37}, K{5}}, cpu::host), {x}, {{{37}, expected}});
}

TEST_CASE("cse and canonicalize, before or after the storage is planned, change no result") {
  const unsigned seed = GENERATE(Catch::Generators::range(2000U, 2000U + (std::getenv("MANY") ? 200 : 24)));
  const recipe plan = generate_recipe(seed);
  const options settings{.passes = {{seed % 2 == 0 ? "build-tile-ir" : "cpu-plan-storage", "cse,canonicalize,cse"}}};
  INFO("seed " << seed << ": " << plan.describe());
  check_package(package(detail::compile_request(request_of(plan, settings), cpu::host, false)), plan.sources,
                plan.results);
}

TEST_CASE("a grid is cut into pieces that cover it once, for any number of threads") {
  const int threads = GENERATE(1, 2, 7, 64);
  const std::vector<std::int64_t> sizes{3, GENERATE(1, 100, 1000), 200};
  const std::vector<detail::grid_axis> grid{{0, 1, 1, 0}, {1, 480, 24, 24}, {2, 200, 64, 4}};
  const detail::cpu::tiling tiles(grid, sizes, threads);
  std::vector<int> visits(sizes[0] * sizes[1] * sizes[2]);
  for (std::int64_t number = 0; number < tiles.count(); ++number) {
    const auto tile = tiles.tile(number);
    for (std::size_t index = 0; index < grid.size(); ++index) {
      REQUIRE(tile[2 * index] % grid[index].grain == 0);
      REQUIRE(tile[2 * index + 1] <= grid[index].tile);
    }
    for (std::int64_t cell = 0; cell < tile[3] * tile[5]; ++cell)
      ++visits.at((tile[0] * sizes[1] + tile[2] + cell / tile[5]) * sizes[2] + tile[4] + cell % tile[5]);
  }
  CHECK(std::ranges::count(visits, 1) == std::ssize(visits));
  // The smallest grid has 12 grains. With work for only half of the threads, another cut would always pay.
  CHECK(2 * tiles.count() > std::min(threads, 12));
}

TEST_CASE("threads share a launch") {
  const extents sizes{M{301}, N{200}, K{40}};
  const package compiled = compile(layer, sizes, cpu::host, {.name = "linear_relu"});
  const thread_setting setting(GENERATE(1, 5));
  CHECK_THAT(fault_of(compiled, sizes), Catch::Equals(""));

  // A forked child has none of the parent's workers.
  const pid_t child = ::fork();
  if (child == 0) ::_exit(fault_of(compiled, sizes).empty() ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("a forked child counts the processors that it has been given") {
  REQUIRE(cpu::threads() >= 1);
  const pid_t child = ::fork();
  if (child == 0) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(::sched_getcpu(), &one);
    ::unsetenv("PANTILE_THREADS");
    ::_exit(::sched_setaffinity(0, sizeof one, &one) == 0 ? cpu::threads() : 0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == 1);
}

TEST_CASE("a thread starts on its own share of the tiles, and takes every one that the others leave") {
  detail::cpu::tile_shares shares(1000, 3);
  std::vector<std::int64_t> taken;
  for (const std::size_t thread : {1, 0}) shares.take(thread, [&](std::int64_t number) { taken.push_back(number); });
  REQUIRE(taken.size() == 1000);
  for (std::int64_t turn = 0; turn < 1000; ++turn) REQUIRE(taken[turn] == (333 + turn) % 1000);
}

TEST_CASE("a package for several processors runs the best code that this one has") {
  using detail::cpu::instruction_set;
  const extents sizes{M{29}, N{83}, K{67}};
  const scratch_folder folder;
  const options settings{.name = "linear", .schedule = "isa=avx512,amx,avx2"};
  save_package(folder / "layer", compile(linear<bf16>, sizes, cpu::host, settings));
  const package compiled = load_package(folder / "layer");
  CHECK_THAT(fault_of(compiled, sizes), Catch::Equals(""));

  const auto chosen = [&](bool (*has)(const instruction_set&)) {
    const detail::program* best = detail::cpu::best_program(compiled.detail_contents(), has);
    return best != nullptr ? best->instruction_set : "none";
  };
  CHECK(chosen([](const instruction_set& /*isa*/) { return true; }) == "amx");
  CHECK(chosen([](const instruction_set& isa) { return !isa.has_amx; }) == "avx512");
  CHECK(chosen([](const instruction_set& isa) { return !isa.is_avx512(); }) == "avx2");
  CHECK(chosen([](const instruction_set& /*isa*/) { return false; }) == "none");
  check_refusal("an object holds code for one instruction set",
                [&] { cpu::compile_object(folder / "layer.o", linear<bf16>, sizes, settings); });
}

TEST_CASE(
    "an instruction set is off if a virtual machine hides a part of it, or the system does not save its registers") {
  using detail::cpu::processor_features;
  const auto best_without = [](void (*hide)(processor_features&)) {
    processor_features features{~0U, ~0U, {~0U, ~0U, ~0U, ~0U}, ~0U, ~0U};
    hide(features);
    std::string_view best = "none";
    for (const auto& isa : detail::cpu::instruction_sets) best = features.cover(isa) ? isa.name : best;
    return best;
  };
  CHECK(best_without([](processor_features& /*all*/) {}) == "amx");
  CHECK(best_without([](processor_features& all) { all.saved_state = 0x2e7; }) == "avx512_bf16");
  CHECK(best_without([](processor_features& all) { all.leaf7_1 &= ~bit_AVX512BF16; }) == "avx512_vnni");
  CHECK(best_without([](processor_features& all) { all.leaf7[2] &= ~bit_AVX512VNNI; }) == "avx512");
  CHECK(best_without([](processor_features& all) { all.leaf7[1] &= ~bit_AVX512BW; }) == "avx2_vnni");
  CHECK(best_without([](processor_features& all) { all.saved_state = 7, all.leaf7_1 = 0; }) == "avx2");
  CHECK(best_without([](processor_features& all) { all.basic &= ~bit_F16C; }) == "none");
}

TEST_CASE("a container's quota is the tightest of its groups', rounded up") {
  const support::scratch_folder root;
  const auto write = [&](std::string_view name, std::string_view text) {
    std::filesystem::create_directories((root / name).parent_path());
    detail::write_file(root / name, text);
  };
  const auto quota = [&] { return detail::cpu::processor_quota(root.path()).value_or(0); };
  CHECK(quota() == 0);
  write("proc/self/cgroup", "0::/pod/app\n");
  write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  CHECK(quota() == 0);
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  CHECK(quota() == 3);

  // In version 1, a container sees its own group at the top, though its path is the host's.
  write("proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  CHECK(quota() == 0);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  CHECK(quota() == 1);
}

TEST_CASE("the pool keeps its threads from one job to the next") {
  std::mutex lock;
  std::set<pid_t> seen;
  for (int job = 0; job < 20; ++job) {
    std::atomic<int> arrived = 0;
    detail::cpu::thread_pool::instance().run(2, [&] {
      for (++arrived; arrived < 3;) std::this_thread::yield();
      const std::scoped_lock turn(lock);
      seen.insert(::gettid());
    });
  }
  CHECK(seen.size() == 3);
}

TEST_CASE("several threads compile and launch at once") {
  const thread_setting setting(3);
  const package shared = compile(broadcast_add<f32>, {M{dynamic}, N{dynamic}}, cpu::host, {.name = "broadcast_add"});
  std::vector<std::future<std::string>> faults;
  for (const int rows : {70, 101, 150, 207}) {
    faults.push_back(std::async(std::launch::async, [&shared, rows] {
      const extents sizes{M{rows}, N{300}, K{9}};
      std::string fault = fault_of(compile(layer, sizes, cpu::host, {.name = "linear_relu"}), sizes);
      for (int repeat = 0; repeat < 3; ++repeat) fault += fault_of(shared, sizes);
      return fault;
    }));
  }
  for (auto& fault : faults) CHECK_THAT(fault.get(), Catch::Equals(""));
}

TEST_CASE("neither code nor scratch memory grows with the problem") {
  const std::int64_t size = GENERATE(std::int64_t{5000}, 500'000, dynamic);
  const package compiled = compile(layer, {M{size}, N{size}, K{size}}, cpu::host);
  CHECK(compiled.code().size() < 32 << 10);
  CHECK(compiled.detail_contents().kernels[0].shared_bytes < 4 << 20);
}

TEST_CASE("compile_object writes an object and its header") {
  const scratch_folder folder;
  cpu::compile_object(folder / "add.o", broadcast_add<i8>, {M{dynamic}, N{3}},
                      {.name = "add", .argument_names = {"int"}});
  CHECK_THAT(detail::read_file(folder / "add.o"), Catch::StartsWith(ELFMAG));
  CHECK_THAT(detail::read_file(folder / "add.h"),
             Catch::Contains(
                 "pantile_add(const int8_t* int_0, const int8_t* argument1_1, int8_t* argument2_2, int64_t M_size)"));
}

TEST_CASE("what the CPU cannot do is refused") {
  const extents sizes{M{64}, N{64}, K{64}};
  const auto scheduled = [&](const char* text) {
    return [&, text] { compile(layer, sizes, cpu::host, {.schedule = text}); };
  };
  check_refusal("choose from avx2, avx2_vnni, avx512, avx512_vnni", scheduled("isa=neon"));
  check_refusal("the tile of K is 1, but mma needs 2 or more", scheduled("tile=K:1"));
  check_refusal("needs over 1 GiB of scratch memory", scheduled("tile=N:65536,K:65536"));
  check_refusal("no loop of kernel takes tiles of it", scheduled("tile=B:4"));
  check_refusal("it must be from 1 to 1024", [] { cpu::set_threads(-1); });

  constexpr cpu::schedule small{.tile{M{12}}, .isa = cpu::instructions::avx2};
  const package compiled = compile<small>(broadcast_add<f32>, {M{4}, N{4}}, cpu::host);
  CHECK(compiled.detail_contents().kernels[0].schedule == "tile=M:12,N:4 isa=avx2");
  const cpu::module loaded(compiled);
  std::array<float, 48> memory{};
  check_refusal("overlaps", [&] { loaded.launch({memory.data(), &memory[16], &memory[19]}); });
  check_refusal("is null", [&] { loaded.launch({memory.data(), nullptr, &memory[32]}); });
  check_refusal("was compiled for M = 4, not 5",
                [&] { loaded.launch({memory.data(), &memory[16], &memory[32]}, M{5}); });

  detail::program contents = compiled.detail_contents();
  for (const std::size_t length : {contents.code.size() - 1, contents.code.size() / 2, std::size_t{0}}) {
    contents.code.resize(length);
    check_refusal("not an object that pantile made", [&] { (void)cpu::module(package(contents)); });
  }
  contents.target = "xe-pvc";
  check_refusal("not for cpu", [&] { (void)cpu::module(package(contents)); });
}
