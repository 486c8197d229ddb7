// emit-object has LLVM compile the IR to a position-independent ELF object, which refers to nothing outside itself.
//
//   %sum = call <8 x float> @llvm.fmuladd.v8f32(%a, %b, %c)      =>      vfmadd231ps %ymm1, %ymm2, %ymm0
#pragma once

#include <pantile/driver/parallel_codegen.hpp>
#include <pantile/targets/cpu/c_header.hpp>
#include <pantile/targets/cpu/join_objects.hpp>
#include <pantile/targets/cpu/passes/plan.hpp>

#include <llvm/IR/Constants.h>

namespace pantile::detail::cpu {

inline llvm_machine machine_for(program_op program) {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  const instruction_set& isa = instruction_set_of(program);
  return {"x86_64-unknown-linux-gnu", isa.processor, isa.extension, LLVMCodeGenLevelDefault, LLVMRelocPIC};
}

/// A package carries its constants beside the code; an object for a linker must hold them.
inline void embed_constants(llvm::Module& module, const program& contents) {
  for (const auto& [number, buffer] : llvm::enumerate(contents.buffers)) {
    if (buffer.role != buffer_role::constant) continue;
    llvm::Constant* bytes = llvm::ConstantDataArray::getString(module.getContext(), buffer.contents.view(), false);
    auto* global =
        llvm::cast<llvm::GlobalVariable>(module.getOrInsertGlobal(constant_symbol(contents, number), bytes->getType()));
    global->setInitializer(bytes);
    global->setConstant(true);
    global->setAlignment(llvm::Align(64));
  }
}

inline void emit_object(compilation_unit& unit) {
  const llvm_machine machine = machine_for(unit.program());
  if (unit.is_traced) {
    // Code generation changes the module, so the trace's assembly is made from a copy.
    const std::unique_ptr<llvm::Module> copy(llvm::unwrap(LLVMCloneModule(llvm::wrap(unit.llvm.get()))));
    unit.listing = machine.emit(*copy, LLVMAssemblyFile);
  }
  if (unit.embeds_constants) embed_constants(*unit.llvm, describe(unit.program()));
  // Cutting a module into parts would copy its constants.
  unit.code = unit.embeds_constants ? machine.emit(*unit.llvm, LLVMObjectFile)
                                    : join_objects(emit_in_parts(unit, machine_for, LLVMObjectFile));
}

}  // namespace pantile::detail::cpu
