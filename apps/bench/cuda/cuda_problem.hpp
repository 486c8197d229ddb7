// Hopper packages through the CUDA driver, beside NVIDIA's own libraries.
#pragma once

#include <deque>

#include "gated_peer.hpp"

namespace apps {

class cuda_problem final : public device_problem {
 public:
  cuda_problem(const pantile::package& compiled, const problem_source& source) : device_problem(compiled, source) {
    for (const pantile::array* each : arrays_in_order()) {
      const std::span<const std::byte> memory = memory_for(copies_.size(), *each);
      const device_array& copy = copies_.emplace_back(memory.size(), source.misalign ? bytes_of(each->type()) : 0);
      copy.upload(memory, clock().stream());
      pointers_.push_back(launch_pointer(pointers_.size(), copy.pointer()));
    }
  }

  [[nodiscard]] std::string device() const override {
    return driver::api().name_of(driver::api().current_device()) + " (hardware)";
  }

  void add(const pantile::package& compiled) override {
    variants_.emplace_back([this, loaded = load(compiled)] { loaded->launch(pointers_, sizes(), clock().stream()); });
  }

  std::vector<std::function<peer_info()>> peers(const pantile::package& compiled) override {
    return {[&] { return add_peer(compiled); }};
  }

  [[nodiscard]] std::vector<timing> time(int rounds, const progress& report) const override {
    return clock().compare(variants_, rounds, report);
  }

  launch_times time_launches(std::size_t variant) override { return clock().time_launches(variants_[variant]); }

 protected:
  void upload(std::size_t argument, std::span<const std::byte> from) override {
    copies_[argument].upload(from, clock().stream());
  }
  void download(std::size_t argument, std::span<std::byte> to) override {
    copies_[argument].download(to, clock().stream());
  }
  void launch(std::size_t variant) override { variants_[variant](); }

 private:
  peer_info add_peer(const pantile::package& compiled) {
    const auto arguments = compiled.arguments();
    if (compiled.name() == "broadcast_add") {
      // It is faster than the driver's own copy.
      variants_.emplace_back(
          ptx_kernel("", {pointers_.front()}, pointers_.back(), sources().front().bytes().size(), clock().stream()));
      return {"a plain copy", "the same bytes", "it only copies"};
    }
    const auto is_bf16 = [](const auto& argument) { return argument.type == pantile::element::bf16; };
    const bool is_gated = compiled.name() == "gated_feed_forward" && std::ranges::all_of(arguments, is_bf16);
    if (!is_gated && !cublaslt_matmul::epilogues().contains(compiled.name()))
      pantile::detail::refuse("cuBLASLt has no equal of it");
    const std::string version = std::to_string(cublaslt_matmul::calls().version());
    if (is_gated) {
      variants_.emplace_back([peer = std::make_shared<gated_peer>(sizes(), pointers_, clock())] { peer->launch(); });
      return {"cuBLASLt twice and one kernel", version};
    }
    const matmul_problem problem{compiled.name(), arguments.front().type, arguments.back().type, sizes()};
    variants_.emplace_back([peer = std::make_shared<cublaslt_matmul>(problem, pointers_, clock())] { peer->launch(); });
    return {"cuBLASLt", version};
  }

  static const stopwatch& clock() {
    static const stopwatch only;
    return only;
  }

  driver::context_scope scope_{driver::usable_context()};
  std::deque<device_array> copies_;
  std::vector<const void*> pointers_;
  std::vector<stopwatch::work> variants_;
};

}  // namespace apps
