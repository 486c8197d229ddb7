// Xe packages through OpenCL, timed by its events.
#pragma once

#include "device_problem.hpp"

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
  void add(const pantile::package& compiled) override { modules_.push_back(load(compiled, queue_.get())); }
  std::vector<std::function<peer_info()>> peers(const pantile::package& /*compiled*/) override {
    return {[]() -> peer_info { pantile::detail::refuse("none is known on Xe"); }};
  }

  [[nodiscard]] std::vector<timing> time(int rounds, const progress& report) const override {
    return interleave(modules_.size(), rounds, report,
                      [&](std::size_t index) { return 1e6 * modules_[index]->time(buffers_, sizes()); });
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

  void launch(std::size_t variant) override { modules_[variant]->launch(buffers_, sizes(), nullptr); }

 private:
  pantile::detail::opencl::device device_ = pantile::detail::opencl::best_device();
  pantile::detail::opencl::own_queue queue_{device_};
  std::vector<pantile::detail::opencl::owned> owners_;
  std::vector<const void*> buffers_;
  std::vector<std::shared_ptr<const pantile::detail::loaded_module>> modules_;
};

}  // namespace apps
