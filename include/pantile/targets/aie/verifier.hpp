// Checks a design from anywhere against the hardware: memory, channels, descriptors, locks, program size, DMA patterns
// and the ops of the cores. It reports every breach, each with its tile, amount and limit, and with what would fit.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/targets/aie/legal_ops.hpp>
#include <pantile/targets/aie/resources.hpp>

#include <mlir/Dialect/Utils/StaticValueUtils.h>

namespace pantile::detail::aie {

class verifier {
 public:
  /// `complaints` gains a line for each breach.
  verifier(const design& whole, std::vector<std::string>& complaints) : design_(whole), complaints_(complaints) {}

  void run() {
    for (int tile = 0; tile < std::ssize(design_.tiles); ++tile) {
      check_memory(tile);
      check_dma_resources(tile);
      if (design_.tiles[tile].core) check_core(tile);
    }
    for (const design_fifo& fifo : design_.fifos) {
      for (const fifo_end& end : fifo.ends) check_end(fifo, end);
    }
    for (mlir::Operation* sequence : design_.sequences)
      for_each_op<mlir::Operation*>(sequence, [&](mlir::Operation* op) { check_command(op); });
  }

 private:
  void complain(mlir::Operation* op, int tile, const std::string& breach, const std::string& remedy) {
    complaints_.push_back(
        fmt::format("{}{}: {}; {}", place_of(op->getLoc()), design_.tiles[tile].name(), breach, remedy));
  }

  void limit(mlir::Operation* op, int tile, std::string_view subject, std::int64_t amount, std::string_view unit,
             std::int64_t most, const std::string& remedy) {
    if (amount > most)
      complain(op, tile, fmt::format("{} {} {}, and the limit is {}", subject, amount, unit, most), remedy);
  }

  void check_memory(int tile) {
    const std::vector<allocation> all = allocations_on(design_, tile);
    const std::int64_t room = limits_of(design_.tiles[tile]).memory_bytes;
    const auto total = [&](std::int64_t divisor, bool is_single) {
      std::int64_t bytes = 0;
      for (allocation each : all) {
        if (!each.is_fixed) each = {"", divide_up(each.bytes, divisor), is_single ? 1 : each.depth};
        bytes += each.total();
      }
      return bytes;
    };
    if (total(1, false) <= room) return;
    std::int64_t divisor = 2;
    while (total(divisor, false) > room && divisor < largest_tensor_bytes) divisor *= 2;
    std::vector<std::string> parts;
    parts.reserve(all.size());
    for (const allocation& each : all) parts.push_back(fmt::format("{} {}x{}", each.name, each.depth, each.bytes));
    std::string remedy =
        total(divisor, false) > room
            ? "use a smaller stack or fewer buffers, on a tile that has memory"
            : fmt::format("tiles of 1/{} the size would fit, in {} bytes", divisor, total(divisor, false));
    if (total(1, true) <= room) remedy += fmt::format(", and so would a depth of 1, in {}", total(1, true));
    limit(design_.tiles[tile].op, tile, "it needs", total(1, false), fmt::format("bytes ({})", join(parts, ", ")), room,
          remedy);
  }

  void check_dma_resources(int tile) {
    const tile_limits& most = limits_of(design_.tiles[tile]);
    mlir::Operation* op = design_.tiles[tile].op;
    std::array<std::vector<std::string>, 2> channels;
    std::array<std::int64_t, 2> descriptors{};
    std::array<std::int64_t, 2> per_depth{};
    for (const design_fifo& fifo : design_.fifos) {
      for (const auto& [number, end] : llvm::enumerate(fifo.ends)) {
        if (end.tile != tile || end.channel < 0) continue;
        channels.at(number == 0 ? 1 : 0).push_back("@" + fifo.name);
        const int bank = design_.tiles[tile].kind() == tile_kind::memory ? end.channel % 2 : 0;
        descriptors.at(bank) += end.pool < 0 ? 0 : design_.pools[end.pool].descriptors_for(end.segments, number == 0);
        per_depth.at(bank) += end.segments;
      }
    }
    for (const int out : {0, 1}) {
      limit(op, tile, "it needs", std::ssize(channels.at(out)),
            fmt::format("{} channels ({})", out == 1 ? "output" : "input", join(channels.at(out), ", ")), most.channels,
            fmt::format("send {} of these through another's FIFO or another tile",
                        std::ssize(channels.at(out)) - most.channels));
    }
    const bool is_banked = design_.tiles[tile].kind() == tile_kind::memory;
    for (const int bank : {0, 1}) {
      const int room = most.descriptors / (is_banked ? 2 : 1);
      limit(op, tile, "it needs", descriptors.at(bank),
            !is_banked ? "buffer descriptors"
                       : fmt::format("buffer descriptors on its {} channels", bank == 0 ? "even" : "odd"),
            room, fmt::format("a depth of {} would fit", room / std::max<std::int64_t>(per_depth.at(bank), 1)));
    }
    std::int64_t locks = 0;
    for (const pool& each : design_.pools) {
      if (each.tile != tile) continue;
      locks += 2 * each.segments();
      limit(op, tile, each.name + " counts to", each.depth * each.repeats, "in a lock", largest_lock_value,
            "its depth times its repeat_count must be at most 63");
      limit(op, tile, each.name + " moves", each.segment_bytes(0) / word, "words at once", most.largest_length,
            fmt::format("objects of {} bytes would fit", most.largest_length * word));
    }
    limit(op, tile, "it needs", locks, "locks", most.locks,
          fmt::format("{} FIFOs, or parts of a join or a distribute, would fit", most.locks / 2));
  }

  void check_core(int tile) {
    const core_op core = design_.tiles[tile].core;
    limit(core, tile, "its code takes an estimated", estimated_code_bytes(core), "bytes", program_bytes,
          "use loops for what is unrolled, or split the work over several kernels");
    for_each_op<release_op>(core, [&](release_op release) { (void)design_.end_for(release, tile); });
    for_each_op<acquire_op>(core, [&](acquire_op acquire) {
      const end_name end = design_.end_for(acquire, tile);
      if (acquire.object() != design_.fifos[end.fifo].object)
        complain(acquire, tile, "this acquires another type than @" + acquire.fifo() + " holds", "use the FIFO's type");
      limit(acquire, tile, "it acquires", acquire.count(), "objects of @" + acquire.fifo(),
            design_.pools[design_[end].pool].depth, fmt::format("a depth of {} would fit", acquire.count()));
    });
  }

  /// The last element that a pattern touches, from its start. Sizes from a file may be absurd, hence the double.
  static double reach_of(const pattern& loops) {
    double reach = 0;
    for (const auto& [size, stride] : loops) reach += (static_cast<double>(size) - 1) * static_cast<double>(stride);
    return reach;
  }

  /// Checks the loops that make addresses. Returns false if they make no sense at all.
  bool check_loops(mlir::Operation* op, int tile, const std::string& subject, const pattern& loops,
                   std::int64_t element) {
    const tile_limits& most = limits_of(design_.tiles[tile]);
    limit(op, tile, subject + " has", std::ssize(loops), "dimensions", static_cast<std::int64_t>(most.loops),
          "merge some, or rearrange in two steps");
    const auto senseless = std::ranges::find_if(loops, [](const pattern_loop& loop) {
      return loop.size < 1 || loop.stride < (loop.size > 1 ? 1 : 0) ||
             std::max(loop.size, loop.stride) > largest_tensor_bytes;
    });
    if (senseless != loops.end()) {
      complain(op, tile, fmt::format("{} has size {} with stride {}", subject, senseless->size, senseless->stride),
               "both must be positive; only a shim's outermost dimension repeats with stride 0");
      return false;
    }
    for (const auto& [number, loop] : llvm::enumerate(loops)) {
      const bool is_innermost = number + 1 == loops.size();
      const bool is_run = is_innermost && (loop.stride == 1 || loop.size == 1);
      const std::int64_t bytes = (is_run ? loop.size : loop.size == 1 ? 0 : loop.stride) * element;
      if (bytes % word != 0 || (is_innermost && !is_run && element != word)) {
        complain(
            op, tile,
            fmt::format("{} has a {} of {} bytes, and a DMA moves words of 4", subject, is_run ? "run" : "step", bytes),
            fmt::format("keep runs of {} elements together, and rearrange those in the core",
                        std::max<std::int64_t>(word / element, 1)));
      }
      // The length bounds the outermost dimension that the hardware has.
      if (loops.size() - number < most.loops) {
        limit(op, tile, subject + " has a size of", is_run ? bytes / word : loop.size, is_run ? "words" : "steps",
              most.largest_size, fmt::format("split that dimension into parts of at most {}", most.largest_size));
      }
      if (!is_run) {
        limit(op, tile, subject + " has a stride of", bytes / word, "words", most.largest_stride,
              fmt::format("make {} transfers of it, or keep strides to {} elements", loop.size,
                          most.largest_stride * word / element));
      }
    }
    return true;
  }

  void check_end(const design_fifo& fifo, const fifo_end& end) {
    const std::int64_t element = bytes_per_element(fifo.object);
    if (end.pool < 0) {
      if (!end.layout.empty())
        complain(fifo.op, end.tile, "@" + fifo.name + " has a layout on a shim",
                 "give the pattern in the runtime sequence");
      return;
    }
    std::int64_t smallest = largest_tensor_bytes;
    for (int segment = end.first_segment; segment < end.first_segment + end.segments; ++segment) {
      const std::int64_t bytes = design_.pools[end.pool].segment_bytes(segment);
      smallest = std::min(smallest, bytes);
      if (end.channel >= 0 && bytes % word != 0) {
        complain(fifo.op, end.tile, fmt::format("@{} moves {} bytes, and a DMA moves words of 4", fifo.name, bytes),
                 fmt::format("{} bytes would fit", round_up(bytes, word)));
      }
    }
    if (!check_loops(fifo.op, end.tile, "the layout of @" + fifo.name, end.layout, element)) return;
    if (reach_of(end.layout) >= static_cast<double>(smallest) / static_cast<double>(element)) {
      complain(fifo.op, end.tile,
               fmt::format("the layout of @{} reaches index {} in a segment of {} elements", fifo.name,
                           reach_of(end.layout), smallest / element),
               "a layout applies to each part of a join or a distribute separately, so write it for one part");
    }
  }

  /// Nothing if one of them is known only at run time.
  template <class TransferOp>
  static std::optional<llvm::SmallVector<std::int64_t>> constants_of(TransferOp op) {
    auto numbers = llvm::to_vector(op.numbers());
    unsigned operand = 0;
    for (std::int64_t& each : numbers) {
      const auto known = mlir::ShapedType::isStatic(each) ? each : mlir::getConstantIntValue(op.getOperand(++operand));
      if (!known) return std::nullopt;
      each = *known;
    }
    return numbers;
  }

  /// `loops` has four dimensions, of which the first repeats the descriptor.
  void check_transfer(mlir::Operation* op, const std::string& fifo, double offset, pattern loops) {
    const int tile = design_[design_.shim_end(op, fifo)].tile;
    const mlir::Type type = op->getOperand(0).getType();
    const std::int64_t element = bytes_per_element(type);
    const std::string subject = "the transfer for @" + fifo;
    const double last = offset + reach_of(loops);
    const pattern_loop repeat = loops.front();
    loops.erase(loops.begin());
    // A plain run is bounded by the length alone.
    const bool is_linear = loops[0].size == 1 && loops[1].size == 1 && loops[2].stride == 1;
    if (is_linear) loops = {{1, 0}, {1, 0}, {loops[2].size < 1 ? 0 : (loops[2].size - 1) % word + 1, 1}};
    if (!check_loops(op, tile, subject, loops, element)) return;
    limit(op, tile, subject + " repeats", repeat.size, "times", repeat.stride == 0 ? most_repeats : largest_iteration,
          "split it into several transfers");
    if (repeat.size != 1 && (repeat.stride != 0 || repeat.size < 1))
      check_loops(op, tile, subject, {repeat, {1, 0}, {word, 1}}, element);
    if (std::fmod(offset * static_cast<double>(element), word) != 0)
      complain(op, tile, fmt::format("{} starts at byte {}", subject, offset * static_cast<double>(element)),
               "a multiple of 4 would do");
    const std::int64_t count = mlir::cast<mlir::MemRefType>(type).getNumElements();
    if (offset < 0 || last >= static_cast<double>(count)) {
      complain(op, tile, fmt::format("{} covers elements {} to {} of a buffer of {}", subject, offset, last, count),
               "enlarge the buffer or shorten the transfer");
    }
  }

  void check_command(mlir::Operation* op) {
    if (auto wait = mlir::dyn_cast<wait_op>(op)) (void)design_.shim_end(op, wait.text("symbol"));
    if (const auto wait = mlir::dyn_cast<sync_op>(op)) (void)design_.shim_end(wait);
    if (auto copy = mlir::dyn_cast<memcpy_op>(op)) {
      const int tile = design_[design_.shim_end(op, copy.text("metadata"))].tile;
      if (copy.integer("id") < 0 || copy.integer("id") >= shim_limits.descriptors) {
        complain(op, tile, fmt::format("it uses buffer descriptor {}, and there are 16", copy.integer("id")),
                 "reuse one from 0 to 15 after waiting for it");
      }
      const auto numbers = constants_of(copy);
      if (!numbers) return;
      pattern loops;
      double offset = 0;
      for (int loop = 0; loop < 4; ++loop) {
        loops.push_back({(*numbers)[4 + loop], (*numbers)[8 + loop]});
        offset += static_cast<double>((*numbers)[loop]) * static_cast<double>(loops.back().stride);
      }
      check_transfer(op, copy.text("metadata"), offset, loops);
    }
    if (auto task = mlir::dyn_cast<task_op>(op)) {
      limit(op, design_[design_.shim_end(op, task.text("alloc"))].tile, "a task repeats", task.integer("repeat_count"),
            "more times", most_repeats - 1, "split it into several tasks");
      for_each_op<descriptor_op>(op, [&](descriptor_op descriptor) {
        const auto numbers = constants_of(descriptor);
        if (!numbers || (numbers->size() == 2 && (*numbers)[1] == -1)) return;
        const std::size_t given = (numbers->size() - 2) / 2;
        pattern loops(4);
        loops.back() = {(*numbers)[1], 1};
        for (std::size_t loop = 0; loop < given; ++loop)
          loops[4 - given + loop] = {(*numbers)[2 + loop], (*numbers)[2 + given + loop]};
        check_transfer(descriptor, task.text("alloc"), static_cast<double>(numbers->front()), loops);
      });
    }
  }

  const design& design_;
  std::vector<std::string>& complaints_;
};

/// Refuses with the first several breaches in a module.
inline void verify_module(mlir::ModuleOp module, bool is_aie2p) {
  constexpr std::size_t most_shown = 12;
  std::vector<std::string> complaints;
  for_each_op<device_op>(module, [&](device_op device) {
    const design whole(device);
    if (whole.is_aie2p != is_aie2p)
      refuse_op(device, "this design is for {}; use the target aie-npu{}", whole.device_name, whole.is_aie2p ? 2 : 1);
    verifier(whole, complaints).run();
  });
  check_vector_rules(module, is_aie2p, complaints);
  check_lowerings(module, is_aie2p, complaints);
  if (complaints.empty()) return;
  const std::size_t hidden = complaints.size() - std::min(complaints.size(), most_shown);
  complaints.resize(complaints.size() - hidden);
  refuse("{}{}", join(complaints, "\n"), hidden == 0 ? "" : fmt::format("\nand {} more", hidden));
}

}  // namespace pantile::detail::aie
