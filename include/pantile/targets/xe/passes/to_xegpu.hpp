// xe-workgroup turns tile IR into workgroup-level XeGPU. An mma becomes a `dpas`. A read or write becomes block IO if a
// message fits its layout and its tensor is provably a legal surface; any other stays, for the lanes to do one by one.
//
//   %a = pantile.read %x[%m + M, %k + K] : memref<512x512xf16, #M_K> -> tensor<256x32xf16, #M_K_laid>
//   =>
//   xegpu.prefetch_nd %ahead[%m, %next_k]
//   %v = xegpu.load_nd %surface[%m, %k] {pantile.layout = #layout} : ... -> vector<256x32xf16>
//   %a = pantile.cast %v : vector<256x32xf16> -> tensor<256x32xf16, #M_K_laid>
#pragma once

#include <pantile/simt/mma.hpp>
#include <pantile/simt/passes/outline_kernels.hpp>
#include <pantile/targets/xe/hardware.hpp>

#include <mlir/Dialect/XeGPU/IR/XeGPU.h>

namespace pantile::detail::xe {

/// A layout in XeGPU's own terms, for readers of the IR; null where those cannot express it. Passes read ours.
inline mlir::xegpu::LayoutAttr xegpu_layout(mlir::MLIRContext* context, const layout& arrangement) {
  std::array<int, 2> subgroups{1, 1};
  std::array<int, 2> lane_counts{1, 1};
  std::array<int, 2> lane_data{1, 1};
  llvm::SmallVector<int, 2> order;
  const layout part = arrangement.without(axis::subgroup);
  for (const digit& each : arrangement.digits()) {
    if (each.along == axis::lane && each.dimension != replicated) {
      lane_counts.at(each.dimension) = each.size;
      lane_data.at(each.dimension) = each.stride;
    }
    if (each.along != axis::subgroup) continue;
    // XeGPU replicates by wrapping around a dimension that one subgroup covers whole.
    const int dimension = each.dimension != replicated ? each.dimension : int{part.extent(1) == arrangement.extent(1)};
    if (llvm::is_contained(order, dimension)) return nullptr;
    subgroups.at(dimension) = each.size;
    order.push_back(dimension);
  }
  mlir::Builder make(context);
  const auto list = [&](llvm::ArrayRef<int> values) { return make.getDenseI32ArrayAttr(values); };
  const bool is_shared = !order.empty();
  const int fastest = order.size() == 2 ? order.front() : 1;
  return mlir::xegpu::LayoutAttr::get(context, is_shared ? list(subgroups) : nullptr,
                                      is_shared ? list({part.extent(0), part.extent(1)}) : nullptr, nullptr,
                                      list(lane_counts), list(lane_data), list({fastest, 1 - fastest}));
}

inline mlir::xegpu::TensorDescType descriptor_type(const layout& arrangement, mlir::Type element_type) {
  return mlir::xegpu::TensorDescType::get(shape_of(arrangement), element_type, 1, true,
                                          mlir::xegpu::MemorySpace::Global,
                                          xegpu_layout(element_type.getContext(), arrangement));
}

class block_io_selector {
 public:
  block_io_selector(const kernel_context& kernel, int prefetch_steps)
      : kernel_(kernel), prefetch_steps_(prefetch_steps) {}

  void run() {
    for (auto product : matrix_products(kernel_.function)) {
      for (const mlir::Value operand : {product.getLhs(), product.getRhs()}) add_sources(operand);
    }
    for (auto loop : ops_in<mlir::scf::ForOp>(kernel_.function)) group_steps(loop);
    for (auto read : ops_in<read_op>(kernel_.function)) {
      // A block load is put off until its registers are needed.
      if (is_eager(read)) continue;
      if (!is_surface(read.transfer(), false)) continue;
      if (operands_.contains(read)) prefetch(read);
      if (!fits(read, block_use::load) || !suits_row_pairs(read)) continue;
      op_builder ops = builder_before(read);
      const mlir::Value descriptor = describe(ops, read.transfer(), layout_of(read));
      auto load =
          mlir::xegpu::LoadNdOp::create(ops, vector_type_for(read), descriptor, guarded_offsets(ops, read.transfer()),
                                        nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
      replace_by_vector(ops, read, load);
    }
    for (auto write : ops_in<write_op>(kernel_.function)) {
      const mlir::Value tile = write.tile();
      if (!is_surface(write.transfer(), true) || !fits(tile, block_use::store)) continue;
      op_builder ops = builder_before(write);
      mlir::xegpu::StoreNdOp::create(ops, as_vector(ops, tile), describe(ops, write.transfer(), layout_of(tile)),
                                     offsets_of(write.transfer()), nullptr, nullptr, nullptr, nullptr);
      write.erase();
    }
    for (auto product : matrix_products(kernel_.function)) {
      op_builder ops = builder_before(product);
      const auto operands =
          llvm::map_to_vector(product.getOperands(), [&](mlir::Value tile) { return as_vector(ops, tile); });
      auto dpas = mlir::xegpu::DpasOp::create(ops, vector_type_for(product), operands[0], operands[1], operands[2],
                                              nullptr, nullptr, nullptr);
      dpas->setDiscardableAttr(operands_attribute, product->getAttr(operands_attribute));
      replace_by_vector(ops, product, dpas);
    }
    erase_dead_ops(kernel_.function);
  }

 private:
  /// The reads that an operand is, or is widened from.
  void add_sources(mlir::Value tile) {
    mlir::Operation* op = tile.getDefiningOp();
    if (op == nullptr || !operands_.insert(op).second) return;
    if (!mlir::isa<transpose_op>(op) && !op->hasTrait<mlir::OpTrait::Elementwise>()) return;
    for (const mlir::Value each : op->getOperands()) add_sources(each);
  }

  /// A message that takes every other row sees a surface of twice the pitch, and so must start at an even row.
  static bool suits_row_pairs(read_op read) {
    const block_message message =
        *fitting_message(layout_of(read).without(axis::subgroup), block_use::load, element_bytes(read));
    if (!message.takes_row_pairs) return true;
    const transfer_view transfer = read.transfer();
    const auto pitch = mlir::getConstantIntValue(tensor_of(transfer).stride(transfer.dimensions()[0]));
    return !transfer.is_guarded() && is_multiple_of(transfer.origin()[transfer.dimensions()[0]], 2) &&
           pitch.value_or(0) <= largest_surface / 2;
  }

  /// Whether a guarded read's index along a dimension that its tile does not span lies in the tensor.
  static scalar is_inside(op_builder& ops, transfer_view transfer, unsigned dimension) {
    return scalar(ops, transfer.origin()[dimension]).below(tensor_of(transfer).extent(dimension));
  }

  /// A matrix that lies outside its tensor is read below the last row of another, which gives zeros.
  static llvm::SmallVector<mlir::OpFoldResult> guarded_offsets(op_builder& ops, transfer_view transfer) {
    llvm::SmallVector<mlir::OpFoldResult> offsets = offsets_of(transfer);
    const unsigned rows = transfer.dimensions()[0];
    mlir::Value row = transfer.origin()[rows];
    for (unsigned dimension = 0; transfer.is_guarded() && dimension + 1 < transfer.origin().size(); ++dimension) {
      if (dimension != rows) row = is_inside(ops, transfer, dimension).choose(row, tensor_of(transfer).extent(rows));
    }
    offsets.front() = row;
    return offsets;
  }

  static mlir::VectorType vector_type_for(mlir::Value tile) {
    return mlir::VectorType::get(tile_type_of(tile).getShape(), tile_type_of(tile).getElementType());
  }

  static mlir::Value as_vector(op_builder& ops, mlir::Value tile) {
    return cast_op::create(ops, vector_type_for(tile), tile);
  }

  static void replace_by_vector(op_builder& ops, mlir::Operation* old, mlir::Operation* made) {
    const mlir::Value tile = old->getResult(0);
    replace(old, cast_op::create(ops, tile.getType(), with_layout(made, layout_of(tile))).value());
  }

  static tensor_op tensor_of(transfer_view transfer) { return transfer.tensor().getDefiningOp<tensor_op>(); }

  static bool fits(mlir::Value tile, block_use use) {
    return fitting_message(layout_of(tile).without(axis::subgroup), use, element_bytes(tile)).has_value();
  }

  static llvm::SmallVector<mlir::OpFoldResult> offsets_of(transfer_view transfer) {
    const auto dimensions = transfer.dimensions();
    return {transfer.origin()[dimensions[0]], transfer.origin()[dimensions[1]]};
  }

  [[nodiscard]] bool is_always_output(tensor_op tensor) const {
    return llvm::all_of(kernel_.contents.kernels, [&](const kernel_info& launch) {
      return launch.name != kernel_.info.name ||
             kernel_.contents.buffers[launch.buffers[tensor.parameter()]].role == buffer_role::output;
    });
  }

  bool is_surface(transfer_view transfer, bool is_store) {
    if (!transfer.moves_rows() || transfer.repeat() != 1 || element_bytes(transfer.tensor()) > 4) return false;
    tensor_op tensor = tensor_of(transfer);
    const buffer_info& buffer = kernel_.buffer_of(tensor);
    const int bytes = bytes_of(buffer.type);
    const unsigned rows = transfer.dimensions()[0];
    const unsigned last = tensor.rank() - 1;
    const bool is_padded = buffer.row_alignment > 1;
    // A padded surface is as wide as its pitch, so a store would spoil the zeros that later loads count on.
    if (is_padded && is_store && !is_always_output(tensor)) return false;
    const std::int64_t width = mlir::getConstantIntValue(tensor.extent(last)).value_or(0) * bytes;
    if (!is_padded && (width < narrowest_surface || width % 4 != 0)) return false;
    if (!is_multiple_of(transfer.origin()[last], 4 / bytes)) return false;
    for (unsigned dimension = 0; dimension < last; ++dimension) {
      if (!is_multiple_of(tensor.stride(dimension), (dimension == rows ? pitch_alignment : surface_alignment) / bytes))
        return false;
    }
    const auto pitch = mlir::getConstantIntValue(tensor.stride(rows));
    if (pitch ? *pitch * bytes > largest_surface : rows + 1 != last && buffer.strides.empty()) return false;
    return mlir::getConstantIntValue(tensor.extent(rows)).value_or(0) <= largest_surface;
  }

  /// Also holds dynamic extents to what a surface can span.
  mlir::Value describe(op_builder& ops, transfer_view transfer, const layout& arrangement) {
    tensor_op tensor = tensor_of(transfer);
    const buffer_info& buffer = kernel_.buffer_of(tensor);
    const unsigned rows = transfer.dimensions()[0];
    const unsigned last = tensor.rank() - 1;
    const auto message = fitting_message(arrangement.without(axis::subgroup), block_use::load, bytes_of(buffer.type));
    const std::int64_t longest_row =
        largest_surface / bytes_of(buffer.type) / (message && message->takes_row_pairs ? 2 : 1);
    limit_extent(program_of(tensor), axes_of(transfer.tensor())[rows], largest_surface);
    limit_extent(program_of(tensor), axes_of(transfer.tensor())[last], longest_row);
    if (const auto strides = strides_of(transfer.tensor()); !strides.empty() && strides[rows].size == dynamic)
      limit_extent(program_of(tensor), strides[rows].dimension, longest_row);
    scalar address(ops, mlir::LLVM::PtrToIntOp::create(ops, ops.getI64Type(), tensor.pointer()));
    for (unsigned dimension = 0; dimension < last; ++dimension) {
      if (dimension == rows) continue;
      scalar index(ops, transfer.origin()[dimension]);
      if (transfer.is_guarded())
        index = is_inside(ops, transfer, dimension).choose(index, scalar(ops, ops.getIndexType(), 0));
      address = address + index.as_i64() * tensor.stride(dimension) * bytes_of(buffer.type);
    }
    const mlir::Value width =
        buffer.row_alignment > 1 ? scalar(ops, tensor.stride(last - 1)).as_index() : tensor.extent(last);
    const mlir::Value pitch = scalar(ops, tensor.stride(rows)).as_index();
    const auto type = descriptor_type(arrangement, transfer.tensor_type().getElementType());
    return mlir::xegpu::CreateNdDescOp::create(ops, type, address.value(),
                                               mlir::getAsOpFoldResult({tensor.extent(rows), width}),
                                               {mlir::getAsOpFoldResult(pitch), ops.getIndexAttr(1)});
  }

  /// Which of a read's two offsets is its loop's index, if that alone moves it.
  static std::optional<int> moving_side(read_op read, mlir::scf::ForOp loop) {
    const llvm::SmallVector<mlir::OpFoldResult> offsets = offsets_of(read.transfer());
    const auto* moving = llvm::find(offsets, mlir::OpFoldResult(loop.getInductionVar()));
    const auto varies = [&](mlir::Value index) { return !loop.isDefinedOutsideOfLoop(index); };
    if (moving == offsets.end() || llvm::count_if(read.transfer().origin(), varies) != 1) return std::nullopt;
    return static_cast<int>(moving - offsets.begin());
  }

  /// A prefetch costs the same whatever its size. Where one step's would be small, an outer loop takes several steps at
  /// a time and prefetches for them all.
  void group_steps(mlir::scf::ForOp loop) {
    constexpr std::int64_t message_bytes = 2048;
    constexpr std::int64_t most_steps = 4;
    std::int64_t largest = 0;
    for (read_op read : loop.getOps<read_op>()) {
      if (operands_.contains(read) && is_surface(read.transfer(), false) && moving_side(read, loop))
        largest = std::max(largest, read.getType().getNumElements() * element_bytes(read));
    }
    const auto step = mlir::getConstantIntValue(loop.getStep());
    if (largest == 0 || prefetch_steps_ == 0 || !step || matrix_products(loop).size() != 1) return;
    const auto steps = static_cast<int>(
        llvm::bit_floor<std::uint64_t>(std::min(message_bytes * kernel_.plan.subgroups / largest, most_steps)));
    const std::int64_t span = *step * steps;
    if (steps < 2 || mlir::getConstantIntValue(loop.getUpperBound()).value_or(largest_extent) < 4 * span) return;
    op_builder ops = builder_before(loop);
    auto outer = mlir::scf::ForOp::create(ops, loop.getLowerBound(), loop.getUpperBound(),
                                          scalar(ops, ops.getIndexType(), span), loop.getInitArgs());
    loop->replaceAllUsesWith(outer.getResults());
    outer.getBody()->clear();
    ops.setInsertionPointToStart(outer.getBody());
    loop.setLowerBound(outer.getInductionVar());
    loop.setUpperBound((scalar(ops, outer.getInductionVar()) + span).at_most(outer.getUpperBound()));
    loop.getInitArgsMutable().assign(outer.getRegionIterArgs());
    loop->moveBefore(mlir::scf::YieldOp::create(ops, loop.getResults()));
    grouped_steps_[loop] = steps;
  }

  /// The subgroups share the work: each fetches its own slice of the tile, in messages as wide as a cache line.
  [[nodiscard]] std::optional<layout> prefetch_layout(int rows, int columns, int bytes) const {
    const int width = std::gcd(columns, 64 / bytes);
    const layout row = bytes == 1 ? by_column_pairs(1) : by_columns(1);
    if (width < row.extent(1) || rows % 2 != 0) return std::nullopt;
    const int subgroups = kernel_.plan.subgroups;
    const int across = std::gcd(columns / width, subgroups);
    const int down = std::gcd(rows / 2, subgroups / across);
    return row.repeated(axis::slot, rows / down, 0)
        .repeated(axis::slot, columns / across / row.extent(1), 1)
        .repeated(axis::subgroup, across, 1)
        .repeated(axis::subgroup, down, 0)
        .repeated(axis::subgroup, subgroups / across / down, replicated);
  }

  void prefetch(read_op read) {
    auto loop = mlir::dyn_cast<mlir::scf::ForOp>(read->getParentOp());
    const std::optional<int> side = loop && prefetch_steps_ > 0 ? moving_side(read, loop) : std::nullopt;
    if (!side) return;
    std::array shape{static_cast<int>(read.getType().getDimSize(0)), static_cast<int>(read.getType().getDimSize(1))};
    if (const int steps = grouped_steps_.lookup(loop); steps > 0) {
      shape.at(*side) *= steps;
      loop = loop->getParentOfType<mlir::scf::ForOp>();
    }
    const auto arrangement = prefetch_layout(shape[0], shape[1], element_bytes(read));
    if (!arrangement) return;
    const mlir::Value position = loop.getInductionVar();
    llvm::SmallVector<mlir::OpFoldResult> offsets = offsets_of(read.transfer());
    const std::int64_t step = mlir::getConstantIntValue(loop.getStep()).value_or(1);
    if (mlir::getConstantIntValue(loop.getUpperBound()).value_or(largest_extent) <= step * prefetch_steps_) return;
    op_builder ops(read.getLoc(), loop);
    const mlir::Value descriptor = describe(ops, read.transfer(), *arrangement);
    const auto cached = mlir::xegpu::CachePolicyAttr::get(ops.getContext(), mlir::xegpu::CachePolicy::CACHED);
    const auto fetch = [&](mlir::Value start) {
      offsets[*side] = start;
      set_layouts(mlir::xegpu::PrefetchNdOp::create(ops, descriptor, offsets, cached, cached, cached, nullptr),
                  *arrangement);
    };
    for (int ahead = 0; ahead < prefetch_steps_; ++ahead) fetch(scalar(ops, loop.getLowerBound()) + (ahead * step));
    ops.setInsertionPointToStart(loop.getBody());
    fetch(scalar(ops, position) + (prefetch_steps_ * step));
  }

  const kernel_context& kernel_;
  int prefetch_steps_;
  llvm::DenseSet<mlir::Operation*> operands_;
  llvm::DenseMap<mlir::Operation*, int> grouped_steps_;  ///< Of the inner loops that `group_steps` made.
};

/// An operand that no block message fits takes an address, a mask and a register for each element, and Intel's compiler
/// issues them all at once. Too many spill, so the planner's next smaller tile is asked for, if it has one.
inline void limit_lane_loads(const kernel_context& kernel) {
  constexpr int half_of_registers = 128;
  if (kernel.op->hasAttr(may_spill_attribute)) return;
  for (auto dpas : ops_in<mlir::xegpu::DpasOp>(kernel.function)) {
    const int most_elements = layout_of(dpas).size(axis::slot) < half_of_registers ? 64 : 32;
    for (const mlir::Value operand : {dpas.getLhs(), dpas.getRhs()}) {
      const mlir::Value tile = operand.getDefiningOp()->getOperand(0);
      if (!trace_to_load(tile).read || layout_of(tile).size(axis::slot) <= most_elements) continue;
      reject_plan(kernel, shortage::spill, "its tile leaves too few registers for an operand that lanes load");
    }
  }
}

}  // namespace pantile::detail::xe
