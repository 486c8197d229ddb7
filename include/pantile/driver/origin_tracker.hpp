// Finds the MLIR op that each line of LLVM IR and of the target's code came from, for a trace.
//
// A trace must not change the code, so the real module gets no debug information. A copy of it does, in which an op's
// line number is its line in the trace, and that copy goes through the same passes.
#pragma once

#include <pantile/driver/pass.hpp>
#include <pantile/trace/line_table.hpp>

#include <llvm-c/DebugInfo.h>
#include <llvm/IR/AssemblyAnnotationWriter.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/FormattedStream.h>
#include <mlir/Dialect/LLVMIR/Transforms/Passes.h>

namespace pantile::detail {

class origin_tracker {
 public:
  /// `module` is about to be translated to LLVM IR. `op_lines` has the line of each of its ops, in pre-order.
  origin_tracker(mlir::ModuleOp module, const std::vector<int>& op_lines) {
    copy_.module = module.clone();
    copy_.is_traced = true;
    std::size_t next = 0;
    copy_.module->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
      op->setLoc(mlir::FileLineColLoc::get(op->getContext(), "trace", op_lines.at(next++), 0));
    });
    upstream_pass([] {
      return mlir::LLVM::createDIScopeForLLVMFuncOpPass({mlir::LLVM::DIEmissionKind::DebugDirectivesOnly});
    }).run(copy_);
  }

  /// Takes the copy through `done`, which made `text` from the real module. Gives what `origins_in` does.
  std::vector<int> follow(const pass& done, std::string_view text) {
    const bool is_spirv = done.emits == "spirv";
    if (is_spirv) replace_lines_by_calls(*copy_.llvm);
    done.run(copy_);
    if (!done.emits.empty()) return origins_in(text, copy_.listing.empty() ? copy_.code : copy_.listing, is_spirv);
    std::string annotated;
    llvm::raw_string_ostream stream(annotated);
    line_annotator annotator;
    copy_.llvm->print(stream, &annotator);
    return origins_in(text, annotated, false);
  }

 private:
  static unsigned line_of(const llvm::Instruction& instruction) {
    return instruction.getDebugLoc() ? instruction.getDebugLoc().getLine() : 0;
  }

  /// Writes LLVM IR's line numbers as an assembler's are written.
  struct line_annotator : llvm::AssemblyAnnotationWriter {
    void emitInstructionAnnot(const llvm::Instruction* instruction, llvm::formatted_raw_ostream& stream) override {
      stream << ".loc 1 " << line_of(*instruction) << '\n';
    }
    void emitBasicBlockEndAnnot(const llvm::BasicBlock* /*block*/, llvm::formatted_raw_ostream& stream) override {
      stream << ".loc 1 0\n";
    }
  };

  /// LLVM 22's SPIR-V back end writes no OpLine, but it keeps calls in their places.
  static void replace_lines_by_calls(llvm::Module& code) {
    llvm::IntegerType* number = llvm::Type::getInt32Ty(code.getContext());
    const llvm::FunctionCallee marker =
        code.getOrInsertFunction(origin_marker, llvm::Type::getVoidTy(code.getContext()), number);
    for (llvm::Function& function : code) {
      for (llvm::BasicBlock& block : function) {
        unsigned current = 0;
        for (llvm::Instruction& each : block) {
          // These two must stay at the start of their block.
          if (llvm::isa<llvm::PHINode, llvm::AllocaInst>(each) || line_of(each) == current) continue;
          current = line_of(each);
          llvm::CallInst::Create(marker, {llvm::ConstantInt::get(number, current)}, "", each.getIterator());
        }
      }
    }
    LLVMStripModuleDebugInfo(llvm::wrap(&code));
  }

  compilation_unit copy_;
};

}  // namespace pantile::detail
