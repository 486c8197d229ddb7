// Times work on an NVIDIA GPU. Each variant's launches are captured in a graph, so that the host's cost is left out.
#pragma once

#include "../device_problem.hpp"

namespace apps {

namespace driver = pantile::detail::cuda;

struct timing_driver {
  const pantile::detail::shared_library& library = driver::api().library;
  driver::status (*create_event)(driver::opaque*, unsigned) = library["cuEventCreate"];
  driver::status (*destroy_event)(driver::opaque) = library["cuEventDestroy_v2"];
  driver::status (*record)(driver::opaque, driver::opaque, unsigned) = library["cuEventRecordWithFlags"];
  driver::status (*elapsed)(float*, driver::opaque, driver::opaque) = library["cuEventElapsedTime"];
};

class stopwatch {
 public:
  using work = std::function<void()>;

  stopwatch() {
    check(driver::api().create_stream(&stream_, driver::stream_non_blocking));
    check(calls_.create_event(&start_, 0));
    check(calls_.create_event(&stop_, 0));
  }

  [[nodiscard]] driver::opaque stream() const { return stream_; }

  /// Each variant queues one launch on `stream()`.
  [[nodiscard]] std::vector<timing> compare(const std::vector<work>& variants, int rounds,
                                            const progress& report = {}) const {
    constexpr double microseconds_per_graph = 2000;
    std::vector<graph> graphs;
    const int repeats =
        std::clamp(static_cast<int>(microseconds_per_graph / time(capture(variants.front(), 1))), 4, 200);
    graphs.reserve(variants.size());
    for (const work& launch : variants) graphs.push_back(capture(launch, repeats));
    return interleave(graphs.size(), rounds, report, [&](std::size_t index) { return time(graphs[index]) / repeats; });
  }

  /// Captures one launch with an event on each side of every kernel. The events keep neighbours from overlapping.
  [[nodiscard]] launch_times time_launches(const work& launch) const {
    constexpr unsigned as_node_of_graph = 1;
    std::map<std::size_t, std::vector<handle>> events;
    const auto mark = [&](std::size_t kernel, bool /*is_queued*/) {
      driver::opaque event = nullptr;
      check(calls_.create_event(&event, 0));
      check(calls_.record(events[kernel].emplace_back(event, calls_.destroy_event).get(), stream_, as_node_of_graph));
    };
    const graph marked = record([&] { listening(mark, launch); });
    // The first replay also uploads the graph.
    for (int replay = 0; replay < 2; ++replay) std::ignore = time(marked);
    launch_times times;
    for (const auto& [kernel, ends] : events)
      times[kernel] = microseconds_between(ends.front().get(), ends.back().get());
    return times;
  }

 private:
  using handle = std::unique_ptr<void, driver::status (*)(driver::opaque)>;
  using graph = handle;

  static void check(driver::status result) { driver::api().check(result, "time the work"); }

  [[nodiscard]] graph capture(const work& launch, int repeats) const {
    launch();  // Whatever a first launch loads is then not captured.
    driver::api().wait(stream_);
    return record([&] {
      for (int repeat = 0; repeat < repeats; ++repeat) launch();
    });
  }

  [[nodiscard]] graph record(const work& launches) const {
    check(driver::api().begin_capture(stream_, 0));
    launches();
    driver::opaque recorded = nullptr;
    check(driver::api().end_capture(stream_, &recorded));
    const graph recording(recorded, driver::api().destroy_graph);
    driver::opaque instance = nullptr;
    check(driver::api().instantiate(&instance, recorded, 0));
    return {instance, driver::api().destroy_instance};
  }

  [[nodiscard]] double time(const graph& launches) const {
    check(calls_.record(start_, stream_, 0));
    check(driver::api().launch_instance(launches.get(), stream_));
    check(calls_.record(stop_, stream_, 0));
    driver::api().wait(stream_);
    return microseconds_between(start_, stop_);
  }

  [[nodiscard]] double microseconds_between(driver::opaque start, driver::opaque stop) const {
    float milliseconds = 0;
    check(calls_.elapsed(&milliseconds, start, stop));
    return 1000.0 * milliseconds;
  }

  timing_driver calls_;
  driver::opaque stream_ = nullptr;
  driver::opaque start_ = nullptr;
  driver::opaque stop_ = nullptr;
};

/// An array's copy on the device.
class device_array {
 public:
  /// `offset` misaligns it on purpose.
  explicit device_array(std::size_t bytes, std::size_t offset = 0) : offset_(offset) {
    driver::api().check(driver::api().allocate(&start_, bytes + offset), "allocate device memory");
  }
  device_array(const device_array&) = delete;
  device_array& operator=(const device_array&) = delete;
  ~device_array() { release_(start_); }

  [[nodiscard]] driver::address address() const { return start_ + offset_; }
  [[nodiscard]] void* pointer() const { return std::bit_cast<void*>(address()); }

  void upload(std::span<const std::byte> from, driver::opaque stream) const {
    driver::api().check(driver::api().upload(address(), from.data(), from.size(), stream), "copy to the device");
  }

  void download(std::span<std::byte> to, driver::opaque stream) const {
    driver::api().wait(stream);
    driver::api().check(driver::api().download(to.data(), address(), to.size(), stream), "copy from the device");
    driver::api().wait(stream);
  }

 private:
  driver::status (*release_)(driver::address) = driver::api().release;
  driver::address start_ = 0;
  std::size_t offset_;
};

}  // namespace apps
