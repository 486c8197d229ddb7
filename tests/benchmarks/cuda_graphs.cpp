// On an NVIDIA GPU, holds a package's launches as a graph to its launches kernel by kernel, and times both:
//
//   cuda-graphs PACKAGE [SHAPE]...
//
// Each SHAPE gives the dynamic extents, as D0=100. Integer inputs are from 0 to 7, and to fail an assertion one is made
// very large. The results must be the same bit for bit, so the program must have no atomic sums.
#include <pantile/runtime.hpp>
#include <pantile/runtime/random_array.hpp>

#include <deque>
#include <future>

namespace {

using namespace pantile;
using namespace detail::cuda;

/// One set of a program's tensors, with a stream of its own.
class problem {
 public:
  problem(const loaded_program& plain, const extents& sizes, unsigned seed)
      : plain_(plain), given_(sizes), sized_(plain.contents(), sizes) {
    std::mt19937 random(seed);
    api().check(api().create_stream(&stream, stream_non_blocking), "create a stream");
    for (const package::argument& each : plain.compiled().arguments()) {
      array& values =
          arrays_.emplace_back(detail::random_array(each.type, sized_.buffers[arrays_.size()].shape, random));
      for (std::int64_t index = 0; !detail::is_floating(each.type) && index < values.size(); ++index)
        values.set(index, random() % 8);
      address memory = 0;
      api().check(api().allocate(&memory, values.bytes().size()), "allocate");
      pointers_.push_back(memory_.emplace_back(own(plain.context(), memory, api().release)).get());
      api().check(api().upload(memory, values.bytes().data(), values.bytes().size(), stream), "upload");
    }
    expected_ = results_of([&] { launch_plainly(); });
  }

  opaque stream = nullptr;

  void launch(const cuda::module& loaded) const { loaded.launch(pointers_, given_, stream); }

  void launch_plainly() const {
    stream_queue queue(plain_, stream);
    enqueue(plain_.contents(), plain_.arena(), sized_, detail::addresses_of(pointers_), queue);
  }

  void require_right(std::string_view what, const std::function<void()>& run) const {
    if (results_of(run) != expected_) detail::fail("{}: the results differ", what);
  }

  /// Sets the first element of the first input, which must be an integer.
  void spoil(bool is_spoilt) const {
    array values = arrays_.front();
    if (is_spoilt) values.set(0, 1 << 30);
    api().check(
        api().upload(std::bit_cast<address>(pointers_.front()), values.bytes().data(), values.bytes().size(), stream),
        "upload");
    api().wait(stream);
  }

 private:
  [[nodiscard]] std::vector<std::byte> results_of(const std::function<void()>& run) const {
    stream_queue queue(plain_, stream);
    const auto for_each_output = [&](const auto& visit) {
      for (std::size_t index = 0; index < pointers_.size(); ++index) {
        if (plain_.contents().buffers[index].role == detail::buffer_role::output)
          visit(std::bit_cast<address>(pointers_[index]), arrays_[index].bytes().size());
      }
    };
    for_each_output(
        [&](address start, std::size_t bytes) { api().check(api().fill(start, 0xff, bytes, stream), "poison"); });
    run();
    std::vector<std::byte> all;
    for_each_output([&](address start, std::size_t bytes) {
      all.resize(all.size() + bytes);
      queue.download(std::span(all).last(bytes), start);
    });
    return all;
  }

  const loaded_program& plain_;
  extents given_;
  detail::sized_program sized_;
  std::vector<array> arrays_;
  std::vector<owned> memory_;
  std::vector<const void*> pointers_;
  std::vector<std::byte> expected_;
};

void require_refusal(std::string_view what, const std::function<void()>& action) {
  try {
    action();
  } catch (const error& problem) {
    return fmt::print("  {}: {}\n", what, problem.what());
  }
  detail::fail("{}: nothing was thrown", what);
}

/// Prints the medians of how long the call takes, and of how long it is until the work is done, from an idle GPU.
void time(std::string_view what, opaque stream, const std::function<void(int)>& launch) {
  using clock = std::chrono::steady_clock;
  constexpr int rounds = 101;
  std::array<std::vector<double>, 2> samples;
  for (int round = 0; round < rounds; ++round) {
    const auto start = clock::now();
    launch(round);
    for (std::vector<double>& each : samples) {
      each.push_back(std::chrono::duration<double, std::micro>(clock::now() - start).count());
      api().wait(stream);
    }
  }
  for (std::vector<double>& each : samples) std::ranges::sort(each);
  fmt::print("  {:<28} the call {:8.1f} us, until done {:8.1f} us\n", what, samples[0][rounds / 2],
             samples[1][rounds / 2]);
}

void check_capture(const cuda::module& loaded, const problem& one, bool has_assertions) {
  opaque graph = nullptr;
  opaque instance = nullptr;
  api().check(api().begin_capture(one.stream, 0), "capture");
  one.launch(loaded);
  api().check(api().end_capture(one.stream, &graph), "capture");
  api().check(api().instantiate(&instance, graph, 0), "instantiate");
  const auto replay = [&] {
    api().check(api().launch_instance(instance, one.stream), "replay");
    api().wait(one.stream);
    loaded.check_assertions();
  };
  if (has_assertions) {
    one.spoil(true);
    require_refusal("a bad index in a replay", replay);
    require_refusal("a bad index in a launch", [&] { one.launch(loaded); });
    one.spoil(false);
  }
  one.require_right("the caller's capture", replay);
  one.require_right("a launch after that", [&] { one.launch(loaded); });
}

void measure(const package& compiled, const std::vector<extents>& shapes) {
  const context_scope scope(usable_context());
  const loaded_program plain(compiled, std::nullopt);
  const cuda::module loaded(compiled);
  std::deque<problem> all;
  for (const extents& sizes : shapes)
    all.emplace_back(plain, sizes, all.size()), all.emplace_back(plain, sizes, all.size());
  fmt::print("{} of {} launches on {}\n", compiled.name(), plain.contents().kernels.size(), loaded.device_name());
  const auto check = [&](const problem& each) {
    for (int round = 0; round < 3; ++round) each.require_right("a graph", [&] { each.launch(loaded); });
  };
  std::vector<std::future<void>> threads;
  threads.reserve(all.size());
  for (const problem& each : all) threads.push_back(std::async(std::launch::async, check, std::cref(each)));
  for (std::future<void>& each : threads) each.get();
  // On one stream they take turns with one graph, whose pointers and extents then change.
  for (problem& each : all) each.stream = all.front().stream;
  for (int round = 0; round < 2; ++round) std::ranges::for_each(all, check);
  const problem& first = all.front();
  first.require_right("launches in flight", [&] {
    for (int round = 0; round < 3; ++round) first.launch(loaded), all[1].launch(loaded), all.back().launch(loaded);
  });
  const bool has_assertions =
      std::ranges::any_of(plain.contents().buffers, [](const auto& each) { return !each.assertions.empty(); });
  check_capture(loaded, first, has_assertions);
  time("kernel by kernel", first.stream, [&](int /*round*/) { first.launch_plainly(); });
  time("as a graph", first.stream, [&](int /*round*/) { first.launch(loaded); });
  time("with new pointers each time", first.stream, [&](int round) { all[round % 2].launch(loaded); });
  if (all.size() > 2)
    time("with new extents each time", first.stream, [&](int round) { all[round % 2 * 2].launch(loaded); });
}

}  // namespace

int main(int count, char** words) try {
  if (count < 2) detail::refuse("usage: cuda-graphs PACKAGE [SHAPE]...");
  std::vector<extents> shapes(count == 2 ? 1 : 0);
  for (int word = 2; word < count; ++word) shapes.push_back(detail::parse_extents(words[word]));
  measure(load_package(words[1]), shapes);
} catch (const std::exception& problem) {
  (void)std::fprintf(stderr, "cuda-graphs: %s\n", problem.what());
  return 1;
}
