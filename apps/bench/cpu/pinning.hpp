// Gives each thread of a variant a processor of its own while it is timed. Left alone, Linux may wake a worker on
// the core of the thread that waits for it; a library that spins at a barrier then loses a whole time slice.
#pragma once

#include <pantile/core/text.hpp>

#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <set>

namespace apps {

class pinned_threads {
 public:
  /// With fewer `threads` than processors there is room for all, and nothing is pinned.
  explicit pinned_threads(int threads) {
    if (threads < 2 || ::sched_getaffinity(0, sizeof allowed_, &allowed_) != 0 || CPU_COUNT(&allowed_) != threads)
      return;
    std::vector<int> processors;
    for (int number = 0; number < CPU_SETSIZE; ++number) {
      if (CPU_ISSET(number, &allowed_)) processors.push_back(number);
    }
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", unreadable))
      ids_.insert(static_cast<pid_t>(pantile::detail::parse_integer(entry.path().filename().string()).value_or(0)));
    // Each library starts its workers together, so in order of id each fills the other processors once.
    int workers = 0;
    for (const pid_t id : ids_) {
      cpu_set_t own;
      CPU_ZERO(&own);
      const int processor = processors[id == ::gettid() ? 0 : 1 + (workers++ % (threads - 1))];
      CPU_SET(processor, &own);
      ::sched_setaffinity(id, sizeof own, &own);
    }
  }

  pinned_threads(const pinned_threads&) = delete;
  pinned_threads& operator=(const pinned_threads&) = delete;
  ~pinned_threads() {
    for (const pid_t id : ids_) ::sched_setaffinity(id, sizeof allowed_, &allowed_);
  }

 private:
  cpu_set_t allowed_{};
  std::set<pid_t> ids_;
};

}  // namespace apps
