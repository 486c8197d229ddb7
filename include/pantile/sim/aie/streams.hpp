// Stands in for the part of the array that a design does not have yet: it fills and drains each core's streams as the
// plan says.
#pragma once

#include <pantile/sim/aie/array.hpp>
#include <pantile/sim/aie/host.hpp>
#include <pantile/targets/aie/stream_plan.hpp>

namespace pantile::detail::aie_model {

class stream_model {
 public:
  /// `tensor_of` finds a buffer of the program.
  stream_model(const aie::stream_plan& plan, std::function<tensor&(int)> tensor_of, watcher& watch)
      : plan_(plan), tensor_of_(std::move(tensor_of)), watch_(watch) {
    for (const aie::stream_plan::access& access : plan.accesses) {
      memory& view =
          views_.emplace_back("the host's copy of " + tensor_of_(access.view.tensor).name, access.view_bytes);
      if (access.view.is_output) continue;
      view.clear(0, access.view_bytes);
      copy_view(access.view, view, tensor_of_(access.view.tensor));
    }
    for (int core = 0; core < std::ssize(plan.boxes); ++core) {
      std::vector<std::int64_t> lengths(plan.streams.size());
      for (const aie::stream_plan::box& box : plan.boxes[core])
        lengths[plan.accesses[box.access].stream] += bytes_of(box);
      for (const auto& [stream, length] : llvm::zip(plan.streams, lengths)) {
        ports_.push_back({memory("a stream", length),
                          memory(fmt::format("the object of @{} on {}", stream.symbol, name_of(core, plan.rows)),
                                 stream.object_bytes, &watch)});
      }
      move_boxes(core, false);
    }
  }

  static std::string name_of(std::int64_t core, int rows) {
    return fmt::format("core tile ({}, {})", core / rows, (core % rows) + first_core_row);
  }
  [[nodiscard]] int core_at(std::int64_t column, std::int64_t row) const {
    if (row < first_core_row || row - first_core_row >= plan_.rows || column < 0 ||
        column >= std::ssize(plan_.boxes) / plan_.rows)
      fail("no stream reaches tile ({}, {})", column, row);
    return static_cast<int>((column * plan_.rows) + row - first_core_row);
  }

  /// For cores whose streams are not FIFOs yet. The watcher's group is the core.
  void add_to(handler_table& handlers) {
    handlers.add(aie::acquire_op::getOperationName(), [this](translator& code, mlir::Operation* op) {
      code.emit([this, stream = stream_of(mlir::cast<aie::acquire_op>(op)),
                 result = memref_operand(code, op->getResult(0)),
                 shape = mlir::cast<mlir::MemRefType>(op->getResult(0).getType()).getShape()](agent& self) {
        port& own = port_of(watch_.who.group, stream);
        if (!own.is_taken && own.done == std::ssize(own.flow.bytes)) return false;
        if (!std::exchange(own.is_taken, true)) take(own, plan_.streams[stream]);
        result(self).point_at(own.object, 0);
        result(self).make_dense(shape);
        return true;
      });
    });
    handlers.add(aie::release_op::getOperationName(), [this](translator& code, mlir::Operation* op) {
      code.emit([this, stream = stream_of(mlir::cast<aie::release_op>(op))](agent& /*self*/) {
        port& own = port_of(watch_.who.group, stream);
        if (!std::exchange(own.is_taken, false))
          fail("it releases an object of @{} and holds none", plan_.streams[stream].symbol);
        if (plan_.streams[stream].is_output) move_object(own, plan_.streams[stream]);
        own.object.is_held = false;
        own.done += plan_.streams[stream].object_bytes;
        return true;
      });
    });
  }

  /// Whether a core has given all that it owes.
  bool has_delivered(int core) {
    return llvm::all_of(llvm::seq(plan_.streams.size()), [&](std::size_t stream) {
      return !plan_.streams[stream].is_output ||
             port_of(core, stream).done == std::ssize(port_of(core, stream).flow.bytes);
    });
  }

  /// For a design that has its FIFOs, and lacks only the sequence.
  void run(array_simulator& simulator) {
    std::deque<memory> lines;
    for (const aie::stream_plan::channel& channel : plan_.channels) {
      memory& line =
          lines.emplace_back("the host's side of @" + channel.fifo,
                             channel.cores.size() * port_of(channel.cores.front(), channel.stream).flow.bytes.size());
      if (!plan_.streams[channel.stream].is_output) interleave(channel, line);
      simulator.connect(channel.fifo, line);
    }
    simulator.run({});
    for (auto [channel, line] : llvm::zip(plan_.channels, lines)) {
      if (plan_.streams[channel.stream].is_output) interleave(channel, line);
    }
  }

  void store_results() {
    for (int core = 0; core < std::ssize(plan_.boxes); ++core) move_boxes(core, true);
    for (auto [access, view] : llvm::zip(plan_.accesses, views_)) {
      if (access.view.is_output) copy_view(access.view, view, tensor_of_(access.view.tensor));
    }
  }

 private:
  static constexpr int first_core_row = 2;

  struct port {
    memory flow;  ///< All its objects, as the host has them.
    memory object;
    std::int64_t done = 0;
    bool is_taken = false;
  };

  port& port_of(std::int64_t core, std::size_t stream) { return ports_.at((core * plan_.streams.size()) + stream); }

  [[nodiscard]] std::int64_t bytes_of(const aie::stream_plan::box& box) const {
    const aie::stream_plan::access& access = plan_.accesses[box.access];
    return access.objects * plan_.streams[access.stream].object_bytes;
  }

  template <class PortOp>
  [[nodiscard]] std::size_t stream_of(PortOp op) const {
    const auto found = std::ranges::find(plan_.streams, op.fifo(), &aie::stream_plan::stream::symbol);
    if (found == plan_.streams.end() || found->is_output != op.produces() || op.count() != 1)
      throw op_fault(op, fmt::format("a core has no such stream as @{}", op.fifo()));
    return found - plan_.streams.begin();
  }

  void move_boxes(int core, bool are_outputs) {
    std::vector<std::int64_t> ends(plan_.streams.size());
    for (const aie::stream_plan::box& box : plan_.boxes[core]) {
      const aie::stream_plan::access& access = plan_.accesses[box.access];
      std::int64_t next = std::exchange(ends[access.stream], ends[access.stream] + bytes_of(box));
      if (access.view.is_output != are_outputs) continue;
      memory& view = views_[box.access];
      memory& flow = port_of(core, access.stream).flow;
      const std::int64_t element = tensor_of_(access.view.tensor).type.bytes();
      const std::int64_t run = access.sizes.back() * element;
      for_each_position(llvm::ArrayRef(access.sizes).drop_back(), [&](llvm::ArrayRef<std::int64_t> position) {
        const std::int64_t at =
            std::inner_product(position.begin(), position.end(), access.strides.begin(), box.start) * element;
        view.check_range(at, run);
        flow.check_range(next, run);
        are_outputs ? view.copy(at, flow, next, run) : flow.copy(next, view, at, run);
        next += run;
      });
    }
  }

  static void take(port& own, const aie::stream_plan::stream& stream) {
    own.object.is_held = true;
    stream.is_output ? own.object.forget() : move_object(own, stream);
  }

  static void move_object(port& own, const aie::stream_plan::stream& stream) {
    const bool is_cut = stream.width_bytes > 0;
    const std::int64_t width = is_cut ? stream.width_bytes : stream.object_bytes;
    const std::int64_t run = is_cut ? stream.block_bytes : width;
    const std::int64_t rows = is_cut ? stream.block_rows : 1;
    std::int64_t next = 0;
    for_each_position({stream.object_bytes / width / rows, width / run, rows}, [&](llvm::ArrayRef<std::int64_t> at) {
      const std::int64_t in_flow = own.done + (((at[0] * rows) + at[2]) * width) + (at[1] * run);
      stream.is_output ? own.flow.copy(in_flow, own.object, next, run) : own.object.copy(next, own.flow, in_flow, run);
      next += run;
    });
  }

  void interleave(const aie::stream_plan::channel& channel, memory& line) {
    const aie::stream_plan::stream& stream = plan_.streams[channel.stream];
    const std::int64_t bytes = stream.object_bytes;
    const auto count = std::ssize(channel.cores);
    for (std::int64_t object = 0; object < std::ssize(line.bytes) / bytes; ++object) {
      memory& flow = port_of(channel.cores[object % count], channel.stream).flow;
      stream.is_output ? flow.copy(object / count * bytes, line, object * bytes, bytes)
                       : line.copy(object * bytes, flow, object / count * bytes, bytes);
    }
  }

  const aie::stream_plan& plan_;
  std::function<tensor&(int)> tensor_of_;
  watcher& watch_;
  std::deque<memory> views_;
  std::deque<port> ports_;
};

}  // namespace pantile::detail::aie_model
