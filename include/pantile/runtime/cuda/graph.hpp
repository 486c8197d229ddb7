// Launches a program of several kernels as one CUDA graph.
//
// A launch first lists its commands, which takes no call of the driver but for its memory. The graph that an earlier
// launch left is then brought up to date as cheaply as it can be:
//
//   nothing differs              it is launched as it is
//   some pointers differ         the kernels that take them get new arguments
//   sizes or copies differ       the commands are captured again, and the driver updates the graph from that
//   other variants run           another graph serves
//
// Temporaries come from the module's pool for each launch, as they do without a graph, so a graph holds no memory.
#pragma once

#include <pantile/runtime/cuda/program.hpp>

#include <list>
#include <mutex>

namespace pantile::detail::cuda {

struct command {
  enum class kind : std::uint8_t { clear, copy, launch, check_assertions };

  kind what = kind::launch;
  std::size_t number = 0;  ///< Of the kernel, or of the buffer with the assertions.
  pitched_address to{};
  pitched_address from{};
  std::size_t row_bytes = 0;
  std::size_t rows = 0;

  bool operator==(const command&) const = default;
};

struct command_list {
  std::vector<command> commands;
  std::vector<address> buffers;  ///< All launches take theirs from this one table.
  std::vector<std::int64_t> extents;

  /// Whether their graphs have the same nodes, whatever their arguments.
  [[nodiscard]] bool has_shape_of(const command_list& other) const {
    const auto node = [](const command& each) { return std::pair(each.what, each.number); };
    return std::ranges::equal(commands, other.commands, {}, node, node);
  }
};

/// Allocates on its stream, and only lists the rest.
class listing_queue final : public stream_queue {
 public:
  using stream_queue::stream_queue;

  command_list list;

  void clear(address start, std::size_t bytes) override {
    list.commands.push_back({.what = command::kind::clear, .to = {start}, .row_bytes = bytes});
  }

  void copy_rows(pitched_address to, pitched_address from, std::size_t row_bytes, std::size_t rows) override {
    list.commands.push_back({command::kind::copy, 0, to, from, row_bytes, rows});
  }

  void launch(std::size_t kernel, const sized_program& sizes, std::span<const address> buffers) override {
    list.commands.push_back({command::kind::launch, kernel});
    if (!list.buffers.empty()) return;
    list.buffers.assign(buffers.begin(), buffers.end());
    list.extents = sizes.values;
  }

  void check_assertions(const program& /*contents*/, std::size_t buffer, address from) override {
    list.commands.push_back({.what = command::kind::check_assertions, .number = buffer, .from = {from}});
  }
};

/// One thread uses it at a time, in the program's context.
class program_graph {
 public:
  program_graph(const loaded_program& loaded, opaque stream)
      : loaded_(loaded), stream_(stream), results_(loaded.contents(), loaded.context()) {}

  /// The launches of one graph run one after another, so each stream has its own.
  [[nodiscard]] bool serves(const command_list& wanted, opaque stream) const {
    return stream == stream_ && wanted.has_shape_of(current_);
  }

  /// Returns once the results of all assertions have arrived, which is usually long before the graph ends.
  void launch(command_list wanted, const sized_program& sizes) {
    if (instance_ && wanted.commands == current_.commands && wanted.extents == current_.extents) {
      update_pointers(wanted, sizes);
    } else {
      capture(wanted, sizes);
    }
    current_ = std::move(wanted);
    for_each_check([&](std::size_t buffer) { results_.expect(buffer); });
    api().check(api().launch_instance(instance_.get(), stream_), "launch a graph");
    for_each_check([&](std::size_t buffer) { api().wait(stream_, [&] { return results_.has_arrived(buffer); }); });
  }

  void require_assertions() const { results_.require_all(); }

 private:
  using node_list = std::vector<std::pair<std::size_t, opaque>>;  ///< Each kernel with its node.

  void for_each_check(const auto& visit) const {
    for (const command& each : current_.commands) {
      if (each.what == command::kind::check_assertions) visit(each.number);
    }
  }

  void update_pointers(const command_list& wanted, const sized_program& sizes) const {
    if (wanted.buffers == current_.buffers) return;
    const auto has_moved = [&](int buffer) { return wanted.buffers[buffer] != current_.buffers[buffer]; };
    for (const auto& [kernel, node] : kernel_nodes_) {
      const kernel_info& info = loaded_.contents().kernels[kernel];
      if (std::ranges::any_of(info.buffers, has_moved) ||
          std::ranges::any_of(info.tensor_maps, has_moved, &tensor_map_info::buffer))
        loaded_.update(kernel, sizes, wanted.buffers, instance_.get(), node);
    }
  }

  /// The caller's stream may be the default one, which cannot be captured, so this uses a stream of its own.
  void capture(const command_list& wanted, const sized_program& sizes) {
    opaque stream = nullptr;
    api().check(api().create_stream(&stream, stream_non_blocking), "create a stream");
    const owned own_stream = own(loaded_.context(), stream, api().destroy_stream);
    api().check(api().begin_capture(stream, capture_thread_local), "capture a graph");
    opaque captured = nullptr;
    node_list nodes;
    try {
      nodes = issue(wanted, sizes, stream);
    } catch (...) {
      if (api().end_capture(stream, &captured) == 0) api().destroy_graph(captured);
      throw;
    }
    api().check(api().end_capture(stream, &captured), "capture a graph");
    owned graph = own(loaded_.context(), captured, api().destroy_graph);
    // The driver cannot update every change, such as that of a copy's size.
    update_result why;
    const status updated = instance_ ? api().update_instance(instance_.get(), captured, &why) : graph_update_failed;
    if (updated != graph_update_failed) return api().check(updated, "update a graph");
    opaque instance = nullptr;
    api().check(api().instantiate(&instance, captured, 0), "instantiate a graph");
    instance_ = own(loaded_.context(), instance, api().destroy_instance);
    graph_ = std::move(graph);
    kernel_nodes_ = std::move(nodes);
  }

  [[nodiscard]] node_list issue(const command_list& wanted, const sized_program& sizes, opaque stream) const {
    capturing_queue queue(loaded_, stream, results_);
    node_list nodes;
    for (const auto& [what, number, to, from, row_bytes, rows] : wanted.commands) {
      if (what == command::kind::clear) queue.clear(to.base, row_bytes);
      if (what == command::kind::copy) queue.copy_rows(to, from, row_bytes, rows);
      if (what == command::kind::check_assertions) queue.check_assertions(loaded_.contents(), number, from.base);
      if (what != command::kind::launch) continue;
      queue.launch(number, sizes, wanted.buffers);
      // What the next node would depend on is the one that was just added.
      int state = 0;
      const opaque* last = nullptr;
      std::size_t count = 0;
      api().check(api().capture_state(stream, &state, nullptr, nullptr, &last, &count), "capture a graph");
      if (count != 1) fail("a captured launch became {} nodes", count);
      nodes.emplace_back(number, *last);
    }
    return nodes;
  }

  const loaded_program& loaded_;
  opaque stream_;
  assertion_results results_;
  command_list current_;
  owned graph_;  ///< That the instance was made from. Its nodes stand for the instance's.
  owned instance_;
  node_list kernel_nodes_;
};

/// A loaded program, with the graphs that its launches have left. Several threads may launch it at once.
class graph_launcher {
 public:
  graph_launcher(package compiled, std::optional<int> device) : loaded(std::move(compiled), device) {
    const context_scope scope(loaded.context());
    captured_results_ = std::make_unique<assertion_results>(loaded.contents(), loaded.context());
    is_worth_a_graph_ =
        std::ranges::count(loaded.contents().kernels, false, &kernel_info::is_alternative) >= least_kernels;
  }

  const loaded_program loaded;

  void launch(std::span<const address> tensors, const extents& given, opaque stream) const {
    const context_scope scope(loaded.context());
    loaded.check_same_device(tensors, stream);
    const std::shared_ptr<const sized_program> sizes = sized(given);
    const auto enqueue_on = [&](device_queue&& queue) {
      enqueue(loaded.contents(), loaded.arena(), *sizes, tensors, queue);
    };
    if (api().is_capturing(stream)) return enqueue_on(capturing_queue(loaded, stream, *captured_results_));
    if (!is_worth_a_graph_) return enqueue_on(stream_queue(loaded, stream));
    listing_queue queue(loaded, stream);
    enqueue(loaded.contents(), loaded.arena(), *sizes, tensors, queue);
    // If the launch fails, its graph may be half updated, and so is not put back.
    std::list<program_graph> taken = take_graph(queue.list, stream);
    taken.front().launch(std::move(queue.list), *sizes);
    const std::scoped_lock turn(in_use_);
    idle_.splice(idle_.begin(), taken);
    if (idle_.size() > most_graphs) idle_.pop_back();
    idle_.front().require_assertions();
  }

  /// For the launches that went into a caller's graph.
  void require_captured_assertions() const { captured_results_->require_all(); }

 private:
  /// A graph's first kernel cannot overlap the work before it, as a plain launch does, so a short program gains
  /// nothing.
  static constexpr int least_kernels = 4;
  static constexpr std::size_t most_graphs = 16;

  /// Working out the geometry of a model's buffers takes longer than launching its graph, so the last is kept.
  std::shared_ptr<const sized_program> sized(const extents& given) const {
    const auto is_same = [](const named_size& one, const named_size& other) {
      return one.name() == other.name() && one.size == other.size;
    };
    const std::scoped_lock turn(in_use_);
    if (!last_sizes_ || !std::ranges::equal(given, last_given_, is_same)) {
      last_sizes_ = std::make_shared<const sized_program>(loaded.contents(), given);
      last_given_ = given;
    }
    return last_sizes_;
  }

  std::list<program_graph> take_graph(const command_list& wanted, opaque stream) const {
    std::list<program_graph> taken;
    const std::scoped_lock turn(in_use_);
    const auto found =
        std::ranges::find_if(idle_, [&](const program_graph& each) { return each.serves(wanted, stream); });
    if (found != idle_.end()) taken.splice(taken.end(), idle_, found);
    if (taken.empty()) taken.emplace_back(loaded, stream);
    return taken;
  }

  std::unique_ptr<assertion_results> captured_results_;
  bool is_worth_a_graph_ = false;
  mutable std::mutex in_use_;
  mutable std::list<program_graph> idle_;  ///< The last used first.
  mutable extents last_given_;
  mutable std::shared_ptr<const sized_program> last_sizes_;
};

}  // namespace pantile::detail::cuda
