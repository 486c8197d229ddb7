// split-folds cuts a kernel in two if it has too few tiles to fill the device, and one long fold that only accumulates.
// The first kernel gets a further parallel dimension, over parts of the fold. The second adds the parts, in a fixed
// order, and does the rest.
//
//   kernel parallel(%m in M) {                  kernel parallel(%p in Parts, %m in M) {
//     %sum = for %n in N { ... x[%m, %n] }        store for %n in Part { ... x[%m, %p * 4096 + %n] }, t[%p, %m]
//     store f(%sum), y[%m]                =>    }
//   }                                           kernel parallel(%m in M) {
//                                                 store f(for %p in Parts { ... t[%p, %m] }), y[%m]
//                                               }
#pragma once

#include <pantile/transforms/add_variants.hpp>

namespace pantile::detail {

/// How a fold's carried tile grows in each step. Empty unless it only takes in a reduction or a product along the fold.
inline std::optional<reduce_op::kind_type> accumulation_kind(for_op loop, mlir::BlockArgument carried) {
  mlir::Operation* step = loop.getYieldedValues()[carried.getArgNumber() - 1].getDefiningOp();
  if (step == nullptr || !only_accumulates(step, carried) || *carried.user_begin() != step) return std::nullopt;
  if (auto product = mlir::dyn_cast<mma_op>(step);
      product && product.getAcc() == carried && product.roles().depth == loop.axis())
    return reduce_op::kind_type::ADD;
  for (const mlir::Value operand : step->getOperands()) {
    auto reduction = operand.getDefiningOp<reduce_op>();
    if (reduction && reduction.axis() == loop.axis() && accumulation_of(reduction) == step) return reduction.kind();
  }
  return std::nullopt;
}

/// Null unless a kernel of static sizes has one fold, which stores nothing and could be taken in any order.
inline for_op splittable_fold(kernel_op kernel) {
  const auto loops = llvm::to_vector(kernel.getBody()->getOps<for_op>());
  for_op loop = loops.size() == 1 ? loops.front() : nullptr;
  const auto is_static = [](mlir::Value tensor) {
    return strides_of(tensor).empty() && mlir::cast<mlir::MemRefType>(tensor.getType()).hasStaticShape();
  };
  const auto is_plain = [&](mlir::Operation* op) {
    auto inner = mlir::dyn_cast<for_op>(op);
    const auto has_room = [](mlir::Value value) { return !is_tile(value) || axes_of(value).size() < largest_rank; };
    const bool stores_early =
        mlir::isa<store_op>(op) && (op->getBlock() != loop->getBlock() || op->isBeforeInBlock(loop));
    const bool is_irregular =
        inner && (inner.is_bounded() || inner.is_whole() || early_end_of(inner) || inner.extent() == dynamic);
    return llvm::all_of(op->getResults(), has_room) && !mlir::isa<scan_op>(op) && !stores_early && !is_irregular;
  };
  if (!loop || !loop.is_range() || loop.getNumResults() == 0 || kernel->hasAttr("parts") ||
      !llvm::all_of(kernel.parameters(), is_static) || !llvm::all_of(ops_in(kernel), is_plain) ||
      llvm::any_of(kernel.parallel(), [&](llvm::StringRef axis) { return extent_of(kernel, axis) == dynamic; }))
    return nullptr;
  return llvm::all_of(loop.getRegionIterArgs(), [&](auto each) { return accumulation_kind(loop, each).has_value(); })
             ? loop
             : nullptr;
}

struct device_size {
  int cores = 1;
  bool has_clusters = true;  ///< They split a fold a few ways at less cost.
};

/// How long each part should be, or 0 to leave the fold whole.
inline std::int64_t part_length(const kernel_summary& kernel, std::int64_t extent, device_size device) {
  const int cores = device.cores;
  constexpr double least_bytes = 8 << 20;
  constexpr std::int64_t grain = 512;
  double bytes = 0;
  for (const access_summary& each : kernel.accesses) bytes += each.is_store ? 0 : each.tensor_bytes;
  const auto tiles_of = [&](std::int64_t rows, std::int64_t columns) {
    double tiles = 1;
    for (const loop_summary& loop : kernel.loops) {
      const bool is_rows = !kernel.products.empty() && loop.dimension == kernel.products.front().rows;
      const bool is_columns =
          kernel.products.empty() ? loop.contiguous_accesses > 0 : loop.dimension == kernel.products.front().columns;
      tiles *= loop.is_parallel ? static_cast<double>(divide_up(loop.extent, is_rows      ? rows
                                                                             : is_columns ? columns
                                                                                          : 1))
                                : 1;
    }
    return tiles;
  };
  double parts = tiles_of(1, 64) * 4 < cores ? 32 * cores / tiles_of(1, 64) : 1;
  if (!kernel.products.empty()) {
    // The parts pass through memory, and should be few beside the operands.
    parts = std::min(std::floor(cores / tiles_of(128, 256)), std::floor(bytes / 8 / (4 * tiles_of(1, 1))));
    const bool is_thin = tiles_of(64, 64) < 4 * tiles_of(128, 128);
    if (is_thin && tiles_of(64, 64) * 8 > cores) parts = 1;
    // Without them, each core wants 16 subgroups, with a whole share of sums for each.
    if (!device.has_clusters)
      parts = std::floor(std::min(16 * cores / tiles_of(32, 64), bytes / 8 / (4 * tiles_of(1, 1))));
  }
  const std::int64_t length = round_up(divide_up(extent, static_cast<std::int64_t>(std::max(parts, 1.0))), grain);
  return bytes < least_bytes || divide_up(extent, length) < 4 || kernel.updates ? 0 : length;
}

class fold_splitter {
 public:
  fold_splitter(program_op program, kernel_op kernel, for_op loop, std::int64_t length)
      : program_(program), kernel_(kernel), loop_(loop), axis_(loop.axis()), extent_(loop.extent()), length_(length) {
    for (const mlir::BlockArgument carried : loop.getRegionIterArgs())
      kinds_.push_back(accumulation_kind(loop, carried).value_or(reduce_op::kind_type::ADD));
  }

  void run() {
    const std::size_t number = program_.all<dimension_op>().size();
    parts_ = add_dimension(fmt::format("_parts{}", number), divide_up(extent_, length_));
    part_ = add_dimension(fmt::format("_part{}", number), length_);
    const std::size_t given = kernel_.parameters().size();
    for (const mlir::Value sum : loop_.getResults()) kernel_.getBody()->addArgument(tensor_for(sum), loop_.getLoc());
    auto second = mlir::cast<kernel_op>(builder_before(kernel_->getNextNode()).clone(*kernel_));
    name_second(second);
    add_parts(second);
    take_parts();
    for (launch_op launch : program_.all<launch_op>()) {
      if (launch.kernel() != kernel_.name()) continue;
      llvm::SmallVector<mlir::Value> buffers = launch.getOperands();
      for (const mlir::Value tensor : kernel_.parameters().drop_front(given)) buffers.push_back(add_temporary(tensor));
      for (const kernel_op each : {kernel_, second}) add_launch(launch, each, buffers);
      launch.erase();
    }
    for (kernel_op each : {kernel_, second}) {
      const std::size_t first = each.parallel().size();
      each.getBody()->eraseArguments(
          [&](mlir::BlockArgument one) { return one.getArgNumber() >= first && one.use_empty(); });
    }
  }

 private:
  llvm::StringRef add_dimension(const std::string& name, std::int64_t size) {
    op_builder ops(loop_.getLoc(), program_.all<dimension_op>().back()->getNextNode());
    dimension_op op = dimension_op::create(ops, {}, {}, {{"name", ops.getStringAttr(name)}});
    write_record(op, "size", size);
    return op.name();
  }

  [[nodiscard]] names with_parts(mlir::Value tile) const {
    names axes{parts_};
    for (const llvm::StringRef axis : without_name(axes_of(tile), unit_axis))
      axes.push_back(axis == axis_ ? part_ : axis);
    return axes;
  }

  static mlir::ShapedType unsized(const names& axes, mlir::Type element_type) {
    return tile_type(llvm::SmallVector<std::int64_t>(axes.size(), mlir::ShapedType::kDynamic), element_type, axes);
  }

  mlir::Type tensor_for(mlir::Value sum) {
    const names axes = with_parts(sum);
    return mlir::MemRefType::get(
        llvm::map_to_vector(axes, [&](llvm::StringRef axis) { return extent_of(kernel_, axis); }),
        mlir::getElementTypeOrSelf(sum), mlir::AffineMap(), axes_attribute::of(sum.getContext(), axes));
  }

  mlir::Value add_temporary(mlir::Value like) {
    const llvm::SmallVector<buffer_op> all = program_.all<buffer_op>();
    op_builder ops(loop_.getLoc(), all.back()->getNextNode());
    const mlir::Type type = mlir::getElementTypeOrSelf(like);
    const element each = type.isF32() ? element::f32 : type.isInteger(32) ? element::i32 : element::i64;
    return buffer_op::create(ops, like.getType(), {},
                             {{"role", ops.getStringAttr("temporary")},
                              {"name", ops.getStringAttr(fmt::format("parts{}", all.size()))},
                              {"element", ops.getStringAttr(name_of(each))}});
  }

  static void add_launch(launch_op place, kernel_op kernel, llvm::ArrayRef<mlir::Value> buffers) {
    llvm::SmallVector<mlir::Value> used;
    for (const auto& [parameter, buffer] : llvm::zip(kernel.parameters(), buffers)) {
      if (!parameter.use_empty()) used.push_back(buffer);
    }
    op_builder ops = builder_before(place);
    launch_op::create(ops, {}, used, {{"kernel", mlir::FlatSymbolRefAttr::get(ops.getContext(), kernel.name())}});
  }

  /// It counts as variant 0, and so takes the notes on plans that were rejected for that.
  void name_second(kernel_op second) {
    const std::string suffix = variant_infix.str() + '0';
    write_record(second, "sym_name", kernel_.name().str() + suffix);
    for (const mlir::NamedAttribute note : kernel_->getAttrs()) {
      llvm::StringRef rest = note.getName().strref();
      if (!rest.consume_front("rejected")) continue;
      second->removeAttr(note.getName());
      if (rest.consume_front(suffix)) second->setAttr("rejected" + rest.str(), note.getValue());
    }
  }

  /// Plain indices for a tile's axes, from inside `where`.
  static index_list indices_for(mlir::Operation* where, const names& axes) {
    index_list indices;
    for (const llvm::StringRef axis : axes) indices.push_back({.terms = {{loop_along(where, axis), 1}}});
    return indices;
  }

  void add_parts(kernel_op second) {
    for_op old = *second.getBody()->getOps<for_op>().begin();
    op_builder ops = builder_before(old);
    for_op loop = for_op::create(ops, parts_, true, old.getInitArgs());
    ops.setInsertionPointToStart(loop.getBody());
    const yield_op end = yield_op::create(ops, {}, loop.getRegionIterArgs());
    ops.setInsertionPoint(end);
    for (auto [next, tensor, kind] :
         llvm::zip(end->getOpOperands(), second.parameters().take_back(kinds_.size()), kinds_)) {
      const names axes = axes_of(tensor);
      const mlir::Value parts =
          load_op::create(ops, unsized(axes, mlir::getElementTypeOrSelf(tensor)), tensor, indices_for(end, axes));
      const mlir::Value sum = reduce_op::create(ops, next.get().getType(), kind, parts_, parts);
      next.set(mlir::vector::makeArithReduction(ops, ops.getLoc(), kind, next.get(), sum));
    }
    replace(old, loop->getResults());
    erase_dead_ops(second);
  }

  /// Positions past the fold's end must add nothing, whatever was computed for them.
  void mask_overhang(mlir::OpOperand& terms, double identity) {
    op_builder ops = builder_before(terms.getOwner());
    const mlir::ShapedType type = tile_type_of(terms.get());
    const auto uniform = [&](mlir::ShapedType like, double value) {
      return broadcast_op::create(
          ops, like, mlir::arith::ConstantOp::create(ops, number_attribute(like.getElementType(), value)).getResult());
    };
    const mlir::ShapedType positions = unsized({axis_}, ops.getI32Type());
    const mlir::Value position = coordinate_op::create(ops, positions, indices_for(terms.getOwner(), {axis_}).front());
    const mlir::Value inside = mlir::arith::CmpIOp::create(ops, mlir::arith::CmpIPredicate::slt, position,
                                                           uniform(positions, static_cast<double>(extent_)));
    terms.set(mlir::arith::SelectOp::create(
        ops, broadcast_op::create(ops, unsized(axes_of(terms.get()), ops.getI1Type()), inside), terms.get(),
        uniform(type, identity)));
  }

  /// Whether it is a load that gives zeros past the fold's end.
  bool ends_in_zeros(mlir::Value tile) {
    auto load = without_views(tile).getDefiningOp<load_op>();
    return load && llvm::any_of(llvm::zip(load.indices(), axes_of(load.tensor())), [&](const auto& each) {
             const loop_index_info* loop = std::get<0>(each).plain();
             return loop != nullptr && loop->axis == axis_ && extent_of(kernel_, std::get<1>(each)) <= extent_;
           });
  }

  void mask_overhangs() {
    for (mlir::Operation* op : ops_in(loop_)) {
      if (auto reduction = mlir::dyn_cast<reduce_op>(op); reduction && reduction.axis() == axis_)
        mask_overhang(op->getOpOperand(0), identity_of(reduction.kind(), reduction.source()));
      auto product = mlir::dyn_cast<mma_op>(op);
      for (unsigned which = 0; product && product.roles().depth == axis_ && which < 2; ++which) {
        if (!ends_in_zeros(op->getOperand(which))) mask_overhang(op->getOpOperand(which), 0);
      }
    }
  }

  void take_parts() {
    if (extent_ % length_ != 0) mask_overhangs();
    mlir::Block& body = *kernel_.getBody();
    while (body.getTerminator()->getPrevNode() != loop_) body.getTerminator()->getPrevNode()->erase();
    op_builder ops = builder_before(loop_);
    for (auto [start, kind] : llvm::zip(loop_->getOpOperands(), kinds_)) {
      const mlir::TypedAttr identity =
          number_attribute(mlir::getElementTypeOrSelf(start.get()), identity_of(kind, start.get()));
      start.set(
          broadcast_op::create(ops, start.get().getType(), mlir::arith::ConstantOp::create(ops, identity).getResult()));
    }
    names parallel{parts_};
    parallel.append(kernel_.parallel());
    const loop_index_info part{parts_, body.insertArgument(0U, ops.getIndexType(), loop_.getLoc()), true};
    kernel_->setAttr("parallel", axes_attribute::of(ops.getContext(), parallel));
    write_record(kernel_, "parts", parts_.str());
    for (mlir::Operation* op : ops_in(kernel_)) move_into_part(op, part);
    ops.setInsertionPoint(body.getTerminator());
    for (const auto& [sum, tensor] : llvm::zip(loop_.getResults(), kernel_.parameters().take_back(kinds_.size())))
      store_op::create(ops, sum, tensor, indices_for(loop_, axes_of(tensor)));
    erase_dead_ops(kernel_);
  }

  /// Every tile gains the axis of the parts, and the fold's index counts from the start of its part.
  void move_into_part(mlir::Operation* op, const loop_index_info& part) {
    const auto retype = [&](mlir::Value tile) {
      if (is_tile(tile)) tile.setType(unsized(with_parts(tile), mlir::getElementTypeOrSelf(tile)));
    };
    llvm::for_each(op->getResults(), retype);
    if (auto loop = mlir::dyn_cast<for_op>(op)) llvm::for_each(loop.getRegionIterArgs(), retype);
    if (const auto axis = op->getAttrOfType<mlir::StringAttr>("axis");
        axis && axis == axis_ && !mlir::isa<extent_op>(op))
      write_record(op, "axis", part_.str());
    auto load = mlir::dyn_cast<load_op>(op);
    auto position = mlir::dyn_cast<coordinate_op>(op);
    if (!load && !position) return;
    index_list indices = load ? load.indices() : index_list{position.index()};
    for (affine_index& index : indices) {
      const auto* term = llvm::find_if(index.terms, [&](const auto& each) { return each.loop.axis == part_; });
      if (term != index.terms.end()) index.terms.insert(index.terms.begin(), {part, term->factor * length_});
    }
    op_builder ops = builder_before(op);
    const mlir::Type type = op->getResult(0).getType();
    replace(op, load ? load_op::create(ops, type, load.tensor(), indices).value()
                     : coordinate_op::create(ops, type, indices.front()).value());
  }

  program_op program_;
  kernel_op kernel_;
  for_op loop_;
  llvm::StringRef axis_;
  std::int64_t extent_;
  std::int64_t length_;
  llvm::SmallVector<reduce_op::kind_type> kinds_;
  llvm::StringRef parts_;
  llvm::StringRef part_;
};

/// A schedule that gives tiles was written for the kernels as they are, unless it names the parts.
inline void split_folds(program_op program, device_size device) {
  constexpr std::size_t most_dimensions = 100;
  const llvm::StringRef schedule = program.schedule();
  if ((schedule.contains("tile=") || schedule.contains("cluster=")) && !schedule.contains("_part")) return;
  for (const kernel_op kernel : program.kernels()) {
    for_op loop = splittable_fold(kernel);
    const std::int64_t length = loop ? part_length(summarise(kernel), loop.extent(), device) : 0;
    const auto has_small_factors = [&](mlir::Operation* op) {
      auto load = mlir::dyn_cast<load_op>(op);
      auto position = mlir::dyn_cast<coordinate_op>(op);
      return llvm::all_of(load       ? load.indices()
                          : position ? index_list{position.index()}
                                     : index_list(),
                          [&](const affine_index& index) {
                            return llvm::all_of(index.terms, [&](const auto& term) {
                              return std::abs(term.factor) * length <= largest_extent;
                            });
                          });
    };
    if (length > 0 && program.all<dimension_op>().size() < most_dimensions &&
        llvm::all_of(ops_in(kernel), has_small_factors))
      fold_splitter(program, kernel, loop, length).run();
  }
}

}  // namespace pantile::detail
