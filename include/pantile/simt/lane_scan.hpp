// Running sums across a subgroup's lanes and registers.
#pragma once

#include <pantile/simt/lane_reduction.hpp>

namespace pantile::detail {

/// It takes the digits of the scanned dimension from the finest on. Each joins some runs of neighbours into one. Every
/// element knows the `total` of its run, and adds to its `prefix` those of the runs before it.
inline void lower_scan(lane_program& code, scan_op scan) {
  op_builder& ops = code.ops;
  fragment& source = code.of(scan.source());
  const auto add = [&](mlir::Value one, mlir::Value other) {
    return mlir::vector::makeArithReduction(ops, ops.getLoc(), mlir::vector::CombiningKind::ADD, one, other);
  };
  std::vector<mlir::Value> prefixes(source.size());
  for (auto [slot, prefix] : llvm::enumerate(prefixes)) prefix = source.element(static_cast<int>(slot));
  std::vector<mlir::Value> totals = prefixes;

  const auto join_lanes = [&](int bit) {
    const scalar is_later = (code.lane & bit).equals(bit);
    llvm::DenseMap<mlir::Value, std::pair<mlir::Value, mlir::Value>> exchanged;
    for (auto [prefix, total] : llvm::zip(prefixes, totals)) {
      auto& [other, both] = exchanged[total];
      if (!other) both = add(total, other = exchange(code, total, bit));
      prefix = is_later.choose(add(other, prefix), prefix);
      total = both;
    }
  };
  // `weight` is how far apart the digit's positions are among the registers.
  const auto join_slots = [&](int weight, int size) {
    std::map<std::pair<const void*, const void*>, mlir::Value> known;
    for (int first = 0; first < source.size(); ++first) {
      if (first / weight % size != 0) continue;
      mlir::Value running = totals[first];
      for (int slot = first + weight; slot < first + (weight * size); slot += weight) {
        prefixes[slot] = add(running, prefixes[slot]);
        mlir::Value& sum = known[{running.getAsOpaquePointer(), totals[slot].getAsOpaquePointer()}];
        running = sum = sum ? sum : add(running, totals[slot]);
      }
      for (int slot = first; slot < first + (weight * size); slot += weight) totals[slot] = running;
    }
  };

  std::map<int, std::pair<digit, int>> by_stride;
  std::map<axis, int> weights;
  for (const digit& each : source.arrangement().digits()) {
    int& weight = weights.try_emplace(each.along, 1).first->second;
    if (each.dimension == scan.dimension() && each.size > 1) by_stride[each.stride] = {each, weight};
    weight *= each.size;
  }
  for (const auto& [each, weight] : llvm::make_second_range(by_stride)) {
    if (each.along == axis::subgroup) fail("a scan runs across subgroups");
    if (each.along == axis::slot) join_slots(weight, each.size);
    for (int bit = weight; each.along == axis::lane && bit < weight * each.size; bit *= 2) join_lanes(bit);
  }
  fragment& result = code.define(scan.value());
  for (const auto& [slot, prefix] : llvm::enumerate(prefixes)) result.set_piece(static_cast<int>(slot), prefix);
}

}  // namespace pantile::detail
