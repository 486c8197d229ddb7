// Finds races in shared memory with vector clocks, whatever order the threads happened to run in. There is a clock
// for each subgroup, whose lanes count as one, and for each engine that works for it in the background.
#pragma once

#include <pantile/sim/interpreter/machine.hpp>

namespace pantile::detail::gpu_model {

using namespace interpreter;

/// For each clock, the last of its epochs that is known to be over.
using vector_clock = std::vector<std::uint32_t>;

struct epoch {
  int clock_id = 0;
  std::uint32_t time = 0;
  bool operator==(const epoch&) const = default;
};

class ordering {
 public:
  /// The clock of the subgroup that is running.
  int running_clock = 0;

  void restart() { clocks_.clear(), accesses_.assign(1, {}); }

  int add_clock(std::string name) {
    const auto number = static_cast<int>(clocks_.size());
    clocks_.push_back({std::move(name)});
    learn(clocks_.back().known, {number, 1});
    return number;
  }

  static void learn(vector_clock& clock, epoch over) {
    if (std::cmp_less_equal(clock.size(), over.clock_id)) clock.resize(over.clock_id + 1);
    clock[over.clock_id] = std::max(clock[over.clock_id], over.time);
  }

  /// Hands all that a clock's owner has done or seen to whoever acquires `signal`.
  void release(int clock_id, vector_clock& signal) {
    join(signal, clocks_[clock_id].known);
    ++clocks_[clock_id].known[clock_id];
  }
  void acquire(int clock_id, const vector_clock& signal) { join(clocks_[clock_id].known, signal); }
  void acquire(epoch over) { learn(clocks_[running_clock].known, over); }

  /// Shows the running subgroup's stores so far to the engines.
  void fence() { clocks_[running_clock].fenced = clocks_[running_clock].known[running_clock]++; }

  /// While it lives, accesses are an engine's, which the running subgroup started and which last until `end`.
  class background {
   public:
    background(ordering& order, epoch end) : order_(order) { order.engine_ = end; }
    background(const background&) = delete;
    background& operator=(const background&) = delete;
    ~background() { order_.engine_.reset(); }

   private:
    ordering& order_;
  };

  /// A number, never 0, for what is being done now.
  std::uint32_t stamp(mlir::Operation* op) {
    const access now{engine_.value_or(epoch{running_clock, clocks_[running_clock].known[running_clock]}), op,
                     engine_.has_value()};
    if (accesses_.back() != now) accesses_.push_back(now);
    return static_cast<std::uint32_t>(accesses_.size() - 1);
  }

  [[nodiscard]] bool is_over(std::uint32_t stamp) const {
    const epoch when = accesses_[stamp].when;
    const vector_clock& known = clocks_[running_clock].known;
    return when.time == 0 || (std::cmp_less(when.clock_id, known.size()) && when.time <= known[when.clock_id]);
  }

  [[nodiscard]] bool have_one_clock(std::uint32_t one, std::uint32_t other) const {
    return accesses_[one].when.clock_id == accesses_[other].when.clock_id;
  }

  /// Whether an engine is at work, and a store has not been shown to it.
  [[nodiscard]] bool lacks_fence(std::uint32_t store) const {
    const access& done = accesses_[store];
    return engine_ && !done.is_by_engine && done.when.time > clocks_[done.when.clock_id].fenced;
  }

  [[nodiscard]] std::string describe(std::uint32_t stamp) const {
    const access& done = accesses_[stamp];
    return fmt::format("{} ({})", name_and_place(done.op), clocks_[done.when.clock_id].name);
  }

 private:
  struct clock_state {
    std::string name;
    vector_clock known;
    std::uint32_t fenced = 0;
  };

  struct access {
    epoch when;
    mlir::Operation* op = nullptr;
    bool is_by_engine = false;
    bool operator==(const access&) const = default;
  };

  static void join(vector_clock& into, const vector_clock& other) {
    into.resize(std::max(into.size(), other.size()));
    for (std::size_t clock_id = 0; clock_id < other.size(); ++clock_id)
      into[clock_id] = std::max(into[clock_id], other[clock_id]);
  }

  std::vector<clock_state> clocks_;
  std::vector<access> accesses_{1};
  std::optional<epoch> engine_;
};

/// Remembers each byte's last store and two of its loads since. It never reports a race that is not one.
class race_detector final : public access_guard {
 public:
  race_detector(ordering& order, const watcher& watch) : order_(order), watch_(watch) {}

  void forget() { cells_.clear(); }

  void touch(std::int64_t start, std::int64_t count, kind how) override {
    if (std::ssize(cells_) < start + count) cells_.resize(start + count);
    const std::uint32_t now = order_.stamp(watch_.runner->current_op());
    // Neighbours mostly have one history, which is checked once.
    std::optional<cell> before;
    cell after;
    for (std::int64_t byte = start; byte < start + count; ++byte) {
      if (before != cells_[byte]) after = next_state(*(before = cells_[byte]), now, how, byte);
      cells_[byte] = after;
    }
  }

 private:
  struct cell {
    std::uint32_t store = 0;
    std::array<std::uint32_t, 2> loads{};
    bool operator==(const cell&) const = default;
  };

  [[nodiscard]] cell next_state(cell history, std::uint32_t now, kind how, std::int64_t byte) const {
    const auto report = [&](std::uint32_t earlier, const char* verb) {
      fail("a race: it {} byte {} of shared memory, which {} {}, and no barrier or wait lies between them",
           how == kind::read ? "reads" : "writes", byte, order_.describe(earlier), verb);
    };
    // Subgroups that hold copies of a tile may all store it.
    if (how != kind::same_write && history.store != now && !order_.is_over(history.store))
      report(history.store, "writes");
    if (how == kind::read) {
      if (history.store != 0 && order_.lacks_fence(history.store)) {
        fail("it reads byte {} of shared memory, which {} wrote with no proxy fence after it", byte,
             order_.describe(history.store));
      }
      const bool replaces_first = order_.is_over(history.loads[0]) || order_.have_one_clock(history.loads[0], now);
      history.loads.at(replaces_first ? 0 : 1) = now;
      return history;
    }
    for (const std::uint32_t load : history.loads) {
      if (!order_.is_over(load)) report(load, "reads");
    }
    return {now};
  }

  ordering& order_;
  const watcher& watch_;
  std::vector<cell> cells_;
};

}  // namespace pantile::detail::gpu_model
