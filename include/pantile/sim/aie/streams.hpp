// Stands in for the part of the array that a design does not have yet: it fills and drains each core's streams as the
// kernel's `pantile_aie.routing` says, without regard to what a DMA can do.
#pragma once

#include <pantile/sim/aie/array.hpp>
#include <pantile/targets/aie/queries.hpp>

namespace pantile::detail::aie_model {

class stream_model {
 public:
  /// `buffers` are the host's, with the inputs in place.
  stream_model(aie::routing_op routes, std::span<memory> buffers, watcher& watch)
      : routes_(routes), rows_(routes.rows()), cores_(rows_ * routes.columns()), buffers_(buffers), watch_(watch) {
    for (aie::stream_op op : routes.streams()) {
      stream& next = streams_.emplace_back(op, op.text("name"), op.name() == aie::output, aie::bytes_in(op.object()));
      const bool is_cut = !op.list("matrix").empty();
      const std::int64_t element = aie::bytes_per_element(op.object());
      next.width_bytes = is_cut ? op.list("matrix")[1] * element : next.object_bytes;
      next.block_rows = is_cut ? op.list("block")[0] : 1;
      next.block_bytes = is_cut ? op.list("block")[1] * element : next.object_bytes;
    }
    boxes_ = boxes_in(routes.body(), 0);
    std::vector<std::int64_t> lengths(streams_.size());
    for (const box& each : boxes_) lengths[each.kind->stream] += each.kind->bytes * each.kind->turns;
    for (int core = 0; core < cores_; ++core) {
      for (const auto& [each, length] : llvm::zip(streams_, lengths)) {
        ports_.push_back({memory("a stream", length),
                          memory(fmt::format("the object of @{} on {}", each.symbol, name_of(core, rows_)),
                                 each.object_bytes, &watch)});
      }
      move_boxes(core, false);
      for (std::size_t number = 0; number < streams_.size(); ++number)
        pass_memory_tile(port_of(core, number), streams_[number]);
    }
  }

  static std::string name_of(std::int64_t core, int rows) {
    return fmt::format("core tile ({}, {})", core / rows, (core % rows) + first_core_row);
  }
  [[nodiscard]] int core_at(std::int64_t column, std::int64_t row) const {
    if (row < first_core_row || row - first_core_row >= rows_ || column < 0 || column >= cores_ / rows_)
      fail("no stream reaches tile ({}, {})", column, row);
    return static_cast<int>((column * rows_) + row - first_core_row);
  }

  /// For cores whose streams are not FIFOs yet. The watcher's group is the core.
  void add_to(handler_table& handlers) {
    handlers.add(aie::acquire_op::getOperationName(), [this](translator& code, mlir::Operation* op) {
      code.emit([this, stream = stream_of(mlir::cast<aie::acquire_op>(op)),
                 result = memref_operand(code, op->getResult(0)),
                 shape = mlir::cast<mlir::MemRefType>(op->getResult(0).getType()).getShape()](agent& self) {
        port& own = port_of(watch_.who.group, stream);
        if (!own.is_taken && own.done == std::ssize(own.flow.bytes)) return false;
        if (!std::exchange(own.is_taken, true)) take(own, streams_[stream]);
        result(self).point_at(own.object, 0);
        result(self).make_dense(shape);
        return true;
      });
    });
    handlers.add(aie::release_op::getOperationName(), [this](translator& code, mlir::Operation* op) {
      code.emit([this, stream = stream_of(mlir::cast<aie::release_op>(op))](agent& /*self*/) {
        port& own = port_of(watch_.who.group, stream);
        if (!std::exchange(own.is_taken, false))
          fail("it releases an object of @{} and holds none", streams_[stream].symbol);
        if (streams_[stream].is_output) move_object(own, streams_[stream]);
        own.object.is_held = false;
        own.done += streams_[stream].object_bytes;
        return true;
      });
    });
  }

  /// Whether a core has given all that it owes.
  bool has_delivered(int core) {
    return llvm::all_of(llvm::seq(streams_.size()), [&](std::size_t stream) {
      return !streams_[stream].is_output || port_of(core, stream).done == std::ssize(port_of(core, stream).flow.bytes);
    });
  }

  /// For a design that has its FIFOs, and lacks only the sequence.
  void run(array_simulator& simulator) {
    std::deque<std::tuple<std::size_t, std::vector<int>, memory>> lines;
    for (const auto& [number, each] : llvm::enumerate(streams_)) {
      for (int channel = 0; channel < routes_.channels_of(each.op); ++channel) {
        // A channel takes an object from or for each of these cores in turn.
        std::vector<int> cores(each.op.is_per_core() ? rows_ : 1);
        std::iota(cores.begin(), cores.end(), each.op.serves_row() ? channel : channel * rows_);
        const std::string fifo = aie::shim_fifo_name(each.op, channel);
        auto& line = std::get<memory>(lines.emplace_back(
            number, cores, memory("the host's side of @" + fifo, cores.size() * port_of(0, number).flow.bytes.size())));
        if (const std::optional<memory>& fetched = port_of(cores.front(), number).fetched) {
          line = *fetched;
        } else if (!each.is_output) {
          interleave(number, cores, line);
        }
        simulator.connect(fifo, line);
      }
    }
    simulator.run({});
    for (auto& [number, cores, line] : lines) {
      if (streams_[number].is_output) interleave(number, cores, line);
    }
  }

  /// Puts what the cores gave into the host's buffers.
  void store_results() {
    for (int core = 0; core < cores_; ++core) move_boxes(core, true);
  }

 private:
  static constexpr int first_core_row = 2;

  struct stream {
    aie::stream_op op;
    std::string symbol;
    bool is_output = false;
    std::int64_t object_bytes = 0;
    std::int64_t width_bytes = 0;  ///< Of a row of the matrix that a core has in blocks.
    std::int64_t block_rows = 0;
    std::int64_t block_bytes = 0;
  };

  /// A `pantile_aie.transfer`, read once.
  struct transfer {
    std::size_t stream;
    std::int64_t bytes;  ///< Of a box with its filler.
    std::int64_t buffer, per_row, per_column, turns;
    llvm::ArrayRef<std::int64_t> sizes, strides, per_trip;
  };

  struct box {
    const transfer* kind;
    std::int64_t start;  ///< For the first core, in words.
  };

  struct port {
    memory flow;  ///< All its objects in turn, each as the host has it.
    memory object;
    std::optional<memory> fetched{};  ///< What the memory tile gets, if it does not just pass that on.
    std::int64_t done = 0;
    bool is_taken = false;
  };

  port& port_of(std::int64_t core, std::size_t stream) { return ports_.at((core * streams_.size()) + stream); }

  [[nodiscard]] std::size_t stream_named(std::string_view name) const {
    return std::ranges::find(streams_, name, &stream::symbol) - streams_.begin();
  }

  template <class PortOp>
  [[nodiscard]] std::size_t stream_of(PortOp op) const {
    const std::size_t found = stream_named(op.fifo());
    if (found == streams_.size() || streams_[found].is_output != op.produces() || op.count() != 1)
      throw op_fault(op, fmt::format("a core has no such stream as @{}", op.fifo()));
    return found;
  }

  /// In order, for a block inside `depth` repeats.
  std::vector<box> boxes_in(mlir::Block& block, std::size_t depth) {
    std::vector<box> found;
    for (mlir::Operation& op : block) {
      if (auto each = mlir::dyn_cast<aie::box_transfer_op>(op)) {
        const std::size_t number = stream_named(each.text("stream"));
        transfers_.push_back({number, each.number("objects") * streams_[number].object_bytes, each.number("buffer"),
                              each.number("per_row"), each.number("per_column"), each.number("turns"),
                              each.list("sizes"), each.list("strides"), each.list("per_trip")});
        found.push_back({&transfers_.back(), each.number("start")});
      }
      auto repeat = mlir::dyn_cast<aie::repeat_op>(op);
      if (!repeat) continue;
      const std::vector<box> inner = boxes_in(repeat.body(), depth + 1);
      for (const std::int64_t trip : llvm::seq(inner.empty() ? 0 : repeat.number("trips"))) {
        for (const box& each : inner) found.push_back({each.kind, each.start + (trip * each.kind->per_trip[depth])});
      }
    }
    return found;
  }

  void move_boxes(int core, bool are_outputs) {
    std::vector<std::int64_t> ends(streams_.size());
    for (const auto& [kind, first] : boxes_) {
      if (streams_[kind->stream].is_output != are_outputs) continue;
      memory& host = buffers_[kind->buffer];
      memory& flow = port_of(core, kind->stream).flow;
      const std::int64_t run = kind->sizes.back() * aie::word;
      for (std::int64_t turn = 0; turn < kind->turns; ++turn) {
        const std::int64_t row = kind->turns > 1 ? turn : core % rows_;
        const std::int64_t start = first + (row * kind->per_row) + (core / rows_ * kind->per_column);
        std::int64_t next = std::exchange(ends[kind->stream], ends[kind->stream] + kind->bytes);
        for_each_position(kind->sizes.drop_back(), [&, kind = kind](llvm::ArrayRef<std::int64_t> position) {
          const std::int64_t at =
              std::inner_product(position.begin(), position.end(), kind->strides.begin(), start) * aie::word;
          host.check_range(at, run);
          flow.check_range(next, run);
          are_outputs ? host.copy(at, flow, next, run) : flow.copy(next, host, at, run);
          next += run;
        });
      }
    }
  }

  /// Sorts each batch into its objects, and repeats it.
  static void pass_memory_tile(port& own, const stream& carrier) {
    aie::stream_op op = carrier.op;
    const std::int64_t batch = op.number("batch") * carrier.object_bytes;
    const std::int64_t trips = op.number("interleave");
    const std::int64_t reuse = op.number("reuse");
    if (trips * reuse == 1) return;
    const std::int64_t run = trips > 1 ? op.number("run") * aie::bytes_per_element(op.object()) : batch;
    const std::int64_t batches = std::ssize(own.flow.bytes) / batch;
    const memory& fetched = own.fetched.emplace(std::exchange(own.flow, memory("a stream", batches * batch * reuse)));
    std::int64_t next = 0;
    for_each_position({batches, reuse, trips, batch / trips / run}, [&](llvm::ArrayRef<std::int64_t> at) {
      own.flow.copy(std::exchange(next, next + run), fetched, (at[0] * batch) + (((at[3] * trips) + at[2]) * run), run);
    });
  }

  static void take(port& own, const stream& carrier) {
    own.object.is_held = true;
    carrier.is_output ? own.object.forget() : move_object(own, carrier);
  }

  static void move_object(port& own, const stream& carrier) {
    const std::int64_t width = carrier.width_bytes;
    const std::int64_t run = carrier.block_bytes;
    const std::int64_t rows = carrier.block_rows;
    std::int64_t next = 0;
    for_each_position({carrier.object_bytes / width / rows, width / run, rows}, [&](llvm::ArrayRef<std::int64_t> at) {
      const std::int64_t in_flow = own.done + (((at[0] * rows) + at[2]) * width) + (at[1] * run);
      carrier.is_output ? own.flow.copy(in_flow, own.object, next, run) : own.object.copy(next, own.flow, in_flow, run);
      next += run;
    });
  }

  void interleave(std::size_t number, const std::vector<int>& cores, memory& line) {
    const std::int64_t bytes = streams_[number].object_bytes;
    const auto count = std::ssize(cores);
    for (std::int64_t object = 0; object < std::ssize(line.bytes) / bytes; ++object) {
      memory& flow = port_of(cores[object % count], number).flow;
      streams_[number].is_output ? flow.copy(object / count * bytes, line, object * bytes, bytes)
                                 : line.copy(object * bytes, flow, object / count * bytes, bytes);
    }
  }

  aie::routing_op routes_;
  int rows_;
  int cores_;  ///< A core's number is column * rows + row.
  std::span<memory> buffers_;
  watcher& watch_;
  std::vector<stream> streams_;
  std::deque<transfer> transfers_;
  std::vector<box> boxes_;
  std::deque<port> ports_;
};

}  // namespace pantile::detail::aie_model
