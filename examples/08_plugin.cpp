// The careless pass of 08_own_pass.cpp as an MLIR pass plugin, for the command line:
//
//   pantile check softmax --plugin build/examples/08_plugin.so --insert build-tile-ir:swap-differences
#include <mlir/IR/Operation.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Tools/Plugins/PassPlugin.h>

namespace {

struct swap_differences : mlir::PassWrapper<swap_differences, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(swap_differences)

  llvm::StringRef getArgument() const override { return "swap-differences"; }

 protected:
  void runOnOperation() override {
    getOperation()->walk([](mlir::Operation* op) {
      if (op->getName().getStringRef() == "arith.subf") op->setOperands({op->getOperand(1), op->getOperand(0)});
    });
  }
};

}  // namespace

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "swap-differences", "1", [] { mlir::PassRegistration<swap_differences>(); }};
}
