// Decides what alignment the code may assume of each buffer. Copy engines need aligned rows; where an operand's are
// not, or may not be, the runtime pads a copy at launch, and one fast kernel serves every size.
#pragma once

#include <pantile/simt/mma.hpp>

#include <mlir/Dialect/MemRef/IR/MemRef.h>

#include <set>

namespace pantile::detail {

struct alignment_rule {
  int base_bytes = 1;
  int padded_row_bytes = 1;
  /// Whether a tensor of this static shape, with its innermost size in bytes, serves as it is.
  bool (*suits)(std::span<const std::int64_t> shape) = nullptr;
};

inline void align_buffers(simt_pipeline& flow, const alignment_rule& rule) {
  program& contents = flow.contents();
  std::set<int> wanted;
  std::set<int> flattened;
  for (const kernel_context& kernel : flow.kernels()) {
    const auto buffer_of = [&](mlir::Value memory) {
      const std::size_t from_end =
          kernel.function->getRegion(0).getNumArguments() - mlir::cast<mlir::BlockArgument>(memory).getArgNumber();
      return kernel.info.buffers[kernel.info.buffers.size() - from_end];
    };
    for (auto flat : ops_in<mlir::memref::CollapseShapeOp>(kernel.function)) flattened.insert(buffer_of(flat.getSrc()));
    const auto products = matrix_products(kernel.function);
    for (auto product : products) {
      for (const mlir::Value operand : {product.getLhs(), product.getRhs()}) {
        if (auto read = trace_to_load(operand).read) wanted.insert(buffer_of(read.getBase()));
      }
    }
    // A result is not worth two copies for a size that is known to be odd; but a dynamic size is seldom odd.
    for (auto write : ops_in<mlir::vector::TransferWriteOp>(kernel.function)) {
      const bool is_dynamic = mlir::ShapedType::isDynamic(write.getShapedType().getShape().back());
      if (!products.empty() && moves_rows(write) && is_dynamic) wanted.insert(buffer_of(write.getBase()));
    }
  }
  for (auto [number, buffer] : llvm::enumerate(contents.buffers)) {
    buffer.base_alignment = rule.base_bytes;
    // Gathers count their offsets in the dense tensor.
    if (!wanted.contains(static_cast<int>(number)) || flattened.contains(static_cast<int>(number))) continue;
    std::vector<std::int64_t> shape;
    shape.reserve(buffer.dimensions.size());
    for (const int dimension : buffer.dimensions) shape.push_back(contents.extents[dimension].size);
    const bool is_dynamic = shape.back() == dynamic;
    shape.back() *= bytes_of(buffer.type);
    if (is_dynamic || !rule.suits(shape)) buffer.row_alignment = rule.padded_row_bytes;
  }
}

}  // namespace pantile::detail
