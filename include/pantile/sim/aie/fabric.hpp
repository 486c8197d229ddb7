// The array's data movement: pools of objects under locks, the DMAs that fill and drain them, and the shims' queues.
// Streams have no slack, so a word moves only when its sender and all its receivers are ready. A design that runs here
// cannot deadlock for want of the little that the hardware has.
#pragma once

#include <pantile/sim/aie/timeline.hpp>
#include <pantile/sim/interpreter/memory.hpp>
#include <pantile/targets/aie/design.hpp>

#include <deque>

namespace pantile::detail::aie_model {

using aie::end_name;
using interpreter::memory;

/// One buffer descriptor at work. Everything counts bytes.
struct descriptor_run {
  memory* storage = nullptr;
  std::int64_t start = 0;
  std::int64_t limit = 0;  ///< It must stay below this.
  std::int64_t length = 0;
  std::int64_t element = 1;
  aie::pattern loops;  ///< In elements. The outermost runs for as long as the length says.
  std::int64_t done = 0;

  /// How many bytes in a row it touches.
  [[nodiscard]] std::int64_t run_bytes() const {
    std::int64_t run = 1;
    for (const aie::pattern_loop& loop : llvm::reverse(loops)) {
      if (loop.size > 1 && loop.stride != run) return std::min(run * element, length);
      run *= loop.size;
    }
    return length;
  }

  /// Copies the next bytes to or from a stream.
  void move(memory& words, std::int64_t count, bool is_sending) const {
    for (std::int64_t moved = 0; moved < count;) {
      const auto [address, run] = locate(done + moved);
      const std::int64_t bytes = std::min(run, count - moved);
      if (address < 0 || address > limit - bytes)
        fail("its DMA touches {} bytes at {} in {}, where it must stay below {}", bytes, address, storage->name, limit);
      is_sending ? words.copy(moved, *storage, address, bytes) : storage->copy(address, words, moved, bytes);
      moved += bytes;
    }
  }

 private:
  /// The address of a byte of the stream, and how many bytes follow it in memory.
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> locate(std::int64_t position) const {
    if (loops.empty()) return {start + position, length - position};
    std::int64_t index = position / element;
    const std::int64_t run = loops.back().stride == 1 ? loops.back().size - (index % loops.back().size) : 1;
    std::int64_t address = 0;
    for (std::size_t loop = loops.size(); loop-- > 0; index /= loops[loop].size)
      address += (loop == 0 ? index : index % loops[loop].size) * loops[loop].stride;
    return {start + (address * element) + (position % element), (run * element) - (position % element)};
  }
};

/// What the sequence pushes into a shim's queue.
struct shim_task {
  std::deque<descriptor_run> chain;
  std::int64_t issued = 0;
  bool gives_token = false;
};

class fabric {
 public:
  struct port {
    std::int64_t object = 0;  ///< How many it has finished with.
    int segment = 0;
    std::int64_t sent = 0;  ///< How often it has sent the present segment, of a pool that repeats.
    std::int64_t held = 0;  ///< By a core.
    descriptor_run current;
    std::deque<shim_task> queue;
    std::deque<std::int64_t> tokens;  ///< When each was given.
    std::int64_t finished_tasks = 0;
  };

  fabric(const aie::design& whole, timeline& record, bool moves_data, interpreter::watcher* watch)
      : design_(whole), timeline_(record), moves_data_(moves_data), transfer_(record.add_activity("transfer", false)) {
    for (const aie::pool& each : whole.pools) {
      pool_state& state = pools_.emplace_back();
      const std::vector<std::int64_t> times(each.depth);
      state.locks.assign(each.segments(), {lock{0, times}, lock{0, times}});
      for (std::int64_t number = 0; number < each.depth; ++number) {
        state.objects.emplace_back(
            fmt::format("object {} of {} on {}", number, each.name, whole.tiles[each.tile].name()),
            moves_data ? each.cuts.back() : 0, watch);
      }
    }
    for (const aie::design_fifo& fifo : whole.fifos) {
      streams_.push_back({std::vector<port>(2 * fifo.ends.size()), 0, record.add_track("DMA @" + fifo.name)});
    }
  }

  std::int64_t dram_bytes = 0;
  std::int64_t dram_runs = 0;  ///< Of consecutive addresses.
  std::int64_t shortest_run = std::numeric_limits<std::int64_t>::max();

  port& dma(end_name name) { return streams_[name.fifo].ports[2 * name.end]; }
  port& core(end_name name) { return streams_[name.fifo].ports[(2 * name.end) + 1]; }

  memory& object(end_name name, std::int64_t number) {
    std::deque<memory>& objects = pools_[design_[name].pool].objects;
    return objects[number % std::ssize(objects)];
  }

  /// When an object's segment could be filled or drained; nothing if it cannot be yet.
  [[nodiscard]] std::optional<std::int64_t> ready_at(int pool, int segment, std::int64_t object, bool fills) const {
    const std::int64_t depth = design_.pools[pool].depth;
    const lock& other = pools_[pool].locks[segment][fills ? 0 : 1];
    if (object >= other.count + (fills ? depth : 0)) return std::nullopt;
    return other.times[object % depth];
  }

  void finish(int pool, int segment, bool fills, std::int64_t time) {
    lock& own = pools_[pool].locks[segment][fills ? 1 : 0];
    own.times[own.count++ % std::ssize(own.times)] = time;
  }

  /// When an end's DMA could move its next word.
  [[nodiscard]] std::optional<std::int64_t> ready_at(end_name name) {
    const aie::fifo_end& end = design_[name];
    const port& own = dma(name);
    if (end.pool >= 0) return ready_at(end.pool, end.first_segment + own.segment, own.object, name.end > 0);
    return own.queue.empty() ? std::nullopt : std::optional(own.queue.front().issued);
  }

  /// Moves words until some end finishes a descriptor. Returns false if the stream is blocked.
  bool advance(int fifo) {
    const int ends = static_cast<int>(design_.fifos[fifo].ends.size());
    if (design_[{fifo, 0}].channel < 0) return false;
    stream& own = streams_[fifo];
    std::int64_t start = own.clock;
    for (int end = 0; end < ends; ++end) {
      const auto ready = ready_at({fifo, end});
      if (!ready) return false;
      start = std::max(start, *ready);
    }
    constexpr std::int64_t most_at_once = 1 << 20;
    std::int64_t count = most_at_once;
    for (int end = 0; end < ends; ++end) {
      const descriptor_run& run = run_of({fifo, end});
      count = std::min(count, run.length - run.done);
    }
    own.clock = start + divide_up(count, design_.is_aie2p ? 8 : 4);
    timeline_.record(own.track, transfer_, start, own.clock);
    if (moves_data_ && std::ssize(words_.bytes) < count) words_ = memory("", count);
    for (int end = 0; end < ends; ++end) carry({fifo, end}, count);
    return true;
  }

 private:
  /// Counts the objects that one side has finished with, and when it last finished with each buffer.
  struct lock {
    std::int64_t count = 0;
    std::vector<std::int64_t> times;
  };

  struct pool_state {
    std::deque<memory> objects;
    std::vector<std::array<lock, 2>> locks;  ///< For each segment: drained, filled.
  };

  struct stream {
    std::vector<port> ports;
    std::int64_t clock = 0;
    int track = 0;
  };

  descriptor_run& run_of(end_name name) {
    const aie::fifo_end& end = design_[name];
    port& own = dma(name);
    if (end.pool < 0) return own.queue.front().chain.front();
    if (own.current.done == own.current.length) {
      const std::vector<std::int64_t>& cuts = design_.pools[end.pool].cuts;
      const int segment = end.first_segment + own.segment;
      own.current = {&object(name, own.object),
                     cuts[segment],
                     cuts[segment + 1],
                     cuts[segment + 1] - cuts[segment],
                     aie::bytes_per_element(design_.fifos[name.fifo].object),
                     moves_data_ ? end.layout : aie::pattern()};
    }
    return own.current;
  }

  void carry(end_name name, std::int64_t count) {
    const aie::fifo_end& end = design_[name];
    port& own = dma(name);
    descriptor_run& run = run_of(name);
    if (moves_data_) {
      try {
        run.move(words_, count, name.end == 0);
      } catch (const error& problem) {
        fail("@{} on {}: {}", design_.fifos[name.fifo].name, design_.tiles[end.tile].name(), problem.what());
      }
    }
    dram_bytes += end.pool < 0 ? count : 0;
    if (end.pool < 0 && run.done == 0) {
      dram_runs += divide_up(run.length, run.run_bytes());
      shortest_run = std::min(shortest_run, run.run_bytes());
    }
    run.done += count;
    if (run.done < run.length) return;
    const std::int64_t now = streams_[name.fifo].clock;
    if (end.pool >= 0) {
      if (name.end == 0 && ++own.sent < design_.pools[end.pool].repeats) return;
      own.sent = 0;
      finish(end.pool, end.first_segment + own.segment, name.end > 0, now);
      own.segment = (own.segment + 1) % end.segments;
      own.object += own.segment == 0 ? 1 : 0;
      return;
    }
    own.queue.front().chain.pop_front();
    if (!own.queue.front().chain.empty()) return;
    if (own.queue.front().gives_token) own.tokens.push_back(now);
    own.queue.pop_front();
    ++own.finished_tasks;
  }

  const aie::design& design_;
  timeline& timeline_;
  bool moves_data_;
  int transfer_;
  std::deque<pool_state> pools_;
  std::vector<stream> streams_;
  memory words_{"", 0};
};

}  // namespace pantile::detail::aie_model
