// A core has 16 KiB for its program, so a long expansion stands once, in a private function that cores call. We call
// such a function a *routine*. It is named after the op that it computes, as @mulf_16xf32.
#pragma once

#include <pantile/dialect/ir.hpp>
#include <pantile/targets/aie/legal_ops.hpp>

namespace pantile::detail::aie {

inline std::string routine_name(mlir::Operation* op) {
  std::string types;
  llvm::raw_string_ostream out(types);
  const mlir::Type operand = op->getOperand(0).getType();
  const mlir::Type result = op->getResult(0).getType();
  if (const auto vector = mlir::dyn_cast<mlir::VectorType>(operand)) out << vector.getNumElements() << 'x';
  out << mlir::getElementTypeOrSelf(operand);
  if (result != operand) out << "_to_" << mlir::getElementTypeOrSelf(result);
  return fmt::format("{}_{}", op->getName().stripDialect().str(), types);
}

/// Null if the callee is not declared.
inline mlir::func::FuncOp callee_of(mlir::func::CallOp call) {
  return mlir::SymbolTable::lookupNearestSymbolFrom<mlir::func::FuncOp>(call, call.getCalleeAttr());
}

/// Every function that code may come to call, once each.
inline llvm::SetVector<mlir::Operation*> functions_called_by(mlir::Operation* code) {
  llvm::SetVector<mlir::Operation*> found;
  for (std::size_t next = 0; next <= found.size(); ++next) {
    (next == 0 ? code : found[next - 1])->walk([&](mlir::func::CallOp call) {
      if (const mlir::func::FuncOp callee = callee_of(call)) found.insert(callee);
    });
  }
  return found;
}

/// Those at the top of a module. A device has its own copies.
inline void erase_unused_routines(mlir::ModuleOp module) {
  llvm::SetVector<mlir::Operation*> used;
  for (mlir::func::FuncOp function : module.getOps<mlir::func::FuncOp>()) {
    if (function.isPublic()) used.insert_range(functions_called_by(function));
  }
  for (mlir::func::FuncOp function : llvm::make_early_inc_range(module.getOps<mlir::func::FuncOp>())) {
    if (!function.isPublic() && !used.contains(function)) function.erase();
  }
}

/// A routine that holds a copy of an elementwise op, before the function that the op is in.
inline mlir::func::FuncOp outline(mlir::Operation* op) {
  op_builder ops = builder_before(op->getParentOfType<mlir::func::FuncOp>());
  ops.setLoc(op->getLoc());
  auto routine = mlir::func::FuncOp::create(ops, routine_name(op),
                                            ops.getFunctionType(op->getOperandTypes(), op->getResultTypes()));
  routine.setPrivate();
  ops.setInsertionPointToStart(routine.addEntryBlock());
  mlir::Operation* copy = ops.clone(*op);
  copy->setOperands(routine.getArguments());
  mlir::func::ReturnOp::create(ops, copy->getResults());
  return routine;
}

}  // namespace pantile::detail::aie
