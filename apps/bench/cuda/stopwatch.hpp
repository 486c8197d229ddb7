// Times work on an NVIDIA GPU. Each variant's launches are captured in a graph, so that the host's cost is left out.
#pragma once

#include "../device_problem.hpp"

namespace apps {

namespace driver = pantile::detail::cuda;

struct timing_driver {
  const pantile::detail::shared_library& library = driver::api().library;
  driver::status (*create_stream)(driver::opaque*, unsigned) = library["cuStreamCreate"];
  driver::status (*begin_capture)(driver::opaque, int) = library["cuStreamBeginCapture_v2"];
  driver::status (*end_capture)(driver::opaque, driver::opaque*) = library["cuStreamEndCapture"];
  driver::status (*instantiate)(driver::opaque*, driver::opaque,
                                unsigned long long) = library["cuGraphInstantiateWithFlags"];
  driver::status (*replay)(driver::opaque, driver::opaque) = library["cuGraphLaunch"];
  driver::status (*destroy_graph)(driver::opaque) = library["cuGraphDestroy"];
  driver::status (*destroy_instance)(driver::opaque) = library["cuGraphExecDestroy"];
  driver::status (*create_event)(driver::opaque*, unsigned) = library["cuEventCreate"];
  driver::status (*record)(driver::opaque, driver::opaque) = library["cuEventRecord"];
  driver::status (*elapsed)(float*, driver::opaque, driver::opaque) = library["cuEventElapsedTime"];
};

class stopwatch {
 public:
  using work = std::function<void()>;

  stopwatch() {
    constexpr unsigned independent_of_default_stream = 1;
    check(calls_.create_stream(&stream_, independent_of_default_stream));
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

 private:
  using graph = std::unique_ptr<void, driver::status (*)(driver::opaque)>;

  static void check(driver::status result) { driver::api().check(result, "time the work"); }

  [[nodiscard]] graph capture(const work& launch, int repeats) const {
    launch();  // Whatever a first launch loads is then not captured.
    driver::api().wait(stream_);
    check(calls_.begin_capture(stream_, 0));
    for (int repeat = 0; repeat < repeats; ++repeat) launch();
    driver::opaque recorded = nullptr;
    check(calls_.end_capture(stream_, &recorded));
    const graph recording(recorded, calls_.destroy_graph);
    driver::opaque instance = nullptr;
    check(calls_.instantiate(&instance, recorded, 0));
    return {instance, calls_.destroy_instance};
  }

  [[nodiscard]] double time(const graph& launches) const {
    check(calls_.record(start_, stream_));
    check(calls_.replay(launches.get(), stream_));
    check(calls_.record(stop_, stream_));
    driver::api().wait(stream_);
    float milliseconds = 0;
    check(calls_.elapsed(&milliseconds, start_, stop_));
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
