// AIE packages on an NPU. A time is from each start until the NPU has finished, and leaves out the host's packing.
#pragma once

#include "device_problem.hpp"

namespace apps {

class npu_problem final : public device_problem {
 public:
  npu_problem(const pantile::package& compiled, const problem_source& source) : device_problem(compiled, source) {
    for (const pantile::array* each : arrays_in_order())
      pointers_.push_back(tensors_.emplace_back(each->bytes().begin(), each->bytes().end()).data());
  }

  [[nodiscard]] std::string device() const override { return name_ + " (hardware)"; }
  void add(const pantile::package& compiled) override { modules_.push_back(load(compiled)); }
  std::vector<std::function<peer_info()>> peers(const pantile::package& /*compiled*/) override {
    return {[]() -> peer_info { pantile::detail::refuse("none is known on an NPU"); }};
  }

  [[nodiscard]] std::vector<timing> time(int rounds, const progress& report) const override {
    return interleave(modules_.size(), rounds, report,
                      [&](std::size_t index) { return 1e6 * modules_[index]->time(pointers_, sizes()); });
  }

 protected:
  void upload(std::size_t argument, std::span<const std::byte> from) override {
    std::ranges::copy(from, tensors_[argument].begin());
  }
  void download(std::size_t argument, std::span<std::byte> to) override {
    std::ranges::copy(tensors_[argument], to.begin());
  }
  void launch(std::size_t variant) override { modules_[variant]->launch(pointers_, sizes(), nullptr); }

 private:
  std::string name_ = pantile::detail::xrt::device().name;
  std::vector<std::vector<std::byte>> tensors_;
  std::vector<const void*> pointers_;
  std::vector<std::shared_ptr<const pantile::detail::loaded_module>> modules_;
};

}  // namespace apps
