// Finds races in shared memory with vector clocks, whatever order the threads happened to run in. The parties are
// subgroups, whose lanes count as one, and the engines that work for them in the background.
#pragma once

#include <pantile/sim/interpreter/machine.hpp>

namespace pantile::detail::gpu_model {

using namespace interpreter;

/// For each party, the last of its moments that is known to be over.
using vector_clock = std::vector<std::uint32_t>;

struct moment {
  int party = 0;
  std::uint32_t time = 0;
  bool operator==(const moment&) const = default;
};

class ordering {
 public:
  /// The subgroup that is running.
  int subject = 0;

  void restart() { parties_.clear(), deeds_.assign(1, {}); }

  int add_party(std::string name) {
    const auto number = static_cast<int>(parties_.size());
    parties_.push_back({std::move(name)});
    learn(parties_.back().known, {number, 1});
    return number;
  }

  static void learn(vector_clock& clock, moment over) {
    if (std::cmp_less_equal(clock.size(), over.party)) clock.resize(over.party + 1);
    clock[over.party] = std::max(clock[over.party], over.time);
  }

  /// Hands all that a party has done or seen to whoever acquires `signal`.
  void release(int party, vector_clock& signal) {
    join(signal, parties_[party].known);
    ++parties_[party].known[party];
  }
  void acquire(int party, const vector_clock& signal) { join(parties_[party].known, signal); }
  void acquire(moment over) { learn(parties_[subject].known, over); }

  /// Shows the subject's stores so far to the engines.
  void fence() { parties_[subject].fenced = parties_[subject].known[subject]++; }

  /// While it lives, accesses are an engine's, which the subject started and which last until `end`.
  class background {
   public:
    background(ordering& order, moment end) : order_(order) { order.engine_ = end; }
    background(const background&) = delete;
    background& operator=(const background&) = delete;
    ~background() { order_.engine_.reset(); }

   private:
    ordering& order_;
  };

  /// A number, never 0, for what is being done now.
  std::uint32_t stamp(mlir::Operation* op) {
    const deed now{engine_.value_or(moment{subject, parties_[subject].known[subject]}), op, engine_.has_value()};
    if (deeds_.back() != now) deeds_.push_back(now);
    return static_cast<std::uint32_t>(deeds_.size() - 1);
  }

  [[nodiscard]] bool is_over(std::uint32_t stamp) const {
    const moment when = deeds_[stamp].when;
    const vector_clock& known = parties_[subject].known;
    return when.time == 0 || (std::cmp_less(when.party, known.size()) && when.time <= known[when.party]);
  }

  [[nodiscard]] bool have_one_party(std::uint32_t one, std::uint32_t other) const {
    return deeds_[one].when.party == deeds_[other].when.party;
  }

  /// Whether an engine is at work, and a store has not been shown to it.
  [[nodiscard]] bool lacks_fence(std::uint32_t store) const {
    const deed& done = deeds_[store];
    return engine_ && !done.is_by_engine && done.when.time > parties_[done.when.party].fenced;
  }

  [[nodiscard]] std::string describe(std::uint32_t stamp) const {
    const deed& done = deeds_[stamp];
    return fmt::format("{} ({})", name_and_place(done.op), parties_[done.when.party].name);
  }

 private:
  struct party {
    std::string name;
    vector_clock known;
    std::uint32_t fenced = 0;
  };

  struct deed {
    moment when;
    mlir::Operation* op = nullptr;
    bool is_by_engine = false;
    bool operator==(const deed&) const = default;
  };

  static void join(vector_clock& into, const vector_clock& other) {
    into.resize(std::max(into.size(), other.size()));
    for (std::size_t party = 0; party < other.size(); ++party) into[party] = std::max(into[party], other[party]);
  }

  std::vector<party> parties_;
  std::vector<deed> deeds_{1};
  std::optional<moment> engine_;
};

/// Remembers each byte's last store and two of its loads since. It never reports a race that is not one.
class race_detector final : public access_guard {
 public:
  race_detector(ordering& order, const watcher& watch) : order_(order), watch_(watch) {}

  void forget() { cells_.clear(); }

  void touch(std::int64_t start, std::int64_t count, kind how) override {
    if (std::ssize(cells_) < start + count) cells_.resize(start + count);
    const std::uint32_t now = order_.stamp(watch_.runner->current_op());
    // Neighbours mostly have one history, which is judged once.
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
    const auto report = [&](std::uint32_t earlier, const char* deed) {
      fail("a race: it {} byte {} of shared memory, which {} {}, and no barrier or wait lies between them",
           how == kind::read ? "reads" : "writes", byte, order_.describe(earlier), deed);
    };
    // Subgroups that hold copies of a tile may all store it.
    if (how != kind::same_write && history.store != now && !order_.is_over(history.store))
      report(history.store, "writes");
    if (how == kind::read) {
      if (history.store != 0 && order_.lacks_fence(history.store)) {
        fail("it reads byte {} of shared memory, which {} wrote with no proxy fence after it", byte,
             order_.describe(history.store));
      }
      const bool replaces_first = order_.is_over(history.loads[0]) || order_.have_one_party(history.loads[0], now);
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
