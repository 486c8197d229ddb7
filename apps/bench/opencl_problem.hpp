// Xe packages through OpenCL, timed by its events.
#pragma once

#include "device_problem.hpp"
#include "onednn_gpu.hpp"

namespace apps {

class opencl_problem final : public device_problem {
 public:
  opencl_problem(const pantile::package& compiled, const problem_source& source) : device_problem(compiled, source) {
    for (const pantile::array* each : arrays_in_order()) {
      const std::span<const std::byte> memory = memory_for(buffers_.size(), *each);
      owners_.emplace_back(pantile::detail::opencl::new_buffer(queue_.get(), memory.size()));
      buffers_.push_back(launch_pointer(buffers_.size(), owners_.back().get()));
      opencl_problem::upload(buffers_.size() - 1, memory);
    }
  }

  [[nodiscard]] std::string device() const override { return device_.description(); }
  void add(const pantile::package& compiled) override {
    variants_.emplace_back(
        [this, loaded = load(compiled, queue_.get())] { loaded->launch(buffers_, sizes(), nullptr); });
  }

  std::vector<std::function<peer_info()>> peers(const pantile::package& compiled) override {
    return {[&]() -> peer_info {
      const auto peer = std::make_shared<const onednn_gpu_matmul>(compiled, sizes(), queue_.get(), buffers_);
      variants_.emplace_back([peer] { peer->launch(); });
      return {"oneDNN", peer->description()};
    }};
  }

  /// A peer gives no events of its own, so every variant is timed between two markers. The launch before the first
  /// keeps the device busy while the others are queued.
  [[nodiscard]] std::vector<timing> time(int rounds, const progress& report) const override {
    using namespace pantile::detail::opencl;
    const int launches = device_.is_gpu ? 8 : 1;
    const auto mark_after = [&](std::size_t variant, int times) {
      for (int done = 0; done < times; ++done) variants_[variant]();
      opaque event = nullptr;
      check(api().mark(queue_.get(), 0, nullptr, &event), "time a launch");
      return owned(event, api().release_event);
    };
    const auto end_of = [](const owned& event) {
      return value_of<std::uint64_t>(api().of_timing, event.get(), command_end);
    };
    return interleave(variants_.size(), rounds, report, [&](std::size_t index) {
      const owned start = mark_after(index, 1);
      const owned end = mark_after(index, launches);
      await_queue(queue_.get());
      return 1e-3 * static_cast<double>(end_of(end) - end_of(start)) / launches;
    });
  }

 protected:
  void upload(std::size_t argument, std::span<const std::byte> from) override {
    using namespace pantile::detail::opencl;
    check(api().write(queue_.get(), owners_[argument].get(), 1, 0, from.size(), from.data(), 0, nullptr, nullptr),
          "copy to the device");
  }

  void download(std::size_t argument, std::span<std::byte> to) override {
    using namespace pantile::detail::opencl;
    await_queue(queue_.get());
    check(api().read(queue_.get(), owners_[argument].get(), 1, 0, to.size(), to.data(), 0, nullptr, nullptr),
          "copy from the device");
  }

  void launch(std::size_t variant) override { variants_[variant](); }
  void wait() override { pantile::detail::opencl::await_queue(queue_.get()); }

 private:
  pantile::detail::opencl::device device_ = pantile::detail::opencl::best_device();
  pantile::detail::opencl::own_queue queue_{device_};
  std::vector<pantile::detail::opencl::owned> owners_;
  std::vector<const void*> buffers_;
  std::vector<std::function<void()>> variants_;
};

}  // namespace apps
