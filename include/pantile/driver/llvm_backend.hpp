// The last stretch that targets share: from lane-level MLIR, through LLVM, to the target's code.
#pragma once

#include <pantile/driver/pipeline.hpp>

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <mlir/Transforms/Passes.h>

namespace pantile::detail {

inline mlir::DialectRegistry llvm_translations() {
  mlir::DialectRegistry dialects;
  mlir::registerBuiltinDialectTranslation(dialects);
  mlir::registerGPUDialectTranslation(dialects);
  mlir::registerLLVMDialectTranslation(dialects);
  return dialects;
}

inline void convert_to_llvm_dialect(pipeline& flow) {
  flow.run(mlir::createSCFToControlFlowPass());
  flow.run(mlir::createConvertVectorToLLVMPass());
  flow.run(mlir::createConvertMathToLLVMPass());
  flow.run(mlir::createArithToLLVMConversionPass());
  flow.run(mlir::createConvertControlFlowToLLVMPass());
  flow.run(mlir::createUBToLLVMConversionPass());
  flow.run(mlir::createReconcileUnrealizedCastsPass());
}

/// LLVM's C interface does the same as PassBuilder here, and its headers compile in no time.
class llvm_backend {
 public:
  llvm_backend(pipeline& flow, const char* triple, const char* processor, const char* features,
               LLVMCodeGenOptLevel level, LLVMRelocMode relocation = LLVMRelocDefault)
      : flow_(flow) {
    run("translate-to-llvm", [&] {
      LLVMTargetRef target = nullptr;
      char* problem = nullptr;
      if (LLVMGetTargetFromTriple(triple, &target, &problem) != 0)
        refuse("this LLVM lacks {}: {}", triple, take(problem));
      machine_.reset(
          LLVMCreateTargetMachine(target, triple, processor, features, level, relocation, LLVMCodeModelDefault));
      module_ = mlir::translateModuleToLLVMIR(flow.device_module(), context_, flow.contents().name);
      if (!module_) fail("it reported an error");
      LLVMSetTarget(llvm::wrap(module_.get()), triple);
      LLVMTargetDataRef sizes = LLVMCreateTargetDataLayout(machine_.get());
      LLVMSetModuleDataLayout(llvm::wrap(module_.get()), sizes);
      LLVMDisposeTargetData(sizes);
    });
  }

  llvm::Module& module() { return *module_; }

  [[nodiscard]] std::string text() const {
    std::string result;
    llvm::raw_string_ostream(result) << *module_;
    return result;
  }

  void run(std::string_view name, const std::function<void()>& pass) {
    flow_.run_outside(
        name, "llvm",
        [&] {
          pass();
          std::string complaints;
          llvm::raw_string_ostream stream(complaints);
          if (llvm::verifyModule(*module_, &stream)) fail("it left invalid IR: {}", complaints);
        },
        [&] { return text(); });
  }

  void optimize(const char* passes) {
    run("optimize-llvm", [&] {
      LLVMPassBuilderOptionsRef settings = LLVMCreatePassBuilderOptions();
      LLVMErrorRef problem = LLVMRunPasses(llvm::wrap(module_.get()), passes, machine_.get(), settings);
      LLVMDisposePassBuilderOptions(settings);
      if (problem != nullptr) {
        char* message = LLVMGetErrorMessage(problem);
        const std::string text = message;
        LLVMDisposeErrorMessage(message);
        fail("{}", text);
      }
    });
  }

  /// Code generation changes the module, so this comes last.
  std::string emit(LLVMCodeGenFileType kind) {
    LLVMMemoryBufferRef buffer = nullptr;
    char* problem = nullptr;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), llvm::wrap(module_.get()), kind, &problem, &buffer) != 0) {
      fail("{}", take(problem));
    }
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

  pipeline& flow_;
  llvm::LLVMContext context_;
  std::unique_ptr<llvm::Module> module_;
  std::unique_ptr<LLVMOpaqueTargetMachine, void (*)(LLVMTargetMachineRef)> machine_{nullptr, LLVMDisposeTargetMachine};
};

}  // namespace pantile::detail
