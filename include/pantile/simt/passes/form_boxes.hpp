// form-boxes turns a gather back into a read if it is a box that may only pass more edges than a plain read does, as
// under a padded convolution. Lanes then test each row once, and a copy engine can bring it. So too where its rows
// are stacked, and where its last index is `k / 2` or the like, so that it only repeats a box's columns.
//
//   %x = pantile.gather %image, %offsets, %mask {indices = (h, kh, w, c) -> (h + kh - 1, w, c), ...}
//   =>
//   %x = pantile.read %image[%row, %w + W, %c + C] {guarded}
#pragma once

#include <pantile/simt/kernel_context.hpp>

namespace pantile::detail {

/// How a tile lies in its tensor.
struct box_shape {
  names axes;
  llvm::SmallVector<int> along;
  llvm::SmallVector<bool> padded;
  llvm::SmallVector<int> sizes;  ///< Along each of the tensor's dimensions.
  names stacked;                 ///< The stacked dimensions that it runs along, in the tensor's order.
};

/// Empty unless each dimension has at most one axis, which moves a position at a time, and indices fit in i32.
inline std::optional<box_shape> box_of(const kernel_context& kernel, mlir::Value tensor, mlir::Value tile,
                                       const index_list& indices) {
  const names dimensions = dimensions_of_tensor(tensor.getType());
  box_shape box{.sizes = llvm::SmallVector<int>(indices.size(), 1)};
  for (const auto& [number, index] : llvm::enumerate(indices)) {
    auto reach = static_cast<double>(std::abs(index.constant));
    for (const auto& [loop, factor] : index.terms) {
      const std::int64_t extent = kernel.extent(loop.axis);
      const std::optional<std::int64_t> stacked = kernel.plan.stack.find(loop.axis);
      const std::int64_t size = !loop.is_range ? 1 : stacked.value_or(kernel.plan.tile.find(loop.axis).value_or(1));
      reach += std::abs(static_cast<double>(factor)) *
               static_cast<double>(round_up(extent == dynamic ? largest_extent : extent, size));
      if (size == 1) continue;
      if (factor != 1 || std::exchange(box.sizes[number], static_cast<int>(size)) != 1) return std::nullopt;
      if (stacked) box.stacked.push_back(loop.axis);
      if (stacked && number + 1 == indices.size()) return std::nullopt;
      if (stacked && box.stacked.size() > 1) continue;
      box.axes.push_back(stacked ? llvm::StringRef(kernel.plan.rows) : loop.axis);
      box.along.push_back(static_cast<int>(number));
      box.padded.push_back(stacked || index.plain() == nullptr || extent == dynamic || extent % size != 0 ||
                           extent != kernel.extent(dimensions[number]));
    }
    if (reach > std::numeric_limits<std::int32_t>::max()) return std::nullopt;
  }
  return box.axes == axes_of(tile) ? std::optional(box) : std::nullopt;
}

/// Whether a scatter's mask does no more than a tensor's edges do: each index is a loop's own, and ends no sooner.
inline bool only_guards_edges(const kernel_context& kernel, scatter_op scatter, const index_list& indices) {
  return !is_atomic_add(scatter) &&
         llvm::all_of_zip(
             indices, axes_of(scatter.tensor()), [&](const affine_index& index, llvm::StringRef dimension) {
               return index.plain() != nullptr && is_no_longer(program_of(kernel.op), dimension, index.plain()->axis);
             });
}

template <class Op>
void form_box(const kernel_context& kernel, Op access) {
  const std::optional<index_list> indices = read_named_indices(access);
  if (!indices || !may_move_boxes(kernel.op, access.tensor())) return;
  const std::optional<box_shape> box = box_of(kernel, access.tensor(), access.tile(), *indices);
  auto scatter = mlir::dyn_cast<scatter_op>(access.getOperation());
  if (!box || (scatter && (box->stacked.empty() || !only_guards_edges(kernel, scatter, *indices)))) return;
  const auto repeat = access->template getAttrOfType<mlir::IntegerAttr>("repeat");
  const bool is_matrix = box->along.size() == 2 && box->along.back() + 1 == std::ssize(*indices);
  names all_stacked;
  for (const named_size& entry : kernel.plan.stack) {
    if (entry.size > 1) all_stacked.push_back(entry.name());
  }
  if (repeat && (!is_matrix || !llvm::isPowerOf2_32(box->sizes.back()))) return;
  if (!box->stacked.empty() && (!is_matrix || box->stacked != all_stacked || box->axes.front() != kernel.plan.rows))
    return;
  op_builder ops = builder_before(access);
  llvm::SmallVector<mlir::Value> operands{access.tensor()};
  for (const affine_index& index : *indices) {
    scalar start(ops, ops.getIndexType(), index.constant);
    for (const auto& [loop, factor] : index.terms) start = scalar(ops, loop.index) * factor + start;
    operands.push_back(start);
  }
  if (repeat) {
    // As a multiple of the tile's share, which shows its alignment.
    const std::int64_t share = std::max<std::int64_t>(box->sizes.back() / repeat.getInt(), 1);
    operands.back() = scalar(ops, operands.back()) / (share * repeat.getInt()) * share;
  }
  llvm::SmallVector<bool> padded = box->padded;
  padded.back() |= static_cast<bool>(repeat);
  if (scatter) operands.insert(operands.begin(), scatter.tile());
  const std::array attributes = transfer_view::attributes(ops, box->along, padded);
  mlir::Operation* transfer = scatter ? write_op::create(ops, {}, operands, attributes).getOperation()
                                      : read_op::create(ops, access.tile().getType(), operands, attributes);
  transfer->setAttr("guarded", ops.getUnitAttr());
  if (repeat) transfer->setAttr("repeat", repeat);
  if (!box->stacked.empty())
    transfer->setAttr("stack", ops.getDenseI32ArrayAttr(llvm::ArrayRef(box->sizes).drop_back()));
  if (is_eager(access)) transfer->setAttr(eager_attribute, ops.getUnitAttr());
  replace(access, transfer->getResults());
}

inline void form_boxes(const kernel_context& kernel) {
  for (const gather_op gather : ops_in<gather_op>(kernel.function)) form_box(kernel, gather);
  for (const scatter_op scatter : ops_in<scatter_op>(kernel.function)) form_box(kernel, scatter);
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail
