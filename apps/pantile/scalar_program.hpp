// The values of a bufferized function, as enclosures, and the ops that work on one element or on a buffer's shape.
#pragma once

#include <pantile/check/bounds/scalar_ops.hpp>

#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/IR/DialectResourceBlobManager.h>

#include <unordered_map>

namespace apps {

namespace bounds = pantile::detail::bounds;
using bounds::enclosure;
using index_list = llvm::SmallVector<std::int64_t, 6>;

/// A memref. Its offset and its strides count elements.
struct strided_view {
  std::shared_ptr<std::vector<enclosure>> storage;
  std::int64_t offset = 0;
  index_list sizes;
  index_list strides;

  static strided_view dense(llvm::ArrayRef<std::int64_t> shape, const enclosure& filling) {
    constexpr double most_elements = 1 << 25;
    const double count = std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
    if (count > most_elements) pantile::detail::refuse("a tensor of {:.1e} elements is too large for it", count);
    return {std::make_shared<std::vector<enclosure>>(static_cast<std::size_t>(count), filling), 0, index_list(shape),
            index_list(mlir::computeStrides(shape))};
  }

  /// `index_of` gives the index along each dimension.
  template <class IndexOf>
  [[nodiscard]] enclosure& at(const IndexOf& index_of) const {
    std::int64_t position = offset;
    for (std::size_t dimension = 0; dimension < sizes.size(); ++dimension) {
      const std::int64_t index = index_of(dimension);
      if (index < 0 || index >= sizes[dimension]) pantile::detail::refuse("the function reads outside a tensor");
      position += index * strides[dimension];
    }
    return storage->at(position);
  }
};

/// Gives each SSA value a place, and turns ops into steps that work on those places.
class scalar_program {
 public:
  using step = std::function<void()>;

  /// The induction variables of the linalg op that is being evaluated.
  index_list point;
  /// Of the coarsest float that is computed.
  double roundoff = 0;
  bool fast_math = false;
  /// Whether a sum is still to come, which may take a product in without rounding it.
  bool precedes_sum = false;
  /// Whether the function has an exponential to come, or behind it. Around one, it may be compiled as attention, which
  /// ignores an infinity under a mask and may make NaN of one among the values.
  bool precedes_exponential = false;
  bool follows_exponential = false;

  enclosure& scalar(mlir::Value value) { return scalars_[value.getAsOpaquePointer()]; }
  strided_view& view(mlir::Value value) { return views_[value.getAsOpaquePointer()]; }

  /// Refuses an op that is not modelled.
  step translate(mlir::Operation* op) {
    if (op->getName().getDialectNamespace() == "memref") return translate_memref(op);
    if (auto index = mlir::dyn_cast<mlir::linalg::IndexOp>(op)) {
      return [this, &to = scalar(index), loop = index.getDim()] {
        to = bounds::exactly(static_cast<double>(point[loop]));
      };
    }
    if (auto assertion = mlir::dyn_cast<mlir::cf::AssertOp>(op)) {
      return [&holds = scalar(assertion.getArg()), text = assertion.getMsg().str()] {
        if (holds.value == 0) pantile::detail::refuse("an assertion fails: {}", text);
      };
    }
    if (auto constant = mlir::dyn_cast<mlir::arith::ConstantOp>(op);
        constant && constant.getType().isIntOrIndexOrFloat())
      return [&to = scalar(constant), number = enclosure_of(constant.getValue())] { to = number; };
    const bounds::scalar_function function =
        bounds::scalar_function_of(op, fast_math || (precedes_sum && mlir::isa<mlir::arith::MulFOp>(op)));
    if (!function || !op->getResult(0).getType().isIntOrIndexOrFloat()) refuse_op(op);
    roundoff = std::max(roundoff, bounds::scalar_type(op->getResult(0).getType()).roundoff());
    const auto operand = [&](unsigned number) {
      return &scalar(op->getOperand(std::min(number, op->getNumOperands() - 1)));
    };
    if (mlir::isa<mlir::arith::AddFOp>(op) && precedes_exponential && precedes_sum) {
      return [function, &to = scalar(op->getResult(0)), x = operand(0), mask = operand(1)] {
        to = function(*x, *mask, *mask);
        if (mask->high == -bounds::infinity && mask->has_numbers()) to.include(-bounds::infinity);
      };
    }
    return [function, &to = scalar(op->getResult(0)), x = operand(0), y = operand(1), z = operand(2)] {
      to = function(*x, *y, *z);
    };
  }

 private:
  [[noreturn]] static void refuse_op(mlir::Operation* op) {
    pantile::detail::refuse("it does not model {}", op->getName().getStringRef().str());
  }

  static enclosure enclosure_of(const llvm::APFloat& number) { return bounds::exactly(number.convertToDouble()); }
  static enclosure enclosure_of(const llvm::APInt& number) {
    const double value = number.signedRoundToDouble();
    const bool is_exact =
        number.getSignificantBits() - number.countr_zero() <= 53 || number.isZero() || number.isMaxSignedValue();
    return is_exact ? bounds::exactly(value) : bounds::any_integer(64, value);
  }
  static enclosure enclosure_of(mlir::Attribute number) {
    const auto real = mlir::dyn_cast<mlir::FloatAttr>(number);
    return real ? enclosure_of(real.getValue()) : enclosure_of(mlir::cast<mlir::IntegerAttr>(number).getValue());
  }

  static std::int64_t index_in(const enclosure& number) {
    if (number.low != number.high) pantile::detail::refuse("an index depends on how a float is rounded");
    return static_cast<std::int64_t>(std::clamp(number.value, -0x1p62, 0x1p62));
  }

  index_list numbers(llvm::ArrayRef<mlir::OpFoldResult> given) {
    return llvm::map_to_vector<6>(given, [&](mlir::OpFoldResult each) {
      const auto value = mlir::dyn_cast<mlir::Value>(each);
      return index_in(value ? scalar(value) : enclosure_of(mlir::cast<mlir::Attribute>(each)));
    });
  }

  static strided_view contents_of(mlir::memref::GetGlobalOp use) {
    auto global = mlir::SymbolTable::lookupNearestSymbolFrom<mlir::memref::GlobalOp>(use, use.getNameAttr());
    const mlir::Attribute given = global.getInitialValueAttr();
    auto values = mlir::dyn_cast_or_null<mlir::DenseElementsAttr>(given);
    if (auto resource = mlir::dyn_cast_or_null<mlir::DenseResourceElementsAttr>(given)) {
      if (bool is_splat = false;
          mlir::DenseElementsAttr::isValidRawBuffer(resource.getType(), resource.getData(), is_splat))
        values = mlir::DenseElementsAttr::getFromRawBuffer(resource.getType(), resource.getData());
    }
    if (!values) refuse_op(use);
    strided_view result = strided_view::dense(use.getType().getShape(), {});
    const auto convert = [](const auto& each) { return enclosure_of(each); };
    if (mlir::isa<mlir::FloatType>(values.getElementType())) {
      llvm::transform(values.getValues<llvm::APFloat>(), result.storage->begin(), convert);
    } else {
      llvm::transform(values.getValues<llvm::APInt>(), result.storage->begin(), convert);
    }
    return result;
  }

  step translate_memref(mlir::Operation* op) {
    namespace memref = mlir::memref;
    if (!mlir::isa<memref::LoadOp, memref::StoreOp>(op)) return [this, op] { evaluate_view(op); };
    const bool is_store = op->getNumResults() == 0;
    const mlir::ValueRange place = op->getOperands().drop_front(is_store ? 1 : 0);
    return [is_store, &data = scalar(is_store ? op->getOperand(0) : op->getResult(0)), &buffer = view(place.front()),
            indices = llvm::map_to_vector(place.drop_front(), [&](mlir::Value each) { return &scalar(each); })] {
      enclosure& element = buffer.at([&](std::size_t dimension) { return index_in(*indices[dimension]); });
      (is_store ? element : data) = is_store ? data : element;
    };
  }

  void evaluate_view(mlir::Operation* op) {
    namespace memref = mlir::memref;
    const auto set = [&](mlir::Value to, std::int64_t number) {
      scalar(to) = bounds::exactly(static_cast<double>(number));
    };
    if (mlir::isa<memref::AllocOp, memref::AllocaOp>(op)) {
      const auto type = mlir::cast<mlir::MemRefType>(op->getResult(0).getType());
      view(op->getResult(0)) =
          strided_view::dense(numbers(mlir::getMixedValues(type.getShape(), op->getOperands(), op->getContext())),
                              bounds::scalar_type(type).unknown());
    } else if (auto global = mlir::dyn_cast<memref::GetGlobalOp>(op)) {
      view(global) = contents_of(global);
    } else if (mlir::isa<memref::CastOp, memref::MemorySpaceCastOp, memref::AssumeAlignmentOp>(op)) {
      view(op->getResult(0)) = view(op->getOperand(0));
    } else if (auto cast = mlir::dyn_cast<memref::ReinterpretCastOp>(op)) {
      view(cast) = {view(cast.getSource()).storage, numbers(cast.getMixedOffsets()).front(),
                    numbers(cast.getMixedSizes()), numbers(cast.getMixedStrides())};
    } else if (auto reshape = mlir::dyn_cast<memref::ReshapeOp>(op)) {
      strided_view& result = view(reshape) = view(reshape.getSource());
      const strided_view& shape = view(reshape.getShape());
      result.sizes.resize(shape.sizes.front());
      for (std::int64_t axis = 0; axis < shape.sizes.front(); ++axis)
        result.sizes[axis] = index_in(shape.at([&](std::size_t /*dimension*/) { return axis; }));
      result.strides = index_list(mlir::computeStrides(result.sizes));
    } else if (auto parts = mlir::dyn_cast<memref::ExtractStridedMetadataOp>(op)) {
      const strided_view& source = view(parts.getSource());
      view(parts.getBaseBuffer()) = {source.storage};
      set(parts.getOffset(), source.offset);
      for (const auto& [to, size] : llvm::zip(parts.getSizes(), source.sizes)) set(to, size);
      for (const auto& [to, stride] : llvm::zip(parts.getStrides(), source.strides)) set(to, stride);
    } else if (auto dim = mlir::dyn_cast<memref::DimOp>(op)) {
      set(dim, view(dim.getSource()).sizes[index_in(scalar(dim.getIndex()))]);
    } else if (!mlir::isa<memref::DeallocOp>(op)) {
      refuse_op(op);
    }
  }

  // Steps keep references into these.
  std::unordered_map<const void*, enclosure> scalars_;
  std::unordered_map<const void*, strided_view> views_;
};

}  // namespace apps
