// align-buffers decides what alignment the code may assume of each buffer. Copy engines need aligned rows. Where an
// operand's are not, or may not be, the runtime pads a copy at launch, and one fast kernel serves every size.
//
//   %x = pantile.buffer input "x" f16 : memref<100x70xf16, #M_K>
//   =>
//   %x = pantile.buffer input "x" f16 {placement = {base_alignment = 64, row_alignment = 16}} : ...
#pragma once

#include <pantile/simt/mma.hpp>
#include <pantile/transforms/alike_tensors.hpp>

namespace pantile::detail {

struct alignment_rule {
  int base_bytes = 1;
  int padded_row_bytes = 1;
  /// Whether a tensor of this static shape, with its innermost size in bytes, serves as it is.
  bool (*suits)(std::span<const std::int64_t> shape) = nullptr;
  bool copies_all_operands = false;  ///< The engine also serves plain multiply-adds.
  int least_pitch = 0;
};

inline void pad_rows(buffer_op buffer, const alignment_rule& rule, placement& needs) {
  std::vector<std::int64_t> shape = buffer.getType().getShape();
  std::ranges::replace(shape, mlir::ShapedType::kDynamic, dynamic);
  const bool is_dynamic = shape.back() == dynamic;
  shape.back() *= bytes_of(buffer.element_type());
  if (!is_dynamic && rule.suits(shape)) return;
  // In a batch, each matrix must start as aligned as the first.
  needs.row_alignment = shape.size() > 2 ? rule.base_bytes : rule.padded_row_bytes;
  needs.least_pitch = rule.least_pitch > needs.row_alignment ? rule.least_pitch : 0;
}

inline void align_buffers(program_op program, const alignment_rule& rule) {
  llvm::EquivalenceClasses<mlir::Value> alike = alike_tensors(program);
  const auto leader_of = [&](mlir::Value tensor) { return alike.getOrInsertLeaderValue(tensor); };
  llvm::DenseSet<mlir::Value> wanted;
  llvm::DenseSet<mlir::Value> dense;
  for (const kernel_op kernel : program.kernels()) {
    const auto products = matrix_products(kernel);
    for (auto product : rule.copies_all_operands ? ops_in<mma_op>(kernel) : products) {
      for (const mlir::Value operand : {product.getLhs(), product.getRhs()}) {
        if (auto read = trace_to_load(operand).read) wanted.insert(leader_of(read.transfer().tensor()));
      }
    }
    for (mlir::Operation* op : ops_in(kernel)) {
      // Gathers count their offsets in the dense tensor.
      if (mlir::isa<gather_op, scatter_op>(op)) dense.insert(leader_of(op->getOperand(0)));
      // A result is not worth two copies for a size that is known to be odd; but a dynamic size is seldom odd.
      const transfer_view write = mlir::isa<write_op>(op) && !products.empty() ? op : nullptr;
      if (write && write.moves_rows() && mlir::ShapedType::isDynamic(write.tensor_type().getShape().back()))
        wanted.insert(leader_of(write.tensor()));
    }
  }
  for (buffer_op buffer : program.all<buffer_op>()) {
    // A strided tensor is never copied. The guards of a kernel's variants say what each counts on.
    if (!strides_of(buffer).empty()) continue;
    auto needs = read_record<placement>(buffer, "placement");
    needs.base_alignment = rule.base_bytes;
    if (wanted.contains(leader_of(buffer)) && !dense.contains(leader_of(buffer))) pad_rows(buffer, rule, needs);
    write_record(buffer, "placement", needs);
  }
}

}  // namespace pantile::detail
