// The function that a kernel becomes, and what its code knows at each point: where tensors and buffers are, and how
// much of each axis is *live*, which is to say inside its loop's extent. Nothing is computed past that.
#pragma once

#include <pantile/dialect/program.hpp>
#include <pantile/runtime/host/tiling.hpp>
#include <pantile/targets/cpu/storage.hpp>
#include <pantile/targets/cpu/vector_code.hpp>

#include <mlir/Dialect/Arith/Utils/Utils.h>

namespace pantile::detail::cpu {

class kernel_frame : public vector_code {
 public:
  const storage_plan& storage;
  mlir::LLVM::LLVMFuncOp function;
  /// The register tile that window buffers hold at present.
  position window;
  /// The registers of tiles that do not vary along `hoisted_along`, while a loop along that is being emitted.
  llvm::DenseMap<mlir::Value, mlir::Value> hoisted;
  axis_id hoisted_along = no_axis;

  /// Starts the function, in the form of `kernel_function`, and leaves the builder in its body.
  kernel_frame(kernel_op kernel, const kernel_info& info, const storage_plan& plan, const std::string& symbol)
      : vector_code(kernel, plan.isa), storage(plan), kernel_(kernel), program_(program_of(kernel)) {
    const llvm::SmallVector<mlir::Type> parameters(4, pointer_type());
    function = mlir::LLVM::LLVMFuncOp::create(
        ops, symbol, mlir::LLVM::LLVMFunctionType::get(mlir::LLVM::LLVMVoidType::get(ops.getContext()), parameters));
    function.setNoUnwind(true);
    function.setArgAttr(2, mlir::LLVM::LLVMDialect::getNoAliasAttrName(), ops.getUnitAttr());
    ops.setInsertionPointToStart(function.addEntryBlock(ops));
    ops.setInsertionPoint(mlir::LLVM::ReturnOp::create(ops, mlir::ValueRange()));
    std::int64_t taken = 0;
    for (dimension_op dimension : program_.all<dimension_op>()) {
      if (dimension.size() == dynamic)
        dynamic_sizes_[dimension.name()] = parameter(1, ops.getI32Type(), taken++).as_i64();
    }
    for (const auto& [position, tensor] : llvm::enumerate(kernel.parameters()))
      tensors_[tensor] = parameter(0, pointer_type(), position);
    prepacked_ = parameter(0, pointer_type(), std::ssize(kernel.parameters()));
    scratch_ = function.getArgument(2);
    const names parallel = kernel.parallel();
    for (const auto& [index, along] : llvm::enumerate(info.grid)) {
      const auto entry = static_cast<std::int64_t>(2 * index);
      enter(parallel[index], kernel.origins()[index], along.grain, tile_entry(entry), tile_entry(entry + 1));
    }
  }

  /// A number of the function's last argument.
  scalar tile_entry(std::int64_t index) { return parameter(3, ops.getI64Type(), index); }

  /// The size of a dimension of the program.
  scalar extent(axis_id dimension) {
    const mlir::Value given = dynamic_sizes_.lookup(dimension);
    return given ? number(given) : number(extent_of(kernel_, dimension));
  }

  /// The position at which a loop stops. The tile that a bounded one carries last must be bound to its i32.
  scalar end_of(for_op loop) {
    const mlir::Value bound = loop.is_bounded() ? scalars_.at(loop.getRegionIterArgs().back()) : nullptr;
    if (loop.is_condition())
      return number(mlir::arith::MinSIOp::create(ops, extent(loop.axis()),
                                                 mlir::arith::ExtSIOp::create(ops, ops.getI64Type(), bound)));
    const auto end = early_end_of(loop);
    if (!end) return extent(loop.axis());
    return emit_loop_end(ops, *end, bound, extent(loop.axis()), [&](const loop_index_info& outer) {
      const scalar first = number(scalar_of(outer.index));
      return std::pair(first, outer.is_range ? first + (live(outer.axis) - 1) : first);
    });
  }

  /// Opens a loop over tiles, whose present tile has `length` live elements from `start`, a multiple of `grain`.
  void enter(axis_id along, mlir::Value index, std::int64_t grain, mlir::Value start, mlir::Value length) {
    const std::int64_t known = extent_of(kernel_, along);
    const bool is_single = known != dynamic && known <= grain;
    const bool is_even = known != dynamic && known % grain == 0 && grain == storage.size_of(along);
    scalars_[index] = is_single ? number(0).value() : start;
    loops_[along] = {known, is_single ? number(known).value() : is_even ? number(grain).value() : length, grain};
  }

  void leave(axis_id along) { loops_.erase(along); }

  void bind(mlir::Value index, mlir::Value value) { scalars_[index] = value; }

  /// A scalar of the tile IR. Indices become i64.
  mlir::Value scalar_of(mlir::Value value) {
    if (const mlir::Value known = scalars_.lookup(value)) return known;
    const mlir::Type type = value.getType().isIndex() ? ops.getI64Type() : value.getType();
    if (const auto constant = mlir::getConstantIntValue(value)) return integer_constant(ops, type, *constant);
    mlir::Operation* op = value.getDefiningOp();
    if (auto size = mlir::dyn_cast<extent_op>(op)) return extent(size.axis());
    const registers operands =
        llvm::map_to_vector(op->getOperands(), [&](mlir::Value each) { return scalar_of(each); });
    if (mlir::isa<mlir::arith::IndexCastOp, mlir::arith::IndexCastUIOp>(op))
      return mlir::convertScalarToDtype(ops, ops.getLoc(), operands[0], type,
                                        mlir::isa<mlir::arith::IndexCastUIOp>(op));
    mlir::Operation* copy = ops.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type);
    registers folded;
    return mlir::succeeded(ops.tryFold(copy, folded)) && !folded.empty() ? folded[0] : copy->getResult(0);
  }

  /// Outside its loop, all of an axis is live.
  scalar live(axis_id along) {
    const auto loop = loops_.find(along);
    return loop != loops_.end() ? number(loop->second.live) : number(storage.size_of(along));
  }

  /// What cutting the live length into `unit`s can leave over, besides nothing. Empty if that is not known.
  std::optional<int> leftover(axis_id along, int unit) {
    if (const auto length = mlir::getConstantIntValue(live(along).value())) return static_cast<int>(*length % unit);
    const open_loop& loop = loops_.at(along);
    if (loop.extent == dynamic || loop.grain % unit != 0) return std::nullopt;
    return static_cast<int>(loop.extent % unit);
  }

  /// The nearest live coordinate. Repeating the last row is cheaper than masking rows, and as safe.
  scalar clamped(axis_id along, scalar coordinate) { return coordinate.at_most(live(along) - 1); }

  /// Threads registers through `body` for whole vectors from `begin`, and then for a masked one if any is left.
  registers sweep(const position& from, scalar begin, scalar end, const registers& start,
                  llvm::function_ref<registers(const position&, const registers&)> body) {
    const std::optional<int> rest = leftover(from.along, from.lanes);
    const scalar whole = rest == 0 ? end : end - (end - begin) % from.lanes;
    const bool is_short = storage.size_of(from.along) < from.lanes;
    registers done =
        is_short ? start : fold(begin, whole, from.lanes, start, [&](scalar index, const registers& carried) {
          return body(from.at(from.along, index), carried);
        });
    if (rest == 0) return done;
    const auto finish = [&] {
      const mlir::Value mask = first_lanes(rest ? number(*rest) : end - whole, from.lanes);
      return body(from.at(from.along, whole).across(from.along, from.lanes, mask), done);
    };
    return branch(whole.below(end), finish, [&] { return done; });
  }

  access locate(const tile_buffer& buffer, const position& where) {
    const mlir::Type type = buffer.type.isInteger(1) ? ops.getI8Type() : held_as(buffer.type);
    access result{advance(scratch_, ops.getI8Type(), number(buffer.offset)), type, number(where.lanes == 1 ? 1 : 0)};
    for (const auto& [along, stride] : llvm::zip(buffer.axes, buffer.strides)) {
      scalar coordinate = number(where.coordinates.at(along));
      if (buffer.is_window) coordinate = coordinate - window.coordinates.at(along);
      result.pointer = advance(result.pointer, type, coordinate * stride);
      if (along != where.along) continue;
      result.stride = number(stride);
      // Rows are padded to whole vectors.
      if (stride != 1 || where.lanes > isa.lanes) result.mask = where.mask;
    }
    return result;
  }

  access locate(transfer_view transfer, const position& where) {
    const mlir::Type type = held_as(transfer.tensor_type().getElementType());
    access result{start_of(transfer.tensor()), type, number(where.lanes == 1 ? 1 : 0)};
    const llvm::ArrayRef<int> dimensions = transfer.dimensions();
    const names shape = axes_of(transfer.tensor());
    const auto strides = strides_of(transfer.tensor());
    for (const auto& [dimension, origin] : llvm::enumerate(transfer.origin())) {
      scalar stride = number(1);
      for (const axis_id inner : llvm::drop_begin(shape, dimension + 1)) stride = stride * extent(inner);
      if (!strides.empty())
        stride =
            strides[dimension].size == dynamic ? extent(strides[dimension].dimension) : number(strides[dimension].size);
      scalar index = number(scalar_of(origin));
      if (const unsigned own = llvm::find(dimensions, dimension) - dimensions.begin(); own < dimensions.size()) {
        const axis_id along = axes_of(transfer.tile())[own];
        const scalar size = extent(shape[dimension]);
        index = index + where.coordinates.at(along);
        if (along == where.along) {
          result.stride = stride;
          result.mask = both(where.mask, is_inside(transfer, own) ? nullptr : first_lanes(size - index, where.lanes));
        } else if (!is_inside(transfer, own)) {
          result.guard = both(result.guard, index.below(size));
        }
      }
      result.pointer = advance(result.pointer, type, index * stride);
    }
    return result;
  }

  /// Whether every live element of a transfer is inside its tensor, along one axis of its tile.
  bool is_inside(transfer_view transfer, std::size_t axis) {
    if (!transfer.is_padded(axis)) return true;
    const axis_id along = axes_of(transfer.tile())[axis];
    const axis_id dimension = axes_of(transfer.tensor())[transfer.dimensions()[axis]];
    const mlir::Value origin = transfer.origin()[transfer.dimensions()[axis]];
    const mlir::Value index = loop_along(transfer.operator->(), along).index;
    if (origin == index && is_no_longer(program_, along, dimension)) return true;
    const std::int64_t size = extent_of(kernel_, dimension);
    return index && size != dynamic && reach_of(origin, transfer.operator->()) < size;
  }

  mlir::Value start_of(mlir::Value tensor) { return tensors_.at(tensor); }

  /// Memory after the buffers, which each matmul in turn uses for its panels.
  mlir::Value workspace(std::int64_t bytes) {
    workspace_bytes_ = std::max(workspace_bytes_, bytes);
    return advance(scratch_, ops.getI8Type(), number(storage.bytes()));
  }

  /// The next part of the kernel's packed constants. The kernel and its packer ask for the parts in the same order.
  mlir::Value prepacked(std::int64_t bytes) {
    return advance(prepacked_, ops.getI8Type(),
                   number(std::exchange(prepacked_bytes_, prepacked_bytes_ + round_up(bytes, cache_line_bytes))));
  }

  [[nodiscard]] std::int64_t prepacked_bytes() const { return prepacked_bytes_; }
  [[nodiscard]] std::int64_t scratch_bytes() const { return storage.bytes() + workspace_bytes_; }

 private:
  struct open_loop {
    std::int64_t extent = dynamic;
    mlir::Value live;
    std::int64_t grain = 1;
  };

  scalar parameter(unsigned which, mlir::Type type, std::int64_t index) {
    return number(mlir::LLVM::LoadOp::create(ops, type, advance(function.getArgument(which), type, number(index))));
  }

  /// No less than the most that an index of `user` reaches over live elements, and no more than `largest_extent`.
  [[nodiscard]] std::int64_t reach_of(mlir::Value index, mlir::Operation* user) const {
    if (const auto constant = mlir::getConstantIntValue(index))
      return std::clamp(*constant, -largest_extent, largest_extent);
    for (const loop_index_info& loop : loops_around(user)) {
      if (loop.index == index && extent_of(user, loop.axis) != dynamic) return extent_of(user, loop.axis) - 1;
    }
    mlir::Operation* op = index.getDefiningOp();
    const bool is_multiple = mlir::isa_and_present<mlir::arith::MulIOp>(op) && !op->getOperand(0).getDefiningOp() &&
                             mlir::getConstantIntValue(op->getOperand(1));
    if (!is_multiple && !mlir::isa_and_present<mlir::arith::AddIOp>(op)) return largest_extent;
    const std::int64_t left = reach_of(op->getOperand(0), user);
    const std::int64_t right = reach_of(op->getOperand(1), user);
    if (is_multiple) return std::clamp<std::int64_t>(left * right, 0, largest_extent);
    return std::max(left, right) == largest_extent ? largest_extent : std::min(left + right, largest_extent);
  }

  kernel_op kernel_;
  program_op program_;
  mlir::Value scratch_;
  mlir::Value prepacked_;
  std::int64_t prepacked_bytes_ = 0;
  std::int64_t workspace_bytes_ = 0;
  llvm::DenseMap<axis_id, mlir::Value> dynamic_sizes_;
  llvm::DenseMap<mlir::Value, mlir::Value> scalars_;
  llvm::DenseMap<mlir::Value, mlir::Value> tensors_;
  llvm::DenseMap<axis_id, open_loop> loops_;
};

}  // namespace pantile::detail::cpu
