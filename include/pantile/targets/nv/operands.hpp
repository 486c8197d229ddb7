// Works out how each operand of wgmma reaches shared memory. One that is a rectangle of a tensor is *fetched* by TMA;
// any other is computed in registers and written by the lanes.
#pragma once

#include <pantile/simt/mma.hpp>
#include <pantile/targets/nv/primitives.hpp>

namespace pantile::detail::nv {

struct staged_operand {
  shared_tile tile;
  mlir::vector::TransferReadOp fetched;  ///< Null if it is computed.
  int lines = 0;                         ///< How many of the tile's lines are fetched.
  int offset = 0;                        ///< In its stage if fetched, else from the start of shared memory.
};

struct staged_product {
  mlir::vector::ContractionOp op;
  std::array<staged_operand, 2> operands;
  [[nodiscard]] bool is_all_fetched() const { return operands[0].fetched && operands[1].fetched; }
};

/// Products of one block with no loop between them. Their fetches fill one stage of the ring.
struct product_group {
  std::vector<staged_product> products;
  std::vector<staged_operand> fetches;  ///< An operand that products share is fetched once.
  int stage_bytes = 0;
};

/// TMA is slower to fill a line with zeros than to copy one. Rows or columns past the end of the only tile along their
/// loop feed just the results past that end, which nothing may depend on, so they are not fetched.
inline int lines_in_use(mlir::vector::TransferReadOp read, int lines, const loop_summary& loop) {
  const unsigned dimension = tensor_dimensions(read)[0];
  if (loop.extent == dynamic || loop.extent >= lines ||
      !mlir::matchPattern(read.getIndices()[dimension], mlir::m_Zero()))
    return lines;
  return static_cast<int>(round_up(loop.extent, 8));
}

inline staged_operand stage_operand(const kernel_context& kernel, mlir::vector::ContractionOp product, int which) {
  const mlir::Value operand = product->getOperand(which);
  const int depth = 1 - which;
  const int bytes = element_bytes(operand);
  const layout& held = layout_of(operand);
  auto [read, is_transposed] = trace_to_load(operand);
  int contiguous = read ? int{!is_transposed} : held.run(axis::slot, which) > 1 ? which : depth;
  // wgmma transposes only 16-bit operands.
  if (contiguous != depth && bytes != 2) {
    contiguous = depth;
    read = nullptr;
  }
  // One instruction reads whole panels across its rows or columns, and may start anywhere along the depth.
  const int across = which == 0 ? warp_rows * warps_per_group : layout_of(product).without(axis::subgroup).extent(1);
  const int panel = std::gcd(widest_panel, bytes * (contiguous == depth ? held.extent(depth) : across));
  const shared_tile tile{{held.extent(0), held.extent(1)}, contiguous, bytes, panel};
  if (!read || !suits_tma(read)) return {tile};
  const auto name = mlir::cast<mlir::StringAttr>(product->getAttrOfType<mlir::ArrayAttr>(dimensions_attribute)[which]);
  const loop_summary& loop = *std::ranges::find(kernel.summary.loops, name.str(), &loop_summary::dimension);
  return {tile, read, contiguous == depth ? lines_in_use(read, tile.lines(), loop) : tile.lines()};
}

inline void add_product(const kernel_context& kernel, product_group& group, mlir::vector::ContractionOp op) {
  staged_product product{op, {stage_operand(kernel, op, 0), stage_operand(kernel, op, 1)}};
  int written = 0;
  for (staged_operand& operand : product.operands) {
    if (!operand.fetched) {
      operand.offset = std::exchange(written, written + operand.tile.bytes());
      continue;
    }
    const auto same = std::ranges::find_if(group.fetches, [&](const staged_operand& known) {
      return known.fetched == operand.fetched && known.tile.panel_bytes == operand.tile.panel_bytes &&
             known.lines == operand.lines;
    });
    operand.offset = same != group.fetches.end() ? same->offset : group.stage_bytes;
    if (same != group.fetches.end()) continue;
    group.stage_bytes += operand.tile.bytes();
    group.fetches.push_back(operand);
  }
  group.products.push_back(product);
}

inline void collect_groups(const kernel_context& kernel, mlir::Block& block, std::vector<product_group>& groups) {
  bool is_open = false;
  for (mlir::Operation& op : block) {
    if (auto loop = mlir::dyn_cast<mlir::scf::ForOp>(op)) {
      collect_groups(kernel, *loop.getBody(), groups);
      is_open = false;
    } else if (uses_matrix_unit(&op)) {
      if (!std::exchange(is_open, true)) groups.emplace_back();
      add_product(kernel, groups.back(), mlir::cast<mlir::vector::ContractionOp>(op));
    }
  }
}

/// The carried values of a group's loop that only its products touch, if that accounts for all of its products. They
/// may then still be running when the next step starts.
inline std::optional<llvm::SmallVector<unsigned>> overlappable_accumulators(const product_group& group) {
  auto loop = mlir::dyn_cast<mlir::scf::ForOp>(group.products.front().op->getParentOp());
  if (!loop || matrix_products(loop).size() != group.products.size()) return std::nullopt;
  if (!std::ranges::all_of(group.products, &staged_product::is_all_fetched)) return std::nullopt;
  llvm::SmallVector<unsigned> carried;
  std::size_t covered = 0;
  for (const auto& [number, start] : llvm::enumerate(loop.getRegionIterArgs())) {
    mlir::Value value = start;
    std::size_t length = 0;
    for (; value.hasOneUse() && uses_matrix_unit(*value.user_begin()) && value.use_begin()->getOperandNumber() == 2;
         ++length) {
      value = value.user_begin()->getResult(0);
    }
    if (length == 0 || !value.hasOneUse() || loop.getYieldedValues()[number] != value) continue;
    carried.push_back(number);
    covered += length;
  }
  return covered == group.products.size() ? std::optional(carried) : std::nullopt;
}

/// Whether two products can be one wider instruction: they share the left operand, and the right ones are adjacent.
inline bool are_side_by_side(staged_product first, staged_product second) {
  const staged_operand& left = first.operands[1];
  const staged_operand& right = second.operands[1];
  const layout part = layout_of(first.op).without(axis::subgroup);
  const bool shares_left =
      first.operands[0].offset == second.operands[0].offset && first.operands[0].tile == second.operands[0].tile;
  const bool is_one_panel = left.tile.contiguous == 0 && left.tile.panel_elements() == left.tile.shape[0];
  return shares_left && is_one_panel && left.tile == right.tile &&
         right.offset == left.offset + (left.tile.lines() * left.tile.panel_bytes) &&
         layout_of(first.op) == layout_of(second.op) && operand_types(first.op) == operand_types(second.op) &&
         part.extent(0) == warp_rows && part.extent(1) == left.tile.lines() && 2 * part.extent(1) <= widest_product &&
         mlir::isa<mlir::BlockArgument>(first.op.getAcc()) && mlir::isa<mlir::BlockArgument>(second.op.getAcc()) &&
         first.op->hasOneUse() && mlir::isa<mlir::scf::YieldOp>(*first.op->user_begin());
}

}  // namespace pantile::detail::nv
