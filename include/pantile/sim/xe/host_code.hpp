// Compiles the device's LLVM IR for the host, with its builtins and memory accesses routed to the emulator.
#pragma once

#include <pantile/core/isolation.hpp>
#include <pantile/runtime/signature.hpp>
#include <pantile/sim/xe/workgroup.hpp>

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

namespace pantile::detail::xe_model {

class host_code {
 public:
  host_code(const program& contents, device_memory& memory) {
    const std::scoped_lock turn(llvm_in_use);
    static const bool has_target = !llvm::InitializeNativeTarget() && !llvm::InitializeNativeTargetAsmPrinter();
    if (!has_target) refuse("this LLVM cannot generate code for the host");
    auto host = take(llvm::orc::JITTargetMachineBuilder::detectHost());
    host.setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
    jit_ = take(llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(std::move(host)).create());

    auto context = std::make_unique<llvm::LLVMContext>();
    llvm::SMDiagnostic problem;
    std::unique_ptr<llvm::Module> module = llvm::parseIR({contents.model, contents.name}, problem, *context);
    if (!module) refuse("{} holds no code that the emulator can read: {}", contents.name, problem.getMessage().str());
    module->setTargetTriple(jit_->getTargetTriple());
    module->setDataLayout(jit_->getDataLayout());
    kernels_ =
        load_each_symbol(contents, [&](const kernel_info& kernel) { return adapt_kernel(*module, kernel, memory); });
    for (llvm::Function& function : *module) {
      function.setCallingConv(llvm::CallingConv::C);
      if (function.isDeclaration() && !function.isIntrinsic()) define_builtin(function);
    }
    if (auto failure = jit_->addIRModule({std::move(module), std::move(context)}))
      fail("{}", llvm::toString(std::move(failure)));
    for (auto [image, kernel] : llvm::zip(kernels_, contents.kernels)) {
      image.entry = take(jit_->lookup(entry_name(kernel))).toPtr<void(const std::uint64_t*)>();
    }
  }

  [[nodiscard]] const kernel_image& kernel(std::size_t number) const { return kernels_[number]; }
  [[nodiscard]] std::span<const builtin> builtins() const { return builtins_; }

 private:
  template <class T>
  static T take(llvm::Expected<T> result) {
    if (!result) fail("the emulator cannot compile for the host: {}", llvm::toString(result.takeError()));
    return std::move(*result);
  }

  static std::string entry_name(const kernel_info& kernel) { return kernel.name + ".entry"; }

  static llvm::Constant* pointer_to(llvm::IRBuilder<>& code, std::uint64_t address, unsigned space = 0) {
    return llvm::ConstantExpr::getIntToPtr(code.getInt64(address), code.getPtrTy(space));
  }

  static void call_host(llvm::IRBuilder<>& code, auto* function, llvm::ArrayRef<llvm::Value*> arguments) {
    llvm::SmallVector<llvm::Type*> types;
    for (const llvm::Value* argument : arguments) types.push_back(argument->getType());
    code.CreateCall(llvm::FunctionType::get(code.getVoidTy(), types, false),
                    pointer_to(code, std::bit_cast<std::uint64_t>(function)), arguments);
  }

  static kernel_image adapt_kernel(llvm::Module& module, const kernel_info& info, device_memory& memory) {
    llvm::Function* function = module.getFunction(info.name);
    if (function == nullptr || function->isDeclaration()) refuse("the package lacks the code of {}", info.name);
    kernel_image image;
    // Unoptimised code gives every value a place on the stack.
    image.stack_bytes = round_up((64 * 1024) + (std::int64_t{function->getInstructionCount()} * 128), 4096);
    llvm::IRBuilder<> code(module.getContext());
    if (llvm::GlobalVariable* shared = module.getNamedGlobal(info.name + "_shared")) {
      image.shared_bytes = module.getDataLayout().getTypeAllocSize(shared->getValueType());
      image.shared_address = memory.allocate(image.shared_bytes);
      shared->replaceAllUsesWith(pointer_to(code, image.shared_address, shared->getAddressSpace()));
      shared->eraseFromParent();
    }
    for (llvm::Instruction& step : llvm::instructions(*function)) {
      if (auto* call = llvm::dyn_cast<llvm::CallInst>(&step)) call->setCallingConv(llvm::CallingConv::C);
      auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&step);
      llvm::Value* pointer = atomic != nullptr ? atomic->getPointerOperand() : llvm::getLoadStorePointerOperand(&step);
      if (pointer == nullptr || pointer->getType()->getPointerAddressSpace() == 0) continue;
      code.SetInsertPoint(&step);
      call_host(code, &workgroup_runner::check_access,
                {code.CreatePtrToInt(pointer, code.getInt64Ty()),
                 code.getInt32(module.getDataLayout().getTypeStoreSize(
                     atomic != nullptr ? step.getType() : llvm::getLoadStoreType(&step))),
                 code.getInt32((atomic != nullptr ? atomic->getAlign() : llvm::getLoadStoreAlignment(&step)).value()),
                 code.getInt32(llvm::isa<llvm::LoadInst>(step) ? 0 : 1)});
    }
    auto* entry = llvm::Function::Create(llvm::FunctionType::get(code.getVoidTy(), code.getPtrTy(), false),
                                         llvm::Function::ExternalLinkage, entry_name(info), module);
    code.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", entry));
    llvm::SmallVector<llvm::Value*> arguments;
    for (const llvm::Argument& parameter : function->args()) {
      arguments.push_back(code.CreateLoad(
          parameter.getType(), code.CreateConstGEP1_32(code.getInt64Ty(), entry->getArg(0), parameter.getArgNo())));
    }
    code.CreateCall(function, arguments);
    code.CreateRetVoid();
    return image;
  }

  /// Intel's compiler makes it a product with a reciprocal. The hardware's reciprocal may be an ulp from this one.
  static void define_native_divide(llvm::Function& function) {
    function.setLinkage(llvm::Function::InternalLinkage);
    llvm::IRBuilder<> code(llvm::BasicBlock::Create(function.getContext(), "", &function));
    llvm::Value* reciprocal = code.CreateFDiv(llvm::ConstantFP::get(function.getReturnType(), 1), function.getArg(1));
    code.CreateRet(code.CreateFMul(function.getArg(0), reciprocal));
  }

  void define_builtin(llvm::Function& function) {
    if (function.getName().contains("__spirv_ocl_native_divide")) return define_native_divide(function);
    builtins_.push_back(builtin_named(function.getName().str()));
    if (function.arg_size() >= call_frame::cells) fail("{} has too many arguments", builtins_.back().name);
    function.setLinkage(llvm::Function::InternalLinkage);
    function.setAttributes({});
    llvm::IRBuilder<> code(llvm::BasicBlock::Create(function.getContext(), "", &function));
    llvm::AllocaInst* cells =
        code.CreateAlloca(code.getInt8Ty(), code.getInt32(call_frame::cells * call_frame::cell_bytes));
    cells->setAlignment(llvm::Align(call_frame::cell_bytes));
    for (llvm::Argument& argument : function.args()) {
      code.CreateStore(&argument, code.CreateConstGEP1_32(code.getInt8Ty(), cells,
                                                          (argument.getArgNo() + 1) * call_frame::cell_bytes));
    }
    call_host(code, &workgroup_runner::call_builtin, {code.getInt32(builtins_.size() - 1), cells});
    llvm::Type* result = function.getReturnType();
    code.CreateRet(result->isVoidTy() ? nullptr : code.CreateLoad(result, cells));
  }

  std::unique_ptr<llvm::orc::LLJIT> jit_;
  std::vector<kernel_image> kernels_;
  std::vector<builtin> builtins_;
};

}  // namespace pantile::detail::xe_model
