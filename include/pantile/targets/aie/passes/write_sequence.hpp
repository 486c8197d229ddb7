// aie-write-sequence: turns the routing's transfers into the runtime sequence.
//
//   pantile_aie.repeat trips 4 {
//     pantile_aie.transfer @first buffer 0 start 0 sizes [32, 8] strides [32, 1] per_trip [8] per_row 0 per_column 0
//   }
//
// becomes
//
//   aie.runtime_sequence @sequence(%x: memref<1024xf32>) {
//     aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 4, 32, 8][0, 8, 32, 1]) {id = 0, metadata = @row0_dram}
//     aiex.npu.dma_wait {symbol = @row0_dram}
//   }
//
// Transfers are issued in the order in which the cores first need them, with at most four in each channel's queue. The
// sequence waits for a channel's oldest transfer only to reuse its descriptor, and by then everything that the
// transfer depends on has been issued; so it cannot deadlock.
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/targets/aie/descriptors.hpp>
#include <pantile/targets/aie/queries.hpp>

#include <map>

namespace pantile::detail::aie {

class sequence_writer {
 public:
  explicit sequence_writer(device_op device) : device_(device), routes_(routing_of(device)) {}

  /// Of the routing, only the host loops and buffers stay.
  void run() {
    if (device_.body().getOps<fifo_op>().empty())
      refuse_op(device_, "aie-form-fifos must come before aie-write-sequence");
    for (stream_op stream : routes_.streams()) {
      streams_[stream.name()] = stream;
      for (int channel = 0; channel < routes_.channels_of(stream); ++channel) add_channel(stream, channel);
    }
    std::ranges::sort(transfers_, {}, [](const transfer& each) {
      return std::tuple(each.time, each.turn, each.through, each.channel);
    });
    emit();
    for (mlir::Operation& op : llvm::make_early_inc_range(routes_.body())) {
      if (mlir::isa<host_loop_op, host_buffer_op>(op)) op.moveBefore(routes_);
    }
    routes_.erase();
  }

 private:
  /// A loop nest over one host buffer, in words.
  struct piece {
    int buffer = 0;
    std::int64_t offset = 0;
    pattern loops;
    llvm::ArrayRef<std::int64_t> per_trip;  ///< Of the repeats around it. A filler, which does not move, has none.
    std::int64_t time = 0;                  ///< Counts the boxes that a core takes or gives before its first.
    pattern clock;                          ///< What each of the repeats in it adds to that.
  };

  struct transfer {
    std::int64_t time;
    std::size_t turn;  ///< Interleaves the channels that have several transfers at one time.
    stream_name through;
    int channel;
    int buffer;
    shim_descriptor descriptor;
  };

  /// The driver keeps the instructions in a heap of 64 MiB, and a transfer with its wait takes about 160 bytes.
  static constexpr std::size_t most_transfers = 400'000;

  void check_count(double count) const {
    if (count <= most_transfers) return;
    refuse_op(
        device_,
        "the runtime sequence would need over {} transfers; use larger tiles, or fewer loads in the innermost loop",
        most_transfers);
  }

  std::vector<piece> pieces_of(box_transfer_op box, stream_op stream, int channel) {
    const std::int64_t per_row = box.number("per_row");
    piece own{static_cast<int>(box.number("buffer")),
              box.number("start") + (channel * (stream.serves_row() ? per_row : box.number("per_column"))), box.loops(),
              box.list("per_trip")};
    const std::int64_t rows = stream.is_per_core() ? routes_.rows() : box.number("turns");
    if (box.filler_words(stream) == 0) {
      // A join takes one band from each core in turn.
      const std::int64_t bands = stream.name() == output ? box.number("objects") : 1;
      if (bands > 1) own.loops = simplified_front(own.loops);
      own.loops.front().size /= bands;
      own.loops.insert(own.loops.begin(),
                       {{bands, own.loops.front().size * own.loops.front().stride}, {rows, per_row}});
      return {own};
    }
    const piece filler{
        static_cast<int>(box.number("filler_buffer")), box.number("filler_start"), {{box.filler_words(stream), 1}}};
    std::vector<piece> pieces;
    for (std::int64_t row = 0; row < rows; ++row, own.offset += per_row) pieces.insert(pieces.end(), {own, filler});
    return pieces;
  }

  static pattern simplified_front(pattern loops) {
    loops.erase(loops.begin(), llvm::find_if(loops, [](const pattern_loop& loop) { return loop.size > 1; }));
    return loops;
  }

  /// The pieces of one run of a block inside `depth` repeats, and how long that takes.
  std::pair<std::vector<piece>, std::int64_t> pieces_in(mlir::Block& block, std::size_t depth, stream_op stream,
                                                        int channel) {
    std::vector<piece> pieces;
    std::int64_t time = 0;
    for (mlir::Operation& op : block) {
      if (auto box = mlir::dyn_cast<box_transfer_op>(op)) {
        const bool is_own = box.text("stream") == stream.text("name");
        for (piece each : is_own ? pieces_of(box, stream, channel) : std::vector<piece>()) {
          each.time = time;
          pieces.push_back(each);
        }
        ++time;
      }
      auto repeat = mlir::dyn_cast<repeat_op>(op);
      if (!repeat) continue;
      const auto [inner, duration] = pieces_in(repeat.body(), depth + 1, stream, channel);
      const std::int64_t trips = repeat.number("trips");
      const std::int64_t copies = inner.size() > 1 ? trips : 1;
      check_count(static_cast<double>(copies) * static_cast<double>(inner.size()));
      if (duration > (largest_tensor_bytes - time) / trips) check_count(largest_tensor_bytes);
      for (std::int64_t trip = 0; trip < copies; ++trip) {
        for (piece each : inner) {
          const std::int64_t stride = each.per_trip.empty() ? 0 : each.per_trip[depth];
          each.offset += trip * stride;
          each.time += time + (trip * duration);
          if (inner.size() == 1)
            each.loops.insert(each.loops.begin(), {trips, stride}), each.clock.push_back({trips, duration});
          pieces.push_back(std::move(each));
        }
      }
      time += trips * duration;
    }
    return {pieces, time};
  }

  void add_channel(stream_op stream, int channel) {
    const stream_name name = stream.name();
    std::size_t turn = 0;
    for (const piece& each : pieces_in(routes_.body(), 0, stream, channel).first) {
      double words = 1;
      for (const pattern_loop& loop : each.loops) words *= static_cast<double>(loop.size);
      // No address or count below can overflow then.
      if (words > 0x1p62) check_count(words);
      std::int64_t words_per_tick = 1;
      for (const pattern_loop& loop : llvm::drop_begin(each.loops, each.clock.size())) words_per_tick *= loop.size;
      for_each_descriptor(each.offset, each.loops, [&](const shim_descriptor& next) {
        std::int64_t time = each.time;
        std::int64_t ticks = next.position / words_per_tick;
        for (const pattern_loop& loop : each.clock)
          time += std::exchange(ticks, ticks / loop.size) % loop.size * loop.stride;
        turn = !transfers_.empty() && transfers_.back().time == time ? turn + 1 : 0;
        transfers_.push_back({time, turn, name, channel, each.buffer, next});
        check_count(static_cast<double>(transfers_.size()));
      });
    }
  }

  void emit() {
    op_builder ops = op_builder::atBlockEnd(device_.getLoc(), &device_.body());
    mlir::Block& body =
        sequence_op::create(ops, {}, {}, {{"sym_name", ops.getStringAttr("sequence")}}).getRegion().front();
    for (host_buffer_op buffer : routes_.body().getOps<host_buffer_op>()) body.addArgument(buffer.type(), ops.getLoc());
    ops.setInsertionPointToStart(&body);
    std::map<std::pair<stream_name, int>, mlir::Attribute> names;
    const auto fifo = [&](stream_name name, int channel) {
      mlir::Attribute& known = names[{name, channel}];
      if (!known) known = mlir::FlatSymbolRefAttr::get(ops.getContext(), shim_fifo_name(streams_[name], channel));
      return known;
    };
    const auto wait = [&](stream_name name, int channel) {
      wait_op::create(ops, {}, {}, {{"symbol", fifo(name, channel)}});
    };
    std::map<std::pair<stream_name, int>, int> issued;
    for (const transfer& each : transfers_) {
      const int number = issued[{each.through, each.channel}]++;
      if (number >= queue_length) wait(each.through, each.channel);
      const mlir::Value buffer = body.getArgument(each.buffer);
      const std::int64_t per_word = word / bytes_per_element(buffer.getType());
      std::array<std::int64_t, 12> fields{0, 0, 0, each.descriptor.offset * per_word};
      for (const auto& [slot, loop] : llvm::enumerate(each.descriptor.loops)) {
        fields.at(4 + slot) = slot == 3 ? loop.size * per_word : loop.size;
        fields.at(8 + slot) = slot == 3 ? 1 : loop.size == 1 ? 0 : loop.stride * per_word;
      }
      memcpy_op::create(ops, {}, buffer,
                        {{"numbers", ops.getDenseI64ArrayAttr(fields)},
                         {"id", ops.getI64IntegerAttr((each.through * queue_length) + (number % queue_length))},
                         {"issue_token", ops.getBoolAttr(true)},
                         {"metadata", fifo(each.through, each.channel)}});
    }
    for (const auto& [channel, count] : issued) {
      for (int pending = std::min(count, queue_length); pending > 0; --pending) wait(channel.first, channel.second);
    }
  }

  device_op device_;
  routing_op routes_;
  std::array<stream_op, 3> streams_;
  std::vector<transfer> transfers_;
};

}  // namespace pantile::detail::aie
