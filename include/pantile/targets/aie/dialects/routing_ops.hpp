// What the DMAs must do for a kernel, from aie-pack, which counts on it, until aie-write-sequence, which has done it:
//
//   pantile_aie.routing columns 2 rows 1 {
//     pantile_aie.host_buffer : memref<2048xbf16> {
//       pantile_aie.view in tensor 0 offset 0 sizes [32, 64] used [32, 64] origin [0, 0] steps [[1, 0], [0, 1]]
//     }
//     pantile_aie.stream @first row_broadcast depth 2 matrix [32, 16] block [32, 8] : memref<512xbf16>
//     pantile_aie.repeat trips 4 {
//       pantile_aie.transfer @first buffer 0 start 0 sizes [32, 8] strides [32, 1] per_trip [8] per_row 0 per_column 0
//     }
//   }
//
// The transfers stand in the order in which a core takes and gives them. The host buffers stay until emit-aie.
#pragma once

#include <pantile/runtime/xrt/host_layout.hpp>
#include <pantile/targets/aie/dialects/keyword_op.hpp>
#include <pantile/targets/aie/hardware.hpp>
#include <pantile/targets/aie/limits.hpp>

namespace pantile::detail::aie {

/// A core has two input channels and uses one output channel.
enum stream_name : std::uint8_t { first_input, second_input, output };
inline constexpr std::array<llvm::StringLiteral, 3> stream_symbols{"first", "second", "out"};

template <class Concrete>
using leaf_op = keyword_op<Concrete, trait::ZeroOperands, trait::ZeroResults, trait::ZeroRegions>;

template <class Concrete>
struct list_op : keyword_op<Concrete, trait::ZeroOperands, trait::ZeroResults, trait::OneRegion, trait::NoTerminator> {
  using keyword_op<Concrete, trait::ZeroOperands, trait::ZeroResults, trait::OneRegion,
                   trait::NoTerminator>::keyword_op;
  mlir::Block& body() { return this->getRegion().front(); }
};

/// A `host_view`. Its tensor is a position among the kernel's parameters.
struct view_op : leaf_op<view_op> {
  using keyword_op::keyword_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.view"; }
  static constexpr std::array fields{field{"direction", field::word},
                                     field{"tensor", field::number, 0},
                                     field{"offset", field::number, 0},
                                     field{"sizes", field::list, 1},
                                     field{"used", field::list, 1},
                                     field{"origin", field::list},
                                     field{"steps", field::table},
                                     field{"host_steps", field::list, -largest_tensor_bytes, true},
                                     field{"host_loops", field::list, -1, true}};

  static view_op of(mlir::ImplicitLocOpBuilder& ops, const host_view& view) {
    llvm::SmallVector<std::int64_t> sizes;
    llvm::SmallVector<std::int64_t> used;
    llvm::SmallVector<mlir::Attribute> steps;
    for (const view_axis& axis : view.axes)
      sizes.push_back(axis.size), used.push_back(axis.used), steps.push_back(ops.getDenseI64ArrayAttr(axis.steps));
    llvm::SmallVector<std::int64_t> host_loops;
    for (const view_axis& axis : view.axes) host_loops.push_back(axis.host_loop);
    if (llvm::all_of(host_loops, [](std::int64_t loop) { return loop < 0; })) host_loops.clear();
    return create(ops, {}, {},
                  {{"host_steps", ops.getDenseI64ArrayAttr(view.host_steps)},
                   {"host_loops", ops.getDenseI64ArrayAttr(host_loops)},
                   {"direction", ops.getStringAttr(view.is_output ? "out" : "in")},
                   {"tensor", ops.getI64IntegerAttr(view.tensor)},
                   {"offset", ops.getI64IntegerAttr(view.offset)},
                   {"sizes", ops.getDenseI64ArrayAttr(sizes)},
                   {"used", ops.getDenseI64ArrayAttr(used)},
                   {"origin", ops.getDenseI64ArrayAttr(view.origin)},
                   {"steps", ops.getArrayAttr(steps)}});
  }

  host_view in_buffer(int buffer) {
    host_view view{
        static_cast<int>(number("tensor")), text("direction") == "out", list("origin"), {}, buffer, number("offset")};
    for (const auto& [size, used, row] : llvm::zip(list("sizes"), list("used"), steps()))
      view.axes.push_back({size, used, mlir::cast<mlir::DenseI64ArrayAttr>(row).asArrayRef()});
    for (auto [axis, loop] : llvm::zip(view.axes, list("host_loops")))
      axis.host_loop = static_cast<int>(std::min<std::int64_t>(loop, largest_extent));
    view.host_steps = list("host_steps");
    return view;
  }

  mlir::LogicalResult verify_values() {
    const auto has_rank = [&](mlir::Attribute row) {
      return mlir::cast<mlir::DenseI64ArrayAttr>(row).size() == std::ssize(list("origin"));
    };
    if (text("direction") != "in" && text("direction") != "out") return require(false, "the direction in or out");
    return require(list("sizes").size() == steps().size() && llvm::all_of(steps(), has_rank) &&
                       std::ranges::equal(list("used"), list("sizes"), std::less_equal()),
                   "for each axis a size, a used part that is no larger, and a step for each index of the origin");
  }

 private:
  mlir::ArrayAttr steps() { return attribute<mlir::ArrayAttr>("steps"); }
};

/// A `host_loop`. Like the host buffers, it stays until emit-aie.
struct host_loop_op : leaf_op<host_loop_op> {
  using keyword_op::keyword_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.host_loop"; }
  static constexpr std::array fields{field{"dimension", field::symbol}, field{"step", field::number, 1}};
};

/// An argument of the runtime sequence, with the views that lie in it.
struct host_buffer_op : list_op<host_buffer_op> {
  using list_op::list_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.host_buffer"; }
  static constexpr std::array fields{field{"type", field::type}};
  mlir::Type type() { return attribute<mlir::TypeAttr>("type").getValue(); }

  mlir::LogicalResult verify_values() {
    return require(!body().empty() &&
                       llvm::all_of(body(), [](mlir::Operation& op) { return mlir::isa<view_op>(op); }) &&
                       bytes_per_element(type()) <= word,
                   "a body of views, and elements of at most 4 bytes");
  }
};

/// One of a core's DMA channels, with the type of its objects and how many of them the core has room for. If an object
/// is a row-major `matrix` in host memory, the core has it as row-major `block`s, in row-major order.
///
/// A broadcast's memory tile takes `batch` objects from DRAM at once, and sends them on `reuse` times over. With
/// `interleave`, it takes the rows of so many objects side by side, each `run` elements of them in turn:
///
///   from DRAM  a0 b0 a1 b1        to the cores  a0 a1, b0 b1        (batch 2 interleave 2)
///
/// If the batch is larger still, several such groups follow one another, and the cores get an object of each in turn.
struct stream_op : leaf_op<stream_op> {
  using keyword_op::keyword_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.stream"; }
  static constexpr std::array fields{field{"name", field::symbol},
                                     field{"fan", field::word},
                                     field{"depth", field::number, 1},
                                     field{"batch", field::number, 1, true},
                                     field{"interleave", field::number, 1, true},
                                     field{"run", field::number, 0, true},
                                     field{"reuse", field::number, 1, true},
                                     field{"matrix", field::list, 1, true},
                                     field{"block", field::list, 1, true},
                                     field{"object", field::type}};

  stream_name name() {
    return static_cast<stream_name>(llvm::find(stream_symbols, text("name")) - stream_symbols.begin());
  }
  mlir::MemRefType object() { return mlir::cast<mlir::MemRefType>(attribute<mlir::TypeAttr>("object").getValue()); }
  /// Whether a channel serves a row of cores. Otherwise it serves a column.
  bool serves_row() { return text("fan") == "row_broadcast"; }
  /// Whether each core has an object of its own, which the memory tile distributes or joins.
  bool is_per_core() { return text("fan") == "distribute" || text("fan") == "join"; }

  mlir::LogicalResult verify_values() {
    const std::string form = text("name") + " " + text("fan");
    if (!llvm::is_contained({"first row_broadcast", "first distribute", "second column_broadcast", "out join"}, form))
      return require(false, "to be @first row_broadcast, @first distribute, @second column_broadcast or @out join");
    if (bytes_in(object()) % word != 0 || number("depth") > largest_lock_value)
      return require(false, "objects of whole 4-byte words, and a depth of at most 63");
    const auto matrix = list("matrix");
    const auto block = list("block");
    const std::int64_t count = object().getNumElements();
    const bool has_runs = number("run") > 0 && count % number("run") == 0;
    if (number("batch") > memory_tile_limits.memory_bytes || number("reuse") > largest_lock_value ||
        number("batch") % number("interleave") != 0 || has_runs != (number("interleave") > 1) ||
        (is_per_core() && number("batch") * number("reuse") > 1))
      return require(false,
                     "a batch of whole interleaved groups, runs that divide its object, and a reuse of at most 63; "
                     "only a broadcast has these");
    return require(
        (matrix.empty() && block.empty()) ||
            (matrix.size() == 2 && block.size() == 2 && count % matrix[0] == 0 && count / matrix[0] == matrix[1] &&
             matrix[0] % block[0] == 0 && matrix[1] % block[1] == 0 && (name() != output || block[0] == matrix[0])),
        "a matrix that fills its object, and blocks that divide it; an output's are as tall as the matrix");
  }
};

struct repeat_op : list_op<repeat_op> {
  using list_op::list_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.repeat"; }
  static constexpr std::array fields{field{"trips", field::number, 1}};
};

/// Moves one box between a host buffer and each core. Addresses count words. The box starts further on by `per_trip`
/// for each trip of the repeats around it, outermost first, and by `per_row` and `per_column` for the core's place.
/// It fills so many `objects`, and what they lack is moved from or to the filler. With `turns`, a column's broadcast
/// carries the box of each of its cores in turn.
struct box_transfer_op : leaf_op<box_transfer_op> {
  using keyword_op::keyword_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.transfer"; }
  static constexpr std::array fields{field{"stream", field::symbol},
                                     field{"buffer", field::number, 0},
                                     field{"start", field::number, 0},
                                     field{"sizes", field::list, 1},
                                     field{"strides", field::list, 0},
                                     field{"per_trip", field::list},
                                     field{"per_row"},
                                     field{"per_column"},
                                     field{"objects", field::number, 1, true},
                                     field{"turns", field::number, 1, true},
                                     field{"filler_buffer", field::number, 0, true},
                                     field{"filler_start", field::number, 0, true}};

  pattern loops() {
    pattern found;
    for (const auto& [size, stride] : llvm::zip(list("sizes"), list("strides"))) found.push_back({size, stride});
    return found;
  }
  std::int64_t filler_words(stream_op stream) {
    return (number("objects") * bytes_in(stream.object()) / word) - llvm::product_of(list("sizes"));
  }

  mlir::LogicalResult verify_values() {
    double words = 1;
    for (const std::int64_t size : list("sizes")) words *= static_cast<double>(size);
    return require(!list("sizes").empty() && list("sizes").size() == list("strides").size() &&
                       list("strides").back() == 1 && words <= shim_limits.largest_length,
                   "a stride for each size, of which the last is 1, and a box that a DMA can count");
  }
};

struct routing_op : list_op<routing_op> {
  using list_op::list_op;
  static llvm::StringRef getOperationName() { return "pantile_aie.routing"; }
  static constexpr std::array fields{field{"columns", field::number, 1}, field{"rows", field::number, 1}};
  int columns() { return static_cast<int>(number("columns")); }
  int rows() { return static_cast<int>(number("rows")); }
  auto streams() { return body().getOps<stream_op>(); }
  int channels_of(stream_op stream) { return stream.serves_row() ? rows() : columns(); }

  /// Null if there is none of that name.
  stream_op stream_named(llvm::StringRef name) {
    const auto found = llvm::find_if(streams(), [&](stream_op each) { return each.text("name") == name; });
    return found == streams().end() ? nullptr : *found;
  }

  mlir::LogicalResult verify_values() {
    return require(number("rows") <= core_rows && number("columns") <= machine{true}.columns(),
                   "at most 8 columns and 4 rows");
  }

  mlir::LogicalResult verifyRegions() {
    for (stream_op stream : streams()) {
      if (stream_named(stream.text("name")) != stream) return stream.emitOpError("repeats the name of another");
    }
    if (!stream_named(stream_symbols[output])) return require(false, "the stream @out");
    llvm::SmallVector<std::int64_t> trips;
    return verify_block(body(), trips);
  }

 private:
  mlir::LogicalResult verify_block(mlir::Block& block, llvm::SmallVector<std::int64_t>& trips) {
    for (mlir::Operation& op : block) {
      if (auto repeat = mlir::dyn_cast<repeat_op>(op)) {
        trips.push_back(repeat.number("trips"));
        if (mlir::failed(verify_block(repeat.body(), trips))) return mlir::failure();
        trips.pop_back();
      } else if (const auto transfer = mlir::dyn_cast<box_transfer_op>(op)) {
        if (const char* need = need_of(transfer, trips)) return op.emitOpError("needs ") << need;
      } else if (!trips.empty() || !mlir::isa<host_loop_op, host_buffer_op, stream_op>(op)) {
        return op.emitOpError("does not belong here in a routing");
      }
    }
    return mlir::success();
  }

  /// 0 if there is no such buffer.
  std::int64_t words_in(std::int64_t number) {
    for (host_buffer_op buffer : body().getOps<host_buffer_op>()) {
      if (number-- == 0) return bytes_in(buffer.type()) / word;
    }
    return 0;
  }

  /// What a transfer lacks, or null.
  const char* need_of(box_transfer_op transfer, llvm::ArrayRef<std::int64_t> trips) {
    stream_op stream = stream_named(transfer.text("stream"));
    if (!stream || transfer.list("per_trip").size() != trips.size())
      return "a stream of its routing, and a distance for each repeat around it";
    pattern all = transfer.loops();
    all.insert(all.end(), {{rows(), transfer.number("per_row")}, {columns(), transfer.number("per_column")}});
    for (const auto& [count, distance] : llvm::zip(trips, transfer.list("per_trip"))) all.push_back({count, distance});
    if (!stays_within(transfer.number("start"), all, words_in(transfer.number("buffer"))))
      return "boxes that stay inside a host buffer";

    const std::int64_t objects = transfer.number("objects");
    if (objects > largest_tensor_bytes / bytes_in(stream.object()) || transfer.filler_words(stream) < 0)
      return "objects that hold its box";
    const std::int64_t filler = transfer.filler_words(stream);
    if (filler > 0 && transfer.number("filler_start") + filler > words_in(transfer.number("filler_buffer")))
      return "a filler that stays inside a host buffer";
    const auto* outermost = llvm::find_if(transfer.list("sizes"), [](std::int64_t size) { return size > 1; });
    if (objects > 1 && stream.is_per_core() && (stream.name() != output || filler > 0 || *outermost % objects != 0))
      return "one object for each core, or an output in equal bands of its outermost loop";
    const std::int64_t turns = transfer.number("turns");
    const bool is_shared = stream.serves_row() ? transfer.number("per_column") == 0
                                               : stream.is_per_core() || turns > 1 || transfer.number("per_row") == 0;
    if (!is_shared || (turns > 1 && (stream.name() != second_input || turns != rows())))
      return "the same box for all cores of a broadcast, or on @second a turn for each row";
    return nullptr;
  }
};

}  // namespace pantile::detail::aie
