// Runs one `aie.device`: the sequence, the cores and the streams take turns until the sequence has passed its last
// wait. The sequence goes first whenever it can, since that is when a missing wait shows.
#pragma once

#include <pantile/sim/aie/agents.hpp>
#include <pantile/sim/aie/core_semantics.hpp>
#include <pantile/sim/aie_simulator.hpp>

#include <set>

namespace pantile::detail::aie_model {

/// The simulator does not model a FIFO that stops or has no locks.
inline bool is_plain_fifo(aie::fifo_op fifo) {
  return fifo.integer("disable_synchronization") == 0 && !fifo->hasAttr("iter_count");
}

class array_simulator {
 public:
  /// `handlers` may bring stand-ins for external functions. Unless they have a watcher, it estimates cycles, for which
  /// it changes the device's IR.
  array_simulator(aie::device_op device, bool moves_data, handler_table handlers = standard_handlers())
      : design_(device),
        handlers_(std::move(handlers)),
        fabric_(design_, timeline_, moves_data, handlers_.watch),
        core_ops_(design_, fabric_, timeline_),
        sequence_ops_(design_, fabric_) {
    for (const aie::design_fifo& fifo : design_.fifos) {
      if (!is_plain_fifo(fifo.op))
        aie::refuse_op(fifo.op, "the simulator does not model a FIFO that has an iter_count or no locks");
      const auto is_empty = [](const aie::pattern_loop& loop) { return loop.size < 1; };
      if (llvm::any_of(fifo.ends, [&](const aie::fifo_end& end) { return llvm::any_of(end.layout, is_empty); }))
        aie::refuse_op(fifo.op, "a layout of @{} has an empty dimension", fifo.name);
    }
    if (handlers_.watch != nullptr) {
      handlers_.watch->name_of = [names = llvm::map_to_vector(design_.tiles, std::mem_fn(&aie::design_tile::name))](
                                     const position& who) { return names[who.group]; };
    }
    add_vector_unit(handlers_);
    add_core_semantics(handlers_, design_.is_aie2p, [this] { return design_.tiles[core_ops_.tile].core; });
    core_ops_.add_to(handlers_);
    sequence_ops_.add_to(handlers_);
    aie::for_each_op<mlir::Operation*>(device, [&](mlir::Operation* op) { uses_bfp16_ |= is_bfp16(op); });
    aie::for_each_op<aie::buffer_op>(device, [&](aie::buffer_op buffer) { add_buffer(buffer, moves_data); });
    for (int tile = 0; tile < std::ssize(design_.tiles); ++tile) {
      if (design_.tiles[tile].core) add_core(tile, moves_data);
    }
  }

  [[nodiscard]] const aie::design& design() const { return design_; }
  [[nodiscard]] const timeline_picture& picture() const { return timeline_.picture(); }
  memory& buffer(mlir::Value value) { return *buffer_of_.at(value); }

  /// In place of a sequence, has a shim's FIFO move all of `line`, in order.
  void connect(const std::string& fifo, memory& line) {
    const end_name name = design_.shim_end(design_.op, fifo);
    const auto bytes = std::ssize(line.bytes);
    fabric_.dma(name).queue.push_back({{{&line, 0, bytes, bytes}}});
    if (name.end > 0) drained_.push_back(name);
  }

  /// Takes the sequence's memref arguments, and its others, in order. With no sequence, it runs until the connected
  /// lines are full, or else until the cores have ended.
  run_report run(std::span<memory> buffers, std::span<const lane> numbers = {}) {
    if (!design_.sequences.empty()) add_sequence(buffers, numbers);
    // Cores that feed only one another could keep a blocked sequence waiting for ever.
    constexpr std::int64_t most_idle_rounds = 1 << 20;
    std::int64_t idle_rounds = 0;
    while (!is_done()) {
      const std::int64_t traffic = fabric_.dram_bytes;
      bool moved = false;
      for (process& each : processes_) moved |= take_turn(each);
      for (int fifo = 0; fifo < std::ssize(design_.fifos) && !is_done(); ++fifo) {
        if (watcher* watch = handlers_.watch) watch->who = {}, watch->runner = nullptr;
        if (!fabric_.advance(fifo)) continue;
        moved = true;
        if (sequence_ != nullptr) take_turn(*sequence_);
      }
      if (handlers_.watch != nullptr) handlers_.watch->on_pause();
      idle_rounds = fabric_.dram_bytes == traffic ? idle_rounds + 1 : 0;
      if (!is_done() && (!moved || idle_rounds > most_idle_rounds)) fail("deadlock: {}", who_waits());
    }
    return report();
  }

 private:
  struct process {
    process(mlir::Region& body, const handler_table& handlers, actor role)
        : code(body, handlers), self(role), runner(code, &self) {}
    routine code;
    actor self;
    agent runner;
    agent::state state = agent::state::ready;
  };

  void add_buffer(aie::buffer_op op, bool moves_data) {
    memory& storage = buffers_.emplace_back(op.text("sym_name").empty() ? "a buffer" : op.text("sym_name"),
                                            moves_data ? aie::bytes_in(op.memory().getType()) : 0, handlers_.watch);
    buffer_of_[op.memory()] = &storage;
    const auto values = op.attribute<mlir::DenseElementsAttr>("initial_value");
    if (!values || !moves_data) return;
    const number_type type(op.memory().getType());
    const auto lanes =
        llvm::map_to_vector(values.getValues<mlir::Attribute>(), [](mlir::Attribute each) { return lane_of(each); });
    storage.write(0, type, lanes.data(), std::ssize(lanes));
  }

  void bind_buffers(agent& runner) {
    for (const auto& [value, storage] : buffer_of_) runner.bind(value, *storage);
  }

  void add_core(int tile, bool moves_data) {
    mlir::Region& body = design_.tiles[tile].core.getRegion();
    std::vector<mlir::Operation*> counted;
    if (handlers_.watch == nullptr) counted = cycle_estimator(design_.is_aie2p).mark(body.front());
    for (mlir::Operation* op : llvm::reverse(counted)) {
      if (!moves_data && op->use_empty()) op->erase();
    }
    core_ops_.tile = tile;
    bind_buffers(
        processes_.emplace_back(body, handlers_, actor{tile, timeline_.add_track(design_.tiles[tile].name())}).runner);
  }

  void add_sequence(std::span<memory> buffers, std::span<const lane> numbers) {
    mlir::Region& body = design_.sequences.front()->getRegion(0);
    sequence_ = &processes_.emplace_front(body, handlers_, actor{});
    bind_buffers(sequence_->runner);
    for (const mlir::BlockArgument argument : body.getArguments()) {
      const bool is_buffer = aie::is_plain_memref(argument.getType());
      if (is_buffer ? buffers.empty() : numbers.empty() || !argument.getType().isIntOrIndex())
        aie::refuse_op(design_.sequences.front(), "the sequence's argument {} has no value", argument.getArgNumber());
      if (is_buffer) sequence_->runner.bind(argument, buffers.front()), buffers = buffers.subspan(1);
      if (!is_buffer) sequence_->runner.lanes_of(argument).front() = numbers.front(), numbers = numbers.subspan(1);
    }
  }

  [[nodiscard]] std::string name_of(const process& each) const {
    return &each == sequence_ ? "the sequence" : design_.tiles[each.self.tile].name();
  }

  bool take_turn(process& each) {
    constexpr std::int64_t turn = 1 << 14;
    if (each.state == agent::state::finished) return false;
    const std::int64_t before = each.runner.steps_taken();
    if (handlers_.watch != nullptr) handlers_.watch->who = {each.self.tile};
    try {
      each.state = each.runner.run(turn);
    } catch (const error& problem) {
      if (handlers_.watch != nullptr) throw;
      throw error(problem.why(), fmt::format("{}: {}", name_of(each), problem.what()));
    }
    return each.runner.steps_taken() > before;
  }

  [[nodiscard]] bool is_done() {
    if (sequence_ != nullptr) return sequence_->state == agent::state::finished;
    if (!drained_.empty())
      return llvm::all_of(drained_, [&](end_name name) { return fabric_.dma(name).queue.empty(); });
    return llvm::all_of(processes_, [](const process& each) { return each.state == agent::state::finished; });
  }

  /// A core, the sequence, or a FIFO's stream.
  struct waiter {
    const process* who = nullptr;
    int fifo = -1;
    auto operator<=>(const waiter&) const = default;
  };

  /// Who must fill, or else drain, a segment of a pool.
  [[nodiscard]] waiter counterpart(int pool, int segment, bool must_fill) const {
    for (int fifo = 0; fifo < std::ssize(design_.fifos); ++fifo) {
      for (const auto& [number, end] : llvm::enumerate(design_.fifos[fifo].ends)) {
        if (end.pool != pool || segment < end.first_segment || segment >= end.first_segment + end.segments) continue;
        if (end.channel >= 0 && (number > 0) == must_fill) return {nullptr, fifo};
        const auto core =
            llvm::find_if(processes_, [&, &end = end](const process& each) { return each.self.tile == end.tile; });
        if (!end.is_linked && (number == 0) == must_fill && core != processes_.end()) return {&*core};
      }
    }
    return {};
  }

  /// What a waiter waits for, and on whom.
  std::pair<std::string, waiter> wait_reason(const waiter& each) {
    if (each.who != nullptr) {
      const end_name name = each.who->self.awaited;
      if (each.who->state != agent::state::suspended)
        return {name_of(*each.who) + (each.who->state == agent::state::ready ? " never stops" : " has ended"), {}};
      const std::string start = fmt::format("{}{} waits for", place_of(each.who->runner.next_op()), name_of(*each.who));
      const std::string& fifo = design_.fifos[name.fifo].name;
      if (each.who == sequence_ && fabric_.dma(name).queue.empty())
        return {fmt::format("{} a token from @{}, which has no transfer left to give one", start, fifo), {}};
      if (each.who == sequence_) return {fmt::format("{} a transfer of @{}", start, fifo), {nullptr, name.fifo}};
      return {fmt::format("{} {} object of @{}, and holds {}", start, name.end == 0 ? "a free" : "a full", fifo,
                          fabric_.core(name).held),
              counterpart(design_[name].pool, 0, name.end > 0)};
    }
    const aie::design_fifo& fifo = design_.fifos[each.fifo];
    for (int number = 0; number < std::ssize(fifo.ends); ++number) {
      const aie::fifo_end& end = fifo.ends[number];
      if (fabric_.ready_at({each.fifo, number})) continue;
      const char* need = end.pool < 0 ? "a transfer to be queued" : number == 0 ? "data" : "room";
      return {fmt::format("the DMA of @{} waits for {} on {}", fifo.name, need, design_.tiles[end.tile].name()),
              end.pool < 0
                  ? waiter{sequence_}
                  : counterpart(end.pool, end.first_segment + fabric_.dma({each.fifo, number}).segment, number == 0)};
    }
    return {fmt::format("@{} keeps moving", fifo.name), {}};
  }

  /// Follows the waits until they come round, or reach someone who will never act.
  std::string who_waits() {
    std::string text = "each of these waits for the next";
    std::set<waiter> seen{waiter{}};
    const auto first =
        llvm::find_if(processes_, [](const process& each) { return each.state != agent::state::finished; });
    if (first == processes_.end()) return "the host waits for results, and every core has ended";
    waiter next{&*first};
    while (seen.insert(next).second) {
      const auto [reason, other] = wait_reason(next);
      text += "\n  " + reason;
      next = other;
    }
    if (next == waiter{}) return text;
    return text + "\n  and so back to " +
           (next.who != nullptr ? name_of(*next.who) : "the DMA of @" + design_.fifos[next.fifo].name);
  }

  run_report report() {
    // Usable bandwidth over the clock: about 15 GB/s at 1 GHz, and 50 GB/s at 1.8 GHz.
    const std::int64_t dram_bytes_per_cycle = design_.is_aie2p ? 28 : 15;
    run_report result{.name = design_.op.text("sym_name"), .dram_bytes = fabric_.dram_bytes, .uses_bfp16 = uses_bfp16_};
    // Runs of one core tile, about 64 bytes, are reported to halve that.
    constexpr std::int64_t bytes_per_run = 64;
    result.cycles =
        std::max<std::int64_t>((fabric_.dram_bytes + (fabric_.dram_runs * bytes_per_run)) / dram_bytes_per_cycle, 1);
    result.dram_runs = fabric_.dram_runs;
    result.shortest_run = std::min(fabric_.shortest_run, fabric_.dram_bytes);
    effort total;
    for (const process& each : processes_) {
      if (sequence_ == nullptr || &each == sequence_) result.cycles = std::max(result.cycles, each.self.clock);
      if (&each == sequence_) continue;
      const std::int64_t work = std::llround(std::min(each.self.work.cycles, 0x1p60));
      result.least_core_work = result.cores++ == 0 ? work : std::min(result.least_core_work, work);
      result.most_core_work = std::max(result.most_core_work, work);
      total.add(each.self.work);
    }
    result.multiply_adds = std::llround(std::min(total.multiply_adds, 0x1p60));
    result.share_of_peak =
        total.peak_cycles / (static_cast<double>(result.cycles) * design_.columns * (design_.rows - 2));
    return result;
  }

  aie::design design_;
  handler_table handlers_;
  timeline timeline_;
  fabric fabric_;
  core_ops core_ops_;
  sequence_ops sequence_ops_;
  std::deque<memory> buffers_;
  llvm::DenseMap<mlir::Value, memory*> buffer_of_;
  std::deque<process> processes_;
  process* sequence_ = nullptr;
  std::vector<end_name> drained_;
  bool uses_bfp16_ = false;
};

}  // namespace pantile::detail::aie_model
