// The interpreter's memory, which knows its bounds and the state of each byte, and the views that a program has of it.
#pragma once

#include <pantile/sim/interpreter/values.hpp>

namespace pantile::detail::interpreter {

class agent;
struct memory;

/// The part of a machine that an agent stands for. What its stage of the IR does not tell is -1.
struct position {
  std::int64_t group = -1;  ///< A workgroup, a core or a tile.
  int subgroup = -1;
  int lane = -1;
  bool operator==(const position&) const = default;
};

/// Neighbouring elements on their way between a memory and an agent's lanes.
struct traffic {
  std::int64_t start = 0;
  number_type type;
  std::span<const lane> values;
};

/// Hears of all traffic. In memory that has none, reading what was never written is a fault at once.
class watcher {
 public:
  watcher() = default;
  watcher(const watcher&) = delete;
  watcher& operator=(const watcher&) = delete;
  virtual ~watcher() = default;

  /// Schedulers keep these up to date.
  position who;
  const agent* runner = nullptr;           ///< Null while a DMA moves data.
  mlir::Operation* faulting_op = nullptr;  ///< The op at which the run stopped.
  std::function<std::string(const position&)> name_of;

  /// Schedulers call this between turns. It throws if the run should end.
  virtual void on_pause() = 0;
  /// Returns the state of garbage that the running op reads from there.
  virtual byte_state on_unwritten(const memory& source) = 0;
  virtual void on_read(const memory& source, const traffic& moved) = 0;
  virtual void on_write(memory& target, const traffic& moved) = 0;
  /// By a DMA or a copy engine.
  virtual void on_copy(const memory& target, std::int64_t start, std::int64_t count) = 0;
};

/// Throws at an access that races with an earlier one.
class access_guard {
 public:
  enum class kind : std::uint8_t { read, write, same_write };

  access_guard() = default;
  access_guard(const access_guard&) = delete;
  access_guard& operator=(const access_guard&) = delete;
  virtual ~access_guard() = default;
  virtual void touch(std::int64_t start, std::int64_t count, kind how) = 0;
};

struct memory {
  std::string name;
  std::vector<std::byte> bytes;
  std::vector<byte_state> states;
  /// For each byte, a watcher's number for whoever wrote it. It travels with copies. Empty until one is known.
  std::vector<std::uint32_t> writers;
  bool is_held = true;      ///< Cleared when it is freed, or handed to another agent.
  bool is_private = false;  ///< It is a thread's stack, which will be registers.
  watcher* watch = nullptr;
  access_guard* guard = nullptr;
  lane address = 0;  ///< 0 until a pointer to it is asked for.

  memory(std::string label, std::size_t size, watcher* observer = nullptr)
      : name(std::move(label)), bytes(size), states(size, never_written), watch(observer) {}
  memory(std::string label, std::span<const std::byte> contents)
      : name(std::move(label)), bytes(contents.begin(), contents.end()), states(contents.size(), defined) {}

  void check_range(std::int64_t start, std::int64_t count) const {
    if (start < 0 || count > std::ssize(bytes) || start > std::ssize(bytes) - count)
      fail("it touches {} bytes at {} in {}, which has {}", count, start, name, bytes.size());
  }

  void forget() { std::ranges::fill(states, never_written); }

  void clear(std::int64_t start, std::int64_t count) {
    check_access(start, count, access_guard::kind::write);
    std::fill_n(bytes.begin() + start, count, std::byte{0});
    std::fill_n(states.begin() + start, count, defined);
  }

  void read(std::int64_t start, number_type type, lane* values, std::int64_t count) const {
    check_access(start, count * type.bytes(), access_guard::kind::read);
    for_width(type.bytes(), [=, this, state = states.data(), byte = bytes.data()](auto raw) {
      for (std::int64_t index = 0, at = start; index < count; ++index, at += sizeof raw) {
        std::memcpy(&raw, state + at, sizeof raw);
        const bool is_number = raw == static_cast<decltype(raw)>(0x0101010101010101U * defined);
        std::memcpy(&raw, byte + at, sizeof raw);
        values[index] = is_number ? type.from_bits(raw) : mark_at(at, sizeof raw);
      }
    });
    if (watch != nullptr) watch->on_read(*this, {start, type, std::span(values, count)});
  }

  void write(std::int64_t start, number_type type, const lane* values, std::int64_t count) {
    check_access(start, count * type.bytes());
    bool changes = false;
    for_width(type.bytes(), [&](auto raw) {
      for (std::int64_t index = 0, at = start; index < count; ++index, at += sizeof raw) {
        const lane value = values[index];
        raw = is_marked(value) ? 0 : static_cast<decltype(raw)>(type.to_bits(value));
        changes |= std::memcmp(bytes.data() + at, &raw, sizeof raw) != 0;
        std::memcpy(bytes.data() + at, &raw, sizeof raw);
        std::memset(states.data() + at, defined, sizeof raw);
        for (unsigned byte = 0; is_marked(value) && byte < sizeof raw; ++byte) {
          if ((marked_bytes(value) >> byte & 1U) != 0) states[at + byte] = state_of(value);
        }
      }
    });
    if (guard != nullptr)
      guard->touch(start, count * type.bytes(), changes ? access_guard::kind::write : access_guard::kind::same_write);
    if (watch != nullptr) watch->on_write(*this, {start, type, std::span(values, count)});
  }

  /// As a DMA does it: the bytes keep their states and their writers. The caller checks the ranges.
  void copy(std::int64_t start, const memory& source, std::int64_t from, std::int64_t count) {
    if (source.guard != nullptr) source.guard->touch(from, count, access_guard::kind::read);
    if (guard != nullptr) guard->touch(start, count, access_guard::kind::write);
    std::copy_n(source.bytes.begin() + from, count, bytes.begin() + start);
    std::copy_n(source.states.begin() + from, count, states.begin() + start);
    if (!source.writers.empty()) {
      writers.resize(bytes.size());
      std::copy_n(source.writers.begin() + from, count, writers.begin() + start);
    } else if (!writers.empty()) {
      std::fill_n(writers.begin() + start, count, 0);
    }
    if (watch != nullptr) watch->on_copy(*this, start, count);
  }

 private:
  void check_access(std::int64_t start, std::int64_t count, std::optional<access_guard::kind> how = {}) const {
    if (!is_held) fail("it uses {} after its release", name);
    check_range(start, count);
    if (guard != nullptr && how) guard->touch(start, count, *how);
  }

  [[nodiscard, gnu::noinline]] lane mark_at(std::int64_t start, unsigned count) const {
    unsigned followed_bytes = 0;
    for (unsigned byte = 0; byte < count; ++byte) {
      const byte_state state = states[start + byte];
      if (state == never_written && watch == nullptr)
        fail("it reads byte {} of {}, which was never written", start + byte, name);
      if (state == never_written) return marked(watch->on_unwritten(*this));
      if (state >= undefined) return marked(state);
      if (state == followed) followed_bytes |= 1U << byte;
    }
    return marked(followed, followed_bytes);
  }

  template <class Action>
  [[gnu::always_inline]] static void for_width(int width, const Action& action) {
    switch (width) {
      case 1: return action(std::uint8_t{});
      case 2: return action(std::uint16_t{});
      case 4: return action(std::uint32_t{});
      case 8: return action(std::uint64_t{});
      default: refuse("the interpreter does not model elements of {} bytes in memory", width);
    }
  }
};

struct memory_place {
  memory* storage = nullptr;
  std::int64_t offset = 0;
};

/// Gives each memory a range of addresses of its own, far from the others, so that a stray pointer reaches none.
class address_space {
 public:
  /// Resolves the addresses below the first range, where a GPU has its shared memory.
  std::function<memory_place(agent&, lane)> low_window;

  lane address_of(memory& storage) {
    if (storage.address == 0) {
      known_.push_back(&storage);
      storage.address = std::ssize(known_) << range_bits;
    }
    return storage.address;
  }

  [[nodiscard]] memory_place resolve(agent& self, lane pointer) const {
    if (is_marked(pointer)) fail("its address comes from garbage");
    const lane number = ((pointer >> (range_bits - 1)) + 1) >> 1;
    if (number == 0 && low_window) return low_window(self, pointer);
    if (number < 1 || number > std::ssize(known_)) fail("its address lies in no tensor");
    return {known_[number - 1], pointer - (number << range_bits)};
  }

 private:
  static constexpr int range_bits = 40;
  std::vector<memory*> known_;
};

/// The lanes of a memref. Its offset counts bytes and its strides count elements.
class memref_lanes {
 public:
  memref_lanes(lane* lanes, std::int64_t rank) : lanes_(lanes), rank_(rank) {}
  static std::int64_t width(std::int64_t rank) { return 2 + (2 * rank); }

  [[nodiscard]] memory& storage() const {
    if (lanes_[0] == 0) fail("it uses a memref that was given no memory");
    return *reinterpret_cast<memory*>(lanes_[0]);
  }
  [[nodiscard]] lane offset() const { return lanes_[1]; }
  [[nodiscard]] lane& size(std::int64_t dimension) const { return lanes_[2 + dimension]; }
  [[nodiscard]] lane& stride(std::int64_t dimension) const { return lanes_[2 + rank_ + dimension]; }

  void point_at(memory& target, lane offset) const {
    lanes_[0] = reinterpret_cast<lane>(&target);
    lanes_[1] = offset;
  }

  void make_dense(llvm::ArrayRef<std::int64_t> shape) const {
    lane step = 1;
    for (std::int64_t dimension = rank_ - 1; dimension >= 0; --dimension) {
      size(dimension) = shape[dimension];
      stride(dimension) = step;
      step *= shape[dimension];
    }
  }

  /// The byte at which `run` neighbours along the last dimension start.
  [[nodiscard]] lane address(const lane* indices, number_type type, std::int64_t run = 1) const {
    lane position = 0;
    for (std::int64_t dimension = 0; dimension < rank_; ++dimension) {
      const lane reach = dimension + 1 == rank_ ? run : 1;
      if (indices[dimension] < 0 || indices[dimension] > size(dimension) - reach) {
        fail("index {} is outside dimension {} of {}, whose size is {}",
             indices[dimension] < 0 ? indices[dimension] : std::max(indices[dimension], size(dimension)), dimension,
             storage().name, size(dimension));
      }
      position += indices[dimension] * stride(dimension);
    }
    return offset() + (position * type.bytes());
  }

 private:
  lane* lanes_;
  std::int64_t rank_;
};

}  // namespace pantile::detail::interpreter
