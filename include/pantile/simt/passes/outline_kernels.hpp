// outline-kernels moves each kernel's code into a `gpu.func` on raw pointers, in which a workgroup finds its tile from
// its number.
//
//   pantile.kernel @add_0(%x: memref<?xf32, #M>) parallel(%m in M) { ... pantile.for %k in K step 32 ... }
//   =>
//   gpu.func @add_0(%pointer: !llvm.ptr<1>, %size: i32) kernel {
//     %x = pantile.tensor %pointer, %extent, %stride {parameter = 0 : i32} : ... -> memref<?xf32, #M>
//     %m = arith.muli %block_id_x, %c1024 : index
//     ... scf.for %k = %c0 to %c512 step %c32 ...
#pragma once

#include <pantile/simt/kernel_context.hpp>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/IR/IRMapping.h>

namespace pantile::detail {

inline constexpr unsigned global_space = 1;
inline constexpr unsigned shared_space = 3;

/// On the ops that give a workgroup's place in its cluster. What is not computed from one is the same all along it.
inline constexpr llvm::StringLiteral cluster_row_mark = "pantile.cluster_row";
inline constexpr llvm::StringLiteral cluster_column_mark = "pantile.cluster_column";

/// On a loop that stands for a condition. Any other runs at least once.
inline constexpr llvm::StringLiteral condition_mark = "pantile.condition";

/// The start of the kernel's shared memory. Its size must be final by now, unless the launch gives it.
inline mlir::Value shared_memory(op_builder& ops, const kernel_context& kernel) {
  const std::string name = kernel.info.name + "_shared";
  mlir::Operation* module = kernel.function->getParentOp();
  auto global = mlir::cast_or_null<mlir::LLVM::GlobalOp>(mlir::SymbolTable::lookupSymbolIn(module, name));
  if (!global) {
    const bool is_dynamic = kernel.machine.shared_is_dynamic;
    op_builder top = builder_before(kernel.function);
    global = mlir::LLVM::GlobalOp::create(
        top, mlir::LLVM::LLVMArrayType::get(top.getI8Type(), is_dynamic ? 0 : kernel.info.shared_bytes), false,
        is_dynamic ? mlir::LLVM::Linkage::External : mlir::LLVM::Linkage::Internal, name, mlir::Attribute(),
        is_dynamic ? 1024 : 64, shared_space);
    // The parser fills this in, and IR must be the same whether or not it has been through a file.
    global.setUnnamedAddr(mlir::LLVM::UnnamedAddr::None);
  }
  return mlir::LLVM::AddressOfOp::create(ops, global);
}

inline mlir::Value advance(op_builder& ops, mlir::Value pointer, mlir::Type element_type, mlir::Value count) {
  if (mlir::matchPattern(count, mlir::m_Zero())) return pointer;
  return mlir::LLVM::GEPOp::create(ops, pointer.getType(), element_type, pointer, mlir::ValueRange{count});
}

class kernel_outliner {
 public:
  kernel_outliner(const kernel_context& kernel, mlir::gpu::GPUModuleOp device)
      : kernel_(kernel), ops_(op_builder::atBlockEnd(kernel.function->getLoc(), device.getBody())) {}

  void run() {
    kernel_op old = kernel_.op;
    const std::size_t buffer_count = old.parameters().size();
    llvm::SmallVector<mlir::Type> parameters(buffer_count,
                                             mlir::LLVM::LLVMPointerType::get(ops_.getContext(), global_space));
    for (std::size_t number = 0; number < buffer_count; ++number) {
      if (buffer_for(number).is_scalar) parameters[number] = ops_.getI64Type();
    }
    parameters.append(std::ranges::count(kernel_.contents.extents, dynamic, &extent_info::size), ops_.getI32Type());
    auto function = mlir::gpu::GPUFuncOp::create(ops_, kernel_.info.name, ops_.getFunctionType(parameters, {}));
    function->setAttr(mlir::gpu::GPUDialect::getKernelFuncAttrName(), ops_.getUnitAttr());
    kernel_.info.threads = kernel_.plan.subgroups * kernel_.machine.lanes;
    ops_.setInsertionPointToStart(&function.front());
    ops_.setInsertionPoint(mlir::gpu::ReturnOp::create(ops_));

    unsigned taken = 0;
    for (const extent_info& extent : kernel_.contents.extents) {
      if (extent.size != dynamic) {
        extents_.emplace_back(ops_, ops_.getIndexType(), extent.size);
        continue;
      }
      extents_.push_back(scalar(ops_, function.getArgument(buffer_count + taken++)).as_index());
    }
    for (auto [number, tensor] : llvm::enumerate(old.parameters())) {
      if (is_updated(tensor)) order_update(tensor);
      if (buffer_for(number).is_scalar) {
        pass_by_value(tensor, function.getArgument(number));
        continue;
      }
      tensor.replaceAllUsesWith(describe(static_cast<int>(number), function.getArgument(number),
                                         mlir::cast<mlir::MemRefType>(tensor.getType())));
    }
    std::vector<std::optional<affine_index>> ends;
    for (const for_op loop : ops_in<for_op>(old)) ends.push_back(early_end_of(loop));
    has_uneven_tiles_ = llvm::any_of(ends, [](const auto& end) { return end && !end->terms.empty(); });
    place_tiles(old.origins());
    mlir::Block& body = *old.getBody();
    ops_.getBlock()->getOperations().splice(ops_.getInsertionPoint(), body.getOperations(), body.begin(),
                                            std::prev(body.end()));
    for (extent_op size : ops_in<extent_op>(function)) replace(size, extent_named(size.axis()));
    for (const auto& [loop, end] : llvm::zip(ops_in<for_op>(function), ends)) lower_loop(loop, end);
    erase_dead_ops(function);
  }

 private:
  [[nodiscard]] const buffer_info& buffer_for(std::size_t parameter) const {
    return kernel_.contents.buffers[kernel_.info.buffers[parameter]];
  }

  /// Several lanes may load an element that one of them stores, so all wait for the loads.
  static void order_update(mlir::Value tensor) {
    for (mlir::Operation* user : tensor.getUsers()) {
      op_builder ops = builder_before(user);
      if (mlir::isa<write_op, scatter_op>(user))
        mlir::gpu::BarrierOp::create(ops)->setDiscardableAttr(orders_tensors_mark, ops.getUnitAttr());
    }
  }

  void pass_by_value(mlir::Value tensor, mlir::Value bits) {
    const mlir::Type type = mlir::getElementTypeOrSelf(tensor);
    const mlir::Value narrow = scalar(ops_, bits).as(ops_.getIntegerType(type.getIntOrFloatBitWidth()));
    const mlir::Value value = ops_.createOrFold<mlir::arith::BitcastOp>(type, narrow);
    for (mlir::Operation* load : llvm::to_vector(tensor.getUsers())) {
      op_builder ops = builder_before(load);
      replace(load, broadcast_op::create(ops, load->getResult(0).getType(), value).value());
    }
  }

  mlir::Value extent_named(llvm::StringRef dimension) {
    return extents_[position_of(kernel_.contents.extents, dimension)];
  }

  /// Gives the bound as a scalar, which the loop then carries no more.
  static mlir::Value take_bound(op_builder& ops, for_op loop) {
    const mlir::Value bound = extract_op::create(ops, ops.getI32Type(), loop.bound()).getResult(0);
    const unsigned last = loop.getNumResults() - 1;
    loop.getBody()->getTerminator()->eraseOperand(last);
    loop.getBody()->eraseArgument(last + 1);
    loop->eraseOperand(last);
    return bound;
  }

  void lower_loop(for_op loop, const std::optional<affine_index>& end) {
    op_builder ops = builder_before(loop);
    const mlir::Value lower = integer_constant(ops, ops.getIndexType(), 0);
    mlir::Value upper = extent_named(first_name_of(program_of(loop), loop.axis()));
    const auto range_of = [&](const loop_index_info& outer) {
      const scalar first(ops, starts_.lookupOrDefault(outer.index));
      return std::pair(first, first + (outer.is_range ? kernel_.plan.tile.find(outer.axis).value_or(1) - 1 : 0));
    };
    const mlir::Value bound = loop.is_bounded() ? take_bound(ops, loop) : nullptr;
    if (end) upper = emit_loop_end(ops, *end, bound, scalar(ops, upper), range_of);
    if (loop.is_condition()) upper = mlir::arith::MinSIOp::create(ops, upper, scalar(ops, bound).as_index());
    auto copy = mlir::scf::ForOp::create(ops, lower, upper, integer_constant(ops, ops.getIndexType(), loop.step()),
                                         loop.getInitArgs());
    copy.getRegion().takeBody(loop.getRegion());
    if (loop.is_condition()) copy->setDiscardableAttr(condition_mark, ops.getUnitAttr());
    mlir::Operation* last = &copy.getBody()->back();
    ops = builder_before(last);
    mlir::scf::YieldOp::create(ops, last->getOperands());
    last->erase();
    for (auto [old, result] : llvm::zip(loop.getResults(), copy.getResults())) old.replaceAllUsesWith(result);
    loop.erase();
  }

  mlir::Value describe(int number, mlir::Value pointer, mlir::MemRefType type) {
    const buffer_info& buffer = buffer_for(number);
    llvm::SmallVector<mlir::Value> sizes;
    for (const int dimension : buffer.dimensions) sizes.push_back(extents_[dimension]);
    if (sizes.empty()) sizes.push_back(scalar(ops_, ops_.getIndexType(), 1));
    llvm::SmallVector<mlir::Value> strides{scalar(ops_, ops_.getI64Type(), 1)};
    for (const mlir::Value size : llvm::reverse(llvm::drop_begin(sizes))) {
      const int step = strides.size() == 1 ? std::max(buffer.row_alignment / bytes_of(buffer.type), 1) : 1;
      scalar steps = scalar(ops_, size).divided_up(step);
      if (strides.size() == 1 && buffer.least_pitch > 0)
        steps = {ops_, ops_.createOrFold<mlir::arith::MaxUIOp>(
                           steps, scalar(ops_, ops_.getIndexType(), buffer.least_pitch / buffer.row_alignment))};
      strides.insert(strides.begin(), (steps * step).as_i64() * strides.front());
    }
    const int grain = std::max(kernel_.info.strided_alignment / bytes_of(buffer.type), 1);
    for (auto [known, given] : llvm::zip(strides, buffer.strides)) {
      // Dividing and multiplying again shows later passes what the guard has made sure of.
      known = given.extent < 0                  ? scalar(ops_, ops_.getI64Type(), given.size)
              : buffer.strides.back().size != 1 ? extents_[given.extent].as_i64()
                                                : (extents_[given.extent] / grain * grain).as_i64();
    }
    if (buffer.row_alignment > 1) {
      llvm::SmallVector<std::int64_t> known;
      for (const mlir::Value stride : strides)
        known.push_back(mlir::getConstantIntValue(stride).value_or(mlir::ShapedType::kDynamic));
      type = mlir::MemRefType::Builder(type).setLayout(mlir::StridedLayoutAttr::get(ops_.getContext(), 0, known));
    }
    llvm::SmallVector<mlir::Value> operands{pointer};
    llvm::append_range(operands, llvm::concat<mlir::Value>(sizes, strides));
    return tensor_op::create(ops_, type, operands, {{"parameter", ops_.getI32IntegerAttr(number)}})->getResult(0);
  }

  /// Gives the tile's origins their values, and leaves the builder where the body belongs.
  void place_tiles(mlir::Block::BlockArgListType origins) {
    const kernel_plan& plan = kernel_.plan;
    std::vector<grid_axis>& grid = kernel_.info.grid;
    const auto axis_named = [&](const std::string& name) -> std::size_t {
      return std::ranges::find(grid, name,
                               [&](const grid_axis& each) { return kernel_.contents.extents[each.extent].name; }) -
             grid.begin();
    };
    const std::size_t rows = axis_named(plan.rows);
    const std::size_t columns = axis_named(plan.columns);
    const int cluster = kernel_.info.cluster = plan.cluster.size();
    if (plan.cluster.rows > 1) grid[rows].tile *= plan.cluster.rows;
    if (plan.cluster.columns > 1) grid[columns].tile *= plan.cluster.columns;

    llvm::SmallVector<scalar> counts;
    scalar total(ops_, ops_.getIndexType(), 1);
    for (const grid_axis& each : grid) {
      counts.push_back(extents_[each.extent].divided_up(each.tile));
      total = total * counts.back();
    }
    const scalar workgroup(ops_, mlir::gpu::BlockIdOp::create(ops_, mlir::gpu::Dimension::x));
    scalar number = workgroup / cluster;
    if (kernel_.info.persistent) {
      const scalar clusters = scalar(ops_, mlir::gpu::GridDimOp::create(ops_, mlir::gpu::Dimension::x)) / cluster;
      number = has_uneven_tiles_ ? loop_over_pairs(number, total, clusters) : loop_over(number, total, clusters);
    }
    const llvm::SmallVector<scalar> position = tile_position(number, counts, rows, columns);
    for (const auto& [index, each] : llvm::enumerate(grid)) {
      const bool is_alone = mlir::matchPattern(counts[index].value(), mlir::m_One());
      scalar start = position[index] * (is_alone ? 0 : each.tile);
      const int members = index == rows ? plan.cluster.rows : index == columns ? plan.cluster.columns : 1;
      if (members > 1) {
        const scalar own = (index == rows ? workgroup : workgroup / plan.cluster.rows) % members;
        own.value().getDefiningOp()->setDiscardableAttr(index == rows ? cluster_row_mark : cluster_column_mark,
                                                        ops_.getUnitAttr());
        start = start + own * (each.tile / members);
      }
      if (index == rows && plan.overlaps_last_tile) {
        const scalar extent = extents_[each.extent];
        start = start.at_most(extent - extent.at_most(each.tile / members));
      }
      origins[index].replaceAllUsesWith(start);
      starts_.map(origins[index], start.value());
    }
  }

  /// Returns the index, and leaves the builder inside.
  scalar loop_over(scalar first, scalar end, scalar step) {
    auto loop = mlir::scf::ForOp::create(ops_, first, end, step);
    ops_.setInsertionPoint(loop.getBody()->getTerminator());
    return {ops_, loop.getInductionVar()};
  }

  /// Under a causal mask the first tile is the shortest and the last the longest, so a workgroup takes both, and then
  /// another such pair. With no more tiles than workgroups, each takes one.
  scalar loop_over_pairs(scalar own, scalar total, scalar workgroups) {
    const scalar last = total - 1;
    const scalar is_paired = workgroups.below(total);
    const scalar pairs = total.divided_up(2);
    const scalar rounds = (pairs + workgroups - 1 - own) / workgroups;
    // The middle one of an odd number has no partner.
    const scalar has_middle = (total % 2).equals(1) & ((pairs - 1) % workgroups).equals(own);
    const scalar zero(ops_, ops_.getIndexType(), 0);
    const scalar count = is_paired.choose((rounds * 2) - has_middle.choose(zero + 1, zero), zero + 1);
    const scalar turn = loop_over(zero, own.below(total).choose(count, zero), zero + 1);
    const scalar pair = (turn / 2 * workgroups) + own;
    return (turn % 2).equals(0).choose(last - pair, pair);
  }

  /// A product's tiles are walked down bands of rows, so that those running together share operands in the cache.
  llvm::SmallVector<scalar> tile_position(scalar number, llvm::ArrayRef<scalar> counts, std::size_t rows,
                                          std::size_t columns) {
    llvm::SmallVector<scalar> position(counts);
    const bool is_banded = rows < counts.size() && columns < counts.size();
    if (is_banded) {
      const std::int64_t height = std::max<std::int64_t>(band_elements / kernel_.info.grid[rows].tile, 1);
      const scalar within = number % (counts[rows] * counts[columns]);
      const scalar top = within / (counts[columns] * height) * height;
      const scalar in_band = within % (counts[columns] * height);
      const scalar band_height = (counts[rows] - top).at_most(height);
      position[rows] = top + in_band % band_height;
      position[columns] = in_band / band_height;
      number = number / (counts[rows] * counts[columns]);
    }
    for (std::size_t index = counts.size(); index-- > 0;) {
      if (is_banded && (index == rows || index == columns)) continue;
      position[index] = index == 0 ? number : number % counts[index];
      number = number / counts[index];
    }
    return position;
  }

  static constexpr std::int64_t band_elements = 2048;
  const kernel_context& kernel_;
  op_builder ops_;
  llvm::SmallVector<scalar> extents_;
  bool has_uneven_tiles_ = false;
  mlir::IRMapping starts_;  ///< What each of the kernel's origins has become.
};

inline void outline_kernels(program_op program, machine_finder machine_for) {
  op_builder ops = op_builder::atBlockEnd(program.getLoc(), program->getBlock());
  auto device = mlir::gpu::GPUModuleOp::create(ops, "kernels");
  for_each_kernel(program, machine_for, [&](const kernel_context& kernel) { kernel_outliner(kernel, device).run(); });
  for (buffer_op buffer : program.all<buffer_op>()) {
    if (buffer.is_scalar()) write_record(buffer, "placement", placement{.is_by_value = true});
  }
}

}  // namespace pantile::detail
