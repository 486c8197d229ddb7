// The very SPIR-V that a GPU would get, on whichever OpenCL device can run it.
#include <pantile/c_interface.h>

#include <common/arrays.hpp>
#include <pantile/kernels/stock.hpp>
#include <support/errors.hpp>
#include <support/scratch.hpp>

#include "sweep.hpp"

using namespace pantile;
using namespace pantile::dims;
namespace cl = pantile::detail::opencl;

namespace {

cl::own_queue queue_or_skip() {
  try {
    return cl::own_queue(cl::best_device());
  } catch (const error& problem) {
    constexpr int skipped = 77;
    fmt::print("skipped: {}\n", problem.what());
    std::exit(skipped);
  }
}

}  // namespace

TEST_CASE("a sample of the sweep through OpenCL", "[opencl]") {
  const cl::own_queue queue = queue_or_skip();
  const sweep::problem problem = sweep::make_problem(GENERATE(Catch::Generators::range(0, 9)));
  const package compiled(detail::compile_request(problem.job, xe::bmg, false));
  INFO(problem.description);
  array result = apps::poisoned_array(compiled.arguments().back().type, problem.expected.shape);
  opencl::module(compiled, queue.get()).run({problem.sources.begin(), problem.sources.end()}, {result});
  CHECK_THAT(support::fault_in(result, problem.expected), Catch::Equals(""));
}

TEST_CASE("OpenCL launches on the caller's queue and buffers", "[opencl]") {
  const cl::own_queue queue = queue_or_skip();
  const opencl::module add(
      compile(kernels::broadcast_add<i32>, {M{dynamic}, N{5}}, xe::pvc, {.argument_names = {"x", "bias", "y"}}),
      queue.get());
  std::array<std::vector<std::int32_t>, 3> host{
      {{1, 2, 3, 4, 5, -6, -7, -8, -9, -10}, {10, 20, 30, 40, 50}, std::vector(10, -1)}};
  std::vector<cl::owned> owners;
  std::vector<void*> buffers;
  for (const auto& values : host) {
    buffers.push_back(owners.emplace_back(cl::new_buffer(queue.get(), 4 * values.size())).get());
    REQUIRE(cl::api().write(queue.get(), buffers.back(), 1, 0, 4 * values.size(), values.data(), 0, nullptr, nullptr) ==
            0);
  }
  CHECK(add.time(buffers, extents{M{2}}) > 0);
  REQUIRE(cl::api().read(queue.get(), buffers[2], 1, 0, 40, host[2].data(), 0, nullptr, nullptr) == 0);
  CHECK(host[2] == std::vector{11, 22, 33, 44, 55, 4, 13, 22, 31, 40});

  support::check_refusal("the buffer for x has 40 bytes, and needs 60", [&] { add.launch(buffers, extents{M{3}}); });
  support::check_refusal("the output y overlaps x",
                         [&] { add.launch({buffers[0], buffers[1], buffers[0]}, extents{M{2}}); });
}

TEST_CASE("the C interface launches on unified shared memory, whatever its alignment", "[opencl]") {
  const cl::own_queue queue = queue_or_skip();
  auto* const context = cl::value_of<void*>(cl::api().of_queue, queue.get(), cl::queue_context);
  const cl::device device(cl::value_of<void*>(cl::api().of_queue, queue.get(), cl::queue_device));
  const cl::usm extension(device);
  void* (*allocate)(void*, void*, const void*, std::size_t, unsigned, int*) = extension["clSharedMemAllocINTEL"];
  int (*free)(void*, void*) = extension["clMemBlockingFreeINTEL"];

  const support::scratch_folder folder;
  save_package(folder / "product", compile(kernels::matmul<i8>, {M{dynamic}, N{dynamic}, K{dynamic}}, xe::bmg,
                                           {.argument_names = {"a", "b", "c"}}));
  pantile_module* module = nullptr;
  REQUIRE(pantile_load_opencl((folder / "product").c_str(), queue.get(), &module) == 0);
  // The later launches find the earlier ones' temporaries.
  for (const auto& [side, shift] : {std::pair(80, 0), {67, 0}, {64, 4}, {9, 12}}) {
    INFO(side << " square, " << shift << " bytes off");
    std::array arrays{support::random_array(element::i8, {side, side}),
                      support::random_array(element::i8, {side, side}),
                      apps::poisoned_array(element::i32, {side, side})};
    std::vector<std::byte*> places;
    for (const array& each : arrays) {
      places.push_back(
          static_cast<std::byte*>(allocate(context, device.handle, nullptr, each.bytes().size() + shift, 64, nullptr)) +
          shift);
      std::ranges::copy(each.bytes(), places.back());
    }
    std::vector<const void*> tensors(places.begin(), places.end());
    const std::string sizes = fmt::format("M={0},N={0},K={0}", side);
    REQUIRE(pantile_launch(module, tensors.data(), 3, sizes.c_str(), nullptr) == 0);
    cl::await_queue(queue.get());
    std::copy_n(places[2], arrays[2].bytes().size(), arrays[2].bytes().begin());
    const auto expected = support::tabulate(side, side, [&](auto row, auto column) {
      double total = 0;
      for (std::int64_t k = 0; k < side; ++k)
        total += arrays[0].get((row * side) + k) * arrays[1].get((k * side) + column);
      return total;
    });
    CHECK_THAT(support::fault_in(arrays[2], expected), Catch::Equals(""));

    tensors[1] = arrays[1].bytes().data();
    CHECK(pantile_launch(module, tensors.data(), 3, sizes.c_str(), nullptr) == 2);
    CHECK_THAT(pantile_last_error(), Catch::Contains("the pointer for b is not unified shared memory"));
    for (std::byte* each : places) free(context, each - shift);
  }
  pantile_release(module);
}

TEST_CASE("a failed OpenCL build shows its log", "[opencl]") {
  const cl::own_queue queue = queue_or_skip();
  detail::program broken = compile(kernels::matmul<f16>, {M{32}, N{32}, K{32}}, xe::pvc).detail_contents();
  for (std::size_t at = 0; (at = broken.code.find("intel_sub_group_f16", at)) != std::string::npos;)
    broken.code[at] = 'a';
  support::check_refusal("antel_sub_group_f16", [&] { return opencl::module(package(broken), queue.get()); });
}
