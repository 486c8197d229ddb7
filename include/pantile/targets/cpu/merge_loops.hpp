// Makes one loop of several, so that a matmul is as large as it can be. Rows take in the parallel dimensions that only
// the left operand has, and K the loops around it that only carry its sums. A convolution becomes one matmul this way,
// and a batch passes over its weights once.
//
//   parallel(%b in B, %m in M, %n in N) {           parallel(%r in B_M, %n in N) {
//     pantile.load %x[%b, %m, %k]            =>       pantile.load %x[0, 0, %k] plus(0 = %r / 32, 1 = %r % 32)
#pragma once

#include <pantile/dialect/program.hpp>
#include <pantile/transforms/check_tiling.hpp>
#include <pantile/transforms/summarise.hpp>

namespace pantile::detail::cpu {

class loop_merger {
 public:
  /// `loops` have static extents, and come outermost first. The last one's index will serve for all. `root` is the op
  /// whose body that index belongs to.
  loop_merger(mlir::Operation* root, llvm::ArrayRef<loop_index_info> loops)
      : root_(root), program_(program_of(root)), loops_(loops), strides_(loops.size()) {
    for (const std::size_t level : llvm::reverse(llvm::seq(loops.size())))
      strides_[level] = std::exchange(size_, std::min(size_ * extent_of(root, loops[level].axis), largest_extent + 1));
    const std::string name = llvm::join(llvm::map_range(loops, std::mem_fn(&loop_index_info::axis)), "_");
    merged_ = {mlir::StringAttr::get(root->getContext(), name), loops.back().index, loops.back().is_parallel};
  }

  [[nodiscard]] llvm::StringRef axis() const { return merged_.axis; }

  /// Not if the schedule `fixes` the tile of one of the loops, or if the program has no room for the new dimension.
  bool is_possible(const extents& fixes) {
    dimension_op known = program_.find_dimension(axis());
    const bool has_room =
        known ? known.size() == size_ : program_.all<dimension_op>().size() < extents().entries.size();
    auto kernel = mlir::isa<kernel_op>(root_) ? mlir::cast<kernel_op>(root_) : root_->getParentOfType<kernel_op>();
    const bool is_taken = llvm::is_contained(kernel.parallel(), axis()) ||
                          llvm::any_of(ops_in<for_op>(kernel), [&](for_op loop) { return loop.axis() == axis(); });
    return has_room && !is_taken && size_ <= largest_extent && size_ > extent_of(root_, loops_.back().axis) &&
           axis().size() <= dimension_name::longest &&
           llvm::none_of(loops_, [&](const loop_index_info& loop) { return fixes.find(loop.axis).has_value(); });
  }

  [[nodiscard]] bool is_used_by(const affine_index& index) const {
    return llvm::any_of(index.terms, [&](const affine_index::term& term) { return level_of(term) < loops_.size(); });
  }

  /// Rewrites the body. The caller then renames the last loop and drops the others.
  void run() {
    if (!program_.find_dimension(axis())) {
      op_builder ops = builder_before(program_.all<dimension_op>().back()->getNextNode());
      dimension_op::create(ops, {}, {}, {{"name", ops.getStringAttr(axis())}, {"size", ops.getI64IntegerAttr(size_)}});
    }
    const std::vector<mlir::Operation*> all = ops_in(root_);
    for (mlir::Operation* op : all) {
      for (const mlir::Value result : op->getResults()) retype(result);
      if (auto loop = mlir::dyn_cast<for_op>(op))
        llvm::for_each(loop.getRegionIterArgs(), [&](mlir::Value each) { retype(each); });
    }
    for (mlir::Operation* op : all) rewrite(op);
  }

 private:
  [[nodiscard]] std::size_t level_of(const affine_index::term& term) const {
    return std::ranges::find(loops_, term.loop.index, &loop_index_info::index) - loops_.begin();
  }

  void retype(mlir::Value value) const {
    if (!is_tile(value)) return;
    names axes;
    for (const llvm::StringRef each : axes_of(value)) {
      const bool is_merged = std::ranges::count(loops_, each, &loop_index_info::axis) > 0;
      if (is_merged) llvm::erase(axes, axis());
      axes.push_back(is_merged ? axis() : each);
    }
    if (axes != axes_of(value)) value.setType(unsized(axes, mlir::getElementTypeOrSelf(value)));
  }

  static mlir::Type unsized(const names& axes, mlir::Type element_type) {
    return tile_type(llvm::SmallVector<std::int64_t>(axes.size(), mlir::ShapedType::kDynamic), element_type, axes);
  }

  /// `digits` has the merged axis alone.
  mlir::Value sum_of(op_builder& ops, mlir::Value tile, mlir::Value digits) const {
    names axes = without_name(without_name(axes_of(tile), unit_axis), axis());
    axes.push_back(axis());
    const mlir::Type type = unsized(axes, ops.getI32Type());
    const auto widened = [&](mlir::Value part) {
      return part.getType() == type ? part : broadcast_op::create(ops, type, part).value();
    };
    const mlir::Value first = widened(tile);
    return mlir::arith::AddIOp::create(ops, first, widened(digits));
  }

  [[nodiscard]] affine_index rewritten(op_builder& ops, const affine_index& index) const {
    namespace arith = mlir::arith;
    affine_index result{.constant = index.constant, .computed = index.computed};
    llvm::SmallVector<std::int64_t> factors(loops_.size());
    for (const affine_index::term& term : index.terms)
      level_of(term) < loops_.size() ? (void)(factors[level_of(term)] = term.factor) : result.terms.push_back(term);
    const auto keeps_step = [&](std::size_t level) { return factors[level] == factors.back() * strides_[level]; };
    if (llvm::all_of(llvm::seq(loops_.size()), keeps_step)) {
      if (factors.back() != 0) result.terms.push_back({merged_, factors.back()});
      return result;
    }
    const mlir::Type type = unsized({axis()}, ops.getI32Type());
    const auto number = [&](std::int64_t value) {
      return broadcast_op::create(ops, type, integer_constant(ops, ops.getI32Type(), value)).value();
    };
    const mlir::Value position = coordinate_op::create(ops, type, {.terms = {{merged_, 1}}});
    for (const auto& [level, factor] : llvm::enumerate(factors)) {
      if (factor == 0) continue;
      mlir::Value digit = position;
      if (strides_[level] > 1) digit = arith::DivUIOp::create(ops, digit, number(strides_[level]));
      if (level > 0) digit = arith::RemUIOp::create(ops, digit, number(extent_of(root_, loops_[level].axis)));
      if (factor != 1) digit = arith::MulIOp::create(ops, digit, number(factor));
      result.computed = result.computed ? sum_of(ops, result.computed, digit) : digit;
    }
    return result;
  }

  void rewrite(mlir::Operation* op) const {
    op_builder ops = builder_before(op);
    const auto all_rewritten = [&](index_list indices) {
      for (affine_index& index : indices) index = rewritten(ops, index);
      return indices;
    };
    if (auto load = mlir::dyn_cast<load_op>(op)) {
      replace(op, load_op::create(ops, load.getType(), load.tensor(), all_rewritten(load.indices())).value());
    } else if (auto store = mlir::dyn_cast<store_op>(op)) {
      store_op::create(ops, store.tile(), store.tensor(), all_rewritten(store.indices()));
      op->erase();
    } else if (auto position = mlir::dyn_cast<coordinate_op>(op)) {
      affine_index index = rewritten(ops, position.index());
      const mlir::Value digits = std::exchange(index.computed, nullptr);
      mlir::Value sum = coordinate_op::create(ops, position.getType(), index);
      if (digits) sum = mlir::arith::AddIOp::create(ops, sum, broadcast_op::create(ops, sum.getType(), digits).value());
      replace(op, sum);
    }
  }

  mlir::Operation* root_;
  program_op program_;
  llvm::SmallVector<loop_index_info> loops_;
  llvm::SmallVector<std::int64_t> strides_;  ///< How many positions of the merged loop one of each takes.
  std::int64_t size_ = 1;
  loop_index_info merged_;
};

/// Those of a load or a store, or the one of a coordinate. Empty for any other op.
inline index_list indices_of(mlir::Operation* op) {
  if (auto load = mlir::dyn_cast<load_op>(op)) return load.indices();
  if (auto store = mlir::dyn_cast<store_op>(op)) return store.indices();
  auto position = mlir::dyn_cast<coordinate_op>(op);
  return position ? index_list{position.index()} : index_list();
}

/// Rows that are contiguous in memory stay as they are, since merged they would have to be gathered.
inline void merge_rows(kernel_op kernel, mma_op matmul, const extents& fixes) {
  constexpr std::int64_t enough_rows = 512;
  const product_summary product = summarise(matmul);
  const loop_index_info rows = loop_along(matmul, product.rows);
  const std::int64_t extent = extent_of(kernel, product.rows);
  const std::vector<store_op> stores = ops_in<store_op>(kernel);
  if (!rows.is_parallel || extent == dynamic || extent >= enough_rows || stores.size() != 1) return;
  llvm::SmallVector<loop_index_info> loops;
  for (const loop_index_info& loop : loops_around(matmul)) {
    if (llvm::is_contained(product.stackable, loop.axis) && extent_of(kernel, loop.axis) != dynamic)
      loops.push_back(loop);
  }
  loops.push_back(rows);
  loop_merger merger(kernel, loops);
  const auto hinders = [&](mlir::Operation* op) {
    const index_list indices = indices_of(op);
    const bool is_matrix = mlir::isa<store_op>(op) || (mlir::isa<load_op>(op) && op->getBlock() == matmul->getBlock());
    return is_matrix && !indices.empty() && merger.is_used_by(indices.back());
  };
  if (!merger.is_possible(fixes) || llvm::any_of(ops_in(kernel), hinders)) return;
  // check-tiling does not look at computed indices.
  check_stores(kernel, stores.front(), stores.front());
  merger.run();
  names parallel = kernel.parallel();
  std::ranges::replace(parallel, rows.axis, merger.axis());
  for (const loop_index_info& loop : llvm::drop_end(loops)) {
    kernel.getBody()->eraseArgument(mlir::cast<mlir::BlockArgument>(loop.index).getArgNumber());
    llvm::erase(parallel, loop.axis);
  }
  kernel->setAttr("parallel", axes_attribute::of(kernel.getContext(), parallel));
}

/// K must be a multiple of `run`, so that no register straddles two positions of the outer loops.
inline void merge_depth(mma_op matmul, std::int64_t run, const extents& fixes) {
  const auto only_sums = [](for_op loop, mlir::Value start, mlir::Value sum) {
    return loop && loop.extent() != dynamic && loop.getNumResults() == 1 && loop.getRegionIterArg(0) == start &&
           start.hasOneUse() && loop.getYieldedValues()[0] == sum && sum.hasOneUse();
  };
  auto inner = mlir::dyn_cast<for_op>(matmul->getParentOp());
  if (!only_sums(inner, matmul.getAcc(), matmul) || inner.axis() != matmul.roles().depth || inner.is_whole() ||
      inner.extent() % run != 0)
    return;
  llvm::SmallVector<loop_index_info> loops{loop_along(matmul, inner.axis())};
  for_op outermost = inner;
  for (auto outer = mlir::dyn_cast<for_op>(inner->getParentOp());
       only_sums(outer, outermost.getInitArgs()[0], outermost->getResult(0)) && !outer.is_range() &&
       outer.getBody()->getOperations().size() == 2;
       outer = mlir::dyn_cast<for_op>(outer->getParentOp())) {
    loops.insert(loops.begin(), loop_along(matmul, outer.axis()));
    outermost = outer;
  }
  loop_merger merger(inner, loops);
  const auto hinders = [&](mlir::Operation* op) {
    return mlir::isa<store_op, for_op>(op) || llvm::any_of(indices_of(op), [&](const affine_index& index) {
             return merger.is_used_by(index) && (!llvm::is_contained(axes_of(op->getResult(0)), inner.axis()));
           });
  };
  if (!merger.is_possible(fixes) || llvm::any_of(ops_in(inner), hinders)) return;
  merger.run();
  write_record(inner, "axis", merger.axis().str());
  inner->moveBefore(outermost);
  inner->setOperands(outermost.getInitArgs());
  outermost->replaceAllUsesWith(inner);
  outermost->dropAllReferences();
  outermost->erase();
}

/// For a kernel with one matmul and no reduction. `fixes` are the schedule's tile sizes.
inline void merge_loops(kernel_op kernel, std::int64_t run, const extents& fixes) {
  const kernel_summary summary = summarise(kernel);
  const bool has_plain_loops =
      llvm::none_of(ops_in<for_op>(kernel), [](for_op loop) { return loop.is_bounded() || early_end_of(loop); });
  if (summary.products.size() != 1 || !summary.reductions.empty() || summary.updates || !has_plain_loops) return;
  const mma_op matmul = ops_in<mma_op>(kernel).front();
  merge_rows(kernel, matmul, fixes);
  merge_depth(matmul, run, fixes);
}

}  // namespace pantile::detail::cpu
