// Runs a launch, a cluster of workgroups at a time. There is an agent for each lane, subgroup or workgroup, whichever
// the IR describes. A subgroup runs as far as it can before the next one starts.
#pragma once

#include <pantile/core/extents.hpp>
#include <pantile/sim/gpu/races.hpp>

#include <llvm/ADT/MapVector.h>

#include <map>

namespace pantile::detail::gpu_model {

enum class level : std::uint8_t { workgroup, subgroup, lane };

struct launch {
  std::array<std::int64_t, 3> grid{1, 1, 1};
  std::array<std::int64_t, 3> block{1, 1, 1};
  int subgroup_size = 16;
  int cluster = 1;
  std::int64_t shared_bytes = 0;           ///< Beside what the kernel declares.
  std::optional<std::int64_t> only_group;  ///< Run just the cluster of this workgroup.
};

/// Where some threads wait until all of them have come.
struct rendezvous {
  int arrived = 0;
  std::uint64_t round = 0;
};

struct workgroup;

struct thread {
  thread(const routine& code, workgroup& group, int subgroup_number, int lane_number)
      : runner(code, this), home(&group), subgroup(subgroup_number), lane(lane_number) {}

  agent runner;
  workgroup* home;
  int subgroup;
  int lane;
  int clock_id = 0;
  bool has_finished = false;
  std::optional<std::uint64_t> ticket;  ///< The round of the rendezvous that it waits in.

  /// Returns whether it may go on. The last to come runs `action`.
  template <class Action>
  bool meet(rendezvous& place, std::int64_t count, const Action& action) {
    if (!ticket) {
      ticket = place.round;
      if (++place.arrived == count) action(), place = {0, place.round + 1};
    }
    if (*ticket == place.round) return false;
    ticket.reset();
    return true;
  }
};

struct workgroup {
  workgroup(int place, ordering& order, watcher& watch) : rank(place), races(order, watch), shared("", 0, &watch) {
    shared.guard = &races;
  }

  struct barrier {
    rendezvous place;
    std::vector<int> clock_ids;
  };

  int rank;  ///< In its cluster.
  std::int64_t number = 0;
  race_detector races;
  memory shared;
  std::vector<thread> threads;  ///< Agents point at their threads, so this never grows once it is filled.
  std::map<lane, barrier> barriers;
};

class device {
 public:
  /// A workgroup's shared memory starts at this address. That of rank r in its cluster is also at (r + 1) << 24 more.
  static constexpr lane shared_start = 1024;
  static constexpr int rank_shift = 24;

  device(const launch& shape, level detail, watcher& watch) : shape(shape), detail(detail), watch(watch) {}
  device(const device&) = delete;
  device& operator=(const device&) = delete;
  ~device() = default;

  const launch shape;
  const level detail;
  watcher& watch;
  ordering order;
  std::deque<workgroup> cluster;
  /// For models with state of their own. The second may throw at what a workgroup left undone.
  std::vector<std::function<void()>> on_cluster_start;
  std::vector<std::function<void(workgroup&)>> on_workgroup_end;

  [[nodiscard]] std::int64_t thread_count() const { return shape.block[0] * shape.block[1] * shape.block[2]; }
  [[nodiscard]] int subgroup_count() const { return static_cast<int>(divide_up(thread_count(), shape.subgroup_size)); }
  [[nodiscard]] int agents_per_subgroup() const { return detail == level::lane ? shape.subgroup_size : 1; }

  /// Returns the offset of that much more shared memory, which `owner` may ask for again.
  std::int64_t declare_shared(const void* owner, std::int64_t bytes) {
    const auto [entry, is_new] = declared_.emplace(owner, round_up(declared_bytes_, shared_start));
    if (is_new) declared_bytes_ = entry->second + bytes;
    if (declared_bytes_ > (1 << rank_shift) / 2) refuse("its shared memory is too large to interpret");
    return entry->second;
  }

  memory_place resolve_shared(const thread& from, lane address) {
    const lane block = address >> rank_shift;
    if (address < shared_start || block > std::ssize(cluster)) fail("its address, {}, lies in no memory", address);
    memory& storage = block == 0 ? from.home->shared : cluster[block - 1].shared;
    if (!storage.is_held) fail("it uses {}, which has ended", storage.name);
    return {&storage, address - (block << rank_shift) - shared_start};
  }

  /// What follows is this thread's doing.
  void act_as(const thread& running) {
    watch.who = {running.home->number, detail == level::workgroup ? -1 : running.subgroup,
                 detail == level::lane ? running.lane : -1};
    watch.runner = &running.runner;
    order.running_clock = running.clock_id;
  }

  /// A step that the first `subgroups` of a workgroup take together, or with 1 each subgroup by itself. It orders no
  /// memory.
  void emit_collective(translator& code, int subgroups, std::function<void(std::span<thread>)> action) {
    const std::size_t teams = subgroups == 1 ? subgroup_count() : 1;
    code.emit([=, this, action = std::move(action),
               places = std::make_shared<std::vector<rendezvous>>(shape.cluster * teams)](agent& self) {
      auto& own = self.context<thread>();
      const std::size_t team = subgroups == 1 ? own.subgroup : 0;
      const std::span<thread> rest = std::span(own.home->threads).subspan(team * agents_per_subgroup());
      const std::size_t count = std::size_t{1} * subgroups * agents_per_subgroup();
      if (count > rest.size()) fail("it needs {} lanes, and there are {}", count, rest.size());
      if (subgroups > 1 && own.subgroup >= subgroups) fail("its layout has only {} subgroups", subgroups);
      return own.meet((*places)[(own.home->rank * teams) + team], std::ssize(rest.first(count)), [&] {
        action(rest.first(count));
        act_as(own);
      });
    });
  }

  /// Waits until `count` agents of the workgroup have come to a barrier.
  bool synchronise(thread& own, lane id, std::int64_t count) {
    workgroup::barrier& barrier = own.home->barriers[id];
    if (!own.ticket && !llvm::is_contained(barrier.clock_ids, own.clock_id)) barrier.clock_ids.push_back(own.clock_id);
    return own.meet(barrier.place, count, [&] { order_waiters(barrier); });
  }

  /// Counts at a barrier, and goes on. It orders none of the agent's own accesses.
  void arrive(thread& own, lane id, std::int64_t count) {
    workgroup::barrier& barrier = own.home->barriers[id];
    own.meet(barrier.place, count, [&] { order_waiters(barrier); });
    own.ticket.reset();
  }

  /// `bind` gives a thread the kernel's arguments.
  void run(const routine& code, const std::function<void(thread&)>& bind) {
    const std::int64_t agents = detail == level::lane       ? thread_count()
                                : detail == level::subgroup ? subgroup_count()
                                                            : 1;
    for (int rank = 0; rank < shape.cluster; ++rank) {
      workgroup& group = cluster.emplace_back(rank, order, watch);
      group.threads.reserve(agents);
      for (int number = 0; number < agents; ++number)
        bind(group.threads.emplace_back(code, group, number / agents_per_subgroup(), number % agents_per_subgroup()));
    }
    const std::int64_t groups = shape.grid[0] * shape.grid[1] * shape.grid[2];
    for (std::int64_t first = 0; first < groups; first += shape.cluster) {
      if (shape.only_group && *shape.only_group / shape.cluster != first / shape.cluster) continue;
      start_cluster(first);
      run_cluster();
    }
  }

 private:
  void order_waiters(workgroup::barrier& barrier) {
    vector_clock all;
    for (const int clock_id : barrier.clock_ids) order.release(clock_id, all);
    for (const int clock_id : std::exchange(barrier.clock_ids, {})) order.acquire(clock_id, all);
  }

  void start_cluster(std::int64_t first) {
    order.restart();
    for (workgroup& group : cluster) {
      group.number = first + group.rank;
      group.races.forget();
      group.shared.name =
          shape.cluster == 1 ? "shared memory" : fmt::format("the shared memory of workgroup {}", group.number);
      group.shared.bytes.resize(std::max(declared_bytes_, shape.shared_bytes));
      group.shared.states.assign(group.shared.bytes.size(), never_written);
      group.shared.writers.clear();
      group.shared.is_held = true;
      int clock_id = 0;
      for (thread& each : group.threads) {
        if (each.lane == 0) clock_id = order.add_clock(name_of(each));
        each.clock_id = clock_id;
        each.has_finished = false;
        each.runner.jump(0);
      }
    }
    for (const auto& hook : on_cluster_start) hook();
  }

  [[nodiscard]] std::string name_of(const thread& member) const {
    return fmt::format("subgroup {}{}", member.subgroup,
                       shape.cluster == 1 ? "" : fmt::format(" of workgroup {}", member.home->number));
  }

  /// Returns whether any of them got further.
  bool take_turns(std::span<thread> subgroup) {
    constexpr std::int64_t turn = 1 << 16;
    bool has_moved = false;
    for (bool is_moving = true; is_moving; has_moved |= is_moving) {
      is_moving = false;
      for (thread& each : subgroup) {
        if (each.has_finished) continue;
        act_as(each);
        const std::int64_t before = each.runner.steps_taken();
        const agent::state state = each.runner.run(turn);
        each.has_finished = state == agent::state::finished;
        is_moving |= each.runner.steps_taken() > before;
        if (state == agent::state::ready) watch.on_pause();
      }
      if (++rounds_ % 256 == 0) watch.on_pause();
    }
    return has_moved;
  }

  void run_cluster() {
    for (bool has_moved = true; has_moved;) {
      has_moved = false;
      for (workgroup& group : cluster) {
        if (!group.shared.is_held) continue;
        for (std::span rest(group.threads); !rest.empty();) {
          const std::size_t count = std::min<std::size_t>(agents_per_subgroup(), rest.size());
          has_moved |= take_turns(rest.first(count));
          rest = rest.subspan(count);
        }
        if (!std::ranges::all_of(group.threads, &thread::has_finished)) continue;
        for (const auto& hook : on_workgroup_end) hook(group);
        group.shared.is_held = false;
      }
    }
    if (std::ranges::any_of(cluster, [](const workgroup& group) { return group.shared.is_held; })) report_deadlock();
  }

  [[noreturn]] void report_deadlock() {
    llvm::MapVector<mlir::Operation*, std::pair<const thread*, int>> waits;
    for (const workgroup& group : cluster) {
      for (const thread& each : group.threads) {
        if (!each.has_finished) ++waits.insert({each.runner.next_op(), {&each, 0}}).first->second.second;
      }
    }
    std::string text = "deadlock";
    for (const auto& [op, waiting] : waits) {
      text += fmt::format("\n  {}{} {}{}, from {} on, at {}", place_of(op), waiting.second,
                          std::array{"workgroup", "subgroup", "lane"}.at(static_cast<std::size_t>(detail)),
                          waiting.second == 1 ? " waits" : "s wait", name_of(*waiting.first),
                          op->getName().getStringRef().str());
    }
    act_as(*waits.front().second.first);
    watch.faulting_op = waits.front().first;
    fail("{}", text);
  }

  std::map<const void*, std::int64_t> declared_;
  std::int64_t declared_bytes_ = 0;
  std::uint64_t rounds_ = 0;
};

}  // namespace pantile::detail::gpu_model
