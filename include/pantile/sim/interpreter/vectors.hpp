// The vector dialect's ops that move lanes about.
#pragma once

#include <pantile/sim/interpreter/arithmetic.hpp>
#include <pantile/sim/interpreter/windows.hpp>

#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <numeric>

namespace pantile::detail::interpreter {

/// Of a scalar, none.
inline llvm::ArrayRef<std::int64_t> shape_of(mlir::Value value) {
  return has_lanes(value.getType()) ? mlir::cast<mlir::ShapedType>(value.getType()).getShape()
                                    : llvm::ArrayRef<std::int64_t>();
}

/// Each lane of `result` becomes a copy of the lane that `sources` lists for it.
inline void emit_rearrangement(translator& code, mlir::Value result, const std::vector<slot>& sources) {
  slot to = code.slot_of(result);
  for (const slot from : sources) code.emit_move(to++, from);
}

/// The lanes that a loop nest visits, from `first`.
inline std::vector<slot> strided_lanes(slot first, llvm::ArrayRef<std::int64_t> shape,
                                       llvm::ArrayRef<std::int64_t> strides) {
  std::vector<slot> lanes;
  for_each_position(shape, [&](llvm::ArrayRef<std::int64_t> position) {
    lanes.push_back(first + std::inner_product(position.begin(), position.end(), strides.begin(), 0L));
  });
  return lanes;
}

inline std::vector<slot> all_lanes(translator& code, mlir::ValueRange values) {
  std::vector<slot> lanes;
  for (const mlir::Value value : values) {
    for (std::int64_t index = 0; index < code.width_of(value); ++index) lanes.push_back(code.slot_of(value) + index);
  }
  return lanes;
}

/// Where a part starts whose leading indices are `position`.
inline std::int64_t start_of_part(mlir::Operation* op, mlir::Value whole, llvm::ArrayRef<std::int64_t> position) {
  if (llvm::any_of(position, [](std::int64_t index) { return index < 0; }))
    refuse("{}the interpreter models only constant positions in a vector", place_of(op));
  return std::inner_product(position.begin(), position.end(), mlir::computeStrides(shape_of(whole)).begin(), 0L);
}

inline llvm::SmallVector<std::int64_t> integers_in(mlir::ArrayAttr numbers) {
  return llvm::map_to_vector(numbers, [](mlir::Attribute each) { return lane_of(each); });
}

inline std::vector<slot> rearranged_lanes(translator& code, mlir::Operation* op) {
  namespace vector = mlir::vector;
  const mlir::Value source = op->getOperand(0);
  const slot first = code.slot_of(source);
  const auto shape = shape_of(op->getResult(0));
  auto strides = mlir::computeStrides(shape_of(source));
  if (auto transpose = mlir::dyn_cast<vector::TransposeOp>(op))
    return strided_lanes(first, shape, mlir::applyPermutation(strides, transpose.getPermutation()));
  if (mlir::isa<vector::BroadcastOp>(op)) {
    for (auto [stride, size] : llvm::zip(strides, shape_of(source))) stride = size == 1 ? 0 : stride;
    strides.insert(strides.begin(), shape.size() - strides.size(), 0);
    return strided_lanes(first, shape, strides);
  }
  if (auto extract = mlir::dyn_cast<vector::ExtractOp>(op))
    return strided_lanes(first + start_of_part(op, source, extract.getStaticPosition()), shape,
                         mlir::computeStrides(shape));
  if (auto slice = mlir::dyn_cast<vector::ExtractStridedSliceOp>(op))
    return strided_lanes(first + start_of_part(op, source, integers_in(slice.getOffsets())), shape, strides);
  if (mlir::isa<vector::FromElementsOp>(op)) return all_lanes(code, op->getOperands());
  if (auto shuffle = mlir::dyn_cast<vector::ShuffleOp>(op)) {
    const std::vector<slot> both = all_lanes(code, op->getOperands());
    const std::int64_t row = code.width_of(op->getResult(0)) / shape.front();
    std::vector<slot> lanes;
    for (const std::int64_t picked : shuffle.getMask())
      llvm::append_range(lanes, llvm::ArrayRef(both).slice(std::max<std::int64_t>(picked, 0) * row, row));
    return lanes;
  }
  if (mlir::isa<vector::InterleaveOp>(op)) {
    std::vector<slot> lanes;
    for (const auto& [even, odd] : llvm::zip(all_lanes(code, source), all_lanes(code, op->getOperand(1))))
      lanes.insert(lanes.end(), {even, odd});
    return lanes;
  }
  const std::int64_t start =
      start_of_part(op, op->getResult(0), integers_in(mlir::cast<vector::InsertStridedSliceOp>(op).getOffsets()));
  std::vector<slot> lanes = all_lanes(code, op->getOperand(1));
  const auto whole = mlir::computeStrides(shape);
  slot next = first;
  for (const slot each : strided_lanes(start, shape_of(source), llvm::ArrayRef(whole).take_back(strides.size())))
    lanes[each] = next++;
  return lanes;
}

inline void translate_mask(translator& code, mlir::Operation* op) {
  std::vector<slot> bounds = code.slots_of(op->getOperands());
  if (auto constant = mlir::dyn_cast<mlir::vector::ConstantMaskOp>(op)) {
    for (const std::int64_t size : constant.getMaskDimSizes())
      code.initial(bounds.emplace_back(code.reserve(1))) = size;
  }
  code.emit([bounds, held = spread_of(code, op->getResult(0)), to = code.slot_of(op->getResult(0))](agent& self) {
    held.for_each(self, [&](std::size_t number, const coordinates& element) {
      self[to + number] = -1;
      for (std::size_t axis = 0; axis < bounds.size(); ++axis) {
        if (element[axis] >= self[bounds[axis]]) self[to + number] = 0;
      }
    });
    return true;
  });
}

/// `part` takes the place of some lanes of `whole`. Along a chain of these, the lanes are changed in place.
inline void emit_insertion(translator& code, mlir::Operation* op, mlir::Value whole, mlir::Value part,
                           std::int64_t start) {
  mlir::Operation* earlier = whole.getDefiningOp();
  if (earlier != nullptr && earlier->getName() == op->getName() && earlier->getBlock() == op->getBlock() &&
      whole.hasOneUse()) {
    code.alias(op->getResult(0), whole);
  } else {
    code.emit_copies(op->getResults(), whole);
  }
  code.emit_move(code.slot_of(op->getResult(0)) + start, code.slot_of(part), code.width_of(part));
}

inline void translate_step(translator& code, mlir::Operation* op) {
  code.emit([held = spread_of(code, op->getResult(0)), to = code.slot_of(op->getResult(0))](agent& self) {
    held.for_each(self, [&](std::size_t number, const coordinates& element) { self[to + number] = element[0]; });
    return true;
  });
}

inline void add_vectors(handler_table& handlers) {
  for (const char* name :
       {"vector.transpose", "vector.broadcast", "vector.extract", "vector.extract_strided_slice",
        "vector.from_elements", "vector.shuffle", "vector.interleave", "vector.insert_strided_slice"}) {
    handlers.add(name, [](translator& code, mlir::Operation* op) {
      emit_rearrangement(code, op->getResult(0), rearranged_lanes(code, op));
    });
  }
  handlers.add("vector.insert", [](translator& code, mlir::Operation* op) {
    auto insert = mlir::cast<mlir::vector::InsertOp>(op);
    emit_insertion(code, op, insert.getDest(), insert.getValueToStore(),
                   start_of_part(op, insert.getDest(), insert.getStaticPosition()));
  });
  handlers.add("vector.to_elements", [](translator& code, mlir::Operation* op) {
    for (const auto& [result, source] : llvm::zip(op->getResults(), all_lanes(code, op->getOperands())))
      emit_rearrangement(code, result, {source});
  });
  handlers.add("vector.step", translate_step);
  handlers.add("vector.shape_cast", pass_on);
  handlers.add("vector.bitcast", translate_bitcast);
  handlers.add("vector.create_mask", translate_mask);
  handlers.add("vector.constant_mask", translate_mask);
}

}  // namespace pantile::detail::interpreter
