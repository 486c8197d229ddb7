// The values of a constant in another order of its axes, with zeros at the ends of its rows.
#pragma once

#include <pantile/dialect/program_ops.hpp>

#include <mlir/IR/AsmState.h>
#include <mlir/IR/BuiltinDialect.h>
#include <mlir/IR/DialectResourceBlobManager.h>

namespace pantile::detail {

/// What a dimension is called once it is padded.
inline std::string padded_name(llvm::StringRef axis) { return axis.str() + "_pad"; }

/// Null unless the IR holds one value for each element.
inline mlir::AsmResourceBlob* blob_of(buffer_op buffer) {
  mlir::AsmResourceBlob* blob = buffer.values() ? buffer.values().getRawHandle().getBlob() : nullptr;
  const mlir::MemRefType type = buffer.getType();
  const bool is_whole = blob != nullptr && type.hasStaticShape() &&
                        std::ssize(blob->getData()) == type.getNumElements() * bytes_of(buffer.element_type());
  return is_whole ? blob : nullptr;
}

/// The axis `inner` becomes the last, and has `width` elements. A context holds each such packing once.
inline mlir::DenseResourceElementsAttr packed_values(buffer_op buffer, std::size_t inner, std::int64_t width) {
  llvm::SmallVector<std::int64_t> shape(buffer.getType().getShape());
  const std::int64_t length = shape[inner];
  const std::int64_t rows = mlir::ShapedType::getNumElements(llvm::ArrayRef(shape).drop_front(inner + 1));
  shape.erase(shape.begin() + inner);
  shape.push_back(width);
  const auto type = mlir::RankedTensorType::get(shape, buffer.getType().getElementType());
  const std::string key =
      fmt::format("{}_packed_{}_{}_{}", buffer.values().getRawHandle().getKey().str(), length, rows, width);
  auto* dialect = buffer.getContext()->getLoadedDialect<mlir::BuiltinDialect>();
  auto& known = mlir::DenseResourceElementsHandle::getManagerInterface(buffer.getContext()).getBlobManager();
  if (auto* entry = known.lookup(key)) return mlir::DenseResourceElementsAttr::get(type, {entry, dialect});

  const int bytes = bytes_of(buffer.element_type());
  mlir::AsmResourceBlob packed = mlir::HeapAsmResourceBlob::allocate(type.getNumElements() * bytes, bytes);
  std::ranges::fill(packed.getMutableData(), 0);
  const llvm::ArrayRef<char> source = blob_of(buffer)->getData();
  // Strips keep the lines that are read in the cache until each has been used up.
  constexpr std::int64_t strip = 64;
  for (std::int64_t matrix = 0; matrix * rows * width < type.getNumElements(); ++matrix) {
    const char* from = source.data() + (matrix * length * rows * bytes);
    char* to = packed.getMutableData().data() + (matrix * rows * width * bytes);
    for (std::int64_t first = 0; first < length; first += strip) {
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = first; column < std::min(first + strip, length); ++column)
          std::copy_n(from + (((column * rows) + row) * bytes), bytes, to + (((row * width) + column) * bytes));
      }
    }
  }
  return mlir::DenseResourceElementsAttr::get(type, key, std::move(packed));
}

}  // namespace pantile::detail
