// Which right operands of a matmul are worth packing once, when a package is loaded. This serves the kernel IR and the
// tile IR alike.
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/targets/cpu/hardware.hpp>

#include <llvm/ADT/SetVector.h>

namespace pantile::detail::cpu {

/// Whether every launch gives a constant for one of a kernel's parameters.
inline bool is_constant_parameter(kernel_op kernel, mlir::Value parameter) {
  return llvm::all_of(program_of(kernel).all<launch_op>(), [&](launch_op launch) {
    return launch.kernel() != kernel.name() ||
           launch->getOperand(kernel.position_of(parameter)).getDefiningOp<buffer_op>().role() == buffer_role::constant;
  });
}

/// Whether the right operand comes from constants and from its own two positions alone. Weights that are narrower than
/// the instruction takes them do not count: widening those in registers moves fewer bytes.
inline bool has_constant_right(mma_op matmul, const multiplier& unit) {
  const mma_roles roles = matmul.roles();
  auto kernel = matmul->getParentOfType<kernel_op>();
  if (extent_of(matmul, roles.columns) == dynamic || extent_of(matmul, roles.depth) == dynamic) return false;
  llvm::SetVector<mlir::Value> parts;
  parts.insert(matmul->getOperand(roles.is_swapped ? 0 : 1));
  bool has_matrix = false;
  for (std::size_t next = 0; next < parts.size(); ++next) {
    const mlir::Value part = parts[next];
    mlir::Operation* op = part.getDefiningOp();
    if (op == nullptr) {
      if (part == loop_along(matmul, roles.columns).index || part == loop_along(matmul, roles.depth).index) continue;
      if (!llvm::is_contained(kernel.parameters(), part) || !is_constant_parameter(kernel, part)) return false;
      continue;
    }
    if (auto extent = mlir::dyn_cast<extent_op>(op); extent && extent_of(op, extent.axis()) == dynamic) return false;
    if (mlir::isa<for_op, mma_op, reduce_op, scan_op>(op)) return false;
    if (mlir::isa<load_op, read_op, gather_op>(op) && llvm::is_contained(axes_of(part), roles.columns) &&
        llvm::is_contained(axes_of(part), roles.depth)) {
      if (element_bytes(part) * unit.group < 4 || op->hasAttr("repeat")) return false;
      has_matrix = true;
    }
    parts.insert_range(op->getOperands());
  }
  return has_matrix;
}

}  // namespace pantile::detail::cpu
