// The last passes that targets share: from MLIR on scalars and 1-D vectors, through LLVM, to the target's code.
#pragma once

#include <pantile/driver/pass.hpp>

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <mlir/Transforms/Passes.h>

namespace pantile::detail {

inline void load_llvm_dialects(mlir::MLIRContext& context) {
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
  context.loadDialect<mlir::LLVM::LLVMDialect, mlir::scf::SCFDialect>();
}

inline pass cse_pass() {
  return upstream_pass([] { return mlir::createCSEPass(); }).optional();
}

/// Upstream's passes that leave only the LLVM dialect.
inline std::vector<pass> llvm_dialect_passes() {
  return {upstream_pass([] { return mlir::createSCFToControlFlowPass(); }),
          upstream_pass([] { return mlir::createConvertVectorToLLVMPass(); }),
          upstream_pass([] { return mlir::createConvertMathToLLVMPass(); }),
          upstream_pass([] { return mlir::createArithToLLVMConversionPass(); }),
          upstream_pass([] { return mlir::createConvertControlFlowToLLVMPass(); }),
          upstream_pass([] { return mlir::createUBToLLVMConversionPass(); }),
          upstream_pass([] { return mlir::createReconcileUnrealizedCastsPass(); })};
}

/// What goes on to LLVM: the GPU module if there is one, and otherwise the whole.
inline mlir::Operation* device_module(mlir::ModuleOp module) {
  const auto nested = module.getOps<mlir::gpu::GPUModuleOp>();
  return nested.empty() ? module.getOperation() : (*nested.begin()).getOperation();
}

/// One of LLVM's code generators, whose target must have been initialised. LLVM's C interface does the same as
/// PassBuilder here, and its headers compile in no time.
class llvm_machine {
 public:
  llvm_machine(const char* triple, const char* processor, const char* features, LLVMCodeGenOptLevel level,
               LLVMRelocMode relocation = LLVMRelocDefault)
      : triple_(triple) {
    LLVMTargetRef target = nullptr;
    char* problem = nullptr;
    if (LLVMGetTargetFromTriple(triple, &target, &problem) != 0)
      refuse("this LLVM lacks {}: {}", triple, take(problem));
    machine_.reset(
        LLVMCreateTargetMachine(target, triple, processor, features, level, relocation, LLVMCodeModelDefault));
  }

  void set_target(llvm::Module& module) const {
    LLVMSetTarget(llvm::wrap(&module), triple_);
    LLVMTargetDataRef sizes = LLVMCreateTargetDataLayout(machine_.get());
    LLVMSetModuleDataLayout(llvm::wrap(&module), sizes);
    LLVMDisposeTargetData(sizes);
  }

  void optimize(llvm::Module& module, const char* passes) const {
    LLVMPassBuilderOptionsRef settings = LLVMCreatePassBuilderOptions();
    LLVMErrorRef problem = LLVMRunPasses(llvm::wrap(&module), passes, machine_.get(), settings);
    LLVMDisposePassBuilderOptions(settings);
    if (problem == nullptr) return;
    char* message = LLVMGetErrorMessage(problem);
    const std::string text = message;
    LLVMDisposeErrorMessage(message);
    fail("{}", text);
  }

  /// Code generation changes the module, so this comes last.
  std::string emit(llvm::Module& module, LLVMCodeGenFileType kind) const {
    LLVMMemoryBufferRef buffer = nullptr;
    char* problem = nullptr;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), llvm::wrap(&module), kind, &problem, &buffer) != 0)
      fail("{}", take(problem));
    std::string code(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return code;
  }

 private:
  static std::string take(char* message) {
    std::string text = message;
    LLVMDisposeMessage(message);
    return text;
  }

  const char* triple_;
  std::unique_ptr<LLVMOpaqueTargetMachine, void (*)(LLVMTargetMachineRef)> machine_{nullptr, LLVMDisposeTargetMachine};
};

using machine_factory = llvm_machine (*)(program_op);

/// translate-to-llvm and optimize-llvm, which runs `optimisations` as `opt -passes` would.
inline std::vector<pass> llvm_ir_passes(machine_factory machine_for, const char* optimisations) {
  const auto translate = [machine_for](compilation_unit& unit) {
    const std::string name = unit.program().name().str();
    unit.llvm_context = std::make_unique<llvm::LLVMContext>();
    unit.llvm = without_program(
        unit, [&] { return mlir::translateModuleToLLVMIR(device_module(*unit.module), *unit.llvm_context, name); });
    if (!unit.llvm) fail("it reported an error");
    machine_for(unit.program()).set_target(*unit.llvm);
    while (!mlir::isa<program_op>(unit.module->getBody()->back())) unit.module->getBody()->back().erase();
  };
  const auto optimize = [=](compilation_unit& unit) {
    machine_for(unit.program()).optimize(*unit.llvm, optimisations);
  };
  return {{"translate-to-llvm", "Translate the LLVM dialect to LLVM IR", translate},
          pass{"optimize-llvm", "Run the few LLVM optimisations that the target's code gains from", optimize}
              .optional()
              .ending_stage("llvm")};
}

/// The parts of a pipeline, one after another.
inline std::vector<pass> in_order(std::initializer_list<std::vector<pass>> parts) {
  std::vector<pass> all;
  for (const std::vector<pass>& part : parts) llvm::append_range(all, part);
  return all;
}

}  // namespace pantile::detail
