// Cuts a workgroup's tile into what its XeGPU layout gives each subgroup.
#pragma once

#include <pantile/sim/stage.hpp>

#include <mlir/Dialect/XeGPU/IR/XeGPU.h>
#include <mlir/Dialect/XeGPU/Utils/XeGPUUtils.h>

namespace pantile::detail::checking {

struct subgroup_part {
  int subgroup = 0;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> positions;  ///< In the tile, row-major.
};

/// Empty for a value with no such layout. A subgroup has several parts where the layout goes round more than once.
inline std::vector<subgroup_part> subgroup_parts_of(mlir::Value value) {
  const bool is_tile = value.getDefiningOp() != nullptr && mlir::isa<mlir::VectorType>(value.getType());
  const auto split =
      is_tile ? mlir::dyn_cast_or_null<mlir::xegpu::LayoutAttr>(mlir::xegpu::getDistributeLayoutAttr(value)) : nullptr;
  if (!split || !split.getSgLayout() || !split.getSgData()) return {};
  const std::vector<std::int64_t> whole = interpreter::shape_of(value);
  const auto grid = split.getEffectiveSgLayoutAsInt();
  const auto each = split.getEffectiveSgDataAsInt();
  constexpr std::int64_t most_subgroups = 64;
  if (grid.size() != whole.size() || each.size() != whole.size()) return {};
  std::vector<std::int64_t> rounds;
  for (const auto& [count, size, extent] : llvm::zip(grid, each, whole)) {
    if (count < 1 || count > most_subgroups || size < 1 || size > extent) return {};
    rounds.push_back(divide_up(extent, count * size));
  }
  // The order lists dimensions from the one that changes fastest, which by default is the last.
  auto order = llvm::to_vector_of<std::int64_t>(llvm::reverse(llvm::seq(std::ssize(whole))));
  if (split.getOrder()) order = llvm::to_vector_of<std::int64_t>(split.getOrder().asArrayRef());
  if (order.size() != whole.size() || !mlir::isPermutationVector(order)) return {};

  std::vector<subgroup_part> parts;
  interpreter::for_each_position(grid, [&](llvm::ArrayRef<std::int64_t> owner) {
    std::int64_t number = 0;
    for (const std::int64_t axis : llvm::reverse(order)) number = (number * grid[axis]) + owner[axis];
    interpreter::for_each_position(rounds, [&](llvm::ArrayRef<std::int64_t> round) {
      subgroup_part& part = parts.emplace_back(subgroup_part{static_cast<int>(number), {each.begin(), each.end()}});
      interpreter::for_each_position(each, [&](llvm::ArrayRef<std::int64_t> within) {
        std::int64_t position = 0;
        for (std::size_t axis = 0; axis < whole.size(); ++axis) {
          const std::int64_t start = ((round[axis] * grid[axis]) + owner[axis]) * each[axis];
          position = (position * whole[axis]) + ((start + within[axis]) % whole[axis]);
        }
        part.positions.push_back(position);
      });
    });
  });
  return parts;
}

}  // namespace pantile::detail::checking
