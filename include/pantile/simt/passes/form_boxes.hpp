// form-boxes turns a gather back into a read if it is a box that may only pass more edges than a plain read does, as
// under a padded convolution. Lanes then test each row once, and a copy engine can bring it.
//
//   %x = pantile.gather %image, %offsets, %mask {indices = (h, kh, w, c) -> (h + kh - 1, w, c), ...}
//   =>
//   %x = pantile.read %image[%row, %w + W, %c + C] {guarded}
#pragma once

#include <pantile/simt/kernel_context.hpp>

namespace pantile::detail {

inline void form_box(const kernel_context& kernel, gather_op gather) {
  const std::optional<index_list> indices = gather.indices();
  if (!indices || !may_move_boxes(kernel.op, gather.tensor())) return;
  const names dimensions = dimensions_of_tensor(gather.tensor().getType());
  names axes;
  llvm::SmallVector<int> along;
  llvm::SmallVector<bool> padded;
  for (const auto& [number, index] : llvm::enumerate(*indices)) {
    auto reach = static_cast<double>(std::abs(index.constant));
    for (const auto& [loop, factor] : index.terms) {
      const std::int64_t extent = kernel.extent(loop.axis);
      const std::int64_t size = loop.is_range ? kernel.plan.tile.find(loop.axis).value_or(1) : 1;
      reach += std::abs(static_cast<double>(factor)) *
               static_cast<double>(round_up(extent == dynamic ? largest_extent : extent, size));
      if (size == 1) continue;
      if (factor != 1 || llvm::is_contained(along, number)) return;
      axes.push_back(loop.axis);
      along.push_back(static_cast<int>(number));
      padded.push_back(index.plain() == nullptr || extent == dynamic || extent % size != 0 ||
                       extent != kernel.extent(dimensions[number]));
    }
    if (reach > std::numeric_limits<std::int32_t>::max()) return;
  }
  if (axes != axes_of(gather.tile())) return;
  op_builder ops = builder_before(gather);
  llvm::SmallVector<mlir::Value> operands{gather.tensor()};
  for (const affine_index& index : *indices) {
    scalar start(ops, ops.getIndexType(), index.constant);
    for (const auto& [loop, factor] : index.terms) start = scalar(ops, loop.index) * factor + start;
    operands.push_back(start);
  }
  const read_op read = read_op::create(ops, gather.getType(), operands, transfer_view::attributes(ops, along, padded));
  read->setAttr("guarded", ops.getUnitAttr());
  if (is_eager(gather)) read->setAttr(eager_attribute, ops.getUnitAttr());
  replace(gather, read->getResults());
}

inline void form_boxes(const kernel_context& kernel) {
  for (const gather_op gather : ops_in<gather_op>(kernel.function)) form_box(kernel, gather);
  erase_dead_ops(kernel.function);
}

}  // namespace pantile::detail
