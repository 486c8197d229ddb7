// cpu packages on the host, on as many threads as cpu::threads() says, timed by the wall clock.
#pragma once

#include <ctime>

#include "../device_problem.hpp"
#include "peers.hpp"
#include "pinning.hpp"

namespace apps {

class cpu_problem final : public device_problem {
 public:
  /// Every tensor starts on a cache line, as frameworks place theirs.
  cpu_problem(const pantile::package& compiled, const problem_source& source)
      : device_problem(compiled, source), device_(pantile::cpu::module(compiled).device_name()) {
    constexpr std::size_t line = 64;
    for (const pantile::array* each : arrays_in_order()) {
      const std::span<const std::byte> memory = memory_for(copies_.size(), *each);
      std::byte* start = copies_.emplace_back(memory.size() + 2 * line).data();
      start += line - reinterpret_cast<std::uintptr_t>(start) % line + (source.misalign ? bytes_of(each->type()) : 0);
      std::ranges::copy(memory, places_.emplace_back(start));
    }
    pointers_.assign(places_.begin(), places_.end());
  }

  [[nodiscard]] std::string device() const override {
    return fmt::format("{}, on {} {} (hardware)", device_, threads_, threads_ == 1 ? "thread" : "threads");
  }

  void add(const pantile::package& compiled) override {
    variants_.emplace_back([this, loaded = load(compiled)] { loaded->launch(pointers_, sizes(), nullptr); });
  }

  std::vector<std::function<peer_info()>> peers(const pantile::package& compiled) override {
    return {[&] { return add_as<openblas_matmul>("OpenBLAS", compiled); },
            [&] { return add_as<onednn_matmul>("oneDNN", compiled); }};
  }

  [[nodiscard]] std::vector<timing> time(int rounds, const progress& report) const override {
    using namespace std::chrono_literals;
    // Every variant starts its threads before they are pinned.
    for (const work& each : variants_) each();
    const pinned_threads pinning(threads_);
    wait_for_idle_threads();
    return interleave(variants_.size(), rounds, report, [&](std::size_t index) {
      if (threads_ > 1) wait_for_idle_threads();
      // This wakes the variant's threads and fills the caches, which is nothing to a long launch.
      const double first = time_for(variants_[index], 2ms);
      return first > 30'000 ? first : time_for(variants_[index], 4ms);
    });
  }

 protected:
  void upload(std::size_t argument, std::span<const std::byte> from) override {
    std::ranges::copy(from, places_[argument]);
  }
  void download(std::size_t argument, std::span<std::byte> to) override {
    std::copy_n(places_[argument], to.size(), to.begin());
  }
  void launch(std::size_t variant) override { variants_[variant](); }

 private:
  using work = std::function<void()>;

  /// Each library's threads spin for a while after their last job, and would take cores from the next variant.
  static void wait_for_idle_threads() {
    for (int naps = 0; naps < 100; ++naps) {
      const std::clock_t before = std::clock();
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      if (std::clock() - before < CLOCKS_PER_SEC / 2000) return;
    }
  }

  /// The median of as many launches as fill `span`, so that being descheduled spoils only the launches that it hits.
  static double time_for(const work& launch, std::chrono::milliseconds span) {
    using clock = std::chrono::steady_clock;
    std::vector<double> samples;
    for (const auto end = clock::now() + span; samples.empty() || clock::now() < end;) {
      const auto start = clock::now();
      launch();
      samples.push_back(std::chrono::duration<double, std::micro>(clock::now() - start).count());
    }
    std::ranges::sort(samples);
    return samples[samples.size() / 2];
  }

  template <class Peer>
  peer_info add_as(const char* name, const pantile::package& compiled) {
    const auto peer = std::make_shared<const Peer>(as_matmul(compiled), threads_);
    variants_.emplace_back([peer] { peer->launch(); });
    return {name, peer->description()};
  }

  [[nodiscard]] host_matmul as_matmul(const pantile::package& compiled) const {
    const std::string& name = compiled.name();
    const bool is_layer = name == "linear" || name == "linear_relu";
    const bool is_f32 =
        std::ranges::all_of(compiled.arguments(), [](const auto& each) { return each.type == pantile::element::f32; });
    if (!is_f32 || (!is_layer && name != "matmul" && name != "matmul_transposed"))
      pantile::detail::refuse("only matmul, matmul_transposed, linear and linear_relu in f32 have one on the CPU");
    const auto size = [&](std::string_view dimension) { return static_cast<int>(sizes().find(dimension).value_or(1)); };
    const auto floats = [](std::byte* place) { return reinterpret_cast<float*>(place); };
    return {.m = size("M"),
            .n = size("N"),
            .k = size("K"),
            .is_transposed = name != "matmul",
            .has_relu = name == "linear_relu",
            .a = floats(places_[0]),
            .b = floats(places_[1]),
            .bias = is_layer ? floats(places_[2]) : nullptr,
            .y = floats(places_.back())};
  }

  std::string device_;
  int threads_ = pantile::cpu::threads();
  std::vector<std::vector<std::byte>> copies_;
  std::vector<std::byte*> places_;
  std::vector<const void*> pointers_;
  std::vector<work> variants_;
};

}  // namespace apps
