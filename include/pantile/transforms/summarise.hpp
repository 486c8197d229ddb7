// Reads a `kernel_summary` off a kernel whose tiles have no sizes yet.
#pragma once

#include <pantile/transforms/summarise_work.hpp>

namespace pantile::detail {

/// Whether a tile is a load, perhaps broadcast or transposed, whose every index is one loop's.
inline bool is_plain_load(mlir::Value tile) {
  auto load = without_views(tile).getDefiningOp<load_op>();
  return load && may_move_boxes(load->getParentOfType<kernel_op>(), load.tensor()) &&
         llvm::all_of(load.indices(), [](const affine_index& index) { return index.plain() != nullptr; });
}

/// Whether an operand is loaded at an index that moves with another axis of its tile too. Stacked, it would be no box.
inline bool shares_an_index(mma_op product, llvm::StringRef axis) {
  const auto is_shared = [&](const affine_index& index) {
    return llvm::count_if(index.terms, [](const auto& term) { return term.loop.is_range; }) > 1 &&
           llvm::any_of(index.terms, [&](const auto& term) { return term.loop.axis == axis; });
  };
  return llvm::any_of(product->getOperands().take_front(2), [&](mlir::Value operand) {
    auto load = without_views(operand).getDefiningOp<load_op>();
    return load && llvm::any_of(load.indices(), is_shared);
  });
}

inline product_summary summarise(mma_op product) {
  const mma_roles roles = product.roles();
  const std::array types = product.operand_types();
  auto earlier = product.getAcc().getDefiningOp<mma_op>();
  std::vector<std::string> stackable;
  for (const llvm::StringRef axis : roles.batch) {
    if (!llvm::is_contained(axes_of(product->getOperand(roles.is_swapped ? 0 : 1)), axis) &&
        loop_along(product, axis).is_parallel && !shares_an_index(product, axis))
      stackable.push_back(axis.str());
  }
  return {roles.rows.str(),
          roles.columns.str(),
          roles.depth.str(),
          {roles.batch.begin(), roles.batch.end()},
          types.at(roles.is_swapped ? 1 : 0),
          types.at(roles.is_swapped ? 0 : 1),
          is_plain_load(product.getLhs()) && is_plain_load(product.getRhs()),
          {summarise_operand(product, roles.is_swapped ? 1 : 0), summarise_operand(product, roles.is_swapped ? 0 : 1)},
          repetition_of(product),
          stackable,
          earlier && earlier.getRhs() == product.getRhs()};
}

inline void add_accesses(kernel_summary& summary, kernel_op kernel) {
  // For each access, its tile's rank and the loops along which its last index runs.
  std::vector<std::pair<std::size_t, names>> innermost;
  llvm::DenseSet<mlir::Value> tensors;
  llvm::DenseSet<std::tuple<mlir::Value, mlir::Attribute, mlir::Type>> loads;
  const auto add = [&](mlir::Operation* op, mlir::Value tensor, mlir::Value tile, const index_list& indices) {
    access_summary& access = summary.accesses.emplace_back(summarise_access(op, tensor, tile, indices));
    if (!tensors.insert(tensor).second) access.tensor_bytes = 0;
    summary.updates |=
        access.is_store && (is_atomic_add(op) || llvm::any_of(tensor.getUsers(), llvm::IsaPred<load_op>));
    access.is_repeat = !access.is_store && !access.is_indirect &&
                       !loads.insert({tensor, op->getAttr("indices"), tile.getType()}).second;
    if (indices.empty()) return;
    summary.widest_element_bytes = std::max(summary.widest_element_bytes, element_bytes(tensor));
    const affine_index& last = contiguous_index(tensor, indices);
    names along = last.computed ? axes_of(last.computed) : names();
    for (const auto& term : last.terms) along.push_back(term.loop.axis);
    innermost.emplace_back(axes_of(tile).size(), along);
  };
  for (mlir::Operation* op : ops_in(kernel)) {
    if (auto load = mlir::dyn_cast<load_op>(op)) add(op, load.tensor(), load.value(), load.indices());
    if (auto store = mlir::dyn_cast<store_op>(op)) add(op, store.tensor(), store.tile(), store.indices());
  }
  std::size_t widest = 0;
  for (const std::size_t rank : llvm::make_first_range(innermost)) widest = std::max(widest, rank);
  for (const auto& [rank, along] : innermost) {
    // A bias, or one result for each row, is too small to matter beside the matrix.
    if (rank < widest && summary.products.empty()) continue;
    for (loop_summary& loop : summary.loops)
      loop.contiguous_accesses += llvm::is_contained(along, loop.dimension) ? 1 : 0;
  }
}

inline kernel_summary summarise(kernel_op kernel) {
  kernel_summary summary{.where = kernel.where()};
  const auto add_loop = [&](llvm::StringRef axis, bool is_parallel) {
    if (summary.find_loop(axis) == nullptr)
      summary.loops.push_back({axis.str(), extent_of(kernel, axis), is_parallel, 0, likely_extent_of(kernel, axis)});
  };
  for (const llvm::StringRef axis : kernel.parallel()) add_loop(axis, true);
  if (!kernel.text("parts").empty()) summary.single.push_back(kernel.text("parts").str());
  value_numbers numbers;
  for (mlir::Operation* op : ops_in(kernel)) {
    if (auto loop = mlir::dyn_cast<for_op>(op)) {
      if (loop.is_range()) add_loop(loop.axis(), false);
      if (loop.is_whole() && loop.extent() != dynamic) summary.whole.set(std::string_view(loop.axis()), loop.extent());
      summary.ends_early |= early_end_of(loop).has_value() || loop.is_bounded();
      for (const llvm::StringRef axis : loop.is_condition() ? axes_of(loop.bound()) : names())
        summary.single.push_back(axis.str());
    }
    if (auto product = mlir::dyn_cast<mma_op>(op)) summary.products.push_back(summarise(product));
    if (auto reduction = mlir::dyn_cast<reduce_op>(op))
      summary.reductions.push_back({axis_names_of(reduction.source()), repetition_of(op), reduction.axis().str(), false,
                                    accumulation_of(reduction) != nullptr});
    if (auto scan = mlir::dyn_cast<scan_op>(op))
      summary.reductions.push_back({axis_names_of(scan), repetition_of(op), scan.axis().str(), true});
    add_arithmetic(summary, op, numbers.add(op));
  }
  add_accesses(summary, kernel);
  return summary;
}

inline llvm::SetVector<llvm::StringRef> distinct_schedules(program_op program) {
  llvm::SetVector<llvm::StringRef> texts;
  for (kernel_op kernel : program.kernels()) texts.insert(schedule_for(kernel));
  return texts;
}

/// Refuses a schedule that gives a size to a dimension which no kernel takes tiles of.
inline void require_tiled(program_op program, const extents& sizes, bool must_be_parallel = false) {
  // A kernel that is planned again, alone, may lack what the others have.
  if (program->hasAttr("partial")) return;
  for (const named_size& entry : sizes) {
    const auto has_it = [&](kernel_op kernel) {
      return llvm::any_of(summarise(kernel).loops, [&](const loop_summary& loop) {
        return loop.dimension == entry.name() && (loop.is_parallel || !must_be_parallel);
      });
    };
    if (llvm::none_of(program.kernels(), has_it))
      refuse("the schedule names {}, but no {}loop of {} takes tiles of it", entry.name(),
             must_be_parallel ? "parallel " : "", program.name().str());
  }
}

}  // namespace pantile::detail
