// Gives a program's arguments the strides that its user asked for, before any pass. With "x=Pitch,1":
//
//   %x = pantile.buffer input "x" f16 : memref<?x512xf16, #pantile.axes<M, N>>
//   =>
//   pantile.dimension Pitch = ? {stride}
//   %x = pantile.buffer input "x" f16 : memref<?x512xf16, #pantile.axes<M, N by Pitch, 1>>
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/dialect/program.hpp>

namespace pantile::detail {

/// By its name, or by its position among the arguments.
inline buffer_op strided_argument(program_op program, std::string_view name) {
  std::vector<std::string> known;
  for (auto [position, each] : llvm::enumerate(program.all<buffer_op>())) {
    buffer_op buffer = each;
    if (buffer.role() > buffer_role::output || dimensions_of_tensor(buffer.getType()).empty()) continue;
    if (known.emplace_back(buffer.name()) == name || std::to_string(position) == name) return buffer;
  }
  refuse("'{}' is not a tensor that {} takes; give a position from 0, or choose from {}", name, program.name().str(),
         join(known, ", "));
}

/// A name that no tensor or loop has as a dimension becomes a stride alone.
inline mlir::Attribute stride_attribute(program_op program, std::string_view word) {
  op_builder ops = builder_before(program.all<buffer_op>().front());
  if (const auto number = parse_integer(word); number && *number >= 0 && *number <= largest_extent)
    return ops.getI64IntegerAttr(*number);
  if (!is_identifier(dimension_name(word).view()))
    refuse("'{}' is no stride; give a number of elements from 0 to {}, or the name of an extent", word, largest_extent);
  dimension_op dimension = program.find_dimension(word);
  if (!dimension && program.all<dimension_op>().size() == extents().entries.size())
    refuse("a program has at most {} dimensions", extents().entries.size());
  if (!dimension) dimension = dimension_op::create(ops, {}, {}, {{"name", ops.getStringAttr(word)}});
  if (dimension.size() != dynamic) return ops.getI64IntegerAttr(dimension.size());
  const auto has_it = [&](mlir::Operation* op) {
    auto loop = mlir::dyn_cast<for_op>(op);
    auto kernel = mlir::dyn_cast<kernel_op>(op);
    return llvm::is_contained(loop                       ? names{loop.axis()}
                              : kernel                   ? kernel.parallel()
                              : mlir::isa<buffer_op>(op) ? axes_of(op->getResult(0))
                                                         : names(),
                              dimension.name());
  };
  if (llvm::none_of(ops_in(program), has_it)) dimension->setAttr("stride", ops.getUnitAttr());
  return ops.getStringAttr(word);
}

/// `text` is as "x=1536,1 y=Pitch,1".
inline void apply_strides(program_op program, std::string_view text) {
  for (const std::string_view field : split_fields(text, ';')) {
    const std::size_t equals = std::min(field.find('='), field.size());
    buffer_op buffer = strided_argument(program, trimmed(field.substr(0, equals)));
    const names axes = axes_of(buffer.getType());
    llvm::SmallVector<mlir::Attribute> strides;
    for (const std::string_view word : split(field.substr(equals), "=, \t"))
      strides.push_back(stride_attribute(program, word));
    if (strides.size() != axes.size())
      refuse("{} needs a stride for each of {}, as in x=Pitch,1, and '{}' gives {}", buffer.name().str(),
             llvm::join(axes, ", "), field, strides.size());
    const auto strided =
        axes_attribute::of(program.getContext(), axes, mlir::ArrayAttr::get(program.getContext(), strides));
    buffer->getResult(0).setType(mlir::MemRefType::Builder(buffer.getType()).setMemorySpace(strided));
  }
  llvm::StringSet<> seen;
  const mlir::SymbolTable kernels(program);
  for (launch_op launch : program.all<launch_op>()) {
    const bool is_first = seen.insert(launch.kernel()).second;
    for (auto [parameter, given] :
         llvm::zip(kernels.lookup<kernel_op>(launch.kernel()).parameters(), launch.getOperands())) {
      if (find_axes(parameter.getType()).strides() == find_axes(given.getType()).strides()) continue;
      if (!is_first)
        refuse("{} is launched on tensors with different strides; give it a kernel for each", launch.kernel().str());
      parameter.setType(given.getType());
    }
  }
}

}  // namespace pantile::detail
