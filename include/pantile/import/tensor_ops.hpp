// The operations that give one tensor and are not a loop nest: constants, views, padding, packing and softmax.
#pragma once

#include <pantile/import/structured.hpp>

#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

namespace pantile::detail::importer {

class tensor_reader {
 public:
  explicit tensor_reader(value_table& values) : values_(values), all_(values.all) {}

  view translate(mlir::Operation* op) {
    namespace tensor = mlir::tensor;
    const mlir::Type type = op->getResult(0).getType();
    const llvm::StringRef name = op->getName().getStringRef();
    if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op)) return constant_of(constant.getValue(), type);
    if (mlir::isa<tensor::EmptyOp>(op)) return values_.undefined(type, op->getOperands());
    if (mlir::isa<tensor::CastOp>(op) || name == "bufferization.to_tensor") return values_[op->getOperand(0)];
    if (name == "bufferization.materialize_in_destination") return values_[op->getOperand(0)];
    if (auto splat = mlir::dyn_cast<tensor::SplatOp>(op))
      return filled(all_, values_.shape(type, splat.getDynamicSizes()), values_[splat.getInput()].value);
    if (mlir::isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(op))
      return reshaped(all_, values_[op->getOperand(0)], new_shape(op));
    if (auto slice = mlir::dyn_cast<tensor::ExtractSliceOp>(op))
      return without(sliced(all_, values_[slice.getSource()], window_of(slice)), slice.getDroppedDims());
    if (mlir::isa<tensor::InsertSliceOp>(op) && is_empty(op->getOperand(0))) return values_[op->getOperand(1)];
    if (auto slice = mlir::dyn_cast<tensor::InsertSliceOp>(op))
      return inserted(all_, values_[slice.getSource()], values_[slice.getDest()], window_of(slice));
    if (auto insert = mlir::dyn_cast<tensor::InsertOp>(op))
      return with_element(insert.getScalar(), insert.getDest(), insert.getIndices());
    if (auto pad = mlir::dyn_cast<tensor::PadOp>(op)) return padded(pad);
    if (auto concatenation = mlir::dyn_cast<tensor::ConcatOp>(op))
      return joined(op->getOperands(), concatenation.getDim());
    if (mlir::isa<tensor::FromElementsOp>(op))
      return reshaped(all_, joined(op->getOperands(), 0), values_.shape(type, {}));
    if (mlir::isa<tensor::GenerateOp>(op)) {
      const variables axes = all_.add_axes(values_.shape(type, op->getOperands()));
      return all_.define(axes, generated(op, axes));
    }
    if (auto pack = mlir::dyn_cast<mlir::linalg::PackOp>(op)) return packed(pack);
    if (auto unpack = mlir::dyn_cast<mlir::linalg::UnPackOp>(op)) return unpacked(unpack);
    if (auto softmax = mlir::dyn_cast<mlir::linalg::SoftmaxOp>(op)) return normalised(softmax);
    return elementwise(op);
  }

  view constant_of(mlir::Attribute value, mlir::Type type) {
    if (!constants_.contains(value)) constants_[value] = constant_view(all_, value, type);
    return constants_.at(value);
  }

  window window_of(mlir::OffsetSizeAndStrideOpInterface op) {
    window part;
    for (const mlir::OpFoldResult each : op.getMixedOffsets()) part.offsets.push_back(values_.integer(each));
    for (const mlir::OpFoldResult each : op.getMixedSizes()) part.sizes.push_back(values_.extent(each));
    for (const mlir::OpFoldResult each : op.getMixedStrides()) part.strides.push_back(values_.integer(each));
    return part;
  }

  view with_element(mlir::Value element, mlir::Value whole, mlir::ValueRange indices) {
    window part{{}, std::vector<size>(indices.size()), std::vector<std::int64_t>(indices.size(), 1)};
    for (const mlir::Value each : indices) part.offsets.push_back(values_.integer(each));
    return inserted(all_, values_[element], values_[whole], part);
  }

  static view without(view source, const llvm::SmallBitVector& dropped) {
    for (int axis = dropped.find_last(); axis >= 0; axis = dropped.find_prev(axis))
      source.axes.erase(source.axes.begin() + axis);
    return source;
  }

  /// Of a collapse, an expansion or a reshape, on tensors or on memrefs.
  std::vector<size> new_shape(mlir::Operation* op) {
    const mlir::Type type = op->getResult(0).getType();
    const variables old = values_[op->getOperand(0)].axes;
    const llvm::ArrayRef<std::int64_t> lengths = dimensions_of(all_.where, type);
    const auto groups = op->getAttrOfType<mlir::ArrayAttr>("reassociation");
    const auto given = op->getAttrOfType<mlir::DenseI64ArrayAttr>("static_output_shape");
    if (llvm::none_of(lengths, mlir::ShapedType::isDynamic)) return values_.shape(type, {});
    if (given) {
      return values_.shape(mlir::RankedTensorType::get(given.asArrayRef(), mlir::getElementTypeOrSelf(type)),
                           op->getOperands().drop_front());
    }
    std::vector<size> shape;
    for (std::int64_t axis = 0; axis < std::ssize(lengths); ++axis) {
      if (!groups) {
        shape.push_back(values_.extent_in(all_.element_at(values_[op->getOperand(1)], index_list{{.constant = axis}})));
        continue;
      }
      variables members;
      for (const auto member : mlir::cast<mlir::ArrayAttr>(groups[axis]).getAsRange<mlir::IntegerAttr>())
        members.push_back(old.at(member.getInt()));
      members = all_.without_units(members);
      shape.push_back(members.empty() ? size{1} : all_.merged_size(members));
    }
    return shape;
  }

  view normalised(mlir::linalg::SoftmaxOp op) {
    const view source = values_[op.getInput()];
    const element type = element_for(all_.where, op.getInput().getType());
    if (!is_floating(type)) refuse_at(all_.where, "linalg.softmax needs floating-point elements");
    if (is_wide(mlir::getElementTypeOrSelf(op.getInput()))) narrow_f64(all_);
    const variables axes = all_.add_axes(all_.shape_of(source.axes));
    const auto over_row = [&](operation combiner, scalar term, double start) {
      const variable along = axes.at(op.getDimension());
      const variable loop = all_.add_variable(all_.extent(along));
      const formula each = all_.substitute(term.value(), {{along, all_.at(loop)}});
      const formula first = all_.constant(element::f32, start);
      return scalar(all_, reduction_builder(all_, axes, {loop}).combined(combiner, each, first, element::f32).value);
    };
    const scalar x(all_, all_.element_at(source, all_.at(axes)));
    const scalar power = functions::exp(x - over_row(operation::maximum, x, -infinity));
    // A division costs many multiplications, so each row has only one.
    const scalar share(all_, all_.define(axes, (1 / over_row(operation::add, power, 0)).value()).value);
    return all_.define(axes, all_.typed((power * share).value(), type));
  }

 private:
  /// An operation on scalars, or the same on whole tensors.
  view elementwise(mlir::Operation* op) {
    if (op->getNumResults() != 1) refuse_operation(all_.where, op);
    variables axes;
    if (mlir::isa<mlir::ShapedType>(op->getResult(0).getType())) {
      const bool is_cast = mlir::isa<mlir::UnrealizedConversionCastOp>(op);
      if (op->getNumOperands() == 0 || (!op->hasTrait<mlir::OpTrait::Elementwise>() && !is_cast))
        refuse_operation(all_.where, op);
      axes = all_.add_axes(all_.shape_of(values_[op->getOperands().back()].axes));
    } else if (!op->isRegistered() || op->getNumRegions() != 0) {
      refuse_operation(all_.where, op);
    }
    return define_elementwise(all_, axes, scalar_value(values_, op, [&](mlir::Value operand) {
                                const view source = values_[operand];
                                if (source.axes.empty()) return source.value;
                                values_.unify(source, {axes});
                                return all_.element_at(source, all_.at(axes));
                              }));
  }

  /// What a region that takes indices yields.
  formula generated(mlir::Operation* op, const variables& axes) {
    return body_reader(values_, op->getRegion(0).front(), axes, {},
                       [&](unsigned axis) { return all_.position(all_.at(axes.at(axis))); })
        .yielded(0);
  }

  view padded(mlir::tensor::PadOp op) {
    if (is_empty(op.getSource()) && op.getResultType().hasStaticShape()) {
      const variables axes = all_.add_axes(values_.shape(op.getResultType(), {}));
      return all_.define(axes, generated(op, axes));
    }
    const view source = values_[op.getSource()];
    variables axes;
    index_list indices;
    for (const auto [axis, low, high] : llvm::zip(source.axes, op.getMixedLowPad(), op.getMixedHighPad())) {
      const std::int64_t added = values_.integer(low) + values_.integer(high);
      axes.push_back(all_.add_variable(all_.derived(all_.extent(axis), 1, added)));
      indices.push_back(all_.sum(all_.at(axes.back()), -1, {.constant = values_.integer(low)}));
    }
    return all_.define(axes, element_or(all_, source, indices, generated(op, axes)));
  }

  /// A scalar counts as a list of one.
  view joined(mlir::ValueRange operands, std::size_t along) {
    std::vector<view> parts;
    std::int64_t length = 0;
    for (const mlir::Value operand : operands) {
      if (is_empty(operand)) continue;
      parts.push_back(values_[operand]);
      if (parts.back().axes.empty()) parts.back().axes = all_.add_axes({{1}});
      const size extent = all_.extent(parts.back().axes[along]);
      if (!extent.is_static()) all_.refuse_dynamic("this concatenates along a dynamic dimension");
      length += extent.value;
    }
    if (parts.empty()) (void)all_.checked_size(0);
    variables axes = all_.add_axes(all_.shape_of(parts.front().axes));
    axes[along] = all_.add_variable(all_.checked_size(length));
    view result{axes};
    std::int64_t start = 0;
    for (const view& part : parts) {
      for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        if (axis != along) all_.unify(all_.extent(axes[axis]), all_.extent(part.axes[axis]));
      }
      index_list indices = all_.at(axes);
      indices[along].constant = -start;
      result = all_.define(axes,
                           start == 0 ? all_.element_at(part, indices) : element_or(all_, part, indices, result.value));
      start += all_.extent(part.axes[along]).value;
    }
    return result;
  }

  /// For each dimension of the plain tensor, its axes in the packed one: the outer, and perhaps an inner.
  static std::vector<variables> packing_of(auto op, const variables& axes) {
    const std::size_t rank = axes.size() - op.getInnerDimsPos().size();
    std::vector<variables> groups(rank);
    for (std::size_t axis = 0; axis < rank; ++axis)
      groups[op.getOuterDimsPerm().empty() ? axis : op.getOuterDimsPerm()[axis]] = {axes[axis]};
    for (const auto [number, axis] : llvm::enumerate(op.getInnerDimsPos())) groups[axis].push_back(axes[rank + number]);
    return groups;
  }

  view packed(mlir::linalg::PackOp op) {
    const variables axes = all_.add_axes(all_.shape_of(values_[op.getDest()].axes));
    const view source = values_[op.getSource()];
    index_list indices;
    for (const auto [group, axis] : llvm::zip(packing_of(op, axes), source.axes)) {
      if (group.size() == 1) all_.unify(all_.extent(group[0]), all_.extent(axis));
      if (group.size() > 1 && !all_.extent(group[1]).is_static()) all_.refuse_dynamic("this packs by a dynamic tile");
      indices.push_back(all_.flattened(group));
    }
    if (!op.getPaddingValue()) return {axes, all_.element_at(source, indices)};
    return all_.define(axes, element_or(all_, source, indices, values_[op.getPaddingValue()].value));
  }

  view unpacked(mlir::linalg::UnPackOp op) {
    const view source = values_[op.getSource()];
    view ordered{{}, source.value};
    std::vector<size> shape;
    for (const variables& group : packing_of(op, source.axes)) {
      llvm::append_range(ordered.axes, group);
      shape.push_back(all_.merged_size(group));
    }
    const window part{std::vector<std::int64_t>(shape.size(), 0), all_.shape_of(values_[op.getDest()].axes),
                      std::vector<std::int64_t>(shape.size(), 1)};
    return sliced(all_, reshaped(all_, ordered, shape), part);
  }

  value_table& values_;
  graph& all_;
  llvm::DenseMap<mlir::Attribute, view> constants_;
};

}  // namespace pantile::detail::importer
