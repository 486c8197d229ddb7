// An atomic addition in the LLVM dialect, for every target that has one.
#pragma once

#include <pantile/dialect/ir.hpp>

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace pantile::detail {

/// It orders no other access, since nothing reads the sum before the kernel ends. `scope` is one of LLVM's
/// synchronisation scopes, and by default the whole system.
inline void emit_atomic_add(op_builder& ops, mlir::Value pointer, mlir::Value term, llvm::StringRef scope = {}) {
  using mlir::LLVM::AtomicBinOp;
  mlir::LLVM::AtomicRMWOp::create(ops, term.getType().isFloat() ? AtomicBinOp::fadd : AtomicBinOp::add, pointer, term,
                                  mlir::LLVM::AtomicOrdering::monotonic, scope, element_bytes(term));
}

}  // namespace pantile::detail
