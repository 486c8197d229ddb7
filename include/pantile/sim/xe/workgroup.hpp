// Runs workgroups, with a fiber for each lane. The lanes of a subgroup run in turn to their next collective call,
// which is then carried out for all. Each subgroup runs alone to the next barrier, so a missing barrier reads poison.
#pragma once

#include <pantile/sim/xe/builtins.hpp>
#include <pantile/sim/xe/fibers.hpp>

#include <functional>
#include <vector>

namespace pantile::detail::xe_model {

struct kernel_image {
  void (*entry)(const std::uint64_t* parameters) = nullptr;
  std::size_t stack_bytes = 0;
  std::uint64_t shared_address = 0;
  std::size_t shared_bytes = 0;
};

/// Sees each collective call once it is done, so that a test can read what every lane held.
inline thread_local std::function<void(std::size_t subgroup, const builtin&, const subgroup_frames&)> call_observer;

class workgroup_runner {
 public:
  workgroup_runner(const kernel_image& kernel, int threads, std::span<const builtin> builtins,
                   const device_memory& memory, std::span<const std::uint64_t> parameters)
      : kernel_(kernel),
        builtins_(builtins),
        memory_(memory),
        parameters_(parameters),
        lanes_(threads),
        arrivals_(threads / subgroup_size),
        fibers_(threads, kernel.stack_bytes, run_lane) {}

  void run(std::uint64_t workgroup) {
    workgroup_ = workgroup;
    if (kernel_.shared_bytes > 0)
      std::memset(host_pointer(kernel_.shared_address), device_memory::poison, kernel_.shared_bytes);
    running = this;
    const std::size_t subgroups = lanes_.size() / subgroup_size;
    for (std::size_t waiting = subgroups; waiting > 0;) {
      waiting = 0;
      for (std::size_t subgroup = 0; subgroup < subgroups; ++subgroup) {
        const bool at_barrier = concerning_subgroup(subgroup);
        waiting += at_barrier ? 1 : 0;
      }
      if (waiting > 0 && waiting < subgroups)
        fail("workgroup {}: {} of {} subgroups reached a barrier", workgroup, waiting, subgroups);
      if (std::ranges::count(arrivals_, arrivals_.front()) != std::ssize(arrivals_))
        fail("workgroup {}: its subgroups pass a split barrier different numbers of times", workgroup);
    }
  }

  /// The code calls this in place of every builtin.
  static void call_builtin(std::uint32_t number, std::byte* cells) {
    workgroup_runner& self = *running;
    const call_frame frame{cells};
    const auto* simple = std::get_if<simple_builtin>(&self.builtins_[number].action);
    if (simple == nullptr || *simple >= simple_builtin::barrier) return self.pause(&self.builtins_[number], frame);
    const std::uint64_t along_x = frame.argument<std::uint32_t>(0) == 0 ? self.workgroup_ : 0;
    const std::uint64_t within =
        *simple == simple_builtin::lane ? self.current_ % subgroup_size : self.current_ / subgroup_size;
    frame.give(*simple == simple_builtin::workgroup ? along_x : within);
  }

  /// And this before every load and store of global or shared memory. No exception may cross its frames, so a lane
  /// that errs is abandoned, and the scheduler throws.
  static void check_access(std::uint64_t address, std::uint32_t bytes, std::uint32_t alignment,
                           std::uint32_t is_store) {
    workgroup_runner& self = *running;
    if (address % alignment == 0 && self.memory_.holds(address, bytes)) return;
    self.fault_ =
        fmt::format("lane {} {} {} bytes {}", self.current_ % subgroup_size, is_store != 0 ? "stores" : "loads", bytes,
                    address % alignment != 0 ? fmt::format("at an address that is no multiple of {}", alignment)
                                             : "outside every tensor and its shared memory");
    self.fibers_.switch_to(fibers::scheduler);
  }

 private:
  struct lane_state {
    const builtin* waits_in = nullptr;  ///< Null once it has returned.
    call_frame frame;
  };

  /// A lane that has returned waits for the next workgroup.
  [[noreturn]] static void run_lane() {
    while (true) {
      running->kernel_.entry(running->parameters_.data());
      running->pause(nullptr, {});
    }
  }

  void pause(const builtin* call, call_frame frame) {
    lane_state& lane = lanes_[current_++];
    lane.waits_in = call;
    lane.frame = frame;
    fibers_.switch_to(current_ % subgroup_size == 0 ? fibers::scheduler : current_);
  }

  bool concerning_subgroup(std::size_t subgroup) {
    try {
      return run_to_barrier(subgroup * subgroup_size);
    } catch (const error& problem) {
      fail("workgroup {}, subgroup {}: {}", workgroup_, subgroup, problem.what());
    }
  }

  /// Returns false if the subgroup finished instead.
  bool run_to_barrier(std::size_t first) {
    for (bool has_arrived = false;;) {
      current_ = first;
      fibers_.switch_to(first);
      if (!fault_.empty()) fail("{}", fault_);
      const builtin* call = lanes_[first].waits_in;
      subgroup_frames frames;
      for (std::size_t lane = 0; lane < frames.size(); ++lane) {
        if (lanes_[first + lane].waits_in != call) fail("lanes 0 and {} part ways at a call that needs them all", lane);
        frames.at(lane) = lanes_[first + lane].frame;
      }
      if (call == nullptr || std::holds_alternative<simple_builtin>(call->action)) {
        // A split barrier is counted and not waited at, so that no result can come to depend on it.
        const simple_builtin kind = call == nullptr ? simple_builtin::barrier : std::get<simple_builtin>(call->action);
        if (has_arrived != (kind == simple_builtin::wait)) fail("the halves of a split barrier do not pair up");
        if (kind == simple_builtin::barrier) return call != nullptr;
        has_arrived = kind == simple_builtin::arrive;
        ++arrivals_[first / subgroup_size];
        continue;
      }
      concerning(call->name, [&] {
        std::visit(
            [&]<class Action>(const Action& action) {
              if constexpr (!std::is_same_v<Action, simple_builtin>) action(frames, memory_);
            },
            call->action);
      });
      if (call_observer) call_observer(first / subgroup_size, *call, frames);
    }
  }

  static inline thread_local workgroup_runner* running = nullptr;
  const kernel_image& kernel_;
  std::span<const builtin> builtins_;
  const device_memory& memory_;
  std::span<const std::uint64_t> parameters_;
  std::vector<lane_state> lanes_;
  std::vector<std::uint64_t> arrivals_;  ///< Of each subgroup, at either half of a split barrier.
  fibers fibers_;
  std::uint64_t workgroup_ = 0;
  std::size_t current_ = 0;
  std::string fault_;
};

}  // namespace pantile::detail::xe_model
