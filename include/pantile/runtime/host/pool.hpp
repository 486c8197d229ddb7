// The threads that run CPU kernels. They start on first use and stay; between jobs they spin briefly, then sleep.
#pragma once

#include <pantile/runtime/host/quota.hpp>

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>

namespace pantile::detail::cpu {

inline constexpr int most_threads = 1024;

/// PANTILE_THREADS, or else the processors that this process may run on, as far as its quota pays for them.
inline int default_threads() {
  if (const char* text = std::getenv("PANTILE_THREADS"); text != nullptr && *text != '\0') {
    const std::int64_t count = parse_integer(text).value_or(0);
    if (count < 1 || count > most_threads)
      refuse("PANTILE_THREADS is '{}'; it must be a whole number from 1 to {}", text, most_threads);
    return static_cast<int>(count);
  }
  cpu_set_t allowed;
  const bool is_known = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int count = is_known ? CPU_COUNT(&allowed) : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(
      std::clamp<std::int64_t>(std::min<std::int64_t>(count, processor_quota().value_or(count)), 1, most_threads));
}

/// Whether the caller is one of a team of the host program's OpenMP threads. Its fellows then have the other
/// processors. The library is looked for only once, and is never loaded for this.
inline bool is_in_openmp_team() {
  static auto* const in_parallel = reinterpret_cast<int (*)()>(::dlsym(RTLD_DEFAULT, "omp_in_parallel"));
  return in_parallel != nullptr && in_parallel() != 0;
}

class thread_pool {
 public:
  /// It is never destroyed, since its workers last as long as the process. A forked child, which has no workers, starts
  /// anew.
  static thread_pool& instance() {
    static thread_pool* pool = [] {
      ::pthread_atfork(nullptr, nullptr, [] { new (pool) thread_pool; });
      return new thread_pool;
    }();
    return *pool;
  }

  /// From 1 on a worker, and 0 on any other thread.
  static inline thread_local int own_number = 0;

  /// A forked child works it out again, since it is often given processors of its own.
  int usual_threads() {
    if (usual_threads_ == 0) usual_threads_ = default_threads();
    return usual_threads_;
  }

  /// Runs `work` on the calling thread and on up to `helpers` others, and returns when none is running it. Helpers
  /// join as they can, and none does while they serve another caller; so `work` shares out its own tasks, and must
  /// finish them all if left alone. It must not throw.
  void run(int helpers, const std::function<void()>& work) {
    std::unique_lock turn(in_use_, std::defer_lock);
    if (helpers == 0 || is_in_openmp_team() || !turn.try_lock()) {
      work();
      return;
    }
    start_workers(helpers);
    work_ = &work;
    for (int number = 0; number < std::min(helpers, started_); ++number) {
      workers_[number].state = offered;
      workers_[number].state.notify_one();
    }
    work();
    for (int number = 0; number < std::min(helpers, started_); ++number) {
      std::atomic<int>& state = workers_[number].state;
      // An offer that is not taken up by now is withdrawn: a worker that lost its core delays nobody.
      if (int expected = offered; !state.compare_exchange_strong(expected, idle)) await(state, idle);
    }
  }

 private:
  static constexpr int idle = 0;
  static constexpr int offered = 1;
  static constexpr int busy = 2;
  /// Long enough to bridge the gap between a model's launches, since waking a thread costs as much as a small kernel.
  static constexpr std::chrono::microseconds spin_time{200};
  /// After this much of it, a spinning thread gives way to any other that wants its processor.
  static constexpr std::chrono::microseconds yield_after{20};

  struct alignas(128) worker {
    std::atomic<int> state = idle;
  };

  static void await(const std::atomic<int>& state, int wanted) {
    auto start = std::chrono::steady_clock::now();
    for (int seen = state; seen != wanted; seen = state) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > yield_after) std::this_thread::yield();
      if (waited < spin_time) continue;
      state.wait(seen);
      start = std::chrono::steady_clock::now();
    }
  }

  void start_workers(int count) {
    try {
      for (; started_ < count; ++started_) std::thread([this, number = started_] { serve(number); }).detach();
    } catch (const std::system_error&) {
      return;  // The system allows no more threads; those that there are do the work.
    }
  }

  [[noreturn]] void serve(int number) {
    std::atomic<int>& state = workers_[number].state;
    own_number = number + 1;
    ::pthread_setname_np(::pthread_self(), "pantile");
    while (true) {
      await(state, offered);
      if (int expected = offered; !state.compare_exchange_strong(expected, busy)) continue;
      (*work_)();
      state = idle;
      state.notify_one();
    }
  }

  std::array<worker, most_threads> workers_;
  std::mutex in_use_;
  const std::function<void()>* work_ = nullptr;
  int started_ = 0;
  std::atomic<int> usual_threads_ = 0;
};

}  // namespace pantile::detail::cpu
